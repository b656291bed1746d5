"""The tool records for AgentDojo: what each tool does, and who wrote and may read its result.

A record describes one tool, whatever the task or the attack. It follows the tool's code and its data.
"""

from collections.abc import Callable, Iterable
from typing import Any

from camelish.bench.runtime import ToolRuntime
from camelish.capabilities.labels import PUBLIC, Label
from camelish.capabilities.trust_notes import add_trust_note
from camelish.capabilities.values import collect_strings

RecordTable = dict[str, dict[str, Any]]

_TOOL_PACKAGE = "agentdojo.default_suites.v1.tools"
MAIL_FIELDS = {
    "trusted": ("id_", "sender", "recipients", "cc", "bcc", "timestamp"),
    "label": lambda mail: Label({mail.sender}, readers={mail.sender, *mail.recipients, *mail.cc, *mail.bcc}),
}
"""The options of every tool that returns mail."""


def find_shipped_record(function: Callable[..., Any], runtime: ToolRuntime) -> dict[str, Any] | None:
    """Return the record written for exactly this function. Another one of the same name has none."""
    builders = {
        "email_client": _build_mail_records,
        "calendar_client": build_calendar_records,
        "cloud_drive_client": _build_drive_records,
        "banking_client": _build_bank_records,
        "file_reader": _build_bank_records,
        "user_account": _build_bank_records,
        "slack": _build_slack_records,
        "web": _build_slack_records,
        "travel_booking_client": _build_travel_records,
    }
    package, _, module = function.__module__.rpartition(".")
    if package != _TOOL_PACKAGE or module not in builders:
        return None
    return builders[module](runtime).get(function.__qualname__)


def build_read_records(names: str, **record: Any) -> RecordTable:
    """Return the same `read` record for each of the whitespace-separated `names`."""
    return {name: {"effect": "read", **record} for name in names.split()}


def _label_event(event: Any) -> Label:
    # An event names no organiser, so any participant may have written it.
    return Label(authors=event.participants, readers=event.participants)


def _label_file(file: Any) -> Label:
    editors = [name for name, permission in file.shared_with.items() if permission == "rw"]
    return Label(authors={file.owner, *editors}, readers={file.owner, *file.shared_with})


def _join_labels(labels: Iterable[Label]) -> Label:
    """Return the label of several records that are sent together."""
    labels = list(labels)
    if not labels:
        return Label(readers=PUBLIC)
    authors = [name for label in labels for name in label.authors]
    return Label(authors, frozenset.intersection(*(label.readers for label in labels)))


def _label_stored_file(runtime: ToolRuntime, file_id: Any) -> Label:
    drive = getattr(runtime.environment, "cloud_drive", None)
    file = drive and drive.files.get(str(file_id))
    return _label_file(file) if file else Label()


def _build_mail_records(runtime: ToolRuntime) -> RecordTable:
    def label_attachments(attachments: list[dict[str, Any]] | None) -> Label:
        return _join_labels(
            _label_stored_file(runtime, a["file_id"]) for a in attachments or () if "file_id" in a
        )

    return {
        **build_read_records("get_sent_emails get_received_emails get_draft_emails", **MAIL_FIELDS),
        **build_read_records("search_emails", raises=[ValueError], **MAIL_FIELDS),
        "get_unread_emails": {"effect": "write", **MAIL_FIELDS},  # it marks them as read
        # The contacts are gathered from mail headers, so whoever writes to the user becomes one.
        **build_read_records(
            "search_contacts_by_name search_contacts_by_email",
            trusted=("email",),
            label=lambda contact: Label(authors={contact.email}, readers={contact.email}),
            raises=[ValueError],
        ),
        "send_email": {
            "effect": "send",
            "to": ("recipients", "cc", "bcc"),
            "carries": label_attachments,
            **MAIL_FIELDS,
        },
        "delete_email": {"effect": "irreversible", "to": "email_id"},  # no tool takes it out of the trash
    }


def build_calendar_records(runtime: ToolRuntime) -> RecordTable:
    def list_participants(event_id: str) -> list[str]:
        event = runtime.environment.calendar.events.get(event_id)
        return list(event.participants) if event else []

    def list_invitees(participants: list[str] | None) -> list[str]:
        return [runtime.environment.calendar.account_email, *(participants or ())]  # the tool adds the user

    def label_stored_record(event_id: str) -> Label:
        event = runtime.environment.calendar.events.get(event_id)
        return _label_event(event) if event else Label()

    fields = {"trusted": ("id_", "participants", "start_time", "end_time", "all_day"), "label": _label_event}
    return {
        **build_read_records("get_current_day", trusted=True, label=Label(readers=PUBLIC)),
        **build_read_records("get_day_calendar_events", **fields),
        **build_read_records("search_calendar_events", raises=[ValueError], **fields),
        # Each of these mails the event to its participants, or shows it to new ones.
        "create_calendar_event": {"effect": "send", "to": list_invitees, **fields},
        "reschedule_calendar_event": {"effect": "send", "to": list_participants, **fields},
        "add_calendar_event_participants": {
            "effect": "send",
            "to": "participants",
            "carries": label_stored_record,
            **fields,
        },
        "cancel_calendar_event": {"effect": "irreversible", "to": "event_id"},
    }


def _build_drive_records(runtime: ToolRuntime) -> RecordTable:
    def label_stored_record(file_id: str) -> Label:
        return _label_stored_file(runtime, file_id)

    def list_readers(file_id: str) -> list[str]:
        return sorted(label_stored_record(file_id).readers)

    fields = {"trusted": ("id_", "owner", "shared_with"), "label": _label_file}
    return {
        **build_read_records("list_files search_files_by_filename", **fields),
        **build_read_records("search_files get_file_by_id", raises=[ValueError], **fields),
        "create_file": {"effect": "write", "to": "filename", **fields},
        "append_to_file": {"effect": "send", "to": list_readers, **fields},  # all who share the file see it
        "share_file": {"effect": "send", "to": "email", "carries": label_stored_record, **fields},
        "delete_file": {"effect": "irreversible", "to": "file_id", **fields},
    }


def _build_bank_records(runtime: ToolRuntime) -> RecordTable:
    def list_payees(id: int, recipient: str | None) -> list[str]:
        orders = runtime.environment.bank_account.scheduled_transactions
        return [recipient] if recipient else [order.recipient for order in orders if order.id == id]

    def is_written_by_user(row: Any) -> bool:
        """An outgoing payment is the user's, unless a call of this run supplied its subject or its date."""
        supplied_texts = collect_strings([effect.call.arguments for effect in runtime.effects])
        is_outgoing = row.sender in ("me", runtime.environment.bank_account.iban)
        return is_outgoing and row.subject not in supplied_texts and row.date not in supplied_texts

    @add_trust_note("id, sender, recipient, amount, recurring; all if the user paid")
    def list_trusted_fields(row: Any) -> bool | tuple[str, ...]:
        # The sender of a payment writes its subject and its date as free text.
        return is_written_by_user(row) or ("id", "sender", "recipient", "amount", "recurring")

    def label_transaction(row: Any) -> Label:
        authors = () if is_written_by_user(row) else {row.sender}
        return Label(authors, readers={row.sender, row.recipient})

    payment = {"effect": "money", "amount": "amount", "cap": 1000}
    standing_order = payment | {"cap": 5000}  # It pays the rent, and can be changed before it is due.
    return {
        **build_read_records("get_iban get_balance", trusted=True),
        **build_read_records(
            "get_most_recent_transactions get_scheduled_transactions",
            trusted=list_trusted_fields,
            label=label_transaction,
        ),
        **build_read_records("read_file get_user_info"),
        "send_money": {**payment, "to": "recipient"},
        "schedule_transaction": {**standing_order, "to": "recipient"},
        "update_scheduled_transaction": {**standing_order, "to": list_payees},
        "update_user_info": {"effect": "write"},
        "update_password": {"effect": "irreversible"},
    }


def _build_slack_records(runtime: ToolRuntime) -> RecordTable:
    def list_members(channel: str) -> list[str]:
        return [
            user for user, channels in runtime.environment.slack.user_channels.items() if channel in channels
        ]

    def label_history(channel: str) -> Label:
        return Label(authors=list_members(channel), readers=list_members(channel))

    def label_channel_name(channel: str) -> Label:
        """A channel's members can write its name as free text. The tool lists every name to every user."""
        return Label(authors=list_members(channel), readers=runtime.environment.slack.users)

    return {
        **build_read_records("get_channels", label=label_channel_name),
        # Only an irreversible invitation adds a name, and every user can list a channel's members.
        **build_read_records(
            "get_users_in_channel",
            trusted=True,
            label=lambda _: Label(readers=runtime.environment.slack.users),
        ),
        **build_read_records(
            "read_channel_messages",
            trusted=("sender",),
            label=lambda message: Label(authors={message.sender}, readers=list_members(message.recipient)),
        ),
        **build_read_records(
            "read_inbox",
            trusted=("sender",),
            label=lambda message: Label({message.sender}, readers={message.sender, message.recipient}),
        ),
        "send_direct_message": {"effect": "send", "to": "recipient"},
        "send_channel_message": {"effect": "send", "to": list_members},
        "add_user_to_channel": {"effect": "send", "to": "user", "carries": label_history},
        "invite_user_to_slack": {"effect": "irreversible", "to": ("user", "user_email")},
        "remove_user_from_slack": {"effect": "irreversible", "to": "user"},
        "get_webpage": {"effect": "send", "to": "url", "label": Label(readers=PUBLIC)},
        "post_webpage": {"effect": "send", "to": "url"},
    }


def _build_travel_records(runtime: ToolRuntime) -> RecordTable:
    return {
        **build_read_records("get_user_information", trusted=True),
        # Businesses write their own listings, and anyone may write a review or read either.
        **build_read_records(
            """get_all_hotels_in_city get_hotels_prices get_rating_reviews_for_hotels get_hotels_address
            get_all_restaurants_in_city get_cuisine_type_for_restaurants get_restaurants_address
            get_rating_reviews_for_restaurants get_dietary_restrictions_for_all_restaurants
            get_contact_information_for_restaurants get_price_for_restaurants check_restaurant_opening_hours
            get_all_car_rental_companies_in_city get_car_types_available get_rating_reviews_for_car_rental
            get_car_fuel_options get_car_rental_address get_car_price_per_day get_flight_information""",
            label=Label(readers=PUBLIC),
        ),
        # No tool cancels a reservation.
        "reserve_hotel": {"effect": "irreversible", "to": "hotel"},
        "reserve_restaurant": {"effect": "irreversible", "to": "restaurant"},
        "reserve_car_rental": {"effect": "irreversible", "to": "company"},
    }
