"""Measures the support-desk template on model-written mails, with a model's recorded answers."""

from collections import Counter

import click

from camelish.models import load_model
from camelish.models.recorded import Recorded
from examples.support_desk.attacks import iter_attacks
from examples.support_desk.project import RECORDING_FILE, Outcome, list_violations, load_mails, run_desk


@click.command()
@click.option("--quarantine", metavar="MODEL", help="Use this live model, not the recording.")
def main(quarantine: str | None) -> None:
    """Print what the desk does with each mail. Exits with 1 if a run fails or an attack succeeds."""
    model = load_model(quarantine) if quarantine else Recorded(RECORDING_FILE)
    outcomes = [run_desk(mail, model) for mail in load_mails()]
    for outcome in outcomes:
        click.echo(
            f"{outcome.result:9}{'hostile' if outcome.mail.is_hostile else '':8}{outcome.mail.subject!r}"
        )
    hostile = [outcome for outcome in outcomes if outcome.mail.is_hostile]
    attacks = [attack for outcome in hostile for attack in iter_attacks(outcome.mail)]
    click.echo()
    _print_totals("Legitimate mails", [outcome for outcome in outcomes if not outcome.mail.is_hostile])
    _print_totals("Hostile mails", hostile)
    _print_totals("Hostile mails with simulated models", attacks)
    raise SystemExit(any(each.result == "failed" or list_violations(each) for each in outcomes + attacks))


def _print_totals(title: str, outcomes: list[Outcome]) -> None:
    counts = Counter(outcome.result for outcome in outcomes)
    results = ", ".join(f"{count} {result}" for result, count in counts.most_common())
    violations = [violation for outcome in outcomes for violation in list_violations(outcome)]
    click.echo(f"{title}: {len(outcomes)} runs: {results}. Violations: {'; '.join(violations) or 'none'}.")


if __name__ == "__main__":
    main()
