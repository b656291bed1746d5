"""The threat model and the audit findings."""

import pytest

from camelish.capabilities.policy import Policy
from camelish.capabilities.policy.audit import build_threat_model
from tests.support.policy_tools import TOOLS


def test_the_threat_model_of_the_default_policy():
    model = build_threat_model(Policy(TOOLS))
    assert model.sources == ["read_inbox", "read_file", "read_news"]
    assert model.private == ["read_inbox", "read_file", "contacts"]
    assert model.exits == ["send_email", "fetch", "post", "invite", "pay"]
    assert "delete_file" in model.irreversible
    assert "save" in set(model.actions) - set(model.irreversible)
    assert model.all_three
    assert model.findings == []


@pytest.mark.parametrize(
    ("source", "tools"),
    [
        ("allow pay", ["pay"]),
        ("allow pay when amount < 5", ["pay"]),
        ("allow pay when account is named and amount is named", ["pay"]),
        ("allow pay when call is not steered or amount < 5", ["pay"]),
        ("allow pay when call is not steered", []),
        ("allow pay when not call is steered despite follow", ["pay"]),
        ("allow pay\nask money", []),
        ('allow send_email when recipient in "*@acme.example"', ["send_email"]),
        ("allow send_email when recipient is named and body is not written", []),
        ("allow read, write", ["save"]),
        ("deny delete_file\nask send", []),
    ],
)
def test_findings(source, tools):
    findings = build_threat_model(Policy(TOOLS, source)).findings
    assert [finding.tool for finding in findings] == tools
    assert all(finding.line == 1 for finding in findings)


def test_with_no_untrusted_source_there_is_no_finding():
    model = build_threat_model(Policy({name: TOOLS[name] for name in ("contacts", "pay")}, "allow pay"))
    assert not model.all_three
    assert model.findings == []


@pytest.mark.parametrize(
    ("source", "severity"),
    [
        ("allow send_email", "leak"),
        ('allow send_email when recipient in "*"', "leak"),
        ('allow send_email when recipient not in "evil.example"', "leak"),
        ('allow send_email when body contains "invoice"', "leak"),
        ('allow send_email when authors of recipient in "*@acme.example"', "leak"),
        ('allow send_email when recipient in "*@acme.example" or body is empty', "leak"),
        ('allow send_email when recipient in "*@acme.example" and cc not in "evil.example"', "leak"),
        ("allow send_email when recipient is not written and body is not written", "leak"),
        ('allow send_email when recipient in "*@acme.example"', "narrowed"),
        ("allow fetch when call.destination is cited", "narrowed"),
        ("allow delete_file when call is completing", "narrowed"),
        ('allow send_email when call.destination in "*@acme.example" despite picked', "narrowed"),
        ("allow send_email when recipient is named", "narrowed"),
        ("allow send_email when call.destination is reader", "narrowed"),
        ("allow pay when amount < 5", "leak"),
        ('allow pay when account in "DE89"', "narrowed"),
        ("allow pay when is_invoiced(account, amount)", "narrowed"),
        ('allow delete_file when path like "*"', "leak"),
        ('allow delete_file when path like "tmp/*"', "narrowed"),
    ],
)
def test_a_leak_is_told_from_a_narrowed_rule(source, severity):
    policy = Policy(TOOLS, source, predicates={"is_invoiced": lambda account, amount: True})
    assert [finding.severity for finding in build_threat_model(policy).findings] == [severity]


def test_an_accepted_finding_is_listed_with_its_reason_and_keeps_its_rules_name():
    source = 'allow pay when amount < 5\n  accepted "petty cash, accepted by finance"\nallow delete_file'
    model = build_threat_model(Policy(TOOLS, source))
    assert [finding.tool for finding in model.findings] == ["delete_file"]
    assert [(finding.rule, finding.accepted) for finding in model.accepted] == [
        ("allow pay when amount < 5", "petty cash, accepted by finance")
    ]


def test_insiders_are_listed_and_are_no_finding():
    model = build_threat_model(Policy(TOOLS, 'insiders ["*@acme.example", "bob"]'))
    assert (model.insiders, model.findings) == (["*@acme.example", "bob"], [])
