"""The complex instance beside QuTiP, on the same operators. Targets: 10x mesolve, 5x mcsolve, under 2 GB."""

import os
import resource
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np

import rhocalc

RING = Path(__file__).with_name("models") / "coherent_ring.rho"
MODELS = {
    "coherent ring": lambda: rhocalc.load(RING),
    "plastic ring": lambda: rhocalc.load("tunnelling", spikes=4),
}
UNTIL, POINTS, RUNS = 5, 51, 200
TIMES = np.linspace(0, UNTIL, POINTS)
ACCURACY = 1e-6


def timed(call, *args, **settings):
    start = time.perf_counter()
    return call(*args, **settings), time.perf_counter() - start


def compare(name, model):
    """Our times include building the operators from the source. QuTiP is handed them."""
    import qutip

    observable = model.program.theory.observables[0].name
    quantum = model.quantum()
    quantum.trajectories(1, runs=2)  # loads the kernels
    quantum.evolve(1)
    h, jumps = quantum.to_qutip()
    problem = h, qutip.basis(quantum.dimension, 0), TIMES, jumps
    watched = [qutip.qdiags(quantum.values(observable), 0).to("csr")]

    def mesolve(tolerance):
        options = {"rtol": tolerance, "atol": tolerance / 100, "nsteps": 10**6}
        return qutip.mesolve(*problem, e_ops=watched, options=options).expect[0]

    def mcsolve(how):
        options = {"progress_bar": False, "map": how, "num_cpus": os.cpu_count()}
        return qutip.mcsolve(*problem, e_ops=watched, ntraj=RUNS, seeds=1, options=options).expect[0]

    def row(solver, ours, theirs):
        errors = "".join(f"{abs(found - reference).max():13.1e}" for found, _ in (ours, theirs))
        seconds = f"{ours[1]:10.3f}{theirs[1]:10.3f}{theirs[1] / ours[1]:8.1f}"
        print(f"{name:15}{quantum.dimension:10}{solver:>9}{seconds}{errors}", flush=True)

    reference = mesolve(1e-10)
    for tolerance in (1e-5, 1e-6, 1e-7, 1e-8):  # the loosest that is accurate enough
        theirs = timed(mesolve, tolerance)
        if abs(theirs[0] - reference).max() < ACCURACY:
            break
    row("mesolve", timed(lambda: model.quantum().evolve(UNTIL, points=POINTS)[observable].values), theirs)
    ours = timed(
        lambda: model.quantum().trajectories(UNTIL, points=POINTS, runs=RUNS, rng=1)[observable].values[0]
    )
    row("mcsolve", ours, min((timed(mcsolve, how) for how in ("serial", "parallel")), key=lambda x: x[1]))


def large():
    quantum, building = timed(rhocalc.load(RING, n=9).quantum)
    _, evolving = timed(quantum.evolve, UNTIL, points=POINTS)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    seconds = f"built in {building:.2f} s, evolved in {evolving:.2f} s"
    return f"dimension {quantum.dimension:,}: {seconds}, peak {peak:.0f} MB"


def main():
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:  # so that the peak is its own
        print(pool.submit(large).result())
    seconds = f"{'ours, s':>10}{'QuTiP, s':>10}{'ratio':>8}"
    print(f"{'':15}{'dimension':>10}{'beside':>9}{seconds}{'our error':>13}{'its error':>13}")
    for name, load in MODELS.items():
        compare(name, load())


if __name__ == "__main__":
    main()
