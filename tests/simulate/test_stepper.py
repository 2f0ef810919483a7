import io
import math
import os
import signal
import threading
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from rich.console import Console
from scipy import stats
from simulate.stepped_models import MODELS, PAIR, fingerprint, model

import rhocalc
from rhocalc import RhoError
from rhocalc.simulate.stepper import history

SPIKING = Path(__file__).parents[2] / "benchmarks" / "models" / "spiking.rho"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("states")


def act(stepper, kind, n):
    """Make a move, and give the number of steps that it is."""
    if kind == "fire" and (choices := stepper.redexes(blocked=False)):
        return stepper.fire(choices[n % len(choices)]).events
    if kind == "add":
        stepper.add("3 of @0!() | for (_ <- @0) { after 0.1 { @1!() } }")
        return 1
    if kind == "set":
        stepper.set("w[0, 1]" if stepper.program.theory.tables["w"].indices else "w", f"{n + 1} / 7")
        return 1
    before = stepper.time
    if kind == "until":
        change = stepper.until(f"now > {before + n / 20}")
    else:
        change = stepper.advance(before + n / 10) if kind == "run" else stepper.step(n)
    return change.events or int(change.time != before)


MOVES = st.lists(
    st.tuples(st.sampled_from(["fire", "fire", "step", "run", "until", "add", "set"]), st.integers(0, 20)),
    max_size=4,
)


@pytest.mark.parametrize("name", MODELS)
@settings(max_examples=12, derandomize=True, deadline=None, database=None)
@given(seed=st.integers(0, 99), first=MOVES, detour=MOVES)
def test_moving_then_undoing_is_the_identity(name, folder, seed, first, detour):
    wanderer, stayer = model(name).start(seed), model(name).start(seed)
    for move in first:
        act(wanderer, *move), act(stayer, *move)
    for steps in reversed([act(wanderer, *move) for move in detour]):
        wanderer.back(steps // 2), wanderer.back(steps - steps // 2)
    assert fingerprint(wanderer, folder) == fingerprint(stayer, folder)
    assert list(wanderer.redexes()) == list(stayer.redexes())
    assert wanderer.step(15).firings == stayer.step(15).firings


@pytest.mark.parametrize("name", MODELS)
def test_the_stepper_takes_the_path_of_a_run(name):
    stepper, ran = model(name).start(5), model(name).run(steps=300, rng=5)
    for _ in range(20):
        stepper.step()
    stepper.step(280)
    assert stepper.time == float(ran["time"][-1])


@pytest.mark.parametrize("name", ["plastic", "counter", "threshold"])
def test_going_back_within_a_long_run(name, folder):
    text = MODELS[name].replace("budget = 1000", "budget = 9000")
    long, short = rhocalc.parse(text).start(1), rhocalc.parse(text).start(1)
    long.step(2500), short.step(2496)
    assert long.back().events == -1
    long.back(3)
    assert fingerprint(long, folder) == fingerprint(short, folder)
    long.undo()
    assert (long.events, long.time) == (0, 0)


def test_reset_keeps_the_seed():
    stepper = model("delayed").start(3)
    first = stepper.step(30)
    stepper.add("b!(1)"), stepper.reset()
    assert stepper.step(30).as_dict() == first.as_dict()


def test_old_moves_are_forgotten_and_it_says_so(monkeypatch):
    monkeypatch.setattr(history, "MEMORY", 2000)
    stepper = model("plastic").start(1)
    for _ in range(30):
        stepper.step()
    with pytest.raises(RhoError, match="forgotten"):
        stepper.back(30)
    assert "forgotten" in repr(stepper.history())
    assert stepper.back().events == -1


def test_each_factor_of_a_redex():
    stepper = rhocalc.parse("""
        channel a, b, c, d, e, full;
        geometry a = 0.25; geometry d = 0; capacity full <= 0;
        key ka = comm(a) { rate 3; } key kb = comm(b) { rate 1; cost 2 from e; }
        key kc = comm(c) { rate 1; } key kd = comm(d) { rate 1; } key drip = leak(e) { rate 1.5; }
        default { rate 0; }
        2 of for (_ <- a) { Nil } | 3 of a!() | e!() | @0!()
        | for (_ <- c) { full!() } | par (x in [*b, *d, 0]) { for (_ <- @x) { Nil } } | b!() | c!() | d!()
    """).start(0)
    found = {redex.key: redex for redex in stepper.redexes()}
    assert [redex.number for redex in stepper.redexes()] == [1, 2, 3, 4, 5, 6]
    assert found["ka"][6:] == (3, 6, 0.25, True, 4.5, 0.75, "", False)
    assert (found["drip"].receipt, found["drip"].messages) == ("", ("e!()",))
    reasons = {key: redex.blocked for key, redex in found.items() if redex.number > 2}
    assert reasons == {"kb": "funding", "kc": "capacity", "kd": "geometry", "default": "rate"}
    assert "3 × 6 × 0.25 = 4.5" in repr(stepper.why(found["ka"]))
    assert "full would hold 1 message, and may hold 0" in repr(stepper.why(found["kc"]))
    assert "it costs 2 of e!(), and the term has 1" in repr(stepper.why(found["kb"]))
    with pytest.raises(RhoError, match="blocked by its funding"):
        stepper.fire(found["kb"])


def test_a_filter_and_a_page_keep_the_numbers():
    stepper = rhocalc.load(SPIKING, n=30).start(1)
    stepper.advance(1)
    everything, some = stepper.redexes(), stepper.redexes("syn[_, 3]")
    assert list(some) == [r for r in everything if r.key == "syn" and r.indices[1] == 3] != []
    assert sum(redex.probability for redex in everything) == pytest.approx(1)
    assert [row["number"] for row in stepper.redexes(page=2).as_dict()["redexes"]] == list(range(21, 41))
    assert stepper.fire(some[0].number).firings[0].key == some[0].label
    with pytest.raises(RhoError, match="another configuration"):
        stepper.fire(some[0])


def test_a_firing_says_what_changed():
    change = rhocalc.parse(PAIR).start(1).fire(1, at=0.25).as_dict()
    assert change["time"] == 0.25
    assert change["term"] == {'@[*net, 0, 1]!("spk")': (2, 1), '@[*net, 1, 0]!("spk")': (0, 1)}
    assert (change["supply"], change["weights"]) == ({"energy!()": (9, 8)}, {"w[0, 1]": [1, 1.5]})


def test_a_chosen_firing_waits_as_it_would_given_that_it_beats_the_timer():
    timed = rhocalc.parse("channel a; a!!() | for (_ <= a) { Nil } | after 0.5 { Nil }")
    times = [timed.start(seed).fire(1).time for seed in range(200)]
    assert stats.kstest(times, stats.truncexpon(0.5).cdf).pvalue > 0.01
    with pytest.raises(RhoError, match=r"due first, at 0\.5"):
        timed.start(0).fire(1, at=0.5)


def test_after_a_change_of_rate_the_wait_is_drawn_afresh():
    slow = rhocalc.parse("channel a; weight w = 0.001; default { rate w; } a!() | for (_ <- a) { Nil }")
    waits = []
    for seed in range(100):
        stepper = slow.start(seed)
        stepper.set("w", 50), stepper.add("a!()")
        waits.append(stepper.step().time)
    assert stats.kstest(waits, stats.expon(scale=0.01).cdf).pvalue > 0.01


def test_adding_a_second_persistent_receipt_doubles_the_propensity():
    stepper = rhocalc.parse("channel a; a!!() | for (_ <= a) { Nil }").start(0)
    stepper.add("for (_ <= a) { Nil }")
    assert stepper.value("propensity(default)") == 2


@pytest.mark.parametrize(
    ("name", "condition"),
    [
        ("plastic", "count(energy) == 700 or w[1, 0] > 2"),
        ("counter", "max(payloads(a)) == 100150"),
        ("private", "count(b) >= 4"),
        ("delayed", "count(b) == 1 and now > 3"),
        ("delayed", "x[0] > 4.2"),
        ("bounded", "holds(b!(3) | b!(3) | _) and propensity(k) == 0"),
        ("threshold", "v[2] < 0.5"),
        ("worldly", "fired(k) - fired(k[0]) == 9"),
    ],
)
def test_until_stops_where_single_steps_would(name, condition):
    fast, slow = model(name).start(2), model(name).start(2)
    change = fast.until(condition)
    assert change.stop == "condition" and fast.value(condition) is True and change.events > 0
    output = []
    while slow.events < fast.events - 1:
        output += slow.step().output
        assert not slow.value(condition)
    output += slow.advance(fast.time).output
    assert (slow.events, slow.value(condition), output) == (fast.events, True, change.output)
    assert fast.step(5).firings == slow.step(5).firings


def test_until_says_when_the_condition_never_came():
    stepper, twin = rhocalc.parse(PAIR).start(1), rhocalc.parse(PAIR).start(1)
    assert stepper.until("w01 > 2", steps=4).stop == "bound"
    assert stepper.until("w01 > 2").stop == "absorbed"
    assert (stepper.events, stepper.time) == (9, twin.step(100).time)


FAULTY = "channel a; for (@n <= a) { a!(n - 1 + 0 / n) } | a!(3)"


def test_until_stops_short_of_a_later_fault():
    assert rhocalc.parse(FAULTY).start(0).until("payloads(a) == [1]").events == 2


@pytest.mark.parametrize(
    "call",
    [
        lambda s: s.step(10),
        lambda s: s.until("false"),
        lambda s: s.find("false"),
        lambda s: s.fire(2),
        lambda s: s.fire(0),
        lambda s: s.fire(1, at=-1),
        lambda s: s.advance(math.nan),
        lambda s: s.step(1.5),
        lambda s: s.back(2),
        lambda s: s.add("a!(1) | after (-1) { Nil }"),
        lambda s: s.set("w", -1),
        lambda s: s.set("w", "[1]"),
        lambda s: s.set("count(a)", 1),
        lambda s: s.until("count(a)"),
        lambda s: s.load("no such file"),
    ],
)
def test_a_call_that_raises_changes_nothing(call, folder):
    stepper = rhocalc.parse("weight w = 1; default { rate w; }" + FAULTY).start(0)
    stepper.step()
    before = fingerprint(stepper, folder)
    with pytest.raises(RhoError):
        call(stepper)
    assert fingerprint(stepper, folder) == before
    assert stepper.back().events == -1 and stepper.time == 0


def test_values_agree_with_the_observables_of_a_run():
    expressions = [
        "count(b)",
        "x[0]",
        "w",
        "fired(l)",
        "propensity(k)",
        "holds(out(b) | _)",
        "sum(payloads(b))",
    ]
    observed = "".join(f"observe o{n} = {text};" for n, text in enumerate(expressions))
    ran = rhocalc.parse(observed + MODELS["delayed"]).run(2.6, rng=4)
    stepper = model("delayed").start(4)
    stepper.advance(2.6)
    expected = [float(np.ravel(ran[f"o{n}"])[-1]) for n in range(len(expressions))]
    assert [float(stepper.value(text)) for text in expressions] == pytest.approx(expected)
    assert expected[0] > 0


def test_a_narrowed_count_of_events_is_right_or_refused():
    stepper = rhocalc.parse(PAIR).start(1)
    stepper.watch("fired(syn[0, _])")
    keys = [stepper.step().firings[0].key for _ in range(8)]
    assert stepper.step(0).watched == {"fired(syn[0, _])": keys.count("syn[0, 1]")}
    with pytest.raises(RhoError, match="has not been counted"):
        stepper.until("now > 1e9 and fired(syn[1, _]) > 0")


JUGS = """
channel n;
for (@x <= n) { n!(2 * x) } | for (@x <= n) { n!(x + 1) } | n!(1)
"""


@pytest.mark.parametrize("goal", [1, 2, 7, 23, 100])
def test_find_gives_a_shortest_sequence(goal):
    stepper = rhocalc.parse(JUGS).start(0)
    route = stepper.find(f"payloads(n) == [{goal}]")
    assert len(route.firings) == goal.bit_length() - 1 + goal.bit_count() - 1
    assert stepper.events == 0
    stepper.follow(route)
    assert stepper.value("payloads(n)") == [goal]


def test_find_tells_unreachable_from_not_found():
    bounded = rhocalc.parse(JUGS).start(0).find("payloads(n) == [0]", states=50)
    assert (bounded.firings, bounded.complete, bounded.states) == (None, False, 50)
    assert "a longer sequence may exist" in repr(bounded)
    ring = (
        "channel c; par (i in range(3)) { for (_ <= @[*c, i]) { @[*c, (i + 1) % 3]!() } } | 4 of @[*c, 0]!()"
    )
    whole = rhocalc.parse(ring).start(0).find("count(_) == 5")
    assert (whole.firings, whole.complete, whole.states) == (None, True, math.comb(6, 2))
    assert model("delayed").start(0).find("count(a) == 3").timed


def test_find_heeds_weights_capacities_and_each_group_of_a_threshold():
    assert len(model("bounded").start(0).find("w >= 1.4").firings) == 4 + 2
    assert len(model("bounded").start(0).find("propensity(k) == 0").firings) == 2
    route = model("threshold").start(0).find("v[0] < 1 and v[3] < 1 and v[6] < 1")
    assert [hop.key for hop in route.firings] == ["k", "syn[[0, 3, 6]]"]


def test_ctrl_c_pauses_between_events(folder):
    forever = rhocalc.parse("channel a; a!!() | for (_ <= a) { Nil }")
    stepper, twin = forever.start(1), forever.start(1)
    stepper.step()
    threading.Timer(0.1, os.kill, (os.getpid(), signal.SIGINT)).start()
    assert stepper.advance(1e15).stop == "interrupted"
    twin.step(stepper.events)
    assert fingerprint(stepper, folder) == fingerprint(twin, folder)


def test_a_narrow_terminal_cuts_no_number():
    stepper = rhocalc.parse(PAIR, budget=1).start(0)
    stepper.set("w[0, 1]", 1.23456e-7), stepper.add('123456789 of @[*net, 0, 1]!("spk")')
    screen = Console(file=io.StringIO(), width=80)
    screen.print(stepper.redexes())
    lines = screen.file.getvalue().splitlines()
    assert {"1.23456e-07", "123456791", "15.2415"} <= set(lines[1].split())
    assert lines[2].strip() == stepper.redexes()[0].text


def test_a_notebook_sees_text_as_text():
    stepper = rhocalc.parse('channel a; a!("<b>[red]") | for (_ <- a) { Nil }').start(0)
    for shown in (stepper, stepper.term, stepper.redexes(), stepper.why(1), stepper.find("count(a) == 0")):
        assert "&lt;b&gt;[red]" in shown._repr_html_() and "<b>" not in shown._repr_html_()
        assert "<b>[red]" in repr(shown)


def test_terms_are_equal_when_they_are_congruent():
    stepper = rhocalc.parse("channel a; a!(1) | new x in { a!(*x) } | for (_ <- a) { Nil }").start(0)
    before = stepper.term
    assert before == stepper.term and len({before, stepper.term}) == 1
    stepper.step()
    assert before != stepper.term
    stepper.back()
    assert before == stepper.term


def test_two_private_names_never_print_alike():
    stepper = rhocalc.parse("""channel a, x; key k[n] = comm(a, n) { rate 1; } default { rate 0; }
        2 of new x in { a!(*x) } | new x in { a!(*x) | x!() } | a!(*x) | for (_ <- a) { Nil }""").start(0)
    assert len(set(stepper.value("payloads(a)"))) == 4
    redexes = list(stepper.redexes())
    assert len({redex.messages for redex in redexes}) == len({redex.label for redex in redexes}) == 3
    assert all(redex.messages == (f"a!({redex.indices[0]})",) for redex in redexes)


def test_deadlock_is_a_condition():
    stepper = rhocalc.parse(PAIR, budget=3).start(0)
    assert stepper.value("deadlock") is False
    route = stepper.find("deadlock")
    assert stepper.follow(route).events == 3 and stepper.value("deadlock") is True
    stepper.reset()
    change = stepper.until("deadlock")
    assert (change.stop, change.events) == ("condition", 3)
    assert rhocalc.parse("observe deadlock = 7; Nil").start(0).value("deadlock") == 7


def test_remove_discards_the_messages_of_a_namespace():
    stepper = rhocalc.parse(PAIR).start(0)
    stepper.add("@[*net, 1, 0]!(1) | @[*net, 1, 5]!!() | new x in { @[*net, 1, 0]!(*x) | x!() }")
    stepper.remove("@[*net, 1, _]")
    assert stepper.value("[count(@[*net, 1, _]), count(@[*net, 0, _]), propensity(syn)]") == [0, 2, 2]
    assert stepper.value("count(_)") == 2 + 9 + 1
    stepper.back()
    assert stepper.value("count(@[*net, 1, _])") == 3


CHOICE = """channel a, b, c, d;
key slow = comm(c) { rate 5; } key left = comm(a) { instant 1; } key right = comm(b) { instant 3; }
key never = comm(d) { instant count(c) > 1; } default { rate 0; }
c!() | for (_ <- c) { Nil } | a!() | b!() | select { _ <- a => { Nil }  _ <- b => { Nil } }
| d!() | for (_ <- d) { Nil }
"""


def test_instant_steps_come_first_and_take_no_time():
    stepper = rhocalc.parse(CHOICE).start(0)
    rows = [(r.key, r.instant, r.propensity, r.probability, r.blocked) for r in stepper.redexes()]
    assert rows == [
        ("left", True, 1, 0.25, ""),
        ("right", True, 3, 0.75, ""),
        ("slow", False, 5, 0, "priority"),
        ("never", True, 0, 0, "rate"),
    ]
    assert "no time passes" in repr(stepper.redexes()) and "not enabled" in repr(stepper.why(4))
    assert stepper.value("deadlock") is False
    with pytest.raises(RhoError, match="an instant step must fire first"):
        stepper.fire(3)
    assert (stepper.fire(1).time, stepper.redexes()[0].key, stepper.redexes()[0].probability) == (
        0,
        "slow",
        1,
    )
    stepper.back()
    assert len(stepper.redexes(blocked=False)) == 2
    report = rhocalc.parse(CHOICE).check()
    assert (report.instant, report.propensity, report.keys[2].initial) == (True, 5, "instant 3")


def test_a_rate_that_moves_is_shown_at_its_present_value():
    text = "channel a; trace x decay 1; default { rate 1e-9 * x; } a!() | for (_ <- a) { Nil }"
    stepper = rhocalc.parse(text).start(0)
    stepper.set("x", 2), stepper.advance(1)
    assert stepper.redexes()[0].propensity == pytest.approx(2e-9 / math.e, abs=0)


def test_until_tests_its_condition_once_the_instant_steps_are_over():
    text = "channel a, b; key k = comm(b) { instant; } default { rate 1; } a!() | for (_ <- a) { 5 of b!() }"
    stepper = rhocalc.parse(text + " | for (_ <= b) { Nil }").start(0)
    change = stepper.until("count(a) == 0")
    assert (change.stop, change.events, stepper.value("count(b)")) == ("condition", 6, 0)
