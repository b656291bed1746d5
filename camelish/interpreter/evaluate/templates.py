"""Recognises and compiles a template: string literals around one field, joined by `+` or in an f-string."""

import ast
from collections.abc import Sequence

from camelish.interpreter.flow import expressions, scalars
from camelish.interpreter.flow.values import Evaluate
from camelish.interpreter.library.operators import BINARY


def find_template_field(node: ast.expr) -> ast.expr:
    """Return the operand to which `node` only adds string literals, or else `node`."""
    match node:
        case ast.BinOp(ast.Constant(str()), ast.Add(), inner) | ast.BinOp(
            inner, ast.Add(), ast.Constant(str())
        ):
            return find_template_field(inner)
    return node


def build_concatenation(node: ast.expr, field_node: ast.expr, field: Evaluate) -> Evaluate:
    """Return code for the template `node`, in which `field` is the code of `field_node`."""
    if node is field_node:
        return field
    if isinstance(node, ast.Constant):
        return expressions.build_constant(node.value)
    assert isinstance(node, ast.BinOp)
    left, right = (build_concatenation(operand, field_node, field) for operand in (node.left, node.right))
    return scalars.build_binary(scalars.build_operator(BINARY[ast.Add], node.lineno), left, right)


def build_single_field_text(parts: Sequence[str | Evaluate], line: int, field: Evaluate) -> Evaluate:
    """Return code for an f-string of `parts`, with `field` in place of the one that is not a literal."""
    replaced = [part if isinstance(part, str) else field for part in parts]
    return scalars.build_joined_text(replaced, BINARY[ast.Add], line)
