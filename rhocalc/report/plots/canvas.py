"""What all pictures share."""

import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

lazy from matplotlib import colormaps, pyplot
lazy from matplotlib.axes import Axes
lazy from matplotlib.axis import Axis
lazy from matplotlib.colors import Colormap, ListedColormap, LogNorm, Normalize
lazy from matplotlib.figure import Figure
lazy from matplotlib.ticker import MaxNLocator

from rhocalc.calculus.printing import shortened
from rhocalc.files import FilePath, replacing
from rhocalc.formats.escaping import visible

SUFFIXES = (".png", ".svg", ".pdf")
INK = "#22303c"
MUTED = "#8a949e"
_TICKS = 16


def axes_or_new(ax: Axes | None, size: tuple[float, float]) -> Axes:
    if ax is not None:
        return ax
    return pyplot.subplots(figsize=size, layout="constrained")[1]


def blank_figure() -> Figure:
    """A figure that needs no display."""
    return Figure(layout="constrained")


def save(figure: Figure, path: FilePath) -> None:
    with replacing(path) as scratch, scratch.open("wb") as file, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        figure.savefig(file, format=Path(path).suffix[1:].lower() or "png", dpi=130)


def literal(text: Any, width: int = 48) -> str:
    """A model's text, made safe for SVG, and escaped so that matplotlib does not read it as mathematics."""
    return shortened(visible(str(text)), width).replace("$", r"\$")


def titled(ax: Axes, title: str) -> None:
    ax.set_title(literal(title, 200), loc="left", fontsize="medium")


def name_ticks(axis: Axis, names: Sequence[Any]) -> None:
    """Label positions 0, 1, 2 and so on, or as many of them as fit."""
    few = len(names) <= _TICKS
    ticks = range(len(names)) if few else MaxNLocator(6, integer=True).tick_values(0, len(names) - 1)
    positions = [int(tick) for tick in ticks if 0 <= tick < len(names)]
    axis.set_ticks(positions, [literal(names[n], 24) for n in positions])
    if len(positions) > _TICKS // 2:
        axis.set_tick_params(labelsize="x-small")


def weight_colours(low: float, high: float) -> tuple[Colormap, Normalize]:
    """Light to dark for weights of one sign, and red against blue for both."""
    if low < 0:
        return colormaps["coolwarm_r"], Normalize(min(low, -high), max(-low, high))
    shades = ListedColormap([colormaps["viridis_r"](0.08 + 0.92 * n / 255) for n in range(256)])
    if 0 < 100 * low < high:
        return shades, LogNorm(low, high)
    return shades, Normalize(low, high) if low < high else Normalize(0, high or 1)
