"""The deployment guide's units and commands, with its paths moved into a temporary directory."""

import os
import re
import shutil
import signal
import subprocess
import sys
from contextlib import closing, contextmanager

import pytest

from camelish import Agent, Store
from tests.support.guides import read_guide_block
from tests.support.servers.dovecot import free_port
from tests.support.servers.postgres import new_database, postgres_server
from tests.support.workflows import wait_until

__all__ = ["postgres_server"]
pytestmark = pytest.mark.slow

UNITS = ["camelish-serve.service", "camelish-watch.service"]
SETTINGS = """
user = "me@acme.example"
[mailbox]
path = "{root}/inbox"
outbox = "{root}/outbox"
address = "me@acme.example"
settle_seconds = 0
[console]
port = {port}
[[console.accounts]]
user = "lead@acme.example"
roles = ["approve"]
token_env = "LEAD_TOKEN"
"""


class Deployment:
    def __init__(self, root):
        self.root, self.port = root, free_port()
        self.project = root / "var/lib/camelish/project"
        for name in (
            self.project,
            "var/backups/camelish",
            "run/camelish",
            "etc",
            "opt/camelish/bin",
            "inbox",
        ):
            (root / name).mkdir(parents=True)
        program = root / "opt/camelish/bin/camelish"
        program.write_text(f'#!/bin/sh\nexec "{sys.executable}" -m camelish "$@"\n')
        program.chmod(0o755)
        (root / "etc/camelish.env").write_text(f"LEAD_TOKEN='{'t' * 20}'\n")
        (self.project / "camelish.toml").write_text(SETTINGS.format(root=root, port=self.port))
        (self.project / "triage.plan").write_text('reply(mail.id, "Thank you.")')

    def read_block(self, title):
        text = read_guide_block("deployment", title)
        text = re.sub(r"/(opt|etc|run|var/lib|var/backups)/camelish", rf"{self.root}\g<0>", text)
        return text.replace(":8765", f":{self.port}")

    def build_script(self, commands):
        return ["bash", "-ec", f"{self.read_block('environment')}\n{commands}"]

    def run_block(self, title, **variables):
        environment = os.environ | {"no_proxy": "127.0.0.1"} | variables
        script = self.build_script(self.read_block(title))
        return subprocess.run(script, env=environment, capture_output=True, text=True)

    def require_block(self, title, **variables):
        process = self.run_block(title, **variables)
        assert process.returncode == 0, process.stdout + process.stderr
        return process.stdout

    @contextmanager
    def run_unit(self, name):
        command = re.search(r"(?m)^ExecStart=(.*)", self.read_block(name))[1]
        with subprocess.Popen(self.build_script(f"exec {command}")) as process:
            try:
                yield
            finally:
                process.terminate()
        assert process.returncode in (0, -signal.SIGTERM)  # systemd counts both as a clean stop

    def deliver_mail(self, sender):
        raw = f"From: {sender}@customer.example\nTo: me@acme.example\nSubject: Question\n\nHello"
        (self.root / "new.eml").write_text(raw)
        (self.root / "new.eml").rename(self.root / "inbox" / f"{sender}.eml")

    def count_finished_runs(self):
        with closing(Store(self.project / ".camelish/runs.db")) as store:
            return sum(run.status == "done" for run in store.list_runs())

    def count_replies(self):
        return len(list(self.root.glob("outbox/*.eml")))


def require_programs(*names):
    if not all(map(shutil.which, names)):
        pytest.skip(f"needs {', '.join(names)}")


@pytest.fixture
def deployment(tmp_path):
    return Deployment(tmp_path)


def test_units_are_valid(deployment, tmp_path):
    require_programs("systemd-analyze")
    for name in UNITS:
        (tmp_path / name).write_text(deployment.read_block(name))
    command = ["systemd-analyze", "verify", *(tmp_path / name for name in UNITS)]
    process = subprocess.run(command, capture_output=True, text=True)
    assert process.returncode == 0 and "camelish-" not in process.stderr, process.stderr


def test_services_are_monitored_backed_up_restored_and_restarted(deployment):
    require_programs("curl", "sqlite3")
    deployment.require_block("check")
    assert deployment.run_block("monitor").returncode != 0
    with deployment.run_unit(UNITS[0]), deployment.run_unit(UNITS[1]):
        wait_until(lambda: deployment.run_block("monitor").returncode == 0)
        deployment.deliver_mail("ann")
        wait_until(lambda: deployment.count_finished_runs() == 1)
        deployment.require_block("backup")
    deployment.deliver_mail("bob")
    [backup] = deployment.root.glob("var/backups/camelish/*")
    assert backup.stat().st_mode & 0o077 == 0

    shutil.rmtree(deployment.project / ".camelish")
    (deployment.project / "triage.plan").unlink()
    deployment.require_block("restore", backup=str(backup))
    assert deployment.count_finished_runs() == 1
    deployment.require_block("upgrade")
    assert deployment.count_replies() == 1
    with deployment.run_unit(UNITS[1]):
        wait_until(lambda: deployment.count_finished_runs() == 2)
    assert deployment.count_replies() == 2


@pytest.mark.postgres
def test_postgres_store_is_dumped_and_restored(deployment, postgres_server, tmp_path):
    old_url, new_url = new_database(postgres_server), new_database(postgres_server)
    first_run = Agent([], store=old_url).run_plan("print(1)")
    deployment.require_block("postgres-backup", backup=str(tmp_path), CAMELISH_STORE=old_url)
    deployment.require_block("postgres-restore", backup=str(tmp_path), CAMELISH_STORE=new_url)
    agent = Agent([], store=new_url)
    assert agent.inspect(first_run.id, "operator").output == "1\n"
    assert agent.run_plan("print(2)").status == "done"
    assert agent.store.verify().intact
