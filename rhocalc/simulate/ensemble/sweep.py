"""One experiment at every point of a grid."""

from collections.abc import Callable, Iterator
from itertools import islice
from typing import Any

from attrs import evolve, frozen
lazy from distributed import Client

from rhocalc import limits
from rhocalc.errors import RhoError
from rhocalc.simulate.ensemble.agenda import Job, Stopping
from rhocalc.simulate.ensemble.cluster import threads
from rhocalc.simulate.ensemble.grid import Grid
from rhocalc.simulate.ensemble.results import Label, Results
from rhocalc.simulate.ensemble.simulator import SHARES, Recipe, Simulator, Task, shares
from rhocalc.simulate.ensemble.sweep_store import Store
from rhocalc.simulate.ensemble.workers import cores, work_through
from rhocalc.simulate.run.batch import Hooks
from rhocalc.simulate.run.experiment import Experiment

_SETTINGS = ("until", "steps", "points", "runs", "seed", "average_from")


class Sweep:
    """Every point uses the same seed, so it has the numbers that `run` gives with its params."""

    def __init__(self, grid: Grid, plan: Experiment, keep: bool) -> None:
        self.grid = grid
        self.plan = plan
        self.keep = keep
        self.points: list[Results | None] = [None] * len(grid.points)  # None until it is finished
        self.identities = [grid.identity(point) for point in range(len(grid.points))]
        self.store: Store | None = None
        self.recalled = 0
        self._check_size(len(grid.program.theory.observables) or 1)

    def settings(self) -> dict[str, Any]:
        """The model and the settings, which all of its points have in common."""
        settings = {name: getattr(self.plan, name) for name in _SETTINGS}
        return {"model": self.grid.model_identity(), **settings, "keep": self.keep}

    def resume(self, store: Store, any_seed: bool) -> None:
        """Take the points that a store has, and from now on put each finished one there."""
        self.plan = evolve(self.plan, seed=store.agree(self.settings(), ("seed",) * any_seed)["seed"])
        self.points = [store.get(identity, self.plan) for identity in self.identities]
        self.store, self.recalled = store, self.finished

    @property
    def finished(self) -> int:
        return len(self.points) - self.points.count(None)

    @property
    def interrupted(self) -> bool:
        return None in self.points

    def run(
        self,
        jobs: int | None = None,
        client: Client | None = None,
        progress: Callable[[float], None] = lambda runs: None,
    ) -> None:
        """Ctrl-C ends it early, with only the finished points."""
        recipe = evolve(Recipe.of(self.grid.program), files=self.grid.files)
        latest: dict[object, Simulator] = {}
        growing: dict[int, Results] = {}

        def here(task: Task, stopping: Stopping) -> list[Results] | RhoError:
            return _caught(lambda: recipe.perform(task, Hooks(progress, stopping), latest))

        def deliver(task: Task, parts: list[Results] | RhoError, elsewhere: bool) -> None:
            if isinstance(parts, RhoError):
                raise RhoError(
                    parts.kind, f"at {self.grid.describe(task.point)}: {parts.message}", parts.place
                )
            progress(task.runs * elsewhere)
            if task.point not in growing:
                self._check_size(len(parts[0].headings))
                growing[task.point] = Results(self.plan, parts[0].headings, parts[0].keys, self.keep)
            for part in parts:
                growing[task.point].merge(part)
            if not growing[task.point].interrupted:
                results = self.points[task.point] = growing.pop(task.point)
                if self.store:
                    self.store.put(self.identities[task.point], results)

        if left := [point for point, results in enumerate(self.points) if results is None]:
            tasks = self._tasks(left, max(1, threads(client)) if client else cores(jobs))
            job = Job(here, _Attempt(recipe), deliver, lambda: False)
            work_through(job, tasks, len(left) * self.plan.runs, jobs, client)

    def done(self) -> list[tuple[dict[str, Label], Results]]:
        return [(at, results) for at, results in zip(self.grid.places, self.points, strict=True) if results]

    def rows(self) -> Iterator[list[Any]]:
        """A header, and then a row for each finished point and time."""
        names = list(dict.fromkeys(name for _, results in self.done() for name in results.columns()))
        yield [*(name + "_" * (name in names) for name in self.grid.labels), *names]
        for at, results in self.done():
            columns = results.columns()
            for n in range(len(columns["time"])):
                yield [*at.values(), *(columns[name][n] if name in columns else "" for name in names)]

    def as_dict(self) -> dict[str, Any]:
        """The JSON of `rhocalc sweep`."""
        return {
            "grid": self.grid.labels,
            "points": [{"params": at, **results.as_dict()} for at, results in self.done()],
            "complete": not self.interrupted,
            "resumed": self.recalled,
            "seed": self.plan.seed,
        }

    def _tasks(self, points: list[int], workers: int) -> Iterator[Task]:
        """Each worker must build the point that it runs, so a point is split only to keep workers busy."""
        runs = self.plan.runs
        pieces = max(1, workers // len(points), min(4 * workers // len(points), runs // SHARES))
        size = -(-(min(runs, SHARES) + 1) // pieces)
        for point in points:
            remaining = shares(runs)
            while some := tuple(islice(remaining, size)):
                yield Task(self.plan, some, self.keep, self.grid.points[point], point)

    def _check_size(self, observables: int) -> None:
        times = 2 if self.plan.until is None else self.plan.points
        size = len(self.points) * (self.plan.runs if self.keep else 2) * times * observables
        limits.within(size, limits.SAMPLES, "samples in a sweep")


@frozen
class _Attempt:
    """Performs a task on a worker. An error is returned, so that the sweep can name its point."""

    recipe: Recipe

    def __call__(self, task: Task, stopping: Stopping) -> list[Results] | RhoError:
        return _caught(lambda: self.recipe(task, stopping))


def _caught(work: Callable[[], list[Results]]) -> list[Results] | RhoError:
    try:
        return work()
    except RhoError as error:
        return error
