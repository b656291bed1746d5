"""One pass over a plan, for the facts that any region's write set may depend on."""

import ast
from collections import Counter
from collections.abc import Container
from typing import Any

from camelish.interpreter.analysis.nodes import (
    COMPREHENSIONS,
    list_bound_names,
    list_inner_parts,
    list_outer_parts,
)
from camelish.interpreter.analysis.ownership import CREATING_FUNCTIONS, OwnershipFinder
from camelish.interpreter.frames import Frame, Variable
from camelish.interpreter.plan import Plan

_ITERATOR_FUNCTIONS = frozenset({"enumerate", "filter", "finditer", "iter", "map", "reversed", "zip"})
_CONSUMING_FUNCTIONS = frozenset(
    "Counter OrderedDict all any dict enumerate frozenset list next set sorted sum tuple".split()  # noqa: SIM905
)
"""These read their first argument, and neither keep nor return it."""
_CONSUMING_METHODS = frozenset(
    "Counter difference extend fromkeys fsum intersection isdisjoint join prod union update".split()  # noqa: SIM905
)
_MODEL_HELPERS = ("choose", "compose", "extract", "extract_each", "find_one", "show", "ask_user")
_PLAIN_OPERATIONS = frozenset(
    {ast.BinOp, ast.BoolOp, ast.Compare, ast.Expr, ast.FormattedValue, ast.If, ast.JoinedStr, ast.UnaryOp}
)
"""These neither create an iterator nor count as its consumer."""
SURVEYED_NAMES = frozenset(
    {*_ITERATOR_FUNCTIONS, *_CONSUMING_FUNCTIONS, *CREATING_FUNCTIONS, *_MODEL_HELPERS}
)


class Survey:
    """`shadowed` has the names of builtins and tools that any plan of the run rebinds."""

    def __init__(self, plan: Plan, tools: Container[str], shadowed: Container[str]) -> None:
        self.plan = plan
        self.tools = tools
        self.shadowed = shadowed
        self.functions: list[ast.FunctionDef] = []
        self.anonymous_code: list[ast.Lambda | ast.GeneratorExp] = []
        self.value_names: set[str] = set()
        """The names that are read other than to call them."""
        self.captured: set[Variable] = set()
        """The variables that a function or a generator reads from an outer scope."""
        self.shared: set[Variable] = set()
        """The variables that a function or a generator assigns in an outer scope."""
        self.escaping: set[Variable] = set()
        """The captured variables of a lambda that could outlive the call that it is passed to."""
        self.binding_counts: Counter[Variable] = Counter()
        """How many places bind each variable. A place in a loop counts twice."""
        self.has_defaultdict = False
        self._consumed: set[ast.AST] = set()
        self._iterators: list[ast.AST] = []
        self._assignments: dict[ast.AST, tuple[Variable, Any]] = {}
        self._reads: dict[Variable, list[tuple[ast.Name, Any]]] = {}
        for statement in plan.tree.body:
            self._visit_node(statement, plan.frames[plan.tree], plan.tree, False)
        self.shares_iterators = not all(map(self._has_one_consumer, self._iterators))
        """Whether more than one piece of code could advance the same iterator."""
        finder = OwnershipFinder(lambda name: self._is_builtin(name, CREATING_FUNCTIONS, tools))
        finder.visit_block(plan.tree.body, {})
        self.owned = finder.bindings

    def _is_builtin(self, name: str, *tables: Container[str]) -> bool:
        return name not in self.shadowed and any(name in table for table in tables)

    def _visit_node(self, node: Any, frame: Frame, loop: Any, can_escape: bool) -> None:
        """`loop` is the innermost node that repeats `node`."""
        for name in list_bound_names(node):
            variable = frame.resolve_name(name)
            self.binding_counts[variable] += 1 if loop is self.plan.tree else 2
            if frame.is_deferred_from(variable):
                self.shared.add(variable)
        if type(node) is ast.Name:
            self._visit_name(node, frame, loop, can_escape)
        if type(node) is ast.Name or type(node) is ast.Constant:
            return
        if type(node) not in _PLAIN_OPERATIONS:
            self._note_iterators(node, frame, loop)
        for part in list_outer_parts(node):
            is_repeated = type(node) in (ast.For, ast.While) and part is not getattr(node, "iter", None)
            if isinstance(node, ast.Call) and part is node.func and type(part) is ast.Name:
                self._visit_name(part, frame, loop, can_escape, is_callee=True)
            else:
                self._visit_node(part, frame, node if is_repeated else loop, can_escape)
        if node in self.plan.frames:
            self._visit_inner_frame(node, can_escape)

    def _visit_inner_frame(self, node: Any, can_escape: bool) -> None:
        if isinstance(node, ast.FunctionDef):
            self.functions.append(node)
        elif isinstance(node, ast.Lambda | ast.GeneratorExp):
            self.anonymous_code.append(node)
        can_escape = can_escape or (isinstance(node, ast.Lambda) and node not in self._consumed)
        for part in list_inner_parts(node):
            self._visit_node(part, self.plan.frames[node], node, can_escape)

    def _visit_name(
        self, node: ast.Name, frame: Frame, loop: Any, can_escape: bool, is_callee: bool = False
    ) -> None:
        variable = frame.resolve_name(node.id)
        if frame.is_deferred_from(variable):
            self.captured.add(variable)
            if can_escape:
                self.escaping.add(variable)
        if type(node.ctx) is ast.Load:
            self._reads.setdefault(variable, []).append((node, loop))
            if not is_callee:
                self.value_names.add(node.id)
                if node.id in _ITERATOR_FUNCTIONS and variable.frame is None:
                    self._iterators.append(ast.Pass())  # no call is in sight, so no consumer is

    def _note_iterators(self, node: Any, frame: Frame, loop: Any) -> None:
        """Record whether `node` creates an iterator or a defaultdict, and which of its parts it consumes."""
        match node:
            case ast.GeneratorExp() | ast.Call(ast.Attribute(_, "elements")):
                self._iterators.append(node)
            case ast.Call(ast.Name(name) | ast.Attribute(_, name)) if name in _ITERATOR_FUNCTIONS:
                self._iterators.append(node)
                self._consumed.add(node.func)
            case ast.Attribute(_, "finditer") | ast.alias("finditer", str()):
                self._iterators.append(node)
            case ast.Attribute(_, "defaultdict") | ast.alias("defaultdict"):
                self.has_defaultdict = True
            case ast.Assign([ast.Name(name)], value) if node in loop.body:
                self._assignments[value] = frame.resolve_name(name), loop
        self._consumed.update(self._list_consumed_parts(node))

    def _list_consumed_parts(self, node: Any) -> list[ast.expr]:
        """Return the operands that `node` only iterates over or calls, and does not pass on."""
        match node:
            case ast.For(iter=items) | ast.comprehension(iter=items) | ast.Starred(items):
                return [items]
            case ast.Assign([ast.Tuple() | ast.List()], items) | ast.AugAssign(_, ast.Add(), items):
                return [items]
            case ast.Call(function, args, keywords):
                return self._list_consumed_arguments(function, args, keywords)
        return [node.generators[0].iter] if isinstance(node, COMPREHENSIONS) else []

    def _list_consumed_arguments(
        self, function: ast.expr, args: list[ast.expr], keywords: list[ast.keyword]
    ) -> list[ast.expr]:
        keys = [keyword.value for keyword in keywords if keyword.arg == "key"]
        if isinstance(function, ast.Attribute):
            consumed = {"sort": keys, "sub": args, "subn": args}
            return args[:1] if function.attr in _CONSUMING_METHODS else consumed.get(function.attr, [])
        name = function.id if isinstance(function, ast.Name) else ""
        if self._is_builtin(name, ("filter", "map", "zip"), self.tools):
            return args
        if self._is_builtin(name, ("max", "min", "sorted")):
            return keys + args if len(args) == 1 else keys
        if self._is_builtin(name, _MODEL_HELPERS):
            return args[:2]
        return args[:1] if self._is_builtin(name, _CONSUMING_FUNCTIONS) else []

    def _has_one_consumer(self, iterator: ast.AST) -> bool:
        """Whether the iterator is consumed where it is created, or at the only read of its variable."""
        if iterator in self._consumed:
            return True
        variable, loop = self._assignments.get(iterator, (None, None))
        if variable is None or variable in self.shared or len(reads := self._reads.get(variable, [])) != 1:
            return False
        [(read, read_loop)] = reads
        is_later = read.lineno > iterator.lineno  # type: ignore[attr-defined]
        return read in self._consumed and read_loop is loop and is_later
