"""What a move of the stepper did."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

from attrs import Factory, define

from rhocalc.calculus.printing import brief, indexed, show
from rhocalc.calculus.processes import Send
from rhocalc.calculus.terms import Term, Var, is_closed
from rhocalc.engine.interface import Address, Engine, Incremental
from rhocalc.engine.readings import level
from rhocalc.simulate.recording.events import KeyEvents
from rhocalc.simulate.stepper.display import PAGE, Block, Shown, Table, figure, plural
from rhocalc.syntax.python_values import to_python
from rhocalc.theory.rates import is_op
from rhocalc.theory.theory import Theory

_STOPS = {
    "absorbed": "absorbed: nothing can fire",
    "interrupted": "paused by Ctrl-C",
    "condition": "the condition holds",
    "bound": "stopped at the bound on events; the condition has not held",
}
_LINES = 200  # of printed output

type Counts = dict[Term, tuple[int, int]]
type Levels = dict[str, tuple[Term, Term]]


class Firing(NamedTuple):
    time: float
    key: str
    redex: str


@define(repr=False)
class Change(Shown):
    """`term`, `supply`, `weights` and `traces` give the value before and after of each thing that differs.

    They and `firings` are empty if the stepper has no undo.
    `stop` is until, steps, absorbed, interrupted, condition or bound, or empty when nothing ran.
    """

    time: float
    events: int  # that this move fired; negative for one that went back
    term: Counts
    supply: Counts
    weights: Levels
    traces: Levels  # those that were written
    pending: int  # `after`s and `at`s
    stop: str = ""
    firings: list[Firing] = Factory(list)  # the last few
    output: list[str] = Factory(list)
    watched: dict[str, Term | None] = Factory(dict)  # None where there is no value
    recorded: dict[str, KeyEvents] = Factory(dict)  # by key

    def blocks(self) -> Iterator[Block]:
        if len(self.output) > _LINES:
            yield f"({plural(len(self.output) - _LINES, 'earlier line')} left out)"
        yield from self.output[-_LINES:]
        if self.events > len(self.firings):
            yield plural(self.events, "event") + ", ending with" * bool(self.firings)
        if self.firings:
            yield Table(
                "rlw",
                (),
                [(figure(time), key, redex) for time, key, redex in self.firings],
                wraps_source=True,
            )
        rows = [
            *_rows("term", self.term, brief),
            *_rows("supply", self.supply, brief),
            *_rows("weight", self.weights, str),
            *_rows("trace", self.traces, str),
        ]
        if rows:
            yield Table("lwrll", (), rows)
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


def between(before: Engine, after: Engine) -> tuple[Counts, Counts, Levels, Levels]:
    """The `term`, `supply`, `weights` and `traces` of a change."""
    found = after.differences(before) if isinstance(after, Incremental) else None  # type: ignore[arg-type]
    counts, addresses = found or _differences(before, after)
    levels: dict[bool, Levels] = {False: {}, True: {}}
    for address in addresses:
        old, new = level(before, address), level(after, address)
        is_trace = after.theory.tables[address[0]].is_trace
        if old != new or (is_trace and new):  # a trace that was written is listed even at the same value
            levels[is_trace][indexed(address[0], address[1:])] = old, new
    tokens = {species for species in counts if _is_token(after.theory, species)}
    term = {species: pair for species, pair in counts.items() if species not in tokens}
    supply = {species: pair for species, pair in counts.items() if species in tokens}
    return term, supply, levels[False], levels[True]


def _differences(before: Engine, after: Engine) -> tuple[Counts, Iterable[Address]]:
    old, new = before.configuration(), after.configuration()
    had, has = before.counts(), after.counts()
    counts = {s: (had.get(s, 0), has.get(s, 0)) for s in had | has if had.get(s, 0) != has.get(s, 0)}
    traces = [a for a in old.traces | new.traces if old.traces.get(a) != new.traces.get(a)]
    return counts, [*(old.weights | new.weights), *traces]


def _is_token(theory: Theory, species: Term) -> bool:
    """Whether a species is an empty message on a channel from which some key takes its cost."""
    if type(species) is not Send or species.values or species.persistent:
        return False
    sources = (cost.channel for key in theory.all_keys for cost in key.costs if cost.amount != 0)
    return any(type(source) is not Var and _could_be(source, species.channel) for source in sources)


def _could_be(written: Term, value: Term) -> bool:
    """Whether a term of a key could have this value, for some values of the key's indices."""
    if is_op(written, "list"):
        if type(value) is not tuple or len(value) != len(written.args):
            return False
        return all(map(_could_be, written.args, value))
    return not is_closed(written) or written == value
