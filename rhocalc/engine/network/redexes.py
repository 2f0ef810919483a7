"""Finds the shapes of redex that a new species takes part in."""

from collections import Counter
from collections.abc import Iterator
from functools import cache
from itertools import islice
from math import factorial
from typing import Any

from rhocalc import limits
from rhocalc.calculus.processes import Send
from rhocalc.calculus.receipts import Arm, Bind, Receipt
from rhocalc.calculus.terms import Env
from rhocalc.engine.network.species import inside, instance
from rhocalc.engine.network.tables import Tables, is_private, unchained
from rhocalc.errors import RhoError
from rhocalc.logic.formulae import Capture, Formula

# The species that a receipt and some messages come from, the message for each bind, and the number of ways.
Filling = tuple[tuple[int, ...], tuple[Send, ...], float]


def bindings(bind: Bind, message: Send) -> Env | None:
    """The first way in which a bind's patterns match a message, or None if they refuse it."""
    if bind.patterns is not None and len(bind.patterns) == len(message.values):
        env: Env = {}
        for position, pattern in enumerate(bind.patterns):
            if type(pattern) is not Capture:
                break
            env[pattern.variable] = message.values[position]
        else:
            return env  # nearly every pattern is a plain variable
    return next(iter(bind.ways(message.values)), None)


def all_bindings(binds: tuple[Bind, ...], messages: tuple[Send, ...]) -> list[Env]:
    """Each way in which some binds match their messages. The ways share the rate of their redex."""
    found: list[Env] = [{}]
    for bind, message in zip(binds, messages, strict=True):
        if bind.variables:
            found = [known | more for known in found for more in bind.ways(message.values)]
            limits.within(len(found), limits.FILLINGS, "ways to match the patterns of one group")
    return found


def is_ambiguous(binds: tuple[Bind, ...]) -> bool:
    """Whether their patterns might match in several ways."""
    for bind in binds:
        for pattern in (bind.as_list,) if bind.as_list else bind.patterns or ():
            if type(pattern) is not Capture and isinstance(pattern, Formula) and pattern.is_ambiguous():
                return True
    return False


def offered(net: Tables, cell: int, earlier: int, bind: Bind) -> list[tuple[Send, int]]:
    """The messages in an instance of a species that a bind accepts, with their numbers."""
    return [
        (part, count)
        for part, count in instance(net, cell, earlier).items()
        if type(part) is Send and part.channel == bind.channel and bindings(bind, part) is not None
    ]


def fillings(net: Tables, host: int, receipt: Receipt, binds: tuple[Bind, ...], newest: int) -> list[Filling]:
    """Each way to fill a group that uses the newest species. Ways among older ones have been found before."""
    receipts = inside(net.meaning[host])[receipt] if host in net.tied else 1
    if len(binds) == 1 and host != newest:  # by far the commonest case
        if type(only := net.meaning[newest]) is Send:
            return [((host, newest), (only,), receipts)] if bindings(binds[0], only) is not None else []
        return [((host, newest), (m,), receipts * n) for m, n in offered(net, newest, 0, binds[0])]
    for bind in binds:
        if bind.channel not in net.offers and not (host in net.tied and is_private(bind.channel)):
            return []

    if (only_way := _without_choice(net, host, binds, newest)) is not None:
        return only_way

    def extend(filling: Filling, used: tuple[tuple[int, Send], ...]) -> Iterator[Filling]:
        slots, messages, share = filling
        if len(messages) == len(binds):
            if newest in slots:
                yield filling
            return
        bind = binds[len(messages)]
        options = [(slot, slots) for slot, cell in enumerate(slots) if cell in net.tied]
        if not is_private(bind.channel):
            last_chance = newest not in slots and not any(
                offered(net, newest, 0, b) for b in binds[len(messages) + 1 :]
            )
            cells = [newest] if last_chance else [link[0] for link in unchained(net.offers.get(bind.channel))]
            options += [(len(slots), (*slots, cell)) for cell in cells]
        for slot, wider in options:
            for message, count in offered(net, wider[slot], wider[:slot].count(wider[slot]), bind):
                if left := count - used.count((slot, message)):
                    yield from extend((wider, (*messages, message), share * left), (*used, (slot, message)))

    found = list(islice(extend(((host,), (), receipts), ()), limits.FILLINGS + 1))
    if len(found) > limits.FILLINGS:
        message = (
            f"this group can be filled in more than {limits.FILLINGS:,} different ways, which is the limit"
        )
        raise RhoError("limit", message, receipt.place)
    return found if len({bind.channel for bind in binds}) == len(binds) else _as_sets(found, binds)


def _without_choice(net: Tables, host: int, binds: tuple[Bind, ...], newest: int) -> list[Filling] | None:
    """The fillings of a join by a new message, if each of its other channels has one species. Else None."""
    if net.tied or host == newest or len({bind.channel for bind in binds}) < len(binds):
        return None
    channel = net.meaning[newest].channel
    cells: list[Any] = [newest if bind.channel == channel else net.offers[bind.channel] for bind in binds]
    if tuple in map(type, cells):
        return None
    messages = tuple([net.meaning[cell] for cell in cells])
    return [] if None in map(bindings, binds, messages) else [((host, *cells), messages, 1)]


def _as_sets(ways: list[Filling], binds: tuple[Bind, ...]) -> list[Filling]:
    """A redex is a set of messages, so the ways in which one set fills a group share it."""
    merged: dict[tuple[object, ...], Filling] = {}
    for slots, messages, share in ways:
        share /= _orders(binds, messages)
        roles = Counter((m, b.peek, b.variables) for b, m in zip(binds, messages, strict=True))
        outcome = (slots[0], *sorted(slots[1:]), frozenset(roles.items()))
        slots, messages, earlier = merged.get(outcome, (slots, messages, 0))
        merged[outcome] = slots, messages, earlier + share
    return list(merged.values())


def _orders(binds: tuple[Bind, ...], messages: tuple[Send, ...]) -> int:
    """The number of ways to deal these message occurrences to the binds."""
    total = 1
    for channel in dict.fromkeys(bind.channel for bind in binds):
        here = [message for message in messages if message.channel == channel]
        accepts = [[bindings(b, m) is not None for m in here] for b in binds if b.channel == channel]
        total *= factorial(len(here)) if all(map(all, accepts)) else _permanent(accepts)
    return total


def _permanent(accepts: list[list[bool]]) -> int:
    @cache
    def deals(left: frozenset[int]) -> int:
        return sum(deals(left - {m}) for m in left if accepts[len(left) - 1][m]) if left else 1

    return deals(frozenset(range(len(accepts))))


def fixed_binds(arm: Arm) -> tuple[Bind, ...]:
    for bind in arm.binds:
        if bind.threshold is not None:
            return tuple([bind for bind in arm.binds if bind.threshold is None])
    return arm.binds
