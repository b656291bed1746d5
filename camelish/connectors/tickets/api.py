"""A client for a tracker's HTTP API, with retries, rate limits, conditional requests and pagination.

Every request goes to the configured server. Redirects are not followed, and only the page number or cursor
is taken from a `Link` header, so no response can send the token to another host.
"""

import random
import ssl
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from email.utils import parsedate_to_datetime
from http.cookiejar import CookieJar, DefaultCookiePolicy
from typing import Any
from urllib.parse import parse_qsl, urlsplit

import httpx2

from camelish.capabilities.errors import OutcomeUnknown
from camelish.capabilities.support.environment import read_token
from camelish.connectors import access
from camelish.connectors.tickets.config import TrackerConfig
from camelish.connectors.tickets.errors import TicketError, TicketMoved, TicketNotFound, TrackerUnavailable

MAX_PAGES = 2000
INITIAL_RETRY_DELAY = 0.1
MAX_RETRY_DELAY = 5
NOT_SENT_ERRORS = (httpx2.ConnectError, httpx2.ConnectTimeout, httpx2.PoolTimeout, httpx2.ProxyError)

ResponseCache = dict[str, httpx2.Response]
"""Responses that have an ETag, by URL."""


class ApiClient:
    """One account's HTTP client. It is thread-safe, and all threads wait for the same rate limit."""

    def __init__(self, config: TrackerConfig, root_url: str, headers: Mapping[str, str]) -> None:
        self.root_url = root_url
        self.token_variable = config.token_variable
        self.max_wait = config.max_wait
        self.client = httpx2.Client(
            headers={"User-Agent": "camelish", **headers},
            # A session cookie would authenticate the requests that must be anonymous.
            cookies=CookieJar(DefaultCookiePolicy(allowed_domains=[])),
            timeout=config.timeout,
            verify=access.build_tls_verifier(config.ca_file),
            trust_env=not access.is_loopback(root_url),
        )
        self._rate_limit_reset: dict[str, float] = {}  # monotonic time, by rate-limit bucket

    def get_json(self, path: str, **query: Any) -> Any:
        return self.parse_response(self.send_request("GET", path, query=query))

    def get_cached(self, path: str, cache: ResponseCache | None, **query: Any) -> httpx2.Response:
        """Make a conditional request. GitHub does not count a 304 response against the rate limit."""
        key = str(httpx2.URL(path, params=query))
        cached = cache.get(key) if cache else None
        headers = {"If-None-Match": cached.headers["etag"]} if cached is not None else None
        response = self.send_request("GET", path, query=query, headers=headers)
        if cached is not None and response.status_code == 304:
            return cached
        if cache is not None and response.is_success and "etag" in response.headers:
            cache[key] = response
        return response

    def send_change(self, method: str, path: str, body: Mapping[str, Any]) -> Any:
        """Send a request that has an effect, and return the response's JSON."""
        response = self.send_request(method, path, body=body, has_effect=True)
        if not response.is_success:
            raise self._build_status_error(response.status_code)
        try:
            return response.json()
        except ValueError:
            raise _build_outcome_unknown("the tracker's response is not JSON") from None

    def iter_rows(
        self,
        path: str,
        query: Mapping[str, Any] | None = None,
        *,
        get_rows: Callable[[Any], Any] = list,
        cache: ResponseCache | None = None,
    ) -> Iterator[Any]:
        """Yield each row of a list once, fetching pages lazily. `get_rows` extracts a page's rows."""
        query = {"per_page": 100, "limit": 100, **(query or {})}  # the page size on GitHub and on Gitea
        seen_ids: set[int] = set()
        for page in range(1, MAX_PAGES + 1):
            response = self.get_cached(path, cache, **query)
            rows = get_rows(self.parse_response(response))
            for row in rows:
                if row["id"] not in seen_ids:  # a new row pushes an old one onto the next page
                    seen_ids.add(row["id"])
                    yield row
            # Some of Gitea's lists have a count and no `Link` header.
            total_count = int(response.headers.get("x-total-count", 0))
            if next_link := response.links.get("next"):
                next_query = dict(parse_qsl(urlsplit(next_link["url"]).query))
                query |= {key: next_query[key] for key in ("page", "after") if key in next_query}
            elif rows and "link" not in response.headers and len(seen_ids) < total_count:
                query["page"] = page + 1
            else:
                return
        raise TicketError(f"the tracker's list has more than {MAX_PAGES} pages", "narrow the request")

    def send_request(
        self,
        method: str,
        path: str,
        *,
        root_url: str | None = None,
        query: Mapping[str, Any] | None = None,
        body: Mapping[str, Any] | None = None,
        headers: Mapping[str, str] | None = None,
        is_anonymous: bool = False,
        has_effect: bool = False,
    ) -> httpx2.Response:
        """Return the response, retrying for at most `max_wait` seconds.

        A request that `has_effect` is resent only if the tracker cannot have applied it. `root_url` is for
        the server's endpoints outside its REST API.
        """
        headers = dict(headers or {})
        if not is_anonymous:
            headers["Authorization"] = f"Bearer {read_token(self.token_variable)}"
        url = (root_url or self.root_url) + path
        bucket = next((name for name in ("search", "graphql") if path.startswith(f"/{name}")), "core")
        deadline, delay = time.monotonic() + self.max_wait, INITIAL_RETRY_DELAY
        while True:
            self._wait_for_rate_limit(bucket, deadline)
            try:
                response = self.client.request(method, url, params=query, json=body, headers=headers)
            except httpx2.RequestError as error:
                _reject_certificate_error(error)
                cause, may_have_arrived = "the tracker did not answer", not isinstance(error, NOT_SENT_ERRORS)
            else:
                if self._record_rate_limit(bucket, response, delay):
                    delay *= 2
                    continue
                if not response.is_server_error and response.status_code != 408:
                    return response
                cause, may_have_arrived = f"the tracker answered with status {response.status_code}", True
            if may_have_arrived and has_effect:
                raise _build_outcome_unknown(cause)
            if time.monotonic() + delay > deadline:
                raise TrackerUnavailable(cause, f"check that {self.root_url} is up, or raise `max_wait`")
            time.sleep(delay * random.uniform(0.5, 1))
            delay = min(delay * 2, MAX_RETRY_DELAY)

    def parse_response(self, response: httpx2.Response) -> Any:
        """Return the JSON of a successful response, or raise `TicketError`."""
        if not response.is_success:
            raise self._build_status_error(response.status_code)
        try:
            return response.json()
        except ValueError:
            raise TicketError(f"{self.root_url} does not answer as a tracker's API", "check `url`") from None

    def _build_status_error(self, status: int) -> TicketError:
        if status in (404, 410):
            return TicketNotFound("the tracker has no such item", "or the token may not see it")
        if status < 400:
            hint = "redirects are not followed: if the repository was renamed, update `url` or `repos`"
            return TicketMoved("the ticket or its repository has moved", hint)
        hints = {401: f"check the token in {self.token_variable}", 403: "check the token's permissions"}
        return TicketError(f"the tracker refused the request with status {status}", hints.get(status, ""))

    def _record_rate_limit(self, bucket: str, response: httpx2.Response, min_delay: float) -> bool:
        """Store the wait that `response` asks for. Return whether the rate limit rejected the request."""
        delay = _parse_rate_limit_delay(response)
        if delay is None:
            return False
        reset_time = time.monotonic() + max(delay, min_delay)
        self._rate_limit_reset[bucket] = max(reset_time, self._rate_limit_reset.get(bucket, 0))
        return response.status_code in (403, 429)

    def _wait_for_rate_limit(self, bucket: str, deadline: float) -> None:
        while (remaining := self._rate_limit_reset.get(bucket, 0) - time.monotonic()) > 0:
            if self._rate_limit_reset[bucket] > deadline:
                raise TrackerUnavailable(
                    f"the tracker's rate limit is exhausted for another {remaining:.0f} s",
                    "try again then, or raise `max_wait`",
                )
            time.sleep(remaining)


def _build_outcome_unknown(cause: str) -> OutcomeUnknown:
    return OutcomeUnknown(f"{cause}, so the change may or may not have been made: check the ticket")


def _reject_certificate_error(error: BaseException | None) -> None:
    while error is not None:
        if isinstance(error, ssl.SSLCertVerificationError):
            hint = "name its authority in `ca_file`"
            raise TicketError("the tracker's certificate cannot be verified", hint) from None
        error = error.__cause__ or error.__context__


def _parse_rate_limit_delay(response: httpx2.Response) -> float | None:
    """Return the number of seconds that `response` asks the client to wait, if any."""
    headers, status = response.headers, response.status_code
    try:
        now = parsedate_to_datetime(headers["date"]).timestamp()  # reset times use the tracker's clock
    except KeyError, ValueError:
        now = time.time()
    if (retry_after := headers.get("retry-after")) and response.is_error:
        with suppress(ValueError):
            if retry_after.isdigit():
                return int(retry_after)
            return parsedate_to_datetime(retry_after).timestamp() - now
    if headers.get("x-ratelimit-remaining") == "0" and headers.get("x-ratelimit-reset", "").isdigit():
        return int(headers["x-ratelimit-reset"]) - now
    if status == 429 or (status == 403 and "rate limit" in response.text.lower()):
        return 60  # GitHub's advice if no header gives a time
    return None
