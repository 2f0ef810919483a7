"""The reduction graph of a small chain: as networkx, as DOT and as a picture."""

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

import networkx as nx

from rhocalc import limits
from rhocalc.calculus.printing import shortened
from rhocalc.engine.network.pricing import label
from rhocalc.report.text.tables import dot_string

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

    from rhocalc.api.exploration import Exploration

MAX_GRAPH = 2_000_000
MAX_DRAWN = 300
_CAPTIONED = 30  # states, beyond which a picture only numbers them
_LINES = 6


def graph(chain: Exploration) -> nx.DiGraph[int]:
    limits.within(chain.transitions, MAX_GRAPH, "transitions for a graph (.mtx and .drn have no limit)")
    built: nx.DiGraph[int] = nx.DiGraph()
    built.add_nodes_from(
        (state, {"term": term}) for state, term in enumerate(chain.terms(range(chain.states)))
    )
    for name, column in chain.weights().items():
        nx.set_node_attributes(built, dict(enumerate(column.tolist())), name + " " * (name == "term"))
    names = [label(reaction) for reaction in chain.space.net.reactions]
    keys: dict[tuple[int, int], dict[str, None]] = {}
    for source, target, _, reaction in zip(*(column.tolist() for column in chain.space.edges()), strict=True):
        keys.setdefault((source, target), {})[names[reaction]] = None
    for source in range(chain.states):
        for target, rate in chain.space.chain.row(source).items():
            built.add_edge(source, target, rate=rate, keys=", ".join(keys[source, target]))
    return built


def _captions(chain: Exploration) -> list[list[str]]:
    """For each state, the parts of its term and the weights that tell it from the others."""
    weights = chain.weights()
    return [
        [*term.split(" | "), *(f"{name} = {column[state]:g}" for name, column in weights.items())]
        for state, term in enumerate(chain.terms(range(chain.states), varying_only=True))
    ]


def dot(chain: Exploration) -> Iterator[str]:
    built = graph(chain)
    yield "digraph chain {\n  node [shape=box, style=rounded];\n"
    for state, lines in enumerate(_captions(chain)):
        yield f"  {state} [label={dot_string(*lines)}{', peripheries=2' * (state == 0)}];\n"
    for source, target, edge in built.edges(data=True):
        yield f"  {source} -> {target} [label={dot_string(edge['keys'], format(edge['rate'], 'g'))}];\n"
    yield "}\n"


def draw(chain: Exploration, ax: Axes | Callable[..., Figure]) -> Axes:
    """States stand in columns, by their distance from the first. `ax` may be a maker of figures."""
    limits.within(chain.states, MAX_DRAWN, "states to draw (write a .dot or a .graphml file)")
    built, captioned = graph(chain), chain.states <= _CAPTIONED
    layers = list(nx.bfs_layers(built, [0]))
    tallest = max(map(len, layers))
    if callable(ax):
        step = min(2.0 if captioned else 0.6, 40 / max(len(layers), tallest))
        ax = ax(
            figsize=(max(2, step * len(layers)), max(2, step * tallest)), layout="constrained"
        ).add_subplot()
    at = {s: (x, (len(layer) - 1) / 2 - y) for x, layer in enumerate(layers) for y, s in enumerate(layer)}
    boxes = {}
    for state, lines in enumerate(_captions(chain)):
        shown = [shortened(line, 28) for line in lines[:_LINES]] + ["…"] * (len(lines) > _LINES)
        style = {"boxstyle": "round", "facecolor": "#dce9f5" if state else "#f9e2b6", "edgecolor": "#667"}
        text = "\n".join(shown) if captioned else str(state)
        boxes[state] = ax.text(*at[state], text, bbox=style, **_text(7)).get_bbox_patch()
    for source, target, edge in built.edges(data=True):
        (x0, y0), (x1, y1) = at[source], at[target]
        bend = 0.2 if built.has_edge(target, source) or x1 != x0 + 1 else 0.0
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
