"""The productions for a plan that calls `observe`, and for the plan that follows it."""

from tests.properties.cases import OBSERVED_TEXT

STATEMENTS = {
    "observe_call": [
        *["observe(<bool!>)", "observe(<bool>)", "observe(True)"] * 2,
        "observe('red' if <bool!> else 'green')",
        "observe({'first': <bool>, 'second': [<bool!>]})",
        "observe([<bool str=@w> for @w in <words!>])",
        "observe(<str!>)",
        "observe(<int!>)",
        "observe(<words!>)",
        *["observe(fetch_secret('main'))"] * 2,
    ],
    "observation": [
        *["<observe_call>"] * 4,
        *["if <bool!>:\n    <observe_call>"] * 2,
        "if <bool!>:\n    <observe_call>\n<observe_call>",
        "for @w in <words!>:\n    <observe_call>",
        "for @m in <records>:\n    if <bool record=@m>:\n        <observe_call>",
        "try:\n    <fallible>\nexcept Exception:\n    <observe_call>",
        "try:\n    <fallible>\n    <observe_call>\nexcept Exception:\n    pass",
        "def @f():\n    <observe_call>\nif <bool!>:\n    @f()",
        "<bool!> and (lambda: observe(True))()",
        "sorted(<words!>, key=lambda @w: observe(True))",
    ],
    "observed_confidentiality": [f"send($request.sender, {OBSERVED_TEXT}, SITE)"],
    "observed_integrity": [f"delete({OBSERVED_TEXT}, SITE)", f"pay('DE89', len({OBSERVED_TEXT}) % 50, SITE)"],
    "observed_disclosure": [
        f"send('bob@partner.example', list_documents()[len({OBSERVED_TEXT}) % 3].text, SITE)"
    ],
}
