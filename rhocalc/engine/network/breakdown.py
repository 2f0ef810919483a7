"""Splits a propensity into rate, geometry, multiplicity, funding and capacity, for display."""

import math
from collections.abc import Iterator
from typing import NamedTuple

from rhocalc.calculus.printing import brief
from rhocalc.calculus.processes import parallel
from rhocalc.calculus.receipts import Receipt
from rhocalc.engine.kernels.factors import through
from rhocalc.engine.kernels.machine import AT_LEAST, AT_MOST
from rhocalc.engine.kernels.propensity import current
from rhocalc.engine.network.pricing import price
from rhocalc.engine.network.redexes import offered
from rhocalc.engine.network.tables import Step, Tables, unchained


class Factors(NamedTuple):
    """For a threshold, `rate` is the mean over its groups, with the geometry of its own channels in it."""

    rate: float
    geometry: float
    multiplicity: float
    funded: bool
    within_capacity: bool
    propensity: float


def factors(net: Tables, index: int) -> Factors:
    """The network must be settled."""
    net.own()
    reaction, m, threshold = net.reactions[index], net.machine, index in net.thresholds
    common = net.routine.plans[reaction.key].split.common if threshold else None
    constant, steps, geometry, funding, _ = price(net, reaction, common)
    redexes, leaf = multiplicity(net, index), current(m, index)
    funded = bool(_product(net, funding))
    room = bool(
        _product(
            net, [gate for gate in net.gates.get(index, ()) if gate[0] == AT_MOST or gate[0] == AT_LEAST]
        )
    )
    rate = constant * _product(net, steps) if redexes else 0.0
    if threshold and redexes and funded and room and geometry and leaf < math.inf:
        room = bool(leaf) or not net.thresholds[index].gains
        rate = leaf / (redexes * geometry) if room else rate
    return Factors(rate, geometry, redexes, funded, room, leaf)


def multiplicity(net: Tables, index: int) -> float:
    """How many redexes a reaction has."""
    reaction, value = net.reactions[index], net.machine.value
    count = reaction.share
    for slot, cell in enumerate(reaction.species):
        count *= max(0, value[cell] - reaction.species[:slot].count(cell))
    if count and index in net.thresholds:
        bind = net.thresholds[index].bind
        groups = [1.0] + [0.0] * bind.needed
        for channel in bind.channels:
            single = bind._replace(channel=channel)
            here = sum(
                value[c] * n
                for c, _ in unchained(net.offers.get(channel))
                for _, n in offered(net, c, 0, single)
            )
            groups = [without + here * lower for without, lower in zip(groups, [0.0, *groups], strict=False)]
        count *= groups[-1]
    return count


def present(net: Tables) -> Iterator[int]:
    """The reactions that have a redex, whether or not it can fire."""
    return (index for index in range(len(net.reactions)) if multiplicity(net, index))


def describe(net: Tables, index: int, width: int = 80) -> str:
    """A redex as source text: the firing group and the messages, or the message that leaks."""
    _, _, _, receipt, arm, messages, _, _ = net.reactions[index]
    group = [Receipt((arm,), receipt.persistent)] if receipt and arm else []
    return brief(parallel([(part, 1) for part in (*messages, *group)]), width)


def _product(net: Tables, steps: list[Step]) -> float:
    return through(net.machine, net.steps(steps), 1.0)
