"""The phase of a key's amplitude, which may depend on its indices, on weights and on counts."""

import cmath
from collections.abc import Mapping

import numpy as np

from rhocalc.calculus.expressions import Op, Reading, readings_in
from rhocalc.calculus.printing import indexed
from rhocalc.calculus.terms import STATE, Term, evaluate
from rhocalc.calculus.values import as_float, number
from rhocalc.errors import RhoError
from rhocalc.exact.queries.labelling import values
from rhocalc.exact.statespace.space import StateSpace
from rhocalc.quantum.effects import distinct_rows
from rhocalc.quantum.operators import Array
from rhocalc.theory.theory import Claim


def phases(space: StateSpace, claims: list[Claim], claim: Array, sources: Array) -> Array:
    """z / |z| for each firing, given as a position in `claims` and the state that it leaves."""
    found = np.ones(len(claim), np.complex128)
    order = np.argsort(claim, kind="stable")
    starts = np.searchsorted(claim[order], np.arange(len(claims) + 1))
    for n, (key, indices) in enumerate(claims):
        if key.is_amplitude:
            own = order[starts[n] : starts[n + 1]]
            try:
                found[own] = _over(space, evaluate(key.price, key.env(indices)), sources[own])
            except RhoError as error:
                raise error.at(key.place).during_run(f"the phase of {indexed(key.name, indices)}") from None
            space.progress("working out phases", n / len(claims))
    return found


def _over(space: StateSpace, amplitude: Term, states: Array) -> Array | complex:
    """An amplitude's phase in the given states. It need not be defined where its key has no redex."""
    read = list(dict.fromkeys(readings_in(amplitude)))
    if not read:
        return _phase(space, amplitude, {})
    rows, which = distinct_rows(np.column_stack([values(space, reading)[states] for reading in read]))
    found = [_phase(space, amplitude, dict(zip(read, row, strict=True))) for row in rows.tolist()]
    return np.asarray(np.array(found)[which])


def _phase(space: StateSpace, amplitude: Term, levels: Mapping[Reading, float]) -> complex:
    def exact(reading: Reading) -> Term:
        cell = space.net.entries.get((reading.subject, *reading.args)) if reading.kind == "weight" else None
        return number(levels[reading]) if cell is None else space.net.exact(cell, levels[reading])

    z = evaluate(amplitude, {STATE: exact})
    parts = [as_float(evaluate(Op(part, (z,))), "an amplitude") for part in ("re", "im")]
    return cmath.rect(1, cmath.phase(complex(*parts))) if parts[1] else -1 if parts[0] < 0 else 1
