"""Recursive defs: where a use stays folded, and which cycles are refused."""

from pathlib import Path

import pytest

import rhocalc
from rhocalc.errors import RhoError, Source
from rhocalc.syntax.elaboration.scope import PROCESS
from rhocalc.syntax.program import elaborate

DEFS = """channel a, b;
def Loop(x) = { for (_ <- a) { b!(x) | Loop(x) } }
def Guard(p) = { for (_ <- a) { p } }
def Through() = { Guard(Through()) }
def Alias() = { Real() }
def Real() = { after 1 { Alias() } }
def Keep(p) = { for (_ <- a) { p | Keep(p) } }
"""


@pytest.fixture(scope="module")
def read():
    program = elaborate(Source("<test>", DEFS), Path(), {})
    return lambda text: program.read(text, PROCESS)


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("Loop(1 + 1)", "for (_ <- a) { b!(2) | Loop(2) }"),
        ("Through()", "for (_ <- a) { Through() }"),
        ("Alias()", "after 1 { Alias() }"),
        ("Guard(Loop(1))", "for (_ <- a) { Loop(1) }"),
        ("Keep(Loop(1))", "for (_ <- a) { Loop(1) | Keep(Loop(1)) }"),
        ("b!(Through())", "b!(for (_ <- a) { Through() })"),
        ("for (_ <- @Through()) { Through() }", "for (_ <- @{for (_ <- a) { Through() }}) { Through() }"),
        ("Loop(1) == Loop(2 - 1)", "true"),
        ("match Loop(1) { in(=a) => 1  _ => 2 }", "1"),
    ],
)
def test_a_use_unfolds_up_to_its_guards_and_reads_back(read, text, shown):
    assert repr(read(text)) == shown and read(shown) == read(text)


def test_folded_uses_are_congruent_when_their_arguments_are(read):
    assert (
        read("Guard(Loop(a!() | b!()))") == read("Guard(Loop(b!() | Nil | a!()))") != read("Guard(Loop(1))")
    )
    assert read("new x, y in { Guard(Loop([x, y])) }") == read("new x, y in { Guard(Loop([y, x])) }")


@pytest.mark.parametrize(
    "defs",
    [
        "def F() = { a!() | F() }",
        "def F() = { G() } def G() = { for (_ <- a) { G() } | F() }",
        "def F() = { a!(F()) }",
        "def F() = { for (_ <- @F()) { Nil } }",
        "def F() = { after F() { Nil } }",
        "def F(n) = { n == 0 ? 1 : n * F(n - 1) }",
        "def F() = { Run(F()) } def Run(p) = { p | for (_ <- a) { Run(p) } }",
    ],
)
def test_an_unguarded_cycle_is_an_error_at_the_def(defs):
    with pytest.raises(RhoError, match="F is defined in terms of itself") as caught:
        rhocalc.parse(f"channel a;\n{defs}")
    assert (caught.value.kind, caught.value.place.line, caught.value.place.column) == ("model", 2, 5)


@pytest.mark.parametrize(("argument", "finite"), [("n", True), ("n + 1", None)])
def test_finiteness_sees_through_a_use(argument, finite):
    text = f"channel a; def F(n) = {{ for (_ <<- a) {{ F({argument}) }} }} a!() | F(0)"
    report = rhocalc.parse(text).check()
    assert report.finite is finite and not report.warnings


def test_a_use_that_makes_messages_is_not_called_finite():
    text = "channel a, b; def F() = { b!() | for (_ <<- a) { F() } } a!() | F()"
    assert rhocalc.parse(text).check().finite is None
