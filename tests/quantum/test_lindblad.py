import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose
from quantum.bare_operators import FIGURES, build, chain, mesolve, random_operators, ring
from scipy.linalg import expm

from rhocalc.errors import RhoError
from rhocalc.quantum import propagation
from rhocalc.quantum.lindblad import evolve
from rhocalc.quantum.operators import Operators


@pytest.mark.parametrize("name", FIGURES)
def test_known_figures(name):
    operators, time, states, chance = FIGURES[name]
    assert evolve(operators, [0, time]).mean[-1, states].sum() == pytest.approx(chance, abs=1e-7)


def test_sign_of_an_off_diagonal_element():
    result = evolve(build(2, [(0, 1, 1)]), [0.3], densities=True)
    assert result.densities[0][0, 1] == pytest.approx(0.5j * np.sin(0.6))
    assert (result.purity[0], result.coherence[0]) == pytest.approx((1, np.sin(0.6)))


@pytest.mark.parametrize("one_to_one", [True, False])
@pytest.mark.parametrize("seed", range(8))
def test_random_operators_agree_with_qutip(seed, one_to_one):
    operators, times = random_operators(seed, one_to_one), [0, 0.1, 1, 4 if seed % 2 else 60]
    result, expected = evolve(operators, times, densities=True), mesolve(operators, times)
    found = np.array([density.toarray() for density in result.densities])
    assert_allclose(found, expected, atol=1e-7)
    assert_allclose(result.mean.sum(axis=1), 1, atol=1e-9)
    assert np.linalg.eigvalsh(found).min() > -1e-8
    assert_allclose(result.purity, (abs(expected) ** 2).sum(axis=(1, 2)), atol=1e-7)
    assert_allclose(result.coherence, abs(expected).sum(axis=(1, 2)) - 1, atol=1e-6)


def test_ring_keeps_few_entries_and_agrees_with_qutip():
    (operators, markings), times = ring((2, 1, 1, 1)), np.linspace(0, 3, 7)
    result = evolve(operators, times, markings)
    assert result.entries < 4 * operators.dimension
    assert_allclose(result.mean, np.einsum("tii->ti", mesolve(operators, times)).real @ markings, atol=1e-7)


def test_without_a_hamiltonian_populations_are_classical():
    jumps = random_operators(3, one_to_one=True)
    generator = np.zeros((7, 7))
    np.add.at(generator, (jumps.target, jumps.source), abs(jumps.amplitude) ** 2)
    generator -= np.diag(generator.sum(axis=0))
    result = evolve(Operators(7, None, jumps.operator, jumps.source, jumps.target, jumps.amplitude), [2])
    assert_allclose(result.mean[0], expm(2 * generator)[:, 0], atol=1e-9)
    assert result.coherence[0] == 0


@pytest.mark.parametrize("fast", [1e6, 1e12, 1e18])
def test_slow_leak_beside_a_fast_exchange(fast):
    result = evolve(chain(3, [(0, 1, fast), (1, 0, fast), (1, 2, 1)]), [1, 5])
    assert_allclose(result.mean[:, 2], 1 - np.exp(-result.times / 2), atol=1e-7 + 1 / fast)


def test_long_oscillation_is_right_or_refused():
    hop = build(2, [(0, 1, 1)])
    assert evolve(hop, [1e6]).mean[0, 1] == pytest.approx(np.sin(1e6) ** 2, abs=1e-7)
    for time in (1e13, 1e30):
        with pytest.raises(RhoError, match="accurately"):
            evolve(hop, [time])


@pytest.mark.parametrize(("fast", "until"), [(1e6, 5), (1, 1e6), (1e3, 300)])
def test_steps_agree_with_squaring_on_stiff_rates_and_long_times(fast, until, monkeypatch):
    operators, times = ring((2, 1, 1, 1), rates=[1, fast, 1, 1])[0], [0, 1e-6, 0.01, 1, until]
    squared = evolve(operators, times)
    monkeypatch.setattr(propagation, "MAX_SQUARED", 0)
    assert_allclose(evolve(operators, times).mean, squared.mean, atol=1e-8)


def test_large_dimension_with_small_blocks():
    """A hop, beside a counter that does not disturb it."""
    hops = [(n, n + 1, 1) for n in range(0, 20_000, 2)]
    operators = build(20_000, hops, [(n // 2, n, n + 2, 2) for n in range(19_998)])
    result = evolve(operators, [1], np.transpose(np.divmod(np.arange(20_000), 2)))
    assert result.entries == 40_000
    assert_allclose(result.mean[0], [4, np.sin(1) ** 2], atol=1e-7)


def test_too_large_a_support_is_refused():
    with pytest.raises(RhoError, match=r"dimension 5,000.*--runs"):
        evolve(build(5000, [(n, n + 1, 1) for n in range(4999)]), [1])


@pytest.mark.parametrize("times", [[], [-1], [2, 1], [np.nan], [np.inf]])
def test_bad_times(times):
    with pytest.raises(RhoError, match="times"):
        evolve(build(1), times)


def test_bad_operators():
    with pytest.raises(RhoError, match="symmetric"):
        Operators(2, np.array([[0, 1], [0, 0]]), [], [], [], [])
    with pytest.raises(RhoError, match="outside"):
        build(2, jumps=[(0, 0, 2, 1)])
    with pytest.raises(RhoError, match="finite"):
        build(2, jumps=[(0, 0, 1, np.nan)])


def test_missing_qutip_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "qutip", None)
    with pytest.raises(RhoError, match=r'pip install "\.\[qutip\]"'):
        build(1).to_qutip()
