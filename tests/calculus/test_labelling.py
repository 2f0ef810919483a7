"""Scopes whose names colour refinement cannot tell apart."""

import random

import networkx as nx
import pytest

import rhocalc

READ = rhocalc.parse("channel e;").program.read


def scope(graph, seed):
    order = random.Random(seed).sample(sorted(graph), len(graph))
    edges = [f"e!(*n{order.index(a)} | *n{order.index(b)})" for a, b in graph.edges]
    random.Random(seed).shuffle(edges)
    return READ(f"new {', '.join(f'n{n}' for n in range(len(graph)))} in {{ {' | '.join(edges)} }}")


@pytest.mark.parametrize(
    "graph",
    [
        nx.star_graph(30),
        nx.balanced_tree(3, 3),
        nx.complete_graph(6),
        nx.petersen_graph(),
        nx.cycle_graph(12),
    ],
)
def test_symmetric_scopes_are_equal_under_any_renaming(graph):
    assert scope(graph, 1) == scope(graph, 2)


def test_regular_graphs_are_equal_just_when_they_are_isomorphic():
    graphs = [g for seed in range(14) if nx.is_connected(g := nx.random_regular_graph(3, 8, seed))]
    terms = [scope(graph, seed) for seed, graph in enumerate(graphs)]
    pairs = [
        (nx.is_isomorphic(graphs[i], graphs[j]), terms[i] == terms[j])
        for i in range(len(graphs))
        for j in range(i)
    ]
    assert {*pairs} == {(True, True), (False, False)}
