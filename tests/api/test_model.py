import copy
import pickle

import networkx as nx
import numpy as np
import pytest
import xarray as xr

import rhocalc

RING = """
channel net; param g; param flags; param pair;
key hop[i] = comm(@[*net, i]) { rate flags[0] ? pair[1] : 0; } default { rate 0; }
observe here[i in nodes(g)] = count(@[*net, i]);
par (i in nodes(g), k in post(g, i)) { for (_ <= @[*net, i]) { @[*net, k]!() } } | @[*net, 0]!()
"""


@pytest.mark.parametrize(
    "copied", [copy.copy, copy.deepcopy, lambda model: pickle.loads(pickle.dumps(model))]
)
def test_a_copy_of_a_model_that_has_run_takes_the_same_path(copied):
    model = rhocalc.parse(RING, g=nx.cycle_graph(3, nx.DiGraph), flags=np.array([True]), pair=("rate", 5))
    first = model.run(4, rng=1)
    assert first.attrs["fired(hop)"] > 0 and copied(model).check().propensity == 5
    xr.testing.assert_identical(copied(model).run(4, rng=1), first)


def test_a_pickled_model_needs_none_of_its_files(tmp_path):
    (tmp_path / "edges.csv").write_text("source,target\n0,1\n1,2\n")
    (tmp_path / "net.rho").write_text('observe size = len(nodes(graph("edges.csv"))); Nil')
    pickled = pickle.dumps(rhocalc.load(tmp_path / "net.rho"))
    for path in tmp_path.iterdir():
        path.unlink()
    assert pickle.loads(pickled).run(1, points=1)["size"].item() == 3


def test_a_model_does_not_change_with_the_callers_values():
    sizes, graph = np.array([1, 2, 3]), nx.path_graph(2)
    text = "param sizes; param g; param r = 1; observe x = 10 * sum(sizes) + len(nodes(g)); Nil"
    model = rhocalc.parse(text, sizes=sizes, g=graph)
    sizes[:] = 10
    graph.add_node(7)
    assert model.sweep({"r": [1]}, 1, points=1, jobs=1).x.item() == 62
    assert pickle.loads(pickle.dumps(model)).run(1, points=1).x.item() == 62


def test_observables_may_have_the_names_of_a_datasets_own_parts():
    names = ["time", "run", "end", "events", "stop", "event", "event_spike", "event_index"]
    model = rhocalc.parse("".join(f"observe {name} = {n};" for n, name in enumerate(names)) + "Nil")
    for events in (True, ["default"]):
        data = model.run(1, points=1, events=events)
        assert [data[name].item() for name in data] == list(range(len(names)))


def test_equivalent_takes_terms_beside_text():
    model = rhocalc.parse("channel a, b; for (_ <- a) { b!() } | a!()")
    assert model.equivalent(model.term(), "a!() | for (_ <- a) { b!() }").equivalent
    assert not model.equivalent(model.term(), model.term("a!()")).equivalent


def test_a_resumed_run_equals_an_unbroken_one(tmp_path):
    model, state = rhocalc.load("plastic_pair", eta=0.01), tmp_path / "state.json"
    model.run(2, rng=4, save=state)
    model.run(4, resume=state, save=state)
    rest, whole = model.run(6, points=3, resume=state), model.run(6, points=7, rng=4)
    xr.testing.assert_equal(rest.w01, whole.w01.sel(time=[4, 5, 6]))
    assert "seed" not in rest.attrs


def test_a_save_that_cannot_work_is_refused(tmp_path):
    (path := tmp_path / "net.rho").write_text("Nil")
    model = rhocalc.load(path)
    with pytest.raises(rhocalc.RhoError, match="would overwrite the input"):
        model.run(1, save=path)
    with pytest.raises(ValueError, match="one run"):
        model.run(1, runs=2, save=tmp_path / "state.json")
    with pytest.raises(ValueError, match="no rng"):
        model.run(1, rng=1, resume=tmp_path / "state.json")
