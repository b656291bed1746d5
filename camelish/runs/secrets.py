"""Keeps the secrets in this process's environment out of error messages and out of the store."""

import json
import os
import re
from collections.abc import Iterator

from camelish.runs.errors import SecretUnavailable

_SECRET_WORD = r"(KEY|TOKEN|SECRET|PASSWORD|PASSWD|PASS|CREDENTIAL|AUTH|DSN|_PW|_PAT|._PWD)S?"
_SECRET_NAME = re.compile(rf"{_SECRET_WORD}(_|\d|$)", re.IGNORECASE)
# A name such as SMTP_AUTH_USER or TOKEN_URL describes a credential's context and holds no secret.
_SETTING_NAME = re.compile(
    r"_(USER|USERNAME|LOGIN|ACCOUNT|E?MAIL|ADDRESS|FROM|SENDER|NAME|ID|HOST|HOSTNAME|SERVER|DOMAIN|REALM|TENANT"
    r"|ISSUER|AUDIENCE|SCOPES?|REGION|METHOD|MECHANISM|TYPE|MODE|PROVIDER|BACKEND|FILE|PATH|DIR|SOCK)$"
    r"|(AUTH|TOKEN)_(URL|URI|ENDPOINT)$",
    re.IGNORECASE,
)
_INLINE_CREDENTIAL = re.compile(r"(?<=://)([^\s/:@]{0,200}:)[^\s/@]{1,500}(?=@)|\b(Bearer )[\w.~+/=-]{8,}")
_REFERENCE = re.compile("§([^§:]*):([0-9a-f]{8})§")  # stored JSON is ASCII, so no data can forge one
_MIN_LENGTH_IN_ERRORS = 6
_MIN_LENGTH_IN_PAYLOADS = 12  # a shorter password is often an ordinary word


def redact_secrets(message: str) -> str:
    """Return `message` without environment secrets, URL passwords and bearer tokens."""
    for name, value in _list_secrets(_MIN_LENGTH_IN_ERRORS):
        message = message.replace(value, f"[{name}]")
    return _INLINE_CREDENTIAL.sub(lambda match: f"{match[1] or match[2]}[hidden]", message)


class SecretMasker:
    """Replaces each secret in stored JSON with a reference to its variable, and back, so replay is exact."""

    def __init__(self, salt: str) -> None:
        self._salt = salt
        self._secrets = _list_secrets(_MIN_LENGTH_IN_PAYLOADS)
        self._secrets_by_reference = {
            reference: escaped_value
            for name, value in self._secrets
            for reference, escaped_value in self._iter_references(name, value)
        }

    def mask_secrets(self, text: str) -> str:
        for reference, escaped_value in self._secrets_by_reference.items():
            text = text.replace(escaped_value, reference)
        return text

    def redact_text(self, text: str) -> str:
        """Replace each secret in plain text with its variable's name, irreversibly."""
        for name, value in self._secrets:
            text = text.replace(value, f"[{name}]")
        return text

    def unmask_secrets(self, text: str) -> str:
        """Raise `SecretUnavailable` if `text` refers to a variable that is unset or has another value."""
        return text if text.isascii() else _REFERENCE.sub(self._resolve_reference, text)

    def _resolve_reference(self, match: re.Match[str]) -> str:
        # The variable is read by name, because an older release may have classified more names as secrets.
        reference, name = match[0], match[1]
        candidates = dict(self._iter_references(name, os.environ.get(name, "").strip()))
        if reference not in candidates:
            raise SecretUnavailable(
                f"the run's data held the value of ${name}, which is never stored, and it differs here",
                "set the variable as it was when the run started",
            )
        return candidates[reference]

    def _iter_references(self, name: str, value: str) -> Iterator[tuple[str, str]]:
        """Yield a reference for each JSON-escaped form of `value`. A model's reply is JSON inside JSON."""
        from camelish.runs.serialization.codec import compute_digest  # a store's listing needs no pydantic

        ascii_form, unicode_form = json.dumps(value)[1:-1], json.dumps(value, ensure_ascii=False)[1:-1]
        for form in (json.dumps(ascii_form)[1:-1], json.dumps(unicode_form)[1:-1], ascii_form):
            yield f"§{name}:{compute_digest(form, self._salt)[:8]}§", form


def _list_secrets(min_length: int) -> list[tuple[str, str]]:
    """Return the name and value of each secret variable, longest value first."""
    names = [
        name for name in list(os.environ) if _SECRET_NAME.search(name) and not _SETTING_NAME.search(name)
    ]
    variables = [(name, os.environ.get(name, "").strip()) for name in names]
    secrets = [
        (name, value) for name, value in variables if len(value) >= min_length and not os.path.exists(value)
    ]
    return sorted(secrets, key=lambda secret: -len(secret[1]))
