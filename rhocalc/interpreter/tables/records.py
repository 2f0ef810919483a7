"""Kernels: the records of the store, and room for them and for the machine's cells, steps and operands.

Records refer to each other by their offsets in `s.records`, where 0 means none. Nothing is freed singly:
`rebuilding.py` makes all the tables afresh once most of what they hold is dead.
"""

from rhocalc import limits
from rhocalc.engine.kernels.machine import END
from rhocalc.interpreter.state import State
from rhocalc.limits import OPERANDS
from rhocalc.native.host import hosted, reserve
from rhocalc.native.kernel import inline, kernel
from rhocalc.native.struct import Record

# A channel's flags.
CLASSIFIED, SPLITS, PRINTS, DROPS = 1, 2, 4, 8
# A reaction's stages. One over counted species has its effect written down once that is likely to pay.
UNFIRED, FIRED_ONCE, EVALUATED, FAULTY = range(4)


class Channel(Record):
    """A channel, or a *port*: the messages on a channel that suit one pattern."""

    offers: int  # a `Link` list of the species that have messages here
    listeners: int  # a list of `Listener`s
    plain: int  # the first species on no port. It is found without hashing
    receipt: int  # likewise, the first species of receipt whose first bind is here
    filters: int  # a `Link` list of the nodes of the patterns that receipts here have used
    feeds: int  # a `Link` list of the cells that count its messages
    occupancy: int  # the cell that counts them for a capacity or a key. The next cell holds the capacity
    flags: int


class Species(Record):
    """Messages, or receipts, that no key and no pattern tells apart. Its cell counts them.

    A *counted* species holds copies of its sample and nothing else. Any others go to its sibling, whose
    members are kept in a bag.
    """

    cell: int
    sample: int  # the node of its first member
    bag: int
    sibling: int
    channel: int  # 0 for a receipt
    detail: (
        int  # for a message, a `Link` list of its ports; for a receipt, a `Link` of a body and its products
    )


class Group(Record):
    """One arm of a species of receipt. Its binds follow it, as `Listener`s. Size 0 ends the arms."""

    species: int
    number: int  # in the template
    size: int


class Listener(Record):
    group: int
    port: int
    arity: int
    peeks: int
    next: int


class Reaction(Record):
    """The species of its receipt and of each bind's message follow it. A leak has just one species."""

    group: int  # 0 for a leak
    key: int
    indices: int  # a list, or 0 if the key has none
    stage: int
    update: int  # its `Update`, once that is known


class Update(Record):
    """The operands of an update or a loop. Its touched cells follow it; a negative one counts an event."""

    operands: int
    size: int


class Link(Record):
    item: int
    next: int


GROUP_SIZE, LISTENER_SIZE = len(Group.fields), len(Listener.fields)
CHANNEL_SIZE, SPECIES_SIZE, REACTION_SIZE = len(Channel.fields), len(Species.fields), len(Reaction.fields)


@inline
def new_record(s: State, size: int) -> int:
    """A record of zeros."""
    at = s.records_size
    s.records_size = at + size
    if s.records_size > len(s.records):
        _enlarge_records(s)
    for n in range(size):
        s.records[at + n] = 0
    return at


@kernel
def _enlarge_records(s: State) -> None:
    if s.records_size > OPERANDS:
        _refuse_size(s, s.records_size)
    reserve(s.records, s.records_size)


@inline
def linked(s: State, item: int, following: int) -> int:
    link = Link(s.records, new_record(s, 2))
    link.item, link.next = item, following
    return link.at


@inline
def root(s: State, at: int) -> None:
    """Have sweeps keep the node at this place in the records, and follow it when it moves."""
    reserve(s.rooted, s.rooted_count + 1)
    s.rooted[s.rooted_count] = at
    s.rooted_count += 1


@inline
def listener_of(s: State, group: int, position: int) -> Listener:
    return Listener(s.records, group + GROUP_SIZE + LISTENER_SIZE * position)


@inline
def reactant_count(s: State, reaction: Reaction) -> int:
    return 1 + Group(s.records, reaction.group).size if reaction.group != 0 else 1


@inline
def reactant(s: State, reaction: Reaction, position: int) -> Species:
    return Species(s.records, s.records[reaction.end + position])


@inline
def new_cell(s: State, value: float) -> int:
    m, cell = s.machine, s.cells
    if cell >= len(s.change_of):
        make_cell_room(s, cell + 1)
    m.value[cell], m.lattice[cell], m.first_reader[cell], s.uses[cell] = value, 0.0, 0, 0
    s.cells = cell + 1
    return cell


@kernel
def make_cell_room(s: State, cells: int) -> None:
    m = s.machine
    reserve(s.change_of, cells)
    reserve(s.uses, len(s.change_of))
    reserve(m.value, len(s.change_of))
    reserve(m.lattice, len(s.change_of))
    reserve(m.first_reader, len(s.change_of))


@inline
def add_step(s: State, operation: int, x: int, y: int) -> None:
    step = s.machine.step
    reserve(step, s.steps + 3)
    step[s.steps], step[s.steps + 1], step[s.steps + 2] = operation, x, y
    s.steps += 3


@inline
def end_steps(s: State, first: int) -> int:
    """Close the list of the steps that were added from an offset on, and give it."""
    if s.steps == first:
        return 0
    add_step(s, END, 0, 0)
    return first


@kernel
def new_operands(s: State, size: int) -> int:
    at = s.operands
    s.operands = at + size
    if s.operands > OPERANDS:
        _refuse_size(s, s.operands)
    reserve(s.machine.operand, s.operands)
    return at


@inline
def add_reader(s: State, cell: int, reader: int) -> None:
    m = s.machine
    reserve(m.reader, s.readers + 2)
    m.reader[s.readers], m.reader[s.readers + 1] = reader, m.first_reader[cell]
    m.first_reader[cell] = s.readers
    s.readers += 2


@inline
def touch(s: State, cell: int) -> None:
    reserve(s.touched, s.touched_size + 1)
    s.touched[s.touched_size] = cell
    s.touched_size += 1


@inline
def add_factor(s: State, operation: int, x: int, y: int) -> None:
    reserve(s.factors, s.factors_size + 3)
    at = s.factors_size
    s.factors[at], s.factors[at + 1], s.factors[at + 2] = operation, x, y
    s.factors_size += 3


@hosted
def _refuse_size(s: State, size: int) -> None:
    limits.within(size, OPERANDS, "words in the tables of species and reactions")
