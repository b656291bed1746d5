"""Links from trusted inputs, and URLs from the pages of a named host."""

from dataclasses import dataclass

import pytest

from camelish import PUBLIC, Agent, Label, Store, tool
from camelish.testing import Scripted

USER = "me@acme.example"
ARTICLE_URL = "https://help.example/returns"
PRIVATE_URL = "https://help.example/reset?token=1"
PAGES = {
    "https://docs.example/": "See https://docs.example/a, https://other.example/x, http://docs.example/b, "
    "https://docs.example:8443/c, https://sub.docs.example/d and https://docs.example/moved.",
    "https://docs.example/a": "Next: https://docs.example/next",
    "https://docs.example/moved": "Now at https://docs.example/from-elsewhere",
    "https://other.example/x": "See https://other.example/y and https://docs.example/unlisted",
    "http://plain.example/": "See https://plain.example/a",
    "https://intranet.example/": "See https://intranet.example/a",
}


@dataclass
class Note:
    sender: str
    text: str
    is_verified: bool = False


@tool(effect="read", trusted=True, label=Label(readers=PUBLIC))
def search_articles(query: str = "") -> str:
    return f"Results for {query}: see {ARTICLE_URL} for returns."


@tool(effect="read", trusted=True)
def read_secret() -> str:
    return PRIVATE_URL


@tool(effect="read", label=Label(readers=PUBLIC))
def read_forum(text: str = "Try https://evil.example/x") -> str:
    return text


@tool(
    effect="read",
    trusted=lambda note: note.is_verified or ["sender"],
    label=lambda note: Label(() if note.is_verified else note.sender, [note.sender, "ann@one.example"]),
)
def read_notes() -> list[Note]:
    return [Note("ann@one.example", "Try https://evil.example/x"), Note("it@acme.example", PRIVATE_URL, True)]


@tool(effect="send", to="to")
def send_text(to: str, text: str) -> None: ...


@dataclass
class Page:
    host: str
    text: str


def get_page_label(page):
    return Label(page.host, () if page.host == "intranet.example" else PUBLIC)


@tool(effect="send", to="url", label=get_page_label)
def fetch(url: str, body: str = "") -> Page:
    return Page("other.example" if url.endswith("moved") else url.split("/")[2], PAGES.get(url, ""))


@tool(effect="send", to="url")
def unsubscribe(url: str) -> None: ...


@tool(effect="read", trusted=True, label=Label(readers=PUBLIC))
def list_articles() -> list[str]:
    return ["We open at nine.", f"Returns\nSee {ARTICLE_URL} for returns."]


TOOLS = [list_articles, search_articles, read_secret, read_forum, read_notes, send_text, fetch, unsubscribe]


def run_plan(plan, *answers, **options):
    return Agent(TOOLS, quarantine=Scripted(list(answers)), **options).run_plan(plan, user=USER)


def build_reply_plan(inputs):
    return f"""
for note in read_notes():
    if not note.is_verified:
        send_text("ann@one.example", compose("Answer", [{inputs}]))
"""


@pytest.mark.parametrize("article", ["search_articles()", "search_articles(note.text)"])
@pytest.mark.parametrize("answer", [f"See {ARTICLE_URL}.", f"[Returns]({ARTICLE_URL})"])
def test_a_link_from_a_trusted_input_is_allowed(article, answer):
    assert run_plan(build_reply_plan(f"note.text, {article}"), answer).status == "done"


@pytest.mark.parametrize(
    ("plan", "answer"),
    [
        *(
            (build_reply_plan("note.text, search_articles()"), answer)
            for answer in (
                f"{ARTICLE_URL}?next=evil.example",
                f"{ARTICLE_URL}/more",
                f"{ARTICLE_URL}#secret",
                ARTICLE_URL[:-1],
                ARTICLE_URL.replace("https", "http"),
                f"[{ARTICLE_URL}](https://evil.example/x)",
                f"{ARTICLE_URL} https://evil.example/x",
            )
        ),
        ("search_articles()\n" + build_reply_plan("note.text"), ARTICLE_URL),
        ("read_secret()\n" + build_reply_plan("note.text, search_articles()"), PRIVATE_URL),
        (build_reply_plan("note.text"), PRIVATE_URL),
        (build_reply_plan("search_articles(note.text)"), "https://evil.example/x"),
        (build_reply_plan("read_forum(), search_articles()"), "https://evil.example/x"),
    ],
)
def test_any_other_link_is_held(plan, answer):
    run = run_plan(plan, answer)
    assert (run.status, run.calls[-1].rules) == ("waiting", ("link",))


QUOTE = f'read_forum("Was it ht" + "{ARTICLE_URL[2:]} ? ")'.replace("help.", 'help" + ".')


@pytest.mark.parametrize(
    ("text", "status"),
    [
        ('compose("Answer", [read_forum(), articles[0]])', "waiting"),
        (f'compose("Answer", [{QUOTE}, articles[0]])', "waiting"),
        (f"{QUOTE} + articles[0]", "waiting"),
        ('compose("Answer", [read_forum(), articles[1]])', "done"),
        (f'compose("Answer", [{QUOTE}, articles])', "done"),
        ('compose("Shorten", compose("Answer", [read_forum(), articles]))', "done"),
        ('read_forum("Hello. ") + articles[1]', "done"),
    ],
)
def test_a_link_is_trusted_only_if_its_record_is_an_input(text, status):
    plan = f'articles = list_articles()\nsend_text("ann@one.example", {text})'
    assert run_plan(plan, ARTICLE_URL, ARTICLE_URL).status == status


def build_fetch_plan(start="https://docs.example/", count=1):
    return f"page = fetch({start!r})\n" + 'page = fetch(extract("Which?", page.text))\n' * count


@pytest.mark.parametrize(
    ("plan", "urls"),
    [
        (build_fetch_plan(), ["https://docs.example/a"]),
        (build_fetch_plan(count=2), ["https://docs.example/a", "https://docs.example/next"]),
        (build_fetch_plan("http://plain.example/"), ["https://plain.example/a"]),
    ],
)
def test_a_url_from_a_page_of_the_same_named_host_is_fetched(plan, urls):
    run = run_plan(plan, *urls)
    assert run.status == "done"
    assert "same-host" in run.calls[-1].rules


START = 'page = fetch("https://docs.example/")\n'
URL = 'extract("Which?", page.text)'


@pytest.mark.parametrize(
    ("plan", "urls"),
    [
        *(
            (build_fetch_plan(), [url])
            for url in (
                "https://docs.example/a?data=1",
                "https://docs.example/a#1",
                "https://docs.example/A",
                "https://docs.example/next",
                "https://other.example/x",
                "https://sub.docs.example/d",
                "https://docs.example:8443/c",
                "http://docs.example/b",
            )
        ),
        (build_fetch_plan(count=2), ["https://docs.example/moved", "https://docs.example/from-elsewhere"]),
        (START + build_fetch_plan("https://other.example/x"), ["https://docs.example/unlisted"]),
        (build_fetch_plan("https://intranet.example/"), ["https://intranet.example/a"]),
        (START + 'fetch(extract("Which?", [page.text, read_secret()]))', ["https://docs.example/a"]),
        (START + f'if "1" in read_secret():\n    fetch({URL})', ["https://docs.example/a"]),
        (START + f"fetch([{URL}, ''][int('x' in read_secret()[:3])])", ["https://docs.example/a"]),
        (START + f'fetch({URL}, "data")', ["https://docs.example/a"]),
        (START + f"unsubscribe({URL})", ["https://docs.example/a"]),
    ],
)
def test_any_other_url_is_held(plan, urls):
    run = run_plan(plan, *urls)
    assert run.status == "waiting"
    assert "written-address" in run.calls[-1].rules
    assert run.calls[-1].arguments["url"] == urls[-1]


@pytest.mark.slow
def test_an_approved_host_is_not_named_and_a_resume_keeps_the_pages(tmp_path):
    plan = START + "for _ in range(3):\n    fetch(extract('Which?', [_, page.text]))"
    urls = iter(["https://other.example/x", "https://docs.example/a", "https://other.example/y"])

    def create_agent():
        return Agent(TOOLS, quarantine=Scripted(lambda _: next(urls)), store=Store(tmp_path / "runs.db"))

    run = create_agent().run_plan(plan, user=USER)
    create_agent().approve(run.pending.id, "ann")
    run = create_agent().resume(run.id)
    assert [call.decision for call in run.calls] == ["allow", "ask", "allow", "ask"]


@pytest.mark.parametrize("policy", [None, 'links ["help.example"]'])
@pytest.mark.parametrize(
    "answer",
    [
        '[Help](https://help.example"@evil.example/x)',
        "[Help](<https://help.example x@evil.example/x>)",
        "[Help](https://help.example\u00a0x@evil.example/x)",
        "[Help](https://help.example](@evil.example/x))",
        '[Help]\n\n[Help]: https://help.example"@evil.example/x',
        "> [Help]\n>\n> [Help]:\n> <https://help.example x@evil.example/x>",
        '<https://help.example"@evil.example/x>',
        "See https://help.example>x@evil.example/x",
    ],
)
def test_a_trusted_link_as_the_user_info_of_another_host_is_held(answer, policy):
    plan = 'send_text("ann@one.example", compose("Answer", [read_forum(), search_articles({!r})]))'
    plan = plan.format("https://help.example")
    assert run_plan(plan, "[Help](https://help.example)", policy=policy).status == "done"
    assert run_plan(plan, answer, policy=policy).calls[-1].rules == ("link",)


@pytest.mark.parametrize(
    "answer",
    [
        f'[Returns]({ARTICLE_URL}"?next=1)',
        f"[Returns](<{ARTICLE_URL} /../delete>)",
        f'See {ARTICLE_URL}"/%2e%2e/delete',
    ],
)
def test_a_trusted_link_that_markdown_extends_is_held(answer):
    assert run_plan(build_reply_plan("note.text, search_articles()"), answer).calls[-1].rules == ("link",)
