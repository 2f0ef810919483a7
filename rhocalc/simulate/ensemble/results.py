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
from rhocalc.engine.output import split_output
from rhocalc.simulate.ensemble.averages import Average, Averages
from rhocalc.simulate.ensemble.moments import Moments
from rhocalc.simulate.run import event_loop
from rhocalc.simulate.run.batch import Batch
from rhocalc.simulate.run.experiment import Experiment
from rhocalc.simulate.run.trajectory import STOPS, Run
from rhocalc.syntax.python_values import to_python
from rhocalc.theory.theory import Observable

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
        self.time_averages = Averages()
        self.stops: Counter[str] = Counter()
        self.events = 0
        self.fired = np.zeros(len(keys))
        self.output: list[str] = []
        self.final: Run | None = None  # as run 0 ended, in the process that ran it
        self._early: dict[int, Results] = {}

    def add(self, batch: Batch) -> None:
        """Add the finished runs. An interrupted run counts only if it is run 0, the only result."""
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
        if batch.batches is not None and batch.enabled is not None and batch.fired_in_window is not None:
            self.time_averages.add(
                batch.batches[:count], batch.enabled[:count], batch.fired_in_window[:count]
            )
        if self.kept is not None:
            self.kept.append(runs)

    def merge(self, other: Results) -> None:
        """Add further runs. They are merged in numerical order, so timing cannot change rounding."""
        self._early[other.first] = other
        while STOPS[event_loop.UNFINISHED] not in self.stops and self.first + self.runs in self._early:
            part = self._early.pop(self.first + self.runs)
            self.samples.merge(part.samples)
            self.ends.merge(part.ends)
            self.time_averages.merge(part.time_averages)
            self.stops.update(part.stops)
            self.events += part.events
            self.fired += part.fired
            self.output += part.output
            self.final = self.final or part.final
            if self.kept is not None:
                self.kept += part.kept or []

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

    def averages(self) -> dict[str, Average]:
        """Each observable's time average, if the experiment takes one."""
        return dict(zip(self.names, self.time_averages.estimates(), strict=False))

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

    def streams(self) -> dict[str, list[str]]:
        """The lines that the model printed to standard output, and to standard error."""
        return dict(zip(("output", "stderr"), split_output(self.output), strict=True))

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
            **self.streams(),
        }
        if averages := self.averages():
            reply["average"] = {name: average._asdict() for name, average in averages.items()}
        return reply
