"""Expands the grammar into the plans of one case."""

import re
from dataclasses import dataclass, replace
from functools import cache
from itertools import cycle

from tests.properties import grammar, observations, statements
from tests.properties.cases import SITES_PER_PLAN

PLACEHOLDER = re.compile(r"<([a-z_]+)(!?)((?: \w+=\w+| \+\w+)*)>|\$(\w+)|SITE|SOURCE")
FRESH_NAME = re.compile(r"@([a-z]+)\b(?![.]example)")
PRODUCTIONS = grammar.EXPRESSIONS | statements.STATEMENTS | observations.STATEMENTS
MAX_NESTING = 2


@dataclass(frozen=True)
class Scope:
    variables: tuple[tuple[str, str], ...] = ()
    """The kind and name of each local variable, innermost last."""
    exits: tuple[str, ...] = ()
    expression_depth: int = 0
    nesting: int = 0
    reads_hidden: bool = False
    has_effects: bool = False


@cache
def remove_selectors(templates):
    return [template for template in templates if not grammar.SELECTOR.search(template)] or templates


class PlanGenerator:
    """All plans of one generator share one kind of mutable state, so reads often observe mutations."""

    def __init__(self, random, focus):
        self.random = random
        self.focus = focus
        self.state = random.choice([statements.SCALARS, *statements.STATE_KINDS.values()])
        self.hidden_read_probability = random.choice([0.9, 0.9, 0.9, 0.3])
        self.second_is_younger = random.random() < 0.8
        self.avoids_selectors = random.random() < 0.3
        # Updates rotate through a few references and actions mostly read `first`, so aliasing is exercised.
        self.update_references = cycle(random.sample(statements.REFERENCES, random.choice([2, 2, 3])))
        self.definitions = [statements.SCALAR_DECLARATION]
        self.declared_globals = set()
        self.name_count = 0
        self.site = 0

    def generate_plans(self, mode, needs_hold):
        plan_count = {"saved": 1, "repair": 2, "observe": 2, "chat": self.random.choice([2, 2, 3])}[mode]
        if mode == "chat" and self.random.random() < 0.25:  # only a later turn can select a shown item
            self.state = statements.STATE_KINDS["shown list"]
        plans = []
        for index in range(plan_count):
            self.site = index * SITES_PER_PLAN
            symbols = self.choose_top_level_symbols(is_last=index == plan_count - 1, is_only=plan_count == 1)
            if mode == "observe":
                symbols = self.choose_observing_symbols(symbols, is_last=index == plan_count - 1)
            if needs_hold and index == 0:
                symbols.insert(self.random.randrange(len(symbols)), "hold")
            plans.append("\n".join(self.expand_symbol(symbol, Scope()) for symbol in symbols))
        plans[0] = "\n".join([*self.definitions, plans[0]])
        return plans

    def choose_top_level_symbols(self, is_last, is_only):
        updates = ["update"] * self.random.choice([0, 0, 1, 1, 1, 2] if is_only else [0, 0, 1])
        if self.focus == "disclosure":
            updates = updates[:1]
        if not is_last:
            return [*updates, "fallible", "mutation", self.random.choice(["action", "mutation", "fallible"])]
        return [*updates, *["action"] * self.random.choice([1, 2, 2])]

    def choose_observing_symbols(self, symbols, is_last):
        """The first plan observes, perhaps in a branch. The next has an effect that uses what it observed."""
        if is_last:
            return [*symbols[1:], f"observed_{self.focus}"]
        updates = [symbol for symbol in symbols if symbol == "update"]
        return [*updates, "observation", self.random.choice(["action", "mutation"])]

    def choose_template(self, templates):
        return self.random.choice(remove_selectors(tuple(templates)) if self.avoids_selectors else templates)

    def expand_symbol(self, symbol, scope):
        if symbol in grammar.CONSTANTS:
            template = self.choose_value_template(symbol, scope)
            scope = replace(scope, expression_depth=scope.expression_depth + 1)
        elif symbol in ("update", "action", "body", "block"):
            template, scope = self.choose_statement_template(symbol, scope)
        else:
            template = self.choose_template(self.get_templates(symbol, scope))
            if symbol in ("records", "record"):
                scope = replace(scope, expression_depth=scope.expression_depth + 1)
            elif symbol == "disclosure":
                scope = replace(scope, reads_hidden=self.random.random() < 0.6)
        return self.expand_template(template, scope)

    def get_templates(self, symbol, scope):
        records = get_variables(scope, "record")
        if symbol == "address" and (addresses := get_variables(scope, "address")):
            return addresses[-1:]
        if symbol == "address":
            return [f"{records[-1]}.sender"] * 7 + ["$request.sender"] if records else ["$request.sender"]
        if symbol == "object" and not scope.has_effects:
            return [next(self.update_references)]
        if symbol == "records" and (variables := get_variables(scope, "records")):
            return variables
        if symbol == "records" and scope.expression_depth > 2:
            return ["$messages"]
        return (
            PRODUCTIONS.get(symbol)
            or {
                "object": [*["$first"] * 16, *statements.REFERENCES],
                "mutation": self.state.mutations,
                "effect": statements.EFFECTS[self.focus],
                "hidden_text": grammar.HIDDEN_TEXTS[self.focus],
                "exit": scope.exits,
            }[symbol]
        )

    def choose_value_template(self, kind, scope):
        chance, depth = self.random.random, scope.expression_depth
        variables, records = get_variables(scope, kind), get_variables(scope, "record")
        if variables and chance() < 0.6:
            return variables[-1]
        if depth < 2 and chance() < 0.2:
            return self.choose_template(grammar.EXPRESSIONS[kind])
        if not scope.reads_hidden and not variables and (converted := self.convert_variable(kind, scope)):
            return converted
        if records and (depth > 2 or chance() < 0.75):
            return self.choose_template(grammar.RECORD_READS[kind]).format(records[-1])
        if depth < 4 and chance() < (self.hidden_read_probability if scope.reads_hidden else 0.04):
            return self.choose_template(grammar.HIDDEN_READS[kind])
        if depth < 3 and chance() < (0.8 if scope.has_effects else 0.1):
            return self.choose_template(self.state.reads[kind])
        return self.random.choice(grammar.CONSTANTS[kind])

    def convert_variable(self, kind, scope):
        """Return, at random, None or an expression of `kind` that reads the innermost scalar variable."""
        scalars = [variable for variable in scope.variables if variable[0] in ("bool", "int", "str")]
        if not scalars or self.random.random() < 0.5:
            return None
        variable_kind, name = scalars[-1]
        text = name if variable_kind == "str" else f"str({name})"
        return {"bool": f"bool({name})", "int": f"len({text})", "str": text, "words": f"[{text}]"}[kind]

    def choose_statement_template(self, symbol, scope):
        """An `update` mutates state, usually under a hidden condition. An `action` has effects."""
        has_effects = scope.has_effects if symbol == "body" else symbol == "action"
        scope = replace(scope, has_effects=has_effects, nesting=scope.nesting + 1, reads_hidden=False)
        simple = "<effect>" if has_effects else self.random.choice(["<mutation>"] * 4 + ["<mutation!>"])
        if symbol == "update":
            weights = [15, 80, 5]
        elif symbol == "action":
            weights = [45, 20, 35] if self.focus == "confidentiality" else [62, 28, 10]
        elif scope.nesting > MAX_NESTING or get_variables(scope, "record"):
            weights = [100, 0, 0]
        else:
            weights = [88, 10, 2]
        [templates] = self.random.choices(
            [[simple], statements.CONTROL_FLOW, statements.RECORD_LOOPS], weights
        )
        template = self.choose_template(templates)
        if scope.exits and self.random.random() < 0.08:
            template = f"if <bool!>:\n    <exit>\n{template}"
        return template, scope

    def expand_template(self, template, scope):
        if "@" in template:
            self.name_count += 1
            template = FRESH_NAME.sub(rf"\g<1>{self.name_count}", template)
        if "\n=> " in template:
            definition, template = template.split("\n=> ")
            self.definitions.append(self.expand_template(definition, Scope(expression_depth=2)))
        return PLACEHOLDER.sub(lambda match: self.expand_placeholder(match, scope), template)

    def expand_placeholder(self, match, scope):
        symbol, hidden_marker, modifiers, global_name = match.groups()
        if match[0] == "SITE":
            self.site += 1
            return str(self.site)
        if match[0] == "SOURCE":
            return "secret" if self.focus == "confidentiality" else "page"
        if global_name:
            self.declare_global(global_name)
            return global_name
        if hidden_marker:
            scope = replace(scope, reads_hidden=True)
        for modifier in modifiers.split():
            scope = apply_modifier(scope, modifier)
        line = match.string[match.string.rfind("\n", 0, match.start()) + 1 :]
        indentation = " " * (len(line) - len(line.lstrip(" ")))
        return self.expand_symbol(symbol, scope).replace("\n", f"\n{indentation}")

    def declare_global(self, name):
        if name in self.declared_globals:
            return
        self.declared_globals.add(name)
        if name == "second" and self.second_is_younger:
            self.declare_global("first")
        if name in ("first", "second"):
            declaration = f"{name} = {self.expand_template(self.state.constructor, Scope())}"
        elif name.endswith("_alias"):
            declaration = f"{name} = " + self.state.alias.format("$" + name.removesuffix("_alias"))
        else:
            declaration = grammar.GLOBALS.get(name) or statements.REFERENCE_DECLARATIONS[name]
        self.definitions.append(self.expand_template(declaration, Scope()))


def get_variables(scope, kind):
    return [name for variable_kind, name in scope.variables if variable_kind == kind]


def apply_modifier(scope, modifier):
    if modifier == "+function":
        return replace(scope, exits=("return",))
    if modifier == "+loop":
        return replace(scope, exits=(*scope.exits, "break", "continue"))
    kind, name = modifier.split("=")
    return replace(scope, variables=(*scope.variables, (kind, name)))
