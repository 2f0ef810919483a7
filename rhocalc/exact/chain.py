"""A continuous-time Markov chain as flat arrays, and what the solvers say about it."""

from collections.abc import Callable
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
lazy from scipy import sparse

from rhocalc.errors import RhoError

Vector = NDArray[np.float64]
Mask = NDArray[np.bool_]
Progress = Callable[[str, float], None]  # what is being done, and the fraction of it that is done

ROUNDOFF = 2.0**-53
NEGLIGIBLE = 1e-280  # near the end of the floats, where errors are absolute
SLICE = 20_000_000  # the steps that a kernel takes before it returns to Python


def silent(what: str, fraction: float) -> None:
    """The progress callback that shows nothing."""


class Estimate(NamedTuple):
    """Each value is within `relative` of the truth, but for stray mass that totals at most `absolute`."""

    values: Vector
    relative: float
    absolute: float = 0.0


class Chain:
    """The generator's off-diagonal entries, in compressed rows by source, and the distribution at time 0.

    Rates are positive. A row names no target twice, nor its own state. Arrays of the right type are not
    copied. The solvers are fastest when states are numbered breadth first. By default it starts in state 0.
    """

    def __init__(
        self, starts: ArrayLike, targets: ArrayLike, rates: ArrayLike, initial: Vector | None = None
    ) -> None:
        self.starts = np.ascontiguousarray(starts, np.int64)
        self.targets = np.ascontiguousarray(targets, np.int32)
        self.rates = np.ascontiguousarray(rates, np.float64)
        self.states = len(self.starts) - 1
        self.transitions = len(self.targets)
        if (
            self.states < 1
            or (self.starts[0], self.starts[-1], len(self.rates)) != (0, self.transitions, self.transitions)
            or (self.starts[1:] < self.starts[:-1]).any()
            or not 0 <= self.targets.min(initial=0) <= self.targets.max(initial=0) < self.states
        ):
            raise RhoError("model", "these arrays are not the compressed rows of a square matrix")
        if not (self.rates.min(initial=1) > 0 and self.rates.max(initial=1) < np.inf):
            raise RhoError("model", "every rate of a chain must be positive and finite")
        if initial is not None:
            self.initial = initial

    @classmethod
    def of(cls, matrix: Any, initial: Vector | None = None) -> Chain:
        """From a SciPy matrix of rates, whose diagonal is ignored."""
        entries = sparse.coo_array(matrix)
        kept = (entries.row != entries.col) & (entries.data != 0)
        rows = sparse.csr_array((entries.data[kept], (entries.row[kept], entries.col[kept])), matrix.shape)
        return cls(rows.indptr, rows.indices, rows.data, initial)

    @cached_property
    def initial(self) -> Vector:
        """The probability of each state at time 0."""
        return np.eye(1, self.states).ravel()

    def sources(self) -> NDArray[np.int32]:
        """The source of each transition."""
        return np.repeat(np.arange(self.states, dtype=np.int32), np.diff(self.starts))

    @cached_property
    def exits(self) -> Vector:
        """The total rate out of each state."""
        totals = np.zeros(self.states)
        moving = self.starts[1:] > self.starts[:-1]
        totals[moving] = np.add.reduceat(self.rates, self.starts[:-1][moving])
        return totals

    def stopping(self, moving: Mask) -> Chain:
        """The chain in which only the moving states can be left."""
        kept = moving[self.sources()]
        return Chain(
            np.append(0, np.diff(self.starts) * moving).cumsum(), self.targets[kept], self.rates[kept]
        )

    def row(self, state: int) -> dict[int, float]:
        """The rate to each successor."""
        span = slice(self.starts[state], self.starts[state + 1])
        return dict(zip(self.targets[span].tolist(), self.rates[span].tolist(), strict=True))

    def arrays(self) -> dict[str, object]:
        """The fields that a kernel's struct needs to walk the chain."""
        return {"states": self.states, "starts": self.starts, "targets": self.targets, "rates": self.rates}

    def matrix(self, copy: bool = True) -> sparse.csr_array[np.float64]:
        """The rates as a SciPy matrix, with an empty diagonal. One that is no copy must not be sorted."""
        starts = self.starts.astype(np.int32) if self.transitions < 2**31 else self.starts
        return sparse.csr_array(
            (self.rates, self.targets, starts), shape=(self.states, self.states), copy=copy
        )

    def generator(self) -> sparse.csr_array[np.float64]:
        """The generator Q as a SciPy matrix: rows are sources, and sum to zero."""
        return (self.matrix() - sparse.diags_array(self.exits)).tocsr()
