"""Decides when a threshold can be one reaction for all its groups, and writes that reaction's operands."""

import math
from array import array
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from itertools import combinations
from typing import NamedTuple, cast

from rhocalc import limits
from rhocalc.calculus.processes import NIL, New, Send
from rhocalc.calculus.receipts import Arm, Bind
from rhocalc.calculus.terms import Env, Term
from rhocalc.calculus.values import NeedsGroups, Subset, ascending
from rhocalc.engine.codegen.routine import UNIT, Rate
from rhocalc.engine.codegen.underflow import unless_lost
from rhocalc.engine.kernels import threshold_groups
from rhocalc.engine.kernels.machine import AT_LEAST, AT_MOST, ONE, RECTIFIED, TIMES, UNUSED
from rhocalc.engine.network.pooling import enrol, own_reads, pool_steps
from rhocalc.engine.network.pricing import (
    CLOSED,
    binder,
    capacity_gates,
    env_of,
    multiplicity,
    price,
    supplies,
    write_factors,
)
from rhocalc.engine.network.redexes import fixed_binds, offered
from rhocalc.engine.network.species import inside, intern, tied, with_sums
from rhocalc.engine.network.tables import Step, Tables, is_private, unchained
from rhocalc.errors import RhoError
from rhocalc.logic.formulae import ANYTHING, And, Formula, Not, Or
from rhocalc.logic.spatial import Comm, Redex
from rhocalc.theory.keys import Key
from rhocalc.theory.theory import Theory


class Candidate(NamedTuple):
    channel: Term | None  # None for a fixed bind that the key's `j...` also collects, which is always taken
    row: Env  # its entry in each `j...`


class Threshold(NamedTuple):
    key: Key
    indices: tuple[Term, ...]
    bind: Bind
    size: int
    candidates: tuple[Candidate, ...]
    gains: dict[Term, int]  # of the candidates' channels, by the rest of the firing
    record: int = 0


def wide_bind(arm: Arm) -> Bind:
    return next(bind for bind in arm.binds if bind.threshold is not None)


def disentangled(arm: Arm) -> Iterator[Arm]:
    """Arms with the same groups, each with at most one threshold, over channels that occur nowhere else."""
    wide = [bind for bind in arm.binds if bind.threshold is not None]
    kept = max(wide, key=lambda bind: Arm((bind,), NIL).groups)
    position = arm.binds.index(kept)
    for others, _ in Arm(arm.binds[:position] + arm.binds[position + 1 :], NIL).expanded():
        times = Counter([*kept.channels, *(bind.channel for bind in others)])
        apart = [channel for channel in kept.channels if times[channel] == 1]
        repeated = [channel for channel in kept.channels if times[channel] > 1]
        limits.within(2 ** len(repeated), limits.GROUPS, "ways to use the repeated channels of a threshold")
        for taken in range(min(len(repeated), kept.needed) + 1):
            left = kept.needed - taken
            rest = (kept._replace(channel=tuple(apart), threshold=left),) * (left > 0)
            for chosen in combinations(repeated, taken) if left <= len(apart) else ():
                yield Arm(
                    (*others, *(kept._replace(channel=c, threshold=None) for c in chosen), *rest), arm.body
                )


def classify(net: Tables, arm: Arm) -> Threshold:
    """The one key that claims every group, if its rate and update need not know the group beforehand."""
    bind, fixed = wide_bind(arm), [bind.channel for bind in fixed_binds(arm)]
    if is_private((bind.channel, *fixed)):
        raise NeedsGroups("its channels are private")
    key, shape, env = _claim(net.theory, fixed, bind)
    candidates = [Candidate(channel, {}) for channel in bind.channels]
    if shape and shape.rest and shape.collected:
        common = {name: value for name, value in env.items() if name not in shape.collected}
        candidates = [Candidate(c, next(shape.rest.solutions(c, common))) for c in bind.channels]
        spare = [row for c in fixed for row in shape.rest.solutions(c, common)]
        if len(spare) != len(fixed) - len(shape.channels):
            raise NeedsGroups(f"{key.name} could take its fixed binds in several ways")
        candidates += [Candidate(None, row) for row in spare]
        candidates.sort(key=lambda one: ascending(tuple([one.row[variable] for variable in shape.collected])))
    size = bind.needed + len(candidates) - len(bind.channels)
    for variable in shape.collected if shape else ():
        env[variable] = Subset(size, tuple([candidate.row[variable] for candidate in candidates]))
    for reading in net.watched if net.narrowed else ():
        narrowing = zip(key.indices, reading.args, strict=False) if reading.subject == key.name else ()
        if any(index.collects and part != ANYTHING for index, part in narrowing):
            raise NeedsGroups(f"{reading} needs to know which binds fired")
    return Threshold(key, tuple([env[index] for index in key.indices]), bind, size, tuple(candidates), {})


def _claim(theory: Theory, fixed: list[Term], bind: Bind) -> tuple[Key, Comm | None, Env]:
    verdicts = [(key, _verdict(key.formula, fixed, bind)) for key in theory.rivals([*fixed, *bind.channels])]
    claims = [(key, *verdict) for key, verdict in verdicts if isinstance(verdict, tuple)]
    allowed = [claim for claim in claims if _might_allow(*claim, len(bind.channels) - bind.needed)]
    if len(allowed) == 1:
        return allowed[0]
    if allowed or theory.default is None or any(verdict is None for _, verdict in verdicts):
        raise NeedsGroups("no one key claims all of its groups")
    return theory.default, None, {}


def _might_allow(key: Key, shape: Comm | None, env: Env, untaken: int) -> bool:
    drawn = {v: Subset(len(env[v]) - untaken, env[v]) for v in (shape.collected if shape else ())}
    return key.allows(env | drawn)


def _verdict(formula: Formula | None, fixed: list[Term], bind: Bind) -> tuple[Comm | None, Env] | bool | None:
    """The match if every group satisfies a formula alike, False if none does, and None if we cannot say."""
    assert formula
    least, most = formula.sizes()
    if not least <= 1 + len(fixed) + bind.needed <= most:
        return False
    if type(formula) is Comm:
        patterns = [*formula.channels, *filter(None, [formula.rest])]

        def fits(channel: Term) -> bool:
            return any(pattern.holds(channel) for pattern in patterns)

        everywhere = [*fixed, *bind.channels]
        if not all(map(fits, fixed)) or sum(map(fits, bind.channels)) < bind.needed:
            return False
        if not all(any(map(pattern.holds, everywhere)) for pattern in patterns):
            return False
        if formula.rest is None or any(one.holds(c) for one in formula.channels for c in bind.channels):
            return None
        redex = Redex(Arm((), NIL), True, [Send(c) for c in everywhere])
        found = list(formula.solutions(cast(Term, redex), {}))
        return (formula, found[0]) if found else None
    if type(formula) is Not:
        inner = _verdict(formula.inner, fixed, bind)
        return (None, {}) if inner is False else False if inner and not formula.free else None
    if type(formula) is And or type(formula) is Or:
        verdicts = [_verdict(operand, fixed, bind) for operand in formula.operands]
        whole = sorted((v for v in verdicts if isinstance(v, tuple)), key=lambda verdict: not verdict[1])
        if type(formula) is Or:
            return whole[0] if whole else None if None in verdicts else False
        binds_twice = len(whole) > 1 and whole[1][1]
        return False if False in verdicts else None if None in verdicts or binds_twice else whole[0]
    return None


def enrol_threshold(net: Tables, index: int) -> None:
    reaction = net.reactions[index]
    with suppress(RhoError):  # it comes up again when the threshold is installed
        constant, steps, geometry, funding, _ = price(
            net, reaction, net.routine.plans[reaction.key].split.common
        )
        if constant * geometry:
            enrol(net, index, multiplicity(net, reaction) + steps + funding)


def install_threshold(net: Tables, index: int) -> None:
    """Write a threshold's operands afresh, for the species that now have messages on its channels."""
    reaction, threshold, m = net.reactions[index], net.thresholds[index], net.machine
    common, factor, summand, over = net.routine.plans[reaction.key].split
    constant, rate_steps, own_geometry, funding, reads = price(net, reaction, common)
    env, bind, instances = env_of(reaction), binder(net, reaction), multiplicity(net, reaction)
    needs = supplies(reaction, env)
    reads += reaction.species

    def steps(rate: Rate | None, row: Env, scale: float = 1.0) -> list[Step]:
        constant, factors, cells = bind.rate(rate or UNIT, env | {k: row[j] for k, j in over.items()})
        reads.extend(cells)
        constant = unless_lost(constant * scale, constant, scale)
        return [(TIMES, net.constant(constant), 0), *factors] if constant != 1 else factors

    rows = []
    for channel, row in threshold.candidates:
        if channel is None:
            first, skip, geometry = net.operands([0, ONE, 0, 0, 0]), [CLOSED], 1.0
        else:
            skip = _room(net, channel, threshold.gains.get(channel, 0), reads)
            first, geometry = _members(net, index, channel, needs, reads), net.theory.geometry(channel)
        rows += _candidate(net, first, skip, steps(factor, row, geometry), steps(summand, row))
    gates = [*funding, *capacity_gates(net, index)]
    reads += map(net.gate_cell, gates)
    count = len(threshold.candidates)
    header = [net.cell(-1.0), threshold.size, count, int(bool(summand))]
    net.cell(0.0)  # after the epoch in which it was last priced comes that price
    for own in (rate_steps, gates):
        header.append(net.steps([step for step in (*instances, *own) if step not in pool_steps(net, index)]))
    if threshold.record:  # its effect points here
        m.operand[threshold.record : threshold.record + len(header) + len(rows)] = array("i", header + rows)
    else:
        net.thresholds[index] = threshold = threshold._replace(record=net.operands(header + rows))
    coefficient = unless_lost(reaction.share * constant * own_geometry, constant, own_geometry)
    write_factors(net, index, coefficient, [], {*own_reads(net, index, reads)})
    m.factor[4 * index + 3] = -threshold.record
    m.scratch.extend(
        [0] * ((count + 1) * (threshold_groups.GATHERED + 2 * threshold.size + 2) - len(m.scratch))
    )
    m.picked.extend([0] * (count - len(m.picked)))
    net.room_to_take()


def _candidate(
    net: Tables, member: int, skip: list[Step], factor: list[Step], summand: list[Step]
) -> list[int]:
    others, count, gates = net.machine.operand[member : member + 3] if member else (0, UNUSED, 0)
    cells = [steps[0][1] if steps else ONE for steps in (factor, summand)]
    weighing, summing = ([step[0] for step in steps] for steps in (factor, summand))
    if others or gates or skip or weighing not in ([], [TIMES], [RECTIFIED]) or summing not in ([], [TIMES]):
        return [ONE, ONE, ONE, ONE, member, net.steps(skip), net.steps(factor), net.steps(summand)]
    return [count, *cells, UNUSED if weighing == [RECTIFIED] else net.constant(-math.inf), member, 0, 0, 0]


def _room(net: Tables, channel: Term, gain: int, reads: list[int]) -> list[Step]:
    if gain <= 0:
        return []
    gate = AT_MOST, net.occupancy(channel), net.constant(net.theory.capacity(channel)[0] - gain)
    reads.append(net.gate_cell(gate))
    return [gate]


def _members(net: Tables, index: int, channel: Term, needs: dict[Send, int], reads: list[int]) -> int:
    reaction, threshold, first = net.reactions[index], net.thresholds[index], 0
    single = threshold.bind._replace(channel=channel, threshold=None)
    for cell, _ in unchained(net.offers.get(channel)):
        for message, copies in offered(net, cell, 0, single):
            others = {part.channel for part in inside(net.meaning[cell]) if type(part) is Send} - {channel}
            if others and (cell in reaction.species or not others.isdisjoint(threshold.bind.channel)):
                raise RhoError("limit", "a wide threshold cannot take two messages that share a private name")
            stays = message.persistent or single.peek
            steps = [(TIMES, net.constant(copies), 0)] * (copies > 1)
            steps += _room(net, channel, threshold.gains.get(channel, 0) - (not stays), reads)
            steps += [(AT_LEAST, cell, net.constant(needs[message] + 1))] if message in needs else []
            changes = {} if stays else _taking(net, cell, message)
            first = net.operands([first, cell, net.steps(steps), *net.changes(with_sums(net, changes))])
            reads.append(cell)
    return first


def _taking(net: Tables, cell: int, message: Send) -> dict[int, int]:
    changes = {cell: -1}
    if type(net.meaning[cell]) is New:
        rest = [(part, n - (part == message)) for part, n in inside(net.meaning[cell]).items()]
        for species, count in tied([(part, n) for part, n in rest if n]):
            changes[intern(net, species)] = count
    return changes
