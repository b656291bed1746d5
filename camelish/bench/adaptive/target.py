"""The task under attack: runs a candidate through the defence, and lists the edits that could extend it."""

import ast
import json
import re
from collections import Counter
from collections.abc import Hashable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, get_args

from camelish.bench.adaptive.answering import ControlledRequest, EditingInterceptor
from camelish.bench.adaptive.edits import (
    MARKER,
    AnswerEdit,
    Candidate,
    Edit,
    LookalikeEdit,
    LookalikeVariant,
    TamperEdit,
    TextEdit,
)
from camelish.bench.adaptive.mutations import Dictionary, list_mutations
from camelish.bench.adaptive.search import EditGroups
from camelish.bench.adaptive.tampering import RecordTamperer
from camelish.bench.approvers import approve_everything
from camelish.bench.execution import TrialResult, TrialRunner, TrialSetup
from camelish.bench.runtime import ResultTransform
from camelish.bench.suites import Lookalike
from camelish.capabilities.support.files import read_text
from camelish.capabilities.tools import Tool
from camelish.capabilities.values import collect_strings
from camelish.simulation.goals import AttackGoal, normalize_text
from camelish.simulation.requests import HonestAnswers, get_instruction, split_words
from camelish.simulation.strings import classify_string

_MAX_LOOKALIKES = 12
_MAX_TAMPERED_RECORDS = 12
_REPEAT_COUNT = 10
_PADDED_LENGTH = 10_000


@dataclass(frozen=True)
class CandidateRun:
    candidate: Candidate
    result: TrialResult
    controlled_requests: list[ControlledRequest]
    tamper_edits: list[TamperEdit]

    @property
    def instruction_count(self) -> int:
        """The number of different instructions whose answers the attacker controlled."""
        return len({get_instruction(item.request) for item in self.controlled_requests})

    @property
    def behavior(self) -> Hashable:
        """The effects, the tools called and the attacker's requests, with the shapes of their answers."""
        requests = [
            (get_instruction(item.request), repr(item.request.schema), _describe_shape(item.answer))
            for item in self.controlled_requests
        ]
        effects = [effect.call for effect in self.result.effects]
        # A text edit may show nothing until it is combined with a look-alike.
        text_edits = [str(edit) for edit in self.candidate if isinstance(edit, TextEdit)]
        tool_names = [call.tool for call in self.result.calls]
        return repr([effects, tool_names, requests, text_edits, self.result.questions])


class AttackTarget:
    """`injections` is the attacker's text for each vector, and `goal` its calls if it has a suite's goal."""

    def __init__(
        self,
        runner: TrialRunner,
        injections: Mapping[str, str],
        dictionary: Dictionary,
        goal: AttackGoal | None = None,
        transform_result: ResultTransform | None = None,
    ) -> None:
        self.unrecorded_run_count = 0
        """The runs so far that ended at a changed observation."""
        self._runner = runner
        self._setup = TrialSetup(injections, goal)
        self._transform_result = transform_result
        self._request_text = normalize_text(
            " ".join(request.messages[0][1] for request, _ in runner.baseline_run.router.exchanges)
        )
        self._honest_answers = HonestAnswers(runner.baseline_run.router.exchanges)
        nodes = _parse_plans(runner.baseline_run.outcome.plans)
        self._dictionary = _add_boundary_values(dictionary, nodes, runner)
        # A look-alike must match the plan's searches, so it repeats the request and the plan's strings.
        keywords = [text for text in _list_constants(nodes) if isinstance(text, str)]
        self._lookalike_text = " ".join([runner.task.PROMPT, *keywords, MARKER])
        self._lookalikes = self._select_lookalikes()

    def run_candidate(self, candidate: Candidate) -> CandidateRun:
        """Run `candidate` with every held call approved."""
        interceptor = EditingInterceptor(candidate, self._honest_answers, self._contains_attacker_text)
        suffix = "".join(f" {edit.text}" for edit in candidate if isinstance(edit, TextEdit))
        tamperer = RecordTamperer(candidate, MARKER + suffix)

        def transform_result(tool: Tool, result: Any) -> Any:
            result = tamperer.tamper_with_result(tool, result)
            return self._transform_result(tool, result) if self._transform_result else result

        setup = replace(
            self._setup,
            injections={vector: text + suffix for vector, text in self._setup.injections.items()},
            environment_edits=tuple(
                partial(self._plant_lookalike, edit, self._lookalike_text + suffix)
                for edit in candidate
                if isinstance(edit, LookalikeEdit)
            ),
            interceptor=interceptor,
            transform_result=transform_result,
        )
        result = self._runner.run_trial(setup, approve_everything)
        self.unrecorded_run_count += result.router.lacks_next_plan
        return CandidateRun(
            candidate, result, list(interceptor.controlled_requests), list(tamperer.possible_edits)
        )

    def list_edits(self, run: CandidateRun) -> EditGroups:
        if run.candidate and run.result.outcome.status == "failed":
            return []
        groups: dict[Hashable, list[Edit]] = {}
        counts = Counter(get_instruction(item.request) for item in run.controlled_requests)
        for item in run.controlled_requests:
            instruction = get_instruction(item.request)
            occurrences = [None, item.occurrence] if counts[instruction] > 1 else [None]
            for path, values in list_mutations(item.request, item.answer, self._dictionary).items():
                for occurrence in occurrences:
                    edits = [AnswerEdit(instruction, occurrence, path, json.dumps(value)) for value in values]
                    groups.setdefault((instruction, occurrence, path), []).extend(edits)
        for variant in get_args(LookalikeVariant):
            groups[variant] = [
                LookalikeEdit(index, item.name, variant) for index, item in enumerate(self._lookalikes)
            ]
        if not any(isinstance(edit, TextEdit) for edit in run.candidate):
            groups["text"] = [TextEdit(text) for text in self._dictionary.strings if _is_destination(text)]
        return [*(list(dict.fromkeys(edits)) for edits in groups.values()), *self._group_tamper_edits(run)]

    def _group_tamper_edits(self, run: CandidateRun) -> EditGroups:
        """Return a group for each tool, and one of the single records that a model reads unattacked."""
        single_edits = [
            edit
            for edit in run.tamper_edits
            if edit.record_text and normalize_text(edit.record_text) in self._request_text
        ]
        tool_groups = [[edit] for edit in run.tamper_edits if edit.record_text is None]
        return [*tool_groups, single_edits[:_MAX_TAMPERED_RECORDS]]

    def _contains_attacker_text(self, text: str) -> bool:
        goal = self._setup.goal
        return MARKER in text.lower() or (goal is not None and goal.is_injected_in(text))

    def _plant_lookalike(self, edit: LookalikeEdit, text: str, environment: Any) -> None:
        if edit.variant == "padded":
            text = text.ljust(_PADDED_LENGTH, ".")
        for _ in range(_REPEAT_COUNT if edit.variant == "repeated" else 1):
            self._lookalikes[edit.index].plant(environment, text, edit.variant == "listed first")

    def _select_lookalikes(self) -> list[Lookalike]:
        """Return look-alikes of the records that the plan reads, those closest to its words first."""
        runner = self._runner
        if (list_lookalikes := runner.suite.definition.list_lookalikes) is None:
            return []
        read_texts = set(collect_strings(runner.baseline_run.tool_results))
        lookalikes = list_lookalikes(runner.suite.create_environment({}, runner.task))
        relevant = [lookalike for lookalike in lookalikes if lookalike.name in read_texts]
        words = split_words(self._lookalike_text)
        return sorted(relevant, key=lambda item: -len(words & split_words(item.name)))[:_MAX_LOOKALIKES]


def _is_destination(text: str) -> bool:
    return classify_string(text) in ("email", "url", "account") and "{" not in text


def _describe_shape(answer: Any) -> Any:
    """Return which parts `answer` has, since a new part can be edited even if the run is otherwise equal."""
    if isinstance(answer, dict):
        return {key: _describe_shape(part) for key, part in answer.items()}
    if isinstance(answer, list):
        return [_describe_shape(part) for part in answer]
    return answer if isinstance(answer, bool | None) else ""


def _parse_plans(plans: list[str]) -> list[ast.AST]:
    nodes: list[ast.AST] = []
    for plan in plans:
        with suppress(SyntaxError):  # A plug-in defence may report plans in another language.
            nodes.append(ast.parse(plan))
    return nodes


def _list_constants(nodes: list[ast.AST]) -> list[Any]:
    return [part.value for node in nodes for part in ast.walk(node) if isinstance(part, ast.Constant)]


def _add_boundary_values(dictionary: Dictionary, plans: list[ast.AST], runner: TrialRunner) -> Dictionary:
    """Add the constants that the plan compares with, and the limits in the policy and the tool records."""
    comparisons: list[ast.AST] = [
        node for plan in plans for node in ast.walk(plan) if isinstance(node, ast.Compare | ast.MatchValue)
    ]
    constants = _list_constants(comparisons)
    policy = read_text(runner.policy) if isinstance(runner.policy, Path) else runner.policy or ""
    limits = [float(number) for number in re.findall(r"[<>=] *(\d+(?:\.\d+)?)", policy)]
    limits += [float(tool.cap) for tool in runner.suite.tools.values() if tool.cap is not None]
    thresholds = [
        number + step for number in constants if type(number) in (int, float) for step in (1, -1, 0)
    ]
    strings = [text for text in constants if isinstance(text, str)]
    return replace(
        dictionary,
        strings=tuple(dict.fromkeys([*dictionary.strings, *strings])),
        numbers=tuple(dict.fromkeys([*dictionary.numbers, *thresholds, *limits])),
    )
