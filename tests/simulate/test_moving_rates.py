"""Instant steps, rates that move, counts of namespaces, `remove` and drawn weights, against closed forms."""

import math

import numpy as np
import pytest

import rhocalc
from rhocalc.errors import RhoError

HEAD = "channel a, b, c; trace x decay 1; trace y decay 2; default { rate 0; }"


def model(text):
    return rhocalc.parse(f"{HEAD} {text}")


def last(data, name):
    return data[name].values[:, -1]


def assert_mean(values, expected):
    assert abs(values.mean() - expected) < 4.5 * values.std() / math.sqrt(len(values))


@pytest.mark.parametrize(
    ("rate", "integral"),
    [
        ("x", 1 - math.exp(-4)),
        ("y - x", 1 - 2 * math.exp(-2) + math.exp(-4)),
        ("1 - x", 3 + math.exp(-4)),
        ("sin(now) * sin(now)", 2 - math.sin(8) / 4),
        ("x < 0.1 ? 2 : 0", 2 * (4 - math.log(10))),
        ("[1, 4, 0][floor(now) % 3]", 6),
        ("x > 0.5 ? sqrt(x - 0.5) : 0", math.sqrt(2) * (1 - math.pi / 4)),
        ("now * x", 1 - 5 * math.exp(-4)),
    ],
)
def test_the_count_of_events_has_the_integral_of_the_rate_for_its_mean(rate, integral):
    text = f"key k = comm(a) {{ rate {rate}; }} observe n = fired(k); at 0 {{ x := 1; y := 1; }}"
    data = model(f"{text} 3 of a!!() | for (_ <= a) {{ Nil }}").run(4, points=2, runs=300, rng=1, jobs=1)
    assert_mean(last(data, "n"), 3 * integral)


def test_writes_inside_and_outside_a_guard_both_count():
    # By Campbell's theorem, E exp(v) = exp(rate * tau * (Ein(kick) + Ein(-kick))) for shot noise v.
    kicks = "key up = comm(a) { rate 2; x := x + 0.7; } key down = comm(b) { rate 2; x := x - 0.7; }"
    listeners = " | ".join(f"{c}!!() | for (_ <= {c}) {{ Nil }}" for c in "abc")
    text = f"{kicks} key k = comm(c) {{ rate exp(x); }} observe n = fired(k); {listeners}"
    counts = np.diff(model(text).run(20_000, points=41, rng=1).n.values[0]) / 500
    assert_mean(counts, math.exp(4 * sum(0.7**n / (n * math.factorial(n)) for n in (2, 4, 6, 8))))


def test_a_fading_rate_absorbs_the_run_at_its_last_event():
    text = "weight t = 0; key k = comm(a) { rate 3 * x; t := now; } observe T = t; at 0 { x := 1; }"
    data = model(f"{text} a!!() | for (_ <= a) {{ Nil }}").run(runs=50, rng=1, jobs=1)
    assert data.attrs["stop"] == "absorbed" and last(data, "T").tolist() == data.end.values.tolist()


def test_a_faded_rate_is_not_an_underflow():
    text = "key k = comm(a) { rate x; } geometry a = 1e-30; at 0 { x := 1; } a!() | for (_ <- a) { Nil }"
    assert model(text).run(rng=1).attrs["stop"] == "absorbed"


def test_a_sample_reads_a_moving_propensity_at_its_own_time():
    text = "key k = leak(a) { rate 1e-9 * x; } observe p = propensity(k); at 0 { x := 1; } a!()"
    assert model(text).run(2, points=3, rng=1).p.values[0] == pytest.approx(
        1e-9 * np.exp([0, -1, -2]), abs=1e-20
    )
    with pytest.raises(RhoError, match="observe fired"):
        model(text).run(2, average_from=0)


@pytest.mark.parametrize(
    ("price", "problem"),
    [
        ("rate 1e-6 * (x - 0.5); cost 1 from b", "negative"),
        ("rate 1e-6 * sqrt(x - 0.5)", "undefined"),
        ("instant min(0, x - 0.5)", "negative"),
    ],
)
def test_a_rate_that_goes_wrong_between_events_is_an_error(price, problem):
    faulty = model(f"key k = leak(a) {{ {price}; }} at 0 {{ x := 1; }} a!()")
    assert faulty.run(0.69, rng=1).attrs["stop"] == "until"
    with pytest.raises(RhoError, match=f"rate of k is {problem}"):
        faulty.run(0.75, rng=1)


def test_a_bound_that_stays_useless_is_an_error():
    text = "trace z decay 1; key k = leak(a) { instant x > z; } at 0 { x := 1; z := 1; } a!()"
    with pytest.raises(RhoError, match="cannot be bounded"):
        model(text).run(1)


@pytest.mark.parametrize(
    ("condition", "time"),
    [
        ("x <= 0.25", math.log(4)),
        ("y - x >= 0.24999", -2 * math.log(0.5 + math.sqrt(0.00001))),
        ("now > 3 and now < 3.000001", 3),
        ("max(0, 0.5 - y)", 2 * math.log(2)),
        ("sin(now) < -0.5", 7 * math.pi / 6),
    ],
)
def test_an_instant_step_fires_at_the_first_crossing(condition, time):
    data = model(f"key k = leak(a) {{ instant {condition}; }} at 0 {{ x := 1; y := 1; }} a!()").run(rng=1)
    assert data.end.item() == pytest.approx(time, rel=1e-11)


def test_a_trace_never_reaches_the_level_that_it_decays_to():
    data = model("key k = leak(a) { instant x <= 0; } observe A = count(a); at 0 { x := 1; } a!()").run(1e6)
    assert data.attrs["stop"] == "absorbed" and last(data, "A") == 1


def test_ats_come_first_then_afters_then_instant_steps_and_a_sample_sees_them_all():
    text = (
        "weight seen = 0; key k = leak(a) { instant now >= 0.8; seen := count(b) + count(c); }"
        "observe S = seen; at 0.8 { add b!(); } a!() | after 0.7 { after 0.1 { c!() } }"
    )
    assert model(text).run(0.8, points=2).S.values.tolist() == [[0, 2]]


def test_crossings_at_one_time_share_the_choice():
    text = (
        "key k = comm(a & c) { instant x < 0.5 ? 1 : 0; } key l = comm(b & c) { instant x < 0.5 ? 3 : 0; }"
        "observe K = fired(k); at 0 { x := 1; } a!() | b!() | c!()"
        "| for (_ <- a & _ <- c) { Nil } | for (_ <- b & _ <- c) { Nil }"
    )
    assert_mean(last(model(text).run(runs=400, rng=1, jobs=1), "K"), 1 / 4)


def test_kicks_that_take_a_trace_over_a_threshold_fire_at_once():
    text = (
        "weight most = 0; key kick = comm(a) { rate 30; most := max(most, x); x := x + 0.1; }"
        "key spike = comm(b) { instant x >= 2; x := 0; } observe M = most; observe n = fired(spike);"
        "a!!() | b!!() | for (_ <= a) { Nil } | for (_ <= b) { Nil }"
    )
    data = model(text).run(300, points=2, rng=1)
    assert 1.99 < last(data, "M") < 2 and last(data, "n") > 200


def test_an_endless_loop_of_instant_steps_is_an_error():
    with pytest.raises(RhoError, match="instant steps never end"):
        model("key k = comm(a) { instant; } a!() | for (_ <= a) { a!() }").run(1)


def test_the_stepper_fires_an_instant_step_in_no_time_and_undoes_a_moving_run():
    stepper = model(
        "key k = leak(a) { instant; x := 5; } key l = comm(b) { rate x; x := x + 0.5; }"
        "a!() | b!!() | for (_ <= b) { Nil } | after 1000 { Nil }"
    ).start(1)
    assert stepper.fire(1).time == 0
    time = stepper.step(3).time
    stepper.undo()
    assert stepper.step(3).time == time > 0


def test_a_rate_counts_a_namespace_that_depends_on_its_index_and_fills_up_later():
    # Each of the two groups loses its three messages at one per unit of time.
    text = (
        "key k[i] = leak(@[*a, i, _]) { rate 1 / count(@[*a, i, _]); } key go = comm(b) { instant; }"
        "observe n = fired(k); b!(0) | b!(1) | for (@i <= b) { par (j in range(3)) { @[*a, i, j]!() } }"
    )
    counts = last(model(text).run(1, points=2, runs=300, rng=1, jobs=1), "n")
    assert_mean(counts, 2 * (3 - 5.5 * math.exp(-1)))
    stepper = model(text).start(1)
    stepper.advance(0)
    assert stepper.value("propensity(k)") == pytest.approx(2)


def test_remove_acts_with_add_in_source_order():
    text = (
        "observe A = count(@[*a, _]); observe B = count(b);"
        "at 1 { add @[*a, 5]!(); remove @[*a, _]; add 2 of @[*a, 6]!(); }"
        "3 of @[*a, 0]!() | @[*a, 1]!!() | 2 of new p in { @[*a, 2]!(*p) | b!(*p) }"
    )
    data = model(text).run(1, points=2, runs=3, jobs=1)
    assert data.A.values.tolist() == [[6, 2]] * 3 and data.B.values.tolist() == [[2, 2]] * 3


def test_a_drawn_weight_belongs_to_its_run_and_entry_whatever_the_order_of_use():
    head = "weight w[i] = uniform(1, 3); key k = leak(a) { rate w[1]; }"
    one = model(f"{head} observe A = w[0]; observe B = w[1]; a!()").run(runs=2000, rng=1, jobs=1)
    two = model(f"{head} observe B = w[1]; a!()").run(runs=2000, rng=1, jobs=1)
    assert (last(one, "B") == last(two, "B")).all() and len(set(last(one, "B"))) == 2000
    assert abs(np.corrcoef(last(one, "A"), last(one, "B"))[0, 1]) < 0.1
    assert_mean(one.end.values * last(one, "B"), 1)
    assert_mean(last(one, "A"), 2)


def test_the_ways_to_match_one_redex_share_its_rate():
    text = 'key k = comm(a) { rate 1; } observe B = sum(payloads(b)); a!(@"k"!(0) | @"k"!(1))'
    ambiguous = model(f'{text} | for (@{{@"k"!(v) | _}} <- a) {{ b!(v) }}')
    assert ambiguous.check().propensity == 1
    assert_mean(last(ambiguous.run(runs=400, rng=1, jobs=1), "B"), 1 / 2)


def test_a_moving_rate_keeps_its_law_while_the_network_grows_and_is_rebuilt():
    text = "key k = comm(a) { rate 1000 * (1 + sin(now)); } observe n = fired(k); a!(0)"
    counts = model(f"{text} | for (@n <= a) {{ a!(n + 1) }}").run(3, points=2, rng=1).n.values[0, -1]
    expected = 1000 * (4 - math.cos(3))
    assert abs(counts - expected) < 4.5 * math.sqrt(expected)


def test_a_capacity_blocks_a_rate_that_rises_from_zero():
    text = (
        "key k = comm(a) { rate now; } capacity b <= 3; observe B = count(b); a!!() | for (_ <= a) { b!() }"
    )
    data = model(text).run(rng=1)
    assert data.attrs["stop"] == "absorbed" and last(data, "B") == 3


def test_an_instant_wide_threshold_fires_when_its_last_message_comes():
    text = (
        "key feed[j] = comm(@[*b, j]) { rate 1; } key k[j...] = comm(@[*a, j]...) { instant; }"
        "par (j in range(100)) { @[*b, j]!() | for (_ <- @[*b, j]) { @[*a, j]!() } }"
        "| for (_ <- any 30 of [@[*a, j] for j in range(100)]) { c!() }"
    )
    stepper = model(text).start(1)
    time = stepper.step(30).time
    assert stepper.value("count(c)") == 0
    assert stepper.step().time == time and stepper.value("count(c)") == 1


def test_pooled_reactions_run_beside_moving_ones():
    text = (
        "weight g = 1; key k[i] = leak(@[*a, i]) { rate g; } key l = leak(b) { instant now >= 1; g := 0; }"
        "observe A = count(@[*a, _]); b!() | par (i in range(200)) { @[*a, i]!() }"
    )
    pooled = model(text)
    assert pooled.simulator.start.shared_steps
    assert_mean(last(pooled.run(runs=200, rng=1, jobs=1), "A"), 200 / math.e)
