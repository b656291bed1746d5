"""The address and credentials of one mail server, with login backoff and connection errors."""

import socket
import ssl
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from threading import Lock
from typing import Literal

from camelish.connectors.mail.credentials import Credential
from camelish.connectors.mail.identity import compute_digest
from camelish.connectors.mail.records import MailError, MailUnavailable

Security = Literal["tls", "starttls", "none"]

INITIAL_LOGIN_DELAY = 2.0
MAX_LOGIN_DELAY = 900.0
LOGIN_DELAY_FACTOR = 4


class LoginRejected(MailUnavailable):
    """The server rejected the account's credentials."""


@dataclass
class LoginBackoff:
    """Delays logins with a rejected secret, because servers lock an account after repeated failures."""

    clock: Callable[[], float] = time.monotonic
    lock: Lock = field(default_factory=Lock)
    is_accepted: bool = False
    _rejected_digest: str = ""
    _delay: float = 0
    _retry_time: float = 0

    def is_delayed(self, secret: str) -> bool:
        return compute_digest(secret) == self._rejected_digest and self.clock() < self._retry_time

    def record_rejection(self, secret: str) -> None:
        self._delay = min(self._delay * LOGIN_DELAY_FACTOR or INITIAL_LOGIN_DELAY, MAX_LOGIN_DELAY)
        self._rejected_digest, self._retry_time = compute_digest(secret), self.clock() + self._delay
        self.is_accepted = False

    def record_acceptance(self) -> None:
        self._rejected_digest, self._delay, self.is_accepted = "", 0, True


@dataclass(frozen=True)
class Account:
    protocol: str
    host: str
    port: int
    security: Security
    username: str
    credential: Credential
    ca_file: Path | None
    timeout: float
    backoff: LoginBackoff = field(default_factory=LoginBackoff, init=False, compare=False)

    def __str__(self) -> str:
        return f"the {self.protocol} server {self.host}:{self.port}"

    @cached_property
    def tls_context(self) -> ssl.SSLContext:
        try:
            return ssl.create_default_context(cafile=self.ca_file)
        except OSError:
            raise MailError(f"{self.ca_file}: cannot read a certificate from it", "check `ca_file`") from None

    @contextmanager
    def attempt_login(self) -> Iterator[str]:
        """Yield the secret for one login, or raise `LoginRejected` while that secret is backed off.

        A secret that the user has changed is tried at once. Logins are serialized until
        one succeeds, so a wrong secret costs one failure however many threads need a connection.
        """
        secret = self.credential.get_secret()
        backoff_key = "" if self.credential.is_renewable else secret
        with nullcontext() if self.backoff.is_accepted else self.backoff.lock:
            if self.backoff.is_delayed(backoff_key):
                raise self.create_login_error()
            try:
                yield secret
            except LoginRejected:
                self.backoff.record_rejection(backoff_key)
                self.credential.discard_secret(secret)
                raise
            self.backoff.record_acceptance()

    def create_login_error(self) -> LoginRejected:
        return LoginRejected(f"{self} refused the login of {self.username}", self.credential.get_hint())

    def create_connection_error(self, error: Exception) -> MailUnavailable:
        """Describe `error` without the server's text, which can echo a message or a password."""
        if isinstance(error, ssl.SSLCertVerificationError):
            return MailUnavailable(
                f"the certificate of {self} is not trusted: {error.verify_message}",
                "check the host name; for a private authority, set `ca_file`",
            )
        if isinstance(error, ssl.SSLError):
            return MailUnavailable(
                f"TLS with {self} failed", "check the port, and whether it needs `starttls`"
            )
        # smtplib and imaplib wrap a socket timeout in errors of their own.
        if isinstance(error, TimeoutError) or isinstance(error.__context__, TimeoutError):
            return MailUnavailable(
                f"{self} did not answer in {self.timeout:g} s", "check the port, or raise `timeout`"
            )
        if isinstance(error, ConnectionRefusedError | socket.gaierror):
            return MailUnavailable(
                f"cannot connect to {self}: {error.strerror}", "check the host and the port"
            )
        return MailUnavailable(f"the connection to {self} was lost")

    def create_starttls_error(self) -> MailError:
        return MailError(f"{self} does not offer STARTTLS", "check the port; nothing was sent unencrypted")
