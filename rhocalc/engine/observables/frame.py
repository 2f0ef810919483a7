"""The values of an observable over many configurations at once."""

import operator
from collections.abc import Callable
from contextlib import suppress
from functools import reduce
from typing import Any, TypeGuard

import numpy as np
from numpy.typing import NDArray

from rhocalc.calculus.expressions import If, Op, Reading, readings_in
from rhocalc.calculus.operators import OPERATORS
from rhocalc.calculus.processes import Send, parallel
from rhocalc.calculus.terms import FALSE, STATE, TRUE, Term, evaluate, is_dynamic, truth
from rhocalc.calculus.values import REALS, Undefined, as_float, ascending, number
from rhocalc.engine.network.species import inside
from rhocalc.engine.network.tables import Tables, unchained
from rhocalc.engine.network.watching import contained
from rhocalc.errors import RhoError
from rhocalc.expressions.floats import LARGEST_ROUNDING
from rhocalc.expressions.row import NUMBER, REAL, TRUTH, WHOLE, Form
from rhocalc.limits import LIST_LENGTH, within
from rhocalc.logic.formulae import And, Formula, Modal, Not, Or, formula_of
from rhocalc.logic.spatial import Comm, redexes_in
from rhocalc.logic.whole_term import satisfies
from rhocalc.theory.lattice import slack_of
from rhocalc.theory.rates import is_op

type Column = NDArray[np.float64]
type Mask = NDArray[np.bool_]


class Frame:
    """Some configurations of one network, a row each. A subclass says where the columns come from.

    Arithmetic runs down whole columns. Anything else is worked out exactly, once for each distinct row.
    """

    def __init__(self, net: Tables, size: int) -> None:
        self.net = net
        self.size = size

    def column(self, cell: int) -> Column:
        raise NotImplementedError

    def time(self) -> Column:
        raise NotImplementedError

    def trace(self, cell: int) -> Column:
        """A trace's value, from the columns of its last level, the time of that, and its time constant."""
        return self.column(cell) * np.exp((self.column(cell + 1) - self.time()) / self.column(cell + 2))

    def modal(self, formula: Modal) -> Mask:
        raise RhoError("model", "can, must and nu look at the whole chain, so only a query may use them")

    def values(self, term: Term) -> Column:
        """True is 1. Where the value is undefined, as the mean of no payloads is, it is NaN."""
        with np.errstate(all="ignore"):
            found = self._numbers(term)
        if type(term) is not Reading:
            found = np.where(np.isinf(found), np.nan, found)
        return np.broadcast_to(found, self.size)

    def holds(self, formula: Formula) -> Mask:
        if type(formula) is Not:
            return ~self.holds(formula.inner)
        if type(formula) is And or type(formula) is Or:
            combine: Callable[[Mask, Mask], Mask] = operator.and_ if type(formula) is And else operator.or_
            return reduce(combine, map(self.holds, formula.operands))
        if type(formula) is Modal:
            return self.modal(formula)
        reading = Reading("holds", "", (formula,))
        if reading in self.net.watched:
            return self.column(self.net.watched[reading]) > 0
        if type(wanted := contained(formula)) is Comm and self.can_search_by_column(reading):
            terms = {self.net.meaning[cell]: cell for cell, _ in unchained(self.net.members[reading])}
            found = np.zeros(self.size, dtype=bool)
            for redex in redexes_in(dict.fromkeys(terms, LIST_LENGTH)):
                if wanted.holds(parallel(redex.items())):
                    found |= np.all([self.column(terms[part]) >= n for part, n in redex.items()], axis=0)
            return found
        truths = self._by_row(
            self.species_columns(reading), lambda row: satisfies(self.species_in(reading, row), formula)
        )
        return truths.astype(bool)

    def can_search_by_column(self, reading: Reading) -> bool:
        """Whether a redex can be looked for column by column."""
        return self.net.tied.isdisjoint(cell for cell, _ in unchained(self.net.members[reading]))

    def species_columns(self, reading: Reading) -> list[Column]:
        """Columns that together determine the value of a `holds` or a `payloads`."""
        return [self.column(cell) for cell, _ in unchained(self.net.members[reading])]

    def species_in(self, reading: Reading, row: Column) -> dict[Term, int]:
        """The copies of each species that one row of those columns stands for."""
        pairs = zip(unchained(self.net.members[reading]), row.tolist(), strict=True)
        return {self.net.meaning[cell]: int(count) for (cell, _), count in pairs if count}

    def _numbers(self, term: Term) -> Any:
        if not is_dynamic(term):
            return np.float64(as_float(evaluate(term), "an observable"))
        if self.net.computed and term in self.net.computed:
            return self.column(self.net.computed[term])
        if type(term) is Reading and term.kind != "payloads":
            return self._reading(term)
        if type(term) is If and all(map(_is_numeric, term.fields())):
            with suppress(RhoError):  # it may come from a row that does not take that branch
                condition, then, otherwise = map(self._numbers, term.fields())
                return np.where(condition == 0, otherwise, np.where(np.isnan(condition), np.nan, then))
        match term:
            case Op(name="sum" | "mean" | "len", args=(Reading(kind="payloads") as reading,)):
                if (found := self.payload_fold(term.name, reading)) is not None:
                    return found
        if type(term) is Op and (row := OPERATORS[term.name]).array:
            slack, args = slack_of(term, self.net.routine.inexact, {}), _operands(term)
            if args and all(map(_is_numeric, args)):
                if row.fold:
                    return self._fold(row.array, args, slack) / (len(args) if row.fold.averages else 1)
                return np.asarray(row.array(*map(self._numbers, args), *slack), dtype=float)
        return self._exactly(term)

    def payload_fold(self, name: str, reading: Reading) -> Column | None:
        """The `sum`, `mean` or `len` of some payloads, if a subclass has a quicker way than row by row."""
        return None

    def _fold(self, form: Form, items: tuple[Term, ...], slack: tuple[float, ...]) -> Any:
        """Slack makes a long sum several times dearer, and matters only if the result is near 0."""

        def folded(*slack: float) -> Any:
            return reduce(lambda so_far, column: form(so_far, column, *slack), map(self._numbers, items))

        plain = folded(*[0.0] * len(slack))
        return (
            folded(*slack) if any(slack) and np.any((plain != 0) & (abs(plain) < LARGEST_ROUNDING)) else plain
        )

    def _reading(self, reading: Reading) -> Column:
        if reading.kind == "now":
            return self.time()
        if reading.kind == "holds":
            return self.holds(formula_of(reading)).astype(float)
        cell = self.net.watched[reading]
        return self.trace(cell) if reading.kind == "trace" else self.column(cell)

    def _exactly(self, term: Term) -> Column:
        columns: list[Column] = []
        spans = {}
        for reading in dict.fromkeys(readings_in(term)):
            own = self.species_columns(reading) if reading.kind == "payloads" else [self._reading(reading)]
            spans[reading] = slice(len(columns), len(columns) + len(own))
            columns += own

        def value(row: Column) -> float:
            try:
                result = evaluate(term, {STATE: lambda reading: self.exact(reading, row[spans[reading]])})
            except Undefined:
                return np.nan
            return as_float(result, "an observable")

        return self._by_row(columns, value)

    def exact(self, reading: Reading, levels: Column) -> Term:
        """What a reading reads, as a term, from one row of its columns."""
        if reading.kind == "payloads":
            found = [
                (value, n * count)
                for species, count in self.species_in(reading, levels).items()
                for value, n in payloads_of(species, reading)
            ]
            within(sum(n for _, n in found), LIST_LENGTH, "payloads")
            return tuple(
                [value for value, n in sorted(found, key=lambda pair: ascending(pair[0])) for _ in range(n)]
            )
        if reading.kind == "holds":
            return truth(levels[0])
        return (
            self.net.exact(self.net.watched[reading], levels[0])
            if reading.kind == "weight"
            else number(float(levels[0]))
        )

    def _by_row(self, columns: list[Column], value: Callable[[Column], float]) -> Column:
        if not columns:
            return np.full(self.size, float(value(np.empty(0))))
        table = np.ascontiguousarray(np.column_stack(columns), dtype=float)
        whole_rows = table.view(f"V{table.itemsize * len(columns)}").ravel()
        _, first, inverse = np.unique(whole_rows, return_index=True, return_inverse=True)
        return np.array([value(table[row]) for row in first], dtype=float)[inverse]


def _operands(op: Op) -> tuple[Term, ...]:
    """The terms that an array form is applied to. A fold has none unless its list is written out."""
    if OPERATORS[op.name].fold and len(op.args) == 1:
        return tuple(op.args[0].args) if is_op(op.args[0], "list") else ()
    return op.args


def _is_numeric(term: Term) -> bool:
    """Whether a term surely gives a number or a truth, so that a column of floats can stand for it."""
    if type(term) is If:
        return _is_numeric(term.then) and _is_numeric(term.otherwise)
    if type(term) is Op:
        gives = OPERATORS[term.name].gives  # a NUMBER may be complex, and `+` also adds to a set
        return gives in (TRUTH, WHOLE, REAL) or (gives is NUMBER and all(map(_is_numeric, _operands(term))))
    return (
        term.kind != "payloads"
        if type(term) is Reading
        else type(term) in REALS or term is TRUE or term is FALSE
    )


def payloads_of(species: Term, reading: Reading) -> list[tuple[Any, int]]:
    return [(part.values[0], n) for part, n in inside(species).items() if _carries(part, formula_of(reading))]


def _carries(part: Term, namespace: Formula) -> TypeGuard[Send]:
    return type(part) is Send and bool(part.values) and namespace.holds(part.channel)
