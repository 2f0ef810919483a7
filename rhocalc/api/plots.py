"""Pictures of the Dataset of a run or a sweep."""

import math
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from typing import Literal, get_args

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure
lazy from matplotlib import pyplot

from rhocalc.report.plots.canvas import axes_or_new
from rhocalc.report.plots.curves import NAMED, across, by_scale, observables, swept_params, weights
from rhocalc.report.plots.run_plots import raster, weight_matrix

Kind = Literal["raster", "observables", "weights", "matrix", "sweep"]

_TIMELESS = ("matrix", "sweep")
_PAINTERS = {
    "raster": raster,
    "observables": observables,
    "weights": weights,
    "matrix": weight_matrix,
    "sweep": across,
}


def plot(
    data: xr.Dataset, kind: Kind = "observables", ax: Axes | None = None, names: Iterable[str] | None = None
) -> Axes:
    """One picture of what `Model.run` or `Model.sweep` gave. `names` picks observables, or a weight table."""
    _check(data, kind)
    chosen = [names] if isinstance(names, str) else list(names or ())
    ax = axes_or_new(ax, (5.5, 4.5) if kind == "matrix" else (8, 3.5))
    _PAINTERS[kind](ax, data, chosen)
    return ax


def overview(data: xr.Dataset, kinds: Sequence[Kind] = (), figure: Figure | None = None) -> Figure:
    """Several pictures on one time axis: those named, or else each that has something to show."""
    for kind in kinds:
        _check(data, kind)
    kinds = list(dict.fromkeys(kinds or _worth_showing(data)))
    if figure is None:
        figure = pyplot.figure(layout="constrained")
    timed, aside = (
        [
            partial(plot, data, kind, names=names)
            for kind in kinds
            if (kind in _TIMELESS) == is_timeless
            for names in (by_scale(data) if kind in ("observables", "sweep") else [[]])
        ]
        for is_timeless in (False, True)
    )
    stacks = [stack for stack in (timed, aside) if stack]
    widths = [7.5 if stack is stacks[0] and kinds != ["matrix"] else 4.8 for stack in stacks]
    figure.set_size_inches(sum(widths), max(4, 0.5 + 2.1 * max(map(len, stacks))))
    columns = figure.subfigures(1, len(stacks), squeeze=False, width_ratios=widths)[0]
    for column, stack in zip(columns, stacks, strict=True):
        for panel, ax in zip(
            stack, column.subplots(len(stack), sharex=True, squeeze=False).flat, strict=True
        ):
            panel(ax=ax)
            ax.label_outer()
    if data.attrs.get("stop") == "interrupted":
        figure.suptitle("interrupted", color="firebrick")
    return figure


def _check(data: xr.Dataset, kind: str) -> None:
    if kind not in get_args(Kind):
        raise ValueError(f"a plot's kind is one of {', '.join(get_args(Kind))}, not {kind!r}")
    needed = {"raster": "event", "weights": "weight", "matrix": "weight"}.get(kind)
    if needed and needed not in data.dims and not (needed == "weight" and "weights" in data.attrs):
        raise ValueError(f"a {kind} plot needs the dataset of `model.run(..., {needed}s=True)`")
    if kind == "sweep" and not swept_params(data):
        raise ValueError("a sweep plot needs the dataset of `model.sweep`")


def _worth_showing(data: xr.Dataset) -> Iterator[Kind]:
    if data.sizes.get("event"):
        yield "raster"
    if swept := swept_params(data):
        yield "sweep"
    if math.prod(data.sizes[param] for param in swept) <= NAMED:
        yield "observables"
    if "weight" in data.dims:
        changed = (data.weight_start != data.weight_end).values
        if "followed" in data.dims and (changed.any() or np.ptp(data.weight_course.values, axis=0).any()):
            yield "weights"
        if (changed & (data.weight_column.values != "")).any():
            yield "matrix"
