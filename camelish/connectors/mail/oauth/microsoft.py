"""Microsoft 365, through `msal`."""

from collections.abc import Callable
from functools import partial
from typing import Any

from msal import PublicClientApplication
from msal.exceptions import MsalError

from camelish.connectors.mail.oauth.provider import Authorization, Grant, Provider

SCOPES = ["https://outlook.office.com/IMAP.AccessAsUser.All", "https://outlook.office.com/SMTP.Send"]


class MicrosoftProvider(Provider):
    redirect_host = "localhost"  # the only loopback name that Entra's portal accepts

    def begin_authorization(self, redirect_uri: str, state: str) -> Authorization:
        with self.translate_errors(MsalError):
            application = self._create_application()
            flow = application.initiate_auth_code_flow(
                SCOPES, redirect_uri, state, login_hint=self.username, response_mode="form_post"
            )
        return Authorization(flow["auth_uri"], partial(self._redeem_response, application, flow))

    def sign_in_with_device_code(self, show_message: Callable[[str], None]) -> Grant:
        with self.translate_errors(MsalError):
            application = self._create_application()
            flow = application.initiate_device_flow(SCOPES)
            if "user_code" not in flow:
                raise self.create_error(flow)
            show_message(f"Open {flow['verification_uri']} and enter the code {flow['user_code']}")
            return self.parse_grant(application.acquire_token_by_device_flow(flow))

    def refresh_grant(self, refresh_token: str) -> Grant:
        with self.translate_errors(MsalError):
            response = self._create_application().acquire_token_by_refresh_token(refresh_token, SCOPES)
            return self.parse_grant(response)

    def _redeem_response(self, application: Any, flow: dict[str, Any], parameters: dict[str, str]) -> Grant:
        with self.translate_errors(MsalError):
            return self.parse_grant(application.acquire_token_by_auth_code_flow(flow, parameters))

    def _create_application(self) -> Any:
        # Instance discovery would ask Microsoft's public cloud about an authority that the user configured.
        return PublicClientApplication(
            self.settings.client_id,
            authority=self.settings.issuer_url,
            instance_discovery=False,
            timeout=self.timeout,
        )
