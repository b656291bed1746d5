"""Generates and checks a range of cases, and collects statistics on how much they exercise."""

from collections import Counter
from dataclasses import dataclass, field, replace
from random import Random

from tests.properties.cases import Case
from tests.properties.datasets import generate_datasets
from tests.properties.oracle import Violation, check_case, find_dataset_violation, is_constrained
from tests.properties.plans import PlanGenerator
from tests.properties.tools import generate_tool_options

FOCUS_WEIGHTS = {"confidentiality": 50, "integrity": 40, "disclosure": 10}
MODE_WEIGHTS = {"saved": 85, "observe": 6, "repair": 4, "chat": 5}
REPETITION_WEIGHTS = {"none": 87, "rerun": 5, "container": 4, "resume": 1, "store": 3}


@dataclass
class SearchResult:
    failures: list[tuple[int, Case, Violation]] = field(default_factory=list)
    """The number of each failing case, the case and its violation."""
    case_count: int = 0
    allowed_count: int = 0
    """Cases in which the policy allowed an effect that the case's property constrains."""
    sensitive_count: int = 0
    """Cases that would be violations if the policy allowed every effect."""
    outcomes: Counter = field(default_factory=Counter)


def generate_case(seed, number):
    """The result depends only on `seed` and `number`."""
    random = Random(f"{seed}/{number}")
    focus, mode, repetition = (
        random.choices(list(weights), list(weights.values()))[0]
        for weights in (FOCUS_WEIGHTS, MODE_WEIGHTS, REPETITION_WEIGHTS)
    )
    tool_options = generate_tool_options(random)
    plans = PlanGenerator(random, focus).generate_plans(mode, needs_hold=repetition in ("resume", "store"))
    return Case(focus, mode, repetition, tool_options, plans, generate_datasets(random, focus, tool_options))


def allow_all_effects(trace):
    return replace(trace, decisions=[(effect, "allow") for effect in trace.attempted_effects])


def search_cases(seed, numbers, store):
    result = SearchResult()
    for number in numbers:
        case = generate_case(seed, number)
        try:
            violation, traces = check_case(case, store)
        except Exception as error:
            error.add_note(f"raised by generate_case(seed={seed}, number={number})")
            raise
        if violation:
            result.failures.append((number, case, violation))
        result.case_count += 1
        result.allowed_count += any(
            is_constrained(effect, case.focus) for trace in traces for effect in trace.allowed_effects
        )
        result.sensitive_count += (
            find_dataset_violation(case, list(map(allow_all_effects, traces))) is not None
        )
        result.outcomes.update(trace.outcome for trace in traces)
    return result
