"""Kernels: operations on lists, tuples and strings. As in `arithmetic.py`, NOTHING leaves one to Python."""

from rhocalc.interpreter.state import State
from rhocalc.interpreter.values.arithmetic import UNORDERED, add, compare, multiply
from rhocalc.interpreter.values.heap import (
    LIST,
    NOTHING,
    STRING,
    TUPLE,
    allocate,
    copy_items,
    is_node,
    item,
    kind_of,
    measure_list,
    set_item,
    size_of,
)
from rhocalc.limits import LIST_LENGTH
from rhocalc.native.kernel import inline, kernel


@inline
def has_items(s: State, word: int) -> bool:
    return kind_of(s, word) == LIST or kind_of(s, word) == TUPLE


@inline
def length(s: State, word: int) -> int:
    return size_of(s, word) << 1 if has_items(s, word) or kind_of(s, word) == STRING else NOTHING


@kernel
def index(s: State, sequence: int, position: int) -> int:
    size = length(s, sequence)
    if is_node(size | position) or not 0 <= position < size:
        return NOTHING
    if kind_of(s, sequence) == STRING:
        return section(s, STRING, sequence, position >> 1, (position >> 1) + 1)
    return item(s, sequence, position >> 1)


@kernel
def section(s: State, kind: int, sequence: int, start: int, stop: int) -> int:
    node = allocate(s, kind, stop - start)
    copy_items(s, sequence, start, node, 0, stop - start)
    return measure_list(s, node) if kind == LIST else node


@kernel
def join(s: State, left: int, right: int) -> int:
    kind = kind_of(s, left)
    if kind != kind_of(s, right) or (kind != LIST and kind != STRING):
        return NOTHING
    first, second = size_of(s, left), size_of(s, right)
    if first + second > LIST_LENGTH:
        return NOTHING
    node = allocate(s, kind, first + second)
    copy_items(s, left, 0, node, 0, first)
    copy_items(s, right, 0, node, first, second)
    return measure_list(s, node) if kind == LIST else node


@kernel
def span(s: State, start: int, stop: int, step: int) -> int:
    """The list that `range` gives."""
    if is_node(start | stop | step) or step == 0 or -((start - stop) // step) > LIST_LENGTH:
        return NOTHING
    node = allocate(s, LIST, max(0, -((start - stop) // step)))
    for n in range(size_of(s, node)):
        set_item(s, node, n, start + n * step)
    return measure_list(s, node)


@kernel
def total(s: State, values: int, is_product: bool) -> int:
    if not has_items(s, values):
        return NOTHING
    result = 2 if is_product else 0
    for n in range(size_of(s, values)):
        word = item(s, values, n)
        if not (is_product or is_node(result | word)) and abs(result + word) < 2**62:
            result += word
        else:
            result = multiply(s, result, word) if is_product else add(s, result, word, 1)
    return result


@kernel
def extreme(s: State, values: int, sign: int) -> int:
    """The least of some numbers if the sign is -1, and the greatest if it is 1."""
    if not has_items(s, values) or size_of(s, values) == 0:
        return NOTHING
    best = item(s, values, 0)
    for n in range(size_of(s, values)):
        order = compare(s, item(s, values, n), best)
        if order == UNORDERED or kind_of(s, best) == STRING:
            return NOTHING
        if order == sign:
            best = item(s, values, n)
    return best
