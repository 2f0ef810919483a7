"""Reads a query of continuous stochastic logic (CSL), in PRISM's notation, over the model's expressions."""

import math
from typing import Literal, NamedTuple

from rhocalc import limits
from rhocalc.calculus.expressions import FUNCTION_NAMES, Reading
from rhocalc.calculus.terms import FALSE, TRUE, Term, is_closed
from rhocalc.calculus.values import as_float, real, wrong
from rhocalc.errors import Place, RhoError, Source, placed
from rhocalc.exact.queries.conditions import (
    QUERY,
    Span,
    ends_operand,
    placed_in,
    query_error,
    read_expression,
    spans_of,
)
from rhocalc.exact.queries.labelling import readings_of_query
from rhocalc.logic.formulae import Modal
from rhocalc.syntax.elaboration.scope import CONSTANT
from rhocalc.syntax.program import Program

type Form = Literal[
    "until",
    "weak_until",
    "release",
    "always",
    "next",
    "share",
    "long_run",
    "instantaneous",
    "cumulative",
    "reward_until",
    "total",
    "truth",
]

_ARITHMETIC = ("+", "-", "*", "/", "^")
_SIGNS = ("<", "<=", ">", ">=")
_PREFIXES = ("F", "G", "X")
_INFIXES: dict[str, Form] = {"U": "until", "W": "weak_until", "R": "release"}
_FORMS = "P=? [ ... ], S=? [ ... ] or R{...}=? [ ... ]"
_NESTED_PATH = (
    "{} cannot stand inside another path operator, since CSL puts a P between any two. "
    "On a finite chain, G F C is G P>0 [ F C ], and F G C is F P>=1 [ G C ]"
)


class Part(NamedTuple):
    """An expression within a query."""

    term: Term
    place: Place | None = None
    is_condition: bool = True


class Query(NamedTuple):
    """`form` names the solver's method, which takes the parts and then the times."""

    text: str
    form: Form
    parts: tuple[Part, ...]
    times: tuple[float, ...] = ()
    bounds: tuple[Bound, ...] = ()  # those that stand directly in its parts


class Bound(NamedTuple):
    """A condition such as `P>0.9 [ F done ]`. In a part, it is the free variable `name` of a formula."""

    name: str
    query: Query
    sign: str
    limit: float
    place: Place


def read_query(program: Program, text: str) -> Query:
    with placed_in(text), limits.nesting():
        return _Reader(program, text).query()


class _Reader:
    """Reads one operator. Each that is nested in it has a reader of its own."""

    def __init__(self, program: Program, text: str) -> None:
        self.program = program
        self.text = text
        self.bounds: list[Bound] = []
        self.names: dict[str, Term] = {}

    def query(self) -> Query:
        spans, end = spans_of(self.text), len(self.text.rstrip())
        if spans and not any(_asks(spans, n) for n in range(len(spans))):
            return self._made("truth", self._part(spans, end))
        operator = self._take(spans, ("P", "S", "R"), f"a query: {_FORMS}", end).text
        braces = None
        if operator == "R":
            braces = self._take(spans, ("{",), "`{` and a reward, as in R{count(a)}=? [ S ]", end)
        for word in "=?":
            self._take(spans, (word,), "`=?`", end)
        body = self._take(spans, ("[",), "`[`", end)
        self._finish(spans)
        query = self.operator(operator, braces, body)
        return query._replace(form="long_run") if query.form == "share" else query

    def operator(self, letter: str, braces: Span | None, body: Span) -> Query:
        spans, end = list(body.inside), body.end - 1
        if braces:
            reward = self._part(braces.inside, braces.end - 1)._replace(is_condition=False)
            return self._reward(reward, spans, end)
        return self._path(spans, end) if letter == "P" else self._made("share", self._part(spans, end))

    def _made(self, form: Form, *parts: Part, times: tuple[float, ...] = ()) -> Query:
        return Query(self.text, form, parts, times, tuple(self.bounds))

    def _reward(self, reward: Part, spans: list[Span], end: int) -> Query:
        wanted = "`I=t`, `C<=t`, `C`, `S`, or `F` and a condition"
        word = self._take(spans, ("S", "F", "I", "C"), wanted, end).text
        if word == "S" or (word == "C" and not spans):
            self._finish(spans)
            return self._made("long_run" if word == "S" else "total", reward)
        if word == "F":
            return self._made("reward_until", reward, self._part(spans, end))
        sign = "=" if word == "I" else "<="
        self._take(spans, (sign,), f"`{sign}` and a time", end)
        form: Form = "instantaneous" if word == "I" else "cumulative"
        return self._made(form, reward, times=(self._time(spans, end),))

    def _path(self, spans: list[Span], end: int) -> Query:
        """A model may have its own F, G or U, so U is the operator only after a whole operand."""
        infix = next((n for n in range(len(spans)) if _is_infix(spans, n)), None)
        if infix and (spans[0].text not in _PREFIXES or self._is_declared(spans[0].text)):
            left, rest = self._part(spans[:infix], spans[infix].start), spans[infix + 1 :]
            times = self._interval(rest, end)
            return self._made(_INFIXES[spans[infix].text], left, self._part(rest, end), times=times)
        wanted = "`F C`, `G C`, `X C`, `C U D` or `C W D`, for conditions C and D"
        word = self._take(spans, _PREFIXES, wanted, end).text
        if word == "X":
            return self._made("next", self._part(spans, end))
        start, until = self._interval(spans, end)
        condition = self._part(spans, end)
        if word == "F":
            return self._made("until", Part(TRUE), condition, times=(start, until))
        if start:
            return self._made("release", Part(FALSE), condition, times=(start, until))
        return self._made("always", condition, times=(until,))

    def _nested(self, spans: list[Span], n: int) -> tuple[str, int] | None:
        """Read the bound that starts at a position, if one does, and give its name and its length."""
        letter = spans[n].text
        if _is_infix(spans, n) or (letter in _PREFIXES and not self._is_declared(letter) and spans[n + 1 :]):
            raise query_error(self.text, _NESTED_PATH.format(letter), spans[n].start)
        braces = spans[n + 1] if letter == "R" and _text_at(spans, n + 1) == "{" else None
        sign = n + 1 + bool(braces)
        if letter not in ("P", "S") and not braces:
            return None
        if _asks(spans, sign):
            message = "`=?` stands only at the top of a query; within one, give a bound, as in P>0.5 [ ... ]"
            raise query_error(self.text, message, spans[sign].start)
        body = self._body(spans, sign + 1, not braces and self._is_declared(letter))
        if _text_at(spans, sign) not in _SIGNS or body is None:
            return None
        place = self._place(spans[n].start)
        limit = self._number(spans[sign + 1 : body], spans[body].start, "a bound")
        if not (braces or 0 <= limit <= 1):
            raise wrong("a bound on a probability", "from 0 to 1", limit).at(place)
        name = f"bound'{spans[n].start}"
        query = _Reader(self.program, self.text).operator(letter, braces, spans[body])
        self.bounds.append(Bound(name, query, spans[sign].text, limit, place))
        self.names[name] = Reading("holds", "", (Modal("variable", None, name),))
        return name, body + 1 - n

    def _body(self, spans: list[Span], first: int, may_be_observable: bool) -> int | None:
        """Where the brackets stand that follow a bound's number. `S > x[1]` may compare two observables."""
        if first >= len(spans):
            return None
        last = first
        while last + 1 < len(spans) and _continues(spans[last], spans[last + 1]):
            last += 1
        if _text_at(spans, last + 1) == "[":
            return last + 1
        return last if last > first and spans[last].text == "[" and not may_be_observable else None

    def _interval(self, spans: list[Span], end: int) -> tuple[float, float]:
        """Take a time bound from the front, if there is one."""
        sign = _text_at(spans, 0)
        if sign == "[":
            _, start, close, inside = spans.pop(0)
            commas = [n for n, span in enumerate(inside) if span.text == ","]
            if len(commas) != 1:
                raise query_error(self.text, "expected an interval, such as [1, 2]", start)
            low = self._time(inside[: commas[0]], inside[commas[0]].start)
            high = self._time(inside[commas[0] + 1 :], close - 1)
            if low > high:
                raise RhoError("model", f"the interval [{low:g}, {high:g}] is empty", self._place(start))
            return low, high
        if sign not in (*_SIGNS, "="):
            return 0.0, math.inf
        last = 1
        while last + 1 < len(spans) and _continues(spans[last], spans[last + 1]):
            last += 1
        time = self._time(spans[1 : last + 1], end)
        del spans[: last + 1]
        return 0.0 if sign[0] == "<" else time, math.inf if sign[0] == ">" else time

    def _time(self, spans: list[Span], end: int) -> float:
        if (time := self._number(spans, end, "a time")) < 0:
            raise wrong("a time", "0 or more", time).at(self._place(spans[0].start))
        return time

    def _number(self, spans: list[Span], end: int, what: str) -> float:
        if not spans:
            raise query_error(self.text, f"expected {what}", end)
        term = read_expression(self.program, self.text, spans, {}, CONSTANT)
        with placed(self._place(spans[0].start)):
            if not is_closed(term):
                raise RhoError("model", "a closed form cannot have a time bound or a nested bound")
            return as_float(real(term, what), what)

    def _part(self, spans: list[Span], end: int) -> Part:
        if not spans:
            raise query_error(self.text, "expected an expression", end)
        term = read_expression(self.program, self.text, spans, self.names, operators=self._nested)
        readings_of_query(term, self.program.theory)
        return Part(term, self._place(spans[0].start))

    def _is_declared(self, name: str) -> bool:
        return name in self.program.scope.observables or name in self.program.scope.globals

    def _take(self, spans: list[Span], words: tuple[str, ...], wanted: str, end: int) -> Span:
        if _text_at(spans, 0) not in words:
            raise query_error(self.text, f"expected {wanted}", spans[0].start if spans else end)
        return spans.pop(0)

    def _finish(self, spans: list[Span]) -> None:
        if spans:
            raise query_error(self.text, f"unexpected `{spans[0].text[:40]}`", spans[0].start)

    def _place(self, offset: int) -> Place:
        return Place(Source(QUERY, self.text), offset)


def _text_at(spans: list[Span], n: int) -> str:
    return spans[n].text if n < len(spans) else ""


def _asks(spans: list[Span], n: int) -> bool:
    return (_text_at(spans, n), _text_at(spans, n + 1)) == ("=", "?")


def _is_infix(spans: list[Span], n: int) -> bool:
    return (
        n > 0 and spans[n].text in _INFIXES and ends_operand(spans[n - 1]) and _text_at(spans, n + 1) != "{"
    )


def _continues(span: Span, following: Span) -> bool:
    """Whether a number goes on, by an operator, a call or an index."""
    if span.text in _ARITHMETIC or following.text in _ARITHMETIC:
        return True
    if following.text == "(":
        return span.text in FUNCTION_NAMES
    return following[:2] == ("[", span.end) and not span.text[0].isdigit()
