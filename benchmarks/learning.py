"""What learning costs: wide thresholds, temporal binding beside NumPy, and STDP by fan-in.

Run `python benchmarks/learning.py`. Each figure is the least CPU time of a few repeats, after a warm-up.
Building the wide networks takes most of its running time, and is not counted.
"""

import math
import time
from collections.abc import Callable
from functools import partial

import numpy as np

import rhocalc
from rhocalc.api.temporal_binding import TemporalBinding
from rhocalc.simulate.run.trajectory import Listener, Run

# The weights are scaled so that, at either threshold, a neuron fires at about rate 1 with half its dendrites
# full. Synapses hold one spike, and the drive keeps the network going.
WIDE = """
import neurons;
param n; param fan_in;
param g = random_graph(n, fan_in, 1);
param room = 1;
Network()
"""

# Every event is a spike that updates the neuron's incoming and outgoing synapses. Each of those always holds
# a spike, so that a changed weight changes a propensity.
STDP = """
import stdp;
param fan_in;
param g = random_graph(300, fan_in, 1);
param w_min = 0.5;
par (i in nodes(g)) { Neuron(i, 1, pre(g, i), []) | par (j in pre(g, i)) { @[*net, j, i]!!() } }
"""


def least_time(work: Callable[[], object], repeats: int = 3) -> float:
    def once() -> float:
        start = time.process_time()
        work()
        return time.process_time() - start

    return min(once() for _ in range(repeats))


def per_event(model: rhocalc.Model, events: int) -> tuple[float, float]:
    """Seconds for one event in a network that is already built and busy, and the share that are spikes."""
    run = Run(model.simulator.start, (1, 1), Listener())
    for _ in range(2):
        run.advance(steps=events)
    before = run.net.configuration().fired
    seconds = least_time(partial(run.advance, steps=events))
    fired = {key: n - before.get(key, 0) for key, n in run.net.configuration().fired.items()}
    assert sum(fired.values()) == 3 * events, "the network fell silent"
    return seconds / events, 1 - fired.get("fade", 0) / (3 * events)


def wide_thresholds(n: int = 1000, fan_in: int = 100) -> None:
    """With leak, most events touch one neuron. Without it, each is a spike, and the dendrites stay full."""
    print(f"{n:,} neurons of fan-in {fan_in}")
    print(f"{'leak':>10} {'threshold':>10} {'µs/event':>10} {'spikes':>8} {'vs θ = 1':>9}")
    for leak, events in ((1, 200_000), (0, 10_000)):
        costs = []
        for θ in (1, 10):
            weight = math.comb(fan_in // 2, θ) ** (-1 / θ)
            model = rhocalc.parse(WIDE, n=n, fan_in=fan_in, theta=θ, w_start=weight, leak_rate=leak)
            cost, spikes = per_event(model, events)
            costs.append(cost)
            print(f"{leak:>10} {θ:>10} {cost * 1e6:>10.2f} {spikes:>8.1%} {cost / costs[0]:>8.1f}x")
    print("target: at most 20x\n")


class Transcription:
    """An observation of temporal binding in NumPy, as its equations are written."""

    def __init__(self, cells: int) -> None:
        self.matrix = np.zeros((cells, cells))
        self.previous = None

    def observe(self, token: int) -> None:
        activation = np.full(len(self.matrix), 0.1)
        activation[token] += 1
        post = activation - activation.mean()
        self.matrix += 0.01 * np.outer(post, post)
        if self.previous is not None:
            self.matrix += 0.005 * np.outer(post, self.previous)
        np.clip(self.matrix, -1, 1, out=self.matrix)
        np.fill_diagonal(self.matrix, 0)
        self.previous = post


def temporal_binding(cells: int = 256, ticks: int = 3000) -> None:
    tokens = [*range(cells), *np.random.default_rng(1).integers(cells, size=ticks - cells).tolist()]
    learners = {"NumPy": Transcription(cells), "rhocalc": TemporalBinding(cells=cells)}
    print(f"temporal binding on {cells} cells\n{'':>10} {'ticks/s':>10} {'vs NumPy':>9}")
    speeds = []
    for name, learner in learners.items():
        speeds.append(ticks / least_time(lambda one=learner: [one.observe(token) for token in tokens], 4))
        print(f"{name:>10} {speeds[-1]:>10,.0f} {speeds[-1] / speeds[0]:>8.1f}x")
    np.testing.assert_allclose(learners["rhocalc"].matrix, learners["NumPy"].matrix, atol=1e-12)
    print("target: at least 2x\n")


def stdp(fan_ins: tuple[int, ...] = (4, 16, 64, 256)) -> None:
    print(f"STDP on 300 neurons\n{'synapses':>10} {'µs/event':>10} {'ns/synapse':>11}")
    for fan_in in fan_ins:
        cost, _ = per_event(rhocalc.parse(STDP, fan_in=fan_in), 1_000_000 // fan_in)
        print(f"{2 * fan_in:>10} {cost * 1e6:>10.2f} {cost * 1e9 / (2 * fan_in):>11.1f}")
    print("target: the cost of a synapse does not grow")


def main() -> None:
    wide_thresholds()
    temporal_binding()
    stdp()


if __name__ == "__main__":
    main()
