"""The sources of the secret with which an `Account` logs in."""

import subprocess
from abc import ABC, abstractmethod
from dataclasses import dataclass, field

from camelish.capabilities.support.environment import read_secret
from camelish.connectors.mail.records import MailError, MailUnavailable


class Credential(ABC):
    is_token = True
    """Whether the secret is an OAuth access token, which is sent with XOAUTH2."""
    is_renewable = True
    """Whether the secret changes without the user's action, so that a new one implies no fix."""

    @abstractmethod
    def get_secret(self) -> str:
        """Return the secret for one login, or raise `MailError`."""

    @abstractmethod
    def get_hint(self) -> str:
        """Return what the user should check after a rejected login."""

    def discard_secret(self, secret: str) -> None:  # noqa: B027
        """Stop returning `secret`, which a server rejected, if another can be obtained."""


@dataclass
class EnvironmentCredential(Credential):
    """A password or a token in the environment variable `variable`."""

    variable: str
    is_token: bool = False
    is_renewable = False

    def get_secret(self) -> str:
        description = f"the mail account's {'OAuth token' if self.is_token else 'password'}"
        return read_secret(self.variable, description, MailError)

    def get_hint(self) -> str:
        return f"check {self.variable}"


@dataclass
class FixedToken(Credential):
    """An access token that has just been issued, and is not stored yet."""

    token: str = field(repr=False)
    hint: str

    def get_secret(self) -> str:
        return self.token

    def get_hint(self) -> str:
        return self.hint


@dataclass
class CommandCredential(Credential):
    """A token that `command` prints. Errors omit the command's arguments and output, which can be secret."""

    command: list[str]
    timeout: float

    def get_secret(self) -> str:
        try:
            process = subprocess.run(
                self.command, stdin=subprocess.DEVNULL, capture_output=True, timeout=self.timeout, check=True
            )
        except subprocess.TimeoutExpired:
            raise MailUnavailable(f"`token_command` did not finish in {self.timeout:g} s") from None
        except subprocess.CalledProcessError as error:
            raise MailUnavailable(
                f"`token_command` exited with code {error.returncode}", "run it in a shell to see its output"
            ) from None
        except OSError as error:
            raise MailError(
                f"cannot start the program of `token_command`: {error.strerror}",
                'write the program and each argument as separate strings: ["PROGRAM", "ARGUMENT"]',
            ) from None
        token = process.stdout.decode("utf-8-sig", errors="replace").strip()
        if not (token and token.isascii() and token.isprintable()) or " " in token:
            raise MailError("`token_command` must print one access token and nothing else")
        return token

    def get_hint(self) -> str:
        return "check that `token_command` prints a current access token for this account"
