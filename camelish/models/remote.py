"""The base class of HTTP back ends: client creation, the API key, the timeout and retries."""

import random
import threading
import time
from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from decimal import Decimal
from ipaddress import ip_address
from typing import Any
from urllib.parse import urlsplit

from camelish.capabilities.support.environment import read_token
from camelish.capabilities.support.event_loop import run_async
from camelish.models.failures import Failure, FailureReason
from camelish.models.prices import Price, compute_list_cost
from camelish.models.protocol import ModelError, Reply, Request, Usage
from camelish.models.schemas import WireSchema

CONNECT_TIMEOUT = 10.0
INITIAL_RETRY_DELAY = 0.5
MAX_RETRY_DELAY = 60.0


@dataclass(frozen=True)
class WireRequest:
    """A `Request` in the shape that chat APIs take."""

    system: str
    messages: list[dict[str, str]]
    schema: WireSchema | None


class RemoteModel(ABC):
    """A model behind an HTTP API.

    Args:
        model: The provider's name for the model.
        base_url: The URL of the API, if not the provider's default.
        key_variable: The environment variable that holds the API key, if not the provider's default.
        max_tokens: The maximum length of a reply, including reasoning.
        timeout: The maximum duration of one attempt in seconds, from connecting to the last byte.
        retries: The number of further attempts after a rate limit, a timeout or a server error.
        price: The price of the tokens, if not the list price.
    """

    provider: str
    key_variable = ""
    credentials_description = ""
    """What an error tells the user to check, if not `key_variable`."""
    max_tokens = 16_000

    def __init__(
        self,
        model: str,
        base_url: str | None = None,
        *,
        key_variable: str | None = None,
        max_tokens: int | None = None,
        timeout: float = 300.0,
        retries: int = 3,
        price: Price | None = None,
    ) -> None:
        self.model = model
        self.base_url = base_url
        self.key_variable = key_variable or self.key_variable
        self.max_tokens = max_tokens or self.max_tokens
        self.timeout = timeout
        self.retries = retries
        self.price = price
        self.name = f"{self.provider}:{model}"
        self._client: Any = None
        self._lock = threading.Lock()

    @property
    def is_priced(self) -> bool:
        return self.price is not None or compute_list_cost(self.provider, self.model, Usage()) is not None

    def ready(self) -> None:
        """Raise `ModelError` if the API key is missing, so that a run fails before its first tool call."""
        if self._client is None:
            self._read_key()

    def complete(self, request: Request) -> Reply:
        schema = None if request.schema is None else WireSchema(request.schema)
        messages = [{"role": role, "content": self._escape_text(text)} for role, text in request.messages]
        wire_request = WireRequest(self._escape_text(request.system), messages, schema)
        result = self._send_with_retries(wire_request)
        if schema and isinstance(result, Failure) and result.is_schema_rejection:
            # The prompt also describes the schema, and the caller validates the answer in any case.
            result = self._send_with_retries(replace(wire_request, schema=None))
        if isinstance(result, Failure):
            if result.problem:
                return Reply("", Usage(calls=1), result.problem, Decimal(0))
            raise result.to_error(self.name, self.credentials_description or self.key_variable)
        result = replace(result, cost=self._compute_cost(result))
        if result.problem:
            return replace(result, text="")
        return replace(result, text=schema.unwrap_answer(result.text)) if schema else result

    @abstractmethod
    def _create_client(self) -> Any:
        """Create the asynchronous client, with its own retries disabled."""

    @abstractmethod
    async def _send_request(self, client: Any, request: WireRequest) -> Reply | Failure:
        """Make one attempt. Return the client's errors as a `Failure`: they can quote the key or the data."""

    def _compute_cost(self, reply: Reply) -> Decimal | None:
        is_free = self.price is not None and not (self.price.input or self.price.output)
        if not (reply.usage.input or reply.problem or is_free):  # the server reported no token counts
            return None
        if self.price:
            return self.price.compute_cost(reply.usage, reply.cache_write_tokens)
        return compute_list_cost(self.provider, self.model, reply.usage, reply.cache_write_tokens)

    def _escape_text(self, text: str) -> str:
        """Escape lone surrogates, which malformed mail can contain and UTF-8 cannot encode."""
        return text.encode(errors="backslashreplace").decode()

    def _read_key(self) -> str:
        return read_token(self.key_variable, f"the API key of {self.name}", ModelError)

    def _get_client(self) -> Any:
        with self._lock:
            if self._client is None:
                self._client = self._create_client()
            return self._client

    def _send_with_retries(self, request: WireRequest) -> Reply | Failure:
        client = self._get_client()
        result = run_async(self._send_with_timeout, client, request)
        for retry_index in range(self.retries):
            if not (isinstance(result, Failure) and result.is_transient):
                break
            backoff = min(INITIAL_RETRY_DELAY * 2**retry_index, MAX_RETRY_DELAY) * random.uniform(0.75, 1)
            delay = result.retry_after or backoff
            if delay > MAX_RETRY_DELAY:
                break
            time.sleep(delay)
            result = run_async(self._send_with_timeout, client, request)
        return result

    async def _send_with_timeout(self, client: Any, request: WireRequest) -> Reply | Failure:
        import anyio

        # An HTTP client's own timeout restarts with every byte, so a slow server would never reach it.
        with anyio.move_on_after(self.timeout):
            try:
                return await self._send_request(client, request)
            except ValueError, AttributeError, LookupError, TypeError:
                return Failure(FailureReason.INVALID_RESPONSE)
        return Failure(FailureReason.TIMEOUT)


def build_http_options(base_url: str | None) -> dict[str, Any]:
    """Return `httpx2.AsyncClient` arguments for a client of `base_url`."""
    import httpx2

    options: dict[str, Any] = {"timeout": httpx2.Timeout(None, connect=CONNECT_TIMEOUT)}
    if base_url and is_local_url(base_url):
        # With an explicit transport, the client ignores the proxy variables of the environment.
        options |= {"transport": httpx2.AsyncHTTPTransport(), "follow_redirects": False}
    return options


def is_local_url(url: str) -> bool:
    """Return whether a connection to `url` stays on this machine, as one to 0.0.0.0 also does."""
    host = (urlsplit(url).hostname or "").removesuffix(".")
    try:
        address = ip_address(host)
    except ValueError:
        return host.rpartition(".")[2] == "localhost"
    return address.is_loopback or address.is_unspecified
