"""Kernels: the operators that share the instruction APPLY. NOTHING leaves one to Python."""

from rhocalc.interpreter.state import State
from rhocalc.interpreter.values.arithmetic import nearest
from rhocalc.interpreter.values.graphs import (
    NODES,
    SOURCES,
    TARGETS,
    edge,
    has_attribute,
    is_graph,
    neighbours,
)
from rhocalc.interpreter.values.heap import (
    LIST,
    MAP,
    NIL,
    NOTHING,
    SET,
    STRING,
    TUPLE,
    is_node,
    item,
    kind_of,
    pair,
    size_of,
    truth,
)
from rhocalc.interpreter.values.maps import (
    COUNT,
    VALUE,
    collected,
    delete,
    difference,
    find,
    is_keyed,
    keys,
    listed,
    put,
    union,
)
from rhocalc.interpreter.values.sequences import index, section
from rhocalc.native.kernel import inline, kernel

_MAP, _SET, _TO_MAP, _TO_SET, _TO_LIST, _ROUND = range(6)
_LENGTH, _NTH, _SLICE, _TAKE = range(6, 10)
_NODES, _PRE, _POST, _EDGE, _HAS_ATTRIBUTE = range(10, 15)
_GET, _GET_OR_ELSE, _PUT, _KEYS, _SIZE, _CONTAINS, ADD_KEY, DELETE_KEY, UNION, _DIFFERENCE = range(15, 25)
METHODS = {
    "map": _MAP,
    "set": _SET,
    ".toMap": _TO_MAP,
    ".toSet": _TO_SET,
    ".toList": _TO_LIST,
    "round": _ROUND,
    ".length": _LENGTH,
    ".nth": _NTH,
    ".slice": _SLICE,
    ".take": _TAKE,
    "nodes": _NODES,
    "pre": _PRE,
    "post": _POST,
    "edge": _EDGE,
    "has_attribute": _HAS_ATTRIBUTE,
    ".get": _GET,
    ".getOrElse": _GET_OR_ELSE,
    ".set": _PUT,
    ".keys": _KEYS,
    ".size": _SIZE,
    ".contains": _CONTAINS,
    ".add": ADD_KEY,
    ".delete": DELETE_KEY,
    ".union": UNION,
    ".diff": _DIFFERENCE,
    "--": _DIFFERENCE,
}


@inline
def _argument(s: State, arguments: int, position: int) -> int:
    return int(s.slots[s.arguments[arguments + 1 + position]]) if position < s.arguments[arguments] else 0


@kernel
def apply(s: State, method: int, arguments: int) -> int:
    if method <= _SET:
        return _literal(s, method == _MAP, arguments)
    x, y, z = _argument(s, arguments, 0), _argument(s, arguments, 1), _argument(s, arguments, 2)
    if method >= _GET:
        return of_keyed(s, method, x, y, z)
    if method <= _TO_SET:
        kind = MAP if method == _TO_MAP else SET
        return x if kind_of(s, x) == kind else collected(s, kind, x)
    if method == _TO_LIST:
        return listed(s, x) if is_keyed(s, x) else x if kind_of(s, x) == LIST else NOTHING
    if method < _NODES:
        return nearest(s, x) if method == _ROUND else _of_sequence(s, method, x, y, z)
    if not is_graph(s, x):
        return NOTHING
    if method == _NODES:
        return item(s, x, NODES)
    if method == _EDGE:
        return edge(s, x, y, z, _argument(s, arguments, 3))
    if method == _HAS_ATTRIBUTE:
        return has_attribute(s, x, y)
    return neighbours(s, x, y, SOURCES if method == _PRE else TARGETS)


@inline
def _literal(s: State, is_map: bool, arguments: int) -> int:
    tree = pair(s, MAP if is_map else SET, 0, 0)
    for n in range(0, s.arguments[arguments], 2 if is_map else 1):
        tree = put(s, tree, _argument(s, arguments, n), _argument(s, arguments, n + 1) if is_map else 0)
    return tree


@inline
def _of_sequence(s: State, method: int, x: int, y: int, z: int) -> int:
    kind = kind_of(s, x)
    if method == _NTH:
        return index(s, x, y) if kind == LIST or kind == TUPLE else NOTHING
    if (kind != LIST and kind != STRING) or is_node(y | z):
        return NOTHING
    if method == _LENGTH:
        return size_of(s, x) << 1
    stop = min(max(z if method == _SLICE else y, 0) >> 1, size_of(s, x))
    return section(s, kind, x, min(max(y, 0) >> 1, stop) if method == _SLICE else 0, stop)


@kernel
def of_keyed(s: State, method: int, x: int, y: int, z: int) -> int:
    if not is_keyed(s, x) or (method <= _KEYS and kind_of(s, x) != MAP):
        return NOTHING
    if method <= _GET_OR_ELSE:
        branch = find(s, x, y)
        return item(s, branch, VALUE) if branch != 0 else NIL if method == _GET else z
    if method == _PUT:
        return put(s, x, y, z)
    if method == _KEYS:
        return keys(s, x)
    if method == _SIZE:
        return item(s, x, COUNT)
    if method == _CONTAINS:
        return truth(find(s, x, y) != 0)
    if method == ADD_KEY:
        return put(s, x, y, 0) if kind_of(s, x) == SET else NOTHING
    if method == DELETE_KEY:
        return delete(s, x, y)
    if method == UNION:
        return union(s, x, y) if kind_of(s, x) == kind_of(s, y) else NOTHING
    return difference(s, x, y) if is_keyed(s, y) else NOTHING
