"""Draws a run's spike raster and its weight matrix."""

import math
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.axes import Axes
from numpy.typing import NDArray

from rhocalc.errors import suggestion
from rhocalc.report.plots.canvas import INK, MUTED, name_ticks, titled, weight_colours
from rhocalc.report.plots.curves import (
    first_run_note,
    time_axis,
)
from rhocalc.simulate.recording.neurons import natural

_MARKS = 30_000  # more spikes than this are drawn as rates
_PIXELS = 250  # rows or columns of an image, past which neighbours are averaged


def _ranked(labels: NDArray[Any]) -> tuple[NDArray[np.intp], list[Any]]:
    """Each label's position among the distinct ones, and those in their natural order."""
    codes, distinct = pd.factorize(labels)
    is_numeric = not any(isinstance(label, str) for label in distinct)
    order = sorted(
        range(len(distinct)), key=lambda n: distinct[n] if is_numeric else natural(str(distinct[n]))
    )
    return np.argsort(np.array(order, np.intp))[codes], [distinct[n] for n in order]


def raster(ax: Axes, data: xr.Dataset, _: list[str]) -> None:
    spiked = data.event_neuron.values != ""
    if "event_spike" in data.coords:
        spiked &= data.event_spike.values
    if "event_run" in data.coords:
        spiked &= data.event_run.values == (data.run.values.min() if "run" in data.coords else 0)
    times, share = data.event_time.values[spiked], data.event_time.attrs.get("share", 1)
    what = "spikes" if data.event_time.attrs.get("named", 1) else "firings"
    rows, names = _ranked(data.event_neuron.values[spiked])
    if names and all(name.isdecimal() for name in names) and int(names[-1]) < 10 * len(names) + 100:
        rows = np.array([int(name) for name in names])[rows]  # silent neurons get their rows too
        names = list(range(int(names[-1]) + 1))
    span = np.array([times.min(initial=data.time.values[0]), times.max(initial=data.time.values[-1])])
    if len(times) > min(_MARKS, 1000 * len(names)) and span[0] < span[1]:
        group = -(-len(names) // (_PIXELS // 2))
        edges = np.minimum(np.arange(0, len(names) + group, group), len(names)) - 0.5
        moments = np.linspace(span[0], span[1], 2 * _PIXELS + 1 if len(names) < 20 else _PIXELS + 1)
        counts = np.histogram2d(rows, times, (edges, moments))[0]
        rates = counts / (share * np.diff(edges)[:, None] * np.diff(moments))
        image = ax.pcolormesh(moments, edges, rates, cmap="bone_r", vmin=0, rasterized=True)
        ax.figure.colorbar(image, cax=ax.inset_axes((1.01, 0, 0.015, 1)), label=f"{what} per unit time")
    else:
        height = ax.get_position().height * ax.figure.bbox.height * 72 / ax.figure.dpi / max(len(names), 1)
        marker, size = (
            ("|", min(0.7 * height, 30)) if height > 3 else ("o", 1.5 if len(times) < 3000 else 0.9)
        )
        ax.plot(
            times, rows, marker, ms=size, mew=0.8 * (marker == "|"), color=INK, rasterized=len(times) > 3000
        )
    ax.set_ylim(-0.5, max(len(names), 1) - 0.5)
    name_ticks(ax.yaxis, names)
    ax.set_ylabel("neuron")
    time_axis(ax, span)
    count = f"{len(times):,}" if share == 1 else f"about {float(f'{len(times) / share:.3g}'):,.0f}"
    titled(ax, f"{what}: {count}{first_run_note(data)}")


def weight_matrix(ax: Axes, data: xr.Dataset, tables: list[str]) -> None:
    if "weight" not in data.dims:
        titled(ax, "the run has no weights")
        ax.set_axis_off()
        return
    owner, end = data.weight_table.values, data.weight_end.values
    square, changed = data.weight_column.values != "", end != data.weight_start.values
    table = next(iter([*tables, *owner[square & changed][:1], *owner[square][:1], *owner[:1]]), None)
    if not (own := owner == table).any():
        raise ValueError(f"the run has no weights named {table}{suggestion(str(table), set(owner))}")
    (rows, row_names), (columns, column_names) = map(
        _ranked, (data.weight_row.values[own], data.weight_column.values[own])
    )
    group = -(-max(len(row_names), len(column_names)) // (_PIXELS // 2))
    shape = -(-len(row_names) // group), -(-len(column_names) // group)
    cells = np.ravel_multi_index((rows // group, columns // group), shape)
    with np.errstate(invalid="ignore"):
        means = np.bincount(cells, end[own], math.prod(shape)) / np.bincount(
            cells, minlength=math.prod(shape)
        )
    # The scale takes in the starting values, so that colour shows how far the weights moved.
    levels = np.concatenate([end[own], data.weight_start.values[own]])
    colours, scale = weight_colours(levels.min(), levels.max())
    extent = (-0.5, shape[1] * group - 0.5, shape[0] * group - 0.5, -0.5)
    image = ax.imshow(
        means.reshape(shape), colours, scale, aspect="auto", interpolation="none", extent=extent
    )
    ax.set_box_aspect(min(max(shape[0] / shape[1], 0.5), 2))
    ax.figure.colorbar(image, cax=ax.inset_axes((1.03, 0, 0.04, 1)))
    if max(shape) <= 6:
        for (row, column), mean in np.ndenumerate(means.reshape(shape)):
            is_dark = mean == mean and sum(colours(scale(mean))[:3]) < 1.4
            text, colour = (f"{mean:.3g}", "white" if is_dark else INK) if mean == mean else ("·", MUTED)
            ax.text(column, row, text, ha="center", va="center", color=colour)
    name_ticks(ax.yaxis, row_names)
    name_ticks(ax.xaxis, column_names)
    ax.set(ylabel="first index", xlabel="second index" if square[own].any() else "")
    titled(ax, f"{table} at the end{first_run_note(data)}" + f", means over {group} × {group}" * (group > 1))
