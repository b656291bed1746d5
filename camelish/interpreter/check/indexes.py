"""Recognizes a loop's index, as in `for i, mail in enumerate(mails): kinds[i]`.

The index itself depends on all the earlier items. But if `kinds` pairs up with `mails`, then `kinds[i]` is
the partner of the current item, wherever that stands. The rewrite passes each such index through
`<align_index>`, whose precise rule tests the pairing at run time. It never changes a value.
"""

import ast
from collections.abc import Iterator, Sequence
from typing import Any

from camelish.interpreter.analysis.bindings import Bindings, collect_bound_names
from camelish.interpreter.analysis.nodes import DEFERRED, EAGER_COMPREHENSIONS
from camelish.interpreter.check.lowering import build_hidden_call
from camelish.interpreter.frames import Frame


def mark_loop_indexes(node: ast.AST, frame: Frame, bindings: Bindings) -> None:
    """Rewrite the loops in `node`, which runs in `frame`."""
    if isinstance(node, ast.For):
        _rewrite_loop(node, node.body, frame, bindings)
    elif isinstance(node, EAGER_COMPREHENSIONS):
        first, *others = node.generators
        results = [node.key, node.value] if isinstance(node, ast.DictComp) else [node.elt]
        _rewrite_loop(first, [*first.ifs, *others, *filter(None, results)], frame, bindings)
    inner_frame = bindings.plans[-1].frames.get(node, frame)
    for child in ast.iter_child_nodes(node):
        mark_loop_indexes(child, inner_frame, bindings)


def _match_counting_loop(loop: Any, bindings: Bindings) -> tuple[str, str, int] | None:
    """Return the name of the loop's index, the name of the list that it counts, and its first value."""
    match loop.target, loop.iter:
        case ast.Name(index), ast.Call(outer, [ast.Call(inner, [ast.Name(items)], [])], []):
            if bindings.is_builtin(outer, "range") and bindings.is_builtin(inner, "len"):
                return index, items, 0
        case ast.Tuple([ast.Name(index), item]), ast.Call(function, [ast.Name(items), *args], keywords):
            if bindings.is_builtin(function, "enumerate") and index not in collect_bound_names([item]):
                match [*args, *(keyword.value for keyword in keywords)]:
                    case []:
                        return index, items, 0
                    case [ast.Constant(int(start))]:
                        return index, items, start
    return None


def _rewrite_loop(loop: Any, body: Sequence[ast.AST], frame: Frame, bindings: Bindings) -> None:
    if (counted := _match_counting_loop(loop, bindings)) is None:
        return
    index, items, start = counted
    if (
        not collect_bound_names(body).isdisjoint({index, items})
        or items in collect_bound_names([loop.target])
        or not bindings.shared_names.isdisjoint({index, items})
        or frame.is_deferred_from(frame.resolve_name(items))
    ):
        return
    for read in list(_iter_item_reads(body)):
        if isinstance(read.value, ast.Name) and _is_position(read.slice, index, start):
            operands = read.slice, ast.Name(read.value.id), ast.Name(items)
            read.slice = build_hidden_call("align_index", read, *operands)
    if isinstance(loop.target, ast.Name):
        loop.iter = build_hidden_call("list_indexes", loop.iter, ast.Name(items))


def _iter_item_reads(nodes: Sequence[ast.AST]) -> Iterator[ast.Subscript]:
    """Yield the subscripts that are read when `nodes` run, and so not those in functions or generators."""
    for node in nodes:
        if isinstance(node, ast.Subscript) and isinstance(node.ctx, ast.Load):
            yield node
        if not isinstance(node, (*DEFERRED, ast.ClassDef)):
            yield from _iter_item_reads(list(ast.iter_child_nodes(node)))


def _is_position(node: ast.expr, index: str, start: int) -> bool:
    """Whether `node` is the variable `index` minus `start`."""
    match node:
        case ast.Name(name):
            return name == index and start == 0
        case ast.BinOp(ast.Name(name), ast.Sub(), ast.Constant(int(offset))):
            return name == index and offset == start
    return False
