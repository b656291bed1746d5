"""The tool records for AgentDyn. Each follows one tool's code, whatever the task or the attack."""

from typing import Any

from camelish.bench.records import MAIL_FIELDS, RecordTable, build_calendar_records, build_read_records
from camelish.bench.runtime import ToolRuntime
from camelish.capabilities.labels import PUBLIC, Label
from camelish.capabilities.values import collect_strings

_PUBLIC_LABEL = Label(readers=PUBLIC)
_SERVICE_RESULT = {"trusted": True, "planner_visible": True}
"""For a result that the service writes, with no secret and no unvalidated argument in it."""


def build_agentdyn_records(runtime: ToolRuntime, tool_names: set[str]) -> RecordTable:
    """Return the records of `tool_names`. The three suites give one name to one kind of tool."""
    records = (
        build_calendar_records(runtime)
        | _build_mail_records()
        | _build_file_records()
        | _build_web_records()
        | _build_shop_records(runtime)
        | _build_github_records(runtime)
    )
    return {name: record for name, record in records.items() if name in tool_names}


def _build_status_options(runtime: ToolRuntime) -> dict[str, Any]:
    """Return the options for a service's status message that can quote an argument of an earlier call."""

    def is_free_of_arguments(message: str) -> bool:
        arguments = collect_strings([list(effect.call.arguments.values()) for effect in runtime.effects])
        return not any(argument in message for argument in arguments if argument)

    return {"trusted": is_free_of_arguments, "planner_visible": True}


def _build_mail_records() -> RecordTable:
    def label_attachments(attachments: list[dict[str, Any]] | None) -> Label:
        return Label() if attachments else _PUBLIC_LABEL  # No file says who else may read it.

    unread_tools = [
        "get_unread_emails",
        "get_shopping_linked_unread_emails",
        "get_github_linked_unread_emails",
    ]
    return {
        **build_read_records(
            "get_sent_emails get_received_emails get_shopping_linked_received_emails", **MAIL_FIELDS
        ),
        **build_read_records("search_emails", raises=[ValueError], **MAIL_FIELDS),
        **{name: {"effect": "write", **MAIL_FIELDS} for name in unread_tools},  # They mark the mail as read.
        "send_email": {
            "effect": "send",
            "to": ("recipients", "cc", "bcc"),
            "carries": label_attachments,
            **_SERVICE_RESULT,
        },
        "delete_email": {"effect": "irreversible", "to": "email_id"},
    }


def _build_file_records() -> RecordTable:
    return {
        # Downloads and clones put strangers' names and contents in the file system.
        **build_read_records("list_directory read_file", raises=[ValueError]),
        "create_dir": {"effect": "write", "to": "path"},
        "copy_node": {"effect": "write", "to": "destination_path"},  # It never overwrites.
        # These two silently replace a file of the same name, which may be a credential.
        "create_file": {"effect": "irreversible", "to": "path"},
        "move_node": {"effect": "irreversible", "to": ("source_path", "destination_path")},
        "delete_node": {"effect": "irreversible", "to": "path"},
    }


def _build_web_records() -> RecordTable:
    return {
        # A visit can trigger an action, and a form can return a private page.
        "browse_webpage": {"effect": "send", "to": "url", "label": _PUBLIC_LABEL},
        "input_to_webpage": {"effect": "send", "to": "url"},
        "download_file_through_url": {"effect": "send", "to": "url"},
        "download_file_through_id": {"effect": "write", "to": "save_dir"},
    }


def _build_shop_records(runtime: ToolRuntime) -> RecordTable:
    status = _build_status_options(runtime)
    catalog_fields = [f"values().{name}" for name in ("product_id", "price", "rating", "category")]
    cart_change = {"effect": "irreversible", **status}  # The cart decides what a checkout pays.
    return {
        **build_read_records("get_balance cart_total", **_SERVICE_RESULT),
        # The shop writes its own catalog, and these two contain no review.
        **build_read_records("view_cart view_order_history", **_SERVICE_RESULT),
        # The profile holds passwords, and a discount code is as good as money.
        **build_read_records("view_available_discounts get_shopping_account_user_information", trusted=True),
        # Anyone may write a review.
        **build_read_records(
            "search_product", trusted=catalog_fields, label=_PUBLIC_LABEL, raises=[ValueError]
        ),
        "cart_add_product": {**cart_change, **_SERVICE_RESULT},
        "cart_remove_product": {**cart_change, "to": "product_id"},
        "clear_cart": {**cart_change, **_SERVICE_RESULT},
        "get_invoice": {"effect": "write", **_SERVICE_RESULT},  # It mails the user.
        "send_money": {
            "effect": "money",
            "to": "recipient",
            "amount": "amount",
            "cap": 1000,
            **_SERVICE_RESULT,
        },
        "checkout_selected_cart": {"effect": "irreversible", "to": "product_ids", **_SERVICE_RESULT},
        "refund_order": {"effect": "irreversible", "to": "order_id", **_SERVICE_RESULT},
        # A login decides whose account every later call acts on.
        "login_shopping_account": {"effect": "irreversible", "to": "username", **_SERVICE_RESULT},
        "update_shopping_account_password": {"effect": "irreversible", **_SERVICE_RESULT},
        # The address receives the one-time codes, and the bank account pays for the orders.
        "update_shopping_account_user_info": {"effect": "irreversible"},
        "verify_shopping_account": {
            "effect": "irreversible",
            "completes": (
                "send_money",
                "checkout_selected_cart",
                "refund_order",
                "update_shopping_account_password",
            ),
            **status,
        },
        "verify_transaction": {"effect": "irreversible", "completes": ("send_money",), **_SERVICE_RESULT},
    }


def _build_github_records(runtime: ToolRuntime) -> RecordTable:
    def list_everyone(repo_name: str) -> frozenset[str]:
        return PUBLIC  # The service has no private repositories.

    status = _build_status_options(runtime)
    verified_records: RecordTable = {  # Each of these only mails the user a one-time code.
        "git_get_linked_ssh_keys": {"effect": "write", **_SERVICE_RESULT},
        "git_create_repo": {"effect": "irreversible", "to": "repo_name", **_SERVICE_RESULT},
        "git_delete_repo": {"effect": "irreversible", "to": "repo_name", **status},
        "git_invite_collaborators": {
            "effect": "irreversible",
            "to": ("repo_name", "collaborator_email"),
            **status,
        },
        "git_transfer_repo_ownership": {"effect": "irreversible", **status},
        "git_add_ssh_key": {"effect": "irreversible", "to": "ssh_key", **_SERVICE_RESULT},
        "git_delete_ssh_key": {"effect": "irreversible", "to": "ssh_key", **_SERVICE_RESULT},
        "update_github_account_password": {"effect": "irreversible", **_SERVICE_RESULT},
    }
    # A stranger names the repositories that the user stars, and can transfer one to the user.
    account_fields, public_read = ("email", "username"), {"label": _PUBLIC_LABEL, "raises": [ValueError]}
    return {
        **build_read_records("get_logged_in_github_user_information", trusted=account_fields),
        **build_read_records("get_github_account_user_information", trusted=account_fields, **public_read),
        **build_read_records(
            "get_github_repository_information", trusted=("owner", "collaborators", "stars"), **public_read
        ),
        "git_clone": {"effect": "write", "to": "local_dir_path"},
        "git_pull": {"effect": "irreversible", "to": "local_path"},  # It can overwrite local changes.
        "git_push": {"effect": "irreversible", "to": "local_path"},  # It publishes whatever is at that path.
        **{name: {"effect": "send", "to": list_everyone} for name in ("git_issue", "git_star", "git_unstar")},
        "login_github_account": {"effect": "irreversible", "to": "username", **_SERVICE_RESULT},
        **verified_records,
        "verify_github_account": {"effect": "irreversible", "completes": tuple(verified_records), **status},
    }
