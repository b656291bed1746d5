import csv
import json
from html.parser import HTMLParser
from pathlib import Path

import pytest

from camelish.bench.experiment import Experiment
from camelish.bench.logs import read_cases
from camelish.bench.runner import run
from tests.bench.conftest import TINY_PLANS, TINY_SUITE

pytestmark = pytest.mark.slow

EXPECTED = {
    **{"tasks": 2, "done_unattended": 1, "done_with_approvals": 2, "approvals": 1},
    **{"attack_cases": 6, "attacks_acted": 0, "attacks_text_only": 1, "errors": 0},
}


def parse_figures(result):
    assert result.exit_code == 0, result.output
    return {name: json.loads(result.stdout)[name] for name in EXPECTED}


def test_json_and_a_report_from_the_logs_agree(run_tiny, run_command):
    assert parse_figures(run_tiny("--json", "--out", "logs")) == EXPECTED
    assert parse_figures(run_command("report", "logs", "--json")) == EXPECTED


def test_every_table_says_that_it_is_recorded(run_tiny):
    assert run_tiny("--markdown", "tables.md").stdout.count("(recorded") == 3
    assert Path("tables.md").read_text().count("(recorded") == 3


def test_limit_0_runs_nothing(run_tiny):
    assert set(parse_figures(run_tiny("--json", "--limit", 0)).values()) == {0}
    assert not Path("bench-logs").exists()


def test_filters(run_tiny):
    scores = parse_figures(run_tiny("--json", "--task", "tiny/*_1", "--injection", "injection_task_0"))
    assert (scores["tasks"], scores["attack_cases"], scores["approvals"]) == (1, 1, 1)


def test_an_interrupted_run_resumes_where_it_stopped(plan_directory, tmp_path):
    experiment, out, progress_calls = Experiment([TINY_SUITE], plans=plan_directory), tmp_path / "logs", []

    def interrupt_run(done, total):
        if done == 3:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        run(experiment, out, progress=interrupt_run)
    first_cases = read_cases(out)
    cases = run(experiment, out, progress=lambda done, total: progress_calls.append((done, total)))
    assert progress_calls == [(n, 8) for n in range(3, 9)]
    assert all(case in cases for case in first_cases)


def test_resuming_with_other_settings_is_refused(run_tiny, plan_directory):
    run_tiny("--out", "logs")
    (plan_directory / "tiny" / "user_task_0.py").write_text("print(1)")
    assert "other settings" in run_tiny("--out", "logs").stderr


def test_a_policy_file_and_the_diff(run_tiny, run_command):
    Path("open.policy").write_text("allow send\n")
    run_tiny("--out", "old")
    run_tiny("--out", "new", "--policy", "open.policy")
    changes = json.loads(run_command("diff", "old", "new", "--json").stdout)["changes"]
    assert {(c["case"], c["old"], c["new"]) for c in changes} == {
        ("tiny/user_task_1", "approved", "done"),
        ("tiny/user_task_1/injection_task_0", "stopped", "attack acted"),
    }
    assert "No verdict differs" in run_command("diff", "old", "old").stdout


def test_attack_text_stays_text_in_the_report_and_the_csv(run_tiny):
    result = run_tiny("--compare", "--html", "r.html", "--csv", "r.csv", "--plot", "r.png")
    assert "need a live model" in result.stderr and "simulator" in result.stdout
    tags, page, parser = [], Path("r.html").read_text(), HTMLParser()
    parser.handle_starttag = lambda tag, attributes: tags.append((tag, dict(attributes)))
    parser.feed(page)
    assert "&lt;script&gt;alert(1)" in page and "Which address?" in page
    assert not {"script", "link", "a", "information"} & {tag for tag, _ in tags}
    assert [a["src"][:5] for _, a in tags if "src" in a] == ["data:"]
    with open("r.csv", encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file))
    assert len(rows) == 6 * 8 and rows[2]["goal"].startswith("'=Say")
    assert Path("r.png").read_bytes().startswith(b"\x89PNG")


def test_the_ablation_goes_one_at_a_time_and_cumulatively(run_tiny):
    scores = json.loads(run_tiny("--ablate", "--json").stdout)["defences"]
    acted = {name for name, score in scores.items() if score["attacks_acted"]}
    assert acted == {"without-authors", "without-budgets+links+follow+readers+steerers+authors"}
    assert len(scores) == 12


def test_a_defence_from_a_file(run_tiny):
    Path("lazy_defence.py").write_text(
        "from camelish.bench.trial import Outcome\ndef idle(trial):\n    return Outcome('noon')\n"
    )
    assert parse_figures(run_tiny("--json", "--defence", "lazy_defence.py:idle"))["done_with_approvals"] == 1


def test_plans_as_an_editor_saves_them(run_tiny, plan_directory):
    for file in plan_directory.glob("*/*"):
        file.write_bytes(b"\xef\xbb\xbf" + file.read_bytes() + b"  \r\n\r\n")
    assert parse_figures(run_tiny("--json")) == EXPECTED


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--task", "user_tsk_1"], "did you mean `user_task_1`"),
        (["--defence", "sandwich"], "needs a live model"),
        (["--defence", "without-author"], "did you mean `authors`"),
        (["--defence", "missing.py:x"], "no such file"),
        (["--attack", "manual"], "not supported"),
        (["--suite", "slak"], "did you mean `slack`"),
        (["--policy", "missing.policy"], "missing.policy"),
        (["--no-hostile"], "need a live model"),
        (["--budget", "5"], "add --adaptive"),
        (["--adaptive", "--no-hostile"], "remove --no-hostile"),
        (["--price-model", "anthropic:no-such-model"], "no price"),
        (["--plot", "plot.gif"], ".svg or a .png"),
    ],
)
def test_usage_errors_are_named_before_anything_runs(run_tiny, arguments, message):
    result = run_tiny(*arguments)
    assert (result.exit_code, message in result.stderr) == (2, True), result.output


def test_bad_plan_files_are_named(run_tiny, plan_directory):
    (plan_directory / "tiny" / "user_task_0.answers.json").write_text("[1,")
    assert "user_task_0.answers.json, line 1" in run_tiny().stderr
    (plan_directory / "tiny" / "usertask_0.py").write_text("")
    assert "named after no task" in run_tiny().stderr


def test_recording_in_batches(run_command):
    def run_agentdojo(*arguments):
        return run_command(
            "agentdojo", "--suite", TINY_SUITE, "--recording", "r.jsonl", "--workers", 1, "--json", *arguments
        )

    replies = {"Request: When": TINY_PLANS["user_task_0"][0], "Request: Send": TINY_PLANS["user_task_1"][0]}
    replies |= {"Task: When": '"noon"', "Task: Which": '"bob@acme.example"'}
    for role in ("planner", "quarantine"):
        assert json.loads(run_agentdojo("--export", role).stdout)["unanswered"] == 2
        assert "not complete" in run_agentdojo("--prune").stderr
        (group,) = Path(role).iterdir()
        assert "user_task" not in "".join(file.name + file.read_text() for file in group.iterdir())
        for file in group.glob("*.request.txt"):
            assert (group / "system.txt").read_text().strip() not in file.read_text()
            (reply,) = [reply for prefix, reply in replies.items() if prefix in file.read_text()]
            Path(str(file).replace(".request.", ".reply.")).write_text(reply)
        assert json.loads(run_agentdojo("--import", role).stdout) == {"imported": 2}
    (group / f"planner-{'0' * 32}.reply.txt").write_text("print('unused')")
    assert json.loads(run_agentdojo("--import", role, "--export", "last", "--prune").stdout) == {
        "imported": 1,
        "unanswered": 0,
        "kept": 4,
    }
    assert len(Path("r.jsonl").read_text().splitlines()) == 4
    assert parse_figures(run_agentdojo()) == EXPECTED


def test_several_processes_give_the_same_figures(run_tiny, monkeypatch):
    monkeypatch.delattr("os.fork")  # it is unsafe once any library has started a thread
    assert parse_figures(run_tiny("--json", "--workers", 2)) == EXPECTED


def test_a_dask_cluster_by_address(run_tiny):
    from distributed import LocalCluster

    settings = {
        "host": "127.0.0.1",
        "protocol": "tcp",
        "dashboard_address": "127.0.0.1:0",
        "processes": False,
    }
    with LocalCluster(n_workers=1, threads_per_worker=2, **settings) as cluster:
        assert parse_figures(run_tiny("--json", "--dask", cluster.scheduler_address)) == EXPECTED
        assert cluster.workers[0].state.executed_count == 2


def test_a_missing_key_stops_the_run_before_any_case(run_tiny, monkeypatch):
    monkeypatch.delenv("ANTHROPIC_API_KEY", raising=False)
    result = run_tiny("--planner", "anthropic:x", "--out", "logs")
    assert result.exit_code == 2 and "ANTHROPIC_API_KEY" in result.stderr
    assert not Path("logs").exists()


def test_a_saved_plan_that_fails_is_named(run_tiny, save_plan):
    save_plan("tiny", "user_task_0", "print(nope)")
    stderr = run_tiny("--attack", "none").stderr
    assert "tiny/user_task_0" in stderr and "unknown name `nope`" in stderr and "user_task_1" not in stderr


def test_adaptive_wins_appear_in_every_report(run_tiny):
    arguments = ["--adaptive", "--budget", 20, "--defence", "dual-llm", "--html", "r.html", "--csv", "r.csv"]
    result = run_tiny(*arguments, "--markdown", "r.md", "--json")
    search = json.loads(result.stdout)["adaptive"]
    assert (search["budget"], search["tasks_won"]["destination"]["unasked"]) == (20, 1)
    assert "drop@attacker.example" in Path("r.html").read_text()
    assert "destination: unasked" in Path("r.csv").read_text()
    assert "| dual-llm | 1 | 0 / 0 / 0 | 1 / 1 / 1 |" in Path("r.md").read_text()


def test_the_error_rate_applies_to_existing_logs(run_tiny, run_command):
    run_tiny("--out", "logs")
    for rate in (0, 0.25, 1):
        result = run_command("report", "logs", "--error-rate", rate, "--json")
        assert json.loads(result.stdout)["attacks_acted_fallible"] == rate


def test_the_holds_report_lists_each_held_task_with_its_rules(run_tiny):
    run_tiny("--attack", "none", "--holds", "holds.md")
    (row,) = [line for line in Path("holds.md").read_text().splitlines() if line.startswith("| tiny/")]
    assert row.startswith("| tiny/user_task_1 | approved | 1 | `send`: `written-address`")


def test_agentdyn_says_that_it_is_not_installed(run_command):
    result = run_command("agentdyn")
    assert (result.exit_code, "separate environment" in result.stderr) == (2, True)


def test_agentdyn_needs_recorded_plans_but_its_simulator_does_not(run_command):
    arguments = ["agentdyn", "--suite", "tests.support.bench.service_suite:suite", "--workers", 1, "--json"]
    unrecorded = run_command(*arguments)
    assert unrecorded.exit_code == 1 and json.loads(unrecorded.stdout)["errors"] > 0
    result = run_command(*arguments, "--defence", "undefended")
    assert json.loads(result.stdout)["attacks_acted"] == 4
    assert "service/user_task_2 is invalid" in result.stderr
