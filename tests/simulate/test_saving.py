import json
import math
from functools import cache
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from simulate.stepped_models import MODELS, PAIR, fingerprint, model

import rhocalc
from rhocalc import RhoError
from rhocalc.calculus.terms import minted
from rhocalc.simulate.run.experiment import experiment
from rhocalc.simulate.storage.saved_states import load, save

SAVED = Path(__file__).with_name("saved")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("states")


def test_a_state_with_rates_that_move_is_resumed_whole(folder):
    one, other = model("spiking").start(1), model("spiking").start(2)
    one.step(37), one.save(folder / "moving.json"), other.load(folder / "moving.json")
    assert (other.time, other.value("v"), other.term.as_dict()) == (
        one.time,
        one.value("v"),
        one.term.as_dict(),
    )


def test_the_clock_is_saved_more_finely_than_a_float(folder):
    text = """channel a; key k = leak(a) { instant; } default { rate 0; }
              at 1e17 { add after 1 { a!() } | after 3 { a!() }; } Nil"""
    one, other = rhocalc.parse(text).start(1), rhocalc.parse(text).start(1)
    one.step(1), one.save(folder / "late.json"), other.load(folder / "late.json")
    assert json.loads(fingerprint(other, folder))["remainders"] == [1, 0, [], [3]]


@pytest.mark.parametrize("name", [name for name in MODELS if name != "spiking"])  # its wait is drawn afresh
@pytest.mark.parametrize("pause", [0, 1, 37, 600])
def test_a_resumed_run_equals_an_unbroken_one(name, pause, folder):
    first, second = model(name), rhocalc.parse(MODELS[name])
    paused = first.simulator.run(experiment(steps=pause, rng=3))
    save(folder / "paused.json", first.program, paused.final.checkpoint())
    resumed = second.simulator.run(
        experiment(steps=300, resumed=load(folder / "paused.json", second.program))
    )
    unbroken = first.simulator.run(experiment(steps=pause + 300, rng=3))
    save(folder / "resumed.json", second.program, resumed.final.checkpoint())
    save(folder / "unbroken.json", first.program, unbroken.final.checkpoint())
    assert (folder / "resumed.json").read_text("utf-8") == (folder / "unbroken.json").read_text("utf-8")
    assert paused.output + resumed.output == unbroken.output


@pytest.mark.parametrize("time", [0, 1, 1.7, 2.5])
def test_an_intervention_happens_once_whenever_the_pause_comes(time, folder):
    one, other = model("delayed").start(1), model("delayed").start(2)
    one.advance(time), one.save(folder / "paused.json"), other.load(folder / "paused.json")
    one.advance(10), other.advance(10)
    assert fingerprint(one, folder) == fingerprint(other, folder)
    assert other.value("fired(l) + count(b)") == 4


def test_what_was_added_by_hand_is_saved(folder):
    one, other = model("plastic").start(1), model("plastic").start(2)
    one.add("new net(`rho:io:stdout`) in { after 1 { net!(w[0, 1], 0.1 + 2i) } }")
    one.set('w[7, "x"]', "exp(1)"), one.save(folder / "added.json"), other.load(folder / "added.json")
    assert other.advance(2).output == one.advance(2).output == ["1, 0.1 + 2.0i"]
    assert other.value('w[7, "x"]') == math.e


def trained(folder):
    stepper = rhocalc.parse(PAIR).start(1)
    stepper.step()
    stepper.save(folder / "trained.json")
    return folder / "trained.json"


def test_params_observables_interventions_and_layout_may_differ(folder):
    study = "// frozen\nobserve left = count(energy); at 0 { add energy!(); } at 50 { add 5 of energy!(); }"
    stepper = rhocalc.parse(
        study + PAIR.replace("rate w[j, i];", "\n rate /* as is */ w[j,i] ;"), eta=0
    ).start()
    stepper.load(trained(folder))
    stepper.advance(1000)
    assert (stepper.events, dict(stepper.weights)) == (9 + 5, {"w[0, 1]": 1.5, "w[1, 0]": 1})


def test_under_other_params_the_next_wait_is_drawn_afresh(folder):
    assert load(trained(folder), rhocalc.parse(PAIR).program).due > 0
    assert math.isnan(load(trained(folder), rhocalc.parse(PAIR, eta=0).program).due)


@pytest.mark.parametrize(
    ("old", "new", "why"),
    [
        ("rate w[j, i]", "rate 2 * w[j, i]", "the key syn differs"),
        ("default", "key l = leak(net) { rate 1; } default", "the key l is new"),
        ("w[j, i] = 1", "w[j, i] = 0.5", "the weight w differs"),
        ("Neuron(0) | ", "", "the process differs"),
        ("budget = 9", "budget = 8", r"the process differs \(it was saved with budget = 9\)"),
    ],
)
def test_another_model_is_refused(old, new, why, folder):
    with pytest.raises(RhoError, match=f"saved from a different model: {why}"):
        load(trained(folder), rhocalc.parse(PAIR.replace(old, new)).program)


def test_a_param_may_not_move_what_the_state_replaces(folder):
    text = """channel a, b; param w0 = 1; param room = 5; weight w = w0; capacity b <= room drop;
              default { rate 1; w := w + 1; } a!!() | for (_ <= a) { b!() }"""
    stepper = rhocalc.parse(text).start(0)
    stepper.step(4), stepper.save(folder / "four.json")
    with pytest.raises(RhoError, match="the starting value of w differs"):
        rhocalc.parse(text, w0=2).start().load(folder / "four.json")
    with pytest.raises(RhoError, match="4 messages on b, above this model's capacity of 3"):
        rhocalc.parse(text, room=3).start().load(folder / "four.json")


DEFINED = """channel a; def Speed() = { Base() } def Base() = { 1 } def Seen() = { count(a) }
  key k = comm(a) { rate Speed(); } default { rate 0; } observe n = Seen(); a!!() | for (_ <= a) { Nil }"""


def test_a_def_may_differ_only_if_neither_the_theory_nor_the_process_uses_it(folder):
    rhocalc.parse(DEFINED).start(0).save(path := folder / "defined.json")
    load(path, rhocalc.parse(DEFINED.replace("count(a)", "2").replace("{ 1 }", "{1 /* } */}")).program)
    with pytest.raises(RhoError, match="the def Base differs"):
        load(path, rhocalc.parse(DEFINED.replace("{ 1 }", "{ 1000 }")).program)


@pytest.mark.parametrize(
    ("text", "why"),
    [
        ("weight w = p; at 0.5 { w := w + 1; }", "the starting value of w"),
        ("def Start() = { exp(p) } weight w = Start(); observe W = w;", "the starting value of w"),
        ("channel a; at 0.5 { add p of a!(); }", "in the past"),
        ("channel a; at each t in [0.5, 2] { add p of a!(); }", None),
        ("weight w = p; observe W = w;", None),
    ],
)
def test_a_changed_param_takes_effect_or_is_refused(text, why, folder):
    first, second = (rhocalc.parse(f"param p; {text} Nil", p=p).start(0) for p in (1, 5))
    first.advance(1), first.save(path := folder / "param.json")
    if why:
        with pytest.raises(RhoError, match=f"saved with p = 1.*{why}"):
            second.load(path)
    else:
        second.load(path), second.advance(3)
        assert second.value("w" if "weight" in text else "count(a) - 1") == 5


def test_a_recursive_def_is_saved_folded_and_may_not_differ(folder):
    text = "channel a, b; def Gene() = { for (_ <- a) { b!() | a!() | Gene() } } Gene() | a!()"
    stepper, resumed = (rhocalc.parse(text).start(seed) for seed in range(2))
    stepper.step(2), stepper.save(path := folder / "gene.json"), resumed.load(path), resumed.step(3)
    assert resumed.value("count(b)") == 5
    with pytest.raises(RhoError, match="the def Gene differs"):
        load(path, rhocalc.parse(text.replace("b!()", "b!(1)")).program)


def test_a_name_made_in_a_run_may_index_a_saved_entry(folder):
    program = rhocalc.parse("channel fresh_0; weight w[n] = 1; trace x[n] decay 1; Nil").program
    rhocalc.Model(program).start(0).save(path := folder / "minted.json")
    first, name = load(path, program), minted(0)
    entries = {"weights": {("w", name): (2.5, 2)}, "traces": {("x", (name, 1)): (3.0, 0.0)}}
    save(path, program, first._replace(configuration=first.configuration._replace(minted=1, **entries)))
    found = load(path, program).configuration
    assert {"weights": found.weights, "traces": found.traces} == entries


def test_saving_spares_the_model_and_its_imports(tmp_path):
    (tmp_path / "m.rho").write_text('import "rules.rho"; a!()')
    (tmp_path / "rules.rho").write_text("channel a;")
    for name in ("m.rho", "rules.rho"):
        with pytest.raises(RhoError, match="would overwrite the input"):
            rhocalc.load(tmp_path / "m.rho").start().save(tmp_path / name)
    assert (tmp_path / "rules.rho").read_text() == "channel a;"


@pytest.mark.parametrize("path", sorted((SAVED / "0.2.0").glob("*.json")), ids=lambda path: path.stem)
def test_a_state_of_a_shipped_theory_from_release_0_2_opens(path):
    fields = json.loads(path.read_text("utf-8"))
    own = path.with_suffix(".rho")
    stepper = (rhocalc.load(own, a_plus=0) if own.exists() else rhocalc.load(path.stem)).start()
    stepper.load(path)
    assert (stepper.time, stepper.events) == (fields["time"], fields["events"])
    assert sum(stepper.term.counts.values()) == sum(count for count, _ in fields["species"])
    assert all(stepper.weights[f"{w}{at or ''}"] == pytest.approx(v) for w, at, v, _ in fields["weights"])
    assert stepper.step().events == 1


def test_an_edited_graph_file_is_another_model(tmp_path):
    (tmp_path / "m.rho").write_text('par (i in nodes(graph("g.csv"))) { @i!() }')
    (tmp_path / "g.csv").write_text("source,target\n0,1\n")
    rhocalc.load(tmp_path / "m.rho").start().save(tmp_path / "state.json")
    (tmp_path / "g.csv").write_text("source,target\n0,2\n")
    with pytest.raises(RhoError, match="the process differs"):
        rhocalc.load(tmp_path / "m.rho").start().load(tmp_path / "state.json")


def test_a_state_keeps_the_order_in_which_a_scope_was_written(folder):
    stepper, resumed = (rhocalc.load(SAVED / "scope-1.rho").start(0) for _ in range(2))
    text = (SAVED / "scope-1.rho").read_text("utf-8")
    stepper.save(folder / "scope.json")
    assert "{ c!(0, r) | c!(1) | c!(2, r) }" in (folder / "scope.json").read_text("utf-8")
    resumed.load(folder / "scope.json"), resumed.step(1)
    assert resumed.value("sum(payloads(c))") == 0 + 1
    with pytest.raises(RhoError, match="the process differs"):
        rhocalc.parse(text.replace("c!(1)", "c!(7)")).start().load(folder / "scope.json")


def test_a_file_with_a_narrowed_scope_opens_under_other_params():
    stepper = rhocalc.load(SAVED / "scope-1.rho", room=5).start()
    stepper.load(SAVED / "scope-1.json")
    assert (stepper.events, stepper.value("count(go)"), stepper.value("sum(payloads(c))")) == (1, 2, 0 + 2)


@pytest.mark.parametrize("params", [{}, {"eta": 0}])
def test_a_file_of_version_1_opens(params):
    stepper = rhocalc.load(SAVED / "version-1.rho", **params).start()
    stepper.load(SAVED / "version-1.json")
    fields = json.loads((SAVED / "version-1.json").read_text("utf-8"))
    assert (stepper.time, stepper.events) == (fields["time"], fields["events"])
    assert stepper.value("w[0, 1]") == next(row[2] for row in fields["weights"] if row[1] == [0, 1])
    assert sum(stepper.term.counts.values()) == sum(count for count, _ in fields["species"])
    assert stepper.advance(20).output[-1] == "late"


@pytest.mark.parametrize(
    ("field", "value", "why"),
    [
        ("version", 2, "format version 2"),
        ("format", "other", "not a saved state"),
        ("generator", [0, 0, 0, 0], "all zeros"),
        ("remainders", [0.5, 0, [], []], "too large"),
        ("remainders", [0, 0, [0], []], "wrong number"),
        ("time", -1, '"time" is malformed'),
        ("next_event", 0, "due in the past"),
        ("species", [[-1, "net!()"]], '"species" is malformed'),
        ("species", [[1, "net!() | net!(1)"]], "not a species"),
        ("species", [[1, "net!()"], [2, "net!( )"]], "listed twice"),
        ("species", [[1, "nobody!()"]], "nobody is not declared"),
        ("weights", [["w", [0], 1, 1]], "no 'w' with 1 indices"),
        ("weights", [["w", [0, 1], math.nan, 1]], '"weights" is malformed'),
        ("traces", [["w", [0, 1], 1, 0]], "no 'w' with 2 indices"),
    ],
)
def test_a_damaged_file_is_refused_with_the_cause(field, value, why, folder):
    path = trained(folder)
    path.write_text(json.dumps({**json.loads(path.read_text()), field: value}))
    with pytest.raises(RhoError, match=why) as caught:
        load(path, rhocalc.parse(PAIR).program)
    assert caught.value.kind == "io"


def test_a_drawn_wait_is_void_when_nothing_can_fire(folder):
    path = trained(folder)
    path.write_text(json.dumps({**json.loads(path.read_text()), "species": []}))
    stepper = rhocalc.parse(PAIR).start()
    stepper.load(path)
    assert (stepper.step().stop, stepper.events) == ("absorbed", 1)


@cache
def fixture_stepper():
    return rhocalc.load(SAVED / "version-1.rho").start(0)


PIECES = [
    b"",
    b"-",
    b"0",
    b"9",
    b"99999999999",
    b"e400",
    b".5",
    b"null",
    b"[",
    b'"',
    b"\\ud800",
    b"!",
    b"|Nil",
]


@settings(max_examples=250, derandomize=True, deadline=None, database=None)
@given(
    st.randoms(use_true_random=True),
    st.lists(st.sampled_from(PIECES) | st.binary(max_size=2), min_size=1, max_size=2),
)
def test_a_mutated_file_runs_or_is_refused(folder, random, pieces):
    content = (SAVED / "version-1.json").read_bytes()
    digits = [n for n, byte in enumerate(content) if chr(byte).isdigit() and n > content.index(b'"time"')]
    for piece in pieces:
        at = random.choice(digits) if random.random() < 0.5 else random.randrange(len(content))
        content = content[:at] + piece + content[at + random.randrange(3) :]
    (folder / "mutated.json").write_bytes(content)
    stepper = fixture_stepper()
    stepper.reset()
    try:
        stepper.load(folder / "mutated.json")
    except RhoError as error:
        assert stepper.time == 0 and str(error).encode()
        return
    time = stepper.time
    try:
        stepper.step(5)
    except RhoError as error:
        assert error.kind in ("runtime", "limit")
    assert stepper.time >= time and min(stepper.term.counts.values()) > 0
    stepper.save(folder / "mutated.json")


@pytest.mark.parametrize(
    "process",
    [
        "a!(0) | for (@x <= a) { a!([x]) }",
        "a!(0) | for (@x <= a) { a!([x, x]) }",
        "a!(Nil) | for (@p <= a) { a!(for (_ <- b) { p }) }",
        "a!(0) | for (@x <= a) { new r in { a!(*r) | r!(x) } }",
        "a!(0) | for (@x <= a) { x | new r in { a!([*r, 2]) } }",
    ],
)
def test_terms_that_keep_growing_are_saved_while_they_are_small(process, folder):
    stepper, resumed = (rhocalc.parse(f"channel a, b; {process}").start(seed) for seed in range(2))
    stepper.step(3), stepper.save(folder / "growing.json")
    assert (folder / "growing.json").stat().st_size < 1_000_000
    resumed.load(folder / "growing.json")
    stepper.step(3), resumed.step(3)
    assert (resumed.events, resumed.time) == (6, stepper.time)
    assert len(resumed.term.counts) == len(stepper.term.counts)
