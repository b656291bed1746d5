"""When a sender counts as verified."""

import pytest

from camelish.connectors.mail.authentication import MICROSOFT_AUTHSERV_ID, SenderTrust
from camelish.connectors.mail.outgoing import compose_message
from camelish.connectors.mail.records import get_mail_label, get_trusted_fields
from tests.support.mail_samples import build_eml, build_multipart, build_part, read_record

TRUST = SenderTrust(("*@one.example",), "mx.acme.example")


@pytest.mark.parametrize(
    ("results", "verified"),
    [
        ("mx.acme.example; dmarc=pass (p=reject) header.from=one.example", True),
        ('MX.acme.example 1;\n spf=fail; dkim=pass header.d=one.example header.b="a/b="', True),
        ("mx.acme.example; dkim=pass header.i=@one.example", True),
        ("mx.acme.example; dkim=pass header.d=evil.example", False),
        ("mx.acme.example; dkim=pass header.d=one.example; dmarc=fail header.from=one.example", False),
        ("mx.acme.example; dmarc=pass header.from=one.example.evil.example", False),
        ("mx.acme.example; spf=pass smtp.mailfrom=one.example", False),
        ('mx.acme.example; spf=pass smtp.mailfrom="; dkim=pass header.d=one.example "@evil.example', False),
        ("mx.acme.example; spf=none (a (b) ; dkim=pass header.d=one.example )", False),
        ('mx.acme.example; dkim=pass reason=" header.d=one.example " header.i=@evil.example', False),
        ("mx.acme.example.evil.example; dmarc=pass header.from=one.example", False),
        (
            "mx.acme.example; none\nAuthentication-Results: mx.acme.example; dkim=pass header.d=one.example",
            False,
        ),
        (None, False),
    ],
)
def test_trust_needs_a_pass_from_the_users_server(results, verified):
    mail = read_record(build_eml(Authentication_Results=results), TRUST)
    assert (mail.verified, get_trusted_fields(mail) is True, not get_mail_label(mail).authors) == (
        verified,
    ) * 3


def test_trust_covers_only_a_configured_senders_own_text():
    passed = {"Authentication_Results": "mx.acme.example; dkim=pass header.d=one.example"}
    assert not read_record(build_eml(**passed), SenderTrust(("bo@one.example",), "mx.acme.example")).verified
    assert not read_record(build_eml(From="ann@one.example, eve@evil.example", **passed), TRUST).verified
    assert not read_record(
        build_multipart("mixed", build_part(build_eml(), "message/rfc822"), **passed), TRUST
    ).verified


@pytest.mark.parametrize(
    ("headers", "is_verified"),
    [
        ({"List_Id": "<support.one.example>"}, False),
        ({"X_Original_Sender": "eve@evil.example"}, False),
        ({"Resent_From": "bo@one.example"}, False),
        ({"Sender": "support@one.example"}, False),
        ({"From": "\"'Eve' via Support\" <support@one.example>"}, False),
        ({"Precedence": "list"}, False),
        ({"Auto_Submitted": "auto-replied"}, False),
        ({"Reply_To": "eve@evil.example"}, False),
        ({"Reply_To": "bo@one.example", "Sender": "Ann@one.example"}, True),
        ({"List_Unsubscribe": "<https://one.example/u>", "Auto_Submitted": "auto-generated"}, True),
    ],
    ids=str,
)
def test_relayed_mail_is_never_verified(headers, is_verified):
    raw = build_eml(Authentication_Results="mx.acme.example; dmarc=pass header.from=one.example", **headers)
    assert read_record(raw, TRUST).verified == is_verified


MICROSOFT_PASS = (
    "spf=pass (sender IP is 192.0.2.1)\n smtp.mailfrom=one.example; dkim=pass (signature was verified)\n"
    " header.d=one.example;dmarc=pass action=none header.from=one.example;compauth=pass reason=100"
)


@pytest.mark.parametrize(
    ("results", "is_verified"),
    [
        (MICROSOFT_PASS, True),
        (f"mx.microsoft.com 1; {MICROSOFT_PASS}", True),
        (f"mx.evil.example; {MICROSOFT_PASS}", False),
        (MICROSOFT_PASS.replace("compauth=pass", "compauth=fail"), False),
        ("dkim=none header.d=none;dmarc=bestguesspass action=none header.from=one.example", False),
        (f"spf=fail smtp.mailfrom=one.example\nAuthentication-Results: {MICROSOFT_PASS}", False),
    ],
    ids=range(6),
)
def test_microsoft_365_header_is_read(results, is_verified):
    trust = SenderTrust(("*@one.example",), MICROSOFT_AUTHSERV_ID)
    assert read_record(build_eml(Authentication_Results=results), trust).verified == is_verified


def test_a_header_with_no_authserv_id_does_not_count_for_other_servers():
    assert not read_record(build_eml(Authentication_Results=MICROSOFT_PASS), TRUST).verified


def test_a_mail_that_a_plan_sent_is_not_verified():
    sent = compose_message("ann@one.example", "key", "Hi", "A stranger's text", ["ann@one.example"])
    raw = b"Authentication-Results: mx.acme.example; dkim=pass header.d=one.example\r\n" + sent.as_bytes()
    assert not read_record(raw, TRUST).verified
    assert read_record(raw.replace(b".camelish@", b"@"), TRUST).verified
