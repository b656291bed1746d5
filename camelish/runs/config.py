"""The configuration that all sessions of one agent share."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

from camelish.answer import inert
from camelish.capabilities.policy import Policy
from camelish.capabilities.tools import Tool
from camelish.interpreter.limits import Limits
from camelish.runs.approvals import Approver
from camelish.runs.detectors import Detector
from camelish.runs.models import LazyModel
from camelish.runs.remembered import RememberedStore
from camelish.runs.result import Run
from camelish.runs.secrets import redact_secrets


@dataclass(frozen=True)
class SessionConfig:
    """Immutable tools, models, policy and limits. `Agent` documents each field."""

    tools: Mapping[str, Tool]
    policy: Policy
    planner: LazyModel
    quarantine: LazyModel
    approver: Approver | None
    approval_ttl: timedelta
    detectors: Sequence[Detector]
    clock: Callable[[], datetime]
    limits: Limits
    concurrency: int
    repairs: int
    remembered: RememberedStore
    on_run_end: Callable[[Run], object] | None

    def load_models(self, helper_names: Iterable[str]) -> None:
        """Load the models that these plan helpers use. Raise `ModelError` if one is misconfigured."""
        for name in helper_names:
            (self.planner if name in ("follow", "observe") else self.quarantine).load()

    def sanitize_error(self, error: object) -> str:
        """Return the message of `error` without secrets and with untrusted links made inert."""
        return inert(redact_secrets(str(error)), self.policy.allows_host)
