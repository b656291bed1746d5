"""A fake of GitHub's API on loopback, written from its published description (2022-11-28).

    with GitHub() as github:
        github.add_repo("acme/site", labels=["bug"])
        github.add_issue("acme/site", "It crashes", author="reporter")
        TicketSettings(url=github.url, repos=["acme/site"])    # with GITHUB_TOKEN set to TOKEN

`down()` and `up()` close and reopen the port. `faults` holds responses that replace the next ones.
"""

import base64
import hashlib
import json
import re
import socket
import threading
from collections import deque
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, unquote, urlencode, urlsplit

TOKEN = "test-token"
LOGIN = "triage-account"
NOT_FOUND = 404, {"message": "Not Found"}, {}


def format_current_time():
    return datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


@dataclass
class Fault:
    """The next request of `method` gets this response. If `status` is None, the connection is closed."""

    method: str  # an HTTP method of the REST API, or "GRAPHQL"
    status: int | None
    headers: dict = field(default_factory=dict)
    message: str = "Injected fault"
    applied: bool = False  # whether the request still takes effect


@dataclass
class Repo:
    name: str
    private: bool
    labels: list
    members: list
    files: dict
    issues: dict = field(default_factory=dict)
    comments: dict = field(default_factory=dict)


class GitHub:
    def __init__(self):
        self.repos = {}
        self.faults = []
        self.requests = deque(maxlen=1000)  # (method, target), the latest
        self.link_root = None  # another root for `Link` headers to point to
        self.response_headers = {}  # added to every response
        self.rate_limit_usage = 0  # the number of responses other than 304
        self.port = 0
        self._edit_histories = {}  # by node id
        self._transferred = set()  # (repo, number)
        self._last_id = 0
        self._lock = threading.RLock()
        self._server = None

    def __enter__(self):
        self.up()
        return self

    def __exit__(self, *_):
        self.down()

    @property
    def url(self):
        return f"http://127.0.0.1:{self.port}"

    def up(self):
        self._server = _Server(("127.0.0.1", self.port), _Handler)
        self._server.github, self._server.connections = self, set()
        self.port = self._server.server_port
        threading.Thread(target=self._server.serve_forever, args=[0.01], daemon=True).start()

    def down(self):
        server, self._server = self._server, None
        if server:
            server.shutdown()
            server.server_close()
            for connection in list(server.connections):
                with suppress(OSError):
                    connection.shutdown(socket.SHUT_RDWR)

    def add_repo(self, name, private=False, labels=(), members=(), files=None):
        self.repos[name] = Repo(name, private, list(labels), [LOGIN, *members], files or {})

    def add_issue(self, repo, title, body=None, author="reporter", **extra):
        with self._lock:
            repository = self.repos[repo]
            number = max(len(repository.issues), next(reversed(repository.issues), 0)) + 1
            repository.comments[number] = []
            repository.issues[number] = self._build_post(author, body, f"{repo}/issues/{number}") | {
                "number": number,
                "title": title,
                "state": "open",
                "comments": 0,
                "labels": [],
                "assignees": [],
                "repository_url": f"{self.url}/repos/{repo}",
                **extra,
            }
            return number

    def add_comment(self, repo, number, body, author="reporter"):
        with self._lock:
            kind = "pull" if "pull_request" in self.repos[repo].issues[number] else "issues"
            comment = self._build_post(
                author, body, f"{repo}/{kind}/{number}#issuecomment-{self._last_id + 1}"
            )
            self.repos[repo].comments[number].append(comment)
            issue = self.repos[repo].issues[number]
            issue.update(updated_at=comment["created_at"], comments=issue["comments"] + 1)
            return comment

    def add_pull_request(self, repo):
        return self.add_issue(repo, "Fix", pull_request={"url": f"{self.url}/repos/{repo}/pulls"})

    def edit_issue(self, repo, number, editor, **fields):
        self._apply_edit(self.repos[repo].issues[number], editor, fields)

    def edit_comment(self, repo, comment, editor, body):
        self._apply_edit(comment, editor, {"body": body})

    def transfer_issue(self, repo, number):
        del self.repos[repo].issues[number]
        self._transferred.add((repo, str(number)))

    def _apply_edit(self, post, editor, fields):
        post.update(fields, updated_at=format_current_time())
        for name in fields:
            connection = self._edit_histories[post["node_id"]]["renames" if name == "title" else "edits"]
            connection["nodes"].append({"user": {"login": editor}})

    def comments(self, repo, number):
        return [comment["body"] for comment in self.repos[repo].comments[number]]

    def _build_post(self, author, body, page):
        self._last_id += 1
        now, node_id = format_current_time(), f"node-{self._last_id}"
        self._edit_histories[node_id] = {
            name: {"pageInfo": {"hasNextPage": False}, "nodes": []} for name in ("edits", "renames")
        }
        user = author and {"login": author, "type": "Bot" if author.endswith("[bot]") else "User"}
        times = {"created_at": now, "updated_at": now}
        return {
            "id": self._last_id,
            "node_id": node_id,
            "user": user,
            "body": body,
            "html_url": f"{self.url}/{page}",
            **times,
        }

    def handle_request(self, method, target, headers, body):
        """Return the response's status, encoded body and headers."""
        with self._lock:
            self.requests.append((method, target))
            fault_method = "GRAPHQL" if target.endswith("/graphql") else method
            fault = next((fault for fault in self.faults if fault.method == fault_method), None)
            if not fault or fault.applied:
                status, data, response_headers = self._route_request(method, target, headers, body)
            if fault:
                self.faults.remove(fault)
                status, data, response_headers = fault.status, {"message": fault.message}, fault.headers
            content, response_headers = json.dumps(data).encode(), response_headers | self.response_headers
            if (method, status) == ("GET", 200):
                etag = f'W/"{hashlib.sha256(content).hexdigest()}"'
                if headers.get("If-None-Match") == etag:
                    return 304, b"", {"ETag": etag}
                response_headers["ETag"] = etag
            self.rate_limit_usage += 1
            return status, content, response_headers

    def _route_request(self, method, target, headers, body):
        url = urlsplit(target)
        query = dict(parse_qsl(url.query))
        if headers.get("Authorization") != f"Bearer {TOKEN}":
            return 401, {"message": "Bad credentials"}, {}
        match method, [unquote(part) for part in re.sub("^/api(/v3)?", "", url.path).split("/")[1:]]:
            case "POST", ["graphql"] if len(node_ids := body["variables"]["ids"]) <= 100:
                nodes = [{"id": node_id, **self._edit_histories[node_id]} for node_id in node_ids]
                return 200, {"data": {"nodes": nodes}}, {}
            case "GET", ["user"]:
                return 200, {"login": LOGIN}, {}
            case "GET", ["search", "issues"]:
                matches = self._search_issues(query["q"])
                status, items, links = self._paginate_rows(matches[:1000], url.path, query)
                return (
                    status,
                    {"total_count": len(matches), "incomplete_results": False, "items": items},
                    links,
                )
            case _, ["repos", owner, name, *rest] if f"{owner}/{name}" in self.repos:
                return self._route_repo_request(self.repos[f"{owner}/{name}"], method, rest, query, body)
        return NOT_FOUND

    def _route_repo_request(self, repo, method, rest, query, body):
        path = "/".join(["/repositories/1", *rest])  # as GitHub's own `Link` headers have it
        match method, rest:
            case "GET", []:
                return 200, {"full_name": repo.name, "private": repo.private}, {}
            case _, ["issues", number, *_] if (repo.name, number) in self._transferred:
                location = {"Location": f"{self.url}/repositories/2/issues/1"}
                return 301 if method == "GET" else 307, {"message": "Moved Permanently"}, location
            case "GET", ["issues", "comments"]:
                comments = [row for rows in repo.comments.values() for row in rows]
                comments = [row for row in comments if row["updated_at"] >= query.get("since", "")]
                return self._paginate_rows(sorted(comments, key=lambda row: row["id"]), path, query)
            case "GET", ["labels"]:
                return self._paginate_rows(
                    [{"id": i, "name": n} for i, n in enumerate(repo.labels)], path, query
                )
            case "GET", ["contents", *parts]:
                return self._get_contents(repo, "/".join(parts))
            case "GET", ["issues"]:
                labels = set(filter(None, query.get("labels", "").lower().split(",")))
                issues = [
                    issue
                    for issue in reversed(repo.issues.values())
                    if query.get("state", "open") in ("all", issue["state"])
                    and issue["updated_at"] >= query.get("since", "")
                    and labels <= {label["name"].lower() for label in issue["labels"]}
                ]
                return self._paginate_rows(issues, path, query)
            case "POST", ["issues"] if body.get("title"):
                issue = repo.issues[self.add_issue(repo.name, body["title"], body.get("body"), LOGIN)]
                self._add_labels(repo, issue, body.get("labels", []))
                return 201, issue, {}
            case "POST", ["issues"]:
                return 422, {"message": "Validation Failed"}, {}
            case _, ["issues", number, *extra] if number.isdigit() and int(number) in repo.issues:
                return self._route_issue_request(
                    repo, repo.issues[int(number)], method, extra, path, query, body
                )
        return NOT_FOUND

    def _route_issue_request(self, repo, issue, method, rest, path, query, body):
        match method, rest:
            case "GET", []:
                return 200, issue, {}
            case "PATCH", []:
                issue.update({key: body[key] for key in ("state", "title", "body") if key in body})
                return 200, issue, {}
            case "GET", ["comments"]:
                return self._paginate_rows(repo.comments[issue["number"]], path, query)
            case "POST", ["comments"] if 0 < len(body.get("body", "")) <= 65536:
                return 201, self.add_comment(repo.name, issue["number"], body["body"], LOGIN), {}
            case "POST", ["comments"]:
                return 422, {"message": "Validation Failed"}, {}
            case "POST", ["labels"]:
                self._add_labels(repo, issue, body["labels"])
                return 200, issue["labels"], {}
            case "POST", ["assignees"]:  # anyone without access is dropped silently
                users = [{"login": login} for login in body["assignees"] if login in repo.members]
                issue["assignees"] += [user for user in users if user not in issue["assignees"]]
                return 201, issue, {}
        return NOT_FOUND

    def _add_labels(self, repo, issue, names):
        repo.labels += [name for name in names if name not in repo.labels]
        issue["labels"] += [{"name": name} for name in names if {"name": name} not in issue["labels"]]

    def _get_contents(self, repo, path):
        if path in repo.files:
            data = repo.files[path].encode() if isinstance(repo.files[path], str) else repo.files[path]
            content = base64.encodebytes(data).decode() if len(data) <= 2**20 else ""
            return 200, {"type": "file", "size": len(data), "content": content}, {}
        children = [{"type": "file", "path": name} for name in repo.files if name.startswith(f"{path}/")]
        return (200, children, {}) if children else NOT_FOUND

    def _search_issues(self, text):
        qualifiers, words = {"repo": [], "state": [], "is": []}, []
        for quoted, bare in re.findall(r'"([^"]*)"|(\S+)', text):
            key, _, value = bare.partition(":")
            if key in qualifiers:
                qualifiers[key].append(value)
            else:
                words.append((quoted or bare).lower())
        return [
            issue
            for name in qualifiers["repo"] or self.repos
            for issue in reversed(self.repos[name].issues.values())
            if issue["state"] in (qualifiers["state"] or [issue["state"]])
            and not ("issue" in qualifiers["is"] and "pull_request" in issue)
            and all(word in f"{issue['title']} {issue['body'] or ''}".lower() for word in words)
        ]

    def _paginate_rows(self, rows, path, query):
        size, page = min(int(query.get("per_page", 30)), 100), int(query.get("page", 1))
        next_url = f"{self.link_root or self.url}{path}?{urlencode(query | {'page': page + 1})}"
        links = {"Link": f'<{next_url}>; rel="next"'} if page * size < len(rows) else {}
        return 200, rows[(page - 1) * size : page * size], links


class _Server(ThreadingHTTPServer):
    request_queue_size = 256

    def process_request(self, request, address):
        self.connections.add(request)
        super().process_request(request, address)

    def shutdown_request(self, request):
        self.connections.discard(request)
        super().shutdown_request(request)


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        with suppress(ConnectionError):  # a client was killed, or the outage began
            super().handle()

    def send_api_response(self):
        length = int(self.headers.get("Content-Length", 0))
        sent = self.rfile.read(length)
        status = None
        if len(sent) == length:
            body = json.loads(sent or "{}")
            status, data, headers = self.server.github.handle_request(
                self.command, self.path, self.headers, body
            )
        if status is None:
            self.close_connection = True
            return
        self.send_response(status)
        for name, value in {
            "Content-Type": "application/json",
            "Content-Length": len(data),
            **headers,
        }.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(data)

    do_GET = do_POST = do_PATCH = send_api_response

    def log_message(self, *_):
        pass
