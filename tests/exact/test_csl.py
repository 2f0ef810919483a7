"""Nested bounds, the further path operators and PRISM's notation, against dense linear algebra."""

from math import exp, inf

import numpy as np
import pytest
import scipy.linalg

import rhocalc
from rhocalc.errors import RhoError
from rhocalc.exact.chain import Chain, silent
from rhocalc.exact.queries.properties import read_properties
from rhocalc.exact.solvers.per_state import PerStateSolver
from rhocalc.exact.solvers.solver import Solver

# Stage 0 leads to 1 at rate 2, and 1 to 2 at rate 1. S and P are observables, as in an epidemic.
STAGES = rhocalc.parse("""
    channel s; param p = 0.7;
    key step[i] = comm(@[*s, i]) { rate 2 - i; }  default { rate 0; }
    observe x = count(@[*s, 1]) + 2 * count(@[*s, 2]);
    observe S = x;  observe last = x == 2;  observe here[i in range(3)] = x == i;
    @[*s, 0]!("a") | par (i in [0, 1]) { for (@v <= @[*s, i]) { @[*s, i + 1]!(v) } }
""")


@pytest.fixture(scope="module")
def stages():
    return STAGES.explore()


@pytest.mark.parametrize(
    ("query", "wanted"),
    [
        ("P=? [ X x=1 ]", 1),
        ("P=? [ x=0 W<=1 x=2 ]", exp(-2)),
        ("P=? [ x<3 W false ]", 1),
        ("P=? [ x=1 R x<2 ]", 1),
        ("P=? [ G[30,31] x=1 ]", None),
        ("P=? [ G>=1 x>0 ]", 1 - exp(-2)),
        ('R{!"last"}=? [ C ]', 1.5),
        ('R{"last"}=? [ C ]', inf),
        ("R{-x}=? [ C ]", -inf),
        ('P=? [ F<=1 !x=0 & ("deadlock" => "last") | false ]', 1 - exp(-2)),
        ('P=? [ F<=1 (x=2 <=> deadlock) & holds(out(@[*s, 1], "a") | _) ]', 1 - exp(-2)),
        ('P=? [ F<=1 payloads(_)[0] == "a" & S > here[1] - 1 ]', 1),
        ("P=? [ F<=1 S > here[0] ]", 1 - exp(-2)),
        ('P=? [ F<=1 P>0.6 [ F<=1 "last" ] ]', 1 - exp(-2)),
        ('P=? [ F<=1 R{1}<p * 2 [ F "last" ] ]', 1 - exp(-2)),
        ("P=? [ G P>0 [ F x=1 ] ]", 0),
        ("P>=1 [ F deadlock ] & S>0.5[last] & !P>0 [ G x<2 ]", True),
        ("P>0 [ F[700,700] x=0 ] & P<1 [ F<=700 x=1 ]", True),
        ("P>p [ F<=0.5 x=1 ]", False),
        ("x=0", True),
        ("payloads(_)[0] != s!(1)", True),
    ],
)
def test_each_form(stages, query, wanted):
    wanted = 2 * (exp(-30) - exp(-60)) * exp(-1) if wanted is None else wanted
    found = stages.solve(query)
    assert found == pytest.approx(wanted, rel=1e-6, abs=0)
    assert (type(found) is bool) == (type(wanted) is bool)


@pytest.mark.parametrize(
    ("query", "kind", "marked", "cause"),
    [
        ("P=? [ G F last ]", "syntax", "F last", "G P>0"),
        ("P=? [ F (G last) ]", "syntax", "G last", "path operator"),
        ("P=? [ F x=0 U last ]", "syntax", "U last", "path operator"),
        ("P=? [ F P=? [ F last ] > 0.5 ]", "syntax", "=? [ F last", "top"),
        ("P>2 [ F last ]", "model", "P>2", "0 to 1"),
        ('P=? [ F !last & x=1 => "lost" ]', "model", '"lost"', "last"),
        ("P=? [ F last => ]", "syntax", "=>", "each side"),
        ("R{1}<=1.5 [ F last ]", "limit", "R{1}", "too close"),
        ("P=? [ F R{1}<=1 [ F last ] ]", "limit", "R{1}", "in the configuration"),
        ("R{sqrt(x - 1) > 0 ? 1 : 2}=? [ I=0 ]", "model", "sqrt", "no finite value"),
        ("S=? [ " + "(" * 200 + "last" + ")" * 200 + " ]", "limit", "(", "100"),
    ],
)
def test_errors_name_the_cause(stages, query, kind, marked, cause):
    with pytest.raises(RhoError, match=cause) as caught:
        stages.solve(query)
    assert caught.value.kind == kind
    assert query[caught.value.place.offset :].startswith(marked)


def random_chain(rng, size):
    rates = rng.exponential(size=(size, size)) * (rng.random((size, size)) < 1.6 / size)
    rates[rng.random(size) < 0.1] = 0
    return Chain.of(rates)


@pytest.mark.parametrize(("seed", "size"), [(0, 6), (1, 9), (2, 14), (3, 70), (4, 400)])
def test_intervals_hold_the_forward_answers(seed, size):
    rng = np.random.default_rng(seed)
    chain = random_chain(rng, size)
    a, b, rewards = 1.0 * (rng.random(size) < 0.8), 1.0 * (rng.random(size) < 0.3), rng.normal(size=size) + 1
    questions = [
        *(
            (form, (a, b, *times))
            for form in ("until", "weak_until", "release")
            for times in ((0, inf), (0, 2), (1, 2), (1, inf))
        ),
        ("always", (a, 2)),
        ("next", (b,)),
        ("long_run", (rewards,)),
        ("instantaneous", (rewards, 1.5)),
        ("cumulative", (rewards, 1.5)),
        ("reward_until", (rewards, b)),
        ("total", (b,)),
    ]
    for form, arguments in questions:
        low, high = getattr(PerStateSolver(chain, silent), form)(*arguments)
        for state in rng.choice(size, 3):
            started = Chain(chain.starts, chain.targets, chain.rates, np.eye(size)[state])
            wanted = getattr(Solver(started), form)(*arguments)
            assert (low[state], high[state]) == pytest.approx((wanted, wanted), rel=2e-6, abs=1e-12), form


def test_weak_until_over_an_interval_is_the_complement_of_until():
    rng = np.random.default_rng(5)
    chain, a, b = random_chain(rng, 12), rng.random(12) < 0.8, rng.random(12) < 0.2
    a[0], b[0] = True, False
    waiting = chain.generator().toarray() * (a & ~b)[:, None]
    early = scipy.linalg.expm(waiting)[0] * (a & ~b)
    failed = (early @ scipy.linalg.expm(waiting))[~a & ~b].sum()
    assert 0 < failed < 1
    assert Solver(chain).weak_until(a, b, 1, 2) == pytest.approx(1 - failed)


def test_a_far_horizon_settles_backwards():
    """Thirteen switches, of which the first is on half of the time."""
    states = np.arange(2**13)
    chain = Chain(
        np.arange(2**13 + 1) * 13, (states[:, None] ^ 1 << np.arange(13)).ravel(), np.ones(13 << 13)
    )
    low, high = PerStateSolver(chain, silent).instantaneous(1.0 * (states % 2), 1e9)
    assert 0.499999 < low.min() <= low.max() <= 0.5 <= high.min() <= high.max() < 0.500001


@pytest.mark.parametrize("size", [3, 300])
def test_a_stiff_loop_is_bounded_tightly(size):
    """A fast ring is left a third of the time for one end, and otherwise for another."""
    rates = np.zeros((size + 2, size + 2))
    rates[np.arange(size), (np.arange(size) + 1) % size] = 1e12
    rates[0, size], rates[1, size + 1] = 1e-8, 2e-8
    low, high = PerStateSolver(Chain.of(rates), silent).until(True, np.arange(size + 2) == size)
    assert (low[:size] <= 1 / 3).all() and (high[:size] >= 1 / 3).all() and (high - low).max() < 1e-8


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_a_properties_file(stages, tmp_path, newline):
    path = tmp_path / "stages.csl"
    text = """\ufeff// From PRISM: it's a list (of queries
        const double T = 2 * 0.5;  const double p;
        label "middle" = x=1;

        "reach": P=? [ F<=T "middle" ];
        P>p [ F<=T
              "middle" ]
          & x=0
        R{"middle"}=? [ C ]
    """
    path.write_text(text, encoding="utf-8", newline=newline)
    found = [(one.name, stages.solve(one.query)) for one in read_properties(stages.program, path)]
    assert found == [("reach", pytest.approx(1 - exp(-2))), (None, True), (None, pytest.approx(1))]
    path.write_text("S=? [ last ]\nP=? [ F !lost ]\n")
    with pytest.raises(RhoError) as caught:
        read_properties(stages.program, path)
    assert str(caught.value.place) == f"{path}:2:10"
