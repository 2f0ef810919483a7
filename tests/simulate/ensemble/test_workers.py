"""A seed gives the same numbers on threads, processes or a cluster that loses a worker."""

import json
import os
import signal
import subprocess
import sys
import time

import numpy as np
import pytest
import xarray as xr
from distributed import Client, LocalCluster
from typer.testing import CliRunner

import rhocalc
from rhocalc.api.sweep import swept
from rhocalc.cli.main import application
from rhocalc.simulate.ensemble import workers
from rhocalc.simulate.ensemble.agenda import Job
from rhocalc.simulate.ensemble.grid import Grid
from rhocalc.simulate.ensemble.results import Moments
from rhocalc.simulate.ensemble.simulator import Simulator
from rhocalc.simulate.ensemble.sweep import Sweep
from rhocalc.simulate.run.batch import Hooks
from rhocalc.simulate.run.experiment import experiment

# Each step makes a new term, so its network is never closed.
WALK = """
channel at_;
param pace = 1;
key step = comm(at_) { rate pace; }
default { rate 0; }
observe position = sum(payloads(at_));
contract at_(@n) = { at_!(n + 1) | @n!() } | at_!(0)
"""


def same(one, other):
    assert json.dumps(one.as_dict()) == json.dumps(other.as_dict())


def test_merged_moments_are_those_of_the_whole():
    values = 1e9 + np.random.default_rng(1).normal(size=(100, 3))
    values[:, 1], values[7, 2] = 0.1, np.inf
    moments = Moments()
    for part in np.split(values, [1, 30, 31]):
        moments.add(part)
    assert moments.mean.tolist() == [pytest.approx(values[:, 0].mean(), abs=1e-6), 0.1, np.inf]
    assert moments.sd[:2].tolist() == [pytest.approx(values[:, 0].std(ddof=1), rel=1e-6), 0]


def test_threads_give_the_numbers_of_one_core():
    simulator = Simulator.of(rhocalc.load("plastic_pair").program)
    plan = experiment(2, runs=500, rng=3, average_from=1)
    same(simulator.run(plan, jobs=1), simulator.run(plan, jobs=3))


def test_a_stopped_ensemble_is_its_first_runs():
    simulator, done = Simulator.of(rhocalc.load("plastic_pair").program), []
    hooks = Hooks(progress=done.append, stopping=lambda: sum(done) > 100)
    cut = simulator.run(experiment(2, runs=6400, rng=3), jobs=2, keep=True, hooks=hooks)
    whole = simulator.run(experiment(2, runs=cut.runs, rng=3), keep=True)
    assert cut.stop == "interrupted" and cut.runs < 6400
    assert cut.fired.sum() == cut.events == whole.events
    np.testing.assert_array_equal(cut.each_run().values, whole.each_run().values)


def test_a_growing_network_is_shared_with_a_process(monkeypatch):
    simulator, plan = Simulator.of(rhocalc.parse(WALK).program), experiment(3, points=4, runs=20, rng=1)
    assert not simulator.closed
    monkeypatch.setattr(workers, "PATIENCE", 0)
    done, deadline = [], time.monotonic() + 60

    def first(plan, hooks):  # run 0 holds this process up until the other has done the rest
        while sum(done) < 19 and time.monotonic() < deadline:
            time.sleep(0.02)
        assert sum(done) == 19
        return simulator.batch(plan, range(1), hooks)

    shared = simulator.run(plan, jobs=2, hooks=Hooks(progress=done.append), first=first)
    same(shared, simulator.run(plan, jobs=1))


def test_the_task_of_a_killed_process_is_done_here(monkeypatch):
    monkeypatch.setattr(workers, "PATIENCE", 0)
    done, deadline = {}, time.monotonic() + 60

    def here(task, stopping):
        while task == 0 and len(done) < 2 and time.monotonic() < deadline:
            time.sleep(0.02)
        return task

    def elsewhere(task, stopping):
        return task if task == 1 else os._exit(1)

    job = Job(here, elsewhere, lambda task, result, away: done.update({result: away}), lambda: False)
    workers.work_through(job, range(4), 4, 2, None)
    assert done == {0: False, 1: True, 2: False, 3: False}


def test_a_script_needs_no_main_guard(tmp_path):
    script = tmp_path / "script.py"
    script.write_text(f"""
import time, rhocalc
from rhocalc.simulate.run.batch import Hooks
from rhocalc.simulate.ensemble.simulator import Simulator
from rhocalc.simulate.run.experiment import experiment
print("started", flush=True)
simulator, done = Simulator.of(rhocalc.parse({WALK!r}).program), []
def first(plan, hooks):
    while not sum(done):
        time.sleep(0.02)
    return simulator.batch(plan, range(1), hooks)
print(simulator.run(experiment(1, runs=3), 2, hooks=Hooks(progress=done.append), first=first).runs)
""")
    ran = subprocess.run([sys.executable, script], capture_output=True, text=True, timeout=120)
    assert ran.stdout == "started\n3\n" and "Traceback" not in ran.stderr


@pytest.fixture(scope="module")
def client():
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


def test_a_cluster_needs_none_of_the_models_files(client, tmp_path):
    (tmp_path / "edges.csv").write_text("source,target\n0,1\n1,2\n2,0\n")
    (tmp_path / "keys.rho").write_text("channel net; param r = 1; default { rate r; }")
    (tmp_path / "model.rho").write_text("""
        import "keys.rho"; param g = graph("edges.csv"); observe here[i in nodes(g)] = count(@[*net, i]);
        par (i in nodes(g), k in post(g, i)) { for (_ <= @[*net, i]) { @[*net, k]!() } } | @[*net, 0]!()
    """)
    program = rhocalc.load(tmp_path / "model.rho").program
    settings = {"until": 2, "points": 3, "runs": 70, "rng": 5}
    local = rhocalc.Model(program).sweep({"r": [1, 2]}, jobs=1, **settings)
    for path in tmp_path.iterdir():
        path.unlink()
    xr.testing.assert_identical(rhocalc.Model(program).sweep({"r": [1, 2]}, client=client, **settings), local)


def test_the_commands_take_a_scheduler(client):
    for command in (["run"], ["sweep", "-p", "eta=0,1"]):
        line = [*command, "plastic_pair", "--until", "1", "--runs", "9", "--seed", "1", "--json"]
        app = application((command[0],))
        remote = CliRunner().invoke(app, [*line, "--scheduler", client.scheduler.address])
        assert remote.exit_code == 0 and remote.stdout == CliRunner().invoke(app, line).stdout


def test_a_worker_of_another_release_is_refused_even_if_it_is_not_the_first(client):
    def pretend(release):
        from rhocalc.simulate.ensemble import cluster

        cluster._release = lambda: release

    for worker in client.nthreads():
        client.run(pretend, "0.0.1", workers=[worker])
        try:
            with pytest.raises(rhocalc.RhoError, match=r"rhocalc is 0\.0\.1 on a worker"):
                rhocalc.load("plastic_pair").run(1, runs=200, client=client)
        finally:
            client.run(pretend, rhocalc.__version__, workers=[worker])


def test_an_error_on_a_cluster_keeps_its_point_and_place(client):
    with pytest.raises(rhocalc.RhoError, match=r"at pace=-1: .*negative") as caught:
        rhocalc.parse(WALK).sweep({"pace": [1, -1]}, 1, client=client)
    assert caught.value.place.line == 4


@pytest.mark.parametrize("what", ["ensemble", "sweep"])
def test_a_worker_killed_midway_changes_nothing(client, what):
    client.wait_for_workers(2)
    program, plan = rhocalc.parse(WALK).program, experiment(4, points=3, runs=40, rng=2)
    before, done, killed = set(client.run(os.getpid).values()), [], []

    def progress(runs):
        done.append(runs)
        if sum(done) > 8 and not killed:
            killed.append(sum(done))
            os.kill(min(before), signal.SIGKILL)

    if what == "ensemble":
        simulator = Simulator.of(program)
        same(simulator.run(plan, hooks=Hooks(progress=progress), client=client), simulator.run(plan, jobs=1))
    else:
        remote, local = (Sweep(Grid(program, {"pace": np.arange(1, 9) / 4}), plan, keep=True) for _ in "ab")
        remote.run(client=client, progress=progress)
        local.run(jobs=1)
        xr.testing.assert_identical(swept(remote), swept(local))
    assert killed[0] < sum(done) / 2
    assert min(before) not in client.run(os.getpid, on_error="ignore").values()
