"""Each shipped theory against a closed form or a transcription."""

import math
from itertools import combinations, pairwise

import networkx as nx
import numpy as np
import pytest

import rhocalc
from rhocalc.syntax.imports import shipped

PARTS = ["hebbian", "stdp", "neurons", "energy", "refractory", "membrane", "dendrites", "growth"]


def ends(text, until, runs=1, **params):
    return rhocalc.parse(text, **params).run(until, points=2, runs=runs, rng=1).isel(time=-1)


def agrees(samples, expected, wrong):
    """Within four standard errors of the right law, and outside them of a plausible wrong one."""
    margin = 4 * float(samples.std()) / math.sqrt(samples.size)
    return abs(float(samples.mean()) - expected) < margin < abs(float(samples.mean()) - wrong)


@pytest.mark.parametrize("name", shipped())
def test_a_theory_is_proved_admissible_without_warnings_and_its_example_runs(name):
    model = rhocalc.load(name)
    report = model.check()
    assert (report.admissible, report.warnings) == (True, ())
    if model.program.theory.equations:
        assert model.quantum().trajectories(10, runs=5, rng=1).attrs["events"] > 0
    else:
        assert model.run(steps=200, rng=1).attrs["events"] > 0


@pytest.mark.parametrize("names", [*combinations(PARTS, 2), PARTS], ids="+".join)
def test_theories_compose(names):
    imports = "".join(f"import {name};" for name in names)
    ring = "par (i in range(3)) { Neuron(i, 1, pre(g, i), post(g, i)) } | @[*net, 0, 1]!()"
    report = rhocalc.parse(f"{imports} param g = random_graph(3, 2, 0); {ring}").check()
    assert (report.admissible, report.warnings) == (True, ())
    assert report.propensity == pytest.approx(math.exp(-0.5 * ("dendrites" in names)) + ("neurons" in names))


@pytest.mark.parametrize("θ", [1, 2, 12])
@pytest.mark.parametrize(("volleys", "expected"), [(3, 1.75), (9, 2.5)])
def test_hebbian_adds_eta_to_each_synapse_used_up_to_the_ceiling(θ, volleys, expected):
    end = ends(
        f"""import hebbian; observe w[j in range(30)] = w[j, 99];
        for (_ <= any {θ} of [@[*net, j, 99] for j in range(30)]) {{ Nil }}
        | par (j in range({θ})) {{ {volleys} of @[*net, j, 99]!("spk") }}""",
        1000,
        eta=0.25,
        w_max=2.5,
    )
    assert end.w.values.tolist() == [[expected] * θ + [1] * (30 - θ)]


@pytest.mark.parametrize("sources", [2, 30])
def test_two_negative_weights_do_not_multiply_to_a_rate(sources):
    text = f"""import synapses; Neuron(99, 2, range({sources}), [])
    | par (j in range({sources})) {{ @[*net, j, 99]!() }}"""
    assert rhocalc.parse(text, w_start=2).check().propensity == 4 * math.comb(sources, 2)
    assert rhocalc.parse(text, w_start=-2).check().propensity == 0


def test_stdp_sums_its_window_over_all_pairs():
    times = {0: [1.0, 2.5, 2.75, 7.0], 1: [0.5, 3.0, 3.25, 6.0], 2: [2.0, 8.0]}
    rule = {"a_plus": 0.11, "a_minus": 0.07, "tau_plus": 1.5, "tau_minus": 0.8, "a_pre": 0.01}
    graph = nx.DiGraph([(0, 1), (1, 0), (0, 2)])
    end = ends(
        """import stdp; param times; observe w[j in range(3), i in range(3)] = w[j, i];
        par (i in range(3)) { Electrode(i, []) | par (t in times[i]) { after t { Stimulus(i) } } }""",
        10,
        g=graph,
        times=[*times.values()],
        urgency=1e12,
        **rule,
    )
    expected = np.ones((3, 3))
    for j, i in graph.edges:
        lags = np.subtract.outer(times[i], times[j])
        window = np.where(lags > 0, 0.11 * np.exp(-lags / 1.5), -0.07 * np.exp(lags / 0.8))
        expected[j, i] += window.sum() - 0.01 * len(times[j])
    np.testing.assert_allclose(end.w[0], expected, atol=1e-9)


def test_stdp_stays_within_its_bounds():
    text = shipped()["stdp"].read_text(encoding="utf-8") + "observe up = w[0, 1]; observe down = w[1, 0];"
    end = ends(text, 100, a_plus=1, a_minus=1, w_min=0.25)
    assert (end.up.item(), end.down.item()) == (2, pytest.approx(0.25))


def test_hebbian_and_stdp_both_learn_from_one_firing():
    end = ends(
        """import hebbian; import stdp; observe w01 = w[0, 1];
        Electrode(0, [1]) | Stimulus(0) | Neuron(1, 1, [0], [])""",
        100,
        runs=4000,
    )
    assert agrees(end.w01, 1 + 0.1 + 0.1 / 2, wrong=1.1)  # the mean of exp(-wait) is a half


def test_neurons_take_their_wiring_threshold_and_weights_from_the_graph():
    graph = nx.DiGraph([(j, "out", {"weight": w}) for j, w in {"a": 2, "b": 3, "c": 5}.items()])
    text = 'import neurons; Network() | par (j in pre(g, "out")) { @[*net, j, "out"]!() }'
    report = rhocalc.parse(text, g=graph, weighted=True, theta=2, drive=0.25, leak_rate=7).check()
    assert report.propensity == (2 * 3 + 2 * 5 + 3 * 5) + 4 * 0.25 + 3 * 7


def test_a_driven_synapse_fills_as_a_queue_with_room():
    text = "import neurons; observe m = count(@[*net, 0, 1]); Network()"
    end = ends(text, 20, runs=3000, g=nx.DiGraph([(0, 1)]), theta=1, drive=4, room=2)
    assert agrees(end.m, (2 + 2 * 2) / (1 + 2 + 2), wrong=2)  # Poisson(4 / 2), cut off at 2


@pytest.mark.parametrize(("cost", "spikes"), [(1, 7), (2, 3)])
def test_energy_buys_a_whole_number_of_spikes_whatever_the_weight(cost, spikes):
    text = "import energy; observe spikes = fired(fire); Neuron(0, 1, [0], [0]) | @[*net, 0, 0]!()"
    end = ends(text, 100, reserve=7, spike_cost=cost, refuel_rate=0, w_start=1000)
    assert end.spikes.item() == spikes


def test_a_refuelled_neuron_fires_as_a_finite_queue_is_served():
    text = "import energy; observe a = propensity(fire); Neuron(0, 1, [0], [0]) | @[*net, 0, 0]!()"
    end = ends(text, 40, runs=4000, reserve=2, refuel_rate=0.5)
    assert agrees(end.a, 1 - 1 / (1 + 0.5 + 0.25), wrong=0.5)


def test_a_refractory_neuron_fires_once_in_each_period_by_any_cause():
    text = """import refractory; observe spikes = fired(fire) + fired(evoke);
    Neuron(1, 1, [0], []) | @[*net, 0, 1]!!() | Electrode(1, []) | Poisson(1, 1e6)"""
    assert ends(text, 10, refractory_period=3, w_start=1e6).spikes.item() == 4


def test_a_refractory_period_adds_to_the_mean_interval():
    text = "import refractory; observe spikes = fired(fire); Neuron(1, 1, [0], []) | @[*net, 0, 1]!!()"
    assert agrees(ends(text, 3000, runs=20).spikes, 3000 / (2 + 1), wrong=3000 / 2)


def test_an_integrator_fires_once_for_each_threshold_of_charge():
    text = """import membrane; observe spikes = fired(evoke); observe v = sum(payloads(@[*soma, 2]));
    Integrator(2, [0], [1], []) | 3 of @[*net, 1, 2]!() | after 100 { 14 of @[*net, 0, 2]!() }
    | after 200 { @[*net, 1, 2]!() }"""
    end = ends(text, 300, v_threshold=4, relaxation=0)
    assert (end.spikes.item(), end.v.item()) == (3, 1)  # inhibition at rest is lost


def test_a_potential_relaxes_exponentially():
    text = """import membrane; observe v = sum(payloads(@[*soma, 1]));
    Integrator(1, [0], [], []) | 8 of @[*net, 0, 1]!()"""
    end = ends(text, 2, runs=2000, v_threshold=10, relaxation=0.5, w_start=1e6)
    assert agrees(end.v, 8 / math.e, wrong=8 - 0.5 * 2)


def test_dendrites_attenuate_each_bind_by_its_distance():
    text = "import dendrites; Neuron(5, 2, [2, 6], []) | @[*net, 2, 5]!() | @[*net, 6, 5]!()"
    measured = nx.DiGraph([(2, 5, {"distance": 0.5}), (6, 5, {"distance": 1})])
    assert rhocalc.parse(text).check().propensity == pytest.approx(math.exp(-(3 + 1) / 2))
    assert rhocalc.parse(text, distances=measured).check().propensity == pytest.approx(math.exp(-1.5 / 2))


def test_growth_is_a_poisson_process():
    text = shipped()["growth"].read_text(encoding="utf-8") + "observe cells = count(@[*targets, _]);"
    assert agrees(ends(text, 4, runs=150, most_neurons=100).cells, 1 + 0.5 * 4, wrong=0.5 * 4)


def test_grown_synapses_carry_spikes_and_learn():
    end = ends(
        """import growth; import hebbian; observe w[k in range(1, 4)] = w[k - 1, k];
        par (k in range(4)) { after 100 * k { Cell(k) | if (k > 0) { Connect(k - 1, k) } } }
        | par (k in range(1, 4)) { after 100 * k + 50 { @[*axon, 0]!() } }""",
        500,
    )
    assert end.w.values.tolist() == [[1.3, 1.2, 1.1]]


@pytest.mark.parametrize("order", [[3, 1, 4, 0, 5, 7, 2, 6], [2, 0, 4, 1, 3]])
def test_a_cue_replays_a_taught_sequence_and_no_other(order):
    """The order is read from when each neuron fires, not from the theory's own score."""
    n = len(order)
    model = "import sequence; observe count[i in range(n)] = fired(fire[i, _]) + fired(evoke[i, _]);"

    def replays(**params):
        rounds, period = 60, 10 * n
        data = rhocalc.parse(model + "Network() | School()", order=order, **params).run(
            (rounds + 0.5) * period - 1, points=(2 * rounds + 1) * period - 1, runs=20, rng=1
        )
        quiz = data["count"].sel(time=slice(rounds * period - 0.25, None))
        since = (quiz - quiz.isel(time=0)).values
        first = np.where(since[:, -1] == 1, since.argmax(axis=1), np.nan)[:, order]
        return np.mean([all(a < b for a, b in pairwise(row)) for row in first]), data.recalled[:, -1].mean()

    share, score = replays()
    assert share >= 0.7 and score > 0.8 * n
    for share, score in (replays(plastic=False), replays(taught=[order[0], *order[:0:-1]])):
        assert share == 0 and score < 2
