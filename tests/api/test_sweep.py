import shutil
import signal
import sqlite3
from contextlib import closing
from pathlib import Path

import networkx as nx
import numpy as np
import pytest
import xarray as xr

import rhocalc
from rhocalc.simulate.ensemble.grid import Grid
from rhocalc.simulate.ensemble.simulator import Recipe, Simulator
from rhocalc.simulate.ensemble.sweep import Sweep
from rhocalc.simulate.ensemble.sweep_store import Store
from rhocalc.simulate.run.experiment import experiment

DECAY = """
channel a; param k = 1; param n = 20;
key fade = leak(a) { rate k; } default { rate 0; }
observe left = count(a);
n of a!()
"""
SETTINGS = {"until": 1, "points": 3, "runs": 20, "rng": 1, "jobs": 1}


def sweep(program, *args, **settings):
    return rhocalc.Model(program).sweep(*args, **settings)


def decay(text=DECAY, **params):
    return rhocalc.parse(text, **params).program


@pytest.fixture
def built(monkeypatch):
    """The params of each point that is built. Building one with k = 3 for the first time presses Ctrl-C."""
    seen, build = [], Recipe.simulator

    def simulator(self, params):
        seen.append(params["k"])
        if params["k"] == 3 and seen.count(3) == 1:
            signal.raise_signal(signal.SIGINT)
        return build(self, params)

    monkeypatch.setattr(Recipe, "simulator", simulator)
    return seen


def test_each_point_follows_its_own_closed_form():
    data = sweep(decay(), {"k": [0.5, 2], "n": [10, 40]}, 1, points=3, runs=2000, rng=1)
    assert data.left.dims == ("k", "n", "run", "time")
    alive = np.exp(-data.k * data.time)
    error = np.sqrt(data.n * alive * (1 - alive) / 2000)
    assert (abs(data.left.mean("run") - data.n * alive) <= 4 * error).all()


def test_a_point_is_the_run_with_its_params_and_statistics_are_those_of_the_runs():
    kept, merged = (
        sweep(decay(), {"k": [1, 2]}, **SETTINGS, keep=keep, average_from=0) for keep in (True, False)
    )
    alone = rhocalc.parse(DECAY, k=2).run(1, points=3, runs=20, rng=1, average_from=0)
    xr.testing.assert_equal(kept.sel(k=2, drop=True), alone)
    np.testing.assert_allclose(merged.left.sel(statistic="mean"), kept.left.mean("run"))
    np.testing.assert_allclose(merged.left.sel(statistic="sd"), kept.left.std("run", ddof=1))
    np.testing.assert_array_equal(merged.left_average, kept.left_average)


def test_a_point_of_many_shares_has_the_last_digit_and_the_output_of_its_run():
    text = "new a, say(`rho:io:stdout`) in { for (_ <= a) { say!(1) } | k of a!() } param k = 1;"
    work = Sweep(Grid(decay(text), {"k": [1, 2, 3, 4, 5]}), experiment(1, runs=300, rng=1), keep=False)
    work.run(jobs=1)
    assert work.points[2].as_dict() == Simulator.of(decay(text, k=3)).run(work.plan).as_dict()


def test_an_index_that_a_point_lacks_is_nan():
    text = "param n = 1; observe x[i in range(n), j in range(n)] = 10 * i + j; Nil"
    end = sweep(decay(text), {"n": [1, 2, 3]}, 1, points=1).x.isel(run=0, time=0)
    np.testing.assert_array_equal(end.sel(n=3), [[0, 1, 2], [10, 11, 12], [20, 21, 22]])
    np.testing.assert_array_equal(end.sel(n=2, i=1), [10, 11, np.nan])


def test_graphs_are_values_too():
    program = decay("param g = random_graph(2, 1, 1); observe size = len(nodes(g)); Nil")
    data = sweep(program, {"g": [nx.path_graph(3), nx.path_graph(5)]}, 1, points=1)
    assert data.g.values.tolist() == [0, 1] and data["size"].values.ravel().tolist() == [3, 5]


@pytest.mark.parametrize("keep", [True, False])
def test_an_interrupted_sweep_resumes_with_its_seed(tmp_path, built, keep):
    grid, settings = {"k": [1, 2, 3, 4]}, SETTINGS | {"rng": None, "keep": keep, "average_from": 0.5}
    with pytest.raises(rhocalc.Interrupted) as caught:
        sweep(decay(), grid, **settings, store=tmp_path / "points")
    partial = caught.value.partial
    assert partial.left.isnull().values.reshape(4, -1).mean(1).tolist() == [0, 0, 1, 1]
    resumed = sweep(decay(), grid, **settings, store=tmp_path / "points")
    assert built == [1, 2, 3, 3, 4]
    xr.testing.assert_identical(resumed, sweep(decay(), grid, **settings | {"rng": partial.seed}))


def test_a_wider_grid_runs_only_its_new_points(tmp_path, built):
    sweep(decay(), {"k": [1, 2]}, **SETTINGS, store=tmp_path / "points")
    sweep(decay(), {"k": [2, 1.5, 1]}, **SETTINGS, store=tmp_path / "points")
    assert built == [1, 2, 1.5]


@pytest.mark.parametrize(
    ("program", "change", "named"),
    [
        (decay(DECAY.replace("rate k", "rate 2 * k")), {}, "model"),
        (decay(n=21), {}, "model"),
        *[(decay(), {name: 2}, name) for name in ("until", "points", "runs", "steps")],
        (decay(), {"rng": 2}, "seed"),
        (decay(), {"keep": False}, "keep"),
    ],
)
def test_a_store_refuses_another_sweep(tmp_path, program, change, named):
    sweep(decay(), {"k": [1]}, **SETTINGS, store=tmp_path / "points")
    with pytest.raises(rhocalc.RhoError, match=f"differs in: {named};"):
        sweep(program, {"k": [1]}, **SETTINGS | change, store=tmp_path / "points")


@pytest.mark.parametrize("argument", ['"g1.csv"', '["g0.csv", "g1.csv"][k]'])
def test_a_point_is_run_again_when_its_graph_file_has_changed(tmp_path, monkeypatch, argument):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "g0.csv").write_text("source,target\n0,1\n")
    for edges, size in (("0,1\n", 2), ("0,1\n1,2\n", 3)):
        (tmp_path / "g1.csv").write_text("source,target\n" + edges)
        program = decay(f"param k = 0; observe x = len(nodes(graph({argument}))); Nil")
        assert sweep(program, {"k": [1]}, 1, points=1, store="points").x.item() == size


def test_a_store_of_the_first_release_opens(tmp_path):
    store = shutil.copy(Path(__file__).parents[1] / "simulate/saved/points-1.sqlite", tmp_path)
    model = rhocalc.parse(
        "channel a; param k = 1; key decay = leak(a) { rate k; } default { rate 0; } "
        "observe x = count(a); 50 of a!()"
    )
    data = model.sweep({"k": [1, 2, 3]}, 1, points=3, runs=2, rng=1, store=store)
    assert data.x.values[:2].tolist() == [[[50, 28, 20], [50, 34, 17]], [[50, 20, 8], [50, 17, 5]]]
    assert data.x.notnull().all()


def test_a_store_of_a_shipped_theory_that_was_corrected_since_opens(tmp_path):
    store = shutil.copy(Path(__file__).parent / "stores/stdp-0.2.0.sqlite", tmp_path)
    graph = nx.DiGraph([(0, 1, {"Weight": 0.5}), (1, 2, {"Weight": 2}), (2, 0, {"Weight": 1.25})])
    text = "import neurons; import stdp; param g; observe n = fired(fire); Network()"
    grid = Grid(decay(text, g=graph, weighted=True), {"theta": [1, 2]})
    work = Sweep(grid, experiment(50, points=2, runs=2, rng=1), keep=True)
    with closing(Store(Path(store))) as opened:
        work.resume(opened, any_seed=False)
    assert work.recalled == 2 and work.points[0].each_run().values[:, -1, 0].tolist() == [13, 17]


def test_a_point_larger_than_a_row_of_sqlite_is_stored(tmp_path, monkeypatch):
    monkeypatch.setattr("rhocalc.simulate.ensemble.sweep_store.BLOB_BYTES", 1000)
    plan = experiment(1, runs=20, rng=1)
    results = Simulator.of(decay()).run(plan, keep=True)
    with closing(Store(tmp_path / "points")) as store:
        store._db.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, 2000)
        for _ in range(2):
            store.put("point", results)
        np.testing.assert_array_equal(store.get("point", plan).each_run().values, results.each_run().values)


def test_a_store_is_never_another_file_nor_shared(tmp_path):
    (tmp_path / "notes").write_text("not a database, and long enough to show it" * 10)
    with closing(sqlite3.connect(tmp_path / "other")) as other:
        other.execute("CREATE TABLE mine (x)")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    with closing(Store(tmp_path / "busy")):
        for name, why in (("notes", "not a database"), ("other", "not a store"), ("busy", "another sweep")):
            with pytest.raises(rhocalc.RhoError, match=why):
                sweep(decay(), {"k": [1]}, 1, store=tmp_path / name)
    assert {path: path.read_bytes() for path in before} == before


@pytest.mark.parametrize("grid", [{}, {"k": []}, {"k": 1}, {"k": "12"}, {"k": [1, 1.0]}])
def test_a_bad_grid_is_refused(grid):
    with pytest.raises(ValueError, match="values"):
        sweep(decay(), grid, 1)


def test_each_point_passes_the_gate():
    text = """channel n; param cut = 0; default { rate 0; }
    key low[i] = comm(@[*n, i]) where i < cut { rate 1; }
    key high[i] = comm(@[*n, i]) where i > 5 { rate 1; }"""
    with pytest.raises(rhocalc.RhoError, match="at cut=9") as caught:
        sweep(decay(text), {"cut": [1, 9]}, 1)
    assert caught.value.kind == "inadmissible"
