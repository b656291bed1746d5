"""A channel: one destination for notices, which Apprise delivers to."""

import concurrent.futures.thread  # noqa: F401  (Apprise imports it, which fails once the interpreter exits)
from typing import Annotated, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

from camelish.capabilities.errors import CamelishError
from camelish.capabilities.support.environment import read_secret

EventKind = Literal["approval", "failure", "alert"]
ChannelName = Annotated[str, Field(pattern=r"^[\w-]+$", max_length=60)]  # `{1,60}` takes 50 ms to compile


class NotificationFailed(CamelishError):
    """A notice was not delivered. The message never contains the channel's URL."""


class Channel(BaseModel):
    """A `[notifications.NAME]` table of camelish.toml."""

    model_config = ConfigDict(extra="forbid", str_strip_whitespace=True, hide_input_in_errors=True)

    url: Annotated[str | None, Field(repr=False)] = None
    """An Apprise URL, such as "jsons://hooks.acme.example/camelish"."""
    url_env: Annotated[str, Field(pattern=r"^[A-Za-z_][A-Za-z0-9_]*$")] | None = None
    """The environment variable that holds the URL, for one that contains a secret."""
    events: Annotated[list[EventKind], Field(min_length=1)] = ["approval", "failure", "alert"]

    @model_validator(mode="after")
    def _check_single_url(self) -> Self:
        if bool(self.url) == bool(self.url_env):
            raise ValueError("give either `url` or `url_env`")
        return self

    def send_message(self, title: str, body: str) -> None:
        """Deliver plain text, or raise `NotificationFailed`."""
        try:
            import apprise
        except ModuleNotFoundError:
            raise NotificationFailed("Apprise is not installed", "install camelish[notifications]") from None
        url = self.url or read_secret(self.url_env or "", "an Apprise URL", NotificationFailed).strip()
        # The first two options avoid Apprise's thread pool, which takes no work while the interpreter exits.
        # Its socket timeouts still apply.
        asset = apprise.AppriseAsset(
            async_mode=False,
            service_timeout=0,
            app_id="camelish",
            app_desc="camelish",
            image_url_mask="",
            image_url_logo="",
        )
        service = apprise.Apprise.instantiate(url, asset=asset)
        if service is None:
            raise NotificationFailed("Apprise does not support its URL", "a webhook is jsons://HOST/PATH")
        if not apprise.Apprise(service, asset).notify(body, title, body_format=apprise.NotifyFormat.TEXT):
            raise NotificationFailed("the service is unreachable, or refused the notice")
