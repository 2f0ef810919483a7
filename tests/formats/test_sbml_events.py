"""SBML's events, against what the specification says that they do."""

import pytest
from formats.sbml_models import (
    event,
    load,
    parameter,
    reaction,
    rule,
    samples,
    species,
)

import rhocalc


def test_events_at_set_times():
    parts = [species("A", 5), species("B", 12345), parameter("T", 2), parameter("k", 0, constant=False)]
    parts += [species("C", boundaryCondition=True), rule("C", "k")]
    parts += [event("swap", "time >= T", A="B", B="A"), event("note", "2 <= time", delay="1", k="A")]
    parts += [event("never", "time >= 0", A="99")]
    model = load(*parts)
    assert [samples(model, name, 3) for name in "ABC"] == [
        [5, 5, 12345, 12345],
        [12345, 12345, 5, 5],
        [0, 0, 0, 5],
    ]
    assert samples(load(*parts, T=1), "C", 3) == [0, 0, 0, 12345]


def test_an_event_fires_each_time_that_its_trigger_turns_true():
    parts = [species("A", 0), species("B", 0), reaction("-> A", "1")]
    model = load(*parts, event("reset", "A >= 3", A="0"), event("score", "A > 2", B="B + A"))
    data = model.run(2, points=2, runs=3000, rng=1).isel(time=-1)
    assert set(data.A.values) == {0, 1, 2}
    assert not (data.B % 3).any()
    assert float((data.A + data.B).mean()) == pytest.approx(2, abs=0.1)  # they share a Poisson count
    assert load(*parts, event("reset", "A >= 3", A="0")).explore().solve("S=? [ A == 2 ]") == pytest.approx(
        1 / 3
    )


def test_a_trigger_may_mix_time_and_state_and_be_delayed():
    parts = [species("A", 1), species("B", 0), event("late", "A == 1 && time > 1.5", delay="1", B="7")]
    assert samples(load(*parts, event("early", "A == 1", B="1")), "B", 3) == [0, 0, 0, 7]


def test_level_3_priorities_and_cancelled_events():
    def fired(id, priority, persistent=True, early=False, **assignments):
        on_trigger = {"initialValue": False, "persistent": persistent}
        return event(
            id, "A == 1", None, priority, on_trigger, {"useValuesFromTriggerTime": early}, **assignments
        )

    fixed = {"hasOnlySubstanceUnits": True, "boundaryCondition": False, "constant": False}
    parts = [species("A", 1, **fixed), species("B", 1, **fixed), species("C", 0, **fixed)]
    parts += [fired("add", "2", B="B + 1"), fired("triple", "3", A="0", B="3 * B")]
    parts += [fired("cancelled", "1", persistent=False, B="0"), fired("copy", "0", early=True, C="B")]
    model = load(*parts, level=3)
    assert [samples(model, name, 0, runs=20) for name in "BC"] == [[4] * 20, [1] * 20]


def test_a_growing_compartment_dilutes_and_a_negative_amount_is_an_error():
    parts = [species("A", 8), species("B"), rule("B", "A / cell"), event("grow", "time >= 1", cell="4")]
    assert samples(load(*parts, size="2.0"), "B", 1) == [4, 2]
    with pytest.raises(rhocalc.RhoError, match="makes an amount negative"):
        samples(load(species("A", 1), event("e", "time >= 1", A="A - 2")), "A", 2)
