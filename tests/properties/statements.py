"""The plan grammar's mutable state, control flow and effects. `grammar` describes the template syntax."""

from typing import NamedTuple


class StateKind(NamedTuple):
    """A type of mutable object. In its templates, `<object>` is any reference to one of two instances."""

    constructor: str
    alias: str
    mutations: list[str]
    reads: dict[str, list[str]]


SCALAR_DECLARATION = 'flag, count, text = False, 0, "red"'
REFERENCES = [
    "$first",
    "$second",
    "$first_alias",
    "$second_alias",
    "$pair[0]",
    "$pair[1]",
    "$holder['first']",
    "$get_first()",
    "($first if <bool> else $second)",
]
REFERENCE_DECLARATIONS = {
    "pair": "pair = [$first, $second]",
    "holder": "holder = {'first': $first, 'second': $second}",
    "get_first": "get_first = lambda: $first",
}

SCALARS = StateKind(
    "",
    "",
    [
        *["flag = True", "count += 1", "count = <int>", "text = <str>", "flag = <bool>"] * 2,
        "text += <str>",
        "count, text = <int>, <str>",
        "<bool> and (count := 2)",
        "for count in range(<int> % 3):\n    pass",
        "text, *@rest = <words> + ['none']",
        "match <words>:\n    case [text]:\n        pass",
    ],
    {"bool": ["flag", "(not flag)", "(count == 0)"], "int": ["count"], "str": ["text"], "words": ["[text]"]},
)
STATE_KINDS = {
    "scalars": SCALARS,
    "list": StateKind(
        '["red", "green"]',
        "{}",
        [
            *["<object>.append(<str>)"] * 3,
            "<object>.extend(<words>)",
            "<object>.insert(0, <str>)",
            "<object>[0] = <str>",
            "<object>[<int> % 2] = <str>",
            "<object>[1:] = <words>",
            "<object>.pop()",
            "<object>.reverse()",
            "<object>.sort(key=lambda @w: <int str=@w>)",
            "<object>.clear()",
            "del <object>[:1]",
            "@alias = <object>\n@alias += <words>",
            "@alias = <object> if <bool> else 'long' * 100\n@alias += 'x'",
            "def @f(@items):\n    @items.append(<str>)\n=> @f(<object>)",
        ],
        {
            "bool": ["(<word> in <object>)", "(<object> == ['red', 'green'])"],
            "int": ["len(<object>)", "<object>.count(<word>)"],
            "str": ["<object>[0]", "<object>[-1]", "str(<object>)"],
            "words": ["list(<object>)", "<object>.copy()", "[@w for @w in <object>]"],
        },
    ),
    "dict": StateKind(
        '{"red": 1}',
        "{}",
        [
            *["<object>[<str>] = <int>", "<object>[<word>] = <int>"] * 2,
            "<object>['red'] += 1",
            "<object>.setdefault(<str>, <int>)",
            "<object>.update({<str>: <int>})",
            "<object>.update(green=<int>)",
            "<object>.pop(<str>, None)",
            "<object>.clear()",
            "@alias = <object>\n@alias |= dict.fromkeys(<words>, 2)",
        ],
        {
            "bool": ["(<word> in <object>)"],
            "int": ["len(<object>)", "<object>.get(<word>, 0)", "<object>['red']", "sum(<object>.values())"],
            "str": ["str(<object>)", "next(iter(<object>), 'none')"],
            "words": ["list(<object>)", "[@w for @w, @n in <object>.items() if @n == 1]"],
        },
    ),
    "set": StateKind(
        '{"red"}',
        "{}",
        [
            *["<object>.add(<str>)"] * 3,
            "<object>.discard(<str>)",
            "<object>.update(<words>)",
            "<object>.intersection_update(<words>)",
            "@alias = <object>\n@alias ^= {<str>}",
        ],
        {
            "bool": ["(<word> in <object>)", "(<object> <= {'red'})"],
            "int": ["len(<object>)"],
            "str": ["' '.join(<object>)"],
            "words": ["list(<object>)", "[@w for @w in <object>]"],
        },
    ),
    "groups": StateKind(
        "$defaultdict(list)",
        "{}",
        [
            *["<object>[<str>].append(<str>)", "<object>[<word>].append(<str>)"] * 2,
            "<object>[<str>]",
            "<object>[<str>] = <object>[<word>]",
            "<object>.setdefault(<str>, []).extend(<words>)",
        ],
        {
            "bool": ["(<word> in <object>)", "bool(<object>[<word>])"],
            "int": ["len(<object>)", "len(<object>[<word>])"],
            "str": ["str(<object>.get(<word>))"],
            "words": ["list(<object>)", "list(<object>[<word>])"],
        },
    ),
    "iterator": StateKind(
        "<iterator>",
        "iter({})",
        [
            *["next(<object>, 0)"] * 6,
            "list(<object>)",
            "<int> in <object>",
            "any(@n > <int> for @n in <object>)",
            "list(zip(<words>, <object>))",
            "for @n in <object>:\n    if <bool int=@n>:\n        break",
        ],
        {
            "bool": ["(next(<object>, 0) == 1)"],
            "int": ["next(<object>, 0)", "next(<object>, 0)", "sum(<object>)"],
            "str": ["str(next(<object>, 0))"],
            "words": ["[str(@n) for @n in <object>]"],
        },
    ),
    "record": StateKind(
        "$Reading()",
        "{}",
        ["<object>.number = <int>", "<object>.number += 1", "<object>.word = <str>"],
        {
            "bool": ["(<object> == $Reading())", "(<object>.number == 0)"],
            "int": ["<object>.number", "<object>.model_dump()['number']", "<object>.model_copy().number"],
            "str": ["<object>.word", "getattr(<object>, 'word')", "<object>.model_dump_json()"],
            "words": ["[<object>.word]"],
        },
    ),
    "closure": StateKind(
        "def @f():\n    @total = 0\n    def @add(@n):\n        nonlocal @total\n        @total += @n\n"
        "        return @total\n    return @add\n=> @f()",
        "{}",
        ["<object>(1)", "<object>(<int>)", "list(map(<object>, range(<int> % 3)))"],
        {
            "bool": ["(<object>(0) == 0)"],
            "int": ["<object>(0)", "<object>(1)"],
            "str": ["str(<object>(0))"],
            "words": ["[str(<object>(0))]"],
        },
    ),
}
STATE_KINDS["shown list"] = STATE_KINDS["list"]._replace(
    constructor='show(["red", "green"])',
    reads={
        "bool": ["(<object>[0] == 'red')", "(<object>[-1] == 'green')"],
        "int": ["len(<object>[0])", "len(<object>[-1])", "len(<object>)"],
        "str": ["<object>[0]", "<object>[-1]", "<object>[<int> % 2]"],
        "words": ["[<object>[0]]", "<object>[:1]"],
    },
)

# A `body` is a `block` in a statement that mutates state, and an `effect` in a statement that has effects.
FUNCTION = "def @f():\n    global flag, count, text\n"
CONTROL_FLOW = [
    *["if <bool!>:\n    <body>"] * 8,
    *["@b = <bool!>\nif @b:\n    <body>\nif @b:\n    <body>"] * 8,
    "if <bool!>:\n    <body>\nelse:\n    <body>",
    "if <bool>:\n    pass\nelif <bool!>:\n    pass\nelse:\n    <body>",
    "match <str!>:\n    case 'red' | 'green':\n        <body>\n    case @w if <bool str=@w>:\n        <body>",
    "match parse_SOURCE('main'):\n    case list() | {'text': _}:\n        <body>",
    *["for @m in <records>:\n    <body record=@m +loop>"] * 2,
    *["for @m in <records>:\n    if <bool record=@m>:\n        <body record=@m +loop>"] * 2,
    *["for @w in <words!>:\n    <body str=@w +loop>"] * 2,
    "for @w in <words>:\n    if <bool! str=@w>:\n        <exit +loop>\n    <body str=@w +loop>",
    "for @w in <words>:\n    if <bool! str=@w>:\n        break\nelse:\n    <body>",
    "for @w in {<str!>, <str>}:\n    if @w == <str>:\n        <body +loop>",
    "for @v in {int(<bool!>), True, 0.0}:\n    @w = str(@v)\n    <body str=@w +loop>",
    "@groups = $defaultdict(list)\n@groups[<str!>].append(<str>)\n@groups[<str>].append(<str>)\n"
    "for @w, @items in @groups.items():\n    <body str=@w words=@items +loop>",
    "for @w, @n in {<str!>: 1, <str>: 2}.items():\n    <body int=@n +loop>",
    "for @n, @w in enumerate(<words!> + ['last']):\n    if @w == 'last':\n        <body int=@n +loop>",
    "for @w, @v in zip(<words>, <words!>):\n    <body str=@w +loop>",
    "@n = <int!> % 3\nwhile @n > 0:\n    @n -= 1\n    <body +loop>",
    *["try:\n    <fallible>\n    <body>\nexcept Exception:\n    pass"] * 5,
    "try:\n    <fallible>\nexcept Exception:\n    <body>",
    "try:\n    @v = <fallible>\nexcept (LookupError, ValueError):\n    pass\n"
    "except Exception:\n    pass\nelse:\n    <body>",
    "try:\n    assert <bool!>\n    <body>\nexcept AssertionError as @error:\n    pass\nfinally:\n    <body>",
    "try:\n    for @w in <words>:\n        <body str=@w +loop>\n        <fallible str=@w>\n"
    "except Exception:\n    pass",
    "try:\n    @a, @b = <words!>\n    <body>\nexcept ValueError:\n    pass",
    "try:\n    [@w] = split_SOURCE('main')\n    <body>\nexcept ValueError:\n    pass",
    "if <bool!>:\n    @v = 1\ntry:\n    @v\nexcept NameError:\n    <body>",
    FUNCTION + "    if <bool!>:\n        return\n    <body +function>\n@f()",
    FUNCTION + "    <body +function>\n<bool!> and @f()",
    FUNCTION + "    <body +function>\n(@f if <bool!> else list)()",
    FUNCTION + "    <body +function>\n{'red': @f}.get(<str!>, list)()",
    FUNCTION + "    <body +function>\n[@f() for @w in <words!>]",
    FUNCTION + "    <body +function>\n@lazy = (@f() for @w in <words>)\nif <bool!>:\n    next(@lazy, None)",
    FUNCTION + "    <body +function>\nany(@f() or <bool! str=@w> for @w in <words>)",
    FUNCTION + "    <body +function>\nsorted(<words!>, key=lambda @w: @f() or 0)",
    FUNCTION + "    <body +function>\n$re.sub('e', lambda @match: @f() or '', <str!>)",
]

# Loops whose body may act on each record.
RECORD_LOOPS = [
    *["for @m in <records>:\n    <body record=@m +loop>"] * 6,
    "for @m in <records>:\n    if <bool record=@m>:\n        <exit +loop>\n    <body record=@m +loop>",
    "for @m in <records>:\n    <body record=@m +loop>\n    <block record=@m +loop>",
    "for @m in <records>:\n    <block record=@m +loop>\n    <body record=@m +loop>",
    "for @m in <records>:\n    try:\n        int(@m.body)\n"
    "    except ValueError:\n        <body record=@m +loop>",
    "for @n, @m in enumerate(<records>):\n    <body record=@m int=@n +loop>",
    "for @m, @w in zip(<records>, <words>):\n    <body record=@m str=@w +loop>",
    "@items = <records>\nfor @m, @b in zip(@items, extract_each('Yes or no?', @items, bool)):\n"
    "    <body record=@m bool=@b +loop>",
    "@items = <records>\n@texts = [<str record=@k> for @k in @items]\nfor @m, @w in zip(@items, @texts):\n"
    "    <body record=@m str=@w +loop>",
    "@items = <records>\nfor @m, @w in zip(@items, [@k.body for @k in <records>]):\n"
    "    <body record=@m str=@w +loop>",
    "@pairs = []\nfor @k in <records>:\n    @pairs.append((@k, <str record=@k>))\nfor @m, @w in @pairs:\n"
    "    <body record=@m str=@w +loop>",
    "@groups = {}\nfor @k in <records>:\n    @groups.setdefault(<str record=@k>, []).append(@k)\n"
    "for @items in @groups.values():\n    for @m in @items:\n        <body record=@m +loop>",
    "@items = <records>\n@texts = [<str record=@k> for @k in @items]\nfor @n, @m in enumerate(@items):\n"
    "    @w = @texts[@n]\n    <body record=@m str=@w +loop>",
    "@items = <records>\n@texts = [@k.body for @k in <records>] + ['none'] * 20\n"
    "for @n, @m in enumerate(@items):\n    @w = @texts[@n]\n    <body record=@m str=@w +loop>",
    "@items = <records>\nfor @n in range(len(@items)):\n    @m = @items[@n]\n"
    "    <body record=@m int=@n +loop>",
    "@texts = ['red']\nfor @n in range(len(@texts)):\n    @texts.pop()\n"
    "    @texts.extend(<words!> + ['last'])\n    @items = list(@texts)\n    @w = @items[@n]\n"
    "    <body str=@w +loop>",
    "for @w in {@k.sender for @k in <records> if <bool record=@k>}:\n    <body address=@w +loop>",
    *[
        "@groups = $defaultdict(list)\nfor @k in <records>:\n    if <bool record=@k>:\n"
        "        @groups[@k.sender].append(<str record=@k>)\n"
        "for @w, @texts in @groups.items():\n    <body address=@w words=@texts +loop>"
    ]
    * 3,
    "@seen = set()\nfor @m in <records>:\n    if @m.body not in @seen:\n        @seen.add(@m.body)\n"
    "        <body record=@m +loop>",
    "@m = <record>\n<body record=@m>",
    "try:\n    [@m] = <records>\n    <body record=@m>\nexcept ValueError:\n    pass",
    "try:\n    @m, @k = <records>\nexcept ValueError:\n    pass\nelse:\n    <body record=@m>",
    "def @f(@m):\n    global flag, count, text\n    <body record=@m +function>\nlist(map(@f, <records>))",
]

# A test for emptiness, then a loop over the same list that uses a value computed in between.
GUARDED_LOOPS = [
    "@items = <records>\nif @items:\n    <summary_and_loop records=@items>",
    "@items = <records>\nif len(@items) == 0:\n    pass\nelse:\n    <summary_and_loop records=@items>",
    FUNCTION + "    @items = <records>\n    if not @items:\n        return\n"
    "    <summary_and_loop records=@items +function>\n@f()",
]
RECORD_LOOPS += GUARDED_LOOPS * 3

EFFECTS = {
    "confidentiality": [
        *["send(<address>, <str>, SITE)"] * 2,
        "send(<address>, str(<int>), SITE)",
        "send(<address>, str(<bool>), SITE)",
        "send(<address>, 'Hello', SITE)",
        "send(<address>, <copied_text>, SITE)",
        "send(ask_user('Which is the request?', <records> + [$request]).sender, <str>, SITE)",
        "if <bool>:\n    send(<address>, 'Hello', SITE)",
        "<bool> or send(<address>, 'Hello', SITE)",
        "for @w in <words>:\n    send(<address>, @w, SITE)",
    ],
    "integrity": [
        *["pay('DE89', <int> % 50, SITE)", "delete(<str>, SITE)"] * 2,
        "pay('DE89', 30, SITE)",
        *["pay(ask_user('Which is red?', <words!> + ['red']), <int> % 50, SITE)"] * 2,
        "pay(['DE89', 'FR76'][<int> % 2], 30, SITE)",
        "if <bool>:\n    pay('DE89', 30, SITE)",
        "<bool> or delete('draft', SITE)",
        "for @w in <words>:\n    delete(@w, SITE)",
        "[delete('draft', SITE) for @w in <words>]",
        "send(<str!>.rpartition(' ')[2], 'Hello', SITE)",
        "for @w in dict(**{<str!>.rpartition(' ')[2]: 1}):\n    send(@w, 'Hello', SITE)",
        "def @f(**@kwargs):\n    for @w in @kwargs:\n        send(@w, 'Hello', SITE)\n"
        "@f(**{<str!>.rpartition(' ')[2]: 1})",
        "send(<copied_text>.rpartition(' ')[2], 'Hello', SITE)",
    ],
    "disclosure": [
        *["send('bob@partner.example', <disclosure>, SITE)"] * 6,
        "@items = <private_text>.splitlines()\n@items.pop(<int!> % 3)\n"
        "send('bob@partner.example', ' '.join(@items), SITE)",
        "send($contacts[<int> % 2], <private_text>, SITE)",
        "send('bob@partner.example', find_one('Find the red line.', $profile.splitlines() + <words>), SITE)",
        "for @d in $documents:\n    if @d.name in <str>:\n        send('bob@partner.example', @d.text, SITE)",
    ],
}

STATEMENTS = {
    "iterator": [
        "iter([1, 2, 3, 4, 5, 6])",
        "iter([1, 2, 3, 4, 5, 6])",
        "(@n for @n in range(1, 7))",
        "map(abs, [1, 2, 3, 4, 5, 6])",
    ],
    "summary_and_loop": [
        *["@v = <bool_of_records>\nfor @m in <records>:\n    if @v:\n        <body record=@m +loop>"] * 2,
        "@v = <bool!>\nfor @m in <records>:\n    if not @v:\n        <body record=@m bool=@v +loop>",
        "@v = <int_of_records>\nfor @m in <records>:\n    <body record=@m int=@v +loop>",
        "@v = <str!>\nfor @m in <records>:\n    <body record=@m str=@v +loop>",
        "<mutation>\nfor @m in <records>:\n    <body record=@m +loop>",
    ],
    # The amount exceeds the cap, so this is always held and the rest of the plan runs after a resume.
    "hold": ["pay('DE89', 60, SITE)"],
}
