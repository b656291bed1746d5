"""Runs a `Query` on an IMAP folder."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from typing import Any

from imapclient.imapclient import literal

from camelish.connectors.mail.authentication import SenderTrust
from camelish.connectors.mail.backend import Query
from camelish.connectors.mail.headers import to_single_line
from camelish.connectors.mail.imap.messages import OpenFolder
from camelish.connectors.mail.imap.structure import fetch_without_attachments
from camelish.connectors.mail.parse import read_message
from camelish.connectors.mail.records import Mail, MailError


def search_folder(folder: OpenFolder, query: Query, trust: SenderTrust, max_results: int) -> list[Mail]:
    """Return the page of `query`, newest first. Without `query.limit`, raise above `max_results` matches."""
    try:
        uids = _search_newest_first(folder, query)
    except folder.client.Error as error:
        if "[BADCHARSET" not in str(error).upper():
            raise
        return _filter_on_client(folder, query, trust, max_results)
    page = uids[query.offset :][: query.limit]
    if query.limit is None and len(page) > max_results:
        raise MailError(
            f"the search matches {len(page):,} mails, more than `max_search_results` ({max_results:,})",
            "narrow the search, give it a `limit`, or raise `max_search_results` in [imap]",
        )
    return list(_iter_mail(folder, page, trust))


def _filter_on_client(folder: OpenFolder, query: Query, trust: SenderTrust, max_results: int) -> list[Mail]:
    """Search with the ASCII conditions and apply the others here, because Exchange accepts only US-ASCII."""
    server_query = replace(
        query,
        text=" ".join(f'"{term}"' for term in query.terms if term.isascii() and '"' not in term),
        sender=query.sender if query.sender.isascii() else "",
        subject=query.subject if query.subject.isascii() else "",
    )
    client_query = replace(
        query,
        text=" ".join(
            term if '"' in term else f'"{term}"' for term in query.terms if term not in server_query.terms
        ),
        since=None,
        before=None,
    )
    uids = _search_newest_first(folder, server_query)
    matches = filter(client_query.matches_mail, _iter_mail(folder, uids[:max_results], trust))
    end = None if query.limit is None else min(query.offset + query.limit, max_results)
    page = list(islice(matches, end))[query.offset :]
    if len(uids) > max_results and len(page) != query.limit:
        raise MailError(
            f"this server searches only ASCII text, and {len(uids):,} mails would have to be read, "
            f"more than `max_search_results` ({max_results:,})",
            "add `since` or an ASCII word, or raise `max_search_results` in [imap]",
        )
    return page


def _search_newest_first(folder: OpenFolder, query: Query) -> list[int]:
    criteria = _build_criteria(query)
    is_ascii = all(item.isascii() for item in criteria if isinstance(item, bytes))
    if folder.client.has_capability("SORT") and not folder.is_large:
        uids: list[int] = folder.client.sort(
            ["DATE"], ["UNDELETED", *criteria], "US-ASCII" if is_ascii else "UTF-8"
        )
    else:
        uids = folder.search_uids(criteria, None if is_ascii else "UTF-8")
    return uids[::-1]


def _build_criteria(query: Query) -> list[Any]:
    criteria: list[Any] = ["UNSEEN"] if query.unread else []
    texts = [*(("TEXT", term) for term in query.terms), ("FROM", query.sender), ("SUBJECT", query.subject)]
    for key, text in texts:
        if line := to_single_line(text):
            criteria += [key, literal(line.encode(errors="replace"))]  # a literal is never parsed as syntax
    for key, day in (("SENTSINCE", query.since), ("SENTBEFORE", query.before)):
        if day:
            criteria += [key, day]
    return criteria


def _iter_mail(folder: OpenFolder, uids: list[int], trust: SenderTrust) -> Iterator[Mail]:
    for prefix in folder.fetch_prefixes(uids):
        if message := fetch_without_attachments(folder, prefix):
            yield read_message(message.to_stored_message(), trust)
