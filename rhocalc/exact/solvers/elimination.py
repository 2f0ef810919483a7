"""The elimination of Grassmann, Taksar and Heyman (GTH), on dense fronts of a sparse irreducible chain.

Each pivot is computed as the sum of the rates out of its state. Nothing is subtracted, so a stiff chain loses
no accuracy. `dissection` defines fronts, pivots and rims.
"""

from typing import Any

import numpy as np

from rhocalc.exact.chain import SLICE, Chain, Progress, Vector
from rhocalc.exact.solvers.dissection import Dissection, dissect
from rhocalc.native.kernel import Native, kernel
from rhocalc.native.struct import Floats, Ints, Struct, struct

MAX_OPERATIONS = 1e12
MAX_NUMBERS = 250_000_000
_LEAST_PIVOT = 1e-100  # dividing by less could magnify the errors of underflow
_ATTEMPTS = 6
_DONE, _PAUSED, _TRAPPED = range(3)


class OutOfRange(ArithmeticError):
    """A value in the computation is too large or too small for a float."""


@kernel
def eliminate(front: Floats, size: int, first: int, end: int) -> int:
    """Eliminate states first..end of a square matrix. Returns `end`, or a state whose pivot is too small.

    An eliminated row is left as probabilities, with its total rate on the diagonal.
    """
    for block in range(first, end, 4):
        stop = min(block + 4, end)
        for k in range(block, stop):
            pivot = k * size
            leaving = 0.0
            for j in range(k + 1, size):
                leaving += front[pivot + j]
            if not leaving > _LEAST_PIVOT:
                return k
            front[pivot + k] = leaving
            for j in range(k + 1, size):
                front[pivot + j] /= leaving
            for i in range(k + 1, stop if stop == block + 4 else size):
                rate = front[i * size + k]
                if rate:
                    for j in range(k + 1, size):
                        front[i * size + j] += rate * front[pivot + j]
        if stop == block + 4:
            _bypass_four(front, size, block)
    return end


@kernel
def _bypass_four(front: Floats, size: int, k: int) -> None:
    """Update the later rows by four pivots in one pass, which quarters the traffic to memory."""
    p, q, r, s = k * size, (k + 1) * size, (k + 2) * size, (k + 3) * size
    for i in range(k + 4, size):
        row = i * size
        a = front[row + k]
        b = front[row + k + 1] + a * front[p + k + 1]
        c = front[row + k + 2] + a * front[p + k + 2] + b * front[q + k + 2]
        d = front[row + k + 3] + a * front[p + k + 3] + b * front[q + k + 3] + c * front[r + k + 3]
        if a + b + c + d:
            front[row + k + 1], front[row + k + 2], front[row + k + 3] = b, c, d
            for j in range(k + 4, size):
                front[row + j] += (a * front[p + j] + b * front[q + j]) + (
                    c * front[r + j] + d * front[s + j]
                )


@struct
class _Factors(Struct):
    current: int  # the front being eliminated
    done: int  # how many of its pivots are eliminated
    pending: int
    top: int
    stored: int
    operations: float
    rates: Floats  # for each edge of the graph, its rate forwards and its rate backwards
    front: Floats
    position: Ints
    children: Ints  # the fronts whose rims wait on the stack for their parents
    stack: Floats
    columns: Floats
    weights: Floats
    tree: Dissection


@kernel
def _member(d: Dissection, front: int, n: int) -> int:
    """The state at a position in a front, counting its pivots and then its rim."""
    past = d.pivot_starts[front] + n - d.pivot_starts[front + 1]
    return int(d.pivots[d.pivot_starts[front] + n] if past < 0 else d.rims[d.rim_starts[front] + past])


@kernel
def _assemble(f: _Factors, pivots: int, size: int) -> None:
    d = f.tree
    for n in range(size * size):
        f.front[n] = 0.0
    for n in range(size):
        f.position[_member(d, f.current, n)] = n
    for k in range(pivots):
        state = _member(d, f.current, k)
        for edge in range(d.starts[state], d.starts[state + 1]):
            j = f.position[d.neighbours[edge]]
            if j > k:
                f.front[k * size + j] = f.rates[2 * edge]
                f.front[j * size + k] = f.rates[2 * edge + 1]
    while f.pending and d.parents[f.children[f.pending - 1]] == f.current:
        f.pending -= 1
        first = d.rim_starts[f.children[f.pending]]
        rim = d.rim_starts[f.children[f.pending] + 1] - first
        f.top -= rim * rim
        for i in range(rim):
            row, stacked = f.position[d.rims[first + i]] * size, f.top + i * rim
            for j in range(rim):
                f.front[row + f.position[d.rims[first + j]]] += f.stack[stacked + j]


@kernel
def _store(f: _Factors, pivots: int, size: int) -> None:
    stored, top = f.stored, f.top
    for k in range(pivots):
        f.position[_member(f.tree, f.current, k)] = -1
        for i in range(k + 1, size):
            f.columns[stored] = f.front[i * size + k] / f.front[k * size + k]
            stored += 1
    for i in range(pivots, size):
        for j in range(pivots, size):
            f.stack[top] = f.front[i * size + j]
            top += 1
    f.stored, f.top = stored, top
    f.children[f.pending] = f.current
    f.pending += 1


@kernel
def _substitute(f: _Factors) -> None:
    d = f.tree
    f.weights[d.pivots[0]] = 1.0
    for front in range(1, d.fronts):
        pivots = d.pivot_starts[front + 1] - d.pivot_starts[front]
        size = pivots + d.rim_starts[front + 1] - d.rim_starts[front]
        for i in range(pivots, size):
            f.front[i] = f.weights[_member(d, front, i)]
        for k in range(pivots - 1, -1, -1):
            f.stored -= size - k - 1
            weight = 0.0
            for i in range(k + 1, size):
                weight += f.front[i] * f.columns[f.stored + i - k - 1]
            f.front[k] = f.weights[_member(d, front, k)] = weight


def _solve(f: _Factors) -> int:
    d = f.tree
    pause = f.operations + 10 * SLICE
    while f.current:
        if f.operations > pause:
            return _PAUSED
        pivots = d.pivot_starts[f.current + 1] - d.pivot_starts[f.current]
        size = pivots + d.rim_starts[f.current + 1] - d.rim_starts[f.current]
        if f.done == 0:
            _assemble(f, pivots, size)
        end = min(pivots, f.done + 16)
        f.operations += (float(size - f.done) ** 3 - float(size - end) ** 3) / 3
        f.done = eliminate(f.front, size, f.done, end)
        if f.done < end:
            return _TRAPPED
        if end == pivots:
            _store(f, pivots, size)
            f.current -= 1
            f.done = 0
    _substitute(f)
    return _DONE


_SOLVE = Native(_solve, "sparse elimination")


def stationary(chain: Chain, last: int, progress: Progress) -> Vector | None:
    """A multiple of the stationary distribution, or None if elimination is past its limits."""
    if 6 * chain.transitions > MAX_NUMBERS:
        return None
    graph: Any = chain.matrix()
    both = (graph + 1j * graph.T).tocsr()  # each edge with its rate forwards and backwards
    del graph
    starts, neighbours = both.indptr.astype(np.int64), both.indices.astype(np.int32, copy=False)
    for _ in range(_ATTEMPTS):
        tree = dissect(starts, neighbours, last, MAX_OPERATIONS, progress)
        if tree is None or (f := _allocate(tree, both.data.view(np.float64))) is None:
            return None
        while (status := _SOLVE(f)) == _PAUSED:
            progress("eliminating states", f.operations / tree.operations)
        weights: Vector = f.weights
        # The values stay within the range of floats if the state that is eliminated last is a likely one.
        if status == _TRAPPED:
            last = _member(tree, f.current, f.done)
        elif weights.max() < 1e280:
            return weights
        else:
            last = int(np.nanargmax(weights))
        del f, tree
    raise OutOfRange


def _allocate(tree: Dissection, rates: Vector) -> _Factors | None:
    pivots = np.diff(tree.pivot_starts[: tree.fronts + 1])
    rims = np.diff(tree.rim_starts[: tree.fronts + 1])
    growth = rims**2 - np.bincount(tree.parents[: tree.fronts], rims**2, tree.fronts)
    sizes = {
        "front": int((pivots + rims).max()) ** 2,
        "stack": int(growth[::-1].cumsum().max()),
        "columns": int((pivots * rims + pivots * (pivots - 1) // 2).sum()),
    }
    if sum(sizes.values()) > MAX_NUMBERS:
        return None
    return _Factors(
        **{name: np.empty(size) for name, size in sizes.items()},
        tree=tree,
        current=tree.fronts - 1,
        rates=rates,
        position=np.zeros(tree.states, np.int32),
        children=np.zeros(tree.fronts, np.int32),
        weights=np.zeros(tree.states),
    )
