"""What to run, whatever the model: the settings of `run`, checked."""

import math
import secrets
from fractions import Fraction
from hashlib import blake2b
from typing import Any

import numpy as np
from attrs import field, frozen

from rhocalc import limits
from rhocalc.simulate.run.trajectory import Checkpoint


@frozen
class Experiment:
    until: float | None
    steps: int | None
    points: int
    runs: int
    seed: int
    average_from: float | None = None
    resumed: Checkpoint | None = None
    default_steps: bool = field(default=False, eq=False)  # whether nobody asked for that number of steps

    @property
    def start(self) -> float:
        return self.resumed.configuration.time if self.resumed else 0.0

    def grid(self) -> list[float]:
        """The times of the samples. They are computed as decimals, so that 0.3 is the time of `at 0.3`."""
        if self.until is None:
            return [self.start, math.inf]
        if self.points == 1:
            return [self.until]
        first, last = Fraction(str(self.start)), Fraction(str(self.until))
        scale = (self.points - 1) * first.denominator * last.denominator
        low, step = int(first * scale), int((last - first) * scale) // (self.points - 1)
        return [(low + n * step) / scale for n in range(self.points)]

    def key(self) -> tuple[int, int]:
        digest = blake2b(str(self.seed).encode(), digest_size=16).digest()
        return int.from_bytes(digest[:8]), int.from_bytes(digest[8:])


def experiment(
    until: float | None = None,
    steps: int | None = None,
    points: int = 101,
    runs: int = 1,
    rng: Any = None,
    average_from: float | None = None,
    resumed: Checkpoint | None = None,
) -> Experiment:
    """Check the settings, and fill in those that were left out. A bad one is a ValueError."""
    start = resumed.configuration.time if resumed else 0
    if until is not None and not start <= until < math.inf:
        raise ValueError(f"until must be a finite time from {start:g} on, not {until}")
    for name, value, least in (("steps", steps, 0), ("points", points, 1), ("runs", runs, 1)):
        if value is not None and not (least <= value < math.inf and value == int(value)):
            raise ValueError(f"{name} must be a whole number from {least} up, not {value}")
    if average_from is not None and not (until is not None and start <= average_from < until):
        raise ValueError("a time average needs an end (until), and must start before it")
    if resumed and runs != 1:
        raise ValueError("a saved state resumes as one run")
    limits.within(int(points), limits.LIST_LENGTH, "points")
    default_steps = until is None and steps is None
    steps = limits.DEFAULT_STEPS if default_steps else steps and int(steps)
    return Experiment(
        until if until is None else float(until),
        steps,
        int(points),
        int(runs),
        _seed(rng),
        average_from if average_from is None else float(average_from),
        resumed,
        default_steps,
    )


def _seed(rng: Any) -> int:
    """A seed that reproduces the runs, from nothing, a whole number or a NumPy generator."""
    if rng is None:
        return secrets.randbelow(2**31)  # netCDF 3 has no wider integer
    if hasattr(rng, "__index__") or isinstance(rng, str) or (isinstance(rng, float) and rng.is_integer()):
        return int(rng)
    return int(np.random.default_rng(rng).integers(2**53))
