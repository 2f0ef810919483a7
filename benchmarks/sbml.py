"""Imported SBML beside its hand-written twin and libRoadRunner's Gillespie solver, on one core each.

    python benchmarks/sbml.py [--quick]

It needs the extra `sbml`. libRoadRunner runs in this Python, or the one that ROADRUNNER_PYTHON names.
A rate leaves out the time to set a model up. libRoadRunner's events are ours over the same span, which is
fair once its time average lies within five deviations of ours. --quick only checks that the three agree.
"""

import json
import os
import subprocess
import sys
import time

import libsbml
import networks

import rhocalc

POINTS = 51
ROADRUNNER = """
import json, sys, time, roadrunner
text, observed, until, points = json.load(sys.stdin)
runner = roadrunner.RoadRunner(text)
runner.setIntegrator("gillespie")
runner.integrator.seed = 1
runner.integrator.variable_step_size = False
runner.integrator.max_output_rows = 10**9
runner.timeCourseSelections = observed
start = time.perf_counter()
samples = runner.simulate(0, until, points)
print(json.dumps([time.perf_counter() - start, float(samples.sum(axis=1).mean())]))
"""


def as_sbml(network):
    """As Level 2 files are written: concentrations in a compartment, and a local parameter in each law."""
    document = libsbml.SBMLDocument(2, 4)
    model = document.createModel()
    compartment = model.createCompartment()
    compartment.setId("cell")
    compartment.setSize(1)
    for name in network.species:
        species = model.createSpecies()
        species.setId(name)
        species.setCompartment("cell")
        species.setInitialAmount(network.initial.get(name, 0))
    for number, (rate, reactants, products) in enumerate(network.reactions):
        reaction = model.createReaction()
        reaction.setId(f"r{number}")
        for create, names in ((reaction.createReactant, reactants), (reaction.createProduct, products)):
            for name in names:
                create().setSpecies(name)
        law = reaction.createKineticLaw()
        law.setFormula(" * ".join(["cell", "k", *reactants]))
        constant = law.createParameter()
        constant.setId("k")
        constant.setValue(rate)
    return libsbml.writeSBMLToString(document)


def events_per_second(model, steps):
    model.run(steps=steps // 4, points=2, rng=0)
    rates = []
    for seed in range(3):
        start = time.perf_counter()
        events = model.run(steps=steps, points=2, rng=seed).attrs["events"]
        rates.append(events / (time.perf_counter() - start))
    return max(rates)


def compare(name, network, steps, peer_steps):
    text = as_sbml(network)
    # The twin observes each species too, as an imported model does.
    observing = "".join(f"\nobserve {species} = count({species});" for species in network.species)
    imported, twin = rhocalc.parse(text), rhocalc.parse(network.rho() + observing)
    until = float(twin.run(steps=peer_steps, rng=1).end[0])
    request = json.dumps([text, network.observed, until, POINTS])
    python = os.environ.get("ROADRUNNER_PYTHON", sys.executable)
    seconds, average = json.loads(
        subprocess.check_output([python, "-c", ROADRUNNER], input=request, text=True)
    )
    for model in (twin, imported):
        data = model.run(until, points=POINTS, runs=20, rng=1, jobs=1)
        averages = sum(data[species] for species in network.observed).mean("time")
        if abs(average - averages.mean()) > 5 * averages.std(ddof=1):
            raise SystemExit(f"{name}: the results disagree: {average} against {float(averages.mean())}")
    if not steps:
        print(f"{name}: the three agree")
        return
    ours, by_hand = events_per_second(imported, steps), events_per_second(twin, steps)
    theirs = float(data.events.mean()) / seconds
    print(
        f"{name}, {len(network.reactions):,} reactions: {ours / 1e6:.3g} M events/s imported; "
        f"by hand {by_hand / 1e6:.3g} ({by_hand / ours:.3g}x ours); "
        f"libRoadRunner {theirs / 1e6:.3g} (ours is {ours / theirs:.3g}x)",
        flush=True,
    )


if __name__ == "__main__":
    quick = "--quick" in sys.argv
    neurons = 20 if quick else 200
    ring = networks.spiking([[(j + hop) % neurons for hop in (1, 2, 3, 5, 8)] for j in range(neurons)])
    compare("oscillator", networks.OSCILLATOR, *((0, 20_000) if quick else (20_000_000, 5_000_000)))
    compare("spiking ring", ring, *((0, 5_000) if quick else (10_000_000, 200_000)))
