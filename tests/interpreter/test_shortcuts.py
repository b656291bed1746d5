"""The shortcuts that skip the dispatcher change no value and no label."""

import pytest

from camelish.capabilities.taints import MAX_ORIGINS
from camelish.interpreter.flow import scalars
from camelish.interpreter.flow.state import Flow
from tests.interpreter.differential import Example, list_examples, trace_example
from tests.interpreter.fake_host import RESULTS, build_mail

# Statements at the boundary of a shortcut. Each runs in a loop over `mails`, which it may change.
LOOP_BODIES = [
    "if len(mails) < 9: mails.append(mail)",
    "if len(alias) < 9: alias.append(mail)",
    "nested[0].pop()",
    "if mail.size: others.append(mail.sender)",
    "for other in mails: others.append(other.size or mail.size)",
    "others += [word for word in mail.body.split() if 'a' in word and 0 < len(word) < mail.size]",
    "others.append(mail.size > 0 and 1 // (mail.size - mail.size))",
    "others.append((mail.sender.lower(), mail.sender[:2], mail.body.strip(' '), str(mail.sender)))",
    "others.append(f'{mail.size:5d}{mail.sender:>3}' + str(mail.size) + ', '.join([mail.sender]))",
    "first, second = mail.sender, {'key': mail.body}['key']; others.append([first, second])",
    "others.append(re.search('.*', mail.body).group(0).partition(' '))",
    "others.append((datetime.date(2025, 1, 1) + datetime.timedelta(mail.size)).day)",
    "table[mail.sender] = table.get(mail.sender, 0) + mail.size; table[mail.size] = table[mail.sender]",
    "table.setdefault(mail.sender, []).append(mail.size); others.append(table.get(mail.body))",
    "table.setdefault(mail.sender, {'count': 0})['count'] += 1; others.append(table[mail.sender]['count'])",
    "if mail.sender not in seen: seen.add(mail.sender); others.append(mail.body in table)",
    "others.append((mail.body.split(' ')[0], mails[-1].size, mails[mail.size].sender))",
    "table.setdefault((mail.sender, mail.size)); others.append(table[mail.body])",
    "if mail.size > 1: continue",
    "others.extend(nested[0][:1]); others += (mail.size in (0, 1), 'a' in mail.body, 1 in mail.size)",
    "if mail.size > 1: others.append(f'{mail.sender}{mail.size}')",
    "if read_number() > mail.size: others.append(1)",
    "if read_number() > mail.size: continue\n    others.append(1); table[1] = 2",
    "if read_number() < mail.size: break\n    if mail.size: seen.add(1)",
    "others.append([word for word in mail.body if read_number() > 1] + [any([mail.size]), all(['a', 0])])",
    "for word in mail.body.split():\n        if read_number(): break\n        others.append(word)",
    "others.append((mail.sender == 'a', mail.sender in table, mail.sender.split('@')[0], mail.sender + '!'))",
    "others.append((1 < mail.size, mail.sender.strip().casefold(), f'{mail.sender}{mail.body}{mail.body}'))",
    "others.append(mail.size == 0 or mail.sender < 1)",
    "others.append('-'.join([mail.sender, mail.body]) + ''.join([mail.size]))",
    "mail.size = read_number(); others.append((mail.size > 1, mail.size in [0, 1, mail.body]))",
    "others.append((re.findall('(a)(.)', mail.body), re.sub('a', mail.sender, mail.body)))",
    "others.append(re.match(mail.body + '(' * mail.size, mail.sender) is None)",
    "others.append((max(mail.size, 1), min(mail.sender, mail.body), mail.sender.endswith(('a', 'e'))))",
    "counts[mail.sender] += mail.size; others.append((counts[mail.sender], {m.body: m.size for m in mails}))",
    "row = []; others.append(row)\n    if mail.size: row.append(1)",
    "for word in mail.body:\n        if word == 'a': others.append(1)\n        elif word > 'f': seen.add(1)",
]
MANY_MAILS = [build_mail(f"user{index}", "ab"[index % 2], index % 3) for index in range(MAX_ORIGINS + 2)]


@pytest.mark.parametrize("ending", ["\n    sink(mail.sender); sink(len(others))", ""], ids=["inner", "final"])
@pytest.mark.parametrize("body", LOOP_BODIES)
def test_loop_has_the_same_values_and_labels_without_shortcuts(body, ending, monkeypatch):
    monkeypatch.setitem(RESULTS, "read_mails", [*RESULTS["read_mails"], MANY_MAILS])
    setup = "import datetime, re\nmails = list(read_mails())\nalias, nested, others = mails, [mails], []\n"
    setup += "from collections import Counter\ntable, seen, counts = {}, set(), Counter()\n"
    source = f"{setup}for mail in mails:\n    {body}{ending}\n"
    source += "sink(others)\nsink(len(mails))\nsink(table)\nsink(seen)"
    examples = [Example(source, "read_mails", index) for index in range(len(RESULTS["read_mails"]))]
    fast_traces = [trace_example(example) for example in examples]
    monkeypatch.setattr(Flow, "uses_shortcuts", False)
    assert all(fast_traces)
    assert fast_traces == [trace_example(example) for example in examples]


@pytest.mark.slow
def test_plans_have_the_same_values_and_labels_without_shortcuts(monkeypatch):
    examples = list_examples()
    fast_traces = [trace_example(example) for example in examples]
    monkeypatch.setattr(Flow, "uses_shortcuts", False)
    compared_count = 0
    for example, fast in zip(examples, fast_traces, strict=True):
        if fast and (dispatched := trace_example(example)):
            compared_count += 1
            assert fast.values == dispatched.values, example
            assert fast.labels == dispatched.labels, example
    assert compared_count > 0.9 * len(examples)


@pytest.mark.parametrize("uses_shortcuts", [True, False])
def test_the_flag_decides_whether_a_scalar_operator_is_dispatched(uses_shortcuts, monkeypatch):
    dispatched_names, apply_operation = [], scalars.apply_operation

    def apply_and_record(flow, line, operation, *args):
        dispatched_names.append(operation.name)
        return apply_operation(flow, line, operation, *args)

    monkeypatch.setattr(scalars, "apply_operation", apply_and_record)
    monkeypatch.setattr(Flow, "uses_shortcuts", uses_shortcuts)
    trace_example(Example("sink(read_number() - 1)"))
    assert ("-" not in dispatched_names) == uses_shortcuts
