"""Time: short waits at large times, ties between timers, time averages, and rates past a float's range."""

import math
from fractions import Fraction

import pytest

import rhocalc
from rhocalc.engine.kernels.clock import low_part
from rhocalc.errors import RhoError
from rhocalc.simulate.run.batch import Hooks, simulate
from rhocalc.simulate.run.experiment import experiment

SAY = "new say(`rho:io:stdout`) in"


def average(text, until, start=0):
    return (
        rhocalc.parse(text).simulator.run(experiment(until, points=2, rng=1, average_from=start)).averages()
    )


@pytest.mark.parametrize(
    "exact", ["1/10", "7/10", "1/3", "1/17", "22/7", "0.123456789", "1e-15", "5", "1234.5678"]
)
def test_a_float_and_its_low_part_make_the_fraction_that_was_written(exact):
    exact = Fraction(exact)
    assert abs(Fraction(float(exact)) + Fraction(low_part(float(exact))) - exact) < exact / 10**31


@pytest.mark.parametrize(
    ("delays", "time"),
    [
        (["0.7", "0.1"], "0.8"),
        (["0.1", "0.2"], "0.3"),
        (["1/17"] * 17, "1"),
        (["1e12", "0.1", "0.2"], "1e12 + 0.3"),
    ],
)
def test_delays_tie_with_an_at_and_with_their_sum(delays, time):
    nested = "".join(f"after {delay} {{ " for delay in delays) + 'say!("parts")' + " }" * len(delays)
    text = f'at {time} {{ add say!("at"); }} {SAY} {{ after {time} {{ say!("sum") }} | {nested} }}'
    output = rhocalc.parse(text).simulator.run(experiment(rng=1)).output
    assert output.index("sum") < output.index("parts")
    assert output[0] == "at" or "1e12" in time  # an `at` has one float, which cannot hold that time


def test_a_sample_sees_a_long_chain_of_delays_that_ends_on_it():
    model = rhocalc.parse(
        "channel a; key k = comm(a) { instant; } default { rate 0; } observe n = fired(k);"
        "a!() | for (_ <= a) { after 0.1 { a!() } }"
    )
    assert model.run(10_000, points=11).n.values.ravel().tolist() == [1 + 10_000 * n for n in range(11)]


def test_a_late_sample_does_not_see_what_comes_just_after_it():
    model = rhocalc.parse("channel a, b; observe A = count(a); observe B = count(b);"
                          "at 1e12 { add a!() | after 1e-6 { b!() }; } Nil")  # fmt: skip
    data = model.run(2e12, points=3)
    assert (data.A.values.ravel().tolist(), data.B.values.ravel().tolist()) == ([0, 1, 1], [0, 0, 1])


def test_a_trace_decays_over_a_short_delay_at_a_large_time():
    model = rhocalc.parse(
        "channel a; trace x decay 1e-6; weight seen = 0; key k = leak(a) { instant; seen := x; }"
        "default { rate 0; } observe S = seen; at 1e12 { x := 1; add after 1e-6 { a!() }; } Nil"
    )
    assert model.run().S.values[0, -1] == pytest.approx(math.exp(-1), rel=1e-12)


@pytest.mark.parametrize(
    ("observable", "integral"),
    [
        ("x", 1),
        ("(x - 3 * y) * x / 2 + 1", (1 / 2 - 3 * 2 / 3) / 2 + 1000),
        ("mean([x, y])", 1.5),
        ("sqrt(x)", 2),
        ("x > 0.5", math.log(2)),
        ("y - x > 0.2499", 2 * math.log(0.51 / 0.49)),
        ("now ^ 2", 1e9 / 3),
        ("sin(now)", 1 - math.cos(1000)),
        ("now >= 5 and now < 5.001", 0.001),
        ("min(x, 0.5)", (math.log(2) + 1) / 2),
    ],
)
def test_time_averages_of_what_moves(observable, integral):
    text = f"trace x decay 1; trace y decay 2; observe X = {observable}; at 0 {{ x := 1; y := 1; }} Nil"
    assert average(text, 1000)["X"][0] == pytest.approx(integral / 1000, rel=1e-8)


def test_a_quick_decay_is_found_in_a_long_wait():
    text = "trace x decay 1e-6; observe X = x; observe R = sqrt(x); at 7e11 { x := 1; } Nil"
    found = average(text, 1e12)
    assert (found["X"][0] * 1e18, found["R"][0] * 1e18) == pytest.approx((1, 2), rel=1e-8)


def test_a_batch_says_which_keys_were_enabled_and_how_often_they_fired():
    model = rhocalc.parse(
        "channel a, b, c; key often = comm(a) { rate 5; } key rare = leak(b) { rate 1e-9; }"
        "key early = leak(c) { rate 1e3; } default { rate 0; } observe n = fired(often);"
        "a!!() | for (_ <= a) { Nil } | b!() | c!()"
    )
    start, observables = model.simulator.start, model.program.theory.observables
    batch = simulate(start, observables, experiment(100, points=3, rng=1, average_from=50), range(2), Hooks())
    assert batch.enabled[:, :3].tolist() == [[True, True, False]] * 2
    in_window = batch.values[:, 2, 0] - batch.values[:, 1, 0]
    assert batch.fired_in_window[:, :3].tolist() == [[n, 0, 0] for n in in_window]


def threshold(weight, channels=30):
    return rhocalc.parse(
        f"channel s; weight w[j] = {weight}; default {{ rate 0; }}"
        "key k[j...] = comm(@[*s, j]...) { rate prod([w[i] for i in j]); }"
        f"par (j in range({channels})) {{ @[*s, j]!() }}"
        f"| for (_ <- any 4 of [@[*s, j] for j in range({channels})]) {{ Nil }}"
    )


def test_an_overflow_is_called_one():
    with pytest.raises(RhoError, match="too large for a float"):
        threshold("1e100").run(1)


@pytest.mark.parametrize("rate", ["w * w", "w * 1e-200 * 1e-200", "w * w * w * w * w", None])
def test_an_underflow_is_not_absorption(rate):
    text = f"channel a; weight w = 1e-200; key k = leak(a) {{ rate {rate}; }} default {{ rate 0; }} a!()"
    model = rhocalc.parse(text) if rate else threshold("1e-100")
    assert model.run(1).attrs["stop"] == "until"
    with pytest.raises(RhoError, match="further off than a float can hold"):
        model.run(rng=1)
