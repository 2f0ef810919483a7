"""Canonical labels for names that have no order: colour refinement, then a search among those still tied."""

from collections import Counter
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
            return Labelling, frozenset(labels.items())
        chosen = min(colours[name] for name in tied)
        found: dict[Hashable, Hashable] = {}
        for name in (name for name in tied if colours[name] == chosen):
            choice = {**colours, name: hash((chosen, len(tied)))}
            # A first leaf in common shows a symmetry between two choices, so the second adds nothing.
            leaf = self._label(parts, tied - {name}, choice, exhaustive=False)
            if not exhaustive:
                return leaf
            if leaf not in found:
                found[leaf] = self._label(parts, tied - {name}, choice, exhaustive=True)
        return frozenset(found.values())

    def _refined(self, parts: list[T], names: set[N], colours: dict[N, int]) -> dict[N, int]:
        around: dict[N, list[T]] = {name: [] for name in names}
        for part in parts:
            for name in self.names[part] & names:
                around[name].append(part)
        colours = colours.copy()
        while len(sizes := Counter(colours[name] for name in names)) < len(names):
            finer = {}
            for name in names:
                if sizes[colour := colours[name]] > 1:
                    colours[name] = _MARKED
                    finer[name] = hash((colour, self.form(around[name], colours)))
                    colours[name] = colour
            if len({*finer.values()}) <= sum(size > 1 for size in sizes.values()):
                break
            colours |= finer
        return colours
