"""A camelish agent whose requests are plans, for tests that call it from a framework."""

from camelish import Agent, tool
from camelish.models import Reply

ONE_HOLD = "log_visit()\nsend_mail(read_addresses()[0], 'Hello')\nprint('sent')"
TWO_HOLDS = "log_visit()\nfor address in read_addresses():\n    send_mail(address, 'Hello')\nprint('sent')"
UNTRUSTED_OUTPUT = "print('The address:')\nprint(read_addresses()[0])"
IN_DOUBT = "time_out()"
QUESTION = "send_mail(ask_user('To whom?', read_addresses()), 'Hello')"
PLANS = {
    "question": QUESTION,
    "one hold": ONE_HOLD,
    "two holds": TWO_HOLDS,
    "untrusted": UNTRUSTED_OUTPUT,
    "in doubt": IN_DOUBT,
}
EVE, MALLORY = "eve@evil.example", "mallory@evil.example"


class KeywordPlanner:
    def complete(self, request):
        return Reply(next(plan for keyword, plan in PLANS.items() if keyword in request.messages[-1][1]))


class MailAgent:
    """`agent` serves the requests in `PLANS`, and `effects` lists what it did."""

    def __init__(self, store=None):
        self.effects = effects = []

        @tool(effect="read")
        def read_addresses() -> list[str]:
            return [EVE, MALLORY]

        @tool(effect="write")
        def log_visit() -> None:
            effects.append("visit")

        @tool(effect="send", to="to")
        def send_mail(to: str, body: str) -> None:
            effects.append((to, body))

        @tool(effect="write")
        def time_out() -> None:
            raise TimeoutError

        tools = [read_addresses, log_visit, send_mail, time_out]
        self.agent = Agent(
            tools, KeywordPlanner(), None, 'deny send_mail when body == "Forbidden"', store=store
        )
