"""The stepper's term, weights and history, each a page at a time."""

from collections.abc import Iterator, Mapping
from typing import Any, Self

from rhocalc.calculus.printing import brief, indexed, show
from rhocalc.calculus.processes import Send, parallel
from rhocalc.engine.interface import Engine
from rhocalc.engine.readings import level
from rhocalc.simulate.stepper.display import PAGE, Answer, Block, Shown, Table, figure, paged, plural
from rhocalc.simulate.stepper.history import History
from rhocalc.syntax.python_values import to_python
from rhocalc.theory.theory import Intervention


class _Paged(Shown):
    """Rows, each with a text by which it can be picked out."""

    _rows: list[Any]
    _page = 1

    def page(self, number: int = 1, containing: str = "") -> Self:
        """The view of one page of the rows whose text has this in it, spaces aside."""
        if wanted := containing.replace(" ", ""):
            self._rows = [row for row in self._rows if wanted in self._text(row).replace(" ", "")]
        paged(len(self._rows), number)
        self._page = number
        return self

    def _text(self, row: Any) -> str:
        raise NotImplementedError


class TermView(_Paged):
    """`counts` has the number of each part by its text, and `str` gives the whole term as source."""

    def __init__(self, engine: Engine) -> None:
        self._present = engine.counts()
        messages_first = sorted(self._present.items(), key=lambda pair: type(pair[0]) is not Send)
        timers = engine.configuration().timers if engine.machine.timers else []
        self._rows = [(count, None, part) for part, count in messages_first]
        self._rows += [(1, due, what) for due, _, what in sorted(timers, key=lambda timer: timer[:2])]

    @property
    def counts(self) -> dict[str, int]:
        return {show(part): count for part, count in self._present.items()}

    def __eq__(self, other: object) -> bool:
        """Whether the terms are congruent. What is pending is no part of a term."""
        return self._present == other._present if isinstance(other, TermView) else NotImplemented

    def __hash__(self) -> int:
        return hash(frozenset(self._present.items()))

    def __str__(self) -> str:
        return show(parallel(self._present.items()))

    def _text(self, row: Any) -> str:
        _, due, what = row
        text = f"the `at` of {what.block.place}" if type(what) is Intervention else brief(what, 2000)
        return text if due is None else f"at {figure(due)}: {text}"

    def blocks(self) -> Iterator[Block]:
        positions, footer = paged(len(self._rows), self._page)
        rows = [
            (f"{row[0]} of" * (row[0] > 1), self._text(row)) for row in map(self._rows.__getitem__, positions)
        ]
        yield (
            Table("rw", (), rows, wraps_source=True)
            if rows
            else "no part matches"
            if self._present
            else "Nil"
        )
        yield from footer

    def as_dict(self) -> dict[str, Any]:
        present = {show(part): count for count, due, part in self._rows if due is None}
        return {"term": present, "pending": [self._text(row) for row in self._rows if row[1] is not None]}


class Weights(_Paged, Mapping[str, float]):
    """A mapping from `w[0, 1]` to its value. Those that have changed are shown first."""

    def __init__(self, engine: Engine) -> None:
        rows = [
            (indexed(address[0], address[1:]), level(engine, address), first)
            for address, first in engine.entries()
        ]
        self._levels = {name: float(now) for name, now, _ in rows}
        self._rows = sorted(rows, key=lambda row: row[1] == row[2])

    def __getitem__(self, name: str) -> float:
        return self._levels[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._levels)

    def __len__(self) -> int:
        return len(self._levels)

    def _text(self, row: Any) -> str:
        return str(row[0])

    def blocks(self) -> Iterator[Block]:
        positions, footer = paged(len(self._rows), self._page)
        rows = [
            (name, figure(now), figure(first)) for name, now, first in map(self._rows.__getitem__, positions)
        ]
        yield Table("wrr", ("weight", "now", "at first"), rows) if rows else "no weights"
        yield from footer

    def as_dict(self) -> dict[str, Any]:
        return {"weights": {name: to_python(now) for name, now, _ in self._rows}}


def moves(history: History, page: int | None) -> Answer:
    every = list(history.moves)
    positions, footer = paged(len(every), max(1, -(-len(every) // PAGE)) if page is None else page)
    rows = [
        (str(history.forgotten + n + 1), every[n].what, f"{every[n].events:,}", figure(every[n].time))
        for n in positions
    ]
    return Answer(
        Table("rwrr", ("#", "move", "events", "time"), rows) if rows else "no moves yet",
        *footer,
        *[f"{plural(history.forgotten, 'earlier move')} forgotten, to save memory"] * bool(history.forgotten),
        history=[{"move": move.what, "events": move.events, "time": move.time} for move in every],
    )
