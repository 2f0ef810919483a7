"""The `rhocalc` command."""

import atexit
import gc
import io
import sys
from importlib import import_module
from typing import Annotated

import typer

import rhocalc

# Each is a function in the module of its name. Only the one that is called is imported.
COMMANDS = (
    "run",
    "check",
    "step",
    "explore",
    "solve",
    "equiv",
    "find",
    "quantum",
    "sweep",
    "draw",
    "theories",
    "anticipate",
    "convert",
    "lsp",
)


def _say_version(asked: bool) -> None:
    if asked:
        print(f"rhocalc {rhocalc.__version__}")
        raise typer.Exit


def _options(
    _: Annotated[bool, typer.Option("--version", callback=_say_version, help="Show the version.")] = False,
) -> None:
    """Check, step, simulate and solve networks written in a reflective rho-calculus."""


def application(commands: tuple[str, ...] = COMMANDS) -> typer.Typer:
    app = typer.Typer(
        add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None
    )
    app.callback()(_options)
    for name in commands:
        app.command(name)(getattr(import_module(f"rhocalc.cli.commands.{name}"), name))
    return app


def main() -> None:
    # A command builds many long-lived objects and little garbage, and scanning them is much of a short run.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # for a terminal that lacks some character
    application(tuple(name for name in COMMANDS if name in sys.argv[1:2]) or COMMANDS)(prog_name="rhocalc")
