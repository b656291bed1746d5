"""Validates an approver's answer and stores it. It takes effect when the run resumes."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from datetime import timedelta
from decimal import Decimal
from typing import Any, Literal, TypedDict

from pydantic import ValidationError

from camelish.capabilities.errors import did_you_mean
from camelish.capabilities.policy.budgets import Quantity
from camelish.capabilities.policy.call import Call
from camelish.capabilities.policy.explanations import describe_causes, explain_decision
from camelish.capabilities.text import escape_invisible_characters
from camelish.runs import remembered
from camelish.runs.approvals import AcceptedCall, Answer, Approval, ApprovalTerms
from camelish.runs.context import RunContext
from camelish.runs.errors import ApprovalConflict, EditDenied, ErrorKind, InvalidArgument
from camelish.runs.identifiers import generate_id, validate_identifier
from camelish.runs.journal import Journal
from camelish.runs.preview import Review, build_review, evaluate_held_call
from camelish.runs.result import Run
from camelish.runs.runner import Runner
from camelish.runs.serialization.codec import contains_opaque_value, dump_json, encode_value
from camelish.runs.written_destinations import list_exact_destinations, list_written_arguments

EffectOutcome = Literal["happened", "retry"]


class ApprovalOptions(TypedDict, total=False):
    """The keyword arguments of `Agent.approve`, which documents them."""

    outcome: EffectOutcome | None
    arguments: Mapping[str, Any] | None
    remember: bool | timedelta
    accept: str | None
    exclude: Collection[int]
    budgets: Mapping[str, int | float | Decimal] | None


class AnswerRecorder:
    """An invalid answer raises, and leaves its approval pending."""

    def __init__(self, runner: Runner) -> None:
        self._runner = runner
        self._store = runner.store
        self._clock = runner.config.clock

    def record_refusal(self, approval_id: str, by: str, skip: bool) -> Approval:
        _validate_names(approval_id, by)
        return self._store.answer_approval(approval_id, "skipped" if skip else "refused", by, self._clock())

    def record_approval(
        self, context: RunContext, approval_id: str, by: str, options: ApprovalOptions
    ) -> Approval:
        _validate_names(approval_id, by)
        if unknown := options.keys() - ApprovalOptions.__optional_keys__:
            raise TypeError(f"approve() got an unexpected keyword argument {min(unknown)!r}")
        answer, terms = _get_answer(options.get("outcome")), None
        if any(value not in (None, False, (), [], {}) for key, value in options.items() if key != "outcome"):
            journal, approval = self._read_pending_approval(approval_id, by)
            terms = self._build_terms(context, journal, approval, by, options)
        return self._store.answer_approval(approval_id, answer, by, self._clock(), terms)

    def record_option(self, approval_id: str, by: str, index: int) -> Approval:
        """Store `index` as the answer to a question. Raise `InvalidArgument` if no option has that index."""
        _validate_names(approval_id, by)
        journal, _ = self._read_pending_approval(approval_id, by, "answered")
        option_count = len(journal.encode_captured(journal.steps[-1].arguments)["options"])
        if type(index) is not int or not 0 <= index < option_count:
            raise InvalidArgument(f"`index` must be an integer from 0 to {option_count - 1}, not {index!r}")
        terms = ApprovalTerms(option_index=index)
        return self._store.answer_approval(approval_id, "answered", by, self._clock(), terms)

    def review_approval(self, context: RunContext, approval_id: str, by: str) -> Review:
        _validate_names(approval_id, by)
        journal, _ = self._read_pending_approval(approval_id, by)
        if journal.outcome.status == "running":  # a prompt at a terminal can hold the lock indefinitely
            raise ApprovalConflict(f"run {journal.id} is in progress", "review it when it waits")
        with self._store.open_run(journal.id) as journal:
            return build_review(self._runner, context, journal, _find_pending(journal, approval_id), by)

    def _read_pending_approval(
        self, approval_id: str, reader: str, answer: Answer = "approved"
    ) -> tuple[Journal, Approval]:
        journal = self._store.read_journal(self._store.get_approval(approval_id).run_id, reader)
        return journal, _find_pending(journal, approval_id, answer)

    def _build_terms(
        self, context: RunContext, journal: Journal, approval: Approval, by: str, options: ApprovalOptions
    ) -> ApprovalTerms:
        terms = ApprovalTerms(
            accepted_calls=_select_accepted_calls(journal, approval, options),
            budgets=self._validate_budgets(journal, approval, options.get("budgets") or {}),
        )
        duration = _validate_duration(approval, options.get("remember", False))
        if not (options.get("arguments") or duration):
            return terms
        run = evaluate_held_call(self._runner, context, journal)
        call = _get_held_call(run, approval)
        is_unchanged = run.pending is not None and run.pending.id == approval.id
        written_arguments = list_written_arguments(call)
        if edits := _validate_edits(call, options.get("arguments") or {}):
            terms = replace(terms, arguments=journal.capture_value(edits), edited_arguments=tuple(edits))
            run = evaluate_held_call(self._runner, context, journal, (approval.id, terms))
            shown_call, call = call, _get_held_call(run, approval, is_edited=True)
            # Without a binding, the run asks again about the edited call.
            is_unchanged &= _is_same_value(shown_call.arguments | edits, call.arguments)
            if is_unchanged and run.pending and not _has_unseen_hold(call, shown_call, edits):
                terms = replace(terms, binding=run.pending.binding)
        if duration and is_unchanged:
            entries = self._build_remembered(approval, by, duration, call, written_arguments)
            terms = replace(terms, remembered=entries)
        return terms

    def _build_remembered(
        self, approval: Approval, by: str, duration: timedelta, call: Call, argument_names: list[str]
    ) -> tuple[remembered.RememberedDestination, ...]:
        destinations, now = list_exact_destinations(call, argument_names), self._clock()
        if not destinations:
            raise InvalidArgument(f"approval {approval.id} has no destination that can be remembered")
        scope = approval.tool, approval.user, approval.tenant
        return tuple(
            remembered.RememberedDestination(
                generate_id(), *scope, each, by, approval.id, now, now + duration
            )
            for each in destinations
        )

    def _validate_budgets(
        self, journal: Journal, approval: Approval, budgets: Mapping[str, Any]
    ) -> dict[str, Quantity]:
        raised: dict[str, Quantity] = {}
        for earlier in journal.approvals:
            raised |= earlier.terms.budgets if earlier.terms and earlier.answer == "approved" else {}
        limits, validated = self._runner.config.policy.compute_raised_budgets(raised), dict[str, Quantity]()
        for key, value in budgets.items():
            if key not in approval.spent_budgets or key not in limits:
                spent = ", ".join(f"`{each}`" for each in approval.spent_budgets) or "none"
                message = f"approval {approval.id} is not held by a budget {key!r}"
                raise InvalidArgument(message, f"its spent budgets are: {spent}")
            limit = Decimal(str(value)) if type(value) in (int, float, Decimal) else Decimal("NaN")
            if not limit.is_finite() or limit <= limits[key]:
                raise InvalidArgument(f"the budget `{key}` must be a finite number above {limits[key]}")
            validated[key] = int(limit) if limit == int(limit) else limit
        return validated


def _validate_names(approval_id: str, by: str) -> None:
    if not isinstance(approval_id, str):
        raise InvalidArgument("an approval is named by its id", "pass run.pending.id")
    validate_identifier("approver", by or "")


def _get_answer(outcome: EffectOutcome | None) -> Answer:
    if outcome not in (None, "happened", "retry"):
        raise InvalidArgument(f"unknown outcome {outcome!r}", "use `happened` or `retry`")
    return outcome or "approved"


def _find_pending(journal: Journal, approval_id: str, answer: Answer = "approved") -> Approval:
    """Return the approval. Raise `ApprovalConflict` if it is answered, in doubt, or rejects `answer`."""
    approval = next(each for each in reversed(journal.approvals) if each.id == approval_id)
    approval.require_pending()
    if approval.in_doubt:
        raise ApprovalConflict(
            f"approval {approval_id} is about an unknown outcome",
            "answer it with only the outcome `happened` or `retry`",
        )
    approval.validate_answer(answer)
    return approval


def _get_held_call(run: Run, approval: Approval, is_edited: bool = False) -> Call:
    """Return the call of `approval` from the result of `evaluate_held_call`."""
    if is_edited and run.error_kind is ErrorKind.POLICY:
        raise EditDenied(f"the edit is refused: {describe_causes(run.calls[-1], 'would be denied')}")
    if run.error or not run.calls or run.calls[-1].index != approval.index:
        error_class = InvalidArgument if is_edited else ApprovalConflict
        raise error_class(
            f"approval {approval.id}: its call cannot be made: {run.error or 'the run has ended'}"
        )
    return run.calls[-1]


def _validate_edits(call: Call, arguments: Mapping[str, Any]) -> dict[str, Any]:
    """Return the validated `arguments` that differ from the call's. An equal one keeps its label."""
    if not isinstance(arguments, Mapping):
        raise InvalidArgument("`arguments` must map the names of arguments to their new values")
    for name in arguments.keys() - call.arguments.keys():
        message = f"`{call.tool}` has no argument `{escape_invisible_characters(str(name))}`"
        hint = did_you_mean(str(name), call.arguments) or f"it has: {', '.join(call.arguments) or 'none'}"
        raise InvalidArgument(message, hint)
    try:
        validated = call.roles.tool.validate(call.arguments | dict(arguments))
        edits = {
            name: validated[name]
            for name in arguments
            if not _is_same_value(validated[name], call.arguments[name])
        }
    except ValidationError as error:
        problems = "; ".join(f"`{each['loc'][0]}`: {each['msg']}" for each in error.errors()[:5])
        raise InvalidArgument(f"the edit does not fit `{call.tool}`: {problems}") from None
    except RecursionError:
        raise InvalidArgument("an edited value is nested too deeply") from None
    if contains_opaque_value(encode_value(edits)):
        raise InvalidArgument("an edited value must be data: text, numbers, collections or records")
    return edits


def _has_unseen_hold(edited_call: Call, shown_call: Call, edited_names: Collection[str]) -> bool:
    """Return whether a rule that the approver was not shown holds a part that they did not edit."""
    return any(
        cause.rule not in shown_call.rules and any(name not in edited_names for name in cause.arguments)
        for cause in explain_decision(edited_call).causes
    )


def _is_same_value(first: Any, second: Any) -> bool:
    return dump_json(encode_value(first)) == dump_json(encode_value(second))


def _validate_duration(approval: Approval, remember: bool | timedelta | None) -> timedelta | None:
    if remember is False or remember is None:
        return None
    duration = remembered.DEFAULT_DURATION if remember is True else remember
    if not (isinstance(duration, timedelta) and timedelta(0) < duration <= remembered.MAX_DURATION):
        limit = remembered.MAX_DURATION.days
        raise InvalidArgument(f"`remember` must be True, or a positive timedelta of at most {limit} days")
    if not approval.is_rememberable:
        raise InvalidArgument(
            f"approval {approval.id} is not held because of who wrote its destination",
            "remembering lifts only `written-address` and `written-target`, so approve it without",
        )
    return duration


def _select_accepted_calls(
    journal: Journal, approval: Approval, options: ApprovalOptions
) -> tuple[AcceptedCall, ...]:
    review_id, excluded = options.get("accept"), set(options.get("exclude") or ())
    if review_id is None and not excluded:
        return ()
    review = journal.reviews.get(review_id) if isinstance(review_id, str) else None
    if review is None or review.approval_id != approval.id:
        raise InvalidArgument(f"`accept` must be the id of a review of approval {approval.id}")
    if unknown := excluded - {call.index for call in review.calls}:
        raise InvalidArgument(f"the review has no held call with the index {unknown.pop()!r}")
    return tuple(call for call in review.calls if call.index not in excluded)
