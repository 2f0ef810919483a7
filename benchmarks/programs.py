"""Programs whose terms never recur, beside Maude and KaSim, on one core each.

The yardstick is the rate at which Maude counts down, its best case. Each of our rates leaves out the time to
load the model, and each program's answer is checked. Arguments name the parts to run.
"""

import re
import subprocess
import sys

import peers
from simulation import MODELS, in_a_process, theirs, timed

import rhocalc

# Each with the last value of its observable, and the goal for its rate against the yardstick.
PROGRAMS = {
    "countdown": (1, 2),
    "fibonacci": (832040, 0.5),
    "sieve": (2262, 1),
    "philosophers": (1000, None),
    "merge_sort": (50, None),
    "bank": (1000, None),
    "ledger": (1000, None),
}


def maude_countdown(start=10_000_000):
    """Rewrites per second, by Maude's own clock."""
    command = ["maude", "-no-banner", MODELS / "programs.maude"]
    told = subprocess.run(
        command, input=f"rew in COUNTDOWN : start({start}) .", capture_output=True, text=True
    )
    rewrites, milliseconds = re.search(r"rewrites: (\d+) in \d+ms cpu \((\d+)ms real", told.stdout).groups()
    return 1000 * int(rewrites) / int(milliseconds)


def programs():
    yardstick = max(maude_countdown() for _ in range(3))
    print(f"Maude's countdown: {yardstick / 1e6:.3g} M rewrites/s", flush=True)
    for name, (answer, goal) in PROGRAMS.items():
        model = rhocalc.load(MODELS / f"{name}.rho")
        model.run(steps=1_000_000, rng=0)
        runs = [timed(lambda m=model, seed=seed: m.run(steps=10**9, rng=seed)) for seed in range(3)]
        seconds, data = min(runs, key=lambda run: run[0])
        if (last := data[next(iter(data.data_vars))][0, -1].item()) != answer:
            raise SystemExit(f"{name} gives {last}, not {answer}")
        rate = data.attrs["events"] / seconds
        figures = f"{data.attrs['events']:,} events in {seconds:.2f} s, {rate / 1e6:.3g} M events/s"
        print(
            f"{name}: {figures}, {rate / yardstick:.2f}x Maude" + f" (goal {goal}x)" * bool(goal), flush=True
        )


def filaments():
    model = rhocalc.load(MODELS / "filaments.rho")
    model.run(steps=1_000_000, rng=0)
    rate = max(5e6 / timed(lambda seed=seed: model.run(steps=5_000_000, rng=seed))[0] for seed in range(3))
    rival = theirs(peers.kasim, (MODELS / "filaments.ka").read_text(), model)
    print(f"filaments: {rate / 1e6:.3g} M events/s; KaSim {rival / 1e6:.3g}; {rate / rival:.3g}x (goal 10x)")


def memory():
    _, _, early, _, late = in_a_process(MODELS / "countdown.rho", 10**5, 10**8, n=10**8)
    print(f"countdown: {early:.0f} MB after 1e5 events, {late:.0f} MB after 1e8")
    _, _, small = in_a_process(MODELS / "filaments.rho", 10**5, n=1000)
    _, _, large = in_a_process(MODELS / "filaments.rho", 10**7, n=10**6)
    print(f"filaments: {(large - small) * 2**20 / 2e6:.0f} bytes at the peak for each of 2 million parts")


def main():
    for part in (programs, filaments, memory):
        if part.__name__ in sys.argv or len(sys.argv) == 1:
            part()


if __name__ == "__main__":
    main()
