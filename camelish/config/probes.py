"""One small real request to each configured model and connector. No request changes a service's data."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal

from camelish.capabilities.errors import CamelishError
from camelish.capabilities.signatures import Caller
from camelish.config import Config
from camelish.connectors.mcp import McpSettings
from camelish.connectors.web import WebSettings
from camelish.interpreter.host import Question
from camelish.models import Model, ModelError, Request, load_model
from camelish.models.prices import format_cost
from camelish.models.protocol import PROBLEM_MESSAGES
from camelish.models.recorded import Recorded
from camelish.quarantine.ask import get_question_schema
from camelish.runs.secrets import redact_secrets
from camelish.testing import Scripted

type Probe = Callable[[], str | None]
"""Makes the request. Returns a note for the user, if any, or raises."""

_SYSTEM_PROMPT = "This is a connection test. Answer with the number only, as JSON."
_MESSAGES: tuple[tuple[Literal["user"], str]] = (("user", "What is 2 + 2?"),)


@dataclass(frozen=True)
class ProbeResult:
    name: str
    status: Literal["ok", "failed", "skipped"]
    message: str = ""
    hint: str = ""


class _NothingToProbe(Exception):
    """The setting names no service that a request could reach."""


def run_probes(config: Config) -> Iterator[ProbeResult]:
    """Yield each probe's result as it ends. A failure does not stop the later probes."""
    for name, probe in (*_iter_model_probes(config), *_iter_connector_probes(config)):
        try:
            result = ProbeResult(name, "ok", probe() or "")
        except _NothingToProbe as reason:
            result = ProbeResult(name, "skipped", str(reason))
        except CamelishError as error:
            result = ProbeResult(name, "failed", redact_secrets(error.message), redact_secrets(error.hint))
        except Exception as error:  # a user's own model can raise anything, and its text can quote a key
            result = ProbeResult(name, "failed", f"unexpected {type(error).__name__}")
        yield result


def _iter_model_probes(config: Config) -> Iterator[tuple[str, Probe]]:
    planner, quarantine = config.get_model("planner"), config.get_model("quarantine")
    text_request = Request(_SYSTEM_PROMPT, _MESSAGES)
    value_request = Request(_SYSTEM_PROMPT, _MESSAGES, {"type": "integer"}, "quarantine")
    if planner and quarantine:
        yield "planner", partial(_probe_model, planner, text_request)
    if model := quarantine or planner:
        name = "quarantine" if quarantine else "planner and quarantine"
        yield name, partial(_probe_model, model, value_request)


def _iter_connector_probes(config: Config) -> Iterator[tuple[str, Probe]]:
    if config.mailbox:
        yield "mailbox", partial(_call_tool, config.mailbox, "list_mail", limit=1)
    if config.imap:
        yield "imap", partial(_call_tool, config.imap, "list_mail", limit=1)
        yield "smtp", config.imap.check_smtp
    if config.tickets:
        for repo in config.tickets.repos:
            yield f"tickets {repo}", partial(config.tickets.check_repository, repo)
    if config.web:
        for host in config.web.hosts:
            yield f"web {host}", partial(_probe_web_host, config.web, host)
    if config.documents:
        yield "documents", partial(_call_tool, config.documents, "search_documents", "test", limit=1)
    if config.memory:
        yield "memory", partial(_call_tool, config.memory, "list_facts", Caller(config.user, config.tenant))
    for name, server in config.mcp.items():
        yield f"mcp {name}", partial(_probe_mcp_server, server)


def _probe_model(model_or_name: str | Model, request: Request) -> str:
    model: Model | None = load_model(model_or_name)
    if isinstance(model, Recorded):
        model = model.live  # so that the request is neither replayed nor recorded
    if model is None or isinstance(model, Scripted):
        raise _NothingToProbe("its replies are recorded or scripted")
    if check_ready := getattr(model, "ready", None):
        check_ready()
    reply = model.complete(request)
    if reply.problem:
        raise ModelError(PROBLEM_MESSAGES[reply.problem], "check `max_tokens` and the content filters")
    if not (_is_integer_answer(reply.text) if request.schema else reply.text.strip()):
        raise ModelError("the reply is not in the requested format", "use a model with structured output")
    cost = "no price is known" if reply.cost is None else format_cost(reply.cost)
    return f"{reply.usage.input + reply.usage.output} tokens, {cost}"


def _is_integer_answer(text: str) -> bool:
    return isinstance(get_question_schema(Question("extract", "", "", int, ())).parse_reply(text), int)


def _call_tool(settings: Any, tool_name: str, *arguments: Any, **keywords: Any) -> None:
    """Call a connector's read tool. Its result is untrusted, and is discarded."""
    tools = {tool.name: tool for tool in settings.tools()}
    tools[tool_name](*arguments, **keywords)


def _probe_web_host(settings: WebSettings, host: str) -> str:
    if host.startswith("*"):
        raise _NothingToProbe("a pattern names no single host")
    return f"HTTP {settings.check_host(host)}"


def _probe_mcp_server(settings: McpSettings) -> str:
    return f"{len(settings.tools())} tools match the lock file"
