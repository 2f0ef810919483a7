"""Spiking networks beside Brian2 and NEST, on one core: escape noise, and Brunel's balanced network.

Usage: python benchmarks/neurons.py [--peers PYTHON] [--quick] [escape | brunel ...]

PYTHON is the interpreter of an environment that has the peers, which have no build for Python 3.15:

    micromamba create -p peers -c conda-forge python=3.13 brian2 "numpy<2.4"
    peers/bin/pip install nest-simulator

Each measurement is a process of its own. Brian2's build time includes compiling, and rhocalc's does not.
`--quick` uses small networks, to check the firing rates. Brian2 is given rhocalc's graph. NEST draws its own,
and the rate of a small Brunel network varies by tens of percent with the graph, and by 5% between runs.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np

import rhocalc

HERE = Path(__file__).parent


class Workload(NamedTuple):
    models: tuple[str, ...]  # the peers are compared with the first
    peers: tuple[str, ...]
    size: tuple[int, float]  # neurons and milliseconds
    quick_size: tuple[int, float]


WORKLOADS = {
    "escape": Workload(("escape_noise",), ("brian2", "nest"), (10_000, 2000), (500, 2000)),
    "brunel": Workload(
        ("brunel", "brunel_stdp", "brunel_lif"),
        ("brian2", "nest", "nest-precise"),
        (12_500, 300),
        (1000, 500),
    ),
}


def measure(model_name: str, neurons: int, duration: float) -> dict[str, float]:
    path = HERE / "models" / f"{model_name}.rho"
    warm = rhocalc.load(path, n=300)
    started = time.perf_counter()
    while time.perf_counter() < started + 2:  # long enough for the theory's own code to be compiled
        warm.run(100, points=2, rng=1)
    started = time.perf_counter()
    model = rhocalc.load(path, n=neurons)
    model.run(0, points=1, rng=1)
    built = time.perf_counter()
    spikes = model.run(duration, points=2, rng=1).attrs["fired(spike)"]
    return {
        "build": built - started,
        "run": time.perf_counter() - built,
        "hz": 1000 * spikes / neurons / duration,
        # Unlike getrusage, this leaves out the peak of the parent process.
        "gigabytes": int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) / 2**20,
    }


def figures(*command: object) -> dict[str, float] | str:
    """The JSON on a process's last line, or the last line of its error."""
    environment = os.environ | {"OMP_NUM_THREADS": "1"}
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, env=environment)
    if done.returncode:
        return (done.stderr.strip() or f"exit status {done.returncode}").splitlines()[-1]
    return json.loads(done.stdout.splitlines()[-1])


def compare(name: str, peers_python: str | None, quick: bool, targets: Path) -> None:
    workload = WORKLOADS[name]
    size = workload.quick_size if quick else workload.size
    commands = {model: (sys.executable, __file__, "--measure", model, *size) for model in workload.models}
    if peers_python:
        model = rhocalc.load(HERE / "models" / f"{workload.models[0]}.rho", n=size[0])
        np.save(targets, model.program.params["g"].outgoing.others)
        script = HERE / "neuron_peers.py"
        commands |= {peer: (peers_python, script, name, peer, *size, targets) for peer in workload.peers}
    print(f"\n{name}: {size[0]:,} neurons for {size[1]:,} ms. Ratios are to the first row.")
    print(f"{'':14}{'build, s':>10}{'ratio':>8}{'run, s':>10}{'ratio':>8}{'Hz':>10}{'ratio':>8}{'GB':>7}")
    first = None
    for label, command in commands.items():
        if isinstance(found := figures(*command), str):
            print(f"{label:14}failed: {found}")
            continue
        first = first or found
        cells = (f"{found[what]:10.2f}{found[what] / first[what]:8.2f}" for what in ("build", "run", "hz"))
        memory = f"{found['gigabytes']:7.2f}" if "gigabytes" in found else ""
        print(f"{label:14}{''.join(cells)}{memory}", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("workloads", nargs="*", choices=list(WORKLOADS))
    parser.add_argument("--peers", metavar="PYTHON")
    parser.add_argument("--quick", action="store_true")
    parser.add_argument("--measure", nargs=3, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.measure:
        name, neurons, duration = arguments.measure
        print(json.dumps(measure(name, int(neurons), float(duration))))
    else:
        with tempfile.TemporaryDirectory() as folder:
            for name in arguments.workloads or WORKLOADS:
                compare(name, arguments.peers, arguments.quick, Path(folder, "targets.npy"))
