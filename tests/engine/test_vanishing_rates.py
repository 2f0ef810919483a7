"""A rate of 0 must be truly 0: neither undefined, nor too small for a float."""

import pytest

import rhocalc
from rhocalc import RhoError
from rhocalc.theory.rates import apart
from rhocalc.theory.signs import Signs


def leaking(rate, term="@[*s, 0]!()"):
    return rhocalc.parse(
        "channel a, s; weight zero = 0; weight big = 800;"
        "weight small = 1e-200; weight w[i] = 0;"
        f"key k[i] = leak(@[*s, i]) {{ rate {rate}; }} default {{ rate 0; }} {term}"
    )


UNDEFINED = [
    "count(a) / count(a)",
    "0 / count(a)",
    "zero * log(count(a))",
    "i / count(a)",
    "w[i] * sqrt(zero - 1)",
    "w[i] / (zero + count(a)) * exp(-zero)",
    "abs(w[i]) * count(a) ^ -1",
    "(zero + zero) * log(w[i])",
    "w[i] * (zero == 0 ? 1 / 0 : 1)",
    "w[i] * sum([1 / count(a) for n in range(2)])",
]


@pytest.mark.parametrize("rate", UNDEFINED)
def test_a_zero_factor_does_not_hide_an_undefined_one(rate):
    for analysis in (lambda model: model.run(1), lambda model: model.explore()):
        with pytest.raises(RhoError, match=r"the rate of k\[0\]"):
            analysis(leaking(rate))
    assert leaking(rate, "Nil").run(1).attrs["stop"] == "absorbed"


@pytest.mark.parametrize(
    "rate",
    [
        "sum([w[k] for k in j]) / count(a)",
        "prod([w[k] for k in j]) * sum([log(w[k]) for k in j])",
        "0 * sum([log(w[k]) for k in j])",
    ],
)
def test_nor_does_it_in_a_threshold(rate):
    model = rhocalc.parse(
        f"channel a, s; weight w[i] = 0; key k[j...] = comm(@[*s, j]...) {{ rate {rate}; }}"
        "default { rate 0; } par (j in range(30)) { @[*s, j]!() }"
        "| for (_ <- any 4 of [@[*s, j] for j in range(30)]) { Nil }"
    )
    with pytest.raises(RhoError, match="the rate of k"):
        model.run(1)


@pytest.mark.parametrize(
    "rate",
    ["w[i] / (1 + count(a))", "w[i] * exp(-big)", "w[i] / big", "zero / count(a)", "i * sqrt(count(a))"],
)
def test_a_factor_is_still_shared_where_that_hides_nothing(rate):
    theory = leaking(rate).program.theory
    assert apart(theory.all_keys[0].price, Signs(theory))[1] is not None


def test_a_weight_that_an_update_can_zero_is_not_taken_for_positive():
    model = rhocalc.parse(
        "channel a, s; weight u = 1; weight w[i] = 1; key k[i] = leak(@[*s, i]) { rate w[i] / count(a); }"
        "default { rate 0; } at 1 { u := 0; } at 2 { w[0] := u; add @[*s, 0]!(); } Nil"
    )
    with pytest.raises(RhoError, match="undefined"):
        model.run(3)


LOST = [
    "exp(-800)",
    "1e-200 * 1e-200",
    "1e-200 / 1e200",
    "0.1 ^ 2000",
    "2 * exp(-800) + exp(-900)",
    "sqrt(exp(-2000))",
    "exp(i - 800) / 2",
    "i == 0 ? exp(-800) : 0",
    "prod([1e-200 for n in range(2 + i)])",
    "big * exp(-800)",
    "small * small",
    "exp(-big)",
    "sqrt(exp(-3 * big))",
    "exp(-3 * big) * exp(big - 100)",
    "big / 1e200 / 1e200",
    "exp(w[i] - big) / 3",
    "big ^ -800",
    "1 / (1 + exp(big))",
    "(big + 1) * 1e-200 * 1e-200",
    "min(1, exp(-big) + zero)",
    "zero == 0 ? exp(-800) : 0",
    "sum([exp(-big - n) for n in range(2)])",
]


@pytest.mark.parametrize("rate", LOST)
def test_a_rate_that_underflows_keeps_its_redex_enabled(rate):
    assert leaking(rate).run(1).attrs["stop"] == "until"
    with pytest.raises(RhoError, match="further off than a float can hold"):
        leaking(rate).run(rng=1)
    assert leaking(rate).explore().states == 2


@pytest.mark.parametrize(
    "rate", ["i * exp(-800)", "zero * exp(-big)", "i ^ 2", "zero ^ 2", "exp(-big) - exp(-big)", "0.3 * i * i"]
)
def test_a_true_zero_is_absorption(rate):
    assert leaking(rate).run(1).attrs["stop"] == "absorbed"


@pytest.mark.parametrize("rate", ["-exp(-800)", "-1e-200 * 1e-200", "exp(-big) * (zero - 0.1)"])
def test_a_negative_rate_that_underflows_is_refused(rate):
    with pytest.raises(RhoError, match="negative"):
        leaking(rate).run(1)


@pytest.mark.parametrize("rate", ["-log(exp(-big))", "exp(-big) / exp(-2 * big)"])
def test_the_smallest_float_never_stands_in_where_its_size_matters(rate):
    with pytest.raises(RhoError, match="undefined"):
        leaking(rate).run(1)
