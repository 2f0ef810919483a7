"""`rhocalc check`."""

import typer

from rhocalc.cli.common import File, Json, Params, answering, console, open_model, print_json


def check(file: File, params: Params = None, as_json: Json = False) -> None:
    """Prove the keys admissible or refute them, and price the first redexes."""
    with answering(as_json):
        report = open_model(file, params).check()
    if as_json:
        print_json(report.as_dict())
    else:
        console().print(report)
    if report.admissible is False:
        raise typer.Exit(1)
