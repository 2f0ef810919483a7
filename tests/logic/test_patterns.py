"""Congruence inside patterns, patterns that bind in several ways, and `new` in `holds`."""

from pathlib import Path

import pytest

from rhocalc import Term
from rhocalc.calculus.processes import parts
from rhocalc.errors import RhoError, Source
from rhocalc.logic.whole_term import satisfies
from rhocalc.syntax.program import elaborate


def program(text=""):
    return elaborate(Source("<test>", f"channel a, b; {text}"), Path(), {})


read = program().read


@pytest.mark.parametrize(
    "patterns",
    [
        ("@{1 | 2}", "@{2 | 1}", "@={2 | 1}", "@{{2 | Nil} | 1}"),
        ("@{1 | Nil}", "@1"),
        ("@{Int | 1 | _}", "@{_ | {1 | Int}}", "@{={1 | Nil} | _ | Int}"),
        ("@{2 of 1 | _}", "@{1 | _ | 1}", "@{={2 of 1} | _}"),
        ("@{in(1 & 2)}", "@{in(2 & 1)}"),
        ("@{comm(1 & Int)}", "@{comm(Int & 1)}"),
        ("@{[1 | 2, _]}", "@{[2 | 1, _]}"),
        ("@_ /\\ Int \\/ ~1", "@{_ and Int or not 1}"),
    ],
)
def test_congruent_patterns_make_one_receipt(patterns):
    receipts = [read(f"for ({pattern} <- a) {{ Nil }}") for pattern in patterns]
    assert len(set(receipts)) == 1 and read(repr(receipts[0])) == receipts[0]


@pytest.mark.parametrize("second", ["2", "1"])
def test_variables_follow_their_operands(second):
    def receipt(pattern, body):
        return read(f"for (@{{{pattern}}} <- a) {{ b!({body}) }}".replace("#", second))

    one = receipt("@1!(x) | @#!(y) | _", "x, y")
    assert one == receipt("@#!(y) | _ | @1!(x)", "x, y")
    assert (one == receipt("@#!(y) | _ | @1!(x)", "y, x")) is (second == "1")
    assert one != receipt("@1!(x) | @#!(y) | _", "x, x")


@pytest.mark.parametrize(
    ("names", "values", "ways"),
    [
        ('@{@"k"!(v) | _}', '[@"k"!(7) | @"j"!(1)]', [[7]]),
        ('@{@"k"!(v) | _}', '[@"k"!(7) | 2 of @"k"!(8)]', [[7], [8]]),
        ("@{x and Int | y and Int}", "[1 | 2]", [[1, 2], [2, 1]]),
        ("@v /\\ Int", '["five"]', []),
        ("@1 ...@rest", "[1, 2, 3]", [[(2, 3)]]),
        ("@x, @y ...@rest", "[1]", []),
        ("...@all", "[]", [[()]]),
    ],
)
def test_a_bind_gives_each_distinct_way(names, values, ways):
    receipt = read(f"for ({names} <- a) {{ Nil }}")
    (bind,) = receipt.arms[0].binds
    assert sorted([env[v] for v in bind.variables] for env in bind.ways(read(values))) == ways
    assert read(repr(receipt)) == receipt


@pytest.mark.parametrize("pattern", ["x | y", "x | _", "x or 1", "not x"])
def test_a_pattern_with_a_way_for_every_subset_or_with_none_is_refused(pattern):
    with pytest.raises(RhoError, match="could bind its variables"):
        read(f"for (@{{{pattern}}} <- a) {{ Nil }}")


@pytest.mark.parametrize("around", ["{}", "Nil | {{ {} }}"], ids=["whole process", "inner"])
@pytest.mark.parametrize(
    ("term", "formula", "truth"),
    [
        ("new x in { x!() }", "new y in { y!() }", True),
        ("new x in { x!() }", "{ new y in { y!() } } and out(_)", True),
        ("new x in { x!() }", "not { new y in { y!() } }", False),
        ("a!()", "new y in { y!() }", False),
        ("new x in { x!() | a!(*x) }", "new y in { y!() } | _", False),
        ("new x in { x!() | a!(*x) | b!() }", "new y in { a!(*y) | y!() } | out(b)", True),
        ("new x in { x!() | x!() }", "2 of new y in { y!() }", False),
        ("new x, z in { x!() | z!() }", "2 of new y in { y!() }", True),
        ("9 of new x in { x!() }", "8 of new y in { y!() }", False),
        ("9 of new x in { x!() }", "9 of new y in { y!() }", True),
        ("new x, z in { x!(*z) | z!(1) }", "new p, q in { p!(1) | q!(*p) }", True),
        ("new x, z in { x!(*z) | z!(1) }", "new p, q in { p!(1) | p!(*q) }", False),
        ("new x in { a!(x!()) }", "out(a, new y in { y!() })", False),
    ],
)
def test_a_new_in_a_formula_holds_of_a_congruent_scope(around, term, formula, truth):
    model = program(around.format(term))
    assert satisfies(parts(model.term), model.read(f"holds({formula})").args[0]) is truth


def test_the_ways_of_one_redex_share_its_rate():
    steps = Term("a!(@1!(7) | @1!(8) | @2!(9)) | for (@{@1!(v) | _} <- a) { b!(v) }").successors()
    assert {(step.term, step.rate) for step in steps} == {(Term("b!(7)"), 0.5), (Term("b!(8)"), 0.5)}
