"""Compiles what a key does: its rate, its costs and its update.

The arithmetic of a rate or an update is in the theory's generated function. The routines here only list
the cells that it is to work on for one reaction, which are its *operands*.
"""

from collections.abc import Callable, Sequence
from fractions import Fraction
from functools import partial

from rhocalc import limits
from rhocalc.calculus.expressions import If, Loop, Op, Reading
from rhocalc.calculus.terms import FALSE, TRUE, Term, is_closed, is_dynamic
from rhocalc.calculus.values import Tuple, as_float, whole
from rhocalc.engine.codegen.lowering import Block, Operand
from rhocalc.engine.codegen.routine import Rate, Routine
from rhocalc.engine.kernels.machine import FIRST_KEY, RECTIFIED, TIMES, UNUSED
from rhocalc.interpreter.bytecode import instructions as op
from rhocalc.interpreter.bytecode.assembler import Label, Slot, Slots, Unsupported
from rhocalc.interpreter.bytecode.claims import ClaimCompiler
from rhocalc.interpreter.tables.lookups import LOOP
from rhocalc.interpreter.values import heap
from rhocalc.logic.formulae import Equal, Formula, Items, formula_of
from rhocalc.theory.keys import Key
from rhocalc.theory.rates import is_op, rectified_weight
from rhocalc.theory.theory import Table


def channel_term(formula: Formula) -> Term | None:
    """The one channel that a namespace holds, if it is so definite."""
    if type(formula) is Equal:
        return formula.value
    if type(formula) is not Items or formula.rest:
        return None
    items = tuple([term for term in map(channel_term, formula.items) if term is not None])
    if len(items) < len(formula.items):
        return None
    return Tuple(items) if formula.is_tuple else Op("list", items)


class KeyCompiler(ClaimCompiler):
    def __init__(self, routine: Routine) -> None:
        super().__init__(routine.theory)
        self.routine = routine
        self.counted: list[Formula] = []  # the channels, or families of them, that keys count
        self.sums: dict[Formula, int] = {}  # the cell of each namespace that is counted as a whole
        self.watchers: dict[tuple[str, str], list[tuple[Formula, int]]] = {}  # by kind of reading and key
        self.cell_count = FIRST_KEY + len(routine.plans)
        self._tags: dict[Block, int] = {}

    def new_cell(self) -> int:
        self.cell_count += 1
        return self.cell_count - 1

    def sum_of(self, namespace: Formula) -> int:
        if namespace not in self.sums:
            self.sums[namespace] = self.new_cell()
        return self.sums[namespace]

    def key(self, key: Key) -> tuple[list[int], float]:
        """The fields of a key's `KeyCode`, and the constant factor of its rate."""
        plan = self.routine.plans[key]
        rate, update = plan.rate, plan.update
        is_constant = type(rate.term) is float and not rate.common

        def price(slots: Slots) -> None:
            if not is_constant:
                self._rate(rate, slots)
            self._watch("propensity", key)

        def pay(slots: Slots) -> None:
            for amount, channel in key.costs:
                number = self.value(amount, slots)
                number = self.result(op.COUNTABLE, number, fallback=self.check(_cost, number, key.place))
                self.jump(op.UNLESS, free := Label(), self.result(op.UNEQUAL, number, self.constant(0)))
                self.push(self.build(heap.SEND, [self.value(channel, slots)]), number)
                self.place(free)

        def bind(slots: Slots) -> None:
            self._watch("fired", key)
            self.push(self.operands(update.block, slots, True) if update else self.constant(0))

        fields = [
            self._routine(key, price) if not is_constant or ("propensity", key.name) in self.watchers else 0,
            self._routine(key, pay) if key.costs else 0,
            self._routine(key, bind) if update or ("fired", key.name) in self.watchers else 0,
            update.number if update else -1,
            FIRST_KEY + plan.position,
            int(bool(update and any(operand.kind == "loop" for operand in update.block.operands))),
        ]
        return fields, as_float(rate.term, "a rate") if is_constant else 1.0

    def make_entry(self, table: Table, cell: Slot, slots: Slots) -> None:
        if drawn := self.routine.drawn.get(table.name):
            code = [self.constant(drawn.number), self.operands(drawn.block, slots, True)]
            self.emit(op.MAKE_DRAWN, cell, cell, self.build(heap.TUPLE, code))
        else:
            super().make_entry(table, cell, slots)

    def _routine(self, key: Key, emit: Callable[[Slots], None]) -> int:
        address = self.address
        indices = self.unpack(op.UNPACK, self.result(op.INPUT, 0), len(key.indices))
        emit(dict(zip(key.indices, indices, strict=True)))
        self.emit(op.RETURN)
        return address

    def _watch(self, kind: str, key: Key) -> None:
        def watch(formula: Formula, cell: int) -> None:
            self.match(formula, indices, {}, other := Label())
            self.emit(op.WATCH, cell, kind == "propensity")
            self.place(other)

        if watchers := self.watchers.get((kind, key.name)):
            indices = self.result(op.INPUT, 0)
            self.cases(indices, [(formula, partial(watch, formula, cell)) for formula, cell in watchers])

    def _rate(self, rate: Rate, slots: Slots) -> None:
        if rate.entry is None:
            self._monomial(rate.term, slots)
        else:
            self.emit(
                op.STEP, self.constant(-1), rate.entry.number, self.operands(rate.entry.block, slots, False)
            )
        if common := rate.common:
            touched = self.result(op.TOUCHED)
            operands = self._remembered(common.block, [], lambda: self.operands(common.block, {}, False))
            self.emit(op.STEP, touched, common.number, operands)

    def _monomial(self, term: Term, slots: Slots) -> None:
        if not is_dynamic(term):
            self.emit(op.SCALE, self.level(self.value(term, slots), "a rate", None))
        elif type(term) is Reading:
            self._factor(TIMES, term, slots)
        elif weight := rectified_weight(term):
            self._factor(RECTIFIED, weight, slots)
        elif type(term) is If:
            for branch, inner in self.branches(term, slots):
                self._monomial(branch, inner)
        elif is_op(term, "prod") and type(loop := term.args[0]) is Loop:
            with self.loops(loop.ranges, slots, term.place) as inner:
                self._monomial(loop.body, inner)
        elif is_op(term, "*"):
            self._monomial(term.args[0], slots)
            self._monomial(term.args[1], slots)
        else:
            assert is_op(term, "/")
            self._monomial(term.args[0], slots)
            divisor = self.value(term.args[1], slots)
            self.jump(op.UNLESS_EQUAL, is_nonzero := Label(), divisor, self.constant(0))
            self.value(Op("fail", ("division by zero",), term.place), {})
            self.place(is_nonzero)
            self.emit(op.SCALE, self.level(divisor, "a rate", None), 1)

    def _factor(self, step: int, reading: Reading, slots: Slots) -> None:
        changes = reading.kind == "count" or reading.subject in self.routine.plastic
        self.emit(op.FACTOR, self._cell(reading, slots), changes, step)

    def _cell(self, reading: Reading, slots: Slots) -> Slot:
        if reading.kind != "count":
            return self.entry(reading, slots)
        if (channel := channel_term(formula_of(reading))) is not None:
            self.counted.append(formula_of(reading))
            return self.result(op.OCCUPANCY, self.value(channel, slots))
        if not is_closed(formula_of(reading)):
            raise Unsupported("a key that counts a namespace which depends on its indices")
        return self.constant(self.sum_of(formula_of(reading)))

    def operands(self, block: Block, slots: Slots, is_update: bool) -> Slot:
        """The offset of a block's operands."""
        cells, mark = self._row(block, slots, is_update), self.result(op.MARK)
        self.push(*cells)
        return self.result(op.OPERANDS, mark)

    def _row(self, block: Block, slots: Slots, is_update: bool, is_first: Slot | None = None) -> list[Slot]:
        """An operand that all passes of a loop share is found only in the pass that `is_first`."""
        cells = []
        for position, operand in enumerate(block.operands):
            cell, unused, found = self.slots(), Label(), Label()
            if is_first is not None and not block.varies(operand):
                self.jump(op.UNLESS, found, is_first)
            if operand.guard is not TRUE:
                self.emit(op.MOVE, cell, self.constant(UNUSED))
                self.unless(unused, operand.guard, slots, None)
            if is_optional := operand in block.optional:  # a fault counts only if the code gets to use it
                self.jump(op.TRY, faulty := Label())
            self.emit(op.MOVE, cell, self._operand(operand, slots, is_update))
            if is_optional:
                self.emit(op.TRY)
                self.jump(op.JUMP, unused)
                self.place(faulty)
                self.emit(op.DEFER, cell)
            self.place(found)
            if any(write.operand == position for write in block.writes) and operand.guard is not TRUE:
                self.jump(op.UNLESS, unused, self.result(op.UNEQUAL, cell, self.constant(UNUSED)))
            for write in block.writes:
                if write.operand == position and not self.tables[write.table].is_trace:
                    self._written(cell, write.denominator, write.constants, slots)
                    if write.table in self.routine.priced:
                        self.emit(op.TOUCH, cell)
            self.place(unused)
            cells.append(cell)
        return cells

    def _written(self, cell: Slot, denominator: int, constants: Sequence[Term], slots: Slots) -> None:
        if denominator != 1:
            is_held = 0 < denominator <= heap.LARGEST_INTEGER
            self.emit(op.REFINE, cell, self.constant(Fraction(1, denominator) if is_held else 0.1))
        for constant in constants:
            self.jump(op.TRY, untaken := Label())  # it may stand in a branch that is not taken
            number = self.level(self.value(constant, slots), "a weight", None)
            self.emit(op.TRY)
            self.emit(op.REFINE, cell, number)
            self.place(untaken)

    def _operand(self, operand: Operand, slots: Slots, is_update: bool) -> Slot:
        kind, term, _ = operand
        if isinstance(term, Block):
            rows = partial(self._rows, term, slots, is_update)
            known = sorted(slots[name] for name in term.free & slots.keys())
            return rows() if _schedules(term) else self._remembered(term, known, rows)
        if kind == "constant":
            value = self.level(self.value(term, slots), "a value in a rate or an update", None)
            return self.result(op.CONSTANT, value)
        if kind == "arrival":
            return self.result(op.ARRIVAL, self.deferred(term, slots))
        assert type(term) is Reading
        cell = self._cell(term, slots)
        if not is_update:
            self.emit(op.TOUCH, cell)
        return cell

    def _rows(self, block: Block, slots: Slots, is_update: bool) -> Slot:
        assert block.variable
        source, mark = self.value(block.source, slots), self.result(op.MARK)
        header = [self.constant(1 if block.runs else -1)] * block.has_headers
        is_first, varying = self.result(op.MOVE, self.constant(TRUE)), block.columns(varying=True)
        self.push(self.constant(0))
        with self.loop(source, None) as (item, again):
            inner = slots | {block.variable: item}
            self.unless(again, block.condition, inner, None)
            cells = self._row(block, inner, is_update, is_first)
            self.push(*header, *[cells[n] for n in varying])
            self.emit(op.MOVE, is_first, self.constant(FALSE))
        self.emit(op.ROWS, block.runs, mark, len(header) + len(varying))
        self.push(*[cells[n] for n in block.columns(varying=False)])
        return self.result(op.OPERANDS, mark)

    def _remembered(self, block: Block, values: list[Slot], emit: Callable[[], Slot]) -> Slot:
        """Operands that many reactions share are listed once."""
        tag, offset, known = self._tags.setdefault(block, len(self._tags)), self.slots(), Label()
        self.jump(op.RECALL, known, offset, self.listed([self.constant(LOOP), self.constant(tag), *values]))
        touched = self.result(op.TOUCHED)
        found = emit()
        self.emit(op.REMEMBER, found, offset, touched)
        self.emit(op.MOVE, offset, found)
        self.place(known)
        return offset


def _schedules(block: Block) -> bool:
    inner = (term for _, term, _ in block.operands if isinstance(term, Block))
    return any(operand.kind == "arrival" for operand in block.operands) or any(map(_schedules, inner))


def _cost(amount: Term) -> int:
    messages = whole(amount, "a cost", least=0)
    limits.within(messages, limits.COUNT, "messages in a cost")
    return messages
