"""`rhocalc equiv`."""

from typing import Annotated

import typer

from rhocalc.cli.common import File, Json, MaxStates, Params, answering, open_model, print_json, stages
lazy from rhocalc.api.equivalence import compare


def equiv(
    file: File,
    left: Annotated[str, typer.Argument(metavar="P", help="A process, as source text.")],
    right: Annotated[str, typer.Argument(metavar="Q", help="Another.")],
    untimed: Annotated[bool, typer.Option("--untimed", help="Ignore rates and silent steps.")] = False,
    observe: Annotated[
        list[str] | None,
        typer.Option(metavar="EXPRESSION", help="See this, in place of the file's observables. Repeatable."),
    ] = None,
    params: Params = None,
    max_states: MaxStates = None,
    as_json: Json = False,
) -> None:
    """Decide whether two processes behave alike under the file's theory."""
    with answering(as_json):
        program = open_model(file, params).admitted
        seen = {text: text for text in observe} if observe else None
        with stages() as progress:
            found = compare(program, left, right, not untimed, seen, max_states, progress)
    if as_json:
        print_json(found.as_dict())
    else:
        print(found)
