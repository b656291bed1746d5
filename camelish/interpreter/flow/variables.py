"""Code that reads, assigns and deletes variables and items."""

import ast
from collections.abc import Callable, Sequence
from sys import getrefcount
from typing import Any

from camelish.capabilities.taints import CLEAN, combine, steer
from camelish.interpreter.errors import PlanFailed
from camelish.interpreter.flow.dispatch import apply_operation
from camelish.interpreter.flow.items import ReadItem, StoreItem
from camelish.interpreter.flow.rules import PRECISE_RULES
from camelish.interpreter.flow.scalars import Operate, get_scalar_merge
from camelish.interpreter.flow.state import Flow, HostError
from camelish.interpreter.flow.streams import list_positional_values
from camelish.interpreter.flow.values import NONE, SEQUENCE_TYPES, Env, Evaluate, Execute, Value
from camelish.interpreter.frames import GLOBAL, Variable
from camelish.interpreter.library.operators import BINARY, UNPACK
from camelish.interpreter.limits import SHORT_TEXT
from camelish.interpreter.mutations import Mutations
from camelish.interpreter.writes import NO_WRITES

Assign = Callable[[Flow, Env, Value], None]
NO_BUILTIN: Any = object()
LOST_PREFIX = "!"
"""Before a name in the top-level scope: an earlier turn could have stopped before it bound that variable."""


def build_load(variable: Variable, hops: int, line: int, builtin: Any, is_shared: bool) -> Evaluate:
    """Return code that reads `variable`, or `builtin` if it is unbound.

    A variable that `is_shared` could be assigned by code that cannot reach its scope to label it.
    """
    name = variable.name

    def load_unbound(flow: Flow, scope: Env) -> Value:
        taint = combine(scope.get("?" + name, CLEAN), flow.closure_taints.get(variable, CLEAN))
        if builtin is not NO_BUILTIN:
            return builtin, steer(CLEAN, taint)
        kind, message = (
            UnboundLocalError if variable.frame and not hops else NameError,
            f"name '{name}' is not defined",
        )
        if LOST_PREFIX + name in scope:  # to catch this would be to learn whether that turn stopped
            flow.raise_pc(taint)
            raise HostError(PlanFailed(kind.__name__, line, None, message, is_clean=True))
        raise flow.build_error(kind(message), steer(CLEAN, taint), line)

    def load_local(flow: Flow, env: Env) -> Value:
        return env.get(name) or load_unbound(flow, env)

    def load_outer(flow: Flow, env: Env) -> Value:
        scope = flow.globals if hops == GLOBAL else flow.get_scope(env, hops)
        return scope.get(name) or load_unbound(flow, scope)

    def load_shared(flow: Flow, env: Env) -> Value:
        raw, taint = load_outer(flow, env)
        return raw, steer(taint, flow.closure_taints.get(variable, CLEAN))

    return load_shared if is_shared else load_outer if hops else load_local


def build_store(name: str, hops: int) -> Assign:
    def store_local(flow: Flow, env: Env, value: Value) -> None:
        env[name] = value

    def store_outer(flow: Flow, env: Env, value: Value) -> None:
        flow.get_scope(env, hops)[name] = value

    return store_outer if hops else store_local


def build_local_assignment(name: str, evaluate: Evaluate) -> Execute:
    def assign_local(flow: Flow, env: Env) -> None:
        env[name] = evaluate(flow, env)

    return assign_local


def build_delete(name: str, hops: int) -> Execute:
    def delete_variable(flow: Flow, env: Env) -> None:
        flow.get_scope(env, hops).pop(name, None)

    return delete_variable


def build_unpacking(targets: Sequence[Assign], star_index: int | None, line: int) -> Assign:
    shape = (len(targets), CLEAN), (star_index, CLEAN)
    has_shortcut = Flow.uses_shortcuts and UNPACK.name in PRECISE_RULES and star_index is None

    def assign_each(flow: Flow, env: Env, value: Value) -> None:
        does_fit = has_shortcut and type(value[0]) in SEQUENCE_TYPES and len(value[0]) == len(targets)
        if not does_fit or flow.try_depth or flow.indirect_writes is not NO_WRITES:
            value = apply_operation(flow, line, UNPACK, (value, *shape))
        for index, item in enumerate(list_positional_values(flow, value)):
            targets[index](flow, env, item)

    return assign_each


def build_item_store(owner: Evaluate, key: Evaluate, store: StoreItem) -> Assign:
    def assign_item(flow: Flow, env: Env, value: Value) -> None:
        store(flow, owner(flow, env), key(flow, env), value)

    return assign_item


def build_variable_update(
    load: Evaluate,
    store: Assign,
    terms: Sequence[Evaluate],
    operate: Operate,
    adds: bool,
    sweeps: Mutations = (),
) -> Execute:
    """Return code for `x += y`, or for `x = x + y + z`. If it `adds` to a long string, that grows in place.

    `sweeps` are those of `operate`. A string needs them too, because with other data it could be a list.
    """
    merge = get_scalar_merge(BINARY[ast.Add])

    def update_variable(flow: Flow, env: Env) -> None:
        value, suffix = load(flow, env), None
        for term in terms:
            operand = term(flow, env)
            if adds and type(operand[0]) is str and _is_long_text(value):
                suffix = operate(flow, suffix, operand) if suffix else operand
            else:
                value = operate(flow, operate(flow, value, suffix) if suffix else value, operand)
                suffix = None
        if suffix:
            if sweeps:
                flow.sweep_containers(sweeps, value[1])
            holder, taint, value = [value[0]], merge(value[1], suffix[1]), NONE
            store(flow, env, NONE)
            try:
                _extend_text(flow, holder, suffix[0])
            finally:
                store(flow, env, (holder[0], taint))
        else:
            store(flow, env, value)

    return update_variable


def build_item_update(
    parts: tuple[Evaluate, Evaluate, Evaluate],
    read: ReadItem,
    store: StoreItem,
    operate: Operate,
    adds: bool,
    sweeps: Mutations,
) -> Execute:
    """Return code for `owner[key] += operand` or `owner.key += operand`, whose expressions are `parts`.

    `sweeps` is as in `build_variable_update`.
    """
    merge = get_scalar_merge(BINARY[ast.Add])

    def update_item(flow: Flow, env: Env) -> None:
        owner, key = parts[0](flow, env), parts[1](flow, env)
        value = read(flow, owner, key)
        operand = parts[2](flow, env)
        if not (adds and type(operand[0]) is str and _is_long_text(value)):
            store(flow, owner, key, operate(flow, value, operand))
            return
        flow.sweep_containers(sweeps, value[1])
        holder, taint, value = [value[0]], merge(value[1], operand[1]), NONE
        store(flow, owner, key, (None, taint))
        try:
            _extend_text(flow, holder, operand[0])
        finally:
            store(flow, owner, key, (holder[0], taint))

    return update_item


def _is_long_text(value: Value) -> bool:
    return type(value[0]) is str and len(value[0]) > SHORT_TEXT


def _extend_text(flow: Flow, holder: list[str], suffix: str) -> None:
    """Append to the one string in `holder`. CPython does so in place if nothing else refers to it."""
    flow.check_text_length(len(holder[0]) + len(suffix))
    if getrefcount(holder[0]) > _UNSHARED_REFERENCE_COUNT:
        flow.charge_text(len(holder[0]))
    if len(suffix) > SHORT_TEXT:
        flow.charge_text(len(suffix))
    text = holder.pop()
    text += suffix
    holder.append(text)


def _count_references() -> int:
    holder = [str(object())]
    return getrefcount(holder[0])


_UNSHARED_REFERENCE_COUNT = _count_references()
