"""Ensembles of quantum-jump trajectories, on threads."""

import secrets
import threading
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import numpy as np
from attrs import frozen
from numpy.typing import ArrayLike

from rhocalc.errors import RhoError
from rhocalc.native.kernel import Native
from rhocalc.quantum.operators import Array, Operators, Sparse, diagonals, time_grid
from rhocalc.quantum.unravelling import PAUSED, STALLED, TERMS, Walker, walk
from rhocalc.simulate.ensemble.moments import Moments
from rhocalc.simulate.ensemble.workers import cores

MAX_RUNS = 100_000_000
_BATCHES = 128  # fixed, so that sums round alike whatever the number of workers
_WALK = Native(walk, "quantum-jump trajectories")


@frozen(eq=False)
class Trajectories:
    times: Array
    mean: Array  # a row for each time, a column for each observable
    sd: Array  # of ⟨ψ|O|ψ⟩ over runs, so that sd / √runs is the standard error of the mean
    first_time: Array  # of each run's first watched jump; infinite if there was none by the last time
    first_operator: Array  # −1 if there was none
    jumps: int  # in all runs
    seed: int


def sample(
    operators: Operators,
    times: ArrayLike,
    observables: Sparse | ArrayLike | None = None,
    *,
    runs: int,
    seed: int | None = None,
    jobs: int | None = None,
    watch: ArrayLike | None = None,
    progress: Callable[[float], object] = lambda fraction: None,
) -> Trajectories:
    """Run trajectories from basis state 0, with `observables` as in `evolve`.

    `watch` lists the operators that count as a first jump; by default all do.
    """
    grid = time_grid(times)
    table = diagonals(observables, operators.dimension, len(grid))
    shape = (len(grid), table.shape[1])
    seed = secrets.randbits(32) if seed is None else seed
    jobs = cores(jobs)
    if runs < 1 or not 0 <= seed < 2**128:
        raise RhoError("model", "runs must be at least 1, and the seed from 0 to 2^128 - 1")
    if runs > MAX_RUNS:
        raise RhoError("limit", f"the most is {MAX_RUNS:,} runs")
    shared: dict[str, Any] = _model(operators, table) | {
        "watched": np.isin(np.arange(operators.count), operators.operator if watch is None else watch).view(
            "u1"
        ),
        "key": np.array(divmod(seed, 2**64), np.uint64),
        "times": grid,
        "points": len(grid),
        "first_time": np.full(runs, np.inf),
        "first_operator": np.full(runs, -1, np.int64),
    }
    local, cancelled = threading.local(), threading.Event()

    def run_batch(first: int, last: int) -> tuple[Moments, int]:
        if not hasattr(local, "walker"):
            local.walker = Walker(**shared, **_scratch(operators, shape[1]))
        w = local.walker
        w.run, w.first_run, w.last_run, w.jumps, w.size = first, first, last, 0, 0
        w.mean, w.squares = np.zeros(shape), np.zeros(shape)
        while (status := _WALK(w)) == PAUSED and not cancelled.is_set():
            pass
        if status == STALLED:
            raise RhoError(
                "limit",
                "a trajectory would take over a billion steps between jumps; shorten the time, "
                "or evolve the density matrix (without --runs)",
            )
        return Moments(last - first, w.mean, w.squares), w.jumps

    size = -(-runs // _BATCHES)
    batches = [(first, min(first + size, runs)) for first in range(0, runs, size)]
    samples, jumps = Moments(), 0
    _WALK.load()
    with ThreadPoolExecutor(jobs) as pool:
        pending: deque[Future[tuple[Moments, int]]] = deque()
        try:
            for n in range(len(batches)):
                pending.extend(pool.submit(run_batch, *b) for b in batches[n + len(pending) : n + 2 * jobs])
                batch, batch_jumps = pending.popleft().result()
                samples.merge(batch)
                jumps += batch_jumps
                progress(samples.count / runs)
        finally:
            cancelled.set()
    return Trajectories(
        grid, samples.mean, samples.sd, shared["first_time"], shared["first_operator"], jumps, seed
    )


def _model(operators: Operators, table: Sparse) -> dict[str, Any]:
    drift = operators.drift
    indices = {
        "drift_start": drift.indptr,
        "drift_column": drift.indices,
        "block": operators.block,
        "block_start": operators.members[0],
        "members": operators.members[1],
        "jump_start": np.searchsorted(operators.source, np.arange(operators.dimension + 1)),
        "operator": operators.operator,
        "target": operators.target,
        "outcome": operators.outcome,
        "value_start": table.indptr,
        "value_column": table.indices,
    }
    return {name: np.ascontiguousarray(array, np.int64) for name, array in indices.items()} | {
        "speed": abs(drift).sum(axis=1),
        "drift": drift.data.view(np.float64),
        "amplitude": operators.amplitude.view(np.float64),
        "value": np.ascontiguousarray(table.data),
        "observables": table.shape[1],
    }


def _scratch(operators: Operators, observables: int) -> dict[str, Array]:
    """Room for the worst case. Pages that a run never touches cost nothing."""
    states, entries = operators.dimension, len(operators.source)
    longs = {"active": states, "position": states, "landed": states + entries, "candidate": entries}
    floats = {
        "psi": 2 * states,
        "terms": 2 * states * TERMS,
        "sample": observables,
        "landing": 2 * states,
        "arriving": 2 * entries,
        "cumulative": entries,
    }
    return (
        {name: np.zeros(length, np.int64) for name, length in longs.items()}
        | {name: np.zeros(length) for name, length in floats.items()}
        | {"random": np.zeros(4, np.uint64)}
    )
