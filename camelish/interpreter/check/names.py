"""The second pass of the check: names, attributes and calls, once all the bindings are known."""

import ast
import inspect
from typing import Any

from pydantic import ValidationError

from camelish.capabilities.errors import did_you_mean
from camelish.capabilities.tools import Tool
from camelish.interpreter.check.types import TypeInference
from camelish.interpreter.errors import Fault
from camelish.interpreter.frames import Frame
from camelish.interpreter.library import allowed
from camelish.interpreter.library.methods import METHOD_NAMES
from camelish.interpreter.library.schemas import FIELD_OPTIONS
from camelish.interpreter.mutations import METHOD_MUTATIONS
from camelish.interpreter.plan import Plan
from camelish.interpreter.scope import Scope

_ATTRIBUTES = frozenset().union(
    *allowed.ATTRIBUTES.values(),
    *allowed.CLASS_ATTRIBUTES.values(),
    *(module.members for module in allowed.MODULES.values()),
    allowed.SCHEMA_METHODS,
    *METHOD_NAMES.values(),
    ["week"],
)
_SIGNATURES = {name: inspect.signature(helper) for name, helper in allowed.HELPERS.items()}
_CONTAINERS = (list, tuple, dict, set)
_CHECKED_BUILTINS = {"Field", "getattr", "hasattr", *allowed.HELPERS}


class NameChecker:
    def __init__(self, plan: Plan, scope: Scope, faults: list[Fault]) -> None:
        self.plan = plan
        self.scope = scope
        self.faults = faults
        self.uses: list[tuple[Any, Frame]] = []
        self.called: set[ast.AST] = set()
        self.tested_attributes: set[str] = set()  # attributes that the plan tests for with `hasattr`
        self.types = TypeInference(scope, plan.frames)

    def report_fault(self, node: Any, message: str, hint: str = "") -> None:
        self.faults.append(Fault(node.lineno, message, hint))

    def check_Name(self, node: ast.Name, frame: Frame) -> None:
        name = node.id
        owner = frame.find_owner(name)
        bound = name in owner.bindings
        if name in self.scope.tools and owner.parent is None:
            self.plan.calls.append((node.lineno, self.scope.tools[name]))
        if name in allowed.CHOICE_HELPERS:
            if name == "find_one" and not bound and name not in self.scope.tools:  # the others need no model
                self.plan.helpers.add(name)
        elif name in allowed.HELPERS and owner.parent is None and name not in self.scope.tools:
            self.plan.helpers.add(name)
            if name in ("follow", "observe") and node not in self.called:
                self.report_fault(node, f"`{name}` can only be called directly")
        elif not bound and name not in self.scope.names:
            modules = [key for key, module in allowed.MODULES.items() if name in module.members]
            known = [*self.scope.names, *self.plan.rebound]
            hint = f"add `from {modules[0]} import {name}`" if modules else did_you_mean(name, known)
            self.report_fault(
                node, f"unknown name `{name}`", f"add `import {name}`" if name in allowed.MODULES else hint
            )

    def list_known_attributes(self, node: ast.expr, frame: Frame) -> set[str] | None:
        if type(node) is ast.Name:
            match frame.find_owner(node.id).bindings.get(node.id):
                case [module] if type(module) is allowed.Module:
                    return set(module.members)
                case _ if self.types.is_schema(node, frame):
                    return set(allowed.SCHEMA_METHODS)
                case None if (kind := self.scope.names.get(node.id)) in _CONTAINERS:
                    return {*allowed.CLASS_ATTRIBUTES.get(kind, allowed.SET_METHODS if kind is set else ())}
        kind = self.types.infer_type(node, frame)
        return None if kind is None else self.types.list_attributes(kind)

    def check_Attribute(self, node: ast.Attribute, frame: Frame) -> None:
        name, called = node.attr, node in self.called
        fields = self.scope.fields | self.plan.fields if self.plan.fields else self.scope.fields
        known = self.list_known_attributes(node.value, frame)
        if (
            known is not None
            and name not in known
            and self.types.find_named(node.value, frame) in _CONTAINERS
        ):
            self.report_fault(node, f"a plan cannot use `{ast.unparse(node)}`", "call it on the value")
            return
        if name in self.tested_attributes and name not in METHOD_MUTATIONS:
            return
        if known is not None and name not in known:
            hint = did_you_mean(name, known) or f"it has {', '.join(sorted(known - _ATTRIBUTES or known))}"
            self.report_fault(node, f"`{ast.unparse(node.value)}` has no attribute `{name}`", hint)
        elif name not in _ATTRIBUTES and (called or not (name in fields or self.scope.has_open_records)):
            self.report_fault(
                node,
                f"no value in a plan has the attribute `{name}`",
                did_you_mean(name, _ATTRIBUTES | fields),
            )
        elif name in METHOD_MUTATIONS and not called and name not in fields:
            self.report_fault(node, f"`{name}` can only be called directly", "use a loop")

    def check_Call(self, node: Any, frame: Frame) -> None:
        name, callee = node.func.id, self.types.find_named(node.func, frame)
        if type(callee) is not Tool and name not in _CHECKED_BUILTINS:
            return
        named = {keyword.arg: keyword.value for keyword in node.keywords}
        if name == "Field" and name not in self.plan.rebound:
            for option in named.keys() - FIELD_OPTIONS - {None}:
                self.report_fault(
                    node, f"`Field` has no option `{option}`", f"it has {', '.join(sorted(FIELD_OPTIONS))}"
                )
        if callee in (getattr, hasattr):
            match node.args:
                case [_, ast.Constant(str(attribute)), *_] if attribute.startswith("_"):
                    self.report_fault(node, f"a plan cannot use the attribute `{attribute}`")
        if None in named or any(isinstance(arg, ast.Starred) for arg in node.args):
            return
        if type(callee) is not Tool and not (callee and name in allowed.HELPERS):
            return
        self.check_arguments(node, callee, named)

    def check_arguments(self, node: Any, callee: Any, named: dict[Any, ast.expr]) -> None:
        name = node.func.id
        signature = callee.signature if type(callee) is Tool else _SIGNATURES[name]
        if not (named or node.args or signature.parameters):
            return
        try:
            given = signature.bind(*node.args, **named).arguments
        except TypeError as error:
            unknown = sorted(named.keys() - signature.parameters.keys())
            problem = f"it has no parameter `{unknown[0]}`" if unknown else str(error)
            hint = did_you_mean(unknown[0], signature.parameters) if unknown else ""
            self.report_fault(
                node,
                f"wrong arguments to `{name}`: {problem}",
                hint or f"it takes {', '.join(signature.parameters) or 'none'}",
            )
            return
        constants = {key: value.value for key, value in given.items() if isinstance(value, ast.Constant)}
        if constants and type(callee) is Tool:
            try:
                callee.validate(constants)
            except ValidationError as error:
                for fault in error.errors():
                    if fault["loc"][0] in constants:
                        self.report_fault(
                            node, f"wrong argument `{fault['loc'][0]}` to `{name}`: {fault['msg']}"
                        )

    def check_Nonlocal(self, node: ast.Nonlocal, frame: Frame) -> None:
        if any(frame.find_owner(name).parent is None for name in node.names):
            self.report_fault(node, "`nonlocal` needs a variable of an outer function", "use `global`")
