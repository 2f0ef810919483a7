"""Kernels: listing the reactions that a new species takes part in, and finding the key of each."""

from rhocalc import limits
from rhocalc.interpreter.bytecode.processes import ANY_ARITY
from rhocalc.interpreter.evaluator.fallbacks import claim_in_python
from rhocalc.interpreter.evaluator.loop import run
from rhocalc.interpreter.state import State
from rhocalc.interpreter.tables.records import (
    FAULTY,
    GROUP_SIZE,
    LISTENER_SIZE,
    REACTION_SIZE,
    Channel,
    Group,
    Link,
    Listener,
    Reaction,
    Species,
    listener_of,
    new_record,
    root,
)
from rhocalc.interpreter.values.heap import SEND, kind_of, size_of
from rhocalc.limits import REACTIONS
from rhocalc.native.host import hosted, reserve
from rhocalc.native.kernel import inline, kernel

NO_KEY = -1
_MOST_BINDS = 20  # with different patterns on one channel, whose ways to be filled are counted by subsets


@kernel
def match_message(s: State, species: Species) -> None:
    if s.leak_routine != 0 and kind_of(s, species.sample) == SEND:
        s.chosen[0], s.inputs[1], s.input_count = species.at, species.sample, 2
        _claim(s, 0, 1)
    port, link = species.channel, Link(s.records, species.detail)
    while port != 0:
        listener = Listener(s.records, Channel(s.records, port).listeners)
        while listener.at != 0:
            if _has_arity(s, listener, species):
                position = (listener.at - listener.group - GROUP_SIZE) // LISTENER_SIZE
                _fill(s, Group(s.records, listener.group), position, species.at)
            listener = Listener(s.records, listener.next)
        port, link = link.item, Link(s.records, link.next)


@kernel
def match_receipt(s: State, species: Species) -> None:
    group = Group(s.records, species.end)
    while group.size != 0:
        _fill(s, group, -1, 0)
        group = Group(s.records, group.end + LISTENER_SIZE * group.size)


@inline
def _has_arity(s: State, listener: Listener, species: Species) -> bool:
    return listener.arity == ANY_ARITY or listener.arity == size_of(s, species.sample) - 1


@kernel
def _fill(s: State, group: Group, fixed: int, newest: int) -> None:
    """Add a reaction for each way to fill a group that first uses the newest species at bind `fixed`."""
    for position in range(group.size):
        if Channel(s.records, listener_of(s, group.at, position).port).offers == 0:
            return
    reserve(s.chosen, group.size + 1)
    reserve(s.cursors, group.size + 1)
    reserve(s.inputs, group.size + 1)
    s.chosen[0], position, is_entering = group.species, 0, True
    while position >= 0:
        if position == group.size:
            _add_communication(s, group)
            position, is_entering = position - 1, False
            continue
        listener, found = listener_of(s, group.at, position), newest if is_entering else 0
        if position != fixed:
            link = Link(
                s.records, Channel(s.records, listener.port).offers if is_entering else s.cursors[position]
            )
            while link.at != 0 and (
                (link.item == newest and position < fixed)
                or not _has_arity(s, listener, Species(s.records, link.item))
            ):
                link = Link(s.records, link.next)
            found, s.cursors[position] = link.item, link.next
        s.chosen[position + 1], is_entering = found, found != 0
        position += 1 if is_entering else -1


@inline
def _add_communication(s: State, group: Group) -> None:
    for position in range(group.size + 1):
        s.inputs[position] = Species(s.records, s.chosen[position]).sample
    s.input_count = group.size + 1
    _claim(s, group.at, group.size + 1)


@kernel
def _claim(s: State, group: int, reactants: int) -> None:
    """Add the reaction of the chosen species, if a key claims it."""
    s.claims = s.claimed_indices = 0
    routine = s.communication_routine if group != 0 else s.leak_routine
    if routine != 0:
        run(s, routine)
    if s.claims == 0 and group == 0:
        return
    if s.reaction_count >= REACTIONS:
        _refuse_reactions(s)
    reaction = Reaction(s.records, new_record(s, REACTION_SIZE + reactants))
    for n in range(reactants):
        s.records[reaction.end + n] = s.chosen[n]
    reaction.group = group
    if s.claims == 0 and s.default_key != NO_KEY:
        s.claimed_key = s.default_key
    elif s.claims != 1 and claim_in_python(s, reaction.at) == 0:
        return
    reaction.key, reaction.indices = s.claimed_key, s.claimed_indices
    if reaction.indices != 0:
        root(s, reaction.at + 2)
    if reaction.key == NO_KEY:
        reaction.stage = FAULTY
    reserve(s.reactions, s.reaction_count + 1)
    s.reactions[s.reaction_count] = reaction.at
    s.reaction_count += 1


@kernel
def orders(s: State, reaction: Reaction) -> float:
    """In how many ways one set of a reaction's messages can be dealt to its binds.

    A redex is a set, so each of the reactions that deal it out has this share of its rate.
    """
    size, total = Group(s.records, reaction.group).size, 1.0
    for position in range(size):
        channel, base, is_first = _message(s, reaction, position).channel, s.work_size, True
        for other in range(size):
            if _message(s, reaction, other).channel == channel:
                is_first = is_first and other >= position
                reserve(s.work, s.work_size + 1)
                s.work[s.work_size] = other
                s.work_size += 1
        if is_first and s.work_size > base + 1:
            total *= _deals(s, reaction, base, s.work_size - base)
        s.work_size = base
    return total


@inline
def _message(s: State, reaction: Reaction, position: int) -> Species:
    return Species(s.records, s.records[reaction.end + 1 + position])


@kernel
def _accepts(s: State, reaction: Reaction, bind: int, message: int) -> bool:
    listener, species = listener_of(s, reaction.group, bind), _message(s, reaction, message)
    link = Link(s.records, species.detail)
    while link.at != 0 and link.item != listener.port:
        link = Link(s.records, link.next)
    return _has_arity(s, listener, species) and (link.at != 0 or listener.port == species.channel)


@kernel
def _deals(s: State, reaction: Reaction, base: int, size: int) -> float:
    """The permanent of which bind accepts which message, for the positions on the work stack."""
    work, factorial, all_accept = s.work, 1.0, True
    for bind in range(size):
        factorial *= bind + 1
        for message in range(size):
            all_accept = all_accept and _accepts(s, reaction, work[base + bind], work[base + message])
    if all_accept:
        return factorial
    if size > _MOST_BINDS:
        _refuse_binds(s, size)
    ways = base + size
    reserve(work, ways + (1 << size))
    work[ways] = 1
    for dealt in range(1, 1 << size):
        bind, work[ways + dealt] = -1, 0
        for message in range(size):
            bind += dealt >> message & 1
        for message in range(size):
            if dealt >> message & 1 and _accepts(s, reaction, work[base + bind], work[base + message]):
                work[ways + dealt] += work[ways + (dealt ^ 1 << message)]
    return float(work[ways + (1 << size) - 1])


@hosted
def _refuse_reactions(s: State) -> None:
    limits.within(s.reaction_count + 1, REACTIONS, "shapes of redex")


@hosted
def _refuse_binds(s: State, size: int) -> None:
    limits.within(size, _MOST_BINDS, "binds with different patterns on one channel of a join")
