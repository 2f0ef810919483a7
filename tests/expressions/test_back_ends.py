"""Every back end of the table of operators agrees with exact evaluation, on undefined values too."""

import itertools
import math
import random
from fractions import Fraction
from types import SimpleNamespace

import numpy as np
import pytest

from rhocalc.calculus.expressions import If, Loop, Op, Ranges, Reading
from rhocalc.calculus.operators import OPERATORS
from rhocalc.calculus.terms import FALSE, STATE, TRUE, Var, evaluate
from rhocalc.calculus.values import Undefined, as_float, number
from rhocalc.engine.codegen import numbers
from rhocalc.engine.codegen.lowering import Writer
from rhocalc.engine.network.operands import loop_operands
from rhocalc.engine.observables.frame import Frame
from rhocalc.errors import RhoError
from rhocalc.exact.symbolic.algebra import Algebra
from rhocalc.expressions.row import TRUTH

ROWS = [row for row in OPERATORS.values() if row.machine and not row.draws]
LEVELS = [number(Fraction(tenths, 10)) for tenths in (-30, -25, -10, -3, 0, 1, 2, 3, 5, 10, 15, 20, 30, 70)]
WEIGHTS = [Reading("weight", name, ()) for name in "xyz"]
NOW = Reading("now", "now", ())


def exactly(term, levels):
    try:
        return as_float(evaluate(term, {STATE: levels.__getitem__}), "a value")
    except Undefined as error:
        if "too large" in error.message:
            raise OverflowError from None
        return math.nan


def generated(term, bounds=False):
    """The term's generated code, as a function of the weights and of the range of `now`."""
    writer = Writer({})
    code = numbers.Bounds(writer, set()) if bounds else numbers.Points(writer, set(), {})
    body = writer.source(code.number(term)).replace("\n", "\n ")
    scope = {
        name: (lambda m: m.window) if f is numbers.time_range else f for name, f in writer.kernels.items()
    }
    scope["math"] = math
    exec(f"def entry(m, v, o, base):\n {body}", scope)

    def run(levels, window=(0.0, 0.0)):
        cells, operands = [], []

        def bind(block, env):
            row = []
            for kind, operand, _ in block.operands:
                if kind == "loop":
                    passes = [
                        bind(operand, {**env, operand.variable: x}) for x in evaluate(operand.source, env)
                    ]
                    row.append(len(operands))
                    columns = [[one[n] for one in passes] for n in range(len(operand.operands))]
                    operands.extend(loop_operands(operand, columns, [-1] * len(passes)))
                else:
                    row.append(len(cells))
                    cells.append(as_float(levels[operand] if kind == "cell" else evaluate(operand, env), ""))
            return row

        top = bind(writer.top, {})
        return scope["entry"](
            SimpleNamespace(time=window[0], window=window), cells, operands + top, len(operands)
        )

    return run


class Columns(Frame):
    def __init__(self, settings):
        watched = {weight: n for n, weight in enumerate(WEIGHTS)}
        net = SimpleNamespace(
            watched=watched,
            computed={},
            routine=SimpleNamespace(inexact=set()),
            exact=lambda cell, level: number(Fraction(str(level))),
        )
        super().__init__(net, len(settings))
        self.settings = settings

    def column(self, cell):
        return np.array([float(levels[WEIGHTS[cell]]) for levels in self.settings])


def symbolically(term, levels):
    symbols = {weight: Var(weight.subject) for weight in WEIGHTS}
    algebra = Algebra({symbols[weight]: level for weight, level in levels.items()})
    value = algebra.expression(evaluate(term, {STATE: symbols.__getitem__})).xreplace(algebra.point)
    return float(value) if value.is_real else math.nan


def close(expected):
    return pytest.approx(expected, rel=1e-9, abs=1e-12, nan_ok=True)


def applied(row, args):
    if row.takes == (TRUTH,):
        return Op(row.name, (Op(">", (args[0], 0)),))
    return Op(row.name, (Op("list", tuple(args)),) if row.fold else tuple(args))


def random_term(rng, depth, leaves, truth=False):
    def inner(truth=False):
        return random_term(rng, depth - 1, leaves, truth)

    if truth:
        if depth > 0 and rng.random() < 0.3:
            return rng.choice(
                [
                    If(inner(True), inner(True), FALSE),
                    If(inner(True), TRUE, inner(True)),
                    Op("not", (inner(True),)),
                ]
            )
        return Op(
            rng.choice(["==", "!=", "<", "<=", ">", ">="]), (inner(), rng.choice([inner(), *LEVELS[3:9]]))
        )
    if depth <= 0:
        return rng.choice(leaves)
    chance = rng.random()
    if chance < 0.2:
        return If(inner(True), inner(), rng.choice([inner(), 2]))
    if chance < 0.25:
        return Op("index", (Op("list", (inner(), 5, inner())), Op("floor", (inner(),))))
    if chance < 0.35:
        k = Var("k")
        ranges = Ranges((k,), ((1, 2, -1),), Op(">", (Op("*", (inner(), k)), 0)))
        fold = rng.choice(["len", *(row.name for row in ROWS if row.fold)])
        return Op(fold, (Loop("list", ranges, k if fold == "len" else Op("+", (inner(), k))),))
    row = rng.choice([row for row in ROWS if row.gives is not TRUTH and row.name != "float"])
    return applied(row, [inner(), *(rng.choice([inner(), rng.choice(LEVELS)]) for _ in row.takes[1:])])


@pytest.mark.parametrize("row", ROWS, ids=lambda row: row.name)
def test_each_row_agrees_with_its_exact_form(row):
    weights = WEIGHTS[: len(row.takes)]
    term = applied(row, weights)
    settings = [
        dict(zip(weights, levels, strict=True)) for levels in itertools.product(LEVELS, repeat=len(weights))
    ]
    expected = [exactly(term, levels) for levels in settings]
    assert list(map(generated(term), settings)) == close(expected)
    assert list(Columns(settings).values(term)) == close(expected)
    for n in random.Random(1).sample(range(len(settings)), 14):
        assert symbolically(term, settings[n]) == close(expected[n]), settings[n]


@pytest.mark.parametrize("row", ROWS, ids=lambda row: row.name)
def test_each_row_passes_an_undefined_argument_on(row):
    undefined = Op("log", (Op("-", (WEIGHTS[0], WEIGHTS[0])),))
    for position, other in itertools.product(range(len(row.takes)), (0, 1, -2)):
        term = applied(row, [undefined if n == position else other for n in range(len(row.takes))])
        assert math.isnan(generated(term)({WEIGHTS[0]: 1}))
        assert math.isnan(Columns([{WEIGHTS[0]: 1}]).values(term)[0])


def test_random_expressions_agree_with_exact_evaluation():
    rng, undefined, compared = random.Random(1), 0, 0
    for _ in range(300):
        term = random_term(rng, 3, WEIGHTS, truth=rng.random() < 0.3)
        settings = [{weight: rng.choice(LEVELS) for weight in WEIGHTS} for _ in range(8)]
        try:
            expected = [exactly(term, levels) for levels in settings]
        except OverflowError, RhoError:
            continue  # a number grew past the range of floats, which has its own test
        assert list(map(generated(term), settings)) == close(expected), (term, settings)
        assert list(Columns(settings).values(term)) == close(expected), (term, settings)
        undefined += sum(map(math.isnan, expected))
        compared += len(expected)
    assert 0.15 * compared < undefined < 0.6 * compared and compared > 2000


def test_bounds_hold_every_value_in_a_window_and_close_in_on_a_point():
    rng, bounded = random.Random(2), 0
    leaves = [NOW, Op("-", (NOW, 2)), Op("*", (WEIGHTS[0], NOW)), WEIGHTS[1]]
    for _ in range(400):
        term = random_term(rng, rng.choice([1, 2, 3]), leaves, truth=rng.random() < 0.3)
        value, bounds = generated(term), generated(term, bounds=True)
        for _ in range(6):
            levels = {weight: rng.choice(LEVELS) for weight in WEIGHTS}
            start = rng.choice([0.0, 2.0, rng.uniform(0, 8)])
            end = start + rng.choice([0.01, 0.5, 3, 50])
            point = value(levels, (start, start))
            if not math.isinf(point):
                assert bounds(levels, (start, start)) == close((point, point)), (term, levels, start)
            lower, upper = bounds(levels, (start, end))
            assert math.isnan(lower) == math.isnan(upper)
            if -1e100 < lower <= upper < 1e100:
                bounded += 1
                for time in (start, end, *(rng.uniform(start, end) for _ in range(6))):
                    assert lower <= value(levels, (time, time)) <= upper, (term, levels, start, end, time)
    assert bounded > 1200


def test_a_symbolic_choice_refuses_an_undefined_test():
    root = Op("sqrt", (WEIGHTS[0],))
    for test in (Op("==", (root, 0)), Op(">", (Op("*", (root, root)), 0))):
        assert symbolically(If(test, 1, 2), {WEIGHTS[0]: 0}) in (1, 2)
        with pytest.raises(Undefined):
            symbolically(If(test, 1, 2), {WEIGHTS[0]: -1})


def test_an_overflow_may_be_capped_or_divided_into_but_not_compared():
    huge, levels = Op("exp", (Op("*", (1000, WEIGHTS[0])),)), {WEIGHTS[0]: 1}
    for term, expected in [
        (Op("/", (1, Op("+", (1, huge)))), 0),
        (Op("min", (huge, 5)), 5),
        (If(Op(">", (huge, 0)), 1, 2), math.nan),
        (Op("min", (Op("log", (huge,)), 2000)), math.nan),
    ]:
        assert [generated(term)(levels), Columns([levels]).values(term)[0]] == close([expected] * 2)


def test_a_sum_that_cancels_is_zero():
    term = Op("==", (Op("sum", (Op("list", (*WEIGHTS, 0)),)), 0))
    levels = dict(zip(WEIGHTS, (Fraction(1, 10), Fraction(2, 10), Fraction(-3, 10)), strict=True))
    assert generated(term)(levels) == Columns([levels]).values(term)[0] == 1


def test_a_type_error_in_a_branch_that_is_not_taken_is_no_error():
    x = WEIGHTS[0]
    term = If(Op("==", (Op("floor", (x,)), x)), Op("len", (Op("range", (x,)),)), -1)
    assert list(Columns([{x: 3}, {x: Fraction(1, 2)}]).values(term)) == [3, -1]


def test_the_remainder_of_a_huge_number_is_exact():
    term, levels = Op("%", (WEIGHTS[0], 7)), {WEIGHTS[0]: 3 * 2**70}
    assert generated(term)(levels) == Columns([levels]).values(term)[0] == exactly(term, levels) == 6


def test_large_counts_that_differ_by_one_are_not_equal():
    term, levels = Op("==", (WEIGHTS[0], 10**14)), {WEIGHTS[0]: 10**14 + 1}
    assert generated(term)(levels) == Columns([levels]).values(term)[0] == 0
