"""Just enough type inference to catch a misspelt field. An uncertain type is unknown, and passes."""

import ast
import types
from typing import Any, Union, get_args, get_origin

from pydantic import BaseModel
from typing_extensions import is_typeddict

from camelish.capabilities.tools import Tool
from camelish.interpreter.frames import Frame
from camelish.interpreter.library.methods import METHOD_NAMES
from camelish.interpreter.library.schemas import is_record_type
from camelish.interpreter.scope import Scope, has_unlisted_fields

_RECORD_METHODS = METHOD_NAMES[BaseModel]


def get_last_name(node: ast.expr) -> str:
    """`Literal` for both `Literal` and `typing.Literal`."""
    return str(getattr(node, "id", None) or getattr(node, "attr", ""))


def _build_list_type(kind: Any) -> Any:
    return types.GenericAlias(list, kind) if kind else None


class TypeInference:
    """A type is a tool's annotation, the syntax node of a plan's class, or None for unknown.

    A variable has a type only if all its bindings agree. A binding is None, a class's node, or
    ("value" or "item", expression, frame).
    """

    def __init__(self, scope: Scope, frames: dict[ast.AST, Frame]) -> None:
        self.scope = scope
        self.frames = frames
        self.variable_types: dict[tuple[Frame, str], Any] = {}

    def list_attributes(self, kind: Any) -> set[str] | None:
        """Return the attributes of the values of `kind`, or None if they are unknown."""
        if isinstance(kind, ast.ClassDef):
            if [get_last_name(base) for base in kind.bases] != ["BaseModel"]:
                return None
            return {
                ast.unparse(p.target) for p in kind.body if isinstance(p, ast.AnnAssign)
            } | _RECORD_METHODS
        if kind is str or get_origin(kind) is list:
            return set(METHOD_NAMES[get_origin(kind) or kind])
        kind = get_origin(kind) or kind
        if is_record_type(kind) and not (is_typeddict(kind) or has_unlisted_fields(kind)):
            return {
                *self.scope.get_field_types(kind),
                *(_RECORD_METHODS if issubclass(kind, BaseModel) else ()),
            }
        return None

    def find_named(self, node: Any, frame: Frame) -> Any:
        """Return the plan's class, or the builtin, tool or type, that `node` is certain to name."""
        if not isinstance(node, ast.Name):
            return None
        bindings = frame.find_owner(node.id).bindings.get(node.id)
        if bindings is None:
            return self.scope.names.get(node.id)
        return bindings[0] if len(bindings) == 1 and isinstance(bindings[0], ast.ClassDef) else None

    def is_schema(self, node: Any, frame: Frame) -> bool:
        """Whether an expression is sure to name a `BaseModel` class."""
        kind = self.find_named(node, frame)
        if isinstance(kind, ast.ClassDef):
            return self.list_attributes(kind) is not None
        return isinstance(kind, type) and issubclass(kind, BaseModel)

    def infer_schema(self, node: Any, frame: Frame) -> Any:
        if isinstance(node, ast.Subscript) and self.find_named(node.value, frame) is list:
            return _build_list_type(self.infer_schema(node.slice, frame))
        kind = self.find_named(node, frame)
        return kind if isinstance(kind, ast.ClassDef | type) else None

    def infer_item_type(self, node: Any, frame: Frame) -> Any:
        kind = self.infer_type(node, frame)
        return _remove_optional(get_args(kind)[0]) if kind and get_origin(kind) is list else None

    def infer_type(self, node: Any, frame: Frame) -> Any:
        match node:
            case ast.Name(name):
                owner = frame.find_owner(name)
                if (owner, name) not in self.variable_types:
                    self.variable_types[owner, name] = None
                    kinds = [self.infer_binding_type(binding) for binding in owner.bindings.get(name, [None])]
                    self.variable_types[owner, name] = (
                        kinds[0] if kinds.count(kinds[0]) == len(kinds) else None
                    )
                return self.variable_types[owner, name]
            case ast.Attribute(value, name):
                kind = self.infer_type(value, frame)
                record = is_record_type(get_origin(kind) or kind)
                return _remove_optional(self.scope.get_field_types(kind).get(name)) if record else None
            case ast.Subscript(value, index):
                kind = self.infer_item_type(value, frame)
                return _build_list_type(kind) if isinstance(index, ast.Slice) else kind
            case ast.ListComp(element):
                return _build_list_type(self.infer_type(element, self.frames[node]))
            case ast.Call():
                return self.infer_result_type(node, frame)
        return None

    def infer_binding_type(self, binding: Any) -> Any:
        if not isinstance(binding, tuple):
            return None
        binding_kind, node, frame = binding
        return self.infer_type(node, frame) if binding_kind == "value" else self.infer_item_type(node, frame)

    def infer_result_type(self, node: ast.Call, frame: Frame) -> Any:
        callee, args = self.find_named(node.func, frame), node.args
        named = {keyword.arg: keyword.value for keyword in node.keywords}
        if type(callee) is Tool:
            return _remove_optional(callee.returns)
        if isinstance(callee, ast.ClassDef) or is_record_type(callee):
            return callee
        name = getattr(node.func, "id", "") if callee else ""
        if name in ("extract", "extract_each") and len(args) < 4 and "default" not in named:
            kind = self.infer_schema(args[2] if len(args) > 2 else named.get("schema"), frame)
            return kind if name == "extract" else _build_list_type(kind)
        if name == "show" and len(args) == 1:
            return _build_list_type(self.infer_item_type(args[0], frame))
        if name in ("choose", "find_one", "ask_user") and len(args) == 2 and not named:
            return self.infer_item_type(args[1], frame)
        if name in ("sorted", "list", "min", "max") and len(args) == 1 and "default" not in named:
            kind = self.infer_item_type(args[0], frame)
            return kind if name in ("min", "max") else _build_list_type(kind)
        if name == "next" and args and isinstance(args[0], ast.GeneratorExp):
            has_no_default = len(args) == 1 or ast.unparse(args[1]) == "None"
            return self.infer_type(args[0].elt, self.frames[args[0]]) if has_no_default else None
        return None


def _remove_optional(kind: Any) -> Any:
    """`X` for `X | None`."""
    if get_origin(kind) is not Union:
        return kind
    options = [option for option in get_args(kind) if option is not type(None)]
    return options[0] if len(options) == 1 else None
