"""The search behind `find`."""

import pytest

import rhocalc
from rhocalc.engine.network.network import Network
from rhocalc.errors import RhoError
from rhocalc.exact.queries.conditions import read_condition
from rhocalc.exact.shortest_path import shortest_path


def find(text, condition, most=10_000):
    program = rhocalc.parse(text).program
    start = Network.start(program.theory, program.term).configuration()
    return shortest_path(program.theory, start, read_condition(program, condition), most)


DOUBLING = """
    channel n, add, double; observe x = sum(payloads(n));
    key plus = comm(n & add) { rate 1; }  key times = comm(n & double) { rate 1; }  default { rate 0; }
    n!(0) | add!!() | double!!()
    | for (@v <= n & _ <= add) { n!(v + 1) } | for (@v <= n & _ <= double) { n!(2 * v) }
"""


@pytest.mark.parametrize("goal", [0, 1, 37, 255, 256])
def test_the_path_is_shortest_in_an_infinite_model(goal):
    found = find(DOUBLING, f"x == {goal}")
    assert len(found.firings) == max(0, goal.bit_length() - 1) + goal.bit_count()
    value = 0
    for step in found.firings:
        value = value + 1 if step.key == "plus" else 2 * value
    assert value == goal


@pytest.mark.parametrize("most", [1, 2, 7, 50, 333])
def test_a_search_cut_short_claims_only_what_it_tried(most):
    found = find(DOUBLING, "x < 0", most)
    assert (found.firings, found.complete, found.states) == (None, False, most)
    within = [n for n in range(1, 2**found.depth + 1) if n.bit_length() - 1 + n.bit_count() <= found.depth]
    assert len(within) + 1 <= most < 8 * (len(within) + 1)


def test_conditions_on_firings_and_propensities():
    assert [step.key for step in find(DOUBLING, "fired(times) == 2").firings] == ["times", "times"]
    decay = "channel a; key k = leak(a) { rate 2; } default { rate 0; } 40 of a!()"
    assert len(find(decay, "propensity(k) <= 10").firings) == 35
    assert len(find(decay, "deadlock").firings) == 40
    assert len(find(decay, "holds(must(not can(_)))").firings) == 39
    assert find(decay, "count(a) > 40")[:4] == (None, 41, 40, True)


def test_a_firing_that_changes_nothing_is_no_deadlock():
    assert find("channel a; a!() | for (_ <= a) { a!() }", "deadlock").complete


def test_an_error_beyond_the_goal_does_not_hide_it():
    text = "channel n; observe x = sum(payloads(n)); n!(9) | for (@v <= n) { n!(v - 1 + 0 / v) }"
    assert len(find(text, "x == 0").firings) == 9
    with pytest.raises(RhoError, match="zero"):
        find(text, "x < 0")


def test_time_stands_still():
    text = """
        channel a, b; trace t decay 1; key k = comm(a) { rate 1; t := t + 1; } default { rate 0; }
        a!!() | for (_ <= a) { after 1 { b!() } }
    """
    found = find(text, "t > 2.5 and now == 0")
    assert (len(found.firings), found.timed) == (3, True)
    assert find(text, "count(b) > 0", 50).firings is None


def test_a_search_from_the_middle_of_a_run_sees_decayed_traces():
    stepper = rhocalc.parse("""
        channel a, b; trace t decay 1;
        key add = comm(a) { rate now > 1 ? 1 : 0; t := t + 1; }  key spike = leak(b) { instant t > 2.3; }
        default { rate 0; }  at 0 { t := 1; }
        a!!() | for (_ <= a) { Nil } | b!()
    """).start(rng=1)
    stepper.advance(1 + 1e-9)
    assert [step.key for step in stepper.find("count(b) == 0").firings] == ["add", "add", "spike"]
    assert len(stepper.find("t > 3.36 and t < 3.37").firings) == 4


def test_a_rate_that_moves_is_read_at_the_present_time():
    text = "channel a; key k = leak(a) {{ rate {}; }} default {{ rate 0; }} a!()"
    found = find(text.format("now"), "count(a) == 0")
    assert (found.firings, found.timed) == (None, True)
    assert len(find(text.format("1 + now"), "count(a) == 0").firings) == 1


def test_instant_steps_come_first_and_are_listed():
    text = """
        channel a, b, c; key quick = comm(a) { instant; } default { rate 1; }
        2 of a!() | b!() | for (_ <= a) { Nil } | for (_ <= b) { c!() }
    """
    assert [step.key for step in find(text, "count(c) == 1").firings] == ["quick", "quick", "default"]
