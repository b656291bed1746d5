"""Compiles statements and functions."""

import ast
from collections.abc import Callable
from functools import partial
from inspect import Parameter, Signature
from typing import Any

from camelish.interpreter.analysis.effects import CONTINUE, RETURN
from camelish.interpreter.analysis.nodes import count_nodes, list_inner_parts
from camelish.interpreter.check.guards import find_guarded_loops
from camelish.interpreter.evaluate.containers import ITERATION_STEPS, ContainerCompiler
from camelish.interpreter.flow import control, expressions, scalars, values, variables
from camelish.interpreter.flow.dispatch import Code
from camelish.interpreter.flow.state import skip_statement
from camelish.interpreter.flow.streams import Loop
from camelish.interpreter.flow.values import Env, Evaluate, Execute, Value
from camelish.interpreter.library import operators
from camelish.interpreter.library.allowed import MODULES
from camelish.interpreter.library.objects import Function
from camelish.interpreter.library.operation import Operation
from camelish.interpreter.library.schemas import ClassLayout, define_class
from camelish.interpreter.writes import NO_WRITES, Writes


class StatementCompiler(ContainerCompiler):
    guard_keys: dict[ast.stmt, str] = {}  # noqa: RUF012 (replaced, never mutated)
    """For each loop that an emptiness test guards, where it finds the `pc` from before that test."""
    final_branches: dict[ast.stmt, Writes] = {}  # noqa: RUF012 (replaced, never mutated)
    """For each `if` that nothing follows in the body of a `for` loop, the write set of that body."""

    def compile_block(self, nodes: list[ast.stmt], is_outermost: bool = False) -> Execute:
        if not nodes:
            return skip_statement
        statements = [self.compilers[type(node)](self, node) for node in nodes]
        return control.build_block(statements, [node.lineno for node in nodes], is_outermost)

    def compile_Expr(self, node: ast.Expr) -> Execute:
        if isinstance(node.value, ast.Call) and not self.is_watched:
            return _discard_value(self.compile_Call(node.value, is_discarded=True))
        return _discard_value(self.compile_expression(node.value))

    def compile_Pass(self, node: ast.stmt) -> Execute:
        return skip_statement

    compile_Global = compile_Nonlocal = compile_Pass

    def compile_Assign(self, node: ast.Assign) -> Execute:
        match node:
            case ast.Assign([ast.Name(name)], ast.BinOp(_, ast.Add()) as total) if terms := _list_terms(
                name, total
            ):
                operate = scalars.build_operator(operators.BINARY[ast.Add], total.lineno)
                load, *parts = map(self.compile_expression, terms)
                return variables.build_variable_update(
                    load, self.compile_store(name), parts, operate, adds=True
                )
            case ast.Assign([ast.Name(name)], value) if self.count_hops(name) == 0:
                return variables.build_local_assignment(name, self.compile_expression(value))
        return _assign_value(self.compile_expression(node.value), *map(self.compile_target, node.targets))

    def compile_AugAssign(self, node: ast.AugAssign) -> Execute:
        sweeps = self.get_sweeps(node)
        operate = scalars.build_operator(operators.AUGMENTED[type(node.op)], node.lineno, sweeps)
        operand, adds = self.compile_expression(node.value), isinstance(node.op, ast.Add)
        if isinstance(node.target, ast.Name):
            load, store = self.compile_expression(node.target), self.compile_store(node.target.id)
            return variables.build_variable_update(load, store, [operand], operate, adds, sweeps)
        owner, key, read_item, store_item = self.compile_item_access(node.target)
        return variables.build_item_update(
            (owner, key, operand), read_item, store_item, operate, adds, sweeps
        )

    def compile_Delete(self, node: ast.Delete) -> Execute:
        statements = []
        for target in node.targets:
            if isinstance(target, ast.Subscript):
                parts = [*map(self.compile_expression, (target.value, target.slice))]
                delete = expressions.build_application(
                    operators.DELETE_ITEM, node.lineno, parts, self.get_sweeps(target)
                )
                statements.append(_discard_value(delete))
            elif isinstance(target, ast.Name):
                statements.append(_discard_value(self.compile_expression(target)))
                statements.append(variables.build_delete(target.id, self.count_hops(target.id)))
        return control.build_block(statements, (), is_outermost=False)

    def compile_Import(self, node: ast.Import | ast.ImportFrom) -> Execute:
        members = MODULES[node.module or ""].members if isinstance(node, ast.ImportFrom) else MODULES
        statements = [
            _assign_value(
                expressions.build_constant(members[alias.name]),
                self.compile_store(alias.asname or alias.name),
            )
            for alias in node.names
        ]
        return control.build_block(statements, (), is_outermost=False)

    compile_ImportFrom = compile_Import

    def compile_ClassDef(self, node: ast.ClassDef) -> Execute:
        parts, members = list(node.bases), []
        for member in node.body:
            match member:
                case ast.AnnAssign(ast.Name(name), annotation, value):
                    parts += [annotation, value or ast.Constant(...)]
                    members.append((name, True))
                case ast.Assign([ast.Name(name)], value):
                    parts += [ast.Constant(None), value]
                    members.append((name, False))
        names = [part for root in parts for part in ast.walk(root) if isinstance(part, ast.Name)]
        is_constant = not any(name.id in self.analysis.rebound for name in names)
        layout = ClassLayout(node.name, ast.get_docstring(node), len(node.bases), tuple(members), is_constant)
        operation = Operation("class", partial(define_class, layout), takes_runtime=True)
        definition = self.apply_operation(operation, node, *map(self.compile_expression, parts))
        return _assign_value(definition, self.compile_store(node.name))

    def compile_FunctionDef(self, node: ast.FunctionDef) -> Execute:
        return _assign_value(self.compile_Lambda(node), self.compile_store(node.name))

    def compile_function(self, node: ast.FunctionDef | ast.Lambda) -> Code:
        nodes = list_inner_parts(node)
        body = (
            self.compile_expression(node.body)
            if isinstance(node, ast.Lambda)
            else self.compile_block(node.body)
        )
        writes = self.analysis.keep_live_variables(
            self.analysis.get_writes(nodes, self.frame, [RETURN]), None
        )
        return Code(_build_argument_binder(node.args), body, writes, ITERATION_STEPS + count_nodes(nodes))

    def compile_Return(self, node: ast.Return) -> Execute:
        return self.compile_expression(node.value or ast.Constant(None))

    def compile_Break(self, node: ast.Break) -> Execute:
        return lambda flow, env: values.BREAK

    def compile_Continue(self, node: ast.Continue) -> Execute:
        return lambda flow, env: values.CONTINUE

    def compile_Raise(self, node: ast.Raise) -> Execute:
        return control.build_raise(
            [self.compile_expression(part) for part in (node.exc, node.cause) if part], node.lineno
        )

    def compile_If(self, node: ast.If) -> Execute:
        writes = self.get_writes(*node.body, *node.orelse)
        name, loops = find_guarded_loops(node, self.analysis.is_builtin)
        is_guard = bool(loops) and (name, self.count_hops(name or "")) not in writes.variables
        key = f"?<guard {node.lineno} {node.col_offset}>"
        if is_guard:
            self.guard_keys = self.guard_keys | dict.fromkeys(loops, key)
        parts = (
            self.compile_expression(node.test),
            self.compile_block(node.body),
            self.compile_block(node.orelse),
        )
        if is_guard:
            return control.build_guard(*parts, writes, key)
        return control.build_branch(*parts, writes, self.final_branches.get(node, NO_WRITES))

    def compile_For(self, node: ast.For) -> Execute:
        if branches := _list_final_branches(node.body):
            body_writes = self.get_writes(node.target, *node.body)
            self.final_branches = self.final_branches | dict.fromkeys(branches, body_writes)
        loop = self.compile_loop(
            node.target, self.compile_block(node.body), [node.target, *node.body], (CONTINUE,)
        )
        items, orelse = self.compile_expression(node.iter), self.compile_block(node.orelse)
        return control.build_for(
            items, loop, orelse, self.get_writes(node), node.lineno, self.guard_keys.get(node)
        )

    def compile_While(self, node: ast.While) -> Execute:
        writes = self.analysis.get_writes(node.body, self.frame, [CONTINUE])
        loop = Loop("", self.compile_block(node.body), writes, writes, ITERATION_STEPS + count_nodes([node]))
        return control.build_while(
            self.compile_expression(node.test), loop, self.compile_block(node.orelse), self.get_writes(node)
        )

    def compile_Try(self, node: ast.Try) -> Execute:
        inner = self.enter_frame(self.frame, could_be_in_try=True)
        statement = inner.compile_block(node.body, is_outermost=True)
        writes = self.get_writes(ast.Try(node.body, node.handlers, node.orelse, []))
        if node.handlers:
            handlers = [inner.compile_handler(handler) for handler in node.handlers]
            orelse = inner.compile_block(node.orelse, is_outermost=True)
            statement = control.build_try(statement, self.get_writes(*node.body), handlers, orelse, writes)
        return (
            control.build_finally(statement, writes, self.compile_block(node.finalbody))
            if node.finalbody
            else statement
        )

    def compile_handler(self, node: ast.ExceptHandler) -> control.Handler:
        return control.Handler(
            self.compile_expression(node.type) if node.type else None,
            self.compile_block(node.body, is_outermost=True),
            self.compile_store(node.name) if node.name else None,
            variables.build_delete(node.name, self.count_hops(node.name)) if node.name else None,
            node.lineno,
        )


def _discard_value(evaluate: Evaluate) -> Execute:
    def run_expression(flow: Any, env: Env) -> None:
        evaluate(flow, env)

    return run_expression


def _assign_value(evaluate: Evaluate, *targets: variables.Assign) -> Execute:
    def run_assignment(flow: Any, env: Env) -> None:
        value = evaluate(flow, env)
        for assign in targets:
            assign(flow, env, value)

    return run_assignment


def _list_final_branches(block: list[ast.stmt]) -> list[ast.stmt]:
    """Return the `if` statements after which `block` has nothing left to run."""
    if not block or not isinstance(last := block[-1], ast.If):
        return []
    return [last, *_list_final_branches(last.body), *_list_final_branches(last.orelse)]


def _list_terms(name: str, node: ast.expr) -> list[ast.expr]:
    """Return the terms of `name + a + b`, or none if the sum starts with anything else."""
    if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Add):
        terms = _list_terms(name, node.left) if node.left.lineno == node.lineno else []
        return terms and [*terms, node.right]
    return [node] if isinstance(node, ast.Name) and node.id == name else []


def _build_argument_binder(
    spec: ast.arguments,
) -> Callable[[Any, Function, list[Value], dict[str, Value]], Env]:
    """Return a function that creates the scope of a call, or raises `TypeError`."""
    groups = {
        Parameter.POSITIONAL_ONLY: spec.posonlyargs,
        Parameter.POSITIONAL_OR_KEYWORD: spec.args,
        Parameter.VAR_POSITIONAL: [spec.vararg] if spec.vararg else [],
        Parameter.KEYWORD_ONLY: spec.kwonlyargs,
        Parameter.VAR_KEYWORD: [spec.kwarg] if spec.kwarg else [],
    }
    parameters = [Parameter(arg.arg, kind) for kind, args in groups.items() for arg in args]
    positional = [arg.arg for arg in (*spec.posonlyargs, *spec.args)]
    simple_count = len(positional) if len(positional) == len(parameters) else None

    def bind_arguments(flow: Any, function: Function, args: list[Value], named: dict[str, Value]) -> Env:
        env: Env
        if len(args) == simple_count and not named:
            env = {positional[0]: args[0]} if simple_count == 1 else dict(zip(positional, args, strict=True))
        else:
            signature = Signature(
                [p.replace(default=None) if p.name in function.defaults else p for p in parameters]
            )
            env = function.defaults | signature.bind(*args, **named).arguments
            if spec.vararg:
                env[spec.vararg.arg] = expressions.wrap_constant(
                    values.pack_values(flow.clock, env.get(spec.vararg.arg, ()))
                )
            if spec.kwarg:
                env[spec.kwarg.arg] = expressions.wrap_constant(
                    values.pack_keywords(flow.clock, env.get(spec.kwarg.arg, {}))
                )
        env["^"] = function.env
        return env

    return bind_arguments
