"""The stepper and the event log work on an engine that offers the required members and nothing more."""

from collections.abc import Sequence
from typing import get_protocol_members

import numpy as np
import pytest
from simulate.stepped_models import MODELS, PAIR, fingerprint, model

import rhocalc
from rhocalc.engine.adapter import adapt
from rhocalc.engine.interface import Engine
from rhocalc.simulate.recording import events
from rhocalc.simulate.stepper import moves, undo


class Handles(Sequence):
    """Opaque handles that may be indexed, but not gone through."""

    def __init__(self, handle, length):
        self.handle, self.length = handle, length

    def __len__(self):
        return self.length

    def __getitem__(self, position):
        assert 0 <= position < self.length
        return {"handle": self.handle}

    def __iter__(self):
        raise AssertionError("a vast family was listed")


class Minimal:
    vast = 0  # if set, every family claims to have this many redexes

    def __init__(self, net):
        self._inner = adapt(net)

    def __getattr__(self, name):
        if name not in get_protocol_members(Engine):
            raise AttributeError(name)
        return getattr(self._inner, name)

    def copy(self, following=()):
        return Minimal(self._inner.copy(following).net)

    def read(self, reading):
        return None if reading.kind in ("count", "holds", "propensity") else self._inner.read(reading)

    def census(self, blocked):
        census = self._inner.census(blocked)
        return census._replace(sizes=census.sizes * (self.vast or 1))

    def family(self, number):
        family = self._inner.family(number)
        few = [{"handle": handle} for handle in family.redexes]
        return family._replace(redexes=Handles(family.redexes[0], self.vast) if self.vast else few)

    def inspect(self, redex):
        return self._inner.inspect(redex["handle"])

    def choose(self, redex):
        return self._inner.choose(redex["handle"])


def use_minimal(monkeypatch):
    for module in (moves, undo, events):
        monkeypatch.setattr(module, "adapt", Minimal)


def session(name, folder):
    stepper = model(name).start(3)
    stepper.record(stepper.program.theory.all_keys[0].name)
    weight = stepper.table("w", *[[0], [1]][: len(stepper.program.theory.tables["w"].indices)])
    replies = [stepper.step(9), stepper.redexes(), stepper.why(1), stepper.fire(1), stepper.add("@0!()")]
    replies += [weight.write(1.25), stepper.until(f"now > {stepper.time + 0.5}"), stepper.back(3)]
    replies += [stepper.undo(), stepper.step(4), stepper.term, stepper.weights]
    recorded = [np.concatenate([one.times for one in replies[0].recorded.values()]).tolist()]
    log = model(name).run(steps=30, rng=1, events=True)
    texts = [log[f"event_{field}"].values.tolist() for field in events.Event._fields]
    return (
        [r.as_dict() for r in replies],
        weight.read().tolist(),
        recorded,
        texts,
        fingerprint(stepper, folder),
    )


@pytest.mark.parametrize("name", MODELS)
def test_the_shortcuts_change_no_answer(name, monkeypatch, tmp_path):
    expected = session(name, tmp_path)
    use_minimal(monkeypatch)
    assert session(name, tmp_path) == expected


def test_a_vast_family_is_paged_and_fired_without_being_listed(monkeypatch):
    use_minimal(monkeypatch)
    monkeypatch.setattr(Minimal, "vast", 10**12)
    stepper = rhocalc.parse(PAIR).start(1)
    stepper.step()
    listed = stepper.redexes("syn[1, _]", page=10**9)
    assert len(listed) == 10**12 and listed[-1].number == 2 * 10**12
    assert listed.as_dict()["redexes"][0]["number"] == 10**12 + 20 * (10**9 - 1) + 1
    assert stepper.fire(10**12 + 5).firings[0].key == "syn[1, 0]"
