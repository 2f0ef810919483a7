import math
from itertools import product

import numpy as np
import pytest
from scipy import linalg, sparse, stats

from rhocalc.errors import RhoError
from rhocalc.exact.chain import Chain, silent
from rhocalc.exact.solvers import elimination, iteration, transient
from rhocalc.exact.solvers.solver import Solver


def close(expected):
    return pytest.approx(expected, rel=1e-6, abs=1e-250)


def chain_of(matrix):
    rows = sparse.csr_array(matrix)
    rows.eliminate_zeros()
    return Chain(rows.indptr, rows.indices, rows.data)


def line(up, down, n):
    return sparse.diags_array([up * np.ones(n - 1), down * np.ones(n - 1)], offsets=[1, -1]).tocsr()


def queues(n, *rates):
    """Independent queues, and their stationary distribution."""
    matrix, exact = sparse.csr_array((1, 1)), np.ones(1)
    for up, down in rates:
        matrix = sparse.kronsum(line(up, down, n), matrix)
        exact = np.kron(exact, (up / down) ** np.arange(n))
    return chain_of(matrix), exact / exact.sum()


def random_chain(n, blocks, seed):
    """Blocks that lead only to later ones."""
    rng = np.random.default_rng(seed)
    block = np.arange(n) * blocks // n
    inside = (block[:, None] == block) & (rng.random((n, n)) < 4 * blocks / n)
    onward = (block[:, None] < block) & (block[:, None] < blocks - 2) & (rng.random((n, n)) < 1 / n)
    matrix = (inside | onward) * rng.uniform(0.5, 2, (n, n))
    np.fill_diagonal(matrix, 0)
    matrix[0, [1, n // 2, n - 1]] = 1
    return matrix, rng


def flow(matrix, stopped, time):
    moving = matrix * ~stopped[:, None]
    result = linalg.expm((moving - np.diag(moving.sum(axis=1))) * min(time, 1))
    for _ in range(30 if time == math.inf else 0):
        result = result @ result
        result /= result.sum(axis=1, keepdims=True)
    return result


@pytest.mark.parametrize(("n", "blocks", "seed"), [*product([6, 30, 120], [1, 5], [0, 1]), (700, 3, 0)])
def test_every_query_agrees_with_dense_algebra(n, blocks, seed):
    matrix, rng = random_chain(n, blocks, seed)
    solver = Solver(chain_of(matrix))
    holding, goal, rewards = rng.random(n) < 0.9, rng.random(n) < 0.1, rng.normal(0.5, 1, n)
    holding[0], goal[0], nowhere = True, False, np.zeros(n, bool)

    def near(expected):
        return pytest.approx(expected, rel=1e-6, abs=1e-13)

    at, limit = flow(matrix, nowhere, 0.7)[0], flow(matrix, nowhere, math.inf)[0]
    assert solver.distribution(0.7) == near(at)
    assert solver.instantaneous(rewards, 0.7) == near(at @ rewards)
    assert solver.long_run_distribution() == near(limit)
    assert solver.long_run(rewards) == near(limit @ rewards)
    assert solver.instantaneous(rewards, 1e10) == near(limit @ rewards)
    early = flow(matrix, ~holding, 0.3)[0] * holding
    assert solver.always(holding, 0.3) == near(early.sum())
    assert solver.always(holding) == near(flow(matrix, ~holding, math.inf)[0] @ holding)
    for span in (0.5, math.inf):
        reached = flow(matrix, goal | ~holding, span) @ goal
        assert solver.until(holding, goal, 0, span) == near(reached[0])
        assert solver.until(holding, goal, 0.3, 0.3 + span) == near(early @ reached)
    q = solver.chain.generator().toarray()
    earning = np.block([[q, rewards[:, None]], [np.zeros(n + 1)]])
    assert solver.cumulative(rewards, 2) == near(linalg.expm(2 * earning)[0, n])
    goal = limit > 1e-13
    if not goal[0]:
        expected = np.linalg.solve(-(q - 1e-12 * np.eye(n))[~goal][:, ~goal], rewards[~goal])[0]
        assert solver.reward_until(rewards, goal) == near(expected)


def test_stiff_pairs():
    solver = Solver(chain_of([[0, 1, 1e-9, 0], [1, 0, 0, 0], [3e-9, 0, 0, 1], [0, 0, 1, 0]]))
    first = [True, True, False, False]
    assert solver.long_run(first) == close(0.75)
    assert solver.instantaneous(first, 1e9) == close(0.75 + 0.25 * math.exp(-2))
    assert solver.cumulative(first, 1e9) == close(0.75e9 + 0.125e9 * (1 - math.exp(-2)))


@pytest.mark.parametrize("n", [40, 6000])
def test_rare_events_and_short_horizons(n):
    solver, count = Solver(chain_of(line(1.0, 0.0, n))), np.arange(n)
    assert solver.until(True, count >= 35, end=0.01) == close(stats.poisson.sf(34, 0.01))
    assert solver.always(count < 3, 400) == close(stats.poisson.cdf(2, 400))
    assert solver.cumulative(count, 1e-12) == close(0.5e-24)
    assert solver.distribution(0.5)[:39] == close(stats.poisson.pmf(count[:39], 0.5))
    assert solver.distribution(200)[:39] == close(stats.poisson.pmf(count[:39], 200))
    assert solver.reward_until(1, count == n - 1) == close(n - 1)


def test_zeros_ones_and_infinities_are_exact():
    solver = Solver(chain_of([[0, 0.1, 0.7, 0], [0.3, 0, 0, 0.9], [0, 0, 0, 0], [0, 0, 0, 0]]))
    assert solver.until(True, [0, 0, 1, 1]) == solver.long_run([0, 0, 1, 1]) == solver.always(True, 5) == 1
    assert solver.until([1, 0, 1, 1], [0, 0, 0, 1]) == solver.long_run([1, 1, 0, 0]) == 0
    assert solver.reward_until(1, [0, 0, 1, 0]) == math.inf
    assert Solver(Chain([0, 0], [], [])).long_run([3.0]) == 3


@pytest.mark.parametrize(("up", "down"), [(1.0, 2.0), (2.0, 1.0), (1.0, 1.0)])
def test_long_birth_death(up, down):
    n = 50_000
    exact = np.exp((np.arange(n) - (n if up > down else 0)) * math.log(up / down))
    found = Solver(chain_of(line(up, down, n))).long_run_distribution()
    np.testing.assert_allclose(found, exact / exact.sum(), rtol=1e-6, atol=1e-250)


def test_wells_deeper_than_floats():
    up = np.where(np.arange(3000) < 1500, 1.0, 4.0)
    solver = Solver(chain_of(line(up, up[::-1], 3001)))
    assert solver.long_run(np.arange(3001) < 1500) == close(0.5)


def test_iteration_proves_its_error_or_gives_up():
    chain, exact = queues(7, (1, 2), (3, 1), (1, 50), (2, 3))
    found = iteration.stationary(chain, 1e-7, 1e4, silent)
    assert np.abs(found.values / found.values.sum() / exact - 1).max() <= 2 * found.relative <= 2e-7
    stiff, _ = queues(7, (1, 2), (3, 1), (1e-13, 3e-13))
    assert iteration.stationary(stiff, 1e-7, 1e4, silent) is None


@pytest.mark.parametrize("rates", [[(1, 2), (1e-9, 3e-9)], [(1, 2), (3, 2), (1e-12, 3e-12)]])
def test_large_stiff_chains(rates):
    chain, exact = queues(int(10_000 ** (1 / len(rates))), *rates)
    np.testing.assert_allclose(Solver(chain).long_run_distribution(), exact, rtol=1e-6)


def test_periodic_cycle_numbered_backwards():
    n = 11
    rates = 1.0 + np.arange(n)
    found = iteration.stationary(Chain(np.arange(n + 1), (np.arange(n) - 1) % n, rates), 1e-7, 1e4, silent)
    assert found.values * rates == close(np.full(n, found.values[0]))


def test_long_horizon_on_a_large_chain_that_settles():
    chain, exact = queues(9, (1, 2), (3, 1), (1, 5), (2, 3))
    seen = []
    solver = Solver(chain, lambda what, fraction: seen.append(fraction))
    last = np.arange(chain.states) == chain.states - 1
    assert solver.instantaneous(last, 1e9) == close(exact[-1])
    assert solver.cumulative(last, 1e12) == close(1e12 * exact[-1])
    assert 0 <= min(seen) <= max(seen) <= 1


def test_refusals(monkeypatch):
    monkeypatch.setattr(elimination, "MAX_OPERATIONS", 0)
    monkeypatch.setattr(transient, "MAX_WORK", 1e7)
    chain, _ = queues(80, (1, 2), (1e-13, 3e-13))
    first = np.arange(chain.states) == 0
    pair = Solver(chain_of([[0, 1.0], [1.0, 0]]))
    for query in (
        lambda: Solver(chain).long_run(first),
        lambda: Solver(chain).instantaneous(first, 1e13),
        lambda: pair.long_run([1, -1 + 1e-11]),
    ):
        with pytest.raises(RhoError, match="cannot establish") as caught:
            query()
        assert caught.value.kind == "limit"


def test_bad_input():
    pair = Solver(chain_of([[0, 1.0], [1.0, 0]]))
    for call in (
        lambda: Chain([0, 1], [4], [1.0]),
        lambda: Chain([0, 1, 1], [1], [math.nan]),
        lambda: pair.instantaneous([1, 0], -1),
        lambda: pair.until(True, [0, 1], 2, 1),
        lambda: pair.long_run([1, 2, 3]),
        lambda: pair.long_run([1, math.inf]),
    ):
        with pytest.raises(RhoError):
            call()


def test_nearly_decomposable_chain_without_elimination():
    chain, exact = queues(8, (1, 2), (3, 2), (2, 1), (1e-5, 3e-5))
    found = iteration.stationary(chain, 2.5e-7, 1e4, silent)
    assert found.values / found.values.sum() == close(exact)
