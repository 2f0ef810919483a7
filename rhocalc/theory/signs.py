"""What the form of a rate shows about its value in every configuration."""

from enum import IntEnum

from rhocalc.calculus.expressions import If, Loop, Op, Reading
from rhocalc.calculus.terms import Term, evaluate, free_in, is_dynamic
from rhocalc.calculus.values import REALS, is_real
from rhocalc.errors import RhoError
from rhocalc.theory.keys import assignments
from rhocalc.theory.theory import Theory

_TOTAL = {"-", "negate", "floor", "ceil", "round", "sin", "cos", "tanh", "re", "im"}
_TRUTHS = {"==", "!=", "<", "<=", ">", ">=", "not"}


class Sign(IntEnum):
    """Each implies the ones before it."""

    UNKNOWN = 0  # it may be undefined
    DEFINED = 1
    NON_NEGATIVE = 2
    POSITIVE = 3


class Signs:
    """The signs of terms under one theory."""

    def __init__(self, theory: Theory) -> None:
        """A weight is positive if it starts so, and every write keeps it so."""
        values = [(name, table.value) for name, table in theory.tables.items() if not table.is_trace]
        self._positive = {name for name, _ in values}
        values += [(s.target.subject, s.value) for s in assignments(*(k.update for k in theory.keys_and_ats))]
        while doubtful := {n for n, value in values if n in self._positive and self(value) < Sign.POSITIVE}:
            self._positive -= doubtful

    def __call__(self, term: Term) -> Sign:
        """A static part counts as defined, since its error is raised when a reaction is first priced."""
        if not is_dynamic(term):
            return _of_constant(term)
        if type(term) is Reading:
            if term.kind == "weight" and term.subject in self._positive:
                return Sign.POSITIVE
            return Sign.NON_NEGATIVE if term.kind == "count" else Sign.DEFINED
        if type(term) is If and self(term.condition) and not _may_fail(term.then, term.otherwise):
            return min(self(term.then), self(term.otherwise))
        if type(term) is not Op:
            return Sign.UNKNOWN
        if term.name in ("sum", "prod") and type(loop := term.args[0]) is Loop:
            return min(self(loop.body), Sign.NON_NEGATIVE if self(loop.ranges.condition) else Sign.UNKNOWN)
        return _of_operation(term.name, [*map(self, term.args)])


def _of_operation(name: str, signs: list[Sign]) -> Sign:
    least = min(signs)
    if least is Sign.UNKNOWN:
        return least
    match name, signs:
        case "exp", _:
            return Sign.POSITIVE
        case "+", _ if least >= Sign.NON_NEGATIVE:
            return max(signs)
        case "max", _:
            return max(signs)
        case "clamp", [value, low, high]:
            return min(max(value, low), high)
        case ("+" | "*" | "min" | "float", _) | ("/", [_, Sign.POSITIVE]):
            return least
        case ("sqrt", _) | ("^", [Sign.POSITIVE, _] | [_, Sign.NON_NEGATIVE | Sign.POSITIVE]):
            return signs[0] if signs[0] >= Sign.NON_NEGATIVE else Sign.UNKNOWN
        case "log", [Sign.POSITIVE]:
            return Sign.DEFINED
    if name == "abs" or name in _TRUTHS:
        return Sign.NON_NEGATIVE
    return Sign.DEFINED if name in _TOTAL else Sign.UNKNOWN


def _may_fail(*branches: Term) -> bool:
    """The error of a static branch is raised only when the branch is taken."""
    return any(type(one) not in REALS and type(one) is not Reading for one in branches)


def _of_constant(term: Term) -> Sign:
    if free_in((term,)):
        return Sign.DEFINED
    try:
        value = evaluate(term)
    except RhoError:
        return Sign.UNKNOWN
    if not is_real(value) or value < 0:
        return Sign.DEFINED
    return Sign.POSITIVE if value else Sign.NON_NEGATIVE
