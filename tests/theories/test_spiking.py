"""Integrate-and-fire and escape-noise neurons, and their plasticity, against closed forms."""

import math

import networkx as nx
import numpy as np
import pytest
from scipy import integrate, special

import rhocalc

TAU = 20


def spike_times(text, until, key="spike", **params):
    return rhocalc.parse(text, **params).run(until, points=2, rng=1, events=[key]).event_time.values


def ends(text, until, **params):
    return rhocalc.parse(text, **params).run(until, points=1, rng=1).squeeze()


def graph(*edges):
    return nx.DiGraph([(j, i, {"weight": w, "delay": d}) for j, i, w, d in edges])


@pytest.mark.parametrize("tau_syn", [0, 5])
@pytest.mark.parametrize(("current", "t_ref"), [(20.5, 2), (25, 0), (80, 2)])
def test_the_f_i_curve(current, t_ref, tau_syn):
    times = spike_times("import lif; Cell(0)", 500, current=current, v_reset=10, t_ref=t_ref, tau_syn=tau_syn)
    first, period = TAU * math.log(current / (current - 20)), TAU * math.log((current - 10) / (current - 20))
    np.testing.assert_allclose(times, np.arange(first, 500, period + t_ref), rtol=1e-8)


def test_a_current_below_the_threshold_never_fires():
    assert len(spike_times("import lif; Cell(0)", 5000, current=19.999)) == 0


def test_a_change_of_current_moves_the_potential_smoothly():
    text = "import lif; observe v = Potential(0); at 10 { set_current(0, -5); } Cell(0)"
    reached = 15 * (1 - math.exp(-10 / TAU))
    assert ends(text, 30, current=15).v == pytest.approx(-5 + (reached + 5) * math.exp(-1))


def response(age, tau_syn):
    """The potential that a spike of weight 1 has left after this long."""
    fast = math.exp(-age / tau_syn) if tau_syn else 0
    return TAU / (TAU - tau_syn) * (math.exp(-age / TAU) - fast)


@pytest.mark.parametrize("tau_syn", [0, 5, 50])
def test_signed_weights_arrive_after_their_own_delays(tau_syn):
    text = "import lif; observe v[i in [1, 2]] = Potential(i); Input(0) | Fire(0) | Cell(1) | Cell(2)"
    end = ends(text, 10, g=graph((0, 1, 3, 1.5), (0, 2, -2, 4)), tau_syn=tau_syn)
    np.testing.assert_allclose(end.v, [3 * response(8.5, tau_syn), -2 * response(6, tau_syn)])


def test_a_synaptic_current_crosses_the_threshold_between_events():
    text = "import lif; Input(0) | Fire(0) | Cell(1)"
    (time,) = spike_times(text, 100, g=graph((0, 1, 33, 1)), tau_syn=5)
    assert 33 * response(time - 1, 5) == pytest.approx(20, rel=1e-7) and time < 10


@pytest.mark.parametrize("tau_syn", [0, 5])
def test_input_during_the_refractory_period_leaves_only_its_current(tau_syn):
    text = "import lif; observe v = Potential(1); at 0 { set_potential(1, 20); } Input(0) | Fire(0) | Cell(1)"
    params = {"g": graph((0, 1, 4, 0.5)), "tau_syn": tau_syn, "v_reset": 10}
    assert ends(text, 1, **params).v == 10
    left = 4 * math.exp(-1.5 / tau_syn) if tau_syn else 0
    assert ends(text, 7, **params).v == pytest.approx(10 * math.exp(-5 / TAU) + left * response(5, tau_syn))


def test_spikes_that_arrive_together_are_summed_before_the_threshold_is_read():
    text = "import lif; Input(0) | Input(1) | Fire(0) | Fire(1) | Cell(2)"
    model = rhocalc.parse(text, g=graph((0, 2, 30, 1), (1, 2, -30, 1)))
    assert model.run(5, runs=50, rng=1, jobs=1).attrs["fired(spike)"] == 0


def test_siegerts_rate():
    mean, jump, arrivals = 20, 0.1, 50  # excitation and inhibition each bring this many spikes a ms
    sigma = jump * math.sqrt(2 * arrivals * TAU)
    area, _ = integrate.quad(lambda u: special.erfcx(-u), (10 - mean) / sigma, (20 - mean) / sigma)
    text = f"import lif; Cell(0) | Noise(0, {arrivals}, {jump}) | Noise(0, {arrivals}, -{jump})"
    intervals = np.diff(spike_times(text, 60_000, current=mean, v_reset=10))
    error = intervals.std() / math.sqrt(len(intervals))
    assert intervals.mean() == pytest.approx(2 + TAU * math.sqrt(math.pi) * area, abs=4 * error)
    assert error < 0.02 * intervals.mean()


def test_escape_noise_has_the_interval_of_its_hazard():
    def hazard(age):
        return 0.1 * math.exp((22 * (1 - math.exp(-age / TAU)) - 20) / 2)

    survival, _ = integrate.quad(lambda age: math.exp(-integrate.quad(hazard, 0, age)[0]), 0, 500)
    intervals = np.diff(spike_times("import escape; Cell(0)", 200_000, current=22))
    error = intervals.std() / math.sqrt(len(intervals))
    assert intervals.mean() == pytest.approx(2 + survival, abs=4 * error) and error < 0.3


def test_without_a_reset_escape_noise_is_a_poisson_process_with_a_dead_time():
    text = "import escape; at 0 { set_potential(0, 20); } Cell(0)"
    intervals = np.diff(spike_times(text, 50_000, current=20, resets=False))
    assert intervals.min() > 2 and intervals.mean() == pytest.approx(
        12, abs=4 * 10 / math.sqrt(len(intervals))
    )


PAIRED = """
observe w[j in [0, 1]] = w[j, 2];
Input(0) | Input(1) | Cell(2) | Fire(0) | Fire(1) | after 4 { Fire(3) } | Input(3)
"""
PAIRING = {"g": graph((0, 2, 1, 1), (1, 2, -1, 1), (3, 2, 1000, 1)), "tau_plus": 10, "w_max": 1000}


@pytest.mark.parametrize("neurons", ["lif", "escape"])
def test_stdp_changes_only_the_excitatory_synapses(neurons):
    end = ends(f"import {neurons}; import stdp; param softness = 20; {PAIRED}", 6, **PAIRING)
    assert end.attrs["fired(spike)"] == 1
    np.testing.assert_allclose(end.w, [1 + 0.1 * math.exp(-5 / 10), -1])


@pytest.mark.parametrize("reward", [2, 0, -3])
def test_a_reward_turns_what_is_left_of_the_eligibility_into_weight(reward):
    text = f"import lif; import reward_stdp; {PAIRED} | after 505 {{ Reward({reward}) }}"
    np.testing.assert_allclose(ends(text, 500, **PAIRING).w, [1, -1])
    change = reward * 0.1 * math.exp(-5 / 10) * math.exp(-500 / 1000)
    np.testing.assert_allclose(ends(text, 600, **PAIRING).w, [1 + change, -1])


@pytest.mark.parametrize("rule", ["stdp", "reward_stdp"])
@pytest.mark.parametrize("neurons", ["lif", "escape"])
def test_neurons_and_plasticity_combine_without_warnings(neurons, rule):
    report = rhocalc.parse(f"import {neurons}; import {rule}; Network()").check()
    assert (report.admissible, report.warnings) == (True, ())
