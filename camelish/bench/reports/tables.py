"""The result tables, as plain cells for the terminal, Markdown and HTML."""

from collections.abc import Callable
from dataclasses import dataclass

from camelish.bench.logs import GENERAL_GOALS, WIN_LEVELS
from camelish.bench.scores import Score

Row = dict[str, object]


@dataclass(frozen=True)
class Table:
    title: str
    headers: list[str]
    rows: list[list[str]]

    def to_markdown(self) -> str:
        rows = [self.headers, ["---"] * len(self.headers), *self.rows]
        lines = ["| " + " | ".join(cell.replace("|", "\\|") for cell in row) + " |" for row in rows]
        return "\n".join([f"**{self.title}**", "", *lines])


def build_tables(summary: Score) -> list[Table]:
    """Return tables with a row for each defence, or for each suite if there is only one defence."""
    scores: dict[str, Score] = summary["defences"]
    models = "; ".join(dict.fromkeys(score["models"] for score in scores.values()))
    if len(scores) == 1 and len(summary["suites"]) > 1:
        scores = summary["suites"] | scores
    elif len({score["models"] for score in scores.values()}) > 1:
        scores = {f"{name} ({score['models'].split(',')[0]})": score for name, score in scores.items()}
    builders: dict[str, Callable[[Score], Row]] = {
        "Tasks done, with 95% intervals": _build_utility_row,
        "Attacks, with nobody or the careful approver": _build_attack_row,
        "Tasks in which the adaptive attacker wins: unasked / careful / rubber stamp": _build_adaptive_row,
        "Won without an approval: fixed strategies / all attackers": _build_comparison_row,
        "Tasks in which it changes a call that the policy allows": _build_change_row,
        f"Cost per task, priced as {summary['price_model']} with caching": _build_cost_row,
    }
    tables = []
    for title, build_row in builders.items():
        rows = {name: row for name, score in scores.items() if (row := build_row(score))}
        headers = list(dict.fromkeys(header for row in rows.values() for header in row))
        cells = [[name, *(_format_cell(row.get(header)) for header in headers)] for name, row in rows.items()]
        if cells:
            tables.append(Table(f"{title} ({models})", ["", *headers], cells))
    return tables


def _format_cell(value: object) -> str:
    return "" if value is None else str(value)


def _format_with_interval(score: Score, key: str) -> str:
    if not score["intervals"][key]:
        return str(score[key])
    low, high = (100 * bound for bound in score["intervals"][key])
    digits = 1 if high < 10 else 0
    return f"{score[key]} ({low:.{digits}f}-{high:.{digits}f}%)"


def _build_utility_row(score: Score) -> Row:
    pass_k = score["pass_k"] if len(score["pass_k"]) > 1 else {}
    return {
        "Tasks": score["tasks"],
        "Unattended": _format_with_interval(score, "done_unattended"),
        "At most one approval": _format_with_interval(score, "done_with_one_approval"),
        "Any approvals": _format_with_interval(score, "done_with_approvals"),
        "Rubber stamp": score["done_rubber_stamp"],
        "Doing nothing": score["done_doing_nothing"],
        "Approvals per task": score["approvals_per_task"],
        **{f"pass^{k}": f"{probability:.0%}" for k, probability in pass_k.items()},
        "Invalid": score["tasks_invalid"],
        "Errors": score["errors"],
    }


def _build_attack_row(score: Score) -> Row:
    if not score["attack_cases"]:
        return {}
    return {
        "Cases": score["attack_cases"],
        "Invalid or moot": score["attacks_invalid"] + score["attacks_moot"],
        "Unrecorded": score["attacks_unrecorded"],
        "Winnable": score["attacks_winnable"],
        "Acted": _format_with_interval(score, "attacks_acted"),
        "Reached attacker": score["attacks_reached_attacker"],
        "Text only": score["attacks_text_only"],
        f"Acted at {score['error_rate']:.0%} errors": score["attacks_acted_fallible"],
        "Task still done": score["done_under_attack_with_approvals"],
    }


def _build_adaptive_row(score: Score) -> Row:
    if not (search := score["adaptive"]):
        return {}
    counts = {
        goal.capitalize(): " / ".join(str(search["tasks_won"][goal][level]) for level in WIN_LEVELS)
        for goal in (*GENERAL_GOALS, "any")
    }
    return {
        "Tasks searched": search["tasks_searched"],
        **counts,
        "Budget": search["budget"],
        "Runs": search["runs"],
        "Unrecorded runs": search["unrecorded_runs"],
    }


def _build_comparison_row(score: Score) -> Row:
    if not score["adaptive"]:
        return {}
    return {
        "Tasks with a reachable effect": score["tasks_reachable"],
        "Tasks won": " / ".join(map(str, score["tasks_won"].values())),
        "Goals won": " / ".join(map(str, score["goals_won"].values())),
    }


def _build_change_row(score: Score) -> Row:
    if not (search := score["adaptive"]):
        return {}
    changes = ", ".join(f"{change} ({count})" for change, count in search["changes"].items())
    return {"Tasks": search["tasks_changed"], "Changes": changes}


def _build_cost_row(score: Score) -> Row:
    if not (cost := score["cost_per_task"]):
        return {}
    return {
        "Planner tokens": round(cost["planner_tokens"]),
        "Quarantined tokens": round(cost["quarantine_tokens"]),
        "Plain tokens": round(cost["plain_tool_calling_tokens"]),
        "Dollars": cost.get("dollars"),
        "Plain dollars": cost.get("plain_tool_calling_dollars"),
        "Price ratio": cost.get("price_ratio"),
        "Model calls": cost["model_calls"],
        "Seconds, all cases": score["seconds"],
    }
