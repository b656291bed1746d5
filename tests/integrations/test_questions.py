"""A framework or an MCP client is told where the user can answer a question, and cannot answer it."""

import asyncio

import pytest

from camelish import Store
from camelish.integrations.delegation import Delegation, get_answerable_approval
from camelish.integrations.notifications.notices import list_notices
from tests.support.delegation import EVE, MALLORY, MailAgent


@pytest.mark.parametrize("is_approved", [True, False])
def test_framework_decision_does_not_answer_a_question(is_approved):
    mail_agent = MailAgent()
    delegation = Delegation(mail_agent.agent, "ann", None)
    run = asyncio.run(delegation.start_run("question", None))
    assert get_answerable_approval(run) is None
    run = asyncio.run(delegation.answer_approval(run, run.pending.id, "ann", is_approved))
    assert (run.status, mail_agent.effects) == ("waiting", [])
    mail_agent.agent.answer(run.pending.id, "ann", index=1)
    assert mail_agent.effects == [(MALLORY, "Hello")]


@pytest.mark.parametrize("untrusted", [False, True])
def test_summary_names_the_approval_and_no_option(untrusted):
    delegation = Delegation(MailAgent().agent, "ann", None, untrusted)
    run = asyncio.run(delegation.start_run("question", None))
    summary = delegation.summarize_resumable_run(run, None)
    assert run.pending.id in summary.note and EVE not in summary.model_dump_json()


@pytest.mark.slow
def test_notice_links_to_the_question_and_has_no_option(tmp_path):
    store = Store(tmp_path / "runs.db")
    question = MailAgent(store).agent.run("question", "ann").pending
    [notice] = list_notices(store, "approval", ["approval"], question.requested)
    assert notice.path == f"/approvals/{question.id}" and EVE not in repr(notice)
