import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from quantum.bare_operators import FIGURES, build, chain, random_operators, ring

from rhocalc.errors import RhoError
from rhocalc.quantum.lindblad import evolve
from rhocalc.quantum.trajectories import sample

RUNS = 20_000


@pytest.mark.parametrize("name", FIGURES)
def test_known_figures(name):
    operators, time, states, chance = FIGURES[name]
    event = np.isin(np.arange(operators.dimension), states)[:, None]
    result = sample(operators, [0, time], event, runs=RUNS, seed=1)
    assert abs(result.mean[1, 0] - chance) < 4 * result.sd[1, 0] / RUNS**0.5 + 1e-10


@pytest.mark.parametrize("one_to_one", [True, False])
@pytest.mark.parametrize("seed", range(5))
def test_random_operators_agree_with_the_density_matrix(seed, one_to_one):
    operators, times = random_operators(seed, one_to_one), [0, 0.5, 0.5, 2, 5]
    result = sample(operators, times, runs=RUNS, seed=seed)
    assert (abs(result.mean - evolve(operators, times).mean) < 4.5 * result.sd / RUNS**0.5 + 1e-4).all()


def test_sd_is_that_of_the_runs():
    result = sample(chain(2, [(0, 1, 1)]), [1], runs=1001, seed=2)
    fired = result.first_time <= 1
    assert_allclose([result.mean[0, 1], result.sd[0, 1]], [fired.mean(), fired.std(ddof=1)])
    assert result.jumps == fired.sum()
    assert_array_equal(result.first_operator, np.where(fired, 0, -1))


def test_numbers_depend_on_the_seed_and_not_on_the_workers():
    operators, markings = ring((2, 1, 1, 1))
    one, three, other = (
        sample(operators, [1, 2], markings, runs=500, seed=seed, jobs=jobs)
        for seed, jobs in [(5, 1), (5, 3), (6, 1)]
    )
    for field in ("mean", "sd", "first_time"):
        assert_array_equal(getattr(one, field), getattr(three, field))
        assert (getattr(one, field) != getattr(other, field)).all()


def test_first_jump_after_a_hop_is_not_exponential():
    """At critical damping the chance of no jump yet is (1 + 2t + 2t²) exp(−2t)."""
    times = sample(chain(3, [(1, 2, 4)], [(0, 1, 1)]), [3], runs=RUNS, seed=3).first_time
    t = np.array([0.1, 0.5, 1, 2.9])
    assert_allclose((times[:, None] > t).mean(axis=0), (1 + 2 * t + 2 * t**2) * np.exp(-2 * t), atol=0.012)


def test_first_watched_jump():
    result = sample(chain(3, [(0, 1, 1), (1, 2, 1)]), [50], runs=RUNS, seed=4, watch=[1])
    assert (result.first_operator == 1).all()
    assert result.first_time.mean() == pytest.approx(2, abs=0.04)


def test_a_decayed_block_stops_limiting_the_step():
    operators = build(4, jumps=[(0, 0, 1, 1e5), (0, 0, 2, 1e5), (1, 1, 3, 1e6), (2, 2, 3, 1)])
    result = sample(operators, [1], runs=4000, seed=5)
    assert result.mean[0, 2] == pytest.approx(np.exp(-1) / 2, abs=0.025)


def test_an_endless_run_is_refused():
    with pytest.raises(RhoError, match="billion steps"):
        sample(build(2, [(0, 1, 1)]), [1e12], runs=1)


@pytest.mark.parametrize("options", [{"runs": 0}, {"runs": 10**12}, {"runs": 1, "seed": -1}])
def test_bad_options(options):
    with pytest.raises(RhoError, match="runs"):
        sample(build(1), [1], **options)
