"""Keeps the sessions of waiting runs in the process, so that an approval continues one without a replay.

This is only a cache. The journal has everything, and a run whose session is missing or stale is replayed.
"""
