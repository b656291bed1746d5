"""`camelish login` and token renewal: the providers' real libraries, a loopback provider and real Dovecot."""

import json
import subprocess
import sys
import tempfile
import traceback
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace
from urllib.parse import parse_qsl, urlsplit
from uuid import uuid4

import httpx2
import pytest

from camelish import Agent, RetryableError, config
from camelish.connectors.mail import ImapSettings, MailError
from camelish.connectors.mail.account import LoginRejected
from camelish.connectors.mail.oauth import tokens
from camelish.connectors.mail.oauth.provider import SignInRequired
from tests.support.cli_fixtures import cli, home
from tests.support.mail_accounts import SERVER_MARKS
from tests.support.mail_samples import get_tools
from tests.support.servers.dovecot import dovecot_server
from tests.support.servers.oauth import CLIENT_ID, CLIENT_SECRET, LIFETIME, run_oauth_provider
from tests.support.servers.smtp import smtp_server

__all__ = ["cli", "home"]
pytestmark = SERVER_MARKS
for_each_provider = pytest.mark.parametrize("account", ["google", "microsoft"], indirect=True)

SETTINGS = """
[imap]
host = "127.0.0.1"
port = {dovecot.tls_port}
smtp_host = "127.0.0.1"
smtp_port = {smtp.port}
ca_file = "{dovecot.ca_file}"
username = "{username}"

[imap.oauth]
provider = "{name}"
client_id = "{client_id}"
tenant = "acme"
authority_url = "{url}"
authorization_url = "{url}/acme/authorization"
token_url = "{url}/acme/token"
"""


class OAuthAccount:
    """A mail account, and a user who completes the sign-in in a browser."""

    def __init__(self, provider, smtp, username):
        self.provider, self.smtp, self.username = provider, smtp, username
        self.browser_user, self.is_consenting = username, True
        self.settings = config.load().imap
        self.token_path = self.settings.create_oauth_credential().path

    def open_browser(self, url):
        self.query = query = dict(parse_qsl(urlsplit(url).query))
        parameters = {"error": "access_denied", "state": query["state"]}
        if self.is_consenting:
            parameters = self.provider.issue_code(query, self.browser_user)
        with httpx2.Client(trust_env=False) as browser:
            # A tab from an earlier sign-in must not end this one.
            browser.get(query["redirect_uri"], params={"code": "old", "state": "old"})
            if query.get("response_mode") == "form_post":
                browser.post(query["redirect_uri"], data=parameters)
            else:
                browser.get(query["redirect_uri"], params=parameters)

    def get_token(self):
        return self.settings.create_oauth_credential().get_secret()


@pytest.fixture(scope="module")
def servers():
    with run_oauth_provider() as provider, tempfile.TemporaryDirectory() as name:
        directory = Path(name)
        directory.chmod(0o755)  # Dovecot reads its settings as another user
        provider.authority.cert_pem.write_to_path(directory / "ca.pem")
        with dovecot_server(provider.write_dovecot_config(directory)) as dovecot:
            yield provider, dovecot, directory / "ca.pem"


@pytest.fixture
def account(request, servers, home, monkeypatch):
    provider, dovecot, ca_file = servers
    provider.reset_state()
    monkeypatch.setenv("REQUESTS_CA_BUNDLE", str(ca_file))
    monkeypatch.setenv("CAMELISH_OAUTH_CLIENT_SECRET", CLIENT_SECRET)
    monkeypatch.setenv("NO_GCE_CHECK", "true")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(tokens, "time", SimpleNamespace(time=provider.get_time))
    username, name = f"{uuid4().hex}@acme.example", getattr(request, "param", "microsoft")
    with smtp_server(dovecot.authority) as smtp:
        smtp.is_valid_token = lambda token: provider.find_user(token) == username
        fields = {"dovecot": dovecot, "smtp": smtp, "username": username, "name": name}
        (home / "camelish.toml").write_text(SETTINGS.format(client_id=CLIENT_ID, url=provider.url, **fields))
        account = OAuthAccount(provider, smtp, username)
        monkeypatch.setattr("webbrowser.open", account.open_browser)
        yield account


@pytest.fixture
def signed_in(account, cli):
    result = cli("login")
    assert result.exit_code == 0, result.output
    assert "canary" not in result.output


def capture_error(function):
    with pytest.raises(MailError) as caught:
        function()
    assert "canary" not in "".join(traceback.format_exception(caught.value))
    return caught.value


@for_each_provider
@pytest.mark.parametrize("rotates", [True, False])
def test_account_stays_signed_in_across_expiries(account, signed_in, rotates):
    provider, long_lived_tools = account.provider, get_tools(account.settings)
    provider.rotates = rotates
    for expiry_count in range(4):
        long_lived_tools.send_mail("bob@acme.example", "Hello", "Text")
        assert len(get_tools(account.settings).list_mail("Sent")) == expiry_count + 1  # a new IMAP login
        assert (provider.refresh_count, len(account.smtp.envelopes)) == (expiry_count, expiry_count + 1)
        assert account.token_path.stat().st_mode & 0o777 == 0o600
        token = account.get_token()
        provider.elapsed += LIFETIME
        with pytest.raises(LoginRejected):
            account.settings.check_access_token(token)
    assert account.token_path.parent.stat().st_mode & 0o777 == 0o700


@for_each_provider
def test_sign_in_requests_offline_access_to_mail(account, signed_in):
    query = account.query
    assert (query["client_id"], query["login_hint"]) == (CLIENT_ID, account.username)
    if account.settings.oauth.provider == "google":
        assert (query["scope"], query["access_type"]) == ("https://mail.google.com/", "offline")
    else:
        scopes = {scope.rpartition("/")[2] for scope in query["scope"].split()}
        assert scopes >= {"IMAP.AccessAsUser.All", "SMTP.Send", "offline_access"}


def test_token_is_renewed_shortly_before_it_expires(account, signed_in):
    first_token = account.get_token()
    account.provider.elapsed = LIFETIME - 60
    assert account.get_token() != first_token


@for_each_provider
def test_threads_share_one_renewal(account, signed_in):
    credential = account.settings.create_oauth_credential()
    for expiry_count in (1, 2):
        account.provider.elapsed += LIFETIME
        with ThreadPoolExecutor(8) as pool:
            futures = [pool.submit(get) for get in [credential.get_secret, account.get_token] * 4]
        assert len({future.result() for future in futures}) == 1
        assert account.provider.refresh_count == expiry_count


def test_processes_share_one_renewal(account, signed_in):
    account.token_path.write_text(
        json.dumps(json.loads(account.token_path.read_text()) | {"renewal_time": 0})
    )
    script = (
        "from camelish import config; credential = config.load().imap.create_oauth_credential()\n"
        "print(flush=True); input(); print(credential.get_secret())"
    )
    options = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    processes = [subprocess.Popen([sys.executable, "-c", script], **options) for _ in range(3)]
    for process in processes:
        process.stdout.readline()
    for process in processes:
        print(file=process.stdin, flush=True)
    assert {process.communicate()[0].strip() for process in processes} == {account.get_token()}
    assert account.provider.refresh_count == 1


def test_run_survives_a_token_that_is_revoked_early(account, signed_in, monkeypatch):
    monkeypatch.setattr("camelish.connectors.mail.account.INITIAL_LOGIN_DELAY", 0.001)
    monkeypatch.setattr("camelish.runs.failures.RETRY_DELAYS", (0.01, 0.01))
    account.provider.access_tokens.clear()
    run = Agent(account.settings.tools()).run_plan("print(len(list_mail()))")
    assert (run.status, run.output, account.provider.refresh_count) == ("done", "0\n", 1)


def test_rejected_logins_are_delayed_although_the_token_changes(account, signed_in, monkeypatch):
    monkeypatch.setattr("camelish.connectors.mail.account.INITIAL_LOGIN_DELAY", 600)
    attempted_tokens, tools = [], get_tools(account.settings)
    account.smtp.is_valid_token = lambda token: bool(attempted_tokens.append(token))
    for _ in range(4):
        with pytest.raises(LoginRejected):
            tools.send_mail("bob@acme.example", "Hello", "Text")
    assert (len(attempted_tokens), account.provider.refresh_count) == (1, 1)


@for_each_provider
def test_new_sign_in_reaches_a_running_agent(account, signed_in, cli):
    tools = get_tools(account.settings)
    account.provider.refresh_tokens.clear()
    account.provider.elapsed += LIFETIME
    assert isinstance(capture_error(tools.list_mail), SignInRequired)
    assert cli("login").exit_code == 0
    assert tools.list_mail() == []


@for_each_provider
@pytest.mark.parametrize("failure", [(502, "<html>canary"), (200, {}), (401, {"error": "invalid_client"})])
def test_failed_renewal_keeps_the_refresh_token(account, signed_in, failure):
    account.provider.elapsed += LIFETIME
    account.provider.failure = failure
    error = capture_error(account.get_token)
    assert isinstance(error, RetryableError) and not isinstance(error, SignInRequired)
    account.provider.failure = None
    assert account.provider.find_user(account.get_token()) == account.username


@for_each_provider
def test_untrusted_certificate_receives_no_token(account, signed_in, monkeypatch, servers):
    monkeypatch.setenv("REQUESTS_CA_BUNDLE", str(servers[1].ca_file))
    account.provider.elapsed += LIFETIME
    assert isinstance(capture_error(account.get_token), RetryableError)
    assert account.provider.refresh_count == 0


def test_token_is_not_rotated_if_it_cannot_be_stored(account, signed_in, monkeypatch):
    def fail_to_sync(descriptor):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr("os.fsync", fail_to_sync)
    account.provider.elapsed += LIFETIME
    assert isinstance(capture_error(account.get_token), RetryableError)
    assert account.provider.refresh_count == 0


@for_each_provider
@pytest.mark.parametrize("change", [{"browser_user": "other@acme.example"}, {"is_consenting": False}])
def test_failed_sign_in_keeps_the_stored_tokens(account, signed_in, cli, change):
    stored = account.token_path.read_bytes()
    vars(account).update(change)
    assert cli("login").exit_code == 2
    assert account.token_path.read_bytes() == stored


@for_each_provider
def test_device_code_is_for_microsoft_only(account, cli):
    account.provider.device_user = account.username
    is_microsoft = account.settings.oauth.provider == "microsoft"
    result = cli("login", "--device-code")
    assert result.exit_code == (0 if is_microsoft else 2)
    assert ("ABC123" in result.output) == account.token_path.exists() == is_microsoft


def test_missing_damaged_or_foreign_token_file_needs_a_sign_in(account, signed_in):
    stored = json.loads(account.token_path.read_text())
    for content in (json.dumps(stored)[:-5], json.dumps(stored | {"account_key": "other"})):
        account.token_path.write_text(content)
        assert isinstance(capture_error(account.get_token), SignInRequired)
    account.token_path.unlink()
    assert isinstance(capture_error(account.get_token), SignInRequired)


def test_token_file_is_made_owner_only_and_never_replaces_another_file(account, cli, home):
    with open(home / "camelish.toml", "a") as file:
        file.write('token_file = "client.json"')
    (home / "client.json").write_text('{"installed": {}}')
    assert cli("login").exit_code == 2
    assert (home / "client.json").read_text() == '{"installed": {}}'
    (home / "client.json").write_text("")
    assert cli("login").exit_code == 0
    assert (home / "client.json").stat().st_mode & 0o777 == 0o600


def test_login_names_a_missing_table_or_extra(account, cli, home, monkeypatch):
    monkeypatch.setitem(sys.modules, "camelish.connectors.mail.oauth.microsoft", None)
    assert "camelish[oauth]" in cli("login").stderr
    (home / "camelish.toml").write_text("")
    assert "[imap.oauth]" in cli("login").stderr


def use_token_command(account, *command, **changes):
    return account.settings.model_copy(update={"oauth": None, "token_command": list(command), **changes})


def test_token_command_is_run_at_each_login(account, home):
    settings = use_token_command(account, "cat", str(home / "token"))
    long_lived_tools = get_tools(settings)
    for sent_count in (1, 2, 3):
        (home / "token").write_text(account.provider.issue_tokens(account.username)["access_token"] + "\r\n")
        long_lived_tools.send_mail("bob@acme.example", "Hello", "Text")
        assert len(get_tools(settings).list_mail("Sent")) == len(account.smtp.envelopes) == sent_count
        account.provider.elapsed += LIFETIME


@pytest.mark.parametrize(
    ("command", "timeout", "is_retryable"),
    [
        (["sh", "-c", "echo canary; echo canary >&2; exit 1"], 60, True),
        (["sleep", "60"], 0.05, True),
        (["true"], 60, False),
        (["echo", "token: canary"], 60, False),
        (["printf", "canary\\ncanary"], 60, False),
        (["./missing canary"], 60, False),
    ],
)
def test_failing_token_command_is_reported_without_its_output(account, command, timeout, is_retryable):
    tools = get_tools(use_token_command(account, *command, timeout=timeout))
    assert isinstance(capture_error(tools.list_mail), RetryableError) == is_retryable


def test_provider_sets_only_its_own_default_hosts():
    options = {"username": "me@acme.example", "oauth": {"provider": "google", "client_id": CLIENT_ID}}
    assert ImapSettings(**options).smtp_host == "smtp.gmail.com"
    assert ImapSettings(**options, host="127.0.0.1").smtp_host is None
    with pytest.raises(ValueError) as caught:
        ImapSettings(**options | {"oauth": {"provider": "gmail", "client_id": CLIENT_ID}})
    assert [error["loc"] for error in caught.value.errors()] == [("oauth", "provider")]
    with pytest.raises(ValueError, match="token_env"):
        ImapSettings(**options, token_env="TOKEN")
