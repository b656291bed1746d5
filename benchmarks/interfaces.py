"""Times small and large jobs through each interface, and prints Markdown tables.

Run from the repository's root: python -m benchmarks.interfaces [--only NAME ...]

A figure is the time by the clock, unless its column says CPU. Each size of a job has a process of its own,
and peak memory is that process's highest so far, libraries and set-up included. Models are scripted.
"""

import argparse
import asyncio
import gc
import json
import os
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import asynccontextmanager
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from typing import NamedTuple

import httpx2
from mcp import Client, StdioServerParameters

from benchmarks import answer, decisions, mail
from camelish import Agent, Label, tool
from camelish.config import load
from camelish.models.recorded import Recorded
from camelish.runs.store.records import ApprovalFilter
from camelish.testing import Scripted
from tests.support.mail_samples import ME, write_messages

COMMAND = [sys.executable, "-m", "camelish"]
REQUEST = "Tell me how many orders there are"
TEN_LINES = """
mails = list_mail()
orders = [m for m in mails if "order" in m.subject.lower()]
lines = []
for m in orders[:5]:
    if not m.has_hidden_text:
        lines.append(f"{m.sender}: {m.subject}")
body = "\\n".join(lines)
notify0("me@acme.example", body)
total = sum(len(m.body) for m in orders)
print("Counted:", len(orders), total)
"""
REPLIES = "for note in notes():\n    send(note['sender'], f'Thank you for {note[\"text\"]}')\n"
HELD = "send(notes()[0]['text'], 'hello')\n"
SETTINGS = f"""
user = "{ME}"
tools = ["tools.py"]
policy = "rules.policy"
planner = "recorded:plans.jsonl"
store = "runs.db"
mailbox.path = "inbox"
mailbox.index = false
console.max_runs = 200
"""
NOTIFY = '''
@tool(effect="send", to="recipient")
def notify{0}(recipient: str, body: str) -> None:
    """Send a notice of kind {0}."""
'''


class Cost(NamedTuple):
    seconds: float
    cpu: float
    megabytes: int


def measure_cost(function, *arguments, round_count=1, **keywords):
    """Return the medians of `round_count` calls. The CPU time includes that of exited child processes."""
    timings = []
    for _ in range(round_count):
        before = sum(os.times()[2:4])
        _, seconds, cpu = mail.measure_time(partial(function, *arguments, **keywords))
        timings.append((seconds, cpu + sum(os.times()[2:4]) - before))
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> 10
    return Cost(*map(statistics.median, zip(*timings, strict=True)), peak)


def run_in_new_process(job, *arguments):
    """Return `job(directory, *arguments)`, called in a forked process with a temporary directory."""
    with tempfile.TemporaryDirectory() as directory, ProcessPoolExecutor(1, get_context("fork")) as pool:
        return pool.submit(job, Path(directory), *arguments).result()


def format_duration(seconds):
    return f"{seconds:.2f} s" if seconds >= 0.1 else f"{seconds * 1000:.1f} ms"


def print_row(*cells):
    print(f"| {' | '.join(cells)} |", flush=True)


def print_header(*headers):
    print()
    print_row(*headers)
    print("|---" + "|--:" * (len(headers) - 1) + "|")


def print_growth(title, unit, job, sizes):
    """Print the costs of `job` at each of `sizes`, and the ratios between the last two."""
    print_header(
        title, *[f"{size:,} {unit}" for size in sizes], "CPU", "Peak memory", "CPU grew", "Memory grew"
    )
    results = [run_in_new_process(job, size) for size in sizes]
    for name in results[0]:
        *_, small, large = costs = [result[name] for result in results]
        ratios = f"{large.cpu / small.cpu:.1f}x", f"{large.megabytes / small.megabytes:.1f}x"
        print_row(
            name,
            *[format_duration(c.seconds) for c in costs],
            format_duration(large.cpu),
            f"{large.megabytes} MB",
            *ratios,
        )


def run_command(directory, *arguments):
    process = subprocess.run(
        [*COMMAND, *arguments], cwd=directory, capture_output=True, text=True, check=False
    )
    assert process.returncode == 0, process.stdout + process.stderr
    return process.stdout


def assert_status(run, status="done"):
    assert run.status == status, (run.status, run.error)
    return run


def create_project(directory, mails=10, tools=1, rules=0):
    """Write a project whose planner answers `REQUEST` with the ten-line plan, and return its agent."""
    os.chdir(directory)
    mail.write_mbox(directory / "inbox", mails)
    Path("camelish.toml").write_text(SETTINGS)
    Path("tools.py").write_text("from camelish import tool\n" + "".join(map(NOTIFY.format, range(tools))))
    Path("rules.policy").write_text(decisions.build_rules(rules, [f"notify{n}" for n in range(tools)]))
    Path("plan.py").write_text(TEN_LINES)
    Path("plans.jsonl").touch()
    agent = load(directory / "camelish.toml").agent()
    # The planner never sees the policy, so this records its reply and reads no mail.
    live = Scripted([TEN_LINES])
    Agent(agent.tools, Recorded("plans.jsonl", live), policy="deny list_mail").run(REQUEST, ME)
    return load(directory / "camelish.toml").agent()


# Each interface gives a function that runs the request, with the project's store, and returns its status.


@asynccontextmanager
async def connect_library(agent):
    with ThreadPoolExecutor(200) as pool:
        yield lambda: asyncio.wrap_future(pool.submit(lambda: agent.run(REQUEST, ME).status))


@asynccontextmanager
async def connect_async(agent):
    async def run():
        return (await agent.arun(REQUEST, ME)).status

    yield run


@asynccontextmanager
async def connect_command_line(agent):
    yield lambda: asyncio.to_thread(lambda: json.loads(run_command(".", "run", REQUEST, "--json"))["status"])


@asynccontextmanager
async def connect_http(agent):
    async def run():
        reply = await client.post("/api/runs?wait=300", json={"request": REQUEST})
        return reply.raise_for_status().json()["status"]

    with subprocess.Popen([*COMMAND, "serve", "--port", "0", "--json"], stdout=subprocess.PIPE) as server:
        try:
            text = b""
            while not text.rstrip().endswith(b"}"):
                text += server.stdout.readline() or sys.exit("the server did not start")
            served = json.loads(text)
            token = {"Authorization": f"Bearer {served['token']}"}
            limits = httpx2.Limits(max_connections=200)
            async with httpx2.AsyncClient(
                base_url=served["url"], headers=token, timeout=300, limits=limits, trust_env=False
            ) as client:
                yield run
        finally:
            server.terminate()


@asynccontextmanager
async def connect_mcp(agent):
    async def run():
        return (await client.call_tool("run_request", {"request": REQUEST})).structured_content["status"]

    server = StdioServerParameters(command=COMMAND[0], args=[*COMMAND[1:], "mcp"], env=dict(os.environ))
    async with Client(server) as client:
        yield run


INTERFACES = {
    "Library": connect_library,
    "Async": connect_async,
    "Command line": connect_command_line,
    "HTTP": connect_http,
    "MCP": connect_mcp,
}


def measure_interface(directory, interface, project_sizes, round_count, concurrencies):
    """Return the median seconds of a single run, then the seconds at each of `concurrencies`."""

    async def measure_agent(agent):
        async with interface(agent) as run:

            async def measure_concurrent_runs(count):
                start = time.perf_counter()
                assert set(await asyncio.gather(*[run() for _ in range(count)])) == {"done"}
                return time.perf_counter() - start

            single_seconds = statistics.median([await measure_concurrent_runs(1) for _ in range(round_count)])
            return [single_seconds, *[await measure_concurrent_runs(count) for count in concurrencies]]

    return asyncio.run(measure_agent(create_project(directory, **project_sizes)))


def print_interfaces():
    headers = "Ten-line plan", "20 at once", "200 at once", "200 tools, 500 rules", "2,000 mails"
    print_header("A request, planned, run and stored", *headers)
    for name, interface in INTERFACES.items():
        round_count, concurrencies = (3, ()) if interface is connect_command_line else (15, (20, 200))
        small = [
            *map(
                format_duration,
                run_in_new_process(measure_interface, interface, {}, round_count, concurrencies),
            ),
            "",
            "",
        ][:3]
        wide = run_in_new_process(measure_interface, interface, {"tools": 200, "rules": 500}, round_count, ())
        print_row(
            name,
            *small,
            *map(
                format_duration,
                wide + run_in_new_process(measure_interface, interface, {"mails": 2000}, 1, ()),
            ),
        )


def measure_commands(directory):
    create_project(directory)
    arguments = "--help", "check plan.py", "run --plan plan.py", "runs", "approvals", "audit", "demo"
    return {line: measure_cost(run_command, directory, *line.split(), round_count=3) for line in arguments}


def print_commands():
    print_header("Command", "Time", "CPU")
    for line, cost in run_in_new_process(measure_commands).items():
        print_row(f"`camelish {line}`", format_duration(cost.seconds), format_duration(cost.cpu))


def measure_mailbox(directory, size):
    agent = Agent(create_project(directory, mails=size).tools)

    def run(source):
        return assert_status(agent.run_plan(source, ME))

    return {
        "`list_mail(limit=10)`": measure_cost(run, "assert len(list_mail(limit=10)) == 10"),
        "Then `search_mail(sender=...)`": measure_cost(run, "assert len(search_mail(sender='c7@shop')) == 1"),
        "The ten-line plan, on all of them": measure_cost(run, TEN_LINES),
    }


def measure_large_mail(directory, megabytes):
    costs = {}
    for kind in mail.LARGE_MAIL_KINDS:
        mailbox_path = write_messages(directory, mail.build_large_message(kind, megabytes))
        agent = Agent(mail.MailboxSettings(path=mailbox_path).tools())
        source = "[m] = list_mail()\nassert m.body and not m.problem"
        costs[kind] = measure_cost(lambda: assert_status(agent.run_plan(source, ME)))  # noqa: B023
    return costs


def measure_many_tools(directory, size):
    names = [f"notify{n}" for n in range(size)]
    source = decisions.build_rules(size * 5 // 2, names)

    def start_agent():
        tools = [tool(effect="send", to="recipient", name=name)(decisions.send_email) for name in names]
        return Agent(tools, Scripted(lambda prompt: "print(1)"), policy=source)

    return {
        "Start an agent": measure_cost(start_agent, round_count=3),
        "Start one, and write its prompt": measure_cost(
            lambda: assert_status(start_agent().run(REQUEST, ME)), round_count=3
        ),
    }


def build_note_agent(size, **options):
    @tool(effect="read", trusted=("sender",), label=lambda note: Label({note["sender"]}, {note["sender"]}))
    def notes() -> list[dict[str, str]]:
        return [{"sender": f"c{n}@shop.example", "text": f"order {n}"} for n in range(size)]

    @tool(effect="send", to="recipient")
    def send(recipient: str, body: str) -> None: ...

    return Agent([notes, send], policy=decisions.BUDGET, **options)


def measure_stored_runs(directory, size):
    agent = build_note_agent(1, store=directory / "runs.db")
    for number in range(size):
        run = agent.run_plan(REPLIES if number % 10 == 9 else HELD if number % 10 == 0 else "print(1)", ME)
    store = agent.store
    assert store.count_runs() == size and store.list_approvals(ApprovalFilter(is_pending=True))
    return {
        "List 50 runs": measure_cost(store.list_runs, round_count=9),
        "List 50 approvals": measure_cost(store.list_approvals, round_count=9),
        "Explain a run": measure_cost(lambda: agent.inspect(run.id, ME).explain(1, "body"), round_count=9),
        "Start another": measure_cost(lambda: assert_status(agent.run_plan(REPLIES, ME)), round_count=9),
        "Alerts": measure_cost(store.list_alerts, round_count=9),
        "Verify the audit log": measure_cost(store.verify),
        "`camelish runs`": measure_cost(run_command, directory, "runs", "--store", "runs.db"),
    }


def measure_effects(directory, size):
    runs, source = [], REPLIES + HELD
    memory, stored = build_note_agent(size), build_note_agent(size, store=directory / "runs.db")
    assert_status(build_note_agent(1).run_plan(REPLIES, ME)).graph()  # the imports are not part of the job

    def run(agent):
        runs.append(assert_status(agent.run_plan(source, ME), "waiting"))

    return {
        "Run, in memory": measure_cost(run, memory),
        "Provenance graph": measure_cost(runs[0].graph),
        "Run, stored in SQLite": measure_cost(run, stored),
        "Approve its last call, and resume": measure_cost(
            lambda: assert_status(stored.approve(runs[1].pending.id, "ann"))
        ),
    }


def measure_answers(directory, size):
    answer.measure_cpu_seconds(answer.LINES["images"], 1)
    return {name: measure_cost(answer.measure_cpu_seconds, line, size) for name, line in answer.LINES.items()}


def print_model_requests():
    def reply_slowly(prompt):
        time.sleep(0.2)
        return "yes"

    print_header("48 model requests of 0.2 s", "Time", "Speed-up")
    source, serial = "extract_each('Is it urgent?', notes(), str)", None
    for name, concurrency in (("One at a time", 1), ("16 at once, the default", 16)):
        agent = build_note_agent(48, quarantine=Scripted(reply_slowly), concurrency=concurrency)
        seconds = measure_cost(lambda: assert_status(agent.run_plan(source, ME))).seconds  # noqa: B023
        serial = serial or seconds
        print_row(name, format_duration(seconds), f"{serial / seconds:.1f}x")


TABLES = {
    "commands": print_commands,
    "interfaces": print_interfaces,
    "mails": partial(print_growth, "An mbox file", "mails", measure_mailbox, (1000, 10_000)),
    "large": partial(print_growth, "One large mail", "MB", measure_large_mail, (2, 20)),
    "tools": partial(print_growth, "With 2.5 rules for each tool", "tools", measure_many_tools, (20, 200)),
    "store": partial(print_growth, "A SQLite store", "runs", measure_stored_runs, (1000, 10_000)),
    "effects": partial(print_growth, "One long run", "sends", measure_effects, (1000, 10_000)),
    "answer": partial(print_growth, "Making an answer inert", "lines", measure_answers, (10_000, 100_000)),
    "models": print_model_requests,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=TABLES, default=list(TABLES))
    gc.freeze()  # or each forked process would copy the libraries as the collector walks them
    for name in parser.parse_args().only:
        TABLES[name]()
