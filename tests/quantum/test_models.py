"""`model.quantum()` against closed forms."""

import numpy as np
import pytest
from matplotlib.figure import Figure

import rhocalc
from rhocalc.errors import RhoError
from rhocalc.quantum import construction, support

HOP = "channel a, b; param h = 1; equation hop = a!() <=> b!() { amplitude h; } observe B = count(b);"
ROUTES = """channel net; key syn[j] = comm(@[*net, j]) { amplitude 1; } default { rate 0; }
observe drained = count(@[*net, _]) == 0;
par (j in range(2)) { for (_ <= @[*net, j]) { Nil } | @[*net, j]!() }"""


def quantum(text, jumps="effect", **params):
    return rhocalc.parse(text, **params).quantum(jumps)


def test_a_hop_turns_with_the_sign_of_its_amplitude():
    for h in (1, -1):
        assert quantum(HOP + "a!()", h=h).density(0.4)[0, 1] == pytest.approx(0.5j * np.sin(0.8 * h))
    data = quantum(HOP + "a!()").evolve(2, points=9)
    assert data.B.values == pytest.approx(np.sin(data.time.values) ** 2, abs=1e-7)
    assert data.coherence.values == pytest.approx(abs(np.sin(2 * data.time.values)), abs=1e-7)
    assert data.purity.values == pytest.approx(1)


@pytest.mark.parametrize(
    ("rest", "expected"),
    [
        ("2 of a!()", [[0, 1, 0], [1, 0, 1], [0, 1, 0]]),
        ("capacity b <= 1 drop; 2 of a!()", [[0, 1], [1, 0]]),
        ("equation back = b!() <=> a!() { amplitude 0.5; } a!()", [[0, 1.5], [1.5, 0]]),
        ("equation same = a!() <=> a!() { amplitude 3; } a!()", [[3, 1], [1, 0]]),
        ("Nil", [[0]]),
    ],
)
def test_each_equation_gives_a_related_pair_its_amplitude_once(rest, expected):
    assert quantum(HOP + rest).operators.hamiltonian.toarray().tolist() == expected


@pytest.mark.parametrize(
    ("amplitude", "expected"),
    [
        ("-2", [-2 * 2**0.5, -2]),
        ("1i * [1, -1][count(a) - 1]", [-1j * 2**0.5, 1j]),  # undefined once there is no redex
        ("w == 0.2 ? 1i : -1i", [-1j * 2**0.5, 1j]),
        ("prod([w + 1i for n in range(2)])", [(0.3 + 1j) ** 2 * 2**0.5, (0.2 + 1j) ** 2]),
    ],
)
def test_a_phase_is_read_in_the_configuration_that_fires(amplitude, expected):
    model = quantum(
        f"""channel a; weight w = 0.3; default {{ amplitude {amplitude}; w := w - 0.1; }}
        for (_ <= a) {{ Nil }} | 2 of a!()"""
    )
    assert model.operators.amplitude == pytest.approx(expected)


def test_rates_are_summed_under_the_root():
    model = quantum("channel a; for (_ <= a) { Nil } | for (@x <= a) { Nil } | a!(1)")
    assert model.operators.amplitude == pytest.approx([2**0.5])


def test_a_body_that_reads_a_weight_has_an_effect_for_each_product():
    model = quantum(
        """channel a, b, c; weight w = 0; key set = comm(c) { rate 1; w := 1; } default { rate 1; }
        for (_ <= a) { b!(w) } | a!() | for (_ <= c) { Nil } | c!()"""
    )
    assert sorted(model.operator_names()) == ["default", "default", "set"]


def test_one_operator_per_key_reports_its_deviation():
    literal, times = quantum(ROUTES, "key"), np.linspace(0, 3, 7)
    gap = 1 - (1 + 2 * times) * np.exp(-2 * times) - (1 - np.exp(-times)) ** 2
    assert literal.evolve(3, points=7).attrs["deviation"] == pytest.approx(gap.max())
    assert not literal.classical
    assert quantum(ROUTES).deviation(3) == 0
    assert "the model is classical" in quantum(ROUTES).notes[0]
    assert quantum(HOP + "a!()").notes == []


def test_a_projector_is_that_of_its_formula():
    model = rhocalc.load("tunnelling").quantum()
    available = model.projector("comm(@[*net, _]) | _")
    assert available.diagonal().tolist() == ["spine" not in term for term in model.basis().term]
    assert (available @ model.density(2)).trace() == pytest.approx(float(model.evolve(2).available[-1]))


def test_the_shipped_ring_first_spikes_as_a_damped_oscillator_and_its_shadow_exponentially():
    model = rhocalc.load("tunnelling").quantum()
    silence = model.silence(4, points=17)
    t, omega = silence.index.values, np.sqrt(4 - 1 / 16)
    held, stored = np.cos(omega * t) - np.sin(omega * t) / (4 * omega), 2 * np.sin(omega * t) / omega
    expected = np.exp(-t / 2) * (held**2 + stored**2)
    assert silence.values == pytest.approx(expected, abs=1e-7)
    assert model.shadow().silence(4, points=17).values == pytest.approx(np.exp(-t), abs=1e-7)
    assert model.trajectories(4, points=17, runs=4000, rng=1).silence.values == pytest.approx(
        expected, abs=0.03
    )
    assert model.long_time().mean == pytest.approx({"available": 0.5, "learned": 2})


def test_a_first_spike_may_be_that_of_one_neuron():
    shadow = rhocalc.load("tunnelling").quantum().shadow()
    assert shadow.silence(2, spike="fire[1]").iloc[-1] == pytest.approx(3 * np.exp(-2))
    runs = shadow.trajectories(2, runs=3000, rng=2, spike="fire[1]")
    assert set(runs.first_key.values) == {"fire[1]", ""}
    assert np.isinf(runs.first_spike).mean() == pytest.approx(3 * np.exp(-2), abs=0.035)
    assert runs.identical(shadow.trajectories(2, runs=3000, rng=2, spike="fire[1]", jobs=1))


def test_an_observable_has_no_figure_where_it_may_be_undefined():
    model = quantum(
        """channel a; key k = leak(a) { rate 1; } default { rate 0; }
        observe m = mean(payloads(a)); observe n = fired(k); observe purity = count(a); a!(5)"""
    )
    data = model.evolve(1, points=2)
    np.testing.assert_allclose([data.m, data.n, data.purity], [[5, np.nan], [np.nan] * 2, [1, np.exp(-1)]])
    assert "no figures for n" in model.notes[-1]


def test_qutip_takes_the_operators():
    import qutip

    model = rhocalc.load("tunnelling").quantum()
    h, jumps = model.to_qutip()
    options = {"atol": 1e-11, "rtol": 1e-9}
    theirs = qutip.mesolve(h, qutip.basis(model.dimension, 0), [0, 2], jumps, options=options).states[-1]
    assert abs(theirs.full() - model.density(2)).max() < 1e-6


def test_a_density_matrix_that_is_too_large_is_left_to_trajectories(monkeypatch):
    monkeypatch.setattr(support, "MAX_ENTRIES", 3)
    model = quantum(ROUTES, "key")
    with pytest.raises(RhoError, match=r"dimension 4.*--runs"):
        model.evolve(1)
    assert np.isnan(model.trajectories(1, runs=10).attrs["deviation"])


def test_a_basis_that_is_too_large_is_refused(monkeypatch):
    with pytest.raises(RhoError, match=r"basis has more than 50 .*trajectories need"):
        rhocalc.parse("channel a; equation e = Nil <=> a!() { amplitude 1; }").quantum(max_states=50)
    monkeypatch.setattr(construction, "MAX_STEPS", 3)
    with pytest.raises(RhoError, match="at dimension 4"):
        quantum(ROUTES)


def test_plots_go_on_the_given_axes():
    model, axes = quantum(HOP + "a!() | for (_ <- a) { Nil }"), Figure().subplots(4)
    for kind, ax in zip(("observables", "populations", "coherence", "silence"), axes, strict=True):
        assert model.plot(2, kind, ax, points=5) is ax
    own, shadow = (line.get_ydata() for line in axes[0].lines)
    assert own == pytest.approx(model.evolve(2, points=5).B.values)
    assert shadow == pytest.approx(0)
    assert axes[3].lines[1].get_ydata() == pytest.approx(np.exp(-np.linspace(0, 2, 5)))
