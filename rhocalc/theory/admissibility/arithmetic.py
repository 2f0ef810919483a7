"""The arithmetic that a branch has assumed, put to z3. Only a `where` that matters imports this."""

import threading
from fractions import Fraction
from functools import reduce
from itertools import pairwise
from typing import Any

import z3

from rhocalc.calculus.values import NUMBERS, Tuple, number
from rhocalc.theory.admissibility import store as kind
from rhocalc.theory.admissibility.conditions import is_arithmetic, is_linear
from rhocalc.theory.admissibility.order import comparisons
from rhocalc.theory.admissibility.store import Application, Exhausted, Hole, Partial, Shape, Store

_EFFORT = 300_000  # z3's own count of its steps, which is the same on every machine
_LONGEST = 1000
_HIGHEST_POWER = 16
Pair = tuple[Any, Any]  # a real and an imaginary part


class _PerThread(threading.local):
    """A z3 context crashes if two threads use it, so each thread has its own."""

    def __init__(self) -> None:
        self.context = z3.Context()


_thread = _PerThread()


class Arithmetic:
    """Strings are points on the real line, in their order: that admits every order that strings can be in."""

    def __init__(self, store: Store, surplus: Hole | None) -> None:
        self.store = store
        self.context = _thread.context
        self.solver = z3.SimpleSolver(self.context)
        self.solver.set("rlimit", _EFFORT)
        self.solver.set("ctrl_c", False)  # or z3 would take the signal, and Python would never hear of it
        self.points: dict[Hole, Pair] = {}
        self.lengths: dict[Hole, Any] = {}
        self.integers: set[Partial] = set()  # z3 does far better on remainders when it is told of these
        self.strings: dict[str, Any] = {}
        self.non_linear: list[Any] = []  # these guide the choice of a witness, and never enter a proof
        if surplus:
            self.solver.add(self._point(surplus)[0] >= 0)
        for application, result in store.results.items():
            if is_arithmetic(application):
                if self._is_whole(application):
                    self.integers.add(store.resolve(result))
                self._define(application, self._point(result))
        for lower, higher, is_strict in comparisons(store):
            low, high = self._point(lower)[0], self._point(higher)[0]
            self.solver.add(low < high if is_strict else low <= high)
        for hole in [*self.points, *self.lengths]:
            for other in map(store.resolve, store.apart.get(hole, ())):
                self._separate(hole, other)
        ranks = [self.strings[text] for text in sorted(self.strings)]
        self.solver.add([low < high for low, high in pairwise(ranks)])
        if self.non_linear:
            store.doubt = "a `where` is non-linear"

    def is_consistent(self) -> bool:
        answer = self.solver.check()
        if answer == z3.unknown:
            raise Exhausted
        return bool(answer == z3.sat)

    def values(self) -> dict[Hole, Partial]:
        """A solution, once one is known to exist, in numbers as plain as they can be."""
        model = self.solver.model()
        points = [*self.points.values(), *[(z3.ToReal(length), 0) for length in self.lengths.values()]]
        wishes = [
            self.non_linear,
            [im == 0 for _, im in self.points.values()],
            [z3.And(z3.IsInt(re), re >= -(10**6), re <= 10**6) for re, _ in points],
            [re >= 0 for re, _ in points],
            *([re <= most for re, _ in points] for most in (1000, 100, 10, 3, 1)),
        ]
        for wish in filter(None, wishes):
            self.solver.push()
            self.solver.add(wish)
            if self.solver.check() == z3.sat:
                model = self.solver.model()
            else:
                self.solver.pop()

        def read(expression: Any) -> Fraction:
            value = model.eval(expression, model_completion=True)
            return Fraction((value.approx(9) if z3.is_algebraic_value(value) else value).as_string())

        found = {hole: self._of_length(hole, int(read(size))) for hole, size in self.lengths.items()}
        texts = {read(rank): text for text, rank in self.strings.items()}
        for hole, (re, im) in sorted(self.points.items(), key=lambda item: read(item[1][0])):
            if self.store.kinds(hole) != kind.STRING:
                found[hole] = number(complex(read(re), read(im)) if read(im) else read(re))
                continue
            below = max([text for rank, text in texts.items() if rank < read(re)], default="")
            above = [text for rank, text in texts.items() if rank > read(re)]
            fits = [text for text in (below + "a", below + " ") if all(text < other for other in above)]
            found[hole] = texts.setdefault(read(re), fits[0] if fits else below)
        return found

    def _is_whole(self, application: Application) -> bool:
        operands = map(self.store.resolve, application.operands)
        return application.name in ("len", "floor", "div") or (
            application.name != "/"
            and all(x in self.integers or self.store.kinds(x) == kind.INT for x in operands)
        )

    def _of_length(self, hole: Hole, length: int) -> Partial:
        kinds, length = self.store.kinds(hole), min(length, _LONGEST)
        items = kind.listed(tuple([Hole() for _ in range(length)]))
        if kinds & (kind.CONS if length else kind.EMPTY):
            return items
        return "a" * length if kinds & kind.STRING else Shape(kind.TUPLE, (items,))

    def _separate(self, hole: Hole, other: Partial) -> None:
        if hole in self.points and (type(other) in (*NUMBERS, str) or other in self.points):
            if self.store.kinds(hole) & self.store.kinds(other):
                (re, im), (other_re, other_im) = self.points[hole], self._point(other)
                self.solver.add(z3.Or(re != other_re, im != other_im))
        elif hole in self.lengths and other == "" and not self.store.kinds(hole) & kind.EMPTY:
            self.solver.add(self.lengths[hole] > 0)

    def _point(self, term: Partial) -> Pair:
        term = self.store.resolve(term)
        zero = z3.RealVal(0, self.context)
        if type(term) is str:
            return self.strings.setdefault(term, z3.FreshReal(ctx=self.context)), zero
        if type(term) is not Hole:
            return z3.RealVal(Fraction(term.real), self.context), z3.RealVal(
                Fraction(term.imag), self.context
            )
        if term not in self.points:
            kinds = self.store.kinds(term)
            re = (
                z3.ToReal(z3.FreshInt(ctx=self.context))
                if kinds == kind.INT or term in self.integers
                else z3.FreshReal(ctx=self.context)
            )
            im = z3.FreshReal(ctx=self.context) if kinds & kind.COMPLEX else zero
            if kinds & kind.REAL != kind.REAL and kinds not in (kind.INT, kind.STRING):
                whole = z3.IsInt(re) if kinds & kind.INT else z3.Not(z3.IsInt(re))
                self.solver.add(z3.Or(im != 0, whole) if kinds & kind.REAL else im != 0)
            self.points[term] = re, im
        return self.points[term]

    def _length(self, term: Partial) -> Any:
        term = self.store.resolve(term)
        if type(term) is Shape:
            return self._length(term.fields[-1]) + int(term.kind == kind.CONS)
        if type(term) is not Hole:
            return z3.IntVal(len(term.items if type(term) is Tuple else term), self.context)
        if term not in self.lengths:
            self.lengths[term] = z3.FreshInt(ctx=self.context)
            self.solver.add(
                self.lengths[term] >= int(not self.store.kinds(term) & (kind.EMPTY | kind.STRING))
            )
        return self.lengths[term]

    def _define(self, application: Application, result: Pair) -> None:
        name, operands = application.name, [self.store.resolve(one) for one in application.operands]
        if name == "len":
            value = z3.ToReal(self._length(operands[0])), 0
        elif name == "^":
            value = reduce(_product, [self._point(operands[0])] * min(operands[1], _HIGHEST_POWER))
        elif name == "abs":
            if self.store.kinds(operands[0]) & kind.COMPLEX:
                self.store.doubt = self.store.doubt or "`abs` is non-linear on complex numbers"
            value = self._modulus(*self._point(operands[0])), 0
        else:
            value = _OPERATIONS[name](*map(self._point, operands))
        equations = [z3.simplify(part == wanted) for part, wanted in zip(result, value, strict=True)]
        if is_linear(name, operands):
            self.solver.add(equations)
        else:
            self.non_linear += equations

    def _modulus(self, re: Any, im: Any) -> Any:
        """Off the real line it is not linear, so it is some function of the two parts within these bounds."""
        re, im = (z3.If(part < 0, -part, part) for part in (re, im))
        modulus = z3.Function("modulus", *[z3.RealSort(self.context)] * 3)(re, im)
        self.solver.add(modulus >= re, modulus >= im, modulus <= re + im)
        return modulus


def _product(left: Pair, right: Pair) -> Pair:
    return left[0] * right[0] - left[1] * right[1], left[0] * right[1] + left[1] * right[0]


def _quotient(left: Pair, right: Pair) -> Pair:
    re, im = _product(left, (right[0], -right[1]))
    norm = right[0] * right[0] + right[1] * right[1]
    return re / norm, im / norm


def _floor(value: Any) -> Any:
    return z3.ToReal(z3.ToInt(value))


def _least(*values: Pair) -> Pair:
    return reduce(lambda a, b: z3.If(a < b, a, b), [re for re, _ in values]), 0


def _greatest(*values: Pair) -> Pair:
    return reduce(lambda a, b: z3.If(a > b, a, b), [re for re, _ in values]), 0


_OPERATIONS: dict[str, Any] = {
    "+": lambda a, b: (a[0] + b[0], a[1] + b[1]),
    "-": lambda a, b: (a[0] - b[0], a[1] - b[1]),
    "*": _product,
    "/": _quotient,
    "negate": lambda a: (-a[0], -a[1]),
    "floor": lambda a: (_floor(a[0]), 0),
    "div": lambda a, b: (_floor(a[0] / b[0]), 0),
    "%": lambda a, b: (a[0] - b[0] * _floor(a[0] / b[0]), 0),
    "min": _least,
    "max": _greatest,
    "clamp": lambda value, low, high: _least(_greatest(value, low), high),
}
