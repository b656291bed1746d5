"""The public entry point: tools, models and a policy, serving any number of concurrent runs."""

from collections.abc import Callable, Iterable, Mapping
from datetime import datetime, timedelta
from functools import partial
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, Unpack

from camelish.capabilities.policy import Policy
from camelish.capabilities.tools import Tool
from camelish.interpreter.check import Plan, check
from camelish.interpreter.limits import Limits
from camelish.models import Model
from camelish.runs.answers import AnswerRecorder, ApprovalOptions
from camelish.runs.approvals import DEFAULT_TTL, Approval, Approver
from camelish.runs.chat import Chat
from camelish.runs.config import SessionConfig
from camelish.runs.context import RunContext, run_with_async_context
from camelish.runs.detectors import Detector
from camelish.runs.errors import InvalidArgument
from camelish.runs.models import LazyModel
from camelish.runs.preview import Review
from camelish.runs.remembered import RememberedDestination
from camelish.runs.result import Run
from camelish.runs.runner import Runner
from camelish.runs.specs import Bindings, build_spec, index_tools, list_tool_names, validate_tool_name
from camelish.runs.store.memory import MemoryStore

if TYPE_CHECKING:
    from camelish.runs.store import Store


class Agent:
    """Runs requests and saved plans. Its runs share no labels, variables or budgets.

    Args:
        tools: The tools that plans may call. Their names must differ.
        planner: The model that writes plans, or its name, such as "anthropic:MODEL". `run_plan` needs none.
        quarantine: The model that reads data for `extract` and the other helpers, or its name.
        policy: Rules to add to the default policy, as text or a `Path`; or a whole `Policy`.
        store: A SQLite file, a database URL or a `Store`. Without one, runs are kept in memory.
        approver: Receives each `Approval`, and returns True, False, or None to leave the run waiting. For
            a question it returns the index of an option.
        predicates: Functions that the policy may name.
        detectors: Functions that take a text and return a flag name or None.
        limits: The resource limits of each run.
        concurrency: The maximum number of concurrent requests from one run to the quarantined model.
        clock: Returns the current time, with its zone.
        repairs: How many new plans the planner may write after a plan fails at run time.
        approval_ttl: How long an approval can be answered and used.
        on_run_end: Receives the `Run` each time one ends or begins to wait, except a dry run. It is called
            under the run's lock, so it must not resume that run. Its exceptions are only logged.
        setup: Plain JSON that is stored with each run, for code that must rebuild this agent.
    """

    def __init__(
        self,
        tools: Iterable[Tool],
        planner: str | Model | None = None,
        quarantine: str | Model | None = None,
        policy: str | Path | Policy | None = None,
        *,
        store: str | PathLike[str] | Store | None = None,
        approver: Approver | None = None,
        predicates: Mapping[str, Callable[..., Any]] | None = None,
        detectors: Iterable[Detector] = (),
        limits: Limits = Limits(),  # noqa: B008
        concurrency: int = 16,
        clock: Callable[[], datetime] | None = None,
        repairs: int = 2,
        approval_ttl: timedelta = DEFAULT_TTL,
        on_run_end: Callable[[Run], object] | None = None,
        setup: dict[str, Any] | None = None,
    ) -> None:
        self.tools = index_tools(tools)
        self.policy = (
            policy if isinstance(policy, Policy) else Policy(self.tools, policy, predicates=predicates or {})
        )
        for name, tool in self.tools.items():
            if self.policy.tools.get(name) is not tool:
                raise InvalidArgument(
                    f"the policy was not built for the tool `{name}`", "build it from the agent's tools"
                )
        if concurrency < 1:
            raise InvalidArgument("`concurrency` must be at least 1")
        if not limits.tool_seconds > 0:
            raise InvalidArgument("`limits.tool_seconds` must be positive", "use math.inf for no timeout")
        self.limits = limits
        self.store = None if store is None else open_store(store)
        run_store = self.store or MemoryStore()
        self._config = SessionConfig(
            tools=self.tools,
            policy=self.policy,
            planner=LazyModel("planner", planner),
            quarantine=LazyModel("quarantine", quarantine),
            approver=approver,
            approval_ttl=approval_ttl,
            detectors=tuple(detectors),
            clock=partial(_read_clock, clock),
            limits=limits,
            concurrency=concurrency,
            repairs=repairs,
            remembered=run_store.remembered,
            on_run_end=on_run_end,
        )
        self._runner = Runner(self._config, run_store, setup)
        self._recorder = AnswerRecorder(self._runner)
        self._scope = self._runner.get_scope(None)

    # Starting runs

    def run(
        self,
        request: str,
        user: str | None = None,
        *,
        tenant: str | None = None,
        only: Iterable[str] | None = None,
        run_id: str | None = None,
    ) -> Run:
        """Have the planner write a plan for `request`, and run it until it ends or waits for an approval.

        Args:
            request: The task, in the user's words. It is trusted.
            user: The address or login of the person whom the run is for.
            tenant: An identifier that is passed to the tools and the policy.
            only: The names of the tools that the run may use. By default it may use all.
            run_id: An id for the run. If that run exists, it is resumed or returned.
        """
        return self._call_sync(
            self._runner.start_run, run_id, build_spec(self._config, user, tenant, only, request=request)
        )

    def run_plan(
        self,
        source: str,
        user: str | None = None,
        *,
        tenant: str | None = None,
        only: Iterable[str] | None = None,
        run_id: str | None = None,
        bind: Bindings | None = None,
        dry_run: bool = False,
    ) -> Run:
        """Run a saved plan. `bind` sets variables from calls: `{"mail": ("read_mail", {"id": "7"})}`.

        A dry run gates and lists its effects without making them. It is not stored.
        """
        spec = build_spec(self._config, user, tenant, only, source=source, bind=bind)
        return self._call_sync(self._runner.start_run, run_id, spec, dry_run)

    def record(
        self,
        run_id: str,
        user: str | None = None,
        tenant: str | None = None,
        *,
        request: str | None = None,
        source: str | None = None,
        only: Iterable[str] | None = None,
        bind: Bindings | None = None,
    ) -> None:
        """Store a run without executing it, unless `run_id` exists. `resume` executes it."""
        if self.store is None:
            raise InvalidArgument("this needs an agent with a store", 'give it one, as in store="runs.db"')
        spec = build_spec(self._config, user, tenant, only, request=request, source=source, bind=bind)
        if self.store.get_run(run_id) is None:  # opening an existing run would wait for its lock
            with self.store.open_run(run_id, spec, self._runner.setup) as journal:
                if journal.is_new:
                    journal.begin_run()

    def chat(
        self, user: str | None = None, *, tenant: str | None = None, only: Iterable[str] | None = None
    ) -> Chat:
        """Start a conversation, whose turns share variables and labels."""
        tool_names = None if only is None else list_tool_names(only)
        return Chat(self._runner, partial(build_spec, self._config, user, tenant, tool_names))

    # Continuing runs

    def resume(self, run_id: str) -> Run:
        """Continue a run from its journal until it ends or waits. A run with a final outcome is unchanged.

        Raise `RunNotFound` if `run_id` is unknown.
        """
        return self._call_sync(self._runner.resume_run, run_id)

    def retry(self, run_id: str) -> Run:
        """Continue a failed run from the call or model request that failed. No completed effect is repeated.

        A run that has not failed is resumed. Raise `RunConflict` if the run was purged, or if a later
        turn of its chat depends on its failure.
        """
        return self._call_sync(self._runner.retry_run, run_id)

    # Approvals

    def approve(self, approval_id: str, by: str, **options: Unpack[ApprovalOptions]) -> Run:
        """Approve a held call and resume its run. Invalid `options` raise, and leave it pending.

        Args:
            outcome: For an effect in doubt, and required there: "happened" or "retry".
            arguments: New values for some arguments. Raises `EditDenied` if a `deny` rule matches the result.
            remember: True or a duration. Lifts the hold on who wrote this exact destination, for this tool
                and user.
            accept: The id of a `Review`, whose held calls are approved too.
            exclude: The indexes of reviewed calls that are to ask again.
            budgets: New limits for the run's spent budgets, such as {"send calls": 300}.
        """
        return self._call_sync(self._approve_call, approval_id, by, options)

    def record_approval(self, approval_id: str, by: str, **options: Unpack[ApprovalOptions]) -> Approval:
        """As `approve`, but only store the answer. `resume` continues the run."""
        return self._call_sync(self._recorder.record_approval, approval_id, by, options)

    def refuse(self, approval_id: str, by: str, *, skip: bool = False) -> Run:
        """Refuse a held call, which ends its run as denied. With `skip`, omit the call and continue."""
        return self._call_sync(self._refuse_call, approval_id, by, skip)

    def answer(self, approval_id: str, by: str, index: int) -> Run:
        """Pick the option at the zero-based `index` of a question, and resume its run.

        Raise `InvalidArgument` if there is no such option, and `ApprovalConflict` if the approval is not a
        pending question.
        """
        return self._call_sync(self._answer_question, approval_id, by, index)

    def record_answer(self, approval_id: str, by: str, index: int) -> Approval:
        """As `answer`, but only store the answer. `resume` continues the run."""
        return self._recorder.record_option(approval_id, by, index)

    def review_approval(self, approval_id: str, by: str) -> Review:
        """Preview the calls that would follow a held call. This makes reads, and no effect."""
        return self._call_sync(self._recorder.review_approval, approval_id, by)

    def list_remembered(self) -> list[RememberedDestination]:
        """Return the remembered destinations that have not expired, oldest first."""
        return self._config.remembered.list_destinations(self._config.clock())

    def revoke_destination(self, remembered_id: str, by: str) -> None:
        """Forget a remembered destination. Raise `RememberedNotFound`."""
        self._config.remembered.revoke_destination(remembered_id, by)

    # Async forms

    async def arun(
        self,
        request: str,
        user: str | None = None,
        *,
        tenant: str | None = None,
        only: Iterable[str] | None = None,
        run_id: str | None = None,
    ) -> Run:
        """The async form of `run`. Async tools use the caller's loop. Cancelling prevents further calls."""
        spec = build_spec(self._config, user, tenant, only, request=request)
        return await self._call_async(self._runner.start_run, run_id, spec)

    async def arun_plan(
        self,
        source: str,
        user: str | None = None,
        *,
        tenant: str | None = None,
        only: Iterable[str] | None = None,
        run_id: str | None = None,
        bind: Bindings | None = None,
        dry_run: bool = False,
    ) -> Run:
        """The async form of `run_plan`."""
        spec = build_spec(self._config, user, tenant, only, source=source, bind=bind)
        return await self._call_async(self._runner.start_run, run_id, spec, dry_run)

    async def aresume(self, run_id: str) -> Run:
        """The async form of `resume`."""
        return await self._call_async(self._runner.resume_run, run_id)

    async def aretry(self, run_id: str) -> Run:
        """The async form of `retry`."""
        return await self._call_async(self._runner.retry_run, run_id)

    async def aapprove(self, approval_id: str, by: str, **options: Unpack[ApprovalOptions]) -> Run:
        """The async form of `approve`."""
        return await self._call_async(self._approve_call, approval_id, by, options)

    async def arefuse(self, approval_id: str, by: str, *, skip: bool = False) -> Run:
        """The async form of `refuse`."""
        return await self._call_async(self._refuse_call, approval_id, by, skip)

    async def aanswer(self, approval_id: str, by: str, index: int) -> Run:
        """The async form of `answer`."""
        return await self._call_async(self._answer_question, approval_id, by, index)

    async def areview_approval(self, approval_id: str, by: str) -> Review:
        """The async form of `review_approval`."""
        return await self._call_async(self._recorder.review_approval, approval_id, by)

    # Inspection and operations

    def check(self, source: str, *, known: Iterable[str] = ()) -> Plan:
        """Check a plan without running it, or raise `PlanRejected`. `known` names bound variables."""
        return check(source, self._scope, self._config.limits, known=tuple(known))

    def load_models(self, plan: Plan) -> None:
        """Raise `ModelError` if `plan` needs a model or an API key that is missing."""
        self._config.load_models(plan.helpers)

    def inspect(self, run_id: str, reader: str) -> Run:
        """Rebuild a run from its journal without calling a tool or a model. The access is audited."""
        return self._runner.replay_run(self._runner.store.read_journal(run_id, reader), reader)

    def stop(self, tool: str | None = None, *, by: str) -> None:
        """Block new effects of `tool`, or of every tool, in each process that shares the store."""
        self._runner.store.stop(tool and validate_tool_name(self.tools, tool), by=by)

    def lift(self, tool: str | None = None, *, by: str) -> None:
        """Remove the stop of `tool`, or every stop."""
        self._runner.store.lift(tool, by=by)

    def _call_sync[T](self, operation: Callable[..., T], *arguments: Any) -> T:
        return operation(RunContext(self._config.limits.tool_seconds), *arguments)

    async def _call_async[T](self, operation: Callable[..., T], *arguments: Any) -> T:
        return await run_with_async_context(self._config.limits.tool_seconds, operation, *arguments)

    def _approve_call(self, context: RunContext, approval_id: str, by: str, options: ApprovalOptions) -> Run:
        approval = self._recorder.record_approval(context, approval_id, by, options)
        return self._runner.resume_run(context, approval.run_id)

    def _refuse_call(self, context: RunContext, approval_id: str, by: str, skip: bool) -> Run:
        return self._runner.resume_run(context, self._recorder.record_refusal(approval_id, by, skip).run_id)

    def _answer_question(self, context: RunContext, approval_id: str, by: str, index: int) -> Run:
        return self._runner.resume_run(context, self.record_answer(approval_id, by, index).run_id)


def open_store(store: str | PathLike[str] | Store) -> Store:
    from camelish.runs.store import Store

    return store if isinstance(store, Store) else Store(store)


def _read_clock(clock: Callable[[], datetime] | None) -> datetime:
    time = clock() if clock else datetime.now()
    return time if time.tzinfo else time.astimezone()
