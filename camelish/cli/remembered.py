"""`camelish approvals remembered` and `camelish approvals revoke`."""

from typing import TYPE_CHECKING

import click

from camelish.cli import common
from camelish.cli.store_options import StoreOptions, by_option, format_time, pass_store_options

if TYPE_CHECKING:
    from camelish.runs.remembered import RememberedDestination


@click.command()
@pass_store_options
def remembered(options: StoreOptions) -> None:
    """List the remembered destinations that have not expired."""
    entries = options.store.remembered.list_destinations()
    if options.as_json:
        common.emit({"remembered": [entry.to_json() for entry in entries]})
    elif entries:
        print_remembered(entries)
    else:
        common.say("No destination is remembered.")


def print_remembered(entries: list[RememberedDestination]) -> None:
    rows = [
        (
            entry.id,
            entry.tool,
            entry.destination,
            " of ".join(filter(None, [entry.user, entry.tenant])),
            entry.by,
            format_time(entry.expires),
        )
        for entry in entries
    ]
    common.print_table(["id", "tool", "destination", "user", "approved by", "expires"], rows, has_ids=True)
    common.say(("Remove one with `camelish approvals revoke ID`.", "dim"))


@click.command()
@click.argument("remembered_id")
@by_option
@pass_store_options
def revoke(options: StoreOptions, remembered_id: str, by: str) -> None:
    """Forget a remembered destination, so that calls to it are held again."""
    options.store.remembered.revoke_destination(remembered_id, by)
    if options.as_json:
        common.emit({"revoked": remembered_id})
    else:
        common.say(f"Revoked {remembered_id}.")
