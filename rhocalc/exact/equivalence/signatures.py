"""Kernel: a few rounds of lumping by signatures, which finish most chains before splitters could start.

A state's *signature* is a 64-bit hash of its total rate into each other block. A round reads the transitions
in order, and splits every block by signature. The rates must be multiples of one fraction, so that
the sums are of whole numbers. A chain may need as many rounds as it has states, so log n are tried.
"""

import numpy as np

from rhocalc.exact.chain import Chain, Progress
from rhocalc.exact.statespace.configurations import Numbers
from rhocalc.exact.statespace.numbering import FULL, Numbering, enlarge, number, numbering, tag_of
from rhocalc.native.kernel import Native, inline
from rhocalc.native.primitives import word
from rhocalc.native.struct import Floats, Ints, Longs, Struct, Words, struct


@struct
class _Round(Struct):
    states: int
    state: int  # the next to be given its new block
    number: int
    denominator: float
    starts: Longs
    targets: Ints
    rates: Floats
    block: Longs
    salt: Words  # by state: a hash of its block, which differs from round to round
    key: Longs  # a block and a signature
    parts: Numbering  # of the keys


@inline
def _mixed(bits: int) -> int:
    bits = word((bits ^ (bits >> word(30))) * word(0xBF58476D1CE4E5B9))
    bits = word((bits ^ (bits >> word(27))) * word(0x94D049BB133111EB))
    return bits ^ (bits >> word(31))


def _round(r: _Round) -> int:
    """Gives 1 if `parts` needs more room."""
    if r.state == 0:
        for state in range(r.states):
            r.salt[state] = _mixed(word(r.block[state] + 1 + (r.number << 32)))
    salt, targets, rates, denominator = r.salt, r.targets, r.rates, r.denominator
    for state in range(r.state, r.states):
        own, signature = salt[state], word(0)
        for edge in range(r.starts[state], r.starts[state + 1]):
            rate = word(int(rates[edge] * denominator + 0.5))
            signature = word(signature + rate * word(salt[targets[edge]] - own))
        r.key[0], r.key[1] = r.block[state], signature
        part = number(r.parts, r.key, 0, tag_of(word(signature + own)))
        if part == FULL:
            r.state = state
            return 1
        r.block[state] = part
    return 0


_ROUND = Native(_round, "lumping by signatures")


def by_signatures(
    chain: Chain, denominator: int, initial: Numbers, progress: Progress
) -> tuple[Numbers, bool]:
    """A finer partition that still holds the coarsest lumping, and whether it is that lumping."""
    r = _Round(
        **chain.arrays(),
        denominator=denominator,
        block=initial.copy(),
        salt=np.empty(chain.states, np.uint64),
        key=np.empty(2, np.int64),
        parts=numbering(2),
    )
    enlarge(r.parts)
    blocks, most = int(initial.max()) + 1, chain.states.bit_length()
    for r.number in range(most):
        r.state = r.parts.size = r.parts.table[:] = 0
        while _ROUND(r):
            enlarge(r.parts)
        if r.parts.size in (blocks, chain.states):
            return r.block, True
        blocks = r.parts.size
        progress(f"lumping: {blocks:,} classes", r.number / most)
    return r.block, False
