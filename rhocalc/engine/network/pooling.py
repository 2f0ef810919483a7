"""Which reactions go into pools. That follows from their order alone, so a rebuilt network has the same."""

from array import array
from collections import Counter

from rhocalc.engine.kernels.instants import timing_of
from rhocalc.engine.kernels.machine import RATE, TIMES
from rhocalc.engine.kernels.pools import Pool as Header
from rhocalc.engine.kernels.pools import first_member, pool_of, shared
from rhocalc.engine.kernels.sum_tree import FEW_REACTIONS
from rhocalc.engine.network.tables import Pool, Step, Tables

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
            net.pools[hubs] = net.operands([net.steps(hubs), 0, 0, 0])
            net.pool_at[net.pools[hubs]] = Pool(hubs, 0)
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
    m, (steps, size) = net.machine, net.pool_at[pool]
    header = Header(m.operand, pool)
    heap, room, members = header.heap, header.room, header.members
    if size == room:  # the old heap becomes the left half of one twice as wide
        wider = array("d", [0, m.pooled[heap + 1] if room else 0])
        for level in range(room.bit_length()):
            wider += m.pooled[heap + 2**level : heap + 2 ** (level + 1)] + array("d", bytes(8 * 2**level))
        members = header.members = net.operands([*m.operand[members : members + size], *[0] * max(size, 1)])
        header.heap, header.room = len(m.pooled), len(wider) // 2
        m.pooled += wider
        m.pooled_size = len(m.pooled)
    m.operand[members + size] = index
    m.membership.frombytes(bytes(4 * (2 * index - len(m.membership))))
    m.membership.extend((pool, size))
    net.pool_at[pool] = Pool(steps, size + 1)


def pool_steps(net: Tables, index: int) -> tuple[Step, ...]:
    """The factors that a reaction leaves to its pool."""
    membership = net.machine.membership
    return (
        net.pool_at[membership[2 * index]].steps
        if 2 * index < len(membership) and membership[2 * index]
        else ()
    )


def own_reads(net: Tables, index: int, reads: list[int]) -> list[int]:
    """Only a pool's first member has to hear of a change to the shared factors."""
    steps = pool_steps(net, index)
    if not steps or first_member(net.machine, net.machine.membership[2 * index]) == index:
        return reads
    return [*Counter(reads) - Counter([cell for step in steps for cell in _cells(net, step)])]


def members_of(net: Tables, pool: int) -> array[int]:
    start = Header(net.machine.operand, pool).members
    members: array[int] = net.machine.operand[start : start + net.pool_at[pool].size]
    return members


def dissolve(net: Tables, index: int) -> None:
    """Price a reaction and the rest of its pool singly, as a negative or non-finite factor requires."""
    pool = pool_of(net.machine, index)
    for member in members_of(net, pool):
        net.machine.membership[2 * member] = 0
        net.outdated[member] = None
    net.pools[net.pool_at.pop(pool).steps] = 0


def unpooled(net: Tables) -> array[float]:
    """The propensity of each reaction."""
    m = net.machine
    found: array[float] = m.propensities[: m.reactions]
    for pool in net.pool_at:
        leaves = Header(m.operand, pool).heap + Header(m.operand, pool).room
        factor = shared(m, pool, 1.0) if m.propensities[first_member(m, pool)] else 0.0
        for member, part in zip(
            members_of(net, pool), m.pooled[leaves : leaves + net.pool_at[pool].size], strict=True
        ):
            found[member] = part * factor
    return found
