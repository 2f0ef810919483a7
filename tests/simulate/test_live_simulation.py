"""Driving a run from Python with arrays."""

import math

import numpy as np
import pytest
from scipy import sparse, stats
from simulate.stepped_models import MODELS, PAIR, fingerprint, model

import rhocalc
from rhocalc import RhoError
from rhocalc.simulate.recording.events import event_table
from rhocalc.simulate.run.batch import Hooks
from rhocalc.simulate.run.experiment import experiment
from rhocalc.simulate.stepper.stepper import Stepper

GRID = """
channel net; weight w[j, i] = 10 * j + i; weight scale = 1; trace x[i] decay 2;
key syn[j, i] = comm(@[*net, j, i]) { rate scale * w[j, i]; x[i] := x[i] + 1; } default { rate 0; }
par (j in range(2), i in range(3) if i != j) { for (_ <= @[*net, j, i]) { Nil } | @[*net, j, i]!!() }
"""


def live(text, seed=0, undo=False):
    return Stepper(rhocalc.parse(text).admitted, seed, undo=undo)


@pytest.mark.parametrize("name", MODELS)
def test_without_undo_the_path_is_the_same(name, tmp_path):
    plain, bare = model(name).start(4), Stepper(model(name).admitted, 4, undo=False)
    for stepper in (plain, bare):
        stepper.advance(1), stepper.add("@0!()"), stepper.step(200), stepper.fire(1)
        stepper.until(f"now > {stepper.time + 0.2}")
    assert fingerprint(plain, tmp_path) == fingerprint(bare, tmp_path)
    with pytest.raises(RhoError, match="undo=False"):
        bare.back()


def test_without_undo_a_fault_ends_the_run_until_it_is_reset(tmp_path):
    stepper = live("channel a; for (@n <= a) { a!(n - 1 + 0 / n) } | a!(3)")
    with pytest.raises(RhoError, match="division by zero"):
        stepper.step(10)
    for call in (stepper.step, lambda: stepper.save(tmp_path / "state.json")):
        with pytest.raises(RhoError, match="an earlier move failed"):
            call()
    stepper.reset()
    assert stepper.step(2).events == 2


@pytest.mark.parametrize("undo", [True, False])
def test_a_table_is_read_and_written_as_an_array(undo):
    stepper = live(GRID, undo=undo)
    met, whole = stepper.table("w"), stepper.table("w", np.arange(2)[:, None], np.arange(3))
    assert [index.tolist() for index in met.indices] == [[0, 0, 1, 1], [1, 2, 0, 2]]
    assert whole.read().tolist() == [[0, 1, 2], [10, 11, 12]]
    met.write([0.5, 0, 0, math.pi])
    assert stepper.value("propensity(syn)") == 0.5 + math.pi
    assert met.sparse().toarray().tolist() == [[0, 0.5, 0], [0, 0, math.pi]]
    whole.write(7), stepper.table("scale").write(2)
    assert (stepper.value("w[1, 1]"), stepper.value("propensity(syn)")) == (7, 56)
    met.write(sparse.coo_array(([3.0], ([1], [0])), shape=(2, 3)))
    assert whole.read().tolist() == [[7, 0, 0], [3, 7, 0]]
    if undo:
        stepper.back(4)
        assert whole.read().tolist() == [[0, 1, 2], [10, 11, 12]]


def test_written_weights_set_the_rates():
    stepper = live(GRID, 1)
    stepper.table("w").write([100, 200, 300, 400]), stepper.record("syn")
    times, indices = stepper.advance(5).recorded["syn"]
    counts = np.unique(indices, axis=0, return_counts=True)[1]
    assert stats.chisquare(counts, len(times) * np.array([0.1, 0.2, 0.3, 0.4])).pvalue > 0.01
    assert stats.kstest(np.diff(times), stats.expon(scale=1e-3).cdf).pvalue > 0.01


def test_a_table_of_traces_decays():
    stepper = live(GRID)
    traces = stepper.table("x", range(5))
    stepper.set("scale", 0), stepper.advance(1), traces.write([1, 2, 3, 4, 5]), stepper.advance(4)
    assert traces.read() == pytest.approx(np.arange(1, 6) * math.exp(-1.5))


@pytest.mark.parametrize(
    ("call", "why"),
    [
        (lambda s: s.table("ww"), "no weight or trace named ww"),
        (lambda s: s.table("w", [0]), "takes 2 indices"),
        (lambda s: s.table("w", [0.5], [1]), "array of integers"),
        (lambda s: s.table("w", [0, 0], [1, 1]), "listed twice"),
        (lambda s: s.table("w").write([1, 2]), "shape"),
        (lambda s: s.table("w").write(math.nan), "finite"),
        (lambda s: s.table("w").write(sparse.eye_array(3)), "outside these entries"),
        (lambda s: s.feed("net!()", [-1]), "from 0 on"),
        (lambda s: s.feed("net!(i)", [1, 2], i=[1, 2, 3]), "do not fit"),
        (lambda s: s.feed("net!(1 / i)", [1, 2], i=[1, 0]), "division by zero"),
        (lambda s: s.record("sin"), "no key named sin"),
    ],
)
def test_bad_arrays_are_refused_and_change_nothing(call, why, tmp_path):
    stepper = live(GRID)
    before = fingerprint(stepper, tmp_path)
    with pytest.raises(RhoError, match=why):
        call(stepper)
    assert fingerprint(stepper, tmp_path) == before


def test_a_fed_train_arrives_at_its_times(tmp_path):
    text = "channel c; key lost[i] = leak(@[*c, i]) { rate 1e9; } default { rate 0; } Nil"
    stepper, resumed = live(text), live(text)
    stepper.feed("@[*c, i]!()", [3, 0, 1.5, 2], i=[7, 8, 9, 7])
    stepper.save(tmp_path / "fed.json"), resumed.load(tmp_path / "fed.json")
    for one in (stepper, resumed):
        one.record("lost")
        times, indices = one.advance(10).recorded["lost"]
        assert times == pytest.approx([0, 1.5, 2, 3], abs=1e-6) and indices.tolist() == [[8], [9], [7], [7]]


def test_recorded_events_are_those_of_the_full_log():
    full = model("pooled").run(steps=400, rng=2, events=True)
    own = full.event_key.values == "syn"
    table = event_table(model("pooled").simulator.start, ["syn"])
    model("pooled").simulator.run(experiment(steps=400, rng=2), hooks=Hooks(events=table))
    stepper = model("pooled").start(2)
    stepper.record("syn", "k")
    moves = [stepper.until("fired(k) == 50"), stepper.step(400 - stepper.events)]
    stepped = [np.concatenate(column) for column in zip(*(m.recorded["syn"] for m in moves), strict=True)]
    for times, indices in (stepped, (table.coords()["event_time"][1], table.coords()["event_index"][1])):
        assert times.tolist() == full.event_time.values[own].tolist() != []
        assert [f"[{i}]" for (i,) in indices] == full.event_indices.values[own].tolist()
    assert moves[0].recorded["k"].indices.shape == (50, 0)


def test_only_spikes_are_marked_as_spikes():
    data = rhocalc.load("membrane").run(50, rng=1, events=True)
    assert data.event_spike.values.sum() == data.attrs["fired(evoke)"] < data.sizes["event"]
    assert rhocalc.parse(PAIR).run(steps=5, rng=1, events=True).event_spike.values.all()


def test_written_traces_make_neurons_cross_their_threshold():
    stepper = live("""channel n; trace v[i] decay 1; key spike[i] = comm(@[*n, i]) { instant v[i] > -1; }
        default { rate 0; } par (i in range(3)) { for (_ <= @[*n, i]) { Nil } }""")
    stepper.table("v", range(3)).write(-np.exp([3, 1, 2])), stepper.record("spike")
    stepper.feed("@[*n, i]!()", 0, i=range(3))
    times, indices = stepper.advance(5).recorded["spike"]
    assert times == pytest.approx([1, 2, 3]) and indices.ravel().tolist() == [1, 2, 0]


def test_a_drawn_weight_has_one_value_whenever_it_is_read(tmp_path):
    text = """channel a; weight w[n] = uniform(1, 2); key k[n] = comm(a, n) { rate w[n]; } default { rate 0; }
              a!(0) | for (@n <= a) { a!(n + 1000) }"""
    stepper, resumed = live(text, 1, undo=True), live(text, 2)
    indices = 1000 * np.arange(1500)
    early = stepper.table("w", indices).read()
    assert stats.kstest(early, stats.uniform(1, 1).cdf).pvalue > 0.01
    stepper.save(tmp_path / "drawn.json"), resumed.load(tmp_path / "drawn.json")
    for one in (stepper, resumed):
        assert one.step(1200).weights == {} and one.redexes()[0].rate == early[1200]
        assert one.table("w", indices).read().tolist() == early.tolist()
    assert rhocalc.parse(text).check().redexes[0].rate >= 1
