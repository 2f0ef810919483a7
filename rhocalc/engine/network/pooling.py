"""Puts reactions into pools. Only their order decides this, so a rebuilt network has the same pools."""

from array import array
from collections import Counter

from rhocalc.engine.kernels.allocation import join_pool
from rhocalc.engine.kernels.instants import timing_of
from rhocalc.engine.kernels.machine import RATE, TIMES
from rhocalc.engine.kernels.pools import Pool, first_member, pool_of, shared
from rhocalc.engine.kernels.sum_tree import FEW_REACTIONS
from rhocalc.engine.network.tables import Step, Tables

CROWD = 16  # reactions that have a factor before later ones share it


def enrol(net: Tables, index: int, steps: list[Step]) -> None:
    """Count a new reaction's factors, and pool it with others if many have had some of them."""
    if timing_of(net.machine, index):
        return
    uses, crowded = net.uses, False
    for operation, cell, offset in steps:
        if operation != RATE:
            uses[cell] += 1
            crowded = crowded or uses[cell] > CROWD
        elif net.common_reads.get(offset):
            uses[net.common_reads[offset][0]] += 1
            crowded = True
    if crowded and index >= FEW_REACTIONS and not net.writes_out and (hubs := _hubs(net, steps)):
        if hubs not in net.pools:
            net.pools[hubs] = net.operands([net.steps(hubs), 0, 0, 0, 0])
            net.shared_steps[net.pools[hubs]] = hubs
        if net.pools[hubs]:
            _join(net, net.pools[hubs], index)


def _cells(net: Tables, step: Step) -> list[int]:
    return net.common_reads.get(step[2], []) if step[0] == RATE else [step[1]]


def _hubs(net: Tables, steps: list[Step]) -> tuple[Step, ...]:
    """The steps that far more reactions have than the others, and that events can change."""
    if net.theory.blocks:
        # A member asks for its products when its own part is positive, so that must mean it has a redex.
        steps = [step for step in steps if not _is_reactant(net, step)]
    uses = {
        step: net.uses[cells[0]]
        for step in steps
        if (cells := _cells(net, step)) and any(_moves(net, cell) for cell in cells)
    }
    least = max(CROWD, max(uses.values(), default=0) // 2)
    hubs = tuple([step for step in steps if uses.get(step, 0) > least])
    # Where every one of some species pairs with every one of others, each pair would have a pool to itself.
    return hubs if len({step[1] for step in hubs if _is_reactant(net, step)}) < 2 else ()


def _is_reactant(net: Tables, step: Step) -> bool:
    return step[0] == TIMES and net.meaning[step[1]] in net.species


def _moves(net: Tables, cell: int) -> bool:
    meaning = net.meaning[cell]
    if net.entries.get(meaning) == cell:
        return meaning[0] in net.routine.plastic
    return not getattr(meaning, "persistent", False)


def _join(net: Tables, pool: int, index: int) -> None:
    header = Pool(net.machine.operand, pool)
    spare = [0] * max(2 * header.size, 1) if header.size == header.room else []
    join_pool(net.machine, pool, index, net.operands(spare))


def pool_steps(net: Tables, index: int) -> tuple[Step, ...]:
    """The factors that a reaction leaves to its pool."""
    pool = pool_of(net.machine, index) if index < net.machine.membership_room else 0
    return net.shared_steps[pool] if pool else ()


def own_reads(net: Tables, index: int, reads: list[int]) -> list[int]:
    """Only a pool's first member has to hear of a change to the shared factors."""
    steps = pool_steps(net, index)
    if not steps or first_member(net.machine, net.machine.membership[2 * index]) == index:
        return reads
    return [*Counter(reads) - Counter([cell for step in steps for cell in _cells(net, step)])]


def members_of(net: Tables, pool: int) -> array[int]:
    start = Pool(net.machine.operand, pool).members
    members: array[int] = net.machine.operand[start : start + Pool(net.machine.operand, pool).size]
    return members


def dissolve(net: Tables, index: int) -> None:
    """Price a reaction and the rest of its pool singly, as a negative or non-finite factor requires."""
    pool = pool_of(net.machine, index)
    for member in members_of(net, pool):
        net.machine.membership[2 * member] = 0
        net.outdated[member] = None
    net.pools[net.shared_steps.pop(pool)] = 0


def unpooled(net: Tables) -> array[float]:
    """The propensity of each reaction."""
    m = net.machine
    found: array[float] = m.propensities[: m.reactions]
    for pool in net.shared_steps:
        leaves = Pool(m.operand, pool).heap + Pool(m.operand, pool).room
        factor = shared(m, pool, 1.0) if m.propensities[first_member(m, pool)] else 0.0
        for member, part in zip(
            members_of(net, pool),
            m.pooled[leaves : leaves + Pool(net.machine.operand, pool).size],
            strict=True,
        ):
            found[member] = part * factor
    return found
