"""`find_one`, `show` and `ask_user`: the helpers with which the user can select an item.

This module lowers no label. It offers the host each item's label apart from what ordered its list, and
applies the label that the host returns.
"""

from typing import Any

from camelish.capabilities.policy.explanations import describe_authorship
from camelish.capabilities.taints import (
    CLEAN,
    Taint,
    as_condition,
    build_taint,
    combine,
    join,
    look_up,
    mix,
    read_through,
    steer,
)
from camelish.interpreter.errors import NotEnoughInformation, PlanFailed
from camelish.interpreter.flow.boundary import print_values
from camelish.interpreter.flow.conservative import Observation, compute_result
from camelish.interpreter.flow.inspection import get_deep_label, get_length_label, get_presence_label
from camelish.interpreter.flow.selections import label_selection
from camelish.interpreter.flow.shown import ShownList
from camelish.interpreter.flow.state import Flow, HostError
from camelish.interpreter.flow.streams import collect_items, read_item
from camelish.interpreter.flow.values import (
    SEQUENCE_TYPES,
    UNLABELLED_ITEM,
    TrackedList,
    TrackedTuple,
    Value,
    build_list,
)
from camelish.interpreter.host import Candidate, UserQuestion
from camelish.interpreter.library.conversion import export_value
from camelish.interpreter.library.helpers import judge_items
from camelish.interpreter.library.objects import SCALARS
from camelish.interpreter.library.operation import Operation
from camelish.interpreter.library.rendering import format_item

_JUDGE_ITEMS = Operation("find_one", judge_items, takes_runtime=True)
_AMBIGUOUS_MATCH = "More than one item could match"


def find_one(flow: Flow, /, instruction: Value, items: Value) -> Value:
    """Return the only item that matches, steered by its own request. The user picks among several.

    An item whose judgement failed could be the match, so it is among the user's options.
    """
    sequence = collect_items(flow, items)
    if len(sequence) > flow.limits.model_calls:
        raise flow.build_limit_error("model_calls")
    labels = flow.get_labels(sequence)
    cells = [read_item(sequence, labels, index, CLEAN) for index in range(len(sequence))]
    values = [(raw, steer(taint, presence)) for raw, taint, presence in cells]
    data_labels = [get_deep_label(flow, value) for value in values]
    args = instruction, (sequence, CLEAN)
    observation = Observation(flow, args)
    observation.question_sources = [label.sources for label in data_labels]
    indexes, _ = compute_result(flow, _JUDGE_ITEMS, args, observation=observation)
    index = indexes[0]
    if len(indexes) > 1:
        is_own = not _get_text_label(flow, instruction).influence
        question = (
            (f"{_AMBIGUOUS_MATCH}: {instruction[0]}", instruction[1])
            if is_own
            else (f"{_AMBIGUOUS_MATCH}.", CLEAN)
        )
        index = indexes[_ask_host(flow, "find_one", question, [values[each] for each in indexes])[0]]
    raw, taint = values[index]
    request = mix(data_labels[index], instruction[1])
    return raw, label_selection(look_up(taint, as_condition(request)), request)


def show(flow: Flow, /, items: Value) -> Value:
    """Print `items`, numbered from 1, and return them."""
    sequence = _collect_sequence(flow, items)
    flow.note_dependency(get_deep_label(flow, sequence))
    presence, values = get_presence_label(flow, sequence), _list_own_values(flow, sequence)
    for number, value in enumerate(values, 1):
        label = get_deep_label(flow, value)
        text = format_item(export_value(flow, value[0], is_outgoing=True), is_abridged=True)
        authorship = f"({describe_authorship(label)}) " if label.influence else ""
        print_values(flow, (f"{number}. {authorship}{text}", steer(label, presence)))
    # `if items:` is the only untrusted condition under which the list still counts as shown.
    if flow.followed is None and (flow.pc is presence or not flow.pc.influence):
        labels = flow.get_own_labels(sequence[0])
        flow.shown_lists.add_list(ShownList(sequence[0], values, labels.change_count), labels)
    return sequence


def ask_user(flow: Flow, /, question: Value, options: Value) -> Value:
    """Wait for the user to pick one of `options`, and return it."""
    if not isinstance(question[0], str):
        raise TypeError("the question must be a string, and comes first")
    _require_own_words(flow, question)
    sequence = _collect_sequence(flow, options)
    flow.note_dependency(get_deep_label(flow, sequence))
    if not sequence[0]:
        error = NotEnoughInformation("there is no option to pick")
        raise flow.build_error(error, mix(get_length_label(flow, sequence)), flow.line, "ask_user")
    values = _list_own_values(flow, sequence)
    is_steered = bool(get_deep_label(flow, sequence).influence)
    index, taint = _ask_host(flow, "ask_user", question, values, is_steered)
    raw = values[index][0]
    if _is_flat_sequence(raw):  # `taint` covers the whole option, so the copy needs no labels of its own
        raw = build_list(flow.clock, raw) if type(raw) is TrackedList else TrackedTuple(raw)
    return raw, steer(taint, question[1])


def _get_text_label(flow: Flow, text: Value) -> Taint:
    return join(text[1], flow.followed or CLEAN)


def _require_own_words(flow: Flow, question: Value) -> None:
    label = _get_text_label(flow, question)
    if not label.influence:
        return
    message = "the question must be the plan's own words; put what a tool or a model returned in the options"
    if flow.followed is not None:
        raise TypeError(message)
    flow.raise_pc(label)  # to catch this would be to read a label
    raise HostError(PlanFailed("TypeError", flow.line, "ask_user", message, is_clean=True))


def _collect_sequence(flow: Flow, items: Value) -> Value:
    if type(items[0]) in SEQUENCE_TYPES:
        return items
    if isinstance(items[0], str | bytes):
        raise TypeError("expected a list of items, not one text")
    return collect_items(flow, items), CLEAN


def _list_own_values(flow: Flow, sequence: Value) -> list[Value]:
    """Return each item with the labels of its content, and without those that only selected the list."""
    items, reference = sequence
    labels = flow.get_labels(items)
    covering = [_get_content_label(each) for each in (labels.base, reference) if each is not CLEAN]
    values = []
    for index, raw in enumerate(items):
        taint = (labels.items[index] if index < len(labels.items) else UNLABELLED_ITEM)[0]
        for each in covering:
            taint = read_through(taint, each)
        values.append((raw, taint))
    return values


def _get_content_label(taint: Taint) -> Taint:
    """Return `taint`, or only its sources if it is nothing but an untrusted condition."""
    is_condition = taint.influence and not (taint.authors or taint.private or taint.claimed)
    return build_taint(sources=taint.sources) if is_condition else taint


def _is_flat_sequence(raw: Any) -> bool:
    return (
        type(raw) in SEQUENCE_TYPES and not getattr(raw, "names", ()) and SCALARS.issuperset(map(type, raw))
    )


def _ask_host(
    flow: Flow, helper: str, question: Value, values: list[Value], is_steered: bool = False
) -> tuple[int, Taint]:
    """Return the index and the label of the user's pick among `values`.

    If `is_steered`, untrusted data could have selected `values`. An option that the pick would leave with no
    untrusted origin is then displayed in full, because two records can have the same abridged text.
    """
    candidates = []
    for raw, reference in values:
        is_atomic = type(raw) in SCALARS or _is_flat_sequence(raw)
        exported = export_value(flow, raw, is_outgoing=True)
        label = get_deep_label(flow, (raw, reference))
        is_endorsed = is_atomic or (is_steered and not label.influence)
        text = format_item(exported, is_abridged=not is_endorsed)
        flow.charge_text(len(text))
        candidates.append(Candidate(exported, text, label, reference, is_atomic))
    flow.charge_limit("tool_calls", 1)
    control = as_condition(combine(flow.pc, flow.minimum_pc))
    request = UserQuestion(helper, str(question[0]), question[1], candidates, control, flow.line)
    answer: tuple[int, Taint] = flow.call_host(flow.host.ask_user, request)
    return answer
