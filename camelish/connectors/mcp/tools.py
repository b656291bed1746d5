"""Builds tools from a server's pinned definitions. Effects and labels come only from the user's settings."""

import inspect
from collections.abc import Callable, Iterable
from typing import Any, get_args, get_origin

from mcp.types import CallToolResult, EmbeddedResource, TextContent, TextResourceContents
from pydantic import BaseModel, TypeAdapter, ValidationError
from pydantic_core import to_json

from camelish.capabilities.errors import CamelishError, OutcomeUnknown, did_you_mean
from camelish.capabilities.field_trust import KEYS, VALUES
from camelish.capabilities.labels import PUBLIC, Label
from camelish.capabilities.tools import Tool
from camelish.connectors.mcp import lock
from camelish.connectors.mcp.arguments import serialize_argument
from camelish.connectors.mcp.config import ServerConfig, ToolRecord
from camelish.connectors.mcp.connection import Connection
from camelish.connectors.mcp.errors import McpError, McpUnavailable, ResponseInvalid, ResponseMissing
from camelish.connectors.mcp.schemas import Property, TypeBuilder, make_identifier


def build_server_tools(config: ServerConfig) -> list[Tool]:
    """Connect to the server, verify its definitions against the lock file, and return its tools."""
    pinned = lock.read_pinned_definitions(config.lock, config.name)
    connection = Connection(config)
    try:
        served = connection.fetch_definitions()
        lock.verify_definitions(config.name, pinned, served)
        for name in [*config.records, *(config.only or ())]:
            if name not in served:
                hint = did_you_mean(name, served) or "check the names under `tools` and `only`"
                raise CamelishError(f"{connection.display_name} offers no tool `{name}`", hint)
        class_names: set[str] = set()
        tools: dict[str, Tool] = {}
        for key, definition in sorted(served.items()):
            record = config.records.get(key)
            name = (record and record.name) or make_identifier(f"{config.name}_{key}", tools)
            if name in tools:
                raise CamelishError(
                    f"{connection.display_name}: two tools are named `{name}`", "change one `name`"
                )
            tools[name] = _RemoteTool(connection, definition, name, record, class_names).build_tool()
        return list(tools.values())
    except BaseException:
        connection.close()
        raise


class _RemoteTool:
    """One tool of a server: its Python types, and the conversion of its arguments and result."""

    def __init__(
        self,
        connection: Connection,
        definition: dict[str, Any],
        name: str,
        record: ToolRecord | None,
        class_names: set[str],
    ) -> None:
        self.connection = connection
        self.definition = definition
        self.name = name
        self.record = record
        input_schema, output_schema = definition["inputSchema"], definition.get("outputSchema")
        input_builder = TypeBuilder(input_schema, class_names, is_argument=True)
        self.parameters = input_builder.build_properties(input_schema, name)
        self.is_result_wrapped = False
        self.return_type: Any = str
        if output_schema is not None:
            # The protocol requires an object, so servers wrap a list or a scalar under the key "result".
            keys = list(output_schema.get("properties", ()))
            self.is_result_wrapped = keys == ["result"] == output_schema.get("required")
            schema = output_schema["properties"]["result"] if self.is_result_wrapped else output_schema
            output_builder = TypeBuilder(output_schema, class_names, is_argument=False)
            self.return_type = output_builder.build_type(schema, f"{name}_result")
        self.result_adapter: TypeAdapter[Any] = TypeAdapter(self.return_type)

    def build_tool(self) -> Tool:
        notes = [f"{name}: {prop.description}" for name, prop in self.parameters.items() if prop.description]
        function = _build_function(self.call_server, self.parameters, self.return_type)
        function.__doc__ = "\n".join([self.definition.get("description", ""), *notes]).strip()
        record = self.record
        if record is None:
            tool = Tool(function, name=self.name, effect="irreversible", raises=[McpError])
            tool.unrecorded = True
            return tool
        destinations = self._map_arguments([record.to] if isinstance(record.to, str) else record.to)
        return Tool(
            function,
            name=self.name,
            effect=record.effect,
            to=destinations
            if record.audience is None
            else self._build_audience(record.audience, destinations),
            amount=record.amount and self._map_arguments([record.amount])[0],
            cap=record.cap,
            completes=record.completes,
            code=record.code and self._map_arguments([record.code])[0],
            trusted=record.trusted
            if isinstance(record.trusted, bool)
            else map(self._map_trusted_path, record.trusted),
            label=self._build_labeller(record),
            raises=[McpError],
            planner_visible=record.planner_visible,
        )

    def call_server(self, values: dict[str, Any]) -> Any:
        """Verify that the tool's definition is unchanged, call it with `values`, and return its result."""
        key = self.definition["name"]
        served = self.connection.fetch_definitions().get(key)
        if served is None:
            raise McpError(f"{self.connection.display_name} no longer offers `{self.name}`")
        lock.verify_definitions(self.connection.config.name, {key: self.definition}, {key: served})
        arguments = {
            prop.key: serialize_argument(values[name])
            for name, prop in self.parameters.items()
            if prop.required or prop.default is not None or values[name] is not None
        }
        try:
            return self._parse_result(self.connection.call_tool(key, arguments))
        except (ResponseMissing, ResponseInvalid) as error:
            if self.record is None or self.record.effect != "read":
                raise OutcomeUnknown(f"{error.message}, so `{self.name}` may or may not have acted") from None
            if isinstance(error, ResponseMissing):
                raise McpUnavailable(error.message, error.hint) from None
            raise

    def _parse_result(self, result: CallToolResult) -> Any:
        if result.is_error:
            raise McpError(f"`{self.name}` failed: {_extract_text(result)}")
        if "outputSchema" not in self.definition:
            return _extract_text(result)
        try:
            content = result.structured_content
            value = content["result"] if self.is_result_wrapped else content
            return self.result_adapter.validate_python(value, by_name=False)
        except ValidationError, LookupError, TypeError:
            message = f"{self.connection.display_name} returned a result that does not match its schema"
            raise ResponseInvalid(message) from None

    def _build_audience(self, audience: str | list[str], destinations: list[str]) -> Callable[..., Any]:
        readers = PUBLIC if audience == "public" else frozenset(audience)
        return _build_function(lambda _: readers, {name: self.parameters[name] for name in destinations}, Any)

    def _build_labeller(self, record: ToolRecord) -> Callable[[Any], Label]:
        author_fields = self._map_fields(record.author_fields)
        reader_fields = self._map_fields(record.reader_fields)

        def label_item(item: Any) -> Label:
            authors = _get_principals(item, author_fields)
            if record.readers == "public":
                return Label(authors, PUBLIC)
            return Label(authors, [*record.readers, *_get_principals(item, reader_fields)])

        return label_item

    def _map_arguments(self, keys: list[str]) -> list[str]:
        return self._map_names(keys, {prop.key: name for name, prop in self.parameters.items()}, "argument")

    def _map_trusted_path(self, path: str) -> str:
        """Translate the field names in `path`. A dict's keys stay as they are."""
        if any(field.alias == path for field in _get_model_fields(self.return_type).values()):
            return self._map_fields([path])[0]  # a server's field name can contain a dot
        segments: list[str] = []
        annotation = self.return_type
        for segment in path.split("."):
            fields = _get_model_fields(annotation)
            if not fields and (segments or segment in (KEYS, VALUES)):
                segments.append(segment)
                annotation = (get_args(_unwrap_item_type(annotation)) or [Any])[-1]
            else:
                python_names = {field.alias: name for name, field in fields.items()}
                segments += self._map_names([segment], python_names, "result field")
                annotation = fields[segments[-1]].annotation
        return ".".join(segments)

    def _map_fields(self, keys: list[str]) -> list[str]:
        fields = _get_model_fields(self.return_type)
        return self._map_names(keys, {field.alias: name for name, field in fields.items()}, "result field")

    def _map_names(self, keys: list[str], python_names: dict[str, str], description: str) -> list[str]:
        """Translate the server's `keys` to Python names, or raise `CamelishError` for an unknown one."""
        for key in keys:
            if key not in python_names:
                message = f"{self.connection.display_name}: `{self.name}` has no {description} `{key}`"
                raise CamelishError(message, did_you_mean(key, python_names))
        return [python_names[key] for key in keys]


def _build_function(
    body: Callable[[dict[str, Any]], Any], parameters: dict[str, Property], return_type: Any
) -> Callable[..., Any]:
    """Return a function with the signature `parameters` that passes its arguments to `body` as a dict."""
    kind, empty = inspect.Parameter.POSITIONAL_OR_KEYWORD, inspect.Parameter.empty
    required_first = sorted(parameters.items(), key=lambda entry: not entry[1].required)
    signature = inspect.Signature(
        [
            inspect.Parameter(
                name, kind, default=empty if prop.required else prop.default, annotation=prop.type
            )
            for name, prop in required_first
        ],
        return_annotation=return_type,
    )

    def call_body(*args: Any, **kwargs: Any) -> Any:
        bound = signature.bind(*args, **kwargs)
        bound.apply_defaults()
        return body(bound.arguments)

    call_body.__signature__ = signature  # type: ignore[attr-defined]
    call_body.__annotations__ = {name: prop.type for name, prop in required_first} | {"return": return_type}
    return call_body


def _unwrap_item_type(annotation: Any) -> Any:
    """Return the type inside any lists and optionals in `annotation`."""
    while get_origin(annotation) is not dict and get_args(annotation):
        annotation = next((option for option in get_args(annotation) if option is not type(None)), None)
    return annotation


def _get_model_fields(annotation: Any) -> dict[str, Any]:
    return getattr(_unwrap_item_type(annotation), "model_fields", {})


def _get_principals(item: Any, fields: Iterable[str]) -> list[str]:
    values = [getattr(item, field) for field in fields] if isinstance(item, BaseModel) else []
    names = [name for value in values for name in (value if isinstance(value, list) else [value])]
    return [str(name) for name in names if name is not None]


def _extract_text(result: CallToolResult) -> str:
    parts = []
    for block in result.content:
        source = block.resource if isinstance(block, EmbeddedResource) else block
        if isinstance(source, TextContent | TextResourceContents):
            parts.append(source.text)
        else:
            parts.append(f"[{block.type}: not text]")
    if not parts and result.structured_content is not None:
        return to_json(result.structured_content).decode()
    return "\n".join(parts)
