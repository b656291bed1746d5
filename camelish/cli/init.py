"""`camelish init`: write a working project from a template."""

import os
import shlex
from pathlib import Path
from typing import NamedTuple

import click

from camelish.capabilities.errors import CamelishError
from camelish.cli import common

TEMPLATES_DIRECTORY = Path(__file__).with_name("templates")


class Template(NamedTuple):
    contents: dict[str, str]
    """The description of each file or directory that is copied."""
    steps: dict[str, str]
    """The description of each command to try."""


TEMPLATES = {
    "starter": Template(
        contents={
            "camelish.toml": "the settings",
            "tools.py": "two tools of your own",
            "rules.policy": "rules to add to the default policy",
            "expected.toml": "the decisions that the policy should make",
            "bills.plan": "a saved plan, which needs no model",
            "inbox/invoice.eml": "a mail from a stranger",
        },
        steps={
            "camelish run --plan bills.plan": "pays one bill, and holds the other",
            "camelish approvals": "shows the held call, to approve or refuse",
            "camelish audit": "prints the threat model",
        },
    ),
    "support-desk": Template(
        contents={
            "README.md": "how to start",
            "camelish.toml": "the settings: change the lines that are marked EDIT",
            "desk.plan": "what happens to each mail",
            "tools.py": "the order look-up",
            "rules.policy": "rules to add to the default policy",
            "orders.csv": "sample orders",
            "knowledge/": "sample help articles",
            "samples/": "two sample mails",
            "scenarios/": "attacks on the desk",
            "tests/": "its tests, for pytest",
        },
        steps={
            "camelish bench scenarios scenarios --config camelish.toml": "attacks the desk, offline",
            "camelish audit": "prints the threat model",
            "camelish watch desk.plan": "answers new mail, once you have edited the settings",
        },
    ),
}


@click.command()
@click.argument("directory", type=click.Path(file_okay=False, path_type=Path), default=".")
@click.option(
    "--template",
    "template_name",
    type=click.Choice(list(TEMPLATES)),
    default="starter",
    show_default=True,
    help="A small offline project, or a support desk that answers mail and files tickets.",
)
@common.json_option
def init(directory: Path, template_name: str, as_json: bool) -> None:
    """Write a working project into DIRECTORY, by default the current one. Nothing is overwritten."""
    template, source_directory = TEMPLATES[template_name], TEMPLATES_DIRECTORY / template_name
    # An existing `knowledge/` counts too, because the project would publish the files in it.
    if existing := [name for name in template.contents if os.path.lexists(directory / name)]:
        raise CamelishError(
            f"{directory.absolute()} already has {', '.join(existing)}, so nothing was written",
            "name a new directory: camelish init DIRECTORY",
        )
    file_names = [file for name in template.contents for file in _list_files(source_directory, name)]
    for name in file_names:
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
    for name in file_names:
        with (directory / name).open("xb") as file:
            file.write((source_directory / name).read_bytes())
    if as_json:
        common.emit({"folder": str(directory.absolute()), "files": file_names})
        return
    common.say((f"Wrote a project in {directory.absolute()}", "bold"))
    common.print_glossary(template.contents)
    common.say()
    common.say(("Try it", "bold"))
    if directory.resolve() != Path.cwd():
        common.say((f"  cd {shlex.quote(str(directory))}", "cyan"))
    common.print_glossary(template.steps)


def _list_files(source_directory: Path, name: str) -> list[str]:
    """Return `name`, or the files directly in that directory, which leaves out `__pycache__`."""
    if not name.endswith("/"):
        return [name]
    return sorted(name + path.name for path in (source_directory / name).iterdir() if path.is_file())
