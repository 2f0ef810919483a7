"""Canonical labels for names that have no order: colour refinement, then a search among those still tied."""

from collections import Counter
from collections.abc import Callable, Hashable
from typing import TypeVar

N = TypeVar("N", bound=Hashable)
Colours = dict[N, int]


def canonical(
    colours: Colours[N],
    form: Callable[[Colours[N]], Hashable],
    around: Callable[[N, Colours[N]], Hashable] | None = None,
) -> Hashable:
    """A value shared by just those structures that differ in a renaming.

    `form` gives the structure under a colouring of its names, and `around` only what touches one name.
    Hashes pick the order of the search, so the value differs between processes and is only for comparing.
    """

    def refined(colours: Colours[N]) -> Colours[N]:
        while (classes := len(set(colours.values()))) < len(colours):
            finer = {}
            for name, colour in list(colours.items()):
                colours[name] = -3
                finer[name] = hash((colour, around(name, colours) if around else form(colours)))
                colours[name] = colour
            if len(set(finer.values())) <= classes:
                break
            colours = finer
        return colours

    def branches(colours: Colours[N]) -> list[Colours[N]]:
        tied = [colour for colour, size in Counter(colours.values()).items() if size > 1]
        if not tied:
            return []
        chosen = min(tied)
        apart = hash((chosen, len(set(colours.values()))))
        return [{**colours, name: apart} for name, colour in colours.items() if colour == chosen]

    def first_leaf(colours: Colours[N]) -> Hashable:
        while choices := branches(colours := refined(colours)):
            colours = choices[0]
        return form(colours)

    def leaves(colours: Colours[N]) -> set[Hashable]:
        colours = refined(colours)
        found: set[Hashable] = set()
        for choice in branches(colours):
            # A leaf in common shows a symmetry between two branches, so the second adds nothing.
            if not found or first_leaf(choice) not in found:
                found |= leaves(choice)
        return found or {form(colours)}

    return frozenset(leaves(colours))
