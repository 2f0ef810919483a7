"""Species: the parts of a term that are counted. One is a single part, or a `New` over several."""

from collections.abc import Iterator
from math import inf
from typing import TypeGuard, cast

from rhocalc import limits
from rhocalc.calculus.processes import (
    NIL,
    After,
    New,
    Occurrences,
    Scope,
    Send,
    narrowed,
    parallel,
    parts,
    tie,
    written,
)
from rhocalc.calculus.terms import Compound, Name, Private, Term, free_in
from rhocalc.engine.network.tables import Feeds, Tables, is_private
from rhocalc.logic.formulae import Formula
from rhocalc.logic.index import ChannelIndex

_DEEP, _VAST = 60, 10_000  # levels and nodes of a value, past which it is not measured
UNMEASURED = limits.COUNT  # the cost of such a value, which is past any budget


def intern(net: Tables, term: Term) -> int:
    """The cell that counts a species."""
    if type(term) is New and term not in net.species:  # no two species may share a private name
        term = term.renamed()
        net.tied.add(len(net.meaning))
    cell = net.species.setdefault(term, len(net.meaning))
    if cell == len(net.meaning):
        net.cell(0.0, term)
        net.unmatched.append(cell)
        net.feeds[cell] = _feeds(net, term)
        for reading, members in net.members.items():
            if reading.kind == "holds" or any(
                type(p) is Send and cast(Formula, reading.args[0]).holds(p.channel) for p in inside(term)
            ):
                net.members[reading] = (net.record(cell), members)
        if len(net.species) > limits.SPECIES:
            limits.within(len(net.species), limits.SPECIES, "species")
    return cell


def _feeds(net: Tables, term: Term) -> Feeds:
    if type(term) is Send and not net.sums_read_values and (offers := net.offers.get(term.channel)):
        sibling: int = offers[0] if isinstance(offers, tuple) else offers
        if sibling not in net.tied:
            return net.feeds[sibling]
    feeds = namespace_feeds(net.counted_namespaces, term) if net.counted_namespaces else {}
    for part, count in inside(term).items():
        if type(part) is Send:
            if is_counted(net, part.channel):
                total_cell = net.occupancy(part.channel)
                feeds[total_cell] = feeds.get(total_cell, 0) + count
            near = net.namespaces.near(part.channel)
        else:
            near = net.namespaces.near(None)
        for formula, total_cell in near:
            if formula.holds(part):
                feeds[total_cell] = feeds.get(total_cell, 0) + count
    found = tuple(feeds.items())
    return net.alike.setdefault(found, found)


def namespace_feeds(namespaces: ChannelIndex[tuple[Formula, int]], species: Term) -> dict[int, int]:
    """How many messages an instance of a species has in each of some namespaces, by that namespace's cell."""
    feeds: dict[int, int] = {}
    for part, count in inside(species).items():
        if type(part) is Send:
            for namespace, cell in namespaces.near(part.channel):
                if namespace.holds(part.channel):
                    feeds[cell] = feeds.get(cell, 0) + count
    return feeds


def is_counted(net: Tables, channel: Term) -> bool:
    if not (net.theory.capacities or net.routine.counted) or is_private(channel):
        return False
    return net.theory.capacity(channel)[0] < inf or bool(net.routine.counted.near(channel))


def inside(species: Term) -> dict[Term, int]:
    return parts(species.body) if type(species) is New else {species: 1}


def handling_cost(species: Term) -> int:
    """Roughly what it costs to handle the things that steps can make ever larger: scopes and sent values."""
    if not (species.values if type(species) is Send else type(species) is New):
        return 0
    found = inside(species)
    scope = 10 * len(found) + 5 * len(species.names) ** 2 if type(species) is New else 0
    size, level = 0, [value for part in found if type(part) is Send for value in part.values]
    for _ in range(_DEEP):
        size += len(level)
        if not level or size > _VAST:
            break
        wholes = [part.fields() if isinstance(part, Compound) else part for part in level]
        level = [item for whole in wholes if isinstance(whole, tuple) for item in whole]
    return UNMEASURED if level else scope + size


def instance(net: Tables, cell: int, earlier: int) -> dict[Term, int]:
    """The parts of one instance of a species, with private names apart from those of `earlier` others."""
    term = net.meaning[cell]
    if type(term) is not New or not earlier:
        return inside(term)
    if (cell, earlier) not in net.copies:
        net.copies[cell, earlier] = parts(term.opened()[1])
    return net.copies[cell, earlier]


def contents(net: Tables, slots: tuple[int, ...]) -> dict[Term, int]:
    """The parts of the instances in a reaction's slots, together."""
    found: dict[Term, int] = {}
    for slot, cell in enumerate(slots):
        for part, count in instance(net, cell, slots[:slot].count(cell)).items():
            found[part] = found.get(part, 0) + count
    return found


def reached(term: Term, in_bulk: bool) -> Iterator[tuple[Term, int]]:
    """The parts that a process comes to, in written order, with fresh names for each `new`.

    With `in_bulk`, copies of a self-contained `new` are opened once, and come out as whole species.
    """
    for part, count in written(term):
        if type(part) is Scope and count > 1 and in_bulk:
            yield from reached(parallel(narrowed([(part, count)])), in_bulk)
            continue
        if not isinstance(part, New):
            yield part, count
            if prints(part) and cast(Name, part.channel).uri.endswith("Ack") and len(part.values) > 1:
                yield Send(part.values[1], (NIL,)), count
            continue
        inner = list(reached(part.opened()[1], in_bulk))
        if (
            count > 1
            and in_bulk
            and not is_private(part)
            and not any(type(p) is After or prints(p) for p, _ in inner)
        ):
            yield from ((species, n * count) for species, n in tied(inner))
            continue
        limits.within(count, limits.PRIVATE_NAMES, "copies of a `new` that cannot be counted as one species")
        yield from inner
        for _ in range(count - 1):
            yield from reached(part.opened()[1], in_bulk)


def prints(part: Term) -> TypeGuard[Send]:
    return type(part) is Send and type(part.channel) is Name and bool(part.channel.uri)


def tied(occurrences: list[tuple[Term, int]]) -> Occurrences:
    """Parts as species."""
    names = frozenset([name for name in free_in([part for part, _ in occurrences]) if type(name) is Private])
    return tie(occurrences, names) if names else occurrences


def with_sums(net: Tables, changes: dict[int, int]) -> dict[int, int]:
    """Changes to species, and the changes to sums that follow. Any that cancel are left out."""
    total, feeds = changes.copy(), net.feeds
    for cell, change in changes.items():
        if cell in net.frozen:
            net.thaw(cell)
        for total_cell, weight in feeds[cell]:
            total[total_cell] = total.get(total_cell, 0) + change * weight
    return {cell: change for cell, change in total.items() if change} if 0 in total.values() else total
