"""The moves that led to the stepper's position, and going back through them."""

from collections import deque
from typing import NamedTuple

from rhocalc.errors import RhoError
from rhocalc.simulate.stepper.display import plural
from rhocalc.simulate.stepper.undo import Position, Rewindable, Snapshot

MEMORY = 60_000_000  # words, roughly, beyond which the oldest moves are forgotten
_NEAR = 1000  # a replay leaves a landmark this many events before its end


class Move(NamedTuple):
    """One command that changed the run. For `back` it is a step for each event, or one if it had none."""

    what: str
    time: float  # at its end
    events: int
    before: Position
    landmarks: tuple[Snapshot, ...] = ()  # positions within it, in order, from which a replay may start

    @property
    def steps(self) -> int:
        return max(1, self.events)

    @property
    def size(self) -> int:
        return self.before.size + sum(mark.size for mark in self.landmarks)


class History:
    def __init__(self) -> None:
        self.moves: deque[Move] = deque()
        self.forgotten = 0
        self._size = 0

    def add(self, move: Move) -> None:
        self.moves.append(move)
        self._size += move.size
        while self._size > MEMORY and len(self.moves) > 1:
            self._size -= self.moves.popleft().size
            self.forgotten += 1

    def back(self, run: Rewindable, steps: int) -> int:
        """Rewind the run, and say how many events that undid. If it fails, the history is as it was."""
        whole, left = [], steps
        for move in reversed(self.moves):
            if left < move.steps:
                break
            whole.append(move)
            left -= move.steps
        if left and len(whole) == len(self.moves):
            why = "; older moves have been forgotten, to save memory" * bool(self.forgotten)
            have = f"only {plural(steps - left, 'step')}" if whole else "nothing"
            raise RhoError("model", f"{have} can be undone{why}")
        for move in whole:
            run.rewind(move.before)
        shorter = _shortened(run, self.moves[-1 - len(whole)], left) if left else None
        for _ in range(len(whole) + bool(left)):
            self._size -= self.moves.pop().size
        if shorter:
            self.add(shorter)
        return left + sum(move.events for move in whole)


def _shortened(run: Rewindable, move: Move, by: int) -> Move:
    """Replay a move, and stop `by` events before its end."""
    target = run.events - by
    run.rewind(move.before)
    before, landmarks = run.snapshot(), [mark for mark in move.landmarks if mark.bookmark.events <= target]
    if landmarks:
        run.rewind(landmarks[-1])
    if target - run.events > 2 * _NEAR:  # so that the next few `back`s are quick
        _replay(run, target - _NEAR)
        landmarks.append(run.snapshot())
    _replay(run, target)
    what = move.what.removesuffix(", in part") + ", in part"
    return Move(what, run.time, move.events - by, before, tuple(landmarks))


def _replay(run: Rewindable, events: int) -> None:
    if run.advance(steps=events - run.events) == "interrupted":
        raise KeyboardInterrupt
