"""Times the lists and searches of the console's API in a large store, and prints a Markdown table.

Run from the repository's root: python -m benchmarks.search [--runs 100000] [--store POSTGRESQL_URL]

An agent makes 200 runs that each answer a mail, and every tenth waits for an approval. Their rows, without
the payloads that a search never reads, are then copied under new ids, dates and order numbers.
"""

import argparse
import random
import statistics
import tempfile
import time
from collections import defaultdict
from datetime import date, timedelta
from itertools import batched
from pathlib import Path

from pydantic import BaseModel
from starlette.testclient import TestClient

from camelish import Agent, Label, Store, tool
from camelish.console.app import create_app
from camelish.console.authentication import Authenticator, Principal
from camelish.console.services.console import Console
from camelish.runs.store import tables

TEMPLATE_COUNT = 200
ROUND_COUNT = 5
OLD_RUN_SECONDS = 14 * 86_400
"""Only older runs have the word "discontinued"."""
TENANT = "acme"
TOKEN = "benchmark-token"
PLAN = """
if "invoice" in item.subject:
    send_mail(item.body.split()[-1], "Your invoice", item.body)
else:
    send_mail(item.sender, "Re: " + item.subject, "Thank you. We received: " + item.body)
print("Answered", item.subject)
"""


class Mail(BaseModel):
    sender: str
    subject: str
    body: str


def build_agent(store):
    generator = random.Random(0)
    vocabulary = [
        "".join(generator.choices("etaoinshrdlucmfwyp", k=generator.randint(3, 9))) for _ in range(3000)
    ]

    @tool(effect="read", trusted=("sender",), label=lambda mail: Label({mail.sender}, {mail.sender}))
    def read_mail(id: int) -> Mail:
        subject = f"{'delivery' if id % 10 else 'invoice'} of order-serialnumber"
        body = " ".join(generator.choices(vocabulary, k=150))
        return Mail(sender=f"customer{id}@shop.example", subject=subject, body=f"{body} pay@other.example")

    @tool(effect="send", to="to")
    def send_mail(to: str, subject: str, body: str) -> None:
        pass

    return Agent([read_mail, send_mail], store=store)


def populate_store(agent, run_count):
    for index in range(TEMPLATE_COUNT):
        binding = {"item": ("read_mail", {"id": index})}
        agent.run_plan(PLAN, f"desk{index % 4}@acme.example", tenant=TENANT, bind=binding)
    with agent.store.engine.begin() as connection:
        templates = defaultdict(list)
        for table in (tables.runs, tables.approvals, tables.summaries):
            ordering = [table.c.started] if table is tables.runs else []
            for row in connection.execute(table.select().order_by(*ordering)).mappings():
                templates[row.get("run_id") or row["id"]].append((table, row))
        template_rows = list(templates.values())
        for batch in batched(range(TEMPLATE_COUNT, run_count), 5000, strict=False):
            rows = defaultdict(list)
            for index in batch:
                for table, row in template_rows[index % TEMPLATE_COUNT]:
                    rows[table].append(copy_row(row, index, age_seconds=(run_count - index) * 60))
            for table, table_rows in rows.items():
                connection.execute(table.insert(), table_rows)
    if agent.store.engine.dialect.name == "postgresql":  # autovacuum would do this during the measurement
        with agent.store.engine.connect().execution_options(isolation_level="AUTOCOMMIT") as connection:
            connection.exec_driver_sql("VACUUM ANALYZE")


def copy_row(template, index, age_seconds):
    row = dict(template)
    run_id = random.Random(index).randbytes(8).hex()
    for name, value in template.items():
        if name in ("started", "updated", "requested"):
            row[name] = value - age_seconds
        elif name in ("id", "summary_id") and isinstance(value, int):
            row[name] = value + index // TEMPLATE_COUNT * 1000
        elif name in ("id", "run_id", "approval_id") and value:
            row[name] = run_id
        elif name in ("tokens", "summary"):
            row[name] = value.replace("serialnumber", f"{index:06}").replace(template["run_id"], run_id)
            if name == "tokens" and age_seconds > OLD_RUN_SECONDS:
                row[name] += " discontinued"
    return row


def measure_request(client, path):
    """Return the response, and the median wall-clock and CPU seconds of a request."""
    timings = []
    for _ in range(ROUND_COUNT):
        start_time, start_cpu_time = time.perf_counter(), time.process_time()
        response = client.get(path).raise_for_status()
        timings.append((time.perf_counter() - start_time, time.process_time() - start_cpu_time))
    return response, *map(statistics.median, zip(*timings, strict=True))


def print_timings(agent, run_count):
    principal = Principal("reader", "reader", TENANT, frozenset({"read", "approve"}))
    app = create_app(Console(agent, Authenticator({TOKEN: principal})))
    client = TestClient(app, "http://127.0.0.1", headers={"Authorization": f"Bearer {TOKEN}"})
    day = date.today() - timedelta(minutes=run_count // 2)
    paths = [
        "/api/runs",
        f"/api/runs?q=order-{run_count // 2:06}",
        "/api/runs?q=customer7@shop.example",
        "/api/runs?q=absent",
        "/api/runs?q=invoice&status=waiting",
        "/api/runs?q=thank",
        "/api/runs?q=thank+delivery+customer",
        "/api/runs?q=e+t+a+o+i+n",
        f"/api/runs?q=thank+delivery+customer+{run_count // 2 + 1:06}",
        "/api/runs?q=thank+delivery+customer&offset=5000",
        "/api/runs?q=discontinued",
        "/api/runs?q=discontinued+thank+delivery",
        "/api/runs?tool=send_mail",
        f"/api/runs?q=delivery&user=desk1@acme.example&tool=send_mail&status=done&since={day}&until={day}",
        "/api/approvals?q=pay@other.example",
    ]
    print(f"| Request, among {run_count:,} runs | Matches | Time | CPU |\n|---|--:|--:|--:|")
    for path in paths:
        response, seconds, cpu_seconds = measure_request(client, path)
        page = response.json()
        total = f"{page['total']:,}" if page["is_total_exact"] else f"at least {page['total']:,}"
        print(f"| `{path}` | {total} | {seconds:.3f} s | {cpu_seconds:.3f} s |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=100_000)
    parser.add_argument("--store", help="an empty database; default: a temporary SQLite file")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as directory:
        agent = build_agent(Store(arguments.store or Path(directory, "runs.db")))
        populate_store(agent, arguments.runs)
        print_timings(agent, arguments.runs)
        agent.store.close()


if __name__ == "__main__":
    main()
