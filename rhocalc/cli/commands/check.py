"""`rhocalc check`."""

from typing import Annotated

import typer

from rhocalc.cli.common import File, Json, Params, answering, console, open_model, print_json


def check(
    file: File,
    params: Params = None,
    symbolic: Annotated[
        bool, typer.Option("--symbolic", help="Give each receipt's propensity as a formula.")
    ] = False,
    as_json: Json = False,
) -> None:
    """Prove the keys admissible or refute them, and price the first redexes."""
    with answering(as_json):
        model = open_model(file, params)
        report = model.check()
        formulae = model.propensities() if symbolic and report.admissible is not False else {}
    if as_json:
        print_json(report.as_dict() | ({"symbolic": formulae} if symbolic else {}))
    else:
        console().print(report)
        for receipt, formula in formulae.items():
            print(f"\n{receipt}\n  {formula}")
    if report.admissible is False:
        raise typer.Exit(1)
