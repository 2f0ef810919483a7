"""Kernels: maps and sets, as persistent trees. As in `arithmetic.py`, NOTHING leaves an operation to Python.

The tree is a treap: a search tree by key, in which each branch also has a higher priority than those below
it. A priority is a hash of the key, so the shape depends only on which keys there are, and equal maps get one
canonical twin. Keys are ordered by the words of their twins. A sweep keeps that order, but it means nothing
in the model, so whatever lists the keys has to sort them.

An update copies the branches on one path from the root. A set is a tree whose values are all 0.
"""

from rhocalc.interpreter.state import State
from rhocalc.interpreter.values.arithmetic import UNORDERED, compare
from rhocalc.interpreter.values.equality import canonical, fingerprint, mix
from rhocalc.interpreter.values.heap import (
    BRANCH,
    LIST,
    MAP,
    NOTHING,
    SET,
    TUPLE,
    allocate,
    copy_items,
    gather,
    is_node,
    item,
    kind_of,
    pair,
    pop_work,
    push,
    push_work,
    set_item,
    size_of,
)
from rhocalc.interpreter.values.sequences import has_items
from rhocalc.limits import LIST_LENGTH
from rhocalc.native.kernel import inline, kernel

ROOT, COUNT = range(2)  # the items of a MAP or a SET
LEFT, RIGHT, TWIN, KEY, VALUE, PRIORITY, _BRANCH_SIZE = range(7)  # the items of a BRANCH; 0 is no branch
_MOST_UPDATES = 100_000  # in one operation; the paths that more would copy could fill the heap


@inline
def is_keyed(s: State, word: int) -> bool:
    return kind_of(s, word) == MAP or kind_of(s, word) == SET


@inline
def rank(twin: int) -> int:
    """Nodes come after all integers, since a sweep may move a node's word past an integer's."""
    return twin + (twin & 1) * 2**62


@inline
def _side(s: State, branch: int, twin: int) -> int:
    return RIGHT if rank(twin) > rank(item(s, branch, TWIN)) else LEFT


@inline
def _is_above(s: State, one: int, other: int) -> bool:
    if item(s, one, PRIORITY) != item(s, other, PRIORITY):
        return item(s, one, PRIORITY) > item(s, other, PRIORITY)
    return rank(item(s, one, TWIN)) < rank(item(s, other, TWIN))


@kernel
def new_branch(s: State, key: int, value: int) -> int:
    twin = hashed = canonical(s, key)
    if is_node(twin):
        hashed = fingerprint(s, twin)
        for n in range(size_of(s, twin)):  # long strings and lists may differ only near their ends
            if not is_node(item(s, twin, n)):
                hashed = mix(hashed, item(s, twin, n))
    branch = allocate(s, BRANCH, _BRANCH_SIZE)
    set_item(s, branch, LEFT, 0)
    set_item(s, branch, RIGHT, 0)
    set_item(s, branch, TWIN, twin)
    set_item(s, branch, KEY, key)
    set_item(s, branch, VALUE, value)
    set_item(s, branch, PRIORITY, mix(mix(hashed, 1), 0) >> 2 << 1)
    return branch


@kernel
def _hang_copy(s: State, parent: int, side: int, branch: int) -> int:
    copy = allocate(s, BRANCH, _BRANCH_SIZE)
    copy_items(s, branch, 0, copy, 0, _BRANCH_SIZE)
    set_item(s, parent, side, copy)
    return copy


@kernel
def find(s: State, tree: int, key: int) -> int:
    """The branch that has this key, or 0."""
    twin, at = canonical(s, key), item(s, tree, ROOT)
    while at != 0 and item(s, at, TWIN) != twin:
        at = item(s, at, _side(s, at, twin))
    return at


@kernel
def put(s: State, tree: int, key: int, value: int) -> int:
    found = find(s, tree, key)
    if found != 0 and item(s, found, VALUE) == value:
        return tree
    count = item(s, tree, COUNT) + (2 if found == 0 else 0)
    if count >> 1 > LIST_LENGTH:
        return NOTHING
    target = found if found != 0 else new_branch(s, key, value)
    twin, result = item(s, target, TWIN), pair(s, kind_of(s, tree), 0, count)
    parent, side, at = result, ROOT, item(s, tree, ROOT)
    while at != 0 and _is_above(s, at, target):
        parent, side = _hang_copy(s, parent, side, at), _side(s, at, twin)
        at = item(s, at, side)
    if found != 0:
        set_item(s, _hang_copy(s, parent, side, found), VALUE, value)
        return result
    set_item(s, parent, side, target)
    lower, lower_side, upper, upper_side = target, LEFT, target, RIGHT
    while at != 0:  # split what was here into the keys below the new one and those above it
        side = _side(s, at, twin)
        if side == RIGHT:
            lower, lower_side = _hang_copy(s, lower, lower_side, at), RIGHT
        else:
            upper, upper_side = _hang_copy(s, upper, upper_side, at), LEFT
        at = item(s, at, side)
    set_item(s, lower, lower_side, 0)
    set_item(s, upper, upper_side, 0)
    return result


@kernel
def delete(s: State, tree: int, key: int) -> int:
    found = find(s, tree, key)
    if found == 0:
        return tree
    result = pair(s, kind_of(s, tree), 0, item(s, tree, COUNT) - 2)
    parent, side, at = result, ROOT, item(s, tree, ROOT)
    while at != found:
        parent, side = _hang_copy(s, parent, side, at), _side(s, at, item(s, found, TWIN))
        at = item(s, at, side)
    lower, upper = item(s, found, LEFT), item(s, found, RIGHT)
    while lower != 0 and upper != 0:
        if _is_above(s, lower, upper):
            parent, side, lower = _hang_copy(s, parent, side, lower), RIGHT, item(s, lower, RIGHT)
        else:
            parent, side, upper = _hang_copy(s, parent, side, upper), LEFT, item(s, upper, LEFT)
    set_item(s, parent, side, lower | upper)
    return result


@kernel
def push_branches(s: State, tree: int) -> int:
    """Put a tree's branches on the stack in order, and give where they start."""
    start, base, at = s.stack_size, s.work_size, item(s, tree, ROOT)
    while at != 0 or s.work_size > base:
        if at != 0:
            push_work(s, at)
            at = item(s, at, LEFT)
        else:
            at = pop_work(s)
            push(s, at)
            at = item(s, at, RIGHT)
    return start


@kernel
def link_branches(s: State, kind: int, start: int) -> int:
    """Take new branches, which are in order, off the stack, and make a tree of them in linear time."""
    top = start  # the path from the root to the greatest key overwrites the branches that have been read
    for n in range(start, s.stack_size):
        branch = s.stack[n]
        while top > start and _is_above(s, branch, s.stack[top - 1]):
            top -= 1
            set_item(s, branch, LEFT, s.stack[top])
        if top > start:
            set_item(s, s.stack[top - 1], RIGHT, branch)
        s.stack[top] = branch
        top += 1
    count, s.stack_size = s.stack_size - start, start
    return pair(s, kind, s.stack[start] if count != 0 else 0, count << 1)


@kernel
def keys(s: State, tree: int) -> int:
    start = push_branches(s, tree)
    for n in range(start, s.stack_size):
        branch = new_branch(s, item(s, s.stack[n], KEY), 0)
        s.stack[n] = branch
    return link_branches(s, SET, start)


@kernel
def union(s: State, left: int, right: int) -> int:
    """The smaller is put into the larger. For a key that both have, the right one gives the value."""
    if min(item(s, left, COUNT), item(s, right, COUNT)) >> 1 > _MOST_UPDATES:
        return NOTHING
    keeps_right = item(s, left, COUNT) < item(s, right, COUNT)
    result, start = right if keeps_right else left, push_branches(s, left if keeps_right else right)
    for n in range(start, s.stack_size):
        key = item(s, s.stack[n], KEY)
        if result != NOTHING and not (keeps_right and find(s, right, key) != 0):
            result = put(s, result, key, item(s, s.stack[n], VALUE))
    s.stack_size = start
    return result


@kernel
def difference(s: State, left: int, right: int) -> int:
    if min(item(s, left, COUNT), item(s, right, COUNT)) >> 1 > _MOST_UPDATES:
        return NOTHING
    start = push_branches(s, left if item(s, left, COUNT) < item(s, right, COUNT) else right)
    for n in range(start, s.stack_size):
        key = item(s, s.stack[n], KEY)
        if find(s, right, key) != 0:
            left = delete(s, left, key)
    s.stack_size = start
    return left


@kernel
def collected(s: State, kind: int, values: int) -> int:
    """The set of a list's items, or the map of its pairs."""
    if not has_items(s, values) or size_of(s, values) > _MOST_UPDATES:
        return NOTHING
    tree = pair(s, kind, 0, 0)
    for n in range(size_of(s, values)):
        key, value = item(s, values, n), 0
        if kind == MAP:
            if not has_items(s, key) or size_of(s, key) != 2:
                return NOTHING
            key, value = item(s, key, 0), item(s, key, 1)
        tree = put(s, tree, key, value)
    return tree


@kernel
def listed(s: State, tree: int) -> int:
    """The members or the pairs in ascending order, if the keys are all numbers or all strings."""
    start = push_branches(s, tree)
    gap = s.stack_size - start
    while gap > 1:  # Shell's sort
        gap = max(1, gap * 5 // 11)
        for n in range(start + gap, s.stack_size):
            branch, at = s.stack[n], n
            while at - gap >= start:
                order = compare(s, item(s, s.stack[at - gap], KEY), item(s, branch, KEY))
                if order == UNORDERED:
                    s.stack_size = start
                    return NOTHING
                if order < 0:
                    break
                s.stack[at] = s.stack[at - gap]
                at -= gap
            s.stack[at] = branch
    for n in range(start, s.stack_size):
        key, value = item(s, s.stack[n], KEY), item(s, s.stack[n], VALUE)
        s.stack[n] = key if kind_of(s, tree) == SET else pair(s, TUPLE, key, value)
    return gather(s, LIST, start)
