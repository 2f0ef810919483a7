"""`rhocalc step`."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from rhocalc.cli.common import File, Json, Params, Seed, answering, open_model
lazy from rhocalc.cli.prompt.commands import Commands
lazy from rhocalc.cli.prompt.session import run_prompt, run_script


def step(
    file: File,
    params: Params = None,
    seed: Seed = None,
    resume: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Begin by loading this saved state.")
    ] = None,
    strict: Annotated[bool, typer.Option("--strict", help="End a script at its first bad command.")] = False,
    as_json: Json = False,
) -> None:
    """Step through reductions at a prompt, or from a script on standard input."""
    with answering(as_json):
        stepper = open_model(file, params).start(seed)
        if resume:
            stepper.load(resume)
        commands = Commands(stepper)
        if sys.stdin.isatty() and not as_json:
            run_prompt(commands, file)
        elif status := run_script(commands, file, as_json, strict):
            raise typer.Exit(status)
