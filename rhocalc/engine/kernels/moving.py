"""Kernels: reactions whose rate reads a trace or `now`, and so moves between events.

The sum tree holds an upper bound on such a propensity, found by interval arithmetic over a window of time.
The sampler accepts a drawn event with probability propensity / bound. That is thinning, which is exact for
any valid bound, so the choices made here affect only the speed.

An instant reaction gets a window in which its expression stays 0. The windows narrow as a crossing comes
near, until one ends at the first time when the expression is positive.
"""

import math

from rhocalc.engine.kernels.clock import later, low_part
from rhocalc.engine.kernels.factors import through
from rhocalc.engine.kernels.instants import is_instant
from rhocalc.engine.kernels.machine import ROOT, TIMES, Machine
from rhocalc.engine.kernels.timers import is_due
from rhocalc.engine.kernels.traces import END_OF_TIME
from rhocalc.engine.kernels.windows import WINDOW_SIZE, Window, set_window_end
from rhocalc.native.kernel import inline, kernel
from rhocalc.native.primitives import invoke

MOST_RENEWALS = 5_000_000
_NARROWEST = 2.0**-70  # window, relative to the time
_NEGLIGIBLE = 1e-10  # expected events in a window in which the rate cannot be proved not to be negative
_SMALLEST_MARGIN = 1e-12


@kernel
def bound(m: Machine, reaction: int, present: float, is_renewal: bool) -> float:
    """Open a new window for a reaction whose propensity is `present`, and give its bound in that window.

    For an instant reaction it gives `present`. It gives infinity if Python has to look at the reaction.
    """
    window = Window(m.window, WINDOW_SIZE * reaction)
    window.renewals = window.renewals + 1 if is_renewal else 0.0
    redexes, at = _before_rate(m, reaction)
    if not 0 <= present < math.inf and is_due(m):
        set_window_end(m, reaction, m.time, m.time_low)  # traces start at 0, and an `at` may yet set them
        return 0.0
    if redexes == 0 or not 0 <= present < math.inf:
        set_window_end(m, reaction, math.inf, 0.0)
        return present
    scale, instant = redexes * through(m, at + 3, 1.0), is_instant(m, reaction)
    if scale == math.inf or window.renewals > MOST_RENEWALS:
        return math.inf
    m.window_width, m.margin = 0.0, 0.0
    if instant and present > 0:
        set_window_end(m, reaction, math.inf, 0.0)
        _guard(m, at)
        return present
    upper = _choose_window(m, reaction, at, redexes, scale, present, is_renewal)
    if not (instant and is_renewal):  # one that is closing in on a crossing has no margin to spare
        _choose_margin(m, reaction, at, scale, 0.0 if instant else _affordable(m, window, scale * upper))
    window.opened = m.time
    upper = _guard(m, at)
    if upper != upper:  # the narrowest window holds a jump between branches, and lasts too little to matter
        upper = 0.0
    _set_end(m, reaction)
    return 0.0 if instant or scale == 0 else max(scale * upper, present) if upper < math.inf else math.inf


@inline
def _affordable(m: Machine, window: Window, tight: float) -> float:
    """How high a margin may take a bound. A rejected draw costs about as much as a new bound does."""
    lasted = m.time - window.opened
    return max(2 * tight, 1 / lasted) if 6 * tight * lasted > 1 else 6 * tight


@inline
def _before_rate(m: Machine, reaction: int) -> tuple[float, int]:
    """The product of the factors that come before the rate, and the offset of the rate's step."""
    value, factor, first = m.value, m.factor, 4 * reaction
    a = m.coefficient[reaction] * value[factor[first]] * value[factor[first + 1]] * value[factor[first + 2]]
    at = int(factor[first + 3])
    while m.step[at] == TIMES:
        a *= value[m.step[at + 1]] - m.step[at + 2]
        at += 3
    return a, at


@inline
def _upper_bound(m: Machine, at: int) -> float:
    """Evaluate the interval form of the rate at a step. Its lower bound is left in `m.lower_bound`."""
    return invoke(m.routine, m, -1 - m.step[at + 1], m.step[at + 2])


@inline
def _guard(m: Machine, at: int) -> float:
    """`_upper_bound`, which this time has each trace keep to the range that it assumes."""
    m.guarding = 1
    upper = _upper_bound(m, at)
    m.guarding = 0
    return upper


@kernel
def _choose_window(
    m: Machine, reaction: int, at: int, redexes: float, scale: float, present: float, is_renewal: bool
) -> float:
    """Set `m.window_width` to a width at which few draws will be rejected, and give the rate's bound."""
    window, instant = Window(m.window, WINDOW_SIZE * reaction), is_instant(m, reaction)
    others = max(m.tree[ROOT] / m.scale - m.propensities[reaction], 0.0)
    affordable = 0.0 if instant else 4 * present + others / (2 * m.reactions)
    width = 2 * window.width if is_renewal else 4 * window.first_width
    width, narrowest = width if width > 0 else 1.0, _NARROWEST * max(m.time, _NARROWEST)
    m.window_width = math.inf
    while True:
        upper = _upper_bound(m, at)
        doubt = redexes * (upper - m.lower_bound) * m.window_width
        is_valid = upper < math.inf and (m.lower_bound >= 0 or doubt <= _NEGLIGIBLE)
        is_tight = scale * upper <= affordable or (not instant and scale * upper * m.window_width <= 1)
        if (is_valid and is_tight) or m.window_width <= narrowest:
            break
        m.window_width = max(width if m.window_width == math.inf else m.window_width / 4, narrowest)
    if m.window_width < math.inf:
        window.width = m.window_width
        window.first_width = window.first_width if is_renewal else m.window_width
    return upper


@kernel
def _choose_margin(m: Machine, reaction: int, at: int, scale: float, affordable: float) -> None:
    """Set `m.margin` to how far writes may take the traces while the bound stays affordable."""
    window = Window(m.window, WINDOW_SIZE * reaction)
    margin = window.margin if window.margin > 0 else 0.25
    m.margin, m.keeps_sign = min(4 * margin, 1 / _SMALLEST_MARGIN), 0
    for _ in range(5):
        upper = _upper_bound(m, at)
        if m.lower_bound >= 0 and scale * upper <= affordable:
            window.margin = max(m.margin, _SMALLEST_MARGIN)
            return
        if m.lower_bound >= 0 or m.keeps_sign != 0:
            m.margin /= 4
        else:
            m.keeps_sign = 1
    window.margin, m.margin = max(margin / 4, _SMALLEST_MARGIN), 0.0


@inline
def _set_end(m: Machine, reaction: int) -> None:
    end, low = later(m.time, m.time_low, m.window_width)
    if not end < END_OF_TIME:
        end, low = math.inf, 0.0
    elif end != m.time and m.window_width <= _NARROWEST * m.time and is_instant(m, reaction):
        low = max(low, low_part(end))  # so that `now >= 5` comes true together with `at 5`, and not before
    set_window_end(m, reaction, end, low)
