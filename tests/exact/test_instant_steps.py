"""Instant steps are summed out of the chain, and what has no chain is refused."""

import numpy as np
import pytest

import rhocalc
from rhocalc.errors import RhoError


def walk(weights, instant):
    """One token on a graph, whose edges out of some nodes are instant."""
    pairs = [(i, j) for i, j in np.argwhere(weights).tolist()]
    return rhocalc.parse(
        """
        channel at', go; param weights; param quick; param pairs;
        key slow[i, j] = comm(@[*at', _] & @[*go, 0, i, j]) { rate weights[i][j]; }
        key fast[i, j] = comm(@[*at', _] & @[*go, 1, i, j]) { instant weights[i][j]; }
        default { rate 0; }
        observe place = sum([i * count(@[*at', i]) for i in range(len(weights))]);
        @[*at', 0]!() | par (p in pairs) {
          @[*go, quick[p[0]], p[0], p[1]]!!()
          | for (_ <= @[*at', p[0]] & _ <= @[*go, quick[p[0]], p[0], p[1]]) { @[*at', p[1]]!() }
        }
        """,
        weights=weights.tolist(),
        quick=instant.astype(int).tolist(),
        pairs=[list(pair) for pair in pairs],
    )


@pytest.mark.parametrize("seed", range(6))
def test_random_graphs_agree_with_the_schur_complement(seed):
    rng = np.random.default_rng(seed)
    weights = rng.integers(1, 5, (9, 9)) * (rng.random((9, 9)) < 0.3) + np.roll(np.eye(9, dtype=int), 1, 1)
    instant = np.append(rng.random(7) < 0.7, [False, False])
    chain = walk(weights, instant).explore()
    jumps = weights / weights.sum(axis=1, keepdims=True) * instant[:, None]
    landings = np.linalg.inv(np.eye(9) - jumps) * ~instant
    places = chain.values("place").astype(int)
    rates = (weights @ landings)[np.ix_(places, places)]
    assert sorted(places) == np.flatnonzero(~instant).tolist()
    assert chain.generator.toarray() == pytest.approx(rates - np.diag(rates.sum(axis=1)))
    assert chain.probabilities(0) == pytest.approx(landings[0, places])
    assert chain.values("propensity(slow)") == pytest.approx(weights.sum(axis=1)[places])
    assert chain.graph().number_of_edges() == chain.transitions
    start = landings[0, 8]
    assert chain.solve(f"P>{start - 1e-4:.6f} [ F<=0 place == 8 ]" if start > 0.01 else "true")


def test_a_loop_that_is_seldom_left_costs_no_digits():
    weights = np.array([[0, 1, 1e-20, 0], [1, 0, 0, 3e-20], [0] * 4, [0] * 4])
    chain = walk(weights, np.array([True, True, False, False])).explore()
    assert chain.solve("S=? [ place == 2 ]") == pytest.approx(0.25, rel=1e-12)
    with pytest.raises(RhoError, match=r"fired\(fast\)"):
        chain.solve("R{propensity(fast)}=? [ S ]")


def test_a_long_run_of_instant_steps():
    chain = rhocalc.parse("channel a, b; default { instant; } 5000 of a!() | for (_ <= a) { b!() }").explore()
    assert (chain.states, chain.solve("R{count(b)}=? [ I=0 ]")) == (1, 5000)


@pytest.mark.parametrize(
    ("text", "kind"),
    [
        ("default { instant; } a!() | for (_ <= a) { a!() }", "runtime"),
        ("default { rate 1 + now; } a!() | for (_ <= a) { Nil }", "not-finite"),
        ("a!() | for (_ <= a) { b!(bernoulli(0.5)) }", "not-finite"),
        ("weight w = uniform(0, 1); default { rate w; } a!() | for (_ <= a) { Nil }", "not-finite"),
        ("weight w = 1; default { rate w; w := normal(1, 1); } a!() | for (_ <= a) { Nil }", "not-finite"),
    ],
)
def test_refusals(text, kind):
    with pytest.raises(RhoError) as caught:
        rhocalc.parse(f"channel a, b; {text}").explore()
    assert caught.value.kind == kind


def test_the_complex_instance_refuses_instant_keys():
    with pytest.raises(RhoError, match="instant"):
        rhocalc.parse("channel a; default { instant; } a!() | for (_ <= a) { Nil }").quantum()
