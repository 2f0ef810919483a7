"""A compiled model with its state: how it is set up, copied, and asked to do things."""

import copy
import math
from array import array
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple, Self, cast
from weakref import WeakKeyDictionary, proxy

from rhocalc import limits
from rhocalc.calculus.expressions import Let, Reading
from rhocalc.calculus.processes import Send
from rhocalc.calculus.receipts import Arm, Receipt
from rhocalc.calculus.terms import Term
from rhocalc.engine.codegen.routine import Routine
from rhocalc.engine.interface import Address, Entries
from rhocalc.engine.kernels.machine import ONE, STATE_ARRAYS, Machine
from rhocalc.engine.kernels.traces import RECORDED_CELLS
from rhocalc.engine.network.growth import NO_KEY
from rhocalc.engine.network.tables import new_machine
from rhocalc.errors import RhoError, placed
from rhocalc.interpreter.bytecode.assembler import Unsupported
from rhocalc.interpreter.bytecode.claims import looks_at_receipts
from rhocalc.interpreter.bytecode.linearity import allows_linear_channels
from rhocalc.interpreter.bytecode.theories import TheoryCompiler
from rhocalc.interpreter.codec import Codec
from rhocalc.interpreter.dense_tables import dense_tables
from rhocalc.interpreter.entry_point import ENTRY_POINT
from rhocalc.interpreter.reactions import requests
from rhocalc.interpreter.state import State
from rhocalc.interpreter.tables import records
from rhocalc.interpreter.tables.entries import DENSE_CELLS_SIZE, is_met
from rhocalc.interpreter.tables.lookups import NUMBERED_CHANNEL
from rhocalc.interpreter.tables.records import Reaction
from rhocalc.interpreter.values import heap
from rhocalc.interpreter.values.equality import clear_interned
from rhocalc.logic.formulae import ANYTHING
from rhocalc.native.primitives import delegate
from rhocalc.theory.keys import Key


class Entry(NamedTuple):
    """A weight or a trace."""

    address: Address
    cell: int
    first_value: float


class Memo:
    """What Python has learnt of the tables. Copies that share the tables share it, and a rebuild ends it."""

    def __init__(self, rebuilds: int) -> None:
        self.rebuilds = rebuilds
        self.cells: dict[Address, int] = {}  # of some entries
        self.cell_arrays: WeakKeyDictionary[Entries, Any] = WeakKeyDictionary()
        self.samples: dict[int, Term] = {}  # by species
        self.scratch: Runtime | None = None  # a copy, in which entries may be made in order to read them
        self.copied_at: object = None  # `scratch` serves only while the run has made no cell since

    def copy(self) -> Memo:
        twin = Memo(self.rebuilds)
        twin.cells, twin.cell_arrays = self.cells.copy(), self.cell_arrays.copy()
        twin.samples = self.samples.copy()
        return twin


class Runtime:
    """The kernels' `State`, and the Python objects that its words refer to."""

    def __init__(self, routine: Routine, observed: Iterable[Term], first: Term, is_large: bool) -> None:
        """Compile a theory and its first term. That raises `Unsupported` before anything large is built."""
        self.routine, self.theory, self.first = routine, routine.theory, first
        self.observed = tuple(observed)
        self.fault: RhoError | None = None  # the last that an instruction met
        self.faults: dict[int, RhoError] = {}  # by reaction
        self.deferred: list[RhoError] = []  # raised if generated code reaches the operand that stands for one
        self.has_started = False
        self._memo = Memo(0)
        self.machine = m = new_machine(self.theory)
        self._callback = routine.interpreted(m)
        self.state = s = State(machine=m, host=proxy(self), pools=1, sampled_epoch=-1)
        s.inputs, s.chosen = array("i", [0, 0]), array("i", [0])
        s.large_bags = array("q", [0, 0])
        m.arrival, s.arriving = array("i", [0] * 4), array("i", [0])
        clear_interned(s, 0)
        compiler = TheoryCompiler(routine)
        self.codec = Codec(s, compiler)
        self._compile(compiler)
        records.make_cell_room(s, s.kept_cells + s.kept_cells // 32)
        m.value[ONE] = 1.0
        m.interpreter = ENTRY_POINT.address(is_large)
        self.serve(requests.CLEAR)
        self.serve(requests.RUN, s.setup_routine)
        self.watched: dict[Reading, int] = {}  # the column of samples that follows each reading
        self.computed = {term: self._column(cell) for term, cell in compiler.computed.items()}
        self.watched |= {reading: self._column(cell) for reading, cell in compiler.cells.items()}

    def _compile(self, compiler: TheoryCompiler) -> None:
        s, theory = self.state, self.theory
        for term in self.observed:
            compiler.watch(term)
        for key in theory.keys_and_ats:
            fields, rate = compiler.key(key)
            s.keys.extend(fields)
            s.rates.append(rate)
        s.default_key = len(theory.keys) if theory.default else -1
        s.communication_routine, s.leak_routine = (
            compiler.claims(theory.keys, leak) for leak in (False, True)
        )
        s.sample_routine, s.geometry_routine = compiler.samples(), compiler.geometry()
        self._finders = {name: compiler.entry_finder(name) for name in theory.tables}
        self.first_template = compiler.template(Let((), (), self.first))
        compiler.finish()
        self.last_template = max(compiler.closures)  # later ones are of terms that came from Python
        s.channel_routine, s.setup_routine = compiler.channels(), compiler.registrations()
        s.blocks, s.splits_all = theory.blocks, theory.blocks or any(map(looks_at_receipts, theory.keys))
        s.has_linear = not s.splits_all and allows_linear_channels(compiler)
        s.all_messages = compiler.sums.get(ANYTHING, 0)
        s.observed_cells = s.kept_cells = compiler.cell_count
        self.dense_tables = dense_tables(self.routine, s.observed_cells)
        for table in map(self.dense_tables.get, theory.tables):
            row = [0] * DENSE_CELLS_SIZE
            if table:
                row = [compiler.constant(table.graph), table.is_by_edge, table.cells.start, table.cells.step]
                s.kept_cells = max(s.kept_cells, table.cells.stop)
            s.dense_cells.extend(row)
        s.first_dense_values = array("d", [math.nan]) * (s.kept_cells - s.observed_cells)
        self.codec.load()

    # ---- Copying

    def borrow(self) -> Self:
        """A copy in the same configuration, which shares the tables until it has to change them."""
        twin, self.state.shared = copy.copy(self), 1
        twin.machine, twin.state = self.machine.alias(), self.state.alias()
        for name in STATE_ARRAYS:
            setattr(twin.machine, name, copy.copy(getattr(self.machine, name)))
        twin.state.machine, twin.state.host = twin.machine, proxy(twin)
        twin._callback = self.routine.interpreted(twin.machine)
        twin.codec = copy.copy(self.codec)
        twin.codec.state = twin.state
        twin.pin()
        return twin

    def own(self) -> None:
        """Stop sharing. Whatever changes the tables calls this first."""
        s, m = self.state, self.machine
        if s.shared:
            s.shared = 0
            for struct, names in ((s, State.arrays.keys()), (m, Machine.arrays.keys() - STATE_ARRAYS)):
                for name in names:
                    setattr(struct, name, copy.copy(getattr(struct, name)))
            self.codec.own()
            self._memo = self._memo.copy()
            self.faults, self.deferred, self.watched = (
                self.faults.copy(),
                self.deferred[:],
                self.watched.copy(),
            )

    @property
    def memo(self) -> Memo:
        if self._memo.rebuilds != self.state.rebuilds:
            self._memo = Memo(self.state.rebuilds)
        return self._memo

    def pin(self) -> None:
        self.machine.interpreter_state = self.state.pin()

    # ---- Asking the kernels

    def serve(self, request: int, argument: int = 0) -> int:
        self.pin()
        return delegate(self.machine.interpreter, self.machine.interpreter_state, request, argument)

    @contextmanager
    def encoding(self) -> Iterator[None]:
        """For terms that come during a run, when it is too late to choose the other engine."""
        self.own()
        try:
            with limits.nesting(), limits.bulk():
                yield
        except Unsupported as lacking:
            raise RhoError(
                "limit", f"a model that runs on the interpreter cannot take in {lacking}"
            ) from None

    def parked(self) -> array[int]:
        """The nodes of the messages and receipts on linear channels."""
        s = self.state
        if not s.parked:
            return array("q")
        stack, size = s.stack, s.stack_size
        s.stack, s.stack_size = array("q"), 0  # another state may share the stack
        self.serve(requests.LIST_PARKED)
        nodes: array[int] = s.stack[: s.stack_size]
        s.stack, s.stack_size = stack, size
        self.pin()
        return nodes

    def cell_of(self, address: Address) -> int:
        """The cell of a weight or a trace, which is made if the run has not met it."""
        s = self.state
        if cell := self.memo.cells.get(address):
            return cell
        with self.encoding():
            s.inputs[0] = self.codec.encode(address[1:])
        self.serve(requests.RUN, self._finders[address[0]])
        s.stack_size -= 1
        cell = self.memo.cells[address] = int(s.stack[s.stack_size]) >> 1
        return cell

    def find_entry(self, address: Address) -> tuple[Machine, int]:
        """Where a weight or a trace can be read. That is in a copy, if the run has not met it."""
        memo, s = self.memo, self.state
        if address not in memo.cells:
            table = self.dense_tables.get(address[0])
            if table and (cell := table.cell_of(address)) and is_met(s, cell):
                return self.machine, cell
            stage = s.cells, s.dense_met, tuple(self.machine.weight_seed)
            if not memo.scratch or memo.copied_at != stage:
                memo.scratch, memo.copied_at = self.borrow(), stage
                memo.scratch.own()
            if not s.kept_cells <= (cell := memo.scratch.cell_of(address)) < s.cells:
                return memo.scratch.machine, cell
            memo.cells[address] = cell
        return self.machine, memo.cells[address]

    def follow(self, reading: Reading) -> None:
        """Have samples record a weight or a trace."""
        if reading.kind in ("weight", "trace") and reading not in self.watched:
            with placed(reading.place):
                cell = self.cell_of((reading.subject, *reading.args))
            with self.encoding():  # as constants, the names among its indices keep the entry alive
                self.codec.compiler.constant(reading.args)
                self.codec.load()
            columns = [
                self._column(cell + n) for n in range(RECORDED_CELLS if reading.kind == "trace" else 1)
            ]
            self.watched[reading] = columns[0]

    def _column(self, cell: int) -> int:
        self.machine.column.append(cell)
        self.machine.columns += 1
        return self.machine.columns - 1

    # ---- Decoding

    def address_of(self, node: int) -> Address:
        _, table, *indices = self.codec.decode_as(tuple, node)
        return list(self.theory.tables)[table], *indices

    def met_entries(self) -> Iterator[Entry]:
        s = self.state
        for table in self.dense_tables.values():
            for address, cell in zip(table.addresses(), table.cells, strict=True):
                if not math.isnan(first := s.first_dense_values[cell - s.observed_cells]):
                    yield Entry(address, cell, first)
        yield from map(self._hashed_entry, range(s.entry_count))

    def entry_at(self, cell: int) -> Entry | None:
        """The entry that starts at this cell, or else the last one before it."""
        s = self.state
        for table in self.dense_tables.values():
            if table.cells.start <= cell < table.cells.stop:
                cell -= (cell - table.cells.start) % table.cells.step
                return Entry(table.address(cell), cell, s.first_dense_values[cell - s.observed_cells])
        after = bisect_right(range(s.entry_count), cell, key=lambda n: s.entries[2 * n + 1])
        return self._hashed_entry(after - 1) if after else None

    def _hashed_entry(self, position: int) -> Entry:
        s = self.state
        address = self.address_of(s.entries[2 * position])
        cell = self.memo.cells[address] = s.entries[2 * position + 1]
        return Entry(address, cell, s.first_values[position])

    def decode_member(self, species: records.Species, node: int = 0) -> Term:
        """A member of a species; by default its sample, which is decoded only once."""
        sample = self.sample_of(species)
        if node not in (0, sample, species.sample):
            return self.codec.decode(node)
        if species.at not in self.memo.samples:
            self.memo.samples[species.at] = self.codec.decode(sample)
        return self.memo.samples[species.at]

    def sample_of(self, species: records.Species) -> int:
        s, node = self.state, species.sample
        return heap.item(s, node, 1) if heap.kind_of(s, node) == heap.LOOKUP else node

    def channel_counted_by(self, occupancy: int) -> Term:
        s, at = self.state, 0
        while True:
            node = at << 1 | 1
            link = heap.link_of(s, node) if heap.is_canonical(s, node) else 0
            is_key = heap.kind_of(s, node) in (heap.LOOKUP, heap.CASE)
            is_channel = link > 0 and (not is_key or heap.item(s, node, 0) == NUMBERED_CHANNEL << 1)
            if is_channel and records.Channel(s.records, link).occupancy == occupancy:
                return self.codec.decode(heap.item(s, node, 1) if is_key else node)
            at += heap.ITEMS + heap.size_of(s, node)

    def claim_of(self, reaction: Reaction) -> tuple[Key, tuple[Term, ...]]:
        key = self.theory.all_keys[reaction.key] if reaction.key >= 0 else NO_KEY
        return key, self.codec.decode_as(tuple, reaction.indices) if reaction.indices else ()

    def parts_of(
        self, reaction: Reaction, nodes: Sequence[int] = ()
    ) -> tuple[Receipt | None, Arm | None, tuple[Send, ...]]:
        """A reaction's receipt, group and messages: those given, or else the samples of its species."""
        s = self.state
        if nodes and heap.kind_of(s, nodes[0]) == heap.REDEX:
            closure, *binds = self.codec.items(nodes[0])
            receipt = self.codec.decode_as(Receipt, closure)
            return receipt, _groups(receipt)[0], tuple([self.codec.decode_as(Send, n) for n in binds[::2]])
        species = [records.reactant(s, reaction, n) for n in range(records.reactant_count(s, reaction))]
        parts = tuple(map(self.decode_member, species, nodes or [0] * len(species)))
        if not reaction.group:
            return None, None, cast("tuple[Send, ...]", parts)
        receipt = cast(Receipt, parts[0])
        return receipt, self._arm_of(receipt, reaction), cast("tuple[Send, ...]", parts[1:])

    def _arm_of(self, receipt: Receipt, reaction: Reaction) -> Arm:
        """A receipt's groups, once written out, are in the order of their records."""
        s, group = self.state, records.Group(self.state.records, reaction.group)
        position, at = 0, records.Species(s.records, group.species).end
        while at != group.at:
            earlier = records.Group(s.records, at)
            position, at = position + 1, earlier.end + records.LISTENER_SIZE * earlier.size
        return _groups(receipt)[position]


def _groups(receipt: Receipt) -> list[Arm]:
    return [one for arm in receipt.arms for one in (arm.expanded() if arm.is_wide else [arm])]
