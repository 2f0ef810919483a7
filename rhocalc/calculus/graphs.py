"""Directed graphs as values, and the functions on them."""

import hashlib
from array import array
from bisect import bisect_left
from collections.abc import Iterable, Mapping, Sequence
from fractions import Fraction
from functools import cached_property, lru_cache
from itertools import chain
from typing import Any, Self

lazy import numpy as np

from rhocalc import limits
from rhocalc.calculus.adjacency import Adjacency, random_targets
from rhocalc.calculus.collections import LIST
from rhocalc.calculus.terms import Constant, Term
from rhocalc.calculus.values import ascending, number, whole, wrong
from rhocalc.errors import RhoError, suggestion
from rhocalc.expressions.row import ANY, TRUTH, Kind, Operator

type Edge = tuple[Term, Term]

_KEPT_NEIGHBOURS = 2_000_000  # items in the lists of neighbours that a graph remembers


class Graph(Constant):
    """`text` is an expression that gives this graph.

    `outgoing` and `incoming` number the nodes by their place in the sorted `nodes`, and each of their rows
    ascends. An edge's number is its place in `outgoing.others`. An attribute has a value for each such
    number: it is a list of terms with None for a gap, or an array of floats with NaN for one.
    """

    nodes: tuple[Term, ...]
    outgoing: Adjacency
    attributes: dict[str, Sequence[Term | None]]
    _as_given: array[int] | None = None  # the edges' numbers, in the order in which they were listed
    _kept = 0

    def __init__(
        self, text: str, nodes: Iterable[Term], edges: list[Edge], attributes: dict[str, dict[Edge, Term]]
    ) -> None:
        super().__init__(text)
        self.nodes = tuple(sorted(dict.fromkeys(chain(nodes, chain.from_iterable(edges))), key=ascending))
        size, positions = len(self.nodes), self._positions if edges else {}
        codes = [positions[source] * size + positions[target] for source, target in edges]
        order = sorted(range(len(edges)), key=codes.__getitem__)
        codes.sort()
        starts = array("q", [bisect_left(codes, node * size) for node in range(size + 1)])
        self.outgoing = Adjacency(starts, array("i", [code % size for code in codes]))
        self.attributes = {name: [values.get(edges[n]) for n in order] for name, values in attributes.items()}
        if attributes:
            self._as_given = array("i", sorted(range(len(edges)), key=order.__getitem__))

    @classmethod
    def from_arrays(
        cls, text: str, nodes: Iterable[Term], sources: Any, targets: Any, attributes: Mapping[str, Any]
    ) -> Self:
        """`sources` and `targets` are places in `nodes`. Each attribute has one value for each edge."""
        given = tuple(nodes)
        limits.within(len(sources), limits.EDGES, "edges in a graph")
        graph = cls(text, given, [], {})
        size, places = len(graph.nodes), np.array([graph.position(node) for node in given], np.int64)
        codes = places[sources] * size + places[targets]
        order = np.argsort(codes, stable=True)
        codes = codes[order]
        if len(repeated := codes[1:][codes[1:] == codes[:-1]]):
            source, target = (graph.nodes[end] for end in divmod(int(repeated[0]), size))
            raise RhoError("model", f"{text} has two edges from {source!r} to {target!r}")
        starts = np.searchsorted(codes, np.arange(size + 1) * size)
        graph.outgoing = Adjacency(_packed("q", starts), _packed("i", codes % max(size, 1)))
        for name, values in attributes.items():
            if not (isinstance(values, np.ndarray) and values.dtype.kind in "iuf"):
                graph.attributes[name] = [values[n] for n in order.tolist()]
            elif np.isinf(values).any():
                raise RhoError("model", f"the attribute {name} of {text} must be finite")
            else:
                graph.attributes[name] = _packed("d", values[order])
        return graph

    @cached_property
    def incoming(self) -> Adjacency:
        return self.outgoing.reversed()

    @cached_property
    def is_numbered(self) -> bool:
        return self.nodes == tuple(range(len(self.nodes)))

    @cached_property
    def _positions(self) -> dict[Term, int]:
        return {node: position for position, node in enumerate(self.nodes)}

    @cached_property
    def _rows(self) -> dict[tuple[Term, bool], tuple[Term, ...]]:
        return {}

    def position(self, node: Term) -> int | None:
        if type(node) is int and 0 <= node < len(self.nodes) and self.nodes[node] == node:
            return node
        return self._positions.get(node)

    def edge_number(self, source: Term, target: Term) -> int | None:
        row, column = self.position(source), self.position(target)
        if row is None or column is None:
            return None
        starts, others = self.outgoing
        found = bisect_left(others, column, starts[row], starts[row + 1])
        return found if found < starts[row + 1] and others[found] == column else None

    def targets(self, node: Term) -> tuple[Term, ...]:
        return self._neighbours(node, True)

    def sources(self, node: Term) -> tuple[Term, ...]:
        return self._neighbours(node, False)

    def _neighbours(self, node: Term, forward: bool) -> tuple[Term, ...]:
        """Recent lists are kept, since each synapse of a neuron may ask for the same one."""
        if (found := self._rows.get((node, forward))) is None:
            if (position := self.position(node)) is None:
                raise wrong("the second argument", "a node of the graph", node)
            found = self._nodes_at((self.outgoing if forward else self.incoming).row(position))
            if self._kept > _KEPT_NEIGHBOURS:
                self._rows.clear()
                self._kept = 0
            self._rows[node, forward] = found
            self._kept += len(found) + 1
        return found

    def _nodes_at(self, positions: Iterable[int]) -> tuple[Term, ...]:
        return tuple(map(self.nodes.__getitem__, positions))

    def attribute(self, name: Term) -> Sequence[Term | None] | None:
        """The attribute of this name, or else the only one that differs from it in letter case alone."""
        if type(name) is not str:
            raise wrong("an attribute", "a string", name)
        if name in self.attributes:
            return self.attributes[name]
        alike = [known for known in self.attributes if known.casefold() == name.casefold()]
        if len(alike) > 1:
            raise RhoError("model", f"the attribute {name} could mean {' or '.join(alike)}")
        return self.attributes[alike[0]] if alike else None

    def canonical_text(self) -> str:
        """Text that identifies the edges and attributes. Saved states and sweep stores hold its hash."""
        if len(self.outgoing.others) > limits.LIST_LENGTH or (self.attributes and self._as_given is None):
            digest = hashlib.sha256()
            for part in (self.nodes, *self.outgoing, *chain(*self.attributes.items())):
                digest.update(part if isinstance(part, array) else repr(part).encode())
            return digest.hexdigest()
        post = {node: self._nodes_at(self.outgoing.row(n)) for n, node in enumerate(self.nodes)}
        edges = [(source, target) for source in post for target in post[source]] if self.attributes else []
        attributes = {
            name: {edges[n]: values[n] for n in self._as_given or () if values[n] is not None}
            for name, values in self.attributes.items()
        }
        return repr((post, attributes))


def _packed(code: str, values: Any) -> array[Any]:
    return array(code, values.astype(code).tobytes())


@lru_cache(maxsize=4)
def random_graph(size: Term, fanout: Term, seed: Term) -> Graph:
    """Each node has `fanout` distinct targets, drawn uniformly from the other nodes."""
    fanout, size = whole(fanout, "a fan-out", least=0), whole(size, "a number of nodes", least=1)
    if fanout >= size:
        raise RhoError("model", f"a fan-out of {fanout} needs more than {size} nodes")
    limits.within(size, limits.LIST_LENGTH, "nodes in a graph")
    limits.within(size * fanout, limits.EDGES, "edges in a graph")
    seed = whole(seed, "a seed")
    graph = Graph(f"random_graph({size}, {fanout}, {seed})", (), [], {})
    graph.nodes = tuple(range(size))
    graph.incoming = random_targets(size, fanout, seed).reversed()
    graph.outgoing = graph.incoming.reversed()  # reversing twice sorts the rows
    return graph


def _edge(graph: Graph, source: Term, target: Term, name: Term) -> Term:
    values = graph.attribute(name)
    if (edge := graph.edge_number(source, target)) is None:
        raise RhoError("model", f"the graph has no edge from {source!r} to {target!r}")
    value = None if values is None else values[edge]
    if value is None or value != value:
        hint = suggestion(str(name), graph.attributes) if values is None else ""
        raise RhoError("model", f"the edge from {source!r} to {target!r} has no {name}{hint}")
    # A float from Python stands for the decimal that it prints as, here as in any param.
    return number(Fraction(repr(value))) if isinstance(values, array) else value


GRAPH = Kind("a graph", frozenset({Graph}))
GRAPH_OPERATORS = (
    Operator("random_graph", (ANY, ANY, ANY), GRAPH, random_graph),
    Operator("nodes", (GRAPH,), LIST, lambda graph: graph.nodes),
    Operator("pre", (GRAPH, ANY), LIST, Graph.sources),
    Operator("post", (GRAPH, ANY), LIST, Graph.targets),
    Operator("edge", (GRAPH, ANY, ANY, ANY), ANY, _edge),
    Operator("has_attribute", (GRAPH, ANY), TRUTH, lambda graph, name: graph.attribute(name) is not None),
)
