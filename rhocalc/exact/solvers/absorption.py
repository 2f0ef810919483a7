"""Where a chain ends up, and how long it spends on the way: one pass over its components.

A component that can be left gets one extra state, the *outside*, which receives the flow that leaves and
supplies the flow that enters. That makes it an irreducible chain, whose stationary distribution we find.
"""

from decimal import MAX_EMAX, MIN_EMIN, Context, Decimal, localcontext

import numpy as np

from rhocalc.errors import RhoError
from rhocalc.exact.chain import ROUNDOFF, SLICE, Chain, Estimate, Mask, Progress, Vector
from rhocalc.exact.solvers.components import SMALL, Components
from rhocalc.exact.solvers.elimination import OutOfRange, eliminate
from rhocalc.exact.solvers.lost_rates import require_known_exits
from rhocalc.exact.solvers.reduction import reduce_states
from rhocalc.exact.solvers.stationary import elimination_error, stationary
from rhocalc.native.kernel import Native, kernel
from rhocalc.native.struct import Bytes, Floats, Ints, Longs, Struct, struct

MAX_DECIMAL_OPERATIONS = 50_000_000
_TINY = 48  # a chain this small is solved in decimals, which is quicker than loading machine code
_DONE, _PAUSED, _LARGE, _TRAPPED = range(4)


@struct
class _Pass(Struct):
    states: int
    current: int
    solved: int  # whether Python has solved the current component
    starts: Longs
    targets: Ints
    rates: Floats
    stopped: Bytes
    of: Ints
    members: Ints
    bounds: Ints
    closed: Bytes
    destination: Ints  # the closed component to which all inflow goes directly, or -1
    position: Ints
    values: Floats  # the flow into a state, until its component is solved
    front: Floats
    weights: Floats
    part_starts: Longs
    part_targets: Ints
    part_rates: Floats


@kernel
def _solve_small(s: _Pass, first: int, count: int) -> bool:
    closed = s.closed[s.current]
    size = count if closed else count + 1
    for n in range(size * size):
        s.front[n] = 0.0
    entering = 0.0
    for n in range(count):
        s.position[s.members[first + n]] = n
        entering += s.values[s.members[first + n]]
    for n in range(count):
        state = s.members[first + n]
        for edge in range(s.starts[state], s.starts[state + 1]):
            target = s.targets[edge]
            s.front[n * size + (s.position[target] if s.of[target] == s.current else count)] += s.rates[edge]
        if not closed:
            s.front[count * size + n] = s.values[state]
    if eliminate(s.front, size, 0, size - 1) < size - 1:
        return False
    total = s.weights[size - 1] = 1.0
    for k in range(size - 2, -1, -1):
        weight = 0.0
        for i in range(k + 1, size):
            weight += s.weights[i] * s.front[i * size + k]
        s.weights[k] = weight / s.front[k * size + k]
        total += s.weights[k]
    if not total < 1e280:
        return False
    for n in range(count):
        s.values[s.members[first + n]] = s.weights[n] / total * entering if closed else s.weights[n]
    return True


def _advance(s: _Pass) -> int:
    work = 0
    while s.current >= 0:
        first, end = s.bounds[s.current], s.bounds[s.current + 1]
        if work > SLICE:
            return _PAUSED
        destination = s.destination[s.current]
        if destination >= 0 and destination != s.current:
            for at in range(first, end):
                s.values[s.members[s.bounds[destination]]] += s.values[s.members[at]]
            work += end - first
        elif not s.stopped[s.members[first]]:
            work += 20 * (end - first) ** 2
            if not s.solved and end - first > SMALL:
                return _LARGE
            if not s.solved and not _solve_small(s, first, end - first):
                return _TRAPPED
            for at in range(first, first if s.closed[s.current] else end):
                state = s.members[at]
                for edge in range(s.starts[state], s.starts[state + 1]):
                    if s.of[s.targets[edge]] != s.current:
                        s.values[s.targets[edge]] += s.values[state] * s.rates[edge]
        s.solved = 0
        s.current -= 1
    return _DONE


def _extract(s: _Pass) -> int:
    """Copy the current component's rows, sending each transition that leaves it to the outside state."""
    first = s.bounds[s.current]
    count = s.bounds[s.current + 1] - first
    for n in range(count):
        s.position[s.members[first + n]] = n
    written = 0
    for n in range(count):
        state = s.members[first + n]
        leaving = 0.0
        for edge in range(s.starts[state], s.starts[state + 1]):
            if s.of[s.targets[edge]] == s.current:
                s.part_targets[written], s.part_rates[written] = s.position[s.targets[edge]], s.rates[edge]
                written += 1
            else:
                leaving += s.rates[edge]
        if leaving:
            s.part_targets[written], s.part_rates[written] = count, leaving
            written += 1
        s.part_starts[n + 1] = written
    return written


_ADVANCE = Native(_advance, "the pass over components")
_EXTRACT = Native(_extract, "the copying of a component")


def _component(s: _Pass, members: Ints, entering: Vector) -> Chain:
    """The current component as an irreducible chain, with an outside state if it can be left."""
    entries = np.flatnonzero(entering)
    room = int((s.starts[members + 1] - s.starts[members]).sum()) + len(entries)
    starts = s.part_starts = np.zeros(len(members) + 2, np.int64)
    targets = s.part_targets = np.empty(room, np.int32)
    rates = s.part_rates = np.empty(room)
    written = _EXTRACT(s)
    if s.closed[s.current]:
        return Chain(starts[:-1], targets[:written], rates[:written])
    end = starts[-1] = written + len(entries)
    targets[written:end], rates[written:end] = entries, entering[entries]
    return Chain(starts, targets[:end], rates[:end])


def _solve_large(s: _Pass, tolerance: float, progress: Progress) -> float:
    members = s.members[s.bounds[s.current] : s.bounds[s.current + 1]]
    members.sort()
    if not (entering := s.values[members].sum()):
        return 0.0
    weights, error, _ = stationary(_component(s, members, s.values[members] / entering), tolerance, progress)
    unit = weights.sum() if s.closed[s.current] else weights[-1]
    if not unit > 1e-200 * weights.max():
        raise OutOfRange
    s.values[members] = weights[: len(members)] / unit * entering
    return error


def _in_floats(
    chain: Chain,
    parts: Components,
    stopped: Mask,
    start: Vector,
    tolerance: float,
    progress: Progress,
    limit_only: bool,
) -> Estimate:
    if parts.bounds[1] == chain.states > SMALL:
        weights, error, _ = stationary(chain, tolerance / 2, progress)
        return Estimate(weights / weights.sum() * start.sum(), 2 * error)
    count = len(parts.closed)
    s = _Pass(
        **chain.arrays(),
        current=count - 1,
        stopped=stopped.view(np.uint8),
        of=parts.of,
        members=parts.members,
        bounds=parts.bounds,
        closed=parts.closed.view(np.uint8),
        destination=parts.destination if limit_only else np.full(count, -1, np.int32),
        position=np.zeros(chain.states, np.int32),
        values=start.copy(),
        front=np.empty((SMALL + 1) ** 2),
        weights=np.empty(SMALL + 1),
    )
    worst = 0.0
    while (status := _ADVANCE(s)) != _DONE:
        if status != _PAUSED:
            # Errors add up along a path of components, and normalising doubles each error.
            worst = max(worst, _solve_large(s, tolerance / (2 * max(1, parts.depth)), progress))
            s.solved = 1
        progress("solving components", 1 - s.current / count)
    return Estimate(s.values, 2 * parts.depth * worst + elimination_error(chain.states))


def _in_decimals(chain: Chain, moving: Mask, start: Vector, progress: Progress) -> Estimate:
    refusal = RhoError(
        "limit",
        "cannot establish the answer: its parts differ by more than the range of 64-bit floats, "
        "and the chain is too large to solve in wider numbers",
    )
    if 10 * chain.transitions > MAX_DECIMAL_OPERATIONS:
        raise refusal
    spent = 0

    def spend(left: object, right: object) -> None:
        nonlocal spent
        spent += 1
        if spent % 100_000 == 0:
            progress("eliminating states in wide numbers", spent / MAX_DECIMAL_OPERATIONS)
            if spent >= MAX_DECIMAL_OPERATIONS:
                raise refusal

    with localcontext(Context(prec=34, Emin=MIN_EMIN, Emax=MAX_EMAX)):
        rows = [
            {target: +Decimal(rate) for target, rate in chain.row(state).items()} if moves else {}
            for state, moves in enumerate(moving)
        ]
        times, shares = reduce_states(rows, {int(n): Decimal(start[n]) for n in np.flatnonzero(start)}, spend)
    values = np.zeros(chain.states)
    for state, value in (times | shares).items():
        values[state] = float(value)
    return Estimate(values, 4 * ROUNDOFF)


def settle(
    chain: Chain,
    parts: Components,
    stopped: Mask,
    start: Vector,
    tolerance: float,
    progress: Progress,
    limit_only: bool = False,
) -> Estimate:
    """The long-run probability of each recurrent or stopped state, and the expected time in each other.

    `stopped` holds the states that were stopped in `parts`, and may add whole components. With `limit_only`,
    only the values of closed components are right: a component that can end in just one of them is skipped.
    """
    require_known_exits(chain, parts.reached, stopped, progress)
    if chain.states > _TINY:
        try:
            return _in_floats(chain, parts, stopped, start, tolerance, progress, limit_only)
        except OutOfRange:
            pass
    moving = parts.reached & ~stopped
    return _in_decimals(chain, moving, start, progress)
