from pathlib import Path

import pytest

from rhocalc.errors import Source
from rhocalc.syntax.program import elaborate
from rhocalc.theory.analysis.survey import Survey
from rhocalc.theory.analysis.warnings import warnings

MUTE = "default { rate 0; } "
SYNAPSES = MUTE + "key syn[j, i] = comm(@[*a, j, i]) { rate 1; } par (j in range(30)) { @[*a, j, 0]!() } | "
DENDRITE = "for (_ <= any 3 of [@[*a, j, 0] for j in range(30)]) { Nil }"


def warned(text):
    program = elaborate(Source("m.rho", "channel a, b, c;\n" + text), Path(), {})
    return warnings(program.theory, Survey(program.theory, program.term), program.scope.used)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (
            MUTE + "key k = comm(a) { rate 1; } a!() | b!() | for (_ <= a & _ <= b) { Nil }",
            "never claims a join",
        ),
        (
            MUTE + "key k = comm(a) { rate 1; } a!() | for (_ <- a) { b!() | for (_ <- b) { Nil } }",
            "zero-rate",
        ),
        (
            MUTE
            + "key k = comm(a) { rate 1; } a!() | for (_ <- a) { new x in { x!() | for (_ <- x) { Nil } } }",
            "zero",
        ),
        (
            MUTE + "key k = comm(_) { rate 1; } a!(2) | for (@n <- a) { for (_ <- @[n] & _ <- a) {} }",
            "join",
        ),
        (SYNAPSES + DENDRITE, "never claims a join"),
        (MUTE + "key k = comm(a) and comm(b) { rate 1; }", "m.rho:2:25: no redex can satisfy the key k"),
        ("a!() | for (_ <= a) { b!() }", "never received, leaked or observed: b"),
        ("a!(1) | for (x <= a) { for (_ <- x) { b!() } }", "never received, leaked or observed: b"),
        ("for (_ <= a) { Nil }", "m.rho:2:1: only ever received on, and never sent on: a"),
        ("par (i in range(100)) { for (_ <= @[*a, i]) { Nil } }", "@[*a, 3] and 96 more"),
        ("a!(1, 2) | for (x <- a) { Nil }", "takes 1 value, but its messages carry 2 values"),
        ("a!(1) | a!() | for (x <- a) { Nil }", "a message carries 0 values"),
        ("key k = leak(a) { rate 2 * count(a); } a!()", "m.rho:2:28: the rate of k multiplies by count("),
        ("key k[i] = leak(@[*a, i]) { rate count(@[*a, i]) / 2; } @[*a, 0]!()", "the count is squared"),
        ("key k = comm(a & b) { rate count(b); } a!() | b!() | for (_ <= a & _ <= b) {}", "is squared"),
        ("weight w[i] = 1;", "the weight w is never used"),
        ("param n = 0; a!() | for (_ <- a) { a!(1 / n) }", "division by zero"),
    ],
)
def test_each_mistake_gets_one_warning(text, expected):
    (warning,) = warned(text)
    assert expected in warning


@pytest.mark.parametrize(
    "text",
    [
        SYNAPSES.replace("syn[j, i] = comm(@[*a, j, i])", "syn[j..., i] = comm(@[*a, j, i]...)") + DENDRITE,
        MUTE + "key k = comm(a, 7) { rate 1; } a!(7) | for (_ <= a) { Nil }",
        MUTE + "key k = leak(b) { rate 1; } b!()",
        "key k = leak(a) { rate count(a) / (5 + count(a)); } a!()",
        "key k[i] = leak(@[*a, i]) { rate count(@[*a, i + 1]); } @[*a, 0]!()",
        "default { rate 1; cost 1 from b; } a!() | b!() | for (_ <= a) { Nil }",
        "default { rate count(b); } a!() | b!() | for (_ <= a) { Nil }",
        "observe x = count(@[*a, _]) + holds(out(b) | _); @[*a, 1]!() | b!()",
        "a!(*b) | for (x <- a) { x!() } | for (_ <- b) { Nil }",
        "a!(b!()) | for (x <- a) { *x } | for (_ <- b) { Nil }",
        "a!(0) | for (@n <- a) { @([b, c][n])!() } | for (_ <= b ; _ <= c) { Nil }",
        "a!(0) | for (@n <= a) { @[*b, n + 1]!() } | for (_ <- @[*b, 1]) { Nil }",
        "at 1 { add a!(); } for (_ <= a) { Nil }",
        "equation e = a!() <=> b!() { amplitude 1; } a!()",
        "new say(`rho:io:stdoutAck`) in { say!(1, *a) | for (x <- a) { Nil } }",
        "a!(0) | for (@n <- a) { if (n == 1) { a!(1 / 0) } }",
    ],
)
def test_no_false_alarm(text):
    assert warned(text) == []
