"""Weights that are indexed by names made during a run."""

import numpy as np
import pytest

import rhocalc


def test_each_new_synapse_is_strengthened_once_by_each_pulse():
    stepper = rhocalc.load("neurogenesis", neurons=40, pulses=3).start(rng=1)
    assert stepper.step(10_000).stop == "absorbed"
    assert dict(stepper.weights) == {f"w[*fresh_{n}, *fresh_{n + 1}]": 1.75 for n in range(39)}


def test_a_new_synapse_is_crossed_at_its_own_weight():
    ends = rhocalc.load("neurogenesis", neurons=2, pulses=1).run(2, points=2, runs=4000, rng=1).isel(time=-1)
    # Born at rate 1/2, and then crossed at rate 1.
    assert float(ends.in_flight.mean()) == pytest.approx(np.exp(-1) - np.exp(-2), abs=0.027)
