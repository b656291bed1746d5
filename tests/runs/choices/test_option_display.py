"""A pick removes the label of what selected a trusted record, so the user must see that whole record."""

import pytest

from tests.support.choice_tools import ChoiceTools

RECORDS = """
first = {"accounts": ["unused"] * 10 + ["DE11"]}
second = {"accounts": ["unused"] * 10 + ["DE22"]}
"""


@pytest.mark.parametrize(("page_text", "expected_account"), [("DE89", "DE11"), ("other", "DE22")])
def test_trusted_record_that_untrusted_text_selected_is_displayed_in_full(page_text, expected_account):
    options = f"[first] if read_page() == {page_text!r} else [second]"
    plan = f'{RECORDS}pay(ask_user("Which?", {options})["accounts"][10], 5)'
    assert expected_account in ChoiceTools().run_plan(plan).pending.words


def test_trusted_record_in_a_trusted_list_is_abridged():
    run = ChoiceTools().run_plan(f'{RECORDS}ask_user("Which?", [first, second])')
    assert "DE11" not in run.pending.words
