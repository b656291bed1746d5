"""A listing omits the validation of settings only if a command has used them since their last change."""

import os
import subprocess
import sys

import pytest

from camelish.project import find_used_store


@pytest.fixture
def store_path(cli, project):
    assert cli("run", "--plan", "bills.plan").exit_code == 3
    return project / ".camelish" / "runs.db"


def backdate_store(store_path):
    for file in store_path.parent.glob("runs.db*"):
        os.utime(file, (1, 1))


@pytest.mark.slow
@pytest.mark.parametrize(("command", "expected_text"), [("runs", "waiting"), ("approvals", "pending")])
def test_listing_imports_neither_pydantic_nor_the_policy(store_path, command, expected_text):
    code = (
        f"import sys\nfrom camelish.cli import main\ntry: main([{command!r}])\n"
        "except SystemExit: print(sorted({'pydantic', 'lark', 'filelock', 'regex'} & set(sys.modules)))"
    )
    output = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert expected_text in output
    assert output.endswith("[]\n")


@pytest.mark.parametrize("command", ["runs", "approvals"])
def test_listing_validates_settings_that_changed_after_the_last_write(cli, project, store_path, command):
    (project / "camelish.toml").write_text('stor = "other.db"')
    backdate_store(store_path)
    assert cli(command).exit_code == 2


def test_store_option_overrides_the_used_store(cli, store_path):
    assert cli("runs", "--json").json["total"] == 1
    assert cli("runs", "--json", "--store", "other.db").json["total"] == 0


@pytest.mark.parametrize(
    ("settings", "expected_path"),
    [
        ("", ".camelish/runs.db"),
        ('store = " other.db"', "other.db"),
        ('store = "missing.db"', None),
        ('store = "postgresql://host/name"', None),
        ("store = 3", None),
    ],
)
def test_used_store_is_an_existing_sqlite_file(home, settings, expected_path):
    settings_file = home / "camelish.toml"
    settings_file.write_text(settings)
    (home / ".camelish").mkdir()
    for file in (home / ".camelish" / "runs.db", home / "other.db"):
        file.touch()
        os.utime(file, (0, settings_file.stat().st_ctime + 1))
    assert find_used_store(settings_file) == (expected_path and home / expected_path)
