"""The redexes of a configuration, numbered from 1: those that can fire, then those that are blocked."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any, NamedTuple, overload

from rhocalc.calculus.expressions import Probe, probes
from rhocalc.calculus.printing import brief, channel_text, indexed, shortened
from rhocalc.calculus.receipts import Receipt
from rhocalc.calculus.terms import TRUE, Term, substitute
from rhocalc.calculus.values import NeedsGroups
from rhocalc.engine.kernels.machine import AT_MOST
from rhocalc.engine.network.breakdown import factors, multiplicity
from rhocalc.engine.network.network import Network
from rhocalc.engine.network.pricing import env_of, supplies
from rhocalc.engine.network.reactions import Reaction
from rhocalc.engine.network.tables import is_private
from rhocalc.errors import RhoError
from rhocalc.simulate.stepper.display import Answer, Block, Sheet, Shown, figure, paged, plural
from rhocalc.simulate.stepper.readings import value_of
from rhocalc.syntax.python_values import to_python

_LONGEST = 100_000  # characters of a receipt or a message
_REASONS = {"funding": "unfunded", "geometry": "geometry 0", "rate": "rate 0", "capacity": "at capacity"}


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
    blocked: str  # funding, geometry, rate or capacity, or empty if it can fire

    @property
    def text(self) -> str:
        return " | ".join(filter(None, (*self.messages, self.receipt)))


class Numbering:
    """It keeps a copy of the network, so a listing stays as it was made."""

    def __init__(self, net: Network) -> None:
        net.borrowed = True
        self.net = net.borrow()
        self.enabled = net.enabled()
        self.total = net.total

    @cached_property
    def reactions(self) -> list[int]:
        idle = sorted(set(range(len(self.net.reactions))).difference(self.enabled))
        return [*self.enabled, *(index for index in idle if multiplicity(self.net, index))]

    def reaction(self, number: int) -> int:
        if 1 <= number <= len(self.enabled):
            return self.enabled[number - 1]
        if not 1 <= number <= len(self.reactions):
            known = f"they go from 1 to {len(self.reactions)}" if self.reactions else "the term has none"
            raise RhoError("model", f"there is no redex {number}; {known}")
        return self.reactions[number - 1]

    def redex(self, number: int) -> Redex:
        net, index = self.net, self.reaction(number)
        (key, indices, _, receipt, arm, messages, _), found = net.reactions[index], factors(net, index)
        return Redex(
            number,
            key.name,
            tuple(map(to_python, indices)),
            indexed(key.name, indices),
            brief(Receipt((arm,), receipt.persistent), _LONGEST) if receipt and arm else "",
            tuple(brief(message, _LONGEST) for message in messages),
            found.rate,
            found.multiplicity,
            found.geometry,
            found.funded,
            found.propensity,
            found.propensity and found.propensity / self.total,
            found.held_by,
        )


class Redexes(Shown, Sequence[Redex]):
    """A sequence of all that passed the filter, which is shown a page at a time."""

    def __init__(self, numbering: Numbering, key: Probe | None, blocked: bool | None, page: int) -> None:
        self._numbering = numbering
        net, can_fire = numbering.net, len(numbering.enabled)
        self._numbers = [
            number
            for number, index in enumerate(numbering.reactions, 1)
            if blocked in (None, number > can_fire) and (key is None or net.reactions[index].comes_under(key))
        ]
        self._shown, self._footer = paged(len(self._numbers), page)

    def __len__(self) -> int:
        return len(self._numbers)

    @overload
    def __getitem__(self, position: int) -> Redex: ...
    @overload
    def __getitem__(self, position: slice) -> list[Redex]: ...
    def __getitem__(self, position: int | slice) -> Redex | list[Redex]:
        if isinstance(position, slice):
            return list(map(self._numbering.redex, self._numbers[position]))
        return self._numbering.redex(self._numbers[position])

    def blocks(self) -> Iterator[Block]:
        header = ("#", "key", "redex", "rate", "mult", "geom", "funded", "propensity", "probability")
        rows = [
            (
                str(one.number),
                shortened(one.label, 24),
                shortened(one.text, 90),
                *map(figure, (one.rate, one.multiplicity, one.geometry)),
                "yes" if one.funded else "no",
                figure(one.propensity),
                _REASONS[one.blocked] if one.blocked else f"{one.probability:.4g}",
            )
            for one in map(self.__getitem__, self._shown)
        ]
        everything, can_fire = len(self._numbering.reactions), len(self._numbering.enabled)
        yield Sheet("rlwrrrrrr", header, rows) if rows else "no redex matches" if everything else "no redexes"
        counts = f"{can_fire:,} can fire, {everything - can_fire:,} blocked"
        yield "; ".join([*self._footer, counts, f"total propensity {figure(self._numbering.total)}"])

    def as_dict(self) -> dict[str, Any]:
        rows = [self[position]._asdict() for position in self._shown]
        return {"redexes": rows, "matching": len(self), "propensity": self._numbering.total}


def explain(numbering: Numbering, number: int) -> Answer:
    """Which key claims a redex, and each factor of its propensity."""
    net, index, redex = numbering.net, numbering.reaction(number), numbering.redex(number)
    reaction = net.reactions[index]
    key, wide = reaction.key, index in net.thresholds
    rows = [
        ("redex", shortened(redex.text, 400)),
        ("key", redex.label + (f" ({key.place})" if key.place else "")),
    ]
    if key.formula is None:
        rows.append(("because", "no other key claims it"))
    else:
        where = "" if key.where is TRUE else f" where {brief(key.where, 200)}"
        rows.append(("because", f"it satisfies {brief(key.formula, 200)}{where}"))
    if bindings := [f"{v.text} = {brief(x)}" for v, x in zip(key.indices, reaction.indices, strict=True)]:
        rows.append(("bindings", ", ".join(bindings)))
    rows.append(
        ("rate", figure(redex.rate) + (", the mean over its groups" if wide else _rate(net, reaction)))
    )
    rows.append(("multiplicity", f"{figure(redex.multiplicity)}, from {_occurrences(net, reaction, wide)}"))
    if net.theory.geometries and reaction.receipt:
        each = [
            f"{figure(net.theory.geometry(m.channel))} on {channel_text(m.channel)}"
            for m in reaction.messages
        ]
        rows.append(("geometry", figure(redex.geometry) + (f", from {' and '.join(each)}" if each else "")))
    gates = {"funding": _funding(net, reaction), "capacity": _capacity(net, index)}
    passes = {"funding": redex.funded, "capacity": factors(net, index).within_capacity}
    shown = [gate for gate, reasons in gates.items() if reasons or not passes[gate]]
    rows += [(gate, "; ".join([str(int(passes[gate])), *gates[gate]])) for gate in shown]
    terms = [redex.rate, redex.multiplicity, *[redex.geometry] * any(row[0] == "geometry" for row in rows)]
    product = " × ".join(map(figure, [*terms, *(int(passes[gate]) for gate in shown)]))
    rows.append(("propensity", f"{product} = {figure(redex.propensity)}"))
    share = f"{figure(redex.propensity)} / {figure(numbering.total)} = {redex.probability:.4g}"
    rows.append(("probability", f"0 ({_REASONS[redex.blocked]})" if redex.blocked else share))
    return Answer(Sheet("lw", (), rows), redex=redex._asdict(), why=dict(rows))


def _rate(net: Network, reaction: Reaction) -> str:
    price: Term = substitute(reaction.key.price, env_of(reaction))
    written = f"|{brief(price, 200)}|²" if reaction.key.is_amplitude else brief(price, 200)
    readings = []
    for probe in dict.fromkeys(probes(price)):
        if probe != price and not is_private(probe):
            readings.append(f"{brief(probe)} = {figure(value_of(net, probe))}")
    if not (readings or reaction.key.is_amplitude or type(price) is Probe):
        return ""
    return f", from {written}" + (f" with {shortened(', '.join(readings), 400)}" if readings else "")


def _occurrences(net: Network, reaction: Reaction, wide: bool) -> str:
    counts = [
        f"{figure(net.machine.value[cell])} of {brief(net.meaning[cell], 50)}"
        + (f" (taken {times} at a time)" if (times := reaction.species.count(cell)) > 1 else "")
        for cell in dict.fromkeys(reaction.species)
    ]
    return " and ".join(counts + ["the ways to fill its threshold"] * wide)


def _funding(net: Network, reaction: Reaction) -> list[str]:
    try:
        needs = supplies(reaction, env_of(reaction))
    except NeedsGroups:
        return []
    return [
        f"it costs {amount} of {brief(token)}"
        + (
            f", and the term has {figure(net.machine.value[net.species[token]])}"
            if token in net.species
            else ""
        )
        for token, amount in needs.items()
    ]


def _capacity(net: Network, index: int) -> list[str]:
    gates = {cell: bound for operation, cell, bound in net.gates.get(index, ()) if operation == AT_MOST}
    value, lines = net.machine.value, []
    for channel, cell in net.occupancies.items() if gates else ():
        if cell in gates:
            most = net.theory.capacity(channel)[0]
            after = int(value[cell] + most - value[gates[cell]])
            lines.append(
                f"{channel_text(channel)} would hold {plural(after, 'message')}, and may hold {most}"
            )
    return lines
