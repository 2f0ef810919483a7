"""Running an experiment: its runs in fixed batches, on as many cores as help."""

from __future__ import annotations

import math
import os
import secrets
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import takewhile
from threading import Event
from typing import Any

from attrs import evolve

from rhocalc import limits
from rhocalc.calculus.expressions import Probe, probes
from rhocalc.calculus.printing import channel_text, indexed
from rhocalc.calculus.terms import Term
from rhocalc.interrupts import deferred_interrupt
from rhocalc.logic.formulae import ANYTHING, Equal
from rhocalc.network.network import Network
from rhocalc.simulate.batch import Batch, Experiment, Hooks, simulate
from rhocalc.simulate.results import Results
from rhocalc.simulate.run import Checkpoint
from rhocalc.theory.keys import Assign, statements
from rhocalc.theory.theory import Observable, Theory

_FEW = 12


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
        if value is not None and (value != int(value) or value < least):
            raise ValueError(f"{name} must be a whole number from {least} up, not {value}")
    if average_from is not None and not (until is not None and start <= average_from < until):
        raise ValueError("a time average needs an end (until), and must start before it")
    if resumed and runs != 1:
        raise ValueError("a saved state resumes as one run")
    limits.within(int(points), limits.LIST_LENGTH, "points")
    steps = limits.DEFAULT_STEPS if until is None and steps is None else steps and int(steps)
    return Experiment(
        until if until is None else float(until),
        steps,
        int(points),
        int(runs),
        seed_of(rng),
        average_from,
        resumed,
    )


def seed_of(rng: Any) -> int:
    """A seed that reproduces the runs, from nothing, a whole number or a NumPy generator."""
    if rng is None:
        return secrets.randbelow(2**32)
    if hasattr(rng, "__index__"):
        return int(rng)
    import numpy as np

    return int(np.random.default_rng(rng).integers(2**53))


class Simulator:
    """A model's network at time 0, built once for any number of experiments."""

    def __init__(self, theory: Theory, term: Term) -> None:
        theory.require_classical()
        self.observables = theory.observables or (Observable("pending", (), Probe("count", "", (ANYTHING,))),)
        self._build(theory, term)
        if not theory.observables and self.closed and len(self.start.species) < 100:
            self.observables += _evident(self.start)
            self._build(theory, term)

    def _build(self, theory: Theory, term: Term) -> None:
        self.start = Network.start(theory, term, probes(tuple([one.value for one in self.observables])))
        self.closed = self.start.anticipate()

    def results(self, plan: Experiment, keep: bool) -> Results:
        size = len(self.observables) * (2 if plan.until is None else plan.points)
        limits.within(
            size * (plan.runs if keep else 1), limits.SAMPLES, "samples (runs x points x observables)"
        )
        return Results(plan, self.observables, [key.name for key in self.start.theory.all_keys], keep)

    def batches(self, plan: Experiment) -> Iterator[range]:
        """They do not depend on the number of workers, so neither does the rounding of a mean."""
        size = max(1, min(plan.runs // 32, 8192, 2**21 // (len(self.observables) * plan.points + 64)))
        yield range(1)  # alone, so that its last configuration can be shown
        for first in range(1, plan.runs, size):
            yield range(first, min(first + size, plan.runs))

    def batch(self, plan: Experiment, runs: range, hooks: Hooks) -> Batch:
        return simulate(self.start, self.observables, plan, runs, hooks)

    def run(
        self, plan: Experiment, jobs: int | None = None, keep: bool = False, hooks: Hooks | None = None
    ) -> Results:
        """Ctrl-C ends it early, with `interrupted` set in the results."""
        results, hooks = self.results(plan, keep), hooks or Hooks()
        workers = (
            min(jobs or cores(), plan.runs) if self.closed and not (hooks.events or hooks.printed) else 1
        )
        with deferred_interrupt() as interrupted:
            hooks = evolve(hooks, stopping=interrupted.is_set)
            for batch in _in_order(
                lambda runs: self.batch(plan, runs, hooks), self.batches(plan), workers, interrupted
            ):
                results.add(batch)
        results.interrupted |= results.runs < plan.runs
        return results


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _in_order(
    work: Callable[[range], Batch], batches: Iterator[range], workers: int, stop: Event
) -> Iterator[Batch]:
    batches = takewhile(lambda runs: runs.start == 0 or not stop.is_set(), batches)
    if workers == 1:
        yield from map(work, batches)
        return
    pending: deque[Future[Batch]] = deque()
    with ThreadPoolExecutor(workers) as pool:
        try:
            for runs in batches:
                pending.append(pool.submit(work, runs))
                if len(pending) > 2 * workers:
                    yield pending.popleft().result()
            while pending:
                yield pending.popleft().result()
        except BaseException:
            stop.set()
            raise


def _evident(net: Network) -> tuple[Observable, ...]:
    """For a small model that observes nothing: each channel, and each weight that an update writes."""
    written = {
        step.target.subject
        for key in net.routine.plans
        for step in statements(key.update)
        if type(step) is Assign
    }
    weights = [a for a in net.entries if a[0] in written and not net.theory.tables[a[0]].is_trace]
    found = [Observable(f"count({channel_text(c)})", (), Probe("count", "", (Equal(c),))) for c in net.offers]
    moving = [
        Observable(indexed(a[0], a[1:]), (), Probe("weight", a[0], a[1:]))
        for a in weights
        if a != ("pending",)
    ]
    return (*(found if 1 < len(found) <= _FEW else ()), *(moving if len(moving) <= _FEW else ()))
