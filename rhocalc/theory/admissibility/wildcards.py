"""Keys with `_` for each index that constrains nothing, so that a key and its negation share subformulae."""

from collections import Counter
from typing import Any

from attrs import evolve

from rhocalc.calculus.terms import Node, Var, free_in
from rhocalc.logic.formulae import ANYTHING, And, Capture, Formula, Not
from rhocalc.logic.spatial import Comm
from rhocalc.theory.keys import Key


def with_wildcards(key: Key) -> Key:
    assert key.formula
    if not key.indices:
        return key
    uses: Counter[Node] = Counter()
    for part in key.formula.walk():
        if type(part) is Capture:
            uses[part.variable] += 1
        elif type(part) is Comm and part.rest:
            uses.update(part.rest.free.difference(part.collected))  # these must agree across binds
        elif type(part) is Not:
            uses.update(part.free)
    idle = {index for index in key.indices if uses[index] == 1 and index not in free_in((key.where,))}
    return evolve(key, formula=without(key.formula, idle))


def without(field: Any, idle: set[Var]) -> Any:
    if type(field) is tuple:
        return tuple([without(item, idle) for item in field if not (type(item) is Var and item in idle)])
    if not isinstance(field, Formula) or idle.isdisjoint(field.free):
        return field
    if type(field) is Capture:
        return ANYTHING
    if type(field) is And:
        operands = tuple([one for one in without(field.operands, idle) if one is not ANYTHING])
        return And(operands) if len(operands) > 1 else operands[0] if operands else ANYTHING
    return type(field)(*without(field.fields(), idle))
