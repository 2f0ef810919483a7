"""Kernels: equality up to congruence.

Nodes are built without hashing, since most are never compared. One that is used as a channel or an index, or
is compared, gets a *canonical* twin from a hash table. Two terms are congruent if their twins are one node.
"""

from rhocalc.interpreter.state import State
from rhocalc.interpreter.values.heap import (
    AFTER,
    CANONICAL,
    FOREIGN,
    NIL,
    NOTHING,
    PAR,
    RECEIPT,
    SCOPE,
    allocate,
    gather,
    is_canonical,
    is_empty_map,
    is_node,
    item,
    kind_of,
    link_of,
    pop_work,
    push,
    push_work,
    set_item,
    set_link,
    size_of,
)
from rhocalc.native.host import hosted, reserve
from rhocalc.native.kernel import inline, kernel

_NODE_BITS = 2**31 - 1  # a slot of the hash table holds a hash above these
_GLANCE = 64  # nodes that `identical` and `fingerprint` look at


@inline
def mix(hashed: int, word: int) -> int:
    hashed = (hashed ^ word) * 0x2545F4914F6CDD1D & 2**62 - 1
    return hashed ^ hashed >> 29


@inline
def is_opaque(kind: int) -> bool:
    """Whether only Python can compare such nodes. Two different templates may give congruent closures."""
    return kind == FOREIGN or kind == RECEIPT or kind == SCOPE


@inline
def canonical(s: State, word: int) -> int:
    if is_canonical(s, word):
        return word
    return link_of(s, word) if link_of(s, word) >> 1 != 0 else _canonicalise(s, word)


@kernel
def equal(s: State, left: int, right: int) -> bool:
    if left == right or (is_canonical(s, left) and is_canonical(s, right)):
        return left == right
    one, other = kind_of(s, left), kind_of(s, right)
    may_change_kind = one == SCOPE or other == SCOPE or one == PAR or other == PAR
    if not may_change_kind and (
        one != other or (FOREIGN < one <= AFTER and size_of(s, left) != size_of(s, right))
    ):
        return False
    return canonical(s, left) == canonical(s, right)


@kernel
def _canonicalise(s: State, word: int) -> int:
    """Give twins to a node's items, and then to the node."""
    base = s.work_size
    push_work(s, word)
    while s.work_size > base:
        node, waiting = s.work[s.work_size - 1], s.work_size
        if not _is_known(s, node):
            if is_opaque(kind_of(s, node)):
                _set_twin(s, node, _opaque_twin(s, node))
                continue
            for n in range(size_of(s, node)):
                if not _is_known(s, item(s, node, n)):
                    push_work(s, item(s, node, n))
            if s.work_size > waiting:
                continue
            _set_twin(s, node, _sorted_parts(s, node) if kind_of(s, node) == PAR else _twin(s, node))
        pop_work(s)
    return _known(s, word)


@inline
def _is_known(s: State, word: int) -> bool:
    return is_canonical(s, word) or link_of(s, word) != 0


@inline
def _known(s: State, word: int) -> int:
    return word if is_canonical(s, word) else 0 if link_of(s, word) == NOTHING else link_of(s, word)


@inline
def _set_twin(s: State, node: int, twin: int) -> None:
    if twin != node:
        set_link(s, node, twin if twin != 0 else NOTHING)


@inline
def _twin(s: State, node: int) -> int:
    """A node with no process among its items may become canonical itself."""
    for n in range(size_of(s, node)):
        if not is_canonical(s, item(s, node, n)):
            header, copy = s.heap[node >> 1], allocate(s, 0, size_of(s, node))
            s.heap[copy >> 1] = header
            for position in range(size_of(s, node)):
                set_item(s, copy, position, _known(s, item(s, node, position)))
            return intern(s, copy)
    return intern(s, node)


@kernel
def _sorted_parts(s: State, node: int) -> int:
    """The canonical form of a composition lists each distinct part once, in the order of their words."""
    start = s.stack_size
    for n in range(0, size_of(s, node), 2):
        part, copies = _known(s, item(s, node, n)), item(s, node, n + 1)
        if kind_of(s, part) == PAR:  # a `new` may turn out to be several parts
            for inner in range(0, size_of(s, part), 2):
                _insert_part(s, start, item(s, part, inner), item(s, part, inner + 1) * (copies >> 1))
        elif not is_empty_map(s, part):
            _insert_part(s, start, part, copies)
    if s.stack_size == start + 2 and s.stack[start + 1] == 2:
        s.stack_size = start
        return int(s.stack[start])
    return NIL if s.stack_size == start else intern(s, gather(s, PAR, start))


@kernel
def _insert_part(s: State, start: int, part: int, copies: int) -> None:
    at = s.stack_size
    while at > start and s.stack[at - 2] > part:
        at -= 2
    if at > start and s.stack[at - 2] == part:
        s.stack[at - 1] += copies
        return
    push(s, 0)
    push(s, 0)
    for n in range(s.stack_size - 1, at + 1, -1):
        s.stack[n] = s.stack[n - 2]
    s.stack[at], s.stack[at + 1] = part, copies


@hosted
def _opaque_twin(s: State, node: int) -> int:
    return canonical(s, s.host.codec.normalised(node))


@inline
def _hash(s: State, node: int) -> int:
    hashed = kind_of(s, node)
    for n in range(size_of(s, node)):
        hashed = mix(hashed, item(s, node, n))
    return mix(hashed, 0) >> 31


@inline
def same_items(s: State, one: int, other: int) -> bool:
    if kind_of(s, one) != kind_of(s, other) or size_of(s, one) != size_of(s, other):
        return False
    same = True
    for n in range(size_of(s, one)):
        same = same and item(s, one, n) == item(s, other, n)
    return same


@kernel
def intern(s: State, node: int) -> int:
    """The canonical node with these items, which must be canonical. If there is none, it is this one."""
    hashed = _hash(s, node)
    at = hashed & s.interned_mask
    while s.interned[at] != 0:
        if s.interned[at] >> 31 == hashed and same_items(s, s.interned[at] & _NODE_BITS, node):
            return int(s.interned[at]) & _NODE_BITS
        at = at + 1 & s.interned_mask
    s.heap[node >> 1] |= CANONICAL
    s.interned[at] = hashed << 31 | node
    s.interned_count += 1
    if 3 * s.interned_count > 2 * s.interned_mask:
        _widen(s)
    return node


@kernel
def look_up(s: State, kind: int, start: int) -> int:
    """Take words off the stack as the key of a table, and give the node whose link is its entry."""
    for n in range(start, s.stack_size):
        word = canonical(s, s.stack[n])
        s.stack[n] = word
    node = gather(s, kind, start)
    found = intern(s, node)
    if found != node:
        s.heap_size = node >> 1
    return found


@kernel
def _widen(s: State) -> None:
    old, size = s.interned_mask + 1, 2 * s.interned_mask + 2
    reserve(s.interned, size)
    base = s.work_size
    for at in range(size):
        if at < old and s.interned[at] != 0:
            push_work(s, s.interned[at])
        s.interned[at] = 0
    s.interned_mask = size - 1
    for n in range(base, s.work_size):
        _place(s, s.work[n])
    s.work_size = base


@inline
def _place(s: State, slot: int) -> None:
    at = slot >> 31 & s.interned_mask
    while s.interned[at] != 0:
        at = at + 1 & s.interned_mask
    s.interned[at] = slot


@kernel
def clear_interned(s: State, expected: int) -> None:
    size = 256
    while size < 2 * expected:
        size *= 2
    reserve(s.interned, size)
    for at in range(size):
        s.interned[at] = 0
    s.interned_mask, s.interned_count = size - 1, 0


@inline
def reintern(s: State, node: int) -> None:
    _place(s, _hash(s, node) << 31 | node)
    s.interned_count += 1


@kernel
def identical(s: State, one: int, other: int) -> bool:
    """Whether two terms are plainly the same. It needs no hashing or Python, but may miss a congruence."""
    base, budget, same = s.work_size, _GLANCE, True
    while same:
        if one != other:
            budget -= 1
            same = is_node(one & other) and budget > 0 and kind_of(s, one) == kind_of(s, other)
            same = same and size_of(s, one) == size_of(s, other)
            for n in range(size_of(s, one) if same else 0):
                if item(s, one, n) != item(s, other, n):
                    same = same and is_node(item(s, one, n) & item(s, other, n))
                    if not same:
                        break
                    push_work(s, item(s, one, n))
                    push_work(s, item(s, other, n))
        if s.work_size == base:
            break
        other, one = pop_work(s), pop_work(s)
    s.work_size = base
    return same


@kernel
def fingerprint(s: State, node: int) -> int:
    """A hash that identical terms share."""
    base, hashed = s.work_size, 0
    push_work(s, node)
    for _ in range(_GLANCE):
        if s.work_size == base:
            break
        node = pop_work(s)
        for n in range(min(size_of(s, node), _GLANCE)):
            if is_node(item(s, node, n)):
                push_work(s, item(s, node, n))
            else:
                hashed = mix(hashed, item(s, node, n))
    s.work_size = base
    return mix(hashed, 0)
