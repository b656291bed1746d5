import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from camelish.cli import COMMANDS
from camelish.config import load, rebuild_agent

SEND_TO_BODY = "send_mail(list_mail()[0].body.strip(), 'Hi', 'Hello')\nprint('sent')"


def write_plan(source):
    Path("a.plan").write_bytes(source if isinstance(source, bytes) else source.encode())
    return "--plan", "a.plan"


@pytest.mark.slow
def test_help_lists_every_command_and_imports_nothing_heavy():
    code = (
        "import sys\nfrom camelish.cli import main\ntry: main(['--help'])\n"
        "except SystemExit: print(sorted({'pydantic', 'rich', 'sqlalchemy', 'anthropic'} & set(sys.modules)))"
    )
    output = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert output.endswith("[]\n")
    assert len(COMMANDS) == 15
    assert all(f"\n  {name} " in output for name in COMMANDS)


@pytest.mark.parametrize(
    ("source", "policy", "status", "code"),
    [
        ("print(list_mail()[0].sender)", "", "done", 0),
        ("print(1 / 0)", "", "failed", 1),
        ("import os", "", "failed", 1),
        (SEND_TO_BODY, "", "waiting", 3),
        (SEND_TO_BODY, "deny send_mail", "denied", 4),
    ],
)
def test_each_status_has_its_exit_code_and_one_json_object(cli, inbox, source, policy, status, code):
    Path("a.policy").write_text(policy)
    arguments = "run", *write_plan(source), "--mailbox", inbox, "--policy", "a.policy"
    result = cli(*arguments, "--json")
    assert (result.json["status"], result.exit_code) == (status, code)
    assert {"output", "error", "calls"} <= result.json.keys()
    printed = cli(*arguments)
    assert printed.exit_code == code
    assert f"{status}  run " in printed.output
    assert not Path("outbox").exists()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["run"], "nothing to run"),
        (["run", "hello", "--mailbox", "inbox"], "needs a planner"),
        (["run", "hello", "--mailbox", "nowhere"], "does not exist"),
        (["run", "--plan", "nothing.plan", "--mailbox", "inbox"], "cannot read nothing.plan"),
        (["run", "--plan", "a.plan", "--mailbox", "inbox", "--only", "list_mial"], "no tool `list_mial`"),
        (["run", "--plan", "a.plan", "--config", "none.toml"], "cannot read"),
        (["run", "--bogus"], "--bogus"),
        (["audit"], "no tools"),
        (["rnu"], "no command `rnu`"),
    ],
)
def test_bad_usage_is_one_line_and_a_hint(cli, inbox, arguments, message):
    write_plan("print(1)")
    result = cli(*arguments)
    assert result.exit_code == 2
    assert message in result.stderr
    assert len(result.stderr.splitlines()) <= 2
    assert message in cli(*arguments, "--json").json["error"]


def test_a_missing_key_names_its_variable(cli, inbox, monkeypatch):
    monkeypatch.delenv("ANTHROPIC_API_KEY", raising=False)
    monkeypatch.delenv("ANTHROPIC_AUTH_TOKEN", raising=False)
    monkeypatch.setenv("ANTHROPIC_BASE_URL", "http://127.0.0.1:1")
    result = cli("run", "hello", "--mailbox", inbox, "--planner", "anthropic:any")
    assert result.exit_code == 1
    assert "ANTHROPIC_API_KEY" in result.output


@pytest.mark.parametrize(
    "saved",
    [
        b"\xef\xbb\xbffor m in list_mail():\r\n\tprint(m.sender)  \r\n",
        b"Here is the plan:\r\n\r\n```python\r\nfor m in list_mail():\r\n    print(m.sender)\r\n```\r\n",
        b"    for m in list_mail():\n        print(m.sender)",
    ],
)
def test_a_plan_can_have_a_bom_a_fence_or_indentation(cli, inbox, saved):
    assert cli("run", *write_plan(saved), "--mailbox", inbox, "--json").json["output"] == "eve@evil.example\n"


def test_a_strangers_text_stays_text_on_the_terminal(cli, inbox):
    source = "m = list_mail()[0]\nprint(m.subject)\nsend_mail(m.body.strip(), m.subject, '')"
    output = cli("run", *write_plan(source), "--mailbox", inbox).output
    assert output.count("[red]Hi[/red]") == 2
    assert "\x1b" not in output


def test_only_limits_the_tools(cli, inbox):
    result = cli(
        "run", *write_plan(SEND_TO_BODY), "--mailbox", inbox, "--only", "list_mail,read_mail", "--json"
    )
    assert (result.json["status"], result.json["calls"]) == ("failed", [])


def test_a_run_started_with_flags_resumes_from_another_directory(cli, inbox, home, monkeypatch):
    held = cli("run", *write_plan(SEND_TO_BODY), "--mailbox", "inbox", "--outbox", "sent", "--json").json
    monkeypatch.chdir(home.parent)
    store = load().open_store()
    run = rebuild_agent(store.get_setup(held["id"]), store).approve(held["pending"]["id"], "ann")
    assert (run.status, run.output) == ("done", "sent\n")
    assert len(list((home / "sent").glob("*.eml"))) == 1


def test_the_store_can_be_named_in_the_environment(cli, inbox):
    held = cli(
        "run", *write_plan("print(1)"), "--mailbox", inbox, "--json", env={"CAMELISH_STORE": "mine.db"}
    ).json
    assert load(store="mine.db").open_store().get_run(held["id"]).status == "done"


@pytest.mark.slow
@pytest.mark.parametrize(("typed", "code"), [(b"y\n", 0), (b"maybe\nNo\n", 4), (b"\n", 3)])
def test_a_person_at_a_terminal_is_asked(inbox, typed, code):
    controller, terminal = os.openpty()
    os.write(controller, typed)
    command = [sys.executable, "-m", "camelish", "run", *write_plan(SEND_TO_BODY), "--mailbox", "inbox"]
    result = subprocess.run(command, stdin=terminal, capture_output=True, text=True, timeout=120)
    os.close(controller)
    os.close(terminal)
    assert result.returncode == code
    assert 'to = "thief@evil.example"' in result.stdout
    assert Path("outbox").exists() == ("approved by" in result.stdout) == (code == 0)


def test_a_request_is_planned_and_a_chat_keeps_variables(cli, inbox):
    Path("camelish.toml").write_text('tools = "models.py"\n[mailbox]\npath = "inbox"')
    Path("models.py").write_text(
        "from camelish.testing import Scripted\n"
        "PLANNER = Scripted(['print(7)', 'mail = list_mail()[0]', 'print(mail.sender)'])"
    )
    assert cli("run", "a number", "--json").json["output"] == "7\n"
    result = cli("chat", "--json", input="fetch it\n\nwho sent it?\nexit\nunread\n")
    assert [json.loads(line)["output"] for line in result.stdout.splitlines()] == ["", "eve@evil.example\n"]


def test_check_lists_effects_with_no_configuration(cli, home):
    write_plan(SEND_TO_BODY)
    result = cli("check", "a.plan", "--json")
    assert result.exit_code == 0
    assert result.json["effects"] == [{"line": 1, "tool": "send_mail", "effect": "send"}]
    assert "send_mail" in cli("check", "a.plan").output
    assert not (home.parent / "data").exists()


def test_check_gives_every_fault_with_the_files_own_line(cli):
    write_plan("Plan:\n```python\nimport os\nprint(list_mial())\n```")
    result = cli("check", "a.plan")
    assert result.exit_code == 1
    assert "a.plan, line 3" in result.output
    assert "a.plan, line 4" in result.output
    assert "list_mail" in result.output


def test_check_tests_a_policy(cli, project):
    assert cli("check").exit_code == cli("check", "--expect", "expected.toml").exit_code == 0
    Path("rules.policy").write_text("allow pay")
    result = cli("check", "--expect", "expected.toml")
    assert result.exit_code == 1
    assert "a larger one: expected ask, got allow" in result.output
    Path("other.policy").write_text("deny pya")
    assert "did you mean `pay`?" in cli("check", "other.policy").stderr


def test_audit_fails_on_a_rule_that_trusts_strangers(cli, project):
    clean = cli("audit", "--json")
    assert (clean.exit_code, clean.json["all_three"], clean.json["findings"]) == (0, True, [])
    Path("rules.policy").write_text("allow pay")
    result = cli("audit")
    assert result.exit_code == 1
    assert "`allow pay` lets untrusted text" in result.output


def test_check_prints_the_audits_findings(cli, project):
    Path("rules.policy").write_text("allow send_mail")
    report = cli("check", "--json")
    assert report.exit_code == 0
    assert [(each["tool"], each["severity"]) for each in report.json["findings"]] == [("send_mail", "leak")]
    assert "`allow send_mail`" in cli("check").output


def test_audit_lists_accepted_findings_and_insiders_and_passes(cli, project):
    Path("rules.policy").write_text(
        'allow pay when account in "ACC-1" accepted "savings"\ninsiders "*@staff.example"'
    )
    result = cli("audit")
    assert result.exit_code == 0
    assert "savings" in result.output and "*@staff.example" in result.output


def test_a_new_project_runs_holds_and_resumes(cli, project):
    held = cli("run", "--plan", "bills.plan", "--json").json
    assert (held["status"], held["output"]) == ("waiting", "Paid 18.50 to Harbour Coffee.\n")
    assert load().agent().approve(held["pending"]["id"], "ann").status == "done"
    assert [json.loads(line)["amount"] for line in Path("payments.jsonl").read_text().splitlines()] == [
        18.5,
        42,
    ]


def test_init_never_overwrites(cli, home):
    Path("tools.py").write_text("mine")
    result = cli("init")
    assert (result.exit_code, os.listdir(), Path("tools.py").read_text()) == (2, ["tools.py"], "mine")
    assert cli("init", "new/project").exit_code == 0


def test_what_a_tool_prints_stays_out_of_the_json(cli, project):
    Path("tools.py").write_text(Path("tools.py").read_text() + "\n    print('paying')\nprint('loading')")
    result = cli("run", "--plan", "bills.plan", "--json")
    assert (result.json["status"], result.stderr) == ("waiting", "loading\npaying\n")


def test_an_unexpected_error_is_no_traceback(cli, project):
    Path("tools.py").write_text("PREDICATES = 7")
    result = cli("audit", env={"CAMELISH_DEBUG": ""})
    assert (result.exit_code, result.stderr.splitlines()[0]) == (1, "error: unexpected TypeError")


@pytest.mark.slow
def test_a_terminal_that_lacks_a_character_shows_its_code(inbox):
    command = [sys.executable, "-m", "camelish", "run", *write_plan("print('✅')"), "--mailbox", "inbox"]
    result = subprocess.run(command, capture_output=True, env=os.environ | {"PYTHONIOENCODING": "cp1252"})
    assert (result.returncode, result.stdout.count(b"\\u2705")) == (0, 2)
