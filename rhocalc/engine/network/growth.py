"""Adds to the network the reactions of each new species."""

from collections import Counter
from collections.abc import Collection
from math import prod
from typing import Any

from rhocalc import limits
from rhocalc.calculus.printing import brief
from rhocalc.calculus.processes import New, Send
from rhocalc.calculus.receipts import Arm, Receipt
from rhocalc.calculus.terms import TRUE, Term
from rhocalc.calculus.values import NeedsGroups
from rhocalc.engine.kernels.allocation import make_room
from rhocalc.engine.kernels.machine import MOVES
from rhocalc.engine.network.namespace_counts import feed_namespaces
from rhocalc.engine.network.pricing import add_reaction, binder, env_of, install, label, supplies
from rhocalc.engine.network.reactions import Reaction
from rhocalc.engine.network.redexes import all_bindings, fillings, fixed_binds, is_ambiguous
from rhocalc.engine.network.species import inside
from rhocalc.engine.network.tables import Tables, is_private, timing, unchained
from rhocalc.engine.network.thresholds import (
    Threshold,
    classify,
    disentangled,
    enrol_threshold,
    install_threshold,
)
from rhocalc.errors import RhoError
from rhocalc.logic.formulae import Anything, Capture
from rhocalc.logic.spatial import Redex
from rhocalc.theory.keys import Key

_CHEAP_GROUPS = 2000
NO_KEY = Key("(no key)", (), None, TRUE, 0)


def grow(net: Tables) -> None:
    match(net)
    while outdated := net.outdated:
        net.outdated = {}
        for index in outdated:
            reinstall(net, index)
        match(net)
    make_room(net.machine)


def match(net: Tables) -> None:
    """Find the reactions of the new species, in order. The order of reactions depends on that alone."""
    while net.unmatched:
        newcomers, net.unmatched = net.unmatched, []
        for cell in newcomers:
            before = net.machine.reactions
            _match(net, cell)
            if before >> 18 != net.machine.reactions >> 18 and before > 20 * len(net.species):
                limits.within(_sure_reactions(net), limits.REACTIONS, "shapes of redex")
    if net.unfed:
        feed_namespaces(net)


def _sure_reactions(net: Tables) -> int:
    """How many the species that are known will make, at least. Pairing them all to find out takes minutes."""
    offers = Counter((one.channel, len(one.values)) for one in net.species if type(one) is Send)
    for (channel, _), count in list(offers.items()):
        offers[channel, -1] += count
    arms = (arm.binds for one in net.species if type(one) is Receipt for arm in one.arms if not arm.is_wide)
    return sum(
        prod(offers[bind.channel, -1 if bind.patterns is None else len(bind.patterns)] for bind in binds)
        for binds in arms
        if len({bind.channel for bind in binds}) == len(binds)
        and all(bind.as_list is None for bind in binds)
        and all(type(pattern) in (Capture, Anything) for bind in binds for pattern in bind.patterns or ())
    )


def reinstall(net: Tables, index: int) -> None:
    if index in net.thresholds and index not in net.faults:
        try:
            install_threshold(net, index)
            return
        except RhoError as error:
            reaction = net.reactions[index]
            net.faults[index] = error.at(reaction.key.place).during_run(f"the rate of {label(reaction)}")
    install(net, index, net.reactions[index])


def _match(net: Tables, cell: int) -> None:
    species = net.meaning[cell]
    if type(species) is Send:
        _offer(net, cell, (species.channel,))
        if not net.theory.leaks:
            return
    elif type(species) is New:
        _offer(
            net,
            cell,
            {p.channel: None for p in inside(species) if type(p) is Send and not is_private(p.channel)},
        )
    for part, count in inside(species).items():
        if type(part) is Send and not part.persistent:
            _claimed(net, part, ((cell,), None, None, (part,), count, 0))
        elif type(part) is Receipt:
            for arm, wide in _arms(net, cell, part):
                for channel in dict.fromkeys([bind.channel for bind in fixed_binds(arm)]):
                    if type(species) is not New or not is_private(channel):
                        net.listeners[channel] = (cell, part, arm, wide, net.listeners.get(channel))
                _communications(net, cell, part, arm, wide, cell)


def _offer(net: Tables, cell: int, channels: Collection[Term]) -> None:
    """Put a species' messages before the receipts that listen on their channels."""
    for channel in channels:
        net.offers[channel] = (cell, net.offers[channel]) if channel in net.offers else cell
    heard: dict[tuple[int, int], Term] = {}  # a group on several of these channels is filled once
    for channel in channels:
        for host, receipt, arm, wide, _ in unchained(net.listeners.get(channel)):
            if len(channels) == 1 or heard.setdefault((host, id(arm)), channel) is channel:
                _communications(net, host, receipt, arm, wide, cell)
        if net.candidacies:
            for index, _ in unchained(net.candidacies.get(channel)):
                net.outdated[index] = None


def _arms(net: Tables, cell: int, receipt: Receipt) -> list[tuple[Arm, Threshold | None]]:
    """A receipt's groups. An arm that is written twice comes as two objects, and so counts twice."""
    found: list[tuple[Arm, Threshold | None]] = []
    for arm in receipt.arms:
        if not arm.is_wide:
            found.append((arm, None))
            continue
        reason = "a search follows each group"
        try:
            try:
                if net.writes_out:
                    raise NeedsGroups(reason)
                if arm.groups <= _CHEAP_GROUPS and net.makes_names:
                    raise NeedsGroups("messages on its channels might share a private name")
                found += [(a, _wide(net, cell, a) if a.is_wide else None) for a in disentangled(arm)]
            except NeedsGroups as need:
                reason = str(need)
                found += [(group, None) for group in arm.expanded()]
        except RhoError as error:
            message = f"{brief(receipt, 50)} has to be written out, since {reason}: {error.message}"
            index = add_reaction(net, Reaction(NO_KEY, (), (cell,), receipt, arm, (), 1))
            net.faults[index] = RhoError(error.kind, message, receipt.place)
            install(net, index, net.reactions[index])
    return found


def _wide(net: Tables, cell: int, arm: Arm) -> Threshold:
    """Classify a threshold, and try its rate and its update on it, to see whether they need the groups."""
    threshold = classify(net, arm)
    trial = Reaction(threshold.key, threshold.indices, (cell,), None, arm, (), 1)
    plan, env, bind = net.routine.plans[threshold.key], env_of(trial), binder(net, trial)
    if timing(threshold.key) & MOVES:
        raise NeedsGroups(f"{threshold.key.name}'s rate reads a trace or `now`")
    common, factor, summand, over = plan.split
    try:
        bind.rate(common, env)
        for rate in filter(None, (factor, summand)):
            bind.rate(rate, env | {k: threshold.candidates[0].row[j] for k, j in over.items()})
        supplies(trial, env)
        if plan.update:
            bind.entry(plan.update.block, env)
    except RhoError:
        pass  # it comes up again, as this reaction's own fault
    except NeedsGroups:
        what = "rate is not a product, a sum or a mean over the binds, or its update or cost singles one out"
        raise NeedsGroups(f"{threshold.key.name}'s {what}") from None
    return threshold


def _communications(
    net: Tables, host: int, receipt: Receipt, arm: Arm, wide: Threshold | None, newest: int
) -> None:
    binds = fixed_binds(arm) if wide else arm.binds
    for slots, messages, share in fillings(net, host, receipt, binds, newest):
        ways = len(all_bindings(binds, messages)) if is_ambiguous(binds) else 1
        for way in range(ways):
            shape = slots, receipt, arm, messages, share / ways if ways > 1 else share, way
            if wide is None:
                _claimed(net, Redex(arm, receipt.persistent, messages), shape)
                continue
            index = add_reaction(net, Reaction(wide.key, wide.indices, *shape))
            net.thresholds[index] = wide
            net.outdated[index] = None
            enrol_threshold(net, index)
            for channel in wide.bind.channels:
                net.candidacies[channel] = (index, net.candidacies.get(channel))


def _claimed(net: Tables, redex: Redex | Send, shape: tuple[Any, ...]) -> None:
    """Add the reaction of a redex. `shape` is the rest of it, after the key and the indices."""
    try:
        claim = net.theory.claim(redex)
    except RhoError as error:
        net.faults[len(net.reactions)] = error
        claim = NO_KEY, ()
    if claim:
        reaction = tuple.__new__(Reaction, claim + shape)
        install(net, add_reaction(net, reaction), reaction, True)
