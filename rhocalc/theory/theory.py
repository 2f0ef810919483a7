"""A weighted theory: everything that a file declares."""

from collections.abc import Iterator
from functools import cached_property
from math import inf
from typing import NamedTuple, final

from attrs import field, frozen

from rhocalc.calculus.printing import brief, channel_text, indexed
from rhocalc.calculus.processes import Send
from rhocalc.calculus.terms import Term, Var, evaluate
from rhocalc.calculus.values import as_float, wrong
from rhocalc.errors import Place, RhoError, placed
from rhocalc.logic.formulae import Formula
from rhocalc.logic.index import ChannelIndex, anchors
from rhocalc.logic.spatial import Redex, as_term
from rhocalc.theory.keys import Key, assignments

Claim = tuple[Key, tuple[Term, ...]]


class Table(NamedTuple):
    """A weight, with `value` its initial value, or a trace, with `value` its time constant."""

    name: str
    indices: tuple[Var, ...]
    value: Term
    is_trace: bool
    place: Place | None


class Capacity(NamedTuple):
    namespace: Formula
    bound: int
    drops: bool
    place: Place | None


class Geometry(NamedTuple):
    namespace: Formula
    factor: Term
    place: Place | None


class Observable(NamedTuple):
    family: str
    indices: tuple[Term, ...]
    value: Term
    axes: tuple[str, ...] = ()  # the names of the indices
    place: Place | None = None

    @property
    def name(self) -> str:
        return indexed(self.family, self.indices)


@final
class Intervention(NamedTuple):
    time: float
    block: Key
    indices: tuple[Term, ...]


class Equation(NamedTuple):
    name: str
    left: Term
    right: Term
    amplitude: Term
    place: Place | None


@frozen(eq=False)
class Theory:
    keys: tuple[Key, ...] = ()
    default: Key | None = None
    tables: dict[str, Table] = field(factory=dict)
    capacities: tuple[Capacity, ...] = ()
    geometries: tuple[Geometry, ...] = ()
    observables: tuple[Observable, ...] = ()
    interventions: tuple[Intervention, ...] = ()
    equations: tuple[Equation, ...] = ()

    @cached_property
    def all_keys(self) -> tuple[Key, ...]:
        return (*self.keys, self.default) if self.default else self.keys

    @cached_property
    def keys_and_ats(self) -> tuple[Key, ...]:
        """Everything that has an update: the keys, then the block of each `at`."""
        return (*self.all_keys, *dict.fromkeys(event.block for event in self.interventions))

    @cached_property
    def plastic_tables(self) -> frozenset[str]:
        """The names of the weight tables that some update writes."""
        writes = assignments(*(key.update for key in self.keys_and_ats))
        return frozenset(step.target.subject for step in writes if step.target.kind == "weight")

    @cached_property
    def blocks(self) -> bool:
        """Whether some capacity blocks a redex, rather than dropping messages."""
        return any(not capacity.drops for capacity in self.capacities)

    @cached_property
    def leaks(self) -> bool:
        """Whether some key could claim a leak."""
        return bool(self._key_indexes[True])

    @cached_property
    def withheld(self) -> Equation | None:
        """The first equation that has an amplitude. With one, the model has no classical chain."""
        return next((equation for equation in self.equations if equation.amplitude), None)

    def require_classical(self) -> None:
        if equation := self.withheld:
            message = f"the equation {equation.name} has an amplitude, so only `quantum` can run this model"
            raise RhoError("quantum-only", message, equation.place)

    def rivals(self, channels: list[Term], leak: bool = False) -> list[Key]:
        """The keys that might claim a redex on these channels."""
        index = self._key_indexes[leak]
        found = (
            index.near(channels[0]) if len(channels) == 1 else [k for c in channels for k in index.near(c)]
        )
        return found if len(found) < 2 else list(dict.fromkeys(found))

    def claim(self, redex: Redex | Send) -> Claim | None:
        """The key that prices a redex, with its indices. An unclaimed leak has none."""
        leak, claims = not isinstance(redex, Redex), []
        if self.keys:
            channels = [m.channel for m in redex.messages] if isinstance(redex, Redex) else [redex.channel]
            for key in self.rivals(channels, leak):
                for values in key.bindings(redex):
                    claims.append((key, values))
            if len(claims) == 1 and None not in claims[0][1]:
                return claims[0]
        if not claims and (leak or self.default):
            return (self.default, ()) if self.default and not leak else None
        text = brief(as_term(redex), 200)
        if not claims:
            raise RhoError("inadmissible", f"no key claims the redex {text}; add a default")
        names = " and ".join(
            indexed(key.name, (v for v in values if v is not None)) for key, values in claims[:2]
        )
        fault = "both claim" if len(claims) > 1 else "leaves an index unbound on"
        raise RhoError("inadmissible", f"{names} {fault} the redex {text}", claims[-1][0].place)

    def geometric_factors(self, channel: Term) -> Iterator[tuple[Term, Place | None]]:
        for namespace, factor, place in self._geometry_index.near(channel):
            if (env := namespace.solution(channel, {})) is not None:
                with placed(place):
                    yield evaluate(factor, env), place

    def geometry(self, channel: Term) -> float:
        product = 1.0
        for factor, place in self.geometric_factors(channel):
            with placed(place):
                if (value := as_float(factor, "a geometric factor")) < 0:
                    raise wrong("a geometric factor", "0 or more", value)
            product *= value
        return product

    def capacity(self, channel: Term) -> tuple[float, bool]:
        """The tightest bound on a channel, and whether it drops. At a tie, it drops."""
        near = self._capacity_index.near(channel)
        bounds = [(one.bound, not one.drops) for one in near if one.namespace.holds(channel)]
        bound, blocks = min(bounds, default=(inf, True))
        return bound, not blocks

    def overfull(self, channel: Term, held: int) -> RhoError:
        """The error of a first term that is above a channel's capacity."""
        bound = self.capacity(channel)[0]
        place = next(
            one.place for one in self.capacities if one.bound == bound and one.namespace.holds(channel)
        )
        message = f"{channel_text(channel)} starts with {held}, above its capacity of {bound}"
        return RhoError("model", message, place)

    @cached_property
    def _key_indexes(self) -> tuple[ChannelIndex[Key], ChannelIndex[Key]]:
        communications, leaks = ChannelIndex[Key](), ChannelIndex[Key]()
        for key in self.keys:
            assert key.formula
            least, most = key.formula.sizes()
            for anchor in anchors(key.formula):
                if most > 1:
                    communications.add(anchor, key)
                if least <= 1:
                    leaks.add(anchor, key)
        return communications, leaks

    @cached_property
    def _geometry_index(self) -> ChannelIndex[Geometry]:
        return ChannelIndex((geometry.namespace, geometry) for geometry in self.geometries)

    @cached_property
    def _capacity_index(self) -> ChannelIndex[Capacity]:
        return ChannelIndex((capacity.namespace, capacity) for capacity in self.capacities)
