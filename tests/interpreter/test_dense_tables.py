"""Tables over a graph's nodes and edges behave as those whose entries are hashed."""

import networkx as nx
import numpy as np
import pytest

import rhocalc
from rhocalc.engine.kernels import forecast
from rhocalc.interpreter import runtime
from rhocalc.simulate.run import engines, trajectory

SOURCE = """
channel soma, clock;
param g = random_graph(12, 4, 1);
weight w[j, i] = 1 / 10;
weight unused[i] = 3;
trace v[i] decay 5;
trace tag[j, i] decay 2;
key spike[j] = comm(@[*soma, j]) {
  rate 1;
  each i in post(g, j) { v[i] := v[i] + w[j, i]; tag[j, i] := tag[j, i] + 1; }
  each k in pre(g, j) { w[k, j] := w[k, j] + 1 / 10; }
  w[j, j] := w[j, j] + 1;
}
default { rate 30; }
observe first = sum([w[j, nodes(g)[0]] for j in pre(g, nodes(g)[0])]);
observe potential = v[nodes(g)[1]];
par (i in nodes(g) if i != nodes(g)[2]) { @[*soma, i]!!() | for (_ <= @[*soma, i]) { Nil } }
| for (@n <= clock) { @[*clock, n]!() | for (_ <- @[*clock, n]) { clock!(n + 1) } } | clock!(0)
"""
GRAPHS = {
    "numbered": {},
    "named": {"g": nx.relabel_nodes(nx.gnp_random_graph(9, 0.6, seed=1, directed=True), "n{}".format)},
    "with gaps": {"g": nx.relabel_nodes(nx.gnp_random_graph(9, 0.6, seed=2, directed=True), lambda n: 3 * n)},
}


@pytest.fixture(autouse=True)
def on_the_interpreter(monkeypatch):
    monkeypatch.setattr(engines, "_small_network", lambda *_: None)


@pytest.fixture
def path(tmp_path):
    (tmp_path / "m.rho").write_text(SOURCE)
    return tmp_path / "m.rho"


def weights(data):
    names = zip(data.weight_table.values, data.weight_row.values, data.weight_column.values, strict=True)
    return dict(zip(names, zip(data.weight_start.values, data.weight_end.values, strict=True), strict=True))


@pytest.mark.parametrize("params", GRAPHS.values(), ids=GRAPHS)
def test_a_run_through_several_rebuilds(path, params, monkeypatch):
    found, dense_tables = [], runtime.dense_tables
    monkeypatch.setattr(runtime, "dense_tables", lambda *a: found.append(dense_tables(*a)) or found[-1])
    dense = rhocalc.load(path, **params).run(200, points=20, rng=1, weights=True)
    assert found[0].keys() == {"w", "v", "tag"}
    monkeypatch.setattr(runtime, "dense_tables", lambda *_: {})
    hashed = rhocalc.load(path, **params).run(200, points=20, rng=1, weights=True)
    assert dense.first.equals(hashed.first) and dense.potential.equals(hashed.potential)
    assert weights(dense) == weights(hashed) and dense.first[0, -1] > 10


def test_a_resumed_run_takes_the_same_path(path, tmp_path):
    model = rhocalc.load(path)
    model.run(5, rng=1, save=tmp_path / "state.json")
    resumed, whole = model.run(10, resume=tmp_path / "state.json"), model.run(10, rng=1)
    assert resumed.first[0, -1] == whole.first[0, -1] and resumed.potential[0, -1] == whole.potential[0, -1]


@pytest.mark.parametrize("undo", [True, False])
def test_entries_that_the_run_has_not_met(path, undo):
    stepper = rhocalc.load(path).start(rng=1, undo=undo)
    for n in range(20, 26):
        assert stepper.table("unused", [n]).read() == [3]
        assert stepper.table("v", [n]).read() == [0]
        stepper.advance(steps=5)
    assert stepper.table("tag", [2] * 12, range(12)).read().tolist() == [0] * 12


def test_a_whole_table(path):
    stepper = rhocalc.load(path).start(rng=1)
    stepper.advance(steps=200)
    every = stepper.table("w")
    is_edge = every.indices[0] != every.indices[1]
    edges = stepper.table("w", every.indices[0][is_edge], every.indices[1][is_edge])
    assert edges.read().tolist() == every.read()[is_edge].tolist() and len(set(edges.read())) > 2
    edges.write(np.arange(is_edge.sum()))
    assert every.read()[is_edge].tolist() == list(range(is_edge.sum()))


def test_a_forecast_changes_no_path(tmp_path, monkeypatch):
    """Poisson input to a large network, whose rates change now and then."""
    (tmp_path / "m.rho").write_text("""
        channel noise, turn;
        weight gain[k] = 1;
        weight hits[i] = 0;
        key drive[i] = comm(@[*noise, i]) { rate i % 7 * gain[i % 2]; hits[i % 5] := hits[i % 5] + i; }
        key change = comm(turn) { rate 0.5; gain[0] := 3 - gain[0]; }
        default { rate 0; }
        observe total[k in range(5)] = hits[k];
        par (i in range(5000)) { @[*noise, i]!!() | for (_ <= @[*noise, i]) { Nil } }
        | turn!!() | for (_ <= turn) { after 0.1 { Nil } }
    """)
    model, made = rhocalc.load(tmp_path / "m.rho"), []
    monkeypatch.setattr(
        trajectory, "new_forecast", lambda m: made.append(forecast.new_forecast(m)) or made[-1]
    )
    foreseen = model.run(20, runs=2, rng=1, jobs=1)
    assert any(made[0].drawn) and foreseen.attrs["fired(change)"] > 5
    monkeypatch.setattr(forecast, "is_large", lambda _: False)
    assert model.run(20, runs=2, rng=1, jobs=1).equals(foreseen) and not any(made[-1].drawn)
