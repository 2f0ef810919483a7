"""Turns the numbers in a run's log into keys, indices and neurons, and gathers them as arrays."""

import json
from array import array
from collections.abc import Callable, Container, Hashable, Iterable
from functools import lru_cache
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import DTypeLike, NDArray

from rhocalc.calculus.printing import brief
from rhocalc.calculus.processes import parallel
from rhocalc.calculus.terms import Term
from rhocalc.calculus.values import Subset
from rhocalc.engine.adapter import adapt
from rhocalc.engine.interface import Engine, Incremental, Shape
from rhocalc.errors import RhoError, suggestion
from rhocalc.simulate.recording.neurons import Neurons
from rhocalc.syntax.python_values import to_python
from rhocalc.theory.theory import Theory

type Times = NDArray[np.float64]
type Numbers = NDArray[np.int32]

SPIKE_KEYS = frozenset(["fire", "evoke", "spike", "force"])
NO_INDEX = -1  # in an array of indices, where a key has no whole number
_LONGEST_TEXT = 200


class Event(NamedTuple):
    """An event without its time."""

    key: str
    indices: list[Any]  # None for the `j...` of a threshold that is not written out
    neuron: str  # empty for a leak
    messages: str


class PerEvent:
    """A function of an event's shape, worked out once for each distinct event and looked up for the rest."""

    def __init__(
        self,
        function: Callable[[Shape], Any],
        dtype: DTypeLike = np.int32,
        *,
        reads: Literal["key", "receipt", "messages"] = "messages",
    ) -> None:
        """`reads` is the most that the function looks at. It may always look at the key's indices."""
        self._function, self._reads = function, reads
        self._numbering: Hashable = None
        self._values, self._known = np.empty(0, dtype), np.zeros(0, bool)

    def __call__(self, engine: Engine, events: Numbers) -> NDArray[Any]:
        if not isinstance(engine, Incremental):
            return self._afresh(engine, events)
        if self._reads != "messages":
            events = engine.reactions_of(events, same_receipt=self._reads == "receipt")
        if events.min(initial=0) < 0:
            return self._afresh(engine, events)
        if engine.numbering is not self._numbering:
            self._numbering, self._known = engine.numbering, self._known[:0]
        if (size := int(events.max(initial=0)) + 1) > len(self._known):
            self._values = np.resize(self._values, 2 * size)
            self._known = np.concatenate([self._known, np.zeros(2 * size - len(self._known), bool)])
        for number in dict.fromkeys(events[~self._known[events]].tolist()):
            self._values[number] = self._function(engine.event(number))
            self._known[number] = True
        return self._values[events]

    def _afresh(self, engine: Engine, events: Numbers) -> NDArray[Any]:
        distinct, first, positions = np.unique(events, return_index=True, return_inverse=True)
        values = np.empty(len(distinct), self._values.dtype)
        for position in np.argsort(first):
            values[position] = self._function(engine.event(int(distinct[position])))
        return values[positions]


def neuron_namer(start: Engine) -> Callable[[Shape], str]:
    """A function that names the neuron of an event. A leak has none."""
    name = lru_cache(2**16)(Neurons(species for species, _ in start.configuration().species).name)
    return lambda shape: name(shape.receipt) if shape.receipt else ""


def describer(start: Engine) -> Callable[[Shape], Event]:
    neuron = neuron_namer(start)

    def describe(shape: Shape) -> Event:
        taken = brief(parallel((message, 1) for message in shape.messages), _LONGEST_TEXT)
        # In braces it is still source text, and no spreadsheet takes its `@` for a formula.
        messages = f"{{{taken}}}" if shape.messages else ""
        return Event(shape.key.name, _plain(shape.indices), neuron(shape), messages)

    return describe


def spike_keys(theory: Theory) -> frozenset[str]:
    """The keys whose events are spikes. If there is none, a raster shows every firing of a receipt."""
    return SPIKE_KEYS.intersection(key.name for key in theory.all_keys)


def chosen_keys(theory: Theory, names: str | Iterable[str]) -> dict[str, int]:
    """Each of these keys with its number of indices. An unknown name is an error."""
    known = {key.name: len(key.indices) for key in theory.all_keys}
    chosen = {}
    for name in [names] if isinstance(names, str) else names:
        if name not in known:
            hint = suggestion(str(name), known) or f"; its keys are {', '.join(known)}"
            raise RhoError("model", f"the model has no key named {name}{hint}")
        chosen[name] = known[name]
    return chosen


def compact_json(value: Any) -> str:
    """Unlike orjson, this takes whole numbers of any size."""
    return json.dumps(value, separators=(",", ":"))


def _plain(indices: Iterable[Term]) -> list[Any]:
    return [None if type(index) is Subset else to_python(index) for index in indices]


class KeyEvents(NamedTuple):
    """The events of one key, in order."""

    times: Times
    indices: NDArray[np.int64]  # a row for each event, and a column for each index of the key


class KeyCodes:
    """Gives each event of the chosen keys a code for its key and indices, and every other event -1."""

    def __init__(self, theory: Theory, keys: str | Iterable[str]) -> None:
        self.keys = chosen_keys(theory, keys)
        self.kinds: dict[tuple[str, tuple[Term, ...]], int] = {}  # in the order of their codes
        self.of = PerEvent(self._code, reads="key")
        self._width = max([1, *self.keys.values()])
        self._rows = array("q")  # for each code: its key's position, then its indices

    def _code(self, shape: Shape) -> int:
        name, indices = kind = shape.key.name, shape.indices
        if name not in self.keys:
            return -1
        if kind not in self.kinds:
            self.kinds[kind] = len(self.kinds)
            row = [index if type(index) is int and abs(index) < 2**63 else NO_INDEX for index in indices]
            self._rows.extend([[*self.keys].index(name), *row, *[NO_INDEX] * (self._width - len(row))])
        return self.kinds[kind]

    def _table(self, codes: Numbers) -> NDArray[np.int64]:
        return np.frombuffer(self._rows, np.int64).reshape(-1, 1 + self._width)[codes]

    def indices(self, codes: Numbers) -> NDArray[np.int64]:
        """A row for each code, with as many columns as the widest key has indices."""
        return self._table(codes)[:, 1:]

    def by_key(self, times: Times, codes: Numbers) -> dict[str, KeyEvents]:
        table, found = self._table(codes), {}
        for position, (name, width) in enumerate(self.keys.items()):
            own = table[:, 0] == position
            found[name] = KeyEvents(times[own], table[own, 1 : 1 + width])
        return found


class _Gathered:
    """A sink that keeps the run, the time and a code of each event whose code is not negative."""

    keys: Container[str] | None = None  # those whose events it keeps; None for all

    def __init__(self, code_of: PerEvent) -> None:
        self._code_of = code_of
        self._run, self._time, self._codes = array("i"), array("d"), array("i")

    def __call__(self, net: Any, run: int, times: Times, events: Numbers) -> None:
        codes = self._code_of(adapt(net), events)
        kept = np.flatnonzero(codes >= 0)
        self._run += array("i", [run]) * len(kept)
        self._time.frombytes(times[kept].tobytes())
        self._codes.frombytes(codes[kept].tobytes())

    def _coords(self, texts: dict[str, list[str]], are_spikes: bool) -> dict[str, Any]:
        """`texts` has columns by code."""
        codes = np.asarray(self._codes)
        return {
            "event_run": ("event", np.asarray(self._run)),
            "event_time": ("event", np.asarray(self._time), {"named": int(are_spikes)}),
            **{f"event_{name}": ("event", np.array(text, object)[codes]) for name, text in texts.items()},
        }


class EventTable(_Gathered):
    """Every event, with its key, indices, neuron and messages as text."""

    def __init__(self, start: Any) -> None:
        self._kinds: dict[tuple[str, ...], int] = {}
        self._spike_keys = spike_keys(adapt(start).theory)
        describe = describer(adapt(start))

        def code(shape: Shape) -> int:
            key, indices, neuron, messages = describe(shape)
            texts = key, compact_json(indices) if indices else "", neuron, messages
            return self._kinds.setdefault(texts, len(self._kinds))

        super().__init__(PerEvent(code))

    def coords(self) -> dict[str, Any]:
        texts = {name: [kind[n] for kind in self._kinds] for n, name in enumerate(Event._fields)}
        named = self._spike_keys
        spikes = [bool(neuron) and (key in named or not named) for key, _, neuron, _ in self._kinds]
        spiked = np.array(spikes, bool)[np.asarray(self._codes)]
        return self._coords(texts, bool(named)) | {"event_spike": ("event", spiked)}


class KeyEventTable(_Gathered):
    """The events of chosen keys, with their indices as whole numbers. The first index names the neuron."""

    def __init__(self, start: Any, keys: str | Iterable[str]) -> None:
        self._kinds = KeyCodes(adapt(start).theory, keys)
        self.keys = self._kinds.keys
        super().__init__(self._kinds.of)

    def coords(self) -> dict[str, Any]:
        kinds = [(key, _plain(indices)) for key, indices in self._kinds.kinds]
        texts = {
            "key": [key for key, _ in kinds],
            "indices": [compact_json(indices) if indices else "" for _, indices in kinds],
            "neuron": [str(indices[0]) if indices else key for key, indices in kinds],
        }
        index = self._kinds.indices(np.asarray(self._codes))
        coords = self._coords(texts, SPIKE_KEYS.issuperset(self._kinds.keys))
        return coords | {"event_index": (("event", "event_position"), index)}


def event_table(start: Any, events: bool | str | Iterable[str]) -> EventTable | KeyEventTable | None:
    """The sink for a choice of events: all, none, or those of some keys."""
    if isinstance(events, str | Iterable):
        return KeyEventTable(start, events)
    return EventTable(start) if events else None
