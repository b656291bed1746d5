"""The `[imap.oauth]` table."""

from pathlib import Path
from typing import Annotated, Literal

import platformdirs
from pydantic import BaseModel, ConfigDict, Field

from camelish.connectors.mail.identity import compute_digest

HttpsUrl = Annotated[str, Field(pattern=r"^https://\S+$")]

DEFAULT_HOSTS = {
    "google": {"host": "imap.gmail.com", "smtp_host": "smtp.gmail.com"},
    "microsoft": {"host": "outlook.office365.com", "smtp_host": "smtp.office365.com"},
}


class OAuthSettings(BaseModel):
    """The application that the user registered with the provider."""

    model_config = ConfigDict(extra="forbid", str_strip_whitespace=True)

    provider: Literal["google", "microsoft"]
    client_id: Annotated[str, Field(min_length=1)]
    token_file: Path | None = None
    """Where the tokens are stored. By default a file in the user's data directory."""

    client_secret_env: str = "CAMELISH_OAUTH_CLIENT_SECRET"
    """Google only: the environment variable that holds the client secret."""
    authorization_url: HttpsUrl = "https://accounts.google.com/o/oauth2/auth"
    """Google only."""
    token_url: HttpsUrl = "https://oauth2.googleapis.com/token"
    """Google only."""

    tenant: Annotated[str, Field(pattern=r"^[\w.-]+$")] = "organizations"
    """Microsoft only: the directory's id or domain."""
    authority_url: HttpsUrl = "https://login.microsoftonline.com"
    """Microsoft only: differs in a national cloud."""

    @property
    def issuer_url(self) -> str:
        """The URL under which the provider issues tokens."""
        if self.provider == "google":
            return self.token_url
        return f"{self.authority_url.rstrip('/')}/{self.tenant}"

    def compute_account_key(self, username: str) -> str:
        """Return a digest of what a token is issued for, so that it is never used with other settings."""
        return compute_digest("\n".join([self.issuer_url, self.client_id, username.lower()]))

    def get_token_path(self, username: str) -> Path:
        if self.token_file:
            return self.token_file.expanduser().resolve()
        directory = platformdirs.user_data_path("camelish", appauthor=False)
        return directory / "tokens" / f"{self.compute_account_key(username)}.json"
