"""The explorer, against counts worked out by hand and against the sampler."""

from fractions import Fraction
from itertools import pairwise
from math import comb
from pathlib import Path

import numpy as np
import pytest

import rhocalc
from rhocalc.errors import RhoError
from rhocalc.exact.queries.labelling import values
from rhocalc.exact.statespace import expansion, search
from rhocalc.exact.statespace.packing import MOST_FIELDS
from rhocalc.exact.statespace.space import StateSpace

RING = Path(__file__).parents[2] / "benchmarks" / "models" / "ring.rho"


def explore(text, most=None):
    return rhocalc.parse(text).explore(most)


def ticking(first, body):
    return f"channel a; weight w = {first}; default {{ {body} }} a!!() | for (_ <= a) {{ Nil }}"


def refusal(text, most=None):
    with pytest.raises(RhoError) as caught:
        explore(text, most)
    return caught.value


GRID = """
    channel cell, go; weight w = 0;
    key step[k] = comm(cell & @[*go, k]) {{ rate k; w := {written}; }}
    default {{ rate 0; }}
    cell!(0, 0) | @[*go, 1]!!() | @[*go, 2]!!()
    | for (@x, @y <= cell & _ <= @[*go, 1]) {{ cell!(min(x + 1, 11), y) }}
    | for (@x, @y <= cell & _ <= @[*go, 2]) {{ cell!(x, {y}) }}
"""


@pytest.mark.parametrize(
    ("written", "y"),
    [("0", "min(y + 1, 11)"), ("k", "(y + w + 1) % 12"), ("k - 1", "(y + 2 - w) % 12")],
)
def test_resolving_ahead_leaves_the_chain_as_it_was(monkeypatch, written, y):
    text = GRID.format(written=written, y=y)
    singly = explore(text).generator
    monkeypatch.setattr(search, "_MANY_REACTIONS", 0)
    monkeypatch.setattr(search, "_WORTH_SURVEYING", 0)
    ahead = explore(text).generator
    assert ahead.shape == singly.shape and ahead.nnz == singly.nnz
    assert sorted(ahead.sum(axis=0)) == sorted(singly.sum(axis=0))


def test_resolving_ahead_reports_the_error_of_a_body(monkeypatch):
    monkeypatch.setattr(search, "_MANY_REACTIONS", 0)
    assert "division by zero" in refusal(GRID.format(written=0, y="y + (9 - y) / (9 - y)")).message


def test_the_ring_has_storms_size_and_conserves_its_spikes():
    chain = rhocalc.load(RING, n=8).explore()
    assert (chain.states, chain.transitions) == (38_165, 205_088)
    assert (chain.values("count(@[*net, _])") == 16).all()


def test_fields_widen_over_several_words():
    names = [f"@[*c, {i}]" for i in range(30)]
    relay = " | ".join(f"for (_ <= {a}) {{ {b}!() }}" for a, b in pairwise(names))
    ballast = "for (_ <- big) { 1000000000000 of heap!() } | big!()"
    chain = explore(f"channel c, big, heap; key k = comm(@[*c, _]) {{ rate 1; }} default {{ rate 2; }}"
                    f"{relay} | 3 of {names[0]}!() | {ballast}")  # fmt: skip
    assert chain.configurations.packing.states.width > 1
    assert chain.states == 2 * comb(32, 3)
    assert chain.solve("R{count(heap)}=? [ I=1 ]") == pytest.approx(1e12 * (1 - np.exp(-2)))


def test_many_species_take_no_room_where_they_are_absent():
    size = MOST_FIELDS + 50
    chain = explore(f"channel c; for (@n <= c) {{ c!((n + 1) % {size}) }} | 2 of c!(0)")
    assert (chain.states, chain.transitions) == (comb(size + 1, 2), size**2)
    assert chain.configurations.packing.fields == MOST_FIELDS
    assert (chain.values("count(c)") == 2).all()
    assert chain.solve("R{sum(payloads(c))}=? [ S ]") == pytest.approx(size - 1)
    last = f"S=? [ holds(c!({size - 1}) | c!({size - 1}) | _) ]"
    assert chain.solve(last) == pytest.approx(size**-2)


def test_weights_and_first_species_in_the_tail():
    size = MOST_FIELDS + 20
    chain = explore(f"""
        channel c; weight w[i] = 0.5;
        key k[i] = comm(@[*c, i]) {{ rate w[i]; each j in range(i + 1) {{ w[j] := min(1.5, w[j] + 0.5); }} }}
        default {{ rate 0; }}
        @[*c, 0]!() | par (i in range({size})) {{ for (_ <- @[*c, i]) {{ @[*c, i + 1]!() }} }}
    """)
    assert chain.states == size + 1
    assert chain.values(f"w[{size - 2}]")[-3:].tolist() == [0.5, 1, 1.5]
    assert chain.values(f"holds(in(@[*c, {size - 2}]) | _)")[-3:].tolist() == [1, 0, 0]
    assert chain.configurations[size].weights["w", size - 1] == 1
    assert chain.configurations[size - 1].weights["w", size - 1] == Fraction(1, 2)
    assert chain.solve(f"R{{1}}=? [ F count(@[*c, {size}]) == 1 ]") == pytest.approx(2 * size)


def test_edges_keep_reactions_and_self_loops_and_the_chain_merges_them():
    chain = explore("""
        channel a, b, x;
        key one = comm(a) { rate 1; }  key two = comm(b) { rate 2; }  default { rate 0; }
        capacity x <= 1 drop;
        a!!() | b!!() | for (_ <= a ; _ <= b) { x!() }
    """)
    assert chain.generator.toarray().tolist() == [[-3, 3], [0, 0]]
    edges, net = chain.space.edges(), chain.space.net
    found = {(s, t, rate, net.reactions[r].key.name) for s, t, rate, r in zip(*edges, strict=True)}
    assert found == {(0, 1, 1, "one"), (0, 1, 2, "two"), (1, 1, 1, "one"), (1, 1, 2, "two")}
    assert chain.space.loops.tolist() == [False, True]
    assert chain.solve("R{propensity(two)}=? [ S ]") == 2


def test_replacements_respect_capacity_and_are_no_steps():
    program = rhocalc.parse(
        "channel a, b; capacity b <= 2; equation e = a!() <=> b!() { amplitude 1; } 3 of a!()"
    ).program
    (equation,) = program.theory.equations
    pairs = [(equation.left, equation.right), (equation.right, equation.left)]
    space = StateSpace(program.theory, program.term, replacements=pairs)
    assert space.chain.matrix().toarray().tolist() == [[0, 1, 0], [1, 0, 1], [0, 1, 0]]
    assert set(space.edges().reactions) == set(space.replacements)
    assert not values(space, program.read("holds(can(_))")).any()


def test_a_body_that_reads_a_weight_sends_its_value_in_each_state():
    chain = explore("""
        channel tick, told; weight w = 0;
        key k = comm(tick) { rate 1; w := w + 1; }  key gone = leak(told) { rate 1; }  default { rate 0; }
        capacity told <= 2;
        for (_ <= tick) { told!(w) } | 3 of tick!()
    """)
    assert chain.states == 1 + 2 + 4 + 6  # the third firing needs room, so 0 and 1 never both outlast it
    assert set(chain.values("sum(payloads(told))")) == {0, 1, 2, 3}


def test_remembered_products_follow_a_persistent_receipt_that_multiplies():
    chain = explore("""
        channel tick, told, more; weight w = 0;
        key k = comm(tick) { rate 1; w := 1 - w; }  key gone = leak(told) { rate 1; }
        key late = comm(more) { rate w * count(told); }  default { rate 0; }
        capacity told <= 1;
        def Clock() = { for (_ <= tick) { told!(w) } }
        Clock() | tick!!() | more!() | for (_ <- more) { Clock() }
    """)
    assert (chain.values("propensity(k)") == chain.values("(2 - count(more)) * (1 - count(told))")).all()
    assert (chain.values("sum([abs(v + w - 1) for v in payloads(told)])") == 0).all()
    assert chain.states == 8


def plastic(seed):
    rng = np.random.default_rng(seed)
    step, leak, threshold = rng.choice([0.25, 0.5]), rng.choice([0.1, 0.4]), rng.integers(1, 3)
    return f"""
        channel net;
        param g = random_graph(3, 2, {seed});
        weight w[j, i] = {rng.choice([0.5, 1])};
        key fire[j..., i] = comm(@[*net, j, i]...) {{
          rate prod([w[k, i] for k in j]);
          each k in j {{ if (k == 0) {{ w[k, i] := min(1.5, w[k, i] + {step}); }} }}
        }}
        key fade[j, i] = leak(@[*net, j, i]) {{
          rate {leak};
          if (j == 0) {{ w[j, i] := max(0.5, w[j, i] - 0.5); }}
        }}
        default {{ rate 0; }}
        capacity @[*net, _, _] <= {3 - threshold if seed % 2 else 2} {"drop" * (seed % 2)};
        observe learnt = w[0, 1] + w[0, 2];
        observe spikes = count(@[*net, _, _]);
        observe drive = propensity(fire[_, 1]);
        def Spike(i) = {{ par (k in post(g, i)) {{ @[*net, i, k]!() }} }}
        par (i in nodes(g)) {{
          for (_ <= any {threshold} of [[*net, j, i] for j in pre(g, i)]) {{ Spike(i) }} | Spike(i)
        }}
    """


@pytest.mark.parametrize("seed", range(6))
def test_sampled_means_agree_on_random_plastic_networks(seed):
    model, runs = rhocalc.parse(plastic(seed)), 3000
    chain, sampled = model.explore(), model.run(1, points=2, runs=runs, rng=seed, jobs=1)
    for name in ("learnt", "spikes", "drive"):
        ends = sampled[name].values[:, -1]
        assert abs(chain.solve(f"R{{{name}}}=? [ I=1 ]") - ends.mean()) < 4.5 * ends.std() / runs**0.5


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("channel a; for (_ <= a) { 2 of a!() } | a!()", ["a!()", "capacity"]),
        (ticking(0, "rate 1; w := w + 1;"), ["w ", "ceiling"]),
        (ticking(1, "rate 1; w := w * 1.01;"), ["lattice"]),
        ("channel a; for (@n <= a) { a!(n + 1) } | a!(0)", ["new terms", "a!(", "ceiling"]),
        ("channel a; par (i in range(10)) { for (_ <- @[*a, i]) { Nil } | @[*a, i]!() }", ["no one part"]),
        (RING.read_text(), ["no one part"]),
    ],
)
def test_the_limit_names_what_grows(text, words):
    error = refusal(text, 400)
    assert error.kind == "limit"
    assert all(word in error.message for word in words), error.message


def test_the_limits_are_exact(monkeypatch):
    text = "channel a; for (@n <= a) { a!((n + 1) % 9) } | a!(0)"
    assert explore(text, 9).states == 9
    assert refusal(text, 8).kind == "limit"
    monkeypatch.setattr(search, "MAX_SPECIES", 5)
    assert "5 distinct" in refusal(text).message


@pytest.mark.parametrize(
    ("text", "kind", "word"),
    [
        ("trace x decay 1; Nil", "not-finite", "trace x"),
        ("weight w = 0; default { rate 1; w := now; } Nil", "not-finite", "now"),
        ("channel a; at 1 { add a!(); } Nil", "not-finite", "`at`"),
        ("channel a; for (_ <- a) { after 1 { a!() } }", "not-finite", "after"),
        ("channel a, b; equation e = a!() <=> b!() { amplitude 1; } a!()", "quantum-only", "quantum"),
        (ticking(1.5, "rate w; w := w - 1;"), "runtime", "w = -0.5"),
        (ticking(1, "rate 1; w := 1 / (w - 1);"), "runtime", "not finite"),
        ("channel a; for (@n <= a) { a!(1 / n - 1) } | a!(1)", "runtime", "division by zero"),
    ],
)
def test_refusals_have_their_kind_and_place(text, kind, word):
    error = refusal(text)
    assert (error.kind, word in error.message, error.place is not None) == (kind, True, True), error


def test_edges_to_one_target_merge_in_a_long_row():
    targets = expansion.STAMPS + 100
    receipts = f"par (i in range({targets}), c in [*a, *b]) {{ for (_ <= c & _ <= go) {{ done!(i) }} }}"
    chain = explore(f"channel a, b, go, done; a!!() | b!!() | go!() | {receipts}")
    assert (chain.states, chain.transitions) == (1 + targets, targets)
    assert set(chain.space.chain.rates) == {2}
