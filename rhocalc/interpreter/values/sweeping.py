"""Kernels: removing dead nodes from the heap. The living ones slide down, and keep their order.

A sweep changes no path, and may happen whenever no routine is running and no kernel holds a node.
"""

from rhocalc.interpreter.state import State
from rhocalc.interpreter.values.equality import clear_interned, is_opaque, reintern
from rhocalc.interpreter.values.heap import (
    CANONICAL,
    ITEMS,
    LINK,
    NAME,
    NIL,
    is_canonical,
    is_node,
    item,
    kind_of,
    pop_work,
    push_work,
    size_of,
    waiting_on,
)
from rhocalc.native.host import reserve
from rhocalc.native.kernel import inline, kernel
from rhocalc.native.primitives import prefetch
from rhocalc.native.struct import Ints

_NURSERY = 2**15  # words that are allocated between sweeps, at least. They fit in the second-level cache
_AHEAD = 12  # roots whose nodes are loaded early
_ROOMY = 2**21  # words by which a heap may grow further between sweeps, to make them rarer


@inline
def is_marked(s: State, node: int) -> bool:
    return bool(s.forward[node >> 2] != 0)


@kernel
def mark(s: State, word: int) -> None:
    """Mark a value as alive, with all that it holds."""
    base = s.work_size
    while True:
        if is_node(word) and not is_marked(s, word):
            s.forward[word >> 2] = 1
            for n in range(size_of(s, word)):
                if is_node(item(s, word, n)):
                    push_work(s, item(s, word, n))
        if s.work_size == base:
            break
        word = pop_work(s)


@kernel
def start_marking(s: State) -> None:
    """Clear the marks, and mark the constants."""
    reserve(s.forward, (s.heap_size >> 1) + 1)
    for n in range((s.heap_size >> 1) + 1):
        s.forward[n] = 0
    for n in range(len(s.constants)):
        mark(s, s.slots[s.constants[n]])


@inline
def _moved(s: State, word: int) -> int:
    return int(s.forward[word >> 2]) if is_node(word) else word


@kernel
def _visit(s: State, roots: Ints, start: int, stop: int, step: int, moves: bool) -> None:
    for n in range(start, stop, step):
        coming = roots[min(n + _AHEAD, stop - 1)]
        prefetch(s.forward, coming >> 2)
        if moves:
            roots[n] = _moved(s, roots[n])
        else:
            prefetch(s.heap, coming >> 1)
            mark(s, roots[n])


@kernel
def _visit_roots(s: State, moves: bool) -> None:
    _visit(s, s.members, 0, s.members_size, 1, moves)
    _visit(s, s.arriving, 0, s.arrival_count, 1, moves)
    _visit(s, s.entries, 0, 2 * s.entry_count, 2, moves)
    _visit(s, s.printed, 0, s.printed_size, 1, moves)
    _visit(s, s.forced, 0, len(s.forced) * s.is_forced, 1, moves)
    _visit(s, s.evicted, 0, s.evicted_size, 1, moves)
    _visit(s, s.log, 0, s.log_size, 1, moves)
    for n in range(s.rooted_count):
        _visit(s, s.records, s.rooted[n], s.rooted[n] + 1, 1, moves)


@inline
def _is_hashed(s: State, node: int) -> bool:
    return is_canonical(s, node) and not is_opaque(kind_of(s, node)) and kind_of(s, node) != NAME


@kernel
def mark_linked(s: State, with_records: bool) -> None:
    """Mark what waits on linear channels and, if asked, each node that has a record."""
    at = 0
    while at < s.heap_size:
        if waiting_on(s, at << 1 | 1) != 0:
            mark(s, waiting_on(s, at << 1 | 1))
        elif with_records and (at <= NIL >> 1 or (s.heap[at] & CANONICAL != 0 and s.heap[at + LINK] != 0)):
            mark(s, at << 1 | 1)
        at += ITEMS + size_of(s, at << 1 | 1)


@kernel
def sweep(s: State) -> None:
    start_marking(s)
    _visit_roots(s, False)
    mark_linked(s, True)
    at = kept = hashed = 0
    base = s.work_size
    while at < s.heap_size:
        node = at << 1 | 1
        at += ITEMS + size_of(s, node)
        if is_marked(s, node):
            s.forward[node >> 2] = kept << 1 | 1
            kept += ITEMS + size_of(s, node)
            hashed += int(_is_hashed(s, node))
            push_work(s, node)
    clear_interned(s, hashed)
    _slide(s, base)
    s.work_size = base
    _visit_roots(s, True)
    _visit(s, s.objects, 0, len(s.objects), 1, True)
    for n in range(len(s.constants)):
        s.slots[s.constants[n]] = _moved(s, s.slots[s.constants[n]])
    s.heap_size = kept
    roots = s.members_size + s.rooted_count + len(s.constants)
    s.sweep_at = 2 * kept + min(2 * kept, _ROOMY) + roots // 2 + _NURSERY


@kernel
def _slide(s: State, base: int) -> None:
    """Move the nodes that are on the work stack."""
    heap = s.heap
    for position in range(base, s.work_size):
        at = s.work[position] >> 1
        node = _moved(s, s.work[position])
        header, link, to = heap[at], heap[at + LINK], node >> 1
        if header & CANONICAL == 0:
            link = _moved(s, link)
        elif link < 0:
            link = -_moved(s, -link)
        heap[to], heap[to + LINK] = header, link
        for n in range(ITEMS, ITEMS + size_of(s, node)):
            heap[to + n] = _moved(s, heap[at + n])
        if _is_hashed(s, node):
            reintern(s, node)
