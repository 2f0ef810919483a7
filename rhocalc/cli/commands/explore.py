"""`rhocalc explore`."""

from pathlib import Path
from typing import Annotated

import typer

from rhocalc.cli.common import File, Json, MaxStates, Params, answering, open_model, print_json, stages
from rhocalc.cli.outputs import check_outputs
lazy from rhocalc.api.exploration import Exploration, chain_suffix


def explore(
    file: File,
    params: Params = None,
    max_states: MaxStates = None,
    lump: Annotated[bool, typer.Option("--lump", help="Merge the states that behave alike.")] = False,
    out: Annotated[
        list[Path] | None,
        typer.Option(
            metavar="FILE", help="Export, by suffix: .dot .graphml .svg .png .pdf .mtx .drn. Repeatable."
        ),
    ] = None,
    as_json: Json = False,
) -> None:
    """Build the chain over the reachable configurations."""
    with answering(as_json):
        program = open_model(file, params).admitted
        check_outputs(program.inputs, *[("--out", path, [chain_suffix(path)]) for path in out or ()])
        with stages() as progress:
            chain = Exploration.of(program, max_states, progress)
            chain = chain.lump() if lump else chain
            notes = [f"in {path}, {note}" for path in out or () for note in chain.export(path)]
    if as_json:
        print_json(
            {"states": chain.states, "transitions": chain.transitions} | ({"notes": notes} if notes else {})
        )
    else:
        print(f"states       {chain.states:,}\ntransitions  {chain.transitions:,}")
        for note in notes:
            print(f"note: {note}")
