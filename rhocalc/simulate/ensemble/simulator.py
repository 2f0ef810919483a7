"""Running an experiment: its runs in fixed shares, on as many cores or machines as help."""

import secrets
import threading
from collections.abc import Callable, Iterator, Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

from attrs import Factory, evolve, frozen
lazy from distributed import Client

from rhocalc import limits
from rhocalc.calculus.expressions import Reading
from rhocalc.calculus.printing import channel_text, indexed
from rhocalc.engine.network.network import Network
from rhocalc.errors import Source
from rhocalc.logic.formulae import ANYTHING, Equal
from rhocalc.simulate.ensemble.agenda import Job, Stopping
from rhocalc.simulate.ensemble.influence import Influence, influence
from rhocalc.simulate.ensemble.results import Heading, Results, Runs
from rhocalc.simulate.ensemble.workers import work_through
from rhocalc.simulate.run.batch import Batch, Hooks, simulate
from rhocalc.simulate.run.engines import first_state
from rhocalc.simulate.run.experiment import Experiment
from rhocalc.syntax.program import Program, elaborate
from rhocalc.theory.admissibility import require
from rhocalc.theory.theory import Observable

SHARES = 64
_LARGEST_SHARE = 8192
_BATCH_SAMPLES = 2**21
_AVERAGED = ("batches", "enabled", "fired_in_window")  # a batch has these by run, with a time average
_FEW = 12


def shares(runs: int) -> Iterator[range]:
    """Split runs into consecutive ranges. They ignore the workers, so a mean always rounds the same way."""
    size = min(-(-runs // SHARES), _LARGEST_SHARE)
    yield range(1)  # alone, so that its last configuration can be shown
    for first in range(1, runs, size):
        yield range(first, min(first + size, runs))


@frozen
class Task:
    """Consecutive shares of an experiment, on the model with these further params."""

    plan: Experiment
    shares: tuple[range, ...]
    keep: bool
    params: Mapping[str, Any] = Factory(dict)
    point: int = 0  # tasks of one point have the same params

    @property
    def runs(self) -> int:
        return sum(map(len, self.shares))


class Simulator:
    """A model's network at time 0, built once for any number of experiments."""

    def __init__(self, program: Program, recipe: Recipe | None = None) -> None:
        theory = program.theory
        theory.require_classical()
        self.recipe = recipe
        self.observables = theory.observables or (
            Observable("pending", (), Reading("count", "", (ANYTHING,))),
        )
        self._build(program)
        if not theory.observables and (network := self._closed_network) and len(network.species) < 100:
            self.observables += _default_observables(network)
            self._build(program)

    @classmethod
    def of(cls, program: Program) -> Simulator:
        """A simulator that other processes can rebuild, so that they can share its runs."""
        return cls(program, Recipe.of(program))

    def _build(self, program: Program) -> None:
        self.start, self.closed = first_state(program, [one.value for one in self.observables])

    @property
    def _closed_network(self) -> Network | None:
        return self.start if self.closed and isinstance(self.start, Network) else None

    @cached_property
    def _names(self) -> tuple[tuple[Heading, ...], list[str]]:
        return tuple(map(Heading.of, self.observables)), [key.name for key in self.start.theory.all_keys]

    @cached_property
    def _influence(self) -> Influence | None:
        return influence(network, self.observables) if (network := self._closed_network) else None

    def results(self, plan: Experiment, keep: bool, first: int = 0) -> Results:
        size = len(self.observables) * (2 if plan.until is None else plan.points)
        limits.within(
            size * (plan.runs if keep else 1), limits.SAMPLES, "samples (runs x points x observables)"
        )
        results = Results(plan, *self._names, keep, first)
        if plan.average_from is not None and self._influence is not None:
            results.time_averages.influence = self._influence
        return results

    def batch(self, plan: Experiment, runs: range, hooks: Hooks) -> Batch:
        return simulate(self.start, self.observables, plan, runs, hooks)

    def perform(self, task: Task, hooks: Hooks) -> list[Results]:
        """Each share's results, from batches small enough to hold."""
        size = max(1, _BATCH_SAMPLES // (len(self.observables) * (task.plan.points + 64)))
        if len(task.shares) > 1 and task.runs <= size and not hooks.stopping():
            return self._at_once(task, hooks)
        found: list[Results] = []
        for share in task.shares:
            found.append(part := self.results(task.plan, task.keep, share.start))
            for skipped in range(0, len(share), size):
                if share[skipped] and (hooks.stopping() or part.runs < skipped):
                    return found
                part.add(self.batch(task.plan, share[skipped : skipped + size], hooks))
        return found

    def _at_once(self, task: Task, hooks: Hooks) -> list[Results]:
        """Starting a batch costs as much as a hundred short runs, so small shares are cut from one."""
        first = task.shares[0].start
        batch = self.batch(task.plan, range(first, first + task.runs), hooks)._replace(final=None)
        found = []
        for share in task.shares:
            rows = slice(share.start - first, share.stop - first)
            by_run = {name: getattr(batch, name) for name in (*Runs._fields, *_AVERAGED)}
            found.append(part := self.results(task.plan, task.keep, share.start))
            part.add(batch._replace(**{name: x[rows] for name, x in by_run.items() if x is not None}))
            batch = batch._replace(fired=0 * batch.fired, output=[])  # the first share has them all
        return found

    def run(
        self,
        plan: Experiment,
        jobs: int | None = None,
        keep: bool = False,
        hooks: Hooks | None = None,
        client: Client | None = None,
        first: Callable[[Experiment, Hooks], Batch] | None = None,
    ) -> Results:
        """Ctrl-C ends it early, with `interrupted` set in the results.

        Run 0 is always made in this process, by `first` if that is given.
        """
        results, given = self.results(plan, keep), hooks or Hooks()
        watched = bool(given.events or given.printed)
        if client and plan.runs > 1 and (watched or not self.recipe):
            raise ValueError("events cannot be recorded on a cluster" if watched else "use Simulator.of")

        def here(task: Task, stopping: Stopping) -> list[Results]:
            own = evolve(given, stopping=stopping)
            if not first or task.shares[0].start:
                return self.perform(task, own)
            part = self.results(plan, keep)
            part.add(first(plan, own))
            return [part]

        def deliver(task: Task, parts: list[Results], elsewhere: bool) -> None:
            given.progress(task.runs * elsewhere)
            for part in parts:
                results.merge(part)

        tasks = (Task(plan, (share,), keep) for share in shares(plan.runs))
        # A network that grows keeps Python busy, so threads would only take turns.
        elsewhere = self.recipe if client or not self.closed else None
        width = 1 if watched or not (self.closed or elsewhere) else plan.runs
        job = Job(here, elsewhere, deliver, given.stopping, warm_up=Task(plan, (), keep))
        work_through(job, tasks, width, jobs, client, first_here=True)
        return results


@frozen(eq=False)
class Recipe:
    """All that another process needs to rebuild a model, and so to perform a task on it."""

    source: Source
    folder: Path
    overrides: Mapping[str, Any]
    files: Mapping[str, Source]
    token: str = Factory(secrets.token_hex)

    @classmethod
    def of(cls, program: Program) -> Recipe:
        return cls(program.sources[-1], program.scope.folder, program.overrides, program.files)

    def simulator(self, params: Mapping[str, Any]) -> Simulator:
        program = elaborate(self.source, self.folder, {**self.overrides, **params}, self.files)
        if params:  # they may change which redexes a key claims
            require(program.theory)
        return Simulator(program)

    def perform(self, task: Task, hooks: Hooks, latest: dict[object, Simulator]) -> list[Results]:
        """`latest` holds the last simulator, since the next task is likely to need it too."""
        with _BUILDING:
            if (simulator := latest.get((self.token, task.point))) is None:
                latest.clear()
                simulator = latest[self.token, task.point] = self.simulator(task.params)
        parts = simulator.perform(task, hooks)
        for part in parts:
            part.final = None
        return parts

    def __call__(self, task: Task, stopping: Stopping) -> list[Results]:
        return self.perform(task, Hooks(stopping=stopping), _LATEST)


_BUILDING = threading.Lock()
_LATEST: dict[object, Simulator] = {}  # a worker's


def _default_observables(net: Network) -> tuple[Observable, ...]:
    """For a small model that observes nothing: each channel, and each weight that an update writes."""
    found = [
        Observable(f"count({channel_text(c)})", (), Reading("count", "", (Equal(c),))) for c in net.offers
    ]
    moving = [
        Observable(indexed(a[0], a[1:]), (), Reading("weight", a[0], a[1:]))
        for a in net.entries
        if a[0] in net.theory.plastic_tables and a != ("pending",)
    ]
    return (*(found if 1 < len(found) <= _FEW else ()), *(moving if len(moving) <= _FEW else ()))
