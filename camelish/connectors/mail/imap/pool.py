"""A pool of IMAP connections, each used by one thread at a time, and the classification of their errors."""

import re
import weakref
from collections import deque
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from threading import Semaphore

from imapclient import IMAPClient
from imapclient.exceptions import IMAPClientAbortError, IMAPClientError, LoginError, ProtocolError

from camelish.capabilities.errors import OutcomeUnknown
from camelish.connectors.mail.account import Account
from camelish.connectors.mail.records import MailError, MailUnavailable

POOL_SIZE = 4  # servers allow about ten connections per account, and the user's mail clients need some

# The response codes of RFC 5530, then the texts with which Microsoft 365 and Gmail report throttling.
_TRANSIENT_RESPONSE = re.compile(
    r"\[(?:UNAVAILABLE|INUSE|LIMIT|SERVERBUG|EXPUNGEISSUED)\]|throttled|server unavailable|not connected"
    r"|too many|bandwidth limit|system error|try again|temporar",
    re.IGNORECASE,
)
_PERMANENT_RESPONSE = re.compile(r"\[(?:NOPERM|CANNOT|ALREADYEXISTS|CLIENTBUG|PARSE|TOOBIG)\]", re.IGNORECASE)
_REJECTED_LOGIN_RESPONSE = re.compile(r"\[AUTHENTICATIONFAILED\]|failures|attempts", re.IGNORECASE)
_CONNECTION_ERRORS = (OSError, IMAPClientAbortError, ProtocolError)


@dataclass(frozen=True, slots=True)
class Selection:
    """The state of a folder at the time when it was selected."""

    server_name: str
    is_writable: bool
    uid_validity: int
    message_count: int
    next_uid: int | None


@dataclass(slots=True)
class Connection:
    client: IMAPClient
    selection: Selection | None = None
    has_unrepeatable_effect: bool = False
    """Set before a command that is not idempotent. Losing the connection then raises `OutcomeUnknown`."""

    def select_folder(self, server_name: str, *, writable: bool = False, refresh: bool = False) -> Selection:
        """Select `server_name`, unless it is selected already and `refresh` is false."""
        current = self.selection
        if current and not refresh and (current.server_name, current.is_writable) == (server_name, writable):
            return current
        self.selection = None
        status = self.client.select_folder(server_name, readonly=not writable)
        self.selection = Selection(
            server_name, writable, status[b"UIDVALIDITY"], status[b"EXISTS"], status.get(b"UIDNEXT")
        )
        return self.selection

    def close(self) -> None:
        with suppress(OSError):
            self.client.shutdown()


class ConnectionPool:
    def __init__(self, account: Account) -> None:
        self._account = account
        self._idle: deque[Connection] = deque()
        self._capacity = Semaphore(POOL_SIZE)
        weakref.finalize(self, _close_connections, self._idle)

    @contextmanager
    def acquire_connection(self, action: str) -> Iterator[Connection]:
        """Yield a logged-in connection. `action` names the operation in error messages.

        Raises:
            MailUnavailable: The connection failed or the server is throttling, and a retry is safe.
            OutcomeUnknown: The connection failed after `Connection.has_unrepeatable_effect` was set.
            MailError: The server refused a command permanently.
        """
        with self._capacity:
            connection, is_reusable = self._take_idle_connection() or self._open_connection(), False
            connection.has_unrepeatable_effect = False
            try:
                yield connection
                is_reusable = True
            except MailError:
                is_reusable = True
                raise
            except _CONNECTION_ERRORS as error:
                if connection.has_unrepeatable_effect:
                    raise OutcomeUnknown(f"{self._account} did not confirm the request to {action}") from None
                raise self._account.create_connection_error(error) from None
            except IMAPClientError as error:
                # A refused command had no effect, so retrying one that has no known cause loses nothing.
                error_type = MailError if _PERMANENT_RESPONSE.search(str(error)) else MailUnavailable
                raise error_type(f"{self._account} refused to {action}") from None
            finally:
                if is_reusable:
                    self._idle.append(connection)
                else:
                    connection.close()

    def _take_idle_connection(self) -> Connection | None:
        while True:
            try:
                connection = self._idle.pop()
            except IndexError:
                return None
            try:
                connection.client.noop()
            except OSError, IMAPClientError:  # the server closed it while it was idle
                connection.close()
            else:
                return connection

    def _open_connection(self) -> Connection:
        account = self._account
        try:
            with account.attempt_login() as secret, ExitStack() as cleanup:
                client = IMAPClient(
                    account.host,
                    account.port,
                    ssl=account.security == "tls",
                    ssl_context=account.tls_context,
                    timeout=account.timeout,
                )
                client.normalise_times = False
                connection = Connection(client)
                cleanup.callback(connection.close)
                self._log_in(client, secret)
                cleanup.pop_all()
        except (OSError, IMAPClientError) as error:
            raise account.create_connection_error(error) from None
        return connection

    def _log_in(self, client: IMAPClient, secret: str) -> None:
        account = self._account
        if account.security == "starttls":
            if not client.has_capability("STARTTLS"):
                raise account.create_starttls_error()
            client.starttls(account.tls_context)
        try:
            if account.credential.is_token:
                client.oauth2_login(account.username, secret)
            elif client.has_capability("AUTH=PLAIN"):
                client.plain_login(account.username, secret)
            else:
                client.login(account.username, secret)
        except (LoginError, UnicodeError) as error:
            if isinstance(error.__context__, _CONNECTION_ERRORS):  # IMAPClient wraps these in `LoginError`
                raise error.__context__ from None
            if is_transient(error) and not _REJECTED_LOGIN_RESPONSE.search(str(error)):
                raise MailUnavailable(f"{account} temporarily refused the login") from None
            raise account.create_login_error() from None


def is_transient(error: Exception) -> bool:
    """Return whether `error` reports a lost connection, throttling or a temporary server failure."""
    return isinstance(error, _CONNECTION_ERRORS) or _TRANSIENT_RESPONSE.search(str(error)) is not None


def _close_connections(connections: deque[Connection]) -> None:
    while connections:
        connections.pop().close()
