"""Support mail and its tickets, with two plans for each of the six kinds of work.

The interpreter has not been profiled on these plans. Once it has, their figure says nothing of other plans.
"""

import random
from datetime import datetime, timedelta

from pydantic import BaseModel

SOURCE, SENDER, DIRECTORY = "list_mails", "sender", "list_tickets"
WORKLOADS = {
    "filter and format: unread": """
unread = [m for m in list_mails() if m.unread and not m.subject.lower().startswith("automatic reply")]
lines = [f"{m.received_at:%a %H:%M} {m.sender} - {m.subject[:40]}" for m in unread]
result = (len(lines), lines[:2])
""",
    "filter and format: attachments": """
rows = []
for mail in list_mails():
    if mail.attachments and mail.size_kb > 200:
        rows.append(f"{mail.id}: {len(mail.attachments)} files, {mail.size_kb / 1024:.1f} MB, {mail.sender}")
result = (len(rows), rows[:2])
""",
    "group: by day": """
per_day = {}
for mail in list_mails():
    day = mail.received_at.strftime("%Y-%m-%d")
    if day in per_day:
        per_day[day] += 1
    else:
        per_day[day] = 1
result = (len(per_day), max(per_day.values()))
""",
    "group: threads": """
def normalize(subject):
    subject = subject.lower()
    if subject.startswith("re: "):
        subject = subject[4:]
    return subject.strip()
threads = {}
for mail in list_mails():
    topic = normalize(mail.subject)
    if topic not in threads:
        threads[topic] = []
    threads[topic].append(mail.id)
result = sorted([len(ids) for ids in threads.values()])[-3:]
""",
    "build a list: invoices": """
invoices = []
for mail in list_mails():
    for name in mail.attachments:
        if name.endswith(".pdf") and "invoice" in name:
            invoices.append({"mail": mail.id, "file": name, "from": mail.sender})
result = (len(invoices), invoices[:1])
""",
    "build a list: triage": """
queue = []
for mail in list_mails():
    text = mail.body.lower()
    score = 0
    if "urgent" in text or "today" in text:
        score += 2
    if mail.unread:
        score += 1
    if score >= 2:
        queue.append((score, mail.id))
result = (len(queue), queue[:3])
""",
    "build a string: briefing": """
briefing = "Mail briefing\\n"
for mail in list_mails():
    marker = "*" if mail.unread else " "
    preview = mail.body.replace("\\n", " ")[:50]
    briefing += f"{marker} {mail.subject} ({mail.sender}): {preview}\\n"
result = (len(briefing), briefing[-40:])
""",
    "build a string: export": """
rows = ["id;sender;date;subject"]
for mail in list_mails():
    if mail.mailbox != "spam":
        rows.append(f"{mail.id};{mail.sender};{mail.received_at.isoformat()};{mail.subject.strip()}")
export = "\\n".join(rows)
result = (len(export), export[-40:])
""",
    "join: open tickets": """
by_number = {ticket.number: ticket for ticket in list_tickets()}
updates = []
for mail in list_mails():
    ticket = by_number.get(mail.ticket_number)
    if ticket is not None and ticket.state == "open":
        updates.append(f"{ticket.owner}: new mail on #{ticket.number} from {mail.sender}")
result = (len(updates), updates[:2])
""",
    "join: orphans": """
known = {ticket.number for ticket in list_tickets()}
orphans = [m for m in list_mails() if m.mailbox == "inbox" and m.ticket_number not in known]
result = (len(orphans), [m.subject for m in orphans[:3]])
""",
    "guarded send: acknowledgements": """
incoming = list_mails()
for mail in incoming:
    if mail.unread and mail.mailbox == "inbox":
        send(mail.sender, f"Thanks for your message about '{mail.subject}'. Your reference is {mail.id}.")
result = len(incoming)
""",
    "guarded send: every mail": """
incoming = list_mails()
for mail in incoming:
    first_name = mail.sender_name.split(" ")[0]
    send(recipient=mail.sender, body=f"Dear {first_name},\\n\\nWe will reply to '{mail.subject}' soon.")
result = len(incoming)
""",
}
NAMES = ["Noor Haddad", "Piet Jansen", "Rosa Ferreira", "Sami Virtanen", "Tomoko Arai", "Uche Nwosu"]
MESSAGES = [
    ("Invoice {number}", "Hello,\nthe invoice for last month is attached. Payment is due in 30 days."),
    ("Re: Delivery {number}", "The parcel has still not arrived.\nThis is urgent, as we need it for Friday."),
    ("Automatic reply: out of office", "I am away until Monday, and will read your mail when I return."),
    ("Question about plan {number}", "Can we change our plan today?\nWe would like to add two more seats."),
    ("Re: Invoice {number}", "Thank you. " + "The amount differs from the quote that you sent us. " * 5),
]
FILES = ["invoice-{number}.pdf", "photo.jpg", "terms.pdf", "order-{number}.xlsx"]


class Mail(BaseModel):
    id: int
    sender: str
    sender_name: str
    subject: str
    body: str
    mailbox: str
    unread: bool
    size_kb: int
    received_at: datetime
    ticket_number: int | None
    attachments: list[str]


class Ticket(BaseModel):
    number: int
    owner: str
    state: str


def build_mail(index, rng):
    (subject, body), name, number = rng.choice(MESSAGES), rng.choice(NAMES), rng.randrange(100, 140)
    return Mail(
        id=9000 + index,
        sender=f"{name.split()[0].lower()}{rng.randrange(200)}@customer.example",
        sender_name=name,
        subject=subject.format(number=number),
        body=body,
        mailbox=rng.choices(["inbox", "archive", "spam"], [70, 25, 5])[0],
        unread=rng.random() < 0.4,
        size_kb=rng.randrange(2, 900),
        received_at=datetime(2025, 3, 3) + timedelta(minutes=rng.randrange(60 * 24 * 21)),
        ticket_number=rng.randrange(500, 550) if rng.random() < 0.6 else None,
        attachments=[file.format(number=number) for file in rng.sample(FILES, rng.choice([0, 0, 1, 2]))],
    )


def build_tools(size):
    rng = random.Random(11)
    records = [build_mail(index, rng) for index in range(size)]
    directory = [
        Ticket(number=number, owner=rng.choice(["ana", "ben", "cy"]), state=rng.choice(["open", "closed"]))
        for number in range(500, 540)
    ]

    def list_mails() -> list[Mail]:
        return records

    def list_tickets() -> list[Ticket]:
        return directory

    def send(recipient: str, body: str) -> None:
        pass

    return {"list_mails": list_mails, "list_tickets": list_tickets, "send": send}
