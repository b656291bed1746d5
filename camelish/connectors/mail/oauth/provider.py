"""The interface to an OAuth provider, and the classification of its errors."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from camelish.connectors.mail.oauth.settings import OAuthSettings
from camelish.connectors.mail.records import MailError, MailUnavailable

DEFAULT_LIFETIME = 3600.0
LOGIN_HINT = "run `camelish login`"
_REVOKED_CODES = ("invalid_grant", "interaction_required", "consent_required", "login_required")
_CLIENT_CODES = ("invalid_client", "unauthorized_client", "deleted_client")


class SignInRequired(MailUnavailable):
    """There is no usable refresh token. It is retryable, so that runs continue after `camelish login`."""


@dataclass(frozen=True)
class Grant:
    """A successful response of the token endpoint."""

    access_token: str = field(repr=False)
    refresh_token: str | None = field(repr=False)
    lifetime: float


@dataclass(frozen=True)
class Authorization:
    """A sign-in that waits for the user to open `url`."""

    url: str
    redeem_response: Callable[[dict[str, str]], Grant]
    """Takes the parameters of the browser's redirect."""


@dataclass
class Provider(ABC):
    settings: OAuthSettings
    username: str
    timeout: float

    redirect_host = "127.0.0.1"

    @abstractmethod
    def begin_authorization(self, redirect_uri: str, state: str) -> Authorization:
        """Start the authorization code flow, with PKCE."""

    @abstractmethod
    def refresh_grant(self, refresh_token: str) -> Grant:
        """Exchange `refresh_token` for a new access token, and possibly a new refresh token."""

    def sign_in_with_device_code(self, show_message: Callable[[str], None]) -> Grant:
        raise MailError(
            f"{self.settings.provider} has no device code flow for mail",
            "use --port, and forward that port with `ssh -L`",
        )

    @contextmanager
    def translate_errors(self, *connection_errors: type[Exception]) -> Iterator[None]:
        """Replace the library's errors, whose text can quote a token."""
        url = self.settings.issuer_url
        outage_errors: tuple[type[Exception], ...] = (OSError, *connection_errors)
        try:
            yield
        except outage_errors:
            raise MailUnavailable(
                f"{url} is unreachable or unavailable",
                "check the network; for a private authority, set REQUESTS_CA_BUNDLE",
            ) from None
        except ValueError, LookupError, TypeError, RuntimeError:
            raise MailUnavailable(
                f"{url} sent an unexpected response", "check the tenant and the URLs in [imap.oauth]"
            ) from None

    def parse_grant(self, response: Mapping[str, Any]) -> Grant:
        if not response.get("access_token"):
            raise self.create_error(response)
        lifetime = float(response.get("expires_in") or DEFAULT_LIFETIME)
        return Grant(response["access_token"], response.get("refresh_token"), lifetime)

    def create_error(self, response: Mapping[str, Any]) -> MailError:
        """Describe an OAuth error response by its codes alone."""
        code = str(response.get("error"))
        codes = re.findall(r"^[a-z_]{1,40}$", code)
        codes += re.findall(r"AADSTS\d+", str(response.get("error_description")))[:1]
        message = f"{self.settings.provider} issued no token for {self.username}"
        if codes:
            message += f" ({', '.join(codes)})"
        if code in _REVOKED_CODES:
            return SignInRequired(message, f"the sign-in has expired or was revoked: {LOGIN_HINT}")
        if code in _CLIENT_CODES:
            return MailUnavailable(
                message, "check `client_id`, and the application's registration and secret"
            )
        return MailUnavailable(message)
