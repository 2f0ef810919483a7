"""Compiles the formulae of keys, to the routines that say which key claims a redex.

A routine is given the receipt and then each message as its inputs. It names every key that claims the redex,
so that an overlap is noticed. For a formula that needs a search, it asks Python.
"""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import permutations

from rhocalc.calculus.terms import FALSE, TRUE
from rhocalc.interpreter.bytecode import instructions as op
from rhocalc.interpreter.bytecode.assembler import Label, Slot, Slots
from rhocalc.interpreter.bytecode.patterns import captures, is_plain, widened
from rhocalc.interpreter.bytecode.processes import ProcessCompiler
from rhocalc.interpreter.values import heap
from rhocalc.logic.formulae import ANYTHING, And, Anything, Formula, Not, Or
from rhocalc.logic.index import anchors
from rhocalc.logic.spatial import Comm, Out
from rhocalc.theory.keys import Key

type Then = Callable[[Slots], None]
_FEW_BINDS = 3  # whose every order is tried


def looks_at_receipts(key: Key) -> bool:
    """Whether a key may see more of a redex than its channels and the values in its messages."""
    return not all(type(one) in (Comm, Out, Anything) for one in _atoms(key.formula or ANYTHING))


def channels_with_read_values(key: Key) -> list[Formula]:
    atoms = _atoms(key.formula or ANYTHING)
    reading = [one for one in atoms if isinstance(one, Comm | Out) and one.values is not None]
    return [widened(one.channel if isinstance(one, Out) else one.channels[0]) for one in reading]


def _atoms(formula: Formula) -> list[Formula]:
    if type(formula) in (And, Or, Not):
        return [atom for child in formula.children() for atom in _atoms(child)]
    return [formula]


def _needs_search(formula: Formula) -> bool:
    if type(formula) is Not:
        return bool(captures(formula)) or _needs_search(formula.inner)
    if type(formula) is And or type(formula) is Or:
        return any(map(_needs_search, formula.operands))
    if type(formula) is Comm:
        return len(formula.channels) > _FEW_BINDS or not all(is_plain(one, {}) for one in _parts(formula))
    return not (
        type(formula) is Anything or (type(formula) is Out and all(is_plain(p, {}) for p in _parts(formula)))
    )


def _parts(formula: Formula) -> list[Formula]:
    return [part for child in formula.children() for part in child.walk()]


class ClaimCompiler(ProcessCompiler):
    def claims(self, keys: Sequence[Key], of_leaks: bool) -> int:
        """The address of the routine for leaks, or of that for communications."""
        cases = []
        for position, key in enumerate(keys):
            assert key.formula
            least, most = key.formula.sizes()
            if least <= 1 if of_leaks else most > 1:
                cases += [(anchor, (position, key)) for anchor in anchors(key.formula)]
        if not cases:
            return 0
        address, messages = self.address, self.result(op.INPUTS)
        with self.loop(messages, None) as (message, _):
            (channel,) = self.unpack(op.UNPACK, message, 1)
            emit = partial(self._claim, channel, messages, of_leaks)
            self.cases(channel, [(anchor, partial(emit, anchor, *claimant)) for anchor, claimant in cases])
        self.emit(op.RETURN)
        return address

    def _claim(
        self, channel: Slot, messages: Slot, is_leak: bool, anchor: Formula, position: int, key: Key
    ) -> None:
        assert key.formula
        done = Label()

        def claim(slots: Slots) -> None:
            if not all(index in slots for index in key.indices):
                self.emit(op.ASK)
                return
            refused = Label()
            if key.where is not TRUE:
                self.jump(op.TRY, refused)  # a `where` that is ill-typed does not hold
                holds = self.value(key.where, slots)
                self.emit(op.TRY)
                self.jump(op.UNLESS_EQUAL, refused, holds, self.constant(TRUE))
            indices = (
                self.build(heap.LIST, [slots[i] for i in key.indices]) if key.indices else self.constant(0)
            )
            self.emit(op.CLAIM, position, indices)
            self.place(refused)

        if _needs_search(key.formula):
            self.match(widened(anchor), channel, {}, done)
            self.emit(op.ASK)
        else:
            self._each_way(key.formula, messages, is_leak, {}, claim)
        self.place(done)

    def _each_way(self, formula: Formula, messages: Slot, is_leak: bool, slots: Slots, then: Then) -> None:
        """Emit `then` once for each way in which the redex may satisfy a formula."""
        ways, failed = partial(self._each_way, messages=messages, is_leak=is_leak), Label()
        match formula:
            case Anything():
                then(slots)
            case Or():
                for operand in formula.operands:
                    ways(operand, slots=slots, then=then)
            case And(operands=(first, *others)):
                rest = (lambda known: ways(And(tuple(others)), slots=known, then=then)) if others else then
                ways(first, slots=slots, then=rest)
            case Not():
                holds = self.result(op.MOVE, self.constant(TRUE))
                ways(
                    formula.inner, slots=slots, then=lambda _: self.emit(op.MOVE, holds, self.constant(FALSE))
                )
                self.jump(op.UNLESS, failed, holds)
                then(slots)
            case Out() if is_leak:
                then(self.match(formula, self.result(op.INPUT, 1), slots, failed))
            case Comm() if not is_leak and formula.rest:
                self._collecting(formula, messages, slots, then)
            case Comm() if not is_leak:
                self.jump(op.UNLESS_SIZE, failed, messages, len(formula.channels))
                inputs = self.unpack(op.UNPACK, messages, len(formula.channels))
                for order in dict.fromkeys(permutations(formula.channels)):
                    sends = [Out(channel, formula.values) for channel in order]
                    then(self.match_each(sends, inputs, slots, next_order := Label()))
                    self.place(next_order)
        self.place(failed)

    def _collecting(self, formula: Comm, messages: Slot, slots: Slots, then: Then) -> None:
        """`comm(N...)` on one bind. Python sorts the entries of several."""
        assert formula.rest
        failed, several = Label(), Label()
        message = self.result(op.INPUT, 1)
        if not formula.channels and slots.keys().isdisjoint(formula.collected):
            self.jump(op.UNLESS_SIZE, several, messages, 1)
            known = self.match(Out(formula.rest), message, slots, failed)
            then(known | {name: self.build(heap.LIST, [known[name]]) for name in formula.collected})
            self.jump(op.JUMP, failed)
        self.place(several)
        possible = Out(Or(tuple(map(widened, (*formula.channels, formula.rest)))))
        with self.loop(messages, None) as (one, _):
            self.match(possible, one, {}, failed)
        self.emit(op.ASK)
        self.place(failed)
