"""`rhocalc explore`."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

import typer

from rhocalc.cli.common import File, Json, Params, answering, console, open_model, print_json

MaxStates = Annotated[
    int | None, typer.Option(min=1, help="Give up past this many configurations. By default, 20 million.")
]


def explore(
    file: File,
    params: Params = None,
    max_states: MaxStates = None,
    out: Annotated[
        list[Path] | None,
        typer.Option(help="Export, by suffix: .dot .graphml .svg .png .pdf .mtx .drn. Repeatable."),
    ] = None,
    as_json: Json = False,
) -> None:
    """Build the chain over the reachable configurations."""
    from rhocalc.report.chain_files import writer
    from rhocalc.report.exploration import Exploration

    with answering(as_json):
        for path in out or ():
            writer(path)  # refuse a format before the work
        program = open_model(file, params).admitted
        with stages() as progress:
            chain = Exploration.of(program, max_states, progress)
            for path in out or ():
                chain.write(path)
        if as_json:
            print_json({"states": chain.states, "transitions": chain.transitions})
        else:
            print(f"states       {chain.states:,}\ntransitions  {chain.transitions:,}")


@contextmanager
def stages() -> Iterator[Callable[[str, float], None] | None]:
    """On a terminal, a bar that shows what is being done and how much of that is done."""
    if not sys.stderr.isatty():
        yield None
        return
    from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

    columns = TextColumn("{task.description}"), BarColumn(), TimeElapsedColumn()
    with Progress(*columns, console=console(stderr=True), transient=True, redirect_stdout=False) as bar:
        task = bar.add_task("starting", total=1)
        yield lambda what, fraction: bar.update(task, description=what, completed=min(fraction, 0.999))
