import json
import re
from pathlib import Path
from xml.etree import ElementTree

import networkx as nx
import numpy as np
import pytest
from matplotlib.figure import Figure

import rhocalc
from rhocalc import overview, plot
from rhocalc.api.dataset import dataset
from rhocalc.report.plots import network_drawing
from rhocalc.report.plots.canvas import save
from rhocalc.simulate.ensemble.simulator import Simulator
from rhocalc.simulate.recording import first_run as recording
from rhocalc.simulate.run.experiment import experiment
from rhocalc.simulate.wiring import nodes_of, wiring

SPIKING = Path(__file__).parents[2] / "benchmarks/models/spiking.rho"
CASES = Path(__file__).parents[1] / "cases"


def recorded(model, until, runs=1, **options):
    return model.run(until, runs=runs, rng=1, events=True, weights=True, **options)


@pytest.fixture(scope="module")
def pair():
    return recorded(rhocalc.load("plastic_pair", eta=0.125, w_max=9), 4, runs=20)


@pytest.fixture
def ax():
    return Figure().subplots()


def edges(text, fact):
    graph = wiring(rhocalc.parse(text).program)
    return {(a, b): facts.get(fact) for a, b, facts in graph.edges(data=True)}


def test_a_raster_has_a_mark_for_each_spike_of_the_first_run(pair, ax):
    assert plot(pair, "raster", ax) is ax
    first = pair.isel(event=pair.event_run.values == 0)
    assert first.sizes["event"] == pair.events[0] > 0
    np.testing.assert_array_equal(ax.lines[0].get_xdata(), first.event_time)
    np.testing.assert_array_equal(ax.lines[0].get_ydata(), first.event_neuron.astype(int))


@pytest.mark.parametrize("keep", [True, False])
def test_a_band_is_one_deviation_about_the_mean(pair, ax, keep):
    plot(recorded(rhocalc.load("plastic_pair", eta=0.125, w_max=9), 4, runs=20, keep=keep), ax=ax)
    mean, sd = pair.w01.mean("run"), pair.w01.std("run", ddof=1)
    np.testing.assert_allclose(ax.lines[0].get_ydata(), mean)
    assert ax.collections[0].get_paths()[0].vertices[:, 1].max() == pytest.approx((mean + sd).max())


def test_weights_are_those_that_the_run_observed(pair, ax):
    np.testing.assert_array_equal(plot(pair, "weights", ax).lines[0].get_ydata(), pair.w01[0])
    matrix = plot(pair, "matrix", Figure().subplots()).images[0].get_array()
    assert matrix[0, 1] == pair.w01[0, -1] != matrix[1, 0] and matrix.mask.diagonal().all()


def test_a_thinned_raster_still_shows_the_true_rate(monkeypatch, ax):
    monkeypatch.setattr(recording, "SPIKES", 20_000)
    simulator = Simulator.of(rhocalc.load("plastic_pair", eta=0).program)
    record = recording.Recording(simulator, spikes=True, weights=False)
    simulator.run(experiment(200_000, rng=1), first=record)
    data = dataset(simulator.run(experiment(200_000, rng=1), keep=True)).assign_coords(record.coords())
    assert data.sizes["event"] < 40_000
    # Two spikes pass at rate 1 each, so each neuron fires at rate 1.
    np.testing.assert_allclose(plot(data, "raster", ax).collections[0].get_array().mean(1), 1, rtol=0.05)


def test_control_characters_leave_an_svg_well_formed(tmp_path):
    text = (
        'param name; param r = 1; observe x[i in [name, "b"]] = r; for (_ <= @name) { @name!() } | @name!()'
    )
    model = rhocalc.parse(text, name="bell\x07\uffff")
    figures = [
        overview(recorded(model, 1), figure=Figure()),
        overview(model.sweep({"name": ["\x01", "\x1b"]}, 1, jobs=1), figure=Figure()),
        model.draw(Figure().subplots()).figure,
    ]
    for figure in figures:
        save(figure, tmp_path / "picture.svg")
        assert ElementTree.parse(tmp_path / "picture.svg").getroot().tag.endswith("svg")


def test_a_sweep_is_drawn_against_its_param(ax):
    data = rhocalc.load("plastic_pair").sweep({"eta": [0.2, 0, 0.1]}, 2, runs=5, rng=1)
    x, y = plot(data, "sweep", ax).lines[0].get_data()
    assert x.tolist() == [0, 0.1, 0.2]
    np.testing.assert_allclose(y, data.w01.isel(time=-1).mean("run").sel(eta=x))


def test_a_plot_says_what_it_needs(pair, ax):
    with pytest.raises(ValueError, match="events=True"):
        plot(pair.drop_dims("event"), "raster", ax)
    with pytest.raises(ValueError, match="did you mean w01"):
        plot(pair, ax=ax, names="w1")


@pytest.mark.parametrize(
    "case", ["core/leak", "core/fresh_names", "core/indexed_observable", "learning/refractory"]
)
def test_every_picture_can_be_made_of_any_model(case, tmp_path):
    model = rhocalc.load(CASES / f"{case}.rho")
    figure = overview(recorded(model, 1), ["raster", "observables", "weights", "matrix"], Figure())
    network_drawing.draw(model.program, figure.add_subplot())
    save(figure, tmp_path / "all.png")
    assert sum(bool(ax.get_title("left")) for ax in figure.axes) >= 5


def test_the_wiring_of_a_network_is_its_graph():
    graph = wiring(rhocalc.load(SPIKING, n=30, offsets=[1, 7]).program)
    assert nodes_of(graph, "neuron") == [str(i) for i in range(30)]
    found = {(int(j), int(i)): facts["weight"] for j, i, facts in graph.edges(data=True) if "weight" in facts}
    synapses = [(j, (j + d) % 30) for j in range(30) for d in (1, 7)]
    assert found == pytest.approx({(j, i): 0.05 + 0.005 * ((j + 3 * i) % 11) for j, i in synapses})


def test_a_wide_threshold_has_each_synapses_own_weight():
    graph = wiring(rhocalc.load(CASES / "learning/wide_threshold.rho").program)
    found = [graph[f"@[*net, {j}, 0]"]["0"][0]["weight"] for j in range(100)]
    assert found == pytest.approx([(j + 1) / 100 for j in range(100)])


def test_rates_take_in_geometry_and_computed_channels_are_followed():
    text = (
        "channel a, b; default { rate 2; } geometry b = 3; for (x <= a) { x!() } | for (_ <= b) { } | a!(*b)"
    )
    assert edges(text, "rate") == {("a", "b"): 6, ("a'", "a"): 2}


def test_layers_and_grids_keep_their_neurons_apart():
    layers = (
        "channel u, v; par (i in range(2)) { for (_ <= @[*u, i]) { @[*v, i]!() } | for (_ <= @[*v, i]) {} }"
    )
    assert {("u 0", "v 0"), ("u 1", "v 1")} < set(edges(layers, "rate"))
    grid = "channel c; par (x in range(2), y in range(2)) { for (_ <= @[*c, x, y]) {} }"
    assert {b for _, b in edges(grid, "rate")} == {"c 0,0", "c 0,1", "c 1,0", "c 1,1"}


def test_stronger_synapses_are_wider(ax):
    network_drawing.draw(rhocalc.load(SPIKING, n=4, offsets=[1]).program, ax)
    widths = [arrow.get_linewidth() for arrow in ax.patches]
    assert widths[:4] == [0.6] * 4  # the drives, which have no weight
    weights = sorted(0.05 + 0.005 * ((j + 3 * ((j + 1) % 4)) % 11) for j in range(4))
    np.testing.assert_allclose(
        (np.array(widths[4:]) - 0.6) / (widths[-1] - 0.6), np.array(weights) / weights[-1]
    )


def test_a_models_text_stays_text(tmp_path):
    name = r'$\frac{$ "]; <b>&'
    graph = wiring(rhocalc.parse(f"for (_ <= @{json.dumps(name)}) {{ @{json.dumps(name)}!() }}").program)
    for suffix in ("svg", "graphml", "dot"):
        network_drawing.write(graph, tmp_path / f"net.{suffix}")
    assert list(nx.read_graphml(tmp_path / "net.graphml").edges()) == [(name, name)]
    unquoted = re.sub(r'"(\\.|[^"\\])*"', "S", (tmp_path / "net.dot").read_text())
    assert re.fullmatch(r"digraph {\n  S \[[\w=, ]*\];\n  S -> S \[[\w=, ]*\];\n}\n", unquoted)
