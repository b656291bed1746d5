"""An OAuth provider on loopback that Google's and Microsoft's libraries, and Dovecot, can use."""

import json
import ssl
import threading
import time
from base64 import urlsafe_b64encode
from contextlib import contextmanager
from hashlib import sha256
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit
from uuid import uuid4

import trustme

CLIENT_ID, CLIENT_SECRET = "dummy-client", "dummy-client-secret"
LIFETIME = 3600

DOVECOT_PASSDB = """
passdb {{
  driver = oauth2
  mechanisms = xoauth2
  args = {path}
}}
"""
DOVECOT_INTROSPECTION = """
introspection_url = {url}
introspection_mode = post
username_attribute = email
active_attribute = active
active_value = true
"""


class OAuthProvider:
    """Issues access tokens that expire by `get_time`, and refresh tokens that work once if it `rotates`."""

    def __init__(self):
        self.authority = trustme.CA()
        self.url = self.introspection_url = ""
        self._lock = threading.Lock()
        self.reset_state()

    def reset_state(self):
        self.elapsed, self.refresh_count, self.rotates, self.failure = 0, 0, True, None
        self.access_tokens, self.refresh_tokens, self.authorizations = {}, {}, {}
        self.device_user = None

    def get_time(self):
        return time.time() + self.elapsed

    def find_user(self, access_token):
        user, expiry = self.access_tokens.get(access_token, (None, 0))
        return user if self.get_time() < expiry else None

    def issue_code(self, query, user):
        """Return the parameters of the redirect that follows the consent of `user`."""
        code = uuid4().hex
        self.authorizations[code] = user, query
        return {"code": code, "state": query["state"]}

    def issue_tokens(self, user, has_refresh_token=True):
        response = {"access_token": f"canary-{uuid4().hex}", "token_type": "Bearer", "expires_in": LIFETIME}
        self.access_tokens[response["access_token"]] = user, self.get_time() + LIFETIME
        if has_refresh_token:
            response["refresh_token"] = f"canary-{uuid4().hex}"
            self.refresh_tokens[response["refresh_token"]] = user
        return response

    def handle_request(self, path, form):
        if path.endswith("/openid-configuration"):
            endpoints = ("authorization", "token", "device_authorization")
            return 200, {f"{name}_endpoint": f"{self.url}/acme/{name}" for name in endpoints}
        if path.endswith("/introspection"):
            user = self.find_user(form["token"])
            return 200, {"active": "true" if user else "false", "email": user or ""}
        if path.endswith("/device_authorization"):
            codes = {"device_code": "device", "user_code": "ABC123", "verification_uri": f"{self.url}/device"}
            return 200, codes | {"expires_in": 60, "interval": 0}
        with self._lock:
            return self.failure or self._grant_tokens(form)

    def _grant_tokens(self, form):
        has_refresh_token = True
        if form["grant_type"] == "refresh_token":
            self.refresh_count += 1
            user, has_refresh_token = self.refresh_tokens.get(form["refresh_token"]), self.rotates
            if self.rotates:
                self.refresh_tokens.pop(form["refresh_token"], None)
        elif form["grant_type"] == "authorization_code":
            user, query = self.authorizations.pop(form["code"])
            challenge = urlsafe_b64encode(sha256(form["code_verifier"].encode()).digest()).rstrip(b"=")
            if (challenge.decode(), form["redirect_uri"]) != (query["code_challenge"], query["redirect_uri"]):
                user = None
        else:
            user = self.device_user
        if not user:
            return 400, {"error": "invalid_grant", "error_description": f"AADSTS70008: {form}"}
        return 200, self.issue_tokens(user, has_refresh_token)

    def write_dovecot_config(self, directory):
        """Return the settings with which Dovecot asks this provider about each XOAUTH2 token."""
        path = directory / "oauth2.conf"
        path.write_text(DOVECOT_INTROSPECTION.format(url=self.introspection_url))
        return DOVECOT_PASSDB.format(path=path)


class RequestHandler(BaseHTTPRequestHandler):
    def do_POST(self):
        form = dict(parse_qsl(self.rfile.read(int(self.headers.get("Content-Length", 0))).decode()))
        status, body = self.server.provider.handle_request(urlsplit(self.path).path, form)
        data = (body if isinstance(body, str) else json.dumps(body)).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(data)))
        self.end_headers()
        self.wfile.write(data)

    do_GET = do_POST

    def log_message(self, *_):
        pass


@contextmanager
def run_oauth_provider():
    provider = OAuthProvider()
    tls_server, plain_server = servers = [
        ThreadingHTTPServer(("127.0.0.1", 0), RequestHandler) for _ in range(2)
    ]
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    provider.authority.issue_cert("127.0.0.1").configure_cert(context)
    tls_server.socket = context.wrap_socket(tls_server.socket, server_side=True)
    provider.url = f"https://127.0.0.1:{tls_server.server_port}"
    provider.introspection_url = f"http://127.0.0.1:{plain_server.server_port}/introspection"
    for server in servers:
        server.provider = provider
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    try:
        yield provider
    finally:
        for server in servers:
            server.shutdown()
            server.server_close()
