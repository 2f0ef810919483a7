"""Observables and weights as curves, with a band for the spread of an ensemble."""

import math
from itertools import islice, product
from typing import Any, NamedTuple

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection

from rhocalc.engine.observables.frame import Column
from rhocalc.errors import suggestion
from rhocalc.report.plots.canvas import literal, name_ticks, titled

NAMED = 10  # more curves than this are drawn as a crowd
_CROWD = 200
_PANELS = 4


class _Curves(NamedTuple):
    family: str
    names: list[str]  # of the first few
    mean: Column  # by member and time
    sd: Column | None


def families_of(data: xr.Dataset) -> list[str]:
    return [str(name) for name in data if "time" in data[name].dims]


def swept_params(data: xr.Dataset) -> list[str]:
    swept = data.attrs.get("swept", "")  # a line for each
    return [name for name in swept.splitlines() if name in data.dims]


def by_scale(data: xr.Dataset) -> list[list[str]]:
    """A panel for each of a few observables. Many share panels with those of about their size."""
    families = families_of(data)
    if len(families) < _PANELS:
        return [[family] for family in families]
    panels: dict[int, list[str]] = {}
    for family in families:
        values = data[family].values
        size = np.abs(values[np.isfinite(values)]).max(initial=0)
        panels.setdefault(math.floor(math.log(size or 1, 30)), []).append(family)
    ordered = [panels[scale] for scale in sorted(panels, reverse=True)]
    return [
        *ordered[: _PANELS - 1],
        *filter(None, [[name for rest in ordered[_PANELS - 1 :] for name in rest]]),
    ]


def observables(ax: Axes, data: xr.Dataset, names: list[str]) -> None:
    found, title = _gathered(data, names, "time")
    _draw(ax, data.time.values, found)
    titled(ax, title)


def across(ax: Axes, data: xr.Dataset, names: list[str]) -> None:
    """The end of each point of a sweep, against the param that has the most values."""
    param = max(swept_params(data), key=lambda name: data.sizes[name])
    is_numeric = data[param].dtype.kind in "if"
    data = (data.sortby(param) if is_numeric else data).isel(time=[-1])
    found, title = _gathered(data, names, param)
    values = data[param].values
    if is_numeric and 0 < 100 * values.min() <= values.max() and np.median(values) < values.max() / 4:
        ax.set_xscale("log")
    _draw(ax, values if is_numeric else np.arange(len(values), dtype=float), found, param)
    if not is_numeric:
        name_ticks(ax.xaxis, values.tolist())
    titled(ax, f"at the end, {title}")


def _gathered(data: xr.Dataset, names: list[str], along: str) -> tuple[list[_Curves], str]:
    """The curves of the named observables, or of all of them, and a title for those."""
    families = families_of(data)
    for name in set(names) - set(families):
        raise ValueError(f"there is no observable named {name}{suggestion(name, families)}")
    runs = data.sizes.get("run", data.attrs.get("runs", 1) if "statistic" in data.dims else 1)
    found = []
    for family in names or families:
        mean = sd = data[family]
        if "statistic" in mean.dims:
            mean, sd = mean.sel(statistic="mean"), mean.sel(statistic="sd")
        elif "run" in mean.dims:
            mean, sd = mean.mean("run", skipna=False), mean.std("run", skipna=False, ddof=int(runs > 1))
        axes = [dim for dim in mean.dims if dim not in ("time", along)]
        members = islice(product(*([f"{a}={x}" for x in mean[a].values[:NAMED]] for a in axes)), NAMED)
        labels = [f"{family} {', '.join(member)}".strip() for member in members]
        found.append(_Curves(family, labels, _rows(mean, along), _rows(sd, along) if runs > 1 else None))
    banded = any(len(curves.mean) <= NAMED for curves in found)
    note = f": mean{' ± sd' * banded} of {runs:,} runs" if runs > 1 else ""
    return found, (found[0].family if len(found) == 1 else "observables") + note


def _rows(values: xr.DataArray, along: str) -> Column:
    return values.transpose(..., along).values.reshape(-1, values.sizes[along])


def weights(ax: Axes, data: xr.Dataset, tables: list[str]) -> None:
    if "followed" not in data.dims:
        titled(ax, "no update writes a weight")
        return
    names, course, found = data.followed.values.tolist(), _rows(data.weight_course, "time"), []
    for table in tables or dict.fromkeys(name.partition("[")[0] for name in names):
        if own := [n for n, name in enumerate(names) if name.partition("[")[0] == table]:
            found.append(_Curves(table, [names[n] for n in own], course[own], None))
    _draw(ax, data.time.values, found)
    shown = sum(len(curves.mean) for curves in found)
    total = np.isin(data.weight_table.values, [curves.family for curves in found]).sum()
    sample = f": {shown} of {total:,}" if shown < total else ""
    titled(ax, f"weights{sample}{first_run_note(data)}" if found else "no update writes a weight")


def first_run_note(data: xr.Dataset) -> str:
    return " (first run)" if data.attrs.get("runs", 1) > 1 else ""


def _draw(ax: Axes, time: Column, families: list[_Curves], along: str = "time") -> None:
    lines = []
    if not np.isfinite(time).all():  # each point of a sweep ends at a time of its own
        time = np.arange(len(time), dtype=float)
        ax.set_xticks([0, 1], ["start", "end"])
    sparse: dict[str, Any] = {"marker": "o", "linestyle": ":"} if len(time) < 3 or along != "time" else {}
    for family, names, mean, sd in families:
        if len(mean) > NAMED:
            (line,) = ax.plot(time, mean.mean(0), linewidth=2, zorder=3, **sparse)
            lines.append((line, f"{family}, mean of {len(mean):,}"))
            some = mean[np.random.default_rng(0).permutation(len(mean))[:_CROWD]]
            crowd = np.stack(np.broadcast_arrays(time, some), axis=-1)
            alpha = min(0.5, 2 / math.sqrt(len(some)))
            ax.add_collection(
                LineCollection(list(crowd), colors=line.get_color(), linewidths=0.6, alpha=alpha)
            )
            ax.autoscale_view()
            continue
        for n, name in enumerate(names):
            style = sparse or {"linestyle": ("-", "--", ":")[len(lines) // NAMED % 3]}
            held = "steps-post" if sd is None and not sparse and len(np.unique(mean[n])) <= 20 else "default"
            (line,) = ax.plot(time, mean[n], linewidth=1.4, drawstyle=held, **style)
            lines.append((line, name))
            if sd is not None:
                ax.fill_between(
                    time, mean[n] - sd[n], mean[n] + sd[n], color=line.get_color(), alpha=0.2, lw=0
                )
    if len(lines) > 1 or (lines and lines[0][1] != families[0].family):
        shown = lines[: 2 * NAMED]
        ax.legend(
            [line for line, _ in shown],
            [literal(name, 32) for _, name in shown],
            title=f"{len(shown)} of {len(lines)}" if len(shown) < len(lines) else None,
            fontsize="small" if len(shown) < 5 else "x-small",
            ncols=-(-len(shown) // 5),
            framealpha=0.7,
        )
    time_axis(ax, time if along == "time" else time[:1])
    ax.set_xlabel(literal(along))


def time_axis(ax: Axes, time: Column) -> None:
    if time[0] < time[-1]:
        margin = (time[-1] - time[0]) * 0.01
        ax.set_xlim(time[0] - margin, time[-1] + margin)
    ax.set_xlabel("time")
    ax.spines[["top", "right"]].set_visible(False)
