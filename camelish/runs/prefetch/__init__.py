"""Sends a loop's questions to the quarantined model concurrently, before the plan reaches them.

After a slow request, a `LookaheadSession` replays the run and continues past the end of its journal. There a
tool call or an unanswered question abandons only the current iteration. The questions that it collects are
sent together, and the look-ahead is repeated for the questions that depend on the replies. The run itself
executes unchanged, and finds the replies in its journal.
"""
