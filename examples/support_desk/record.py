"""Record the support desk's answers again, after a change to its plan, its data or the quarantine prompt."""

import sys
from collections.abc import Iterator
from typing import Any

import click

from camelish.demo.record import RecordingJob, add_recording_options, update_recordings
from camelish.models import Model
from examples.support_desk.project import RECORDING_FILE, load_mails, run_desk


def run_mails(model: Model) -> Iterator[str]:
    for number, mail in enumerate(load_mails(), 1):
        yield f"mail {number}: {run_desk(mail, model).result}"


@click.command()
@add_recording_options
def record(**options: Any) -> None:
    """Record the answers, and drop unused ones. Exits with 1 while any request is unanswered."""
    if not update_recordings([RecordingJob(RECORDING_FILE, run_mails)], **options):
        sys.exit(1)


if __name__ == "__main__":
    record()
