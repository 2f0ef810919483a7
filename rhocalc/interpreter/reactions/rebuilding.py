"""Kernels: making the tables afresh from the living term, so that memory follows it.

The order of the species decides which redex a random number picks. So when to rebuild depends only on the
path so far, and a saved run goes on as it would have.
"""

from rhocalc.engine.kernels.allocation import clear_reactions
from rhocalc.engine.kernels.machine import FIRST_KEY
from rhocalc.engine.kernels.timers import TIMER_SIZE, Timer
from rhocalc.interpreter.evaluator.fallbacks import raise_fault
from rhocalc.interpreter.reactions.linear import add_linear_reaction
from rhocalc.interpreter.reactions.pricing import KEY_CODE_SIZE, price_new
from rhocalc.interpreter.reactions.products import REFUSED, deliver, flatten
from rhocalc.interpreter.reactions.species import add_members, species_of
from rhocalc.interpreter.state import State
from rhocalc.interpreter.tables.bags import Bag, copies_at
from rhocalc.interpreter.tables.changes import apply_changes
from rhocalc.interpreter.tables.entries import add_entry, new_trace
from rhocalc.interpreter.tables.lookups import new_arrival
from rhocalc.interpreter.tables.records import CHANNEL_SIZE, Species, new_cell, new_record
from rhocalc.interpreter.values.equality import fingerprint, identical
from rhocalc.interpreter.values.heap import (
    CANONICAL,
    CASE,
    ITEMS,
    LINK,
    LOOKUP,
    NAME,
    NIL,
    SCOPE,
    is_node,
    item,
    kind_of,
    pop_work,
    push,
    push_work,
    size_of,
    waiting_on,
)
from rhocalc.interpreter.values.sweeping import is_marked, mark, mark_linked, start_marking
from rhocalc.limits import KEPT_SPECIES
from rhocalc.native.host import reserve
from rhocalc.native.kernel import inline, kernel

SLACK = 2000  # species, members and reactions that a small term may gain before the dead are removed
_SAVED_SIZE = 5  # floats for each entry


@inline
def size_of_store(s: State) -> int:
    return s.species_count + s.member_count + s.reaction_count


@kernel
def events_so_far(s: State) -> int:
    total = 0.0
    for cell in range(FIRST_KEY, FIRST_KEY + len(s.keys) // KEY_CODE_SIZE):
        total += s.machine.value[cell]
    return int(total)


@kernel
def plan_rebuild(s: State, at: int) -> None:
    s.rebuild_at, s.rebuilt_size, s.rebuilt_events = at, size_of_store(s), events_so_far(s)


@kernel
def rebuild_if_worthwhile(s: State) -> None:
    size = size_of_store(s)
    if events_so_far(s) - s.rebuilt_events > 4 * (size - s.rebuilt_size) and size < KEPT_SPECIES:
        plan_rebuild(s, 2 * s.rebuild_at)  # most events met species that were known, so the dead are kept
    else:
        rebuild(s)


@kernel
def rebuild(s: State) -> None:
    m, start = s.machine, s.stack_size
    for n in range(s.species_count):
        _push_members(s, Species(s.records, s.species[n]))
    end = s.stack_size
    for n in range(m.timers):
        push(s, s.arriving[int(Timer(m.timer, TIMER_SIZE * n).arrival)])
    entries = _save_entries(s, start)
    clear_store(s)
    for n in range(m.timers):
        Timer(m.timer, TIMER_SIZE * n).arrival = float(new_arrival(s, s.stack[end + n], False))
    s.stack_size = end
    _restore_entries(s, entries)
    restore_members(s, start, 0)
    for cell in range(s.observed_cells):  # adding the members has counted them a second time
        m.value[cell] = s.saved[cell]
    price_new(s)
    s.rebuilds += 1
    plan_rebuild(s, 3 * size_of_store(s) + SLACK)


@inline
def _push_members(s: State, species: Species) -> None:
    count, bag = int(s.machine.value[species.cell]), Bag(s.records, species.bag)
    if s.has_linear != 0 and species.at == s.species[0]:
        for place in range(count):
            push(s, s.members[bag.first + place])
            push(s, 2)
    elif bag.at != 0 and count != 0:
        _push_distinct(s, bag)
    elif count != 0:
        push(s, item(s, species.sample, 1) if kind_of(s, species.sample) == LOOKUP else species.sample)
        push(s, count << 1)


@kernel
def _push_distinct(s: State, bag: Bag) -> None:
    """A bag's members, with those that are plainly the same as one."""
    table, size = s.work_size, 2 * bag.room
    s.work_size += size
    reserve(s.work, s.work_size)
    for n in range(size):
        s.work[table + n] = -1
    for position in range(bag.size):
        node = s.members[bag.first + position]
        hashed = fingerprint(s, node) >> 31
        at = hashed & size - 1
        for _ in range(8):  # members may share a fingerprint, and missing a repeat does no harm
            seen = s.work[table + at]
            if seen < 0 or (seen >> 31 == hashed and identical(s, s.stack[seen & 2**31 - 1], node)):
                break
            at, seen = at + 1 & size - 1, -1
        if seen < 0:
            s.work[table + at], seen = hashed << 31 | s.stack_size, s.stack_size
            push(s, node)
            push(s, 0)
        s.stack[(seen & 2**31 - 1) + 1] += int(copies_at(s, bag, position)) << 1
    s.work_size = table


@kernel
def restore_members(s: State, start: int, parked: int) -> None:
    """Add the parts on the stack to the term as they are. One with no copies only makes its species.

    The first few were `parked` on linear channels, and go back there.
    """
    for at in range(start, s.stack_size, 2):
        node, copies = s.stack[at], s.stack[at + 1] >> 1
        # The network keeps the parts that private names tie as one species, which is a scope.
        if kind_of(s, node) == SCOPE or at < start + 2 * parked:
            push(s, node if copies != 0 else NIL)
            push(s, copies << 1)
            if not flatten(s, s.stack_size - 2):
                raise_fault(s, 0)
            deliver(s, REFUSED)
        else:
            species = Species(s.records, species_of(s, node))
            if copies != 0:
                add_members(s, species, node, copies)
        if s.changes > s.first_change + 1000:
            apply_changes(s)
    apply_changes(s)
    s.stack_size = start


@kernel
def _save_entries(s: State, start: int) -> int:
    """Keep the observed cells, and each entry whose names are still held. Give the number of those."""
    m, kept = s.machine, 0
    reserve(s.saved, s.observed_cells + _SAVED_SIZE * s.entry_count)
    for cell in range(s.observed_cells):
        s.saved[cell] = m.value[cell]
    if s.entry_count != 0 and s.names != 0:
        start_marking(s)
        mark_linked(s, False)
        for at in range(start, s.stack_size):
            mark(s, s.stack[at])
    for n in range(s.entry_count):
        address, cell = s.entries[2 * n], s.entries[2 * n + 1]
        if s.names == 0 or _names_live(s, address):
            s.entries[2 * kept], s.entries[2 * kept + 1] = address, cell
            at = s.observed_cells + _SAVED_SIZE * kept
            s.saved[at], s.first_values[kept] = m.lattice[cell], s.first_values[n]
            for part in range(_SAVED_SIZE - 1 if m.lattice[cell] < 0 else 1):
                s.saved[at + 1 + part] = m.value[cell + part]
            kept += 1
    return kept


@inline
def _names_live(s: State, address: int) -> bool:
    base, lives = s.work_size, True
    push_work(s, address)
    while s.work_size > base and lives:
        word = pop_work(s)
        if is_node(word) and not is_marked(s, word):
            lives = kind_of(s, word) != NAME
            for n in range(size_of(s, word)):
                push_work(s, item(s, word, n))
    s.work_size = base
    return lives


@inline
def _restore_entries(s: State, count: int) -> None:
    """Give the entries new cells, and point the columns of samples at those."""
    m, moved_to = s.machine, s.change_of
    for n in range(count):
        address, old, at = s.entries[2 * n], s.entries[2 * n + 1], s.observed_cells + _SAVED_SIZE * n
        first = s.first_values[n]
        if s.saved[at] < 0:
            cell = new_trace(s, address, 1.0)
            for part in range(_SAVED_SIZE - 1):
                m.value[cell + part] = s.saved[at + 1 + part]
        else:
            cell = add_entry(s, address, new_cell(s, s.saved[at + 1]))
            m.lattice[cell] = s.saved[at]
        s.first_values[n] = first
        for part in range(s.cells - cell):
            moved_to[old + part] = cell + part
    for n in range(m.columns):
        m.column[n] = moved_to[m.column[n]] if m.column[n] >= s.kept_cells else m.column[n]


@kernel
def clear_store(s: State) -> None:
    """Forget every channel, species, reaction and arrival, and all cells but the kept ones."""
    m, at = s.machine, 0
    while at < s.heap_size:
        if s.heap[at] & CANONICAL != 0 and kind_of(s, at << 1 | 1) != CASE:
            s.heap[at + LINK] = -waiting_on(s, at << 1 | 1)
        at += ITEMS + size_of(s, at << 1 | 1)
    clear_reactions(m)
    for cell in range(s.kept_cells):
        m.first_reader[cell] = s.uses[cell] = 0
    s.records_size = s.rooted_count = s.species_count = s.reaction_count = s.entry_count = 0
    s.members_size = s.member_count = s.free_arrival = s.changes = s.first_change = 0
    s.cells, s.steps, s.operands, s.readers = s.kept_cells, 3, 1, 2
    s.copies_size = s.arrival_count = 1
    s.large_bags[0] = s.large_bags[1] = 0
    new_record(s, CHANNEL_SIZE)  # any record at offset 0 reads as zeros
    if s.has_linear != 0:
        add_linear_reaction(s)
