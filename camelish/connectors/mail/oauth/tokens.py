"""Stores an account's tokens in an owner-only file, and renews them.

A provider may invalidate a refresh token when it issues the next one. Each renewal therefore holds a file
lock from reading the old token to writing the new one, which serializes threads and processes alike.
"""

import time
from collections.abc import Iterator
from contextlib import contextmanager

from filelock import FileLock, Timeout
from pydantic import BaseModel, Field, ValidationError

from camelish.capabilities.support.files import write_atomically
from camelish.connectors.mail.credentials import Credential
from camelish.connectors.mail.oauth.provider import LOGIN_HINT, Grant, Provider, SignInRequired
from camelish.connectors.mail.oauth.settings import OAuthSettings
from camelish.connectors.mail.records import MailError, MailUnavailable

RENEWAL_MARGIN = 300.0
"""Seconds before its expiry at which an access token is renewed."""
LOCK_TIMEOUT = 300.0


class StoredTokens(BaseModel):
    account_key: str
    access_token: str = Field(repr=False)
    refresh_token: str = Field(repr=False)
    renewal_time: float


class OAuthCredential(Credential):
    """The access token of `username`, renewed when it is about to expire or has been rejected."""

    def __init__(self, settings: OAuthSettings, username: str, timeout: float) -> None:
        self.path = settings.get_token_path(username)
        self._settings = settings
        self._username = username
        self._timeout = timeout
        self._account_key = settings.compute_account_key(username)
        self._rejected_token: str | None = None

    def get_secret(self) -> str:
        with self._translate_file_errors():
            if self._is_current(tokens := self._read_tokens()):
                return tokens.access_token
            with self._lock_file():
                if self._is_current(tokens := self._read_tokens()):
                    return tokens.access_token
                # If the file cannot be written, fail while the stored refresh token is still valid.
                self._write_tokens(tokens)
                grant = self.create_provider().refresh_grant(tokens.refresh_token)
                self._write_grant(grant, grant.refresh_token or tokens.refresh_token)
                self._rejected_token = None
                return grant.access_token

    def get_hint(self) -> str:
        return "check that IMAP and SMTP AUTH are enabled for the account, and that you signed in as it"

    def discard_secret(self, secret: str) -> None:
        self._rejected_token = secret

    def save_grant(self, grant: Grant) -> None:
        """Store the tokens of a new sign-in, in place of any earlier ones."""
        if not grant.refresh_token:
            raise MailError(
                "the provider issued no refresh token", "allow offline access for the application"
            )
        with self._translate_file_errors():
            self.path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            with self._lock_file():
                self._write_grant(grant, grant.refresh_token)

    def require_replaceable_file(self) -> None:
        """Raise `MailError` if `path` holds anything but tokens, such as Google's client secrets."""
        with self._translate_file_errors():
            if self._settings.token_file and self.path.exists() and self.path.stat().st_size:
                try:
                    StoredTokens.model_validate_json(self.path.read_bytes())
                except ValidationError:
                    hint = "set `token_file` to a new path, or delete the file"
                    raise MailError(f"{self.path} is not a token file of camelish", hint) from None

    def create_provider(self) -> Provider:
        try:
            if self._settings.provider == "google":
                from camelish.connectors.mail.oauth.google import GoogleProvider

                return GoogleProvider(self._settings, self._username, self._timeout)
            from camelish.connectors.mail.oauth.microsoft import MicrosoftProvider

            return MicrosoftProvider(self._settings, self._username, self._timeout)
        except ImportError:
            raise MailError("[imap.oauth] needs optional libraries", "install camelish[oauth]") from None

    def _is_current(self, tokens: StoredTokens) -> bool:
        return time.time() < tokens.renewal_time and tokens.access_token != self._rejected_token

    def _lock_file(self) -> FileLock:
        return FileLock(f"{self.path}.lock", timeout=LOCK_TIMEOUT, mode=0o600)

    def _read_tokens(self) -> StoredTokens:
        try:
            tokens = StoredTokens.model_validate_json(self.path.read_bytes())
        except FileNotFoundError:
            raise SignInRequired(f"{self._username} is not signed in", LOGIN_HINT) from None
        except ValidationError:
            raise SignInRequired(f"{self.path} is not a token file of camelish", LOGIN_HINT) from None
        if tokens.account_key != self._account_key:
            raise SignInRequired(f"{self.path} is for another account, tenant or client", LOGIN_HINT)
        return tokens

    def _write_grant(self, grant: Grant, refresh_token: str) -> None:
        tokens = StoredTokens(
            account_key=self._account_key,
            access_token=grant.access_token,
            refresh_token=refresh_token,
            renewal_time=time.time() + max(grant.lifetime - RENEWAL_MARGIN, grant.lifetime / 2),
        )
        self._write_tokens(tokens)

    def _write_tokens(self, tokens: StoredTokens) -> None:
        write_atomically(self.path, tokens.model_dump_json(), owner_only=True)

    @contextmanager
    def _translate_file_errors(self) -> Iterator[None]:
        try:
            yield
        except Timeout:
            raise MailUnavailable(f"another process has held the lock of {self.path} for too long") from None
        except OSError as error:
            raise MailUnavailable(
                f"cannot use {self.path}: {error.strerror}",
                "this user must be able to write to its directory",
            ) from None
