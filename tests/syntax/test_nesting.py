"""Text within the stated limits on nesting is read, and text past them is refused where it passes them."""

import sys

import pytest

import rhocalc
from rhocalc import limits


@pytest.fixture(autouse=True)
def usual_recursion_limit():
    before = sys.getrecursionlimit()
    sys.setrecursionlimit(1000)
    yield
    sys.setrecursionlimit(before)


def test_a_thousand_nested_receipts_run():
    text = "channel a, b; observe B = count(b); a!!() | " + "for (_ <- a) { " * 1000 + "b!()" + " }" * 1000
    assert rhocalc.parse(text).run(10**6, points=2, rng=1).B.values.ravel()[-1] == 1


@pytest.mark.parametrize(
    ("opening", "closing"),
    [
        ("for (@x <- a) { a!(x) | ", " }"),
        ("new x in { a!(*x) | after 1 { ", " } }"),
        ("a!(", ")"),
        ("[", "]"),
        ("if (true) { ", " }"),
    ],
)
def test_brackets_up_to_the_limit_are_read_and_printed(opening, closing):
    depth = (limits.BRACKETS - 2) // len(closing.split())
    program = rhocalc.parse("channel a; a!(" + opening * depth + "1" + closing * depth + ")").program
    assert program.read(repr(program.term)) == program.term


@pytest.mark.parametrize(("first", "link", "value"), [("1", " / 1", "1"), ("{}", ".set(1, 2)", "{1: 2}")])
def test_a_long_chain_that_nests_to_the_left_is_read(first, link, value):
    assert repr(rhocalc.parse(first + link * 2000).program.term) == value


def test_a_long_chain_of_defs_is_read():
    last = limits.DEFINITION_CHAIN - 1
    defs = "".join(f"def F{n}(x) = {{ F{n + 1}(x) + 1 }}" for n in range(last))
    assert rhocalc.parse(f"{defs} def F{last}(x) = {{ x }} F0(0)").program.term == last


@pytest.mark.parametrize(("word", "limit"), [("{", limits.BRACKETS), ("~", limits.UNFINISHED)])
def test_deeper_text_is_refused_where_it_passes_the_limit(word, limit):
    with pytest.raises(rhocalc.RhoError, match=f"the limit is {limit:,}") as caught:
        rhocalc.parse(word * 1_000_000)
    assert caught.value.kind == "limit" and caught.value.place.offset <= limit + 1
