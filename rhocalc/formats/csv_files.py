"""Writes tables as CSV."""

import csv
from collections.abc import Iterable, Mapping, Sequence
from itertools import chain
from typing import Any

from rhocalc.files import FilePath, replacing


def cell(text: str) -> str:
    """Text that a spreadsheet will not run as a formula."""
    return "'" + text if text.startswith(("=", "+", "-", "@", "\t", "\r")) else text


def write_csv(path: FilePath, columns: Mapping[str, Sequence[Any]]) -> None:
    """Write columns of numbers under their names."""
    write_rows(path, chain([list(columns)], zip(*columns.values(), strict=True)))


def write_rows(path: FilePath, rows: Iterable[Sequence[Any]]) -> None:
    """Write rows, with an empty cell for NaN."""
    with replacing(path) as scratch, scratch.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows(
            [cell(x) if type(x) is str else x if x == x else "" for x in row] for row in rows
        )
