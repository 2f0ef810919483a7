"""The overheads of driving a run from Python. Give --quick to check only that it works."""

import argparse
import time
from pathlib import Path

import numpy as np

import rhocalc

MODEL = Path(__file__).with_name("models") / "spiking.rho"
IDLE = "channel a; weight w[i] = 0; default { rate w[0]; } a!!() | for (_ <= a) { Nil }"


def least(call, repeats):
    """Seconds for the quickest of some calls."""
    found = []
    for _ in range(repeats):
        start = time.perf_counter()
        call()
        found.append(time.perf_counter() - start)
    return min(found)


def cycle(repeats):
    """A cycle of set, advance and read in which nothing fires."""
    live = rhocalc.parse(IDLE).start(1, undo=False)
    table, values = live.table("w", range(10)), np.zeros(10)
    return least(lambda: (table.write(values), live.advance(live.time + 1), table.read()), repeats)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true")
    neurons, events, repeats = (10, 1000, 2) if parser.parse_args().quick else (1000, 2_000_000, 10)
    print(f"set, advance and read: {1e6 * cycle(100 * repeats):.0f} µs")

    model = rhocalc.load(MODEL, n=neurons, eta=0.001)
    live = model.start(1, undo=False)
    live.step(events)
    table = live.table("w")
    values = table.read()
    for what, call in (("read", table.read), ("write", lambda: table.write(values)), ("copy", values.copy)):
        print(f"{what} {len(values):,} weights: {1e6 * least(call, repeats):.0f} µs")

    plain = least(lambda: live.step(events), repeats)
    live.record("syn")
    recording = least(lambda: live.step(events), repeats)
    print(f"recording a key adds {recording / plain - 1:.0%} to {events:,} events")


if __name__ == "__main__":
    main()
