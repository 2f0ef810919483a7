"""Closed forms, against known ones and against the numbers at other values of the params."""

import pytest
import sympy

import rhocalc
from rhocalc.errors import RhoError
from rhocalc.exact.symbolic.closed_forms import closed_forms

PAIR = """
    channel net;
    param eta = 0.5;  param mu = 1;  param gamma = 2;  param w0 = 1;  param spikes = 1;  param half = mu / 2;
    weight w[j, i] = w0;
    key syn[j, i] = comm(@[*net, j, i]) { rate w[j, i]; let more = w[j, i] + eta; w[j, i] := min(2, more); }
    key fade[j, i] = leak(@[*net, j, i]) { amplitude sqrt(2 * half / count(@[*net, j, i])); }
    default { rate 0; }
    geometry @[*net, 0, _] = gamma;
    capacity @[*net, 1, 0] <= spikes;
    observe empty = count(@[*net, _, _]) == 0;
    par (i in [0, 1]) { for (_ <= @[*net, 1 - i, i]) { @[*net, i, 1 - i]!(i) } } | spikes of @[*net, 0, 1]!(0)
"""
QUERIES = [
    "R{w[0, 1]}=? [ S ]",
    "R{propensity(syn[0, _]) + sum(payloads(_))}=? [ F empty ]",
    "P=? [ G w[0, 1] < 2 ]",
    "P=? [ holds(can(_)) U w[1, 0] == 2 ]",
]


@pytest.mark.parametrize(
    ("inside", "outside"),
    [
        ({"mu": 0.3, "gamma": 5}, {"mu": -1, "gamma": 5}),
        ({"eta": 0.8}, {"eta": 0.4}),
        ({"w0": 0.9, "eta": 0.7}, {"w0": 1.4, "eta": 0.7}),
    ],
)
def test_a_form_holds_where_it_says(inside, outside):
    forms = closed_forms(rhocalc.parse(PAIR).program, QUERIES, inside)
    moved = rhocalc.parse(PAIR, **inside).explore()
    for query, form in zip(QUERIES, forms, strict=True):
        assert {symbol.name for symbol in form.value.free_symbols} == inside.keys()
        assert all(condition.subs(inside) for condition in form.where)
        assert not all(condition.subs(outside) for condition in form.where)
        assert float(form.value.subs(inside)) == pytest.approx(moved.solve(query))


def test_a_rate_that_is_zero_by_default_is_still_a_symbol():
    chain = rhocalc.parse("""
        channel source, x; param lambda = 3; param mu = 0;
        key birth = comm(source) { rate lambda; }  key death = leak(x) { rate mu; }  default { rate 0; }
        capacity x <= 2;
        source!!() | for (_ <= source) { x!() }
    """).explore()
    form = chain.closed_form("S=? [ count(x) == 0 ]", "lambda, mu")
    birth, death = sympy.symbols("lambda mu")
    wanted = 1 / (1 + birth / death + (birth / death) ** 2 / 2)
    assert sympy.simplify(sympy.sympify(form.as_dict()["value"]) - wanted) == 0
    assert form.where == (birth > 0, death > 0)
    assert chain.closed_form("R{1}=? [ F count(x) == 3 ]", "mu").as_dict()["value"] == "inf"


def test_a_body_may_read_a_weight_that_holds_no_symbol():
    text = """
        channel tick, told; param a = 1; param step = 0.5; weight w = 0;
        key k = comm(tick) { rate a; w := w + step; }  default { rate 0; }
        for (_ <= tick) { told!(w) } | 3 of tick!()
    """
    program, query = rhocalc.parse(text).program, "R{sum(payloads(told))}=? [ F count(tick) == 0 ]"
    assert closed_forms(program, [query], "a")[0].value == 1 / (2 * sympy.Symbol("a"))
    with pytest.raises(RhoError, match="which the term reads"):
        closed_forms(program, [query], "step")


@pytest.mark.parametrize(
    ("query", "symbols", "params", "reason"),
    [
        ("R{1}=? [ I=1 ]", "mu", {}, "time bound"),
        ("P=? [ F<=mu empty ]", "mu", {}, "time bound"),
        ("S=? [ empty ]", "spikes", {}, "shape of the chain"),
        ("S=? [ empty ]", "etta", {}, "did you mean eta"),
        ("R{len(range(mu))}=? [ S ]", "mu", {}, "no closed form"),
        ("S=? [ w[0, 1] ]", "mu", {}, "true or false"),
        ("S=? [ empty ]", "mu", {"spikes": 30}, "at most 500 states"),
    ],
)
def test_refusals_say_why(query, symbols, params, reason):
    with pytest.raises(RhoError, match=reason):
        closed_forms(rhocalc.parse(PAIR, **params).program, [query], symbols)
