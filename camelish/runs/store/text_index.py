"""The full-text index of the summaries: FTS5 on SQLite, and a GIN index on PostgreSQL.

Text is tokenized here, so that both databases give the same results. A search term matches the start of a
token. A compound word is indexed from each of its parts, so `acme.ex` finds `bob@acme.example`.
"""

import re

import sqlalchemy as sa

from camelish.capabilities.text import fold_text
from camelish.runs.store import tables

_IdColumn = sa.ColumnElement[int]

_SAMPLE_SIZE = 200
_MAX_RARE_MATCHES = 2000
_TOKEN_LENGTH = 48
_MAX_DOCUMENT_LENGTH = 150_000  # characters; a tsvector holds at most 1 MB
_WORD = re.compile(r"[^\W_]+(?:[@.+/_-][^\W_]+)*")
# Thai, Lao and East Asian scripts have no spaces, so each of their characters starts a part.
_PART_START = r"[@.+/_-]|(?=[\u0e00-\u0eff\u2e80-\ud7ff])"  # slow to compile, so `re` does it on first use

_ADD_TOKENS = "INSERT INTO camelish_search (rowid, tokens) VALUES (new.id, new.tokens);"
_REMOVE_TOKENS = (
    "INSERT INTO camelish_search (camelish_search, rowid, tokens) VALUES ('delete', old.id, old.tokens);"
)
_CREATE_STATEMENTS = {
    "postgresql": ["CREATE INDEX camelish_search ON camelish_summaries USING gin (tokens)"],
    "sqlite": [
        "CREATE VIRTUAL TABLE camelish_search USING fts5(tokens, content=camelish_summaries,"
        " content_rowid=id, detail=none, columnsize=0, tokenize=\"ascii tokenchars '@.+/_-'\")",
        *(
            f"CREATE TRIGGER camelish_search_{event} AFTER {event} ON camelish_summaries BEGIN {body} END"
            for event, body in [
                ("insert", _ADD_TOKENS),
                ("update", _REMOVE_TOKENS + _ADD_TOKENS),
                ("delete", _REMOVE_TOKENS),
            ]
        ),
    ],
}
_summaries = tables.summaries.c
_fts_table = sa.table("camelish_search", sa.column("rowid"), sa.column("camelish_search"))


def tokenize_text(text: str) -> str:
    """Return the distinct tokens of `text`, separated by spaces, for the column `summaries.tokens`."""
    tokens: dict[str, None] = {}
    for word in dict.fromkeys(_WORD.findall(fold_text(text))):
        tokens[word[:_TOKEN_LENGTH]] = None
        if not (word.isascii() and word.isalnum()):
            for match in re.finditer(_PART_START, word):
                tokens[word[match.end() : match.end() + _TOKEN_LENGTH]] = None
    return " ".join(tokens)[:_MAX_DOCUMENT_LENGTH]


def merge_tokens(documents: list[str]) -> str:
    """Return the distinct tokens of several results of `tokenize_text`, in the same form."""
    return " ".join(dict.fromkeys(" ".join(documents).split()))[:_MAX_DOCUMENT_LENGTH]


def match_text(connection: sa.Connection, summary_id: _IdColumn, text: str) -> sa.ColumnElement[bool]:
    """Return the condition that the summary with the id `summary_id` matches every word of `text`."""
    terms = _list_terms(text)
    if not terms:
        return sa.false()
    if connection.dialect.name != "sqlite":
        # With IS TRUE there is no join: PostgreSQL reads the rows in order and stops at the limit.
        return summary_id.in_(sa.select(_summaries.id).where(_match_tsvector(terms))).is_(True)
    # FTS5 reads every occurrence of each prefix, so it gets only the rare terms if there are any.
    rare_terms = [term for term in terms if _is_rare_in_latest(connection, term)]
    if rare_terms and _has_few_matches(connection, rare_terms):
        candidates = _summaries.id.in_(_select_fts_ids(rare_terms))
        return summary_id.in_(sa.select(_summaries.id).where(candidates, _match_token_text(terms)))
    # With `+ 0`, SQLite reads the rows in the requested order and stops at the limit, and sorts nothing.
    return (summary_id + 0).in_(_select_fts_ids(terms))


def match_text_without_index(summary_id: _IdColumn, text: str, dialect_name: str) -> sa.ColumnElement[bool]:
    """Return the condition of `match_text` in a form that reads only the summary `summary_id`."""
    terms = _list_terms(text)
    if not terms:
        return sa.false()
    is_match = _match_token_text(terms) if dialect_name == "sqlite" else _match_tsvector(terms)
    return sa.select(is_match).where(_summaries.id == summary_id).scalar_subquery()


def _select_fts_ids(terms: list[str]) -> sa.Select[int]:
    query = " ".join(f'"{term}"*' for term in terms)
    return sa.select(_fts_table.c.rowid).where(_fts_table.c.camelish_search.match(query))


def _has_few_matches(connection: sa.Connection, terms: list[str]) -> bool:
    return connection.scalar(_select_fts_ids(terms).offset(_MAX_RARE_MATCHES).limit(1)) is None


def _is_rare_in_latest(connection: sa.Connection, term: str) -> bool:
    """Return whether at most 2% of the latest summaries match `term`."""
    sample = sa.select(_match_token_text([term])).order_by(_summaries.id.desc()).limit(_SAMPLE_SIZE)
    return sum(connection.scalars(sample)) <= _SAMPLE_SIZE // 50


def _match_token_text(terms: list[str]) -> sa.ColumnElement[bool]:
    return sa.and_(*(sa.func.instr(" " + _summaries.tokens, f" {term}") > 0 for term in terms))


def _list_terms(text: str) -> list[str]:
    return list(dict.fromkeys(word[:_TOKEN_LENGTH] for word in _WORD.findall(fold_text(text))))


def _match_tsvector(terms: list[str]) -> sa.ColumnElement[bool]:
    # The subquery hides the terms from the planner, which would otherwise read every row for a common word.
    query = " & ".join(f"{term}:*" for term in terms)
    tsquery = sa.text("(SELECT CAST(:query AS tsquery))").bindparams(query=query)
    return _summaries.tokens.bool_op("@@")(tsquery)


def create_index(connection: sa.Connection) -> None:
    for statement in _CREATE_STATEMENTS[connection.dialect.name]:
        connection.exec_driver_sql(statement)


def erase_deleted_tokens(connection: sa.Connection) -> None:
    """Rewrite SQLite's index, which otherwise only marks a token as deleted."""
    if connection.dialect.name == "sqlite":
        connection.exec_driver_sql("INSERT INTO camelish_search (camelish_search) VALUES ('optimize')")
