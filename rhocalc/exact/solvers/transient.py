"""The distribution at a time, or averaged up to it, by uniformisation or by squaring.

Both methods sum only non-negative terms, so even tiny probabilities have small relative errors.
"""

import math
from collections.abc import Callable

import numpy as np

from rhocalc.errors import RhoError
from rhocalc.exact.chain import NEGLIGIBLE, ROUNDOFF, SLICE, Chain, Estimate, Mask, Progress, Vector
from rhocalc.native.kernel import Native
from rhocalc.native.struct import Bytes, Floats, Ints, Longs, Struct, struct

MAX_DENSE = 5000  # the most states for which squaring is used
MAX_STEPS = 50_000_000  # of uniformisation; with more, rounding could exceed the tolerance
MAX_WORK = 2e11  # states and transitions visited by uniformisation
_SETTLING = 2000  # with more steps than this ahead, it pays to ask whether the chain has settled


@struct
class _Walk(Struct):
    states: int
    steps: int
    extent: int  # the states from this number on have no mass yet
    tick: float  # the mean time between jumps
    starts: Longs
    targets: Ints
    rates: Floats
    moving: Bytes
    staying: Floats
    weights: Floats
    now: Floats
    later: Floats
    total: Floats


def _walk(s: _Walk) -> int:
    now, later, extent, tick = s.now, s.later, s.extent, s.tick
    for step in range(s.steps):
        weight = s.weights[step]
        for state in range(extent):
            mass = now[state]
            now[state] = 0.0
            if mass > 1e-300:
                s.total[state] += weight * mass
                later[state] += mass * s.staying[state]
                if s.moving[state]:
                    mass *= tick
                    for edge in range(s.starts[state], s.starts[state + 1]):
                        later[s.targets[edge]] += mass * s.rates[edge]
                        extent = max(extent, s.targets[edge] + 1)
        now, later = later, now
    s.extent = extent
    return 0


_WALK = Native(_walk, "uniformisation")


class _Jumps:
    """The weight of each number of jumps: Poisson at the end of an interval, or averaged over it."""

    def __init__(self, mean: float, averaged: bool) -> None:
        reach = 38 * math.sqrt(mean) + 200  # beyond this the weights underflow
        self.first, self.end = max(0, int(mean - reach)), int(mean + reach)
        self.early = 1 / mean if averaged and self.first else 0.0
        self.weights = self.tails = np.zeros(0)
        if self.first > MAX_STEPS:
            return
        mode = int(mean)
        below = np.cumprod(np.arange(mode, self.first, -1) / mean)[::-1]
        weights = np.concatenate([below, [1.0], np.cumprod(mean / np.arange(mode + 1, self.end))])
        weights /= weights.sum()
        if averaged:
            weights = (weights / np.arange(self.first + 1, self.end + 1))[::-1].cumsum()[::-1]
        self.weights, self.tails = weights, weights[::-1].cumsum()[::-1]

    def between(self, first: int, end: int) -> Vector:
        weights = np.zeros(end - first)
        early = max(0, self.first - first)
        weights[:early] = self.early
        known = self.weights[max(0, first - self.first) : max(0, end - self.first)]
        weights[early : early + len(known)] = known
        return weights

    def tail(self, jumps: int) -> float:
        """The weight of this many jumps or more."""
        if jumps < self.first:
            return 1 - jumps * self.early
        return float(self.tails[jumps - self.first]) if jumps < self.end else 0.0

    def needed(self, absolute: float) -> int:
        return self.first + int(np.count_nonzero(self.tails > absolute))


def evolve(
    chain: Chain,
    moving: Mask,
    start: Vector,
    time: float,
    *,
    averaged: bool,
    absolute: float,
    long_run: Callable[[], Estimate],
    progress: Progress,
    backward: bool = False,
) -> Estimate:
    """The distribution at a time, or its mean until then, if only the moving states can be left.

    With `backward`, `start` holds a value for each state, and the result is the mean of that value from each
    state. Its absolute error then bounds each entry, for values of up to 1.
    """
    rate = 1.02 * float(chain.exits.max(where=moving, initial=0))  # the excess keeps the jumps aperiodic
    if rate * time == 0:
        return Estimate(start, 0.0)
    if rate * time > 1e100:
        raise RhoError("limit", "rate times time is past 1e100; ask for the long run instead")
    jumps = _Jumps(rate * time, averaged)
    steps, size = jumps.needed(absolute), chain.states + chain.transitions
    allowed = min(MAX_STEPS, MAX_WORK / size)
    squaring = chain.states**3 * (math.log2(jumps.end) + 20) / 15  # in the time of visits to a transition
    if chain.states <= MAX_DENSE:
        # A chain that settles early spares us the squaring. The constant is the cost of loading a kernel.
        allowed = min(allowed, (squaring - 2e7) / size)
    if allowed > 0:
        walked = Chain.of(chain.stopping(moving).matrix().T) if backward else chain
        walk = _Walk(
            **walked.arrays(),
            extent=chain.states - int((start[::-1] > 0).argmax()),
            tick=1 / rate,
            moving=(moving | backward).view(np.uint8),
            staying=np.where(moving, (rate - chain.exits) / rate, 1.0),
            now=start.copy(),
            later=np.zeros(chain.states),
            total=np.zeros(chain.states),
        )
        if found := _uniformise(walk, jumps, steps, allowed, absolute, long_run, backward, progress):
            return found
    if chain.states <= MAX_DENSE:
        return _square(chain, moving, start, rate, time, averaged, backward, progress)
    raise RhoError(
        "limit",
        f"cannot establish the answer: time {time:g} is {steps:.3g} steps at the fastest rate, the chain has "
        f"not provably settled after {allowed:.3g}, and it has over {MAX_DENSE:,} states; "
        "try a shorter time, closer rates or a long-run query",
    )


def _uniformise(
    walk: _Walk,
    jumps: _Jumps,
    steps: int,
    allowed: float,
    absolute: float,
    long_run: Callable[[], Estimate],
    backward: bool,
    progress: Progress,
) -> Estimate | None:
    batch = 2 * max(1, min(SLICE // (walk.states + len(walk.rates)), 100_000) // 2)  # even: buffers swap back
    done, check = 0, _SETTLING // 4
    limit: Estimate | None = None
    while done < steps:
        if done > allowed:
            return None
        if done >= check and steps - done > max(_SETTLING, done):
            check = done + done // 4
            try:
                limit = limit or long_run()
            except RhoError:
                check = steps
            if limit and (found := _settled(walk, jumps.tail(done), limit, absolute, done, backward)):
                return found
        walk.steps = min(batch, (steps - done + 1) // 2 * 2)
        walk.weights = jumps.between(done, done + walk.steps)
        _WALK(walk)
        done += walk.steps
        progress("stepping through time", min(1.0, done / min(steps, allowed)))
    return Estimate(walk.total, _rounding(done), jumps.tail(done))


def _rounding(steps: int) -> float:
    return 16 * ROUNDOFF * (steps + 64)


def _settled(
    walk: _Walk, remaining: float, limit: Estimate, absolute: float, done: int, backward: bool
) -> Estimate | None:
    """The answer, if the walk is already close enough to the long-run distribution to skip its other steps.

    A distribution that is within some factor of the long-run one stays within it, and the mass outside that
    band never grows.
    """
    band = 1.5 * limit.relative + _rounding(done) + 1e-9
    outside = np.maximum(np.abs(walk.now - limit.values) - band * limit.values, 0)
    stray = float(outside.max() if backward else outside.sum())
    if stray > max(absolute, NEGLIGIBLE):
        return None
    return Estimate(walk.total + remaining * limit.values, band + 2 * limit.relative + _rounding(done), stray)


def _square(
    chain: Chain,
    moving: Mask,
    start: Vector,
    rate: float,
    time: float,
    averaged: bool,
    backward: bool,
    progress: Progress,
) -> Estimate:
    """Uniformise over a short slice of the time, then square that matrix until it covers all of it."""
    n = chain.states
    jump = np.zeros((n, n))
    jump[np.repeat(np.arange(n), np.diff(chain.starts)), chain.targets] = chain.rates / rate
    jump[~moving] = 0.0
    np.fill_diagonal(jump, np.where(moving, (rate - chain.exits) / rate, 1.0))
    jump = jump.T if backward else jump
    # Even the longest path that counts has 1/16 of a jump in each sliver, so cutting the series short
    # loses only a tiny fraction of any entry.
    doublings = math.ceil(math.log2(16 * (2 * rate * time + 2000)))
    terms = next(m for m in range(1, 200) if 16**m * math.factorial(m) * ROUNDOFF > 2**doublings)
    sliver = rate * time / 2**doublings
    step, mean, power = np.eye(n), start.copy(), np.eye(n)
    for k in range(1, terms):
        power = power @ jump * (sliver / k)
        step += power
        progress("squaring", k / (terms + doublings))
    visit = start
    for weight in (shares := _Jumps(sliver, True).weights[:terms])[1:]:
        visit = visit @ jump
        mean += weight / shares[0] * visit
    mean *= shares[0]
    for k in range(doublings):
        step /= step.sum(axis=int(not backward), keepdims=True)  # or else its rounding would double each time
        mean = (mean + mean @ step) / 2
        step = step @ step
        progress("squaring", (terms + k) / (terms + doublings))
    return Estimate(mean if averaged else start @ step, _rounding(doublings * (n + 64)))
