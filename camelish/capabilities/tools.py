"""Tool records: the effect of a function, and the trust and labels of its results."""

import inspect
import keyword
import math
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import Any, Literal, Never, get_args

from camelish.capabilities.errors import CamelishError, did_you_mean
from camelish.capabilities.frameworks import adapt_framework_tool
from camelish.capabilities.hints import get_signature
from camelish.capabilities.labels import Label
from camelish.capabilities.signatures import Caller, ToolSignature, unwrap_callable
from camelish.capabilities.support.threads import call_on_caller_thread

Effect = Literal["read", "write", "send", "money", "irreversible"]
EFFECTS: tuple[Effect, ...] = get_args(Effect)

Trust = bool | Iterable[str]
Labeller = Label | Callable[[Any], Label]
ApprovalTest = Callable[[dict[str, Any], Caller], bool]


class Tool[**P = ..., R = Any](ToolSignature):
    """A function and its record. `tool` documents the options. A direct call bypasses the gate."""

    __slots__ = ("amount", "amount_function", "audience", "carries", "completes", "effect", "to")

    unrecorded = False
    """Whether the tool's effect is undeclared. The default policy then holds every call."""
    counter_fields: tuple[str, ...] = ()
    """The fields of the resulting record that count the service's records, such as a ticket's number.

    Their readers are those of the call's arguments and conditions, and not the record's.
    """
    get_target_label: Callable[..., Label] | None = None
    """A look-up that returns the label with which reads return the state that a call changes."""
    stored_arguments: tuple[str, ...] = ()
    """With `get_target_label`, the string arguments that later reads return as that state."""
    state_name: str | None = None
    """Names the state that the tool reads or changes. A read gets the labels of a chat's earlier changes."""
    trusted_only_argument: str | None = None
    """With `state_name`, the boolean argument that makes a read ignore the changes that strangers decided."""

    def __init__(
        self,
        function: Callable[P, R],
        *,
        effect: Effect,
        to: str | Iterable[str] | Callable[..., Any] = (),
        amount: str | Callable[..., Any] | None = None,
        cap: float | None = None,
        trusted: Trust | Callable[[Any], Trust] = False,
        label: Labeller | Mapping[type, Labeller] | None = None,
        same_readers: bool = False,
        raises: Iterable[type[Exception]] = (),
        refers_to: Callable[..., Any] | None = None,
        carries: Callable[..., Label] | None = None,
        planner_visible: bool = False,
        completes: str | Iterable[str] = (),
        code: str | None = None,
        name: str | None = None,
    ) -> None:
        function = adapt_framework_tool(function)
        super().__init__(function, name or getattr(function, "__name__", ""))
        self.doc = inspect.getdoc(function.func if isinstance(function, partial) else function) or ""
        self.approval_test: ApprovalTest | None = getattr(unwrap_callable(function)[0], "approval_test", None)
        """A framework tool's own approval flag. The policy holds each call for which it returns true."""
        self.effect = effect
        self.audience = to if callable(to) else None
        self.to: tuple[str, ...] = () if callable(to) else (to,) if isinstance(to, str) else tuple(to)
        self.amount = None if callable(amount) else amount
        self.amount_function = amount if callable(amount) else None
        self.cap = cap
        self.trusted = trusted if callable(trusted) else normalize_trust(trusted)
        self.label = dict(label) if isinstance(label, Mapping) else label
        self.same_readers = same_readers
        self.raises = tuple(raises)
        self.refers_to = refers_to
        self.carries = carries
        self.planner_visible = planner_visible
        self.completes = (completes,) if isinstance(completes, str) else tuple(completes)
        self.code = code or (next(iter(self.signature.parameters), None) if self.completes else None)
        self._check_record()
        self._check_completion(code)

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R:
        result: R = self.function(*args, **kwargs)
        return result

    def __repr__(self) -> str:
        return f"<tool {self.name}: {self.effect}>"

    def compute_amount(self, arguments: Mapping[str, Any], caller: Caller) -> Any:
        """Return the `amount` argument or the result of the `amount` function, or else None."""
        if self.amount_function is None:
            return arguments[self.amount] if self.amount else None
        inputs = {name: arguments[name] for name in self.get_lookup_arguments(self.amount_function)}
        if self.caller and self.caller in get_signature(self.amount_function).parameters:
            inputs[self.caller] = caller
        return call_on_caller_thread(self.amount_function, **inputs)

    def _check_record(self) -> None:
        if not self.name.isidentifier() or keyword.iskeyword(self.name) or self.name.startswith("_"):
            raise self._build_error("a plan cannot call it by this name", "give it another with name=")
        if self.effect not in EFFECTS:
            raise self._build_error(f"unknown effect {self.effect!r}", f"use one of {', '.join(EFFECTS)}")
        for name in (*self.to, *filter(None, [self.amount, self.code])):
            if name not in self.signature.parameters:
                hint = did_you_mean(name, self.signature.parameters)
                raise self._build_error(f"it has no parameter `{name}`", hint)
        self._check_amount()
        self._check_function("to", self.audience)
        self._check_function("amount", self.amount_function)
        self._check_function("carries", self.carries)
        self._check_function("refers_to", self.refers_to)

    def _check_completion(self, code: str | None) -> None:
        if not self.completes:
            if code:
                raise self._build_error("`code` needs `completes`", "name the tools whose calls it completes")
            return
        if not all(isinstance(name, str) for name in self.completes):
            raise self._build_error("`completes` has an entry that is not a string", "give the tools' names")
        if self.effect != "irreversible":
            raise self._build_error(
                '`completes` needs effect="irreversible"',
                "the earlier call counts as the payment or the send",
            )
        if code is None and len(self.signature.parameters) > 1:
            raise self._build_error("`completes` needs `code`", "name the argument that holds the code")
        if self.code in (*self.to, *self.get_lookup_arguments(self.audience)):
            raise self._build_error(
                f"`{self.code}` is both the code and a destination", "remove it from `to`"
            )

    def _check_amount(self) -> None:
        if self.cap is not None and not (self.amount or self.amount_function):
            raise self._build_error("`cap` needs `amount`", "name the argument that holds the amount")
        if self.cap is not None and not math.isfinite(float(self.cap)):
            raise self._build_error("`cap` is not a finite number", "omit it if there is no limit")
        if inspect.iscoroutinefunction(self.amount_function):
            raise self._build_error("its `amount` function is async", "compute the amount from the arguments")

    def _check_function(self, option: str, function: Callable[..., Any] | None) -> None:
        """Raise `CamelishError` unless `function` can be called with a subset of the tool's parameters."""
        if function is None:
            return
        available = [*self.signature.parameters, *filter(None, [self.caller])]
        try:
            signature = get_signature(function)
            signature.bind(**{name: None for name in available if name in signature.parameters})
        except (TypeError, ValueError) as error:
            hint = f"its parameters must be among: {', '.join(available)}"
            raise self._build_error(f"its `{option}` function does not fit: {error}", hint) from None


def normalize_trust(trust: Trust) -> bool | frozenset[str]:
    """Return `True`, `False`, or the names of the trusted fields."""
    if isinstance(trust, bool):
        return trust
    return frozenset([trust] if isinstance(trust, str) else trust)


def tool[**P, R](
    *positional: Never,
    effect: Effect,
    to: str | Iterable[str] | Callable[..., Any] = (),
    amount: str | Callable[..., Any] | None = None,
    cap: float | None = None,
    trusted: Trust | Callable[[Any], Trust] = False,
    label: Labeller | Mapping[type, Labeller] | None = None,
    same_readers: bool = False,
    raises: Iterable[type[Exception]] = (),
    refers_to: Callable[..., Any] | None = None,
    carries: Callable[..., Label] | None = None,
    planner_visible: bool = False,
    completes: str | Iterable[str] = (),
    code: str | None = None,
    name: str | None = None,
) -> Callable[[Callable[P, R]], Tool[P, R]]:
    """Make a tool from a plain or `async` function, or from a tool of a supported agent framework.

    Args:
        effect: `read`, `write` (undoable, seen only by the user), `send` (anything leaves), `money`
            or `irreversible`.
        to: The argument or arguments that hold destinations (for a `write`, its target). Or a function
            that takes the arguments it needs, by name, and returns the real audience: names, or `PUBLIC`.
        amount: The argument that holds a sum of money. Or a pure function that takes the arguments it
            needs, by name, and returns the sum.
        cap: The largest sum that needs no approval.
        trusted: `True`, or the fields that the service assigns and no stranger can fill with prose, or
            a function of each record that returns either. Otherwise the result is untrusted. A field can
            be a path, such as `"owner.email"`, `"prices.keys()"` or `"orders.values().id"`.
        label: A `Label`, or a function that gives one for the result or each item of a list. A mapping
            from record types to those labels nested records too, such as a ticket's comments.
            Otherwise the result is private.
        same_readers: Whether all the records of one result have the same readers, as the comments of a
            ticket may. Otherwise only the user may learn that a list with a `label` function lacks a record.
        raises: The errors that a plan may want to catch. The planner is told of them.
        refers_to: A function that takes the arguments it needs, by name, and returns the content that
            they point to, such as an attachment. An approval is void once that content changes.
        carries: A function that takes the arguments it needs, by name, and returns the `Label` of the
            content that the call sends along by reference, such as a forwarded mail.
        planner_visible: Whether `observe` may show the planner the trusted parts of a private result.
        completes: The names of the tools whose calls this one confirms, as a one-time code does. After each
            successful call of one, one call of this tool needs no approval for an untrusted code.
        code: With `completes`, the argument that holds the code, if the tool has several.
        name: The name that plans use, if not the function's.
    """
    if positional:
        raise CamelishError("`tool` takes only keywords", 'write @tool(effect="read") above the function')
    return lambda function: Tool(
        function,
        effect=effect,
        to=to,
        amount=amount,
        cap=cap,
        trusted=trusted,
        label=label,
        same_readers=same_readers,
        raises=raises,
        refers_to=refers_to,
        carries=carries,
        planner_visible=planner_visible,
        completes=completes,
        code=code,
        name=name,
    )
