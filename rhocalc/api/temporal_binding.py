"""Temporal binding from Python. The rule is theories/temporal_binding.rho: this only sends it ticks."""

import os
from collections.abc import Hashable
from itertools import product
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rhocalc import limits
from rhocalc.api.model import load
from rhocalc.calculus.terms import Term
from rhocalc.calculus.values import as_float, whole
from rhocalc.engine.network.network import Network
from rhocalc.errors import RhoError, suggestion
from rhocalc.simulate.run.trajectory import Listener, Run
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
        self._codes: dict[Hashable, int] = {}
        self._excite = program.read("excite!(Nil)", PROCESS)
        self._see = [program.read(f"see!({code}, Nil)", PROCESS) for code in range(self.capacity)]

        start = Network.start(program.theory, program.read("Ticks()", PROCESS))
        with limits.bulk():  # once every tick is a known reaction, none has to leave the kernel
            for message in (self._excite, *self._see):
                start.resolve(start.arrival(message), arrival=True)
        start.anticipate()
        self._run = Run(start, (0, 0), Listener())
        self._located: dict[tuple[str, Network], NDArray[np.intp]] = {}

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
            flow = self._saturation * self._read("C", 2, (slice(None), self.cells(after))).sum(axis=1)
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
        return self._read("C", 2)

    @property
    def activations(self) -> NDArray[np.float64]:
        return self._read("activation", 1)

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
        return self._run.sampler.events

    def _tick(self, message: Term) -> None:
        machine, before = self._run.net.machine, self.ticks
        self._run.net.schedule(machine.time, machine.sequence, message)
        self._run.advance(steps=1)
        if self.ticks == before:
            raise RhoError("runtime", f"no key of the theory fires on {message!r}")

    def _read(self, table: str, rank: int, part: Any = ...) -> NDArray[np.float64]:
        net = self._run.net
        if (table, net) not in self._located:
            net.own()
            cells = [net.entry((table, *at)) for at in product(range(self._size), repeat=rank)]
            self._located = {known: at for known, at in self._located.items() if known[1] is net}
            self._located[table, net] = np.reshape(cells, (self._size,) * rank)
        values: NDArray[np.float64] = np.frombuffer(net.machine.value)[self._located[table, net][part]]
        return values
