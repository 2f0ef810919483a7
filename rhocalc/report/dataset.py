"""Results as an xarray Dataset."""

from __future__ import annotations

from itertools import product
from typing import Any

import numpy as np
import xarray as xr

from rhocalc.calculus.printing import brief
from rhocalc.network.frame import Column
from rhocalc.simulate.results import Results
from rhocalc.simulate.run import STOPS
from rhocalc.syntax.foreign import to_python
from rhocalc.theory.theory import Observable


def dataset(results: Results) -> xr.Dataset:
    """One variable for each observable, by run and time, and by its indices if it has any."""
    assert results.kept is not None
    values, stop, events, end = (np.concatenate([batch[n] for batch in results.kept]) for n in range(4))
    data = labelled(
        results.observables, values, ("run", "time"), {"run": np.arange(len(values)), "time": results.time}
    )
    extras: dict[str, Any] = {
        "stop": ("run", np.array(list(STOPS.values()))[stop]),
        "events": ("run", events),
        "end": ("run", end),
    }
    data = data.assign_coords({_unused(name, data): extra for name, extra in extras.items()})
    reply = results.as_dict()
    data.attrs = {name: reply[name] for name in ("seed", "stop", "events", "output")}
    data.attrs |= {f"fired({key})": count for key, count in reply["fired"].items()}
    for name, (mean, error, settled) in results.averages().items():
        data.attrs[f"average({name})"] = [mean, error if settled else np.nan]
    return data


def labelled(
    observables: tuple[Observable, ...], values: Column, dims: tuple[str, ...], coords: dict[str, Any]
) -> xr.Dataset:
    """A dataset of values whose last axis is the observables."""
    families: dict[str, list[int]] = {}
    for position, observable in enumerate(observables):
        families.setdefault(observable.family, []).append(position)
    coords, variables = dict(coords), {}
    for family, positions in families.items():
        indices = [observables[position].indices for position in positions]
        axes = observables[positions[0]].axes
        levels = [list(dict.fromkeys(column)) for column in zip(*indices, strict=True)]
        if np.prod([len(level) for level in levels]) != len(indices) or list(product(*levels)) != indices:
            axes, levels = ("_".join(axes),), [list(indices)]  # a filtered family is no grid
        own = []
        for axis, level in zip(axes, levels, strict=True):
            labels = (
                [to_python(x) for x in level]
                if all(map(_is_plain, level))
                else [brief(x, 1000) for x in level]
            )
            while (
                axis in families
                or axis in own
                or (axis in coords and list(coords[axis]) != labels)
                or axis in dims
            ):
                axis = f"{family}_{axis}"
            coords[axis] = labels
            own.append(axis)
        block = values[..., positions[0] : positions[-1] + 1].reshape(*values.shape[:-1], *map(len, levels))
        variables[_unused(family, dims)] = ((*dims, *own), block)
    return xr.Dataset(variables, coords)


def _is_plain(index: Any) -> bool:
    return isinstance(to_python(index), int | float | str)


def _unused(name: str, taken: Any) -> str:
    return _unused(name + "_", taken) if name in taken else name
