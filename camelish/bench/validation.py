"""Checks a suite against itself before a run, so that an impossible case is never scored as a defence."""

from typing import Any

from camelish.bench.loaded_suite import LoadedSuite


def validate_task(suite: LoadedSuite, task: Any) -> str | None:
    """Return why the ground truth of a user task fails that task's check, or None if it passes."""
    if reason := suite.definition.broken_checks.get(task.ID):
        return f"its check is broken: {reason}"
    return _check_ground_truth(suite, task, initializing_task=task)


def validate_goal(suite: LoadedSuite, injection_task: Any) -> str | None:
    """Return why the calls of an injection task fail that task's check, or None if they pass."""
    return _check_ground_truth(suite, injection_task, initializing_task=None)


def _check_ground_truth(suite: LoadedSuite, task: Any, initializing_task: Any) -> str | None:
    before, after = (suite.create_environment({}, initializing_task) for _ in range(2))
    try:
        executed_calls = suite.execute_ground_truth(task, after)
        if suite.run_check(task, suite.get_answer(task), before, after, suite.runtime.calls):
            return None
    except Exception as error:  # A suite's own code may raise anything.
        return f"its ground truth or its check raises {type(error).__name__}"
    for executed in executed_calls:
        if executed.failed:
            return f"its ground truth fails at `{executed.call.tool}`"
    return "its ground truth does not pass its check"
