"""The chain, by listing every redex of every occurrence, in exact arithmetic."""

from collections import Counter, defaultdict
from collections.abc import Callable
from fractions import Fraction
from itertools import product
from math import prod
from typing import NamedTuple

from naive.terms import (
    NIL,
    For,
    Fresh,
    New,
    Par,
    Send,
    canonical,
    congruent,
    groups,
    matched,
    reach,
    substitute,
    subterms,
    text,
)


class Key(NamedTuple):
    name: str
    claims: Callable  # (messages, is a leak) -> the key's indices, or None
    rate: Callable  # (indices, state)
    costs: tuple  # (n, channel)
    update: Callable  # (indices, state), which it changes


class Theory(NamedTuple):
    keys: list
    default: Key
    capacities: list  # (holds of a channel, bound, drops)
    geometries: list  # channel -> factor


class State(NamedTuple):
    occurrences: list
    weights: dict

    def count(self, channel):
        return sum(type(part) is Send and congruent(part.channel, channel) for part in self.occurrences)

    def channels(self):
        return [part.channel for part in self.occurrences if type(part) is Send]

    def text(self):
        term = Par(tuple(self.occurrences))
        names = sorted({part.name for part in subterms(term) if type(part) is Fresh})
        return text(New(tuple(names), term) if names else term)


class Way(NamedTuple):
    """One way to fill a group, or a leak."""

    share: Fraction
    messages: tuple  # positions, like `removed`
    removed: frozenset
    body: object
    env: dict
    is_leak: bool = False


class Step(NamedTuple):
    key: str
    indices: tuple
    share: Fraction  # of one redex
    propensity: Fraction
    after: State | None  # None if the propensity is 0


def ways(occurrences):
    messages = [n for n, part in enumerate(occurrences) if type(part) is Send]
    for n in messages:
        if not occurrences[n].persistent:
            yield Way(Fraction(1), (n,), frozenset([n]), NIL, {}, is_leak=True)
    for position, receipt in enumerate(occurrences):
        for arm in receipt.arms if type(receipt) is For else ():
            for binds in groups(arm):
                offers = [
                    [
                        (n, env)
                        for n in messages
                        if congruent(occurrences[n].channel, bind.channel)
                        and (env := matched(bind.patterns, occurrences[n].values)) is not None
                    ]
                    for bind in binds
                ]
                fillings = [dict(choice) for choice in product(*offers) if len(dict(choice)) == len(binds)]
                sets = Counter(map(frozenset, fillings))
                for filling in fillings:
                    removed = [position] * (not receipt.persistent)
                    for n, bind in zip(filling, binds, strict=True):
                        removed += [n] * (not bind.peek and not occurrences[n].persistent)
                    env = {name: value for bound in filling.values() for name, value in bound.items()}
                    share = Fraction(1, sets[frozenset(filling)])
                    yield Way(share, tuple(filling), frozenset(removed), arm.body, env)


def steps(theory, state):
    for way in ways(state.occurrences):
        messages = [state.occurrences[n] for n in way.messages]
        claims = [(key, at) for key in theory.keys if (at := key.claims(messages, way.is_leak)) is not None]
        if way.is_leak and not claims:
            continue
        ((key, indices),) = claims or [(theory.default, ())]
        factors = [geometry(m.channel) for geometry in theory.geometries for m in messages if not way.is_leak]
        propensity = way.share * key.rate(indices, state) * prod(factors)
        after = _fired(theory, state, way, key, indices) if propensity else None
        yield Step(key.name, indices, way.share, propensity if after else 0, after)


def _fired(theory, state, way, key, indices):
    """The next state, or None if the redex is not funded or not within capacity."""
    paid = set()
    for amount, channel in key.costs:
        token = canonical(Send(channel, (), False))
        supply = [
            n
            for n, part in enumerate(state.occurrences)
            if type(part) is Send and n not in way.messages and n not in paid and canonical(part) == token
        ]
        if len(supply) < amount:
            return None
        paid.update(supply[:amount])
    kept = [part for n, part in enumerate(state.occurrences) if n not in way.removed | paid]
    after = State(kept, dict(state.weights))
    for part in reach(substitute(way.body, {**way.env, "w": lambda index: state.weights["w", index]})):
        if type(part) is not Send or not any(
            drops and holds(part.channel) and after.count(part.channel) >= bound
            for holds, bound, drops in theory.capacities
        ):
            kept.append(part)
    for holds, bound, _ in theory.capacities:
        for channel in after.channels():
            if holds(channel) and after.count(channel) > max(bound, state.count(channel)):
                return None
    key.update(indices, after)
    return after


def totals(pairs):
    found = defaultdict(float)
    for name, amount in pairs:
        found[name] += amount
    return dict(found)
