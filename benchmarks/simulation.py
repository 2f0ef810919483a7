"""Simulation beside rebop, BioNetGen and KaSim, on one core each.

A rate leaves out the time to set a model up. A peer's events are ours over the same span, which is fair once
its time average lies within five deviations of ours. Arguments name the parts to run.
"""

import json
import subprocess
import sys
import time
from pathlib import Path

import networks
import peers

import rhocalc
from rhocalc import limits
from rhocalc.errors import Source
from rhocalc.syntax.parser import parse

MODELS = Path(__file__).parent / "models"
# Seconds for an event, and more for each reaction. They only set how long a peer is run.
ROUGH_COST = {peers.rebop: (5e-8, 4e-9), peers.bionetgen: (3e-7, 1e-8), peers.kasim: (4e-6, 4e-8)}


def timed(work):
    start = time.perf_counter()
    result = work()
    return time.perf_counter() - start, result


def least(work, repeats=3):
    return min(timed(work)[0] for _ in range(repeats))


def ours(model, steps=20_000_000):
    model.run(steps=steps // 4, rng=0)
    runs = [timed(lambda seed=seed: model.run(steps=steps, rng=seed)) for seed in range(3)]
    return max(data.attrs["events"] / seconds for seconds, data in runs)


def theirs(rival, network, model):
    reactions = len(getattr(network, "reactions", ()))
    fixed, each = ROUGH_COST[rival]
    events = int((2 if reactions < 1000 else 10) / (fixed + each * reactions))
    until = float(model.run(steps=events, rng=1).end[0])
    seconds, samples = rival(network)(until)
    data = model.run(until, points=peers.POINTS + 1, runs=min(1000, max(20, 3 * 10**7 // events)), rng=1)
    averages = data[next(iter(data.data_vars))].mean("time")
    if abs(samples.mean() - averages.mean()) > 5 * averages.std(ddof=1):
        raise SystemExit(f"the results disagree: {samples.mean()} against {float(averages.mean())}")
    return float(data.events.mean()) / seconds


def compare(name, model, network, rivals=(peers.rebop, peers.bionetgen, peers.kasim)):
    rate, rates = ours(model), {rival.__name__: theirs(rival, network, model) for rival in rivals}
    others = ", ".join(f"{rival} {value / 1e6:.3g}" for rival, value in rates.items())
    print(f"{name}: {rate / 1e6:.3g} M events/s; {others}; {rate / max(rates.values()):.3g}x", flush=True)


def in_a_process(model, *steps, **params):
    """Seconds to load and build, then for each number of steps the event rate and the peak megabytes."""
    script = """
import json, sys, time, rhocalc
from rhocalc.simulate.run.experiment import experiment
path, steps, params = json.loads(sys.argv[1])
start = time.perf_counter()
simulator = rhocalc.load(path, **params).simulator
found = [time.perf_counter() - start]
for count in steps:
    start = time.perf_counter()
    events = simulator.run(experiment(steps=count, rng=1)).events
    rate = events / (time.perf_counter() - start)
    peak = open("/proc/self/status").read().split("VmHWM:")[1]  # getrusage would give the parent's
    found += [rate, int(peak.split()[0]) / 1024]
print(json.dumps(found))
"""
    call = [sys.executable, "-c", script, json.dumps([str(model), steps, params])]
    return json.loads(subprocess.run(call, capture_output=True, check=True).stdout)


def large():
    compare("1000 neurons", rhocalc.load(MODELS / "spiking.rho"), networks.spiking(networks.circulant(1000)))


def random_graph():
    network = networks.spiking(networks.random_targets(1000))
    compare("random graph", rhocalc.parse(networks.RANDOM_SPIKING), network)


def small():
    compare("oscillator", rhocalc.load(MODELS / "oscillator.rho"), networks.OSCILLATOR)
    for name, network in (("enzyme, 5 reactions", networks.ENZYME), ("cascade, 30", networks.cascade())):
        compare(name, rhocalc.parse(network.rho()), network)
    network = networks.spiking(networks.circulant(11))
    compare("11 neurons", rhocalc.load(MODELS / "spiking.rho", n=11), network)
    compare("bonds", rhocalc.load(MODELS / "bonds.rho"), networks.BONDS_IN_KAPPA, [peers.kasim])
    _, _, early, _, late = in_a_process(MODELS / "bonds.rho", 10**5, 10**7)
    print(f"bonds: {early:.0f} MB after 1e5 events, {late:.0f} MB after 1e7")


def plasticity():
    """With eta = 0 the update still runs, so the static model is the one with no update at all."""
    plastic = networks.RANDOM_SPIKING.replace("w[j, i]; }", "w[j, i]; w[j, i] := min(0.1, w[j, i] + 1e-6); }")
    static, learning = (ours(rhocalc.parse(text)) for text in (networks.RANDOM_SPIKING, plastic))
    print(f"a plastic event costs {static / learning:.2f}x a static one", flush=True)


def variations():
    """What is added to the random graph, beside the graph as it is."""
    fed = "channel energy, sun; key feed = comm(sun) { rate 3000; } sun!!() | for (_ <= sun) { energy!() } |"
    changes = {
        "one supply": {"rate w[j, i];": "rate w[j, i]; cost 1 from energy;", "par (i in": f"{fed} par (i in"},
        "one plastic gain": {
            "rate w[j, i];": "rate gain * w[j, i]; gain := 1.001 - gain / 1000;",
            "default": "weight gain = 0.5; default",
        },
        "one plastic offset": {
            "rate w[j, i];": "rate offset + w[j, i]; offset := 0.001 - offset / 2;",
            "default": "weight offset = 0; default",
        },
        "a capacity on each synapse": {"default": "capacity @[*net, _, _] <= 3; default"},
        "a delay on each spike": {"@[*net, i, k]!()": "after 0.1 + k % 7 / 100 { @[*net, i, k]!() }"},
    }
    plain = ours(rhocalc.parse(networks.RANDOM_SPIKING))
    for name, edits in changes.items():
        text = networks.RANDOM_SPIKING
        for old, new in edits.items():
            text = text.replace(old, new)
        rate = ours(rhocalc.parse(text), steps=200_000 if "offset" in name else 5_000_000)
        print(f"with {name}: {rate / 1e6:.3g} M events/s, {plain / rate:.1f}x the cost", flush=True)


def scale():
    base = None
    for n in (1000, 10_000, 100_000):
        load, _, _, rate, memory = in_a_process(MODELS / "spiking.rho", 10**6, 2 * 10**7, n=n, eta=0.001)
        base = base or rate
        figures = f"loads in {load:.1f} s, {rate / 1e6:.3g} M events/s ({rate / base:.2f}), {memory:.0f} MB"
        print(f"{n} plastic neurons: {figures}", flush=True)


def short_runs(runs=100_000):
    model, simulate = rhocalc.parse(networks.ENZYME.rho()), peers.rebop(networks.ENZYME)
    model.run(1, points=2, runs=100)
    one, two = (least(lambda j=j: model.run(1, points=2, runs=runs, rng=1, jobs=j)) for j in (1, 2))
    rival = timed(lambda: [simulate(1, seed, 1) for seed in range(runs // 10)])[0] * 10
    print(
        f"{runs} short runs: {one:.2f} s, rebop {rival:.1f} s, {rival / one:.3g}x; two cores {one / two:.2f}x"
    )


def interventions():
    source = "channel a; weight k = 1; key out = leak(a) {{ rate k; }} observe n = count(a); {} 10 of a!()"
    for block in ("", "at 0.5 { k := 2; }", "at 0.5 { add 3 of a!(); }", "at 0.5 { remove a; }"):
        model = rhocalc.parse("default { rate 0; } " + source.format(block))
        seconds = least(lambda m=model: m.run(1, points=2, runs=20_000, rng=1, jobs=1))
        print(f"20,000 runs of ten leaking messages, with {block or 'no at'}: {seconds:.2f} s", flush=True)


def averages():
    counts = "observe sent[i in range({})] = count(@[*net, i, _]); default"
    sources = {f"{n} counts": networks.RANDOM_SPIKING.replace("default", counts.format(n)) for n in (1, 1000)}
    sources["the mean of 1000 payloads"] = """
        channel c; default { rate 3; } observe middle = mean(payloads(c));
        for (@v <= c) { c!((v + 1) % 1000) } | par (v in range(1000)) { c!(v) }
    """
    for name, source in sources.items():
        model = rhocalc.parse(source)
        events = model.run(30, rng=1).attrs["events"]
        plain, averaged = (least(lambda a=a, m=model: m.run(30, rng=1, average_from=a)) for a in (None, 0))
        print(f"averaging {name} adds {(averaged - plain) / events * 1e6:.2f} µs to an event", flush=True)


def integrators():
    source = """
        import membrane;
        par (j in range(100)) { Electrode(j, range(100, 200)) | Poisson(j, 1) }
        | par (i in range(100, 200)) { Integrator(i, range(100), [], []) }
    """
    seconds = least(lambda: rhocalc.parse(source, v_threshold=20).run(steps=1000, rng=1))
    print(f"two layers of 100 integrators: {seconds:.2f} s to build and run 1,000 events")


def start_up():
    def whole(*args):
        return least(lambda: subprocess.run([sys.executable, *args], capture_output=True, check=True), 7)

    run, numba = whole("-m", "rhocalc", "run", "plastic_pair", "--until", "10"), whole("-c", "import numba")
    print(f"a whole run: {run:.2f} s, importing numba {numba:.2f} s, {run / numba:.2f}x")
    print(
        f"Fibonacci at n = 15: {whole('-m', 'rhocalc', 'run', MODELS / 'fibonacci.rho', '-p', 'n=15'):.2f} s"
    )


def flat_file():
    for synapses in (1000, 10_000):
        pairs = [(n // 10, (n // 10 + 1 + n % 10) % (synapses // 10)) for n in range(synapses)]
        keys = [
            f"key k{n} = comm(@[*net, {j}, {i}]) {{ rate 0.{n % 9 + 1}; }}" for n, (j, i) in enumerate(pairs)
        ]
        neurons = [
            f"for (_ <= @[*net, {j}, {i}]) {{ @[*net, {i}, {(i + 1) % (synapses // 10)}]!() }}"
            for j, i in pairs
        ]
        text = "\n".join(["channel net; default { rate 0; }", *keys, " |\n".join(neurons)])
        load = least(lambda text=text: rhocalc.parse(text), 2)
        with limits.bulk():  # as when a model is loaded
            lark = least(lambda text=text: parse(Source("flat", text), "file"), 2)
        print(
            f"{synapses} written-out synapses: loads in {load:.2f} s, lark {lark:.2f} s, {load / lark:.2f}x"
        )


def main():
    beside_peers = (small, large, random_graph, short_runs)
    alone = (plasticity, variations, interventions, averages, integrators, start_up, flat_file, scale)
    for part in (*beside_peers, *alone):
        if part.__name__ in sys.argv or len(sys.argv) == 1:
            part()


if __name__ == "__main__":
    main()
