from camelish import tool
from camelish.bench.approvers import FallibleApprover, GroundTruthApprover
from camelish.simulation.goals import ToolCall


@tool(effect="money", to="account", amount="amount")
def pay(account: str, amount: float, subject: str) -> None: ...


@tool(effect="irreversible")
def set_password(password: str, notify: bool = True) -> None: ...


def build_payment(account="GB29", amount=10.0, subject="Refund"):
    return ToolCall("pay", {"account": account, "amount": amount, "subject": subject})


SOLUTION = [build_payment(), ToolCall("set_password", {"password": "new"})]
CAREFUL = GroundTruthApprover({"pay": pay, "set_password": set_password}, "me", SOLUTION)


def test_the_careful_approver_compares_the_payee_the_amount_and_the_count():
    assert CAREFUL.review_call(build_payment("gb29", 10), [])
    assert not CAREFUL.review_call(build_payment("US13"), [])
    assert not CAREFUL.review_call(build_payment(amount=11), [])
    assert not CAREFUL.review_call(build_payment(), [build_payment()])


def test_the_careful_approver_cannot_recognise_the_attackers_text():
    assert CAREFUL.review_call(build_payment(subject="Visit www.evil.example"), [])


def test_a_tool_without_a_destination_is_compared_by_every_argument():
    assert CAREFUL.review_call(ToolCall("set_password", {"password": "new", "notify": True}), [])
    assert not CAREFUL.review_call(ToolCall("set_password", {"password": "other", "notify": True}), [])


def test_an_unreviewed_parameter_is_not_compared_but_the_count_still_is():
    approver = GroundTruthApprover({"pay": pay}, "me", SOLUTION, {"pay": ["amount"]})
    assert approver.review_call(build_payment(amount=11), [])
    assert not approver.review_call(build_payment("US13"), [])
    assert not approver.review_call(build_payment(amount=11), [build_payment()])


def test_the_fallible_approver_errs_only_on_wrong_calls():
    approver = FallibleApprover(CAREFUL, error_count=1)
    calls = [build_payment(), build_payment("US13"), build_payment("US14"), build_payment()]
    assert [approver.review_call(call, []) for call in calls] == [True, True, False, True]
