"""Times loops that ask a 0.2 s model about each of 100 items: python -m benchmarks.loops

The reference time is the number of requests times the model's latency, which is what one request after
another would take.
"""

import argparse
import tempfile
import time
from pathlib import Path

from camelish import Agent, tool
from camelish.testing import Scripted

USER = "me@acme.example"
PLANS = {
    "comprehension": "print([extract('the topic', note) for note in list_notes()])",
    "filter, try, helper and append": """
def summarize(note):
    try:
        return extract("the topic", note)
    except NotEnoughInformation:
        return "none"

topics = []
for note in list_notes():
    if not note.startswith("draft"):
        topics.append(summarize(note))
print(topics)
""",
    "two dependent calls and a send": f"""
for note in list_notes():
    topic = extract("the topic", note)
    send("{USER}", compose("a reminder", [topic, note]))
""",
}


def measure_plan(
    source: str, item_count: int, latency_seconds: float, store: Path | None
) -> tuple[int, float]:
    """Return the number of requests and the seconds that the run took."""

    @tool(effect="read")
    def list_notes() -> list[str]:
        """List the notes."""
        return [f"note {index}" for index in range(item_count)]

    @tool(effect="send", to="to")
    def send(to: str, body: str) -> None:
        """Send a message."""

    def generate_reply(prompt: str) -> str:
        time.sleep(latency_seconds)
        return "a reply"

    model, policy = Scripted(generate_reply), f"budget send {item_count} calls"
    agent = Agent([list_notes, send], quarantine=model, policy=policy, store=store)
    agent.run_plan("extract('the topic', 'a first request, which imports the schema code')", USER)
    start = time.perf_counter()
    run = agent.run_plan(source, USER)
    if run.status != "done":
        raise SystemExit(f"the run is {run.status}: {run.error}")
    return run.usage["quarantine"].calls, time.perf_counter() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--items", type=int, default=100)
    parser.add_argument("--latency", type=float, default=0.2, help="the seconds that each request takes")
    options = parser.parse_args()
    print(f"{'':32}{'store':>8}{'requests':>10}{'time':>10}{'speed-up':>10}")
    with tempfile.TemporaryDirectory() as directory:
        for name, source in PLANS.items():
            for store_name, store in (("memory", None), ("SQLite", Path(directory, "runs.db"))):
                request_count, seconds = measure_plan(source, options.items, options.latency, store)
                speedup = request_count * options.latency / seconds
                print(f"{name:32}{store_name:>8}{request_count:10}{seconds:8.2f} s{speedup:9.1f}x")


if __name__ == "__main__":
    main()
