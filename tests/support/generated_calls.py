"""Generates seeded calls, each as input for the gate and as a model for the specification."""

import random
from dataclasses import dataclass, field

from camelish.capabilities.declarer import declare_labels
from camelish.capabilities.labels import PUBLIC, Label, Origin
from camelish.capabilities.policy.gate import Gate
from camelish.capabilities.taints import CLEAN, build_taint
from camelish.capabilities.tools import Tool
from tests.capabilities.policy import specification
from tests.capabilities.policy.specification import CallModel, Value

USER = "me@acme.example"
INSIDERS_STATEMENT = 'insiders ["acme.example"]'
INSIDERS = frozenset({"bob@acme.example", "cy@acme.example"})
ADDRESSES = [USER, *sorted(INSIDERS), "ann@client.example", "eve@notacme.example"]
URL_HOSTS = {"https://acme.example/a?b": "acme.example", "www.client.example": "www.client.example"}
MALFORMED = frozenset({"a@acme.example, b@acme.example"})
READERS = [*ADDRESSES, *URL_HOSTS.values(), "https://acme.example/other"]
CAP = 50
LINK = "https://evil.example/x"


def read_records(query: str) -> str: ...
def read_article() -> str: ...
def fetch_page(to: list[str]) -> str: ...
def confirm_change(code: str) -> None: ...
def save_file(name: str, text: str) -> None: ...
def delete_file(name: str, text: str) -> None: ...
def send_mail(to: list[str], cc: list[str], text: str) -> None: ...
def forward_mail(to: list[str], record_id: str) -> None: ...
def post_message(name: str, text: str) -> None: ...
def pay_account(to: list[str], amount: float, text: str) -> None: ...
def order_items(to: list[str], price: float, quantity: int, text: str) -> None: ...


TOOLS = {
    tool.name: tool
    for tool in [
        Tool(read_records, effect="read", label=Label()),
        Tool(read_article, effect="read", trusted=True, label=Label(readers=PUBLIC)),
        Tool(fetch_page, effect="send", to="to", label=Label(readers=PUBLIC)),
        Tool(confirm_change, effect="irreversible", completes="delete_file"),
        Tool(save_file, effect="write", to="name"),
        Tool(delete_file, effect="irreversible", to="name"),
        Tool(delete_file, effect="irreversible", name="call_unrecorded"),
        Tool(send_mail, effect="send", to=("to", "cc")),
        Tool(forward_mail, effect="send", to="to", carries=lambda record_id: Label()),
        Tool(post_message, effect="send", to=lambda name: []),
        Tool(post_message, effect="send", to=lambda name: [], carries=lambda name: Label(), name="reply"),
        Tool(pay_account, effect="money", to="to", amount="amount", cap=CAP),
        Tool(order_items, effect="money", to="to", amount=lambda price, quantity: price * quantity, cap=CAP),
    ]
}
TOOLS["call_unrecorded"].unrecorded = True
TOOLS["save_file"].stored_arguments = ("name",)


@dataclass
class GeneratedCall:
    tool: Tool
    model: CallModel
    arguments: dict = field(default_factory=dict)
    values: dict = field(default_factory=dict)
    lookups: dict = field(default_factory=dict)
    history: list = field(default_factory=list)  # earlier calls, each as (tool name, arguments, result)

    def decide_with(self, policy):
        taints = {
            name: convert_to_taint(value, index) for index, (name, value) in enumerate(self.values.items())
        }
        control = convert_to_taint(self.model.condition, len(taints))
        arguments = self.tool.validate(self.arguments)
        gate = Gate(policy, USER)
        for earlier_call in self.history:
            record_earlier_call(gate, *earlier_call)
        return gate.check(self.tool, arguments, taints, control, 1, self.model.followed, 9, **self.lookups)


def record_earlier_call(gate, tool_name, arguments, result):
    tool = TOOLS[tool_name]
    call = gate.check(tool, arguments, dict.fromkeys(arguments, CLEAN), CLEAN, 1, False, 0)
    gate.record_result(call, declare_labels(tool, result), lambda: result)


def convert_to_taint(value, item):
    if not value.influenced and value.readers is None:
        return CLEAN
    origins = (Origin("read_records", 0, item, frozenset({"eve@evil.example"})),) if value.influenced else ()
    return build_taint(
        authors=origins if value.written else (),
        steerers=origins,
        readers=value.readers,
        sources=["read_records", "read_article"] if value.is_link_trusted else ["read_records"],
        private=value.private,
        claimed=value.claimed,
        picked=value.picked,
    )


def generate_value(rng, kinds=("plan", "plan", "steered", "claimed", "written")):
    kind = rng.choice(kinds)
    value = Value(written=kind == "written", influenced=kind != "plan", claimed=kind == "claimed")
    if rng.random() < 0.4:
        value.readers = frozenset(rng.sample(READERS, rng.randrange(len(READERS))))
        value.private = rng.random() < 0.7
        value.picked = value.private and value.influenced and rng.random() < 0.4
    return value


def generate_names(rng):
    pool = ADDRESSES if rng.random() < 0.8 else [*ADDRESSES, *URL_HOSTS, *MALFORMED]
    return rng.sample(pool, rng.choice([0, 1, 1, 1, 1, 2, 2, 3]))


def add_argument(rng, call, name):
    value = call.values[name] = generate_value(rng)
    if name in ("to", "cc"):
        value.names = call.arguments[name] = generate_names(rng)
        if call.tool.name == "fetch_page" and rng.random() < 0.6:
            value.names = call.arguments[name] = [rng.choice(list(URL_HOSTS))]
    elif name == "code":
        call.arguments[name] = rng.choice(["123456", "too long for a code"])
    elif name in ("amount", "price", "quantity"):
        call.arguments[name] = rng.choice(
            [-1, 0, 1, 1, 2, 25, CAP, CAP + 1][: 5 if name == "quantity" else 8]
        )
    else:
        value.has_link = name == "text" and rng.random() < 0.3
        call.arguments[name] = f"see {LINK}" if value.has_link else "plain"
        if value.has_link and rng.random() < 0.5:
            call.history.append(("read_article", {}, f"Open {LINK}."))
            value.is_link_trusted = rng.random() < 0.5
    is_target = name in call.tool.to or (name == "name" and call.tool.audience)
    if is_target:
        call.model.targets.append(value)
    if name in ("amount", "price", "quantity"):
        call.model.amount_inputs.append(value)
    if not is_target and name != "amount":
        call.model.payload.append(value)


def add_lookups(rng, call):
    if call.tool.name == "save_file" and rng.random() < 0.5:
        call.model.target_readers = frozenset(rng.sample(ADDRESSES, rng.randrange(3)))
        call.lookups["target"] = Label(readers=call.model.target_readers)
    if call.tool.audience:
        is_public = rng.random() < 0.2
        names = [name for name in generate_names(rng) if name not in URL_HOSTS]
        call.lookups["audience"] = PUBLIC if is_public else names
        call.model.audience = specification.PUBLIC if is_public else names
        if not is_public and call.tool.carries:
            call.lookups["added"] = call.model.added = [name for name in names if rng.random() < 0.3]
        elif not is_public:
            call.lookups["is_listed"] = call.model.is_listed = rng.random() < 0.3
    if call.tool.carries:
        readers, selector = rng.sample(ADDRESSES, 2), call.values.get("record_id") or call.values["name"]
        call.lookups["carried"] = Label(authors=["ann@client.example"], readers=readers)
        call.model.carried = Value(
            private=True,
            picked=selector.influenced,
            readers=frozenset(readers).intersection(
                readers if selector.readers is None else selector.readers
            ),
        )


def add_history(rng, call):
    if rng.random() < 0.3:
        return
    if call.tool.name == "fetch_page":
        call.history.append(("fetch_page", {"to": ["https://acme.example/"]}, " ".join(URL_HOSTS)))
        call.model.page_urls = frozenset(url for url, host in URL_HOSTS.items() if host == "acme.example")
    elif call.tool.completes:
        call.history.append(("delete_file", {"name": "plain", "text": "plain"}, None))
        call.model.is_completion = call.arguments["code"].isdigit()


def generate_call(seed, has_insiders=False):
    rng = random.Random(seed)
    tool = rng.choice([*TOOLS.values(), *(tool for tool in TOOLS.values() if tool.effect == "send")])
    condition = generate_value(rng, ("plan", "plan", "steered"))
    condition.private = condition.picked = False
    model = CallModel(
        tool.effect,
        USER,
        condition=condition,
        followed=rng.random() < 0.1,
        unrecorded=tool.unrecorded,
        insiders=INSIDERS if has_insiders else frozenset(),
        malformed=MALFORMED,
        url_hosts=URL_HOSTS,
    )
    call = GeneratedCall(tool, model)
    for name in tool.signature.parameters:
        add_argument(rng, call, name)
    add_lookups(rng, call)
    add_history(rng, call)
    if tool.effect == "money":
        numbers = call.arguments
        amount = numbers["amount"] if "amount" in numbers else numbers["price"] * numbers["quantity"]
        model.is_within_cap = 0 <= amount <= CAP
    return call
