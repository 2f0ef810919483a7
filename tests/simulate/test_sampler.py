"""The event loop: its shortcuts never change a path, and it ends in every way that it should."""

import math
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import rhocalc
from rhocalc import limits
from rhocalc.engine.codegen import routine
from rhocalc.simulate.run import vector_loop
from rhocalc.simulate.run.trajectory import Listener, Run

MODELS = Path(__file__).parents[2] / "benchmarks/models"

RING = """
channel s; param n = 3;
key step[i] = comm(@[*s, i]) { rate 1 + i / 7; }
key pair[i] = comm(@[*s, i] & @[*s, i]) { rate 0.01; }
default { rate 0; }
observe x[i in range(n)] = count(@[*s, i]);
observe pairs = fired(pair);
par (i in range(n)) {
  for (_ <= @[*s, i]) { @[*s, (i + 1) % n]!() }
  | for (_ <= @[*s, i] & _ <= @[*s, i]) { 2 of @[*s, (2 * i + 1) % n]!() }
} | 100 of @[*s, 0]!()
"""


def ended(model, steps):
    run = Run(model.simulator.start, (1, 2), Listener())
    run.advance(steps=steps)
    return run


@pytest.mark.parametrize("n", [1, 3, 4, 5, 8, 13, 21, 32])
def test_vector_lanes_follow_the_path_of_the_tree(n, monkeypatch):
    model = rhocalc.parse(RING, n=n)
    assert vector_loop.tabulate(model.simulator.start.machine).blocks == (2 * n + 15) // 16
    fast = ended(model, 20_000).net.configuration()
    monkeypatch.setattr(vector_loop, "FEW_REACTIONS", 0)
    assert ended(model, 20_000).net.configuration() == fast


def test_compiled_updates_give_the_bits_of_interpreted_ones(monkeypatch):
    text = """
    channel a; weight w[i] = 1 + i; weight level = 0.3; trace x decay 2;
    default {
      rate 1 + sqrt(w[0]) / (1 + count(a)) + max([w[i] % 0.7 for i in range(3)]);
      let old = mean([w[i] for i in range(3)]);
      each i in range(3) { if (i != 1) { w[i] := clamp(old * exp(-x) + sin(now) ^ 2 + log(1 + i), 0.1, 5); } }
      if (level + 0.1 <= 0.7 and not (w[0] > 4)) { level := level + 0.1; } else { level := 0; }
      x := x + abs(cos(w[2])) + floor(level * 10) + div(level, 0.2) + [1, 2, 3][count(a)];
    }
    for (_ <= a) { a!() } | a!()
    """
    paths = []
    for patience in (math.inf, -1):
        monkeypatch.setattr(routine, "PATIENCE", patience)
        monkeypatch.setattr(routine, "cached", lambda *_: None)
        run = ended(rhocalc.parse(text), 500)
        assert bool(run.net.routine.address) == (patience < 0)
        paths.append(run.net.machine.value.tolist())
    assert paths[0] == paths[1]


def test_a_seed_gives_the_same_numbers_whatever_the_workers_and_the_hash_seed(tmp_path):
    model = tmp_path / "growing.rho"
    model.write_text(
        """channel a, b, c; observe x = count(a) + sum(payloads(c));
        for (@s <= a & @t <= b) {
          new p, q in { p!(*q) | for (r <- p) { r!() | for (_ <- q) { a!(t) | b!(s) } } }
        }
        | for (@n <= c) { c!(n + 1) } | for (@n <= c) { c!(n - 1) }
        | c!(0) | a!("x") | a!("y") | b!("z") | b!("w")"""
    )

    def reply(hash_seed, jobs):
        call = [sys.executable, "-m", "rhocalc", "run", model, "--until", "9", "--runs", "40", "--seed", "5"]
        env = os.environ | {"PYTHONHASHSEED": hash_seed}
        return subprocess.run(
            [*call, "--jobs", jobs, "--json"], env=env, capture_output=True, check=True
        ).stdout

    assert reply("1", "1") == reply("2", "2")


def test_a_run_is_the_same_in_a_larger_ensemble():
    model = rhocalc.parse(RING)
    few, many = (model.run(1, runs=runs, rng=3).x.values for runs in (5, 500))
    assert np.array_equal(few, many[:5])


def test_fresh_names_that_recur_stay_in_the_kernel():
    model = rhocalc.load(MODELS / "bonds.rho")
    assert ended(model, 10**6).net.borrowed


def test_terms_that_never_recur_are_collected():
    run = ended(rhocalc.parse("channel a; contract a(@n) = { a!(n + 1) } | a!(0)"), 300_000)
    assert run.net.size < 50_000
    assert repr([*run.net.counts()][-1]) == "a!(300000)"


def test_a_body_that_reads_a_moving_weight_does_not_fill_memory():
    model = rhocalc.parse(
        "channel a, b; weight w = 0; default { rate 1; w := w + 1; }"
        "for (_ <= a) { a!() | if (w % 1000 == 7) b!() } | a!()"
    )
    net = ended(model, 25_000).net
    assert sorted(net.counts().values()) == [1, 1, 25] and net.size < 50_000


def test_a_run_cut_short_by_steps_leaves_the_rest_of_its_grid_empty():
    data = rhocalc.load("plastic_pair").run(1000, steps=5, points=3, rng=1)
    assert data.attrs["stop"] == "steps" and np.isnan(data.w01[0, 1:]).all()


def test_delays_add_up_to_the_sample_that_should_see_them():
    model = rhocalc.parse("channel a; observe x = count(a);" + "after 0.1 { " * 3 + "a!()" + " }" * 3)
    assert model.run(0.3, points=4).x.values.tolist() == [[0, 0, 0, 1]]


def test_simultaneous_interventions_run_in_source_order():
    model = rhocalc.parse(
        """channel a; weight w = 1; capacity a <= 3; observe seen = w; observe x = count(a);
        at 1 { add 5 of a!(); } at 1 { w := 10 * count(a); } at each t in [1, 2] { w := w + t; }"""
    )
    data = model.run(2, points=3)
    assert data.seen.values.tolist() == [[1, 31, 33]] and data.x.values.tolist() == [[0, 3, 3]]


def test_a_delay_keeps_its_own_private_name():
    model = rhocalc.parse(
        """channel done; observe met = sum(payloads(done));
        par (d in [1, 2]) { new r in { after d { r!(d) } | for (@x <- r) { if (x == d) done!(d) } } }"""
    )
    assert (model.run(60, points=2, runs=20, rng=1).met[:, -1] == 3).all()


def test_a_time_average_is_exact_between_events():
    model = rhocalc.parse("channel a; observe x = count(a) ^ 2; at 1.001 { add 3 of a!(); }")
    assert model.run(2, average_from=1).x_average == pytest.approx(9 * 0.999)


@pytest.mark.parametrize(
    ("text", "kind", "words"),
    [
        ("for (_ <= a & _ <= a) { 1000 of a!() } | 2 of a!()", "limit", "explodes"),
        ("for (_ <= a) { 1e14 of a!() } | a!()", "limit", "count past the limit"),
        (
            "weight w = 1; default { rate 1; w := w / (w - 1); } for (_ <= a) { a!() } | a!()",
            "runtime",
            "not finite",
        ),
        ("weight w = 0; default { rate 1 / w; } for (_ <= a) { a!() } | a!()", "runtime", "not finite"),
        ("for (@n <= a) { a!(1 / (n - 1)) } | a!(2)", "runtime", "division by zero"),
        ("for (@n <= a) { a!(n * n) } | a!(2)", "limit", "bits"),
        ("capacity a <= 1; 2 of a!()", "model", "above its capacity"),
    ],
)
def test_a_run_that_cannot_go_on_says_why(text, kind, words, monkeypatch):
    monkeypatch.setattr(limits, "STALLED_EVENTS", 1000)
    with pytest.raises(rhocalc.RhoError, match=words) as caught:
        rhocalc.parse("channel a;" + text).run(1000, rng=1)
    assert caught.value.kind == kind


def test_a_fault_in_a_redex_that_never_arises_is_no_error():
    model = rhocalc.parse(
        """channel a, b, never; key k[n] = comm(b, n) { rate 1 / n; } default { rate 1; }
        a!() | for (_ <- a & _ <- never) { b!(0) | b!(1 / 0) }
        | for (_ <- a & _ <- a) { b!(0) } | for (_ <= b) { Nil }"""
    )
    assert model.run(rng=1).attrs["stop"] == "absorbed"


def test_a_wide_threshold_may_sum_its_indices():
    model = rhocalc.parse(
        """channel n; weight total = 0; default { rate 0; } observe p = propensity(k); observe seen = total;
        key k[j...] = comm(@[*n, j]...) { rate sum(j); total := total + 2 * sum([k for k in j]); }
        for (_ <= any 10 of [@[*n, j] for j in range(40)]) { Nil } | par (j in range(40)) { @[*n, j]!() }"""
    )
    data = model.run(rng=1)
    assert data.p[0, 0] == math.comb(39, 9) * 780 and data.seen[0, -1] == 2 * 780


def test_holds_keeps_the_private_names_of_instances_apart():
    text = "observe met = holds(comm(_ & _) | _); 3 of new p in { n of p!() | for (_ <- p & _ <- p) { Nil } }"
    assert [rhocalc.parse(f"param n = {n}; {text}").run(steps=0).met[0, 0] for n in (1, 2)] == [0, 1]
    assert [rhocalc.parse(f"param n = {n}; {text}").start().value("met") for n in (1, 2)] == [False, True]


def test_a_threshold_takes_messages_that_share_a_private_name():
    model = rhocalc.parse("for (_ <= any 2 of range(7)) { Nil } | new x in { @0!(*x) | @1!(*x) } | @2!()")
    assert model.check().propensity == 3


def test_the_time_average_of_a_trace():
    # Shot noise: jumps of 1 at rate 3, each with an area of 0.5. Read at the jumps, it would be 2.5.
    text = "channel a; trace x decay 0.5; default { rate 3; x := x + 1; } observe y = x;"
    data = rhocalc.parse(text + "a!!() | for (_ <= a) { Nil }").run(20_000, average_from=5, rng=1)
    assert data.y_average == pytest.approx(1.5, abs=0.04)
