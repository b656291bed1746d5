import os
import shutil

import pytest

from camelish import Agent
from camelish.capabilities.errors import CamelishError
from camelish.workflows import Watcher
from tests.support.mail_samples import ME, build_eml

PLAN = "print(mail.subject)"


@pytest.fixture
def create_watcher(eml_directory, tmp_path):
    settings = eml_directory.create_settings()
    agent = Agent(settings.tools(), store=tmp_path / "runs.db")
    return lambda **options: Watcher(agent, settings.feed(), PLAN, ME, **options)


def test_only_a_successful_poll_touches_the_file(create_watcher, eml_directory, tmp_path):
    file = tmp_path / "heartbeat"
    create_watcher(heartbeat=file, dry_run=True).once()
    assert not file.exists()
    watcher = create_watcher(heartbeat=file)
    watcher.once()
    os.utime(file, (0, 0))
    shutil.rmtree(eml_directory.root)
    assert watcher.once().problem
    assert file.stat().st_mtime == 0
    eml_directory.root.mkdir()
    assert not watcher.once().problem
    assert file.stat().st_mtime > 0


def test_a_file_that_cannot_be_touched_stops_no_run(create_watcher, eml_directory, tmp_path):
    (tmp_path / "run").mkdir()
    watcher = create_watcher(heartbeat=tmp_path / "run" / "heartbeat")
    (tmp_path / "run").rmdir()
    eml_directory.deliver_mail(build_eml())
    summary = watcher.once()
    assert (summary.counts, bool(summary.problem)) == ({"done": 1}, True)


@pytest.mark.parametrize("name", [".", "missing/heartbeat"])
def test_an_unusable_path_is_refused(create_watcher, tmp_path, name):
    with pytest.raises(CamelishError):
        create_watcher(heartbeat=tmp_path / name)


def test_the_option_keeps_the_content_of_an_existing_file(cli, home):
    (home / "inbox").mkdir()
    (home / "p.plan").write_text(PLAN)
    file = home / "heartbeat"
    file.write_text("mine")
    os.utime(file, (0, 0))
    assert cli("watch", "p.plan", "--mailbox", "inbox", "--once", "--heartbeat", "heartbeat").exit_code == 0
    assert (file.read_text(), file.stat().st_mtime > 0) == ("mine", True)
