"""`camelish login`: sign in to Gmail or Microsoft 365."""

import webbrowser
from functools import partial
from pathlib import Path
from threading import Thread

import click

from camelish.capabilities.errors import CamelishError
from camelish.cli import common
from camelish.connectors.mail.oauth.redirect import sign_in_with_browser


@click.command()
@click.option("--device-code", is_flag=True, help="Microsoft only: sign in with a code, on any device.")
@click.option("--no-browser", is_flag=True, help="Print the sign-in page's URL without opening it.")
@click.option(
    "--port", type=click.IntRange(0, 65535), default=0, help="Loopback port for the redirect. [default: any]"
)
@common.config_options
def login(device_code: bool, no_browser: bool, port: int, config: Path | None, store: str | None) -> None:
    """Sign in to the account of [imap.oauth], and store a refresh token that only you can read.

    The stored token is replaced only after the IMAP server has accepted the new one.
    """
    settings = common.load_config(config, store).imap
    if settings is None or settings.oauth is None:
        raise CamelishError(
            "the settings have no [imap.oauth] table",
            'add one with `client_id`, and `provider = "google"` or `"microsoft"`',
        )
    credential = settings.create_oauth_credential()
    credential.require_replaceable_file()
    provider = credential.create_provider()
    if device_code:
        grant = provider.sign_in_with_device_code(common.say)
    else:
        grant = sign_in_with_browser(provider, port, partial(_show_url, use_browser=not no_browser))
    settings.check_access_token(grant.access_token)
    credential.save_grant(grant)
    common.say(("ok", "bold green"), f"  {settings.username} is signed in; tokens are in {credential.path}")


def _show_url(url: str, use_browser: bool) -> None:
    click.echo(f"Sign in at:\n{url}")  # not wrapped, so that it can be copied
    if use_browser:
        Thread(target=webbrowser.open, args=(url,), daemon=True).start()  # some browsers block until closed
