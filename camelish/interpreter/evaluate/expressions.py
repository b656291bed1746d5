"""Compiles names, operators, calls and f-strings."""

import ast
from collections.abc import Callable
from copy import copy
from functools import partial
from itertools import takewhile
from typing import Any, ClassVar, Self

from camelish.interpreter.analysis import Analysis
from camelish.interpreter.check.guards import match_length_test
from camelish.interpreter.evaluate.constants import NOT_CONSTANT, fold_constant, fold_slice
from camelish.interpreter.evaluate.templates import (
    build_concatenation,
    build_single_field_text,
    find_template_field,
)
from camelish.interpreter.flow import calls, control, expressions, items, scalars, variables
from camelish.interpreter.flow.selections import build_template
from camelish.interpreter.flow.values import Env, Evaluate, Value
from camelish.interpreter.frames import GLOBAL, Frame, Variable
from camelish.interpreter.library import operators
from camelish.interpreter.library.functions import find_function
from camelish.interpreter.library.guards import get_short_spec
from camelish.interpreter.library.methods import GET_ATTRIBUTE, SET_FIELD
from camelish.interpreter.library.objects import Function
from camelish.interpreter.library.operation import Operation
from camelish.interpreter.mutations import Mutations
from camelish.interpreter.plan import index_by_node_type
from camelish.interpreter.writes import NO_WRITES, Writes

_OPERAND = "<operand>"
_CONVERSIONS = {ord("s"): str, ord("r"): repr, ord("a"): ascii}


class ExpressionCompiler:
    """Compiles the code of one frame. Code that `is_deferred` could be called from inside a `try`."""

    compilers: ClassVar[dict[type, Callable[..., Any]]]

    def __init_subclass__(cls) -> None:
        cls.compilers = index_by_node_type(cls, "compile_")

    def __init__(self, analysis: Analysis, frame: Frame, is_deferred: bool) -> None:
        self.analysis = analysis
        self.frame = frame
        self.is_watched = analysis.indirect_writes is not NO_WRITES or (is_deferred and analysis.has_try)

    def enter_frame(self, frame: Frame, could_be_in_try: bool) -> Self:
        inner = copy(self)
        inner.frame, inner.is_watched = frame, self.is_watched or (could_be_in_try and self.analysis.has_try)
        return inner

    def get_writes(self, *nodes: ast.AST) -> Writes:
        return self.analysis.get_writes(nodes, self.frame)

    def get_sweeps(self, node: ast.AST) -> Mutations:
        """Return the mutations that `node` could make to another container than the one that it
        does reach.
        """
        site = self.analysis.collector.find_site(node, self.frame)
        return site.mutations if site and site.binding is None else ()

    def compile_expression(self, node: ast.expr) -> Evaluate:
        evaluate: Evaluate = self.compilers[type(node)](self, node)
        is_watched = self.is_watched and type(node) is not ast.Constant
        return expressions.build_watched(evaluate) if is_watched else evaluate

    def apply_operation(self, operation: Operation | None, node: Any, *parts: Evaluate) -> Evaluate:
        assert operation
        return expressions.build_application(operation, node.lineno, parts)

    def compile_Constant(self, node: ast.Constant) -> Evaluate:
        return expressions.build_constant(node.value)

    def compile_Name(self, node: ast.Name) -> Evaluate:
        analysis, variable = self.analysis, self.frame.resolve_name(node.id)
        builtin = (
            analysis.scope.names.get(node.id, variables.NO_BUILTIN)
            if not variable.frame
            else variables.NO_BUILTIN
        )
        if builtin is not variables.NO_BUILTIN and node.id not in analysis.rebound:
            return expressions.build_constant(builtin)
        hops = self.count_hops(node.id)
        return variables.build_load(variable, hops, node.lineno, builtin, self.is_shared(variable))

    def is_shared(self, variable: Variable) -> bool:
        return variable.frame is not None and (
            variable in self.analysis.collector.shared or variable in self.analysis.captured
        )

    def get_local_name(self, node: ast.expr) -> str | None:
        """Return the name of `node`, if to evaluate it is only to look that up in the innermost scope."""
        if not isinstance(node, ast.Name) or self.is_watched or self.count_hops(node.id):
            return None
        return None if self.is_shared(self.frame.resolve_name(node.id)) else node.id

    def get_local_field(self, node: ast.expr) -> tuple[str, str] | None:
        """Return the variable's name and the attribute's, if `node` reads an attribute of a local name."""
        if isinstance(node, ast.Attribute) and (name := self.get_local_name(node.value)):
            return name, node.attr
        return None

    def count_hops(self, name: str) -> int:
        hops = self.frame.count_hops(self.frame.resolve_name(name))
        return GLOBAL if hops is None else hops

    def compile_store(self, name: str) -> variables.Assign:
        return variables.build_store(name, self.count_hops(name))

    def compile_target(self, node: Any) -> variables.Assign:
        if isinstance(node, ast.Name):
            return self.compile_store(node.id)
        if isinstance(node, ast.Tuple | ast.List):
            stars = [index for index, part in enumerate(node.elts) if isinstance(part, ast.Starred)]
            targets = [self.compile_target(remove_star(part)) for part in node.elts]
            return variables.build_unpacking(targets, stars[0] if stars else None, node.lineno)
        owner, key, _, store = self.compile_item_access(node)
        return variables.build_item_store(owner, key, store)

    def compile_item_access(self, node: Any) -> tuple[Evaluate, Evaluate, items.ReadItem, items.StoreItem]:
        """Return the owner and the key of an item or a field that is a target, and the code to read
        and store it.
        """
        if isinstance(node, ast.Subscript):
            key, read, store = self.compile_expression(node.slice), operators.GET_ITEM, operators.SET_ITEM
        else:
            key, read, store = expressions.build_constant(node.attr), GET_ATTRIBUTE, SET_FIELD
        return (
            self.compile_expression(node.value),
            key,
            items.build_item_reader(read, node.lineno),
            items.build_item_writer(store, node.lineno, self.get_sweeps(node)),
        )

    def compile_NamedExpr(self, node: ast.NamedExpr) -> Evaluate:
        evaluate, store = self.compile_expression(node.value), self.compile_store(node.target.id)

        def assign_value(flow: Any, env: Env) -> Value:
            store(flow, env, value := evaluate(flow, env))
            return value

        return assign_value

    def compile_Attribute(self, node: ast.Attribute, is_mixed: bool = False) -> Evaluate:
        owner, local_name = self.compile_expression(node.value), self.get_local_name(node.value)
        return expressions.build_attribute_read(owner, local_name, node.attr, node.lineno, is_mixed)

    def compile_mixed_operand(self, node: ast.expr) -> Evaluate:
        """Compile an operand whose taint reaches the result only through `mix`, if it is a scalar."""
        if isinstance(node, ast.Attribute) and not (self.is_watched or self.analysis.has_extraction):
            return self.compile_Attribute(node, is_mixed=True)
        return self.compile_expression(node)

    def compile_Subscript(self, node: ast.Subscript) -> Evaluate:
        owner, sweeps = self.compile_expression(node.value), self.get_sweeps(node)
        key = fold_slice(node.slice) if isinstance(node.slice, ast.Slice) else fold_constant(node.slice)
        constant = key if type(key) in (str, int, slice) else None
        return items.build_item_read(
            owner, self.compile_expression(node.slice), constant, node.lineno, sweeps
        )

    def compile_Slice(self, node: ast.Slice) -> Evaluate:
        if (constant := fold_slice(node)) is not NOT_CONSTANT:
            return expressions.build_constant(constant)
        parts = [part or ast.Constant(None) for part in (node.lower, node.upper, node.step)]
        return self.apply_operation(operators.BUILD_SLICE, node, *map(self.compile_expression, parts))

    def compile_UnaryOp(self, node: ast.UnaryOp) -> Evaluate:
        if (constant := fold_constant(node)) is not NOT_CONSTANT:
            return expressions.build_constant(constant)
        operand = self.compile_expression(node.operand)
        return scalars.build_scalar_application(operators.UNARY[type(node.op)], node.lineno, [operand], ())

    def compile_BinOp(self, node: ast.BinOp) -> Evaluate:
        if self.analysis.has_extraction and (field := find_template_field(node)) is not node:
            return build_template(self.compile_expression(field), partial(build_concatenation, node, field))
        operate = scalars.build_operator(operators.BINARY[type(node.op)], node.lineno)
        return scalars.build_binary(operate, *map(self.compile_mixed_operand, (node.left, node.right)))

    def compile_Compare(self, node: ast.Compare) -> Evaluate:
        if length_test := match_length_test(node, self.analysis.is_builtin):
            has_items = self.apply_operation(
                operators.HAS_ITEMS, node, self.compile_expression(length_test[0])
            )
            return (
                has_items
                if length_test[1]
                else self.apply_operation(operators.UNARY[ast.Not], node, has_items)
            )
        if len(node.ops) > 1:
            return self.compile_comparison_chain(node, self.compile_expression(node.left), 0)
        operation = operators.COMPARISONS[type(node.ops[0])]
        operands = self.compile_mixed_operand(node.left), self.compile_mixed_operand(node.comparators[0])
        right = fold_constant(node.comparators[0], isinstance(node.ops[0], ast.In | ast.NotIn))
        for constant, is_left in (right, False), (fold_constant(node.left), True):
            if constant is not NOT_CONSTANT:
                field = self.get_local_field(node.comparators[0] if is_left else node.left)
                return scalars.build_constant_test(operation, node.lineno, operands, constant, is_left, field)
        if isinstance(node.ops[0], ast.In | ast.NotIn):
            return items.build_membership_test(operation, node.lineno, *operands)
        return scalars.build_binary(scalars.build_operator(operation, node.lineno), *operands)

    def compile_comparison_chain(self, node: ast.Compare, left: Evaluate, index: int) -> Evaluate:
        """Compile `a < b < c` as `a < (operand := b) and operand < c`, from the operator at `index` on."""
        compare = scalars.build_operator(operators.COMPARISONS[type(node.ops[index])], node.lineno)
        right = self.compile_expression(node.comparators[index])
        if index + 1 == len(node.ops):
            return scalars.build_binary(compare, left, right)

        def save_operand(flow: Any, env: Env) -> Value:
            value = env[_OPERAND] = right(flow, env)
            return value

        rest = self.compile_comparison_chain(node, lambda flow, env: env.pop(_OPERAND), index + 1)
        test = scalars.build_binary(compare, left, save_operand)
        return control.build_choice(test, rest, None, self.get_writes(*node.comparators[1:]))

    def compile_BoolOp(self, node: ast.BoolOp) -> Evaluate:
        result = self.compile_expression(node.values[-1])
        for index in reversed(range(len(node.values) - 1)):
            first, writes = (
                self.compile_expression(node.values[index]),
                self.get_writes(*node.values[index + 1 :]),
            )
            body, orelse = (result, None) if isinstance(node.op, ast.And) else (None, result)
            result = control.build_choice(first, body, orelse, writes)
        return result

    def compile_IfExp(self, node: ast.IfExp) -> Evaluate:
        test, body, orelse = map(self.compile_expression, (node.test, node.body, node.orelse))
        return control.build_choice(test, body, orelse, self.get_writes(node.body, node.orelse))

    def compile_Call(self, node: ast.Call, is_discarded: bool = False) -> Evaluate:
        if getattr(node.func, "id", None) == "<align_index>" and "enumerate" in self.analysis.rebound:
            # A later plan can rebind `enumerate` after the check has rewritten the loop.
            return self.compile_expression(node.args[0])
        builtin = self.analysis.get_builtin(node.func)
        compile_argument = self.compile_printed_argument if builtin is print else self.compile_expression
        takes_tuple = isinstance(node.func, ast.Attribute) and node.func.attr in ("startswith", "endswith")
        folded = [fold_constant(arg, takes_tuple and isinstance(arg, ast.Tuple)) for arg in node.args[::-1]]
        constants = takewhile(lambda value: value is not NOT_CONSTANT, folded)
        arguments = calls.Arguments(
            [compile_argument(remove_star(arg)) for arg in node.args],
            [isinstance(arg, ast.Starred) for arg in node.args],
            [(keyword.arg, self.compile_expression(keyword.value)) for keyword in node.keywords],
            tuple(constants)[::-1],
        )
        if builtin is print and any(arguments.is_starred):
            arguments = arguments._replace(
                positional=[self.compile_expression(remove_star(a)) for a in node.args]
            )
        if isinstance(node.func, ast.Attribute):
            name, sweeps = node.func.attr, self.get_sweeps(node)
            is_mixed = arguments.is_simple and not sweeps and calls.is_conservative_text_method(name)
            receiver = (self.compile_mixed_operand if is_mixed else self.compile_expression)(node.func.value)
            return calls.build_method_call(receiver, name, arguments, node.lineno, sweeps)
        direct_call = calls.build_builtin_call(builtin, arguments, node.lineno, is_discarded)
        return direct_call or calls.build_call(
            self.compile_expression(node.func),
            arguments,
            node.lineno,
            self.analysis.get_call_writes(node.func),
        )

    def compile_printed_argument(self, node: ast.expr) -> Evaluate:
        if not isinstance(node, ast.JoinedStr):
            return self.compile_expression(node)
        return expressions.build_printed_text([self.compile_expression(part) for part in node.values])

    def compile_FormattedValue(self, node: ast.FormattedValue) -> Evaluate:
        is_mixed = node.format_spec and node.conversion not in _CONVERSIONS
        value = (self.compile_mixed_operand if is_mixed else self.compile_expression)(node.value)
        if node.conversion in _CONVERSIONS:
            value = self.apply_operation(find_function(_CONVERSIONS[node.conversion]), node, value)
        spec = self.compile_expression(node.format_spec) if node.format_spec else None
        return scalars.build_formatted_field(value, spec, get_short_spec(node), node.lineno)

    def compile_JoinedStr(self, node: ast.JoinedStr) -> Evaluate:
        parts = [self.compile_text_part(part) for part in node.values]
        if all(isinstance(part, str) for part in parts):
            return expressions.build_constant("".join(parts))
        fields = [part for part in parts if not isinstance(part, str)]
        if self.analysis.has_extraction and len(fields) == 1:
            return build_template(fields[0], partial(build_single_field_text, parts, node.lineno))
        return scalars.build_joined_text(parts, operators.BINARY[ast.Add], node.lineno)

    def compile_text_part(self, node: Any) -> Any:
        if isinstance(node, ast.Constant):
            return node.value
        is_plain = node.conversion not in _CONVERSIONS and node.format_spec is None
        return self.compile_mixed_operand(node.value) if is_plain else self.compile_expression(node)

    def compile_Lambda(self, node: ast.Lambda | ast.FunctionDef) -> Evaluate:
        spec = node.args
        positional = [arg.arg for arg in (*spec.posonlyargs, *spec.args)]
        given = [
            *zip(positional[len(positional) - len(spec.defaults) :], spec.defaults, strict=True),
            *zip((arg.arg for arg in spec.kwonlyargs), spec.kw_defaults, strict=True),
        ]
        defaults = {name: self.compile_expression(default) for name, default in given if default}
        return lambda flow, env: expressions.wrap_constant(
            Function(node, env, {name: part(flow, env) for name, part in defaults.items()})
        )


def remove_star(node: ast.expr) -> ast.expr:
    return node.value if isinstance(node, ast.Starred) else node
