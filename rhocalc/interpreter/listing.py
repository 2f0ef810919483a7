"""Lists the redexes of an interpreted term lazily. Those that take equal members of a bag are one item."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import combinations, product
from typing import Any, NamedTuple

lazy import numpy as np

from rhocalc import limits
from rhocalc.calculus.terms import Term
from rhocalc.engine import shortcuts
from rhocalc.engine.interface import Census, Family
from rhocalc.engine.kernels.propensity import current
from rhocalc.interpreter.inspection import Member, Redex, reactants_of, reaction_at, ways_to_take
from rhocalc.interpreter.runtime import Runtime
from rhocalc.interpreter.tables.bags import Bag, copies_at
from rhocalc.interpreter.tables.records import Group, Reaction, Species
lazy from rhocalc.interpreter import digests

_DECODED = 100  # the members of a larger bag are compared by their hashes
_MOST_ROWS = 2**62


class _Kinds(NamedTuple):
    """The distinct members of a species. A counted species has one."""

    species: int
    copies: Sequence[int]  # of each
    kind_of: Sequence[int]  # for each place in the bag


def _kinds(runtime: Runtime, species: Species) -> _Kinds:
    s = runtime.state
    bag = Bag(s.records, species.bag)
    if bag.size <= 1:
        return _Kinds(species.at, [int(s.machine.value[species.cell])], [0])
    if bag.size > _DECODED:
        nodes, copies = digests.bag_members(runtime, np.array([bag.at]))
        _, totals, own = digests.merged(digests.digests(runtime, nodes, {}).hashes, copies)
        return _Kinds(species.at, totals.tolist(), own.tolist())
    found: dict[Term, int] = {}
    terms = map(runtime.codec.decode, s.members[bag.first : bag.first + bag.size])
    kind_of, counts = [found.setdefault(term, len(found)) for term in terms], Counter[int]()
    for place, kind in enumerate(kind_of):
        counts[kind] += int(copies_at(s, bag, place))
    return _Kinds(species.at, [*counts.values()], kind_of)


class _Redexes(Sequence[Redex]):
    """Each choice of members that takes none twice, as the digits of a number, and then the other choices."""

    def __init__(self, runtime: Runtime, reaction: int, binds: list[_Kinds]) -> None:
        self._runtime, self._reaction, self._binds = runtime, reaction, binds
        self._species = species = [bind.species for bind in binds]
        self._sizes = [max(0, len(b.copies) - species[:n].count(b.species)) for n, b in enumerate(binds)]
        limits.within(math.prod(self._sizes), _MOST_ROWS, "distinct redexes of one receipt")

    @cached_property
    def _repeating(self) -> list[tuple[int, ...]]:
        found: set[tuple[int, ...]] = set()
        for first, second in combinations(range(len(self._binds)), 2):
            if self._species[first] == self._species[second]:
                ranges: list[Sequence[int]] = [range(len(bind.copies)) for bind in self._binds]
                for kind in (k for k, copies in enumerate(self._binds[first].copies) if copies > 1):
                    ranges[first] = ranges[second] = [kind]
                    found.update(filter(self._has_enough, product(*ranges)))
        return sorted(found)

    def _has_enough(self, kinds: tuple[int, ...]) -> bool:
        taken = list(zip(self._species, kinds, strict=True))
        return all(taken.count(one) <= b.copies[one[1]] for one, b in zip(taken, self._binds, strict=True))

    def __len__(self) -> int:
        return math.prod(self._sizes) + len(self._repeating)

    def __getitem__(self, position: Any) -> Any:
        if isinstance(position, slice):
            return [self[n] for n in range(len(self))[position]]
        position, distinct = range(len(self))[position], math.prod(self._sizes)
        kinds = self._digits(position) if position < distinct else self._repeating[position - distinct]
        taken = list(zip(self._species, kinds, strict=True))
        members = [self._member(self._binds[n], k, taken[:n].count(taken[n])) for n, k in enumerate(kinds)]
        return Redex(self._reaction, tuple(members))

    def _digits(self, position: int) -> Sequence[int]:
        kinds: list[int] = []
        for bind, species in enumerate(self._species):
            kind, position = divmod(position, math.prod(self._sizes[bind + 1 :]))
            for taken in sorted(k for k, s in zip(kinds, self._species, strict=False) if s == species):
                kind += taken <= kind
            kinds.append(kind)
        return kinds

    def _member(self, bind: _Kinds, kind: int, earlier: int) -> Member:
        """One copy of a kind, other than those that earlier binds have taken."""
        s = self._runtime.state
        bag = Bag(s.records, Species(s.records, bind.species).bag)
        place = bind.kind_of.index(kind)
        while bag.at and earlier >= copies_at(s, bag, place):
            earlier, place = earlier - int(copies_at(s, bag, place)), bind.kind_of.index(kind, place + 1)
        return Member(bind.species, kind, bind.copies[kind], place if bag.at else -1)


class Listing:
    """The families of one configuration, each known by its reaction's number."""

    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._kinds: dict[int, _Kinds] = {}

    def families(self, blocked: bool) -> Iterator[Family]:
        m = self._runtime.machine
        chosen = (index for index in range(m.reactions) if bool(current(m, index)) != blocked)
        return (self.family(index) for index in chosen if self._multiplicity(index))

    def family(self, index: int) -> Family:
        runtime = self._runtime
        key, indices = runtime.claim_of(reaction_at(runtime, index))
        propensity = current(runtime.machine, index)
        return Family(key, indices, self._redexes(index), self._multiplicity(index), propensity)

    def _multiplicity(self, index: int) -> float:
        value, reactants = self._runtime.machine.value, reactants_of(self._runtime, index)
        return ways_to_take(self._runtime, index, [(one.at, value[one.cell]) for one in reactants])

    def _redexes(self, index: int) -> _Redexes:
        reactants = reactants_of(self._runtime, index)
        for one in reactants:
            if one.at not in self._kinds:
                self._kinds[one.at] = _kinds(self._runtime, one)
        return _Redexes(self._runtime, index, [self._kinds[one.at] for one in reactants])

    def census(self, blocked: bool) -> Census:
        m = self._runtime.machine
        reactions, propensities = shortcuts.propensities(m, blocked)
        sizes = np.ones(len(reactions), np.int64)
        if blocked or self._runtime.state.member_count:
            is_present, is_varied = self._survey(reactions)
            varied = [len(self._redexes(index)) for index in reactions[is_present & is_varied].tolist()]
            limits.within(sum(varied), _MOST_ROWS, "distinct redexes")
            sizes[is_present & is_varied] = varied
            reactions, propensities, sizes = (
                reactions[is_present],
                propensities[is_present],
                sizes[is_present],
            )
        return Census(reactions, sizes, propensities)

    def _survey(self, indices: Any) -> tuple[Any, Any]:
        """For each reaction, whether it has a redex, and whether it draws from a bag of several members."""
        s = self._runtime.state
        records, value = shortcuts.view(s.records), shortcuts.view(s.machine.value)
        reactions: Any = Reaction(records, shortcuts.view(s.reactions)[indices])
        counts = 1 + Group(records, reactions.group).size  # a leak's group is the record of zeros
        is_present, is_varied = np.ones(len(indices), bool), np.zeros(len(indices), bool)
        for position in range(np.max(counts, initial=0)):
            rows = np.flatnonzero(counts > position)
            first = reactions.end[rows]
            species = Species(records, records[first + position])
            taken = sum(records[first + n] == species.at for n in range(position))
            is_present[rows] &= value[species.cell] > taken
            is_varied[rows] |= Bag(records, species.bag).size > 1
        return is_present, is_varied
