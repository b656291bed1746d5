"""Finds the tools, predicates, detectors and models in a user's Python module."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import Any

from camelish.capabilities.errors import CamelishError
from camelish.capabilities.support.imports import import_user_module
from camelish.capabilities.tools import Tool
from camelish.project import resolve_path


@dataclass(frozen=True)
class UserModule:
    """What one module in the `tools` setting defines."""

    tools: list[Tool]
    predicates: Mapping[str, Callable[..., Any]]
    detectors: list[Callable[..., Any]]
    models: dict[str, Any]
    """Model objects by role, for a back end that has no name."""


def load_module(name: str, base_directory: Path) -> UserModule:
    """Import `name`, a `.py` file relative to `base_directory` or a dotted module name."""
    namespace = vars(_import_module(name, base_directory))
    tools = namespace.get("TOOLS", [value for value in namespace.values() if isinstance(value, Tool)])
    predicates = namespace.get("PREDICATES", {})
    if not isinstance(predicates, Mapping):
        predicates = {function.__name__: function for function in predicates}
    models = {
        role: namespace[role.upper()] for role in ("planner", "quarantine") if role.upper() in namespace
    }
    module = UserModule(list(tools), predicates, list(namespace.get("DETECTORS", ())), models)
    if not any(vars(module).values()):
        raise CamelishError(f"{name} defines no tool", 'put @tool(effect="...") above each function')
    return module


def _import_module(name: str, base_directory: Path) -> ModuleType:
    file = resolve_path(name if name.endswith(".py") else f"{name}.py", base_directory, "tools")
    if name.endswith(".py") and not file.is_file():
        raise CamelishError(f"there is no tools file {file}", "the path is relative to camelish.toml")
    return import_user_module(name, file)
