"""The mutation classes: what each piece of syntax could do to a container, whatever its type is."""

import ast
from enum import Enum, auto
from typing import Any, NamedTuple


class Effect(Enum):
    GROWTH = auto()
    """Items are added, and the existing items stay as they are."""
    PAST_GROWTH = auto()
    """As `GROWTH`, but the items that were added did not get the condition as their presence."""
    CHANGE = auto()
    """Any item may be replaced, moved or removed."""
    KEY = auto()
    """One constant key or field is assigned."""
    PAST_KEY = auto()
    """As `KEY`, but a key that was added did not get the condition as its presence."""


class Mutation(NamedTuple):
    """An effect on the containers of one family, such as "list" or "dict"."""

    family: str
    effect: Effect
    key: Any = None


Mutations = tuple[Mutation, ...]

LIST_GROWTH, LIST_CHANGE = Mutation("list", Effect.GROWTH), Mutation("list", Effect.CHANGE)
DICT_GROWTH, DICT_CHANGE = Mutation("dict", Effect.GROWTH), Mutation("dict", Effect.CHANGE)
SET_GROWTH, SET_CHANGE = Mutation("set", Effect.GROWTH), Mutation("set", Effect.CHANGE)
COUNTER_CHANGE = Mutation("Counter", Effect.CHANGE)
DEFAULTDICT_GROWTH = Mutation("defaultdict", Effect.GROWTH)
RECORD_CHANGE = Mutation("record", Effect.CHANGE)
ITERATOR_CHANGE = Mutation("iterator", Effect.CHANGE)

ITEM_MUTATIONS: Mutations = (LIST_CHANGE, DICT_CHANGE)
"""Of `x[key] = value` and `del x[key]`."""

METHOD_MUTATIONS: dict[str, Mutations] = {
    **dict.fromkeys(["append", "extend"], (LIST_GROWTH,)),
    **dict.fromkeys(["insert", "sort", "reverse"], (LIST_CHANGE,)),
    **dict.fromkeys(["pop", "clear"], (LIST_CHANGE, DICT_CHANGE, SET_CHANGE)),
    **dict.fromkeys(["discard", "difference_update", "intersection_update"], (SET_CHANGE,)),
    "symmetric_difference_update": (SET_CHANGE,),
    "remove": (LIST_CHANGE, SET_CHANGE),
    "add": (SET_GROWTH,),
    "update": (DICT_CHANGE, SET_GROWTH),
    "setdefault": (DICT_GROWTH,),
    "popitem": (DICT_CHANGE,),
    "subtract": (COUNTER_CHANGE,),
}

OPERATOR_MUTATIONS: dict[type, Mutations] = {
    ast.Add: (LIST_GROWTH, COUNTER_CHANGE),
    ast.Mult: (LIST_CHANGE,),
    ast.BitOr: (DICT_CHANGE, SET_GROWTH),
    ast.Sub: (SET_CHANGE, COUNTER_CHANGE),
    ast.BitAnd: (SET_CHANGE, COUNTER_CHANGE),
    ast.BitXor: (SET_CHANGE, COUNTER_CHANGE),
}
"""Of the augmented assignments."""
