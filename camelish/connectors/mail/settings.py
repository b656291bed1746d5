"""The settings of each back end. Parsers and clients are imported on first use."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Self

import platformdirs
from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    NonNegativeFloat,
    PositiveFloat,
    PositiveInt,
    field_validator,
    model_validator,
)

from camelish.capabilities.tools import Tool
from camelish.connectors.mail.account import Account, Security
from camelish.connectors.mail.credentials import (
    CommandCredential,
    Credential,
    EnvironmentCredential,
    FixedToken,
)
from camelish.connectors.mail.oauth.settings import DEFAULT_HOSTS, OAuthSettings
from camelish.connectors.mail.watch_settings import WatchSettings

if TYPE_CHECKING:
    from camelish.connectors.mail.authentication import SenderTrust
    from camelish.connectors.mail.backend import Backend
    from camelish.connectors.mail.feed import MailFeed
    from camelish.connectors.mail.oauth.tokens import OAuthCredential

Port = Annotated[int, Field(ge=1, le=65535)]


class _MailSettings(BaseModel):
    model_config = ConfigDict(extra="forbid")

    address: str | None = None
    """The account's own address, which outgoing mail is from."""
    trusted_senders: list[str] = []
    """Addresses, or patterns such as `*@acme.example`, whose text is trusted once authenticated."""
    authserv_id: str = ""
    """The name that the user's own server puts first in its Authentication-Results header."""
    watch: WatchSettings = WatchSettings()

    @field_validator("address")
    @classmethod
    def _validate_address(cls, address: str | None) -> str | None:
        from camelish.connectors.mail.headers import is_address

        if address is not None and not is_address(address := address.strip()):
            raise ValueError("write a bare address, such as me@acme.example")
        return address

    @model_validator(mode="after")
    def _require_authserv_id(self) -> Self:
        if self.trusted_senders and not self.authserv_id:
            raise ValueError("`trusted_senders` needs `authserv_id`, since anyone can forge a From line")
        return self

    def tools(self) -> list[Tool]:
        from camelish.connectors.mail.tools import MailTools

        return MailTools(self._create_backend(), self.address, self._create_trust()).build_tools()

    def feed(self) -> MailFeed:
        from camelish.connectors.mail.feed import MailFeed

        return MailFeed(self._get_source_name(), self._create_backend(), self.address, self.watch)

    def reply_feed(self) -> MailFeed:
        """Return the feed of only those new mails that reply to another, for a `Watcher`."""
        return replace(self.feed(), is_replies_only=True)

    def _create_trust(self) -> SenderTrust:
        from camelish.connectors.mail.authentication import SenderTrust

        return SenderTrust(tuple(map(str.strip, self.trusted_senders)), self.authserv_id.strip())

    def _create_backend(self) -> Backend:
        raise NotImplementedError

    def _get_source_name(self) -> str:
        raise NotImplementedError


class MailboxSettings(_MailSettings):
    """A mailbox on disk."""

    path: Path
    """An mbox file, a Maildir, a directory of .eml files, or one .eml file."""
    outbox: Path | None = None
    """The directory that sent mail is written to. By default `outbox`, beside the mailbox."""
    settle_seconds: NonNegativeFloat = 1
    """How long a new .eml or mbox file must be unchanged before `camelish watch` reads it."""
    index: bool = True
    """Whether to keep a search index of a large mailbox in the user's cache directory."""

    def _create_backend(self) -> Backend:
        from camelish.connectors.mail.local.backend import LocalBackend

        path = self.path.expanduser().resolve()
        outbox = self.outbox.expanduser().resolve() if self.outbox else path.parent / "outbox"
        cache_directory = platformdirs.user_cache_path("camelish", appauthor=False)
        index_directory = cache_directory / "mail-index" if self.index else None
        return LocalBackend(path, outbox, self._create_trust(), self.settle_seconds, index_directory)

    def _get_source_name(self) -> str:
        return f"mailbox:{self.path.expanduser().resolve()}"


class ImapSettings(_MailSettings):
    """An account on an IMAP server, and the SMTP server that sends for it."""

    host: str
    username: str
    port: Port | None = None
    security: Security = "tls"
    password_env: str = "CAMELISH_MAIL_PASSWORD"
    """The environment variable that holds the password."""
    token_env: str | None = None
    """The environment variable that holds an OAuth token, to use in place of a password."""
    token_command: Annotated[list[str], Field(min_length=1)] | None = None
    """A program and its arguments. It is run at each login, and prints an OAuth token."""
    oauth: OAuthSettings | None = None
    """The application for `camelish login`. Its provider's servers are the default hosts."""
    smtp_host: str | None = None
    smtp_port: Port | None = None
    smtp_security: Security | None = None
    """By default `tls` on port 465, and `starttls` on any other."""
    smtp_username: str | None = None
    smtp_password_env: str | None = None
    ca_file: Path | None = None
    """The certificate of a private authority, to trust in place of the system's."""
    timeout: PositiveFloat = 60
    page_size: PositiveInt = 100
    """How many mails `list_mail` returns when the call gives no `limit`."""
    max_search_results: PositiveInt = 5000
    """A `search_mail` call without a `limit` fails if it matches more mails than this."""
    save_sent: bool = True
    """Whether to save a copy of each sent mail in Sent, unless the server has saved one."""

    @model_validator(mode="before")
    @classmethod
    def _set_default_hosts(cls, data: Any) -> Any:
        match data:
            case {"oauth": {"provider": str(provider)} | OAuthSettings(provider=provider)}:
                # An unknown provider gets a host too, so that the error names `provider` and not `host`.
                hosts = DEFAULT_HOSTS.get(provider, {"host": ""})
                if data.get("host") in (None, hosts["host"]):
                    return hosts | data
        return data

    @model_validator(mode="after")
    def _require_one_token_source(self) -> Self:
        if sum(source is not None for source in (self.token_env, self.token_command, self.oauth)) > 1:
            raise ValueError("set only one of `token_env`, `token_command` and `oauth`")
        return self

    @model_validator(mode="after")
    def _set_default_address(self) -> Self:
        from camelish.connectors.mail.headers import is_address

        if self.address is None:
            if not is_address(self.username):
                raise ValueError("set `address`, since `username` is not a mail address")
            self.address = self.username
        return self

    def create_oauth_credential(self) -> OAuthCredential:
        from camelish.connectors.mail.oauth.tokens import OAuthCredential

        assert self.oauth is not None
        return OAuthCredential(self.oauth, self.username, self.timeout)

    def check_access_token(self, token: str) -> None:
        """Raise `MailError` unless the IMAP server accepts `token` for `username`."""
        from camelish.connectors.mail.imap.pool import ConnectionPool

        account = self._create_imap_account(FixedToken(token, self._create_credential().get_hint()))
        with ConnectionPool(account).acquire_connection("open INBOX") as connection:
            connection.select_folder("INBOX")

    def check_smtp(self) -> None:
        """Raise `MailError` unless the SMTP server accepts the login and `address`. Nothing is sent."""
        from camelish.connectors.mail.smtp import check_sender

        check_sender(self._create_smtp_account(self._create_credential()), str(self.address))

    def check_secrets(self, includes_smtp: bool) -> None:
        """Raise `MailError` if the environment variable of a login is not set. No server is contacted."""
        credentials = [self._create_credential()]
        if includes_smtp:
            credentials.append(self._create_smtp_account(credentials[0]).credential)
        for credential in credentials:
            if isinstance(credential, EnvironmentCredential):
                credential.get_secret()

    def _create_credential(self) -> Credential:
        if self.oauth:
            return self.create_oauth_credential()
        if self.token_command:
            return CommandCredential(self.token_command, self.timeout)
        return EnvironmentCredential(self.token_env or self.password_env, self.token_env is not None)

    def _create_imap_account(self, credential: Credential) -> Account:
        return Account(
            protocol="IMAP",
            host=self.host,
            port=self.port or (993 if self.security == "tls" else 143),
            security=self.security,
            username=self.username,
            credential=credential,
            ca_file=self.ca_file,
            timeout=self.timeout,
        )

    def _create_smtp_account(self, imap_credential: Credential) -> Account:
        security = self.smtp_security or ("tls" if self.smtp_port == 465 else "starttls")
        credential = (
            EnvironmentCredential(self.smtp_password_env) if self.smtp_password_env else imap_credential
        )
        return replace(
            self._create_imap_account(credential),
            protocol="SMTP",
            host=self.smtp_host or self.host,
            port=self.smtp_port or (465 if security == "tls" else 587),
            security=security,
            username=self.smtp_username or self.username,
        )

    def _create_backend(self) -> Backend:
        from camelish.connectors.mail.imap.backend import ImapBackend, ImapOptions

        credential = self._create_credential()
        imap, smtp = self._create_imap_account(credential), self._create_smtp_account(credential)
        options = ImapOptions(self.page_size, self.max_search_results, self.save_sent)
        return ImapBackend(imap, smtp, self._create_trust(), options)

    def _get_source_name(self) -> str:
        return f"imap:{self.username}@{self.host}"
