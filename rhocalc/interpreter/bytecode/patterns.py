"""Compiles formulae over values to tests and jumps. One that needs a search is left to its `solutions`."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from functools import partial
from typing import cast

from rhocalc.calculus.expressions import If, Let, Match
from rhocalc.calculus.processes import NIL
from rhocalc.calculus.terms import FALSE, TRUE, Node, Term, Var, is_closed, subterms
from rhocalc.errors import Place, placed
from rhocalc.interpreter.bytecode import instructions as op
from rhocalc.interpreter.bytecode.assembler import Fallback, Label, Slot, Slots
from rhocalc.interpreter.bytecode.expressions import ExpressionCompiler, substituted, variables_of
from rhocalc.interpreter.values import heap
from rhocalc.logic.entries import Entries
from rhocalc.logic.formulae import ANYTHING, And, Anything, Capture, Equal, Formula, Items, Not, OfType, Or
from rhocalc.logic.index import ground_parts
from rhocalc.logic.spatial import Out

_KINDS = {
    "Int": [heap.INTEGER],
    "Number": [heap.INTEGER, heap.RATIO, heap.FLOAT],
    "String": [heap.STRING],
    "List": [heap.LIST],
}
_MESSAGES = {None: [heap.SEND, heap.PERSISTENT_SEND], False: [heap.SEND], True: [heap.PERSISTENT_SEND]}
_FEW_CASES = 4  # of one shape; more are found through a hash table


def captures(formula: Formula) -> list[Var]:
    return list(
        dict.fromkeys(
            part.variable
            for part in subterms(formula)
            if type(part) is Capture and part.variable in formula.free
        )
    )


def widened(formula: Formula) -> Formula:
    """A formula with no variables that holds of all that this one could hold of."""
    match formula:
        case Items():
            rest = formula.rest and widened(formula.rest)
            return Items(tuple(map(widened, formula.items)), rest, formula.is_tuple)
        case And() | Or():
            return type(formula)(tuple(map(widened, formula.operands)))
    return formula if is_closed(formula) else ANYTHING


def projected(formula: Formula, compared: list[tuple[Var, Term]]) -> tuple[Formula, Hashable]:
    """A pattern that captures the parts which this one compares with a value, and a key for its shape.

    So `[=x, _]` and `[3, y]` have one shape, and a hash table can find the receipts that a message suits.
    """
    match formula:
        case Anything() | Capture():
            return ANYTHING, None
        case Equal():
            compared.append((hole := Var("compared"), formula.value))
            return Capture(hole), Equal
        case Items():
            parts = [projected(child, compared) for child in formula.children()]
            inner, size = tuple([part for part, _ in parts]), len(formula.items)
            shape = Items, formula.is_tuple, size, *(shape for _, shape in parts)
            return Items(inner[:size], formula.rest and inner[size], formula.is_tuple), shape
        case And():
            parts = [projected(operand, compared) for operand in formula.operands]
            return And(tuple([part for part, _ in parts])), (And, *(shape for _, shape in parts))
    return formula, formula


class PatternCompiler(ExpressionCompiler):
    def branches(self, term: If | Let | Match, slots: Slots) -> Iterator[tuple[Term, Slots]]:
        if not isinstance(term, Match):
            yield from super().branches(term, slots)
            return
        subject, end = self.value(term.subject, slots), Label()
        for pattern, variables, body in term.cases:
            outer = {name: slot for name, slot in slots.items() if name not in variables}
            yield (
                body,
                self.match(cast(Formula, pattern), subject, outer, failed := Label(), only_way=term.place),
            )
            self.jump(op.JUMP, end)
            self.place(failed)
        yield NIL, slots
        self.place(end)

    def match(
        self, formula: Formula, subject: Slot, slots: Slots, failed: Label, only_way: Place | None = None
    ) -> Slots:
        """Emit a test that goes to `failed` unless the subject matches, and give the variables that it binds.

        If it matches in several ways, one is drawn; or that is an error at `only_way`, if that is given.
        """
        if not is_plain(formula, slots):
            return self._match_in_python(formula, subject, slots, failed, only_way)
        match formula:
            case Capture() if formula.variable not in slots:
                return slots | {formula.variable: subject}
            case Capture():
                self.jump(op.UNLESS_EQUAL, failed, subject, slots[formula.variable])
            case Equal():
                self.jump(op.UNLESS_EQUAL, failed, subject, self.value(formula.value, slots))
            case OfType(name="Bool"):
                self.match(Or((Equal(TRUE), Equal(FALSE))), subject, slots, failed)
            case OfType():
                self._test_type(formula, subject, failed)
            case Items():
                return self._match_items(formula, subject, slots, failed)
            case Entries():
                return self._match_entries(formula, subject, slots, failed)
            case Out():
                self.test_kind(subject, _MESSAGES[formula.persistent], failed)
                if formula.values is not None:
                    self.jump(op.UNLESS_SIZE, failed, subject, 1 + len(formula.values))
                inner = (formula.channel, *(formula.values or ()))
                return self.match_each(inner, self.unpack(op.UNPACK, subject, len(inner)), slots, failed)
            case And():
                return self.match_each(formula.operands, [subject] * len(formula.operands), slots, failed)
            case Or():
                matched = Label()
                for operand in formula.operands:
                    self.match(operand, subject, slots, next_operand := Label())
                    self.jump(op.JUMP, matched)
                    self.place(next_operand)
                self.jump(op.JUMP, failed)
                self.place(matched)
            case Not():
                self.match(formula.inner, subject, slots, refuted := Label())
                self.jump(op.JUMP, failed)
                self.place(refuted)
        return slots

    def match_each(
        self, formulae: Sequence[Formula], subjects: Sequence[Slot], slots: Slots, failed: Label
    ) -> Slots:
        for formula, subject in zip(formulae, subjects, strict=True):
            slots = self.match(formula, subject, slots, failed)
        return slots

    def test_kind(self, subject: Slot, kinds: Sequence[int], failed: Label) -> None:
        self.jump(op.UNLESS_KIND, failed, subject, sum(1 << kind for kind in kinds))

    def cases(self, subject: Slot, cases: Sequence[tuple[Formula, Callable[[], None]]]) -> None:
        """Emit each case's code, to run if the subject may satisfy its formula, and seldom otherwise."""
        shapes: dict[tuple[tuple[int, ...], ...], dict[tuple[Term, ...], list[Callable[[], None]]]] = {}
        for formula, emit in cases:
            ground = dict(ground_parts(formula))
            shapes.setdefault(tuple(ground), {}).setdefault(tuple(ground.values()), []).append(emit)
        for paths, alike in shapes.items():
            done, table = Label(), self.constant(self.address)
            if is_indexed := len(alike) > _FEW_CASES:
                self.emit(op.CASE, c=self.listed([table, *(self._part(subject, path) for path in paths)]))
                self.jump(op.JUMP, done)
            for values, emits in alike.items():
                if is_indexed:
                    self.registered.append((self.address, [table, *map(self.constant, values)]))
                for emit in emits:
                    emit()
                if is_indexed:
                    self.jump(op.JUMP, done)
            self.place(done)

    def _part(self, subject: Slot, path: Sequence[int]) -> Slot:
        for position in path:
            subject = self.result(op.PART, subject, position)
        return subject

    def _test_type(self, formula: OfType, subject: Slot, failed: Label) -> None:
        other, matched = Label(), Label()
        self.test_kind(subject, _KINDS.get(formula.name, []), other)
        self.jump(op.JUMP, matched)
        self.place(other)
        self.test_kind(subject, [heap.FOREIGN], failed)  # such as a huge integer
        self._match_in_python(formula, subject, {}, failed, None)
        self.place(matched)

    def _match_items(self, formula: Items, subject: Slot, slots: Slots, failed: Label) -> Slots:
        size = len(formula.items)
        self.test_kind(subject, [heap.TUPLE if formula.is_tuple else heap.LIST], failed)
        self.jump(op.UNLESS_SIZE if formula.rest is None else op.UNLESS_LONGER, failed, subject, size)
        slots = self.match_each(formula.items, self.unpack(op.UNPACK, subject, size), slots, failed)
        if formula.rest is None or formula.rest is ANYTHING:
            return slots
        return self.match(formula.rest, self.result(op.REST, subject, size), slots, failed)

    def _match_entries(self, formula: Entries, rest: Slot, slots: Slots, failed: Label) -> Slots:
        """Take the entries out one by one: those whose keys are values, and then the least of the others."""
        self.test_kind(rest, [heap.SET if formula.values is None else heap.MAP], failed)
        for key, value in sorted(_entries(formula), key=lambda entry: type(entry[0]) is not Equal):
            if type(key) is Equal:
                taken = self.value(key.value, slots)
                self.jump(op.UNLESS, failed, self.applied(".contains", [rest, taken]))
            else:
                self.jump(op.UNLESS, failed, self.applied("<", [self.constant(0), self._size(rest)]))
                keys = rest if formula.values is None else self.applied(".keys", [rest])
                taken = self.result(op.PART, self.applied(".toList", [keys]), 0)
                slots = self.match(key, taken, slots, failed)
            if value is not ANYTHING:
                slots = self.match(value, self.applied(".get", [rest, taken]), slots, failed)
            rest = self.applied(".delete", [rest, taken])
        if formula.rest is not None:
            return self.match(formula.rest, rest, slots, failed)
        self.jump(op.UNLESS_EQUAL, failed, self._size(rest), self.constant(0))
        return slots

    def _size(self, collection: Slot) -> Slot:
        return self.applied(".size", [collection])

    def _match_in_python(
        self, formula: Formula, subject: Slot, slots: Slots, failed: Label, only_way: Place | None
    ) -> Slots:
        known = variables_of(formula, slots)
        bound = {variable: self.slots() for variable in captures(formula) if variable not in slots}
        ways = partial(_ways, formula, known, tuple(bound), only_way)
        inputs = [subject, *(slots[name] for name in known)]
        self.jump(op.UNLESS_MATCH, failed, fallback=Fallback(ways, inputs, list(bound.values())))
        return slots | bound


def is_plain(formula: Formula, slots: Slots) -> bool:
    """Whether its outermost form needs no search, and it can bind its variables in one way at most."""
    if type(formula) is Or or type(formula) is Not:  # a negation may wait for a variable that is bound later
        return _binds_nothing(formula, slots)
    if type(formula) is Entries and not _takes_any_entries(formula, slots):
        return False
    if type(formula) in (Items, And, Out, Entries):
        return all(is_plain(part, slots) or _binds_nothing(part, slots) for part in formula.children())
    return type(formula) in (Anything, Capture, Equal, OfType)


def _binds_nothing(formula: Formula, slots: Slots) -> bool:
    return all(variable in slots for variable in captures(formula))


def _entries(formula: Entries) -> list[tuple[Formula, Formula]]:
    return list(zip(formula.keys, formula.values or [ANYTHING] * len(formula.keys), strict=True))


def _takes_any_entries(formula: Entries, slots: Slots) -> bool:
    """Whether the keys that are not values are sure to suit the first entries that they are tried on."""
    parts = [part for entry in _entries(formula) if type(entry[0]) is not Equal for part in entry]
    if not parts:
        return True
    bound = [part.variable for part in formula.walk() if type(part) is Capture]
    is_fresh = len(set(bound)) == len(bound) and slots.keys().isdisjoint(bound)
    parts.append(formula.rest or ANYTHING)
    return formula.takes_first and is_fresh and all(type(part) in (Anything, Capture) for part in parts)


def _ways(
    formula: Formula, known: Sequence[Node], bound: Sequence[Var], only_way: Place | None, *values: Term
) -> list[tuple[Term, ...]]:
    """The values of the bound variables in each way that the first value matches."""
    subject, *outer = values
    if formula.binds() and not set(known).isdisjoint(captures(formula)):  # a key's index may occur twice
        ways = formula.ways(subject, dict(zip(known, outer, strict=True)))
    elif only_way:
        with placed(only_way):
            found = cast(Formula, substituted(formula, known, *outer)).only_way(subject)
        ways = [] if found is None else [found]
    else:
        ways = cast(Formula, substituted(formula, known, *outer)).ways(subject, {})
    return [tuple([way[variable] for variable in bound]) for way in ways]
