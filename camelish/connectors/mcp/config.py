"""The validated fields of an `[mcp.NAME]` table."""

from pathlib import Path
from typing import Literal, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

from camelish.capabilities.tools import Effect
from camelish.connectors.access import check_url


class ToolRecord(BaseModel):
    """The user's metadata for one of a server's tools. It uses the server's argument and field names."""

    model_config = ConfigDict(extra="forbid")

    effect: Effect
    name: str | None = None
    to: str | list[str] = []
    audience: Literal["public"] | list[str] | None = None
    amount: str | None = None
    cap: float | None = None
    completes: str | list[str] = []
    code: str | None = None
    trusted: bool | list[str] = False
    readers: Literal["public"] | list[str] = []
    author_fields: list[str] = []
    reader_fields: list[str] = []
    planner_visible: bool = False


class ServerConfig(BaseModel):
    """One server: a `command` for the stdio transport, or a `url` for streamable HTTP."""

    model_config = ConfigDict(extra="forbid", validate_by_name=True)

    name: str = "mcp"
    command: str | None = None
    args: list[str] = []
    cwd: Path = Path()
    env: list[str] = []
    log: Path | None = None
    url: str | None = None
    token_env: str | None = None
    ca_file: Path | None = None
    allow_http: bool = False
    timeout: float = Field(60, gt=0)
    lock: Path = Path("mcp.lock")
    only: list[str] | None = None
    records: dict[str, ToolRecord] = Field({}, alias="tools")

    @model_validator(mode="after")
    def _validate_transport(self) -> Self:
        if (self.command is None) == (self.url is None):
            raise ValueError("give either a `command` or a `url`")
        if self.url is not None:
            check_url(self.url, self.allow_http)
        for key in ("args", "env") if self.url else ("token_env",):
            if getattr(self, key):
                raise ValueError(f"`{key}` cannot be used with `{'url' if self.url else 'command'}`")
        if any("=" in variable for variable in self.env):
            raise ValueError("`env` lists the names of environment variables, without their values")
        return self
