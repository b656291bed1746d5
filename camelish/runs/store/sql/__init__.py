"""The SQL back end: durable runs, their approvals, the audit log and the stop switch.

Listing runs and approvals needs neither pydantic nor the policy, which take longer to import than it takes to
list. So the modules that read or write payloads are imported inside the methods that use them.
"""

from camelish.runs.store.sql.approvals import ApprovalMethods
from camelish.runs.store.sql.operations import OperationMethods


class Store(ApprovalMethods, OperationMethods):
    """A SQLite file or a PostgreSQL database, which any number of threads and processes may share.

    It implements `RunStore`, and adds the queries of the command line, the console and the watcher.
    With a `retention`, starting a run also purges expired payloads, at most once an hour.
    """
