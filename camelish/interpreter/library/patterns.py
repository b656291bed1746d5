"""`re` for plans, on the `regex` engine, which can be given a time limit."""

import re
from collections.abc import Callable, Iterator
from functools import lru_cache, partial
from itertools import islice
from time import perf_counter
from typing import Any

import regex

from camelish.interpreter.errors import LimitExceeded
from camelish.interpreter.library.runtime import Runtime

_FLAGS = int(regex.I | regex.M | regex.S | regex.X | regex.A | regex.U)
_MAX_PATTERN_LENGTH = 20_000  # characters in a pattern, once its counted repeats are written out
_FIRST_BATCH_SIZE = 16  # matches that `finditer` looks for at first
_SEARCH_SECONDS = 0.5  # for one search, plus a second for each million characters
_TOKENS = re.compile(r"\\.|\[\^?\]?(?:\\.|[^\]\\])*\]|\{[\d\s]+(?=[,}])|.", re.S)


def _estimate_unrolled_length(pattern: str) -> int:
    """About how long the pattern is once the engine has unrolled each `{n}`."""
    groups, last = [0], 1
    for token in _TOKENS.findall(pattern):
        if token == "(":
            groups.append(0)
        elif token == ")" and len(groups) > 1:
            last = groups.pop()
            groups[-1] += last
        elif token[0] == "{" and len(token) > 1:
            last *= max(1, int("".join(token[1:].split())[:12] or 1))
            groups[-1] += last
        else:
            groups[-1] += 1
            last = last if token.isspace() or token in "}?+" else 1
    return sum(groups)


def _compile_pattern(runtime: Runtime, pattern: Any, flags: int = 0) -> Any:
    if isinstance(pattern, regex.Pattern):
        return pattern
    if not isinstance(pattern, str) or flags & ~_FLAGS:
        raise TypeError("a pattern must be a string, and its flags ones that `re` has")
    runtime.charge_steps(len(pattern))
    return _compile_text(pattern, flags)


@lru_cache(maxsize=256, typed=True)
def _compile_text(pattern: str, flags: int) -> Any:
    if len(pattern) > _MAX_PATTERN_LENGTH or (
        "{" in pattern and _estimate_unrolled_length(pattern) > _MAX_PATTERN_LENGTH
    ):
        raise LimitExceeded(
            f"the plan went past its limit on a regular expression's size ({_MAX_PATTERN_LENGTH:,})"
        )
    return regex.compile(pattern, flags | regex.V0)


def _run_method(
    runtime: Runtime,
    name: str,
    pattern: Any,
    text: Any,
    *args: Any,
    repl: Any = "",
    batch_size: int = _FIRST_BATCH_SIZE,
) -> Any:
    """Call a method of a compiled pattern. `repl` and `args` go before and after the text."""
    seconds = max(0.001, min(_SEARCH_SECONDS + len(text) / 1e6, runtime.deadline - perf_counter()))
    growth = len(repl) if isinstance(repl, str) else 0
    try:
        if (
            name in ("findall", "split", "sub", "subn")
            and len(text) ** 2 * (growth + 1) > runtime.limits.text
        ):
            size, copies = 0, 1 + (repl.count("\\") if growth else 0)
            for count, found in enumerate(pattern.finditer(text, timeout=seconds)):
                runtime.charge_items(1, count)
                runtime.check_text_length(
                    size := size + growth + copies * sum(end - start for start, end in found.regs)
                )
        # The engine's clock would count the time of a function that the plan gave for `repl`.
        if callable(repl):
            matches = _run_method(runtime, "finditer", pattern, text)
            match_count = max(args[0], 0) if args[0] else None
            return _substitute_matches(runtime, name, repl, text, list(islice(matches, match_count)))
        result = getattr(pattern, name)(*([repl] if name[:3] == "sub" else []), text, *args, timeout=seconds)
        if name == "finditer":
            result = list(islice(result, min(batch_size, runtime.limits.items + 1)))
            runtime.charge_items(len(result))
            return _iter_matches(
                result, batch_size, partial(_run_method, runtime, name, pattern, text, *args)
            )
        return result
    except TimeoutError:
        raise LimitExceeded("the plan went past its limit on a regular expression's time") from None


def _iter_matches(
    found: list[Any], batch_size: int, search_again: Callable[..., Iterator[Any]]
) -> Iterator[Any]:
    """The first matches, and then those of a longer search. A paused one would count the plan's time."""
    yield from found
    if len(found) == batch_size:
        yield from islice(search_again(batch_size=batch_size * 16), batch_size, None)


def _substitute_matches(
    runtime: Runtime, name: str, repl: Callable[[Any], Any], text: str, matches: list[Any]
) -> Any:
    pieces, start, size = [], 0, 0
    for found in matches:
        pieces += [text[start : found.start()], repl(found) or ""]
        runtime.check_text_length(size := size + len(pieces[-1]))
        start = found.end()
    result = "".join([*pieces, text[start:]])
    return result if name == "sub" else (result, len(matches))


def _search_pattern(name: str, runtime: Runtime, /, pattern: Any, string: str, flags: int = 0) -> Any:
    return _run_method(runtime, name, _compile_pattern(runtime, pattern, flags), string)


def _search_from(
    name: str, runtime: Runtime, pattern: Any, /, string: str, pos: int = 0, endpos: Any = None
) -> Any:
    return _run_method(runtime, name, pattern, string, pos, endpos)


def _split_text(runtime: Runtime, /, pattern: Any, string: str, maxsplit: int = 0, flags: int = 0) -> Any:
    return _run_method(runtime, "split", _compile_pattern(runtime, pattern, flags), string, maxsplit)


def _substitute_pattern(
    name: str, runtime: Runtime, /, pattern: Any, repl: Any, string: str, count: int = 0, flags: int = 0
) -> Any:
    return _run_method(runtime, name, _compile_pattern(runtime, pattern, flags), string, count, repl=repl)


PATTERN_FUNCTIONS: dict[Any, Callable[..., Any]] = {}
"""The replacement for each function of `regex`. It takes the runtime first."""
PATTERN_FUNCTIONS[regex.compile] = _compile_pattern
PATTERN_FUNCTIONS[regex.escape] = lambda runtime, pattern: re.escape(pattern)
PATTERN_FUNCTIONS[regex.split] = PATTERN_FUNCTIONS[regex.Pattern.split] = _split_text
for _name in ("search", "match", "fullmatch", "findall", "finditer"):
    PATTERN_FUNCTIONS[getattr(regex, _name)] = partial(_search_pattern, _name)
    PATTERN_FUNCTIONS[getattr(regex.Pattern, _name)] = partial(_search_from, _name)
for _name in ("sub", "subn"):
    PATTERN_FUNCTIONS[getattr(regex, _name)] = PATTERN_FUNCTIONS[getattr(regex.Pattern, _name)] = partial(
        _substitute_pattern, _name
    )
