"""Results as an xarray Dataset."""

import math
from collections.abc import Collection, Mapping, Sequence
from itertools import product
from typing import Any

import numpy as np
import xarray as xr
from attrs import evolve

from rhocalc.api.netcdf import storable
from rhocalc.engine.observables.frame import Column
from rhocalc.simulate.ensemble.results import Heading, Label, Results
from rhocalc.simulate.recording.first_run import RECORDED
from rhocalc.simulate.run.experiment import Experiment
from rhocalc.simulate.run.trajectory import STOPS
from rhocalc.theory.theory import Observable


def dataset(results: Results, *recorded: Mapping[str, Any]) -> xr.Dataset:
    """One variable for each observable, by run (or statistic) and time, and by its indices if it has any.

    `recorded` are further coordinates, such as events and weights.
    """
    data = gridded(evolve(results.experiment, runs=results.runs), [results], {}, results.kept is not None)
    data.attrs |= {"stop": results.stop, **results.streams()}
    data.attrs |= {f"fired({key})": int(n) for key, n in zip(results.keys, results.fired, strict=True)}
    for coords in ({"time": results.time}, *recorded):
        data = data.assign_coords(coords)
    if "weight" in data.dims:
        data.attrs["weights"] = data.sizes["weight"]
    # netCDF 3 has room for one empty axis, which is left to `event`.
    return storable(data.drop_dims([dim for dim in ("weight", "followed") if data.sizes.get(dim) == 0]))


def gridded(
    plan: Experiment, points: Sequence[Results | None], grid: Mapping[str, Sequence[Label]], keep: bool
) -> xr.Dataset:
    """The points of a grid, with NaN for a point that is missing or an observable that a point lacks."""
    finished = {n: point for n, point in enumerate(points) if point}
    headings = list(dict.fromkeys(heading for point in finished.values() for heading in point.headings))
    column = {heading: n for n, heading in enumerate(headings)}
    own: dict[str, Any] = {"run": np.arange(plan.runs)} if keep else {"statistic": ["mean", "sd"]}
    own["time"] = plan.grid()
    outer = {_unused(name, ("run", "statistic", "time")): labels for name, labels in grid.items()}
    shape, each = tuple(map(len, outer.values())), (len(points), *[plan.runs] * keep)

    values = np.full((len(points), *map(len, own.values()), len(headings)), np.nan)
    averages = np.full((2, len(points), len(headings)), np.nan)
    stop, events, end = np.full(each, "interrupted"), np.zeros(each, np.int64), np.full(each, np.nan)
    for n, point in finished.items():
        at = [column[heading] for heading in point.headings]
        if keep:
            values[n][..., _selector(at)], codes, events[n], end[n] = point.each_run()
            stop[n] = np.array(list(STOPS.values()))[codes]
        else:
            values[n][..., _selector(at)] = point.samples.mean, point.samples.sd
            stop[n], events[n], end[n] = point.stop, point.events, point.ends.mean
        for position, (mean, error, settled) in zip(at, point.averages().values(), strict=False):
            averages[:, n, position] = mean, error if settled else np.nan

    data = _labelled(headings, values.reshape(*shape, *values.shape[1:]), (*outer, *own), outer | own)
    for suffix, found in (
        zip(("average", "error"), averages, strict=True) if plan.average_from is not None else ()
    ):
        more = _labelled(headings, found.reshape(*shape, -1), (*outer, *own), outer | own, len(outer))
        data = data.assign(
            {_unused(f"{name}_{suffix}", data.variables): more[name].variable for name in more}
        )
    dims = (*outer, *["run"] * keep)
    for name, extra in (("stop", stop), ("events", events), ("end", end)):
        data.coords[_unused(name, data.variables)] = dims, extra.reshape((*shape, *each[1:]))
    data.attrs = {} if plan.resumed else {"seed": plan.seed}
    data.attrs |= {"runs": plan.runs, "events": int(events.sum())}
    return data.assign_attrs(swept=list(outer)) if outer else data


def labelled(
    observables: tuple[Observable, ...], values: Column, dims: tuple[str, ...], coords: dict[str, Any]
) -> xr.Dataset:
    """A dataset of values whose last axis is the observables."""
    return _labelled(list(map(Heading.of, observables)), values, dims, coords)


def _labelled(
    headings: Sequence[Heading],
    values: Column,
    dims: tuple[str, ...],
    coords: dict[str, Any],
    used: int | None = None,
) -> xr.Dataset:
    """Group the observables into families. With `used`, the values have only the first `used` dims."""
    families: dict[str, dict[tuple[Label, ...], int]] = {}
    for position, heading in enumerate(headings):
        families.setdefault(heading.family, {})[heading.labels] = position
    coords, variables = dict(coords), {}
    for family, members in families.items():
        positions = list(members.values())
        axes = headings[positions[0]].axes
        levels: list[list[Any]] = [list(dict.fromkeys(level)) for level in zip(*members, strict=True)]
        if math.prod(map(len, levels)) == len(members):
            positions = [members[labels] for labels in product(*levels)]
        else:  # a filtered family does not fill a grid, so it gets one axis
            axes, levels = ("_".join(axes),), [[headings[n].name.removeprefix(family) for n in positions]]
        own: list[str] = []
        for axis, level in zip(axes, levels, strict=True):
            while axis in families or axis in (*own, *dims, *RECORDED) or coords.get(axis, level) != level:
                axis = f"{family}_{axis}"
            coords[axis] = level
            own.append(axis)
        block = values[..., _selector(positions)].reshape((*values.shape[:-1], *map(len, levels)))
        name = _unused(family, (*dims, *RECORDED))
        variables[name if name == family else _unused(name, families)] = ((*dims[:used], *own), block)
    return xr.Dataset(variables, coords)


def _selector(positions: list[int]) -> slice | list[int]:
    """The positions as a slice if they are consecutive, since indexing by a slice copies nothing."""
    span = range(positions[0], positions[-1] + 1)
    return slice(span.start, span.stop) if positions == list(span) else positions


def _unused(name: str, taken: Collection[Any]) -> str:
    return _unused(name + "_", taken) if name in taken else name
