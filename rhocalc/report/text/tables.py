"""Tables and numbers for the terminal."""

import math
from collections.abc import Iterable, Sequence
from itertools import islice
from typing import Any

lazy from rich import box
lazy from rich.table import Table
lazy from rich.text import Text


def figure(value: Any, digits: int = 6) -> str:
    """A number as text. A whole number is written in full, and NaN as a dash."""
    value = float(value)
    if math.isnan(value):
        return "–"
    return f"{value:,.0f}" if value.is_integer() and abs(value) < 1e15 else f"{value:.{digits}g}"


def table(headers: Sequence[str], rows: Iterable[Sequence[str]], total: int, most: int = 12) -> Table:
    """The first `most` of `total` rows. Cells are text, never markup, and columns of numbers align right."""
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
