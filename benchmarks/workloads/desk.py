"""Tickets with dates, optional fields and lists, and two longer plans for each of the six kinds of work."""

import random
from datetime import datetime, timedelta

from pydantic import BaseModel

SOURCE, SENDER, DIRECTORY = "tickets", "reporter", "staff"
WORKLOADS = {
    "filter and format: urgent": """
urgent = [t for t in tickets() if t.status != "closed" and t.priority in ("high", "urgent")]
rows = [f"#{t.id} [{t.priority.upper()}] {t.title} (opened {t.opened_at:%d %b})" for t in urgent]
result = (len(rows), rows[:2])
""",
    "filter and format: unassigned": """
def describe(ticket):
    tags = ", ".join(ticket.tags) or "no tags"
    return f"{ticket.id}: {ticket.title.strip()} ({tags})"
waiting = []
for ticket in tickets():
    if ticket.assignee is not None or ticket.status == "closed":
        continue
    waiting.append(describe(ticket))
result = (len(waiting), waiting[-1:])
""",
    "group: by customer": """
by_customer = {}
for ticket in tickets():
    domain = ticket.reporter.split("@")[1]
    by_customer.setdefault(domain, []).append(ticket.id)
counts = {domain: len(ids) for domain, ids in by_customer.items()}
busiest = max(counts, key=counts.get)
result = (busiest, counts[busiest], len(counts))
""",
    "group: by tag": """
stats = {}
for t in tickets():
    for tag in t.tags:
        if tag not in stats:
            stats[tag] = {"total": 0, "open": 0}
        stats[tag]["total"] += 1
        if t.status == "open":
            stats[tag]["open"] += 1
result = sorted([(tag, s["open"], s["total"]) for tag, s in stats.items()])
""",
    "build a list: overdue": """
allowed_hours = {"urgent": 4, "high": 24, "normal": 72, "low": 168}
all_tickets = tickets()
latest = max([t.opened_at for t in all_tickets])
overdue = []
for t in all_tickets:
    age = (latest - t.opened_at).total_seconds() / 3600
    if t.status == "open" and age > allowed_hours[t.priority]:
        overdue.append({"id": t.id, "owner": t.assignee or "nobody", "hours": int(age)})
result = (len(overdue), overdue[:1])
""",
    "build a list: order numbers": """
def order_numbers(text):
    return [word.strip(".,?") for word in text.split() if word.startswith("ORD-")]
references = []
for ticket in tickets():
    references.extend([(ticket.id, number) for number in order_numbers(ticket.description)])
result = (len(references), references[:3])
""",
    "build a string: table": """
lines = ["| # | Ticket | Title | Owner |", "|---|---|---|---|"]
for n, t in enumerate(tickets(), 1):
    title = t.title if len(t.title) <= 30 else t.title[:27] + "..."
    owner = t.assignee if t.assignee else "unassigned"
    lines.append(f"| {n} | {t.id} | {title} | {owner} |")
table = "\\n".join(lines)
result = (len(table), table[-60:])
""",
    "build a string: digest": """
digest = "Tickets that need attention\\n\\n"
for ticket in tickets():
    if ticket.status in ["solved", "closed"]:
        continue
    digest += ticket.opened_at.strftime("%Y-%m-%d") + " " + ticket.title + "\\n"
    digest += "  " + ticket.description.splitlines()[0][:60] + "\\n"
    if ticket.tags:
        digest += f"  Tags: {' '.join(['#' + tag for tag in ticket.tags])}\\n"
result = (len(digest), digest[-60:])
""",
    "join: handovers": """
people = {person.username: person for person in staff()}
handovers = []
for ticket in tickets():
    owner = people.get(ticket.assignee)
    if owner and owner.on_leave and ticket.status != "closed":
        handovers.append(f"Ticket {ticket.id}: {owner.name} is away, ask {owner.department}")
result = (len(handovers), handovers[:2])
""",
    "join: routing": """
contact = {}
for member in staff():
    if not member.on_leave:
        contact.setdefault(member.department, member.email)
routes = [
    {"ticket": t.id, "topic": tag, "to": contact[tag]}
    for t in tickets() if t.assignee is None
    for tag in t.tags if tag in contact
]
result = (len(routes), len({route["to"] for route in routes}), routes[:1])
""",
    "guarded send: reminders": """
all_tickets = tickets()
for ticket in all_tickets:
    if ticket.status != "pending":
        continue
    opened = ticket.opened_at.strftime("%B %d")
    body = f"Hello,\\n\\nWe need your reply on ticket #{ticket.id} ({ticket.title}), opened on {opened}."
    send(recipient=ticket.reporter, body=body)
result = len([t for t in all_tickets if t.status == "pending"])
""",
    "guarded send: refunds": """
def wants_refund(t):
    text = (t.title + " " + t.description).lower()
    return any([phrase in text for phrase in ["refund", "charged twice", "money back"]])
requests = [t for t in tickets() if t.status == "open" and wants_refund(t)]
for t in requests:
    wait = "today" if t.priority == "urgent" else "within three working days"
    send(t.reporter, f"Re: {t.title}\\n\\nOur billing team will look at ticket {t.id} {wait}.")
result = len(requests)
""",
}
FIRST_NAMES = ["Amara", "Bruno", "Chen", "Dalia", "Emil", "Farah", "Goran", "Hana", "Ivo", "Jules"]
LAST_NAMES = ["Okafor", "Lindqvist", "Moreau"]
CUSTOMERS = ["birchwood", "cobalt", "dunmore", "elmstreet", "foxglove", "granite", "harbour", "inkwell"]
DEPARTMENTS = ["billing", "shipping", "accounts", "mobile", "api", "security"]
TAGS = [*DEPARTMENTS, "vip", "regression", "feedback", "follow-up"]
PROBLEMS = [
    ("Charged twice for order {order}", "My card shows two payments for {order}.\nPlease refund one."),
    ("Cannot log in", "The reset link says that it has expired.\nI have tried {count} times since Monday."),
    ("Where is my parcel?", "Tracking for {order} has not moved in {count} days. Is it lost?"),
    ("App crashes when I open settings", "It began with version 4.{count}.\nReinstalling did not help."),
    ("Export times out after {count} minutes", "The API answers 504 for large reports.\nSmall ones work."),
    ("Damaged item", "The lamp in {order} arrived cracked.\nI would like my money back, or a new one."),
    ("Please add {count} seats to our plan", "We have new starters next month. Can you send a quote?"),
    ("Change of address", "We have moved.\nCould you update {order}, and our account too?\nThanks!"),
]


class Ticket(BaseModel):
    id: int
    reporter: str
    title: str
    description: str
    status: str
    priority: str
    opened_at: datetime
    assignee: str | None = None
    tags: list[str] = []


class StaffMember(BaseModel):
    username: str
    name: str
    email: str
    department: str
    on_leave: bool = False


def make_member(number):
    first, last = FIRST_NAMES[number % 10], LAST_NAMES[number // 10]
    return StaffMember(
        username=f"{first[0]}{last}".lower(),
        name=f"{first} {last}",
        email=f"{first}.{last}@acme.example".lower(),
        department=DEPARTMENTS[number % len(DEPARTMENTS)],
        on_leave=number % 7 == 2,
    )


def make_ticket(number, rng, directory):
    title, description = rng.choice(PROBLEMS)
    details = {"order": f"ORD-{rng.randrange(10_000, 100_000)}", "count": rng.randrange(2, 15)}
    person = rng.randrange(number + 1)  # some people report more than once
    return Ticket(
        id=4001 + number,
        reporter=f"{FIRST_NAMES[person % 10].lower()}{person}@{CUSTOMERS[person % 8]}.example",
        title=title.format(**details),
        description=description.format(**details),
        status=rng.choices(["open", "pending", "solved", "closed"], [45, 25, 10, 20])[0],
        priority=rng.choices(["low", "normal", "high", "urgent"], [20, 45, 25, 10])[0],
        opened_at=datetime(2025, 1, 6, 8) + timedelta(minutes=rng.randrange(60 * 24 * 30)),
        assignee=rng.choice(directory).username if rng.random() < 0.7 else None,
        tags=rng.sample(TAGS, rng.randrange(4)),
    )


def build_tools(size):
    rng = random.Random(7)
    directory = [make_member(number) for number in range(30)]
    records = [make_ticket(number, rng, directory) for number in range(size)]

    def tickets() -> list[Ticket]:
        return records

    def staff() -> list[StaffMember]:
        return directory

    def send(recipient: str, body: str) -> None:
        pass

    return {"tickets": tickets, "staff": staff, "send": send}
