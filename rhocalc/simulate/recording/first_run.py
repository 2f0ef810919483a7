"""What the pictures need of run 0 besides its observables: its spikes and its weights."""

import random
from array import array
from typing import Any

import numpy as np
from attrs import evolve
from numpy.typing import NDArray

from rhocalc.calculus.expressions import Probe
from rhocalc.engine.network.network import Network
from rhocalc.engine.network.reactions import Reaction
from rhocalc.engine.network.tables import Address
from rhocalc.engine.observables.cells import watch
from rhocalc.engine.observables.frame import Column
from rhocalc.formats.event_log import ByReaction, Event
from rhocalc.simulate.ensemble.results import label_of
from rhocalc.simulate.ensemble.simulator import Simulator
from rhocalc.simulate.run.batch import Batch, Hooks, simulate
from rhocalc.simulate.run.experiment import Experiment
from rhocalc.theory.theory import Observable

FOLLOWED = 100  # weights whose course is sampled
SPIKES = 2_000_000  # past this many, a random share of them is kept

# Names in a dataset that an observable must leave free.
RECORDED = frozenset(
    ["event", "weight", "followed"]
    + [f"event_{name}" for name in ("run", "time", *Event._fields)]
    + [f"weight_{name}" for name in ("table", "row", "column", "start", "end", "course")]
)


class Spikes:
    """A sink for the firings of receipts, in bounded memory."""

    def __init__(self, start: Network) -> None:
        self._numbers: dict[str, int] = {}
        self._neuron_of = ByReaction(start, self._number)
        self._time, self._neuron = array("d"), array("i")
        self._share = 1.0
        self._random = np.random.default_rng(0)

    def _number(self, reaction: Reaction, neuron: str) -> int:
        return self._numbers.setdefault(neuron, len(self._numbers)) if reaction.receipt else -1

    def __call__(self, net: Network, run: int, times: Column, fired: NDArray[np.int32]) -> None:
        if self._share < 1:
            chosen = self._random.random(len(times)) < self._share
            times, fired = times[chosen], fired[chosen]
        neurons = self._neuron_of(net, fired).astype(np.int32)
        self._time.frombytes(times[neurons >= 0].tobytes())
        self._neuron.frombytes(neurons[neurons >= 0].tobytes())
        if len(self._time) > SPIKES:
            self._share /= 2
            chosen = self._random.random(len(self._time)) < 0.5
            self._time = array("d", np.asarray(self._time)[chosen].tobytes())
            self._neuron = array("i", np.asarray(self._neuron)[chosen].tobytes())

    def coords(self) -> dict[str, Any]:
        return {
            "event_time": ("event", np.asarray(self._time), {"share": self._share}),
            "event_neuron": ("event", np.array(list(self._numbers), object)[np.asarray(self._neuron)]),
        }


class Recording:
    """Makes run 0 for a simulator. The run is the one that it would have been unrecorded."""

    def __init__(self, simulator: Simulator, spikes: bool, weights: bool = True) -> None:
        self._simulator = simulator
        self._spikes = Spikes(simulator.start) if spikes else None
        self._follows = weights
        self._weights: dict[str, Any] = {}

    def __call__(self, plan: Experiment, hooks: Hooks) -> Batch:
        net, observables = self._simulator.start, self._simulator.observables
        followed = _sample(net.plastic_weights()) if self._follows else []
        if followed:
            net = net.borrow()
            net.own()
            for one in followed:
                watch(net, one.value)
            net.probes = (*net.probes, *(one.value for one in followed))
        sinks = [sink for sink in (hooks.events, self._spikes) if sink]

        def tell(*events: Any) -> None:
            for sink in sinks:
                sink(*events)

        batch = simulate(
            net, (*observables, *followed), plan, range(1), evolve(hooks, events=tell if sinks else None)
        )
        own = len(observables)
        if self._follows and batch.final:
            self._weights = _weights(batch.final.net, plan) | {
                "followed": [one.name for one in followed],
                "weight_course": (("time", "followed"), batch.values[0, :, own:]),
            }
        averages = None if batch.batches is None else np.ascontiguousarray(batch.batches[..., :own])
        return batch._replace(values=batch.values[..., :own], batches=averages)

    def coords(self) -> dict[str, Any]:
        return self._weights | (self._spikes.coords() if self._spikes else {})


def _sample(weights: list[Address]) -> list[Observable]:
    chosen = sorted(random.Random(0).sample(range(len(weights)), min(FOLLOWED, len(weights))))
    return [Observable(a[0], a[1:], Probe("weight", a[0], a[1:])) for a in map(weights.__getitem__, chosen)]


def _weights(net: Network, plan: Experiment) -> dict[str, Any]:
    """Each weight that the run has met. Its row is its first index, and its column the rest."""
    entries = {a: cell for a, cell in net.entries.items() if not net.theory.tables[a[0]].is_trace}
    resumed = plan.resumed.configuration.weights if plan.resumed else {}
    labels = {
        "table": [a[0] for a in entries],
        "row": [label_of(a[1]) if len(a) > 1 else "" for a in entries],
        "column": [label_of(a[2] if len(a) == 3 else a[2:]) if len(a) > 2 else "" for a in entries],
    }
    levels = {
        "start": [resumed[a][0] if a in resumed else net.initial[cell] for a, cell in entries.items()],
        "end": [net.machine.value[cell] for cell in entries.values()],
    }
    columns: dict[str, Any] = {name: np.array(column, object) for name, column in labels.items()}
    columns |= {name: np.array(column, float) for name, column in levels.items()}
    return {f"weight_{name}": ("weight", column) for name, column in columns.items()}
