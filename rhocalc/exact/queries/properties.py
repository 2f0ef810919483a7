"""Reads a file of queries, in the form of PRISM's properties files.

const double T = 2;
label "full" = count(queue) = 5;
"overflow": P=? [ F<=T "full" ]
"""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from attrs import evolve

from rhocalc.errors import Place, RhoError, Source
from rhocalc.exact.queries.conditions import (
    QUERY,
    Span,
    ends_operand,
    placed_in,
    query_error,
    read_expression,
    spans_of,
    with_observables,
)
from rhocalc.exact.queries.parsing import Query, read_query
from rhocalc.syntax.elaboration.scope import CONSTANT, Lazy
from rhocalc.syntax.parser import read_source
from rhocalc.syntax.program import Program

_TYPES = ("int", "double", "bool")


class Property(NamedTuple):
    name: str | None
    query: Query
    place: Place | None  # in a file


def read_properties(program: Program, path: Path) -> list[Property]:
    source, found = read_source(path), []
    with placed_from(Place(source, 0)):
        statements = list(_statements(source.text))
        for spans in statements:
            if _is_declaration(spans):
                program = _declared(program, source.text, spans)
    for spans in statements:
        if not _is_declaration(spans):
            name = (
                spans[0].text[1:-1] if len(spans) > 2 and spans[0].text[0] + spans[1].text == '":' else None
            )
            place = Place(source, spans[0 if name is None else 2].start)
            with placed_from(place):
                found.append(
                    Property(name, read_query(program, source.text[place.offset : spans[-1].end]), place)
                )
    if not found:
        raise RhoError("model", f"{path} has no queries")
    return found


@contextmanager
def placed_from(start: Place | None) -> Iterator[None]:
    """Move an error in a query to the file in which the query starts at this place."""
    try:
        yield
    except RhoError as error:
        if start and error.place and error.place.source.name == QUERY:
            place = Place(start.source, start.offset + error.place.offset)
            raise RhoError(error.kind, error.message, place) from None
        raise error.at(start) from None


def _statements(text: str) -> Iterator[list[Span]]:
    """A statement ends at a `;`, or at a line break that no operator stands beside."""
    spans: list[Span] = []
    for span in spans_of(text):
        starts_anew = span.text[0].isalnum() or span.text[0] in '_"(!'
        starts_anew &= span.text not in ("and", "or", "!=") and bool(spans) and ends_operand(spans[-1])
        if spans and (span.text == ";" or (starts_anew and "\n" in text[spans[-1].end : span.start])):
            yield spans
            spans = []
        if span.text != ";":
            spans.append(span)
    if spans:
        yield spans


def _is_declaration(spans: list[Span]) -> bool:
    return len(spans) > 1 and spans[0].text in ("const", "label", "formula") and ends_operand(spans[1])


def _declared(program: Program, text: str, spans: list[Span]) -> Program:
    """The program with one more constant, label or formula. A constant with no value must be a param."""
    word, *rest = spans
    is_constant = word.text == "const"
    named, *rest = rest[1:] if is_constant and rest[0].text in _TYPES and len(rest) > 1 else rest
    name, scope, place = named.text.strip('"'), program.scope, Place(Source(QUERY, text), named.start)
    if is_constant and not rest:
        if name not in program.params:
            raise RhoError("model", f"{name} has no value; give it one here, or make it a param", place)
        return program
    if len(rest) < 2 or rest[0].text != "=":
        raise query_error(text, "expected `=` and a value", named.end)
    if name in scope.globals or name in scope.observables:
        raise RhoError("model", f"{name} is declared already; choose another name", place)
    with placed_in(text):
        if not is_constant:
            return with_observables(program, {name: read_expression(program, text, rest[1:], {})})
        value = read_expression(program, text, rest[1:], {}, CONSTANT)
    return program._replace(
        scope=evolve(scope, globals=scope.globals | {name: Lazy(name, None, lambda: value)})
    )
