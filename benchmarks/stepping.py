"""The stepper's cost against the size of the network. The ratio of `fire` and of `back` should be below 3."""

import statistics
import tempfile
import time
from pathlib import Path

import rhocalc

MODEL = Path(__file__).with_name("models") / "spiking.rho"
SIZES = (10, 100, 1000)
REPEATS = 300
LONG = 1_000_000  # events


def timed(call, *args, **settings):
    start = time.perf_counter()
    call(*args, **settings)
    return time.perf_counter() - start


def costs(neurons):
    """Seconds for each operation, on a plastic network in full activity."""
    model = rhocalc.load(MODEL, n=neurons, eta=0.001)
    stepper = model.start(1)
    stepper.step(LONG)  # long enough for the theory's updates to be compiled
    fire, back = [], []
    for repeat in range(REPEATS):
        fire.append(timed(stepper.fire, 1 + repeat % neurons))
        back.append(timed(stepper.back))
        stepper.step()
    found = {"fire": statistics.median(fire), "back": statistics.median(back)}
    found["redexes, one page"] = timed(lambda: repr(stepper.redexes()))
    model.run(steps=1, rng=1)
    found[f"run --steps {LONG}"] = timed(model.run, steps=LONG, rng=1)
    found[f"step {LONG}"] = timed(stepper.step, LONG)
    found["back, into that run"] = timed(stepper.back)
    found["back, once more"] = timed(stepper.back)
    found[f"until, {LONG} events"] = timed(stepper.until, "pending < 0", LONG)
    with tempfile.TemporaryDirectory() as folder:
        found["save"] = timed(stepper.save, Path(folder) / "state.json")
        found["load"] = timed(stepper.load, Path(folder) / "state.json")
    return found


def main():
    results = [costs(neurons) for neurons in SIZES]
    print(f"{'milliseconds':24}" + "".join(f"{f'{n} neurons':>14}" for n in SIZES) + f"{'ratio':>8}")
    for name in results[0]:
        row = [result[name] for result in results]
        print(f"{name:24}" + "".join(f"{1000 * cost:14.3f}" for cost in row) + f"{row[-1] / row[0]:8.1f}")


if __name__ == "__main__":
    main()
