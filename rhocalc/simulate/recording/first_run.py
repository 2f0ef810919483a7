"""What the pictures need of run 0 besides its observables: its spikes and its weights."""

import random
from array import array
from typing import Any

import numpy as np
from attrs import evolve

from rhocalc.calculus.expressions import Reading, readings_in
from rhocalc.engine.adapter import adapt
from rhocalc.engine.interface import Address, Engine, Shape
from rhocalc.engine.readings import level
from rhocalc.simulate.ensemble.results import label_of
from rhocalc.simulate.ensemble.simulator import Simulator
from rhocalc.simulate.recording.events import Event, Numbers, PerEvent, Times, neuron_namer, spike_keys
from rhocalc.simulate.run.batch import Batch, Hooks, simulate
from rhocalc.simulate.run.experiment import Experiment
from rhocalc.theory.theory import Observable

FOLLOWED = 100  # weights whose course is sampled
SPIKES = 2_000_000  # past this many, a random share of them is kept

# Names in a dataset that an observable must leave free.
RECORDED = frozenset(
    ["event", "weight", "followed"]
    + [f"event_{name}" for name in ("run", "time", "spike", "index", "position", *Event._fields)]
    + [f"weight_{name}" for name in ("table", "row", "column", "start", "end", "course")]
)


class Spikes:
    """A sink for spikes, in bounded memory."""

    def __init__(self, start: Engine) -> None:
        self._numbers: dict[str, int] = {}
        self._keys, self._name = spike_keys(start.theory), neuron_namer(start)
        self._neuron_of = PerEvent(self._number, reads="receipt")
        self._time, self._neuron = array("d"), array("i")
        self._share = 1.0
        self._random = np.random.default_rng(0)

    def _number(self, shape: Shape) -> int:
        if not shape.receipt or (self._keys and shape.key.name not in self._keys):
            return -1
        return self._numbers.setdefault(self._name(shape), len(self._numbers))

    def __call__(self, net: Any, run: int, times: Times, events: Numbers) -> None:
        if self._share < 1:
            chosen = self._random.random(len(times)) < self._share
            times, events = times[chosen], events[chosen]
        neurons = self._neuron_of(adapt(net), events)
        self._time.frombytes(times[neurons >= 0].tobytes())
        self._neuron.frombytes(neurons[neurons >= 0].tobytes())
        if len(self._time) > SPIKES:
            self._share /= 2
            chosen = self._random.random(len(self._time)) < 0.5
            self._time = array("d", np.asarray(self._time)[chosen].tobytes())
            self._neuron = array("i", np.asarray(self._neuron)[chosen].tobytes())

    def coords(self) -> dict[str, Any]:
        return {
            "event_time": (
                "event",
                np.asarray(self._time),
                {"share": self._share, "named": int(bool(self._keys))},
            ),
            "event_neuron": ("event", np.array(list(self._numbers), object)[np.asarray(self._neuron)]),
        }


class Recording:
    """Makes run 0 for a simulator, and records it. Recording does not change its path."""

    def __init__(self, simulator: Simulator, spikes: bool, weights: bool = True) -> None:
        self._simulator = simulator
        self._spikes = Spikes(adapt(simulator.start)) if spikes else None
        self._follows = weights
        self._weights: dict[str, Any] = {}

    def __call__(self, plan: Experiment, hooks: Hooks) -> Batch:
        engine, observables = adapt(self._simulator.start), self._simulator.observables
        followed = _sample(_plastic_weights(engine)) if self._follows else []
        net = (engine.copy(readings_in(tuple(one.value for one in followed))) if followed else engine).net
        if self._spikes:
            hooks = _also_telling(hooks, self._spikes)
        batch = simulate(net, (*observables, *followed), plan, range(1), hooks)
        own = len(observables)
        if self._follows and batch.final:
            self._weights = _weights(adapt(batch.final.net), plan) | {
                "followed": [one.name for one in followed],
                "weight_course": (("time", "followed"), batch.values[0, :, own:]),
            }
        averages = None if batch.batches is None else np.ascontiguousarray(batch.batches[..., :own])
        return batch._replace(values=batch.values[..., :own], batches=averages)

    def coords(self) -> dict[str, Any]:
        return self._weights | (self._spikes.coords() if self._spikes else {})


def _also_telling(hooks: Hooks, spikes: Spikes) -> Hooks:
    """The same hooks, with the events of every key passed to `spikes` too."""

    def tell(*events: Any) -> None:
        if hooks.events:
            hooks.events(*events)
        spikes(*events)

    return evolve(hooks, events=tell, event_keys=None)


def _plastic_weights(engine: Engine) -> list[Address]:
    """The entries so far of each weight table that some update writes."""
    return [address for address, _ in engine.entries() if address[0] in engine.theory.plastic_tables]


def _sample(weights: list[Address]) -> list[Observable]:
    chosen = sorted(random.Random(0).sample(range(len(weights)), min(FOLLOWED, len(weights))))
    return [Observable(a[0], a[1:], Reading("weight", a[0], a[1:])) for a in map(weights.__getitem__, chosen)]


def _weights(engine: Engine, plan: Experiment) -> dict[str, Any]:
    """Each weight that the run has met. Its row is its first index, and its column the rest."""
    entries = {a: first for a, first in engine.entries() if not engine.theory.tables[a[0]].is_trace}
    resumed = plan.resumed.configuration.weights if plan.resumed else {}
    labels = {
        "table": [a[0] for a in entries],
        "row": [label_of(a[1]) if len(a) > 1 else "" for a in entries],
        "column": [label_of(a[2] if len(a) == 3 else a[2:]) if len(a) > 2 else "" for a in entries],
    }
    levels = {
        "start": [resumed[a][0] if a in resumed else first for a, first in entries.items()],
        "end": [level(engine, address) for address in entries],
    }
    columns: dict[str, Any] = {name: np.array(column, object) for name, column in labels.items()}
    columns |= {name: np.array(column, float) for name, column in levels.items()}
    return {f"weight_{name}": ("weight", column) for name, column in columns.items()}
