"""The first pass of the check: refuses syntax outside the language, and binds names to frames."""

import ast
import string
from collections.abc import Iterable
from typing import Any

from camelish.interpreter.check.lowering import lower_starred_item
from camelish.interpreter.check.schemas import SchemaChecker
from camelish.interpreter.errors import Fault
from camelish.interpreter.frames import Frame
from camelish.interpreter.library import allowed
from camelish.interpreter.limits import Limits
from camelish.interpreter.plan import Plan, index_by_node_type
from camelish.interpreter.scope import Scope

_COMPOSITE_NODES = {
    **dict.fromkeys([ast.If, ast.IfExp], ("test", "body", "orelse")),
    **dict.fromkeys([ast.BoolOp, ast.JoinedStr], ("values",)),
    ast.Expr: ("value",),
    ast.Pass: (),
    ast.AugAssign: ("target", "value"),
    ast.Raise: ("exc", "cause"),
    ast.Try: ("body", "handlers", "orelse", "finalbody"),
    ast.BinOp: ("left", "right"),
    ast.UnaryOp: ("operand",),
    ast.Compare: ("left", "comparators"),
    ast.Dict: ("keys", "values"),
    ast.Subscript: ("value", "slice"),
    ast.Slice: ("lower", "upper", "step"),
    ast.FormattedValue: ("value", "format_spec"),
}
"""The syntax that is allowed if its parts are."""
_HINTS = {
    "With": ("`with`", "call the tools directly"),
    "Yield": ("`yield`", "build a list and return it"),
    "YieldFrom": ("`yield`", "build a list and return it"),
    "Await": ("`await`", "call tools as ordinary functions"),
    "AsyncFunctionDef": ("`async`", "use an ordinary `def`"),
    "TemplateStr": ("a t-string", "use an f-string"),
    "TypeAlias": ("`type`", "assign the type to a variable"),
    "Starred": ("`*` in this position", "put it inside a list or a call"),
}


class Checker(SchemaChecker):
    def __init__(self, plan: Plan, scope: Scope, limits: Limits, faults: list[Fault]) -> None:
        super().__init__(plan, scope, faults)
        self.limits = limits
        self.frame = plan.frames[plan.tree] = Frame()
        self.in_loop = False
        self.depth = 0
        self.retyped_variables: list[
            tuple[str, Frame]
        ] = []  # variables whose type can change without an assignment

    def check_plan(self, earlier: Iterable[Plan], known: Iterable[str]) -> Plan:
        self.frame.bindings.update({name: [None] for name in known})
        for plan in earlier:
            self.frame.bindings.update({name: [None] for name in plan.frames[plan.tree].bindings})
            self.plan.fields |= plan.fields
        self.visit_nodes(self.plan.tree.body)
        for name, frame in self.retyped_variables:
            frame.find_owner(name).bindings.get(name, []).append(None)
        for node, frame in self.uses:
            _USE_CHECKS[type(node)](self, node, frame)
        return self.plan

    def visit_nodes(self, nodes: Iterable[Any]) -> None:
        self.depth += 1
        if self.depth > self.limits.nesting:
            raise RecursionError
        for node in nodes:
            kind = type(node)
            if kind in _VISITORS:
                _VISITORS[kind](self, node)
            elif kind in _COMPOSITE_NODES and type(getattr(node, "op", None)) is not ast.MatMult:
                self.plan.has_try |= kind is ast.Try
                for name in _COMPOSITE_NODES[kind]:
                    part = getattr(node, name)
                    self.visit_nodes(part if type(part) is list else (part,))
            elif node is not None:
                description, hint = _HINTS.get(
                    kind.__name__, ("this syntax", "use plain statements and expressions")
                )
                self.report_fault(node, f"{description} is not part of the plan language", hint)
        self.depth -= 1

    def bind_name(
        self, name: str, binding: Any = None, frame: Frame | None = None, *, rebinds: bool = True
    ) -> None:
        frame = frame or self.frame
        if frame.declarations.get(name) == "global":
            frame = self.plan.frames[self.plan.tree]
        if name not in frame.declarations:
            frame.bindings.setdefault(name, []).append(binding)
        if rebinds:
            self.plan.rebound.add(name)

    def bind_target(self, node: Any, binding: Any) -> None:
        if isinstance(node, ast.Name):
            self.bind_name(node.id, binding)
        else:
            self.visit_nodes([node])

    def visit_Name(self, node: ast.Name) -> None:
        if type(node.ctx) is ast.Load:
            self.uses.append((node, self.frame))
        else:
            self.bind_name(node.id)

    def visit_Constant(self, node: ast.Constant) -> None:
        if type(node.value) is str:
            self.plan.literals.append(node.value)
        elif type(node.value) is complex:
            self.report_fault(node, "complex numbers are not part of the plan language")
        elif type(node.value) is int and node.value.bit_length() * 0.3 > self.limits.digits:
            self.report_fault(node, f"this number is longer than the limit of {self.limits.digits:,} digits")
            node.value = 0  # another fault may quote it

    def visit_Attribute(self, node: ast.Attribute) -> None:
        self.visit_nodes([node.value])
        if node.attr.startswith("_") or isinstance(node.ctx, ast.Del):
            self.report_fault(
                node,
                f"a plan cannot {'delete' if node.attr[0] != '_' else 'use'} the attribute `{node.attr}`",
            )
        else:
            self.uses.append((node, self.frame))

    def visit_Call(self, node: ast.Call) -> None:
        self.called.add(node.func)
        self.visit_nodes([node.func])
        if node.keywords:
            self.visit_nodes([keyword.value for keyword in node.keywords])
            names = [keyword.arg for keyword in node.keywords if keyword.arg]
            if len(set(names)) < len(names):
                self.report_fault(node, "a keyword argument is given twice")
        self.visit_starred(node.args)
        if type(node.func) is ast.Name:
            self.uses.append((node, self.frame))
            match node.func.id, node.args:
                case "hasattr", [_, ast.Constant(str(attribute))]:
                    self.tested_attributes.add(attribute)
                case "isinstance", [ast.Name(name), _]:
                    self.retyped_variables.append((name, self.frame))
        elif type(node.func) is ast.Attribute:
            match node.func.attr, node.func.value:
                case "format", ast.Constant(str(text)) if _reads_private_attribute(text):
                    self.report_fault(node, "a format string cannot read attributes that start with `_`")
                case "append" | "extend" | "insert", ast.Name(name):
                    self.retyped_variables.append((name, self.frame))

    def visit_starred(self, nodes: list[ast.expr]) -> None:
        self.visit_nodes([node.value if type(node) is ast.Starred else node for node in nodes])

    def visit_List(self, node: ast.List | ast.Tuple | ast.Set) -> None:
        self.visit_starred(node.elts)
        stars = sum(isinstance(part, ast.Starred) for part in node.elts)
        if stars > 1 and isinstance(getattr(node, "ctx", None), ast.Store):
            self.report_fault(node, "only one target can have a `*`")

    visit_Tuple = visit_Set = visit_List

    def visit_Delete(self, node: ast.Delete) -> None:
        self.visit_nodes(node.targets)
        if any(isinstance(target, ast.Tuple | ast.List) for target in node.targets):
            self.report_fault(node, "`del` takes names and items", "leave out the brackets")

    def visit_Assign(self, node: ast.Assign) -> None:
        self.visit_nodes([node.value])
        for target in node.targets:
            self.bind_target(target, ("value", node.value, self.frame))

    def visit_AnnAssign(self, node: Any) -> None:
        self.check_annotation(
            node.annotation
        )  # it is never evaluated, so the statement becomes a plainer one
        node.targets, node.__class__ = [node.target], ast.Assign if node.value else ast.Pass
        self.visit_nodes([node])

    def visit_NamedExpr(self, node: ast.NamedExpr) -> None:
        self.visit_nodes([node.value])
        frame, name = self.frame, node.target.id
        while frame.parent and frame.kind != "function":
            if name in frame.bindings:
                self.report_fault(node, f"`:=` cannot assign the loop variable `{name}`")
            frame = frame.parent
        self.bind_name(name, ("value", node.value, self.frame), frame)

    def visit_For(self, node: ast.For | ast.While) -> None:
        self.visit_nodes([node.iter if isinstance(node, ast.For) else node.test])
        if isinstance(node, ast.For):
            self.bind_target(node.target, ("item", node.iter, self.frame))
        outer, self.in_loop = self.in_loop, True
        self.visit_nodes(node.body)
        self.in_loop = outer
        self.visit_nodes(node.orelse)

    visit_While = visit_For

    def visit_Break(self, node: ast.stmt) -> None:
        if not self.in_loop:
            self.report_fault(node, f"`{type(node).__name__.lower()}` is outside a loop")

    visit_Continue = visit_Break

    def visit_Return(self, node: ast.Return) -> None:
        self.visit_nodes([node.value])
        if self.frame.parent is None:
            self.report_fault(node, "`return` is outside a function", "give the answer with `print`")

    def visit_ExceptHandler(self, node: ast.ExceptHandler) -> None:
        if node.name:
            self.bind_name(node.name)
        self.visit_nodes([node.type, *node.body])

    def visit_Global(self, node: ast.Global | ast.Nonlocal) -> None:
        for name in node.names if self.frame.parent or isinstance(node, ast.Nonlocal) else ():
            if name in self.frame.bindings:
                self.report_fault(node, f"`{name}` is assigned before it is declared")
            self.frame.declarations[name] = type(node).__name__.lower()
            self.retyped_variables.append((name, self.frame))
        if isinstance(node, ast.Nonlocal):
            self.uses.append((node, self.frame))

    visit_Nonlocal = visit_Global

    def visit_Import(self, node: ast.Import | ast.ImportFrom) -> None:
        modules = ", ".join(name for name in allowed.MODULES if name[0] != "_")
        if isinstance(node, ast.ImportFrom) and node.names[0].name == "*" and node.module in allowed.MODULES:
            node.names = [ast.alias(name) for name in allowed.MODULES[node.module].members]
        for alias in node.names:
            name = "." * node.level + (node.module or "") if isinstance(node, ast.ImportFrom) else alias.name
            module = allowed.MODULES.get(name)
            if module is None:
                self.report_fault(node, f"a plan cannot import `{name}`", f"it can import from {modules}")
            elif isinstance(node, ast.ImportFrom) and alias.name not in module.members:
                self.report_fault(
                    node, f"a plan cannot import `{alias.name}`", f"`{name}` has {', '.join(module.members)}"
                )
            is_module = isinstance(node, ast.Import)
            member = module and module.members.get(alias.name)
            renames = (
                is_module
                or alias.asname is not None
                or self.scope.names.get(alias.name, member) is not member
            )
            self.bind_name(alias.asname or alias.name, module if is_module else None, rebinds=renames)

    visit_ImportFrom = visit_Import

    def visit_FunctionDef(self, node: ast.FunctionDef | ast.Lambda) -> None:
        spec = node.args
        args = [*spec.posonlyargs, *spec.args, *spec.kwonlyargs, *filter(None, [spec.vararg, spec.kwarg])]
        self.visit_nodes([*spec.defaults, *spec.kw_defaults])
        if isinstance(node, ast.FunctionDef):
            self.bind_definition(node, None)
            for annotation in filter(None, [node.returns, *(arg.annotation for arg in args)]):
                self.check_annotation(annotation)
        if len({arg.arg for arg in args}) < len(args):
            self.report_fault(node, "a parameter is named twice")
        outer, in_loop = self.frame, self.in_loop
        self.frame, self.in_loop = Frame(outer, "function"), False
        self.plan.frames[node] = self.frame
        for arg in args:
            self.bind_name(arg.arg)
        self.visit_nodes(node.body if isinstance(node, ast.FunctionDef) else [node.body])
        self.frame, self.in_loop = outer, in_loop

    visit_Lambda = visit_FunctionDef

    def bind_definition(
        self, node: ast.FunctionDef | ast.ClassDef, binding: Any, *, rebinds: bool = True
    ) -> None:
        if node.decorator_list or getattr(node, "type_params", None):
            self.report_fault(
                node,
                "decorators and type parameters are not part of the plan language",
                "for a record, derive from BaseModel",
            )
        self.bind_name(node.name, binding, rebinds=rebinds)

    def visit_ListComp(self, node: Any) -> None:
        lower_starred_item(node)
        outer = self.frame
        self.visit_nodes([node.generators[0].iter])
        self.frame = Frame(outer, "generator" if isinstance(node, ast.GeneratorExp) else "comprehension")
        self.plan.frames[node] = self.frame
        for clause in node.generators:
            first = clause is node.generators[0]
            if clause.is_async:
                self.report_fault(node, "`async` is not part of the plan language")
            self.bind_target(clause.target, ("item", clause.iter, outer if first else self.frame))
            self.visit_nodes([None if first else clause.iter, *clause.ifs])
        self.visit_nodes([node.key, node.value] if isinstance(node, ast.DictComp) else [node.elt])
        self.frame = outer

    visit_SetComp = visit_DictComp = visit_GeneratorExp = visit_ListComp

    def visit_ClassDef(self, node: ast.ClassDef) -> None:
        error = any(getattr(base, "id", "") in allowed.ERRORS for base in node.bases)
        # An error that is defined once keeps its meaning, so the analysis can match `raise` to `except`.
        is_new = node in self.plan.tree.body and node.name not in {*self.frame.bindings, *self.scope.names}
        self.bind_definition(node, node, rebinds=not (error and is_new))
        self.visit_nodes(node.bases)
        if node.keywords or not node.bases:
            self.report_fault(node, "a class must derive from BaseModel, Enum or an error", "use a BaseModel")
        self.check_members(node, error)


_VISITORS = index_by_node_type(Checker, "visit_")
_USE_CHECKS = index_by_node_type(Checker, "check_")


def _reads_private_attribute(text: str) -> bool:
    try:
        fields = [(name or "", spec or "") for _, name, spec, _ in string.Formatter().parse(text)]
    except ValueError:
        return False
    return any("._" in name or _reads_private_attribute(spec) for name, spec in fields)
