"""What an experiment found. It holds no terms, so it can cross to another process or be stored."""

from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rhocalc.calculus.printing import brief
from rhocalc.calculus.terms import Term
from rhocalc.engine.kernels.machine import FIRST_KEY
from rhocalc.engine.observables.frame import Column
from rhocalc.simulate.ensemble.moments import Moments
from rhocalc.simulate.run import event_loop
from rhocalc.simulate.run.batch import Batch
from rhocalc.simulate.run.experiment import Experiment
from rhocalc.simulate.run.trajectory import STOPS, Run
from rhocalc.syntax.python_values import to_python
from rhocalc.theory.theory import Observable

_FEW_RUNS = 16
MOMENTS = ("samples", "ends", "means", "variances", "correlations")

Label = int | float | str


def label_of(index: Term) -> Label:
    plain = to_python(index)
    return plain if isinstance(plain, int | float | str) else brief(index, 1000)


class Heading(NamedTuple):
    """What an observable is called."""

    name: str
    family: str
    axes: tuple[str, ...]
    labels: tuple[Label, ...]

    @classmethod
    def of(cls, observable: Observable) -> Heading:
        labels = tuple(map(label_of, observable.indices))
        return cls(observable.name, observable.family, observable.axes, labels)


class Runs(NamedTuple):
    """Some runs, one by one."""

    values: Column  # by run, time and observable
    stop: NDArray[np.int64]
    events: NDArray[np.int64]
    end: Column


class Results:
    """Consecutive runs from `first` on. Without `keep`, its size does not depend on how many they are."""

    def __init__(
        self,
        experiment: Experiment,
        headings: tuple[Heading, ...],
        keys: list[str],
        keep: bool,
        first: int = 0,
    ) -> None:
        self.experiment = experiment
        self.headings = headings
        self.keys = keys
        self.first = first
        self.kept: list[Runs] | None = [] if keep else None
        self.samples = Moments()  # by time and observable
        self.ends = Moments()
        self.means = Moments()  # of each run's time averages
        self.variances = Moments()
        self.correlations = Moments()
        self.stops: Counter[str] = Counter()
        self.events = 0
        self.fired = np.zeros(len(keys))
        self.output: list[str] = []
        self.final: Run | None = None  # as run 0 ended, in the process that ran it
        self._early: dict[int, Results] = {}

    def add(self, batch: Batch) -> None:
        """A run that was cut short is left out, unless it is run 0 and so all that there is to show."""
        count = int((batch.stop != event_loop.UNFINISHED).sum()) or int(self.first + self.runs == 0)
        if not count:
            return
        runs = Runs(batch.values[:count], batch.stop[:count], batch.events[:count], batch.end[:count])
        self.samples.add(runs.values)
        self.ends.add(runs.end)
        self.stops.update({STOPS[code]: int(n) for code, n in enumerate(np.bincount(runs.stop)) if n})
        self.events += int(runs.events.sum())
        self.fired += batch.fired
        if count < len(batch.stop) and batch.final:
            self.fired -= batch.final.net.machine.value[FIRST_KEY : FIRST_KEY + len(self.keys)]
        self.output += batch.output
        if self.first == 0:
            self.final = batch.final
        if batch.batches is not None:
            self._add_averages(batch.batches[:count])
        if self.kept is not None:
            self.kept.append(runs)

    def merge(self, other: Results) -> None:
        """Take in further runs. Early ones wait their turn, so that rounding does not depend on timing."""
        self._early[other.first] = other
        while STOPS[event_loop.UNFINISHED] not in self.stops and self.first + self.runs in self._early:
            part = self._early.pop(self.first + self.runs)
            for name in MOMENTS:
                getattr(self, name).merge(getattr(part, name))
            self.stops.update(part.stops)
            self.events += part.events
            self.fired += part.fired
            self.output += part.output
            self.final = self.final or part.final
            if self.kept is not None:
                self.kept += part.kept or []

    def _add_averages(self, batches: Column) -> None:
        """The method of batch means, on 16 batches. The 64 finer ones show whether those are independent."""
        means = batches.mean(1)
        deviations = batches - means[:, None]
        deviations[abs(deviations) <= 1e-12 * abs(means[:, None])] = 0
        coarse = deviations.reshape(len(batches), 16, -1, batches.shape[2]).mean(2)
        squares = (deviations**2).sum(1)
        lagged = (deviations[:, 1:] * deviations[:, :-1]).sum(1)
        self.means.add(means)
        self.variances.add(coarse.var(1, ddof=1) / 16)
        self.correlations.add(np.divide(lagged, squares, out=np.zeros_like(lagged), where=squares > 0))

    @property
    def names(self) -> list[str]:
        return [heading.name for heading in self.headings]

    @property
    def runs(self) -> int:
        return self.samples.count

    @property
    def interrupted(self) -> bool:
        return self.runs < self.experiment.runs or STOPS[event_loop.UNFINISHED] in self.stops

    def each_run(self) -> Runs:
        assert self.kept
        return (
            self.kept[0] if len(self.kept) == 1 else Runs(*map(np.concatenate, zip(*self.kept, strict=True)))
        )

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
        """Each observable's time average, its standard error, and whether the run was long enough."""
        if not self.means.count:
            return {}
        runs = self.means.count
        across, within = self.means.sd / np.sqrt(runs), np.sqrt(self.variances.mean / runs)
        errors = across if runs >= _FEW_RUNS else np.maximum(across, within)
        settled = (self.correlations.mean < 0.5) & np.isfinite(errors)
        return dict(
            zip(
                self.names,
                zip(self.means.mean.tolist(), errors.tolist(), settled.tolist(), strict=True),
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
            "seed": None if self.experiment.resumed else self.experiment.seed,
            "output": self.output,
        }
        if averages := self.averages():
            fields = ("mean", "standard_error", "settled")
            reply["average"] = {
                name: dict(zip(fields, found, strict=True)) for name, found in averages.items()
            }
        return reply
