"""A sweep as one dataset."""

from contextlib import ExitStack, closing
from pathlib import Path

import xarray as xr
lazy from distributed import Client

from rhocalc.api.dataset import gridded
from rhocalc.api.netcdf import storable
from rhocalc.files import FilePath, protect_inputs
from rhocalc.interrupts import Interrupted
from rhocalc.simulate.ensemble.sweep import Sweep
from rhocalc.simulate.ensemble.sweep_store import Store


def completed(
    work: Sweep, jobs: int | None, client: Client | None, store: FilePath | None, any_seed: bool
) -> xr.Dataset:
    """Each observable by param, run and time. Points already in the file `store` are not run again."""
    with ExitStack() as stack:
        if store is not None:
            protect_inputs(store, work.grid.inputs)
            work.resume(stack.enter_context(closing(Store(Path(store)))), any_seed)
        work.run(jobs, client)
    if work.interrupted:
        raise Interrupted(swept(work))
    return swept(work)


def swept(work: Sweep) -> xr.Dataset:
    data = gridded(work.plan, work.points, work.grid.labels, work.keep)
    return storable(data.assign_attrs(stop="interrupted") if work.interrupted else data)
