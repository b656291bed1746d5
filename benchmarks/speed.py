"""Times camelish, with labels and the default policy on, against interpreters that track nothing.

    python benchmarks/speed.py [--desk | --holdout] [--sizes 10 1000] [--only NAME ...] [--fresh] [--growth]

Every engine runs the same source on the same records in one process, and must give the same answer.
A time is the best of several rounds of process time. An agent keeps a saved plan checked and compiled, so
without `--fresh` the best round leaves that out.
"""

import argparse
import gc
import itertools
import re
import statistics
import time
import tracemalloc

from asteval import Interpreter, astutils
from smolagents import local_python_executor
from smolagents.local_python_executor import LocalPythonExecutor
from workloads import desk, holdout, inbox

from camelish import Agent, Label, tool

TURNS = itertools.count()


def labeller(field, options):
    if options.plain:
        return None
    if options.dicts:
        return lambda record: Label(authors={record[field]}, readers={record[field]})
    return lambda record: Label(authors={getattr(record, field)}, readers={getattr(record, field)})


def camelish(suite, tools, options):
    label = labeller(suite.SENDER, options)
    agent = Agent(
        [
            tool(effect="read", trusted=("id", suite.SENDER), label=label)(tools[suite.SOURCE]),
            tool(effect="read", trusted=True)(tools[suite.DIRECTORY]),
            tool(effect="send", to="recipient")(tools["send"]),
        ],
        policy="budget send 1000000 calls",
    )

    def run(source):
        done = agent.run_plan(source, user="me@acme.example")
        assert done.status == "done", (done.status, done.error)
        return done.output.strip()

    return lambda source: run(source if "print(" in source else source + "print(result)")


def asteval(tools):
    astutils.MAX_STR_LEN = 10**9
    engine = Interpreter(user_symbols=tools)

    def run(source):
        engine(source, raise_errors=True)
        engine.code_text.clear()
        return str(engine.symtable["result"])

    return run


def smolagents(tools):
    local_python_executor.MAX_OPERATIONS = 10**9
    engine = LocalPythonExecutor([], additional_functions=tools, timeout_seconds=None)
    engine.send_tools({})
    return lambda source: str(engine(source + "result").output)


def unseen(source):
    """The same plan as a new text, as a planner's is."""
    return f"# {next(TURNS)}\n{source}"


def best(engines, source, size, options):
    """Each engine's best time. The engines take turns, so that a busy moment is fair to all."""
    times, answers = {name: [] for name in engines}, set()
    for _ in range(options.rounds or max(4, min(30, 100_000 // size))):
        text = unseen(source) if options.fresh else source
        for name, run in engines.items():
            gc.collect()
            start = time.process_time()
            answers.add(run(text))
            times[name].append(time.process_time() - start)
    assert len(answers) == 1, answers
    return {name: min(taken) for name, taken in times.items()}


def peak(run, source):
    tracemalloc.start()
    run(source)
    size = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return size


def growth(suite, workloads, functions, options):
    print("| Workload | Time, 10x the records | Memory, 10x the records |\n|---|--:|--:|")
    for name, source in workloads.items():
        runs = {size: camelish(suite, functions(size), options) for size in (10_000, 100_000)}
        # The sizes take turns as engines do, but their answers differ.
        engines = {size: lambda text, run=run: bool(run(text)) for size, run in runs.items()}
        times = best(engines, source, 6_000, options)
        figures = [(times[size], peak(run, source)) for size, run in runs.items()]
        ratios = " | ".join(f"{big / small:.1f}x" for small, big in zip(*figures, strict=True))
        print(f"| {name} | {ratios} |", flush=True)


def compare(suite, workloads, functions, options):
    print("| Workload | Records | camelish | asteval | smolagents | Speed-up |\n|---|--:|--:|--:|--:|--:|")
    for size in options.sizes:
        tools, ratios = functions(size), {}
        engines = {
            "camelish": camelish(suite, tools, options),
            "asteval": asteval(tools),
            "smolagents": smolagents(tools),
        }
        for name, source in workloads.items():
            ours, *others = best(engines, source, size, options).values()
            ratios[name] = min(others) / ours
            times = " | ".join(f"{taken * 1000:,.2f} ms" for taken in (ours, *others))
            print(f"| {name} | {size:,} | {times} | {ratios[name]:.1f}x |", flush=True)
        groups = {"geometric mean": [ratios[name] for name in ratios if name in suite.WORKLOADS]}
        if extra := [name for name in ratios if name not in suite.WORKLOADS]:
            groups[f"with {', '.join(extra)}"] = list(ratios.values())
        for title, group in groups.items():
            if group:
                print(f"| **{title}** | {size:,} | | | | **{statistics.geometric_mean(group):.2f}x** |")


def ten_lines(options):
    run, times = camelish(inbox, inbox.build_tools(10), options), []
    for _ in range(200):
        source, start = unseen(inbox.TEN_LINES), time.process_time()
        run(source)
        times.append(time.process_time() - start)
    print(f"\nA ten-line plan, checked and run: {min(times) * 1000:.2f} ms of CPU at best")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sizes", type=int, nargs="+", default=[10, 1_000, 100_000])
    names = [*inbox.WORKLOADS, *inbox.EXTRA, *desk.WORKLOADS, *holdout.WORKLOADS]
    parser.add_argument("--only", nargs="+", choices=names)
    parser.add_argument("--rounds", type=int, help="by default up to 30, and fewer for a large size")
    parser.add_argument(
        "--fresh", action="store_true", help="a new text each round, checked and compiled each time"
    )
    parser.add_argument("--plain", action="store_true", help="one label for all records, not one each")
    parser.add_argument("--growth", action="store_true", help="compare 10,000 records with 100,000")
    records = parser.add_mutually_exclusive_group()
    records.add_argument("--desk", action="store_true", help="longer plans, over richer records")
    records.add_argument("--holdout", action="store_true", help="plans that have never been profiled")
    records.add_argument("--dicts", action="store_true", help="records are dicts, not pydantic models")
    options = parser.parse_args()
    suite = holdout if options.holdout else desk if options.desk else inbox
    workloads = inbox.WORKLOADS | inbox.EXTRA if suite is inbox else suite.WORKLOADS
    workloads = {
        name: re.sub(r"\b([mt])\.(\w+)", r"\1['\2']", source) if options.dicts else source
        for name, source in workloads.items()
        if name in (options.only or workloads) and not (options.plain and "send" in name)
    }
    if not workloads:
        parser.error("no workload fits these options")
    functions = (lambda size: inbox.build_tools(size, dicts=True)) if options.dicts else suite.build_tools
    gc.freeze()  # the libraries' own objects are not the engines' to walk
    (growth if options.growth else compare)(suite, workloads, functions, options)
    if not (options.growth or options.dicts):
        ten_lines(options)


if __name__ == "__main__":
    main()
