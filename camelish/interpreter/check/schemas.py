"""Checks the members of a plan's classes, and its annotations."""

import ast
import warnings
from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import Any

from pydantic import BaseModel

from camelish.interpreter.check.names import NameChecker
from camelish.interpreter.check.types import get_last_name

_TYPE_PARTS = (
    ast.Name,
    ast.Attribute,
    ast.Subscript,
    ast.BinOp,
    ast.Tuple,
    ast.List,
    ast.Constant,
    ast.UnaryOp,
)
warnings.filterwarnings("ignore", module="<plan>")


def parse_source(source: str, mode: str) -> Any:
    try:
        return ast.parse(source, "<plan>", mode)
    except ValueError:
        raise SyntaxError("it holds a null byte or a broken character") from None


class SchemaChecker(NameChecker, ABC):
    @abstractmethod
    def visit_nodes(self, nodes: Iterable[Any]) -> None:
        """Check each of `nodes` that is not None."""

    def check_members(self, node: ast.ClassDef, is_error: bool) -> None:
        """Check the body of `node`, which must be empty if the class `is_error`."""
        fields: dict[str, bool] = {}  # whether each has a value
        for part in node.body:
            match part:
                case ast.Pass() | ast.Expr(ast.Constant()):
                    continue
                case _ if is_error:
                    self.report_fault(part, "an error class can hold nothing", "write `pass`")
                    continue
                case ast.AnnAssign(ast.Name(name)):
                    part.annotation = self.check_annotation(part.annotation)
                    self.visit_nodes([part.annotation, part.value])
                    if any(getattr(child, "id", "") == node.name for child in ast.walk(part.annotation)):
                        self.report_fault(
                            part, "a schema cannot refer to itself", "use a flat list, with ids for links"
                        )
                case ast.Assign([ast.Name(name)]):
                    self.visit_nodes([part.value])
                case _:
                    self.report_fault(
                        part, "a class can hold only fields", "write a function outside the class"
                    )
                    continue
            self.add_field(name, part, fields)

    def add_field(self, name: str, node: ast.Assign | ast.AnnAssign, fields: dict[str, bool]) -> None:
        if (
            name.startswith("_")
            or (name.startswith("model_") and hasattr(BaseModel, name))
            or name == "Config"
        ):
            self.report_fault(node, f"a field cannot be named `{name}`")
        if name in fields:
            self.report_fault(node, f"the field `{name}` is named twice")
        for child in ast.walk(node.value) if node.value else ():
            if isinstance(child, ast.Name) and fields.get(child.id):
                self.report_fault(node, f"a class cannot read its own `{child.id}`", "write the value out")
        fields[name] = node.value is not None
        self.plan.fields.add(name)

    def check_annotation(self, node: Any) -> Any:
        """Return the annotation `node` with any quoted part parsed, so that no text reaches pydantic."""
        if isinstance(node, ast.Constant) and isinstance(node.value, str):
            quoted, node = node, parse_source(node.value.strip(), "eval").body
            for child in ast.walk(node):
                ast.copy_location(child, quoted)
        if not all(
            isinstance(n, (*_TYPE_PARTS, ast.Starred)) for n in ast.walk(node) if isinstance(n, ast.expr)
        ):
            self.report_fault(
                node, "an annotation can hold only types, and no calls", "put `Field(...)` after `=`"
            )
        elif isinstance(node, ast.Constant) and isinstance(node.value, str):
            self.report_fault(node, "this annotation is not a type")
        elif isinstance(node, ast.Subscript) and get_last_name(node.value) == "Annotated":
            return self.check_annotation([*getattr(node.slice, "elts", ()), node.slice][0])
        elif isinstance(node, ast.Subscript) and get_last_name(node.value) != "Literal":
            node.slice = self.check_annotation(node.slice)
        elif isinstance(node, ast.Tuple):
            node.elts = [self.check_annotation(part) for part in node.elts]
        elif isinstance(node, ast.BinOp):
            node.left, node.right = self.check_annotation(node.left), self.check_annotation(node.right)
        return node
