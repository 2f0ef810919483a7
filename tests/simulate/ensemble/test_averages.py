import math

import pytest

import rhocalc

SWITCHED = """
channel low, high, source, waiting, other, supply;
param slow = 1e-6;
key flip = comm(low) or comm(high) { rate slow; }
key arrive = comm(source) { rate 5 + 45 * count(high); }
key serve = leak(waiting) or leak(other) { rate 1; }
key feed = comm(supply) { rate 3; }
default { rate 0; }
observe length = count(waiting);
observe busy = count(high);
observe apart = count(other);
low!() | for (_ <= low) { high!() } | for (_ <= high) { low!() }
| source!!() | for (_ <= source) { waiting!() } | supply!!() | for (_ <= supply) { other!() }
"""


def settled(data):
    return {name for name in ("length", "busy", "apart") if data[f"{name}_error"].notnull().all()}


@pytest.mark.parametrize("runs", [1, 20])
def test_a_key_that_never_fired_unsettles_what_it_could_change_and_nothing_else(runs):
    assert settled(rhocalc.parse(SWITCHED).run(1000, runs=runs, rng=1, average_from=10)) == {"apart"}


def test_a_stored_sweep_point_is_judged_in_the_same_way(tmp_path):
    for _ in range(2):
        data = rhocalc.parse(SWITCHED).sweep(
            {"slow": [1e-6, 1]}, 1000, runs=3, rng=1, jobs=1, average_from=10, store=tmp_path / "points"
        )
        assert [settled(data.isel(slow=n)) for n in range(2)] == [{"apart"}, {"length", "busy", "apart"}]


def test_a_rare_update_unsettles_its_weight():
    text = "channel a; weight w = 0; key k = leak(a) { rate 1e-9; w := 1; } default { rate 0; }"
    assert rhocalc.parse(f"{text} observe x = w; a!()").run(10, rng=1, average_from=0).x_error.isnull()


def test_a_key_that_only_starts_the_model_unsettles_nothing():
    text = """channel go, s, q; key start = comm(go) { rate 1e6; } key serve = leak(q) { rate 2; }
    key arrive = comm(s) { rate 6; } default { rate 0; } observe n = count(q);
    go!() | for (_ <- go) { s!!() } | for (_ <= s) { q!() }"""
    data = rhocalc.parse(text).run(2000, rng=1, average_from=0)
    assert abs(data.n_average - 3) < 4 * data.n_error


def test_independent_runs_give_an_error_however_correlated_each_one_is():
    model = rhocalc.parse(
        "channel a; key k = leak(a) { rate 1; } default { rate 0; } observe A = count(a); a!()"
    )
    variance = (1 - 4 * math.exp(-2) - math.exp(-4)) / 4  # of min(T, 2) / 2, for an exponential T
    error = model.run(2, runs=5000, rng=1, average_from=0).A_error.item()
    assert error == pytest.approx(math.sqrt(variance / 5000), rel=0.05)
