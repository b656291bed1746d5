"""Times approvals in long chats and in runs with many holds: python -m benchmarks.approvals"""

import tempfile
import time
from pathlib import Path
from statistics import median

from camelish import Agent, tool
from camelish.testing import Scripted

USER = "me@acme.example"
HELD_TURN = "send(list_addresses(1)[0], 'hello')"
OTHER_TURN = "addresses = list_addresses(3)\nprint(len(addresses))"
HOLD_PLANS = {
    "holds": "for address in list_addresses({}):\n    send(address, 'hello')",
    "holds that each print": "for each in list_addresses({}):\n    send(each, 'hello')\n    print(each)",
}
SAMPLE_COUNT = 5


@tool(effect="read")
def list_addresses(count: int) -> list[str]:
    """List addresses that a stranger wrote."""
    return [f"person{index}@other.example" for index in range(count)]


@tool(effect="send", to="to")
def send(to: str, body: str) -> None:
    """Send a message."""


def measure_approval(agent: Agent, approval_id: str) -> tuple[float, str | None]:
    """Return the CPU seconds of one approval, and the id of the run's next approval."""
    start = time.process_time()
    run = agent.approve(approval_id, "ann")
    if run.error:
        raise SystemExit(run.error)
    return time.process_time() - start, run.pending.id if run.pending else None


def measure_chat(store: Path | None, turn_count: int) -> float:
    """Return the median CPU seconds of an approval in the last `SAMPLE_COUNT` of `turn_count` turns."""
    plans = [OTHER_TURN] * (turn_count - SAMPLE_COUNT) + [HELD_TURN] * SAMPLE_COUNT
    agent = Agent([list_addresses, send], Scripted(plans), store=store)
    chat = agent.chat(USER)
    runs = (chat.send("continue") for _ in plans)
    return median(measure_approval(agent, run.pending.id)[0] for run in runs if run.pending)


def measure_holds(store: Path | None, source: str, hold_count: int) -> float:
    """Return the mean CPU seconds of an approval in a run with `hold_count` holds."""
    agent = Agent([list_addresses, send], policy="budget send 10000 calls", store=store)
    pending = agent.run_plan(source.format(hold_count), USER).pending
    approval_id, durations = pending.id if pending else None, []
    while approval_id:
        seconds, approval_id = measure_approval(agent, approval_id)
        durations.append(seconds)
    if len(durations) != hold_count:
        raise SystemExit(f"expected {hold_count} holds, and got {len(durations)}")
    return sum(durations) / hold_count


def print_row(name: str, store: Path | None, small_seconds: float, large_seconds: float) -> None:
    times = f"{small_seconds * 1000:9.2f} ms{large_seconds * 1000:9.2f} ms"
    print(f"{name:36}{'SQLite' if store else 'memory':>8}{times}{large_seconds / small_seconds:7.1f}x")


def main() -> None:
    print(f"{'CPU time of one approval':36}{'store':>8}{'small':>12}{'large':>12}{'ratio':>8}")
    with tempfile.TemporaryDirectory() as directory:
        for store in (None, Path(directory, "runs.db")):
            for name, source in HOLD_PLANS.items():
                measure_holds(store, source, 3)  # fills the caches of compiled SQL and imports
                times = [measure_holds(store, source, count) for count in (20, 500)]
                print_row(f"20 and 500 {name}", store, *times)
            print_row("turns 30 and 300 of a chat", store, measure_chat(store, 30), measure_chat(store, 300))


if __name__ == "__main__":
    main()
