"""Faults that other simulators have shipped."""

import math

import numpy as np
import pytest

import rhocalc

PAIR = rhocalc.load("plastic_pair")


def test_a_run_does_not_start_with_the_weights_of_the_one_before():
    for _ in range(2):
        data = PAIR.run(50, points=2, runs=300, rng=1)
        assert (data.w01[:, 0] == 1).all() and (data.w01[:, 1] == 2).all()


def test_ensemble_members_do_not_share_a_stream():
    ends = np.concatenate([PAIR.run(steps=1, runs=5000, rng=seed).end for seed in (1, 2)])
    assert len(set(ends)) == len(ends)
    assert abs(np.corrcoef(ends[:-1], ends[1:])[0, 1]) < 5 / math.sqrt(len(ends))


def test_a_rate_change_takes_effect_at_the_very_next_event():
    # One event late, the second wait would have mean 1 too.
    model = rhocalc.parse(
        "channel a, b; weight w = 1; key k = comm(a) { rate 1; w := 10; } key l = comm(b) { rate w; }"
        "default { rate 0; } a!() | for (_ <- a) { b!() } | for (_ <- b) { Nil }"
    )
    assert model.run(runs=20_000, rng=1).end.mean() == pytest.approx(1.1, abs=0.036)


@pytest.mark.parametrize("rate", ["3", "w", "w + 0", "exp(log(w))", "3 * count(a) / 5"])
def test_the_pair_factor_survives_a_computed_rate(rate):
    text = f"channel a; weight w = 3; default {{ rate {rate}; }} for (_ <= a & _ <= a) {{ Nil }} | 5 of a!()"
    assert rhocalc.parse(text).check().propensity == pytest.approx(3 * 5 * 4 / 2)


def test_a_dead_model_finishes_its_grid():
    data = rhocalc.parse("channel a; observe x = count(a); 3 of a!()").run(1e12, points=7)
    assert data.x.values.tolist() == [[3] * 7] and data.attrs["stop"] == "absorbed"


def test_eventually_from_time_zero_is_eventually():
    chain = rhocalc.parse("channel a, b; a!() | select { _ <- a => { b!() }  _ <- a => { Nil } }").explore()
    assert chain.solve("P=? [ F>=0 count(b) == 1 ]") == pytest.approx(0.5)
    assert chain.solve("P=? [ F count(b) == 1 ]") == pytest.approx(0.5)


@pytest.mark.parametrize("horizon", [1e-3, 1e-9, 1e-15])
def test_a_cumulative_reward_on_a_short_horizon(horizon):
    chain = rhocalc.parse("channel a; a!() | for (_ <- a) { Nil }").explore()
    assert chain.solve(f"R{{count(a)}}=? [ C<={horizon} ]") == pytest.approx(
        -math.expm1(-horizon), rel=1e-6, abs=0
    )


@pytest.mark.parametrize(
    ("sent", "literal"),
    [
        ("0.1 + 0.2", "0.3"),
        ("w", "0.1"),
        ("4 / 2", "2.0"),
        ("sqrt(4)", "2"),
        ("[1, 2] ++ [*a]", "[1, 2, *a]"),
        ("1 | 2", "2 | 1"),
    ],
)
def test_a_received_value_is_the_literal(sent, literal):
    model = rhocalc.parse(
        f"""channel a, go, same; weight w = 0.1; observe met = count(same);
        go!() | for (_ <- go) {{ a!({sent}) }}
        | for (@x <- a) {{ x!() | if (x == {{{literal}}}) {{ same!() }} }}
        | for (_ <- @{{{literal}}}) {{ same!() }}"""
    )
    assert model.run(rng=1).met[0, -1] == 2


def test_potentiation_shows_at_the_spike_that_causes_it():
    assert PAIR.run(steps=1, rng=1).w01[0, -1] == 1.5
