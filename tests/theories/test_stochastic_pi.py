"""The theory has the Stochastic Pi Machine's activities, on the two models of its manual page."""

import re
from pathlib import Path

import pytest

import rhocalc

PAGE = (Path(__file__).parents[2] / "docs/stochastic-pi.md").read_text(encoding="utf-8")
SALT, REPRESSILATOR = re.findall(r"```rho\n(.*?)```", PAGE, re.S)


def activities(stepper):
    """The total propensity of each key that is not instant, by its indices."""
    found = {}
    for redex in stepper.redexes(blocked=False):
        found[redex.label] = found.get(redex.label, 0) + redex.propensity
    return found


def path(model, steps):
    """The stepper at each configuration in which time passes."""
    stepper = model.start(rng=1)
    for _ in range(steps):
        if not stepper.value("count(resume)"):
            yield stepper
        stepper.step()


def test_ionisation_has_rate_times_inputs_times_outputs():
    seen = set()
    for stepper in path(rhocalc.parse(SALT, n=6), 200):
        seen.add(atoms := stepper.value("atoms"))
        expected = {"exchange[100]": 100 * atoms**2, "exchange[10]": 10 * (6 - atoms) ** 2}
        assert activities(stepper) == pytest.approx({key: rate for key, rate in expected.items() if rate})
    assert len(seen) > 4


def test_ionisation_is_the_birth_and_death_chain():
    weights = [1.0]
    for ions in range(6):
        weights.append(weights[-1] * 100 * (6 - ions) ** 2 / (10 * (ions + 1) ** 2))
    chain = rhocalc.parse(SALT, n=6).explore()
    mean = sum((6 - ions) * weight for ions, weight in enumerate(weights)) / sum(weights)
    assert chain.states == 7 and chain.solve("R{atoms}=? [ S ]") == pytest.approx(mean)


def test_the_repressilator_has_the_gene_gates_activities():
    rates = {"make": 2, "bind": 3, "release": 5, "decay": 0.5}
    blocked = set()
    for stepper in path(rhocalc.parse(REPRESSILATOR, **rates), 300):
        proteins = stepper.value("[protein[i] for i in range(3)]")
        on = [stepper.value(f"holds(in(@Channel(bind, genes[{i}])) | _)") for i in range(3)]
        blocked.add(3 - sum(on))
        expected = {
            "delay[2]": 2 * sum(on),
            "exchange[3]": 3 * sum(n for n, is_on in zip(proteins, on, strict=True) if is_on),
            "delay[5]": 5 * (3 - sum(on)),
            "expire[0.5]": 0.5 * sum(proteins),
        }
        assert activities(stepper) == pytest.approx({key: rate for key, rate in expected.items() if rate})
    assert len(blocked) > 2
