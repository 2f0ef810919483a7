"""`instant`, `remove`, rates that move and draws, as the elaborator hands them to the engine."""

from itertools import count
from pathlib import Path

import pytest

from rhocalc.calculus.expressions import readings_in
from rhocalc.calculus.processes import parts, reach
from rhocalc.calculus.terms import STATE
from rhocalc.errors import RhoError, Source
from rhocalc.syntax.program import elaborate
from rhocalc.theory.keys import Add, Assign, Remove


def read(text):
    return elaborate(Source("<test>", text), Path(), {})


@pytest.mark.parametrize(("price", "value"), [("", 1), (" 3", 3), ("(3)", 3)])
def test_an_instant_key_has_its_expression_as_price(price, value):
    key = read(f"default {{ instant{price}; }}").theory.default
    assert (key.is_instant, key.price) == (True, value)


def test_a_rate_reads_traces_the_clock_and_a_namespace():
    key = read("trace v decay 1; default { rate (v + now) * count(@[_, 1]); }").theory.default
    assert [reading.kind for reading in readings_in(key.price)] == [
        "trace",
        "now",
        "count",
    ] and not key.is_instant


def test_remove_and_add_keep_their_order():
    (event,) = read("channel a; at 1 { add a!(); remove a or @[_]; add a!(); }").theory.interventions
    assert [type(step) for step in event.block.update] == [Add, Remove, Add]


@pytest.mark.parametrize("word", ["instant", "remove", "uniform", "gamma"])
@pytest.mark.parametrize(
    "text",
    [
        "weight W = 0; default { rate 1; W := W + 1; }",
        "weight W[i] = 0; default { rate 1; W[0] := 1; }",
        "weight w = 0; update W() { w := 1; } default { rate 1; W(); }",
        "weight w = 0; update W(x) { w := x; } default { rate 1; W(1); }",
        "weight w = 0; update W(x, y) { w := x + y; } default { W(1, 2); rate 1; }",
        "weight w = 0; channel W; default { rate 1; w := 1; } W!()",
        "weight w = 0; def W(x) = { x } default { rate W(1); w := 1; } W(Nil)",
    ],
)
def test_the_new_words_are_still_identifiers(text, word):
    key = read(text.replace("W", word)).theory.default
    assert [type(step) for step in key.update] == [Assign] and not key.is_instant


@pytest.mark.parametrize(
    "text",
    [
        "weight w[i] = normal(i, 1);",
        "weight w = 0; default { rate 1; let x = gamma(1, 2); w := x * x; }",
        "after exponential(1) { Nil }",
        "def Wait() = { after exponential(1) { Nil } } Wait()",
        "channel a; for (_ <- a) { a!(bernoulli(0.5)) }",
    ],
)
def test_a_draw_prints_as_it_was_written(text):
    program = read(text)
    kept = [program.term, *program.theory.tables.values(), program.theory.default.update]
    assert any(f"{name}(" in repr(kept) for name in ("normal", "gamma", "exponential", "bernoulli"))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("default { rate uniform(0, 1); }", "random draw"),
        ("default { let x = uniform(0, 1); instant x; }", "random draw"),
        ("param p = uniform(0, 1);", "random draw"),
        ("trace v decay uniform(1, 2);", "random draw"),
        ("observe o = uniform(0, 1);", "random draw"),
        ("channel a; a!(uniform(0, 1))", "random draw"),
        ("channel a; def P() = { a!(uniform(0, 1)) } P()", "random draw"),
        ("default { rate 1; instant; }", "exactly one"),
        ("channel a; default { rate 1; remove a; }", "only in an `at` block"),
        ("trace v decay 1; default { amplitude v; }", "an amplitude may not read the trace v"),
    ],
)
def test_what_is_out_of_place_is_refused(text, cause):
    with pytest.raises(RhoError, match=cause):
        read(text)


def test_a_large_first_term_waits_until_it_is_needed():
    text = "channel a; par (i in range({})) {{ a!(1 / (i - {})) }}"
    with pytest.raises(RhoError, match="division by zero"):
        read(text.format(10, 5))
    large = read(text.format(10_000, 5))
    assert not large.is_small
    with pytest.raises(RhoError, match="division by zero"):
        large.term  # noqa: B018
    assert len(parts(read(text.format(10_000, -1)).term)) == 10_000


@pytest.mark.parametrize(
    "argument",
    ["uniform(0, 1)", "n > 0 ? uniform(0, 1) : 0", "Draw()", "(uniform(0, 1), 1)", "[Draw() for i in [1]]"],
)
def test_a_value_given_to_a_def_is_drawn_once(argument):
    defs = "channel a; def Draw() = { uniform(0, 1) } def Twice(x) = { a!(x, x) }"
    (arm,) = read(f"{defs} for (@n <- a) {{ Twice({argument}) }}").term.arms
    draws = count(1)
    message = reach(arm.body, {arm.binds[0].variables[0]: 1, STATE: lambda _: next(draws)})
    assert message.values[0] == message.values[1] and next(draws) == 2


def test_each_copy_of_a_process_takes_its_own_draws():
    term = read("def Two(p) = { p | p } 2 of Two(after exponential(1) { Nil })").term
    draws = count(1)
    assert sorted(part.delay for part in parts(reach(term, {STATE: lambda _: next(draws)}))) == [1, 2, 3, 4]
