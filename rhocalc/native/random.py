"""Blackman and Vigna's xoshiro256++, small enough to inline in an event loop."""

import math

from rhocalc.native.kernel import inline, kernel
from rhocalc.native.primitives import word
from rhocalc.native.struct import Words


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
def _output(state: Words) -> int:
    return word(_rotate(word(state[0] + state[3]), 23) + state[0])


@inline
def bits(state: Words) -> int:
    result = _output(state)
    a, b, c, d = state[0], state[1], state[2], state[3]
    c ^= a
    d ^= b
    state[0] = a ^ d
    state[1] = b ^ c
    state[2] = c ^ word(b << word(17))
    state[3] = _rotate(d, 45)
    return result


@inline
def coming(state: Words) -> float:
    """What `uniform` will give next."""
    return float(_output(state) >> word(11)) * 2.0**-53


@inline
def uniform(state: Words) -> float:
    """A multiple of 2^-53 in [0, 1)."""
    drawn = coming(state)
    bits(state)
    return drawn


@inline
def exponential(state: Words) -> float:
    return -math.log(1.0 - uniform(state))
