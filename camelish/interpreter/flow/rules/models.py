"""The precise rules for the model helpers. Whoever could reach the model could have written its answer."""

from camelish.capabilities.taints import CLEAN, Taint, as_condition, join, mix, steer
from camelish.interpreter.flow.conservative import MODEL_ANSWER, Observation, compute_result
from camelish.interpreter.flow.inspection import get_deep_label, get_length_label
from camelish.interpreter.flow.rules.selectors import select_item, select_sublist
from camelish.interpreter.flow.selections import AnswerLabeller, label_selection
from camelish.interpreter.flow.state import Flow
from camelish.interpreter.flow.streams import collect_items, read_item
from camelish.interpreter.flow.values import NONE, Labels, TrackedIterator, Value
from camelish.interpreter.library.helpers import choose_indices
from camelish.interpreter.library.operation import Operation

_TEXT: Value = (str, CLEAN)
_FALSE: Value = (False, CLEAN)
_CHOOSE_INDICES = Operation("choose", choose_indices, takes_runtime=True)


def ask_about_data(
    operation: Operation,
    flow: Flow,
    /,
    instruction: Value,
    data: Value = ("", CLEAN),
    *args: Value,
    **named: Value,
) -> Value:
    """The rule for `extract` and `compose`. It is conservative, except for the constants of a schema."""
    if type(data[0]) is TrackedIterator:
        data = collect_items(flow, data), CLEAN
    observation = Observation(flow, [instruction, data, *args, *named.values()])
    observation.question_sources = [get_deep_label(flow, data).sources]
    answer, label = compute_result(flow, operation, (instruction, data, *args), named, observation)
    schema, schema_label = args[0] if args else named.get("schema", _TEXT)
    return answer, AnswerLabeller(flow, label, steer(schema_label, label)).label_answer(answer, schema)


def ask_about_each(
    operation: Operation,
    flow: Flow,
    /,
    instruction: Value,
    items: Value,
    schema: Value = _TEXT,
    default: Value = NONE,
    tolerate: Value = _FALSE,
) -> Value | None:
    """The rule for `extract_each`."""
    collected = collect_items(flow, items)
    if len(collected) > flow.limits.model_calls:
        raise flow.build_limit_error("model_calls")
    source = flow.get_labels(collected)
    cells = [read_item(collected, source, index, CLEAN) for index in range(len(collected))]
    data_labels = [get_deep_label(flow, (raw, steer(taint, presence))) for raw, taint, presence in cells]
    args = (instruction, (collected, CLEAN), schema, default, tolerate)
    observation = Observation(flow, args)
    observation.question_sources = [label.sources for label in data_labels]
    answers, label = compute_result(flow, operation, args, observation=observation)
    if observation.has_run_plan_code or type(default[0]) is TrackedIterator:
        return answers, label
    options: Taint = mix(join(instruction[1], schema[1]), MODEL_ANSWER)
    fallback = get_deep_label(flow, default)
    taints = []
    for answer, data_label, (_, _, presence) in zip(answers, data_labels, cells, strict=True):
        answer_label = mix(data_label, options)
        written = join(answer_label, steer(fallback, answer_label))
        selected = steer(join(schema[1], fallback), answer_label)
        taint = AnswerLabeller(flow, written, selected).label_answer(answer, schema[0], default[0])
        taints.append((taint, presence))
    answers.labels = labels = Labels(taints, flow.clock, source.order, has_fixed_kind=True)
    labels.absence, labels.alignment = source.absence, source.alignment
    return answers, CLEAN


def choose_items(flow: Flow, /, instruction: Value, items: Value, many: Value = _FALSE) -> Value | None:
    if type(many[0]) is not bool:
        return None
    candidates = collect_items(flow, items), CLEAN
    data_label = get_deep_label(flow, candidates, includes_absence=False)
    observation = Observation(flow, (), label=mix(mix(data_label, instruction[1]), many[1]))
    observation.question_sources = [data_label.sources]
    if not candidates[0]:
        observation.absorb_label(get_length_label(flow, candidates))
    observation.failure_label = flow.get_labels(candidates[0]).absence  # that none fits is an absence
    chosen, cause = compute_result(
        flow, _CHOOSE_INDICES, (instruction, candidates, many), observation=observation
    )
    if many[0]:
        sublist = select_sublist(flow, candidates, chosen, as_condition(cause))
        labels = flow.get_own_labels(sublist)
        labels.base = label_selection(labels.base, cause)
        return sublist, CLEAN
    raw, taint = select_item(flow, candidates, chosen, as_condition(cause))
    return raw, label_selection(taint, cause)
