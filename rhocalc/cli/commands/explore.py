"""`rhocalc explore`."""

from pathlib import Path
from typing import Annotated

import typer

from rhocalc.cli.common import File, Json, MaxStates, Params, answering, open_model, print_json, stages


def explore(
    file: File,
    params: Params = None,
    max_states: MaxStates = None,
    out: Annotated[
        list[Path] | None,
        typer.Option(
            metavar="FILE", help="Export, by suffix: .dot .graphml .svg .png .pdf .mtx .drn. Repeatable."
        ),
    ] = None,
    as_json: Json = False,
) -> None:
    """Build the chain over the reachable configurations."""
    from rhocalc.api.exploration import Exploration
    from rhocalc.formats.chain_files import writer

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
