"""Guarded forms of the host's functions: each refuses an oversized result before it is built."""

import ast
import datetime as dt
import json
import math
import operator
import re
import string
from collections.abc import Callable
from decimal import Decimal
from functools import partial
from typing import Any

from pydantic import BaseModel

from camelish.capabilities.records import get_record_fields
from camelish.interpreter.library.allowed import find_host_attribute
from camelish.interpreter.library.runtime import Runtime
from camelish.interpreter.limits import SHORT_TEXT

GUARDED: dict[Any, Callable[..., Any]] = {}
"""The replacement for each host function that needs a guard. It takes the runtime first."""

TEXT_WRITERS = frozenset(
    {
        str,
        repr,
        ascii,
        str.join,
        str.format,
        str.format_map,
        operator.mod,
        json.dumps,
        BaseModel.model_dump_json,
    }
)
"""The functions that write out all of their arguments as text."""

SAFE_IF_SHORT = frozenset(
    {str.strip, str.lstrip, str.rstrip, str.rsplit, str.replace, str.splitlines, str.ljust, str.rjust}
    | {dt.date.strftime, dt.time.strftime, round}
)
"""The guarded functions that are quick, and give a bounded result, if no argument exceeds `SHORT_TEXT`."""

_NUMBERS = re.compile(r"\d+")
_PERCENT_SPECS = re.compile(r"%(?:\([^)]*\))?([-+ #\d.*]*)")
_FIELD_STEPS = re.compile(r"\.([^.[]+)|\[([^\]]+)\]|(.)", re.S)
_ANY_BLANKS = re.compile(r"%[-_^#\d]*[nt]")
_MANY_BLANKS = re.compile(r"\s{4,}")
_MAX_STRPTIME_LENGTH = 300
_MAX_SEARCH_WORK = 10**9
_STRFTIME_EXPANSION = 256  # the most characters that CPython lets one character of a date's format give


def _register_guard(*functions: Any) -> Callable[[Callable[..., Any]], None]:
    """Run a check, which sees the arguments, before each of these functions."""

    def register_check(check: Callable[..., Any]) -> None:
        GUARDED.update({function: _add_check(check, function) for function in functions})

    return register_check


def _add_check(check: Callable[..., Any], function: Any) -> Callable[..., Any]:
    def call_guarded(runtime: Runtime, /, *args: Any, **kwargs: Any) -> Any:
        check(runtime, *args, **kwargs)
        return function(*args, **kwargs)

    return call_guarded


def _check_digits(runtime: Runtime, digits: float) -> None:
    if digits > runtime.limits.digits:
        raise runtime.build_limit_error("digits")


def compute_max_padding(spec: str) -> int:
    """An upper bound on the padding that a format spec asks for."""
    return sum(int(number.lstrip("0")[:18] or 0) for number in _NUMBERS.findall(spec))


def get_short_spec(node: ast.FormattedValue) -> str | None:
    """The format spec of an f-string's field, if it is written out and can only give a short text."""
    parts = getattr(node.format_spec, "values", [])
    spec = "".join([str(part.value) for part in parts if type(part) is ast.Constant]) if parts else ""
    if parts and not (
        all(type(part) is ast.Constant for part in parts)
        and compute_max_padding(spec) + len(spec) <= SHORT_TEXT
    ):
        return None
    return spec


def format_guarded(runtime: Runtime, value: Any, spec: str = "") -> str:
    runtime.check_text_length(
        _STRFTIME_EXPANSION * len(spec)
        if isinstance(value, (dt.date, dt.time))
        else compute_max_padding(spec)
    )
    return format(value, spec)


@_register_guard(dt.date.strftime, dt.time.strftime)
def _check_strftime(runtime: Runtime, moment: Any, format: str) -> None:
    runtime.check_text_length(_STRFTIME_EXPANSION * len(format))


def _parse_time(function: Any, runtime: Runtime, text: str, format: str, /) -> Any:
    """The format becomes a pattern for `re`, which has no time limit and is slow to share out blanks."""
    if max(len(text), len(format)) > _MAX_STRPTIME_LENGTH:
        raise ValueError(f"strptime() reads at most {_MAX_STRPTIME_LENGTH} characters")
    if _ANY_BLANKS.search(str.replace(format, "%%", "")):
        raise ValueError("strptime() takes a space, not %n or %t")
    runtime.charge_steps(len(format))
    return function(_MANY_BLANKS.sub("   ", text), format)


GUARDED.update(
    {kind.strptime: partial(_parse_time, kind.strptime) for kind in (dt.date, dt.datetime, dt.time)}
)


def _get_field_root(field: str) -> str:
    return re.split(r"[.\[]", field, maxsplit=1)[0]


def list_field_names(runtime: Runtime, text: str, depth: int = 0) -> dict[str, None]:
    """The names that the fields of a format string start with, in order."""
    names: dict[str, None] = {}
    for _, field, spec, _ in string.Formatter().parse(text):
        runtime.charge_steps(10)
        if field:
            names[_get_field_root(field)] = None
        if spec and depth < 2:  # `format` goes no deeper
            names |= list_field_names(runtime, spec, depth + 1)
    return names


class _Formatter(string.Formatter):
    """`str.format` that reads only what a plan could read itself."""

    def __init__(self, runtime: Runtime) -> None:
        self.runtime = runtime
        self.size = 0

    def get_field(self, field_name: str, args: Any, kwargs: Any) -> Any:
        first = _get_field_root(field_name)
        if not isinstance(kwargs, dict):
            raise TypeError("format_map() takes a dict")
        value, key = super().get_field(first, args, kwargs)
        for attribute, index, stray in _FIELD_STEPS.findall(field_name, len(first)):
            self.runtime.charge_steps(10)
            if stray:
                raise ValueError("invalid field in a format string")
            if index:
                if not isinstance(value, str | list | tuple | dict):
                    raise TypeError(f"'{type(value).__name__}' object is not subscriptable")
                value = value[int(index) if index.isdecimal() else index]
                continue
            found, member = find_host_attribute(type(value), attribute)
            if not ((found and not callable(member)) or attribute in (get_record_fields(value) or ())):
                raise AttributeError(f"'{type(value).__name__}' object has no attribute '{attribute}'")
            value = getattr(value, attribute)
        return value, key

    def format_field(self, value: Any, format_spec: str) -> str:
        text = format_guarded(self.runtime, value, format_spec)
        self.size += len(text)
        self.runtime.check_text_length(self.size)
        self.runtime.charge_steps(10)
        return text


GUARDED[str.format] = lambda runtime, text, /, *args, **kwargs: _Formatter(runtime).vformat(
    str.__str__(text), args, kwargs
)
GUARDED[str.format_map] = lambda runtime, text, names, /: _Formatter(runtime).vformat(
    str.__str__(text), (), names
)


@_register_guard(operator.mod)
def _check_percent_format(runtime: Runtime, text: Any, values: Any) -> None:
    if isinstance(text, bytes):
        raise TypeError("bytes cannot be formatted")
    if isinstance(text, str):
        specs = _PERCENT_SPECS.findall(text)
        if any("*" in spec for spec in specs):
            runtime.check_text_length(
                sum(abs(v) for v in values if isinstance(v, int)) if isinstance(values, tuple) else 0
            )
        repeated = len(specs) * len(repr(values)) if isinstance(values, dict) else 0
        runtime.check_text_length(compute_max_padding(" ".join(specs)) + repeated)


@_register_guard(operator.mul, operator.imul)
def _check_repetition(runtime: Runtime, left: Any, right: Any) -> None:
    if type(left) is float or type(right) is float:
        return
    for sequence, count in ((left, right), (right, left)):
        if isinstance(sequence, (str, bytes)) and isinstance(count, int):
            runtime.check_text_length(len(sequence) * count)
        elif isinstance(sequence, (list, tuple)) and isinstance(count, int):
            runtime.charge_items(0, len(sequence) * count)


@_register_guard(operator.pow, pow)
def _check_power(runtime: Runtime, base: Any = 0, exp: Any = 0, mod: Any = None) -> None:
    if isinstance(base, int) and isinstance(exp, int) and abs(base) > 1 and exp > 0:
        _check_digits(runtime, exp.bit_length() if mod else min(exp, 10**9) * math.log10(abs(base)))


@_register_guard(operator.lshift)
def _check_shift(runtime: Runtime, number: Any, bit_count: Any) -> None:
    if isinstance(bit_count, int) and number:
        _check_digits(runtime, bit_count // 4)


@_register_guard(round)
def _check_rounding(runtime: Runtime, number: Any = 0, ndigits: Any = None) -> None:
    if isinstance(ndigits, int):
        _check_digits(runtime, abs(ndigits))


@_register_guard(math.factorial, math.comb)
def _check_combinations(runtime: Runtime, *numbers: Any) -> None:
    _check_digits(runtime, max((n for n in numbers if isinstance(n, int)), default=0))


@_register_guard(math.prod)
def _check_product(runtime: Runtime, numbers: Any, start: Any = 1) -> None:
    if not all(isinstance(n, int | float | Decimal) for n in (*numbers, start)):
        raise TypeError("prod() takes numbers")
    _check_digits(runtime, sum(math.log10(abs(n)) for n in numbers if isinstance(n, int) and n))


def _build_range(runtime: Runtime, /, *bounds: Any) -> range:
    numbers = range(*bounds)
    if numbers[runtime.limits.items :]:
        raise runtime.build_limit_error("items")
    return numbers


GUARDED[range] = _build_range


@_register_guard(str.center, str.ljust, str.rjust, str.zfill)
def _check_padding(runtime: Runtime, text: str, width: Any, fill: str = " ") -> None:
    runtime.check_text_length(operator.index(width))


@_register_guard(str.expandtabs)
def _check_tab_expansion(runtime: Runtime, text: str, tabsize: int = 8) -> None:
    runtime.check_text_length(str.count(text, "\t") * operator.index(tabsize))


@_register_guard(str.replace)
def _check_replacement(runtime: Runtime, text: str, old: str, new: str, count: int = -1) -> None:
    found = str.count(text, old)
    runtime.check_text_length((min(found, count) if count >= 0 else found) * len(new))


@_register_guard(str.join)
def _check_join(runtime: Runtime, separator: str, parts: Any) -> None:
    runtime.check_text_length(len(separator) * len(parts))


@_register_guard(str.translate)
def _check_translation(runtime: Runtime, text: str, table: Any) -> None:
    if not isinstance(table, dict):
        raise TypeError("translate() takes a table from str.maketrans")
    runtime.check_text_length(
        len(text) * max((len(new) for new in table.values() if isinstance(new, str)), default=1)
    )


@_register_guard(str.strip, str.lstrip, str.rstrip, str.rfind, str.rindex, str.rpartition, str.rsplit)
def _check_separator_search(runtime: Runtime, text: str, sep: Any = None, *rest: Any, **more: Any) -> None:
    """These take time in proportion to both lengths."""
    if isinstance(sep, str) and len(sep) > 100 and len(text) * len(sep) > _MAX_SEARCH_WORK:
        raise runtime.build_limit_error("steps")


@_register_guard(str.encode, bytes.decode, bytes)
def _check_codec(
    runtime: Runtime, source: Any = b"", encoding: str = "utf-8", errors: str = "strict"
) -> None:
    """Looking up any other codec would import a module."""
    runtime.check_text_length(source if isinstance(source, int) else 0)
    if errors == "namereplace":  # one character can give ninety
        raise LookupError("a plan cannot use namereplace")
    if re.sub("[-_]", "", encoding.lower()) not in ("utf8", "ascii", "latin1", "utf16"):
        raise LookupError("a plan can use only utf-8, utf-16, ascii and latin-1")


@_register_guard(BaseModel.model_dump_json)
def _check_indent(runtime: Runtime, record: Any, indent: Any = None, **options: Any) -> None:
    runtime.check_text_length(
        len(repr(record)) * runtime.limits.nesting * indent if isinstance(indent, int) and indent > 8 else 0
    )


@_register_guard(json.loads)
def _check_json_input(runtime: Runtime, s: Any, **options: Any) -> None:
    if "cls" in options:  # json would call `decode` on whatever it gives
        raise TypeError("loads() takes no `cls`")
    if isinstance(s, str) and len(s) > runtime.limits.items:
        runtime.charge_items(0, s.count("[") + s.count("{"))


@_register_guard(str.splitlines)
def _check_line_count(runtime: Runtime, text: str, keepends: bool = False) -> None:
    runtime.charge_items(0, str.count(text, "\n"))


def _dump_json(runtime: Runtime, value: Any, /, **options: Any) -> str:
    indent = options.get("indent")
    runtime.check_text_length(
        len(indent) * runtime.limits.nesting
        if isinstance(indent, str)
        else (indent or 0) * runtime.limits.nesting
    )
    if indent is None and sum(map(len, options.get("separators") or ())) < 10:
        return json.dumps(value, **options)
    pieces, size = [], 0
    for piece in json.JSONEncoder(**options).iterencode(value):
        runtime.check_text_length(size := size + len(piece))
        pieces.append(piece)
    return "".join(pieces)


GUARDED[json.dumps] = _dump_json


def _read_clock(runtime: Runtime, tz: dt.tzinfo | None = None) -> dt.datetime:
    now: dt.datetime = runtime.read_clock()
    return now.astimezone(tz) if tz else now.replace(tzinfo=None)


# The clock is read through the host, so that a run can be replayed.
GUARDED[dt.datetime.now] = GUARDED[dt.datetime.today] = _read_clock
GUARDED[dt.datetime.utcnow] = lambda runtime: _read_clock(runtime, dt.UTC).replace(tzinfo=None)
GUARDED[dt.date.today] = lambda runtime: _read_clock(runtime).date()
