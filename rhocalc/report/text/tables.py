"""Tables and figures for the terminal, and text for CSV and DOT."""

import csv
import math
import os
import re
from collections.abc import Iterable, Sequence
from itertools import chain, islice
from typing import TYPE_CHECKING, Any

from rhocalc.files import replacing

if TYPE_CHECKING:
    from rich.table import Table

EVENT_SUFFIXES = (".csv", ".jsonl", ".ndjson")


def figure(value: Any, digits: int = 6) -> str:
    value = float(value)
    if math.isnan(value):
        return "–"
    return f"{value:,.0f}" if value.is_integer() and abs(value) < 1e15 else f"{value:.{digits}g}"


def table(headers: Sequence[str], rows: Iterable[Sequence[str]], total: int, most: int = 12) -> Table:
    """The first `most` of `total` rows. Cells are text, never markup, and columns of figures align right."""
    from rich import box
    from rich.table import Table
    from rich.text import Text

    shown = list(islice(rows, most))
    built = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for n, header in enumerate(headers):
        numeric = n > 0 and all(row[n][:1] in "0123456789-–" for row in shown)
        built.add_column(Text(header), justify="right" if numeric else "left", overflow="fold")
    for row in shown:
        built.add_row(*map(Text, row))
    if total > len(shown):
        built.add_row(Text(f"and {total - len(shown):,} more", style="dim"))
    return built


def cell(text: str) -> str:
    """Text that a spreadsheet will not run as a formula."""
    return "'" + text if text.startswith(("=", "+", "-", "@", "\t", "\r")) else text


def dot_string(*lines: object) -> str:
    """Text in which Graphviz finds no escapes and no entities."""
    escaped = (re.sub(r"&(?=#?\w+;)", "&amp;", re.sub(r'[\\"]', r"\\\g<0>", str(line))) for line in lines)
    return '"' + "\\n".join(escaped) + '"'


def write_csv(path: str | os.PathLike[str], columns: dict[str, Sequence[Any]]) -> None:
    """Columns of numbers under their names."""
    write_rows(path, chain([list(columns)], zip(*columns.values(), strict=True)))


def write_rows(path: str | os.PathLike[str], rows: Iterable[Sequence[Any]]) -> None:
    """NaN is an empty cell."""
    with replacing(path) as scratch, scratch.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows(
            [cell(x) if type(x) is str else x if x == x else "" for x in row] for row in rows
        )
