"""Time averages of some runs, with their standard errors, and whether those errors can be trusted."""

from typing import Any, NamedTuple

import numpy as np
from attrs import Factory, define

from rhocalc.engine.observables.frame import Column
from rhocalc.simulate.ensemble.moments import Moments

_COARSE_BATCHES = 16
_MANY_RUNS = 16  # from this many on, the spread between runs is the better estimate of the error
_MOST_CORRELATION = 0.5
_FEWEST_FIRINGS = 10


class Average(NamedTuple):
    mean: float
    standard_error: float
    settled: bool


@define
class Averages:
    """Each field is by observable, or by key where it says so. It is a scalar until runs are added."""

    influence: Any = True  # by key and observable: whether the key may change it
    means: Moments = Factory(Moments)  # of each run's average
    variances: Moments = Factory(Moments)  # of each run's average, as estimated from its own batches
    correlations: Moments = Factory(Moments)  # between neighbouring batches
    enabled: Any = False  # by key: whether some run had it enabled in the second half of the period
    firings: Any = 0  # by key: its events in the period, over all runs

    def add(self, batches: Column, enabled: Any, firings: Any) -> None:
        """`batches` are averages by run, batch and observable. The other two are by run and key."""
        means = batches.mean(1)
        deviations = batches - means[:, None]
        deviations[abs(deviations) <= 1e-12 * abs(means[:, None])] = 0
        coarse = deviations.reshape(len(batches), _COARSE_BATCHES, -1, batches.shape[2]).mean(2)
        squares = (deviations**2).sum(1)
        lagged = (deviations[:, 1:] * deviations[:, :-1]).sum(1)
        self.means.add(means)
        self.variances.add(coarse.var(1, ddof=1) / _COARSE_BATCHES)
        self.correlations.add(np.divide(lagged, squares, out=np.zeros_like(lagged), where=squares > 0))
        self.enabled, self.firings = self.enabled | enabled.any(0), self.firings + firings.sum(0)

    def merge(self, other: Averages) -> None:
        self.influence = other.influence
        self.means.merge(other.means)
        self.variances.merge(other.variances)
        self.correlations.merge(other.correlations)
        self.enabled, self.firings = self.enabled | other.enabled, self.firings + other.firings

    def estimates(self) -> list[Average]:
        if not (runs := self.means.count):
            return []
        errors = self.means.sd / np.sqrt(runs)
        settled = np.isfinite(errors)
        if runs < _MANY_RUNS:  # the method of batch means, which needs independent batches
            errors = np.maximum(errors, np.sqrt(self.variances.mean / runs))
            settled = np.isfinite(errors) & (self.correlations.mean < _MOST_CORRELATION)
        # The runs say nothing about where a key leads if it could fire and hardly ever did.
        rare = np.reshape(self.enabled & (self.firings < _FEWEST_FIRINGS), (-1, 1))
        settled &= ~(rare & self.influence).any(0)
        return list(map(Average, self.means.mean.tolist(), errors.tolist(), settled.tolist()))
