"""`rhocalc quantum`."""

import math
from enum import StrEnum
from itertools import chain
from typing import Annotated, Any

import typer
lazy import numpy as np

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
    settings,
    stages,
)
from rhocalc.cli.outputs import Out, Plot, Points, Until, check_outputs
lazy from rhocalc.api.quantum import QuantumModel
lazy from rhocalc.formats.csv_files import write_rows
lazy from rhocalc.quantum.expectations import Course
lazy from rhocalc.report.plots import canvas
lazy from rhocalc.report.text.tables import figure, table
lazy from rhocalc.simulate.run.experiment import experiment

_SETTLES = {
    False: "the state settles",
    True: "the state oscillates for ever, so the long-time figures are time averages",
    None: "whether the state settles is undecided, so the long-time figures may be time averages",
}


class Jumps(StrEnum):
    effect = "effect"
    key = "key"


def quantum(
    file: File,
    params: Params = None,
    until: Until = None,
    points: Points = 101,
    jumps: Annotated[Jumps, typer.Option(help="One jump operator for each of these.")] = Jumps.effect,
    runs: Annotated[
        int | None, typer.Option(metavar="R", help="Sample this many quantum-jump trajectories.")
    ] = None,
    seed: Seed = None,
    jobs: Jobs = None,
    spike: Annotated[
        list[str] | None,
        typer.Option(metavar="KEY", help="What counts as a first spike. By default, any firing. Repeatable."),
    ] = None,
    long_time: Annotated[bool, typer.Option("--long-time", help="Find the long-time state.")] = False,
    max_states: Annotated[
        int | None,
        typer.Option(metavar="N", min=1, help="Give up past this dimension. By default, a million."),
    ] = None,
    out: Out = None,
    plot: Plot = None,
    as_json: Json = False,
) -> None:
    """Evolve the complex instance, in which withheld equations are a Hamiltonian."""
    for clashes, why in (
        (until is None and not long_time, "give --until, --long-time or both"),
        (until is None and (runs is not None or out or plot), "--runs, --out and --plot need --until"),
        (spike and runs is None and not plot, "--spike needs --runs or --plot"),
    ):
        if clashes:
            raise typer.BadParameter(why)
    with answering(as_json):
        with settings():
            plan = experiment(until, None, points, 1 if runs is None else runs, seed)
        program = open_model(file, params).admitted
        check_outputs(program.inputs, ("--out", out, [".csv"]), ("--plot", plot, canvas.SUFFIXES))
        with stages() as progress:
            model = QuantumModel(program, "key" if jumps is Jumps.key else "effect", max_states, progress)
            course = None
            if until is not None:
                course = (
                    model.sampled(plan, jobs, spike or None) if runs else model.evolved(np.array(plan.grid()))
                )
            reply: dict[str, Any] = {
                "dimension": model.dimension,
                "jumps": model.jumps,
                "operators": model.operators.count,
                "classical": model.classical,
                "notes": model.notes,
                **(course.as_dict() if course else {}),
            }
            if long_time:
                state = model.long_time()
                wanted = ("mean", "purity", "coherence", "oscillates")
                reply["long_time"] = {name: getattr(state, name) for name in wanted}
            if out and course:
                names, columns = zip(*course.columns(), strict=True)
                write_rows(out, chain([names], np.column_stack(columns).tolist()))
            if plot and course:
                canvas.save(model.overview(course, spike or None), plot)
        if as_json:
            print_json(reply)
        else:
            _show(reply, course)


def _show(reply: dict[str, Any], course: Course | None) -> None:
    print(f"dimension  {reply['dimension']:,}\noperators  {reply['operators']:,}, one per {reply['jumps']}")
    if "deviation" in reply:
        gap = reply["deviation"]
        known = f"{gap:.6g} from the classical populations, at H = 0"
        print("deviation ", "unknown: the density matrix is past a limit" if math.isnan(gap) else known)
    if "runs" in reply:
        print(f"runs       {reply['runs']:,}, with {reply['events']:,} jumps and seed {reply['seed']}")
    columns: dict[str, dict[tuple[int, str], float]] = {}  # rows of the state's own figures sort first

    def column(title: str, own: dict[str, float], observed: dict[str, float]) -> None:
        columns[title] = {(n, name): x for n, part in enumerate((own, observed)) for name, x in part.items()}

    if course:
        for at in (0, -1):
            own = {name: found[at] for name, found in course.by_time.items()}
            column(f"time {course.time[at]:g}", own, {name: x[at] for name, x in reply["mean"].items()})
        if "sd" in reply:
            column(
                "standard error", {}, {name: x[-1] / reply["runs"] ** 0.5 for name, x in reply["sd"].items()}
            )
    notes = reply["notes"]
    if state := reply.get("long_time"):
        column("long time", {name: state[name] for name in ("purity", "coherence")}, state["mean"])
        notes = [_SETTLES[state["oscillates"]], *notes]
    names = sorted(dict.fromkeys(chain(*columns.values())), key=lambda row: row[0])
    rows = (
        [row[1], *(figure(round(x[row], 9)) if row in x else "" for x in columns.values())] for row in names
    )
    print()
    console().print(table(["", *columns], rows, len(names), most=16))
    for note in notes:
        print(f"note: {note}")
