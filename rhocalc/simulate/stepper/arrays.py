"""Moves data between NumPy and a run: whole tables of weights or traces, and trains of arrivals."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
lazy from scipy import sparse

from rhocalc.calculus.terms import Term
from rhocalc.engine.interface import Bulk, Entries
from rhocalc.engine.readings import levels
from rhocalc.errors import RhoError, suggestion
from rhocalc.simulate.stepper.changes import Change
from rhocalc.simulate.stepper.moves import Moves


class TableView:
    """Some entries of one table of weights or traces. It follows the run, so keep it and use it again."""

    def __init__(self, moves: Moves, name: str, indices: Sequence[ArrayLike]) -> None:
        self._moves = moves
        tables = moves.engine.theory.tables
        if name not in tables:
            raise RhoError(
                "model", f"the model has no weight or trace named {name}{suggestion(name, tables)}"
            )
        rank = len(tables[name].indices)
        if indices and len(indices) != rank:
            raise RhoError("model", f"{name} takes {rank} indices, not {len(indices)}")
        if indices:
            columns = _broadcast([_integers(index, f"an index of {name}") for index in indices])
            rows = np.stack(columns, axis=-1).reshape(-1, rank)
            if len(np.unique(rows, axis=0)) < len(rows):
                raise RhoError("model", f"an entry of {name} is listed twice")
        elif rank:
            met = [address[1:] for address, _ in moves.engine.entries() if address[0] == name]
            if any(type(index) is not int for indices in met for index in indices):
                raise RhoError("model", f"not every index of {name} is a whole number; give the indices")
            rows = _integers(sorted(met), f"an index of {name}").reshape(-1, rank)
            columns = list(rows.T)
        else:
            rows, columns = np.empty((1, 0), np.int64), []
        self.name = name
        self.shape: tuple[int, ...] = columns[0].shape if columns else ()
        rows.flags.writeable = False
        self.indices = tuple(column.reshape(self.shape) for column in rows.T)
        self._entries = Entries(name, rows)

    def __repr__(self) -> str:
        return f"<TableView of {self.name}, shape {self.shape}>"

    def read(self) -> NDArray[np.float64]:
        """A copy of the present values, in the shape of the indices."""
        return levels(self._moves.engine, self._entries).reshape(self.shape)

    def sparse(self) -> Any:
        """The present values of a table with two indices, as a SciPy `csr_array`."""
        return sparse.csr_array((self.read().ravel(), self._coordinates()))

    def write(self, values: Any) -> Change:
        """Set every entry, from a number, an array in the shape of the indices, or a SciPy sparse matrix."""
        if hasattr(values, "tocsr"):
            values = self._from_sparse(values)
        given = _reals(values, f"the values of {self.name}")
        try:
            flat = np.broadcast_to(given, self.shape).ravel()
        except ValueError:
            raise RhoError(
                "model", f"the values have shape {given.shape}, and the entries {self.shape}"
            ) from None
        with self._moves.moving(frequent=True):
            engine = self._moves.engine
            if isinstance(engine, Bulk):
                engine.write_all(self._entries, flat)
            else:
                for address, value in zip(self._entries, flat.tolist(), strict=True):
                    engine.write(address, value)
            return self._moves.intervened(f"write {len(flat):,} entries of {self.name}")

    def _coordinates(self) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        rows = self._entries.indices
        if rows.shape[1] != 2 or not len(rows) or rows.min() < 0:
            raise RhoError(
                "model", f"a sparse matrix needs entries of {self.name} with two indices from 0 up"
            )
        return rows[:, 0], rows[:, 1]

    def _from_sparse(self, values: Any) -> NDArray[Any]:
        matrix, (rows, columns) = sparse.csr_array(values), self._coordinates()
        if matrix.ndim != 2 or rows.max() >= matrix.shape[0] or columns.max() >= matrix.shape[1]:
            raise RhoError("model", f"a matrix of shape {matrix.shape} lacks some entries of {self.name}")
        found: NDArray[Any] = matrix[rows, columns]
        if np.count_nonzero(found) < matrix.count_nonzero():
            raise RhoError("model", f"the matrix has values outside these entries of {self.name}")
        return found.reshape(self.shape)


def arrivals(
    times: ArrayLike, variables: Mapping[str, ArrayLike], now: float, process: Callable[..., Term]
) -> list[tuple[Term, float]]:
    """Each time with its process. `process` takes a (name, value) pair for each variable."""
    columns = [_integers(values, f"the values of {name}") for name, values in variables.items()]
    when, *values = (column.ravel().tolist() for column in _broadcast([_reals(times, "the times"), *columns]))
    if when and not now <= min(when) <= max(when) < 1e300:
        raise RhoError(
            "model", f"the times must be from {now:.6g} on, not {min(when):.6g} to {max(when):.6g}"
        )
    return [
        (process(*zip(variables, row, strict=True)), time) for time, *row in zip(when, *values, strict=True)
    ]


def _array(values: ArrayLike, kinds: str, complaint: str) -> NDArray[Any]:
    try:
        found = np.asarray(values)
    except ValueError:
        raise RhoError("model", complaint) from None
    if found.size and (found.dtype.kind not in kinds or not np.isfinite(found).all()):
        raise RhoError("model", complaint)
    return found


def _integers(values: ArrayLike, what: str) -> NDArray[np.int64]:
    return _array(values, "iu", f"{what} must be an array of integers").astype(np.int64)


def _reals(values: ArrayLike, what: str) -> NDArray[np.float64]:
    return _array(values, "biuf", f"{what} must be finite real numbers").astype(float, copy=False)


def _broadcast(arrays: list[NDArray[Any]]) -> list[NDArray[Any]]:
    try:
        return list(np.broadcast_arrays(*arrays))
    except ValueError:
        shapes = " and ".join(str(array.shape) for array in arrays)
        raise RhoError("model", f"arrays of shapes {shapes} do not fit together") from None
