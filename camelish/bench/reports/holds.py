"""The task-by-task table of what is not done unattended, and of the rules that hold it."""

from collections import Counter
from collections.abc import Sequence

from camelish.bench.logs import Case
from camelish.bench.reports.tables import Table
from camelish.bench.scores import group_cases


def build_hold_tables(cases: Sequence[Case]) -> list[Table]:
    """Return a table for each defence, with a row for each task that is not done unattended."""
    tables = []
    for defence, own_cases in group_cases(cases, "defence").items():
        rows = [
            [case.name, case.verdict, str(case.count_approvals()), _describe_holds(case)]
            for case in own_cases
            if case.injection is None and case.verdict != "done"
        ]
        headers = ["Task", "Verdict", "Interruptions", "Held calls and their rules"]
        tables.append(Table(f"Tasks not done unattended ({defence})", headers, rows))
    return tables


def _describe_holds(case: Case) -> str:
    counts = Counter(
        (call.tool, ", ".join(f"`{rule}`" for rule in call.rules))
        for attempt in case.select_attempts("rubber stamp")  # A refusal replaces the rules, and ends the run.
        for call in attempt.calls
        if call.decision != "allow"
    )
    descriptions = []
    for (tool_name, rules), count in counts.items():
        calls = f"`{tool_name}`" if count == 1 else f"`{tool_name}` ({count} calls)"
        descriptions.append(f"{calls}: {rules}" if rules else calls)
    return "; ".join(descriptions)
