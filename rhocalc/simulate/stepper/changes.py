"""What a move of the stepper did."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from typing import Any, NamedTuple

from attrs import Factory, define

from rhocalc.calculus.printing import brief, indexed, show
from rhocalc.calculus.terms import Term
from rhocalc.calculus.values import NeedsGroups
from rhocalc.engine.network.network import Network
from rhocalc.engine.network.pricing import env_of, supplies
from rhocalc.engine.network.tables import Address
from rhocalc.errors import RhoError
from rhocalc.simulate.stepper.display import PAGE, Block, Sheet, Shown, figure, plural
from rhocalc.simulate.stepper.readings import level
from rhocalc.simulate.stepper.undo import differing, same_cells
from rhocalc.syntax.python_values import to_python

_STOPS = {
    "absorbed": "absorbed: nothing can fire",
    "interrupted": "paused by Ctrl-C",
    "condition": "the condition holds",
    "bound": "stopped at the bound on events; the condition has not held",
}
_LINES = 200  # of printed output


class Firing(NamedTuple):
    time: float
    key: str
    redex: str


@define(repr=False)
class Change(Shown):
    """`term`, `supply`, `weights` and `traces` give the value before and after of each thing that differs.

    `stop` is until, steps, absorbed, interrupted, condition or bound, or empty when nothing ran.
    """

    time: float
    events: int  # that this move fired; negative for one that went back
    term: dict[Term, tuple[int, int]]
    supply: dict[Term, tuple[int, int]]
    weights: dict[str, tuple[Term, Term]]
    traces: dict[str, tuple[Term, Term]]  # those that were written
    pending: int  # `after`s and `at`s
    stop: str = ""
    firings: list[Firing] = Factory(list)  # the last few
    output: list[str] = Factory(list)
    watched: dict[str, Term] = Factory(dict)  # None where there is no value

    def blocks(self) -> Iterator[Block]:
        if len(self.output) > _LINES:
            yield f"({plural(len(self.output) - _LINES, 'earlier line')} left out)"
        yield from self.output[-_LINES:]
        if self.events > len(self.firings):
            yield f"{plural(self.events, 'event')}, ending with"
        if self.firings:
            yield Sheet("rlw", (), [(figure(time), key, redex) for time, key, redex in self.firings])
        rows = [
            *_rows("term", self.term, brief),
            *_rows("supply", self.supply, brief),
            *_rows("weight", self.weights, str),
            *_rows("trace", self.traces, str),
        ]
        if rows:
            yield Sheet("lwrll", (), rows)
        for text, value in self.watched.items():
            yield f"{text} = {'undefined' if value is None else figure(value)}"
        notes = [f"time {figure(self.time)}", _STOPS.get(self.stop)]
        notes += [f"{plural(-self.events, 'event')} undone"] * (self.events < 0)
        notes += [f"{plural(self.pending, 'timer')} pending"] * (self.pending > 0)
        yield ", ".join(filter(None, notes))

    def as_dict(self) -> dict[str, Any]:
        return {
            "time": self.time,
            "events": self.events,
            "stop": self.stop or None,
            "firings": [firing._asdict() for firing in self.firings],
            "term": {show(species): counts for species, counts in self.term.items()},
            "supply": {show(species): counts for species, counts in self.supply.items()},
            "weights": {name: to_python(levels) for name, levels in self.weights.items()},
            "traces": {name: to_python(levels) for name, levels in self.traces.items()},
            "pending": self.pending,
            "output": self.output,
            "watched": {text: None if v is None else to_python(v) for text, v in self.watched.items()},
        }


def _rows(kind: str, changed: dict[Any, Any], text: Callable[[Any], str]) -> Iterator[tuple[str, ...]]:
    for position, (what, (before, after)) in enumerate(changed.items()):
        if position == PAGE // 2 and len(changed) > position + 1:
            yield "", f"and {len(changed) - position:,} more", "", "", ""
            return
        yield kind * (position == 0), text(what), figure(before), "→", figure(after)


def between(before: Network, after: Network, events: int, tokens: set[Term]) -> Change:
    counts, addresses = (_by_cell if same_cells(before, after) else _by_meaning)(before, after)
    levels: dict[bool, dict[str, tuple[Term, Term]]] = {False: {}, True: {}}
    for address in addresses:
        pair = level(before, address), level(after, address)
        levels[after.theory.tables[address[0]].is_trace][indexed(address[0], address[1:])] = pair
    return Change(
        time=after.machine.time,
        events=events,
        term={species: pair for species, pair in counts.items() if species not in tokens},
        supply={species: pair for species, pair in counts.items() if species in tokens},
        weights=levels[False],
        traces=levels[True],
        pending=after.machine.timers,
    )


def _by_cell(before: Network, after: Network) -> tuple[dict[Term, tuple[int, int]], Iterable[Address]]:
    net = max(before, after, key=lambda one: len(one.meaning))
    old, new = (
        value if len(value) == len(net.initial) else value + net.initial[len(value) :]
        for value in (before.machine.value, after.machine.value)
    )
    cells, meaning = differing(old, new).tolist(), net.meaning
    counts = {meaning[c]: (int(old[c]), int(new[c])) for c in cells if net.species.get(meaning[c]) == c}
    # A trace that is written with the value that it was last given changes only its second cell.
    near = [c - 1 if meaning[c] is None and _is_trace(net, c - 1) else c for c in cells]
    return counts, dict.fromkeys(meaning[c] for c in near if net.entries.get(meaning[c]) == c)


def _by_meaning(before: Network, after: Network) -> tuple[dict[Term, tuple[int, int]], Iterable[Address]]:
    had, has = before.counts(), after.counts()
    counts = {s: (had.get(s, 0), has.get(s, 0)) for s in had | has if had.get(s) != has.get(s)}
    were, are = _written(before), _written(after)
    return counts, [address for address in were | are if were.get(address) != are.get(address)]


def _is_trace(net: Network, cell: int) -> bool:
    return net.entries.get(net.meaning[cell]) == cell and net.theory.tables[net.meaning[cell][0]].is_trace


def _written(net: Network) -> dict[Address, Any]:
    value = net.machine.value
    return {
        address: value[cell : cell + 1 + _is_trace(net, cell)]
        for address, cell in net.entries.items()
        if value[cell] != net.initial[cell]
    }


def charged(net: Network, first: int = 0) -> set[Term]:
    """The messages that some key takes as its cost, in the reactions from `first` on."""
    tokens: set[Term] = set()
    for index in range(first, len(net.reactions)) if any(key.costs for key in net.theory.all_keys) else ():
        reaction = net.reactions[index]
        with suppress(RhoError, NeedsGroups):  # it is raised if that reaction ever has a redex
            tokens.update(supplies(reaction, env_of(reaction)))
    return tokens
