"""`check` and `run --plan` print a plan's warnings."""

import pytest

pytestmark = pytest.mark.slow

PLAN = "try:\n    for mail in list_mail():\n        reply(mail.id, 'Hi')\nexcept OSError:\n    pass\n"


def test_warning_is_printed_and_is_not_a_fault(cli, home, inbox):
    (home / "reply.plan").write_text(PLAN)
    report = cli("check", "reply.plan", "--json").json
    [warning] = report["warnings"]
    assert (report["ok"], warning["line"]) == (True, 1)
    assert warning["hint"] in cli("check", "reply.plan").stdout
    assert warning["hint"] in cli("run", "--plan", "reply.plan", "--mailbox", inbox).stderr
