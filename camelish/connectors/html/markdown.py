"""Collect visible text as a small tree of quotes, list items and tables, and render it as Markdown."""

import re
from textwrap import indent
from typing import TYPE_CHECKING, NamedTuple

from camelish.connectors.html.style import ComputedStyle

if TYPE_CHECKING:
    from bs4 import Tag

_SEPARATOR_RANKS = {"": 0, " ": 1, "\n": 2, "\n\n": 3}
_SPACES = " \t\r\n\f\xa0"
_SPACE_RUN = re.compile(f"[{_SPACES}]+")
_SCRIPT_DELIMITERS = {"super": "^", "sub": "~"}
# Word processors raise these automatically, and they read correctly on the baseline.
_BASELINE_SCRIPTS = re.compile(r"st|nd|rd|th|\W+")
_DEFAULT_STYLE = ComputedStyle()


class Block(NamedTuple):
    """A `blockquote`, `li`, `table`, `tr` or `td`, with its content."""

    name: str
    children: list[str | Block]
    marker: str = ""


class TextBuffer:
    """Collects text runs and blocks. Of the separators between two runs, only the widest is kept."""

    def __init__(self) -> None:
        self.nodes: list[str | Block] = []
        self._separator = ""
        self._style = _DEFAULT_STYLE
        self._delimiters = ("", "")

    def add_separator(self, separator: str) -> None:
        if _SEPARATOR_RANKS[separator] > _SEPARATOR_RANKS[self._separator]:
            self._separator = separator

    def add_line_break(self) -> None:
        self._separator = "\n\n" if "\n" in self._separator else "\n"

    def separate_digits(self) -> None:
        """Keep a number that follows from joining one that precedes, as at an image or an inline block."""
        if self.nodes and isinstance(last := self.nodes[-1], str) and last[-1:].isdigit():
            self.add_separator(" ")

    def add_nodes(self, nodes: list[str | Block], separator: str) -> None:
        """Append finished `nodes`, with at least `separator` on both sides."""
        self.add_separator(separator)
        if nodes:
            if self.nodes:
                self.nodes.append(self._separator)
            self.nodes += nodes
            self._separator = separator

    def write_text(self, text: str, style: ComputedStyle = _DEFAULT_STYLE) -> None:
        """Append `text`, collapsing white space as `style` specifies."""
        white_space = style.formatting.white_space
        if not white_space.startswith(("pre", "break")):
            self._write_collapsed(text, style)
            return
        for index, line in enumerate(text.replace("\r\n", "\n").split("\n")):
            if index:
                self.add_line_break()
            if white_space == "pre-line":
                self._write_collapsed(line, style)
            elif line:
                self._write_run(line, style)

    def _write_collapsed(self, text: str, style: ComputedStyle) -> None:
        if text and text[0] in _SPACES and not self._separator:
            self._separator = " "
        if run := text.strip(_SPACES):
            self._write_run(_SPACE_RUN.sub(" ", run) if "  " in run or not run.isprintable() else run, style)
            if text[-1] in _SPACES:
                self._separator = " "

    def _write_run(self, run: str, style: ComputedStyle) -> None:
        delimiters = _get_delimiters(run, style)
        opening, closing = delimiters
        last = self.nodes[-1] if self.nodes else None
        if isinstance(last, str) and "\n" not in self._separator:
            if opening and delimiters == self._delimiters:
                self.nodes[-1], opening = last.removesuffix(closing), ""
            elif not opening and style.font_size != self._style.font_size and run[0].isdigit():
                self.separate_digits()  # small cents after a large amount
        separator = self._separator if self.nodes else ""
        self.nodes.append(f"{separator}{opening}{run}{closing}")
        self._separator, self._style, self._delimiters = "", style, delimiters

    def render_markdown(self) -> str:
        text = _join_text(self.nodes)
        return (_convert_tree(Block("div", self.nodes)) if text is None else text).strip()


def _get_delimiters(run: str, style: ComputedStyle) -> tuple[str, str]:
    """Return the marks before and after `run`: `~~struck~~`, `^superscript^` or `~subscript~`."""
    formatting = style.formatting
    opening = "~~" if formatting.is_struck else ""
    if formatting.script and not _BASELINE_SCRIPTS.fullmatch(run):
        opening += _SCRIPT_DELIMITERS[formatting.script]
    return opening, opening[::-1]


def _convert_tree(root: Block) -> str:
    from markdownify import MarkdownConverter

    class Converter(MarkdownConverter):
        def process_text(self, el: str, parent_tags: object = None) -> str:
            return str(el)  # white space is already collapsed, and the sender's characters stay unescaped

        def convert_li(self, el: Tag, text: str, parent_tags: object) -> str:
            return f"\n{_format_item(str(el['marker']), text) if el['marker'] else text}\n"

        def convert_td(self, el: Tag, text: str, parent_tags: object) -> str:
            return _format_cell(text)

    return str(Converter(table_infer_header=True).convert_soup(_build_tag(root)))


def _format_item(marker: str, text: str) -> str:
    text = text.strip()
    return f"{marker} {text if text.isprintable() else indent(text, ' ' * (len(marker) + 1)).lstrip()}"


def _merge_plain_items(nodes: list[str | Block]) -> list[str | Block]:
    """Merge each run of plain list items into one without a marker. The converter is slow per item."""
    merged: list[str | Block] = []
    lines: list[str | Block] = []
    run_end = -1  # the length of `merged` after the item that holds `lines`
    for node in nodes:
        if isinstance(node, str) or node.name != "li" or (text := _join_item_text(node)) is None:
            merged.append(node)
        elif lines and len(merged) == run_end + 1 and merged[-1] in ("\n", "\n\n"):
            merged.pop()
            lines.append(f"\n{_format_item(node.marker, text)}")
        else:
            lines = [_format_item(node.marker, text)]
            merged.append(Block("li", lines))
            run_end = len(merged)
    return merged


def _join_item_text(item: Block) -> str | None:
    """Return the text of `item`, or None if it has any block but a final run of plain items."""
    nodes = item.children
    if isinstance(nodes[-1], Block) and nodes[-1].name == "li":
        *nodes, last = _merge_plain_items(nodes)
        if isinstance(last, str) or last.marker:
            return None
        nodes += last.children
    return _join_text(nodes)


def _join_text(nodes: list[str | Block]) -> str | None:
    """Return the concatenation of `nodes`, or None if one of them is a block."""
    texts = [node for node in nodes if isinstance(node, str)]
    return "".join(texts) if len(texts) == len(nodes) else None


def _format_cell(text: str) -> str:
    if "\n" in text:
        text = "<br>".join(filter(None, map(str.strip, text.split("\n"))))
    return f" {text.strip().replace('|', '\\|')} |"


def _format_plain_row(row: Block) -> str | Block:
    """Return `row` as its Markdown line if it has only text. The converter is slow on long tables."""
    line = "|"
    for cell in row.children:
        if isinstance(cell, str) or (text := _join_text(cell.children)) is None:
            return row
        line += _format_cell(text)
    return f"{line}\n"


def _build_tag(block: Block) -> Tag:
    from bs4 import Tag

    tag = Tag(name=block.name, attrs={"marker": block.marker})
    runs: list[str] = []
    for index, node in enumerate(_merge_plain_items(block.children)):
        child = _format_plain_row(node) if index and isinstance(node, Block) and node.name == "tr" else node
        if isinstance(child, str):
            runs.append(child)
            continue
        if runs:
            tag.append("".join(runs))
            runs.clear()
        tag.append(_build_tag(child))
    if runs:
        tag.append("".join(runs))
    return tag
