"""What a refinement takes and gives: rates that can be compared, and a partition with its history."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

TOLERANCE = 1e-12  # relative, between rates or observables that are known only as floats


class Rates(NamedTuple):
    """Rates in one of three forms, of which the first two can be compared exactly.

    With a `denominator`, they are floats that are multiples of one over it, but for rounding. With a
    `modulus`, they are the residues of fractions. With neither, they are floats with a tolerance.
    """

    matrix: Any  # compressed rows, in which a target may be repeated
    denominator: int = 0
    modulus: float = math.inf

    @property
    def tolerance(self) -> float:
        """The relative difference within which two sums are equal."""
        return 0.0 if self.denominator or self.modulus < math.inf else TOLERANCE

    @property
    def resolution(self) -> float:
        """The absolute difference within which two sums are equal."""
        return 0.5 / self.denominator if self.denominator else 0.0

    def agree(self, left: list[float], right: list[float]) -> bool:
        """Whether two lists of entries have the same sum."""
        if self.modulus < math.inf:
            return (sum(map(int, left)) - sum(map(int, right))) % int(self.modulus) == 0
        return math.isclose(
            math.fsum(left), math.fsum(right), rel_tol=self.tolerance / 2, abs_tol=self.resolution
        )


class Partition(NamedTuple):
    block: NDArray[np.int32]  # by state
    parent: NDArray[np.int32]  # by block: the one that it was split from
    born: NDArray[np.int64]  # by block: the round that split it off, or 0 for one of the first

    def before(self, round: float, state: int) -> int:
        """The block that held a state before some round."""
        block = int(self.block[state])
        while self.born[block] >= round:
            block = int(self.parent[block])
        return block

    def parting(self, left: int, right: int) -> float:
        """The round that told two states apart: 0 if they look different, and infinite if none did."""
        a, b, round = int(self.block[left]), int(self.block[right]), math.inf
        while a != b and round:
            a, b = max(a, b), min(a, b)  # a later block has a higher number
            a, round = int(self.parent[a]), int(self.born[a])
        return round
