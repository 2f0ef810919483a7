"""Listens to one move of the stepper."""

from collections import deque
from threading import Event

import numpy as np

from rhocalc.engine.interface import Shape
from rhocalc.simulate.recording.events import KeyCodes, KeyEvents, Numbers, Times
from rhocalc.simulate.run.trajectory import Listener, Run
from rhocalc.simulate.stepper.changes import Firing
from rhocalc.simulate.stepper.undo import Rewindable

RECENT = 5  # firings that a move names

type Progress = tuple[int, int, deque[tuple[float, Shape]]]


class Witness(Listener):
    """Keeps what the move prints, the recorded keys' events and, if it `describes`, its last firings."""

    pressed: Event | None = None  # set by Ctrl-C

    def __init__(self, recorder: KeyCodes | None = None, describes: bool = False) -> None:
        self.output: list[str] = []
        self._recorder = recorder
        self._describes = describes
        self._recent: deque[tuple[float, Shape]] = deque(maxlen=RECENT)
        self._logs: list[tuple[Times, Numbers]] = [(np.empty(0), np.empty(0, np.int32))]

    @property
    def interrupted(self) -> bool:
        return self.pressed is not None and self.pressed.is_set()

    def firings(self) -> list[Firing]:
        return [Firing(time, shape.label, shape.text()) for time, shape in self._recent]

    def recorded(self) -> dict[str, KeyEvents]:
        if self._recorder is None:
            return {}
        times, codes = zip(*self._logs, strict=True)
        return self._recorder.by_key(np.concatenate(times), np.concatenate(codes))

    def progress(self) -> Progress:
        return len(self.output), len(self._logs), self._recent.copy()

    def forget_since(self, progress: Progress) -> None:
        lines, logs, self._recent = progress
        del self.output[lines:], self._logs[logs:]

    def flush(self, run: Run) -> None:
        assert isinstance(run, Rewindable)
        times, events = run.logged()
        if self._describes:
            shapes = map(run.engine.event, events[-RECENT:].tolist())
            self._recent += zip(times[-RECENT:].tolist(), shapes, strict=True)
        if self._recorder:
            codes = self._recorder.of(run.engine, events)
            self._logs.append((times[codes >= 0], codes[codes >= 0]))

    def printed(self, run: Run, lines: tuple[str, ...]) -> None:
        self.output += lines

    def tick(self, run: Run) -> bool:
        return self.interrupted
