"""Temporal binding from Python. The rule is theories/temporal_binding.rho: this only sends it ticks."""

import os
from collections.abc import Hashable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rhocalc import limits
from rhocalc.api.model import load
from rhocalc.calculus.terms import Term
from rhocalc.calculus.values import as_float, whole
from rhocalc.engine.adapter import adapt, look_ahead, network_engine
from rhocalc.engine.interface import Entries
from rhocalc.engine.readings import levels
from rhocalc.errors import RhoError, suggestion
from rhocalc.simulate.run.steering import SteeredRun
from rhocalc.simulate.run.trajectory import Listener
from rhocalc.syntax.elaboration.scope import PROCESS

MOST_CELLS = 2048  # the connections, each an entry of the weight map, are the square of this


class TemporalBinding:
    """Cells that learn which token follows which. Keywords override the theory's params.

    A token is any hashable value, and takes the next free block of cells when it is first observed.
    `theory` may be the path of an edited copy.
    """

    def __init__(self, theory: str | os.PathLike[str] = "temporal_binding", /, **params: Any) -> None:
        program = load(theory, **params).admitted
        self._size, self._width = (
            whole(program.read(name), f"the param {name}", least=1) for name in ("cells", "width")
        )
        limits.within(self._size, MOST_CELLS, "cells")
        if self._width > self._size:
            raise RhoError("model", f"a width of {self._width} is more than the {self._size} cells")
        self._baseline, self._saturation = (
            as_float(program.read(name), f"the param {name}") for name in ("baseline", "saturation")
        )
        self._all = range(self._size)
        self._codes: dict[Hashable, int] = {}
        self._excite = program.read("excite!(Nil)", PROCESS)
        self._see = [program.read(f"see!({code}, Nil)", PROCESS) for code in range(self.capacity)]

        start = network_engine(program.theory, program.read("Ticks()", PROCESS))
        look_ahead(start, [self._excite, *self._see])  # so that no tick has to leave the kernel
        self._run = SteeredRun(start.net, (0, 0), Listener())
        self._entries: dict[tuple[str | range, ...], Entries] = {}

    def __repr__(self) -> str:
        return f"<TemporalBinding: {self._size} cells, {len(self._codes)} tokens, {self.ticks:,} ticks>"

    def observe(self, token: Hashable) -> None:
        """One tick, in which the token's cells are active."""
        if token not in self._codes:
            if len(self._codes) == self.capacity:
                message = (
                    f"no cells are left for {token!r} after {self.capacity} tokens; raise the param cells"
                )
                raise RhoError("limit", message)
            self._codes[token] = len(self._codes)
        self._tick(self._see[self._codes[token]])

    def excite(self) -> None:
        """One tick without input: the buffer's next token is replayed, and activation flows along C."""
        self._tick(self._excite)

    def predict(self, after: Hashable = None) -> dict[Hashable, float]:
        """The tokens that the last tick excites, strongest first, with the mean input to their cells.

        With `after`, those that this token would excite. Asking is no tick, so it teaches nothing.
        """
        if after is None:
            flow = self.matrix @ (self.activations - self._baseline)
        else:
            flow = self._saturation * self._read("C", self._all, self._all[self.cells(after)]).sum(axis=1)
        scores = flow[: len(self._codes) * self._width].reshape(-1, self._width).mean(axis=1)
        ranked = sorted(zip(self._codes, scores.tolist(), strict=True), key=lambda pair: -pair[1])
        return {token: score for token, score in ranked if score > 0}

    def cells(self, token: Hashable) -> slice:
        """Where a token's cells are, in `activations` and along either axis of `matrix`."""
        if token not in self._codes:
            hint = suggestion(str(token), map(str, self._codes))
            raise RhoError("model", f"the token {token!r} has not been observed{hint}")
        return slice(self._codes[token] * self._width, (self._codes[token] + 1) * self._width)

    @property
    def matrix(self) -> NDArray[np.float64]:
        """A copy of C, in which C[i, j] is the influence of cell j on cell i."""
        return self._read("C", self._all, self._all)

    @property
    def activations(self) -> NDArray[np.float64]:
        return self._read("activation", self._all)

    @property
    def tokens(self) -> list[Hashable]:
        """Those observed so far, in the order of their cells."""
        return list(self._codes)

    @property
    def capacity(self) -> int:
        """How many different tokens there are cells for."""
        return int(self._size // self._width)

    @property
    def ticks(self) -> int:
        return self._run.events

    def _tick(self, message: Term) -> None:
        before = self.ticks
        adapt(self._run.net).add(message, self._run.time)
        self._run.advance(steps=1)
        if self.ticks == before:
            raise RhoError("runtime", f"no key of the theory fires on {message!r}")

    def _read(self, table: str, *axes: range) -> NDArray[np.float64]:
        if (table, *axes) not in self._entries:
            indices = np.stack(np.meshgrid(*map(np.array, axes), indexing="ij"), axis=-1)
            self._entries[table, *axes] = Entries(table, indices.reshape(-1, len(axes)))
        return levels(adapt(self._run.net), self._entries[table, *axes]).reshape([*map(len, axes)])
