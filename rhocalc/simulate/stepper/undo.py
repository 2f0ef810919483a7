"""A run that can be put back exactly as it was: its configuration, its generator and its future path.

A position is kept as a whole copy of the engine, or as a patch where the engine offers one.
"""

from typing import NamedTuple

from rhocalc.engine.adapter import adapt
from rhocalc.engine.interface import Engine, Incremental, Patch
from rhocalc.simulate.run.steering import Bookmark, SteeredRun
from rhocalc.simulate.run.trajectory import Listener


class Snapshot(NamedTuple):
    """A whole position."""

    engine: Engine
    bookmark: Bookmark

    @property
    def size(self) -> int:
        return self.engine.size


class Difference(NamedTuple):
    """A position, as it differs from the one that followed it."""

    patch: Patch
    bookmark: Bookmark

    @property
    def size(self) -> int:
        return self.patch.size


type Position = Snapshot | Difference


class Rewindable(SteeredRun):
    """`committed` is the position at the last `commit`, to which `rewind` can always return."""

    def __init__(self, start: Engine, key: tuple[int, int], listener: Listener) -> None:
        super().__init__(start.net, key, listener)
        self.catch_up()
        self.committed = self.snapshot()

    @property
    def engine(self) -> Engine:
        return adapt(self.net)

    def snapshot(self) -> Snapshot:
        return Snapshot(self.engine.copy(), self.bookmark())

    def commit(self) -> Position:
        """Accept the present position, and give the way back to the one before."""
        before, engine = self.committed, self.engine
        patches = engine.patches(before.engine) if isinstance(engine, Incremental) else None  # type: ignore[arg-type]
        if patches is None:
            self.committed = self.snapshot()
            return before
        back, forth = patches
        forth.apply(before.engine)
        self.committed = Snapshot(before.engine, self.bookmark())
        return Difference(back, before.bookmark)

    def rewind(self, to: Position) -> None:
        if isinstance(to, Snapshot):
            self.adopt(to.engine.copy().net)
        else:
            to.patch.apply(self.engine)
        self.return_to(to.bookmark)
