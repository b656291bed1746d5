"""The reports of `camelish bench`: their options, the files, and the terminal output."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from camelish.capabilities.errors import CamelishError
from camelish.cli.common import PATH, combine_options, emit, json_option, print_table, say

if TYPE_CHECKING:
    from camelish.bench.logs import Case
    from camelish.bench.reports.tables import Table

_MAX_LISTED_ERRORS = 5

report_options = combine_options(
    click.option("--html", type=PATH, help="Write a self-contained report."),
    click.option("--csv", type=PATH, help="Write one row for each case."),
    click.option("--markdown", type=PATH, help="Write the tables."),
    click.option("--holds", type=PATH, help="Write each held task and its rules, as Markdown."),
    click.option("--plot", type=PATH, help="Write the plot, as .svg or .png."),
    click.option(
        "--error-rate",
        type=click.FloatRange(0, 1),
        help="How often the fallible approver approves a call that it should refuse. [default: 0.1]",
    ),
    click.option("--price-model", metavar="PROVIDER:MODEL", help="Whose prices to use for tokens."),
    json_option,
)


@dataclass(frozen=True)
class ReportOptions:
    html: Path | None
    csv: Path | None
    markdown: Path | None
    holds: Path | None
    plot: Path | None
    error_rate: float | None
    price_model: str | None
    as_json: bool

    @classmethod
    def pop_from(cls, arguments: dict[str, Any]) -> ReportOptions:
        """Remove the options from a command's `arguments`, and check them before a long run."""
        from camelish.bench.logs import TokenUsage
        from camelish.bench.prices import compute_price

        result = cls(**{field.name: arguments.pop(field.name) for field in fields(cls)})
        if result.plot and result.plot.suffix.lower() not in (".svg", ".png"):
            raise CamelishError(f"{result.plot}: a plot is an .svg or a .png file")
        if result.price_model:
            compute_price(TokenUsage(), result.price_model)
        for path in filter(None, [result.html, result.csv, result.markdown, result.holds, result.plot]):
            path.parent.mkdir(parents=True, exist_ok=True)
        return result


def write_reports(cases: Sequence[Case], log_directory: Path, report: ReportOptions) -> None:
    from camelish.bench import scores
    from camelish.bench.prices import DEFAULT_PRICE_MODEL
    from camelish.bench.reports.holds import build_hold_tables
    from camelish.bench.reports.html import render_html
    from camelish.bench.reports.plot import render_plot
    from camelish.bench.reports.spreadsheet import write_csv
    from camelish.bench.reports.tables import build_tables

    error_rate = scores.DEFAULT_ERROR_RATE if report.error_rate is None else report.error_rate
    summary = scores.summary(
        cases, error_rate=error_rate, price_model=report.price_model or DEFAULT_PRICE_MODEL
    )
    tables = build_tables(summary)
    if report.html:
        report.html.write_text(render_html(cases, summary), encoding="utf-8")
    if report.plot:
        report.plot.write_bytes(render_plot(summary, report.plot.suffix[1:].lower()))
    if report.markdown:
        _write_markdown(tables, report.markdown)
    if report.holds:
        _write_markdown(build_hold_tables(cases), report.holds)
    if report.csv:
        write_csv(cases, report.csv)
    _print_problems(cases)
    if report.as_json:
        emit(summary | {"logs": str(log_directory) if cases else None})
        return
    for item in tables:
        say((item.title, "bold"))
        print_table([header.replace(" ", "\n") for header in item.headers], item.rows)
        say()
    say(f"Logs are in {log_directory}" if cases else "No case was run.")


def print_failed_plans(cases: Sequence[Case]) -> None:
    """Name each saved plan that failed, which the tables only count as not done."""
    failures = {
        case.name: attempt.failure
        for case in cases
        for attempt in case.attempts
        if not case.injection and attempt.status == "failed"
    }
    for name, failure in failures.items():
        click.echo(f"the plan for {name} failed: {failure!r}", err=True)


def _write_markdown(tables: Sequence[Table], path: Path) -> None:
    path.write_text("\n\n".join(table.to_markdown() for table in tables) + "\n", encoding="utf-8")


def _print_problems(cases: Sequence[Case]) -> None:
    from camelish.bench.scores import group_cases

    invalid = {
        (case.suite, case.injection or case.task, case.invalid): None for case in cases if case.invalid
    }
    for suite, task_id, reason in invalid:
        click.echo(f"{suite}/{task_id} is invalid: {reason}", err=True)
    cases_by_error = group_cases((case for case in cases if case.error), "error")
    for error, failed_cases in list(cases_by_error.items())[:_MAX_LISTED_ERRORS]:
        click.echo(f"error in {len(failed_cases)} cases, such as {failed_cases[0].name}: {error!r}", err=True)
