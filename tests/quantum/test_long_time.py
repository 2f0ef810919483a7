import numpy as np
import pytest
from numpy.testing import assert_allclose
from quantum.bare_operators import build, chain, mesolve, random_operators, ring

from rhocalc.errors import RhoError
from rhocalc.quantum import modular, propagation, relaxation
from rhocalc.quantum.lindblad import evolve
from rhocalc.quantum.long_time import long_time
from rhocalc.quantum.support import Support


@pytest.fixture(params=["factors", "residuals"])
def either_method(request, monkeypatch):
    if request.param == "residuals":
        monkeypatch.setattr(propagation, "MAX_ENVELOPE", 0)


def test_closed_classes_are_weighed_by_their_chance(either_method):
    result = long_time(chain(4, [(0, 1, 1), (0, 2, 3), (2, 3, 1), (3, 2, 2)]))
    assert_allclose(result.populations, [0, 0.25, 0.5, 0.25], atol=1e-8)
    assert result.oscillates is False


def test_driven_decay(either_method):
    result = long_time(chain(2, [(1, 0, 1)], [(0, 1, 1)]))
    assert_allclose(result.density.toarray(), np.array([[5, 2j], [-2j, 4]]) / 9, atol=1e-8)
    assert result.oscillates is False


def test_endless_oscillation_gives_its_average(either_method):
    result = long_time(chain(4, [(0, 1, 1), (0, 3, 1)], [(1, 2, 1)]))
    assert_allclose(result.populations, [0, 0.25, 0.25, 0.5], atol=1e-8)
    assert result.oscillates is True


def test_dark_state_keeps_its_weight(either_method):
    result = long_time(chain(4, [(1, 3, 1)], [(0, 1, 1), (1, 2, 1)]))
    assert_allclose(result.populations, [0.25, 0, 0.25, 0.5], atol=1e-8)
    assert (result.coherence, result.oscillates) == (pytest.approx(0.5), False)


def test_weak_damping_is_not_oscillation():
    assert long_time(chain(2, [(1, 1, 1e-5)], [(0, 1, 1)])).oscillates is False


def test_nothing_happens():
    assert long_time(build(1)).populations.tolist() == [1]


def test_ring_agrees_with_qutip(either_method):
    operators = ring((2, 1, 1, 1))[0]
    assert_allclose(long_time(operators).density.toarray(), mesolve(operators, [0, 80])[1], atol=1e-7)


@pytest.mark.parametrize("seed", range(10))
def test_random_operators_end_where_evolution_does(seed):
    operators = random_operators(seed, one_to_one=seed % 2)
    result, late = long_time(operators), evolve(operators, 1e6 + np.linspace(0, 3000, 4000)).mean
    assert result.oscillates or np.ptp(late, axis=0).max() < 1e-6
    assert_allclose(result.populations, late.mean(axis=0), atol=2e-3 if result.oscillates else 1e-7)


@pytest.mark.parametrize("back", [[], [(2, 1, 1e-40)]])
@pytest.mark.parametrize("slow", [1e-6, 1e-9, 1e-12, 1e-15, 1e-20])
def test_slow_escape_is_followed_or_refused(slow, back, either_method):
    operators = chain(3, [(0, 1, 1), (1, 0, 1), (1, 2, slow), *back])
    try:
        assert long_time(operators).populations[2] == pytest.approx(1, abs=1e-7)
    except RhoError as error:
        assert slow < 1e-6 and "did not converge" in error.message


def slow_models(slow):
    """Each drains into state 3 in the end, at a rate that goes as the square of `slow`."""
    yield chain(4, [(1, 1, 1), (2, 3, 1)], [(0, 1, 1), (1, 2, slow)])
    yield chain(4, [(1, 3, 1)], [(0, 1, 1), (1, 2, 1), (2, 2, slow)])  # a dark state, slightly detuned
    yield chain(4, [(2, 3, 1)], [(0, 1, 1), (1, 2, slow)])  # an oscillation, slightly damped
    yield chain(4, [(2, 3, 1)], [(0, 1, 1), (1, 2, 1), (1, 1, 1 / slow)])


@pytest.mark.parametrize("small", [200, 0])
@pytest.mark.parametrize("slow", [1e-2, 1e-4, 1e-6, 1e-8, 1e-12, 1e-30])
def test_slow_coherent_escape_is_followed_or_refused(slow, small, either_method, monkeypatch):
    monkeypatch.setattr(relaxation, "_SMALL", small)
    for operators in slow_models(slow):
        try:
            result = long_time(operators)
        except RhoError as error:
            assert slow < 1e-2 and error.kind == "limit"
        else:
            assert result.populations[3] == pytest.approx(1, abs=2e-7)
            assert not result.oscillates


def test_oscillation_beside_jumps_is_proved():
    """A free qubit, and an independent one that flips at random."""
    flips = [(0, 0, 2, 1), (0, 1, 3, 1), (1, 2, 0, 0.3), (1, 3, 1, 0.3)]
    assert long_time(build(4, [(0, 1, 1), (2, 3, 1)], flips)).oscillates is True
    assert not long_time(build(4, [(0, 1, 1), (2, 3, 1 + 1e-4)], flips)).oscillates


def test_a_large_lossless_ring_with_equal_energies():
    result = long_time(build(61, [(n, (n + 1) % 61, 1) for n in range(61)]))
    assert_allclose(result.populations, (60 + 61 * (np.arange(61) == 0)) / 61**2, atol=1e-8)
    assert result.oscillates is True


def test_a_splitting_below_rounding_is_refused():
    """Two equal wells share the state in the end, however weakly they are joined."""
    with pytest.raises(RhoError, match="did not converge"):
        long_time(build(4, [(0, 1, 1), (1, 2, 1e-20), (2, 3, 1)]))


@pytest.mark.parametrize("seed", range(12))
def test_exact_counts_agree_with_the_spectrum(seed):
    support = Support(random_operators(seed, one_to_one=seed % 2, dimension=7 + seed))
    matrix = support.lindbladian.toarray()
    stationary = len(support) - np.linalg.matrix_rank(matrix, tol=1e-10)
    assert modular.nullity(modular.lindbladian(support, np.arange(len(support)))) == stationary
    late = evolve(support.operators, [1e6, 1e6 + 1], densities=True).densities
    assert modular.has_undamped_oscillation(support) == (abs(late[0] - late[1]).max() > 1e-7)
