"""What a firing does: its net change to the term, with the old and new value of each weight it changes."""

from array import array

import numpy as np
from scipy import sparse

from rhocalc.exact.statespace.space import StateSpace
from rhocalc.quantum.operators import Array, Sparse

_CHUNK = 2_000_000  # changed cells that are compared at a time


def effects(space: StateSpace, sources: Array, targets: Array) -> Array:
    """A number for the effect of each step. An effect and either end of a step determine the other end."""
    table = _departures(space)
    is_weight = np.isin(np.arange(table.shape[1]), space.configurations.varying_weights())
    size = 1 + _CHUNK // (1 + 2 * int(np.diff(table.indptr).max()))
    numbers = np.empty(len(sources), np.int64)
    known: dict[bytes, int] = {}
    for first in range(0, len(sources), size):
        chunk = slice(first, first + size)
        before = table[sources[chunk]]
        distinct, which = distinct_rows(_changes(before, table[targets[chunk]] - before, is_weight))
        found = [known.setdefault(row.tobytes().rstrip(b"\0"), len(known)) for row in distinct]
        numbers[chunk] = np.array(found)[which]
        space.progress("sorting firings by effect", first / len(sources))
    return numbers


def distinct_rows(table: Array) -> tuple[Array, Array]:
    """The distinct rows in ascending order, and which of them each row is."""
    order = np.lexsort(table.T[::-1])
    ordered = table[order]
    is_first = np.ones(len(table), bool)
    is_first[1:] = (ordered[1:] != ordered[:-1]).any(axis=1)
    which = np.empty(len(table), np.int64)
    which[order] = np.cumsum(is_first) - 1
    return ordered[is_first], which


def _departures(space: StateSpace) -> Sparse:
    """For each state and cell, a count's change since the start, or a code for a weight's new value."""
    found = space.configurations
    start, weights = found.counts(0), set(found.varying_weights())
    levels: dict[float, int] = {}
    ends, cells, amounts = array("q", [0]), array("q"), array("q")
    for state in range(len(found)):
        for cell, level in sorted(found.changed(state).items()):
            cells.append(cell)
            amounts.append(
                levels.setdefault(level, len(levels) + 1)
                if cell in weights
                else int(level) - start.get(cell, 0)
            )
        ends.append(len(cells))
        if state % 4096 == 0:
            space.progress("reading the basis", state / len(found))
    shape = len(found), max(cells, default=0) + 1
    return sparse.csr_array((np.array(amounts), np.array(cells), np.array(ends)), shape=shape)


def _changes(before: Sparse, change: Sparse, is_weight: Array) -> Array:
    """A row for each step, padded with zeros: each changed cell, by how much, and a weight's old value."""
    change.sort_indices()
    widths = np.diff(change.indptr)
    rows = np.zeros((len(widths), widths.max(initial=1), 3), np.int64)
    if change.nnz:
        step, cell = np.repeat(np.arange(len(widths)), widths), change.indices
        old = before[step, cell] * is_weight[cell]
        rows[step, np.arange(change.nnz) - change.indptr[step]] = np.column_stack([cell, change.data, old])
    return rows.reshape(len(widths), -1)
