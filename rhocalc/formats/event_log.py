"""Every event of some runs, streamed to a file or gathered for a dataset."""

import csv
import io
import json
import os
from array import array
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rhocalc.calculus.printing import brief
from rhocalc.calculus.processes import parallel
from rhocalc.calculus.receipts import Receipt
from rhocalc.calculus.values import Subset
from rhocalc.engine.network.network import Network
from rhocalc.engine.network.reactions import Reaction
from rhocalc.engine.observables.frame import Column
from rhocalc.files import replacing
from rhocalc.report.text.tables import EVENT_SUFFIXES, cell
from rhocalc.simulate.recording.neurons import Neurons
from rhocalc.simulate.run.batch import EventSink
from rhocalc.syntax.python_values import to_python

_LONGEST_TEXT = 200


class Event(NamedTuple):
    """What all the firings of one reaction have in common."""

    key: str
    indices: list[Any]  # None for the `j...` of a threshold that is not written out
    neuron: str  # empty for a leak
    messages: str


class ByReaction:
    """Something worked out once for each reaction that fires, and then looked up for many events at once."""

    def __init__(self, start: Network, work_out: Callable[[Reaction, str], Any]) -> None:
        self._neurons = Neurons(start.species)
        self._work_out = work_out
        self._reactions = start.reactions
        self._forget()

    def _forget(self) -> None:
        self._values, self._known = np.empty(0, object), np.zeros(0, bool)
        self._names: dict[int, str] = {}

    def __call__(self, net: Network, fired: NDArray[np.int32]) -> NDArray[Any]:
        if net.reactions is not self._reactions:  # a rebuilt network numbers them afresh
            self._reactions = net.reactions
            self._forget()
        if (size := len(net.reactions)) > len(self._known):
            self._values = np.concatenate([self._values, np.empty(size, object)])
            self._known = np.concatenate([self._known, np.zeros(size, bool)])
        for index in dict.fromkeys(fired[~self._known[fired]].tolist()):
            reaction = net.reactions[index]
            self._values[index] = self._work_out(reaction, self._neuron(reaction.receipt))
            self._known[index] = True
        return self._values[fired]

    def _neuron(self, receipt: Receipt | None) -> str:
        if receipt is not None and id(receipt) not in self._names:
            self._names[id(receipt)] = self._neurons.name(receipt)
        return self._names.get(id(receipt), "")


def _event(reaction: Reaction, neuron: str) -> Event:
    indices = [None if type(index) is Subset else to_python(index) for index in reaction.indices]
    taken = brief(parallel((message, 1) for message in reaction.messages), _LONGEST_TEXT)
    # In braces it is still source text, and no spreadsheet takes its `@` for a formula.
    return Event(reaction.key.name, indices, neuron, f"{{{taken}}}" if reaction.messages else "")


@contextmanager
def event_file(path: str | os.PathLike[str], start: Network) -> Iterator[EventSink]:
    """JSON Lines or CSV, by the suffix. Only a line's time is printed afresh for each event."""
    import orjson

    as_json = Path(path).suffix.lower() in EVENT_SUFFIXES[1:]

    def ending(reaction: Reaction, neuron: str) -> bytes:
        event = _event(reaction, neuron)
        if as_json:
            return b"," + _json(event._asdict())[1:] + b"\n"
        indices = _json(event.indices).decode() if event.indices else ""
        csv.writer(line := io.StringIO(), lineterminator="\n").writerow(
            ["", event.key, indices, cell(neuron), event.messages]
        )
        return line.getvalue().encode(errors="backslashreplace")

    endings = ByReaction(start, ending)
    with replacing(path) as scratch, scratch.open("wb") as file:

        def write(net: Network, run: int, times: Column, fired: NDArray[np.int32]) -> None:
            opening = (b'{"run":%d,"time":' if as_json else b"%d,") % run
            printed = orjson.dumps(times, option=orjson.OPT_SERIALIZE_NUMPY)[1:-1]
            lines = opening + printed.replace(b",", b"%b" + opening) + b"%b"
            file.write(lines % tuple(endings(net, fired).tolist()))

        if not as_json:
            file.write(",".join(["run", "time", *Event._fields]).encode() + b"\n")
        yield write


def _json(value: Any) -> bytes:
    """Unlike orjson, this takes whole numbers of any size."""
    return json.dumps(value, separators=(",", ":")).encode()


class EventTable:
    """A sink that holds the events, as numbers for their distinct kinds."""

    def __init__(self, start: Network) -> None:
        self._kinds: dict[tuple[str, ...], int] = {}
        self._kind_of = ByReaction(start, self._kind)
        self._run, self._time, self._codes = array("i"), array("d"), array("i")

    def _kind(self, reaction: Reaction, neuron: str) -> int:
        key, indices, _, messages = _event(reaction, neuron)
        texts = key, _json(indices).decode() if indices else "", neuron, messages
        return self._kinds.setdefault(texts, len(self._kinds))

    def __call__(self, net: Network, run: int, times: Column, fired: NDArray[np.int32]) -> None:
        self._run += array("i", [run]) * len(times)
        self._time.frombytes(times.tobytes())
        self._codes.frombytes(self._kind_of(net, fired).astype(np.int32).tobytes())

    def coords(self) -> dict[str, Any]:
        kinds = np.array(list(self._kinds), object).reshape(-1, len(Event._fields))
        codes = np.asarray(self._codes)
        columns = {"run": np.asarray(self._run), "time": np.asarray(self._time)}
        columns |= {name: kinds[codes, n] for n, name in enumerate(Event._fields)}
        return {f"event_{name}": ("event", column) for name, column in columns.items()}
