"""Warns about loops whose sends the default policy holds, although an equivalent plan would be allowed.

A send to each record's own address is allowed only if it depends on that record alone. The patterns here
make it depend on the other records too. The search is syntactic, and no decision depends on it.
"""

import ast
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from camelish.capabilities.labels import Label
from camelish.capabilities.tools import Tool
from camelish.interpreter.errors import Fault
from camelish.interpreter.mutations import METHOD_MUTATIONS
from camelish.interpreter.plan import Plan

_HOLD = "so the sends in this loop will wait for approval"


class _Send(NamedTuple):
    """A call in `loop` whose destination comes from the loop's record."""

    loop: ast.For
    call: ast.Call
    sources: set[str]
    """The tools that the loop's records come from."""


def find_warnings(plan: Plan) -> list[Fault]:
    """Return a warning for each pattern in `plan` that causes an avoidable hold."""
    tools = {tool.name: tool for _, tool in plan.calls if tool.name not in plan.rebound}
    if not any(tool.effect == "send" for tool in tools.values()):
        return []
    sources: defaultdict[str, set[str]] = defaultdict(set)
    for tool in filter(_returns_private_records, tools.values()):
        for name in _add_derived_names({tool.name}, plan.tree):
            sources[name].add(tool.name)
    warnings: set[Fault] = set()
    for send in _iter_sends(plan.tree, tools, sources):
        inputs = _list_inputs(send)
        warnings.update(
            _find_enclosing_try(plan.tree, send.loop),
            _find_carried_variables(send.loop, inputs),
            _find_keyed_lookups(send, inputs, sources),
        )
    return sorted(warnings)


def _returns_private_records(tool: Tool) -> bool:
    is_public = isinstance(tool.label, Label) and tool.label.public
    return tool.trusted is not True and not is_public


def _iter_nodes[T](kind: type[T], roots: Iterable[ast.AST]) -> Iterator[T]:
    return (node for root in roots for node in ast.walk(root) if isinstance(node, kind))


def _collect_names(*roots: ast.AST) -> set[str]:
    return {node.id for node in _iter_nodes(ast.Name, roots)}


def _iter_writes(root: ast.AST) -> Iterator[tuple[set[str], list[ast.expr], bool]]:
    """Yield the variables of each write, its inputs, and whether it updates their earlier values."""
    for node in ast.walk(root):
        match node:
            case ast.Assign([ast.Subscript(ast.Name(name), key)], value):
                yield {name}, [key, value], True
            case ast.AugAssign(ast.Name(name) | ast.Subscript(ast.Name(name)), _, value):
                yield {name}, [value], True
            case ast.For(target, value):
                yield _collect_names(target), [value], False
            case ast.Assign([ast.Name(name)], ast.BinOp() as value):
                yield {name}, [value], name in _collect_names(value)
            case ast.Assign([ast.Name() | ast.Tuple() as target], value):
                yield _collect_names(target), [value], False
            case ast.Call(ast.Attribute(ast.Name(name), method), arguments) if method in METHOD_MUTATIONS:
                yield {name}, arguments, True


def _add_derived_names(names: set[str], root: ast.AST) -> set[str]:
    """Return `names`, and the variables that the code under `root` computes from them."""
    writes = [(targets, _collect_names(*inputs)) for targets, inputs, _ in _iter_writes(root)]
    while added := {name for targets, read in writes if read & names for name in targets} - names:
        names = names | added
    return names


def _iter_sends(tree: ast.AST, tools: dict[str, Tool], sources: dict[str, set[str]]) -> Iterator[_Send]:
    for loop in _iter_nodes(ast.For, [tree]):
        loop_sources = {tool_name for name in _collect_names(loop.iter) for tool_name in sources[name]}
        if not loop_sources:
            continue
        record_names = _add_derived_names(_collect_names(loop.target), loop)
        for call in _iter_nodes(ast.Call, loop.body):
            tool = tools.get(getattr(call.func, "id", ""))
            if tool and tool.effect == "send" and record_names & _collect_destination_names(call, tool):
                yield _Send(loop, call, loop_sources)


def _collect_destination_names(call: ast.Call, tool: Tool) -> set[str]:
    parameters = tool.get_lookup_arguments(tool.audience) if tool.audience else tool.to
    arguments = dict(zip(tool.positional, call.args, strict=False))
    arguments |= {keyword.arg: keyword.value for keyword in call.keywords if keyword.arg}
    return _collect_names(*(arguments[name] for name in parameters if name in arguments))


def _list_inputs(send: _Send) -> list[ast.expr]:
    """Return the call, the loop's tests that decide it, and the values of the variables that those read."""
    inputs: list[ast.expr] = [send.call]
    for branch in _iter_nodes(ast.If, send.loop.body):
        nodes = list(ast.walk(branch))
        can_skip_call = branch.lineno < send.call.lineno and ast.Continue in map(type, nodes)
        if send.call in nodes or can_skip_call:
            inputs.append(branch.test)
    assignments = [
        assignment
        for assignment in _iter_nodes(ast.Assign, send.loop.body)
        if assignment.lineno < send.call.lineno and isinstance(assignment.targets[0], ast.Name)
    ]
    for assignment in sorted(assignments, key=lambda node: -node.lineno):
        if _collect_names(*assignment.targets) & _collect_names(*inputs):
            inputs.append(assignment.value)
    return inputs


def _find_enclosing_try(tree: ast.AST, loop: ast.For) -> Iterator[Fault]:
    for statement in _iter_nodes(ast.Try, [tree]):
        if statement.handlers and loop in _iter_nodes(ast.For, statement.body):
            message = f"`try` makes each iteration depend on the earlier records, {_HOLD}"
            yield Fault(statement.lineno, message, "put `try` inside the loop")


def _find_carried_variables(loop: ast.For, inputs: list[ast.expr]) -> Iterator[Fault]:
    writes = list(_iter_writes(loop))
    updated = {name for targets, _, is_update in writes if is_update for name in targets}
    reset = {name for targets, _, is_update in writes if not is_update for name in targets}
    searched = _collect_names(
        *(test.comparators[0] for test in _iter_nodes(ast.Compare, inputs) if _is_membership_test(test))
    )
    for name in (updated - reset) & _collect_names(*inputs):
        hint = (
            "loop over a set, as in `for sender in {mail.sender for mail in mails}`"
            if name in searched
            else "compute each message from its own record"
        )
        yield Fault(loop.lineno, f"`{name}` carries data from the earlier records, {_HOLD}", hint)


def _is_membership_test(test: ast.Compare) -> bool:
    return isinstance(test.ops[0], ast.In | ast.NotIn)


def _find_keyed_lookups(send: _Send, inputs: list[ast.expr], sources: dict[str, set[str]]) -> Iterator[Fault]:
    written = {name for targets, _, _ in _iter_writes(send.loop) for name in targets}
    record_names = _collect_names(send.loop.target)
    for node in _iter_nodes(ast.expr, inputs):
        match node:
            case ast.Subscript(ast.Name(name), ast.Attribute(ast.Name(record))) | ast.Call(
                ast.Attribute(ast.Name(name), "get"), [ast.Attribute(ast.Name(record)), *_]
            ) if record in record_names and name not in written and sources[name] & send.sources:
                message = f"a look-up in `{name}` depends on all the records, {_HOLD}"
                yield Fault(node.lineno, message, "keep a list, and loop over `zip(records, values)`")
