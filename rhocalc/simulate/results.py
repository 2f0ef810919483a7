"""What an experiment found. Batches are merged as they arrive, in order."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from rhocalc.network.frame import Column
from rhocalc.simulate import loop
from rhocalc.simulate.batch import Batch, Experiment
from rhocalc.simulate.run import STOPS, Run
from rhocalc.theory.theory import Observable

_FEW_RUNS = 16


class Moments:
    """A running mean and sum of squared deviations, by Chan's merge."""

    def __init__(self) -> None:
        self.count = 0
        self.mean: Any = np.nan
        self._squares: Any = 0.0

    def add(self, values: Column) -> None:
        # Taken about the first run, so that equal values have exactly that mean and no spread.
        with np.errstate(invalid="ignore"):
            mean = np.where(np.isinf(values[0]), values.mean(0), values[0] + (values - values[0]).mean(0))
            squares, total = ((values - mean) ** 2).sum(0), self.count + len(values)
            if self.count:
                squares += self._squares + (mean - self.mean) ** 2 * (self.count * len(values) / total)
                mean = np.where(
                    mean == self.mean, mean, self.mean + (mean - self.mean) * (len(values) / total)
                )
        self.count, self.mean, self._squares = total, mean, squares

    @property
    def sd(self) -> Any:
        return np.sqrt(self._squares / max(1, self.count - 1))


class Results:
    """With `keep`, it holds every run's samples too. Otherwise its size does not depend on the number of runs."""

    def __init__(
        self, experiment: Experiment, observables: tuple[Observable, ...], keys: list[str], keep: bool
    ) -> None:
        self.experiment = experiment
        self.observables = observables
        self.keys = keys
        self.kept: list[Batch] | None = [] if keep else None
        self.samples = Moments()  # by time and observable
        self.ends = Moments()
        self.stops: Counter[str] = Counter()
        self.events = 0
        self.fired = np.zeros(len(keys))
        self.output: list[str] = []
        self.final: Run | None = None  # as the first run ended
        self.interrupted = False
        self._averages = Moments()
        self._variances = Moments()
        self._correlations = Moments()

    def add(self, batch: Batch) -> None:
        finished = batch.stop != loop.UNFINISHED
        self.interrupted |= not finished.all()
        if not finished.any() and not self.samples.count:
            finished[0] = True  # all that there is to show
        if not finished.any():
            return
        if not finished.all():
            values, stop, events, end = (column[finished] for column in batch[:4])
            averages = None if batch.batches is None else batch.batches[finished]
            batch = batch._replace(values=values, stop=stop, events=events, end=end, batches=averages)
        self.samples.add(batch.values)
        self.ends.add(batch.end)
        self.stops.update({STOPS[code]: int(n) for code, n in enumerate(np.bincount(batch.stop)) if n})
        self.events += int(batch.events.sum())
        self.fired += batch.fired
        self.output += batch.output
        self.final = self.final or batch.final
        if batch.batches is not None:
            self._add_averages(batch.batches)
        if self.kept is not None:
            self.kept.append(batch._replace(final=None))

    def _add_averages(self, batches: Column) -> None:
        """The method of batch means, on 16 batches. The 64 finer ones show whether those are independent."""
        means = batches.mean(1)
        deviations = batches - means[:, None]
        deviations[abs(deviations) <= 1e-12 * abs(means[:, None])] = 0
        coarse = deviations.reshape(len(batches), 16, -1, batches.shape[2]).mean(2)
        squares = (deviations**2).sum(1)
        lagged = (deviations[:, 1:] * deviations[:, :-1]).sum(1)
        self._averages.add(means)
        self._variances.add(coarse.var(1, ddof=1) / 16)
        self._correlations.add(np.divide(lagged, squares, out=np.zeros_like(lagged), where=squares > 0))

    @property
    def names(self) -> list[str]:
        return [observable.name for observable in self.observables]

    @property
    def runs(self) -> int:
        return self.samples.count

    @property
    def stop(self) -> str:
        return (
            "interrupted" if self.interrupted else "mixed" if len(self.stops) > 1 else next(iter(self.stops))
        )

    @property
    def time(self) -> list[float]:
        grid = self.experiment.grid()
        return [grid[0], float(self.ends.mean)] if self.experiment.until is None else grid

    def averages(self) -> dict[str, tuple[float, float, bool]]:
        """Each observable's time average, its standard error, and whether the run was long enough to trust that."""
        if not self._averages.count:
            return {}
        runs = self._averages.count
        across, within = self._averages.sd / np.sqrt(runs), np.sqrt(self._variances.mean / runs)
        errors = across if runs >= _FEW_RUNS else np.maximum(across, within)
        settled = (self._correlations.mean < 0.5) & np.isfinite(errors)
        return dict(
            zip(
                self.names,
                zip(self._averages.mean.tolist(), errors.tolist(), settled.tolist(), strict=True),
                strict=True,
            )
        )

    def columns(self) -> dict[str, Sequence[float]]:
        """The samples, or for several runs their means and deviations, as a table."""
        columns: dict[str, Sequence[float]] = {"time": self.time}
        for name, mean, sd in zip(
            self.names, self.samples.mean.T.tolist(), self.samples.sd.T.tolist(), strict=True
        ):
            columns |= (
                {f"mean({name})": mean, f"sd({name})": sd}
                if self.runs > 1
                else {name + "_" * (name == "time"): mean}
            )
        return columns

    def as_dict(self) -> dict[str, Any]:
        """The JSON of `rhocalc run`. What a run did not reach, or is undefined, is NaN."""
        reply = {
            "time": self.time,
            "mean": dict(zip(self.names, self.samples.mean.T.tolist(), strict=True)),
            "sd": dict(zip(self.names, self.samples.sd.T.tolist(), strict=True)),
            "runs": self.runs,
            "events": self.events,
            "fired": dict(zip(self.keys, map(int, self.fired), strict=True)),
            "stop": self.stop,
            "seed": self.experiment.seed,
            "output": self.output,
        }
        if averages := self.averages():
            fields = ("mean", "standard_error", "settled")
            reply["average"] = {
                name: dict(zip(fields, found, strict=True)) for name, found in averages.items()
            }
        return reply
