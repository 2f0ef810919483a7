"""Answers queries on a chain to a relative tolerance, given masks and rewards over its states."""

import math
from collections.abc import Callable
from functools import cached_property, partial

import numpy as np
from numpy.typing import ArrayLike

from rhocalc.errors import RhoError
from rhocalc.exact.chain import NEGLIGIBLE, ROUNDOFF, Chain, Estimate, Mask, Progress, Vector, silent
from rhocalc.exact.solvers.absorption import settle
from rhocalc.exact.solvers.components import Components, components
from rhocalc.exact.solvers.transient import evolve

# A computation, given the relative error and the stray mass that it may leave.
Attempt = Callable[[float, float], Estimate]

_STRAY = 1e-14  # mass that a first attempt may misplace; a rare event gets a second, tighter attempt
_CANCELLED = 1e-9  # a sum that is surely below this fraction of its terms' sizes counts as 0


class UndefinedReward(RhoError):
    state = 0


class PathForms[T]:
    """Defines the binary path operators in terms of until. A subclass gives answers of type T."""

    chain: Chain

    def until(self, holding: ArrayLike, goal: ArrayLike, start: float = 0, end: float = math.inf) -> T:
        """P=? [ holding U[start,end] goal ]."""
        return self._until(self._mask(holding), self._mask(goal), start, end, negated=False)

    def weak_until(self, holding: ArrayLike, goal: ArrayLike, start: float, end: float) -> T:
        """P=? [ holding W[start,end] goal ], which also holds if neither ever changes."""
        holding, waiting = self._mask(holding), ~self._mask(goal)
        return self._until(holding & waiting, ~holding & waiting, start, end, negated=True)

    def release(self, releasing: ArrayLike, holding: ArrayLike, start: float, end: float) -> T:
        """P=? [ releasing R[start,end] holding ]."""
        return self._until(~self._mask(releasing), ~self._mask(holding), start, end, negated=True)

    def _until(self, holding: Mask, goal: Mask, start: float, end: float, negated: bool) -> T:
        raise NotImplementedError

    def _mask(self, values: ArrayLike) -> Mask:
        return np.ascontiguousarray(self._per_state(values), bool)

    def _per_state(self, values: ArrayLike) -> Vector:
        if np.shape(values) not in ((), (self.chain.states,)):
            raise RhoError("model", f"expected one value for each of {self.chain.states:,} states")
        return np.broadcast_to(values, self.chain.states)


class Solver(PathForms[float]):
    """Answers queries from one chain's start. Reuse it, since it caches the long-run distribution."""

    def __init__(self, chain: Chain, progress: Progress | None = None, tolerance: float = 1e-6) -> None:
        if not 0 < tolerance <= 1e-2:
            raise RhoError("model", f"the tolerance must be above 0 and at most 0.01, not {tolerance}")
        self.chain = chain
        self.progress = progress or silent
        self.tolerance = tolerance
        self._nowhere = np.zeros(chain.states, bool)
        self._start = chain.initial
        self._limit: tuple[float, Estimate] | None = None

    def _until(self, holding: Mask, goal: Mask, start: float, end: float, negated: bool) -> float:
        """With `negated`, the chance of failure is summed directly: one minus success would lose digits."""
        if not _time(start) <= end:
            raise RhoError("model", f"the interval [{start:g}, {end:g}] is empty")
        sources, early = self._start > 0, None
        if start > 0:
            early = self._components(sources, ~holding, holding)
            sources = early.reached & holding
            if not sources.any():
                return float(negated)
        parts = self._components(sources, goal | ~holding, goal)
        if not parts.reaches_goal.any() or (end == start and not goal[sources].any()):
            return float(negated)
        certain = parts.reaches_goal.all() if end == math.inf else goal[sources].all()
        if certain and (early is None or holding[early.reached].all()):
            return float(not negated)
        stopped = goal | ~parts.states(parts.reaches_goal)

        def attempt(relative: float, absolute: float) -> Estimate:
            first = Estimate(self._start, 0.0)
            if early is not None:
                relative /= 2
                first = self._evolve(early, ~holding, self._start, start, relative, absolute)
            middle = first.values * holding if early else first.values
            if end == math.inf:
                last = self._ending(parts, stopped, middle, relative)
            else:
                last = self._evolve(parts, stopped, middle, end - start, relative, absolute)
            ended = last.values if early is None else np.append(last.values, first.values[~holding].sum())
            return Estimate(ended, first.relative + last.relative, first.absolute + last.absolute)

        counted = goal if early is None else np.append(goal, False)  # the last is what failed before `start`
        return min(1.0, self._expectation(attempt, counted != negated))

    def always(self, holding: ArrayLike, end: float = math.inf) -> float:
        """P=? [ G<=end holding ], summed from the mass that survives, so that a small answer is accurate."""
        holding = self._mask(holding)
        if end == math.inf:
            parts = self._components(self._start > 0, ~holding, ~holding)
            return self.until(holding, parts.states(~parts.reaches_goal))
        return self.until(holding, holding, end, end)

    def next(self, goal: ArrayLike) -> float:
        """P=? [ X goal ]. A state with no transition is its own successor."""
        goal, chances = self._mask(goal), []
        for state in np.flatnonzero(self._start).tolist():
            row = self.chain.row(state) or {state: 1.0}
            hits = math.fsum([rate for target, rate in row.items() if goal[target]])
            chances.append(self._start[state] * hits / math.fsum(row.values()))
        return min(1.0, math.fsum(chances))

    def total(self, rewards: ArrayLike) -> float:
        """R=? [ C ], which is infinite if a closed class earns anything."""
        recurrent = self._parts.states(self._parts.closed)
        lasting = self._rewards(rewards, recurrent)
        return float(endless_total((lasting > 0).any(), (lasting < 0).any())) or self.reward_until(
            rewards, recurrent
        )

    def instantaneous(self, rewards: ArrayLike, time: float) -> float:
        """R=? [ I=time ]."""
        return self._mean(self._at(time, averaged=False), rewards, self._parts.reached)

    def cumulative(self, rewards: ArrayLike, time: float) -> float:
        """R=? [ C<=time ]."""
        attempt = self._at(time, averaged=True)
        return _finite(time * self._mean(attempt, rewards, self._parts.reached)) if time else 0.0

    def long_run(self, rewards: ArrayLike) -> float:
        """R=? [ S ], or S=? given a mask."""
        recurrent = self._parts.states(self._parts.closed)
        return self._mean(lambda relative, _: self._long_run(relative), rewards, recurrent)

    def reward_until(self, rewards: ArrayLike, goal: ArrayLike) -> float:
        """R=? [ F goal ], which is infinite unless the goal is reached almost surely."""
        goal = self._mask(goal)
        parts = self._components(self._start > 0, goal, goal)
        if not parts.reaches_goal.all():
            return math.inf
        gains = self._rewards(rewards, parts.reached & ~goal)
        if not gains.any():
            return 0.0
        return self._expectation(
            lambda relative, _: settle(self.chain, parts, goal, self._start, relative, self.progress), gains
        )

    def distribution(self, time: float) -> Vector:
        """The probability of each state at a time."""
        for absolute in (1e-30, NEGLIGIBLE):
            found = self._at(time, averaged=False)(self.tolerance / 2, absolute)
            least = found.values.min(where=self._parts.reached, initial=1)
            if found.absolute <= least * (self._within(found.relative) - found.relative):
                break
        return found.values.copy()

    def long_run_distribution(self) -> Vector:
        """The limit of `distribution`: each closed class weighted by the chance of reaching it."""
        limit = self._long_run(self.tolerance / 2)
        self._within(limit.relative)
        return limit.values.copy()

    @cached_property
    def _parts(self) -> Components:
        return self._components(self._start > 0, self._nowhere, self._nowhere)

    def _components(self, sources: Mask, stopped: Mask, goal: Mask) -> Components:
        return components(self.chain, sources, stopped, goal, self.progress)

    def _ending(self, parts: Components, stopped: Mask, start: Vector, relative: float) -> Estimate:
        limit_only = stopped is self._nowhere
        values, error, _ = settle(self.chain, parts, stopped, start, relative, self.progress, limit_only)
        return Estimate(np.where(stopped | parts.states(parts.closed), values, 0.0), error)

    def _long_run(self, relative: float) -> Estimate:
        if self._limit is None or min(self._limit[0], self._limit[1].relative) > relative:
            self._limit = relative, self._ending(self._parts, self._nowhere, self._start, relative)
        return self._limit[1]

    def _evolve(
        self,
        parts: Components,
        stopped: Mask,
        start: Vector,
        time: float,
        relative: float,
        absolute: float,
        averaged: bool = False,
    ) -> Estimate:
        def long_run() -> Estimate:
            if stopped is self._nowhere:
                return self._long_run(relative / 4)
            return self._ending(parts, stopped, start, relative / 4)

        return evolve(
            self.chain,
            parts.reached & ~stopped,
            start,
            time,
            averaged=averaged,
            absolute=absolute,
            long_run=long_run,
            progress=self.progress,
        )

    def _at(self, time: float, averaged: bool) -> Attempt:
        _time(time)
        return partial(self._evolve, self._parts, self._nowhere, self._start, time, averaged=averaged)

    def _mean(self, attempt: Attempt, rewards: ArrayLike, support: Mask) -> float:
        """The mean reward under a distribution that is zero outside `support`."""
        gains = self._rewards(rewards, support)
        low, high = gains.min(where=support, initial=np.inf), gains.max(where=support, initial=-np.inf)
        return float(low if low == high else min(high, max(low, self._expectation(attempt, gains))))

    def _expectation(self, attempt: Attempt, rewards: Vector | Mask) -> float:
        """The sum of values times rewards, computed again more tightly if it is small or cancels."""
        relative, absolute = self.tolerance / 2, _STRAY
        largest = float(np.abs(rewards).max())
        for _ in range(4):
            found = attempt(relative, absolute)
            with np.errstate(all="ignore"):
                terms = np.where(rewards != 0, found.values * rewards, 0.0)
                value, gross = float(terms.sum()), _finite(float(np.abs(terms).sum()))
            rounding, stray = (found.relative + 32 * ROUNDOFF) * gross, found.absolute * largest
            wanted = self.tolerance * abs(value)
            if rounding + stray <= wanted + 4 * NEGLIGIBLE * largest:
                return value
            if abs(value) <= rounding + stray <= _CANCELLED * gross / 2:
                return 0.0
            if abs(value) <= rounding and relative > _CANCELLED / 8:
                relative = _CANCELLED / 8
                absolute = max(NEGLIGIBLE, min(absolute, relative * gross / largest))
            elif stray > wanted / 4:
                absolute = max(NEGLIGIBLE, min(absolute / 100, wanted / largest / 8))
            elif found.relative <= relative and (tighter := wanted / gross / 2) > 100 * ROUNDOFF:
                relative = tighter
            else:
                break
        cause = "positive and negative rewards cancel" if gross > 2 * abs(value) else "rounding is too large"
        raise RhoError(
            "limit",
            f"cannot establish the answer to a relative {self.tolerance:g}, because {cause}: "
            f"it is within {rounding + stray:.1e} of {value:.9g}",
        )

    def _within(self, error: float) -> float:
        if error > self.tolerance:
            message = f"cannot establish the distribution to a relative {self.tolerance:g}, only {error:.1e}"
            raise RhoError("limit", message)
        return self.tolerance

    def _rewards(self, values: ArrayLike, counted: Mask) -> Vector:
        return earned(self._per_state(values), counted)


def earned(rewards: Vector, counted: Mask) -> Vector:
    """The rewards in the counted states, where they must be finite, and 0 elsewhere."""
    rewards = np.where(counted, rewards, 0.0)
    if not (finite := np.isfinite(rewards)).all():
        error = UndefinedReward("model", "a reward must be finite in every state that earns it")
        error.state = int(finite.argmin())
        raise error
    return rewards


def endless_total(gains: Mask | np.bool_, losses: Mask | np.bool_) -> Vector:
    """Infinity where rewards are gained for ever, its negative where they are lost, and 0 elsewhere."""
    if (gains & losses).any():
        message = "this total has no value: rewards of both signs are earned for ever; ask for C<=t, or for S"
        raise RhoError("model", message)
    return np.where(gains, math.inf, np.where(losses, -math.inf, 0.0))


def _time(time: float) -> float:
    if not 0 <= time < math.inf:
        raise RhoError("model", f"a time must be finite and not negative, not {time}")
    return float(time)


def _finite(value: float) -> float:
    if not math.isfinite(value):
        raise RhoError("limit", "the answer is finite, but too large for a 64-bit float")
    return value
