"""Canonical labels for names that have no order: colour refinement, then a search among those still tied."""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Hashable, Iterable, Sequence

_MARKED = -3


def components[T, N: Hashable](held: Iterable[tuple[T, Collection[N]]]) -> list[list[T]]:
    """Things, grouped by the names that they share, in order of first appearance."""
    leader: dict[N, N] = {}

    def find(name: N) -> N:
        while leader.setdefault(name, name) != name:
            leader[name] = leader[leader[name]]
            name = leader[name]
        return name

    listed = [(thing, [*names]) for thing, names in held]
    for _, names in listed:
        for name in names[1:]:
            leader[find(name)] = find(names[0])
    groups: dict[tuple[bool, Hashable], list[T]] = {}
    for position, (thing, names) in enumerate(listed):
        groups.setdefault((True, find(names[0])) if names else (False, position), []).append(thing)
    return list(groups.values())


class Labelling[N: Hashable, T]:
    """`form` gives some parts of a structure, in no order, under a colouring of the names that they hold.

    Hashes steer the search, so a canonical value differs between processes and is only for comparing.
    """

    def __init__(
        self, names: dict[T, frozenset[N]], form: Callable[[Sequence[T], dict[N, int]], Hashable]
    ) -> None:
        self.names = names
        self._form = form

    def canonical(self, colours: dict[N, int]) -> Hashable:
        """A value shared by just those structures that differ in a renaming which keeps these colours."""
        return self._label([*self.names], {*colours}, colours, exhaustive=True)

    def form(self, parts: Sequence[T], colours: dict[N, int]) -> Hashable:
        return self._form(parts, {name: colours[name] for part in parts for name in self.names[part]})

    def _label(self, parts: list[T], unsettled: set[N], colours: dict[N, int], exhaustive: bool) -> Hashable:
        colours = self._refined(parts, unsettled, colours)
        sizes = Counter(colours[name] for name in unsettled)
        tied = {name for name in unsettled if sizes[colours[name]] > 1}
        if not tied:
            return self.form(parts, colours)
        pieces = components((part, self.names[part] & tied) for part in parts)
        if len(pieces) > 1:  # as the arms of a star are: each is labelled alone, so their order costs nothing
            owns = (tied & frozenset().union(*map(self.names.__getitem__, piece)) for piece in pieces)
            labels = Counter(
                self._label(*apart, colours, exhaustive) for apart in zip(pieces, owns, strict=True)
            )
            # The sizes tell a name that the pieces share from a colour of which each piece has one name.
            return Labelling, frozenset(sizes.items()), frozenset(labels.items())
        size, chosen = min((size, colour) for colour, size in sizes.items() if size > 1)
        found: dict[Hashable, Hashable] = {}
        for name in (name for name in tied if colours[name] == chosen):
            choice = {**colours, name: hash((chosen, size))}
            # A first leaf in common shows a symmetry between two choices, so the second adds nothing.
            leaf = self._label(parts, tied, choice, exhaustive=False)
            if not exhaustive:
                return leaf
            if leaf not in found:
                found[leaf] = self._label(parts, tied, choice, exhaustive=True)
        return frozenset(found.values())

    def _refined(self, parts: list[T], names: set[N], colours: dict[N, int]) -> dict[N, int]:
        """Split the colours of `names` until those of one colour have alike surroundings.

        A round reads only the parts that hold a recoloured name. The largest share of a class keeps its
        colour, so each of k names is recoloured at most log2(k) times.
        """
        colours = {name: colours[name] for name in names.union(*map(self.names.__getitem__, parts))}
        classes: defaultdict[int, set[N]] = defaultdict(set)
        for name in names:
            classes[colours[name]].add(name)
        if len(classes) == len(names):
            return colours
        around = self._around(parts, names)
        changed: Collection[T] = parts
        while changed:
            shares: defaultdict[int, defaultdict[int, set[N]]] = defaultdict(lambda: defaultdict(set))
            for name, near in self._around(changed, names).items():
                if len(classes[colour := colours[name]]) > 1:
                    colours[name] = _MARKED
                    shares[colour][hash((colour, len(classes[colour]), self.form(near, colours)))].add(name)
                    colours[name] = colour
            changed = set()
            for colour, found in shares.items():
                for finer, members in _split(classes, colour, found).items():
                    classes[finer] = members
                    colours |= dict.fromkeys(members, finer)
                    changed.update(*map(around.__getitem__, members))
        return colours

    def _around(self, parts: Iterable[T], names: set[N]) -> dict[N, list[T]]:
        """For each of these names, which of these parts hold it."""
        around: defaultdict[N, list[T]] = defaultdict(list)
        for part in parts:
            for name in self.names[part] & names:
                around[name].append(part)
        return around


def _split[N](classes: dict[int, set[N]], colour: int, shares: dict[int, set[N]]) -> dict[int, set[N]]:
    """Leave a class with its largest share, and give the others by their new colours.

    The names that are in none of `shares` make one more share.
    """
    rest = classes[colour]
    former_size = len(rest)
    rest.difference_update(*shares.values())
    size, largest = max((len(members), finer) for finer, members in shares.items())
    if size > len(rest):
        classes[colour] = shares.pop(largest)
        if rest:
            shares[hash((colour, former_size, _MARKED))] = rest
    return shares
