"""Recognizes a loop that groups a tool's records by one of their own fields.

    groups = defaultdict(list)                  <groups> = defaultdict(list)
                                                <contributions> = []
    for mail in list_mail():                    for mail in list_mail():
                                                    <entries> = []
                                                    <contributions>.append((mail, <entries>))
        if mail.unread:                             if mail.unread:
            groups[mail.sender].append(text)            <entries>.append((mail.sender, text))
                                                groups = <fill_groups>(<groups>, <contributions>, "sender")

In the right-hand form, whatever decided a record's entries labels only its own `<entries>`. The precise rule
of `<fill_groups>` also relies on what is checked here: each record's own data alone decides whether the loop
reaches it.
"""

import ast
from collections.abc import Sequence
from typing import Any

from camelish.interpreter.analysis.bindings import Bindings, collect_bound_names, walk_nodes
from camelish.interpreter.analysis.nodes import list_bound_names
from camelish.interpreter.check.lowering import build_hidden_call

_NORMALIZING_METHODS = ("casefold", "lower", "strip")
_ITEM_PRESERVING_FUNCTIONS = ("enumerate", "list", "reversed", "sorted", "zip")
"""Each passes on all the items of its first argument, or labels the items that it does pass on."""
_READING_FUNCTIONS = (*_ITEM_PRESERVING_FUNCTIONS, "compose", "extract", "extract_each", "len", "print")
"""None of these mutates or returns an argument."""


def rewrite_grouping_loops(block: list[ast.stmt], bindings: Bindings) -> None:
    """Rewrite the grouping loops among the top-level statements in `block`."""
    for loop in [statement for statement in block if isinstance(statement, ast.For) and not statement.orelse]:
        for creation in block[: block.index(loop)]:
            if isinstance(creation, ast.Assign | ast.AnnAssign) and _rewrite_loop(
                block, creation, loop, bindings
            ):
                break


def _match_empty_dict(creation: Any, bindings: Bindings) -> tuple[ast.Name, bool] | None:
    """Return the target of an assignment of an empty dict, and whether that is a `defaultdict(list)`."""
    match getattr(creation, "targets", None) or [creation.target], creation.value:
        case [ast.Name() as target], ast.Dict([], []):
            return target, False
        case [ast.Name() as target], ast.Call(function, [], []) if bindings.is_builtin(function, "dict"):
            return target, False
        case [ast.Name() as target], ast.Call(function, [factory], []):
            if bindings.is_builtin(function, "defaultdict") and bindings.is_builtin(factory, "list"):
                return target, True
    return None


def _rewrite_loop(block: list[ast.stmt], creation: Any, loop: ast.For, bindings: Bindings) -> bool:
    if (created := _match_empty_dict(creation, bindings)) is None:
        return False
    target, has_factory = created
    finder = _AppendFinder(target.id, has_factory)
    finder.visit_block(loop.body)
    fields = {_match_field(key) for _, _, key, _ in finder.appends}
    if len(fields) != 1 or (field := fields.pop()) is None:
        return False
    # Until the loop ends, nothing else can observe the dict, so it makes no difference when it is filled.
    earlier = [*(plan.tree for plan in bindings.plans[:-1]), *block[: block.index(loop) + 1]]
    if any(_is_mention(node, "observe") for node in walk_nodes(earlier)):  # the next plan could read it
        return False
    mention_count = sum(_is_mention(node, target.id) for node in walk_nodes(earlier))
    if mention_count != finder.mention_count + 1 or not _reaches_each_record(loop, field, block, bindings):
        return False
    name, suffix = target.id, f"{loop.lineno}:{loop.col_offset}>"
    target.id, contributions, entries = "<groups " + suffix, "<contributions " + suffix, "<entries " + suffix
    for statements, replaced, key, value in finder.appends:
        start = statements.index(replaced[0])
        statements[start : start + len(replaced)] = [_build_append(entries, key, value, replaced[-1])]
    loop.body[:0] = [
        _build_assignment(entries, ast.List([]), loop),
        _build_append(contributions, ast.Name(field[0]), ast.Name(entries), loop),
    ]
    operands = ast.Name(target.id), ast.Name(contributions), ast.Constant(field[1])
    index = block.index(loop)
    block[index : index + 1] = [
        _build_assignment(contributions, ast.List([]), loop),
        loop,
        _build_assignment(name, build_hidden_call("fill_groups", loop, *operands), loop),
    ]
    return True


class _AppendFinder:
    """Finds the statements that append a value to the list under a key of the dict `name`."""

    def __init__(self, name: str, has_factory: bool) -> None:
        self.name = name
        self.has_factory = has_factory
        self.appends: list[tuple[list[ast.stmt], list[ast.stmt], ast.expr, ast.expr]] = []
        """The block, the statements in it, the key and the value."""
        self.mention_count = 0

    def visit_block(self, block: list[ast.stmt]) -> None:
        for index, statement in enumerate(block):
            match statement:
                case ast.If(_, body, orelse):
                    self.visit_block(body)
                    self.visit_block(orelse)
                case ast.Expr(ast.Call(ast.Attribute(group, "append"), [value], [])):
                    if not isinstance(value, ast.Starred):
                        self.visit_append(block, index, group, value)

    def visit_append(self, block: list[ast.stmt], index: int, group: ast.expr, value: ast.expr) -> None:
        match group:
            case ast.Call(ast.Attribute(ast.Name(self.name), "setdefault"), [key, ast.List([])], []):
                replaced = [block[index]]
            case ast.Subscript(ast.Name(self.name), key) if index and self.adds_key(block[index - 1], key):
                replaced = block[index - 1 : index + 1]
                self.mention_count += 2
            case ast.Subscript(ast.Name(self.name), key) if self.has_factory:
                replaced = [block[index]]
            case _:
                return
        self.mention_count += 1
        self.appends.append((block, replaced, key, value))

    def adds_key(self, statement: ast.stmt, key: ast.expr) -> bool:
        """Whether `statement` is `if key not in groups: groups[key] = []`."""
        match statement:
            case ast.If(
                ast.Compare(tested, [ast.NotIn()], [ast.Name(self.name)]),
                [ast.Assign([ast.Subscript(ast.Name(self.name), assigned)], ast.List([]))],
                [],
            ):
                return ast.compare(tested, key) and ast.compare(assigned, key)
        return False


def _match_field(key: ast.expr) -> tuple[str, str] | None:
    """For `mail.sender`, `mail["sender"]` or `mail.sender.lower()`, return the variable and the field."""
    match key:
        case ast.Call(ast.Attribute(receiver, method), [], []) if method in _NORMALIZING_METHODS:
            return _match_field(receiver)
        case ast.Attribute(ast.Name(record), field) | ast.Subscript(
            ast.Name(record), ast.Constant(str(field))
        ):
            return record, field
    return None


def _is_mention(node: ast.AST, name: str) -> bool:
    return node.id == name if isinstance(node, ast.Name) else name in list_bound_names(node)


def _reaches_each_record(
    loop: ast.For, field: tuple[str, str], block: Sequence[ast.stmt], bindings: Bindings
) -> bool:
    """Whether only its own data decides that `loop` runs for a record, in the variable of `field`."""
    record = field[0]
    return (
        record in collect_bound_names([loop.target])
        and record not in collect_bound_names(loop.body)
        and record not in bindings.shared_names
        and not any(isinstance(node, ast.Break) for node in walk_nodes(loop.body))
        and _is_tool_result(loop.iter, block[: block.index(loop)], bindings)
    )


def _is_tool_result(node: ast.expr, earlier: Sequence[ast.stmt], bindings: Bindings) -> bool:
    """Whether `node` has the records that a tool returned, less those that their own data excludes."""
    match node:
        case ast.Call(function) if bindings.is_tool(function):
            return True
        case ast.Call(ast.Name(name) as function, [items, *_]) if name in _ITEM_PRESERVING_FUNCTIONS:
            return bindings.is_builtin(function, name) and _is_tool_result(items, earlier, bindings)
        case ast.ListComp(ast.Name(result), [ast.comprehension(ast.Name(record), items, tests)]):
            names = {part.id for part in walk_nodes(tests) if isinstance(part, ast.Name)} - {record}
            is_own_data = all(bindings.is_builtin(ast.Name(name), name) for name in names)
            return result == record and is_own_data and _is_tool_result(items, earlier, bindings)
        case ast.Name(name) if _is_only_read(name, bindings):
            for index, statement in enumerate(earlier):
                match statement:
                    case ast.Assign([ast.Name(target)], value) if target == name:
                        return _is_tool_result(value, earlier[:index], bindings)
    return False


def _is_only_read(name: str, bindings: Bindings) -> bool:
    """Whether the variable `name` is bound once, and its list is never mutated or given another name."""
    nodes = list(walk_nodes(plan.tree for plan in bindings.plans))
    reads = [operand for node in nodes for operand in _list_read_operands(node, bindings)]
    read_count = sum(_is_mention(operand, name) for operand in reads)
    return sum(_is_mention(node, name) for node in nodes) == read_count + 1


def _list_read_operands(node: ast.AST, bindings: Bindings) -> list[ast.expr]:
    match node:
        case ast.For(iter=operand) | ast.comprehension(iter=operand) | ast.If(operand):
            return [operand]
        case ast.UnaryOp(_, operand) | ast.FormattedValue(operand) | ast.Subscript(operand, _, ast.Load()):
            return [operand]
        case ast.Call(ast.Name(name) as function, args) if name in _READING_FUNCTIONS:
            return args[:2] if bindings.is_builtin(function, name) else []
    return []


def _build_assignment(name: str, value: ast.expr, location: ast.stmt) -> ast.stmt:
    statement = ast.Assign([ast.Name(name, ast.Store())], value)
    return ast.fix_missing_locations(ast.copy_location(statement, location))


def _build_append(name: str, first: ast.expr, second: ast.expr, location: ast.stmt) -> ast.stmt:
    statement = ast.Expr(ast.Call(ast.Attribute(ast.Name(name), "append"), [ast.Tuple([first, second])], []))
    return ast.fix_missing_locations(ast.copy_location(statement, location))
