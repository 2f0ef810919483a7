"""Blackman and Vigna's xoshiro256++, small enough to inline in an event loop."""

import math

from rhocalc.native.kernel import inline, kernel
from rhocalc.native.primitives import Table, high_product, word
from rhocalc.native.struct import Words

# Marsaglia and Tsang's ziggurat covers exp(-x) with 256 layers of one area. The lowest holds the tail.
_TAIL = 7.69711747013104972
_AREA = (_TAIL + 1) * math.exp(-_TAIL)


def _layers() -> tuple[Table, Table]:
    widths, heights = [_TAIL + 1, _TAIL], [0.0, math.exp(-_TAIL)]
    while len(widths) < 256:
        heights.append(heights[-1] + _AREA / widths[-1])
        widths.append(-math.log(heights[-1]))
    return Table([*widths, 0.0]), Table([*heights, 1.0])


_WIDTH, _HEIGHT = _layers()


@inline
def _rotate(bits: int, by: int) -> int:
    return word(bits << word(by)) | (bits >> word(64 - by))


@inline
def _scramble(bits: int) -> int:
    """The finaliser of SplitMix64: one-to-one, and near inputs give unrelated outputs."""
    bits = word((bits ^ (bits >> word(30))) * word(0xBF58476D1CE4E5B9))
    bits = word((bits ^ (bits >> word(27))) * word(0x94D049BB133111EB))
    return bits ^ (bits >> word(31))


@kernel
def seed(state: Words, key: Words, run: int) -> None:
    """Set four words of state to the stream of one run, from two words of key."""
    start = _scramble(word(_scramble(key[0]) + word(run)))
    for n in range(4):
        start = word(start + word(0x9E3779B97F4A7C15))
        state[n] = _scramble(word(_scramble(start) + key[1]))


@inline
def _output(first: int, last: int) -> int:
    return word(_rotate(word(first + last), 23) + first)


@inline
def _stepped(a: int, b: int, c: int, d: int) -> tuple[int, int, int, int]:
    c ^= a
    d ^= b
    return a ^ d, b ^ c, c ^ word(b << word(17)), _rotate(d, 45)


@inline
def bits(state: Words) -> int:
    result = _output(state[0], state[3])
    state[0], state[1], state[2], state[3] = _stepped(state[0], state[1], state[2], state[3])
    return result


@inline
def coming(state: Words) -> float:
    """What `uniform` will give next."""
    return float(_output(state[0], state[3]) >> word(11)) * 2.0**-53


@inline
def uniform(state: Words) -> float:
    """A multiple of 2^-53 in [0, 1)."""
    drawn = coming(state)
    bits(state)
    return drawn


@inline
def ahead(state: Words, calls: int) -> int:
    """What the last of so many calls of `bits` will give."""
    a, b, c, d = state[0], state[1], state[2], state[3]
    for _ in range(calls - 1):
        a, b, c, d = _stepped(a, b, c, d)
    return _output(a, d)


@inline
def scaled(drawn: int, bound: int) -> int:
    """The whole part of a bound times the `uniform` that some bits stand for."""
    return high_product(drawn >> word(11) << word(11), word(bound))


@inline
def exponential(state: Words) -> float:
    """Of mean 1. All but 2% of draws fall under the layer above, and need no `exp`."""
    layer = int(_output(state[0], state[3]) & word(255))
    x = uniform(state) * _WIDTH[layer]
    return x if x < _WIDTH[layer + 1] else _overhang(state, layer, x)


@kernel
def _overhang(state: Words, layer: int, x: float) -> float:
    if layer == 0:
        return _TAIL - math.log(1.0 - uniform(state))
    if _HEIGHT[layer] + uniform(state) * (_HEIGHT[layer + 1] - _HEIGHT[layer]) < math.exp(-x):
        return x
    return -math.log(1.0 - uniform(state))  # a miss starts afresh, by any exact method
