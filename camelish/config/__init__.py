"""`camelish.toml`: the settings from which an agent is built."""

import os
import re
from collections.abc import Mapping
from dataclasses import fields
from datetime import timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, PrivateAttr, create_model, field_validator, model_validator

from camelish.capabilities.errors import CamelishError
from camelish.capabilities.support.files import read_toml
from camelish.capabilities.tools import Tool
from camelish.config.files import validate_settings
from camelish.config.modules import UserModule, load_module
from camelish.connectors.documents import DocumentsSettings
from camelish.connectors.mail import ImapSettings, MailboxSettings
from camelish.connectors.mcp import McpSettings
from camelish.connectors.memory import MemorySettings
from camelish.connectors.tickets import TicketSettings
from camelish.connectors.web import WebSettings
from camelish.integrations.notifications.channels import Channel, ChannelName
from camelish.interpreter.limits import Limits
from camelish.models import Price, load_model
from camelish.project import find_settings_file, get_default_store_path, resolve_path

if TYPE_CHECKING:
    from camelish.agent import Agent
    from camelish.integrations.notifications.notifier import Notifier
    from camelish.runs.store import Store

__all__ = ["Config", "load", "rebuild_agent"]


_limit_fields: dict[str, Any] = {f.name: (f.type, Field(f.default, gt=0)) for f in fields(Limits)}
_LimitsTable = create_model("LimitsTable", __config__=ConfigDict(extra="forbid"), **_limit_fields)


class Config(BaseModel):
    """The settings, with each path made absolute. Nothing is opened or imported until it is used."""

    model_config = ConfigDict(extra="forbid", str_strip_whitespace=True)

    user: str | None = None
    tenant: str | None = None
    planner: str | None = None
    quarantine: str | None = None
    prices: dict[str, Price] = {}
    policy: Path | None = None
    tools: list[str] = []
    store: str | None = None
    retention_days: Annotated[float, Field(gt=0, le=100_000, strict=True)] | None = None
    approval_hours: Annotated[float, Field(gt=0, le=100_000, strict=True)] | None = None
    concurrency: Annotated[int, Field(gt=0, strict=True)] = 16
    limits: _LimitsTable = _LimitsTable()  # type: ignore[valid-type]

    mailbox: MailboxSettings | None = None
    imap: ImapSettings | None = None
    tickets: TicketSettings | None = None
    web: WebSettings | None = None
    memory: MemorySettings | None = None
    documents: DocumentsSettings | None = None
    mcp: dict[str, McpSettings] = {}

    notifications: dict[ChannelName, Channel] = {}
    console: dict[str, Any] = {}
    temporal: dict[str, Any] = {}

    _path: Path | None = PrivateAttr(None)
    _directory: Path = PrivateAttr(default_factory=Path.cwd)
    _flags: dict[str, Any] = PrivateAttr(default_factory=dict)

    @field_validator("user")
    @classmethod
    def _check_bare_user(cls, user: str | None) -> str | None:
        # The user is a key in stores and labels, so one person must not have two spellings.
        if user and "@" in user and re.search(r"[\s<>,;]", user):
            raise ValueError("it must be one bare address, such as me@a.example, without a display name")
        return user

    @field_validator("tools", mode="before")
    @classmethod
    def _wrap_single_module(cls, value: object) -> object:
        return [value] if isinstance(value, str) else value

    @field_validator("mcp", mode="before")
    @classmethod
    def _add_server_names(cls, value: object) -> object:
        if not isinstance(value, dict):
            return value
        return {
            name: {"name": name} | table if isinstance(table, dict) else table
            for name, table in value.items()
        }

    @model_validator(mode="after")
    def _check_single_mailbox(self) -> Self:
        if self.mailbox and self.imap:
            raise ValueError("[mailbox] and [imap] offer the same tools, so keep only one of them")
        return self

    @property
    def path(self) -> Path | None:
        """The file that was read, if any."""
        return self._path

    @property
    def setup(self) -> dict[str, Any]:
        """The input of `rebuild_agent`. It refers to the file, so later changes to the policy apply."""
        flags = {key: value for key, value in self._flags.items() if key != "store"}
        for role in flags.keys() & {"planner", "quarantine"}:
            flags[role] = re.sub(r"(?<=://)[^/]*@", "", flags[role])  # a URL's password is not kept
        return {"config": str(self._path) if self._path else None, "flags": flags}

    def validate_table[M: BaseModel](self, name: str, model: type[M]) -> M:
        """Return the table `name`, `console` or `temporal`, validated as `model`."""
        return validate_settings(model, getattr(self, name), self._path, self._directory, (name,))

    def load_modules(self) -> list[UserModule]:
        return [load_module(name, self._directory) for name in self.tools]

    def get_model(self, role: Literal["planner", "quarantine"]) -> Any:
        """Return the model or its name that is set for `role`, else a tools module's model, else None."""
        if name := getattr(self, role):
            return load_model(name, self.prices) if self.prices else name
        return next((m.models[role] for m in self.load_modules() if role in m.models), None)

    def load_tools(self) -> list[Tool]:
        """Return the connectors' tools and the user's own."""
        connectors = (
            self.mailbox,
            self.imap,
            self.tickets,
            self.web,
            self.memory,
            self.documents,
            *self.mcp.values(),
        )
        tools = [tool for settings in connectors if settings for tool in settings.tools()]
        return tools + list(dict.fromkeys(tool for module in self.load_modules() for tool in module.tools))

    def create_feeds(self) -> list[Any]:
        """Return the sources of new items that `camelish watch` can follow."""
        return [settings.feed() for settings in (self.mailbox, self.imap, self.tickets) if settings]

    def get_store_location(self) -> str:
        """Return the store's path or URL."""
        return self.store or str(get_default_store_path(self._path))

    def open_store(self) -> Store:
        from camelish.runs.store import Store

        retention = timedelta(days=self.retention_days) if self.retention_days else None
        return Store(self.get_store_location(), retention=retention)

    def create_notifier(self, store: Store) -> Notifier:
        """Return the notifier of `[notifications]`. Its links lead to the console of `[console]`."""
        from camelish.integrations.notifications.notifier import DEFAULT_CONSOLE_URL, Notifier

        port = self.console.get("port")
        local_url = f"http://127.0.0.1:{port}" if port else DEFAULT_CONSOLE_URL
        return Notifier(store, self.notifications, str(self.console.get("url") or local_url))

    def agent(self, **overrides: Any) -> Agent:
        """Build the agent. `overrides` are arguments of `Agent`, such as `approver` or an open `store`."""
        from camelish.agent import Agent, open_store

        modules = self.load_modules()
        arguments: dict[str, Any] = {
            "planner": self.get_model("planner"),
            "quarantine": self.get_model("quarantine") or self.get_model("planner"),
            "policy": self.policy,
            "predicates": {name: test for module in modules for name, test in module.predicates.items()},
            "detectors": [detector for module in modules for detector in module.detectors],
            "limits": Limits(**dict(self.limits)),
            "concurrency": self.concurrency,
            "setup": self.setup,
        }
        if self.approval_hours:
            arguments["approval_ttl"] = timedelta(hours=self.approval_hours)
        if "tools" not in overrides:
            arguments["tools"] = self.load_tools()
        if "store" not in overrides:
            arguments["store"] = self.open_store()
        arguments |= overrides
        if not self.notifications or arguments["store"] is None:
            return Agent(**arguments)
        arguments["store"] = store = open_store(arguments["store"])
        notifier = self.create_notifier(store)
        notifier.start_polling()
        arguments.setdefault("on_run_end", notifier.handle_run)
        return Agent(**arguments)


def load(path: str | os.PathLike[str] | None = None, **flags: Any) -> Config:
    """Read `path`, or else `camelish.toml` in the working directory if there is one.

    `flags` replace keys of the file, and their paths are relative to the working directory.
    """
    overrides = {key: value for key, value in flags.items() if value is not None}
    return _build_config(find_settings_file(path), _resolve_embedded_paths(overrides, Path.cwd()))


def rebuild_agent(setup: Mapping[str, Any] | None, store: Store, **overrides: Any) -> Agent:
    """Build the agent that started a stored run, from the `setup` that was stored with the run."""
    if not setup:
        raise CamelishError(
            "this run was started from Python, and the store does not say how to build its agent",
            "call agent.resume(run_id) there, or pass --config with the same tools",
        )
    file = Path(setup["config"]) if setup["config"] else None
    flags = {key: value for key, value in setup["flags"].items() if key != "user"}  # the run stores its user
    return _build_config(file, flags).agent(store=store, **overrides)


def _build_config(file: Path | None, flags: Mapping[str, Any]) -> Config:
    directory = file.parent if file else Path.cwd()
    data = _resolve_embedded_paths(read_toml(file), directory) if file else {}
    if "mailbox" in flags:
        data.pop("imap", None)
    for key, value in flags.items():
        data[key] = data[key] | value if isinstance(data.get(key), dict) else value
    config = validate_settings(Config, data, file, directory)
    config._path, config._directory, config._flags = file, directory, dict(flags)
    return config


def _resolve_embedded_paths(data: Mapping[str, Any], directory: Path) -> dict[str, Any]:
    """Resolve the paths in settings that are not always paths: `store` and the model names."""
    data = dict(data)
    if isinstance(store := data.get("store"), str) and "://" not in store:
        data["store"] = str(resolve_path(store, directory, "store"))
    for role in ("planner", "quarantine"):
        if match := re.fullmatch(r"(recorded:)(.+)()|(record:)([^=]+)(=.+)", str(data.get(role))):
            kind, file, live = (part for part in match.groups() if part is not None)
            data[role] = f"{kind}{resolve_path(file, directory, role)}{live}"
    return data
