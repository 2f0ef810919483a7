"""Bounds on the answer to a query from every state at once, which a nested condition needs.

Probabilities of exactly 0 and 1 come from the graph. The other values are solved backwards, by running the
forward solvers on the chain with time reversed.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
lazy from scipy import sparse

from rhocalc.errors import RhoError
from rhocalc.exact.chain import NEGLIGIBLE, ROUNDOFF, Chain, Estimate, Mask, Progress, Vector
from rhocalc.exact.solvers.absorption import settle
from rhocalc.exact.solvers.components import components
from rhocalc.exact.solvers.solver import PathForms, earned, endless_total
from rhocalc.exact.solvers.transient import evolve

_TOLERANCE = 1e-8
_ABSOLUTE = 1e-200  # below this, errors are absolute
_TAIL = 1e-30  # the probability of the numbers of jumps that uniformisation leaves out
_ABOVE_ZERO, _BELOW_ONE = math.ulp(0.0), 1 - ROUNDOFF


class Interval(NamedTuple):
    low: Vector
    high: Vector

    @classmethod
    def around(cls, values: Vector, relative: float, absolute: float = 0.0) -> Interval:
        """An interval around non-negative values, from their relative and absolute errors."""
        return cls(values * max(0.0, 1 - relative), values * (1 + relative) + absolute)

    def mean(self, distribution: Vector) -> Interval:
        """The mean under a distribution, as an interval with one entry."""
        possible = distribution > 0

        def below(values: Vector) -> Vector:
            least, terms = values.min(), values * distribution[possible]
            if least == values.max() or not np.isfinite(terms).all():
                return np.array([least if least == values.max() else terms.sum()])
            return np.array(
                [max(terms.sum() - 64 * ROUNDOFF * abs(terms).sum(), np.nextafter(least, np.inf))]
            )

        return Interval(below(self.low[possible]), -below(-self.high[possible]))


class PerStateSolver(PathForms[Interval]):
    """Has the same methods as `Solver`, but each returns an interval for every state."""

    def __init__(self, chain: Chain, progress: Progress) -> None:
        self.chain = chain
        self.progress = progress
        self._everywhere = np.ones(chain.states, bool)

    def _until(self, holding: Mask, goal: Mask, start: float, end: float, negated: bool) -> Interval:
        never = ~goal if end == start else ~self._reaches(goal, through=holding)
        surely = ~self._reaches(never, through=~goal) if end == math.inf else goal
        zero, one = (surely, never) if negated else (never, surely)
        if end == math.inf:
            found = self._gathered(~zero & ~one, self._flow(one.astype(float)))
        else:
            found = self._later((goal != negated).astype(float), ~zero & ~one, end - start)
        found = _probability(found, zero, one)
        if start == 0:
            return found
        low, high = (self._later(np.where(holding, side, float(negated)), holding, start) for side in found)
        zero, one = (zero & holding, one | ~holding) if negated else (zero | ~holding, one & holding)
        return _probability(
            Interval(low.low, high.high), ~self._reaches(~zero, holding), ~self._reaches(~one, holding)
        )

    def always(self, holding: Vector, end: float) -> Interval:
        return self._until(self._everywhere, holding == 0, 0, end, negated=True)

    def next(self, goal: Vector) -> Interval:
        moves, hits, misses = self.chain.exits > 0, self._flow(goal), self._flow(1 - goal)
        chance = np.divide(hits, hits + misses, out=np.zeros(len(hits)), where=moves)
        zero, one = np.where(moves, hits == 0, goal == 0), np.where(moves, misses == 0, goal == 1)
        return _probability(Interval.around(chance, self._rounding), zero, one)

    def share(self, condition: Vector) -> Interval:
        """S [ condition ]."""
        recurrent = self._recurrent()
        zero, one = (~self._reaches(recurrent & (condition == truth)) for truth in (1, 0))
        return _probability(self.long_run(condition), zero, one)

    def long_run(self, rewards: Vector) -> Interval:
        chain, recurrent, nowhere = self.chain, self._recurrent(), ~self._everywhere
        parts = components(chain, recurrent, nowhere, nowhere, self.progress)
        shares = settle(chain, parts, nowhere, recurrent.astype(float), _TOLERANCE, self.progress)
        classes, weights = parts.of[recurrent], shares.values[recurrent]

        def of_gains(gains: Vector) -> Interval:
            means = np.zeros(chain.states)
            means[recurrent] = (
                np.bincount(classes, weights * gains[recurrent]) / np.bincount(classes, weights)
            )[classes]
            low, high = self._gathered(~recurrent, self._flow(means))
            error = 2 * shares.relative + ROUNDOFF * len(classes)
            found = Interval((low + means) * (1 - error), (high + means) * (1 + error) + NEGLIGIBLE)
            return _positive(found, self._reaches(gains > 0))

        return _signed(of_gains, earned(rewards, recurrent))

    def instantaneous(self, rewards: Vector, time: float) -> Interval:
        moving = self.chain.exits > 0
        return _signed(lambda gains: self._later(gains, moving, time), earned(rewards, self._everywhere))

    def cumulative(self, rewards: Vector, time: float) -> Interval:
        moving, rewards = self.chain.exits > 0, earned(rewards, self._everywhere)
        low, high = _signed(lambda gains: self._later(gains, moving, time, averaged=True), rewards)
        return Interval(low * time, high * time)

    def reward_until(self, rewards: Vector, goal: Vector) -> Interval:
        endless = self._reaches(~self._reaches(goal == 1), through=goal == 0)
        moving = ~endless & (goal == 0)
        found = _signed(lambda gains: self._gathered(moving, gains), earned(rewards, moving))
        return Interval(*(np.where(endless, math.inf, side) for side in found))

    def total(self, rewards: Vector) -> Interval:
        recurrent, rewards = self._recurrent(), earned(rewards, self._everywhere)
        endless = endless_total(
            self._reaches(recurrent & (rewards > 0)), self._reaches(recurrent & (rewards < 0))
        )
        found = _signed(lambda gains: self._gathered(~recurrent, gains), rewards)
        return Interval(*(side + endless for side in found))

    @property
    def _rounding(self) -> float:
        """The relative rounding error of a sum over the transitions of one state."""
        return 4 * ROUNDOFF * (int(np.diff(self.chain.starts).max()) + 2)

    def _flow(self, values: Vector) -> Vector:
        """For each state, the sum over its transitions of the rate times the target's value."""
        chain = self.chain
        return np.bincount(chain.sources(), chain.rates * values[chain.targets], chain.states).astype(float)

    def _reaches(self, goal: Mask, through: Mask | None = None) -> Mask:
        stopped = goal if through is None else goal | ~through
        parts = components(self.chain, self._everywhere, stopped, goal, self.progress)
        return parts.states(parts.reaches_goal)

    def _recurrent(self) -> Mask:
        parts = components(self.chain, self._everywhere, ~self._everywhere, ~self._everywhere, self.progress)
        return parts.states(parts.closed)

    def _later(self, values: Vector, moving: Mask, time: float, averaged: bool = False) -> Interval:
        """The mean value at a time, or up to it, if only the moving states can be left."""
        if time == 0:
            return Interval(values, values)

        def limit() -> Estimate:
            low, high = PerStateSolver(self.chain.stopping(moving), self.progress).long_run(values)
            counted = high > _ABSOLUTE
            return Estimate(low, float((1 - low[counted] / high[counted]).max(initial=0)))

        found = evolve(
            self.chain,
            moving,
            values,
            time,
            averaged=averaged,
            absolute=_TAIL,
            long_run=limit,
            progress=self.progress,
            backward=True,
        )
        wide = Interval.around(
            found.values, found.relative, (found.absolute + _ABSOLUTE) * max(1, values.max())
        )
        exact = Interval(*(np.where(moving, side.clip(values.min(), values.max()), values) for side in wide))
        return _positive(exact, self._reaches(values > 0, moving))

    def _gathered(self, moving: Mask, gains: Vector) -> Interval:
        """From each state, the expected integral of the gains until the moving states are left.

        No gain may be negative, and the moving states must be left with probability 1. Let y be the time
        spent in each state when every state starts with mass 1. The reversed chain goes from j to i at rate
        y[i] q[i, j] / y[j]. Started from y times the gains, it spends y times the answer in each state.
        """
        answer, relative = np.zeros(self.chain.states), 0.0
        if gains[moving].any():
            states = np.flatnonzero(moving)[::-1]  # so that the reversed chain also moves to higher numbers
            forward = self._times(self.chain, moving, moving.astype(float))
            y = forward.values[states]
            backward = _reversed(self.chain.matrix()[states][:, states], y)

            def solved(supply: Vector) -> Estimate:
                inside = np.arange(backward.states) < len(states)
                found = self._times(backward, inside, np.append(y * supply, 0.0))
                return Estimate(found.values[:-1] / y, found.relative)

            x, relative, _ = solved(gains[states])
            # An error in y changes the reversed chain's rates, and at worst each state passes that on.
            passed_on = 4 * len(states) * (forward.relative + self._rounding)
            if passed_on > _TOLERANCE:
                exits = self.chain.exits[states]
                shift = solved((abs(backward.exits[:-1] - exits) + self._rounding * exits) * x).values
                measured = float((shift / (x + NEGLIGIBLE)).max())
                passed_on = min(passed_on, 2 * measured if measured < 0.4 else math.inf)
            if not (passed_on < 0.5 and np.isfinite(x).all()):
                raise _too_stiff()
            answer[states], relative = x, relative + 2 * passed_on + self._rounding
        return _positive(
            Interval.around(answer, relative, NEGLIGIBLE), self._reaches(moving & (gains > 0), moving)
        )

    def _times(self, chain: Chain, moving: Mask, start: Vector) -> Estimate:
        parts = components(chain, start > 0, ~moving, ~moving, self.progress)
        return settle(chain, parts, ~moving, start, _TOLERANCE, self.progress)


def _reversed(rates: Any, times: Vector) -> Chain:
    """The chain with time reversed, with one extra absorbing state at the end of the numbering."""
    edges, size = rates.tocoo(), len(times)
    with np.errstate(all="ignore"):
        flipped = np.append(edges.data * (times[edges.row] / times[edges.col]), 1 / times)
    if not np.isfinite(np.append(flipped, times)).all():
        raise _too_stiff()
    ends = np.append(edges.col, np.arange(size)), np.append(edges.row, np.full(size, size))
    return Chain.of(sparse.coo_array((flipped, ends), shape=(size + 1, size + 1)))


def _too_stiff() -> RhoError:
    return RhoError("limit", "cannot bound this value from every state: the chain's rates are too far apart")


def _signed(of_gains: Callable[[Vector], Interval], rewards: Vector) -> Interval:
    gains = of_gains(np.maximum(rewards, 0))
    if not (rewards < 0).any():
        return gains
    losses = of_gains(np.maximum(-rewards, 0))
    return Interval(gains.low - losses.high, gains.high - losses.low)


def _positive(found: Interval, positive: Mask) -> Interval:
    """Narrow an interval, given that the value is above 0 in the `positive` states and 0 elsewhere."""
    return Interval(*(np.where(positive, np.maximum(side, _ABOVE_ZERO), 0.0) for side in found))


def _probability(found: Interval, zero: Mask, one: Mask) -> Interval:
    return Interval(*(np.where(zero | one, one * 1.0, side.clip(_ABOVE_ZERO, _BELOW_ONE)) for side in found))
