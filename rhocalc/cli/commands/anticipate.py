"""`rhocalc anticipate`."""

import re
from collections import Counter
from pathlib import Path
from typing import Annotated, Any

import typer

from rhocalc.cli.common import Json, Params, answering, assignments, console, print_json, progress
from rhocalc.errors import RhoError, suggestion
from rhocalc.syntax.parser import read_source
from rhocalc.syntax.program import Written
lazy from rhocalc.api.temporal_binding import TemporalBinding
lazy from rhocalc.report.text.tables import figure, table

LEAST_CELLS, MOST_CELLS = 64, 256  # unless -p says otherwise
NO_CLAMP = 10**9  # a long text would press every common pair against the usual clamp, where they all tie
RARE = "<rare>"  # no text splits into this
_SHOWN = 12


def anticipate(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="A UTF-8 text.")],
    params: Params = None,
    after: Annotated[
        list[str] | None,
        typer.Option(metavar="TOKEN", help="A token to ask about. Repeatable. By default, the commonest."),
    ] = None,
    top: Annotated[int, typer.Option(metavar="N", min=1, help="How many anticipated tokens to show.")] = 5,
    characters: Annotated[bool, typer.Option("--characters", help="Take characters, not words.")] = False,
    as_json: Json = False,
) -> None:
    """Train temporal binding on a text, and show what it anticipates."""
    with answering(as_json):
        given = {name: Written(text) for name, text in assignments(params).items()}
        text = re.findall(r"(?s)." if characters else r"\w+|\S", read_source(file).text)
        counts = Counter(text)
        if not text:
            raise RhoError("io", f"{file} has no tokens to learn from")
        for token in after or ():
            if token not in counts:
                raise RhoError("model", f"{token!r} is not a token of {file}{suggestion(token, counts)}")
        size = min(max(LEAST_CELLS, 2 * len(counts)), MOST_CELLS)
        cells = TemporalBinding(**{"cells": size, "connection_max": NO_CLAMP, **given})
        kept = _with_cells(counts, after or [], cells.capacity)
        with progress("training", len(text)) as advance:
            for start in range(0, len(text), 1000):
                for token in text[start : start + 1000]:
                    cells.observe(token if token in kept else RARE)
                advance(1000)
        expected: dict[str, dict[Any, float]] = {
            cue: dict([pair for pair in cells.predict(cue).items() if pair[0] != RARE][:top])
            for cue in after or [*kept][:_SHOWN]
        }
    rare = len(counts) - len(kept)
    if as_json:
        print_json({"ticks": cells.ticks, "tokens": len(counts), "rare": rare, "anticipated": expected})
        return
    rows = (
        [
            repr(cue),
            f"{counts[cue]:,}",
            "  ".join(f"{t!r} {figure(s, 3)}" for t, s in row.items()) or "nothing",
        ]
        for cue, row in expected.items()
    )
    console().print(table(["after", "seen", "anticipates"], rows, len(expected), most=len(expected)))
    shared = f" The {rare:,} rarest were learnt as one; -p cells=N makes more room." * (rare > 0)
    print(f"\nTrained on {cells.ticks:,} tokens, {len(counts):,} of them different.{shared}")


def _with_cells(counts: Counter[str], asked: list[str], capacity: int) -> dict[str, None]:
    """The tokens that get cells of their own: those asked about, then the commonest."""
    room = capacity if len(counts) <= capacity else capacity - 1
    if max(len(set(asked)), 1) > room:
        raise RhoError("limit", f"only {room} tokens can have cells of their own; raise the param cells")
    return dict.fromkeys([*dict.fromkeys([*asked, *(token for token, _ in counts.most_common())])][:room])
