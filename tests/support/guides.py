"""Reads the guides' code blocks."""

from pathlib import Path

from markdown_it import MarkdownIt

GUIDES = Path(__file__).parents[2] / "docs" / "guides"


def read_guide_block(guide_name, title):
    """Return the content of the one fenced block that has this `title`."""
    tokens = MarkdownIt().parse((GUIDES / f"{guide_name}.md").read_text(encoding="utf-8"))
    [content] = [token.content for token in tokens if token.info.endswith(f'title="{title}"')]
    return content
