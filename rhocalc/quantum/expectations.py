"""A model's observables as diagonal operators, and their expectations over time."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from attrs import Factory, frozen
from scipy import sparse

from rhocalc.exact.queries.labelling import reads_history, values
from rhocalc.exact.statespace.space import StateSpace
from rhocalc.quantum.operators import Array
from rhocalc.theory.theory import Observable

_NEGLIGIBLE = 1e-9  # a smaller chance of being undefined is put down to rounding


class Diagonals:
    """The value of each observable in each basis state.

    `table` has a column for each observable. Each observable that is undefined somewhere has a further
    column, which is 1 in those states.
    """

    def __init__(self, space: StateSpace, observables: Sequence[Observable]) -> None:
        self.observables = tuple(observables)
        self.names = [one.name for one in observables]
        self._partial: list[int] = []
        size, columns, gaps = space.chain.states, [], []
        for n, one in enumerate(observables):
            column = np.full(size, np.nan) if reads_history(one.value) else values(space, one.value)
            defined = np.isfinite(column)
            columns.append(sparse.csc_array(np.where(defined, column, 0)[:, None]))
            if not defined.all():
                self._partial.append(n)
                gaps.append(sparse.csc_array(~defined[:, None], dtype=float))
            space.progress("evaluating the observables", n / len(observables))
        self.table = sparse.hstack([sparse.csc_array((size, 0)), *columns, *gaps], format="csr")

    def where_defined(self, found: Array, means: Array) -> Array:
        """Keep the observables' columns of a statistic, with NaN wherever an observable may be undefined."""
        own = found[..., : len(self.names)].copy()
        undefined = means[..., len(self.names) :] > _NEGLIGIBLE
        own[..., self._partial] = np.where(undefined, np.nan, own[..., self._partial])
        return own


@frozen(eq=False)
class Course:
    """Observables over time: exact means from the density matrix, or means and `sd` from trajectories."""

    observables: tuple[Observable, ...]
    time: Array
    mean: Array  # a row for each time, a column for each observable
    sd: Array | None
    by_time: dict[str, Array]
    by_run: dict[str, Array] = Factory(dict)
    facts: dict[str, Any] = Factory(dict)

    def statistics(self) -> dict[str, Array]:
        return {"mean": self.mean} | ({} if self.sd is None else {"sd": self.sd})

    def as_dict(self) -> dict[str, Any]:
        named = {
            statistic: {one.name: row for one, row in zip(self.observables, found.T.tolist(), strict=True)}
            for statistic, found in self.statistics().items()
        }
        by_time = {name: found.tolist() for name, found in self.by_time.items()}
        return {"time": self.time.tolist(), **named, **by_time, **self.facts}

    def columns(self) -> list[tuple[str, Array]]:
        """The named columns. They are a list, since an observable may share its name with another column."""
        found = [("time", self.time)]
        for n, one in enumerate(self.observables):
            found.append((one.name, self.mean[:, n]))
            found += [] if self.sd is None else [(f"{one.name} sd", self.sd[:, n])]
        return [*found, *self.by_time.items()]
