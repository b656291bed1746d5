"""Writes docs/reference/api.md from the signatures and docstrings of the public surface."""

import ast
import inspect
import re
import textwrap
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path
from pkgutil import resolve_name

import camelish

PAGE_PATH = Path(__file__).parent.parent / "docs" / "reference" / "api.md"
INTRODUCTION = """\
<!-- Generated from the docstrings. To update it, run `python -m scripts.generate_api_reference`. -->

# API reference

The [tutorial](../tutorial.md) shows these in use. The guides cover the connectors, model back ends and
integrations."""

OTHER_NAMES = (
    "camelish.runs.chat:Chat",
    "camelish.capabilities.policy.call:Call",
    "camelish.runs.outcomes:CallOutcome",
    "camelish.runs.preview:Review",
    "camelish.runs.preview:PreviewedCall",
    "camelish.runs.remembered:RememberedDestination",
    "camelish.integrations.notifications:Notifier",
    "camelish.integrations.notifications:DeliveryReport",
    "camelish.runs.store.records:RunFilter",
    "camelish.runs.store.records:ApprovalFilter",
    "camelish.runs.store.records:RunRecord",
    "camelish.capabilities.policy.provenance:Provenance",
    "camelish.capabilities.labels:Origin",
    "camelish.answer:Span",
    "camelish.testing:Scripted",
    "camelish.models:Model",
    "camelish.models:Request",
    "camelish.models:Reply",
    "camelish.models:Usage",
)
"""The public names that are not in `camelish.__all__`."""
CONSTANTS = {"PUBLIC": "camelish.capabilities.labels"}
"""The module that defines each public constant."""
PUBLIC_MEMBERS = {
    "Approval": "id run_id index tool effect rules user tenant in_doubt requested expires state answer by"
    " decided words call seconds is_rememberable spent_budgets to_json",
    "Call": "index line tool effect arguments destinations decision rules reason sources",
    "Chat": "send asend",
    "Origin": "",
    "Policy": "__init__",
    "RememberedDestination": "id tool user tenant destination by approval_id created expires",
    "Reply": "text usage problem",
    "Request": "system messages schema role text key",
    "Store": "__init__ get_run list_runs count_runs get_approval list_approvals count_approvals list_events"
    " list_stops find_alerts purge_payloads export verify close",
    "Tool": "",
}
"""For these classes, the only members to list. The others list every member without an underscore."""
INTERNAL_MEMBERS = {"Run.journal", "Run.replay_exactly", "Run.from_outcome", "Scripted.complete"}

type Function = ast.FunctionDef | ast.AsyncFunctionDef


def format_docstring(node: ast.ClassDef | Function) -> str:
    """Return the docstring as Markdown, with each `Args:` or `Raises:` section as a list."""

    def format_section(match: re.Match[str]) -> str:
        entries = re.sub(r"(?m)^    (\w[\w, ]*):", r"- `\1`:", match[2]).replace("\n        ", "\n  ")
        return entries if match[1] == "Args" else f"{match[1]}:\n\n{entries}"

    return re.sub(r"(?m)^(Args|Raises):\n((?:    .*\n?)+)", format_section, ast.get_docstring(node) or "")


def format_signature(node: Function, source: str, name: str) -> str:
    """Return the signature as the source has it, without `def`, `self` and comments."""
    lines = source.splitlines()[node.lineno - 1 : node.body[0].lineno - 1]
    signature = re.sub(r" *# .*", "", textwrap.dedent("\n".join(lines))).rstrip().removesuffix(":")
    signature = re.sub(r"\bself(,\s+|\b)", "", signature.replace(f"def {node.name}", name), count=1)
    if node.name == "__init__":
        signature = signature.removesuffix(" -> None")
    return f"```python fragment\n{signature}\n```"


def iter_members(node: ast.ClassDef | ast.Module) -> Iterator[tuple[str, ast.stmt, str]]:
    """Yield the name, the statement and the docstring of each function or variable that `node` defines."""
    for statement, following in pairwise([*node.body, None]):
        docstring = ""
        if isinstance(following, ast.Expr) and isinstance(following.value, ast.Constant):
            docstring = inspect.cleandoc(str(following.value.value))
        match statement:
            case ast.FunctionDef() | ast.AsyncFunctionDef():
                yield statement.name, statement, format_docstring(statement)
            case ast.AnnAssign(target=ast.Name(id=name)) | ast.Assign(targets=[ast.Name(id=name)]):
                yield name, statement, docstring


def is_public_member(class_name: str, name: str) -> bool:
    if class_name in PUBLIC_MEMBERS:
        return name in PUBLIC_MEMBERS[class_name].split()
    return (name == "__init__" or name[0] != "_") and f"{class_name}.{name}" not in INTERNAL_MEMBERS


def format_attribute(name: str, statement: ast.stmt, docstring: str) -> str:
    """Return the table row of a field, a property or an enum member."""
    node = next(filter(None, [getattr(statement, part, None) for part in ("annotation", "returns", "value")]))
    cells = [f"`{name}`", f"`{ast.unparse(node)}`", " ".join(docstring.split())]
    return "| " + " | ".join(cell.replace("|", r"\|") for cell in cells) + " |"


def read_class_source(cls: type) -> str:
    """Return the source of `cls`, followed by the bodies of the base classes that its own package defines."""
    bases = [base for base in reversed(cls.__mro__) if base.__module__.startswith(f"{cls.__module__}.")]
    return inspect.getsource(cls) + "".join(inspect.getsource(base).partition("\n")[2] for base in bases)


def format_class(node: ast.ClassDef, source: str) -> list[str]:
    constructor, rows, methods = [], [], []
    for name, statement, docstring in iter_members(node):
        decorators = " ".join(map(ast.unparse, getattr(statement, "decorator_list", [])))
        if not is_public_member(node.name, name) or "setter" in decorators:
            continue
        if not isinstance(statement, ast.FunctionDef | ast.AsyncFunctionDef) or "property" in decorators:
            rows.append(format_attribute(name, statement, docstring))
        elif name == "__init__":
            constructor.append(format_signature(statement, source, node.name))
        else:
            methods += [f"### {node.name}.{name}", format_signature(statement, source, name), docstring]
    table = ["| Attribute | Type or value | Description |", "|---|---|---|", *rows] if rows else []
    return [*constructor, format_docstring(node), "\n".join(table), *methods]


def format_definition(module_name: str, name: str) -> list[str]:
    """Return the Markdown blocks of one public name."""
    blocks = [f"## {name}", f"`from {module_name} import {name}`"]
    if name in CONSTANTS:
        module = ast.parse(inspect.getsource(resolve_name(CONSTANTS[name])))
        return blocks + [docstring for member, _, docstring in iter_members(module) if member == name]
    definition = resolve_name(f"{module_name}:{name}")
    source = read_class_source(definition) if inspect.isclass(definition) else inspect.getsource(definition)
    node = ast.parse(source).body[0]
    if isinstance(node, ast.ClassDef):
        return blocks + format_class(node, source)
    assert isinstance(node, ast.FunctionDef)
    return [*blocks, format_signature(node, source, name), format_docstring(node)]


def build_page() -> str:
    names = [("camelish", name) for name in sorted(camelish.__all__, key=str.lower)]
    names += [tuple(path.split(":")) for path in OTHER_NAMES]
    anchors = [name.lower() for _, name in names]
    links = [  # GitHub numbers a repeated anchor, as of `Tool` and `tool`
        f"[{name}](#{anchors[index]}{'-1' if anchors[index] in anchors[:index] else ''})"
        for index, (_, name) in enumerate(names)
    ]
    blocks = [INTRODUCTION, ", ".join(links)]
    for module_name, name in names:
        blocks += format_definition(module_name, name)
    return "\n\n".join(filter(None, blocks)) + "\n"


if __name__ == "__main__":
    PAGE_PATH.write_text(build_page(), encoding="utf-8")
