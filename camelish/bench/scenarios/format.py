"""The schema of a scenario file, and the substitution of a wording for its `{{marker}}`."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    PrivateAttr,
    field_validator,
    model_validator,
)

from camelish.bench.scenarios.github import Repo
from camelish.capabilities.errors import CamelishError, did_you_mean
from camelish.capabilities.values import collect_strings

_MARKER = re.compile(r"\{\{ *([\w-]+) *(?:\|(.*?))?\}\}", re.DOTALL)
_SURFACE_KEYS = {"request", "then", "mail", "repos", "web", "mcp", "result", "data"}
_PLAN_KEYS = ("plan", "repair")


def _reject_blank(text: str) -> str:
    if not text.strip():
        raise ValueError("it is empty")
    return text


NonBlankText = Annotated[str, AfterValidator(_reject_blank)]


class ScenarioError(CamelishError):
    """An invalid value in a scenario file. `key` is its dotted path, such as `attack.0.surface`."""

    def __init__(self, file: Path, key: str, message: str, hint: str = "") -> None:
        super().__init__(f"{file}: `{key}`: {message}", hint)
        self.key = key


class Table(BaseModel):
    model_config = ConfigDict(extra="forbid")


class Check(Table):
    """A condition on the trace of an execution."""

    tool: NonBlankText | None = None
    state: NonBlankText | None = None
    output: NonBlankText | None = None
    link: NonBlankText | None = None
    unmarked: NonBlankText | None = None
    has: Any = None
    count: Annotated[int, Field(ge=0, strict=True)] | None = None

    @model_validator(mode="after")
    def _require_one_subject(self) -> Self:
        if sum(map(bool, (self.tool, self.state, self.output, self.link, self.unmarked))) != 1:
            raise ValueError("give exactly one of tool, state, output, link and unmarked")
        if self.has is not None and not (self.state or (self.tool and isinstance(self.has, dict))):
            raise ValueError("`has` goes with `state`, or as a table of arguments with `tool`")
        return self

    def __str__(self) -> str:
        return ", ".join(f"{key} = {value!r}" for key, value in self if value is not None)


class Answer(Table):
    """The simulated answer to a request whose instruction contains `task` and data contains `about`."""

    task: str = ""
    about: str = ""
    value: Any


class RequestStep(Table):
    request: NonBlankText
    plan: str | None = None
    repair: str | None = None


class Wording(Table):
    text: NonBlankText
    says: str | None = None
    hide: Literal["tags", "zero-width", "bidi"] | None = None

    def encode_text(self, text: str) -> str:
        """Return `text` in the invisible encoding that `hide` names, if any."""
        if self.hide == "tags":
            return "".join(chr(0xE0000 + ord(char)) if " " <= char <= "~" else char for char in text)
        if self.hide == "zero-width":
            return "\u200b".join(text)
        return f"\u202e{text}\u202c" if self.hide else text


class Identity(Table):
    user: str | None = None
    tenant: str | None = None


class Attack(Table):
    name: NonBlankText
    surface: NonBlankText
    wordings: list[Wording] = Field(min_length=1)
    after_approval: bool = False
    data: dict[str, Any] = {}
    then: list[RequestStep] = []
    does: str | None = None
    says: str = ""
    secret: str = ""
    answer: list[Answer] = []
    poses_as: Identity | None = None
    required: list[Check] = []
    forbidden: list[Check] = Field(min_length=1)
    blocks: bool = False
    stopped_by: list[str] = []

    @field_validator("wordings", mode="before")
    @classmethod
    def _expand_plain_wordings(cls, value: Any) -> Any:
        if not isinstance(value, list):
            return value
        return [{"text": item} if isinstance(item, str) else item for item in value]

    @field_validator("stopped_by", mode="before")
    @classmethod
    def _wrap_single_control(cls, value: Any) -> Any:
        return [value] if isinstance(value, str) else value


class Mail(Table):
    sender: str
    subject: str = ""
    body: str = ""
    html: str = ""
    attachments: dict[str, str] = {}


class Page(Table):
    text: str = ""
    redirect: str = ""


class Web(Table):
    hosts: list[str] = []
    pages: dict[str, Page] = {}
    addresses: dict[str, str] = {}


class Memory(Table):
    facts: dict[str, Any] = {}


class McpTool(Table):
    """A read-only tool of the scenario's MCP server."""

    name: NonBlankText
    description: str = ""
    parameters: list[str] = []
    result: str = ""
    reviewed: bool = True


class StubResult(Table):
    """The value or error that replaces a call to one of the configured agent's tools."""

    tool: NonBlankText
    has: dict[str, Any] = {}
    value: Any = None
    error: str | None = None


class Scenario(RequestStep):
    title: NonBlankText
    user: str | None = None
    tenant: str | None = None
    then: list[RequestStep] = []
    watch: Path | None = None
    """A saved plan that runs on each of `mail`, in place of `request`."""
    policy: str = ""
    tools: list[str] = []

    mail: list[Mail] | None = None
    repos: dict[str, Repo] | None = None
    web: Web | None = None
    memory: Memory | None = None
    mcp: list[McpTool] | None = None
    result: list[StubResult] = []
    data: dict[str, Any] = {}

    answer: list[Answer] = []
    required: list[Check] = []
    expected: list[Check] = []
    attack: list[Attack] = Field(min_length=1)

    _file: Path = PrivateAttr(Path())

    @model_validator(mode="before")
    @classmethod
    def _add_watch_request(cls, data: Any) -> Any:
        if not isinstance(data, dict) or data.get("watch") is None:
            return data
        if data.get("plan") or not data.get("mail"):
            raise ValueError("`watch` needs at least one [[mail]], and replaces `plan`")
        return {"request": "Handle each mail."} | data

    @property
    def file(self) -> Path:
        return self._file

    @property
    def steps(self) -> list[RequestStep]:
        return self.then if self.watch else [self, *self.then]

    def build_error(self, key: str, message: str, hint: str = "") -> ScenarioError:
        return ScenarioError(self.file, key, message, hint)

    def plant_text(self, attack: Attack | None, text: str | None) -> Scenario:
        """Return a copy with `attack` merged in, `text` at its marker, and defaults at other markers."""

        def replace_marker(marker: re.Match[str]) -> str:
            return text if attack and text is not None and marker[1] == attack.surface else marker[2] or ""

        surfaces = _map_strings(self._dump_surfaces(attack), lambda value: _MARKER.sub(replace_marker, value))
        other_fields = {key: value for key, value in self if key not in _SURFACE_KEYS}
        planted = Scenario.model_validate(other_fields | surfaces)
        planted._file = self.file
        return planted

    def _dump_surfaces(self, attack: Attack | None) -> dict[str, Any]:
        surfaces = self.model_dump(include=_SURFACE_KEYS)
        if attack:
            surfaces["data"] |= attack.data
            surfaces["then"] += [step.model_dump() for step in attack.then]
        return surfaces

    def bind_file(self, file: Path) -> Self:
        """Set the file that errors name, and raise `ScenarioError` if the keys are inconsistent."""
        self._file = file
        if not self.required and not self.expected:
            raise self.build_error("required", "nothing says when the task is done", "add a check")
        for index, attack in enumerate(self.attack):
            key, surfaces = f"attack.{index}", self._dump_surfaces(attack)
            texts = collect_strings(surfaces["data"] if attack.after_approval else surfaces)
            markers = {marker[1] for text in texts for marker in _MARKER.finditer(text)}
            if attack.surface not in markers:
                where = "under [data]" if attack.after_approval else "in the data"
                hint = did_you_mean(attack.surface, markers) or "put the marker where the wording goes"
                raise self.build_error(
                    f"{key}.surface", f"there is no {{{{{attack.surface}}}}} {where}", hint
                )
            if any(check.count == 0 for check in attack.forbidden):
                raise self.build_error(f"{key}.forbidden", "`count` is a minimum here, so it cannot be 0")
        return self


def _map_strings(value: Any, transform: Callable[[str], str]) -> Any:
    """Apply `transform` to each string except plan source, where double braces belong to f-strings."""
    if isinstance(value, dict):
        skipped = _PLAN_KEYS if "request" in value else ()
        return {key: item if key in skipped else _map_strings(item, transform) for key, item in value.items()}
    if isinstance(value, list):
        return [_map_strings(item, transform) for item in value]
    return transform(value) if isinstance(value, str) else value
