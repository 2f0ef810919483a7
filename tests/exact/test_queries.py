"""Each form of query against its closed form, and the errors of bad ones."""

from math import exp, inf

import numpy as np
import pytest
import scipy.linalg

import rhocalc
from rhocalc.errors import RhoError

# Stage 0 leads to 1 at rate 2, and 1 to 2 at rate 1.
STAGES = rhocalc.parse("""
    channel s; param T = 0.5;
    key step[i] = comm(@[*s, i]) { rate 2 - i; }  default { rate 0; }
    weight idle = 7;
    observe x = count(@[*s, 1]) + 2 * count(@[*s, 2]);
    observe U = x;
    observe here[i in range(3)] = x == i;
    @[*s, 0]!(5) | par (i in [0, 1]) { for (@v <= @[*s, i]) { @[*s, i + 1]!(v + 1) } }
""")
AT_ONE = 2 * (exp(-1) - exp(-2))


@pytest.fixture(scope="module")
def stages():
    return STAGES.explore()


@pytest.mark.parametrize(
    ("query", "wanted"),
    [
        ("P=? [ F<=1 x == 1 ]", 1 - exp(-2)),
        ("P=?[F<=2*T (x==1)]", 1 - exp(-2)),
        ("P=? [ F<=max(T, 1) here[1] ]", 1 - exp(-2)),
        ("P=? [ F x == 2 ]", 1),
        ("P=? [ F[1, 1] x == 1 ]", AT_ONE),
        ("P=? [ F=1 x == 1 ]", AT_ONE),
        ("P=? [ F>=1 x == 1 ]", AT_ONE + exp(-2)),
        ("P=? [ G<=20 x == 0 ]", exp(-40)),
        ("P=? [ G x < 2 ]", 0),
        ("P=? [ x == 0 U x == 2 ]", 0),
        ("P=? [ x == 0 U[T, 1] x == 1 ]", exp(-1) - exp(-2)),
        ("P=? [ 0 == U U<=1 U == 1 ]", 1 - exp(-2)),
        ("P=? [ F U == 2 ]", 1),
        ("S=? [ here[2] ]", 1),
        ("R{x == 1}=? [ I=1 ]", AT_ONE),
        ("R{x == 0}=? [ C<=1 ]", (1 - exp(-2)) / 2),
        ("R{propensity(step[0])}=? [ C<=1 ]", 1 - exp(-2)),
        ("R{propensity(step)}=? [ F x == 2 ]", 2),
        ("R{idle}=? [ F x == 2 ]", 7 * 1.5),
        ("R{mean(payloads(@[*s, _]))}=? [ S ]", 7),
        ("R{mean(payloads(@[*s, 0]))}=? [ F x > 0 ]", 2.5),
        ("R{holds(comm(@[*s, _]) | _)}=? [ F x == 2 ]", 1.5),
        ("R{holds(not out(_, 5) | in(_) | in(_))}=? [ F x == 2 ]", 1),
        ("R{1}=? [ F x == 3 ]", inf),
    ],
)
def test_each_form(stages, query, wanted):
    assert stages.solve(query) == pytest.approx(wanted, rel=1e-6, abs=0)


@pytest.mark.parametrize(
    ("query", "kind", "marked"),
    [
        ("", "syntax", ""),
        ("Q=? [ S ]", "syntax", "Q=?"),
        ("R=? [ S ]", "syntax", "=?"),
        ("P=? [ x == 1 ]", "syntax", "x == 1"),
        ("P=? [ F (x == 1 ]", "syntax", "]"),
        ("P=? [ F x == 1", "syntax", "[ F"),
        ("P=? [ F<=1 ]", "syntax", "]"),
        ("S=? [ x == 1 ] more", "syntax", "more"),
        ("S=? [ x == , 1 ]", "syntax", ", 1"),
        ("S=? [ 1 + y == 1 ]", "model", "y == 1"),
        ("S=? [ x ]", "model", "x ]"),
        ("S=? [ mean(payloads(@[*s, 0])) > 1 ]", "model", "mean"),
        ("R{ mean(payloads(@[*s, 0])) }=? [ S ]", "model", "mean"),
        ("R{ payloads(_) }=? [ S ]", "model", "payloads"),
        ("R{x}=? [ I=-1 ]", "model", "-1"),
        ("R{x}=? [ I=idle ]", "model", "idle"),
        ("P=? [ F[2, 1] x == 1 ]", "model", "[2, 1]"),
        ("R{1 + fired(step)}=? [ S ]", "model", "fired"),
        ("S=? [ 1 < now ]", "not-finite", "now"),
    ],
)
def test_errors_point_into_the_query(stages, query, kind, marked):
    with pytest.raises(RhoError) as caught:
        stages.solve(query)
    place = caught.value.place
    assert (caught.value.kind, place.source.text) == (kind, query)
    assert query[place.column - 1 :].startswith(marked), caught.value


def test_rewards_that_cancel_by_symmetry_give_zero():
    ring = "par (i in range(3)) { for (_ <= @[*c, i]) { @[*c, (i + 1) % 3]!() } | n of @[*c, i]!() }"
    for copies in (1, 20):
        chain = rhocalc.parse(f"channel c; param n; {ring}", n=copies).explore()
        for when in ("S", "I=1", "C<=1"):
            assert chain.solve(f"R{{count(@[*c, 0]) - count(@[*c, 1])}}=? [ {when} ]") == 0


def test_the_long_run_weighs_closed_classes_behind_many_transient_ones():
    chain = rhocalc.parse("""
        channel a, b, left, right; weight w = 0; weight steps = 0;
        key there = comm(a) { rate 1; w := min(3, w + count(left)); steps := min(8, steps + 1); }
        key back = comm(b) { rate 2; }
        key first = comm(left & right) { rate steps; }
        key second = leak(left) { rate 1; }
        default { rate 0; }
        for (_ <= a) { b!() } | for (_ <= b) { a!() } | 3 of a!()
        | left!() | right!() | for (_ <- left & _ <- right) { Nil }
    """).explore()
    late = scipy.linalg.expm(200 * chain.generator.toarray())[0]
    assert chain.states > 150
    assert chain.probabilities() == pytest.approx(late, abs=1e-12)


def by_iteration(formula, steps, marked, assumed):
    """The meaning of a formula, written as nested tuples, straight from the definitions."""
    word, *parts = formula
    if word == "nu":
        holding = np.ones(len(steps), bool)
        while (
            holding != (less := by_iteration(parts[1], steps, marked, assumed | {parts[0]: holding}))
        ).any():
            holding = less
        return holding
    if not parts:
        return (marked | assumed)[word]
    inner = [by_iteration(part, steps, marked, assumed) for part in parts]
    if word in ("can", "must"):
        return (steps & inner[0]).any(axis=1) if word == "can" else (~steps | inner[0]).all(axis=1)
    return ~inner[0] if word == "not" else inner[0] & inner[1] if word == "and" else inner[0] | inner[1]


def random_formula(rng, depth, usable=(), negated=()):
    word = rng.choice(["nu", "can", "must", "not", "and", "or"])
    if depth == 0:
        return (rng.choice(["p", "q", *usable, *usable]),)
    if word == "nu":
        return "nu", f"X{depth}", random_formula(rng, depth - 1, (*usable, f"X{depth}"), negated)
    sides = (negated, usable) if word == "not" else (usable, negated)
    return word, *(random_formula(rng, depth - 1, *sides) for _ in range(1 + (word in ("and", "or"))))


def written(formula):
    word, *parts = formula
    if word == "nu":
        return f"nu({parts[0]}, {written(parts[1])})"
    if not parts:
        return {"p": "(out(@[_, 0, _]) | _)", "q": "(out(@[_, _, 0]) | _)"}.get(word, word)
    inner = list(map(written, parts))
    return f"({f' {word} '.join(inner)})" if len(inner) == 2 else f"({word}({inner[0]}))"


@pytest.mark.parametrize("seed", range(4))
def test_modal_formulae_agree_with_plain_iteration(seed):
    rng = np.random.default_rng(seed)
    pairs = [(n, n + 1) for n in range(11)] + rng.integers(11, size=(8, 2)).tolist() + [(4, 4)]
    receipts = [f"for (_ <= @[*c, {a % 3}, {a // 3}]) {{ @[*c, {b % 3}, {b // 3}]!() }}" for a, b in pairs]
    chain = rhocalc.parse(f"channel c; @[*c, 0, 0]!() | {' | '.join(receipts)}").explore()
    names = chain.values("sum([n * count(@[*c, n % 3, div(n, 3)]) for n in range(12)])").astype(int)
    steps = np.zeros((12, 12), bool)
    steps[tuple(np.transpose(pairs))] = True
    marked = {"p": np.arange(12) % 3 == 0, "q": np.arange(12) < 3}
    for _ in range(40):
        formula = "nu", "X", random_formula(rng, 4, ("X",))
        wanted = by_iteration(formula, steps, marked, {})[names]
        assert (chain.values(f"holds({written(formula)})") == wanted).all(), written(formula)


def test_a_fixed_point_on_a_long_path():
    chain = rhocalc.parse("channel a; for (_ <= a) { Nil } | 50000 of a!()").explore()
    assert not chain.values("holds(nu(X, can(X)))").any()
    assert chain.values("holds(nu(X, must(X)))").all()
