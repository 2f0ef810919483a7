"""Reactions, and a compact list for millions of them."""

from array import array
from collections.abc import Iterator
from typing import Any, NamedTuple

from rhocalc.calculus.expressions import Reading
from rhocalc.calculus.processes import Send
from rhocalc.calculus.receipts import Arm, Receipt
from rhocalc.calculus.terms import Term
from rhocalc.theory.keys import Key

_WHOLE = 10_000  # this many are kept as they are, so that a small network pays nothing


class Reaction(NamedTuple):
    """A shape of redex. Each *slot* holds one instance of a species, and the receipt is in the first."""

    key: Key
    indices: tuple[Term, ...]
    species: tuple[int, ...]  # the cell of each slot
    receipt: Receipt | None  # None for a leak
    arm: Arm | None
    messages: tuple[Send, ...]  # one for each bind
    share: float  # how many redexes one choice of instances makes
    way: int = 0  # which of `all_bindings` it takes

    def comes_under(self, reading: Reading) -> bool:
        return self.key.comes_under(reading, self.indices)


class Reactions:
    """A leak, or one receipt with one message, is kept as its key, its arm and two cells."""

    def __init__(self, meaning: list[Any]) -> None:
        self._meaning = meaning
        self._heads: list[Reaction | Key] = []
        self._details: list[Any] = []  # indices and arm
        self._cells = array("i")
        self._latest: tuple[int, Reaction | None] = -1, None

    def copy(self, meaning: list[Any]) -> Reactions:
        twin = Reactions(meaning)
        twin._heads, twin._details, twin._cells = self._heads[:], self._details[:], self._cells[:]
        return twin

    def append(self, reaction: Reaction) -> None:
        if len(self._heads) < _WHOLE:
            self._heads.append(reaction)
            return
        key, indices, slots, receipt, arm, messages, share, way = reaction
        plain = not way and share == len(messages) == 1 and self._meaning[slots[-1]] is messages[0]
        plain = plain and (receipt is None or self._meaning[slots[0]] is receipt)
        self._latest = len(self._heads), reaction
        self._heads.append(key if plain else reaction)
        self._details += indices, arm
        self._cells.extend((slots[0], slots[-1]) if plain else (0, 0))

    def __getitem__(self, index: int) -> Reaction:
        head = self._heads[index]
        if isinstance(head, Reaction):
            return head
        latest, reaction = self._latest
        if latest == index and reaction:
            return reaction
        at = 2 * (index - _WHOLE)
        indices, arm = self._details[at : at + 2]
        host, cell = self._cells[at : at + 2]
        slots, receipt = ((host, cell), self._meaning[host]) if arm else ((cell,), None)
        return Reaction(head, indices, slots, receipt, arm, (self._meaning[cell],), 1)

    def __len__(self) -> int:
        return len(self._heads)

    def __iter__(self) -> Iterator[Reaction]:
        return map(self.__getitem__, range(len(self)))
