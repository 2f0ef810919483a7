"""Closed forms on small chains, by state reduction in a field of rational functions."""

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import sympy
from numpy.typing import ArrayLike
from sympy.polys.fields import sfield

from rhocalc.errors import RhoError
from rhocalc.exact.chain import Chain, Mask, Progress, silent
from rhocalc.exact.solvers.components import Components, components
from rhocalc.exact.solvers.reduction import Row, reduce_states, total

MAX_STATES = 500
MAX_TERMS = 400  # in one numerator and denominator together
MAX_EFFORT = 3_000_000  # roughly, products of two terms


class SymbolicSolver:
    """Answers from state 0, as sympy expressions. They hold wherever every rate is positive.

    `rows[i][j]` is the rate from state i to state j: a sympy expression or a number.
    """

    def __init__(self, rows: Sequence[Mapping[int, Any]], progress: Progress | None = None) -> None:
        if len(rows) > MAX_STATES:
            raise RhoError(
                "limit", f"closed forms need at most {MAX_STATES} states, and this chain has {len(rows):,}"
            )
        exact = [{j: _exact(rate) for j, rate in row.items() if j != i} for i, row in enumerate(rows)]
        self.rows = [{j: rate for j, rate in row.items() if rate != 0} for row in exact]
        self.progress = progress or silent
        targets = [target for row in self.rows for target in row]
        self._graph = Chain(np.cumsum([0, *map(len, self.rows)]), targets, np.ones(len(targets)))
        self._nowhere = np.zeros(len(rows), bool)

    def until(self, holding: ArrayLike, goal: ArrayLike) -> sympy.Expr:
        """P=? [ holding U goal ]."""
        goal = self._mask(goal)
        parts = self._components(goal | ~self._mask(holding), goal)
        if parts.reaches_goal.all() or not parts.reaches_goal.any():
            return sympy.Integer(int(parts.reaches_goal.all()))
        return self._weigh(
            self._reduce(parts.states(parts.reaches_goal) & ~goal)[1], goal.astype(int).tolist()
        )

    def always(self, holding: ArrayLike) -> sympy.Expr:
        """P=? [ G holding ]."""
        failing = ~self._mask(holding)
        parts = self._components(failing, failing)
        return self.until(holding, parts.states(~parts.reaches_goal))

    def long_run(self, rewards: Sequence[Any]) -> sympy.Expr:
        """R=? [ S ], or S=? given a mask."""
        return self._weigh(self._limit, rewards)

    def reward_until(self, rewards: Sequence[Any], goal: ArrayLike) -> sympy.Expr:
        """R=? [ F goal ], which is `sympy.oo` unless the goal is reached almost surely."""
        goal = self._mask(goal)
        parts = self._components(goal, goal)
        if not parts.reaches_goal.all():
            return sympy.oo
        return self._weigh(self._reduce(parts.reached & ~goal)[0], rewards)

    @cached_property
    def _limit(self) -> Row:
        return self._reduce(self._components(self._nowhere, self._nowhere).reached)[1]

    @cached_property
    def _field(self) -> tuple[Any, dict[Any, Any]]:
        """The field that the rates generate, and each rate as an element of it."""
        rates = list(dict.fromkeys([sympy.S.One, *(rate for row in self.rows for rate in row.values())]))
        field, elements = sfield(rates)
        return field, dict(zip(rates, elements, strict=True))

    def _mask(self, values: ArrayLike) -> Mask:
        return np.full(len(self.rows), values, bool)

    def _components(self, stopped: Mask, goal: Mask) -> Components:
        return components(self._graph, np.arange(len(self.rows)) == 0, stopped, goal, self.progress)

    def _reduce(self, moving: Mask) -> tuple[Row, Row]:
        field, elements = self._field
        rows = [
            {target: elements[rate] for target, rate in row.items()} if moves else {}
            for row, moves in zip(self.rows, moving, strict=True)
        ]
        return reduce_states(rows, {0: field.one}, self._budget())

    def _weigh(self, values: Row, rewards: Sequence[Any]) -> sympy.Expr:
        """The sum of values times rewards, as one fraction in lowest terms."""
        earned = {state: reward for state in values if (reward := _exact(rewards[state])) != 0}
        if not earned:
            return sympy.S.Zero
        symbols = self._field[0].symbols
        field, elements = sfield([*earned.values(), *symbols])
        if set(symbols) <= set(field.symbols):
            weights = [values[state].set_field(field) for state in earned]
        else:  # a reward needs a finer generator than the rates do, such as sqrt(x) in place of x
            field, elements = sfield([*earned.values(), *(values[state].as_expr() for state in earned)])
            weights = elements[len(earned) :]
        result = total(list(zip(weights, elements, strict=False)), self._budget())
        return sympy.factor_terms(result.as_expr())

    def _budget(self) -> Callable[[Any, Any], None]:
        spent = 0

        def spend(left: Any, right: Any) -> None:
            nonlocal spent
            sizes = _terms(left), _terms(right)
            spent += (sizes[0] + 6) * (sizes[1] + 6)
            if spent > MAX_EFFORT or max(sizes) > MAX_TERMS:
                raise RhoError(
                    "limit",
                    f"the closed form grows too large: the limits are {MAX_TERMS} terms in a formula and "
                    f"{MAX_EFFORT:,} products of terms; try fewer symbols or a smaller model",
                )
            self.progress("deriving a closed form", spent / MAX_EFFORT)

        return spend


def _terms(value: Any) -> int:
    """The size of a fraction, in which a long coefficient counts for more than one term."""
    if isinstance(value, int):
        return 0
    return sum(
        1 + int(c.numerator).bit_length() // 256 for p in (value.numer, value.denom) for c in p.values()
    )


def _exact(value: Any) -> sympy.Expr:
    """An expression in which each float is the decimal that it prints as."""
    expression = sympy.sympify(int(value) if isinstance(value, bool | np.bool_) else value, strict=True)
    if expression.has(sympy.oo, -sympy.oo, sympy.zoo, sympy.nan):
        raise RhoError("model", f"a rate or reward must be finite, not {expression}")
    return expression.xreplace({x: sympy.Rational(repr(float(x))) for x in expression.atoms(sympy.Float)})
