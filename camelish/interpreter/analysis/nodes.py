"""Facts about one syntax node: its parts, the names that it binds and the mutations that it could make."""

import ast
from collections.abc import Iterable
from typing import Any

from camelish.interpreter.mutations import (
    DEFAULTDICT_GROWTH,
    ITEM_MUTATIONS,
    METHOD_MUTATIONS,
    OPERATOR_MUTATIONS,
    Effect,
    Mutation,
    Mutations,
)

EAGER_COMPREHENSIONS = (ast.ListComp, ast.SetComp, ast.DictComp)
COMPREHENSIONS = (*EAGER_COMPREHENSIONS, ast.GeneratorExp)
DEFERRED = (ast.FunctionDef, ast.Lambda, ast.GeneratorExp)
"""The nodes whose inner code runs later than the node itself."""

_FUNCTIONS = (ast.FunctionDef, ast.Lambda)
_FRAMES = frozenset({*_FUNCTIONS, *COMPREHENSIONS})
_BINDERS = frozenset({ast.Name, ast.FunctionDef, ast.ClassDef, ast.ExceptHandler, ast.alias})
_LEAVES = frozenset({ast.Name, ast.Constant})
_NON_PART_FIELDS = frozenset({"attr", "conversion", "ctx", "op", "ops", "type_comment"})


def list_outer_parts(node: Any) -> list[Any]:
    """Return the parts of `node` that run in the frame that contains it. The list must not be changed."""
    if type(node) in _LEAVES:
        return []
    if (parts := getattr(node, "outer_parts", None)) is None:
        parts = node.outer_parts = _find_outer_parts(node)
    return parts


def _find_outer_parts(node: Any) -> list[Any]:
    if isinstance(node, _FUNCTIONS):
        return [default for default in (*node.args.defaults, *node.args.kw_defaults) if default]
    if isinstance(node, COMPREHENSIONS):
        return [node.generators[0].iter]
    if isinstance(node, ast.ClassDef):
        parts = [getattr(member, field, None) for member in node.body for field in ("annotation", "value")]
        return [*node.bases, *filter(None, parts)]
    parts = []
    for name in node._fields:
        if name not in _NON_PART_FIELDS:
            field = getattr(node, name, None)
            parts += field if type(field) is list else [field]
    return [part for part in parts if isinstance(part, ast.AST)]


def list_nodes(roots: Iterable[Any]) -> list[Any]:
    """Return `roots` and their parts at any depth."""
    nodes = list(roots)
    for node in nodes:
        if type(node) not in _LEAVES:
            nodes += list_outer_parts(node)
            if type(node) in _FRAMES:
                nodes += list_inner_parts(node)
    return nodes


def count_nodes(roots: Iterable[Any]) -> int:
    return len(list_nodes(roots))


def list_inner_parts(node: Any, clause_index: int = 0) -> list[Any]:
    """Return the parts of a function or a comprehension that run in its own frame.

    For a comprehension, they are those that run for each item of the clause at `clause_index`.
    """
    if isinstance(node, ast.FunctionDef):
        return node.body
    if isinstance(node, ast.Lambda):
        return [node.body]
    first, *later = node.generators[clause_index:]
    elements = [node.key, node.value] if isinstance(node, ast.DictComp) else [node.elt]
    return [first.target, *first.ifs, *later, *elements]


def list_bound_names(node: ast.AST) -> Iterable[str]:
    """Return the names that `node` itself binds or deletes."""
    if type(node) not in _BINDERS:
        return ()
    if type(node) is ast.Name:
        return () if type(node.ctx) is ast.Load else [node.id]
    match node:
        case ast.FunctionDef(name) | ast.ClassDef(name) | ast.ExceptHandler(_, str(name)):
            return [name]
        case ast.alias(name, alias):
            return [alias or name]
    return ()


def find_mutation(node: ast.AST, has_defaultdict: bool) -> tuple[ast.expr, Mutations] | None:
    """Return the expression whose value `node` could mutate, and the classes of that mutation."""
    match node:
        case ast.Call(ast.Attribute(receiver, name)) if name in METHOD_MUTATIONS:
            return receiver, METHOD_MUTATIONS[name]
        case ast.Subscript(receiver, ast.Constant(str(key)), ast.Store()):
            return receiver, (Mutation("dict", Effect.KEY, key),)
        case ast.Subscript(receiver, _, ast.Store() | ast.Del()):
            return receiver, ITEM_MUTATIONS
        case ast.Subscript(receiver, index) if has_defaultdict and type(index) is not ast.Slice:
            return receiver, (DEFAULTDICT_GROWTH,)
        case ast.Attribute(receiver, name, ast.Store()):
            return receiver, (Mutation("record", Effect.KEY, name),)
        case ast.AugAssign(_, ast.Add() | ast.Sub(), ast.Constant(int() | float())):
            return None  # no container takes a number
        case ast.AugAssign(receiver, operator) if type(operator) in OPERATOR_MUTATIONS:
            return receiver, OPERATOR_MUTATIONS[type(operator)]
    return None
