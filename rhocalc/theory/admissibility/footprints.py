"""The constants that a key requires of a redex's messages, so that few pairs of keys need a search.

A footprint gives the constants that a message must have at some paths. Two messages can be one only if
their footprints agree where both speak, and that is a hash join: no step here looks at all pairs.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from rhocalc.calculus.labelling import components
from rhocalc.calculus.terms import TRUE, Term, Var
from rhocalc.logic.entries import Entries
from rhocalc.logic.formulae import And, Capture, Equal, Formula, Items, Not, Or
from rhocalc.logic.spatial import Comm, In, Out, Separation
from rhocalc.theory.admissibility.spans import Path, are_apart, are_sorted, clusters, pinned, spans
from rhocalc.theory.keys import Key

Footprint = dict[Path, Term]
Choice = list[Footprint]  # a message fits a choice if it fits one of its footprints

_HEAD = -1  # the last step of every path: to a list's length, or to any other value
_CHANNEL, _VALUES = (0,), (1,)
_SPANS = 2  # the first step of a path to a cluster of spans
_MOST_ALTERNATIVES = 64


class Outline(NamedTuple):
    some: list[Choice]  # each of these fits some message of the redex
    every: Choice  # every message fits this


def meet(left: Choice, right: Choice) -> bool:
    return any(all(b.get(path, value) == value for path, value in a.items()) for a in left for b in right)


def footprints(formula: Formula, path: Path = _CHANNEL, fixed: dict[Var, Term] | None = None) -> Choice:
    if type(formula) is Equal:
        return [_of_value(formula.value, path, {})]
    if type(formula) is Capture and fixed and formula.variable in fixed:
        return [_of_value(fixed[formula.variable], path, {})]
    if type(formula) is Or:
        return [one for operand in formula.operands for one in footprints(operand, path, fixed)]
    if type(formula) is And:
        return _all_of([footprints(operand, path, fixed) for operand in formula.operands])
    if type(formula) is Items and not formula.is_tuple:
        length: dict[Path, Term] = {} if formula.rest else {(*path, _HEAD): len(formula.items)}
        items = [footprints(item, (*path, n), fixed) for n, item in enumerate(formula.items)]
        return _all_of([[length], *items])
    return [{}]


def _of_value(value: Term, path: Path, found: Footprint) -> Footprint:
    if type(value) is tuple:
        found[(*path, _HEAD)] = len(value)
        for position, item in enumerate(value):
            _of_value(item, (*path, position), found)
    else:
        found[(*path, _HEAD)] = (value,)  # in the same place as a length, so that it differs from any list
    return found


def _all_of(choices: list[Choice]) -> Choice:
    found: Choice = [{}]
    for choice in choices:
        if len(found) == 1 or len(found) * len(choice) <= _MOST_ALTERNATIVES:
            found = [known | one for known in found for one in choice]
    return found


def outline(formula: Formula, fixed: dict[Var, Term]) -> Outline:
    def message(channel: Formula, values: tuple[Formula, ...] | None = None) -> Choice:
        found = footprints(channel, _CHANNEL, fixed)
        return found if values is None else _all_of([found, footprints(Items(values), _VALUES, fixed)])

    if type(formula) is Out:
        only = message(formula.channel, formula.values)
        return Outline([only], only)
    if type(formula) is Comm:
        some = [message(channel, formula.values) for channel in (*formula.channels, formula.rest) if channel]
        return Outline(some, [one for choice in some for one in choice])
    if type(formula) is In:
        return Outline([message(channel) for channel in formula.channels], [])
    if type(formula) not in (And, Or, Separation):
        return Outline([], [{}])
    inner = [outline(operand, fixed) for operand in formula.children()]
    every = [one for operand in inner for one in operand.every]
    if type(formula) is Or:
        some = [[one for operand in inner for one in max(operand.some, key=_detail, default=[{}])]]
        return Outline(some, every)
    some = [choice for operand in inner for choice in operand.some]
    return Outline(some, max((one.every for one in inner), key=_detail) if type(formula) is And else every)


def _detail(choice: Choice) -> int:
    return min(map(len, choice), default=0)


class _Index:
    """Footprints by the set of paths that they speak of, hashed on each subset that a query shares."""

    def __init__(self, outlines: list[Outline]) -> None:
        self._members: dict[tuple[Path, ...], list[tuple[Footprint, int]]] = {}
        self._tables: dict[tuple[Path, ...], list[tuple[list[Path], dict[Term, list[int]]]]] = {}
        for number, one in enumerate(outlines):
            for footprint in one.every:
                self._members.setdefault(tuple(footprint), []).append((footprint, number))

    def near(self, choice: Choice) -> list[list[int]]:
        found = []
        for footprint in choice:
            paths = tuple(footprint)
            if paths not in self._tables:
                self._tables[paths] = [self._table(footprint, layout) for layout in self._members]
            for shared, table in self._tables[paths]:
                if numbers := table.get(tuple([footprint[path] for path in shared])):
                    found.append(numbers)
        return found

    def _table(self, query: Footprint, layout: tuple[Path, ...]) -> tuple[list[Path], dict[Term, list[int]]]:
        shared = [path for path in layout if path in query]
        table: dict[Term, list[int]] = {}
        for footprint, number in self._members[layout]:
            table.setdefault(tuple([footprint[path] for path in shared]), []).append(number)
        return shared, table


def close_pairs(keys: Sequence[Key]) -> Iterator[tuple[Key, Key, bool]]:
    """Pairs of keys, each with whether a search is needed. No pair that is left out shares a redex."""
    formulae = [key.formula for key in keys if key.formula]
    outlines = [outline(formula, pinned(key.where)) for key, formula in zip(keys, formulae, strict=True)]
    ranges = list(map(spans, keys))
    for position, own_clusters in enumerate(clusters(ranges)):
        if mark := {(_SPANS, quantity): cluster for quantity, cluster in own_clusters.items()}:
            every = [footprint | mark for footprint in outlines[position].every]
            outlines[position] = Outline([every], every)  # it has just one message
    index = _Index(outlines)
    for second, own in enumerate(outlines):
        choices: list[Choice] = own.some or [[{}]]
        rarest = min(map(index.near, choices), key=lambda lists: sum(map(len, lists)))
        for first in sorted({number for numbers in rarest for number in numbers if number < second}):
            other = outlines[first]
            (low, high), (other_low, other_high) = formulae[first].sizes(), formulae[second].sizes()
            is_close = (
                max(low, other_low) <= min(high, other_high)
                and not are_apart(ranges[first], ranges[second])
                and all(meet(choice, other.every) for choice in own.some)
                and all(meet(choice, own.every) for choice in other.some)
            )
            yield keys[first], keys[second], is_close


def binds_one_way(formula: Formula, where: Term) -> bool:
    """Whether it is plain that no term gives the formula's variables two sets of values."""
    if not formula.free or type(formula) is Not:
        return True
    if type(formula) is Comm:
        channels = [channel for channel in (*formula.channels, formula.rest) if channel]
        choices = list(map(footprints, channels))
        rivals = (
            (n, [m for m, other in enumerate(choices) if meet(own, other)]) for n, own in enumerate(choices)
        )
        for group in components(rivals):
            if len(group) > 1 and (
                group[-1] == len(formula.channels) or not are_sorted([channels[n] for n in group], where)
            ):
                return False
    if type(formula) is Entries and any(type(key) is not Equal for key in formula.keys):
        return False
    inner = where if type(formula) is And else TRUE
    return type(formula) not in (Or, In, Separation) and all(
        binds_one_way(one, inner) for one in formula.children()
    )
