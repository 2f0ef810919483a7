"""Pictures of the complex instance. The classical shadow is dashed, in the colour of what it shadows."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Literal, get_args

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from rhocalc.quantum.expectations import Course
from rhocalc.quantum.operators import Array
from rhocalc.report.plots.canvas import MUTED, axes_or_new, blank_figure, literal, titled
from rhocalc.report.plots.curves import time_axis

if TYPE_CHECKING:
    from rhocalc.api.quantum import Observe, QuantumModel, Spikes

Kind = Literal["observables", "populations", "coherence", "silence"]

_CURVES = 8
_PANELS = 4  # of observables
_FAINTEST = 1e-6  # on a logarithmic axis; the solver's error is not far below


def plot(
    model: QuantumModel, times: Array, kind: Kind, ax: Axes | None, spike: Spikes, observe: Observe
) -> Axes:
    if kind not in get_args(Kind):
        raise ValueError(f"a plot's kind is one of {', '.join(get_args(Kind))}, not {kind!r}")
    ax = axes_or_new(ax, (8, 3.5))
    if kind == "populations":
        _populations(ax, model, times)
    elif kind == "silence":
        _silence(ax, model, times, spike)
    elif kind == "coherence":
        _coherence(ax, model.evolved(times, {}))
    else:
        _observables(ax, model.evolved(times, observe), model.shadow().evolved(times, observe))
    return ax


def overview(model: QuantumModel, course: Course, spike: Spikes) -> Figure:
    """A panel for each of the first few observables, then coherence, then the first spike."""
    families = list(dict.fromkeys(one.family for one in course.observables))[:_PANELS]
    is_exact = course.sd is None
    figure = blank_figure()
    count = (len(families) or is_exact) + is_exact + 1
    figure.set_size_inches(8.5, 0.8 + 1.8 * count)
    axes = figure.subplots(count, sharex=True, squeeze=False)[:, 0]
    shadow = model.shadow().evolved(course.time)
    for ax, family in zip(axes, families, strict=False):
        _observables(ax, course, shadow, family)
    if is_exact:
        if not families:
            _populations(axes[0], model, course.time)
        _coherence(axes[-2], course)
    _silence(axes[-1], model, course.time, spike, course.by_time.get("silence"))
    for ax in axes:
        ax.label_outer()
    return figure


def _observables(ax: Axes, course: Course, shadow: Course, family: str | None = None) -> None:
    chosen = [n for n, one in enumerate(course.observables) if family in (None, one.family)]
    names = [course.observables[n].name for n in chosen]
    _compared(ax, course.time, names, course.mean[:, chosen], shadow.mean[:, chosen])
    runs = f": mean of {course.facts['runs']:,} trajectories" if "runs" in course.facts else ""
    titled(ax, (family or "observables") + runs if chosen else "the model observes nothing")


def _populations(ax: Axes, model: QuantumModel, times: Array) -> None:
    own, shadow = (one.populations(times[-1], points=len(times)).values for one in (model, model.shadow()))
    order = np.argsort(-own.max(axis=0), kind="stable")
    _compared(ax, times, [f"state {n}" for n in order], own[:, order], shadow[:, order])
    titled(ax, "populations" + ", the largest first" * (len(order) > _CURVES))


def _coherence(ax: Axes, course: Course) -> None:
    _compared(ax, course.time, ["purity", "coherence"], np.column_stack([*course.by_time.values()]))
    titled(ax, "purity tr ρ², and coherence Σ |ρ[i, j]| over i ≠ j")


def _silence(ax: Axes, model: QuantumModel, times: Array, spike: Spikes, own: Array | None = None) -> None:
    def exact(one: QuantumModel) -> Array:
        return one.silence(times[-1], points=len(times), spike=spike).to_numpy()

    both = np.column_stack([exact(model) if own is None else own, exact(model.shadow())])
    both[both < _FAINTEST] = np.nan
    _compared(ax, times, ["no spike yet"], both[:, :1], both[:, 1:])
    ax.set_yscale("log")
    titled(ax, "the chance of no spike yet (an exponential wait is a straight line)")


def _compared(ax: Axes, time: Array, names: Sequence[str], own: Array, shadow: Array | None = None) -> None:
    from matplotlib.lines import Line2D

    lines, labels = [], [literal(name, 24) for name in names[:_CURVES]]
    for n in range(len(labels)):
        lines += ax.plot(time, own[:, n], linewidth=1.6, marker="o" if len(time) < 3 else "")
        if shadow is not None:
            ax.plot(time, shadow[:, n], "--", linewidth=1.1, color=lines[-1].get_color(), alpha=0.8)
    if shadow is not None:
        lines.append(Line2D([], [], linestyle="--", linewidth=1.1, color=MUTED))
        labels.append("classical shadow")
    title = f"{_CURVES} of {len(names):,}" if len(names) > _CURVES else None
    ax.legend(
        lines, labels, title=title, loc="upper left", bbox_to_anchor=(1, 1), fontsize="small", frameon=False
    )
    time_axis(ax, time)
