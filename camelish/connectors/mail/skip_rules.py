"""The rules by which new mail gets no run: a program sent it, so a reply could start a loop (RFC 3834)."""

import re
from collections.abc import Callable
from functools import cached_property

from camelish.connectors.mail.headers import Headers
from camelish.connectors.mail.mime import parse_headers
from camelish.connectors.mail.parse import DRAFT_HEADER, StoredMessage
from camelish.connectors.mail.watch_settings import SkipRule

_DAEMON_SENDER = re.compile(r"(?:^|<)(?:mailer-daemon|postmaster)(?:[@> ]|$)", re.IGNORECASE)
_GROUP_HEADERS = ("x-google-group-id", "x-original-sender", "mailing-list")
_REPLY_SUPPRESSION = re.compile(r"\b(?:all|autoreply)\b", re.IGNORECASE)


class IncomingMail:
    """The headers of `message`, as received by the account `own_address`."""

    def __init__(self, message: StoredMessage, own_address: str | None) -> None:
        parsed = parse_headers(message.raw)
        self._headers = Headers(parsed)
        self._content_type = parsed.get_content_type()
        self._is_flagged_draft = message.draft or message.has_drafts_flag
        self._own_address = (own_address or "").lower()
        self._own_domain = self._own_address.rpartition("@")[2]

    @cached_property
    def correspondent(self) -> str:
        """The first address that a reply would go to, without its `+tag`, or "" if there is none."""
        addresses = self._get_addresses("reply-to") or self._get_addresses("from")
        others = [address for address in addresses if address != self._own_address]
        return re.sub(r"\+[^@]*", "", min(others or addresses, default=""))

    def list_matching_rules(self) -> list[SkipRule]:
        return [name for name, matches in _RULES.items() if matches(self)]

    def is_draft(self) -> bool:
        return self._is_flagged_draft or DRAFT_HEADER.lower() in self._headers

    def is_bounce(self) -> bool:
        return (
            self._headers.get_first("return-path").replace(" ", "") == "<>"
            or self._content_type == "multipart/report"
            or "x-failed-recipients" in self._headers
            or _DAEMON_SENDER.search(self._headers.get_first("from")) is not None
        )

    def is_automated(self) -> bool:
        auto_submitted = self._get_keyword("auto-submitted")
        return (
            not (
                auto_submitted in ("", "no")
                or (auto_submitted == "auto-generated" and self._is_contact_form())
            )
            or "x-autoreply" in self._headers
            or "x-autorespond" in self._headers
            or self._get_keyword("precedence") == "auto_reply"
        )

    def is_suppressed(self) -> bool:
        return any(map(_REPLY_SUPPRESSION.search, self._headers.get_all("x-auto-response-suppress")))

    def is_bulk(self) -> bool:
        is_mass_mail = (
            self._get_keyword("precedence") in ("bulk", "junk") or "list-unsubscribe" in self._headers
        )
        return is_mass_mail and not self._is_group_post() and not self._is_contact_form()

    def is_outgoing(self) -> bool:
        """Return whether this is a copy of mail that the account sent to others."""
        return (
            self._own_address in self._get_addresses("from")
            and self._own_address not in self._get_addresses("to")
            and not self._is_contact_form()
        )

    def is_list_mail(self) -> bool:
        return "list-id" in self._headers or "list-post" in self._headers

    def _is_contact_form(self) -> bool:
        """Return whether the account's own domain sent this on behalf of a Reply-To address elsewhere."""
        own_suffixes = (f"@{self._own_domain}", f".{self._own_domain}")
        return any(sender.endswith(own_suffixes) for sender in self._get_addresses("from")) and any(
            not address.endswith(own_suffixes) for address in self._get_addresses("reply-to")
        )

    def _is_group_post(self) -> bool:
        """Return whether a group alias or a discussion list relayed this. A newsletter accepts no posts."""
        list_id = self._headers.get_first("list-id").lower().rstrip("> ")
        return (
            any(name in self._headers for name in _GROUP_HEADERS)
            or self._get_keyword("list-post") not in ("", "no")
            or (bool(self._own_domain) and list_id.endswith(f".{self._own_domain}"))
        )

    def _get_keyword(self, name: str) -> str:
        return re.split(r"[\s;(]", self._headers.get_first(name).lower(), maxsplit=1)[0]

    def _get_addresses(self, name: str) -> list[str]:
        return [address.lower() for address in self._headers.get_addresses(name)]


_RULES: dict[SkipRule, Callable[[IncomingMail], bool]] = {
    "draft": IncomingMail.is_draft,
    "bounce": IncomingMail.is_bounce,
    "automated": IncomingMail.is_automated,
    "suppressed": IncomingMail.is_suppressed,
    "bulk": IncomingMail.is_bulk,
    "outgoing": IncomingMail.is_outgoing,
    "list": IncomingMail.is_list_mail,
}
