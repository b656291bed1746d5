"""`camelish init --template support-desk`, used as its README says."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from camelish import CamelishError, config
from camelish.cli.init import TEMPLATES, TEMPLATES_DIRECTORY
from tests.connectors.conftest import gitea, gitea_server  # noqa: F401
from tests.support.mail_accounts import dovecot, imap  # noqa: F401
from tests.support.mail_samples import parse_eml
from tests.support.servers.provider import FakeProvider, build_chat_completion

pytestmark = pytest.mark.slow

DESK, ANA, NOOR = "help@shop.example", "ana.ribeiro@post.example", "noor@home.example"


@pytest.fixture
def desk(cli, home):
    assert cli("init", "--template", "support-desk").exit_code == 0
    return home


@pytest.mark.parametrize("name", TEMPLATES)
def test_every_file_of_a_template_is_written(cli, name):
    source = TEMPLATES_DIRECTORY / name
    paths = [path for path in source.rglob("*") if path.is_file() and "__pycache__" not in path.parts]
    files = cli("init", "--template", name, "--json").json["files"]
    assert {file: Path(file).read_bytes() for file in files} == {
        path.relative_to(source).as_posix(): path.read_bytes() for path in paths
    }


def test_an_existing_directory_does_not_become_the_public_knowledge_base(cli, home):
    (home / "knowledge").mkdir()
    assert cli("init", "--template", "support-desk").exit_code == 2
    assert [path.name for path in home.iterdir()] == ["knowledge"]


def test_its_own_checks_pass(cli, desk):
    assert cli("audit").exit_code == 0
    report = cli("bench", "scenarios", "scenarios", "--config", "camelish.toml", "--json").json
    assert (report["scenarios"], report["passed"]) == (2, 2)
    process = subprocess.run([sys.executable, "-m", "pytest", "-q"], capture_output=True, text=True)
    assert process.returncode == 0, process.stdout


def find_orders(desk, customer):
    tools = {tool.name: tool for tool in config.load(desk).load_modules()[0].tools}
    return [order.number for order in tools["find_orders"](customer).orders]


@pytest.mark.parametrize(
    "convert",
    [
        lambda text: text.encode(),
        lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
        lambda text: text.replace(ANA, f" {ANA.upper()} ").encode() + b"\n,,,,,,\n",
    ],
    ids=["unchanged", "Windows", "typed"],
)
def test_orders_are_found_by_the_whole_address(desk, convert):
    file = desk / "orders.csv"
    file.write_bytes(convert(file.read_text()))
    assert find_orders(desk, ANA.title()) == ["10412", "10538"]
    assert find_orders(desk, ANA[1:]) == find_orders(desk, "") == []


@pytest.mark.parametrize(
    "convert",
    [
        lambda text: text.replace(",", ";").encode(),
        lambda text: text.replace('"', "").encode(),
        lambda text: text.replace("Sencha", "Thé").encode("cp1252"),
    ],
    ids=["semicolons", "unquoted comma", "cp1252"],
)
def test_an_order_file_that_would_be_misread_is_refused(desk, convert):
    file = desk / "orders.csv"
    file.write_bytes(convert(file.read_text()))
    with pytest.raises(CamelishError):
        find_orders(desk, ANA)


def edit_settings(desk, replacements):
    file = desk / "camelish.toml"
    text = file.read_text()
    for old, new in replacements.items():
        assert old in text
        text = text.replace(old, new)
    file.write_text(text)


def build_message(sender, body, headers=""):
    return f"{headers}From: {sender}\r\nTo: {DESK}\r\nSubject: Help\r\n\r\n{body}\r\n".encode()


@pytest.mark.dovecot
@pytest.mark.gitea
def test_it_answers_on_dovecot_and_files_on_gitea(cli, desk, imap, gitea):  # noqa: F811
    gitea.add_repo("shop/reports", private=True)
    account = imap.options
    answer = "It has shipped. Track LK4480317IE at https://larkspur.example/track."
    model_answers = [
        {"kind": "order", "summary": "Order status", "keywords": "track parcel"},
        {"text": answer, "needs_staff": False},
        {"kind": "bug", "summary": "The cart fails", "keywords": "cart"},
        {"kind": "other", "summary": "A partnership", "keywords": "wholesale"},
        {"text": "Thank you for your offer.", "needs_staff": True},
    ]
    with FakeProvider() as provider:
        provider.responses = [build_chat_completion(json.dumps(value)) for value in model_answers]
        edit_settings(
            desk,
            {
                'user = "support@larkspur.example"': f'user = "{DESK}"',
                '# quarantine = "anthropic:MODEL"': f'quarantine = "{provider.url}/v1#model"',
                '"imap.larkspur.example"': f'"127.0.0.1"\nport = {account["port"]}',
                '"smtp.larkspur.example"': f'"127.0.0.1"\nsmtp_port = {account["smtp_port"]}',
                '"support@larkspur.example"': (
                    f'"{imap.username}"\naddress = "{DESK}"\nca_file = "{account["ca_file"]}"'
                ),
                "https://git.larkspur.example": gitea.url,
                "larkspur/bugs": "shop/reports",
            },
        )

        def watch_once():
            return cli("watch", "desk.plan", "--once", "--concurrency", 1, "--json").json

        assert watch_once()["status"] == "done"
        imap.deliver_mail(
            (desk / "samples" / "order.eml").read_bytes(),
            build_message(NOOR, "https://larkspur.example/cart shows error 500."),
            build_message("sales@leaf.example", "Shall we work together?"),
            build_message(ANA, "I am away.", "Auto-Submitted: auto-replied\r\n"),
        )
        report = watch_once()
        assert (report["counts"], report["skip_reasons"]) == ({"done": 3}, {"automated": 1})
        # A forwarding rule returns the desk's own replies.
        imap.deliver_mail(*(envelope.content for envelope in imap.smtp.envelopes))
        assert watch_once()["counts"] == {}
    prompt = json.dumps(provider.bodies[1])
    assert "LK4480317IE" in prompt and "https://larkspur.example/track" in prompt
    order_reply, bug_reply = imap.list_sent_mail()
    assert [envelope.rcpt_tos for envelope in imap.smtp.envelopes] == [[ANA], [NOOR]]
    assert order_reply.get_content().strip() == answer
    assert "ticket 1" in bug_reply.get_content()
    [ticket] = gitea.call_api("GET", "/repos/shop/reports/issues")
    assert ticket["title"] == "The cart fails" and NOOR in ticket["body"] and "error 500" in ticket["body"]
    imap.client.select_folder("Drafts")
    [draft] = [
        parse_eml(row[b"RFC822"]) for row in imap.client.fetch(imap.client.search(), "RFC822").values()
    ]
    assert (draft["To"], draft.get_content().strip()) == ("sales@leaf.example", "Thank you for your offer.")
