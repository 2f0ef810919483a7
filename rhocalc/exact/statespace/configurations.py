"""Reading packed states: one configuration at a time, or one quantity down all of them."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rhocalc import limits
from rhocalc.calculus.printing import brief, indexed, show
from rhocalc.calculus.processes import parallel
from rhocalc.calculus.terms import Term
from rhocalc.engine.network.tables import Address, Tables
from rhocalc.exact.chain import Vector
from rhocalc.exact.statespace.numbering import rows_of
from rhocalc.exact.statespace.packing import TAIL, Packing, codes, decode, node_cell, node_code, node_next

Numbers = NDArray[np.int64]

MAX_WRITTEN_TERMS = 1_000_000


class Configuration(NamedTuple):
    term: Term
    weights: dict[Address, Term]  # those that are not the same in every state

    def __str__(self) -> str:
        return ", ".join([show(self.term), *self._weights()])

    def located(self) -> str:
        """A short phrase for an error."""
        weights = ", ".join(self._weights()[:4])
        return f"in the configuration {brief(self.term, 120)}{' with ' * bool(weights)}{weights}"

    def _weights(self) -> list[str]:
        return [f"{indexed(at[0], at[1:])} = {show(value)}" for at, value in self.weights.items()]


class Configurations:
    """The states that a search has found, in its order, or a selection of them."""

    def __init__(self, net: Tables, packing: Packing, selection: Numbers | None = None) -> None:
        self.selection = selection
        self.net = net
        self.packing = packing
        self._lists: tuple[int, list[int], list[int], list[int]] = (0, [], [], [])

    def __len__(self) -> int:
        return self.packing.states.size if self.selection is None else len(self.selection)

    def selected(self, states: Numbers) -> Configurations:
        """Some of these configurations, numbered from 0 in the order given."""
        return Configurations(
            self.net, self.packing, states if self.selection is None else self.selection[states]
        )

    @property
    def _rows(self) -> slice | Numbers:
        return slice(None) if self.selection is None else self.selection

    def __getitem__(self, state: int) -> Configuration:
        net, p, changed = self.net, self.packing, self.changed(state)
        weights = {net.meaning[c]: net.exact(c, changed.get(c, p.first[c])) for c in self.varying_weights()}
        return Configuration(parallel((net.meaning[c], n) for c, n in self.counts(state).items()), weights)

    def __iter__(self) -> Iterator[Configuration]:
        return map(self.__getitem__, range(len(self)))

    def changed(self, state: int) -> dict[int, float]:
        """The species and weights that are not as they started, by cell."""
        p = self.packing
        words = rows_of(p.states)[state if self.selection is None else self.selection[state]].tolist()
        node, *own = [
            words[at] >> shift & mask for at, shift, mask in zip(p.place, p.shift, p.mask, strict=True)
        ]
        found = {cell: code for cell, code in zip(p.cell[1:], own, strict=True) if code}
        while node:
            found[int(node_cell(p, node))] = int(node_code(p, node))
            node = node_next(p, node)
        return {cell: float(decode(p, cell, code)) for cell, code in found.items()}

    def counts(self, state: int) -> dict[int, int]:
        """The species that are present, by cell."""
        p = self.packing
        levels = {cell: p.first[cell] for cell in self._listed()[1]} | self.changed(state)
        return {cell: int(n) for cell, n in levels.items() if n and not p.is_weight[cell]}

    def species(self) -> list[int]:
        """The cells of the species that are ever present."""
        return sorted({*self._listed()[1], *self.varying_species()})

    def varying_species(self) -> list[int]:
        return self._listed()[2]

    def varying_weights(self) -> list[int]:
        return self._listed()[3]

    def _listed(self) -> tuple[int, list[int], list[int], list[int]]:
        if self._lists[0] != len(self):
            p = self.packing
            varying = sorted({*p.cell[1:], *np.unique(self.nodes()[0][1:]).tolist()})
            self._lists = (
                len(self),
                [cell for cell in self.net.species.values() if p.first[cell]],
                [cell for cell in varying if not p.is_weight[cell]],
                [cell for cell in varying if p.is_weight[cell] and self.net.meaning[cell]],
            )
        return self._lists

    def terms(self, states: Sequence[int], varying_only: bool = False) -> list[str]:
        """The terms of some states as source text, or only the parts that are not the same in all states."""
        limits.within(len(states), MAX_WRITTEN_TERMS, "terms to write out (arrays by state have no limit)")
        varying = set(self.varying_species())
        text = cache(lambda cell: show(self.net.meaning[cell]))

        def written(state: int) -> str:
            # What tells the states apart comes first, since a table cuts long terms short.
            parts = sorted((cell not in varying, cell, n) for cell, n in self.counts(state).items())
            shown = [
                f"{n} of " * (n > 1) + text(cell) for fixed, cell, n in parts if not (fixed and varying_only)
            ]
            return " | ".join(shown) or "Nil"

        return list(map(written, states))

    def weights(self) -> dict[str, Vector]:
        """Each weight that is not the same in all states, with its value in each."""
        addresses = {cell: self.net.meaning[cell] for cell in self.varying_weights()}
        return {indexed(at[0], at[1:]): self.column(cell) for cell, at in addresses.items()}

    def nodes(self) -> tuple[Numbers, Numbers, Numbers]:
        """The cell, the code and the successor of each node of the tails."""
        links, held = rows_of(self.packing.nodes).T
        return links >> 32, held, links & (2**32 - 1)

    def column(self, cell: int) -> Vector:
        """The count of a species, or the value of a weight, in each state."""
        p = self.packing
        if not p.is_weight[cell]:
            return self.total({cell: 1}).astype(float)
        if field := p.field_of[cell]:
            found = codes(p, field, self._rows)
        else:
            cells, held, _ = self.nodes()
            found = self._along_tails(held * (cells == cell))
        levels: Vector = np.concatenate([[p.first[cell]], p.level[: p.levels.size]])[found]
        return levels

    def total(self, multiples: Mapping[int, int]) -> Numbers:
        """A sum of multiples of species' counts, in each state. Past 64 bits it wraps, as a hash may."""
        p = self.packing
        by_cell = np.zeros(len(p.first), np.int64)
        by_cell[list(multiples)] = list(multiples.values())
        firsts = np.where(by_cell, p.first, 0).astype(np.int64)
        result = np.full(len(self), by_cell @ firsts)
        for field, cell in enumerate(p.cell):
            if field != TAIL and by_cell[cell]:
                result += by_cell[cell] * ((codes(p, field, self._rows) ^ firsts[cell]) - firsts[cell])
        if p.nodes.size > 1:
            cells, held, _ = self.nodes()
            result += self._along_tails(by_cell[cells] * ((held ^ firsts[cells]) - firsts[cells]))
        return result

    def _along_tails(self, amounts: Numbers) -> Numbers:
        """For each state, the sum of an amount over the nodes of its tail, by pointer doubling."""
        following = self.nodes()[2]
        while following.any():
            amounts, following = amounts + amounts[following], following[following]
        sums: Numbers = amounts[codes(self.packing, TAIL, self._rows)]
        return sums

    def classes(self, cells: Iterable[int]) -> tuple[Numbers, Numbers]:
        """The first state of each class that agrees on these cells, in order, and the class of each state."""
        p, wanted = self.packing, set(cells)
        masks = np.zeros(p.states.width, np.int64)
        for field, cell in enumerate(p.cell):
            if field != TAIL and cell in wanted:
                masks[p.place[field]] |= p.mask[field] << p.shift[field]
        keys = [rows_of(p.states)[self._rows, place] & masks[place] for place in np.flatnonzero(masks)]
        if p.nodes.size > 1:
            kept, known = [0], dict[tuple[int, int, int], int]()
            for cell, code, rest in zip(*(column[1:].tolist() for column in self.nodes()), strict=True):
                seen = kept[rest]
                kept.append(known.setdefault((cell, code, seen), len(known) + 1) if cell in wanted else seen)
            keys.append(np.array(kept)[codes(p, TAIL, self._rows)])
        key = keys.pop() if keys else np.zeros(len(self), np.int64)
        for other in keys:
            key = (
                np.unique(key, return_inverse=True)[1] * len(self) + np.unique(other, return_inverse=True)[1]
            )
        _, firsts, classes = np.unique(key, return_index=True, return_inverse=True)
        order = np.argsort(firsts)
        return firsts[order], np.argsort(order)[classes]
