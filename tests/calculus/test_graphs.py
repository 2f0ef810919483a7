import pickle
import random
from fractions import Fraction

import numpy as np
import pytest

from rhocalc.calculus import adjacency
from rhocalc.calculus.graphs import Graph, random_graph
from rhocalc.calculus.operators import MEANINGS
from rhocalc.calculus.terms import FALSE, TRUE
from rhocalc.errors import RhoError

edge, pre, post = MEANINGS["edge"], MEANINGS["pre"], MEANINGS["post"]


@pytest.mark.parametrize(
    ("size", "fanout"),
    [
        (1, 0),
        (2, 1),
        (5, 0),
        (17, 16),
        (22, 5),
        (23, 5),
        (86, 6),
        (87, 6),
        (129, 128),
        (1025, 3),
        (3000, 400),
    ],
)
def test_a_random_graph_is_the_one_that_the_standard_library_draws(size, fanout):
    for seed in (1, -(2**70)) if size < 2000 else (1,):
        draw = random.Random(seed).sample
        rows = [sorted((j + 1 + n) % size for n in draw(range(size - 1), fanout)) for j in range(size)]
        graph = random_graph(size, fanout, seed)
        assert [list(post(graph, j)) for j in range(size)] == rows
        assert list(pre(graph, size - 1)) == [j for j in range(size) if size - 1 in rows[j]]


def test_a_row_that_runs_out_of_random_words_is_drawn_again(monkeypatch):
    expected = [adjacency.random_targets(size, 9, 3) for size in (12, 200)]
    monkeypatch.setattr(adjacency, "_BATCH", -30)
    assert [adjacency.random_targets(size, 9, 3) for size in (12, 200)] == expected


def test_the_canonical_text_is_the_one_that_saved_states_hold():
    edges = [("b", "a"), ("a", "c"), ("a", "b")]
    graph = Graph("g", ["d"], edges, {"weight": {("b", "a"): Fraction(1, 2), ("a", "b"): 3}})
    assert pickle.loads(pickle.dumps(graph)).canonical_text() == (
        "({'a': ('b', 'c'), 'b': ('a',), 'c': (), 'd': ()}, "
        "{'weight': {('b', 'a'): Fraction(1, 2), ('a', 'b'): 3}})"
    )


def test_arrays_give_the_same_graph_as_a_list_of_edges():
    nodes, weights = [30, 10, 20], np.array([0.1, np.nan, -2])
    ends = np.array([0, 1, 1]), np.array([1, 0, 2])
    graph = Graph.from_arrays("g", nodes, *ends, {"weight": weights, "kind": ["x", "y", None]})
    assert graph.outgoing == Graph("g", nodes, [(30, 10), (10, 30), (10, 20)], {}).outgoing
    assert (post(graph, 10), pre(graph, 10), pre(graph, 20)) == ((20, 30), (30,), (10,))
    assert [edge(graph, 30, 10, "weight"), edge(graph, 10, 20, "weight")] == [Fraction(1, 10), -2]
    assert edge(graph, 10, 30, "kind") == "y"
    with pytest.raises(RhoError, match="from 10 to 30 has no weight"):
        edge(graph, 10, 30, "weight")
    with pytest.raises(RhoError, match="no edge from 20 to 10"):
        edge(graph, 20, 10, "weight")
    with pytest.raises(RhoError, match="two edges from 10 to 30"):
        Graph.from_arrays("g", nodes, np.array([1, 2, 1]), np.array([0, 0, 0]), {})
    other = Graph.from_arrays("g", nodes, *ends, {"weight": weights + 1, "kind": ["x", "y", None]})
    assert other.canonical_text() != graph.canonical_text()


def test_an_attribute_is_found_by_its_exact_name_first():
    graph = Graph("g", (), [(0, 1)], {name: {(0, 1): n} for n, name in enumerate(["Wt", "wt", "Delay"])})
    assert [edge(graph, 0, 1, name) for name in ("Wt", "wt", "delay")] == [0, 1, 2]
    assert [MEANINGS["has_attribute"](graph, name) for name in ("DELAY", "speed")] == [TRUE, FALSE]
    with pytest.raises(RhoError, match="could mean Wt or wt"):
        edge(graph, 0, 1, "WT")
