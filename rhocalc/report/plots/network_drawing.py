"""A network's wiring as a picture, as DOT or as GraphML."""

import math
import random
from collections import Counter
from pathlib import Path
from typing import Any, Literal, NamedTuple, get_args

import numpy as np
lazy from matplotlib.axes import Axes
lazy from matplotlib.cm import ScalarMappable
lazy from matplotlib.collections import LineCollection
lazy from matplotlib.patches import FancyArrowPatch
lazy from matplotlib.path import Path as Curve
lazy from matplotlib.transforms import Affine2D, ScaledTranslation

from rhocalc.engine.observables.frame import Column
from rhocalc.files import FilePath, replacing
from rhocalc.formats.escaping import dot_string
from rhocalc.formats.graphml import write_graphml
from rhocalc.report.plots import canvas
from rhocalc.report.plots.canvas import INK, MUTED, literal
from rhocalc.report.plots.layout import Layout, places
from rhocalc.simulate.wiring import Wiring, nodes_of, wiring
from rhocalc.syntax.program import Program

By = Literal["weight", "rate"]

SUFFIXES = (*canvas.SUFFIXES, ".dot", ".gv", ".graphml")
DETAILED_NODES, DETAILED_EDGES = 60, 300  # up to these, nodes have names and edges have arrowheads
DRAWN_EDGES = 30_000
_LABELLED_EDGES = 12  # up to this many edges are labelled with their values
_BEND = 0.22
_NEURON = "#f3f6f9"


class _Stroke(NamedTuple):
    source: str
    target: str
    value: float  # NaN where it has none
    strength: float  # from 0 to 1


def draw(
    program: Program,
    ax: Axes | None = None,
    *,
    by: By = "weight",
    layout: Layout = "auto",
    resume: FilePath | None = None,
) -> Axes:
    """The network, at the start or in a saved state, with each synapse sized by its weight or its rate."""
    for name, value, choices in (("by", by, get_args(By)), ("layout", layout, get_args(Layout))):
        if value not in choices:
            raise ValueError(f"{name} is one of {', '.join(choices)}, not {value!r}")
    graph = wiring(program, resume)
    return paint(graph, canvas.axes_or_new(ax, _size(graph)), by, layout)


def write(graph: Wiring, path: FilePath, by: By = "weight", layout: Layout = "auto") -> None:
    """Write the network in the format that the suffix names."""
    suffix = Path(path).suffix.lower()
    if suffix in canvas.SUFFIXES:
        figure = canvas.blank_figure()
        figure.set_size_inches(_size(graph))
        paint(graph, figure.subplots(), by, layout)
        canvas.save(figure, path)
        return
    if suffix == ".graphml":
        write_graphml(graph, path)
        return
    with replacing(path) as scratch:
        scratch.write_text(dot(graph, by), encoding="utf-8")


def dot(graph: Wiring, by: By = "weight") -> str:
    def listed(facts: dict[str, Any]) -> str:
        return ", ".join(f"{name}={dot_string(value)}" for name, value in facts.items())

    lines = []
    for node, facts in graph.nodes(data=True):
        shape = "ellipse" if facts["kind"] == "neuron" else "box"
        lines.append(f"{dot_string(node)} [{listed(facts | {'shape': shape})}];")
    for stroke, (_, _, facts) in zip(_strokes(graph, by)[1], graph.edges(data=True), strict=True):
        # To Graphviz `weight` is a layout hint, and a whole number.
        own = {"synaptic_weight" if name == "weight" else name: value for name, value in facts.items()}
        own |= {
            "penwidth": f"{0.5 + 4 * stroke.strength:.2f}",
            "arrowhead": "tee" if stroke.value < 0 else "normal",
        }
        lines.append(f"{dot_string(stroke.source)} -> {dot_string(stroke.target)} [{listed(own)}];")
    return "digraph {\n" + "".join(f"  {line}\n" for line in lines) + "}\n"


def _size(graph: Wiring) -> tuple[float, float]:
    return (5.5, 3) if len(graph) < 3 else (7, 5.5) if len(graph) < 16 else (10, 9)


def _strokes(graph: Wiring, by: By) -> tuple[By, list[_Stroke]]:
    """The measure that sizes the synapses, and a stroke for each. Without any weights it is the rate."""
    edges = list(graph.edges(data=True))
    by = by if any(by in facts for _, _, facts in edges) else "rate"
    values = np.array([facts.get(by, np.nan) for _, _, facts in edges], float)
    values[~np.isfinite(values)] = np.nan
    strengths = np.nan_to_num(abs(values))
    # Synapses that are all alike are of middling width.
    strengths /= (strengths.max(initial=0) or 1) * (
        2 if len(np.unique(values[~np.isnan(values)])) == 1 else 1
    )
    return by, [
        _Stroke(a, b, v, s)
        for (a, b, _), v, s in zip(edges, values.tolist(), strengths.tolist(), strict=True)
    ]


def paint(graph: Wiring, ax: Axes, by: By, layout: Layout) -> Axes:
    neurons = nodes_of(graph, "neuron")
    loose = {node for node in graph.nodes - set(neurons) if graph.degree(node) == 1}
    # A large network hides channels with one connection, unless those are most of it.
    hidden = loose if len(graph) > DETAILED_NODES and 2 * len(loose) < graph.number_of_edges() else set()
    if hidden:
        graph = graph.copy()
        graph.remove_nodes_from(hidden)
    by, strokes = _strokes(graph, by)
    total = len(strokes)
    random.Random(0).shuffle(strokes)  # so that ties favour no part of the network
    strokes = sorted(strokes, key=lambda stroke: stroke.strength)[-DRAWN_EDGES:]
    values = np.array([stroke.value for stroke in strokes])
    known = values[~np.isnan(values)]
    shades, scale = canvas.weight_colours(*((known.min(), known.max()) if len(known) else (0, 0)))
    colours = shades.with_extremes(bad=MUTED)(scale(np.ma.masked_invalid(values)))
    if len(graph) <= DETAILED_NODES and total <= DETAILED_EDGES:
        _in_detail(ax, graph, places(graph, layout), strokes, colours)
    else:
        _in_bulk(ax, graph, places(graph, layout), strokes, colours)
    if len(set(known.tolist())) > 1:
        ax.figure.colorbar(ScalarMappable(scale, shades), ax=ax, label=by, shrink=0.6, aspect=25)
    notes = [
        f"{len(neurons):,} neuron{'s' * (len(neurons) != 1)}",
        f"{total:,} connection{'s' * (total != 1)}",
    ]
    notes += [f"{by} {known[0]:.3g}"] if len(set(known.tolist())) == 1 else []
    notes += [f"the strongest {len(strokes):,} shown"] * (len(strokes) < total)
    notes += [f"{len(hidden):,} loose channels not shown"] * bool(hidden)
    canvas.titled(ax, ", ".join(notes))
    ax.set_axis_off()
    return ax


def _in_detail(
    ax: Axes, graph: Wiring, places: dict[str, Column], strokes: list[_Stroke], colours: Column
) -> None:
    size = 13 if len(graph) < 8 else 10 if len(graph) < 24 else 8
    ax.update_datalim(list(places.values()) or [(0, 0)])
    ax.margins(0.14 if len(graph) < 16 else 0.06)
    ax.autoscale_view()
    boxes = {}
    for node, facts in graph.nodes(data=True):
        is_neuron, name = facts["kind"] == "neuron", literal(facts.get("label", node), 24)
        shape = (
            "square,pad=0.25" if not is_neuron else "circle,pad=0.45" if len(name) < 4 else "round,pad=0.45"
        )
        box = {"boxstyle": shape, "fc": _NEURON if is_neuron else "white", "ec": INK if is_neuron else MUTED}
        style: dict[str, Any] = {"fontsize": size if is_neuron else 0.8 * size, "color": INK, "zorder": 3}
        x, y = places[node]
        boxes[node] = ax.text(x, y, name, ha="center", va="center", bbox=box, **style).get_bbox_patch()
    widest = 5 if len(strokes) <= _LABELLED_EDGES else 3 if len(strokes) < 60 else 2
    repeats: Counter[tuple[str, str]] = Counter()
    for (source, target, value, strength), colour in zip(strokes, colours, strict=True):
        width, nth = 0.6 + (widest - 0.6) * strength, repeats[source, target]
        repeats[source, target] += 1
        if source == target:
            course, middle = _loop(ax, places[source], size, nth)
        else:
            course, middle = _arc(ax, places[source], places[target], nth + graph.has_edge(target, source))
            course |= {"patchA": boxes[source], "patchB": boxes[target], "shrinkB": 2 + width}
        bar, point = (
            f"|-|,widthA=0,widthB={3 + width}",
            f"-|>,head_length={5 + width},head_width={2 + width / 2}",
        )
        look: dict[str, Any] = {
            "color": colour,
            "lw": width,
            "ls": ":" if value == 0 else "-",
            "clip_on": False,
        }
        ax.add_artist(
            FancyArrowPatch(arrowstyle=bar if value < 0 else point, joinstyle="miter", **course, **look)
        )
        if len(strokes) <= _LABELLED_EDGES and value == value:
            box = {"boxstyle": "round,pad=0.15", "fc": "white", "ec": "none"}
            style = {"ha": "center", "va": "center", "fontsize": 0.8 * size, "color": INK, "bbox": box}
            ax.annotate(f"{value:.3g}", (0, 0), xycoords=middle, **style)


def _arc(ax: Axes, start: Column, end: Column, bends: int) -> tuple[dict[str, Any], Any]:
    """An arrow's course, and its middle. It bends on the screen, so that is known only when it is drawn."""

    def middle(_: Any) -> Affine2D:
        a, b = ax.transData.transform([start, end])
        return Affine2D().translate(*((a + b) / 2 + _BEND * bends / 2 * np.array([b[1] - a[1], a[0] - b[0]])))

    return {"posA": start, "posB": end, "connectionstyle": f"arc3,rad={_BEND * bends}"}, middle


def _loop(ax: Axes, place: Column, size: float, earlier: int) -> tuple[dict[str, Any], Any]:
    """The same for an arrow back to its own neuron, which is laid out above it in units of the type size."""
    anchor = ScaledTranslation(place[0], place[1], ax.transData)  # type: ignore[arg-type]
    around = Affine2D().scale(size / 72) + ax.figure.dpi_scale_trans + anchor
    reach = 4.5 + 2 * earlier
    curve = Curve(
        [(-0.5, 1), (-0.7 * reach, reach), (0.7 * reach, reach), (0.6, 1.2)],
        [Curve.MOVETO, *[Curve.CURVE4] * 3],
    )
    return {"path": curve, "transform": around}, Affine2D().translate(0, 0.75 * reach + 0.3) + around


def _in_bulk(
    ax: Axes, graph: Wiring, places: dict[str, Column], strokes: list[_Stroke], colours: Column
) -> None:
    lines = [(places[stroke.source], places[stroke.target]) for stroke in strokes]
    thinning = min(1.0, 700 / (len(strokes) or 1))  # the same ink, however many they are
    widths = [thinning * (0.2 + 1.6 * stroke.strength) for stroke in strokes]
    alpha = 0.3 + 0.5 * thinning
    ax.add_collection(
        LineCollection(lines, colors=colours, linewidths=widths, alpha=alpha, rasterized=len(lines) > 3000)
    )
    for kind, marker, colour in (("neuron", "o", INK), ("channel", "s", MUTED)):
        if own := [places[node] for node in nodes_of(graph, kind)]:
            size = min(6.0, max(1.0, 60 / math.sqrt(len(graph))))
            ax.plot(*np.transpose(own), marker, color=colour, ms=size, mew=0, rasterized=len(own) > 3000)
    points = np.array(list(places.values()))
    if np.allclose(np.hypot(*points.T).min(), 1):  # on a circle, some names show how it is numbered
        ax.set_aspect("equal")
        ax.margins(0.07)
        for node in list(graph)[:: -(-len(graph) // 20)]:
            name = literal(graph.nodes[node].get("label", node), 16)
            x, y = 1.06 * places[node]
            ax.text(x, y, name, ha="center", va="center", fontsize=8, color=INK)
