"""Resolving a reaction or an arrival: writing down its whole effect for the kernel."""

from __future__ import annotations

from array import array
from math import inf

from rhocalc.calculus.processes import NIL, New
from rhocalc.calculus.terms import READY, Budget, Env
from rhocalc.errors import RhoError
from rhocalc.network.growth import reinstall
from rhocalc.network.machine import CALL, PICK, UNRESOLVED
from rhocalc.network.operands import Binder, Bound
from rhocalc.network.pricing import binder, env_of, label, supplies, watchers
from rhocalc.network.products import Outcome
from rhocalc.network.redexes import bindings, fixed_binds
from rhocalc.network.routine import Entry
from rhocalc.network.species import contents, intern
from rhocalc.network.tables import Reaction, Step, Tables, is_private
from rhocalc.theory.theory import Intervention


def resolve(net: Tables, index: int) -> None:
    """Work out a reaction's effect in the present configuration. Call `grow` afterwards."""
    reaction, outcome = net.reactions[index], Outcome(net)
    key, receipt = reaction.key, reaction.receipt
    try:
        env = env_of(reaction)
        outcome.produce(
            reaction.arm.body if reaction.arm else NIL, _consume(outcome, reaction, env), "as declared"
        )
    except RhoError as error:
        raise error.at(receipt.place if receipt else key.place).during_run() from None
    try:
        call = _update(outcome, net.routine.plans[key].update, binder(net, reaction), env)
    except RhoError as error:
        raise error.at(key.place).during_run(f"the update of {label(reaction)}") from None
    for cell in watchers(net, reaction, "fired"):
        outcome.change(cell, 1)
    threshold = net.thresholds.get(index)
    _write(outcome, net.machine.effect, index, [(PICK, threshold.record, 0)] if threshold else [], call)
    if net.theory.blocks:
        gates = outcome.gates
        if threshold:  # on its own channels, the gain depends on the group
            own = {
                c: n for c, n in outcome.gains.items() if c in threshold.bind.channel and c in net.occupancies
            }
            own = {
                c: n
                for c, n in own.items()
                if not net.theory.capacity(c)[1] and net.theory.capacity(c)[0] < inf
            }
            net.thresholds[index] = threshold._replace(gains=own)
            gates = [gate for gate in gates if gate[1] not in map(net.occupancies.get, own)]
        net.gates[index] = (*outcome.assumptions, *gates)
        reinstall(net, index)


def resolve_arrival(net: Tables, index: int) -> None:
    what, outcome = net.arrivals[index], Outcome(net)
    call = []
    try:
        if type(what) is Intervention:
            env = {**what.block.env(what.indices), READY: Budget()}
            call = _update(outcome, net.routine.plans[what.block].update, Binder(net, {}), env)
        else:
            outcome.produce(what, {}, "dropped")
    except RhoError as error:
        raise error.at(what.block.place if type(what) is Intervention else None).during_run() from None
    _write(outcome, net.machine.arrival, index, [], call)


def update_of(net: Tables, reaction: Reaction) -> Bound | None:
    """The cells that a resolved reaction's update reads and writes."""
    entry = net.routine.plans[reaction.key].update
    return entry and binder(net, reaction).block(entry.block, [env_of(reaction)])


def _consume(outcome: Outcome, reaction: Reaction, env: Env) -> Env:
    """Take the redex and its cost out of the term, and give what the patterns bind."""
    net, receipt, bound = outcome.net, reaction.receipt, {}
    taken = [receipt] if receipt and not receipt.persistent else []
    binds = fixed_binds(reaction.arm) if reaction.arm else [None]
    for bind, message in zip(binds, reaction.messages, strict=True):
        if bind and bind.variables:
            bound.update(bindings(bind, message) or {})
        if not (message.persistent or (bind and bind.peek)):
            taken.append(message)
            outcome.gain(message, -1)
    if any(type(net.meaning[cell]) is New for cell in reaction.species):
        outcome.left = contents(net, reaction.species)
        for cell in reaction.species:
            outcome.change(cell, -1)
        for part in taken:
            outcome.left[part] -= 1
    else:
        for part in taken:
            outcome.change(net.species[part], -1)
    for token, amount in supplies(reaction, env).items():
        outcome.gain(token, -amount)
        if is_private(token):
            outcome.left[token] = outcome.left.get(token, 0) - amount
        else:
            outcome.change(intern(net, token), -amount)
    return bound


def _update(outcome: Outcome, entry: Entry | None, bind: Binder, env: Env) -> list[Step]:
    if entry is None:
        return []
    bound = bind.block(entry.block, [env])
    outcome.touched += [cell for part in bound.walk() for cell in part.repricing]
    outcome.timers += bound.arrivals
    return [(CALL, entry.number, bound.offset)]


def _write(outcome: Outcome, effects: array[int], index: int, first: list[Step], last: list[Step]) -> None:
    net = outcome.net
    net.garbage += effects[4 * index + 3] != UNRESOLVED
    effects[4 * index], effects[4 * index + 1], effects[4 * index + 3] = outcome.finish(first, last)
    if outcome.lines:
        net.lines[effects is net.machine.arrival, index] = tuple(outcome.lines)
    for cell in [*(cell for cell, change in outcome.changes.items() if change), *outcome.touched]:
        thaw(net, cell)


def thaw(net: Tables, cell: int) -> None:
    """A persistent species may now change in number, so its reactions have to read its count."""
    if getattr(net.meaning[cell], "persistent", False) and cell not in net.thawed:
        net.thawed.add(cell)
        for index in list(net.readers(cell)):
            net.linked.setdefault(index, frozenset(net.reactions[index].species))
            reinstall(net, index)
