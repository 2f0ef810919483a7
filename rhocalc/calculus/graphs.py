"""Directed graphs as values."""

import random
from collections.abc import Callable, Iterable
from functools import lru_cache

from rhocalc import limits
from rhocalc.calculus.terms import Constant, Term
from rhocalc.calculus.values import ascending, whole, wrong
from rhocalc.errors import RhoError, suggestion

Edge = tuple[Term, Term]


class Graph(Constant):
    """`text` is an expression that gives this graph. `attributes` holds, for each name, a value by edge."""

    __slots__ = ("attributes", "nodes", "post", "pre")

    def __init__(
        self, text: str, nodes: Iterable[Term], edges: list[Edge], attributes: dict[str, dict[Edge, Term]]
    ) -> None:
        super().__init__(text)
        self.nodes = tuple(sorted({*nodes, *(node for edge in edges for node in edge)}, key=ascending))
        self.attributes = attributes
        self.pre = self._neighbours((target, source) for source, target in edges)
        self.post = self._neighbours(edges)

    def _neighbours(self, edges: Iterable[Edge]) -> dict[Term, tuple[Term, ...]]:
        rank = {node: position for position, node in enumerate(self.nodes)}
        found: dict[Term, list[Term]] = {node: [] for node in self.nodes}
        for node, other in edges:
            found[node].append(other)
        return {node: tuple(sorted(others, key=rank.__getitem__)) for node, others in found.items()}


@lru_cache(maxsize=4)
def random_graph(size: Term, fanout: Term, seed: Term) -> Graph:
    """Each node has `fanout` distinct targets, drawn uniformly from the other nodes."""
    if whole(fanout, "a fan-out", least=0) >= whole(size, "a number of nodes", least=1):
        raise RhoError("model", f"a fan-out of {fanout} needs more than {size} nodes")
    limits.within(size * max(fanout, 1), limits.LIST_LENGTH, "edges in a graph")
    draw = random.Random(whole(seed, "a seed")).sample
    edges = [(j, (j + 1 + offset) % size) for j in range(size) for offset in draw(range(size - 1), fanout)]
    return Graph(f"random_graph({size}, {fanout}, {seed})", range(size), edges, {})


def _graph(value: Term) -> Graph:
    if type(value) is not Graph:
        raise wrong("the first argument", "a graph", value)
    return value


def _at(neighbours: dict[Term, tuple[Term, ...]], node: Term) -> tuple[Term, ...]:
    if node not in neighbours:
        raise wrong("the second argument", "a node of the graph", node)
    return neighbours[node]


def _edge(value: Term, source: Term, target: Term, attribute: Term) -> Term:
    graph = _graph(value)
    if type(attribute) is not str:
        raise wrong("an attribute", "a string", attribute)
    found = graph.attributes.get(attribute.casefold(), {}).get((source, target))
    if found is not None:
        return found
    if target not in graph.post.get(source, ()):
        raise RhoError("model", f"the graph has no edge from {source!r} to {target!r}")
    hint = "" if attribute.casefold() in graph.attributes else suggestion(attribute, graph.attributes)
    raise RhoError("model", f"the edge from {source!r} to {target!r} has no {attribute}{hint}")


GRAPH_FUNCTIONS: dict[str, tuple[Callable[..., Term], int, float]] = {
    "random_graph": (random_graph, 3, 3),
    "nodes": (lambda graph: _graph(graph).nodes, 1, 1),
    "pre": (lambda graph, node: _at(_graph(graph).pre, node), 2, 2),
    "post": (lambda graph, node: _at(_graph(graph).post, node), 2, 2),
    "edge": (_edge, 4, 4),
}
