"""Fetch a URL. The effect is `send`, because the URL itself reaches the host.

Each redirect is checked separately. Its host must be allowed, its name is resolved once, and every address
must be public. The connection goes to one of those addresses, with TLS still verified against the name.
"""

import re
from collections.abc import AsyncIterator, Callable, Sequence
from concurrent.futures import Future
from contextlib import asynccontextmanager
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network
from pathlib import Path
from threading import Thread
from typing import TYPE_CHECKING

from pydantic import BaseModel, ConfigDict, Field, IPvAnyNetwork, field_validator

from camelish.capabilities.addresses import AddressPatterns, get_match_keys, normalize_host
from camelish.capabilities.errors import CamelishError
from camelish.capabilities.labels import PUBLIC, Label
from camelish.capabilities.signatures import Caller
from camelish.capabilities.support.event_loop import run_async
from camelish.capabilities.tools import Tool
from camelish.connectors.access import build_tls_verifier
from camelish.connectors.formats.result import ExtractedText

if TYPE_CHECKING:
    from httpx2 import URL, AsyncBaseTransport, AsyncClient, Response

Address = IPv4Address | IPv6Address
Resolver = Callable[[str], Sequence[str]]

MAX_REDIRECTS = 10
_GLOBAL_UNICAST = ip_network("2000::/3")
_NAT64 = ip_network("64:ff9b::/96")
# Ranges that `is_global` accepts in whole or in part: protocol ranges, tunnels, Azure's host service.
_SPECIAL_NETWORKS = [*map(ip_network, ("192.0.0.0/24", "192.88.99.0/24", "168.63.129.16/32", "2001::/23"))]
_TEXT_MEDIA_TYPE = re.compile(r"text/.*|application/(.*\+)?(json|xml|yaml|javascript)")


class FetchError(CamelishError):
    """The URL was refused, or its page could not be fetched."""


class WebPage(BaseModel):
    url: str
    host: str
    text: str
    hidden_text: str
    public: bool
    problem: str = Field(default="", description="why it could not be read in full, if so")
    _intermediate_hosts: frozenset[str] = frozenset()
    """The hosts that redirected the request, apart from the first. Each could have selected the page."""


def is_internal(address: Address) -> bool:
    """Return whether `address` is anything but a public unicast address."""
    if isinstance(address, IPv6Address):
        if address.ipv4_mapped or address in _NAT64:
            return is_internal(IPv4Address(address.packed[-4:]))
        if address not in _GLOBAL_UNICAST:
            return True
    return (
        not address.is_global
        or address.is_multicast
        or any(address in network for network in _SPECIAL_NETWORKS)
    )


def resolve_with_system(host: str) -> list[str]:
    import socket

    return [str(result[4][0]) for result in socket.getaddrinfo(host, None, type=socket.SOCK_STREAM)]


class WebSettings(BaseModel):
    """The `[web]` table."""

    model_config = ConfigDict(extra="forbid")

    hosts: list[str] = Field(min_length=1)
    allow_internal: list[IPvAnyNetwork] = []
    max_bytes: int = Field(5_000_000, gt=0)
    timeout: float = Field(30, gt=0)
    ca_file: Path | None = None

    @field_validator("hosts")
    @classmethod
    def _check_hosts(cls, hosts: list[str]) -> list[str]:
        return [_normalize_host_pattern(host.strip()) for host in hosts]

    def tools(
        self, resolver: Resolver = resolve_with_system, transport: AsyncBaseTransport | None = None
    ) -> list[Tool]:
        """Return `fetch_url`. `resolver` maps a host to its addresses; `transport` replaces the network."""
        fetcher = _Fetcher(self, resolver, transport)

        async def fetch_url(url: str, *, caller: Caller = Caller()) -> WebPage:  # noqa: B008
            return await fetcher.fetch_page(url, caller.is_cited)

        fetch_url.__doc__ = f"The text of a web page. The allowed hosts are: {', '.join(self.hosts)}."
        return [Tool(fetch_url, effect="send", to="url", label=_get_page_label, raises=[FetchError])]

    def check_host(
        self, host: str, resolver: Resolver = resolve_with_system, transport: AsyncBaseTransport | None = None
    ) -> int:
        """Return the HTTP status of `https://HOST/`, whatever it is, or raise `FetchError`."""
        return run_async(_Fetcher(self, resolver, transport).fetch_root_status, host)


def _get_page_label(page: WebPage) -> Label:
    return Label(authors={page.host, *page._intermediate_hosts}, readers=PUBLIC if page.public else ())


def _get_host(url: URL) -> str:
    """Return the host of `url`, or an empty string if it is missing or ambiguous, as an octal address is."""
    return normalize_host(url.raw_host.decode("ascii")) or ""


def _normalize_host_pattern(pattern: str) -> str:
    name = pattern.removeprefix("*.")
    host = "*" if pattern == "*" else normalize_host(name)
    if not host:
        raise ValueError("write a bare host, such as docs.acme.example or *.acme.example")
    return pattern.removesuffix(name) + host


class _Fetcher:
    def __init__(
        self, settings: WebSettings, resolver: Resolver, transport: AsyncBaseTransport | None
    ) -> None:
        self.settings = settings
        self.allowed_hosts = AddressPatterns(settings.hosts)
        self.resolver = resolver
        self.transport = transport
        self.verify = build_tls_verifier(settings.ca_file)

    async def fetch_page(self, text: str, is_host_fixed: bool) -> WebPage:
        import asyncio

        import httpx2

        async with self._guard_request():
            urls, public, response, data = await self._follow_redirects(httpx2.URL(text), is_host_fixed)
        extracted = await asyncio.to_thread(_extract_page_text, response, data)
        page = WebPage(url=str(urls[-1]), host=_get_host(urls[-1]), public=public, **extracted._asdict())
        page._intermediate_hosts = frozenset(map(_get_host, urls)) - {_get_host(urls[0])}
        return page

    async def fetch_root_status(self, host: str) -> int:
        import httpx2

        async with self._guard_request(), self._create_client() as client:
            url = httpx2.URL(scheme="https", host=host, path="/")
            response = await self._send_request(client, url, await self._resolve_allowed_addresses(url))
            return response.status_code

    @asynccontextmanager
    async def _guard_request(self) -> AsyncIterator[None]:
        """Apply `timeout`, and raise `FetchError` in place of the client's errors."""
        import asyncio

        import httpx2

        try:
            async with asyncio.timeout(self.settings.timeout):
                yield
        except TimeoutError:
            raise FetchError(f"the page took longer than {self.settings.timeout:g} s") from None
        except httpx2.InvalidURL, UnicodeError:
            raise FetchError("the URL is not valid") from None
        except httpx2.HTTPError as error:
            if "CERTIFICATE_VERIFY_FAILED" in str(error):
                raise FetchError("the site's certificate cannot be verified") from None
            raise FetchError("the site gave no valid answer") from None

    def _create_client(self) -> AsyncClient:
        import httpx2

        return httpx2.AsyncClient(transport=self.transport, verify=self.verify, trust_env=False, timeout=None)

    async def _follow_redirects(
        self, url: URL, is_host_fixed: bool
    ) -> tuple[list[URL], bool, Response, bytes]:
        """Return the requested URLs, whether all were public, and the last response with its body."""
        urls, public = [url], True
        for _ in range(MAX_REDIRECTS + 1):
            addresses = await self._resolve_allowed_addresses(url)
            public = public and not any(map(is_internal, addresses))
            # A client for each hop, so that no connection or cookie is carried to another name.
            async with self._create_client() as client:
                response = await self._send_request(client, url, addresses)
                if not response.has_redirect_location:
                    return urls, public, response, await self._read_body(response)
            target = url.join(response.headers["location"])
            if (url.scheme, target.scheme) == ("https", "http"):
                raise FetchError("the site redirects from https to http")
            if is_host_fixed and (_get_host(target), target.port) != (_get_host(url), url.port):
                raise FetchError("a page's link redirects to another site", "name the URL in the request")
            url = target
            urls.append(url)
        raise FetchError(f"the site redirects more than {MAX_REDIRECTS} times")

    async def _resolve_allowed_addresses(self, url: URL) -> list[Address]:
        host = _get_host(url)
        if url.scheme not in ("http", "https") or not host or url.userinfo or not 0 < (url.port or 1) < 65536:
            raise FetchError("only http and https URLs with a plain host and no password can be fetched")
        if not self.allowed_hosts.matches_any(get_match_keys(host)):
            raise FetchError(
                "the URL, or a redirect, leads to a host that is not allowed", "add it to `hosts`"
            )
        try:
            addresses = [ip_address(host.strip("[]"))]
        except ValueError:
            addresses = [ip_address(result) for result in await self._resolve_host(host)]
        for address in addresses:
            if is_internal(address) and not any(address in net for net in self.settings.allow_internal):
                raise FetchError("the host has an internal address", "list its network in `allow_internal`")
        return addresses

    async def _resolve_host(self, host: str) -> Sequence[str]:
        import asyncio

        result: Future[Sequence[str]] = Future()

        def run_resolver() -> None:
            if result.set_running_or_notify_cancel():
                try:
                    result.set_result(self.resolver(host))
                except Exception:
                    result.set_result(())

        # A look-up cannot be cancelled, so it runs in a daemon thread that the timeout abandons.
        Thread(target=run_resolver, daemon=True).start()
        if addresses := await asyncio.wrap_future(result):
            return addresses
        raise FetchError("the host's name was not found")

    async def _send_request(self, client: AsyncClient, url: URL, addresses: list[Address]) -> Response:
        import httpx2

        async def send_to_address(address: Address, connect_timeout: float | None) -> Response:
            request = client.build_request(
                "GET",
                url.copy_with(host=str(address)),
                headers={"Host": url.netloc.decode("ascii"), "User-Agent": "camelish"},
                timeout=httpx2.Timeout(None, connect=connect_timeout),
                extensions={"sni_hostname": _get_host(url).strip("[]")},
            )
            return await client.send(request, stream=True)

        for address in addresses[:-1]:
            try:
                return await send_to_address(address, connect_timeout=self.settings.timeout / 10)
            except httpx2.ConnectError, httpx2.ConnectTimeout:
                continue
        return await send_to_address(addresses[-1], connect_timeout=None)

    async def _read_body(self, response: Response) -> bytes:
        if not response.is_success:
            raise FetchError(f"the site answered with status {response.status_code}")
        if not _TEXT_MEDIA_TYPE.fullmatch(_get_media_type(response)):
            raise FetchError("the URL holds no text or HTML")
        data = bytearray()
        async for chunk in response.aiter_bytes():  # decompressed, a bounded piece at a time
            data += chunk
            if len(data) > self.settings.max_bytes:
                raise FetchError(f"the page is over {self.settings.max_bytes:,} bytes", "raise `max_bytes`")
        return bytes(data)


def _get_media_type(response: Response) -> str:
    return str(response.headers.get("content-type", "text/plain")).partition(";")[0].strip().lower()


def _extract_page_text(response: Response, data: bytes) -> ExtractedText:
    from camelish.connectors.formats.files import detect_format, extract_text

    file_format = detect_format(data, "", _get_media_type(response)) or "text"
    return extract_text(data, file_format, response.charset_encoding)
