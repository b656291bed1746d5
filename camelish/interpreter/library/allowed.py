"""The one table of what a plan can name. Nothing else of the host is reachable."""

import builtins
import collections
import datetime as dt
import decimal
import enum
import json
import math
import typing
from collections import abc
from collections.abc import Callable
from typing import Any

import pydantic
import regex

from camelish.interpreter.errors import AnswerFailed, NotEnoughInformation


def _get_members(owner: object, names: str) -> dict[str, Any]:
    return {name: getattr(owner, name) for name in names.split()}


class Module:
    """The part of a module that a plan may import."""

    def __init__(self, name: str, members: dict[str, Any]) -> None:
        self.name = name
        self.members = members


# These only give the helpers their names and signatures. `helpers.py` implements them.
HELPERS: dict[str, Callable[..., None]] = {
    "extract": lambda instruction, data, schema=str: None,
    "extract_each": lambda instruction, items, schema=str, default=None, tolerate=False: None,
    "choose": lambda instruction, items, many=False: None,
    "find_one": lambda instruction, items: None,
    "show": lambda items: None,
    "ask_user": lambda question, options: None,
    "compose": lambda instruction, data="": None,
    "follow": lambda text: None,
    "observe": lambda value: None,
}
CHOICE_HELPERS = frozenset({"find_one", "show", "ask_user"})
"""These are common names of tools, so a tool of the same name takes a helper's place."""

ERRORS: dict[str, type[BaseException]] = {
    **_get_members(
        builtins, "Exception ArithmeticError AssertionError AttributeError ConnectionError IndexError"
    ),
    **_get_members(
        builtins, "FileExistsError FileNotFoundError KeyError LookupError NameError NotImplementedError"
    ),
    **_get_members(builtins, "OSError OverflowError PermissionError RuntimeError StopIteration TimeoutError"),
    **_get_members(builtins, "TypeError UnboundLocalError ValueError ZeroDivisionError"),
    **_get_members(builtins, "ImportError IOError UnicodeError"),
    "BaseException": Exception,  # a plan can catch nothing wider
    "AnswerFailed": AnswerFailed,
    "NotEnoughInformation": NotEnoughInformation,
}

_MATH = _get_members(
    math, "ceil floor trunc fabs sqrt exp log log2 log10 pow sin cos tan asin acos atan atan2 hypot"
)
_MATH |= _get_members(math, "radians degrees copysign fmod fsum gcd isqrt isclose isfinite isinf isnan")
_MATH |= _get_members(math, "factorial comb prod log1p modf dist fma")
_RE = _get_members(regex, "compile search match fullmatch findall finditer split sub subn escape")
_JSON = _get_members(json, "loads dumps")

MODULES = {
    name: Module(name, members)
    for name, members in {
        "__future__": {"annotations": None},
        "collections": _get_members(collections, "Counter OrderedDict defaultdict"),
        "datetime": _get_members(dt, "date datetime time timedelta timezone UTC"),
        "decimal": _get_members(
            decimal, "Decimal InvalidOperation ROUND_HALF_UP ROUND_HALF_EVEN ROUND_HALF_DOWN"
        )
        | _get_members(decimal, "ROUND_UP ROUND_DOWN ROUND_CEILING ROUND_FLOOR"),
        "enum": _get_members(enum, "Enum IntEnum StrEnum auto"),
        "json": _JSON | _get_members(json, "JSONDecodeError"),
        "math": _MATH | _get_members(math, "pi e tau inf nan"),
        "pydantic": _get_members(
            pydantic, "BaseModel EmailStr Field ValidationError NaiveDatetime AwareDatetime"
        )
        | _get_members(pydantic, "PositiveInt PositiveFloat NonNegativeInt NonNegativeFloat"),
        "re": _RE
        | _get_members(regex, "error I IGNORECASE M MULTILINE S DOTALL X VERBOSE A ASCII U UNICODE")
        | _get_members(regex, "Match Pattern")
        | {"PatternError": regex.error, "prefixmatch": regex.match},
        "typing": _get_members(typing, "Annotated Any Callable Literal Optional Union")
        | _get_members(abc, "Iterable Iterator Mapping Sequence")
        | {"List": list, "Dict": dict, "Set": set, "FrozenSet": frozenset, "Tuple": tuple, "Type": type}
        | {"DefaultDict": dict},
    }.items()
}

_PURE_BUILTINS = _get_members(builtins, "abs bin bytes chr divmod float hex int oct ord pow range round")

NAMES: dict[str, Any] = {
    **_PURE_BUILTINS,
    **_get_members(
        builtins, "all any ascii bool dict enumerate filter format frozenset getattr hasattr isinstance"
    ),
    **_get_members(
        builtins, "iter len list map max min next print repr reversed set sorted str sum tuple type zip"
    ),
    **_get_members(builtins, "callable issubclass object"),
    **_get_members(dt, "date datetime time timedelta"),
    **_get_members(pydantic, "BaseModel EmailStr Field"),
    **_get_members(typing, "Any Literal Optional"),
    **_get_members(builtins, "UnicodeDecodeError UnicodeEncodeError"),
    "Enum": enum.Enum,
    "__name__": "__main__",
    **ERRORS,
    **HELPERS,
}
"""In scope without import."""

_DATE = "year month day weekday isoweekday isocalendar isoformat strftime toordinal replace ctime"
_TIME = "hour minute second microsecond tzinfo utcoffset tzname dst isoformat strftime replace"
_SET = "issubset issuperset isdisjoint"

ATTRIBUTES: dict[type, dict[str, Any]] = {
    owner: _get_members(owner, names)
    for owner, names in {
        str: """capitalize casefold center count encode endswith expandtabs find format index isalnum isalpha
            isascii isdecimal isdigit isidentifier islower isnumeric isprintable isspace istitle isupper join
            ljust lower lstrip partition removeprefix removesuffix replace rfind rindex rjust rpartition
            rsplit rstrip split splitlines startswith strip swapcase title translate upper zfill
            format_map""",
        bytes: "decode hex",
        int: "bit_length is_integer real",
        float: "is_integer as_integer_ratio real",
        decimal.Decimal: "quantize normalize to_integral_value is_nan is_zero is_finite sqrt",
        range: "start stop step count index",
        dt.datetime: f"{_DATE} {_TIME} date time timetz timestamp astimezone",
        dt.date: _DATE,
        dt.time: _TIME,
        dt.timedelta: "days seconds microseconds total_seconds",
        regex.Match: "group groups groupdict start end span lastindex lastgroup string",
        regex.Pattern: "search match fullmatch findall finditer split sub subn pattern",
        BaseException: "args",
        pydantic.ValidationError: "errors error_count",
        collections.Counter: "most_common total elements",
        pydantic.BaseModel: "model_dump model_dump_json",
    }.items()
}
"""The attributes that the host computes. None of these methods changes its receiver."""
ATTRIBUTES[json.JSONDecodeError] = dict.fromkeys(["msg", "pos", "lineno", "colno"])
ATTRIBUTES[regex.Pattern]["prefixmatch"] = regex.Pattern.match
ATTRIBUTES[enum.Enum] = {"name": None, "value": None}

CLASS_ATTRIBUTES: dict[type, dict[str, Any]] = {
    str: ATTRIBUTES[str] | _get_members(str, "maketrans"),
    dict: _get_members(dict, "fromkeys"),
    collections.OrderedDict: _get_members(collections.OrderedDict, "fromkeys"),
    dt.date: ATTRIBUTES[dt.date]
    | _get_members(dt.date, "today fromisoformat fromordinal fromisocalendar fromtimestamp strptime min max"),
    dt.datetime: ATTRIBUTES[dt.datetime]
    | _get_members(dt.datetime, "now today utcnow fromisoformat fromtimestamp strptime combine min max")
    | _get_members(dt.datetime, "fromordinal fromisocalendar utcfromtimestamp"),
    dt.time: _get_members(dt.time, "fromisoformat strptime min max"),
    dt.timedelta: _get_members(dt.timedelta, "min max"),
    dt.timezone: _get_members(dt.timezone, "utc"),
}

SET_METHODS = frozenset({"union", "intersection", "difference", "symmetric_difference", *_SET.split()})
"""These can also be called on the class, as in `set.union(*sets)`."""
PYDANTIC_1_NAMES = {"dict": "model_dump", "json": "model_dump_json", "copy": "model_copy"}
SCHEMA_METHODS = frozenset({"model_validate", "model_validate_json"})

PURE = frozenset(
    member
    for table in (_PURE_BUILTINS, _MATH, _RE, _JSON, ERRORS, *ATTRIBUTES.values(), *CLASS_ATTRIBUTES.values())
    for member in table.values()
    if callable(member)
) | {dt.date, dt.datetime, dt.time, dt.timedelta, dt.timezone, decimal.Decimal, collections.Counter}
"""The host's functions that a plan may call, on copies of its values."""

MEMBER_IDS = frozenset(
    id(member)
    for table in (
        NAMES,
        MODULES,
        *CLASS_ATTRIBUTES.values(),
        *(module.members for module in MODULES.values()),
    )
    for member in table.values()
)
"""The identities of the objects in these tables, which a plan may hold as they are."""


def find_host_attribute(kind: type, name: str) -> tuple[bool, Any]:
    """Return whether values of `kind` have the attribute `name`, and its entry in `ATTRIBUTES`."""
    for base in kind.__mro__:
        if name in ATTRIBUTES.get(base, ()):
            return True, ATTRIBUTES[base][name]
    return False, None
