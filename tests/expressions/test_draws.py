from array import array
from fractions import Fraction

import pytest
from scipy import stats

from rhocalc.calculus.expressions import If, Let, Op, Reading, drawn
from rhocalc.calculus.terms import STATE, evaluate
from rhocalc.calculus.values import Undefined
from rhocalc.native.random import seed


@pytest.fixture
def generator():
    words = array("Q", [0] * 4)
    seed(words, array("Q", [1, 2]), 0)
    return words


def sample(term, generator, size):
    return [evaluate(term, {STATE: lambda reading: drawn(reading, generator)}) for _ in range(size)]


@pytest.mark.parametrize(
    ("name", "args", "law"),
    [
        ("uniform", (1, 3), stats.uniform(1, 2)),
        ("normal", (-1, 2), stats.norm(-1, 2)),
        ("exponential", (4,), stats.expon(scale=0.25)),
        ("gamma", (Fraction(3, 10), 2), stats.gamma(0.3, scale=2)),
        ("gamma", (1, 3), stats.gamma(1, scale=3)),
        ("gamma", (40, Fraction(1, 2)), stats.gamma(40, scale=0.5)),
    ],
)
def test_a_draw_has_its_law(name, args, law, generator):
    values = [float(value) for value in sample(Reading("draw", name, args), generator, 4000)]
    assert stats.kstest(values, law.cdf).pvalue > 0.001


def test_bernoulli_is_a_number_and_a_condition(generator):
    coin = Reading("draw", "bernoulli", (Fraction(1, 4),))
    assert sum(sample(coin, generator, 2000)) == pytest.approx(500, abs=70)
    assert sum(sample(If(coin, 1, 0), generator, 2000)) == pytest.approx(500, abs=70)
    assert sum(sample(If(Op("not", (coin,)), 1, 0), generator, 2000)) == pytest.approx(1500, abs=70)


@pytest.mark.parametrize(
    ("name", "args"),
    [("uniform", (2, 1)), ("normal", (0, -1)), ("exponential", (0,)), ("gamma", (0, 1)), ("bernoulli", (2,))],
)
def test_bad_parameters_are_undefined(name, args, generator):
    with pytest.raises(Undefined, match=f"{name} is undefined"):
        drawn(Reading("draw", name, args), generator)


def test_a_macro_draws_afresh_at_each_use(generator):
    fresh = Let((), (), Reading("draw", "uniform", (0, 1)))
    ((first, second),) = sample(Op("list", (fresh, fresh)), generator, 1)
    assert first != second
