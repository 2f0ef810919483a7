"""Writes a graph to the heap in bulk, as the tables that `values/graphs.py` describes."""

from array import array
from collections.abc import Callable, Sequence
from decimal import Decimal
from fractions import Fraction
from itertools import pairwise

lazy import numpy as np

from rhocalc.calculus.adjacency import Adjacency
from rhocalc.calculus.collections import Map
from rhocalc.calculus.graphs import Graph
from rhocalc.calculus.terms import Term
from rhocalc.interpreter.state import State
from rhocalc.interpreter.values import heap
from rhocalc.interpreter.values.heap import LARGEST_INTEGER, NOTHING
from rhocalc.native.host import reserve

_GAP = NOTHING, 0  # Python gives the value, or says why there is none
_KEPT_FLOATS = 100_000  # distinct values of an attribute whose conversions are remembered


def fits_in_heap(graph: Graph) -> bool:
    """A graph that would crowd the term out of the heap stays in Python."""
    words = (3 + 2 * len(graph.attributes)) * len(graph.outgoing.others)
    return words <= heap.HEAP_WORDS // 4


def graph_tables(s: State, graph: Graph, encode: Callable[[Term], int], with_sources: bool) -> list[int]:
    """The items of a graph's node, from `NODES` on."""
    size, places = len(graph.nodes), range(0, 2 * len(graph.nodes), 2)
    is_numbered = graph.is_numbered
    words = list(places) if is_numbered else [encode(node) for node in graph.nodes]
    nests = tuple in map(type, graph.nodes)

    def listed(items: Sequence[int]) -> int:
        if nests:
            return heap.measure_list(s, heap.written_node(s, heap.LIST, items))
        return heap.written_node(s, heap.FLAT_LIST, items)

    def rows(adjacency: Adjacency, names: Sequence[int]) -> int:
        known, others = np.array(names, np.int64), np.frombuffer(adjacency.others, np.int32)
        reserve(s.heap, s.heap_size + len(others) + (heap.ITEMS + 1) * size)
        spans = pairwise(adjacency.starts)
        return table([listed(array("q", known.take(others[start:stop]).tobytes())) for start, stop in spans])

    def table(items: Sequence[int]) -> int:
        return heap.written_node(s, heap.TUPLE, items)

    targets = rows(graph.outgoing, words)
    return [
        listed(words),
        0 if is_numbered else encode(Map(dict(zip(graph.nodes, range(size), strict=True)))),
        targets,
        rows(graph.incoming, words) if with_sources else 0,
        targets if is_numbered else rows(graph.outgoing, places),
        table([start << 1 for start in graph.outgoing.starts]),
        encode(tuple(graph.attributes)),
        table([table(_column(values, encode)) for values in graph.attributes.values()]),
    ]


def _column(values: Sequence[Term | None], encode: Callable[[Term], int]) -> array[int]:
    column, is_floats = array("q"), isinstance(values, array)
    known: dict[Term, tuple[int, int]] = {}
    for value in values:
        if type(value) is Fraction:
            words = _fraction(*value.as_integer_ratio())
        elif value is None or value != value:
            words = _GAP
        elif value in known:
            words = known[value]
        else:
            words = _decimal(value) if is_floats and type(value) is float else (encode(value), 0)
            if not is_floats or len(known) < _KEPT_FLOATS:
                known[value] = words
        column.extend(words)
    return column


def _decimal(value: float) -> tuple[int, int]:
    """A float from Python stands for the decimal that it prints as."""
    return _fraction(*Decimal(repr(value)).as_integer_ratio())


def _fraction(numerator: int, denominator: int) -> tuple[int, int]:
    fits = abs(numerator) <= LARGEST_INTEGER >= denominator
    return (numerator << 1, denominator << 1) if fits else _GAP
