"""The planner writes plans from the request and the tools' signatures. It sees no untrusted text."""

from camelish.planner.conversation import Planner

__all__ = ["Planner"]
