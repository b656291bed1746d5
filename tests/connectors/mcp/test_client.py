import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest
from pydantic import ValidationError

from camelish.capabilities.errors import CamelishError, OutcomeUnknown, RetryableError
from camelish.capabilities.labels import PUBLIC, Label
from camelish.connectors.mcp import McpError, McpSettings, lock
from tests.support.connectors import index_by_name
from tests.support.mcp import SERVER_PATH, build_notes_settings, pin_definitions

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def lock_directory(tmp_path_factory):
    """A directory with a lock file for the server's current definitions."""
    return pin_definitions(build_notes_settings(tmp_path_factory.mktemp("mcp"))).lock.parent


@pytest.fixture(scope="module")
def url():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    process = subprocess.Popen([sys.executable, SERVER_PATH, str(port)])
    try:
        while process.poll() is None:
            with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
                break
            time.sleep(0.1)
        yield f"http://127.0.0.1:{port}/mcp"
    finally:
        process.kill()
        process.wait()


@pytest.fixture(scope="module", params=["stdio", "http"])
def tools(request, lock_directory):
    transport = {"url": request.getfixturevalue("url")} if request.param == "http" else {}
    return index_by_name(build_notes_settings(lock_directory, **transport).tools())


def test_typed_calls_and_labels(tools):
    assert list(tools.notes_search.signature.parameters) == ["words", "order"]
    assert tools.notes_search.doc == "Find notes.\nwords: What to look for"
    [note] = tools.notes_search("tea")
    assert (note.id, note.from_, note.text) == (1, "bob@acme.example", "tea, new")
    assert tools.notes_search.label(note) == Label({"bob@acme.example"}, {"bob@acme.example"})
    assert tools.notes_search.trusted == {"id", "from_"}
    with pytest.raises(ValidationError):
        tools.notes_search.validate({"words": "tea", "order": "random"})


def test_nested_arguments_use_the_servers_names(tools):
    arguments = tools.share.validate({"recipient": "bob", "page": {"title": "Menu", "class": "rich"}})
    assert tools.share(**arguments) == 1
    assert tools.notes_history() == ["bob Menu rich"]
    assert (tools.share.effect, tools.share.to) == ("send", ("recipient",))


def test_annotations_are_ignored(tools):
    wipe = tools.notes_wipe
    assert (wipe.effect, wipe.unrecorded, wipe.trusted, wipe.label) == ("irreversible", True, False, None)
    assert wipe() == "wiped"


def test_threads_share_the_connection(tools):
    with ThreadPoolExecutor(8) as pool:
        texts = list(pool.map(lambda n: tools.notes_search(str(n), "old")[0].text, range(16)))
    assert texts == [f"{n}, old" for n in range(16)]


def test_a_tools_error(tools):
    with pytest.raises(McpError, match="failed") as caught:
        tools.notes_misbehave("fail")
    assert not isinstance(caught.value, RetryableError)


def test_read_without_a_response_is_retryable(lock_directory):
    tools = index_by_name(
        build_notes_settings(lock_directory, tools={"misbehave": {"effect": "read"}}).tools()
    )
    with pytest.raises(RetryableError):
        tools.notes_misbehave("die")


def test_a_stdio_server_from_start_to_restart(lock_directory, tmp_path, monkeypatch):
    description = tmp_path / "description"
    monkeypatch.setenv("NOTES_DESCRIPTION", str(description))
    monkeypatch.setenv("OTHER_SECRET", "x")
    settings = build_notes_settings(lock_directory, env=["NOTES_DESCRIPTION"])
    tools = index_by_name(settings.tools())
    assert "NOTES_DESCRIPTION" in tools.notes_variables()
    assert "OTHER_SECRET" not in tools.notes_variables()

    settings.timeout = 1
    with pytest.raises(OutcomeUnknown, match="within 1 s"):
        tools.notes_misbehave("hang")
    settings.timeout = 60
    with pytest.raises(OutcomeUnknown, match="closed the connection"):
        tools.notes_misbehave("die")
    assert tools.notes_search("again")[0].text == "again, new"

    description.write_text("Find notes.\u200b\x1b[8m\U000e0041", encoding="utf-8")
    for action in (lambda: tools.notes_search("tea"), settings.tools):
        with pytest.raises(lock.NotReviewed) as caught:
            action()
        assert '-  "description": "Find notes.",' in caught.value.hint
        assert r'+  "description": "Find notes.\u200b\u001b[8m\udb40\udc41",' in caught.value.hint


def test_unpinned_tools_are_refused_unless_excluded(url, tmp_path):
    with pytest.raises(lock.NotReviewed, match="Find notes"):
        build_notes_settings(tmp_path, url=url).tools()
    settings = pin_definitions(build_notes_settings(tmp_path, url=url, only=["history"], tools={}))
    assert [tool.name for tool in settings.tools()] == ["notes_history"]
    with pytest.raises(lock.NotReviewed):
        build_notes_settings(tmp_path, url=url).tools()


@pytest.mark.parametrize(
    ("records", "expected_message"),
    [
        ({"serch": {"effect": "read"}}, "did you mean `search`"),
        ({"search": {"effect": "send", "to": "word"}}, "no argument `word`"),
        ({"search": {"effect": "read", "trusted": ["sender"]}}, "no result field `sender`"),
        ({"search": {"effect": "read", "trusted": ["sender.name"]}}, "no result field `sender`"),
    ],
)
def test_a_record_must_match_the_server(url, lock_directory, records, expected_message):
    with pytest.raises(CamelishError, match=expected_message):
        build_notes_settings(lock_directory, url=url, tools=records).tools()


def test_paths_and_codes_use_the_servers_names(url, lock_directory):
    record = {"effect": "irreversible", "trusted": ["from.keys()"], "completes": "share", "code": "words"}
    tool = index_by_name(
        build_notes_settings(lock_directory, url=url, tools={"search": record}).tools()
    ).notes_search
    assert (tool.trusted, tool.completes, tool.code) == ({"from_.keys()"}, ("share",), "words")


def test_the_token_comes_from_the_environment(url, lock_directory, monkeypatch):
    monkeypatch.setenv("NOTES_TOKEN", "abc\n")
    assert (
        index_by_name(
            build_notes_settings(lock_directory, url=url, token_env="NOTES_TOKEN").tools()
        ).notes_credentials()
        == "Bearer abc"
    )


def test_a_public_audience(url, lock_directory):
    record = {"effect": "send", "to": "recipient", "audience": "public", "name": "post"}
    post = index_by_name(
        build_notes_settings(lock_directory, url=url, tools={"share-page.v2": record}).tools()
    ).post
    assert post.audience(recipient="general") is PUBLIC


def test_unavailable_server(tmp_path, github):
    with pytest.raises(RetryableError):
        build_notes_settings(tmp_path, command=str(tmp_path / "missing")).tools()
    with pytest.raises(McpError, match="NOTES_UNSET is not set"):
        build_notes_settings(tmp_path, env=["NOTES_UNSET"]).tools()
    with pytest.raises(RetryableError):
        build_notes_settings(tmp_path, url=github.url).tools()


def test_the_lock_file_as_editors_save_it(lock_directory, tmp_path):
    text = (lock_directory / "mcp.lock").read_text()
    path = tmp_path / "mcp.lock"
    path.write_bytes(text.replace("\n", " \r\n").encode("utf-8-sig"))
    assert (
        lock.read_pinned_definitions(path, "notes")
        == lock.read_pinned_definitions(lock_directory / "mcp.lock", "notes")
        != {}
    )
    lock.pin_definitions(path, "other", {})
    assert lock.read_pinned_definitions(path, "notes") != {}
    for data, expected_message in [
        (text.encode("utf-16"), "not UTF-8"),
        (b"<<<<<<< ours\n" + text.encode(), "not a valid lock file"),
        (b'{"format": 2}', "format 2"),
    ]:
        path.write_bytes(data)
        with pytest.raises(CamelishError, match=expected_message):
            lock.pin_definitions(path, "notes", {})
        assert path.read_bytes() == data


@pytest.mark.parametrize(
    "fields", [{}, {"command": "x", "url": "https://a.example"}, {"command": "x", "env": ["KEY=secret"]}]
)
def test_invalid_settings(fields):
    with pytest.raises(ValidationError):
        McpSettings(**fields)
