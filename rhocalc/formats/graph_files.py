"""Graphs from files: edge lists as spreadsheets save them, and GraphML."""

import csv
import re
from collections.abc import Iterable, Iterator
from io import StringIO
from itertools import islice, product
from pathlib import Path
from typing import NamedTuple

lazy import networkx as nx

from rhocalc.calculus.graphs import Edge, Graph
from rhocalc.calculus.terms import Term, truth
from rhocalc.calculus.values import numeral
from rhocalc.errors import Kind, Place, RhoError, Source
from rhocalc.syntax.parser import read_source
from rhocalc.syntax.python_values import from_networkx
lazy from rhocalc.formats.graphml import read_graphml

HEADER_WITHIN = 50  # rows
_ENDS = ("source", "target")
# How R, pandas, spreadsheets and databases write a missing value, and then how people do.
_EXPORTED_MISSING = frozenset(["", "NA", "N/A", "#N/A", "<NA>", "NaN", "nan", "NULL", "null", "None"])
_MISSING = frozenset([*map(str.casefold, _EXPORTED_MISSING), "-", "–", "?", "."])
_INTEGER = re.compile(r"([+-]?[0-9]{1,100})(?:[.,]00?)?")
_NUMBER = re.compile(r"([+−-]?)([0-9]+[.,]?[0-9]*|[.,][0-9]+)([eE][+-]?[0-9]+)?")
_THOUSANDS = re.compile(r"[+−-]?[1-9][0-9]{0,2}[.,][0-9]{3}")


class _Row(NamedTuple):
    cells: list[str]
    place: Place

    def error(self, message: str, kind: Kind = "model") -> RhoError:
        return RhoError(kind, message, self.place)


def read_graph(path: Path, text: str) -> Graph:
    """The graph in an edge list or a GraphML file. `text` is the expression that names the file."""
    source = read_source(path)
    return (_graphml if source.text.lstrip().startswith("<") else _edge_list)(source, text)


def _nodes(names: Iterable[str]) -> dict[str, Term]:
    """Each name's node: a whole number if all of the names are, and otherwise a string."""
    found = {name: _INTEGER.fullmatch(name) for name in names}
    integers: dict[str, Term] = {name: int(match[1]) for name, match in found.items() if match}
    return integers if len(integers) == len(found) else {name: name for name in found}


def _missing_nodes(names: set[str]) -> set[str]:
    """The cells that stand for no node. Among named nodes, one such as `Na` is a name like any other."""
    doubtful = {name for name in names if name.casefold() in _MISSING}
    return doubtful if all(map(_INTEGER.fullmatch, names - doubtful)) else doubtful & _EXPORTED_MISSING


def _graphml(source: Source, text: str) -> Graph:
    graph = read_graphml(source)
    nodes = _nodes(graph.nodes)
    if len(set(nodes.values())) < len(nodes):
        raise RhoError("model", f"two nodes of {source.name} are the same number, written differently")
    found = from_networkx(nx.relabel_nodes(graph, nodes), source.name)
    found.text = text
    return found


def _edge_list(source: Source, text: str) -> Graph:
    delimiter, header, rows = _table(source)
    ends = [header.index(end) for end in _ENDS]
    names = {row.cells[column] for row in rows for column in ends}
    if missing := _missing_nodes(names):
        for row, (end, column) in product(rows, zip(_ENDS, ends, strict=True)):
            if (cell := row.cells[column]) in missing:
                why = f", since {cell} marks a missing value" if cell else ""
                raise row.error(f"this row has no {end}{why}; fill it in, or delete the row")
    nodes = _nodes(names)
    edges: dict[Edge, _Row] = {}
    for row in rows:
        edge = nodes[row.cells[ends[0]]], nodes[row.cells[ends[1]]]
        if (first := edges.setdefault(edge, row)) is not row:
            raise row.error(f"the edge from {edge[0]} to {edge[1]} is already on line {first.place.line}")
    attributes = {
        name: _attribute(edges, column, delimiter)
        for column, name in enumerate(header)
        if name and name not in _ENDS
    }
    return Graph(text, (), list(edges), attributes)


def _rows(source: Source, delimiter: str) -> Iterator[_Row]:
    """The rows that are neither empty nor comments."""
    stream = StringIO(source.text)
    start = 0
    try:
        for cells in csv.reader(stream, delimiter=delimiter, skipinitialspace=True):
            row = _Row([cell.strip() for cell in cells], Place(source, start))
            if any("\n" in cell for cell in cells) and source.text.count('"', start, stream.tell()) % 2:
                raise row.error("a quotation mark in this row is never closed")
            if any(row.cells) and not (row.cells[0].startswith("#") and not any(row.cells[1:])):
                yield row
            start = stream.tell()
    except csv.Error as error:
        raise RhoError("model", f"this row cannot be read: {error}", Place(source, start)) from None


def _table(source: Source) -> tuple[str, list[str], list[_Row]]:
    """The delimiter is the one that gives a header. Whatever is above the header is a title."""
    for delimiter in ",;\t| ":
        rows = _rows(source, delimiter)
        for row in islice(rows, HEADER_WITHIN):
            header = [cell.casefold() for cell in row.cells]
            if set(_ENDS) <= set(header):
                if twice := [name for name in header if name and header.count(name) > 1]:
                    raise row.error(f"two columns are named {twice[0]}")
                body = [_fitted(other, header) for other in rows if other.cells != row.cells]
                if not body:
                    raise row.error("this edge list has a header, but no edges")
                return delimiter, header, body
    message = "an edge list needs a header with source and target columns, as in source,target,weight"
    raise RhoError("model", message, Place(source, 0))


def _fitted(row: _Row, header: list[str]) -> _Row:
    """Only the first column may lack a name, since that is where data frames write their row numbers."""
    for column, cell in enumerate(row.cells):
        if cell and column and not (column < len(header) and header[column]):
            raise row.error(f"{cell} is in a column with no name; for a decimal, write a point, not a comma")
    row.cells.extend([""] * (len(header) - len(row.cells)))
    return row


def _attribute(edges: dict[Edge, _Row], column: int, delimiter: str) -> dict[Edge, Term]:
    """An empty cell gives its edge no value, so that a use of it is an error."""
    cells = {row.cells[column]: row for row in reversed(edges.values())}
    _check_decimal_mark({cell: row for cell, row in cells.items() if _NUMBER.fullmatch(cell)}, delimiter)
    values = {cell: _value(cell, row) for cell, row in cells.items()}
    # In a column of words, such as a sign, only the marks that programs write mean a missing value.
    marks = {cell for cell in cells if cell.casefold() in _MISSING}
    if all(type(values[cell]) is str for cell in cells):
        marks &= _EXPORTED_MISSING
    found = {edge: values[cell] for edge, row in edges.items() if (cell := row.cells[column]) not in marks}
    texts = [edge for edge, value in found.items() if type(value) is str]
    if texts and 2 * len(texts) < len(found):
        raise edges[texts[0]].error(f"{found[texts[0]]} is not a plain number, unlike most of its column")
    return found


def _check_decimal_mark(numbers: dict[str, _Row], delimiter: str) -> None:
    """Refuse a column in which a comma or a point might group thousands."""
    marked = {mark: [cell for cell in numbers if mark in cell] for mark in ".,"}
    if all(marked.values()):
        point, comma = marked["."][-1], marked[","][-1]
        raise numbers[comma].error(f"this column has both {comma} and {point}; use one decimal mark")
    doubtful = marked[","] or (marked["."] if delimiter == ";" else [])
    if doubtful and all(map(_THOUSANDS.fullmatch, doubtful)):
        cell = doubtful[-1]
        whole = re.sub("[.,]", "", cell)
        raise numbers[cell].error(f"{cell} could be a decimal or {whole}; write {cell}0 or {whole}")


def _value(cell: str, row: _Row) -> Term:
    if number := _NUMBER.fullmatch(cell):
        try:
            size = numeral(cell[number.end(1) :].replace(",", "."))
        except RhoError as error:
            raise row.error(error.message, error.kind) from None
        return size if number[1] in "+" else -size
    return truth(cell.casefold() == "true") if cell.casefold() in ("true", "false") else cell
