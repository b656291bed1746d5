"""Computes the values that a plan writes out as literals."""

import ast
from typing import Any

from camelish.interpreter.library.objects import SCALARS

NOT_CONSTANT: Any = object()


def fold_slice(node: ast.Slice) -> Any:
    """Return the slice if its bounds are integers that are written out, or else `NOT_CONSTANT`."""
    bounds = [part and fold_constant(part) for part in (node.lower, node.upper, node.step)]
    return slice(*bounds) if all(bound is None or type(bound) is int for bound in bounds) else NOT_CONSTANT


def fold_constant(node: ast.expr, allows_sequence: bool = False) -> Any:
    """Return the value of a scalar that is written out, or of a sequence of those, or `NOT_CONSTANT`."""
    match node:
        case ast.Constant(value) if type(value) in SCALARS:
            return value
        case ast.UnaryOp(ast.USub(), ast.Constant(int() | float() as number)):
            return -number
        case ast.List(parts) | ast.Tuple(parts) if allows_sequence:
            items = tuple(map(fold_constant, parts))
            return NOT_CONSTANT if NOT_CONSTANT in items else items
    return NOT_CONSTANT
