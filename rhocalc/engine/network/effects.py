"""Computes the effect of a reaction or an arrival when it is first needed, and stores it for the kernel."""

from array import array

from rhocalc.calculus.processes import NIL
from rhocalc.calculus.terms import READY, Budget, Env, Term
from rhocalc.engine.codegen.routine import Entry
from rhocalc.engine.kernels.machine import CALL, PICK, UNRESOLVED
from rhocalc.engine.network.growth import reinstall
from rhocalc.engine.network.operands import Binder, Bound
from rhocalc.engine.network.pricing import binder, env_of, is_tied, label, supplies, watchers
from rhocalc.engine.network.products import Outcome
from rhocalc.engine.network.reactions import Reaction
from rhocalc.engine.network.redexes import all_bindings, bindings, fixed_binds
from rhocalc.engine.network.species import contents, intern
from rhocalc.engine.network.tables import Step, Tables, is_private
from rhocalc.errors import RhoError
from rhocalc.logic.formulae import Formula
from rhocalc.theory.theory import Intervention


def resolve(net: Tables, index: int) -> None:
    """Work out a reaction's effect in the present configuration. Call `grow` afterwards."""
    reaction, outcome = net.reactions[index], Outcome(net)
    key, receipt, arm = reaction.key, reaction.receipt, reaction.arm
    try:
        bound = _consume(outcome, reaction)
        if arm or outcome.left:
            outcome.produce(arm.body if arm else NIL, bound, "as declared")
    except RhoError as error:
        raise error.at(receipt.place if receipt else key.place).during_run() from None
    try:
        call = _call(outcome, net.routine.plans[key].update, update_of(net, reaction)) if key.update else []
    except RhoError as error:
        raise error.at(key.place).during_run(f"the update of {label(reaction)}") from None
    if net.narrowed:
        for cell in watchers(net, reaction, "fired"):
            outcome.change(cell, 1)
    threshold = net.thresholds.get(index)
    _write(outcome, net.machine.effect, index, [(PICK, threshold.record, 0)] if threshold else [], call)
    if net.theory.blocks:
        # On a threshold's own channels the gain depends on the group, so its candidates carry those gates.
        own = {c: outcome.gains[c] for c in outcome.gates if threshold and c in threshold.bind.channel}
        if own:
            net.thresholds[index] = net.thresholds[index]._replace(gains=own)
        net.gates[index] = (
            *outcome.assumptions,
            *(gate for c, gate in outcome.gates.items() if c not in own),
        )
        reinstall(net, index)


def resolve_arrival(net: Tables, index: int) -> None:
    what, outcome = net.arrivals[index], Outcome(net)
    call = []
    try:
        if type(what) is Intervention:
            env = {**what.block.env(what.indices), READY: Budget()}
            entry = net.routine.plans[what.block].update
            call = _call(outcome, entry, entry and Binder(net, {}).entry(entry.block, env))
        elif isinstance(what, Formula):
            outcome.remove(what)
        else:
            outcome.produce(what, {}, "dropped")
    except RhoError as error:
        raise error.at(what.block.place if type(what) is Intervention else None).during_run() from None
    _write(outcome, net.machine.arrival, index, [], call)


def update_of(net: Tables, reaction: Reaction) -> Bound | None:
    """The cells that a resolved reaction's update reads and writes."""
    entry = net.routine.plans[reaction.key].update
    return entry and binder(net, reaction).entry(entry.block, env_of(reaction))


def _consume(outcome: Outcome, reaction: Reaction) -> Env:
    """Take the redex and its cost out of the term, and give what the patterns bind."""
    net, receipt = outcome.net, reaction.receipt
    bound: Env = {}
    taken: list[Term] = [receipt] if receipt and not receipt.persistent else []
    binds = fixed_binds(reaction.arm) if reaction.arm else (None,)
    for position, message in enumerate(reaction.messages):
        bind = binds[position]
        if bind and bind.variables:
            bound |= bindings(bind, message) or {}
        if not (message.persistent or (bind and bind.peek)):
            taken.append(message)
            if net.theory.capacities:
                outcome.gain(message, -1)
    if reaction.arm and reaction.way:
        bound = all_bindings(fixed_binds(reaction.arm), reaction.messages)[reaction.way]
    if net.tied and is_tied(net, reaction):
        outcome.left = contents(net, reaction.species)
        for cell in reaction.species:
            outcome.change(cell, -1)
        for part in taken:
            outcome.left[part] -= 1
    else:
        for part in taken:
            outcome.change(net.species[part], -1)
    if reaction.key.costs:
        _pay(outcome, reaction)
    return bound


def _pay(outcome: Outcome, reaction: Reaction) -> None:
    for token, amount in supplies(reaction, env_of(reaction)).items():
        outcome.gain(token, -amount)
        if is_private(token):
            outcome.left[token] = outcome.left.get(token, 0) - amount
        else:
            outcome.change(intern(outcome.net, token), -amount)


def _call(outcome: Outcome, entry: Entry | None, bound: Bound | None) -> list[Step]:
    if entry is None or bound is None:
        return []
    for part in bound.walk():
        outcome.touched += part.repricing
    outcome.timers += bound.arrivals
    return [(CALL, entry.number, bound.offset)]


def _write(outcome: Outcome, effects: array[int], index: int, first: list[Step], last: list[Step]) -> None:
    net, at = outcome.net, 4 * index
    net.garbage += effects[at + 3] != UNRESOLVED
    effects[at], effects[at + 1], effects[at + 3] = outcome.finish(first, last)
    if outcome.lines:
        net.lines[effects is net.machine.arrival, index] = tuple(outcome.lines)
