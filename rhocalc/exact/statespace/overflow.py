"""The error for a search that passes a limit, which names the part that keeps growing."""

from collections.abc import Iterator

import numpy as np

from rhocalc.calculus.printing import brief, indexed
from rhocalc.calculus.processes import Send
from rhocalc.engine.network.tables import Tables
from rhocalc.errors import RhoError
from rhocalc.exact.statespace.configurations import Configurations

_SAMPLE = 1000


def too_large(found: Configurations, limit: str, adjustable: bool = False) -> RhoError:
    growing = max(_growing(found), default=None)
    what, instead = "chain", "estimate the answer with `run --average-from`"
    if found.net.theory.withheld:
        what, instead = "basis", "shrink the network: trajectories need the whole basis too"
    otherwise = "raise --max-states or " * adjustable + instead
    cause = (
        growing[1]
        if growing
        else "no one part keeps growing, but a lower capacity or ceiling would shrink it"
    )
    advice = f"{cause}. If the model is meant to be so large, {otherwise}"
    return RhoError("limit", f"the {what} has more than {limit}: {advice}")


def _growing(found: Configurations) -> Iterator[tuple[float, str]]:
    """Compare a sample of the later states with one of the earlier. Each suspect comes with its range."""
    net, p, half = found.net, found.packing, len(found) // 2
    early, late = _levels(found, 0, half), _levels(found, half, len(found))
    for cell, levels in late.items():
        before = early.get(cell, {p.first[cell]})
        if p.is_weight[cell] and not levels <= before:
            name = indexed(net.meaning[cell][0], net.meaning[cell][1:])
            remedy = (
                "give it a ceiling and a floor, with min, max or clamp"
                if net.machine.lattice[cell]
                else "it is on no lattice, so only add constants to it, under a ceiling and a floor"
            )
            span = f"from {min(levels | before):.6g} to {max(levels | before):.6g}"
            yield len(levels | before), f"the weight {name} keeps taking new values ({span}); {remedy}"
        elif (
            not p.is_weight[cell]
            and max(levels) > max(1, *before)
            and not _is_near_capacity(net, cell, max(levels))
        ):
            what = f"copies of {brief(net.meaning[cell], 60)} keep piling up ({int(max(levels)):,} so far)"
            yield (
                len(levels | before),
                f"{what}; a `capacity` on the channel that feeds them would bound that",
            )
    newest = max((cell for cell in early if not p.is_weight[cell]), default=0)
    if fresh := [cell for cell in late if cell > newest and not p.is_weight[cell]]:
        what = f"new terms keep appearing, such as {brief(net.meaning[max(fresh)], 60)}"
        yield len(fresh), f"{what}; put a ceiling on the values that are sent, or a `capacity` on the channel"


def _is_near_capacity(net: Tables, cell: int, count: float) -> bool:
    species = net.meaning[cell]
    return type(species) is Send and net.theory.capacity(species.channel)[0] <= 4 * count


def _levels(found: Configurations, start: int, end: int) -> dict[int, set[float]]:
    levels: dict[int, set[float]] = {}
    for state in np.linspace(start, end - 1, min(_SAMPLE, end - start), dtype=int):
        for cell, level in found.changed(state).items():
            levels.setdefault(cell, {found.packing.first[cell]}).add(level)
    return levels
