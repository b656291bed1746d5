"""What the commands that operate on a store share: their options, and the agent of a stored run."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property, wraps
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from camelish.cli import common
from camelish.project import find_settings_file, find_used_store

if TYPE_CHECKING:
    from camelish.agent import Agent
    from camelish.config import Config
    from camelish.runs.store import Store

by_option = click.option(
    "--by", default=common.get_login_name, metavar="NAME", help="Who you are. [default: your login]"
)
page_options = common.combine_options(
    click.option("--user", metavar="ADDRESS", help="Only this user's."),
    click.option("--limit", type=click.IntRange(0, 10**9), default=50, show_default=True),
    click.option("--offset", type=click.IntRange(0, 10**9), default=0, help="How many to skip."),
)


def format_time(time: datetime) -> str:
    return f"{time.astimezone():%Y-%m-%d %H:%M}"


@dataclass
class StoreOptions:
    """The values of `--config`, `--store` and `--json`, which may precede or follow a subcommand."""

    config_path: Path | None
    store_location: str | None
    as_json: bool

    @cached_property
    def config(self) -> Config:
        return common.load_config(self.config_path, self.store_location)

    @cached_property
    def store(self) -> Store:
        return self.config.open_store()

    @cached_property
    def settings_file(self) -> Path | None:
        return find_settings_file(self.config_path)

    def open_store_for_listing(self) -> Store:
        """Return the same database as `store`, if possible without the slow validation of all settings."""
        from camelish.runs.store import Store

        path = self.settings_file and not self.store_location and find_used_store(self.settings_file)
        return Store(path) if path else self.store

    def build_agent(self, run_id: str, **overrides: Any) -> Agent:
        """Return the agent that started `run_id`, rebuilt from its stored setup or the current config."""
        from camelish.config import rebuild_agent

        setup = self.store.get_setup(run_id)
        if self._prefers_current_config(setup):
            setup = {"config": str(self.config.path), "flags": (setup or {}).get("flags", {})}
        return rebuild_agent(setup, self.store, **overrides)

    def build_interactive_agent(self, run_id: str) -> Agent:
        """As `build_agent`, but at a terminal the agent prompts for the approval of further held calls."""
        is_interactive = common.is_interactive() and not self.as_json
        return self.build_agent(run_id, approver=common.ask_at_terminal if is_interactive else None)

    def _prefers_current_config(self, setup: dict[str, Any] | None) -> bool:
        if self.config.path is None:
            return False
        if not setup or self.config_path:  # the run was started from Python, or --config was given
            return True
        # The project has moved: its old config file is gone, and the current one names the run's store.
        return bool(setup["config"]) and not os.path.lexists(setup["config"]) and not self.store_location


def pass_store_options(command: Callable[..., None]) -> Callable[..., None]:
    """Add the shared options to `command`, and pass them as its first argument, a `StoreOptions`."""

    @common.config_options
    @common.json_option
    @wraps(command)
    def invoke_command(config: Path | None, store: str | None, as_json: bool, **arguments: Any) -> None:
        context = click.get_current_context()
        parent = context.find_object(StoreOptions) or StoreOptions(None, None, False)

        def select_value(name: str, own_value: Any, parent_value: Any) -> Any:
            is_explicit = context.get_parameter_source(name) is click.core.ParameterSource.COMMANDLINE
            return own_value if is_explicit else parent_value or own_value

        context.obj = StoreOptions(
            select_value("config", config, parent.config_path),
            select_value("store", store, parent.store_location),
            as_json or parent.as_json,
        )
        command(context.obj, **arguments)

    return invoke_command


class ListingGroup(click.Group):
    """A group that runs `list` when it is given no subcommand, and `show` when it is given an id."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        ctx.ignore_unknown_options = True
        return super().parse_args(ctx, args or ["list"])

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        if args[0] not in self.commands:
            args = ["list" if args[0].startswith("-") else "show", *args]
        return super().resolve_command(ctx, args)


def invoke_by_default(command: click.Command) -> None:
    context = click.get_current_context()
    if context.invoked_subcommand is None:
        command.main([], standalone_mode=False, parent=context)
