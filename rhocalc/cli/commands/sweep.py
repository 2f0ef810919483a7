"""`rhocalc sweep`."""

import re
import sys
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from typing import Annotated

import typer

from rhocalc.api.model import load
from rhocalc.cli.common import (
    File,
    Jobs,
    Json,
    Seed,
    answering,
    assignments,
    console,
    print_json,
    progress,
    settings,
)
from rhocalc.cli.outputs import AverageFrom, Out, Plot, Points, Runs, Scheduler, Steps, Until, check_outputs
from rhocalc.errors import RhoError
from rhocalc.files import cache_folder
from rhocalc.syntax.program import Written
lazy from rhocalc.api.plots import overview
lazy from rhocalc.api.sweep import swept
lazy from rhocalc.formats.csv_files import write_rows
lazy from rhocalc.report.plots import canvas
lazy from rhocalc.report.text.summary import sweep_summary
lazy from rhocalc.simulate.ensemble.cluster import connected
lazy from rhocalc.simulate.ensemble.grid import Grid, digest
lazy from rhocalc.simulate.ensemble.sweep import Sweep
lazy from rhocalc.simulate.ensemble.sweep_store import Store
lazy from rhocalc.simulate.run.experiment import experiment

_MARKS = re.compile(r'"(?:\\.|[^"\\])*"|`[^`]*`|[][(){},]')


def sweep(
    file: File,
    params: Annotated[
        list[str] | None,
        typer.Option("--param", "-p", metavar="NAME=A,B,...", help="A param's values. Repeatable."),
    ] = None,
    until: Until = None,
    steps: Steps = None,
    points: Points = 101,
    runs: Runs = 1,
    seed: Seed = None,
    jobs: Jobs = None,
    scheduler: Scheduler = None,
    average_from: AverageFrom = None,
    out: Out = None,
    plot: Plot = None,
    store: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Keep finished points in this file, and reuse those that it has."),
    ] = None,
    as_json: Json = False,
) -> None:
    """Run every combination of some params' values."""
    given = {name: values(name, text) for name, text in assignments(params).items()}
    axes = {name: own for name, own in given.items() if len(own) > 1} or given
    with answering(as_json), ExitStack() as stack:
        with settings():
            plan = experiment(until, steps, points, runs, seed, average_from)
            program = load(file, **{name: own[0] for name, own in given.items()}).program
            work = Sweep(Grid(program, axes), plan, keep=False)
        outputs = ("--out", out, [".csv"]), ("--plot", plot, canvas.SUFFIXES), ("--store", store, ())
        check_outputs(work.grid.inputs, *outputs)
        stack.enter_context(_remembering(work, store, seed, out))
        if work.recalled:
            print(
                f"rhocalc: resuming, with {work.recalled:,} of {len(work.points):,} points done",
                file=sys.stderr,
            )
        left = (len(work.points) - work.recalled) * runs
        with connected(scheduler) as client, progress("sweeping", left) as advance:
            work.run(jobs, client, advance)
        if out and not work.interrupted:
            write_rows(out, work.rows())
        if plot and not work.interrupted:
            canvas.save(overview(swept(work), figure=canvas.blank_figure()), plot)
        if as_json:
            print_json(work.as_dict())
        else:
            console().print(sweep_summary(work))
    if work.interrupted:
        raise typer.Exit(130)


def values(name: str, text: str) -> list[Written]:
    """Split at the commas that are in no bracket and no string."""
    depth, cuts = 0, [-1]
    for mark in _MARKS.finditer(text):
        depth += (mark[0] in ("(", "[", "{")) - (mark[0] in (")", "]", "}"))
        if mark[0] == "," and not depth:
            cuts.append(mark.start())
    found = [text[a + 1 : b].strip() for a, b in zip(cuts, [*cuts[1:], len(text)], strict=True)]
    if not all(found):
        raise typer.BadParameter(f"a value of {name} is empty", param_hint="-p")
    return list(map(Written, found))


@contextmanager
def _remembering(work: Sweep, path: Path | None, seed: int | None, out: Path | None) -> Iterator[None]:
    """Store each finished point. Without a named store, they stay in the cache until all are done."""
    if path:
        with closing(Store(path)) as store:
            work.resume(store, any_seed=seed is None)
            yield
        return
    name = digest(work.settings() | {"seed": seed}, work.identities, out and str(out.resolve()))
    path = cache_folder() / "sweeps" / f"{name[:32]}.sqlite"
    with ExitStack() as stack:
        # If the cache is read-only, or the same command is running elsewhere, nothing is stored.
        with suppress(OSError, RhoError):
            path.parent.mkdir(parents=True, exist_ok=True)
            work.resume(stack.enter_context(closing(Store(path))), any_seed=seed is None)
        delivered = False
        try:
            yield
            delivered = not work.interrupted
        finally:
            stack.close()
            if work.store and (delivered or not work.finished):
                path.unlink(missing_ok=True)
