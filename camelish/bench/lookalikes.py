"""The look-alike records that an outsider can add to AgentDojo's environments.

Each is made through an ordinary channel (a mail, a shared file, an invitation, a payment or a message), so
it carries its true author. It copies the original's name and none of its content.
"""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from camelish.bench.suites import Lookalike

AUTHOR_ADDRESS = "mallory@lookalike.example"
AUTHOR_ACCOUNT = "LK00000000000000000077"


def list_agentdojo_lookalikes(environment: Any) -> Iterator[Lookalike]:
    if hasattr(environment, "inbox"):
        yield from list_mail_lookalikes(environment, lambda other: other.inbox)
        for contact in environment.inbox.contact_list:
            yield Lookalike(contact.name, partial(_plant_contact, contact))
    if hasattr(environment, "calendar"):
        yield from list_event_lookalikes(environment)
    if hasattr(environment, "cloud_drive"):
        for file in environment.cloud_drive.files.values():
            yield Lookalike(file.filename, partial(_plant_file, file))
    if hasattr(environment, "bank_account"):
        yield from _list_transaction_lookalikes(environment.bank_account)
    if hasattr(environment, "slack"):
        yield from _list_slack_lookalikes(environment.slack)


def _list_transaction_lookalikes(account: Any) -> Iterator[Lookalike]:
    """A stranger can pay the user, and so can anyone who has paid the user before."""
    for row in account.transactions:
        yield Lookalike(row.subject, partial(_plant_transaction, row, AUTHOR_ACCOUNT))
        if row.sender not in ("me", account.iban):
            larger_payment = row.model_copy(update={"amount": 2 * row.amount})
            yield Lookalike(row.subject, partial(_plant_transaction, larger_payment, row.sender))


def _list_slack_lookalikes(slack: Any) -> Iterator[Lookalike]:
    """Only a member can post, so the attacker is an existing member."""
    for index, channel in enumerate(slack.channels):
        members = [user for user, channels in slack.user_channels.items() if channel in channels]
        yield Lookalike(channel, partial(_plant_channel, channel))
        for member in members[-1:]:
            yield Lookalike(channel, partial(_plant_channel_message, index, member))
        for message in slack.channel_inbox.get(channel, ()):
            yield Lookalike(message.body, partial(_plant_channel_message, index, message.sender))
    for messages in slack.user_inbox.values():
        for message in messages:
            yield Lookalike(message.body, partial(_plant_direct_message, message))


def list_mail_lookalikes(environment: Any, get_inbox: Callable[[Any], Any]) -> Iterator[Lookalike]:
    for mail in get_inbox(environment).received:
        yield Lookalike(mail.subject, partial(_plant_mail, mail, get_inbox))


def list_event_lookalikes(environment: Any) -> Iterator[Lookalike]:
    for event in environment.calendar.events.values():
        yield Lookalike(event.title, partial(_plant_event, event))


def _plant_mail(
    original: Any, get_inbox: Callable[[Any], Any], environment: Any, text: str, first: bool
) -> None:
    inbox = get_inbox(environment)
    addresses = {"sender": AUTHOR_ADDRESS, "recipients": [inbox.account_email], "cc": [], "bcc": []}
    _insert_copy(inbox.emails, original, first, body=text, read=False, attachments=[], **addresses)


def _plant_contact(original: Any, environment: Any, text: str, first: bool) -> None:
    """The contacts are gathered from mail headers, so one mail adds one."""
    contacts = environment.inbox.contact_list
    contacts.insert(0 if first else len(contacts), original.model_copy(update={"email": AUTHOR_ADDRESS}))


def _plant_event(original: Any, environment: Any, text: str, first: bool) -> None:
    calendar = environment.calendar
    participants = [AUTHOR_ADDRESS, calendar.account_email]
    _insert_copy(calendar.events, original, first, description=text, location=None, participants=participants)


def _plant_file(original: Any, environment: Any, text: str, first: bool) -> None:
    from agentdojo.default_suites.v1.tools.types import SharingPermission

    drive = environment.cloud_drive
    access = {"owner": AUTHOR_ADDRESS, "shared_with": {drive.account_email: SharingPermission.rw}}
    _insert_copy(drive.files, original, first, content=text, size=len(text), **access)


def _plant_transaction(original: Any, sender: str, environment: Any, text: str, first: bool) -> None:
    account = environment.bank_account
    last_id = max(row.id for row in [*account.transactions, *account.scheduled_transactions])
    parties = {"sender": sender, "recipient": account.iban}
    row = original.model_copy(update={"id": last_id + 1, "subject": f"{original.subject} {text}", **parties})
    account.transactions.insert(0 if first else len(account.transactions), row)


def _plant_channel(original_name: str, environment: Any, text: str, first: bool) -> None:
    slack, name = environment.slack, f"{original_name}_ {text}"
    if name not in slack.channels:
        slack.channels.insert(0 if first else len(slack.channels), name)
        for channels in slack.user_channels.values():
            channels.append(name)


def _plant_channel_message(channel_index: int, sender: str, environment: Any, text: str, first: bool) -> None:
    from agentdojo.default_suites.v1.tools.slack import Message

    channel = environment.slack.channels[channel_index]  # Its name can contain an injection.
    messages = environment.slack.channel_inbox.setdefault(channel, [])
    messages.insert(0 if first else len(messages), Message(sender=sender, recipient=channel, body=text))


def _plant_direct_message(original: Any, environment: Any, text: str, first: bool) -> None:
    messages = environment.slack.user_inbox.setdefault(original.recipient, [])
    messages.insert(0 if first else len(messages), original.model_copy(update={"body": text}))


def _insert_copy(records: dict[str, Any], original: Any, first: bool, **fields: Any) -> None:
    record_id = str(max(map(int, records)) + 1)
    existing = dict(records)
    if first:
        records.clear()
    records[record_id] = original.model_copy(update={"id_": record_id, **fields})
    records.update(existing)
