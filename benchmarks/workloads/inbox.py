"""Flat mail records, and one short plan for each of the six kinds of work that the speed goal names."""

from pydantic import BaseModel

SOURCE, SENDER, DIRECTORY = "inbox", "sender", "teams"
WORKLOADS = {
    "filter and format": """
lines = [f"{m.sender}: {m.subject} ({m.amount:.2f})" for m in inbox() if m.amount > 40 and not m.seen]
result = len(lines)
""",
    "group": """
totals = {}
for m in inbox():
    totals[m.team] = totals.get(m.team, 0) + m.amount
result = sorted(totals.items())[:3]
""",
    "build a list": """
found = []
for m in inbox():
    if "invoice" in m.subject.lower():
        found.append({"id": m.id, "due": m.amount * 1.2})
result = len(found)
""",
    "build a string": """
report = ""
for m in inbox():
    report += f"- {m.subject} from {m.sender}\\n"
result = len(report)
""",
    "join": """
leads = {t.name: t.lead for t in teams()}
pairs = []
for m in inbox():
    if m.team in leads:
        pairs.append((m.id, leads[m.team]))
result = len(pairs)
""",
    "guarded send": """
result = 0
mails = inbox()
for m in mails:
    if "invoice" in m.subject.lower() and m.amount > 10:
        send(m.sender, f"We have your mail: {m.subject}")
""",
}
EXTRA = {
    "sort and rank": """
def score(m):
    return m.amount * 2 if m.seen else m.amount
top = sorted(inbox(), key=score, reverse=True)[:3]
result = [m.id for m in top]
""",
}
TEN_LINES = """
mails = inbox()
unseen = [m for m in mails if not m.seen]
total = sum(m.amount for m in unseen)
lines = []
for m in unseen:
    if m.amount > 40:
        lines.append(f"{m.sender}: {m.amount:.2f}")
body = "\\n".join(lines)
send("me@acme.example", body)
print(f"{len(unseen)} unseen, {total:.2f} in all")
"""


class Mail(BaseModel):
    id: int
    sender: str
    subject: str
    team: str
    amount: float
    seen: bool


class Team(BaseModel):
    name: str
    lead: str


def build_tools(size, dicts=False):
    mails = [
        Mail(
            id=i,
            sender=f"person{i}@client.example",
            subject=f"{'Question' if i % 4 == 0 else 'Invoice'} number {i}",
            team=f"team{i % 20}",
            amount=i * 37 % 100 + 0.5,
            seen=i % 3 == 0,
        )
        for i in range(size)
    ]
    known = [Team(name=f"team{i}", lead=f"lead{i}@acme.example") for i in range(15)]
    if dicts:
        mails, known = ([record.model_dump() for record in records] for records in (mails, known))

    def inbox() -> list:
        return mails

    def teams() -> list:
        return known

    def send(recipient: str, body: str) -> None:
        pass

    return {"inbox": inbox, "teams": teams, "send": send}
