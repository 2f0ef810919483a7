"""The kernel of quantum-jump trajectories.

The wave function is held only on the coherent blocks where it is non-zero. Between jumps it follows
ψ′ = Gψ, by a Taylor polynomial over each short step, and it jumps when ‖ψ‖² falls to a uniform draw.
Complex arrays are interleaved: the real part at 2n and the imaginary part at 2n + 1.
"""

import math

from rhocalc.native.kernel import inline, kernel
from rhocalc.native.random import seed, uniform
from rhocalc.native.struct import Bytes, Floats, Longs, Struct, Words, struct

FINISHED, PAUSED, STALLED = 0, 1, 2
TERMS = 18  # enough for a step with ‖hG‖ ≤ 1
_WORK = 1_000_000  # units of work between returns to Python


@struct
class Walker(Struct):
    # The model. Each `_start` array says where the items of a state, or of a block, begin.
    drift_start: Longs
    drift_column: Longs
    drift: Floats
    speed: Floats  # each state's row sum of |G|
    block: Longs
    block_start: Longs
    members: Longs
    jump_start: Longs
    operator: Longs
    target: Longs
    outcome: Longs
    amplitude: Floats
    watched: Bytes
    value_start: Longs
    value_column: Longs
    value: Floats
    # The batch of runs.
    key: Words
    times: Floats
    points: int
    observables: int
    first_run: int
    last_run: int
    mean: Floats
    squares: Floats  # summed squared deviations from the mean
    first_time: Floats
    first_operator: Longs
    jumps: int
    # The current run.
    run: int
    random: Words
    now: float
    point: int
    threshold: float
    quiet: int  # steps since the last jump
    size: int  # 0 between runs
    active: Longs  # the states that ψ is held on
    position: Longs  # of each active state among them
    psi: Floats
    # Scratch. `landing` and `arriving` are left zero.
    order: int
    terms: Floats
    sample: Floats
    landing: Floats  # by state
    landed: Longs
    arriving: Floats  # by outcome
    cumulative: Floats
    candidate: Longs


@inline
def _get(values: Floats, n: int) -> complex:
    return complex(values[2 * n], values[2 * n + 1])


@inline
def _put(values: Floats, n: int, z: complex) -> None:
    values[2 * n] = z.real
    values[2 * n + 1] = z.imag


@inline
def _square(z: complex) -> float:
    return z.real * z.real + z.imag * z.imag


def walk(w: Walker) -> int:
    """Continue the batch of runs, and return to Python after a fraction of a second at most."""
    work = 0
    while w.run < w.last_run:
        if w.size == 0:
            seed(w.random, w.key, w.run)
            w.now = 0.0
            w.point = 0
            w.landed[0] = 0
            w.landing[0] = 1.0
            _land(w, 1)
            w.threshold = 1.0 - uniform(w.random)
            w.quiet = 0
        point = w.point
        if w.size == 1:
            _wait(w)
        elif not _step(w):
            return STALLED
        work += 4 * w.size + (w.point - point) * (w.size + w.observables)
        if w.point == w.points:
            w.run += 1
            w.size = 0
        if work > _WORK:
            return PAUSED
    return FINISHED


@kernel
def _wait(w: Walker) -> None:
    """Wait for the next jump when ψ is one basis state. The wait is then exponential."""
    state = w.active[0]
    rate = -2.0 * w.drift[2 * w.drift_start[state]] if w.speed[state] > 0 else 0.0
    w.now += math.log(_square(_get(w.psi, 0)) / w.threshold) / rate if rate > 0 else math.inf
    while w.point < w.points and w.times[w.point] <= w.now:
        _record(w)
    if w.point < w.points:
        _jump(w)


@kernel
def _step(w: Walker) -> bool:
    """Advance to the next jump or by one step. False if the rest of the run would take for ever."""
    speed = 1e-300
    for n in range(w.size):
        speed = max(speed, w.speed[w.active[n]])
    left = w.times[w.points - 1] - w.now
    w.quiet += 1
    if w.quiet > 1_000_000 and left * speed > 1e9:
        return False
    step = min(1.0 / speed, left)
    _expand(w, step)
    norm = _evaluate(w, 1.0)
    jumps = norm < w.threshold
    fraction = _crossing(w, norm) if jumps else 1.0
    end = w.times[w.points - 1] if fraction * step == left else w.now + fraction * step
    if w.times[w.point] <= end:
        while w.point < w.points and w.times[w.point] <= end:
            _evaluate(w, (w.times[w.point] - w.now) / step if step > 0 else 0.0)
            _record(w)
        _evaluate(w, fraction)
    w.now = end
    if jumps:
        _jump(w)
    elif w.quiet % 64 == 0:
        _prune(w, norm)
    return True


@kernel
def _expand(w: Walker, step: float) -> None:
    """The terms (step·G)ᵏψ / k!, until they no longer matter."""
    size = w.size
    for n in range(2 * size):
        w.terms[n] = w.psi[n]
    for order in range(1, TERMS):
        scale, total = step / order, 0.0
        for n in range(size):
            state, z = w.active[n], 0j
            for e in range(w.drift_start[state], w.drift_start[state + 1]):
                z += _get(w.drift, e) * _get(w.terms, (order - 1) * size + w.position[w.drift_column[e]])
            _put(w.terms, order * size + n, z * scale)
            total += _square(z * scale)
        w.order = order
        if total < 1e-26 * w.threshold:
            break


@kernel
def _evaluate(w: Walker, fraction: float) -> float:
    """Set ψ to its value at this fraction of the step, and give ‖ψ‖²."""
    norm = 0.0
    for n in range(2 * w.size):
        part = 0.0
        for order in range(w.order, -1, -1):
            part = part * fraction + w.terms[2 * order * w.size + n]
        w.psi[n] = part
        norm += part * part
    return norm


@kernel
def _crossing(w: Walker, final: float) -> float:
    """Move ψ to where ‖ψ‖² meets the threshold, by the Illinois method on its nearly straight logarithm."""
    a, b = 0.0, 1.0
    at_a, at_b = math.log(_evaluate(w, 0.0) / w.threshold), math.log(final / w.threshold)
    if at_a <= 0:
        return 0.0
    for _ in range(100):
        guess = (a * at_b - b * at_a) / (at_b - at_a)
        gap = math.log(_evaluate(w, guess) / w.threshold)
        if gap * at_b < 0:
            a, at_a = b, at_b
        else:
            at_a /= 2
        b, at_b = guess, gap
        if abs(gap) < 1e-12:
            break
    return b


@kernel
def _jump(w: Walker) -> None:
    """Draw an operator L in proportion to ‖Lψ‖², and apply it."""
    count = 0
    for n in range(w.size):
        for e in range(w.jump_start[w.active[n]], w.jump_start[w.active[n] + 1]):
            _put(
                w.arriving,
                w.outcome[e],
                _get(w.arriving, w.outcome[e]) + _get(w.amplitude, e) * _get(w.psi, n),
            )
            w.candidate[count] = e
            count += 1
    total = 0.0
    for c in range(count):
        total += _square(_get(w.arriving, w.outcome[w.candidate[c]]))
        _put(w.arriving, w.outcome[w.candidate[c]], 0j)
        w.cumulative[c] = total
    if total == 0:  # only rounding lowered the norm
        w.threshold *= 1.0 - uniform(w.random)
        return
    drawn, chosen = uniform(w.random) * total, 0
    while chosen < count - 1 and w.cumulative[chosen] <= drawn:
        chosen += 1
    operator = w.operator[w.candidate[chosen]]
    count = 0
    for n in range(w.size):
        for e in range(w.jump_start[w.active[n]], w.jump_start[w.active[n] + 1]):
            if w.operator[e] == operator:
                _put(
                    w.landing,
                    w.target[e],
                    _get(w.landing, w.target[e]) + _get(w.amplitude, e) * _get(w.psi, n),
                )
                w.landed[count] = w.target[e]
                count += 1
    _land(w, count)
    w.threshold = 1.0 - uniform(w.random)
    w.quiet = 0
    w.jumps += 1
    if w.watched[operator] and w.first_operator[w.run] < 0:
        w.first_time[w.run] = w.now
        w.first_operator[w.run] = operator


@kernel
def _prune(w: Walker, norm: float) -> None:
    """Drop the blocks that have decayed to nothing, so that their speed no longer limits the step."""
    count = 0
    for n in range(w.size):
        if _square(_get(w.psi, n)) > 1e-40 * norm:
            _put(w.landing, w.active[n], _get(w.psi, n))
            w.landed[count] = w.active[n]
            count += 1
    _land(w, count)
    w.threshold /= norm


@kernel
def _land(w: Walker, count: int) -> None:
    """Move `landing` into ψ, normalised, on the whole block of each state in `landed`."""
    size, norm = 0, 0.0
    for c in range(count):
        if _get(w.landing, w.landed[c]) != 0:
            block = w.block[w.landed[c]]
            for m in range(w.block_start[block], w.block_start[block + 1]):
                state = w.members[m]
                w.active[size] = state
                w.position[state] = size
                _put(w.psi, size, _get(w.landing, state))
                norm += _square(_get(w.landing, state))
                _put(w.landing, state, 0j)
                size += 1
    w.size = size
    scale = 1.0 / math.sqrt(norm)
    for n in range(2 * size):
        w.psi[n] *= scale


@kernel
def _record(w: Walker) -> None:
    """Add ⟨ψ|O|ψ⟩ at the next time of the grid to the running moments, by Welford's method."""
    norm = 0.0
    for n in range(w.size):
        norm += _square(_get(w.psi, n))
    for n in range(w.size):
        weight = _square(_get(w.psi, n)) / norm
        for e in range(w.value_start[w.active[n]], w.value_start[w.active[n] + 1]):
            w.sample[w.value_column[e]] += weight * w.value[e]
    for column in range(w.observables):
        at = w.point * w.observables + column
        gap = w.sample[column] - w.mean[at]
        w.mean[at] += gap / (w.run - w.first_run + 1)
        w.squares[at] += gap * (w.sample[column] - w.mean[at])
        w.sample[column] = 0.0
    w.point += 1
