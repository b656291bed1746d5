"""Verify a sender by the Authentication-Results header of the user's own mail server (RFC 8601)."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from fnmatch import fnmatchcase

from camelish.connectors.mail.headers import Headers

MICROSOFT_AUTHSERV_ID = "mx.microsoft.com"
"""The `authserv_id` for Microsoft 365, whose header usually omits it and starts with the first result."""

_RELAY_HEADERS = (
    *("list-id", "list-post", "mailing-list", "x-mailing-list", "x-beenthere", "x-mailman-version"),
    *("x-google-group-id", "x-original-sender", "x-original-from", "x-google-original-sender"),
    *("resent-from", "resent-sender", "x-forwarded-for", "x-forwarded-to", "x-ms-exchange-forwardingloop"),
    *("x-ms-exchange-inbox-rules-loop", "x-sieve-redirected-from"),
)
_VIA = re.compile(r"[\s(]via ")  # how a relay names the author after it rewrites From
_PROPERTY = re.compile(r"(?<!\S)([\w.-]+)(?:/\d+)? *= *(\S+)")
_TOKEN = re.compile(r'\\.|[();"]|[^\\();"]+')


@dataclass(frozen=True)
class SenderTrust:
    senders: tuple[str, ...] = ()
    """Addresses, or patterns such as `*@acme.example`."""
    authserv_id: str = ""

    def is_verified(self, sender: str, headers: Headers) -> bool:
        """Return whether `sender` is trusted, wrote the message, and passed the user's server's checks."""
        if not self._is_trusted(sender) or is_relayed(sender, headers):
            return False
        # A contact form sends a stranger's text from a trusted address, with the stranger as Reply-To.
        if not all(map(self._is_trusted, headers.get_addresses("reply-to"))):
            return False
        checks = list(_iter_checks(self._get_server_results(headers)))
        if any(method in ("dmarc", "compauth") and result == "fail" for method, result, _ in checks):
            return False
        domain = sender.lower().rpartition("@")[2]
        return any(result == "pass" and checked_domain == domain for _, result, checked_domain in checks)

    def _is_trusted(self, address: str) -> bool:
        return bool(address) and any(
            fnmatchcase(address.lower(), pattern.lower()) for pattern in self.senders
        )

    def _get_server_results(self, headers: Headers) -> list[str]:
        # A server puts its own header on top. Any below it may have come with the mail.
        clauses = _split_clauses(headers.get_first("authentication-results").lower())
        authserv_id = self.authserv_id.lower()
        if clauses[0].split()[:1] == [authserv_id]:
            return clauses[1:]
        if authserv_id == MICROSOFT_AUTHSERV_ID and _PROPERTY.match(clauses[0].strip()):
            return clauses
        return []


def is_relayed(sender: str, headers: Headers) -> bool:
    """Return whether a list, group, forwarder or responder passed the message on.

    A relay signs with its own domain, often after rewriting From, so a pass says nothing about the author.
    """
    if any(name in headers for name in _RELAY_HEADERS):
        return True
    if any(address.lower() != sender.lower() for _, address in headers.get_mailboxes("sender")):
        return True
    return (
        headers.get_first("precedence").lower() == "list"
        or ".camelish@" in headers.get_first("message-id")  # a plan can send a stranger's text
        or headers.get_first("auto-submitted").lower().startswith(("auto-replied", "auto-forwarded"))
        or headers.get_first("content-type").lower().startswith("multipart/report")
        or any(_VIA.search(name) for name, _ in headers.get_mailboxes("from"))
    )


def _iter_checks(results: list[str]) -> Iterator[tuple[str, str, str]]:
    """Yield the method, result and domain of each DMARC, DKIM or Microsoft composite check."""
    for clause in results:
        if pairs := _PROPERTY.findall(clause):
            (method, result), properties = pairs[0], dict(pairs[1:])
            if method == "compauth":
                yield method, result, ""
            elif method == "dmarc":
                yield method, result, properties.get("header.from", "")
            elif method == "dkim":
                signer = properties.get("header.d") or properties.get("header.i", "").rpartition("@")[2]
                yield method, result, signer


def _split_clauses(value: str) -> list[str]:
    """Split `value` at semicolons, except in comments and quoted strings, which the sender can fill."""
    clauses, depth, is_quoted = [""], 0, False
    for token in _TOKEN.findall(value):
        if token == '"' and not depth:
            is_quoted = not is_quoted
        elif is_quoted:
            clauses[-1] += re.sub(r"[\s=]", "_", token)
        elif token in "()":
            depth = max(0, depth + (1 if token == "(" else -1))
            clauses[-1] += " "
        elif token == ";" and not depth:
            clauses.append("")
        elif not depth:
            clauses[-1] += token
    return clauses
