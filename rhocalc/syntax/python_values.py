"""Python values as terms, and back."""

import numbers
from collections import Counter
from collections.abc import Mapping, Sized
from decimal import Decimal
from fractions import Fraction
from typing import Any, NamedTuple

lazy import numpy as np
lazy import pandas as pd

from rhocalc.calculus.collections import Map, Set, ordered
from rhocalc.calculus.graphs import Edge, Graph
from rhocalc.calculus.terms import FALSE, TRUE, Node, Term, truth
from rhocalc.calculus.values import Tuple, items, number
from rhocalc.errors import RhoError

_ENDS = ("source", "target")


class Converted(NamedTuple):
    """A Python value that is already a term. A model keeps this, so the caller may change the original."""

    term: Term


def from_python(value: Any, name: str) -> Term:
    """A float means the decimal that it prints as, so `eta=0.1` is the same tenth as in a file."""
    if isinstance(value, Converted):
        return value.term
    if hasattr(value, "tocoo"):
        return from_sparse(value, name)
    if _is_edge_table(value):
        return from_columns(value, name)
    if isinstance(value, Mapping):
        return Map({from_python(key, name): from_python(item, name) for key, item in value.items()})
    if isinstance(value, set | frozenset):
        return Set(ordered(from_python(item, name) for item in value))
    if hasattr(value, "tolist"):  # a NumPy array or scalar
        value = value.tolist()
    if isinstance(value, bool):
        return truth(value)
    if isinstance(value, Node | str):
        return value if isinstance(value, Node) else str(value)
    if isinstance(value, numbers.Number):
        try:
            if isinstance(value, complex):
                return number(value)
            return number(Fraction(str(value) if isinstance(value, float | Decimal) else value))  # type: ignore[arg-type]
        except ValueError, OverflowError:
            raise RhoError("model", f"the param {name} must be finite, not {value}") from None
    if isinstance(value, list | range | tuple):
        members = tuple([from_python(item, name) for item in value])
        return Tuple(members) if isinstance(value, tuple) else members
    if hasattr(value, "is_directed"):
        return from_networkx(value, name)
    raise RhoError("model", f"the param {name} cannot be a {type(value).__name__}")


def from_networkx(graph: Any, name: str) -> Graph:
    """An undirected edge goes both ways."""
    node = {one: from_python(one, name) for one in graph.nodes}
    edges: dict[Edge, None] = {}
    attributes: dict[str, dict[Edge, Term]] = {}
    for source, target, data in graph.to_directed(as_view=True).edges(data=True):
        edge = node[source], node[target]
        if edge in edges:
            raise RhoError("model", f"{name} has two edges from {source!r} to {target!r}")
        edges[edge] = None
        for attribute, value in data.items():
            if isinstance(value, numbers.Number | str | list | tuple) or hasattr(value, "tolist"):
                attributes.setdefault(str(attribute), {})[edge] = from_python(value, name)
    # Names are kept in lower case, as saved states know them, unless only their case tells them apart.
    uses = Counter(map(str.casefold, attributes))
    attributes = {a if uses[a.casefold()] > 1 else a.casefold(): values for a, values in attributes.items()}
    return Graph(name, node.values(), list(edges), attributes)


def from_sparse(matrix: Any, name: str) -> Graph:
    """Each stored entry [j, i] of a square SciPy matrix is an edge from j to i, with that weight."""
    if len(matrix.shape) != 2 or matrix.shape[0] != matrix.shape[1]:
        raise RhoError("model", f"the matrix {name} must be square to be a graph, not {matrix.shape}")
    entries = matrix.tocsr(copy=True)
    entries.sum_duplicates()
    if matrix.format in ("bsr", "dia"):  # these pad their blocks and diagonals with zeros
        entries.eliminate_zeros()
    entries = entries.tocoo()
    weights = {} if entries.dtype == bool else {"weight": _attribute(entries.data, name)}
    return Graph.from_arrays(name, range(matrix.shape[0]), entries.row, entries.col, weights)


def _is_edge_table(value: Any) -> bool:
    """Whether it is a data frame, or a dict that has a column for each end of an edge."""
    if not isinstance(value, Mapping):
        return hasattr(value, "columns")
    columns = [
        name for name, column in value.items() if isinstance(column, Sized) and type(column) is not str
    ]
    return {str(name).casefold() for name in columns}.issuperset(_ENDS)


def from_columns(table: Any, name: str) -> Graph:
    """A graph from columns `source` and `target`. Any other column is an attribute of the edges."""
    columns = {str(column): table[column] for column in table}
    ends = [next((column for column in columns if column.casefold() == end), None) for end in _ENDS]
    if ends[0] is None or ends[1] is None:
        raise RhoError("model", f"the param {name} needs the columns source and target to be a graph")
    sources, targets = _column(columns.pop(ends[0])), _column(columns.pop(ends[1]))
    attributes = {column: _column(values) for column, values in columns.items()}
    for column, values in {ends[0]: sources, ends[1]: targets, **attributes}.items():
        if values.ndim != 1 or len(values) != len(sources):
            raise RhoError("model", f"the column {column} of {name} must have one value for each edge")
    both = np.concatenate([sources, targets], dtype=None if sources.dtype == targets.dtype else object)
    places, nodes = pd.factorize(both)
    if len(missing := np.flatnonzero(places < 0)):
        end, edge = divmod(int(missing[0]), len(sources))
        raise RhoError("model", f"edge {edge} of {name} has no {_ENDS[end]}")
    return Graph.from_arrays(
        name,
        [from_python(node, name) for node in nodes],
        places[: len(sources)],
        places[len(sources) :],
        {column: _attribute(values, name) for column, values in attributes.items()},
    )


def _column(values: Any) -> Any:
    """An array of the values. Unlike NumPy, pandas does not turn the numbers of a mixed list into text."""
    return pd.Series(values).to_numpy() if isinstance(values, list | tuple) else np.asarray(values)


def _attribute(values: Any, name: str) -> Any:
    """An array of real numbers as it is, and any other as terms, with None for a missing value."""
    if values.dtype.kind in "iuf":
        return values
    gaps = pd.isna(values)
    return [None if gap else from_python(value, name) for value, gap in zip(values, gaps, strict=True)]


def to_python(term: Term) -> Any:
    """The nearest plain value, for labels and JSON. A process becomes its text."""
    if type(term) is tuple or type(term) is Tuple:
        return [to_python(item) for item in items(term, "a label")]
    if type(term) is Set:
        return [to_python(member) for member in ordered(term.members)]
    if type(term) is Map:  # the keys of a JSON object can only be strings
        pairs = [[to_python(key), to_python(term.entries[key])] for key in ordered(term.entries)]
        return dict(pairs) if all(type(key) is str for key in term.entries) else pairs
    if term is TRUE or term is FALSE:
        return term is TRUE
    return float(term) if type(term) is Fraction else term if type(term) in (int, float, str) else repr(term)
