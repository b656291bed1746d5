"""The browser's part of a sign-in: a loopback server that receives the provider's redirect."""

import secrets
from collections.abc import Callable
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from queue import Empty, SimpleQueue
from socketserver import ThreadingTCPServer
from threading import Thread
from typing import Any
from urllib.parse import parse_qsl, urlsplit

from camelish.connectors.mail.oauth.provider import LOGIN_HINT, Grant, Provider
from camelish.connectors.mail.records import MailError

SIGN_IN_TIMEOUT = 600.0
MAX_FORM_BYTES = 65_536


def sign_in_with_browser(provider: Provider, port: int, open_url: Callable[[str], None]) -> Grant:
    """Call `open_url` with the provider's sign-in page, and wait on `port` (0 for any) for the redirect."""
    try:
        server = _RedirectServer(port)
    except OSError as error:
        raise MailError(f"cannot listen on port {port}: {error.strerror}", "choose another --port") from None
    with server:
        redirect_uri = f"http://{provider.redirect_host}:{server.server_address[1]}"
        authorization = provider.begin_authorization(redirect_uri, server.state)
        Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            open_url(authorization.url)
            parameters = server.responses.get(timeout=SIGN_IN_TIMEOUT)
        except Empty:
            raise MailError(f"the sign-in did not finish in {SIGN_IN_TIMEOUT:g} s", LOGIN_HINT) from None
        finally:
            server.shutdown()
    return authorization.redeem_response(parameters)


class _RedirectServer(ThreadingTCPServer):
    """Threaded, because a browser opens connections on which it sends nothing."""

    daemon_threads = True
    allow_reuse_address = True

    def __init__(self, port: int) -> None:
        super().__init__(("127.0.0.1", port), _RedirectHandler)
        self.state = secrets.token_urlsafe()
        self.responses: SimpleQueue[dict[str, str]] = SimpleQueue()


class _RedirectHandler(BaseHTTPRequestHandler):
    server: _RedirectServer

    def do_GET(self) -> None:
        self._accept_response(urlsplit(self.path).query)

    def do_POST(self) -> None:
        length = self.headers.get("Content-Length", "")
        form = self.rfile.read(min(int(length), MAX_FORM_BYTES)) if length.isdecimal() else b""
        self._accept_response(form.decode(errors="replace"))

    def log_message(self, format: str, *args: Any) -> None:
        """Log nothing: the request line holds the authorization code."""

    def _accept_response(self, query: str) -> None:
        parameters = dict(parse_qsl(query))
        if not secrets.compare_digest(parameters.get("state", "").encode(), self.server.state.encode()):
            self.send_error(HTTPStatus.BAD_REQUEST, "This is not the response to the current sign-in")
            return
        try:
            self.send_response(HTTPStatus.OK)
            self.send_header("Content-Type", "text/plain")
            self.end_headers()
            self.wfile.write(b"Close this tab, and return to the terminal.")
        finally:
            self.server.responses.put(parameters)
