"""Runs a saved plan once for each new item of a feed.

All state is in the store. A run's id is derived from the feed and the item, so an item cannot get two runs,
and the runs that a crash or an outage left unfinished are found by querying the store.
"""

import math
import os
import time
from collections.abc import Callable
from functools import partial
from itertools import chain, zip_longest
from threading import Event
from typing import TYPE_CHECKING

from camelish.agent import Agent
from camelish.capabilities.errors import CamelishError
from camelish.connectors.feeds import BACKLOG, Feed, FeedItem
from camelish.runs.store.records import RunRecord
from camelish.workflows.heartbeat import Heartbeat
from camelish.workflows.item_runner import ItemRunner, check_item_plan
from camelish.workflows.pending_items import PendingItemQueue, QueueOptions, format_item_count
from camelish.workflows.poller import FeedPoller
from camelish.workflows.reporter import BACKLOG_HINT, Reporter
from camelish.workflows.result import Result, Summary, describe_error, logger
from camelish.workflows.state import SkippedItem, WatcherState
from camelish.workflows.threads import STOP_CHECK_SECONDS, RunThreads

if TYPE_CHECKING:
    from camelish.workflows.temporal import Temporal

_REDISPATCH_SECONDS = 300  # between searches for stored runs that Temporal does not have
_MAX_POLL_DELAY_SECONDS = 60
_MIN_PASS_SECONDS = 5  # a pass may start runs for this long before the next poll


class Watcher:
    """One isolated run of `plan` for each new item of `feed`. The constructor checks the plan.

    Args:
        name: Distinguishes two plans that are each to run on every item of one feed.
        variable: Holds the item. By default `mail`, `ticket` or `comment`, after the feed's tool; or `item`.
        concurrency: The maximum number of active runs.
        interval: Seconds between polls.
        backlog: Whether to run the items that were there at the first start. By default they are
            skipped, except by one pass over a small local mailbox.
        dry_run: Make no effect, and record nothing.
        heartbeat: A file to touch after each successful poll, except in a dry run.
        temporal: Dispatches the runs to its workers.
        on_result: Is called with each `Result`, one at a time.
        on_note: Is called with a message about skipped items and failed polls. By default it logs.
    """

    def __init__(
        self,
        agent: Agent,
        feed: Feed,
        plan: str,
        user: str | None = None,
        *,
        tenant: str | None = None,
        name: str = "",
        variable: str | None = None,
        concurrency: int = 8,
        interval: float = 10,
        backlog: bool | None = None,
        dry_run: bool = False,
        heartbeat: str | os.PathLike[str] | None = None,
        temporal: Temporal | None = None,
        on_result: Callable[[Result], object] = lambda result: None,
        on_note: Callable[[str], object] = logger.warning,
    ) -> None:
        if concurrency < 1 or not interval > 0:
            raise CamelishError("`concurrency` must be at least 1, and `interval` above 0")
        if feed.tool not in agent.tools or agent.tools[feed.tool].effect != "read":
            raise CamelishError(f"the agent has no read tool `{feed.tool}`", "give it the connector's tools")
        self.variable, self.plan = check_item_plan(agent, feed, plan, variable)
        if agent.store is None and not dry_run:
            raise CamelishError("this needs an agent with a store", 'give it one, as in store="runs.db"')
        self._store, temporal = (None, None) if dry_run else (agent.store, temporal)
        if temporal is None:
            agent.load_models(self.plan)
        self.state = WatcherState(agent.store, feed, name, is_read_only=dry_run)
        self._runner = ItemRunner(agent, self._store, plan, self.variable, feed.tool, user, tenant, temporal)
        self._reporter = Reporter(self._store, feed.name, name, on_result, on_note)
        self._concurrency, self._interval, self._backlog = concurrency, interval, backlog
        self._heartbeat = Heartbeat(heartbeat) if heartbeat and not dry_run else None
        self._is_local_mailbox = feed.name.startswith("mailbox:")
        self._poll_timeout = agent.limits.tool_seconds
        self._stop_event = Event()
        self._poller = FeedPoller(feed, self._stop_event)
        self._threads = RunThreads()
        self._next_resume_time = self._next_poll_time = self._poll_delay = 0.0
        self._is_backlog_due = False

    def once(self) -> Summary:
        """Run what is new or unfinished now, and return when those runs have ended or wait."""
        return self._watch_feed(is_single_pass=True)

    def run(self) -> Summary:
        """Poll until `stop`. A dry run makes one pass."""
        return self._watch_feed(is_single_pass=self._store is None)

    def stop(self) -> None:
        """From any thread: start no more runs. Active runs get three seconds, and are then interrupted."""
        self._stop_event.set()

    def list_skipped(self) -> list[SkippedItem]:
        """Return the items that were skipped and still have no run, oldest first."""
        return self.state.list_skipped()

    def run_skipped(self, *selectors: str) -> Summary:
        """Run the skipped items whose id or reason is in `selectors`, and return as `once` does."""
        items = [item for item in self.list_skipped() if item.id in selectors or item.reason in selectors]
        if unmatched := set(selectors).difference(*((item.id, item.reason) for item in items)):
            raise CamelishError(
                f"no skipped item has the id or reason `{min(unmatched)}`", "--skipped lists them"
            )
        if any(item.arguments is None for item in items):
            raise CamelishError(
                "some of these items were skipped without their details", "give --backlog to run them"
            )
        queue = self._create_queue(is_single_pass=True)
        queue.accept_skipped(items)
        try:
            self._start_runs(queue, [], math.inf)
            self._wait_for_threads(1, math.inf)
        finally:
            self._finish_runs(queue)
        return self._reporter.summary

    def _create_queue(self, is_single_pass: bool) -> PendingItemQueue:
        self._reporter.summary = Summary()
        plan_tools = frozenset(tool.name for _, tool in self.plan.calls)
        is_batch = is_single_pass and self._is_local_mailbox
        options = QueueOptions(self._backlog, self._store is None, is_batch, plan_tools)
        return PendingItemQueue(self.state, options, self._reporter.report_note)

    def _watch_feed(self, is_single_pass: bool) -> Summary:
        queue = self._create_queue(is_single_pass)
        self._next_resume_time = self._next_poll_time = 0.0
        self._is_backlog_due = not queue.is_first_start
        if not queue.is_first_start:
            self.state.register_source()
        try:
            while not self._stop_event.is_set():
                try:
                    is_complete = self._run_pass(
                        queue, math.inf if is_single_pass else max(self._interval, _MIN_PASS_SECONDS)
                    )
                except Exception as error:
                    if queue.is_first_start:  # probably a wrong setting, and no item can be lost yet
                        raise
                    self._reporter.report_problem(describe_error(error))
                    is_complete = True
                if is_single_pass:
                    self._wait_for_threads(1, math.inf)
                    break
                self._stop_event.wait(self._interval if is_complete else 0)
        finally:
            self._finish_runs(queue)
        return self._reporter.summary

    def _run_pass(self, queue: PendingItemQueue, max_seconds: float) -> bool:
        """Poll, then start runs for up to `max_seconds`. Return False if that time ran out."""
        if self._is_blocked_by_stop_switch():
            return True
        queue.remove_started_items()
        if time.monotonic() >= self._next_poll_time:
            self._poll_feed(queue)
        resumable_runs = []
        if time.monotonic() >= self._next_resume_time:
            resumable_runs = self._runner.list_resumable_runs(self.state.prefix, not self._next_resume_time)
            self._next_resume_time = time.monotonic() + (_REDISPATCH_SECONDS if self._runner.temporal else 0)
        return self._start_runs(queue, resumable_runs, time.monotonic() + max_seconds)

    def _poll_feed(self, queue: PendingItemQueue) -> None:
        is_first_start = queue.is_first_start
        try:
            if polled := self._poller.poll_items(
                queue.cursor, math.inf if is_first_start else self._poll_timeout
            ):
                self._reporter.report_skips(queue.accept_items(*polled), is_first_start)
                self._handle_backlog(queue)
        except Exception as error:
            self._reporter.set_poll_alert(f"the poll fails: {describe_error(error)}")
            if is_first_start:
                raise
            self._poll_delay = min(2 * self._poll_delay or self._interval, _MAX_POLL_DELAY_SECONDS)
            self._next_poll_time = time.monotonic() + self._poll_delay
            self._reporter.report_problem(
                f"cannot look for new items, and will try again: {describe_error(error)}"
            )
            return
        if polled:
            self._poll_delay = 0
            self._reporter.set_poll_alert(None)
            self._reporter.report_problem(self._heartbeat.touch_file() if self._heartbeat else None)

    def _handle_backlog(self, queue: PendingItemQueue) -> None:
        """Once per start: queue the skipped backlog that is still open or unread, or else mention it."""
        if self._is_backlog_due and (count := len(self.state.list_skipped(BACKLOG))):
            if not self._backlog:
                note = (
                    f"Still skipped: {format_item_count(count)} from before the first start. {BACKLOG_HINT}"
                )
                self._reporter.report_note(note)
            elif polled := self._poller.poll_items(None, math.inf):
                queue.accept_backlog(polled[0])
        self._is_backlog_due = False

    def _start_runs(self, queue: PendingItemQueue, resumable_runs: list[RunRecord], deadline: float) -> bool:
        """Alternate between resumable runs and new items, so that neither starves. False after `deadline`."""
        pairs = zip_longest([(run.id, run) for run in resumable_runs], list(queue.items.items()))
        for run_id, work in filter(None, chain.from_iterable(pairs)):
            if self._threads.is_active(run_id):
                continue
            if not self._wait_for_threads(self._concurrency, deadline):
                return False
            if self._is_blocked_by_stop_switch():
                break
            self._threads.start_run(run_id, partial(self._attempt_run, run_id, work))
        return True

    def _wait_for_threads(self, count: int, deadline: float) -> bool:
        """Wait until fewer than `count` runs are active. Return False at `deadline` or after `stop`."""
        while not self._stop_event.is_set() and time.monotonic() < deadline:
            if self._threads.wait_until_below(count, STOP_CHECK_SECONDS):
                return not self._stop_event.is_set()
        return False

    def _attempt_run(self, run_id: str, work: FeedItem | RunRecord) -> None:
        try:
            result = self._runner.attempt_run(run_id, work)
        except BaseException as error:
            self._next_resume_time = min(self._next_resume_time, time.monotonic())
            key = work.key if isinstance(work, FeedItem) else None
            result = Result(run_id, key, "failed", describe_error(error), retry=self._store is not None)
        if result:
            self._reporter.report_result(result)

    def _finish_runs(self, queue: PendingItemQueue) -> None:
        for run_id in self._threads.shut_down():
            self._reporter.report_note(
                f"Run {run_id} was interrupted during a call. The next start resumes it."
            )
        try:
            queue.remove_started_items()
        except CamelishError as error:
            self._reporter.report_problem(str(error))

    def _is_blocked_by_stop_switch(self) -> bool:
        """During a stop, items stay at their source instead of each ending as a stopped run."""
        tool_names = {None, *(tool.name for _, tool in self.plan.calls if tool.effect != "read")}
        if self._store and any(stop.tool in tool_names for stop in self._store.list_stops()):
            self._reporter.report_problem("the stop switch is on, so no run is started until it is lifted")
            return True
        return False
