"""`rhocalc run`."""

import sys
from contextlib import ExitStack
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer

from rhocalc.cli.common import (
    File,
    Jobs,
    Json,
    Params,
    Seed,
    answering,
    console,
    open_model,
    print_json,
    progress,
    settings,
)
from rhocalc.cli.outputs import AverageFrom, Out, Plot, Points, Runs, Scheduler, Steps, Until, check_outputs
from rhocalc.engine.output import ErrorLine
lazy from rhocalc.api.dataset import dataset
lazy from rhocalc.api.plots import overview
lazy from rhocalc.formats.csv_files import write_csv
lazy from rhocalc.formats.event_log import EVENT_SUFFIXES, event_file
lazy from rhocalc.report.plots import canvas
lazy from rhocalc.report.text.summary import summary
lazy from rhocalc.simulate.ensemble.cluster import connected
lazy from rhocalc.simulate.ensemble.results import Results
lazy from rhocalc.simulate.ensemble.simulator import Simulator
lazy from rhocalc.simulate.recording.first_run import Recording
lazy from rhocalc.simulate.run.batch import Hooks
lazy from rhocalc.simulate.run.experiment import experiment
lazy from rhocalc.simulate.storage import saved_states


class Panel(StrEnum):
    raster = "raster"
    observables = "observables"
    weights = "weights"
    matrix = "matrix"


def run(
    file: File,
    params: Params = None,
    until: Until = None,
    steps: Steps = None,
    points: Points = 101,
    runs: Runs = 1,
    seed: Seed = None,
    jobs: Jobs = None,
    scheduler: Scheduler = None,
    average_from: AverageFrom = None,
    out: Out = None,
    events: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write every event, as CSV or JSON Lines.")
    ] = None,
    key: Annotated[
        list[str] | None,
        typer.Option(
            "--key", metavar="KEY", help="Write only the events of this key to --events. Repeatable."
        ),
    ] = None,
    plot: Plot = None,
    panel: Annotated[
        list[Panel] | None,
        typer.Option(metavar="KIND", help="Plot raster, observables, weights or matrix. Repeatable."),
    ] = None,
    save: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Save the state in which the run ends.")
    ] = None,
    resume: Annotated[Path | None, typer.Option(metavar="FILE", help="Go on from a saved state.")] = None,
    as_json: Json = False,
) -> None:
    """Simulate the chain."""
    for clashes, why in (
        (panel and not plot, "--panel needs --plot"),
        (key and not events, "--key needs --events"),
        (save and runs != 1, "--save keeps one run, so it does not go with --runs"),
        (resume and seed is not None, "a saved state has its own generator, so --resume takes no --seed"),
        (events and scheduler, "--events are written by this process, so they do not go with --scheduler"),
    ):
        if clashes:
            raise typer.BadParameter(why)
    with answering(as_json):
        model = open_model(file, params)
        outputs = (
            ("--out", out, [".csv"]),
            ("--events", events, EVENT_SUFFIXES if events else ()),
            ("--plot", plot, canvas.SUFFIXES if plot else ()),
        )
        check_outputs(model.program.inputs, *outputs, ("--save", save, ()))
        if resume:  # only --save may replace the state that is resumed
            check_outputs([resume], *outputs)
        program = model.admitted
        resumed = saved_states.load(resume, program) if resume else None
        with settings():
            plan = experiment(until, steps, points, runs, seed, average_from, resumed)
        live = runs == 1 and not as_json
        with ExitStack() as stack:
            client = stack.enter_context(connected(scheduler)) if scheduler else None
            simulator = Simulator.of(program)
            hooks = Hooks(printed=_print_line if live else None)
            if events:
                hooks.events = stack.enter_context(event_file(events, simulator.start, key or ()))
                hooks.event_keys = key or None
            recording = _recording(simulator, panel or list(Panel)) if plot else None
            hooks.progress = stack.enter_context(progress("running", runs))
            results = simulator.run(plan, jobs, hooks=hooks, client=client, first=recording)
        if save and results.final:
            saved_states.save(save, program, results.final.checkpoint())
        if out:
            write_csv(out, results.columns())
        if plot and recording:
            _plot(plot, results, recording, [kind.value for kind in panel or ()])
        if as_json:
            print_json(results.as_dict())
        else:
            for line in () if live else results.output:
                _print_line(line)
            console().print(summary(results, observes=bool(program.theory.observables)))
    if results.interrupted:
        raise typer.Exit(130)


def _print_line(line: str) -> None:
    print(line, file=sys.stderr if isinstance(line, ErrorLine) else None)


def _recording(simulator: Simulator, panels: list[Panel]) -> Recording:
    return Recording(simulator, Panel.raster in panels, Panel.weights in panels or Panel.matrix in panels)


def _plot(path: Path, results: Results, recording: Recording, kinds: list[Any]) -> None:
    data = dataset(results, recording.coords())
    canvas.save(overview(data, kinds, canvas.blank_figure()), path)
