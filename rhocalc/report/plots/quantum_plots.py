"""Pictures of the complex instance. Each curve's classical shadow is dashed, in the same colour."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from rhocalc.quantum.expectations import Course
from rhocalc.quantum.operators import Array
from rhocalc.report.plots.canvas import MUTED, axes_or_new, blank_figure, literal, titled
from rhocalc.report.plots.curves import time_axis

_CURVES = 8
_FAINTEST = 1e-6  # on a logarithmic axis; the solver's error is not far below


class Panel(NamedTuple):
    title: str
    time: Array
    names: Sequence[str]
    curves: Array  # a row for each time, a column for each name
    shadows: Array | None = None
    is_logarithmic: bool = False


def observables(course: Course, shadow: Course, family: str | None = None) -> Panel:
    chosen = [n for n, one in enumerate(course.observables) if family in (None, one.family)]
    names = [course.observables[n].name for n in chosen]
    runs = f": mean of {course.facts['runs']:,} trajectories" if "runs" in course.facts else ""
    title = (family or "observables") + runs if chosen else "the model observes nothing"
    return Panel(title, course.time, names, course.mean[:, chosen], shadow.mean[:, chosen])


def populations(times: Array, own: Array, shadow: Array) -> Panel:
    order = np.argsort(-own.max(axis=0), kind="stable")
    title = "populations" + ", the largest first" * (len(order) > _CURVES)
    return Panel(title, times, [f"state {n}" for n in order], own[:, order], shadow[:, order])


def coherence(course: Course) -> Panel:
    title = "purity tr ρ², and coherence Σ |ρ[i, j]| over i ≠ j"
    return Panel(title, course.time, ["purity", "coherence"], np.column_stack([*course.by_time.values()]))


def silence(times: Array, own: Array, shadow: Array) -> Panel:
    both = np.column_stack([own, shadow])
    both[both < _FAINTEST] = np.nan
    title = "the chance of no spike yet (an exponential wait is a straight line)"
    return Panel(title, times, ["no spike yet"], both[:, :1], both[:, 1:], is_logarithmic=True)


def stacked(panels: Sequence[Panel]) -> Figure:
    """The panels one above another, on one time axis."""
    figure = blank_figure()
    figure.set_size_inches(8.5, 0.8 + 1.8 * len(panels))
    for panel, ax in zip(panels, figure.subplots(len(panels), sharex=True, squeeze=False)[:, 0], strict=True):
        plot(panel, ax).label_outer()
    return figure


def plot(panel: Panel, ax: Axes | None) -> Axes:
    ax, time, names = axes_or_new(ax, (8, 3.5)), panel.time, panel.names
    lines, labels = [], [literal(name, 24) for name in names[:_CURVES]]
    for n in range(len(labels)):
        lines += ax.plot(time, panel.curves[:, n], linewidth=1.6, marker="o" if len(time) < 3 else "")
        if panel.shadows is not None:
            ax.plot(time, panel.shadows[:, n], "--", linewidth=1.1, color=lines[-1].get_color(), alpha=0.8)
    if panel.shadows is not None:
        lines.append(Line2D([], [], linestyle="--", linewidth=1.1, color=MUTED))
        labels.append("classical shadow")
    title = f"{_CURVES} of {len(names):,}" if len(names) > _CURVES else None
    ax.legend(
        lines, labels, title=title, loc="upper left", bbox_to_anchor=(1, 1), fontsize="small", frameon=False
    )
    time_axis(ax, time)
    if panel.is_logarithmic:
        ax.set_yscale("log")
    titled(ax, panel.title)
    return ax
