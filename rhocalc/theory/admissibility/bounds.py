"""How large a redex, or a parallel composition inside one, the search has to try.

Say that a formula *needs* n parts if, whenever it holds of a term, it goes on holding as parts are deleted,
so long as some n of them stay. Then a term that satisfies several formulae shrinks to the sum of their
needs and still does. A formula with no known need is `unbounded`: the search leaves its truth open.
"""

from collections.abc import Iterator
from math import inf, prod

from rhocalc.calculus.expressions import If, Op
from rhocalc.calculus.processes import NIL
from rhocalc.calculus.terms import Node, Term, Var
from rhocalc.logic.formulae import ANYTHING, And, Capture, Equal, Formula, Not, Or
from rhocalc.logic.spatial import Comm, In, Separation
from rhocalc.theory.keys import Key

_LOOK_FOR_WITNESSES = 4  # parts to try where no number would give a proof


class Bounds:
    def __init__(self) -> None:
        self.unbounded: set[Formula] = set()
        # Each pair is for compositions inside the redex, then for the redex itself.
        self._needs = [0, 0]
        self._floors = [2, 2]

    @property
    def parts(self) -> int:
        return max(self._needs[False], self._floors[False])

    @property
    def binds(self) -> int:
        return max(self._needs[True], self._floors[True] - 1)

    def reserve_bind(self) -> None:
        self._needs[True] += 1

    def add_key(self, key: Key, holds: bool, on_redex: bool) -> None:
        """A key fails only if it fails for all values of its indices."""
        assert key.formula
        self._add(key.formula, holds, frozenset(() if holds else key.indices), on_redex)
        if any(index.collects for index in key.indices) and (longest := _longest_list(key.where)):
            fixed = sum(len(part.channels) for part in key.formula.walk() if type(part) is Comm)
            self._floors[True] = max(self._floors[True], fixed + longest + 2)

    def _add(self, formula: Formula, holds: bool, varying: frozenset[Node], on_redex: bool) -> None:
        """Make room for a formula to hold or to fail, for all values of the `varying` variables at once."""
        if type(formula) in (And, Or, Not):
            for child in formula.children():
                self._add(child, holds is not (type(formula) is Not), varying, on_redex)
            return
        floor, need = 0, 0.0
        if type(formula) is Comm and formula.rest and on_redex:
            floor, need = formula.sizes()[0], _join_need(formula, holds, varying)
        elif type(formula) is Comm or type(formula) is Separation:
            floor = max(map(_too_many, _same_level(formula)))
            need = _outer_need(formula, holds, varying)
        elif type(formula) is Equal:
            floor = _too_many(formula)
        if need == inf:
            self.unbounded.add(formula)
            floor, need = max(floor, _LOOK_FOR_WITNESSES), 0
        self._needs[on_redex] += int(need)
        self._floors[on_redex] = max(self._floors[on_redex], floor)
        self._add_inner(formula, holds, varying)

    def _add_inner(self, formula: Formula, holds: bool, varying: frozenset[Node]) -> None:
        for child in formula.children():
            if type(formula) in (And, Or, Not, Separation):
                self._add_inner(child, holds is not (type(formula) is Not), varying)
            else:
                self._add(child, holds, varying.union(getattr(formula, "collected", ())), on_redex=False)


def bound_by(formula: Formula) -> frozenset[Node]:
    """The variables that every way of satisfying a formula binds."""
    if type(formula) is Capture:
        return formula.free
    if type(formula) is Not or not formula.free:
        return frozenset()
    each = [bound_by(child) for child in formula.children()]
    return frozenset.intersection(*each) if type(formula) is Or else frozenset().union(*each)


def _longest_list(where: Term) -> int:
    """Of those that a `where` compares with. A join must be tried at that size before it is left open."""
    if type(where) is If:
        return max(map(_longest_list, where.fields()))
    if type(where) is Op and where.name in ("==", "!="):
        lists = [one.args if type(one) is Op and one.name == "list" else one for one in where.args]
        return max(len(one) if type(one) is tuple else 0 for one in lists)
    return _longest_list(where.args[0]) if type(where) is Op and where.name == "not" else 0


def _ways(formula: Formula) -> float:
    """At most how many bindings one term can give."""
    if type(formula) is Not or not formula.free:
        return 1
    if type(formula) in (Comm, In, Separation):
        return inf
    each = map(_ways, formula.children())
    return sum(each) if type(formula) is Or else prod(each)


def _join_need(comm: Comm, holds: bool, varying: frozenset[Node]) -> float:
    assert comm.rest
    fixed = len(comm.channels)
    varying = frozenset([name for name in varying if not (type(name) is Var and name.collects)])
    if holds:
        return inf if fixed and varying & comm.free else fixed
    # It fails on account of binds outside N, and one more of those than it has other channels is too many.
    shared = varying & comm.rest.free
    if not shared:
        return fixed + 1
    if not shared <= bound_by(comm.rest):
        return inf
    # The same must be kept for each value that the first fixed + 1 binds could give to the shared variables.
    ways = _ways(comm.rest)
    return (fixed + 1) * (2 if ways == 1 else 1 + ways * (fixed + 1))


def _same_level(formula: Formula) -> Iterator[Formula]:
    """The subformulae that speak of parts of the same composition."""
    yield formula
    if type(formula) in (And, Or, Not, Separation):
        for child in formula.children():
            yield from _same_level(child)


def _too_many(formula: Formula) -> int:
    """A size of redex past which a formula of bounded size is simply false."""
    least, most = formula.sizes()
    return len(formula.channels) + 2 if type(formula) is In else int(most) + 1 if most < inf else least


def _outer_need(formula: Formula, holds: bool, varying: frozenset[Node]) -> float:
    if formula.sizes()[1] < inf:
        return 0
    if _sees_whole(formula):
        return inf
    if not holds and _is_monotone(formula, upward=True):
        return 0
    return inf if varying & formula.free else _need(formula, holds)


def _sees_whole(formula: Formula) -> bool:
    """Whether any deletion may show: to a variable that takes many parts, or in the receipt of a join."""
    if formula.sizes()[1] < inf:
        return False
    return type(formula) in (Capture, Comm) or any(map(_sees_whole, formula.children()))


def _need(formula: Formula, holds: bool) -> float:
    most = formula.sizes()[1]
    if most < inf:
        return most + (not holds)
    if _is_monotone(formula, upward=not holds):
        return 0
    children = formula.children()
    if type(formula) is Not:
        return _need(formula.inner, not holds)
    if type(formula) is not Separation or holds:
        each = [_need(child, holds) for child in children]
        return sum(each) if holds is not (type(formula) is Or) else max(each)
    # `F | G`, where F has a bounded size and a few parts are enough to make G false. For each choice of
    # parts for F, such a set of parts must be left over.
    large = [child for child in children if child.sizes()[1] == inf]
    if len(large) > 1 or not _is_monotone(large[0], upward=False):
        return inf
    bounded_size = sum(child.sizes()[1] for child in children if child is not large[0])
    refuting_parts = _need(large[0], False)
    return sum(refuting_parts**level for level in range(1, int(bounded_size) + 2))


def _is_monotone(formula: Formula, upward: bool) -> bool:
    """Whether a formula stays true as parts are added (`upward`), or as they are deleted."""
    if type(formula) is Not:
        return _is_monotone(formula.inner, not upward)
    if type(formula) in (And, Or, Separation):
        enough = any if upward and type(formula) is Separation else all
        return enough(_is_monotone(child, upward) for child in formula.children())
    return formula is ANYTHING or (not upward and type(formula) is Equal and formula.value is NIL)
