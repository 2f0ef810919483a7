"""How the cost of checking keys grows with their number, and how long `rhocalc check` takes to start."""

import gc
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import rhocalc
from rhocalc.theory.admissibility import decide

REPEATS = 5
SMALL = """
channel net;
weight w[j, i] = 1;
key syn[j, i] = comm(@[*net, j, i]) { rate w[j, i]; w[j, i] := min(2, w[j, i] + 0.5); }
default { rate 0; }
par (i in range(2)) { for (_ <= @[*net, 1 - i, i]) { @[*net, i, 1 - i]!() } } | @[*net, 0, 1]!()
"""


def per_synapse(keys: int) -> str:
    lines = [f"key k{n} = comm(@[*net, {n // 100}, {n % 100}]) {{ rate {n + 1}; }}" for n in range(keys)]
    return "\n".join(["channel net;", *lines, "default { rate 0; }"])


def timed(work: Callable[[], Any]) -> tuple[float, Any]:
    gc.collect()
    start = time.perf_counter()
    result = work()
    return time.perf_counter() - start, result


def phases(keys: int) -> list[float]:
    """The best times to read the keys, to decide them, and to do all that `check` does."""
    text, rounds = per_synapse(keys), []
    for _ in range(REPEATS):
        # A verdict is remembered, so each is timed on a model of its own.
        reading, model = timed(partial(rhocalc.parse, text))
        deciding, verdict = timed(partial(decide, model.program.theory))
        checking, report = timed(rhocalc.parse(text).check)
        if not (verdict.admissible and report.admissible):
            raise SystemExit("the keys were not proved admissible")
        rounds.append((reading, deciding, checking))
    return [min(times) for times in zip(*rounds, strict=True)]


def process(*arguments: str) -> float:
    run = partial(subprocess.run, [sys.executable, *arguments], check=True, capture_output=True)
    return min(timed(run)[0] for _ in range(REPEATS))


def main() -> None:
    few, many = phases(1000), phases(10_000)
    for name, small, large in zip(("parse", "decide", "whole check"), few, many, strict=True):
        print(f"{name:12} 1,000 keys {small:.3f} s, 10,000 keys {large:.3f} s: {large / small:.1f}x")
    print("target: at most 12x")
    print(
        f"at 10,000 keys, decide / parse = {many[1] / many[0]:.2f}, check / parse = {many[2] / many[0]:.2f}"
    )
    print("target: at most 1")
    with tempfile.TemporaryDirectory() as folder:
        (file := Path(folder, "small.rho")).write_text(SMALL)
        check, numba = process("-m", "rhocalc", "check", str(file)), process("-c", "import numba")
    print(f"rhocalc check {check:.3f} s / import numba {numba:.3f} s = {check / numba:.2f}")
    print("target: below 1")


if __name__ == "__main__":
    main()
