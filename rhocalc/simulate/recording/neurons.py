"""Names the neurons of any term. A neuron is a set of receipts with the same outputs, named by its inputs."""

import re
from collections import Counter
from collections.abc import Hashable, Iterable, Iterator
from typing import NamedTuple

from rhocalc.calculus.printing import channel_text, shortened
from rhocalc.calculus.processes import Send
from rhocalc.calculus.receipts import Receipt
from rhocalc.calculus.terms import Node, Term, is_closed
from rhocalc.engine.network.species import inside, prints
from rhocalc.engine.network.tables import is_private
from rhocalc.theory.analysis.survey import subprocesses

_JOINED = 12  # a name lists all of a receipt's channels only if it is then no longer than this


class _Place(NamedTuple):
    """Where a receipt listens. For all of `@[*net, j, 3]`, the family is `net` and the indices are `(3,)`."""

    family: str
    indices: tuple[Term, ...]


class Neurons:
    """Names for receipts. Those of the first species are named together, and later ones as they come."""

    def __init__(self, species: Iterable[Term]) -> None:
        self._names: dict[Hashable, str] = {}
        self._uses: Counter[str] = Counter()
        self._rivals: dict[Hashable, list[tuple[Term, ...]]] = {}
        found = [self._identify(receipt) for receipt in receipts(species)]
        places: dict[Hashable, _Place] = {}
        for identity, place in found:
            places.setdefault(identity, place)
        claims = Counter(place.indices[-1:] for place in places.values())
        self._ambiguous = {place.family for place in places.values() if claims[place.indices[-1:]] > 1}
        for identity, place in places.items():
            self._name(identity, place)

    def name(self, receipt: Receipt) -> str:
        return self._name(*self._identify(receipt))

    def _name(self, identity: Hashable, place: _Place) -> str:
        if identity not in self._names:
            family, indices = place
            name = _word(indices[-1]) if indices else family
            if indices and (family in self._ambiguous or name in self._uses):
                name = f"{family} {','.join(map(_word, indices))}".strip()
            self._uses[name] += 1
            self._names[identity] = name if self._uses[name] == 1 else f"{name} #{self._uses[name]}"
        return self._names[identity]

    def _identify(self, receipt: Receipt) -> tuple[Hashable, _Place]:
        heard = list(dict.fromkeys(inputs(receipt)))
        bodies = {id(arm.body): arm.body for arm in receipt.arms}
        said = frozenset(map(_stable, (channel for body in bodies.values() for channel in outputs(body))))
        family, indices = place = _place(heard)
        if not indices:
            return (frozenset(map(_stable, heard)), said), place
        if any(type(channel) is tuple and indices[-1] in channel for channel in said):
            return (indices[-1], said, 0), place
        # Its outputs do not carry its index, so receipts that share only that last index are other neurons.
        rivals = self._rivals.setdefault((family, indices[-1], said), [])
        rivals += [indices] * (indices not in rivals)
        return (indices[-1], said, rivals.index(indices)), place


def receipts(species: Iterable[Term]) -> Iterator[Receipt]:
    """The receipts in some species, except thresholds with too few channels ever to fire."""
    return (part for one in species for part in inside(one) if type(part) is Receipt and part.arms)


def inputs(receipt: Receipt) -> Iterator[Term]:
    for arm in receipt.arms:
        for bind in arm.binds:
            yield from bind.channels


def outputs(process: Term) -> Iterator[Term]:
    """The channels that a process may send on, now or later, but for those that it has yet to compute."""
    pending = [process]
    for term in pending:
        if type(term) is Send:
            if is_closed(term.channel) and not prints(term):
                yield term.channel
        elif type(term) is Receipt:
            pending += {id(arm.body): arm.body for arm in term.arms}.values()
        else:
            pending += subprocesses(term) or ()


def indices_of(channel: Term) -> tuple[Term, ...]:
    """The numbers and strings in a channel that is a list."""
    return tuple([x for x in channel if not isinstance(x, Node)]) if type(channel) is tuple else ()


def channel_name(channel: Term) -> str:
    """`@[*net, 0, 1]` as `net 0,1`."""
    return f"{_family(channel)} {','.join(map(_word, indices_of(channel)))}".strip()


def natural(name: str) -> list[tuple[int, str]]:
    """A sort key that puts 2 before 10."""
    return [(int(part), "") if n % 2 else (0, part) for n, part in enumerate(re.split(r"(\d{1,18})", name))]


def _place(channels: list[Term]) -> _Place:
    if indexed := [channel for channel in channels if indices_of(channel)]:
        first, *others = map(indices_of, indexed)
        in_place = [x for n, x in enumerate(first) if all(len(o) == len(first) and o[n] == x for o in others)]
        if shared := in_place or [x for x in first if all(x in other for other in others)]:
            return _Place(_family(indexed[0]), tuple(shared))
    names = [channel_name(channel) for channel in channels[:_JOINED]]
    joined = " & ".join(names)
    return _Place(names[0] if indexed or len(joined) > _JOINED else joined, ())


def _family(channel: Term) -> str:
    return (
        " ".join(_word(x) for x in channel if isinstance(x, Node))
        if type(channel) is tuple
        else _word(channel)
    )


def _word(term: Term) -> str:
    if type(term) is int:
        return str(term)
    if type(term) is str and term.isprintable() and term.strip():
        return shortened(term, 40)
    return shortened(channel_text(term).removeprefix("@"), 40)


def _stable(channel: Term) -> Term:
    """Private names are made anew whenever a network is rebuilt, so they go by their text."""
    return channel_text(channel) if is_private(channel) else channel
