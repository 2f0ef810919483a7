"""Where the nodes of a drawing go."""

import math
from collections import Counter
from typing import Literal

import networkx as nx
import numpy as np

from rhocalc import limits
from rhocalc.engine.observables.frame import Column
from rhocalc.simulate.wiring import Wiring

Layout = Literal["auto", "circle", "layers", "spring"]

SPRING_NODES = 5_000
_SMALL = 60


def places(graph: Wiring, layout: Layout) -> dict[str, Column]:
    plain: nx.DiGraph[str] = nx.DiGraph(graph.edges())
    plain.add_nodes_from(graph)
    plain.remove_edges_from(list(nx.selfloop_edges(plain)))
    if layout == "auto":
        feeds_forward = nx.is_directed_acyclic_graph(plain) and 0 < nx.dag_longest_path_length(plain) < 12
        is_small = 2 < len(graph) <= _SMALL and nx.is_weakly_connected(plain)
        is_sparse = plain.number_of_edges() < 2 * len(graph)
        layout = "layers" if feeds_forward else "spring" if is_small and is_sparse else "circle"
    if layout == "layers":
        return _layers(graph, plain)
    if layout == "spring" and len(graph) > 2:
        limits.within(len(graph), SPRING_NODES, "nodes for a spring layout")
        joined = plain.to_undirected()
        if len(graph) <= _SMALL and nx.is_connected(joined):
            return dict(nx.kamada_kawai_layout(joined))
        return dict(nx.spring_layout(joined, seed=0))
    return _circle(graph, plain)


def _circle(graph: Wiring, plain: nx.DiGraph[str]) -> dict[str, Column]:
    """In order, clockwise from the left. A channel that hangs on one neuron sits just outside it."""
    hosts = {
        n: next(nx.all_neighbors(plain, n))
        for n in graph
        if "label" in graph.nodes[n] and plain.degree(n) == 1
    }
    ring = [node for node in graph if node not in hosts]
    angles = {node: math.pi - 2 * math.pi * n / len(ring) for n, node in enumerate(ring)}
    guests, seated = Counter(hosts.values()), Counter[str]()
    for node, host in hosts.items():
        seated[host] += 1
        angles[node] = angles[host] + (seated[host] / (guests[host] + 1) - 0.5) * 2 * math.pi / len(ring)
    return {
        node: np.round([math.cos(a), math.sin(a)], 12) * (1 + 0.35 * (node in hosts))
        for node, a in angles.items()
    }


def _layers(graph: Wiring, plain: nx.DiGraph[str]) -> dict[str, Column]:
    """From left to right. The members of a cycle share a layer."""
    merged = nx.condensation(plain)
    rank = {node: n for n, node in enumerate(graph)}
    places: dict[str, Column] = {}
    for depth, generation in enumerate(nx.topological_generations(merged)):
        layer = sorted(
            (node for one in generation for node in merged.nodes[one]["members"]), key=rank.__getitem__
        )
        places |= {node: np.array([depth, -(n + 0.5) / len(layer)]) for n, node in enumerate(layer)}
    return places
