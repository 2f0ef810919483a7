"""Queries on chains in which some rate is too small for a float."""

import pytest

import rhocalc
from rhocalc import RhoError


def race(first, second):
    return rhocalc.parse(
        f"channel a, b, c; key x = comm(a & b) {{ rate {first}; }} key y = comm(a & c) {{ rate {second}; }}"
        "default { rate 0; } a!() | b!() | c!()"
        "| for (_ <- a & _ <- b) { Nil } | for (_ <- a & _ <- c) { Nil }"
    ).explore()


@pytest.mark.parametrize("query", ["P=? [ F count(b) == 0 ]", "S=? [ count(b) == 0 ]"])
def test_a_race_between_lost_rates_is_refused(query):
    with pytest.raises(RhoError, match="too small for a float"):
        race("exp(-800)", "exp(-900)").solve(query)
    assert race("1", "exp(-900)").solve(query) == 1
