"""The redexes of a configuration, numbered from 1: those that can fire, then those that are blocked."""

import math
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from itertools import accumulate, chain
from typing import Any, NamedTuple, overload

from rhocalc.calculus.expressions import Reading
from rhocalc.calculus.printing import brief, indexed, shortened
from rhocalc.engine.interface import Engine, Family, Handle, Inspection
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


def _in_order(engine: Engine) -> Iterator[Family]:
    enabled = engine.families(blocked=False)
    if any(key.is_instant for key in engine.theory.all_keys):
        enabled = iter(sorted(enabled, key=lambda family: not family.key.is_instant))
    return chain(enabled, engine.families(blocked=True))


class Numbering:
    """Numbers the families of a copy of the engine, only as far as needed and without listing them out."""

    def __init__(self, engine: Engine, declared: Iterable[str]) -> None:
        self.engine = engine.copy()
        self.named = PrivateNames(declared, self.engine.counts)
        self._unseen = _in_order(self.engine)
        self._families: list[Family] = []
        self._firsts = [1]  # the number of each family's first redex, and the one after the last

    def _reach(self, number: float) -> None:
        while self._firsts[-1] <= number and (family := next(self._unseen, None)):
            self._families.append(family)
            self._firsts.append(self._firsts[-1] + len(family.redexes))

    @cached_property
    def families(self) -> list[tuple[int, Family]]:
        """Each with the number of its first redex."""
        self._reach(math.inf)
        return list(zip(self._firsts, self._families, strict=False))

    @cached_property
    def is_vanishing(self) -> bool:
        """Whether an instant step is enabled. Then no time passes, and no redex with a rate can fire."""
        self._reach(1)
        return any(first.key.is_instant and first.propensity for first in self._families[:1])

    def can_fire(self, family: Family) -> bool:
        return bool(family.propensity) and family.key.is_instant == self.is_vanishing

    @cached_property
    def total(self) -> float:
        return math.fsum(family.propensity for _, family in self.families if self.can_fire(family))

    def locate(self, number: int) -> tuple[Family, Handle]:
        self._reach(number)
        if not 1 <= number < self._firsts[-1]:
            known = f"they go from 1 to {self._firsts[-1] - 1}" if self._families else "the term has none"
            raise RhoError("model", f"there is no redex {number}; {known}")
        position = bisect_right(self._firsts, number) - 1
        family = self._families[position]
        return family, family.redexes[number - self._firsts[position]]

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


class Redexes(Shown, Sequence[Redex]):
    """A sequence of all that passed the filter, which is shown a page at a time."""

    def __init__(self, numbering: Numbering, key: Reading | None, blocked: bool | None, page: int) -> None:
        self._numbering = numbering
        self._spans = [
            range(first, first + len(one.redexes))
            for first, one in numbering.families
            if blocked in (None, not numbering.can_fire(one))
            and (key is None or one.key.comes_under(key, one.indices))
        ]
        self._starts = [0, *accumulate(map(len, self._spans))]
        self._shown, self._footer = paged(len(self), page)

    def __len__(self) -> int:
        return self._starts[-1]

    @overload
    def __getitem__(self, position: int) -> Redex: ...
    @overload
    def __getitem__(self, position: slice) -> list[Redex]: ...
    def __getitem__(self, position: int | slice) -> Redex | list[Redex]:
        if isinstance(position, slice):
            return [self[one] for one in range(len(self))[position]]
        position = range(len(self))[position]
        span = bisect_right(self._starts, position) - 1
        return self._numbering.redex(self._spans[span][position - self._starts[span]])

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
        families = [family for _, family in self._numbering.families]
        everything = sum(len(family.redexes) for family in families)
        can_fire = sum(len(family.redexes) for family in families if self._numbering.can_fire(family))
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
