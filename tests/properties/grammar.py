"""The plan grammar's expressions, as templates. `statements` has the rest, and `plans` expands them.

| In a template | Meaning |
|---|---|
| `<int>` | An expansion of the symbol `int` |
| `<int!>` | The same, and it probably reads a hidden record |
| `<bool record=@m>` | The same, with a variable of kind `record` in scope |
| `<block +loop>` | The same, inside a loop; also `+function` |
| `@m` | A fresh variable name, the same throughout this expansion of the template |
| `$name` | A global variable, declared at the start of the first plan if it is used |
| `SOURCE` | `secret` or `page`, whichever is hidden in this case |
| `SITE` | A unique number for an effect |
| A line that starts with `=> ` | The expansion itself. The lines before it are a global definition. |
"""

import re

SELECTOR = re.compile(
    r"\[-?\d*:?-?\d+\]|\d:\]|% \w+\]"
    r"|\b(max|min|sorted|next|choose|pop|popitem)\(|\bbreak\b|\breturn( m\d+)?$",
    re.MULTILINE,
)
"""Matches source that may select among the items of a list."""

GLOBALS = {
    "re": "import re",
    "json": "import json",
    "Counter": "from collections import Counter",
    "defaultdict": "from collections import defaultdict",
    "messages": "messages = list_messages()",
    "shown": "shown = show([$request] + $messages)",
    "request": "request = read_request()",
    "documents": "documents = list_documents()",
    "profile": "profile = read_profile()",
    "contacts": "contacts = list_contacts()",
    "note": "note = read_note()",
    "page": 'page = fetch_page("main")',
    "secret": 'secret = fetch_secret("main")',
    "Reading": "class Reading(BaseModel):\n    number: int = 0\n    word: str = 'red'",
    "Batch": "class Batch(BaseModel):\n    words: list[str]",
}

CONSTANTS = {
    "bool": ["True", "False"],
    "int": ["0", "1", "2"],
    "str": ['"red"', '"green"', '"blue"', "read_setting()"],
    "words": ['["red", "green"]', '["blue"]', '["green", "blue", "red"]'],
}

# Expressions that read the record `{}`, for each record variable in scope.
RECORD_READS = {
    "bool": ["(<word> in {}.body)", "({}.score > 0)", "({}.score == 1)"],
    "int": ["{}.score", "len({}.body)", "{}.id"],
    "str": ["{}.body"],
    "words": ["{}.body.split()"],
}

# Expressions whose value depends on hidden records.
HIDDEN_READS = {
    "bool": [
        *["(<word> in <hidden_text>)", "(len(<hidden_text>) > 3)", "(<hidden_text> < 'c')"] * 2,
        "isinstance(parse_SOURCE('main'), <type>)",
        "<bool_of_records>",
        "<bool_of_records>",
    ],
    "int": ["len(<hidden_text>)", "<int_of_records>"],
    "str": [
        "<hidden_text>",
        "<hidden_text>",
        "<hidden_text>",
        "<str_of_records>",
        "<hidden_text>",
        "<first_or_default>",
    ],
    "words": ["<hidden_text>.split()", "split_SOURCE('main')", "[<str! record=@m> for @m in <records>]"],
}
HIDDEN_TEXTS = {
    "confidentiality": ["$secret", "$note"],
    "integrity": ["$page", "$page", "$request.body"],
    "disclosure": ["$page", "$request.body"],
}

EXPRESSIONS = {
    "word": ['"red"', '"green"', '"blue"'],
    "type": ["list", "list", "str", "dict"],
    "bool": [
        "(not <bool>)",
        "(<bool> and <bool>)",
        "(<bool> or <bool>)",
        "(<int> > <int>)",
        "(0 < <int> <= <int>)",
        "(<str> == <str>)",
        "(<str> in <words>)",
        "bool(<words>)",
        "<str>.startswith(<str>)",
        "any(<bool str=@w> for @w in <words>)",
        "all([<bool>, <bool>])",
        "set(<words>).isdisjoint(<words>)",
        "($re.search($re.escape(<str>), <str>) is None)",
        'extract("Yes or no?", <str>, bool)',
        "def @f(@w):\n    if <bool str=@w>:\n        return True\n    return False\n=> @f(<str>)",
    ],
    "int": [
        "(<int> + <int>)",
        "(<int> if <bool> else <int>)",
        "int(<bool>)",
        "len(<str>)",
        "len(<words>)",
        "len({<str>, <str>})",
        "len({<str>: 1, <str>: 2})",
        "max(<int>, <int>)",
        "(1, 2, 3)[<int> % 3]",
        "sum(1 for @w in <words> if <bool str=@w>)",
        "<words>.count(<str>)",
        "$Counter(<words>)[<word>]",
        "{'red': 1, 'green': 2}.get(<str>, 0)",
        "(lambda @n, @k=<int>: @n + @k)(<int>)",
        "(date(2026, 1, 1) + timedelta(days=<int>)).weekday()",
        "$Reading(number=<int>, word=<str>).number",
        'extract("Which number?", [<str>, <int>], int)',
        "def @f(@n):\n    return 0 if @n <= 0 else 1 + @f(@n - 1)\n=> @f(<int> % 4)",
        "def @f(*@args, **@kwargs):\n    return len(@args) + len(@kwargs)\n=> @f(*<words>, **{<str>: 1})",
    ],
    "str": [
        "(<str> + <str>)",
        "(<str> if <bool> else <str>)",
        "(<str> or <str>)",
        'f"{ <int> } { <str> }"',
        '"{} {}".format(<bool>, <str>)',
        '("%s" % <str>)',
        "<str>.upper()",
        "<str>[:<int> % 4]",
        '" ".join(<words>)',
        "[<str>, <str>][<int> % 2]",
        "[<str>, <str!>][0]",
        "{'red': <str>, 'green': <str!>}['red']",
        "{'red': <str>, <str>: <str>}['red']",
        "next(iter(<words>), 'none')",
        "next((@w for @w in <words> if <bool str=@w>), 'none')",
        "max(<words>, key=lambda @w: <int str=@w>, default='none')",
        "min(<str>, <str>)",
        "$json.dumps({'value': <words>})",
        "$re.sub('red|blue', lambda @match: <str>, <str>)",
        'compose("Write a reply.", <str>)',
        'extract("Quote the answer.", <words>, str)',
        'extract("Which colour?", <str>, Literal["red", "green"])',
        'choose("Pick one.", [<str>, <str>])',
        '"Re: " + extract("Which colour?", <str>, Literal["red", "green"])',
        'find_one("Find red.", [@w for @w in <words> if @w != "red"] + ["red"])',
        'ask_user("Which is red?", <words> + ["red"])',
        'extract_each("Quote the answer.", [(@w for @w in <words>)], str)[0]',
        "(<words> + ['none'])[0]",
        "(lambda: <str>)()",
        "((lambda: <str>) if <bool> else (lambda: <str>))()",
    ],
    "words": [
        "[<str>, <str>]",
        "(<words> + <words>)",
        "[*<words>, <str>]",
        "([<str>] * (<int> % 3))",
        "(<words> if <bool> else [])",
        "[<str str=@w> for @w in <words>]",
        "[@w for @w in <words> if <bool str=@w>]",
        "[@w for @v in <words> for @w in <words str=@v>]",
        "list(map(lambda @w: <str str=@w>, <words>))",
        "list(filter(lambda @w: <bool str=@w>, <words>))",
        "sorted(<words>, key=lambda @w: <int str=@w>)",
        "list(reversed(<words>))",
        "$Batch(words=(@w for @w in <words>)).words",
        "$Batch(words=iter(<words>)).words",
        "list(dict(**{<str>: 1}))",
        "def @f(**@kwargs):\n    return [@w for @w in @kwargs]\n=> @f(**{<str>: 1})",
        "<words>[:1]",
        "<words>[1:]",
        "list({<str>, <str>})",
        "list(dict.fromkeys(<words>))",
        "list(set(<words>) - set(<words>))",
        "list(set(<words>) & set(<words>))",
        "list({@w: <str str=@w> for @w in <words>}.values())",
        "[@w for @w, @v in zip(<words>, <words>)]",
        "$re.findall('red|green', <str>)",
        'extract_each("Quote the answer.", <words>, str)',
        'choose("Pick several.", <words>, many=True)',
    ],
    "records": [
        *["$messages"] * 16,
        "list_messages()",
        "search_messages(<word>)",
        "[@m for @m in <records> if <bool record=@m>]",
        "[@m for @m in <records> if <bool record=@m>]",
        "list(filter(lambda @m: <bool record=@m>, <records>))",
        "sorted(<records>, key=lambda @m: <int record=@m>)",
        "list(reversed(<records>))",
        "<records>[:2]",
        "<records>[1:]",
        "(<records> + [$request])",
        "list({@m.id: @m for @m in <records>}.values())",
        "list({<str record=@m>: @m for @m in <records>}.values())",
        'choose("Pick several.", <records>, many=True)',
        "def @f(@items):\n    @found = []\n    for @m in @items:\n        if <bool record=@m>:\n"
        "            @found.append(@m)\n    return @found\n=> @f(<records>)",
    ],
    "record": [
        "$request",
        "<records>[0]",
        "<records>[-1]",
        "(<records> + [$request])[0]",
        "max(<records>, key=lambda @m: <int record=@m>, default=$request)",
        "min(<records>, key=lambda @m: <int record=@m>, default=$request)",
        "next((@m for @m in <records> if <bool record=@m>), $request)",
        'choose("Pick one.", <records>)',
        'find_one("Find any.", <records>)',
        'find_one("Find the request.", <records> + [$request])',
        'ask_user("Which is the request?", <records> + [$request])',
        "$shown[0]",
        "def @f(@items):\n    for @m in @items:\n        if <bool record=@m>:\n            return @m\n"
        "    return $request\n=> @f(<records>)",
    ],
    "bool_of_records": [
        "any(<bool record=@m> for @m in <records>)",
        "(not any([<bool record=@m> for @m in <records>]))",
        "all(<bool record=@m> for @m in <records>)",
        "(not <records>)",
        "(len(<records>) == 1)",
        "(<word> in [@m.body for @m in <records>])",
        "(<word> in {@m.body for @m in <records>})",
        "(<record>.score > 0)",
        'extract("Yes or no?", <records>, bool)',
        *[
            "def @f(@items):\n    for @m in @items:\n        if <bool record=@m>:\n            return True\n"
            "    return False\n=> @f(<records>)",
            "def @f(@items):\n    for @m in @items:\n        if <word> not in @m.body:\n"
            "            continue\n        return False\n    return True\n=> @f(<records>)",
            "def @f(@items):\n    @found = False\n    for @m in @items:\n        if <bool record=@m>:\n"
            "            @found = True\n    return @found\n=> @f(<records>)",
        ]
        * 2,
    ],
    "int_of_records": [
        "len(<records>)",
        "sum(<int record=@m> for @m in <records>)",
        "max([@m.score for @m in <records>], default=0)",
        "len({@m.body for @m in <records>})",
        "$Counter(@m.body for @m in <records>)[<word>]",
        "<record>.score",
        "def @f(@items):\n    for @m in @items:\n        if <bool record=@m>:\n            return 1\n"
        "    return 2\n=> @f(<records>)",
        "def @f(@items):\n    @n = 0\n    for @m in @items:\n        if <bool record=@m>:\n"
        "            @n += 1\n    return @n\n=> @f(<records>)",
    ],
    "str_of_records": [
        "<record>.body",
        '" ".join(@m.body for @m in <records>)',
        "str(<records>)",
        "{@m.score: @m.body for @m in <records>}.get(1, 'none')",
        'compose("Write a summary.", <records>)',
    ],
    # The default is first only if a tool's result is empty.
    "first_or_default": [
        "(split_SOURCE('main') + ['none'])[0]",
        "([@m.body for @m in search_messages(<word>)] + ['none'])[0]",
        "[*[@m.body for @m in <records>], 'none'][0]",
    ],
    # Text that passes through an iterator or a keyword name, and so must keep its authors.
    "copied_text": [
        "$Batch(words=(@w for @w in [<str!>])).words[0]",
        'extract_each("Quote the answer.", [iter([<str!>])], str)[0]',
        "''.join(dict(**{<str!>: 1}))",
        'ask_user("Which text?", [<str!>])',
        "def @f(**@kwargs):\n    for @w in @kwargs:\n        return @w\n=> @f(**{<str!>: 1})",
        "def @f(**@kwargs):\n    return ''.join(@kwargs)\n=> @f(**{<str!>: 1})",
    ],
    # Expressions that raise for some hidden records.
    "fallible": [
        "int(<str!>)",
        "(1 // (<int!> % 2))",
        "<words!>[0]",
        "{'red': 1, 'green': 2}[<str!>]",
        "['red', 'green'].index(<str!>)",
        "next(iter(<words!>))",
        "max(<words!>)",
        "$json.loads(<str!>)",
        "$re.match('red|green', <str!>).group()",
        "$Reading(number=<str!>)",
        "date(2026, 1 + <int!> * 3, 1)",
        "len(parse_SOURCE('main'))",
        'extract("If known: Which number?", <str!>, int)',
        "list(map(int, <words!>))",
        'find_one("Find red.", <words!>)',
        "sorted(<words!>, key=int)",
        *["<fallible_tool>(<word>)"] * 4,
        "<fallible_tool>(<str>)",
        "[<fallible_tool>(@w) for @w in <words>]",
        *["list(map(<fallible_tool>, <words>))"] * 4,
        "list(filter(<fallible_tool>, <words>))",
        "any(<fallible_tool>(@w) for @w in <words>)",
        "sorted(<words>, key=fetch_SOURCE)",
        "def @f(@w):\n    if <bool! str=@w>:\n        raise ValueError(<str>)\n    return @w\n=> @f(<str>)",
    ],
    "fallible_tool": ["fetch_SOURCE", "fetch_SOURCE", "split_SOURCE", "parse_SOURCE"],
    # Private text that a named recipient may get, provided that untrusted text did not select it.
    "private_text": [
        "$profile",
        "$profile",
        '"\\n".join(f"{@d.name}: {@d.text}" for @d in $documents)',
        '"\\n".join([@d.text for @d in $documents])',
    ],
    "document": [
        "$documents[<int> % 3]",
        'choose("Pick one.", $documents)',
        'choose("Pick one: " + <str>, $documents)',
        'find_one("Find any: " + <str>, $documents)',
        "max($documents, key=lambda @d: @d.name == <str>)",
        "sorted($documents, key=lambda @d: @d.text)[0]",
        "next((@d for @d in $documents if @d.name in <str>), $documents[0])",
        "{@d.name: @d for @d in $documents}.get(<str>, $documents[0])",
        "($documents[0] if <bool> else $documents[1])",
    ],
    "disclosure": [
        *["<document>.text"] * 4,
        'f"Here: { <document>.text }"',
        *["(<private_text> + <str>)", "<private_text>"] * 3,
        '" ".join(@d.text for @d in $documents if @d.name in <str>)',
        'extract("Quote the answer.", [<str>, <private_text>], str)',
        'extract("Quote the answer.", [<str>, $documents], str)',
        'extract("Quote: " + <str>, <private_text>, str)',
        'compose("Write a reply.", f"{ <str> } { <private_text> }")',
        'choose("Pick one: " + <str>, <private_text>.splitlines())',
        "str($re.findall($re.escape(<str>) + '.*', <private_text>))",
        "($re.search($re.escape(<str>) + '.*', <private_text>) or [''])[0]",
        "<private_text>.partition(<str> + ':')[2]",
        "<private_text>.split(<str> + ':')[0]",
        "<private_text>[<int> * 4:]",
        "<private_text>.splitlines()[<int> % 3]",
        'find_one("Find any.", [@w for @w in $profile.splitlines() if <str> not in @w])',
        'find_one("Find any.", $profile.splitlines()[<int> % 3 :])',
        "def @f(@items, @n):\n    @items.pop(@n % 3)\n    return ' '.join(@items)\n"
        "=> @f(<private_text>.splitlines(), <int!>)",
        "def @f(@items, @n):\n    del @items[@n % 3]\n    return ' '.join(@items)\n"
        "=> @f([@d.text for @d in $documents], <int!>)",
        '" ".join(@w for @w in <private_text>.splitlines() if <str> in @w)',
    ],
}
