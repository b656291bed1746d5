"""Compiles displays and comprehensions, and the loops that comprehensions share with `for`."""

import ast
from typing import Any

from camelish.interpreter.analysis.nodes import count_nodes, list_inner_parts
from camelish.interpreter.evaluate.expressions import ExpressionCompiler, remove_star
from camelish.interpreter.flow import control, expressions
from camelish.interpreter.flow.streams import Loop
from camelish.interpreter.flow.values import Env, Evaluate, Execute, Value
from camelish.interpreter.library import operators
from camelish.interpreter.library.functions import find_function
from camelish.interpreter.library.methods import find_instance_method

ITERATION_STEPS = 10
"""The cost of one iteration or call, in addition to one step for each node in it."""
_ITEM = "<item>"


class ContainerCompiler(ExpressionCompiler):
    def compile_sequence(self, node: ast.List | ast.Tuple | ast.Set, kind: type) -> Evaluate:
        constants = [part.value for part in node.elts if isinstance(part, ast.Constant)]
        if kind is not set and len(constants) == len(node.elts):
            return expressions.build_constant_sequence(constants, kind)
        parts = [self.compile_expression(remove_star(part)) for part in node.elts]
        if not any(isinstance(part, ast.Starred) for part in node.elts):
            display = expressions.build_sequence_display(parts, tuple if kind is tuple else list)
            return self.apply_operation(find_function(set), node, display) if kind is set else display
        extend = expressions.build_mutator(find_instance_method(list, "extend"), node.lineno, ())  # type: ignore[arg-type]
        steps = [
            (
                extend,
                [
                    part
                    if isinstance(element, ast.Starred)
                    else expressions.build_sequence_display([part], list)
                ],
            )
            for element, part in zip(node.elts, parts, strict=True)
        ]
        display = expressions.build_incremental_display(expressions.build_sequence_display([], list), steps)
        return display if kind is list else self.apply_operation(find_function(kind), node, display)

    def compile_List(self, node: ast.List) -> Evaluate:
        return self.compile_sequence(node, list)

    def compile_Tuple(self, node: ast.Tuple) -> Evaluate:
        return self.compile_sequence(node, tuple)

    def compile_Set(self, node: ast.Set) -> Evaluate:
        return self.compile_sequence(node, set)

    def compile_Dict(self, node: ast.Dict) -> Evaluate:
        values = [self.compile_expression(value) for value in node.values]
        constant_keys = [key.value for key in node.keys if isinstance(key, ast.Constant)]
        if len(constant_keys) == len(values):
            return expressions.build_dict_display(list(zip(constant_keys, values, strict=True)))
        store, merge = (
            expressions.build_mutator(operation, node.lineno, ())
            for operation in (operators.SET_ITEM, operators.MERGE_MAPPING)
        )
        steps = [
            (store, [self.compile_expression(key), value]) if key else (merge, [value])
            for key, value in zip(node.keys, values, strict=True)
        ]
        return expressions.build_incremental_display(expressions.build_dict_display([]), steps)

    def compile_loop(
        self, target: ast.expr, body: Execute, nodes: list[Any], absorbed: tuple[str, ...] = ()
    ) -> Loop:
        """Return a loop that assigns each item to `target` and runs `body`. `nodes` is the syntax of both."""
        writes = self.analysis.get_writes(nodes, self.frame, absorbed)
        carried = self.analysis.keep_live_variables(writes, nodes)
        step_count = ITERATION_STEPS + count_nodes(nodes)
        if isinstance(target, ast.Name) and self.count_hops(target.id) == 0:
            return Loop(target.id, body, writes, carried, step_count)
        assign = self.compile_target(target)

        def run_body(flow: Any, env: Env) -> Value | None:
            assign(flow, env, env.pop(_ITEM))
            return body(flow, env)

        return Loop(_ITEM, run_body, writes, carried, step_count)

    def compile_comprehension(self, node: Any) -> Evaluate:
        is_lazy = isinstance(node, ast.GeneratorExp)
        inner, clauses = self.enter_frame(self.analysis.frames[node], is_lazy), []
        for index, clause in enumerate(node.generators):
            if index + 1 < len(node.generators):
                result = inner.compile_expression(node.generators[index + 1].iter)
            elif isinstance(node, ast.DictComp):
                result = expressions.build_sequence_display(
                    [*map(inner.compile_expression, (node.key, node.value))], tuple
                )
            else:
                result = inner.compile_expression(node.elt)
            body: Execute = result
            for test in reversed(clause.ifs):
                body = control.build_filter(inner.compile_expression(test), body)
            clauses.append(inner.compile_loop(clause.target, body, list_inner_parts(node, index)))
        if len(clauses) == 1:  # its scope ends with its only loop, so no other variable can be read again
            clauses[0] = clauses[0]._replace(writes=clauses[0].iteration_writes)
        first, is_one_to_one = node.generators[0], len(clauses) == 1 and not node.generators[0].ifs
        return control.build_comprehension(
            self.compile_expression(first.iter), clauses, is_one_to_one, is_lazy, node.lineno
        )

    compile_ListComp = compile_GeneratorExp = compile_comprehension

    def compile_SetComp(self, node: ast.SetComp) -> Evaluate:
        return self.apply_operation(find_function(set), node, self.compile_comprehension(node))

    def compile_DictComp(self, node: ast.DictComp) -> Evaluate:
        return self.apply_operation(find_function(dict), node, self.compile_comprehension(node))
