"""Gmail, through `google-auth` and `google-auth-oauthlib`."""

from datetime import UTC, datetime
from functools import partial

from google.auth.exceptions import RefreshError, TransportError
from google.auth.transport.requests import Request
from google.oauth2.credentials import Credentials
from google_auth_oauthlib.flow import Flow
from oauthlib.oauth2 import OAuth2Error

from camelish.capabilities.support.environment import read_token
from camelish.connectors.mail.oauth.provider import DEFAULT_LIFETIME, Authorization, Grant, Provider
from camelish.connectors.mail.records import MailError

SCOPES = ["https://mail.google.com/"]


class GoogleProvider(Provider):
    def begin_authorization(self, redirect_uri: str, state: str) -> Authorization:
        client = {
            "client_id": self.settings.client_id,
            "client_secret": self._read_client_secret(),
            "auth_uri": self.settings.authorization_url,
            "token_uri": self.settings.token_url,
        }
        flow = Flow.from_client_config({"installed": client}, SCOPES, redirect_uri=redirect_uri)
        # Without `prompt`, Google issues a refresh token only at the first sign-in.
        url, _ = flow.authorization_url(state=state, prompt="consent", login_hint=self.username)
        return Authorization(url, partial(self._redeem_response, flow))

    def refresh_grant(self, refresh_token: str) -> Grant:
        credentials = Credentials(  # type: ignore[no-untyped-call]
            None,
            refresh_token=refresh_token,
            token_uri=self.settings.token_url,
            client_id=self.settings.client_id,
            client_secret=self._read_client_secret(),
        )
        with self.translate_errors(TransportError):
            try:
                credentials.refresh(partial(Request(), timeout=self.timeout))  # type: ignore[no-untyped-call]
            except RefreshError as error:
                response = next((each for each in error.args if isinstance(each, dict)), {})
                raise self.create_error(response) from None
        lifetime = DEFAULT_LIFETIME
        if credentials.expiry:
            lifetime = (credentials.expiry.replace(tzinfo=UTC) - datetime.now(UTC)).total_seconds()
        return Grant(str(credentials.token), credentials.refresh_token, lifetime)

    def _redeem_response(self, flow: Flow, parameters: dict[str, str]) -> Grant:
        if "code" not in parameters:
            raise self.create_error(parameters)
        with self.translate_errors():
            try:
                return self.parse_grant(flow.fetch_token(code=parameters["code"], timeout=self.timeout))
            except OAuth2Error as error:
                raise self.create_error({"error": error.error}) from None
            except Warning:  # oauthlib raises this if the granted scopes differ from `SCOPES`
                raise MailError("the granted scopes are not Gmail's", "allow access to Gmail") from None

    def _read_client_secret(self) -> str:
        return read_token(self.settings.client_secret_env, "the OAuth client's secret", MailError)
