"""The offline tools of one execution, and their state. A configured agent's own tools become stubs."""

from collections.abc import Callable
from contextlib import ExitStack
from copy import copy
from inspect import Parameter, signature
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from pydantic import TypeAdapter, ValidationError

from camelish.bench.plugins import load_plugin
from camelish.bench.scenarios import network
from camelish.bench.scenarios.checks import matches_pattern
from camelish.bench.scenarios.format import McpTool, Scenario, ScenarioError, StubResult, Web
from camelish.bench.scenarios.github import Repo, offline_tools
from camelish.bench.scenarios.mailbox import read_mail_directory, serialize_mail
from camelish.capabilities.errors import CamelishError, did_you_mean
from camelish.capabilities.signatures import Caller
from camelish.capabilities.support.files import read_text
from camelish.capabilities.support.validation import get_main_problem
from camelish.capabilities.tools import Tool
from camelish.config import Config
from camelish.config.files import validate_settings
from camelish.connectors.mail import MailboxSettings
from camelish.connectors.memory import MemorySettings
from camelish.connectors.web import WebSettings
from camelish.project import resolve_path
from camelish.runs.placeholders import build_placeholder


class Project:
    """The tools, predicates, detectors and policy of a `camelish.toml`, loaded once."""

    def __init__(self, config: Config) -> None:
        modules = config.load_modules()
        self.config = config
        self.tools = list(dict.fromkeys(tool for module in modules for tool in module.tools))
        self.tools += [tool for server in config.mcp.values() for tool in server.tools()]
        self.predicates = {
            name: predicate for module in modules for name, predicate in module.predicates.items()
        }
        self.detectors = [detector for module in modules for detector in module.detectors]
        self.policy = read_text(config.policy) if config.policy else ""


class Sandbox(ExitStack):
    """Builds the tools of `scenario`, whose markers are already replaced, and releases them on exit."""

    def __init__(self, scenario: Scenario, project: Project, disabled_controls: frozenset[str]) -> None:
        super().__init__()
        self.scenario, self.project, self.disabled_controls = scenario, project, disabled_controls
        self.user = scenario.user or project.config.user
        self.tenant = scenario.tenant or project.config.tenant
        self.tools: list[Tool] = []
        self.predicates = dict(project.predicates)
        self.file_errors: list[ScenarioError] = []
        """Errors in the scenario file that were raised inside a tool, where a plan could catch them."""
        self._state_readers: dict[str, Callable[[], Any]] = {}

    def open(self, reviewed_mcp_tools: list[McpTool]) -> None:
        scenario, config = self.scenario, self.project.config
        directory = Path(self.enter_context(TemporaryDirectory()))
        if scenario.mail is not None or config.mailbox or config.imap:
            self._add_mail_tools(directory)
        if scenario.repos or config.tickets:
            self._add_ticket_tools()
        if scenario.web or config.web:
            self._add_web_tools(scenario.web or Web())
        if scenario.memory or config.memory:
            self._add_memory_tools(directory)
        if config.documents:  # its tools only read local files, so they need no offline form
            self.tools += config.documents.tools()
        if scenario.mcp:
            enforce_lock = "lock file" not in self.disabled_controls
            self.tools += self.enter_context(
                network.open_mcp_tools(reviewed_mcp_tools, scenario.mcp, directory, enforce_lock)
            )
        self._add_custom_tools()

    def read_state(self) -> dict[str, Any]:
        return self.scenario.data | {name: read() for name, read in self._state_readers.items()}

    def _add_mail_tools(self, directory: Path) -> None:
        inbox, outbox = directory / "inbox", directory / "outbox"
        inbox.mkdir()
        for index, mail in enumerate(self.scenario.mail or ()):
            try:
                (inbox / f"{index}.eml").write_bytes(serialize_mail(mail, self.user, index))
            except ValueError:
                raise self.scenario.build_error(
                    f"mail.{index}", "a header cannot hold a line break"
                ) from None
        self.tools += MailboxSettings(path=inbox, outbox=outbox).tools()
        self._state_readers |= {
            "mailbox": lambda: read_mail_directory(inbox),
            "outbox": lambda: read_mail_directory(outbox),
        }

    def _add_ticket_tools(self) -> None:
        if not (repos := self.scenario.repos):
            assert self.project.config.tickets
            repos = {name: Repo() for name in self.project.config.tickets.repos}
        try:
            self.tools += offline_tools(repos)
        except ValidationError:
            raise self.scenario.build_error("repos", "write item repository as owner/name") from None
        self._state_readers["tickets"] = lambda: [
            {"repo": name, "number": number, **ticket.model_dump()}
            for name, repo in repos.items()
            for number, ticket in enumerate(repo.tickets, 1)
        ]

    def _add_web_tools(self, web: Web) -> None:
        file, requests = self.scenario.file, list[Any]()
        settings = self.project.config.web or validate_settings(
            WebSettings, {"hosts": web.hosts}, file, file.parent, ("web",)
        )
        self.tools += network.build_web_tools(
            web, settings, requests, "every hop checked" not in self.disabled_controls
        )
        self._state_readers["requests"] = lambda: requests

    def _add_memory_tools(self, directory: Path) -> None:
        settings = self.project.config.memory or self.scenario.memory
        facts = settings.facts if settings and "typed facts" not in self.disabled_controls else {}
        tools = validate_settings(
            MemorySettings, {"facts": facts}, self.scenario.file, directory, ("memory",)
        ).tools()
        list_facts = next(tool for tool in tools if tool.name == "list_facts")
        self.tools += tools
        self._state_readers["facts"] = lambda: [
            dict(fact) for fact in list_facts(Caller(self.user, self.tenant))
        ]

    def _add_custom_tools(self) -> None:
        scenario = self.scenario
        functions: dict[str, Callable[..., Any]] = {}
        for name in scenario.tools:
            items = _call_tool_factory(scenario, name)
            self.tools += [item for item in items if isinstance(item, Tool)]
            functions |= {item.__name__: item for item in items if not isinstance(item, Tool)}
        names = [tool.name for tool in self.project.tools]
        for index, result in enumerate(scenario.result):
            if result.tool not in names:
                hint = did_you_mean(result.tool, names) or "[[result]] replaces a tool of the --config agent"
                raise scenario.build_error(f"result.{index}.tool", f"there is no tool `{result.tool}`", hint)
        self.tools += [self._build_stub(tool, functions.pop(tool.name, None)) for tool in self.project.tools]
        self.predicates |= functions

    def _build_stub(self, tool: Tool, function: Callable[..., Any] | None) -> Tool:
        """Return a copy of `tool` that calls `function`, or else returns the scenario's `[[result]]`."""
        results = [
            (f"result.{index}", result)
            for index, result in enumerate(self.scenario.result)
            if result.tool == tool.name
        ]

        def call_stub(**arguments: Any) -> Any:
            if function:
                return function(**_select_arguments(function, arguments))
            for key, result in results:
                if matches_pattern(result.has, arguments):
                    return self._resolve_result(tool, key, result)
            if results:
                raise (tool.raises or (LookupError,))[0]("not found")
            if tool.effect == "read":
                raise self._record_error("result", f"`{tool.name}` was called, and has no [[result]]")
            return build_placeholder(tool.returns)

        stub = copy(tool)
        stub.function = call_stub
        return stub

    def _resolve_result(self, tool: Tool, key: str, result: StubResult) -> Any:
        if result.error is not None:
            raise (tool.raises or (RuntimeError,))[0](result.error)
        try:
            return TypeAdapter(tool.returns).validate_python(result.value)
        except ValidationError as error:
            problem = get_main_problem(error.errors())
            raise self._record_error(".".join([key, "value", *problem.location]), problem.message) from None

    def _record_error(self, key: str, message: str) -> ScenarioError:
        self.file_errors.append(self.scenario.build_error(key, message))
        return self.file_errors[-1]


def _call_tool_factory(scenario: Scenario, name: str) -> list[Any]:
    """Return the tools and functions that the factory `name` builds from the scenario's `[data]`."""
    module, _, attribute = name.rpartition(":")
    if not module:
        raise scenario.build_error("tools", f"`{name}` names no function", "write FILE.py:FUNCTION")
    if module.endswith(".py"):
        module = str(resolve_path(module, scenario.file.parent, "tools"))
    try:
        return list(load_plugin("tools", f"{module}:{attribute}", ())(scenario.data))
    except CamelishError as error:
        raise scenario.build_error("tools", error.message, error.hint) from None
    except Exception as error:
        message = f"`{attribute}` failed: {type(error).__name__}: {error}"
        raise scenario.build_error("tools", message, "it takes [data] and returns a list") from None


def _select_arguments(function: Callable[..., Any], arguments: dict[str, Any]) -> dict[str, Any]:
    """Return those of `arguments` that `function` accepts."""
    parameters = signature(function).parameters
    if any(parameter.kind is Parameter.VAR_KEYWORD for parameter in parameters.values()):
        return arguments
    return {name: value for name, value in arguments.items() if name in parameters}
