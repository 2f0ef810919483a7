"""Kernels: bags, from which a member is drawn in proportion to its number of copies.

While each member has one copy, a bag is a plain array and a draw is one index. After that it also keeps
each member's copies, and a Fenwick tree of their sums.
"""

from rhocalc import limits
from rhocalc.interpreter.state import State
from rhocalc.interpreter.tables.records import new_record
from rhocalc.limits import SPECIES
from rhocalc.native.host import hosted, reserve
from rhocalc.native.kernel import inline, kernel
from rhocalc.native.primitives import prefetch
from rhocalc.native.random import ahead, bits, scaled
from rhocalc.native.struct import Record


class Bag(Record):
    first: int  # offset in `s.members`
    size: int
    room: int  # a power of two
    counts: int  # offset in `s.copies` of each member's copies, which the tree follows; or 0


BAG_SIZE = len(Bag.fields)
_CACHED, _ROUNDING = 8192, 255  # members
_DRAWS_IN_EVENT = 3  # usually: the wait, the reaction and one member


@inline
def new_bag(s: State) -> int:
    return new_record(s, BAG_SIZE)


@inline
def copies_at(s: State, bag: Bag, position: int) -> float:
    return float(s.copies[bag.counts + position]) if bag.counts != 0 else 1.0


@inline
def insert(s: State, bag: Bag, node: int, copies: int) -> None:
    if bag.size == bag.room or (copies != 1 and bag.counts == 0):
        _relocate(s, bag, copies != 1)
    s.members[bag.first + bag.size] = node
    if bag.counts != 0:
        _add_copies(s, bag, bag.size, float(copies))
    bag.size += 1
    s.member_count += 1


@inline
def draw_position(s: State, bag: Bag) -> int:
    if bag.counts != 0:
        return _draw_by_copies(s, bag)
    if bag.size > _CACHED:
        return _draw_from_large(s, bag)
    return scaled(bits(s.machine.random), bag.size) if bag.size > 1 else 0


@inline
def _place(bag: Bag, drawn: int) -> int:
    """A place that may lie past the end, and that stays the same while the size changes a little."""
    return scaled(drawn, (bag.size | _ROUNDING) + 1)


@kernel
def _draw_from_large(s: State, bag: Bag) -> int:
    """Waiting for memory is most of the cost here, so what the next two events may draw is loaded early."""
    random, place = s.machine.random, bag.size
    while place >= bag.size:
        place = _place(bag, bits(random))
    if s.large_bags[0] != bag.at:
        s.large_bags[0], s.large_bags[1] = bag.at, s.large_bags[0]
    sooner, later = ahead(random, _DRAWS_IN_EVENT), ahead(random, 2 * _DRAWS_IN_EVENT)
    for n in range(2):
        other = Bag(s.records, s.large_bags[n])
        prefetch(s.members, other.first + _place(other, later))
        if _place(other, sooner) < other.size:
            node = s.members[other.first + _place(other, sooner)] >> 1
            for offset in range(-8, 9, 8):  # what one body made lies side by side
                prefetch(s.heap, node + offset)
    return place


@inline
def remove_one(s: State, bag: Bag, position: int) -> None:
    if bag.counts != 0:
        remove(s, bag, position, 1.0)
    else:
        _remove_member(s, bag, position)


@kernel
def remove(s: State, bag: Bag, position: int, copies: float) -> None:
    if bag.counts != 0:
        _add_copies(s, bag, position, -copies)
        if copies_at(s, bag, position) != 0:
            return
        last = copies_at(s, bag, bag.size - 1)
        _add_copies(s, bag, bag.size - 1, -last)
        _add_copies(s, bag, position, last)
    _remove_member(s, bag, position)


@inline
def _remove_member(s: State, bag: Bag, position: int) -> None:
    bag.size -= 1
    s.members[bag.first + position] = s.members[bag.first + bag.size]
    s.members[bag.first + bag.size] = 0
    s.member_count -= 1


@kernel
def _add_copies(s: State, bag: Bag, position: int, copies: float) -> None:
    s.copies[bag.counts + position] += copies
    node = position + 1
    while node <= bag.room:
        s.copies[bag.counts + bag.room + node - 1] += copies
        node += node & -node


@kernel
def _draw_by_copies(s: State, bag: Bag) -> int:
    tree = bag.counts + bag.room - 1
    if bag.size == 1:
        return 0
    target, position, span = scaled(bits(s.machine.random), int(s.copies[tree + bag.room])), 0, bag.room >> 1
    while span != 0:
        if s.copies[tree + position + span] <= target:
            target -= int(s.copies[tree + position + span])
            position += span
        span >>= 1
    return position


@kernel
def _relocate(s: State, bag: Bag, needs_counts: bool) -> None:
    """Give a bag room for one more member, and counts if it needs them."""
    if bag.size == bag.room:
        if s.member_count >= SPECIES:
            refuse_members(s, s.member_count + 1)
        first, bag.room = s.members_size, max(2 * bag.room, 2)
        s.members_size += bag.room
        reserve(s.members, s.members_size)
        for n in range(bag.room):
            s.members[first + n] = s.members[bag.first + n] if n < bag.size else 0
        for n in range(bag.size):
            s.members[bag.first + n] = 0
        bag.first = first
    if needs_counts or bag.counts != 0:
        counts = s.copies_size
        s.copies_size += 2 * bag.room
        reserve(s.copies, s.copies_size)
        for n in range(bag.room):
            s.copies[counts + n] = s.copies[counts + bag.room + n] = (
                copies_at(s, bag, n) if n < bag.size else 0.0
            )
        for node in range(1, bag.room):
            s.copies[counts + bag.room - 1 + node + (node & -node)] += s.copies[counts + bag.room - 1 + node]
        bag.counts = counts


@hosted
def refuse_members(s: State, count: int) -> None:
    limits.within(count, SPECIES, "distinct messages and receipts")
