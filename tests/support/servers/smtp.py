"""An SMTP server on loopback that stores what it receives. It refuses any recipient named `nobody`."""

import ssl
from base64 import b64decode
from contextlib import contextmanager
from dataclasses import dataclass, field

from aiosmtpd.controller import Controller
from aiosmtpd.smtp import AuthResult

from tests.support.servers.dovecot import PASSWORD, free_port

TOKEN = "an-oauth-token"


@dataclass
class SmtpServer:
    port: int
    options: dict
    envelopes: list = field(default_factory=list)
    login_count: int = 0
    select_fault: object = lambda stage: None
    """Takes "RCPT", "DATA" or "CONFIRM". Returns a reply, "drop" to close the connection, or None."""
    is_valid_token: object = lambda token: token == TOKEN
    controller: Controller | None = None

    def start_server(self):
        self.controller = Controller(
            self,
            hostname="127.0.0.1",
            port=self.port,
            server_hostname="smtp.example",
            ready_timeout=30,
            authenticator=self.check_password,
            **self.options,
        )
        self.controller.start()

    def stop_server(self):
        if self.controller:
            self.controller.stop()
            self.controller = None

    def inject_fault(self, server, stage):
        fault = self.select_fault(stage)
        if fault == "drop":
            server.transport.abort()
        return fault

    def check_password(self, server, session, envelope, mechanism, login):
        self.login_count += 1
        return AuthResult(success=login.password in (PASSWORD.encode(), TOKEN.encode()), handled=False)

    async def handle_RCPT(self, server, session, envelope, address, options):
        if not session.authenticated:
            return "530 Log in first"
        if address.startswith("nobody@"):
            return "550 No such user"
        envelope.rcpt_tos.append(address)
        return self.inject_fault(server, "RCPT") or "250 OK"

    async def handle_DATA(self, server, session, envelope):
        if refusal := self.inject_fault(server, "DATA"):
            return refusal
        self.envelopes.append(envelope)
        return self.inject_fault(server, "CONFIRM") or "250 OK"

    async def auth_XOAUTH2(self, server, args):
        token = b64decode(args[1]).decode().partition("\1auth=Bearer ")[2].removesuffix("\1\1")
        return AuthResult(success=self.is_valid_token(token), handled=False)


@contextmanager
def smtp_server(authority=None, security="starttls"):
    """`authority` is the `trustme.CA` that signs its certificate, unless `security` is "none"."""
    options = {"auth_require_tls": security == "starttls"}
    if security != "none":
        context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        authority.issue_cert("127.0.0.1").configure_cert(context)
        options["ssl_context" if security == "tls" else "tls_context"] = context
    server = SmtpServer(free_port(), options)
    server.start_server()
    try:
        yield server
    finally:
        server.stop_server()
