"""The integral of an observable over each wait of a run, during which only traces and `now` change.

A sum of products of traces has a closed form. Anything else that moves is integrated by adaptive quadrature.
"""

from collections.abc import Iterator

import numpy as np
from numpy.polynomial.legendre import Legendre
from numpy.typing import NDArray

from rhocalc import limits
from rhocalc.calculus.expressions import Op, Reading, readings_in
from rhocalc.calculus.terms import Term, subterms
from rhocalc.engine.kernels.machine import FIRST_KEY, MOVES
from rhocalc.engine.observables.frame import Column
from rhocalc.errors import RhoError
from rhocalc.simulate.run.engines import Runnable
from rhocalc.simulate.run.rows import Rows
from rhocalc.simulate.run.sampling import LENGTH
from rhocalc.theory.rates import is_op, moves

type Exponentials = list[tuple[Column, Column | float]]  # a sum of terms a * exp(-b * t), as (a, b)
type Panels = tuple[NDArray[np.intp], Column, Column]  # the row, start and width of each part of a wait

_MOST_TERMS = 1000
_TOLERANCE = 1e-11  # for each panel, relative to the integral of the absolute value over its wait
_NARROWEST = 2.0**-44  # panel, relative to its distance from the start of its wait, or to the time scale
_CHUNK = 2**13  # panels that are evaluated together
_MOST_PANELS = 20_000_000


def _lobatto(points: int) -> tuple[Column, Column]:
    """The nodes and weights on [0, 1] of the rule that includes both ends, and so sees any step."""
    polynomial = Legendre.basis(points - 1)
    nodes = np.array([-1, *polynomial.deriv().roots().real, 1])
    return (nodes + 1) / 2, 1 / (points * (points - 1) * polynomial(nodes) ** 2)


_NODES, _WEIGHTS = _lobatto(7)
_ALL_NODES = np.concatenate([_NODES, _NODES / 2, (1 + _NODES) / 2])  # of a panel, and then of its halves


def integrals(net: Runnable, rows: Column, term: Term) -> Column:
    """For each row of a wait, the integral of a term over that wait."""
    frame, lengths = Rows(net, rows), rows[:, LENGTH]
    _refuse_moving_propensities(net, term)
    with np.errstate(all="ignore"):
        if not moves(term):
            return frame.values(term) * lengths
        if (terms := _exponentials(frame, term)) is None:
            return _quadrature(net, rows, term)
        parts = [a * np.where(b == 0, lengths, -np.expm1(-b * lengths) / b) for a, b in terms]
        total: Column = np.sum(parts, axis=0)
        return total


def _refuse_moving_propensities(net: Runnable, term: Term) -> None:
    for reading in readings_in(term):
        position = net.routine.positions.get(reading.subject) if reading.kind == "propensity" else None
        if position is not None and net.machine.timing[FIRST_KEY + position] & MOVES:
            advice = f"observe fired({reading.subject}), whose growth per unit of time has the same mean"
            message = f"the propensity of {reading.subject} moves between events, and cannot be averaged"
            raise RhoError("model", f"{message}; {advice}", reading.place)


def _exponentials(frame: Rows, term: Term) -> Exponentials | None:
    """A term as a function of the time since each row's start, if it has that form."""
    if not moves(term):
        return [(frame.values(term), 0.0)]
    if type(term) is Reading and term.kind == "trace":
        cell = frame.net.watched[term]
        return [(frame.trace(cell), 1 / frame.time_constant(cell))]
    if type(term) is not Op:
        return None
    is_quotient = term.name == "/" and not moves(term.args[1])
    if term.name in ("sum", "mean") and is_op(term.args[0], "list"):
        operands = term.args[0].args
    elif is_quotient or term.name in ("+", "-", "*", "negate"):
        operands = term.args
    else:
        return None
    found = [_exponentials(frame, part) for part in operands]
    parts = [part for part in found if part is not None]
    if len(parts) < len(found):
        return None
    if is_quotient:
        divisor = parts[1][0][0]
        return [(np.where(divisor == 0, np.nan, a / divisor), b) for a, b in parts[0]]
    if term.name == "*":
        is_small = len(parts[0]) * len(parts[1]) <= _MOST_TERMS
        return [(a * c, b + d) for a, b in parts[0] for c, d in parts[1]] if is_small else None
    signs = [1 / len(parts) if term.name == "mean" else 1.0] * len(parts)
    if term.name in ("-", "negate"):
        signs[-1] = -1.0
    return [(sign * a, b) for sign, part in zip(signs, parts, strict=True) for a, b in part]


def _quadrature(net: Runnable, rows: Column, term: Term) -> Column:
    """Halve each panel until its halves agree with it, and no comparison is close to changing inside it."""
    scales = _time_scales(Rows(net, rows), term)
    first = _first_panels(rows[:, LENGTH], scales)
    sizes = np.zeros(len(rows))
    for panels in _chunks(first):
        np.add.at(sizes, panels[0], abs(_at_nodes(net, rows, panels, term, _NODES)) @ _WEIGHTS * panels[2])
    gaps = [Op("-", part.args) for part in subterms(term) if type(part) is Op and _is_moving_comparison(part)]
    totals, waiting, done = np.zeros(len(rows)), [*_chunks(first)], -len(first[0])
    while waiting:
        row, start, width = panels = waiting.pop()
        limits.within(done := done + len(row), _MOST_PANELS, "pieces in the time average of an observable")
        values = _at_nodes(net, rows, panels, term, _ALL_NODES).reshape(len(row), 3, -1) @ _WEIGHTS
        area = (values[:, 1] + values[:, 2]) / 2 * width
        is_rough = abs(area - values[:, 0] * width) > _TOLERANCE * np.maximum(sizes[row], abs(area))
        for gap in gaps:
            levels = _at_nodes(net, rows, panels, gap, _ALL_NODES)
            low, high = levels.min(1), levels.max(1)
            is_rough |= np.maximum(low, -high) < (high - low) / 8
        is_rough &= width > _NARROWEST * np.maximum(start, scales[row])
        np.add.at(totals, row[~is_rough], area[~is_rough])
        row, start, half = row[is_rough], start[is_rough], width[is_rough] / 2
        waiting += _chunks((np.tile(row, 2), np.concatenate([start, start + half]), np.tile(half, 2)))
    return totals


def _is_moving_comparison(term: Term) -> bool:
    return is_op(term, "<", "<=", ">", ">=") and moves(term)


def _time_scales(frame: Rows, term: Term) -> Column:
    """For each wait, the least of its length and the time constants of the traces that a term reads."""
    scales = frame.header(LENGTH)
    for reading in readings_in(term):
        if reading.kind == "trace":
            scales = np.minimum(scales, frame.time_constant(frame.net.watched[reading]))
    return scales


def _first_panels(lengths: Column, scales: Column) -> Panels:
    """Panels that double in width from the time scale on, so that a long wait hides no quick decay."""
    counts = 1 + np.ceil(np.log2(lengths) - np.log2(scales)).astype(np.intp)
    row = np.repeat(np.arange(len(lengths)), counts)
    halvings = np.repeat(np.cumsum(counts), counts) - 1 - np.arange(len(row))
    end = np.ldexp(lengths[row], -halvings)
    start = np.where(halvings == counts[row] - 1, 0, end / 2)
    return row, start, end - start


def _chunks(panels: Panels) -> Iterator[Panels]:
    row, start, width = panels
    for first in range(0, len(row), _CHUNK):
        part = slice(first, first + _CHUNK)
        yield row[part], start[part], width[part]


def _at_nodes(net: Runnable, rows: Column, panels: Panels, term: Term, nodes: Column) -> Column:
    row, start, width = panels
    offsets = start[:, None] + width[:, None] * nodes
    return Rows(net, rows, np.repeat(row, len(nodes)), offsets.ravel()).values(term).reshape(offsets.shape)
