"""The options of commands that simulate and write files, and the checks on those files."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import typer

from rhocalc.errors import RhoError
from rhocalc.files import FilePath, check_writable, is_stream, protect_inputs

Until = Annotated[float | None, typer.Option(metavar="T", help="Stop at this time.")]
Steps = Annotated[int | None, typer.Option(metavar="N", help="Stop after this many events.")]
Points = Annotated[int, typer.Option(metavar="K", help="Samples from 0 to --until.")]
Runs = Annotated[int, typer.Option(metavar="R", help="Independent runs, for means and deviations.")]
AverageFrom = Annotated[
    float | None, typer.Option(metavar="T0", help="Average over time, from here to --until.")
]
Out = Annotated[Path | None, typer.Option(metavar="FILE", help="Write the samples as CSV.")]
Plot = Annotated[Path | None, typer.Option(metavar="FILE", help="Draw the results, as PNG, SVG or PDF.")]
Scheduler = Annotated[str | None, typer.Option(metavar="ADDRESS", help="Run on this Dask cluster.")]


def check_outputs(inputs: Sequence[FilePath], *outputs: tuple[str, Path | None, Sequence[str]]) -> None:
    """Refuse an output that cannot be written, or that would replace an input or another output.

    Each output is its option, its path, and the suffixes that it may have (with none, any).
    """
    taken: dict[str, str] = {}
    for option, path, suffixes in outputs:
        if path is None:
            continue
        if suffixes and path.suffix.lower() not in suffixes and (path.suffix or not is_stream(path)):
            raise typer.BadParameter(f"{path} should end in {' or '.join(suffixes)}", param_hint=option)
        try:
            protect_inputs(path, inputs)
        except RhoError as error:
            raise typer.BadParameter(error.message, param_hint=option) from None
        if (target := os.path.realpath(path)) in taken and not is_stream(path):
            raise typer.BadParameter(f"{path} would overwrite {taken[target]}", param_hint=option)
        taken[target] = option
        check_writable(path)
