"""`rhocalc find`."""

from typing import Annotated

import typer

from rhocalc.cli.common import File, Json, MaxStates, Params, answering, open_model, print_json, stages
lazy from rhocalc.exact.statespace.space import MAX_STATES


def find(
    file: File,
    condition: Annotated[
        str, typer.Argument(metavar="CONDITION", help="Such as deadlock, or 'count(a) > 3'.")
    ],
    params: Params = None,
    max_states: MaxStates = None,
    as_json: Json = False,
) -> None:
    """Find a shortest sequence of firings that reaches a condition."""
    with answering(as_json):
        stepper = open_model(file, params).start()
        with stages() as progress:
            route = stepper.find(condition, max_states or MAX_STATES, progress=progress)
    if as_json:
        length = None if route.firings is None else len(route.firings)
        print_json({"found": length is not None, "length": length, **route.as_dict()})
    else:
        print(route)
