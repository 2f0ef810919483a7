import networkx as nx
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import rhocalc

EDGES = '[[j, i, edge(g, j, i, "weight")] for j in nodes(g), i in post(g, j)]'
DENSE = np.array([[0, 0.1, 0, 0], [0, 0, 0, -2], [0, 0, 0, 0], [3, 0, 0, 0]])
COLUMNS = {"source": [3, 0, 1], "target": [0, 1, 3], "weight": [3, 0.1, -2]}


def value(expression, g):
    return rhocalc.parse("param g;", g=g).start().value(expression)


@pytest.mark.parametrize(
    "graph",
    [
        *(sparse.coo_array(DENSE).asformat(kind) for kind in ("coo", "csr", "csc", "lil", "dok", "dia")),
        sparse.bsr_matrix(DENSE, blocksize=(2, 2)),
        sparse.coo_array(([1, 2, 0.1, -2], ([3, 3, 0, 1], [0, 0, 1, 3]))),  # a repeated entry is a sum
        COLUMNS,
        {name: np.array(column, float) for name, column in COLUMNS.items()},
        pd.DataFrame(COLUMNS, index=[7, 8, 9]).rename(columns=str.title),
    ],
    ids=lambda graph: type(graph).__name__,
)
def test_arrays_give_the_graph_that_they_describe(graph):
    assert value(EDGES, graph) == [[0, 1, 0.1], [1, 3, -2], [3, 0, 3]]


def test_a_matrix_keeps_its_lone_nodes_and_its_stored_zeros():
    matrix = sparse.csr_array(([0.0], ([0], [1])), shape=(3, 3))
    assert value(f"[nodes(g), {EDGES}]", matrix) == [[0, 1, 2], [[0, 1, 0]]]
    assert value('has_attribute(g, "weight")', sparse.csr_array(DENSE != 0)) is False


def test_columns_may_hold_names():
    columns = {"source": ["a", 1], "target": [1, "b"], "weight": ["strong", 2]}
    assert value(EDGES, columns) == [[1, "b", 2], ["a", 1, "strong"]]


@pytest.mark.parametrize(
    ("graph", "why"),
    [
        (sparse.csr_array(DENSE[:2]), "must be square"),
        (pd.DataFrame({"pre": [0], "post": [1]}), "needs the columns source and target"),
        (COLUMNS | {"delay": [1, 2]}, "column delay of g must have one value for each edge"),
        (COLUMNS | {"delay": 1}, "column delay of g must have one value for each edge"),
        (COLUMNS | {"target": [0, None, 3]}, "edge 1 of g has no target"),
        (COLUMNS | {"weight": [1, np.nan, 1]}, "from 0 to 1 has no weight"),
        ({"source": [0, 0], "target": [1, 1]}, "two edges from 0 to 1"),
    ],
)
def test_a_bad_graph_is_refused(graph, why):
    with pytest.raises(rhocalc.RhoError, match=why):
        value(EDGES, graph)


def test_any_other_dict_is_a_map_and_a_set_is_a_set():
    given = {"source": "a", "target": {2, 1}, "sizes": {2: 0.5, 1: True}}
    assert value("g", given) == {"source": "a", "target": [1, 2], "sizes": [[1, True], [2, 0.5]]}
    assert value('g.get("target") == Set(1, 2)', given) is True


def test_attributes_that_differ_only_in_case_stay_apart():
    graph = nx.DiGraph([(0, 1, {"W": 5, "w": 2, "Delay": 3})])
    assert value('[edge(g, 0, 1, name) for name in ["W", "w", "delay", "Delay"]]', graph) == [5, 2, 3, 3]
