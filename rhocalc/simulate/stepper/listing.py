"""The redexes of a configuration, numbered from 1: those that can fire, then those that are blocked."""

import math
from collections.abc import Iterable, Iterator, Sequence
from functools import cache, cached_property
from typing import Any, NamedTuple, overload

import numpy as np
from numpy.typing import NDArray

from rhocalc.calculus.expressions import Reading
from rhocalc.calculus.printing import brief, indexed, shortened
from rhocalc.engine.interface import Census, Engine, Family, Handle, Inspection
from rhocalc.engine.kernels.machine import INSTANT
from rhocalc.engine.shortcuts import timings
from rhocalc.errors import RhoError
from rhocalc.simulate.stepper.display import Block, Shown, Table, figure, paged
from rhocalc.simulate.stepper.private_names import PrivateNames
from rhocalc.syntax.python_values import to_python

_LONGEST = 100_000  # characters of a receipt or a message
_REASONS = {
    "funding": "unfunded",
    "geometry": "geometry 0",
    "rate": "rate 0",
    "capacity": "at capacity",
    "priority": "instants first",
}


class Redex(NamedTuple):
    """Alike redexes, as one row. For a wide threshold, `rate` is the mean over its groups."""

    number: int
    key: str
    indices: tuple[Any, ...]
    label: str  # the key with its indices
    receipt: str  # empty for a leak
    messages: tuple[str, ...]
    rate: float
    multiplicity: float
    geometry: float
    funded: bool
    propensity: float
    probability: float
    blocked: str  # funding, geometry, rate, capacity or priority, or empty if it can fire
    instant: bool  # if so, `rate` and `propensity` are weights, by which one instant step is drawn

    @property
    def reason(self) -> str:
        """`blocked`, as a table words it."""
        return "not enabled" if self.instant and self.blocked == "rate" else _REASONS[self.blocked]

    @property
    def text(self) -> str:
        return " | ".join(filter(None, (*self.messages, self.receipt)))


class Numbering:
    """Numbers the redexes of an engine that stays as it is. Only the families asked for are decoded."""

    def __init__(self, engine: Engine, declared: Iterable[str]) -> None:
        self.engine = engine
        self.named = PrivateNames(declared, self.engine.counts)
        self.family = cache(self.engine.family)
        self._enabled = self.engine.census(blocked=False)
        instants = (timings(engine.machine, self._enabled.numbers) & INSTANT) != 0
        self.is_vanishing = bool(instants.any())  # then no time passes, and no redex with a rate can fire
        self.live = int(instants.sum()) if self.is_vanishing else len(instants)  # families that can fire
        if self.is_vanishing:
            order = np.argsort(~instants, kind="stable")
            self._enabled = Census._make(column[order] for column in self._enabled)
        self._enabled_ends = self._enabled.sizes.cumsum()

    @cached_property
    def everything(self) -> Census:
        blocked = self.engine.census(blocked=True)
        return Census._make(map(np.concatenate, zip(self._enabled, blocked, strict=True)))

    @cached_property
    def ends(self) -> NDArray[np.int64]:
        """The number of the last redex of each family."""
        return self.everything.sizes.cumsum()

    def firable(self) -> Iterator[Family]:
        return map(self.family, self._enabled.numbers[: self.live].tolist())

    def can_fire(self, family: Family) -> bool:
        return bool(family.propensity) and family.key.is_instant == self.is_vanishing

    @cached_property
    def total(self) -> float:
        return math.fsum(self._enabled.propensities[: self.live].tolist())

    def locate(self, number: int) -> tuple[Family, Handle]:
        census, ends = self._enabled, self._enabled_ends
        if not 1 <= number <= _last(ends):
            census, ends = self.everything, self.ends
        if not 1 <= number <= _last(ends):
            known = f"they go from 1 to {_last(ends)}" if len(ends) else "the term has none"
            raise RhoError("model", f"there is no redex {number}; {known}")
        position = ends.searchsorted(number)
        family = self.family(int(census.numbers[position]))
        return family, family.redexes[number - _last(ends[:position]) - 1]

    def inspect(self, number: int) -> Inspection:
        return self.engine.inspect(self.locate(number)[1])

    def redex(self, number: int) -> Redex:
        found = self.inspect(number)
        shape, can_fire = found.shape, self.can_fire(self.locate(number)[0])
        indices, messages, group = self.named((shape.indices, shape.messages, shape.group or ()))
        return Redex(
            number,
            shape.key.name,
            tuple(map(to_python, indices)),
            indexed(shape.key.name, indices),
            brief(group, _LONGEST) if group else "",
            tuple(brief(message, _LONGEST) for message in messages),
            found.rate,
            found.multiplicity,
            found.geometry,
            found.funded,
            found.propensity,
            found.propensity / self.total if can_fire else 0.0,
            found.blocked or ("" if can_fire else "priority"),
            shape.key.is_instant,
        )


def _last(ends: NDArray[np.int64]) -> int:
    return int(ends[-1]) if len(ends) else 0


class Redexes(Shown, Sequence[Redex]):
    """A sequence of all that passed the filter, which is shown a page at a time."""

    def __init__(self, numbering: Numbering, key: Reading | None, blocked: bool | None, page: int) -> None:
        self._numbering = numbering
        census = numbering.everything
        chosen = np.arange(len(census.numbers))
        if blocked is not None:
            chosen = chosen[numbering.live :] if blocked else chosen[: numbering.live]
        if key is not None:
            families = map(numbering.family, census.numbers[chosen].tolist())
            chosen = chosen[np.array([one.key.comes_under(key, one.indices) for one in families], bool)]
        self._last_numbers, self._ends = numbering.ends[chosen], census.sizes[chosen].cumsum()
        self._shown, self._footer = paged(len(self), page)

    def __len__(self) -> int:
        return _last(self._ends)

    @overload
    def __getitem__(self, position: int) -> Redex: ...
    @overload
    def __getitem__(self, position: slice) -> list[Redex]: ...
    def __getitem__(self, position: int | slice) -> Redex | list[Redex]:
        if isinstance(position, slice):
            return [self[one] for one in range(len(self))[position]]
        position = range(len(self))[position]
        span = self._ends.searchsorted(position + 1)
        return self._numbering.redex(int(self._last_numbers[span] - self._ends[span]) + position + 1)

    def blocks(self) -> Iterator[Block]:
        header = ("#", "key", "redex", "rate", "mult", "geom", "funded", "propensity", "probability")
        rows = [
            (
                str(one.number),
                shortened(one.label, 24),
                shortened(one.text, 90),
                "instant " * one.instant + figure(one.rate),
                *map(figure, (one.multiplicity, one.geometry)),
                "yes" if one.funded else "no",
                figure(one.propensity),
                one.reason if one.blocked else f"{one.probability:.4g}",
            )
            for one in map(self.__getitem__, self._shown)
        ]
        ends = self._numbering.ends
        everything, can_fire = _last(ends), _last(ends[: self._numbering.live])
        yield (
            Table("rlwrrrrrr", header, rows, wraps_source=True)
            if rows
            else "no redex matches"
            if everything
            else "no redexes"
        )
        counts = f"{can_fire:,} can fire, {everything - can_fire:,} blocked"
        total = "no time passes; total weight" if self._numbering.is_vanishing else "total propensity"
        yield "; ".join([*self._footer, counts, f"{total} {figure(self._numbering.total)}"])

    def as_dict(self) -> dict[str, Any]:
        rows = [self[position]._asdict() for position in self._shown]
        total, instant = self._numbering.total, self._numbering.is_vanishing
        return {"redexes": rows, "matching": len(self), "propensity": total, "instant": instant}
