"""Draws the reduction graph of a small chain."""

from collections.abc import Callable, Sequence
from typing import Any

import networkx as nx
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from rhocalc.calculus.printing import shortened
from rhocalc.formats.escaping import visible

MAX_DRAWN = 300
_CAPTIONED = 30  # states, beyond which a picture only numbers them
_LINES = 6


def draw(
    graph: nx.DiGraph[int], captions: Sequence[list[str]], first: list[int], ax: Axes | Callable[..., Figure]
) -> Axes:
    """States stand in columns, by their distance from the `first` ones. `ax` may be a maker of figures."""
    captioned = len(graph) <= _CAPTIONED
    layers = list(nx.bfs_layers(graph, first))
    tallest = max(map(len, layers))
    if callable(ax):
        step = min(2.0 if captioned else 0.6, 40 / max(len(layers), tallest))
        ax = ax(
            figsize=(max(2, step * len(layers)), max(2, step * tallest)), layout="constrained"
        ).add_subplot()
    at = {s: (x, (len(layer) - 1) / 2 - y) for x, layer in enumerate(layers) for y, s in enumerate(layer)}
    boxes = {}
    for state, lines in enumerate(captions):
        shown = [shortened(visible(line), 28) for line in lines[:_LINES]] + ["…"] * (len(lines) > _LINES)
        style = {
            "boxstyle": "round",
            "facecolor": "#f9e2b6" if state in first else "#dce9f5",
            "edgecolor": "#667",
        }
        text = "\n".join(shown) if captioned else str(state)
        boxes[state] = ax.text(*at[state], text, bbox=style, **_text(7)).get_bbox_patch()
    for source, target, edge in graph.edges(data=True):
        (x0, y0), (x1, y1) = at[source], at[target]
        bend = 0.2 if graph.has_edge(target, source) or x1 != x0 + 1 else 0.0
        ends = {"patchA": boxes[source], "patchB": boxes[target], "connectionstyle": f"arc3,rad={bend}"}
        ax.annotate("", (x1, y1), (x0, y0), arrowprops={"arrowstyle": "-|>", "color": "#667", **ends})
        if captioned:
            x, y = (x0 + x1 + bend * (y1 - y0)) / 2, (y0 + y1 - bend * (x1 - x0)) / 2
            ax.text(x, y, f"{edge['rate']:.3g}", backgroundcolor="#ffffffd0", **_text(7), zorder=4)
    ax.set(xlim=(-0.5, len(layers) - 0.5), ylim=(-tallest / 2, tallest / 2), aspect="equal")
    ax.set_axis_off()
    return ax


def _text(points: int) -> dict[str, Any]:
    return {"ha": "center", "va": "center", "fontsize": points, "parse_math": False}
