"""Submits a message to an SMTP server: to all of its recipients, or to none."""

import re
import smtplib
from base64 import b64encode
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from copy import copy
from email.message import EmailMessage

from camelish.capabilities.errors import OutcomeUnknown
from camelish.connectors.mail.account import Account
from camelish.connectors.mail.records import MailError, MailUnavailable

_ACCEPTED_CODES = (250, 251)
_AUTHENTICATED_CODE = 235
_START_DATA_CODE = 354
_SHUTDOWN_CODE = 421


def submit_message(account: Account, message: EmailMessage, recipients: list[str]) -> None:
    """Send `message` to `recipients`, without its Bcc header.

    Raises:
        MailUnavailable: Nothing was sent, and a later attempt may succeed.
        MailError: The server refused the message permanently.
        OutcomeUnknown: The server received the whole message and did not confirm it.
    """
    transmitted = copy(message)
    del transmitted["Bcc"]
    data, sender = transmitted.as_bytes(), str(message["From"])
    with open_session(account, sender) as server:
        options = [f"SIZE={len(data)}"] if server.has_extn("size") else []
        if server.has_extn("8bitmime") and not data.isascii():
            options.append("BODY=8BITMIME")
        _check_code(account, server.mail(sender, options)[0], "the sender or the size of the mail")
        for number, recipient in enumerate(recipients, 1):
            _check_code(account, server.rcpt(recipient)[0], f"recipient {number} of {len(recipients)}")
        _send_data(account, server, data)


@contextmanager
def open_session(account: Account, sender: str) -> Iterator[smtplib.SMTP]:
    """Yield a logged-in connection for the address `sender`. Connection errors become `MailUnavailable`."""
    try:
        with closing(_open_connection(account, sender.rpartition("@")[2])) as server:
            _start_session(account, server)
            yield server
    except smtplib.SMTPResponseException as error:
        # A refused greeting or TLS handshake concerns the server's state, whatever its code.
        raise MailUnavailable(f"{account} refused the session (code {error.smtp_code})") from None
    except OSError as error:
        raise account.create_connection_error(error) from None


def check_sender(account: Account, sender: str) -> None:
    """Raise `MailError` unless the server accepts the login and the address `sender`. Nothing is sent."""
    with open_session(account, sender) as server:
        _check_code(account, server.mail(sender)[0], "the sender")
        server.rset()


def _open_connection(account: Account, local_hostname: str) -> smtplib.SMTP:
    # Without `local_hostname`, smtplib looks up this machine's name and discloses it to the server.
    if account.security == "tls":
        return smtplib.SMTP_SSL(
            account.host, account.port, local_hostname, timeout=account.timeout, context=account.tls_context
        )
    return smtplib.SMTP(account.host, account.port, local_hostname, timeout=account.timeout)


def _start_session(account: Account, server: smtplib.SMTP) -> None:
    server.ehlo_or_helo_if_needed()
    if account.security == "starttls":
        if not server.has_extn("starttls"):
            raise account.create_starttls_error()
        server.starttls(context=account.tls_context)
        server.ehlo_or_helo_if_needed()
    if server.has_extn("auth"):
        with account.attempt_login() as secret:
            _log_in(account, server, secret)


def _log_in(account: Account, server: smtplib.SMTP, secret: str) -> None:
    user = account.username
    try:
        if account.credential.is_token:
            token = f"user={user}\1auth=Bearer {secret}\1\1"
            server.auth("XOAUTH2", lambda challenge=None: token if challenge is None else "")
        elif (user + secret).isascii():
            server.login(user, secret)
        else:  # `SMTP.login` accepts only ASCII
            code, reply = server.docmd("AUTH PLAIN", b64encode(f"\0{user}\0{secret}".encode()).decode())
            if code != _AUTHENTICATED_CODE:
                raise smtplib.SMTPAuthenticationError(code, reply)
    except smtplib.SMTPAuthenticationError as error:
        if error.smtp_code == _SHUTDOWN_CODE:
            raise
        raise account.create_login_error() from None
    except UnicodeError:
        raise account.create_login_error() from None


def _send_data(account: Account, server: smtplib.SMTP, data: bytes) -> None:
    """Unlike `SMTP.data`, distinguish a connection lost before the final dot from one lost after it."""
    _check_code(account, server.docmd("DATA")[0], "the mail", (_START_DATA_CODE,))
    server.send(re.sub(rb"(?m)^\.", b"..", data).removesuffix(b"\r\n") + b"\r\n")
    try:
        code = server.docmd(".")[0]
    except OSError:
        code = None
    if code is None or not 200 <= code < 600:
        raise OutcomeUnknown(f"{account} received the mail but did not confirm it")
    _check_code(account, code, "the mail")
    with suppress(OSError):
        server.quit()


def _check_code(
    account: Account, code: int, subject: str, expected_codes: tuple[int, ...] = _ACCEPTED_CODES
) -> None:
    if code not in expected_codes:
        error_type = MailError if code >= 500 else MailUnavailable
        raise error_type(f"{account} refused {subject} (code {code}); nothing was sent")
