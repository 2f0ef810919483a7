"""Streams the events of some runs to a CSV or JSON Lines file."""

import csv
import io
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

lazy import orjson

from rhocalc.files import FilePath, replacing
from rhocalc.formats.csv_files import cell
lazy from rhocalc.engine.adapter import adapt
lazy from rhocalc.engine.interface import Shape
lazy from rhocalc.simulate.recording.events import (
    Event,
    Numbers,
    PerEvent,
    Times,
    chosen_keys,
    compact_json,
    describer,
)
lazy from rhocalc.simulate.run.batch import EventSink

EVENT_SUFFIXES = (".csv", ".jsonl", ".ndjson")


@contextmanager
def event_file(path: FilePath, start: Any, keys: Collection[str] = ()) -> Iterator[EventSink]:
    """The format goes by the suffix. With `keys`, only their events are written.

    The rest of a line is printed once for each distinct event, so that only its time costs anything.
    """
    as_json = Path(path).suffix.lower() in EVENT_SUFFIXES[1:]
    chosen, describe = chosen_keys(adapt(start).theory, keys), describer(adapt(start))

    def ending(shape: Shape) -> bytes:
        event = describe(shape)
        if as_json:
            return f",{compact_json(event._asdict())[1:]}\n".encode()
        indices = compact_json(event.indices) if event.indices else ""
        csv.writer(line := io.StringIO(), lineterminator="\n").writerow(
            ["", event.key, indices, cell(event.neuron), event.messages]
        )
        return line.getvalue().encode(errors="backslashreplace")

    endings, is_chosen = PerEvent(ending, object), PerEvent(lambda shape: shape.key.name in chosen, bool)
    with replacing(path) as scratch, scratch.open("wb") as file:

        def write(net: Any, run: int, times: Times, events: Numbers) -> None:
            if chosen:
                kept = is_chosen(adapt(net), events)
                times, events = times[kept], events[kept]
            if len(events):
                opening = (b'{"run":%d,"time":' if as_json else b"%d,") % run
                printed = orjson.dumps(times, option=orjson.OPT_SERIALIZE_NUMPY)[1:-1]
                lines = opening + printed.replace(b",", b"%b" + opening) + b"%b"
                file.write(lines % tuple(endings(adapt(net), events).tolist()))

        if not as_json:
            file.write(",".join(["run", "time", *Event._fields]).encode() + b"\n")
        yield write
