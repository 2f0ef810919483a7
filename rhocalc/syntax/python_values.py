"""Python values as terms, and back."""

import numbers
from decimal import Decimal
from fractions import Fraction
from typing import Any, NamedTuple

from rhocalc.calculus.graphs import Edge, Graph
from rhocalc.calculus.terms import FALSE, TRUE, Node, Term, truth
from rhocalc.calculus.values import Tuple, items, number
from rhocalc.errors import RhoError


class Converted(NamedTuple):
    """A Python value that is already a term. A model keeps this, so the caller may change the original."""

    term: Term


def from_python(value: Any, name: str) -> Term:
    """A float means the decimal that it prints as, so `eta=0.1` is the same tenth as in a file."""
    if isinstance(value, Converted):
        return value.term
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
                attributes.setdefault(str(attribute).casefold(), {})[edge] = from_python(value, name)
    return Graph(name, node.values(), list(edges), attributes)


def to_python(term: Term) -> Any:
    """The nearest plain value, for labels and JSON. A process becomes its text."""
    if type(term) is tuple or type(term) is Tuple:
        return [to_python(item) for item in items(term, "a label")]
    if term is TRUE or term is FALSE:
        return term is TRUE
    return float(term) if type(term) is Fraction else term if type(term) in (int, float, str) else repr(term)
