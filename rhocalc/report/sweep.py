"""A sweep as one dataset."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from contextlib import ExitStack, closing
from pathlib import Path
from typing import TYPE_CHECKING, Any

import xarray as xr

from rhocalc.interrupts import Interrupted
from rhocalc.report.dataset import gridded
from rhocalc.simulate.ensemble import experiment
from rhocalc.simulate.grid import Grid
from rhocalc.simulate.store import Store
from rhocalc.simulate.sweeping import Sweep
from rhocalc.syntax.program import Program

if TYPE_CHECKING:
    from distributed import Client


def sweep(
    program: Program,
    grid: Mapping[str, Iterable[Any]],
    until: float | None = None,
    *,
    steps: int | None = None,
    points: int = 101,
    runs: int = 1,
    rng: Any = None,
    jobs: int | None = None,
    average_from: float | None = None,
    keep: bool = True,
    store: str | os.PathLike[str] | None = None,
    client: Client | None = None,
) -> xr.Dataset:
    """Each observable by param, run and time. Points already in the file `store` are not run again."""
    work = Sweep(Grid(program, grid), experiment(until, steps, points, runs, rng, average_from), keep)
    with ExitStack() as stack:
        if store is not None:
            work.resume(stack.enter_context(closing(Store(Path(store)))), any_seed=rng is None)
        work.run(jobs, client)
    if work.interrupted:
        raise Interrupted(swept(work))
    return swept(work)


def swept(work: Sweep) -> xr.Dataset:
    data = gridded(work.plan, work.points, work.grid.labels, work.keep)
    return data.assign_attrs(stop="interrupted") if work.interrupted else data
