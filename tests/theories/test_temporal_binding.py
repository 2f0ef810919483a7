"""Temporal binding against its equations in NumPy, and its behavioural predictions."""

import numpy as np
import pytest

import rhocalc
from rhocalc.api.temporal_binding import TemporalBinding
from rhocalc.syntax.imports import shipped

SUMS = " ".join(f"{a} + {b} = {a + b}" for a in range(1, 5) for b in range(1, 5)).split()
DEFAULTS = {
    "width": 1,
    "connection_learning_rate": 0.01,
    "stdp_learning_rate": 0.005,
    "connection_max": 1,
    "baseline": 0.1,
    "saturation": 1,
    "replay_gain": 0.5,
    "propagation_gain": 1,
    "buffer_size": 32,
    "window": 1,
    "window_decay": 0.5,
    "depression_rate": 0,
}


def transcription(ticks, cells, **params):
    """C and the activations after each tick. A tick is a token's number, or None for an excitation."""
    p = DEFAULTS | params
    C, a = np.zeros((cells, cells)), np.full(cells, float(p["baseline"]))
    buffer, history, replayed = [], [], 0
    block = np.arange(cells) // p["width"]
    for token in ticks:
        if token is None:
            replay = block == (buffer[replayed % len(buffer)] if buffer else -1)
            a = p["baseline"] + p["replay_gain"] * p["saturation"] * replay + p["propagation_gain"] * C @ a
            a = np.clip(a, 0, 2 * (p["baseline"] + p["saturation"]))
            replayed += 1
        else:
            a = p["baseline"] + p["saturation"] * (block == token)
            buffer, replayed = [*buffer, token][-p["buffer_size"] :], 0
        post = a - a.mean()
        C = C + p["connection_learning_rate"] * np.outer(post, post)
        for k, pre in enumerate(history[: p["window"]]):
            change = p["stdp_learning_rate"] * np.outer(post, pre) - p["depression_rate"] * np.outer(
                pre, post
            )
            C = C + p["window_decay"] ** k * change
        C = np.clip(C, -p["connection_max"], p["connection_max"])
        np.fill_diagonal(C, 0)
        history.insert(0, post)
        yield C, a


def trained(tokens, **params):
    cells = TemporalBinding(**{"cells": 12, **params})
    for token in tokens:
        cells.observe(token)
    return cells


def link(cells, source, target):
    return cells.matrix[cells.cells(target), cells.cells(source)].mean()


@pytest.mark.parametrize(
    "params",
    [
        {},
        {"width": 3, "buffer_size": 3, "baseline": 0.3, "saturation": 2, "replay_gain": 0.8},
        {"window": 3, "window_decay": 0.7, "depression_rate": 0.004},
        {"width": 2, "connection_max": 0.02, "propagation_gain": 150},  # both clamps and the cap bind
    ],
)
def test_each_tick_equals_the_transcription(params):
    draws = np.random.default_rng(1).integers(9, size=120)
    ticks = [None, 0, 1, 2, 3, *(int(d) if d < 4 else None for d in draws)]
    cells = trained([], **params)
    for token, (C, a) in zip(ticks, transcription(ticks, 12, **params), strict=True):
        cells.excite() if token is None else cells.observe(token)
        np.testing.assert_allclose(cells.matrix, C, atol=1e-12)
        np.testing.assert_allclose(cells.activations, a, atol=1e-10)


def test_the_example_in_the_theory_equals_the_transcription():
    text = shipped()["temporal_binding"].read_text(encoding="utf-8")
    model = rhocalc.parse(text + "observe C[i in range(5), j in range(5)] = C[i, j];", cells=5)
    *_, (C, _) = transcription([0, 1, 2] * 20 + [None], 5)
    np.testing.assert_allclose(model.run(rng=1).C[0, -1], C, atol=1e-12)


def test_the_first_tick_has_no_asymmetric_term():
    np.testing.assert_array_equal(trained("A").matrix, trained("A", stdp_learning_rate=0).matrix)


def test_alternation_leaves_one_update_of_asymmetry():
    cells = trained("AB" * 30)
    assert link(cells, "A", "B") - link(cells, "B", "A") == pytest.approx(0.005 * (1 - 2 / 12))


def test_a_cycle_of_three_builds_asymmetry_with_every_lap():
    cells = trained("ABC" * 30)
    for source, target in ("AB", "BC", "CA"):
        assert link(cells, source, target) - link(cells, target, source) > 20 * 0.005


def test_without_stdp_connections_stay_symmetric():
    cells = trained("ABC" * 30, stdp_learning_rate=0, width=2)
    cells.excite()
    assert cells.matrix.any()
    np.testing.assert_array_equal(cells.matrix, cells.matrix.T)


@pytest.mark.parametrize("stdp", [0.005, 0])
def test_excitation_flows_forwards_only_with_stdp(stdp):
    cells = trained("ABC" * 30 + "A", cells=32, stdp_learning_rate=stdp, buffer_size=1)
    cells.excite()  # the buffer holds only A, so B can only come by propagation
    b, c = (cells.activations[cells.cells(token)].item() for token in "BC")
    assert (b > 0.15 > 0.1 > c) if stdp else (max(b, c) < 0.1)


def test_a_window_reaches_two_ticks_back_and_depression_weakens_the_reverse():
    plain, wide, depressed = (
        trained("ABCD" * 20, cells=32, **params) for params in ({}, {"window": 2}, {"depression_rate": 0.005})
    )
    assert link(plain, "A", "C") < 0 < link(wide, "A", "C")
    assert link(depressed, "B", "A") < link(plain, "B", "A") - 0.05


def test_a_digit_is_anticipated_after_equals_only_with_stdp():
    query = [*SUMS * 5, "1", "+", "1", "="]
    cells, control = trained(query, cells=64), trained(query, cells=64, stdp_learning_rate=0)
    assert next(iter(cells.predict())) == "5"  # the commonest sum: it has learnt order, not arithmetic
    assert all(token.isdigit() for token in cells.predict())
    assert cells.predict() == pytest.approx(cells.predict("="))
    assert control.predict() == {}


def test_asking_teaches_nothing():
    cells = trained("ABC")
    before = cells.matrix
    cells.predict(), cells.predict("A")
    cells.matrix[:] = 7
    np.testing.assert_array_equal(cells.matrix, before)
    assert (cells.ticks, cells.tokens) == (3, ["A", "B", "C"])


@pytest.mark.parametrize(
    ("attempt", "complaint"),
    [
        (lambda: trained("ABC", cells=5, width=2), "no cells are left for 'C'"),
        (lambda: trained(["axon"]).predict("axom"), "did you mean axon"),
        (lambda: trained("", cells=10**6), "too many cells"),
        (lambda: trained("", cells=0), "cells"),
        (lambda: trained("", width=13), "width of 13"),
        (lambda: trained("", stdp_rate=0), "did you mean stdp_learning_rate"),
    ],
)
def test_bad_input_is_refused(attempt, complaint):
    with pytest.raises(rhocalc.RhoError, match=complaint):
        attempt()
