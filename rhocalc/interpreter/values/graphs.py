"""Kernels: the functions on graphs. As in `arithmetic.py`, NOTHING leaves one to Python.

A graph is a FOREIGN node whose further items are tables, which `interpreter/graph_tables.py` writes once.
"""

from rhocalc.errors import RhoError
from rhocalc.interpreter.state import EDGE_HINTS, State
from rhocalc.interpreter.values.arithmetic import ratio
from rhocalc.interpreter.values.equality import look_up
from rhocalc.interpreter.values.heap import (
    CASE,
    FOREIGN,
    GRAPH,
    NIL,
    NOTHING,
    is_node,
    item,
    kind_of,
    link_of,
    push,
    set_link,
    size_of,
    truth,
)
from rhocalc.interpreter.values.maps import VALUE, find
from rhocalc.native.host import hosted, reserve
from rhocalc.native.kernel import inline, kernel

NODES = 2  # a list
POSITIONS = 3  # a map from each node to its place in that list, or 0 if the nodes are 0, 1, 2 and so on
TARGETS, SOURCES = 4, 5  # for each node, the list of its neighbours. SOURCES is 0 if no code has `pre`
TARGET_POSITIONS = 6  # for each node, the positions of its targets, which ascend
FIRST_EDGES = 7  # for each node, the number of its first edge
ATTRIBUTES = 8  # their names
COLUMNS = 9  # for each attribute, two words for each edge: a numerator and a denominator, or a value and 0

_REFUSED, _ABSENT, _FIRST_COLUMN = 1, 2, 3  # what the name of an attribute may come to


@inline
def is_graph(s: State, word: int) -> bool:
    return kind_of(s, word) == FOREIGN and item(s, word, 1) >> 1 == GRAPH


@inline
def position_of(s: State, graph: int, node: int) -> int:
    """-1 if it is not in the graph."""
    if item(s, graph, POSITIONS) == 0:
        return node >> 1 if not is_node(node) and 0 <= node >> 1 < size_of(s, item(s, graph, NODES)) else -1
    branch = find(s, item(s, graph, POSITIONS), node)
    return item(s, branch, VALUE) >> 1 if branch != 0 else -1


@inline
def neighbours(s: State, graph: int, node: int, table: int) -> int:
    position = position_of(s, graph, node)
    rows = item(s, graph, table)
    return item(s, rows, position) if position >= 0 and rows != 0 else NOTHING


@kernel
def _column(s: State, graph: int, name: int) -> int:
    """Python is asked about each name once, since it also accepts one in another letter case."""
    push(s, item(s, graph, ATTRIBUTES))
    push(s, name)
    key = look_up(s, CASE, s.stack_size - 2)
    if link_of(s, key) == 0:
        set_link(s, key, _column_in_python(s, graph, name))
    return link_of(s, key)


@hosted
def _column_in_python(s: State, graph: int, name: int) -> int:
    known = s.host.codec.decode(graph)
    try:
        wanted = known.attribute(s.host.codec.decode(name))
    except RhoError:
        return _REFUSED
    found = (n for n, values in enumerate(known.attributes.values(), _FIRST_COLUMN) if values is wanted)
    return next(found, _ABSENT)


@inline
def has_attribute(s: State, graph: int, name: int) -> int:
    column = _column(s, graph, name)
    return NOTHING if column == _REFUSED else truth(column != _ABSENT)


@kernel
def edge_number(s: State, graph: int, source: int, target: int) -> int:
    """-1 if there is no such edge. The search widens from the last place found, since loops go in order."""
    row, wanted = position_of(s, graph, source), position_of(s, graph, target) << 1
    targets = item(s, item(s, graph, TARGET_POSITIONS), row) if row >= 0 else NIL
    size, span = size_of(s, targets), 1
    if size == 0:
        return -1
    hint = row & EDGE_HINTS - 1
    reserve(s.last_edges, hint + 1)
    low = high = min(s.last_edges[hint], size - 1)
    while low > 0 and item(s, targets, low) > wanted:
        low, high, span = max(low - span, 0), low, 4 * span
    while high < size - 1 and item(s, targets, high) < wanted:
        low, high, span = high + 1, min(high + span, size - 1), 4 * span
    while low < high:
        middle = (low + high) >> 1
        low, high = (middle + 1, high) if item(s, targets, middle) < wanted else (low, middle)
    s.last_edges[hint] = low
    return (item(s, item(s, graph, FIRST_EDGES), row) >> 1) + low if item(s, targets, low) == wanted else -1


@kernel
def edge(s: State, graph: int, source: int, target: int, name: int) -> int:
    column, number = _column(s, graph, name), edge_number(s, graph, source, target)
    if column < _FIRST_COLUMN or number < 0:
        return NOTHING
    values = item(s, item(s, graph, COLUMNS), column - _FIRST_COLUMN)
    value, denominator = item(s, values, 2 * number), item(s, values, 2 * number + 1)
    return value if denominator == 0 else ratio(s, value >> 1, denominator >> 1)
