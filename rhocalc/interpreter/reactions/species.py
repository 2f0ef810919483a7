"""Kernels: finding the species of a message or a receipt, and making it if it is the first of its kind.

Messages are of one species if they agree in channel, arity and persistence, and the same patterns take
them. Receipts are if they listen alike. Where a key looks at values, each message is a species of its own.
"""

from rhocalc.interpreter.bytecode.instructions import Template
from rhocalc.interpreter.evaluator.fallbacks import raise_fault
from rhocalc.interpreter.evaluator.loop import run
from rhocalc.interpreter.reactions.redexes import match_message, match_receipt
from rhocalc.interpreter.state import State
from rhocalc.interpreter.tables.bags import Bag, copies_at, insert, new_bag, refuse_members, remove
from rhocalc.interpreter.tables.changes import change_count
from rhocalc.interpreter.tables.lookups import MESSAGES, PORT, RECEIPTS, SINGLE, channel_of, key_of, start_key
from rhocalc.interpreter.tables.records import (
    CHANNEL_SIZE,
    CLASSIFIED,
    GROUP_SIZE,
    LISTENER_SIZE,
    PRINTS,
    SPECIES_SIZE,
    SPLITS,
    Channel,
    Group,
    Link,
    Species,
    linked,
    listener_of,
    new_cell,
    new_record,
    root,
)
from rhocalc.interpreter.values.equality import canonical, identical, look_up
from rhocalc.interpreter.values.heap import (
    FOREIGN,
    LOOKUP,
    PERSISTENT_SEND,
    RECEIPT,
    REDEX,
    SEND,
    item,
    kind_of,
    link_of,
    push,
    set_item,
    set_link,
    size_of,
)
from rhocalc.limits import SPECIES
from rhocalc.native.host import reserve
from rhocalc.native.kernel import inline, kernel


@inline
def is_message(s: State, word: int) -> bool:
    return kind_of(s, word) == SEND or kind_of(s, word) == PERSISTENT_SEND


@inline
def template_of(s: State, closure: int) -> Template:
    return Template(s.arguments, item(s, closure, 0) >> 1)


@inline
def channel_of_message(s: State, message: int) -> Channel:
    channel = Channel(s.records, channel_of(s, item(s, message, 0)))
    if channel.flags == 0:
        _classify(s, channel, message)
    return channel


@kernel
def _classify(s: State, channel: Channel, message: int) -> None:
    """Find what counts a channel, what bounds it, and whether a key looks at its messages' values."""
    name = canonical(s, item(s, message, 0))
    set_item(s, message, 0, name)
    channel.flags = CLASSIFIED | SPLITS * s.splits_all
    if kind_of(s, name) == FOREIGN and item(s, name, 1) > 0:
        channel.flags |= PRINTS
    s.channel, s.inputs[1] = channel.at, message
    run(s, s.channel_routine)
    if channel.occupancy != 0:
        channel.feeds = linked(s, channel.occupancy, channel.feeds)


@inline
def add_members(s: State, species: Species, node: int, copies: int) -> None:
    if species.bag != 0:
        insert(s, Bag(s.records, species.bag), node, copies)
    change_count(s, species, float(copies))


@inline
def species_of(s: State, word: int) -> int:
    """The species of any part of a term. A value that is run as a process only has to be counted."""
    if is_message(s, word):
        return species_of_message(s, channel_of_message(s, word), word)
    if kind_of(s, word) == RECEIPT:
        return species_of_receipt(s, word, list_arms(s, word))
    return int(s.species[0]) if kind_of(s, word) == REDEX else _inert_species(s, word)


@inline
def _new_species(s: State, sample: int, channel: int, has_bag: bool) -> Species:
    if s.species_count >= SPECIES:
        refuse_members(s, s.species_count + 1)
    bag = new_bag(s) if has_bag else 0
    species = Species(s.records, new_record(s, SPECIES_SIZE))
    species.cell, species.sample, species.bag, species.channel = new_cell(s, 0.0), sample, bag, channel
    root(s, species.at + 1)
    reserve(s.species, s.species_count + 1)
    s.species[s.species_count] = species.at
    s.species_count += 1
    return species


@kernel
def _inert_species(s: State, word: int) -> int:
    key = key_of(s, SINGLE, word, 2)
    if link_of(s, key) == 0:
        set_link(s, key, _new_species(s, key, 0, False).at)
    return link_of(s, key)


@inline
def _among(s: State, first: Species, node: int) -> int:
    """Of a species and its sibling, the one that a node belongs to, or 0 if that has yet to be made."""
    return first.at if first.bag != 0 or identical(s, first.sample, node) else first.sibling


# ---- Messages


@inline
def species_of_message(s: State, channel: Channel, message: int) -> int:
    plain = Species(s.records, channel.plain)
    if plain.at != 0 and channel.filters == 0 and _is_alike(s, plain.sample, message):
        found = plain.at if size_of(s, message) == 1 else _among(s, plain, message)
        if found != 0:
            return found
    return _look_up_message(s, channel, message)


@inline
def _is_alike(s: State, one: int, other: int) -> bool:
    return kind_of(s, one) == kind_of(s, other) and size_of(s, one) == size_of(s, other)


@kernel
def _look_up_message(s: State, channel: Channel, message: int) -> int:
    name = canonical(s, item(s, message, 0))
    set_item(s, message, 0, name)
    if channel.flags & SPLITS != 0 and size_of(s, message) > 1:
        key = key_of(s, SINGLE, message, 0)
        if link_of(s, key) == 0:
            start = _push_ports(s, channel, message)
            set_link(s, key, _new_message_species(s, channel, message, start, False))
        return link_of(s, key)
    start = _push_ports(s, channel, message)
    key = _signature(s, channel, message, start)
    first = Species(s.records, link_of(s, key) if key != 0 else channel.plain)
    if first.at == 0:
        return _register(s, channel, key, _new_message_species(s, channel, message, start, False))
    if _among(s, first, message) == 0:
        first.sibling = _new_message_species(s, channel, message, start, True)
    s.stack_size = start
    return _among(s, first, message)


@kernel
def _push_ports(s: State, channel: Channel, message: int) -> int:
    """Leave on the stack the ports that a message belongs to, and give where they start."""
    start, link = s.stack_size, Link(s.records, channel.filters)
    while link.at != 0:
        port = _port_for(s, channel, link.item, message)
        if port != 0:
            push(s, port << 1)
        link = Link(s.records, link.next)
    return start


@kernel
def _signature(s: State, channel: Channel, message: int, start: int) -> int:
    """The key under which a message's species is found, or 0 if it is the channel's `plain` one."""
    end = s.stack_size
    if end == start and (
        channel.plain == 0 or _is_alike(s, Species(s.records, channel.plain).sample, message)
    ):
        return 0
    start_key(s, MESSAGES)
    push(s, channel.at << 1)
    push(s, (2 * size_of(s, message) + kind_of(s, message) - SEND) << 1)
    for n in range(start, end):
        push(s, s.stack[n])
    return look_up(s, LOOKUP, end)


@inline
def _register(s: State, channel: Channel, key: int, species: int) -> int:
    if key != 0:
        set_link(s, key, species)
    else:
        channel.plain = species
    return species


@kernel
def _new_message_species(s: State, channel: Channel, message: int, ports: int, has_bag: bool) -> int:
    species = _new_species(s, message, channel.at, has_bag)
    channel.offers = linked(s, species.at, channel.offers)
    for n in range(ports, s.stack_size):
        _offer_on(s, species, s.stack[n] >> 1)
    s.stack_size = ports
    match_message(s, species)
    return species.at


@inline
def _offer_on(s: State, species: Species, port: int) -> None:
    species.detail = linked(s, port, species.detail)
    Channel(s.records, port).offers = linked(s, species.at, Channel(s.records, port).offers)


# ---- Patterns


@kernel
def _port_for(s: State, channel: Channel, test: int, message: int) -> int:
    """The port on which a message suits a shape of pattern, or 0 if it does not have that shape."""
    start = start_key(s, PORT)
    push(s, channel.at << 1)
    s.inputs[0], s.inputs[1] = test, message
    if not run(s, item(s, test, 0) >> 1):
        raise_fault(s, 0)
    if s.stack_size == start + 2:
        s.stack_size = start
        return 0
    return _port(s, start)


@inline
def _port(s: State, start: int) -> int:
    key = look_up(s, LOOKUP, start)
    if link_of(s, key) == 0:
        set_link(s, key, new_record(s, CHANNEL_SIZE))
    return link_of(s, key)


@kernel
def _selected_port(s: State, channel: Channel, selector: int) -> int:
    """The port that a bind listens on. Its selector is a test, and then the values that it compares with."""
    test, link = canonical(s, item(s, selector, 0)), Link(s.records, channel.filters)
    while link.at != 0 and link.item != test:
        link = Link(s.records, link.next)
    if link.at == 0:
        _add_filter(s, channel, test)
    start = start_key(s, PORT)
    push(s, channel.at << 1)
    for n in range(size_of(s, selector)):
        push(s, item(s, selector, n))
    return _port(s, start)


@kernel
def _add_filter(s: State, channel: Channel, test: int) -> None:
    """Tell apart the messages on a channel by one more shape of pattern."""
    offers, is_split = channel.offers, channel.flags & SPLITS != 0
    moved = s.stack_size
    link = Link(s.records, offers)
    while link.at != 0:
        species = Species(s.records, link.item)
        if species.bag != 0:
            _take_out_suited(s, channel, species, test)
        elif _port_for(s, channel, test, species.sample) != 0:
            if not (is_split and size_of(s, species.sample) > 1):
                _register(s, channel, _signature_of(s, channel, species), species.sibling)
            push(s, species.at << 1)
            push(s, 0)
        link = Link(s.records, link.next)
    channel.filters = linked(s, test, channel.filters)
    root(s, channel.filters)
    for at in range(moved, s.stack_size, 2):
        if s.stack[at + 1] == 0:  # effects may refer to a counted species, so it stays and joins the port
            species = Species(s.records, s.stack[at] >> 1)
            _offer_on(s, species, _port_for(s, channel, test, species.sample))
            if not (is_split and size_of(s, species.sample) > 1):
                species.sibling = 0
                _register(s, channel, _signature_of(s, channel, species), species.at)
    for at in range(moved, s.stack_size, 2):
        if s.stack[at + 1] != 0:
            node = s.stack[at]
            add_members(s, Species(s.records, _look_up_message(s, channel, node)), node, s.stack[at + 1] >> 1)
    s.stack_size = moved


@kernel
def _signature_of(s: State, channel: Channel, species: Species) -> int:
    start = _push_ports(s, channel, species.sample)
    key = _signature(s, channel, species.sample, start)
    s.stack_size = start
    return key


@inline
def _take_out_suited(s: State, channel: Channel, species: Species, test: int) -> None:
    bag = Bag(s.records, species.bag)
    for position in range(bag.size - 1, -1, -1):
        node, copies = s.members[bag.first + position], copies_at(s, bag, position)
        if _port_for(s, channel, test, node) != 0:
            remove(s, bag, position, copies)
            change_count(s, species, -copies)
            push(s, node)
            push(s, int(copies) << 1)


# ---- Receipts


@inline
def list_arms(s: State, closure: int) -> int:
    """Leave on the stack the key that a receipt's species is known by. Its arms start two words in."""
    start = start_key(s, RECEIPTS)
    push(s, template_of(s, closure).kind << 1)
    s.inputs[0] = closure
    if not run(s, template_of(s, closure).routine):
        raise_fault(s, 0)
    return start


@kernel
def species_of_receipt(s: State, closure: int, start: int) -> int:
    """Take what `list_arms` left on the stack."""
    first_port = _resolve_ports(s, start + 2)
    owner = Channel(s.records, first_port)
    first, key = Species(s.records, owner.receipt if first_port != 0 and s.splits_all == 0 else 0), 0
    if s.splits_all != 0 or first_port == 0 or (first.at != 0 and not _listens_so(s, first, start + 1)):
        end = s.stack_size
        for n in range(start, end):
            push(s, s.stack[n])
        for n in range(size_of(s, closure) if s.splits_all != 0 else 0):
            push(s, item(s, closure, n))
        key = look_up(s, LOOKUP, end)
        first = Species(s.records, link_of(s, key))
    if first.at == 0:
        found = _new_receipt_species(s, closure, start + 2, False)
        if key != 0:
            set_link(s, key, found)
        else:
            owner.receipt = found
    else:
        found = first.at if s.splits_all != 0 else _among(s, first, closure)
        if found == 0:
            found = first.sibling = _new_receipt_species(s, closure, start + 2, True)
    s.stack_size = start
    return found


@inline
def _resolve_ports(s: State, at: int) -> int:
    """Put each bind's port in place of its channel and its selector, and give the first."""
    end, first_port = s.stack_size, 0
    while at < end:
        for bind in range(at + 2, at + 2 + 2 * s.stack[at + 1], 4):
            port = channel_of(s, s.stack[bind])
            if s.stack[bind + 3] != 0:
                port = _selected_port(s, Channel(s.records, port), s.stack[bind + 3])
            s.stack[bind], s.stack[bind + 3] = port << 1, 0
            first_port = first_port or port
        at += 2 + 2 * s.stack[at + 1]
    return first_port


@inline
def _listens_so(s: State, species: Species, at: int) -> bool:
    stack, group = s.stack, Group(s.records, species.end)
    same = template_of(s, species.sample).kind << 1 == stack[at]
    at += 1
    while same and at < s.stack_size:
        same = group.size << 1 == stack[at + 1] and group.number << 1 == stack[at]
        for position in range(group.size if same else 0):
            listener, bind = listener_of(s, group.at, position), at + 2 + 4 * position
            same = same and listener.port << 1 == stack[bind] and listener.arity << 1 == stack[bind + 1]
            same = same and listener.peeks << 1 == stack[bind + 2]
        at += 2 + 4 * group.size
        group = Group(s.records, group.end + LISTENER_SIZE * group.size)
    return same and group.size == 0


@kernel
def _new_receipt_species(s: State, closure: int, at: int, has_bag: bool) -> int:
    species, stack, end = _new_species(s, closure, 0, has_bag), s.stack, s.stack_size
    while at < end:
        group = Group(s.records, new_record(s, GROUP_SIZE + LISTENER_SIZE * (stack[at + 1] >> 1)))
        group.species, group.number, group.size = species.at, stack[at] >> 1, stack[at + 1] >> 1
        for position in range(group.size):
            listener, bind = listener_of(s, group.at, position), at + 2 + 4 * position
            port = Channel(s.records, stack[bind] >> 1)
            listener.group, listener.port, listener.next = group.at, port.at, port.listeners
            listener.arity, listener.peeks = stack[bind + 1] >> 1, stack[bind + 2] >> 1
            port.listeners = listener.at
        at += 2 + 4 * group.size
    new_record(s, GROUP_SIZE)
    match_receipt(s, species)
    return species.at
