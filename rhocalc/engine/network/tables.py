"""A network's tables: what each cell and reaction of the machine stands for."""

import copy
import math
from array import array
from collections.abc import Iterator, Mapping, Sequence
from fractions import Fraction
from functools import cached_property, reduce
from itertools import chain
from operator import or_
from typing import Any, Self

from rhocalc import limits
from rhocalc.calculus.expressions import Reading
from rhocalc.calculus.printing import indexed
from rhocalc.calculus.processes import New, Occurrences, written
from rhocalc.calculus.terms import Compound, Name, Node, Private, Term, evaluate, free_in, subterms
from rhocalc.calculus.values import as_float, number, wrong
from rhocalc.engine.codegen.routine import Routine
from rhocalc.engine.kernels.drawn_weights import initial_value
from rhocalc.engine.kernels.machine import (
    ARRIVED,
    AT_MOST,
    END,
    FIRST_KEY,
    FIRST_SCALE,
    INSTANT,
    MOVES,
    ONE,
    STATE_ARRAYS,
    UNRESOLVED,
    Machine,
)
from rhocalc.engine.kernels.traces import new_trace
from rhocalc.engine.network.reactions import Reactions
from rhocalc.errors import RhoError
from rhocalc.logic.formulae import Formula
from rhocalc.logic.index import ChannelIndex
from rhocalc.theory.keys import Key
from rhocalc.theory.lattice import denominator_of
from rhocalc.theory.rates import moves
from rhocalc.theory.theory import Intervention, Theory

type Step = tuple[int, int, int]
type Address = tuple[Any, ...]  # a table's name, then the indices of one entry
# (item..., earlier chain), which grows at no cost and which copies can share. A lone cell may stand bare.
type Chain = tuple[Any, ...] | int | None
type Feeds = tuple[tuple[int, int], ...]  # (the cell of a sum, what one instance of a species adds to it)

LARGEST_LATTICE = 2**48


def new_machine(theory: Theory) -> Machine:
    m = Machine(step=array("i", [END, 0, 0]), operand=array("i", [0]), reader=array("i", [0, 0]))
    m.random, m.weight_seed, m.scale = array("Q", [0] * 4), array("Q", [0] * 2), FIRST_SCALE
    m.timing = array("B", [*[0] * FIRST_KEY, *map(timing, theory.all_keys)])
    m.special_keys = reduce(or_, m.timing)
    return m


def reached_fault(m: Machine, deferred: Sequence[RhoError], context: str) -> RhoError | None:
    """The error that made a rate or an update undefined, if a constant such as `fail("why")` did."""
    operand, m.fault = m.fault, 0
    return deferred[-1 - operand].during_run(context) if operand else None


def exact_level(level: float, lattice: float) -> Term:
    """The number that a weight's float stands for, given the denominator of its lattice."""
    if lattice > 0 and abs(level * lattice) < 2**50:
        return number(Fraction(round(level * lattice), int(lattice)))
    return number(float(level))


class Tables:
    """Everything here is a flat container of immutable values, so that copying a network is cheap."""

    most_reactions = limits.REACTIONS
    computed: Mapping[Term, int] = frozendict()  # only the interpreter works out whole readings for a sample

    def __init__(self, theory: Theory, routine: Routine, writes_out: bool) -> None:
        self.theory = theory
        self.writes_out = writes_out  # every threshold, so that each reaction has one outcome
        self.routine = routine
        self.machine = new_machine(theory)
        self._callback = routine.interpreted(self.machine)
        self.borrowed = False

        self.meaning: list[Any] = []  # by cell: a species' term, or an Address
        self.feeds: list[Feeds] = []  # by cell
        self.alike: dict[Feeds, Feeds] = {}  # one copy of each
        self.bodies: dict[
            int, tuple[Term, int]
        ] = {}  # by `id`: a body that reactions share, and its operands
        self.initial = array("d")
        self.species: dict[Term, int] = {}
        self.entries: dict[Address, int] = {}
        self.drawn: dict[int, int] = {}  # by cell: the offset of its `DrawnWeight`
        self.constants: dict[float, int] = {1.0: ONE}
        self.occupancies: dict[Term, int] = {}
        self.namespace_counts: dict[Formula, int] = {}  # the cells of those that rates and updates read
        self.counted_namespaces = ChannelIndex[tuple[Formula, int]]()  # those of them that species feed
        self.unfed: list[Formula] = []  # the others
        self.tied: set[int] = set()  # the species that have private names
        self.frozen: set[int] = set()  # single persistent parts that nothing yet adds to: their factor is 1
        self.copies: dict[
            tuple[int, int], dict[Term, int]
        ] = {}  # further instances, under other private names

        self.unmatched: list[int] = []  # species whose redexes have yet to be found
        self.offers: dict[Term, Chain] = {}  # by channel: (species)
        self.listeners: dict[Term, Chain] = {}  # by channel: (species, receipt, arm)
        self.reactions = Reactions(self.meaning)
        self.arrivals: list[Term | Intervention] = []  # a process to add, a namespace to empty, or an `at`
        self.arrival_of: dict[Occurrences, int] = {}  # by its parts in order, since the last are dropped
        self.loops: dict[tuple[Any, ...], Any] = {}  # operands that reactions share
        self.faults: dict[int, RhoError] = {}  # raised if the reaction ever has a redex
        self.deferred: list[RhoError] = []  # the nth is raised if the routine reaches the operand -n
        self.gates: dict[int, tuple[Step, ...]] = {}  # those that come of a reaction's products
        self.lines: dict[tuple[bool, int], tuple[str, ...]] = {}  # what an arrival or a reaction prints
        self.linked: dict[
            int, frozenset[int]
        ] = {}  # the cells read by a reaction that is priced more than once
        self.uses = array("i")  # by cell: how many reactions have it as a factor
        self.pools: dict[tuple[Step, ...], int] = {}  # the operands of each, or 0 once it is dissolved
        self.shared_steps: dict[int, tuple[Step, ...]] = {}  # by the operands of a pool
        self.common_reads: dict[int, list[int]] = {}  # by operands: of a factor of a rate that has no indices
        self.gate_cells: dict[tuple[int, int], int] = {}
        self.thresholds: dict[int, Any] = {}
        self.candidacies: dict[Term, Chain] = {}  # by channel: (threshold reaction)
        self.outdated: dict[int, None] = {}  # reactions to price again
        self.garbage = 0
        self.most_steps = 0

        self.watched: dict[Reading, int] = {}  # the cell that follows each reading
        self.namespaces = ChannelIndex[
            tuple[Formula, int]
        ]()  # cells that count the parts that satisfy a formula
        self.sums_read_values = False  # or anything else about a message but its channel
        self.narrowed: dict[str, ChannelIndex[tuple[Reading, int]]] = {}  # by kind of reading and key
        self.members: dict[
            Reading, Chain
        ] = {}  # for a reading that no sum can follow: (species that it sees)
        self.position: dict[int, int] = {}  # of each cell that a sample records

        self.cell(1.0)
        for _ in range(FIRST_KEY - 1 + len(routine.plans)):
            self.cell(0.0)

    def borrow(self) -> Self:
        """A network in the same configuration, which shares the tables until it has to grow."""
        twin = copy.copy(self)
        twin.machine = self.machine.alias()
        for name in STATE_ARRAYS:
            setattr(twin.machine, name, copy.copy(getattr(self.machine, name)))
        twin._callback = self.routine.interpreted(twin.machine)
        twin.borrowed = True
        return twin

    def own(self) -> None:
        """Stop sharing. Whatever changes the tables calls this first."""
        if self.borrowed:
            self.borrowed = False
            for name, table in vars(self).items():
                if isinstance(table, list | dict | set | array):
                    setattr(self, name, copy.copy(table))
            self.reactions = self.reactions.copy(self.meaning)
            for name in Machine.arrays.keys() - STATE_ARRAYS:
                setattr(self.machine, name, copy.copy(getattr(self.machine, name)))

    @cached_property
    def makes_names(self) -> bool:
        """Whether there is a `new` in the species, or in what an `at` adds."""
        added = tuple([key.update for key in self.routine.plans])
        return any(type(part) is New for part in subterms((*self.species, added)))

    def cell(self, value: float, meaning: Any = None, lattice: int = 0) -> int:
        m = self.machine
        m.value.append(value)
        m.lattice.append(lattice)
        m.first_reader.append(0)
        self.initial.append(value)
        self.feeds.append(())
        self.uses.append(0)
        self.meaning.append(meaning)
        return len(self.meaning) - 1

    def constant(self, value: float) -> int:
        if value not in self.constants:
            self.constants[value] = self.cell(value)
        return self.constants[value]

    def occupancy(self, channel: Term) -> int:
        """The cell that counts the messages on a channel that a capacity bounds or a key counts."""
        if channel not in self.occupancies:
            self.occupancies[channel] = self.cell(0.0)
        return self.occupancies[channel]

    def gate_cell(self, step: Step) -> int:
        """The cell to read for a gate. That of a capacity changes only when the gate opens or closes."""
        operation, cell, limit = step
        if operation != AT_MOST or self.writes_out:
            return cell
        if (cell, limit) not in self.gate_cells:
            m = self.machine
            is_open = self.gate_cells[cell, limit] = self.cell(float(m.value[cell] <= m.value[limit]))
            m.reader.extend((-self.operands([cell, limit, is_open]), m.first_reader[cell]))
            m.first_reader[cell] = len(m.reader) - 2
        return self.gate_cells[cell, limit]

    def entry(self, address: Address) -> int:
        """The cell of a weight or a trace."""
        cell = self.entries.get(address)
        if cell is None:
            table = self.theory.tables[address[0]]
            for index in address[1:]:
                if type(index) is not int and _is_fresh(index):
                    cause = f"{table.name} is indexed by a name made during a run"
                    raise RhoError("not-finite", f"{cause}, so its entries cannot be enumerated")
            if table.name in self.routine.drawn:
                return self.drawn_entry(address)
            try:
                value = evaluate(table.value, dict(zip(table.indices, address[1:], strict=False)))
                level = as_float(value, "a time constant" if table.is_trace else "a weight")
                if table.is_trace and level <= 0:
                    raise wrong("a time constant", "positive", value)
            except RhoError as error:
                context = indexed(table.name, address[1:])
                raise RhoError(
                    error.kind, f"{context}: {error.message}", error.place or table.place
                ) from None
            if table.is_trace:
                cell, *_ = map(self.cell, new_trace(level))
                self.meaning[cell] = address
            else:
                cell = self.cell(level, address, 1)
                self.refine(cell, denominator_of([value]))
            self.entries[address] = cell
        return cell

    def drawn_entry(self, address: Address) -> int:
        """Make the cell of a weight whose initial value is drawn. `Network` defines it."""
        raise NotImplementedError

    def first_value(self, cell: int) -> float:
        """What a cell held when this run began."""
        return initial_value(self.machine, self.drawn[cell]) if cell in self.drawn else self.initial[cell]

    def refine(self, cell: int, denominator: int) -> None:
        """Make a weight's lattice fine enough for this denominator. With 0, it has none from here on."""
        denominator = math.lcm(int(self.machine.lattice[cell]), denominator)
        self.machine.lattice[cell] = denominator if denominator <= LARGEST_LATTICE else 0

    def exact(self, cell: int, level: float) -> Term:
        """The number that a level of this cell stands for."""
        return exact_level(level, self.machine.lattice[cell])

    def arrival(self, what: Term | Intervention) -> int:
        index = len(self.arrivals)
        if not isinstance(what, Intervention | Formula):
            index = self.arrival_of.setdefault(tuple(written(what)), index)
        if index == len(self.arrivals):
            self.arrivals.append(what)
            self.machine.arrival.extend((0, 0, ARRIVED, UNRESOLVED))
        return index

    def room_to_take(self, steps: int = 0) -> None:
        """A firing may list a threshold's members, a shared body, and each message that it does not drop."""
        self.most_steps = max(self.most_steps, steps)
        m = self.machine
        m.taken.extend([0] * (len(m.picked) + 1 + self.most_steps - len(m.taken)))

    def steps(self, steps: Sequence[Step]) -> int:
        if not steps:
            return 0
        pool = self.machine.step
        pool.fromlist([*chain(*steps), END, 0, 0])
        return len(pool) - 3 * len(steps) - 3

    def operands(self, numbers: list[int]) -> int:
        self.machine.operand.fromlist(numbers)
        limits.within(len(self.machine.operand), limits.OPERANDS, "operands of rates and updates")
        return len(self.machine.operand) - len(numbers)

    def changes(self, changes: dict[int, int]) -> tuple[int, int]:
        m = self.machine
        first = len(m.change_cell)
        m.change_cell.fromlist([*changes])
        m.change_by.fromlist([*changes.values()])
        return first, first + len(changes)

    def record(self, cell: int) -> int:
        """Have samples record a cell."""
        if cell not in self.position:
            self.position[cell] = self.machine.columns
            self.machine.column.append(cell)
            self.machine.columns += 1
        return cell

    def outdate(self, reaction: int) -> None:
        m = self.machine
        if reaction < m.settled:
            m.stale[m.stales : m.stales + 1] = array("i", [reaction])
            m.stales += 1

    def thaw(self, cell: int) -> None:
        """A persistent species may now change in number, so its reactions have to read its count."""
        self.frozen.remove(cell)
        for index in self.readers(cell):
            self.linked.setdefault(index, frozenset(self.reactions[index].species))
            self.outdated[index] = None

    def readers(self, cell: int) -> Iterator[int]:
        link = self.machine.first_reader[cell]
        while link:
            yield self.machine.reader[link]
            link = self.machine.reader[link + 1]


def timing(key: Key) -> int:
    """A key's flags: whether it is instant, and whether its rate moves between events."""
    return INSTANT * key.is_instant + MOVES * moves(key.price)


def unchained(link: Chain) -> list[tuple[Any, ...]]:
    """The links of a chain, oldest first."""
    links = []
    while type(link) is tuple:
        links.append(link)
        link = link[-1]
    if link is not None:
        links.append((link, None))
    links.reverse()
    return links


def is_private(term: Term) -> bool:
    free = term.free if isinstance(term, Node) else free_in((term,))
    return bool(free) and Private in map(type, free)


def _is_fresh(index: Term) -> bool:
    if isinstance(index, tuple | Compound):
        return any(map(_is_fresh, index if isinstance(index, tuple) else index.fields()))
    return is_private(index) or (type(index) is Name and index.minted)
