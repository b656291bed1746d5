"""The validated fields of the `[tickets]` table."""

from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, model_validator

from camelish.connectors.access import check_url


def _validate_repository_name(name: str) -> str:
    parts = name.split("/")
    has_valid_characters = name.isascii() and all(char.isalnum() or char in "-_./" for char in name)
    if len(parts) != 2 or not has_valid_characters or not all(part.strip(".") for part in parts):
        raise ValueError("write a repository as owner/name")
    return name


class TrackerConfig(BaseModel):
    """An account on GitHub or Gitea, and the repositories that plans may use."""

    model_config = ConfigDict(extra="forbid", str_strip_whitespace=True)

    kind: Literal["github", "gitea"] = "github"
    url: str | None = None
    repos: list[Annotated[str, AfterValidator(_validate_repository_name)]] = Field(min_length=1)
    token_env: str | None = None
    account: str | None = None
    timeout: float = Field(30, gt=0)
    # Long enough for GitHub's 60 s secondary rate limit; with `timeout`, below `Limits.tool_seconds`.
    max_wait: float = Field(75, ge=0)
    ca_file: Path | None = None
    allow_http: bool = False

    @property
    def token_variable(self) -> str:
        """The environment variable that holds the access token."""
        return self.token_env or f"{self.kind.upper()}_TOKEN"

    @model_validator(mode="after")
    def _validate_url_and_repos(self) -> Self:
        if self.url is not None:
            check_url(self.url, self.allow_http)
        elif self.kind == "gitea":
            raise ValueError("Gitea needs a `url`")
        if len({repo.lower() for repo in self.repos}) < len(self.repos):
            raise ValueError("`repos` names a repository twice")
        return self
