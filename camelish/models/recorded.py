"""Records and replays any model's replies, with batch export and import of unanswered requests."""

import json
import re
import threading
from dataclasses import replace
from decimal import Decimal
from pathlib import Path

from camelish.capabilities.support.files import open_owner_only, read_text
from camelish.models.protocol import PROBLEM_MESSAGES, Model, ModelError, Reply, Request

FORMAT_VERSION = 1
REPLY_FILE = re.compile(r"(?P<role>planner|quarantine)-(?P<key>[0-9a-f]{32})\.reply\.txt")


class ReplyNotRecorded(ModelError):
    """The recording has no reply to the request."""


class Recorded:
    """Replays the JSON Lines file at `path`. Other requests are sent to `live` and recorded.

    The file holds replies and the hashes of their requests, but no prompts.
    """

    def __init__(self, path: str | Path, live: Model | None = None) -> None:
        self.path = Path(path).expanduser()
        self.live = live
        self.sequential: bool = getattr(live, "sequential", False)
        self.unanswered: dict[str, Request] = {}
        """The requests that raised `ReplyNotRecorded`, by key."""
        self._lock = threading.Lock()
        self._replies: dict[str, Reply] = {}
        text = read_text(self.path, ModelError) if self.path.exists() else ""
        self._lacks_final_newline = bool(text) and not text.endswith("\n")
        for line_number, line in enumerate(text.split("\n"), 1):
            if line.strip():
                self._replies.setdefault(*_parse_entry(line, f"{self.path}, line {line_number}"))

    @property
    def is_priced(self) -> bool:
        return getattr(self.live, "is_priced", True)

    def ready(self) -> None:
        if ready := getattr(self.live, "ready", None):
            ready()

    def complete(self, request: Request) -> Reply:
        if request.key in self._replies:
            return replace(self._replies[request.key], cost=Decimal(0))
        if self.live is not None:
            reply = self.live.complete(request)
            return replace(self._record_reply(request.key, request.role, reply), cost=reply.cost)
        with self._lock:
            self.unanswered[request.key] = request
        raise ReplyNotRecorded(
            f"{self.path} has no reply to {request.role} request {request.key}",
            "a change to the request, the tools, the data or the date needs a new recording",
        )

    def export(self, directory: str | Path) -> list[Path]:
        """Write each unanswered request to `ROLE-KEY.request.txt` in `directory`, and return those files."""
        with self._lock:
            requests = sorted(self.unanswered.items())
        files = {Path(directory, f"{r.role}-{key}.request.txt"): r for key, r in requests}
        try:
            Path(directory).mkdir(parents=True, exist_ok=True)
            for file, request in files.items():
                with open(file, "wb", opener=open_owner_only) as stream:
                    stream.write(_format_transcript(request).encode(errors="backslashreplace"))
        except OSError as error:
            raise ModelError(f"cannot write to {directory}: {error.strerror}") from None
        return list(files)

    def load_answers(self, directory: str | Path) -> int:
        """Record each `ROLE-KEY.reply.txt` in `directory`, and return how many were new.

        Each file contains only the reply's text. A reply that is already recorded is never replaced.
        """
        if not Path(directory).is_dir():
            raise ModelError(f"{directory} is not a directory")
        new_replies = []
        for file in sorted(Path(directory).glob("*.reply.txt")):
            match = REPLY_FILE.fullmatch(file.name)
            if not match:
                raise ModelError(f"{file} names no request", "answer NAME.request.txt in NAME.reply.txt")
            if match["key"] not in self._replies:
                text = read_text(file, ModelError).strip()
                if not text:
                    raise ModelError(f"{file} is empty", "write the model's reply in it, or remove it")
                new_replies.append((match["key"], match["role"], Reply(text)))
        for key, role, reply in new_replies:
            self._record_reply(key, role, reply)
        return len(new_replies)

    def _record_reply(self, key: str, role: str, reply: Reply) -> Reply:
        """Record `reply` unless `key` already has one. Return the recorded reply, as a replay would."""
        line = json.dumps({"version": FORMAT_VERSION, "key": key, "role": role, **reply.to_json()})
        with self._lock:
            if key not in self._replies:
                separator = "\n" if self._lacks_final_newline else ""
                try:
                    self.path.parent.mkdir(parents=True, exist_ok=True)
                    # One unbuffered append, so that lines from several processes do not interleave.
                    with open(self.path, "ab", buffering=0, opener=open_owner_only) as stream:
                        stream.write(f"{separator}{line}\n".encode())
                except OSError as error:
                    raise ModelError(f"cannot write to {self.path}: {error.strerror}") from None
                self._lacks_final_newline = False
                self._replies[key] = reply
                self.unanswered.pop(key, None)
            return self._replies[key]


def _parse_entry(line: str, location: str) -> tuple[str, Reply]:
    try:
        fields = json.loads(line)
        if fields["version"] != FORMAT_VERSION:
            raise ModelError(f"{location}: this camelish reads only version {FORMAT_VERSION} of a recording")
        reply = Reply.from_json(fields)
        has_valid_usage = all(isinstance(count, int) for count in fields["usage"].values())
        match fields:
            case {"key": str(key), "text": str()} if has_valid_usage and reply.problem in (
                None,
                *PROBLEM_MESSAGES,
            ):
                return key, reply
    except ValueError, LookupError, TypeError:
        pass
    raise ModelError(
        f"{location}: this is not a recorded reply", "each line is one JSON object: fix or remove this one"
    )


def _format_transcript(request: Request) -> str:
    parts = [("system", request.system), *request.messages]
    if request.schema is not None and (schema := json.dumps(request.schema)) not in request.text:
        parts.insert(1, ("JSON Schema of the reply", schema))
    return "\n\n".join(f"=== {heading} ===\n{text}" for heading, text in parts) + "\n"
