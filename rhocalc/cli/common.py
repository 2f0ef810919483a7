"""What the commands share: common options, loading the model, reporting errors and showing progress."""

import json
import math
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Annotated, Any

import typer
lazy from rich.console import Console
lazy from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

from rhocalc import limits
from rhocalc.api.model import Model, load
from rhocalc.errors import RhoError
from rhocalc.syntax.program import Written

File = Annotated[str, typer.Argument(metavar="FILE", help="A .rho or SBML file, or a shipped theory's name.")]
Params = Annotated[
    list[str] | None,
    typer.Option("--param", "-p", metavar="NAME=VALUE", help="Override a param. Repeatable."),
]
Json = Annotated[bool, typer.Option("--json", help="Answer with one JSON object.")]
Seed = Annotated[
    int | None, typer.Option(metavar="S", help="Reproduce a result. By default one is drawn and shown.")
]
Jobs = Annotated[int | None, typer.Option(metavar="J", min=1, help="How many cores to use. By default, all.")]
MaxStates = Annotated[
    int | None,
    typer.Option(metavar="N", min=1, help="Give up past this many configurations. By default, 20 million."),
]


def assignments(params: list[str] | None) -> dict[str, str]:
    found = {}
    for param in params or []:
        name, equals, value = param.partition("=")
        if not (equals and name.strip()) or name.strip() in found:
            raise typer.BadParameter(f"{param!r} should be NAME=VALUE, once for each name", param_hint="-p")
        found[name.strip()] = value
    return found


def open_model(file: str, params: list[str] | None) -> Model:
    return load(file, **{name: Written(text) for name, text in assignments(params).items()})


@contextmanager
def answering(as_json: bool) -> Iterator[None]:
    """Turn our own errors into a message and exit status 1."""
    try:
        try:
            with limits.nesting():
                yield
        except MemoryError:
            raise RhoError("limit", "the machine ran out of memory") from None
    except RhoError as error:
        if as_json:
            place = error.place
            where = {"file": place.source.name, "line": place.line, "column": place.column} if place else {}
            print_json({"error": {"kind": error.kind, "message": error.message, **where}})
        else:
            print(f"error: {error}", file=sys.stderr)
        raise typer.Exit(1) from None


@contextmanager
def settings() -> Iterator[None]:
    """Turn a refused setting into a bad command line, with exit status 2."""
    try:
        yield
    except ValueError as error:
        raise typer.BadParameter(str(error)) from None


def print_json(reply: dict[str, Any]) -> None:
    """JSON has no NaN or infinity, so they become null and "inf"."""

    def plain(value: Any) -> Any:
        if isinstance(value, dict):
            return {name: plain(inner) for name, inner in value.items()}
        if isinstance(value, list | tuple):
            return list(map(plain, value))
        if isinstance(value, float) and not math.isfinite(value):
            return None if math.isnan(value) else str(value)
        return value

    print(json.dumps(plain(reply)))


def console(stderr: bool = False) -> Console:
    stream = sys.stderr if stderr else sys.stdout
    return Console(
        file=stream, highlight=False, markup=False, emoji=False, width=None if stream.isatty() else 160
    )


@contextmanager
def progress(what: str, total: float | None) -> Iterator[Callable[[float], None]]:
    """Show a progress bar on a terminal, and give the function that advances it."""
    if not sys.stderr.isatty():
        yield lambda amount: None
        return
    with Progress(console=console(stderr=True), transient=True, redirect_stdout=sys.stdout.isatty()) as bar:
        task = bar.add_task(what, total=total)
        yield lambda amount: bar.advance(task, amount)


@contextmanager
def stages() -> Iterator[Callable[[str, float], None] | None]:
    """Show a progress bar on a terminal, and give the function that sets its stage and fraction done."""
    if not sys.stderr.isatty():
        yield None
        return
    columns = TextColumn("{task.description}"), BarColumn(), TimeElapsedColumn()
    with Progress(*columns, console=console(stderr=True), transient=True, redirect_stdout=False) as bar:
        task = bar.add_task("starting", total=1)
        yield lambda what, fraction: bar.update(task, description=what, completed=min(fraction, 0.999))
