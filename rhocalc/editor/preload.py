"""Imported before workers are forked, so that each starts with the grammar and z3 loaded."""

from itertools import islice
from pathlib import Path

from rhocalc.editor.analysis import Job, stages
from rhocalc.errors import Source

_MODEL = """
key low[i, j] = comm(@[i, j]) where i < j { rate 1; }
key high[i, j] = comm(@[i, j]) where j + 1 < i { rate 1; }
default { rate 0; }
for (_ <- @[0, 1]) { Nil }
"""

# The later stages would load machine code, and may have to compile it first.
list(islice(stages(Job(Source("preload", _MODEL), Path(), {})), 3))
