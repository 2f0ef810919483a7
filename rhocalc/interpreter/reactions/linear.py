"""Kernels: private channels that hold one message and one receipt at most, as a return channel does.

Such a *linear* channel gets no record, no species and no reaction. Its name's link holds what waits there,
negated: a message, or a REDEX node for a receipt with the messages that it has so far. A complete redex goes
into one bag for the whole term, from which one reaction draws at the default key's rate.

Anything else that comes to the channel *evicts* what waits there, which then becomes an ordinary species.
"""

from rhocalc.interpreter.reactions.species import add_members, species_of
from rhocalc.interpreter.state import State
from rhocalc.interpreter.tables.bags import Bag, new_bag, refuse_members, remove_one
from rhocalc.interpreter.tables.changes import change, change_count
from rhocalc.interpreter.tables.lookups import channel_of
from rhocalc.interpreter.tables.records import (
    REACTION_SIZE,
    SPECIES_SIZE,
    Reaction,
    Species,
    new_cell,
    new_record,
)
from rhocalc.interpreter.values.heap import (
    ITEMS,
    NAME,
    NIL,
    NOTHING,
    REDEX,
    SEND,
    allocate,
    item,
    kind_of,
    link_of,
    push,
    set_item,
    set_link,
    size_of,
    waiting_on,
)
from rhocalc.limits import SPECIES
from rhocalc.native.host import reserve
from rhocalc.native.kernel import inline, kernel

# A REDEX's link is its place in the bag, or minus the number of messages that it lacks, or else this.
_EVICTED = NOTHING


@kernel
def add_linear_reaction(s: State) -> None:
    """Give empty tables their first species and reaction, which stand for all complete linear redexes."""
    bag, species = new_bag(s), Species(s.records, new_record(s, SPECIES_SIZE))
    species.cell, species.sample, species.bag = new_cell(s, 0.0), NIL, bag
    reaction = Reaction(s.records, new_record(s, REACTION_SIZE + 1))
    reaction.key, s.records[reaction.end] = s.default_key, species.at
    reserve(s.species, 1)
    reserve(s.reactions, 1)
    s.species[0], s.reactions[0], s.species_count, s.reaction_count = species.at, reaction.at, 1, 1


@inline
def complete_redexes(s: State) -> Species:
    return Species(s.records, s.species[0])


@inline
def park_message(s: State, message: int) -> bool:
    """Leave a message on its channel, if that is linear and stays so."""
    name = item(s, message, 0)
    if kind_of(s, message) != SEND or kind_of(s, name) != NAME or link_of(s, name) > 0:
        return False
    if link_of(s, name) == 0:
        set_link(s, name, -message)
        _count_parked(s, 0, 1)
        return True
    redex = -link_of(s, name)
    for bind in range(1, size_of(s, redex) if kind_of(s, redex) == REDEX else 0, 2):
        if item(s, redex, bind) == name and item(s, redex, bind + 1) >> 1 == size_of(s, message) - 1:
            set_item(s, redex, bind, message)
            _count_parked(s, 0, 1)
            _set_lack(s, redex, link_of(s, redex) + 2)
            return True
    return False


@inline
def park_receipt(s: State, closure: int, arm: int) -> bool:
    """Likewise for a receipt that is used once. Its arms are listed on the stack, from `arm` on."""
    stack, binds = s.stack, s.stack[arm + 1] >> 1
    if arm + 2 + 4 * binds != s.stack_size or stack[arm] != 0:
        return False
    for at in range(arm + 2, s.stack_size, 4):
        if not _may_listen(s, arm + 2, at):
            return False
    redex, lack = allocate(s, REDEX, 1 + 2 * binds), 0
    set_item(s, redex, 0, closure)
    for bind in range(binds):
        name, arity = stack[arm + 2 + 4 * bind], stack[arm + 3 + 4 * bind]
        set_item(s, redex, 1 + 2 * bind, -link_of(s, name) if link_of(s, name) != 0 else name)
        set_item(s, redex, 2 + 2 * bind, arity)
        lack -= 2 * int(link_of(s, name) == 0)
        set_link(s, name, -redex)
    _count_parked(s, 1, 0)
    _set_lack(s, redex, lack)
    return True


@inline
def _may_listen(s: State, first: int, at: int) -> bool:
    """Whether a bind takes any one message from a name of its own, where nothing else listens."""
    name, arity, peeks, selector = s.stack[at], s.stack[at + 1], s.stack[at + 2], s.stack[at + 3]
    if kind_of(s, name) != NAME or link_of(s, name) > 0 or peeks | selector != 0:
        return False
    for earlier in range(first, at, 4):
        if s.stack[earlier] == name:
            return False
    waiting = -link_of(s, name)
    return waiting == 0 or (kind_of(s, waiting) == SEND and size_of(s, waiting) - 1 == arity >> 1)


@inline
def _count_parked(s: State, receipts: int, messages: int) -> None:
    s.parked += receipts + messages
    if s.all_messages != 0 and messages != 0:
        change(s, s.all_messages, float(messages))
    if s.parked > SPECIES:
        refuse_members(s, s.parked)


@inline
def _set_lack(s: State, redex: int, lack: int) -> None:
    species = complete_redexes(s)
    set_link(s, redex, lack if lack != 0 else Bag(s.records, species.bag).size << 1)
    if lack == 0:
        add_members(s, species, redex, 1)


@inline
def open_redex(s: State, redex: int) -> None:
    """Make the parts of a redex the inputs, now that it has left the bag."""
    _fill_gap(s, link_of(s, redex) >> 1)
    parts = 1 + (size_of(s, redex) >> 1)
    reserve(s.inputs, parts)
    s.inputs[0] = item(s, redex, 0)
    for position in range(1, parts):
        s.inputs[position] = item(s, redex, 2 * position - 1)
        set_link(s, item(s, s.inputs[position], 0), 0)
    _count_parked(s, -1, 1 - parts)


@inline
def _fill_gap(s: State, place: int) -> None:
    """Tell the redex that has moved to a place in the bag."""
    bag = Bag(s.records, complete_redexes(s).bag)
    if place < bag.size:
        set_link(s, s.members[bag.first + place], place << 1)


@kernel
def admit_evicted(s: State) -> None:
    """Make ordinary species of the parts that have been evicted, which may evict others."""
    while s.evicted_size != 0:
        s.evicted_size -= 1
        node = s.evicted[s.evicted_size]
        if kind_of(s, node) != REDEX:
            _count_parked(s, -int(kind_of(s, node) != SEND), -int(kind_of(s, node) == SEND))
            add_members(s, Species(s.records, species_of(s, node)), node, 1)
        elif link_of(s, node) != _EVICTED:
            _take_apart(s, node)


@inline
def _take_apart(s: State, redex: int) -> None:
    if link_of(s, redex) >= 0:
        remove_one(s, Bag(s.records, complete_redexes(s).bag), link_of(s, redex) >> 1)
        _fill_gap(s, link_of(s, redex) >> 1)
        change_count(s, complete_redexes(s), -1.0)
    set_link(s, redex, _EVICTED)
    reserve(s.evicted, s.evicted_size + size_of(s, redex))
    for bind in range(1, size_of(s, redex), 2):
        name = part = item(s, redex, bind)
        if kind_of(s, part) == SEND:
            name, s.evicted[s.evicted_size] = item(s, part, 0), part
            s.evicted_size += 1
        set_link(s, name, max(link_of(s, name), 0))
    s.evicted[s.evicted_size] = item(s, redex, 0)
    s.evicted_size += 1


@kernel
def evict_all(s: State) -> None:
    at = 0
    while at < s.heap_size:
        if waiting_on(s, at << 1 | 1) != 0:
            channel_of(s, at << 1 | 1)
        at += ITEMS + size_of(s, at << 1 | 1)


@kernel
def push_parked(s: State) -> None:
    """Leave every part on a linear channel on the stack. Parking them in this order gives the same bag."""
    bag, at = Bag(s.records, complete_redexes(s).bag), 0
    for place in range(bag.size):
        _push_parts(s, s.members[bag.first + place])
    while at < s.heap_size:
        name = at << 1 | 1
        node = waiting_on(s, name)
        if node != 0 and kind_of(s, node) == SEND:
            push(s, node)
        elif node != 0 and link_of(s, node) < 0 and _first_name(s, node) == name:
            _push_parts(s, node)
        at += ITEMS + size_of(s, name)


@inline
def _first_name(s: State, redex: int) -> int:
    part = item(s, redex, 1)
    return item(s, part, 0) if kind_of(s, part) == SEND else part


@inline
def _push_parts(s: State, redex: int) -> None:
    push(s, item(s, redex, 0))
    for bind in range(1, size_of(s, redex), 2):
        if kind_of(s, item(s, redex, bind)) == SEND:
            push(s, item(s, redex, bind))
