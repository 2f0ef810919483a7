"""Kernels that grow arrays, name their items and call Python, as Python and as machine code."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from rhocalc.native.host import hosted, reserve
from rhocalc.native.kernel import Native, kernel
from rhocalc.native.struct import Ints, Record, Struct, struct


@struct
class Squares(Struct):
    table: Ints
    rows: int
    refused: int


class Row(Record):
    root: int
    square: int


@hosted
def square(s: Squares, n: int) -> int:
    if n == s.refused:
        raise ValueError(f"{n} is refused")
    return n * n


@kernel
def append(s: Squares, at: int, n: int) -> int:
    row = Row(s.table, at)
    reserve(s.table, row.end)
    row.root, row.square = n, square(s, n)
    return row.end


def fill(s: Squares) -> int:
    table, end = s.table, 0
    for n in range(s.rows):
        end = append(s, end, n)
    return table[end - 1]


def peek(s: Squares) -> int:
    return s.table[s.rows]


FORMS = [fill, Native(fill, "a test", grows=True)]


@pytest.mark.parametrize("form", FORMS)
def test_an_array_that_was_named_before_it_grew_stays_right(form):
    s = Squares(rows=1000, refused=-1)
    assert form(s) == 999**2
    assert s.table[:2000].tolist() == [item for n in range(1000) for item in (n, n * n)]


@pytest.mark.parametrize("form", FORMS)
def test_an_exception_unwinds_the_kernels(form):
    s = Squares(rows=1000, refused=5)
    with pytest.raises(ValueError, match="5 is refused"):
        form(s)
    assert max(s.table) == 16


def test_checked_code_reports_an_index_out_of_bounds(tmp_path):
    script = "from test_growth import *; Native(peek, 'a test')(Squares(rows=3))"
    env = os.environ | {"RHOCALC_CHECKED": "1", "RHOCALC_CACHE": str(tmp_path)}
    done = subprocess.run(
        [sys.executable, "-c", script], cwd=Path(__file__).parent, env=env, capture_output=True, text=True
    )
    assert "IndexError: peek used index 3 of an array of 0" in done.stderr
