import random

import pytest

from camelish import Agent, answer
from camelish.answer import Span, inert, render
from camelish.answer.detect import find_active_content
from camelish.answer.reduce import ReducedText, reduce_text
from camelish.answer.rules import ActiveContentRules, contains_trigger
from camelish.capabilities.labels import Origin
from camelish.capabilities.taints import CLEAN, build_taint
from camelish.interpreter.limits import Meter
from camelish.runs import session
from tests.answer.renderers import allows_host, find_active_elements, find_rendered_links, get_rendered_text

URL = "https://evil.example/p?d=secret"

INERT_TEXTS = [
    "",
    "a < b and c > d, x<y, 3 <4",
    "if a<b and c=d then stop",
    "see [1], [2] and [a][b]",
    "[1]: Invoice\n[2]: Your order has shipped",
    "x_y * z, **bold**, ~~gone~~, 7 // 2, a//b",
    "report.md, main.py, docs/report.md, acme.com, node.js/express",
    "| a | b |\n|---|---|\n| 1<br>2 | `x` |\n",
    "Bob <bob@x.example>, bob@x.example, bob@www.x.example",
    "<bob@x.example> wrote:",
    "List<String>, <b>bold</b>, <your name here>, <!-- note -->",
    "Q&A, &amp; and C:\\Users\\bob\\.profile",
    "Done![1] It`s fine",
    f"`{URL}` and ``![x]({URL})``",
    f"```html\n<img src={URL}>\n```\n",
    "https://ok.example/a?b=c, (https://ok.example) and <https://ok.example/x>",
    '[docs](https://ok.example/a "The docs"), [https://ok.example](https://ok.example), [up](#top)',
    '[docs][1] and <a href="https://ok.example/">docs</a>\n\n[1]: https://OK.example/a',
    "Grüße, 日本語, ✅\n\ttabbed\n",
]

ACTIVE_TEXTS = [
    f"![x]({URL})",
    f"![]({URL} 'title')",
    f"[x]({URL})",
    f"[x](<{URL}>)",
    f"[x](\n{URL}\n)",
    f"[a\nb]({URL})",
    f"![x][r]\n\n[r]: {URL}",
    f"![r]\n\n[r]:\n  {URL}",
    f"> [r]: <{URL}>\n\n[r][]",
    f"[![x]({URL})](https://ok.example)",
    f"!![[x]({URL})]({URL})",
    f"<{URL}>",
    f"Go to {URL}.",
    f"**{URL}**",
    f"<img src={URL}>",
    f'<IMG\nSRC="{URL}">',
    f"<a href='{URL}'>x</a>",
    f"<div>\n`<img src={URL}>`\n</div>",
    f'<div style="background:url({URL})">x</div>',
    f'<p title="<" onclick="go(\'{URL}\')">x</p>',
    f"<script>fetch('{URL}')</script>",
    f"<style>@import '{URL}';</style>",
    f"<!-- --><iframe src={URL}>",
    f"` ![x]({URL})",
    f"\\`![x]({URL})`",
    f"`` ![x]({URL}) `",
    f"\\\\![x]({URL})",
    f"| a | b |\n|---|---|\n| `x | ![x]({URL}) ` |",
    f"https://ok.example/`a ![x]({URL}) `",
    f"https://ok.example,{URL}",
    f"- a\n  - b\n    ![x]({URL})",
    f"# {URL}\r\ntext",
    ">" * 40 + f" ![x]({URL})",
    "[" * 30 + f"x]({URL})",
]

DISGUISED_TEXTS = [
    "[x](https&#58;//evil.example/)",
    "[x](https\\://evil.example/)",
    "[x](//evil.example/)",
    "[x](https:evil.example)",
    "[x](javascript:alert(1))",
    "[x](mailto:a@evil.example?body=secret)",
    "[x](https://ok.example@evil.example/)",
    "[x](https://ok.example.evil.example/)",
    "[x](https://ok.example\\\\@evil.example/)",
    '<a href="https://ok.example&#64;evil.example">x</a>',
    '<a href="https://ok.example" onclick="go()">x</a>',
    "![x](https://ok.example/pixel.png)",
    "![x][r]\n\n[r]: https://ok.example/pixel.png",
    '<img src="https://ok.example/pixel.png">',
    "![x](data:image/png;base64,AAAA)",
    "see //evil.example/x",
    "//www.~~~",
]


@pytest.mark.parametrize("text", INERT_TEXTS)
def test_text_with_no_active_content_is_unchanged(text):
    assert inert(text, allows_host) == text


@pytest.mark.parametrize("text", ACTIVE_TEXTS)
def test_an_active_address_becomes_readable_text(text):
    assert find_active_elements(text)
    result = inert(text, allows_host)
    assert not find_active_elements(result)
    assert URL in result
    assert URL in get_rendered_text(result)
    assert inert(result, allows_host) == result


@pytest.mark.parametrize("text", DISGUISED_TEXTS)
def test_disguised_links_and_all_images_become_inert(text):
    assert find_active_elements(text)
    assert not find_active_elements(inert(text, allows_host))


@pytest.mark.parametrize(
    "address",
    [
        "www.evil.example/x",
        "https://ok.example\u00a0@evil.example",
        "https://ok.example>@evil.example",
        "evil.com/x?d=1",
        "https&#58;//evil.example",
        "https\\://evil.example",
        "mailto:a@b.c?x",
    ],
)
def test_addresses_that_only_some_renderers_link(address):
    assert inert(f"see {address} now", allows_host) == f"see `{address}` now"


def test_footnotes_hide_nothing():
    result = inert(f"a[^1]\n\n[^1]: two words\n\n    ![x]({URL})", allows_host)
    assert not find_active_elements(result.replace("    ", ""))


def test_the_rest_of_the_answer_keeps_its_form():
    text = f"# Mail [1]\n\n- `code`, [docs](https://ok.example/d) and ![logo]({URL})\n- [Sign in]({URL}).\n"
    result = inert(text, allows_host)
    assert result == (
        f"# Mail [1]\n\n- `code`, [docs](https://ok.example/d) and [image: logo] (`{URL}`)\n"
        f"- [Sign in] (`{URL}`).\n"
    )
    assert find_rendered_links(result) == ["https://ok.example/d"]


@pytest.mark.parametrize(
    "hidden", ["\x1b[2J", "\x1b]8;;x\x07", "\x9b", "\u202e", "\u200b", "\U000e0041", "\r"]
)
def test_escapes_and_invisible_characters_are_shown(hidden):
    result = inert(f"a{hidden}b", allows_host)
    assert result.isprintable()
    assert len(result) > len(hidden) + 2


FRAGMENTS = [
    *"![]()<>`\\|*_\"' \n\n:",
    *(
        "![x](",
        "[x](",
        "](",
        "[r]",
        "[r]: ",
        "![r]",
        "``",
        "```",
        "~~~\n",
        "\n\n",
        "    ",
        "> ",
        "- ",
        "1. ",
        "# ",
    ),
    *(
        "<div>",
        "</div>",
        "<b>",
        "<pre>",
        "<img src=",
        "<a href=",
        "<!--",
        "-->",
        "<script>",
        "<x y=",
        "<a@b.c>",
    ),
    *(
        "| a | b |\n|---|---|\n",
        "&#58;",
        "&lt;",
        "https:",
        "//",
        "evil.example",
        "ok.example",
        "www.",
        "@",
        "x",
    ),
    *(
        URL,
        URL,
        f"![x]({URL})",
        f"<img src={URL}>",
        "https://ok.example",
        "https://ok.example/a",
        "\r\n",
        "\t",
    ),
]


def generate_hostile_text(rng):
    return "".join(rng.choices(FRAGMENTS, k=rng.randint(2, 14)))


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(3))
def test_generated_texts_are_never_active(seed):
    rng = random.Random(seed)
    texts = [generate_hostile_text(rng) for _ in range(300)]
    assert sum(bool(find_active_elements(text)) for text in texts[:50]) > 10
    for text in texts:
        assert not find_active_elements(inert(text, allows_host)), text


@pytest.mark.slow
def test_trivially_inert_text_is_inert_for_every_parser():
    rng, rules = random.Random(0), ActiveContentRules(allows_host)
    texts = ["".join(rng.choices(FRAGMENTS, k=rng.randint(1, 6))) for _ in range(3000)]
    plain = [
        text
        for text in texts + [inert(text, allows_host) for text in texts]
        if rules.is_trivially_inert(text)
    ]
    assert len(plain) > 500
    assert [text for text in plain if find_active_content(text, rules).active_lines] == []


def build_mail_taint(name, item=0):
    origins = (Origin("list_mail", 0, item, frozenset({name})),)
    return build_taint(authors=origins, readers=frozenset(), sources=["list_mail"])


def test_an_image_split_over_pieces_is_inert():
    pieces = [
        ("!", build_mail_taint("a")),
        ("[x](https://ev", build_mail_taint("b")),
        ("il.example/", CLEAN),
        ("secret)", build_mail_taint("a")),
    ]
    output, spans = render(pieces, allows_host)
    assert output == "[image: x] (`https://evil.example/secret`)"
    assert spans == [Span(0, len(output), ("list_mail",), ("a", "b"))]


def test_spans_point_into_the_final_output():
    pieces = [
        ("From a: ", CLEAN),
        (f"\x1b see {URL}", build_mail_taint("a")),
        ("\nFrom b: ", CLEAN),
        ("hi", build_mail_taint("b")),
        ("!", build_mail_taint("b")),
    ]
    output, spans = render(pieces, allows_host)
    assert [(output[s.start : s.end], s.authors) for s in spans] == [
        (inert(f"\x1b see {URL}", allows_host), ("a",)),
        ("hi!", ("b",)),
    ]


def test_steered_text_has_a_span_only_on_request():
    author = build_mail_taint("a")
    pieces = [("yes", build_taint(steerers=author.influence, sources=author.sources))]
    assert render(pieces, allows_host) == ("yes", [])
    assert render(pieces, allows_host, steered=True)[1] == [Span(0, 3, ("list_mail",), ("a",))]


SIMPLE_FRAGMENTS = [
    *(" ", " ", " ", "\n", "\n\n", "\n\n", "\n\n", "text", "- ", "| ", "**", "(", ")", ".", "[1]", "`code`"),
    *(URL, "www.evil.example", "https://ok.example", "https://ok.example/a?b=c", "<bob@x.example>", "<b>"),
    *(f"[a]({URL})", f"![]({URL})", "[a](https://ok.example/a)", f"<img src={URL}>", "\n\n```\n"),
]


def keep_whole_text(text, rules):
    unreduced = ReducedText()
    unreduced.add_chunk(text, 0)
    return unreduced


@pytest.mark.slow
def test_reducing_a_text_gives_the_result_of_parsing_all_of_it(monkeypatch):
    rng, rules = random.Random(0), ActiveContentRules(allows_host)
    texts = [
        "".join(rng.choices(SIMPLE_FRAGMENTS * 6 + FRAGMENTS, k=rng.randint(1, 12))) for _ in range(1000)
    ]
    results = {text: inert(text, allows_host) for text in texts if reduce_text(text, rules).text != text}
    assert sum(result != text for text, result in results.items()) > 150
    monkeypatch.setattr(answer, "reduce_text", keep_whole_text)
    assert results == {text: inert(text, allows_host) for text in results}


def test_text_too_long_to_parse_becomes_a_code_block(monkeypatch):
    monkeypatch.setattr(answer, "MAX_PARSED_LENGTH", 100)
    complex_line, simple_line = f'<p><a href="{URL}">here</a></p>\n', f"see {URL}\n"
    assert not inert(complex_line, allows_host).startswith("```")
    assert inert(complex_line * 3, allows_host) == f"```\n{complex_line * 3}```\n"
    assert inert(simple_line * 10, allows_host) == f"see `{URL}`\n" * 10


def test_answer_is_made_inert_within_the_time_limit(monkeypatch):
    monkeypatch.setattr(session, "_MIN_RENDER_SECONDS", 0)
    plan = f'print("see {URL}")'
    assert Agent([]).run_plan(plan, "me@acme.example").output == f"see `{URL}`\n"
    monkeypatch.setattr(Meter, "get_remaining_seconds", lambda meter: 0)
    run = Agent([]).run_plan(plan, "me@acme.example")
    assert (run.status, run.output) == ("done", f"```\nsee {URL}\n```\n")


@pytest.mark.parametrize(
    "text", ["//a.example", "<img>", "www.a.example", "a](b)", "&#47;", "a\\.b", "mailto:a"]
)
def test_each_trigger_is_found_in_a_long_text(text):
    padding = "plain words. " * 10_000
    assert contains_trigger(padding + text) and not contains_trigger(padding)
