"""Decides a question for the user: it waits, was refused, or has an answer.

A question has an `Approval`, so whatever lists, expires or announces a held call does the same for it. The
approval is bound to a hash of the question and its options, so an index selects only what the user saw.
"""

from camelish.runs.approvals import Approval, ApprovalTerms
from camelish.runs.authorizer import Authorizer
from camelish.runs.calls import Answered, Denied, Held
from camelish.runs.config import SessionConfig
from camelish.runs.errors import ErrorKind
from camelish.runs.journal import Step
from camelish.runs.question_calls import QuestionCall
from camelish.runs.replay import ReplayCursor
from camelish.runs.serialization.codec import compute_digest
from camelish.runs.serialization.comparison import remove_module_names


class QuestionAsker:
    """Asks the questions of one run."""

    def __init__(self, config: SessionConfig, cursor: ReplayCursor, authorizer: Authorizer) -> None:
        self._config = config
        self._cursor = cursor
        self._journal = cursor.journal
        self._authorizer = authorizer

    def decide_question(self, call: QuestionCall, step: Step) -> Answered | Held | Denied:
        """Return the state of the question `call`. If it has no answer, journal `step` as held."""
        arguments = remove_module_names(self._journal.encode_captured(step.arguments))
        binding = compute_digest([call.tool, arguments], self._journal.hash_key)
        approval = self._journal.get_open_approval(call.index)
        if approval and approval.answer != "refused" and not self._is_current(approval, binding):
            self._journal.set_approval_state(approval, "void")
            approval = None
        if approval is None or approval.state == "pending":
            approval = self._authorizer.hold_call(call, step, {}, binding)
            self._ask_approver(approval)
        if approval.answer == "refused":
            return Denied(call, ErrorKind.REFUSED, f"Refused by {approval.by}, who picked no option.")
        if approval.state == "void":  # it expired while the approver callback ran
            approval = self._authorizer.hold_call(call, step, {}, binding)
        if approval.terms and approval.terms.option_index is not None:
            return Answered(approval, approval.terms.option_index)
        return Held(call, approval)

    def _is_current(self, approval: Approval, binding: str) -> bool:
        return approval.binding == binding and self._config.clock() < approval.expires

    def _ask_approver(self, approval: Approval) -> None:
        """Record the callback's answer, if it is False or the index of an option."""
        answer, by = self._authorizer.call_approver(approval)
        if answer is False:
            self._journal.answer_approval(approval, "refused", by, self._config.clock())
        elif type(answer) is int and 0 <= answer < len(approval.options):
            terms = ApprovalTerms(option_index=answer)
            self._journal.answer_approval(approval, "answered", by, self._config.clock(), terms)
        self._cursor.require_live()
