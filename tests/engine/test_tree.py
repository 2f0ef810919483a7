"""Propensities in whole quanta: the chain stays exact however coarse they are, and whatever the rates do."""

import math

import numpy as np
import pytest

import rhocalc
from rhocalc.engine.kernels.machine import ROOT
from rhocalc.simulate.run.trajectory import Listener, Run

SOURCES = """
channel s; param n; param unit = 1;
key tick[i] = comm(@[*s, i]) { rate unit * (0.3 + i % 3); }
default { rate 0; }
observe ticks[i in range(3)] = fired(tick[i]);
par (i in range(n)) { @[*s, i]!!() | for (_ <= @[*s, i]) { Nil } }
"""

# Each slow event is followed at once by a fast one, so the total swings across the whole band and back.
SWINGS = """
channel s, fast; param n; param speed;
key slow[i] = comm(@[*s, i]) { rate 1 + i % 2; }
key quick = comm(fast) { rate speed; }
default { rate 0; }
observe even = fired(slow[0]); observe odd = fired(slow[1]); observe quick = fired(quick);
par (i in range(n)) { @[*s, i]!!() | for (_ <= @[*s, i]) { fast!() } } | for (_ <= fast) { Nil }
"""


def poisson_score(counts, means):
    return np.abs((counts - means) / np.sqrt(means)).max()


@pytest.mark.parametrize("n", [3, 70, 5000])
def test_thinning_takes_back_what_rounding_adds(n):
    model = rhocalc.parse(SOURCES, n=n)
    m = model.simulator.start.machine
    m.scale, m.least, m.settled = 1.0, 1, 0
    model.simulator.start.settle()
    rates, until = np.array([0.3, 1.3, 2.3]), 3e6 / n
    assert m.tree[m.leaves : m.leaves + 3].tolist() == [1, 2, 3]
    ticks = model.run(until, points=1, rng=1).ticks.values.ravel()
    assert poisson_score(ticks, rates * until) < 4
    assert poisson_score(ticks, np.ceil(rates) * until) > 10


@pytest.mark.parametrize("n", [3, 70])
@pytest.mark.parametrize("unit", [1e-290, 1e-9, 1e12, 1e290])
def test_rates_of_any_size(n, unit):
    ticks = rhocalc.parse(SOURCES, n=n, unit=unit).run(1e4 / unit, points=1, rng=1).ticks.values.ravel()
    assert poisson_score(ticks, np.array([0.3, 1.3, 2.3]) * 1e4) < 4


@pytest.mark.parametrize("n", [2, 100])
@pytest.mark.parametrize("speed", [1e9, 1e15, 1e300])
def test_a_total_that_swings(n, speed):
    data = rhocalc.parse(SWINGS, n=n, speed=speed).run(500, points=1, rng=1)
    assert poisson_score(np.array([data.even.item(), data.odd.item()]), np.array([500, 1000])) < 4
    assert data.quick.item() == data.attrs["fired(slow)"]


def test_a_tiny_rate_outlives_a_huge_one():
    text = (
        "channel a, b; key x = leak(a) { rate 1e300; } key y = leak(b) { rate 1e-300; } default { rate 0; }"
    )
    data = rhocalc.parse(text + "a!() | b!()").run(runs=400, rng=1)
    assert (data.events == 2).all()
    assert data.end.mean() == pytest.approx(1e300, rel=0.2)


def test_a_total_past_the_floats_is_an_error():
    text = (
        "channel a; key x[i] = leak(@[*a, i]) { rate 1e308; } default { rate 0; } @[*a, 0]!() | @[*a, 1]!()"
    )
    with pytest.raises(rhocalc.RhoError, match="total propensity overflows"):
        rhocalc.parse(text).run(1)


def test_the_sums_stay_exact_and_a_saved_state_keeps_its_quantum(tmp_path):
    model = rhocalc.parse(SWINGS, n=600, speed=1e13)
    run = Run(model.simulator.start, (1, 2), Listener())
    run.advance(steps=2001)
    m = run.net.machine
    quanta = [math.ceil(a * m.scale) for a in m.propensities]
    assert m.scale != model.simulator.start.machine.scale
    assert (m.tree[ROOT], m.quanta_before) == (
        sum(quanta),
        sum(quanta[: 8 * (m.expected - ROOT + 2) - m.leaves]),
    )

    whole, resumed = model.start(1), model.start()
    whole.step(100)
    whole.save(tmp_path / "state.json")
    resumed.load(tmp_path / "state.json")
    assert resumed.step(100).time == whole.step(100).time
