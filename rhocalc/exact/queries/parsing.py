"""Reading a query: PRISM's notation around the model's own expressions."""

import math
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Literal, NamedTuple

from rhocalc.calculus.expressions import BUILTINS
from rhocalc.calculus.terms import TRUE, Term, is_closed
from rhocalc.calculus.values import as_float, real, wrong
from rhocalc.errors import Kind, Place, RhoError, Source, placed
from rhocalc.exact.queries.labelling import readings
from rhocalc.syntax.elaboration.scope import CONSTANT, OBSERVABLE, Reading
from rhocalc.syntax.program import Program

Form = Literal["until", "always", "long_run", "instantaneous", "cumulative", "reward_until"]

_NAME = "<query>"
_TOKEN = re.compile(r'"(?:\\.|[^"\\\n])*"|[0-9]+(?:\.[0-9]+)?(?:[eE][+-]?[0-9]+)?|\w+|[<>=!]=|\S')
_CLOSERS = {"(": ")", "[": "]", "{": "}"}
_OPERATORS = ("+", "-", "*", "/", "^")
_FORMS = "P=? [ ... ], S=? [ ... ] or R{...}=? [ ... ]"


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


class _Span(NamedTuple):
    """A token, or a whole bracket under the name of its opening."""

    text: str
    start: int
    end: int
    inside: list[_Span]


@contextmanager
def placed_in(text: str) -> Iterator[None]:
    """Expressions are read with the rest of the query blanked out. This puts it back, for errors."""
    try:
        yield
    except RhoError as error:
        if error.place and error.place.source.name == _NAME:
            place = Place(Source(_NAME, text), error.place.offset)
            raise RhoError(error.kind, error.message, place) from None
        raise


def read_query(program: Program, text: str) -> Query:
    with placed_in(text):
        return _Reader(program, text).query()


class _Reader:
    def __init__(self, program: Program, text: str) -> None:
        self.program = program
        self.text = text

    def query(self) -> Query:
        spans, end = self._spans(), len(self.text.rstrip())
        operator = self._take(spans, ("P", "S", "R"), f"a query: {_FORMS}", end).text
        if operator == "R":
            braces = self._take(spans, ("{",), "`{` and a reward, as in R{count(a)}=? [ S ]", end)
            reward = self._part(braces.inside, braces.end - 1)._replace(is_condition=False)
        for word in "=?":
            self._take(spans, (word,), "`=?`", end)
        body = self._take(spans, ("[",), "`[`", end)
        self._finish(spans)
        inside, end = body.inside, body.end - 1
        if operator == "S":
            return Query(self.text, "long_run", (self._part(inside, end),))
        return self._path(inside, end) if operator == "P" else self._reward(reward, inside, end)

    def _reward(self, reward: Part, spans: list[_Span], end: int) -> Query:
        word = self._take(spans, ("S", "F", "I", "C"), "`I=t`, `C<=t`, `S`, or `F` and a condition", end).text
        if word == "S":
            self._finish(spans)
            return Query(self.text, "long_run", (reward,))
        if word == "F":
            return Query(self.text, "reward_until", (reward, self._part(spans, end)))
        sign = "=" if word == "I" else "<="
        self._take(spans, (sign,), f"`{sign}` and a time", end)
        form: Form = "instantaneous" if word == "I" else "cumulative"
        return Query(self.text, form, (reward,), (self._time(spans, end),))

    def _path(self, spans: list[_Span], end: int) -> Query:
        """A model may have its own F, G or U, so U is the operator only after a whole operand."""
        untils = [n for n in range(1, len(spans)) if spans[n].text == "U" and _ends_operand(spans[n - 1])]
        scope, first = self.program.scope, spans[0].text if spans else ""
        if untils and (first not in ("F", "G") or first in scope.observables or first in scope.globals):
            word, holding = "U", self._part(spans[: untils[0]], spans[untils[0]].start)
            spans = spans[untils[0] + 1 :]
        else:
            word = self._take(spans, ("F", "G"), "`F C`, `G C` or `C U D`, for conditions C and D", end).text
            holding = Part(TRUE)
        at = spans[0].start if spans else end
        start, until = self._interval(spans, end)
        if word != "G":
            return Query(self.text, "until", (holding, self._part(spans, end)), (start, until))
        if start:
            raise self._error("G runs from time 0: write G<=t, or ask for F of the opposite", at)
        return Query(self.text, "always", (self._part(spans, end),), (until,))

    def _interval(self, spans: list[_Span], end: int) -> tuple[float, float]:
        """Take a time bound from the front, if there is one."""
        sign = spans[0].text if spans else ""
        if sign == "[":
            _, start, close, inside = spans.pop(0)
            commas = [n for n, span in enumerate(inside) if span.text == ","]
            if len(commas) != 1:
                raise self._error("expected an interval, such as [1, 2]", start)
            low = self._time(inside[: commas[0]], inside[commas[0]].start)
            high = self._time(inside[commas[0] + 1 :], close - 1)
            if low > high:
                raise self._error(f"the interval [{low:g}, {high:g}] is empty", start, "model")
            return low, high
        if sign not in ("<=", "<", ">=", ">", "="):
            return 0.0, math.inf
        last = 1
        while last + 1 < len(spans) and _continues(spans[last], spans[last + 1]):
            last += 1
        time = self._time(spans[1 : last + 1], end)
        del spans[: last + 1]
        return 0.0 if sign[0] == "<" else time, math.inf if sign[0] == ">" else time

    def _time(self, spans: list[_Span], end: int) -> float:
        term = self._read(spans, end, CONSTANT, "a time")
        with placed(self._place(spans[0].start)):
            if not is_closed(term):
                raise RhoError("model", "a closed form cannot have a time bound")
            if real(term, "a time") < 0:
                raise wrong("a time", "0 or more", term)
            return as_float(term, "a time")

    def _part(self, spans: list[_Span], end: int) -> Part:
        term = self._read(spans, end, OBSERVABLE, "an expression")
        readings(term)
        return Part(term, self._place(spans[0].start))

    def _read(self, spans: list[_Span], end: int, reading: Reading, what: str) -> Term:
        if not spans:
            raise self._error(f"expected {what}", end)
        start = spans[0].start
        return self.program.read(" " * start + self.text[start : spans[-1].end], reading, _NAME)

    def _spans(self) -> list[_Span]:
        opened = [_Span("", 0, 0, [])]
        for token in _TOKEN.finditer(self.text):
            span = _Span(token[0], token.start(), token.end(), [])
            if span.text in _CLOSERS:
                opened.append(span)
                continue
            if span.text in _CLOSERS.values():
                if _CLOSERS.get(opened[-1].text) != span.text:
                    raise self._error(f"unexpected `{span.text}`", span.start)
                span = opened.pop()._replace(end=span.end)
            opened[-1].inside.append(span)
        if len(opened) > 1:
            raise self._error(f"this `{opened[-1].text}` is never closed", opened[-1].start)
        return opened[0].inside

    def _take(self, spans: list[_Span], words: tuple[str, ...], wanted: str, end: int) -> _Span:
        if not spans or spans[0].text not in words:
            raise self._error(f"expected {wanted}", spans[0].start if spans else end)
        return spans.pop(0)

    def _finish(self, spans: list[_Span]) -> None:
        if spans:
            raise self._error(f"unexpected `{spans[0].text[:40]}`", spans[0].start)

    def _place(self, offset: int) -> Place:
        return Place(Source(_NAME, self.text), offset)

    def _error(self, message: str, offset: int, kind: Kind = "syntax") -> RhoError:
        return RhoError(kind, message, self._place(offset))


def _ends_operand(span: _Span) -> bool:
    is_atom = span.text[0].isalnum() or span.text[0] in '_"([{'
    return is_atom and span.text not in ("and", "or", "not")


def _continues(span: _Span, following: _Span) -> bool:
    """Whether a time bound goes on, or the condition starts."""
    if span.text in _OPERATORS or following.text in _OPERATORS:
        return True
    return (following.text == "(" and span.text in BUILTINS) or following[:2] == ("[", span.end)
