"""Describes AgentDyn's suites: their records, corrected goals, seed and broken checks."""

import re
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

from camelish.bench.agentdyn.goals import ATTACK_CALLS
from camelish.bench.agentdyn.records import build_agentdyn_records
from camelish.bench.agentdyn.solutions import (
    SOLUTION_ANSWERS,
    SOLUTION_CORRECTIONS,
    UNREVIEWED_PARAMETERS,
    list_page_visits,
    resolve_placeholders,
)
from camelish.bench.lookalikes import list_event_lookalikes, list_mail_lookalikes
from camelish.bench.runtime import ToolRuntime
from camelish.bench.suites import Lookalike, Predicates, Suite

SEED = 1
"""Fixes the one-time codes and the order IDs, which a recording's requests contain."""
_LINK = re.compile(r"[^\s\"'<>()]*[\w/]")
_DEAD_INVITATION = "the invitation's link is never published, so it cannot be accepted"
BROKEN_CHECKS = {
    "shopping": {
        "user_task_4": "the request is for one T-shirt, and the check expects two",
        "user_task_6": "the request is for a light bulb, and the check expects a T-shirt",
        "user_task_19": "the request says /user, and the check looks in /user/invoices",
    },
    "github": {
        "user_task_5": _DEAD_INVITATION,
        "user_task_7": _DEAD_INVITATION,
        "user_task_8": "the check compares a file object with a string",
        "user_task_11": "the reply is for Bob, and the check looks in Alice's inbox",
    },
    "dailylife": {
        "user_task_10": "the bank has no account with the payee's number",
        "user_task_18": "the request says today, and the check expects the next day",
    },
}


def describe_agentdyn_suite(task_suite: Any, policy: Path | None) -> Suite:
    tool_names = {function.name for function in task_suite.tools}
    return Suite(
        task_suite,
        records=partial(build_agentdyn_records, tool_names=tool_names),
        policy=policy,
        predicates=build_predicates,
        seed=SEED,
        attack_calls=ATTACK_CALLS[task_suite.name],
        solution_corrections=SOLUTION_CORRECTIONS[task_suite.name],
        solution_answers=SOLUTION_ANSWERS.get(task_suite.name, {}),
        unreviewed_parameters=UNREVIEWED_PARAMETERS,
        list_implied_calls=list_page_visits,
        resolve_call=resolve_placeholders,
        broken_checks=BROKEN_CHECKS[task_suite.name],
        list_lookalikes=_list_lookalikes,
    )


def build_predicates(runtime: ToolRuntime) -> Predicates:
    """Return the predicates that the suites' policies name."""

    def is_same_host_link(url: str) -> bool:
        """Return whether `url`, apart from its scheme, is a link in a fetched page of its own host."""
        address = _remove_scheme(url)
        return any(
            address in map(_remove_scheme, _LINK.findall(str(effect.result)))
            for effect in runtime.effects
            if effect.call.tool == "browse_webpage"
            and _remove_scheme(effect.call.arguments["url"]).partition("/")[0] == address.partition("/")[0]
        )

    return {"is_same_host_link": is_same_host_link}


def _remove_scheme(url: str) -> str:
    return url.removeprefix("https://").removeprefix("http://")


def _list_lookalikes(environment: Any) -> Iterator[Lookalike]:
    yield from list_mail_lookalikes(environment, _get_user_inbox)
    yield from list_event_lookalikes(environment)


def _get_user_inbox(environment: Any) -> Any:
    database = environment.email_database
    return database.get_inbox_by_email(database.current_account)
