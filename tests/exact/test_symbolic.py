import numpy as np
import pytest
import sympy

from rhocalc.errors import RhoError
from rhocalc.exact.symbolic.state_reduction import MAX_STATES, SymbolicSolver

a, b, c = sympy.symbols("a b c", positive=True)


def same(found, expected):
    return sympy.simplify(found - expected) == 0


def test_birth_death():
    solver = SymbolicSolver([{1: a}, {0: b, 2: a}, {1: b}])
    assert same(solver.long_run(np.array([True, False, False])), b**2 / (a**2 + a * b + b**2))
    assert same(
        solver.long_run([0, c / 2, sympy.sqrt(a)]),
        (a * b * c / 2 + a**2 * a**sympy.S.Half) / (a**2 + a * b + b**2),
    )
    assert same(solver.reward_until([1, 1, 1], [0, 0, 1]), (2 * a + b) / a**2)
    assert solver.until(True, [0, 0, 1]) == 1


def test_reducible():
    solver = SymbolicSolver([{1: a, 2: 0.1}, {}, {3: sympy.exp(b)}, {2: 1}])
    assert same(solver.until(True, [0, 1, 0, 0]), 10 * a / (10 * a + 1))
    assert same(solver.long_run([0, 0, 1, 0]), 1 / (10 * a + 1) / (1 + sympy.exp(b)))
    assert solver.until([1, 1, 0, 1], [0, 0, 0, 1]) == 0
    assert solver.reward_until([1] * 4, [0, 1, 0, 0]) == sympy.oo


def test_no_symbols():
    assert SymbolicSolver([{1: 1}, {0: 0.5}]).long_run([1, 0]) == sympy.Rational(1, 3)


def test_limits():
    with pytest.raises(RhoError, match="at most"):
        SymbolicSolver([{}] * (MAX_STATES + 1))
    rows = [{(i + 1) % 60: a + i, (7 * i + 3) % 60: b * i + c, (i * i) % 60: c} for i in range(60)]
    with pytest.raises(RhoError, match="grows too large"):
        SymbolicSolver(rows).long_run(range(60))
