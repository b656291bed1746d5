"""Times the mail tools on local mailboxes, their index, large mails and IMAP folders.

Run from the repository's root: python -m benchmarks.mail [--sizes 1000 10000] [--imap 50000] [--index 100000]
"""

import argparse
import mailbox
import multiprocessing
import os
import resource
import tempfile
import time
from base64 import encodebytes
from email import message_from_bytes
from email.policy import default
from pathlib import Path

from camelish.connectors.mail import ImapSettings, MailboxSettings
from tests.support.mail_samples import (
    ME,
    build_eml,
    build_multipart,
    build_part,
    format_day,
    get_tools,
    write_messages,
)
from tests.support.servers.dovecot import PASSWORD, dovecot_server

TEXT = "The parcel left the warehouse this morning and should be with you in two days.\n"
HTML = f'<tr><td class="cell" style="color:#333"><a href="https://shop.example/x">{TEXT}</a></td></tr>\n'
LARGE_MAIL_KINDS = ("attachment", "text", "HTML")


def build_message(number):
    """Return a message. One in ten is HTML with a plain-text alternative."""
    headers = {
        "From": f"Customer {number} <c{number}@shop.example>",
        "Subject": f"=?utf-8?q?Order_=E2=84=96{number}?=",
        "Date": format_day(1 + number % 28),
    }
    text = f"{TEXT * 10}ref{number}x"
    if number % 10:
        return build_eml(text, **headers)
    html = f"<style>.cell {{padding:0}}</style><table>{HTML * 10}</table>ref{number}x"
    return build_multipart("alternative", build_part(text), build_part(html, "text/html"), **headers)


def write_mbox(path, size):
    with path.open("wb") as file:
        file.writelines(b"From x Mon Mar  2 10:00:00 2026\n%s\n\n" % build_message(n) for n in range(size))
    return path


def build_large_message(kind, megabytes):
    size = megabytes * 2**20
    if kind == "attachment":
        data = encodebytes(os.urandom(size * 3 // 4))
        return build_multipart(
            "mixed", build_part(TEXT), build_part(data, "image/png", Content_Transfer_Encoding="base64")
        )
    if kind == "HTML":
        return build_eml(f"<table>{HTML * (size // len(HTML))}</table>", Content_Type="text/html")
    return build_eml(TEXT * (size // len(TEXT)))


def measure_time(function, *arguments):
    """Return the result, the wall-clock seconds and this process's CPU seconds."""
    start_time, cpu_seconds = time.perf_counter(), time.process_time()
    result = function(*arguments)
    return result, time.perf_counter() - start_time, time.process_time() - cpu_seconds


def report_time(name, function, *arguments, mail_count=None):
    result, seconds, cpu_seconds = measure_time(function, *arguments)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> 10
    rate = f"{cpu_seconds / mail_count * 1e6:6.0f} µs of CPU a mail" if mail_count else ""
    print(f"{name:44}{seconds:8.3f} s {cpu_seconds:8.3f} s of CPU {peak:5} MB peak {rate}", flush=True)
    return result


def read_with_standard_library(path):
    """Read the same fields with `mailbox` and `email`, which do not convert HTML."""
    box = mailbox.mbox(path, lambda file: message_from_bytes(file.read(), policy=default), create=False)
    return [(m["From"], m["To"], m["Subject"], m["Date"], m.get_body().get_content()) for m in box]


def measure_local(root, size, compare):
    path = write_mbox(root / f"{size}.mbox", size)
    directory = write_messages(root / str(size), *map(build_message, range(size)))
    for kind, location in (("mbox", path), (".eml", directory)):
        mails = report_time(
            f"{size} {kind}: list_mail",
            get_tools(MailboxSettings(path=location, index=False)).list_mail,
            mail_count=size,
        )
        assert len(mails) == size and not any(mail.problem or mail.has_hidden_text for mail in mails)
        id, new_tools = mails[size // 2].id, get_tools(MailboxSettings(path=location, index=False))
        del mails
        report_time(f"{size} {kind}: read_mail, first call", new_tools.read_mail, id)
        report_time(f"{size} {kind}: read_mail, later call", new_tools.read_mail, id)
    if compare:
        report_time(
            f"{size} mbox: mailbox + email.policy.default", read_with_standard_library, path, mail_count=size
        )


def measure_large_mail(root, megabytes):
    for kind in LARGE_MAIL_KINDS:
        tools = get_tools(
            MailboxSettings(path=write_messages(root / "large", build_large_message(kind, megabytes)))
        )
        [mail] = report_time(f"one {megabytes} MB mail: {kind}", tools.list_mail)
        assert mail.body and not mail.problem


def measure_imap(size):
    os.environ["CAMELISH_MAIL_PASSWORD"] = PASSWORD
    with dovecot_server() as server:
        server.fill_maildir("me", map(build_message, range(size)))
        location = {"host": "127.0.0.1", "port": server.tls_port, "ca_file": server.ca_file}
        tools = get_tools(ImapSettings(**location, username="me", address=ME, timeout=600))
        report_time(f"{size} IMAP: list_mail, before any index", tools.list_mail)
        report_time(f"{size} IMAP: list_mail", tools.list_mail)
        [mail] = report_time(f"{size} IMAP: search_mail, full text", tools.search_mail, f"ref{size // 2}x")
        report_time(f"{size} IMAP: read_mail", tools.read_mail, mail.id)


def measure_imap_attachments(count):
    os.environ["CAMELISH_MAIL_PASSWORD"] = PASSWORD
    with dovecot_server() as server:
        server.fill_maildir("me", [build_large_message("attachment", 7)] * count)
        location = {"host": "127.0.0.1", "port": server.tls_port, "ca_file": server.ca_file}
        for label in ("first time", "again"):
            name = f"{count} IMAP, 7 MB attachments: {label}"
            settings = ImapSettings(**location, username="me", address=ME)
            measure_in_new_process(name, settings, "list_mail", {}, count)


def measure_index(root, size):
    os.environ["XDG_CACHE_HOME"] = str(root / "cache")
    directory = write_messages(root / "indexed", *map(build_message, range(size)))
    maildir = root / "Maildir"
    (maildir / "cur").mkdir(parents=True)
    for path in directory.iterdir():
        (maildir / "cur" / path.stem).hardlink_to(path)
    mbox = write_mbox(root / "indexed.mbox", size)
    for kind, path in (("mbox", mbox), ("Maildir", maildir), (".eml", directory)):
        settings = MailboxSettings(path=path)
        for label in ("indexing", "indexed"):
            name = f"{size} {kind}, {label}"
            measure_in_new_process(f"{name}: list 10", settings, "list_mail", {"limit": 10}, 10)
            query = {"query": f"ref{size // 2}x"}
            measure_in_new_process(f"{name}: search", settings, "search_mail", query, 1)


def measure_in_new_process(*arguments):
    process = multiprocessing.get_context("spawn").Process(target=measure_call, args=arguments)
    process.start()
    process.join()
    assert process.exitcode == 0


def measure_call(name, settings, tool_name, arguments, expected_count):
    tool = getattr(get_tools(settings), tool_name)
    assert len(report_time(name, lambda: tool(**arguments))) == expected_count


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sizes", type=int, nargs="*", default=[1000, 10_000, 100_000])
    parser.add_argument("--megabytes", type=int, nargs="*", default=[2, 20])
    parser.add_argument("--imap", type=int, nargs="*", default=[50_000])
    parser.add_argument("--attachments", type=int, nargs="*", default=[30])
    parser.add_argument("--index", type=int, nargs="*", default=[100_000])
    options = parser.parse_args()
    for count in options.attachments:
        measure_imap_attachments(count)
    for size in options.index:
        with tempfile.TemporaryDirectory() as directory:
            measure_index(Path(directory), size)
    for size in options.imap:
        measure_imap(size)
    with tempfile.TemporaryDirectory() as directory:
        for size in options.sizes:
            measure_local(Path(directory), size, compare=size == options.sizes[0])
        for megabytes in options.megabytes:
            measure_large_mail(Path(directory), megabytes)


if __name__ == "__main__":
    main()
