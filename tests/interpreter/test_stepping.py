"""The stepper, saved states, event logs and ensembles, on the interpreter."""

import json
import pickle
import signal
from collections import Counter
from functools import cache
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
from interpreted import always_interpreted, interpreted
from simulate.stepped_models import MODELS as STEPPED
from simulate.stepped_models import fingerprint

import rhocalc
from rhocalc.calculus.expressions import Reading
from rhocalc.engine import readings
from rhocalc.interpreter.codec import Codec
from rhocalc.interpreter.interpreter import Interpreter
from rhocalc.simulate.recording.first_run import Recording
from rhocalc.simulate.run.batch import Hooks
from rhocalc.simulate.run.experiment import experiment
from rhocalc.simulate.run.steering import SteeredRun
from rhocalc.simulate.run.trajectory import Listener
from rhocalc.simulate.stepper import changes
from rhocalc.simulate.stepper.witness import Witness

FIBONACCI = """
    channel fib, result; param n = 15; observe answer = sum(payloads(result));
    contract fib(@k, reply) = {
      if (k < 2) { reply!(k) }
      else { new a, b in { fib!(k - 1, *a) | fib!(k - 2, *b) | for (@x <- a & @y <- b) { reply!(x + y) } } }
    } | fib!(n, *result)"""
RING = """
    channel net, a; param n = 12; weight w[j] = 1; trace x[j] decay 2;
    key syn[j] = comm(@[*net, j]) { rate w[j]; w[j] := min(2, w[j] + 0.25); x[j] := 1; }
    default { rate 0; } observe first = count(@[*net, 0]);
    par (j in range(n)) { @[*net, j]!() | for (_ <= @[*net, j]) { @[*net, (j + 1) % n]!() } }"""
MODELS = {name: text for name, text in STEPPED.items() if name != "threshold"} | {
    "fibonacci": FIBONACCI.replace("n = 15", "n = 16"),
    "ring": RING,
    "filaments": """
        channel head, tail; key bind = comm(head & tail) { rate 0.5; } default { rate 1; }
        observe free = count(head);
        for (left <= head & right <= tail) {
          new bond in { bond!(*left, *right) | for (x, y <- bond) { head!(*x) | tail!(*y) } }
        } | 12 of new monomer in { head!(*monomer) | tail!(*monomer) }""",
    "quoting": """
        channel a, b; observe held = count(b);
        a!(0) | a!(1) | for (p <= b) { *p }
        | for (@n <= a) { b!({ new c in { c!(n) | for (@k <- c) { after 0.1 { a!(k + 2) } } } }) }""",
    "maps": """
        channel a, b; key l = leak(b) { rate 0.2; } default { rate 1; }
        a!(0, {}) | a!(3, {})
        | for (@n, @m <= a) { a!(n + 1, m.set(n % 5, n % 3)) | b!(m, Set(n % 2, 7)) }""",
    "named": """
        channel a, use; weight w[c] = 1; trace x[c] decay 1;
        key k[c] = comm(@[*use, c]) { rate w[c]; w[c] := w[c] + 0.5; x[c] := x[c] + 1; } default { rate 1; }
        observe pending = count(a);
        3 of a!() | for (_ <= a) { new c in {
          @[*use, *c]!() | for (_ <- @[*use, *c]) { @[*use, *c]!() | for (_ <- @[*use, *c]) { a!() } }
        } }""",
}


@cache
def model(name):
    return interpreted(MODELS[name])


def start(name, **options):
    with always_interpreted():
        stepper = model(name).start(rng=3, **options)
    assert isinstance(stepper._engine, Interpreter)
    return stepper


def position(stepper):
    return stepper.time, stepper.events, stepper.term.as_dict(), dict(stepper.weights)


@pytest.mark.parametrize("name", MODELS)
def test_a_resumed_run_equals_the_unbroken_one(name, tmp_path):
    whole, broken = start(name, undo=False), start(name, undo=False)
    whole.step(4000)
    for leg in (3, 997, 3000):
        broken.step(leg)
        broken.save(tmp_path / "state.json")
        broken = start(name, undo=False)
        broken.load(tmp_path / "state.json")
    if name != "spiking":  # where rates move, only the law is the same
        assert position(broken) == position(whole)
    assert broken.events == whole.events


@pytest.mark.parametrize("name", MODELS)
def test_logging_and_looking_leave_the_path_alone(name):
    quiet, watched = start(name, undo=False), start(name)
    quiet.step(3000)
    for leg in (1, 1, 30, 2968):
        str(watched.redexes()), str(watched.term), str(watched.weights)
        watched.step(leg)
    assert position(watched) == position(quiet)


@pytest.mark.parametrize("name", MODELS)
def test_moves_report_what_changed_and_are_undone_exactly(name, tmp_path):
    stepper, seen = start(name), []
    for turn in range(12):
        seen.append(fingerprint(stepper, tmp_path))
        before, redexes = stepper._engine.copy(), stepper.redexes(blocked=False)
        if turn % 3 == 2 and redexes:
            str(stepper.why(redexes[-1]))
            change = stepper.fire(redexes[-1])
        else:
            change = stepper.step(1 + turn % 3 * 40)
        with mock.patch.object(Interpreter, "differences", return_value=None):
            wanted = changes.between(before, stepper._engine.copy())
        assert (change.term, change.supply, change.weights, change.traces) == wanted
    while seen:
        stepper.undo()
        assert fingerprint(stepper, tmp_path) == seen.pop()


@pytest.mark.parametrize("name", MODELS)
def test_the_census_and_the_rankings_agree_with_a_plain_walk(name):
    stepper = start(name, undo=False)
    stepper.step(600)
    engine = stepper._engine
    for blocked in (False, True):
        families, census = list(engine.families(blocked)), engine.census(blocked)
        assert census.sizes.tolist() == [len(family.redexes) for family in families]
        assert census.propensities == pytest.approx([family.propensity for family in families])
    messages, weights = engine.commonest_messages(10**6), engine.most_changed_weights(10**6)
    with mock.patch.object(readings, "Ranking", bool):
        for (rows, count), ranking in (
            (messages, readings.commonest_messages),
            (weights, readings.most_changed_weights),
        ):
            assert Counter(rows) == Counter(ranking(engine, 10**6)[0]) and count == len(rows)


@pytest.mark.parametrize("copies", [2, 150])
def test_equal_messages_in_a_bag_are_one_row(copies):
    text = f"""channel a, b, out;
        for (@n <= b) {{ a!(n % 2 + 1) }} | par (n in range({2 * copies})) {{ b!(n) }}
        | a!(0) | for (@x <- a & @y <- a & _ <- out) {{ out!(x, y) }}"""
    with always_interpreted():
        stepper = rhocalc.parse(text).start(rng=1)
    stepper.step(2 * copies)
    stepper.add("out!()")
    rows = {redex.messages: redex for redex in stepper.redexes()}
    assert len(rows) == len(stepper.redexes()) == 8
    assert sum(redex.multiplicity for redex in rows.values()) == copies * (2 * copies + 1)
    stepper.fire(next(redex for messages, redex in rows.items() if messages.count("a!(2)") == 2))
    assert stepper.term.counts["out!(2, 2)"] == 1 and stepper.value("count(a)") == 2 * copies - 1


def decodings(action):
    with mock.patch.object(Codec, "decode", autospec=True, side_effect=Codec.decode) as decode:
        action()
    return decode.call_count


def test_a_move_in_a_large_term_decodes_little_of_it():
    stepper = rhocalc.parse(FIBONACCI, n=18).start(rng=1)
    stepper.step(5000)
    assert len(stepper.term.counts) > 1500
    assert (
        decodings(lambda: (stepper.step(), str(stepper.redexes()), stepper.fire(900), stepper.back(2))) < 400
    )


def test_a_counted_network_is_stepped_without_copying_its_tables():
    with always_interpreted():
        stepper = rhocalc.parse(RING, n=300).start(rng=1)
    tables = stepper._engine.state.records
    assert decodings(lambda: (stepper.fire(290), stepper.step(), stepper.back(2))) < 40
    assert stepper._engine.state.records is tables


def test_interventions_and_conditions():
    stepper = start("ring")
    stepper.record("syn")
    stepper.watch("w[3]")
    assert stepper.set("w[3]", "3 / 2").watched == {"w[3]": 1.5}
    weights, traces = stepper.table("w"), stepper.table("x", np.arange(14))
    weights.write(np.arange(12) == 5)
    assert [redex.label for redex in stepper.redexes(blocked=False)] == ["syn[5]"]
    change = stepper.step(9)
    assert change.stop == "absorbed" and change.recorded["syn"].indices.tolist() == [[5]]
    assert traces.read().tolist() == [j == 5 for j in range(14)] and weights.read()[5] == 1.25
    assert stepper.remove("@[*net, 6]").term and stepper.value("count(@[*net, _])") == 10
    stepper.add("@[*net, 5]!()")
    stepper.follow(stepper.find("w[5] == 1.5"))
    assert stepper.weights["w[5]"] == 1.5
    stepper.reset()
    assert weights.read().tolist() == [1] * 12


def test_until_reads_payloads_and_follow_fires_in_a_bag():
    stepper = start("counter")
    stepper.until("min(payloads(a)) == 7")
    assert stepper.value("payloads(a)")[0] == 7
    stepper.follow(stepper.find("min(payloads(a)) == 9"))
    assert stepper.value("payloads(a)")[0] == 9
    stepper = start("filaments")
    stepper.step(20)
    wanted = f"count(head) == {stepper.value('count(head)') + 1}"
    assert stepper.follow(stepper.find(wanted)).events == 1


def test_recorded_keys_are_those_of_the_full_log():
    full, keyed = (model("worldly").run(steps=300, rng=1, events=events) for events in (True, "k"))
    own = full.event_key.values == "k"
    assert keyed.event_indices.values.tolist() == full.event_indices.values[own].tolist()


@pytest.mark.parametrize("name", ["counter", "filaments", "quoting"])
def test_a_raster_names_the_neurons_of_the_full_log(name):
    simulator = model(name).simulator
    recording = Recording(simulator, spikes=True)
    recording(experiment(steps=300, rng=1), Hooks())
    full = model(name).run(steps=300, rng=1, events=True).event_neuron.values
    assert recording.coords()["event_neuron"][1].tolist() == full[full != ""].tolist()


@pytest.mark.parametrize("name", ["filaments", "named", "delayed"])
def test_a_run_that_is_saved_and_resumed_ends_as_the_unbroken_one(name, tmp_path):
    whole, half, rest = (tmp_path / f"{part}.json" for part in ("whole", "half", "rest"))
    model(name).run(until=400, rng=1, save=whole)
    model(name).run(until=170, rng=1, save=half)
    model(name).run(until=400, resume=half, save=rest)
    assert rest.read_text() == whole.read_text()


@pytest.mark.parametrize("name", ["filaments", "named", "ring"])
def test_an_ensemble_is_the_same_on_any_number_of_workers(name):
    options = {"until": 5, "runs": 6, "rng": 2, "average_from": 1}
    one = model(name).run(jobs=1, **options)
    with always_interpreted():
        assert pickle.loads(pickle.dumps(model(name))).run(jobs=2, **options).equals(one)


@pytest.mark.parametrize(
    "damage",
    [
        {"store": [0, 0, 0]},
        {"store": [2**53] * 3},
        {"store": None},
        {"store": "many"},
        {"closures": [[0, 0, []]]},
        {"closures": [[10**9, 10**9, [1, "Nil"]]]},
        {"closures": [[n, t, ["{", 2]] for n in range(3) for t in range(3)]},
        {"minted": 0},
    ],
)
def test_a_damaged_layout_is_refused_or_harmless(damage, tmp_path):
    stepper, path = start("filaments"), tmp_path / "state.json"
    stepper.step(50)
    stepper.save(path)
    path.write_text(json.dumps(json.loads(path.read_text()) | damage))
    try:
        stepper.load(path)
    except rhocalc.RhoError as error:
        assert "damaged" in error.message
    else:
        stepper.step(500)
        assert stepper.value("count(head)") == stepper.value("count(tail)") and stepper.events == 550


@pytest.mark.parametrize("build", [start, lambda name: rhocalc.parse(MODELS[name]).start(rng=3)])
def test_a_derivation_lists_every_event_and_changes_nothing(build, tmp_path):
    stepper, twin = build("plastic"), build("plastic")
    stepper.fire(1), stepper.step(3), stepper.add("energy!()"), stepper.until("fired(syn) == 6")
    before, found = fingerprint(stepper, tmp_path), stepper.derivation()
    terms, labels = [str(twin.term)], []
    for move in (lambda: twin.fire(1), *[twin.step] * 3, lambda: twin.add("energy!()")):
        labels += [firing.key for firing in move().firings] or ["add energy!()"]
        terms.append(str(twin.term))
    assert (found.terms[:6], found.labels[:5]) == (tuple(terms), tuple(labels))
    assert len(found.labels) == 7 and found.terms[-1] == str(stepper.term)
    assert fingerprint(stepper, tmp_path) == before and stepper.back(7).time == 0


@pytest.mark.parametrize("process", ["{body}", "a!() | for (_ <- a) {{ {body} }}", "after 1 {{ {body} }}"])
def test_a_small_model_may_index_a_weight_by_a_new_name(process):
    body = "2 of new c in { 2 of @[*use, *c]!() }"
    stepper = rhocalc.parse(f"""channel a, use; weight w[c] = 1; default {{ rate 1; }}
        key k[c] = leak(@[*use, c]) {{ rate w[c]; w[c] := w[c] + 1; }} {process.format(body=body)}""").start()
    stepper.step(9)
    assert list(stepper.weights.values()) == [3, 3]


def test_a_derivation_prints_as_source_and_as_latex():
    stepper = rhocalc.parse("channel a; key lose_one = leak(a) { rate 1; } default { rate 0; } a!()").start()
    stepper.step()
    assert str(stepper.derivation()) == "a!()\n--lose_one--> Nil"
    assert r"\xrightarrow{\mathsf{lose\_one}}\; & \mathbf{0}" in stepper.derivation().latex()


@pytest.mark.parametrize("path", sorted((Path(__file__).parents[1] / "simulate/saved/0.2.0").glob("*.json")))
def test_a_state_of_an_earlier_release_opens_as_it_does_on_the_network(path):
    source = path.with_suffix(".rho") if path.with_suffix(".rho").exists() else path.stem
    plain = rhocalc.load(source).start(rng=1)
    with always_interpreted():
        forced = rhocalc.load(source).start(rng=1)
    plain.load(path), forced.load(path)
    assert (forced.time, forced.events, forced.term) == (plain.time, plain.events, plain.term)
    assert all(forced.value(name) == pytest.approx(level) for name, level in plain.weights.items())
    forced.step(50)


def test_ctrl_c_pauses_a_run_between_two_events():
    stepper, twin, tick = start("filaments"), start("filaments"), Witness.tick

    def press(witness, run):
        signal.raise_signal(signal.SIGINT)
        return tick(witness, run)

    with mock.patch.object(Witness, "tick", press):
        assert stepper.step(10**12).stop == "interrupted"
    stepper.step(10), twin.step(stepper.events)
    assert position(stepper) == position(twin)


def test_a_sweep_is_the_same_on_any_number_of_workers():
    model = rhocalc.parse(FIBONACCI)
    one, two = (model.sweep({"n": [5, 9]}, until=1000, points=3, runs=2, rng=1, jobs=jobs) for jobs in (1, 2))
    assert one.equals(two) and one.answer.isel(time=-1).values.tolist() == [[5, 5], [34, 34]]


def test_a_followed_weight_keeps_its_value_when_its_name_dies():
    stepper = start("named", undo=False)
    stepper.step(4)
    ((address, _), *_) = stepper._engine.entries()
    reading = Reading("weight", address[0], address[1:])
    engine = stepper._engine.copy([reading])
    run = SteeredRun(engine, (1, 2), Listener())
    run.advance(steps=20_000)
    m = run.net.machine
    assert run.net.state.rebuilds and run.net.state.entry_count < 5000
    assert m.value[m.column[engine.watched[reading]]] == 2
