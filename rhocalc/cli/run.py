"""`rhocalc run`."""

from pathlib import Path
from typing import Annotated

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


def run(
    file: File,
    params: Params = None,
    until: Annotated[float | None, typer.Option(help="Stop at this time.")] = None,
    steps: Annotated[int | None, typer.Option(help="Stop after this many events.")] = None,
    points: Annotated[int, typer.Option(help="Samples from 0 to --until.")] = 101,
    runs: Annotated[int, typer.Option(help="Independent runs, for means and deviations.")] = 1,
    seed: Seed = None,
    jobs: Jobs = None,
    average_from: Annotated[
        float | None, typer.Option(help="Average over time, from here to --until.")
    ] = None,
    out: Annotated[Path | None, typer.Option(help="Write the samples as CSV.")] = None,
    as_json: Json = False,
) -> None:
    """Simulate the chain."""
    from rhocalc.report.tables import write_csv
    from rhocalc.simulate.batch import Hooks
    from rhocalc.simulate.ensemble import experiment

    with answering(as_json):
        with settings():
            plan = experiment(until, steps, points, runs, seed, average_from)
        model = open_model(file, params)
        simulator = model.simulator
        live = runs == 1 and not as_json
        with progress("running", runs) as advance:
            results = simulator.run(
                plan, jobs, hooks=Hooks(progress=advance, printed=print if live else None)
            )
        if out:
            write_csv(out, results.columns())
        if as_json:
            print_json(results.as_dict())
        else:
            from rhocalc.report.summary import summary

            for line in () if live else results.output:
                print(line)
            console().print(summary(results, observes=bool(model.program.theory.observables)))
    if results.interrupted:
        raise typer.Exit(130)
