"""The edges of a graph as compressed sparse rows, and the kernels that draw and reverse them."""

import math
import random
from array import array
from collections.abc import Callable
from typing import NamedTuple

from rhocalc.native.kernel import Native, inline
from rhocalc.native.struct import Ints, Longs, Struct, struct

INTERPRETED = 100_000  # edges; up to this size, running a kernel as Python is quicker than loading it
_BATCH = 2**20  # random words that one call of the kernel gets, at most, beyond what one row needs


class Adjacency(NamedTuple):
    """Nodes are numbers from 0. The neighbours of node n are `others[starts[n] : starts[n + 1]]`."""

    starts: array[int]
    others: array[int]

    def row(self, node: int) -> array[int]:
        return self.others[self.starts[node] : self.starts[node + 1]]

    def reversed(self) -> Adjacency:
        """The same edges, turned round. Each row of the result ascends."""
        nodes, edges = len(self.starts) - 1, len(self.others)
        job = _Reversal(
            nodes=nodes,
            starts=self.starts,
            others=self.others,
            new_starts=_zeros("q", nodes + 2),
            new_others=_zeros("i", edges),
        )
        _sized(_REVERSE, edges)(job)
        return Adjacency(job.new_starts[:-1], job.new_others)


@struct
class _Reversal(Struct):
    nodes: int
    starts: Longs
    others: Ints
    new_starts: Longs
    new_others: Ints


def _reverse(job: _Reversal) -> int:
    """A counting sort. `ends[n + 1]` moves from the start of row n to its end as the row fills."""
    starts, others, ends, sorted_others = job.starts, job.others, job.new_starts, job.new_others
    for edge in range(starts[job.nodes]):
        ends[others[edge] + 2] += 1
    for node in range(job.nodes):
        ends[node + 2] += ends[node + 1]
    for node in range(job.nodes):
        for edge in range(starts[node], starts[node + 1]):
            sorted_others[ends[others[edge] + 1]] = node
            ends[others[edge] + 1] += 1
    return 0


def random_targets(size: int, fanout: int, seed: int) -> Adjacency:
    """For each node, `fanout` distinct other nodes, in the order in which they were drawn.

    Row j is j + 1 + `Random(seed).sample(range(size - 1), fanout)`, modulo the size, with one generator for
    all rows. A seed must always give the same graph, so the kernel uses the words exactly as `sample` does.
    """
    largest_pool = 21 + (4 ** math.ceil(math.log(fanout * 3, 4)) if fanout > 5 else 0)
    job = _Sampling(
        size=size,
        fanout=fanout,
        uses_pool=size - 1 <= largest_pool,
        scratch=_zeros("q", size),
        targets=_zeros("i", size * fanout),
    )
    generator, sample = random.Random(seed), _sized(_SAMPLE, size * fanout)
    while fanout and job.node < size:
        wanted = min(_BATCH, 2 * (size - job.node) * fanout) + 4 * fanout
        job.words = job.words[job.used :] + array("i", generator.randbytes(4 * wanted))
        job.used, job.available = 0, len(job.words)
        sample(job)
    return Adjacency(array("q", [node * fanout for node in range(size + 1)]), job.targets)


@struct
class _Sampling(Struct):
    size: int
    fanout: int
    uses_pool: int  # whether to draw from a shrinking pool, or else to draw again after a repeat
    scratch: Longs  # the pool, or for each offset the last attempt that drew it
    attempts: int
    words: Ints  # the Mersenne Twister's output
    used: int
    available: int
    node: int  # the next row to draw
    targets: Ints


@inline
def _below(job: _Sampling, bound: int, bits: int) -> int:
    """A uniform number under a bound of that many bits, or -1 if the words run out."""
    while job.used < job.available:
        drawn: int = (job.words[job.used] & 0xFFFFFFFF) >> (32 - bits)
        job.used += 1
        if drawn < bound:
            return drawn
    return -1


def _sample(job: _Sampling) -> int:
    """Draw rows until the words run out. A row that they cut short is drawn afresh by the next call."""
    scratch, others = job.scratch, job.size - 1
    while job.node < job.size:
        first_word, bound, bits, filled = job.used, others, 1, 0
        while bound >> bits != 0:
            bits += 1
        job.attempts += 1
        for offset in range(others if job.uses_pool else 0):
            scratch[offset] = offset
        while filled < job.fanout:
            offset = _below(job, bound, bits)
            if offset < 0:
                job.used = first_word
                return 0
            if job.uses_pool:
                bound -= 1
                bits -= int(bound >> (bits - 1) == 0)
                place, offset = offset, scratch[offset]
                scratch[place] = scratch[bound]
            elif scratch[offset] == job.attempts:
                continue
            else:
                scratch[offset] = job.attempts
            target = job.node + 1 + offset
            job.targets[job.node * job.fanout + filled] = target - job.size if target >= job.size else target
            filled += 1
        job.node += 1
    return 0


_REVERSE, _SAMPLE = Native(_reverse, "the sorting of edges"), Native(_sample, "random graphs")


def _sized[S: Struct](kernel: Native[S], edges: int) -> Callable[[S], int]:
    return kernel.function if edges <= INTERPRETED else kernel


def _zeros(code: str, length: int) -> array[int]:
    return array(code, [0]) * length
