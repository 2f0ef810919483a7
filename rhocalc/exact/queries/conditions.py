"""Reads an expression of the model's language in which PRISM's connectives and `deadlock` may also stand.

!"full" & x=1 => deadlock      is read as      not (not full and x==1) or (deadlock)
"""

import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import NamedTuple

from attrs import evolve

from rhocalc import limits
from rhocalc.calculus.expressions import Reading
from rhocalc.calculus.terms import Term
from rhocalc.errors import Place, RhoError, Source
from rhocalc.logic.formulae import ANYTHING, Modal, Not
from rhocalc.syntax.elaboration.scope import OBSERVABLE, Access, Lazy
from rhocalc.syntax.program import Program
from rhocalc.theory.theory import Observable

CAN_FIRE = Modal("can", ANYTHING)
DEADLOCK = Reading("holds", "", (Not(CAN_FIRE),))
QUERY = "<query>"  # the name of a query's source, in errors
MAX_DEPTH = 100  # of brackets

_TOKEN = re.compile(
    r'//[^\n]*|/\*.*?\*/|"(?:\\.|[^"\\\n])*"|[0-9]+(?:\.[0-9]+)?(?:[eE][+-]?[0-9]+)?|\w[\w\']*|<=>|=>|[<>=!]=|\S',
    re.DOTALL,
)
_CLOSERS = {"(": ")", "[": "]", "{": "}"}
_WORDS = {"!": " not ", "&": " and ", "|": " or ", "=": "=="}
_BEFORE_TRUTH = ("", "!", "&", "|", "not", "and", "or")
_AFTER_TRUTH = ("", "&", "|", "and", "or")
_FUNCTIONS = {"holds", "count", "payloads", "fired", "propensity"}  # whose arguments are formulae


class Span(NamedTuple):
    """A token, or a whole bracket under the name of its opening."""

    text: str
    start: int
    end: int
    inside: list[Span]


type Piece = tuple[str, int]  # some text to be read, and the offset in the query that it stands for
# From some spans and a position: the name that stands for the operator there, and how many spans it takes.
type Operators = Callable[[list[Span], int], tuple[str, int] | None]


class _Translation(str):
    """Text in the model's language that remembers where each character stands in the query."""

    offsets: list[int]


def read_condition(program: Program, text: str) -> Term:
    with placed_in(text), limits.nesting():
        found = spans_of(text)
        if not found:
            raise query_error(text, "expected a condition", len(text))
        return read_expression(program, text, found, {})


def read_expression(
    program: Program,
    text: str,
    spans: list[Span],
    names: Mapping[str, Term],
    access: Access = OBSERVABLE,
    operators: Operators = lambda spans, position: None,
) -> Term:
    """`names` are further observables, to which `operators` may add. Call this within `placed_in`."""
    pieces = _Translator(text, operators).expression(spans, is_truth=access is OBSERVABLE)
    translation = _Translation("".join([piece for piece, _ in pieces]))
    translation.offsets = [
        at + n * text.startswith(piece, at) for piece, at in pieces for n in range(len(piece))
    ] + [spans[-1].end]
    return with_observables(program, names).read(translation, access, QUERY)


def with_observables(program: Program, names: Mapping[str, Term]) -> Program:
    """The program, in whose expressions these names and `deadlock` can be used. Its own observables win."""

    def family(name: str, value: Term) -> Lazy:
        return Lazy(name, None, lambda: [Observable(name, (), value)])

    added = {name: family(name, value) for name, value in {"deadlock": DEADLOCK, **names}.items()}
    return program._replace(scope=evolve(program.scope, observables=added | program.scope.observables))


@contextmanager
def placed_in(text: str) -> Iterator[None]:
    """Move an error from the translation of an expression to its place in the query's own text."""
    try:
        yield
    except RhoError as error:
        if error.place and isinstance(translation := error.place.source.text, _Translation):
            offset = translation.offsets[min(error.place.offset, len(translation))]
            raise RhoError(error.kind, error.message, Place(Source(QUERY, text), offset)) from None
        raise


def query_error(text: str, message: str, offset: int) -> RhoError:
    return RhoError("syntax", message, Place(Source(QUERY, text), offset))


def spans_of(text: str) -> list[Span]:
    """The tokens of a text, nested by their brackets."""
    opened = [Span("", 0, 0, [])]
    for token in _TOKEN.finditer(text):
        span = Span(token[0], token.start(), token.end(), [])
        if span.text in _CLOSERS:
            opened.append(span)
            if len(opened) > MAX_DEPTH + 1:
                message = f"a query may nest brackets {MAX_DEPTH} deep"
                raise RhoError("limit", message, Place(Source(QUERY, text), span.start))
        elif span.text in _CLOSERS.values():
            if _CLOSERS.get(opened[-1].text) != span.text:
                raise query_error(text, f"unexpected `{span.text}`", span.start)
            closed = opened.pop()._replace(end=span.end)
            opened[-1].inside.append(closed)
        elif not span.text.startswith(("//", "/*")):
            opened[-1].inside.append(span)
    if len(opened) > 1:
        raise query_error(text, f"this `{opened[-1].text}` is never closed", opened[-1].start)
    return opened[0].inside


def ends_operand(span: Span) -> bool:
    is_atom = span.text[0].isalnum() or span.text[0] in '_"([{'
    return is_atom and span.text not in ("and", "or", "not")


class _Translator:
    def __init__(self, text: str, operators: Operators) -> None:
        self.text = text
        self.operators = operators

    def expression(self, spans: list[Span], is_truth: bool) -> list[Piece]:
        """From the loosest: `? :`, `=>`, `<=>`, and then the operators that the model's language has too."""
        spans = self._named_operators(spans)
        for word in ("?", ":", "=>", "<=>"):
            at = next((n for n, span in enumerate(spans) if span.text == word), None)
            if at is None:
                continue
            sign, connects = spans[at].start, word in ("=>", "<=>")
            if connects and at in (0, len(spans) - 1):
                raise query_error(self.text, f"`{word}` needs a condition on each side", sign)
            left = self.expression(spans[:at], is_truth=word != ":")
            right = self.expression(spans[at + 1 :], is_truth=connects)
            if not connects:
                return [*left, (f" {word} ", sign), *right]
            middle = ") or (" if word == "=>" else ")) == (not ("
            opening, closing = ("not (", ")") if word == "=>" else ("(not (", "))")
            return [(opening, spans[0].start), *left, (middle, sign), *right, (closing, sign)]
        return [piece for n in range(len(spans)) for piece in self._token(spans, n, is_truth)]

    def _named_operators(self, spans: list[Span]) -> list[Span]:
        found, n = [], 0
        while n < len(spans):
            name, length = self.operators(spans, n) or (spans[n].text, 1)
            found.append(
                spans[n] if length == 1 else Span(name, spans[n].start, spans[n + length - 1].end, [])
            )
            n += length
        return found

    def _token(self, spans: list[Span], n: int, is_truth: bool) -> list[Piece]:
        span, blank = spans[n], Span("", 0, spans[n].start, [])
        before, after = spans[n - 1] if n else blank, spans[n + 1] if n + 1 < len(spans) else blank
        gap = [(" ", before.end)] * (before.end < span.start)
        is_operand = before.text in _BEFORE_TRUTH and after.text in _AFTER_TRUTH
        expects_truth = is_operand and (is_truth or len(spans) > 1)
        if span.text == "(" and before.text not in _FUNCTIONS and before.text != "@":
            arguments: list[list[Span]] = [[]]
            for one in span.inside:
                arguments.append([one]) if one.text == "," else arguments[-1].append(one)
            inner = self.expression(arguments[0], expects_truth)
            for comma, *argument in arguments[1:]:
                inner += [(",", comma.start), *self.expression(argument, is_truth=False)]
            return [*gap, ("(", span.start), *inner, (")", span.end - 1)]
        if span.text in _CLOSERS:
            return [*gap, (self.text[span.start : span.end], span.start)]
        if span.text[0] == '"' and len(span.text) > 2 and expects_truth:
            return [(f" {span.text[1:-1]} ", span.start)]
        is_send = span.text == "!" and n > 0 and ends_operand(before)
        return [*gap, (span.text if is_send else _WORDS.get(span.text, span.text), span.start)]
