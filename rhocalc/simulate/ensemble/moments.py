"""Means and deviations that are merged as runs arrive."""

from typing import Any

import numpy as np
from attrs import define

from rhocalc.engine.observables.frame import Column


@define
class Moments:
    """A running mean and sum of squared deviations, by Chan's merge."""

    count: int = 0
    mean: Any = np.nan
    squares: Any = 0.0

    def add(self, values: Column) -> None:
        # Taken about the first run, so that equal values have exactly that mean and no spread.
        with np.errstate(invalid="ignore", over="ignore"):
            origin = np.where(np.isfinite(values[0]), values[0], 0.0)
            deviations = values - origin
            offset = deviations.mean(0)
            deviations -= offset
            self.merge(Moments(len(values), origin + offset, np.square(deviations, out=deviations).sum(0)))

    def merge(self, other: Moments) -> None:
        if not self.count:
            self.count, self.mean, self.squares = other.count, other.mean, other.squares
        elif other.count:
            with np.errstate(invalid="ignore", over="ignore"):
                gap, share = other.mean - self.mean, other.count / (self.count + other.count)
                self.squares = self.squares + other.squares + gap**2 * (self.count * share)
                self.mean = self.mean + np.where(np.isfinite(gap), gap * share, other.mean)
            self.count += other.count

    @property
    def sd(self) -> Any:
        return np.sqrt(self.squares / max(1, self.count - 1))
