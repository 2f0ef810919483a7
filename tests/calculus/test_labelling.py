"""Scopes whose names colour refinement cannot tell apart."""

import cProfile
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


def test_small_graphs_are_equal_just_when_they_are_isomorphic():
    graphs = [g for g in nx.graph_atlas_g()[2:209] if nx.is_connected(g)] + [*nx.nonisomorphic_trees(10)]
    terms = [scope(graph, 1) for graph in graphs]
    assert len({*terms}) == len(graphs)
    assert terms == [scope(graph, 2) for graph in graphs]


def twins(graph):
    """Two copies, joined at one node, so that no name is told from its twin without a choice."""
    both = nx.disjoint_union(graph, graph)
    both.add_edge(0, len(graph))
    return both


SHAPES = {
    "chain": nx.path_graph,
    "star": nx.star_graph,
    "binary tree": lambda k: nx.full_rary_tree(2, k - 1),
    "random tree": lambda k: nx.random_labeled_tree(k, seed=1),
    "twin trees": lambda k: twins(nx.full_rary_tree(2, k // 2 - 1)),
    "twin fans": lambda k: twins(nx.compose(nx.path_graph(k // 2), nx.star_graph(k // 2 - 1))),
}


@pytest.mark.parametrize("shape", SHAPES)
def test_the_work_of_labelling_grows_almost_linearly(shape):
    def calls(k):
        term = scope(SHAPES[shape](k), 1)
        unlabelled = type(term)(term.names, term.body)
        with cProfile.Profile() as profile:
            unlabelled.form({})
        return sum(entry.callcount for entry in profile.getstats())

    assert 4 < calls(512) / calls(64) < 16  # linear growth gives 8, and quadratic growth gives 64
