"""Rewrites `match`, `assert` and `[*xs for ...]` in plainer syntax, so that nothing else has to know them.

The names in angle brackets cannot be written in a plan, so a plan cannot shadow or read them.
"""

import ast
from typing import Any

from camelish.interpreter.errors import Fault

_SELF_MATCHING = ("bool", "dict", "float", "frozenset", "int", "list", "set", "str", "tuple")


def _build_call(name: str, *args: ast.expr) -> ast.expr:
    return ast.Call(ast.Name(f"<{name}>", ast.Load()), list(args), [])


def _build_comparison(left: ast.expr, op: ast.cmpop, right: ast.expr) -> ast.expr:
    return ast.Compare(left, [op], [right])


def _build_conjunction(*tests: ast.expr) -> ast.expr:
    return ast.BoolOp(ast.And(), [*tests, ast.Constant(True)]) if tests else ast.Constant(True)


def lower_starred_item(node: Any) -> None:
    """Give `[*xs for ...]` or `{**d for ...}` one more `for`, over what it unpacks."""
    key, item = (f"<{part} {node.lineno}:{node.col_offset}>" for part in ("key", "item"))
    target: ast.expr = ast.Name(item, ast.Store())
    if type(node) is ast.DictComp and node.value is None:
        target = ast.Tuple([ast.Name(key, ast.Store()), target], ast.Store())
        source: ast.expr = ast.Call(ast.Attribute(ast.Dict([None], [node.key]), "items"))
        node.key, node.value = ast.Name(key), ast.Name(item)
    elif type(node) is not ast.DictComp and type(node.elt) is ast.Starred:
        source, node.elt = node.elt.value, ast.Name(item)
    else:
        return
    node.generators.append(ast.comprehension(target, source, [], 0))
    ast.fix_missing_locations(node)


class Lowering(ast.NodeTransformer):
    def __init__(self, faults: list[Fault]) -> None:
        self.faults = faults
        self.temporary_count = 0

    def visit_Assert(self, node: ast.Assert) -> ast.stmt:
        self.generic_visit(node)
        fail = ast.Raise(_build_call("AssertionError", *filter(None, [node.msg])), None)
        return ast.copy_location(ast.If(ast.UnaryOp(ast.Not(), node.test), [fail], []), node)

    def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
        self.generic_visit(node)
        match node:
            case ast.Attribute(
                ast.Call(ast.Name("type"), [value], []) | ast.Attribute(value, "__class__"),
                "__name__",
                ast.Load(),
            ):
                return ast.copy_location(_build_call("type_name", value), node)
        return node

    def visit_Match(self, node: ast.Match) -> list[ast.stmt]:
        self.generic_visit(node)
        name = self.create_temporary()
        rest: list[ast.stmt] = []
        for case in reversed(node.cases):
            test = _build_conjunction(self.build_test(case.pattern, name), *filter(None, [case.guard]))
            rest = [ast.copy_location(ast.If(test, case.body, rest), case.pattern)]
        return [ast.copy_location(ast.Assign([ast.Name(name, ast.Store())], node.subject), node), *rest]

    def create_temporary(self) -> str:
        self.temporary_count += 1
        return f"<subject {self.temporary_count}>"

    def build_capture(self, name: str | None, value: ast.expr) -> ast.expr:
        """Return an expression that assigns `value` to `name` and is true."""
        return (
            ast.Tuple([ast.NamedExpr(ast.Name(name, ast.Store()), value)], ast.Load())
            if name
            else _build_conjunction()
        )

    def build_part_test(self, pattern: ast.pattern, value: ast.expr) -> ast.expr:
        name = self.create_temporary()
        return _build_conjunction(self.build_capture(name, value), self.build_test(pattern, name))

    def build_test(self, pattern: ast.pattern, name: str) -> ast.expr:
        """Return an expression that is true if the variable `name` matches, and assigns the captures."""
        match pattern:
            case ast.MatchValue(value):
                return _build_comparison(ast.Name(name), ast.Eq(), value)
            case ast.MatchSingleton(constant):
                return _build_comparison(ast.Name(name), ast.Is(), ast.Constant(constant))
            case ast.MatchOr(options):
                return ast.BoolOp(ast.Or(), [self.build_test(option, name) for option in options])
            case ast.MatchAs(inner, alias):
                tests = [self.build_test(inner, name)] if inner else []
                return _build_conjunction(*tests, self.build_capture(alias, ast.Name(name)))
            case ast.MatchSequence(parts):
                return self.build_sequence_test(parts, name)
            case ast.MatchMapping(keys, parts, None) if all(isinstance(key, ast.Constant) for key in keys):
                tests = [_build_call("isinstance", ast.Name(name), ast.Name("<dict>"))]
                for key, part in zip(keys, parts, strict=True):
                    tests.append(_build_comparison(key, ast.In(), ast.Name(name)))
                    tests.append(self.build_part_test(part, ast.Subscript(ast.Name(name), key)))
                return _build_conjunction(*tests)
            case ast.MatchClass(ast.Name(kind) as cls, [inner], []) if kind in _SELF_MATCHING:
                is_instance = _build_call("isinstance", ast.Name(name), cls)
                return _build_conjunction(is_instance, self.build_test(inner, name))
            case ast.MatchClass(cls, [], fields, parts):
                tests = [_build_call("isinstance", ast.Name(name), cls)]
                for field, part in zip(fields, parts, strict=True):
                    tests.append(_build_call("hasattr", ast.Name(name), ast.Constant(field)))
                    tests.append(self.build_part_test(part, ast.Attribute(ast.Name(name), field)))
                return _build_conjunction(*tests)
        self.faults.append(Fault(pattern.lineno, "this pattern is not supported", "use `if` and `elif`"))
        return _build_conjunction()

    def build_sequence_test(self, parts: list[ast.pattern], name: str) -> ast.expr:
        stars = [index for index, part in enumerate(parts) if isinstance(part, ast.MatchStar)]
        length, minimum = _build_call("len", ast.Name(name)), ast.Constant(len(parts) - len(stars))
        tests = [_build_comparison(length, ast.GtE() if stars else ast.Eq(), minimum)]
        for index, part in enumerate(parts):
            if isinstance(part, ast.MatchStar):
                span = ast.Slice(ast.Constant(index), ast.Constant(index + 1 - len(parts) or None))
                rest = _build_call("list", ast.Subscript(ast.Name(name), span))
                tests.append(self.build_capture(part.name, rest))
            else:
                position = ast.Constant(index - len(parts) if stars and index > stars[0] else index)
                tests.append(self.build_part_test(part, ast.Subscript(ast.Name(name), position)))
        return _build_conjunction(_build_call("is_sequence", ast.Name(name)), *tests)


def build_hidden_call(name: str, location: ast.AST, *args: ast.expr) -> ast.expr:
    """Return a call of the entry `name` of `HIDDEN_NAMES`, on the line of `location`."""
    call = ast.copy_location(ast.Call(ast.Name(f"<{name}>"), list(args), []), location)
    return ast.fix_missing_locations(call)
