"""Collects instructions, slots and constants. All routines of a model share one array of each."""

import copy
from array import array
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Self

from rhocalc.calculus.terms import Node, Term
from rhocalc.interpreter.bytecode import instructions as op

type Slot = int
type Slots = dict[Node, Slot]  # where each variable's value is


class Unsupported(Exception):
    """The model needs something that only the enumerated network offers."""


class Fallback(NamedTuple):
    """What Python does for an instruction: it calls a function on the values in some slots."""

    function: Callable[..., Any]
    inputs: Sequence[Slot]
    outputs: Sequence[Slot] = ()  # for a pattern, the slots of its variables
    reads_term: bool = False  # whether its first argument is the whole term, as counts


class Closure(NamedTuple):
    """What a closure of some template stands for: this term, with these variables replaced."""

    term: Term
    variables: tuple[Node, ...]


class Label:
    """An address that instructions may jump to before it is known."""

    def __init__(self) -> None:
        self.address = 0
        self.waiting: list[int] = []


class Assembler:
    def __init__(self) -> None:
        self.code = array("i", [op.RETURN, 0, 0, 0])  # address 0 is the routine that does nothing
        self.arguments = array("i")
        self.slot_count = 0
        self.unloaded: list[tuple[Slot, Term]] = []  # constants that are not yet in the heap
        self.fallbacks: dict[int, Fallback] = {}  # by address
        self.closures: dict[int, Closure] = {}  # by the offset of the template
        self.registered: list[tuple[int, list[Slot]]] = []  # the address of each indexed case, and its key
        self._constants: dict[Any, tuple[Slot, Term]] = {}  # the term is held, so that its id stays its own

    def copy(self) -> Self:
        """An assembler that can go on without changing this one."""
        twin = copy.copy(self)
        for name, value in vars(self).items():
            if isinstance(value, array | list | dict):
                setattr(twin, name, copy.copy(value))
        return twin

    @property
    def address(self) -> int:
        return len(self.code)

    def slots(self, count: int = 1) -> Slot:
        """The first of some consecutive new slots."""
        self.slot_count += count
        return self.slot_count - count

    def constant(self, term: Term) -> Slot:
        # Congruent processes may differ in the order that they run in, so those are told apart.
        known = (type(term), term) if type(term) in (int, str, float) else id(term)
        if known not in self._constants:
            self._constants[known] = self.slots(), term
            self.unloaded.append(self._constants[known])
        return self._constants[known][0]

    def listed(self, numbers: Sequence[int]) -> int:
        self.arguments.extend((len(numbers), *numbers))
        return len(self.arguments) - len(numbers) - 1

    def emit(
        self, operation: int, a: int = 0, b: int = 0, c: int = 0, fallback: Fallback | None = None
    ) -> None:
        if fallback:
            self.fallbacks[self.address] = fallback
        self.code.extend((operation, a, b, c))

    def result(self, operation: int, b: int = 0, c: int = 0, fallback: Fallback | None = None) -> Slot:
        """Emit an instruction whose result goes to a new slot."""
        self.emit(operation, slot := self.slots(), b, c, fallback)
        return slot

    def jump(
        self, operation: int, label: Label, b: int = 0, c: int = 0, fallback: Fallback | None = None
    ) -> None:
        if not label.address:
            label.waiting.append(self.address)
        self.emit(operation, label.address, b, c, fallback)

    def place(self, label: Label) -> Label:
        label.address = self.address
        for address in label.waiting:
            self.code[address + 1] = label.address
        return label

    def push(self, *slots: Slot) -> None:
        self.emit(op.PUSH, c=self.listed(slots))

    def build(self, kind: int, slots: Sequence[Slot]) -> Slot:
        return self.result(op.BUILD, kind, self.listed(slots))

    def unpack(self, operation: int, source: int, count: int) -> range:
        first = self.slots(count)
        if count:
            self.emit(operation, first, source, count)
        return range(first, first + count)
