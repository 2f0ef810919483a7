from pathlib import Path

import pytest

from rhocalc.errors import Source
from rhocalc.syntax.program import elaborate
from rhocalc.theory.analysis.finiteness import finiteness
from rhocalc.theory.analysis.survey import Survey

LOOP = "a!() | for (_ <= a) { a!() }"


def judged(text):
    program = elaborate(Source("m.rho", "channel a, b, c;\n" + text), Path(), {})
    return finiteness(program.theory, Survey(program.theory, program.term))


def learning(update, start="1"):
    return f"weight w = {start}; default {{ rate 1; {update} }} {LOOP}"


@pytest.mark.parametrize(
    ("text", "why"),
    [
        (LOOP, "fan-out"),
        ("3 of a!() | for (_ <= a) { 5 of b!() } | for (_ <= b) { 2 of c!() }", "runs out"),
        ("a!!() | for (_ <- a) { 9 of a!() }", "runs out"),
        ("9 of a!() | for (_ <= a & _ <= a) { b!() } | for (_ <= b) { 2 of a!() }", "weighted"),
        ("a!() | b!() | for (_ <= any 2 of [a, b, c]) { a!() | c!() }", "fan-out"),
        (
            "a!(1) | for (@n <= a) { if (n == 1) { a!(2) } else { b!(n) } } | for (x <= b) { a!(*x) }",
            "fan-out",
        ),
        ("a!() | for (_ <= a) { new x in { x!() | for (_ <- x) { a!() } } }", "weighted"),
        ("capacity a <= 3; a!() | for (_ <= a) { 2 of a!() }", "capacities"),
        (learning("w := min(2, w + 0.1);"), "lattice"),
        (learning("let v = w - 1; w := clamp(v, -3, 3);"), "lattice"),
        (learning("if (w < 2) { w := w + 0.1; } else { w := 0; }"), "lattice"),
    ],
)
def test_finite_and_why(text, why):
    verdict = judged(text)
    assert verdict.finite is True and why in verdict.reason


@pytest.mark.parametrize(
    ("text", "culprit"),
    [
        ("a!() | for (_ <= a) { 2 of a!() }", "on a;"),
        ("a!() | for (_ <= a) { a!() | b!() }", "on b;"),
        ("a!!() | for (_ <= a) { b!() }", "on b;"),
        ("a!() | for (_ <= a) { b!() } | for (_ <= b) { 2 of a!() }", "pile up"),
        ("a!() | for (_ <= a) { a!() | for (_ <- b) { Nil } }", "copies of for"),
        ("capacity b <= 1; a!() | for (_ <= a) { a!() | b!() | c!() }", "on c;"),
        ("capacity _ <= 1; a!() | for (_ <= a) { a!() | new x in { x!() } }", "on x;"),
        ("a!(2) | for (@n <= a) { n of a!(n) }", "on a;"),
        ("a!(0) | for (@n <= a) { a!(n + 1) }", "values sent on a"),
        ("a!(0) | for (@n <= a) { match n + 1 { m => a!(m) } }", "values sent on a"),
        ("a!(0) | for (@n <= a) { a!([n]) }", "values sent on a"),
        ("a!(*b) | for (x <= a) { a!(*x) | x!() }", "pile up"),
        ("a!(for (x <- a) { a!(*x) | *x | *x }) | for (x <- a) { a!(*x) | *x }", "runs a process"),
        ("equation e = a!() <=> 2 of a!() { amplitude 1; } a!()", "on a;"),
        (learning("w := w + 1;"), "w may grow"),
        (learning("w := max(0, w + 1);"), "w may grow"),
        (learning("w := min(2, w - 1);"), "w may fall"),
        (learning("if (w > 0) { w := w + 1; }"), "w may grow"),
        (learning("w := min(2, w + w);", start="-1"), "w may fall"),
        (learning("w := w / 2;"), "w is not on a lattice"),
        (learning("w := clamp(w + 0.1, 0, 2);", start="sqrt(2)"), "w is not on a lattice"),
    ],
)
def test_what_may_grow_is_named(text, culprit):
    verdict = judged(text)
    assert verdict.finite is None and culprit in verdict.reason


@pytest.mark.parametrize(
    "text",
    [learning("w := now;"), "trace x decay 1; default { rate 1; x := x + 1; } " + LOOP, "after 1 { a!() }"],
)
def test_a_clock_is_not_finite(text):
    assert judged(text).finite is False
