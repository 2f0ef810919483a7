"""Lumping and bisimilarity, against naive fixed points and Storm."""

from itertools import product

import numpy as np
import pytest
from scipy import sparse

import rhocalc
from rhocalc.api.equivalence import compare
from rhocalc.errors import RhoError
from rhocalc.exact.chain import Chain, silent
from rhocalc.exact.equivalence.partition import Rates
from rhocalc.exact.equivalence.refinement import refine
from rhocalc.exact.equivalence.signatures import by_signatures
from rhocalc.exact.equivalence.weak import weak_partition


def naive_markovian(rates, colours):
    """Which pairs are related, by striking out those with different rates into another class."""
    related = colours[:, None] == colours
    while True:
        into = np.where(related, 0, rates @ related)
        finer = related & (into[:, None] == into).all(axis=2)
        if (finer == related).all():
            return related
        related = finer


def naive_weak(steps, colours):
    related = colours[:, None] == colours
    quiet = np.linalg.matrix_power((steps & related) | np.eye(len(steps), dtype=bool), len(steps))
    answers = quiet | quiet @ (steps & ~related) @ quiet
    while True:
        beaten = steps @ ~(related @ answers.T)
        if not (related & (beaten | beaten.T)).any():
            return related
        related = related & ~beaten & ~beaten.T


def random_graph(rng, classes, copies):
    """A small graph, with each node copied and each rate dealt among the copies, and then slightly spoilt."""
    small = rng.integers(1, 4, (classes, classes)) * (rng.random((classes, classes)) < 1.7 / classes)
    rates = np.zeros((classes * copies,) * 2, int)
    for (a, b), copy in product(np.argwhere(small), range(copies)):
        np.add.at(rates[a * copies + copy], b * copies + rng.integers(copies, size=small[a, b]), 1)
    rates[tuple(rng.integers(len(rates), size=(2, rng.integers(2))))] += 1
    colours = np.unique(rng.integers(2, size=classes), return_inverse=True)[1]
    return rates, np.repeat(colours, copies)


@pytest.mark.parametrize(("seeds", "classes", "copies"), [(60, 6, 3), (10, 25, 2), (2, 10, 20)])
def test_partitions_agree_with_naive_fixed_points(seeds, classes, copies):
    for seed in range(seeds):
        rates, colours = random_graph(np.random.default_rng(seed), classes, copies)
        wanted = naive_markovian(rates.astype(np.int16), colours)
        tenths = sparse.csr_array(rates / 10)
        for weights in (
            Rates(tenths),
            Rates(tenths, denominator=10),
            Rates(sparse.csr_array(rates * 1.0), modulus=101),
        ):
            block = refine(weights, colours, silent).block
            assert ((block[:, None] == block) == wanted).all(), seed
        block, is_done = by_signatures(Chain.of(tenths), 10, colours, silent)
        same = block[:, None] == block
        assert (same == wanted).all() if is_done else (same >= wanted).all()
        if copies < 10:
            block = weak_partition(Chain.of(rates * 1.0), colours, silent).block
            assert ((block[:, None] == block) == naive_weak(rates > 0, colours)).all(), seed


def model_of(rates, colours):
    """A token on a graph, whose rates are tenths. `At(i)` starts it at node i."""
    return rhocalc.parse(
        """
        channel on, go; param edges; param colours;
        key hop[i, j, r] = comm(@[*on, _] & @[*go, i, j, r]) { rate r / 10; }  default { rate 0; }
        observe colour = sum([colours[i] * count(@[*on, i]) for i in range(len(colours))]);
        def At(i) = { @[*on, i]!() | par (e in edges) {
          @[*go, e[0], e[1], e[2]]!!()
          | for (_ <= @[*on, e[0]] & _ <= @[*go, e[0], e[1], e[2]]) { @[*on, e[1]]!() }
        } }
        At(0)
        """,
        edges=[[i, j, int(rates[i, j])] for i, j in np.argwhere(rates).tolist()],
        colours=colours.tolist(),
    )


@pytest.mark.parametrize("seed", range(8))
def test_verdicts_and_witnesses_on_random_models(seed):
    rng = np.random.default_rng(seed)
    rates, colours = random_graph(rng, 6, 2)
    program, same = model_of(rates, colours).admitted, colours[:, None] == colours
    quiet = np.linalg.matrix_power(((rates > 0) & same) | np.eye(12, dtype=bool), 12)
    for timed, related in ((True, naive_markovian(rates, colours)), (False, naive_weak(rates > 0, colours))):
        for pair in [(0, 1), *rng.permutation(np.argwhere(np.triu(same, 2)))[:3].tolist()]:
            found = compare(program, *(f"At({node})" for node in pair), timed)
            assert found.equivalent == related[tuple(pair)]
            if found:
                continue
            ends = []
            for node, steps in zip(pair, found.difference.steps, strict=True):
                for source, target, _ in (map(int, step.key[4:-1].split(",")) for step in steps):
                    assert source == node
                    node = target
                ends.append(node)
            changes = [((rates if timed else quiet @ rates)[end] * ~same[end]).sum() for end in ends]
            if timed:
                assert found.witness.endswith(
                    "is {:g} for P, and {:g} for Q.".format(*np.divide(changes, 10))
                )
            else:
                assert bool(changes[0]) != bool(changes[1])
                assert f"{'QP'[bool(changes[0])]} can next show" in found.witness


CLOCKS = rhocalc.parse("""
    channel clock, done, pick;
    key tick[r] = comm(@[*clock, r, _]) { rate r; }
    key choose[r] = comm(@[*pick, r, _]) { instant r; }
    default { rate 0; }
    def Wait(r, Next) = { new t in { @[*clock, r, *t]!() | for (_ <- @[*clock, r, *t]) { Next } } }
    def Two(kind, r, P, s, Q) = { new t in { @[kind, r, *t]!() | @[kind, s, *t]!()
      | select { _ <- @[kind, r, *t] => { P }  _ <- @[kind, s, *t] => { Q } } } }
""").admitted


@pytest.mark.parametrize(
    ("left", "right", "verdict"),
    [
        ("Two(*clock, 0.1, done!(), 0.2, done!())", "Wait(0.3, done!())", None),
        ("Two(*clock, 1e30, done!(), 1, done!())", "Wait(1e30, done!())", "past 16 digits"),
        ("Wait(1, done!())", "Wait(1 + 1e-14, done!())", "and 1.00000000000001 for Q"),
        ("Two(*clock, sqrt(2), done!(), sqrt(8), done!())", "Wait(sqrt(18), done!())", None),
        ("Wait(1, done!(1))", "Wait(1, done!(2))", "done!(1) is 1 for P, and 0 for Q"),
        ("done!()", "Wait(1, done!())", "look different"),
        ("new x in { done!(*x) | x!() }", "new y in { done!(*y) }", None),
        ("Wait(3, Two(*pick, 1, done!(), 2, Nil))", "Two(*clock, 1, done!(), 2, Nil)", None),
        ("Two(*pick, 1, done!(), 2, Nil)", "Two(*pick, 2, done!(), 4, Nil)", None),
        ("Two(*pick, 1, done!(), 3, Nil)", "done!()", "probability of starting with"),
    ],
)
def test_rates_are_compared_exactly(left, right, verdict):
    found = compare(CLOCKS, left, right)
    assert found.equivalent if verdict is None else verdict in found.witness


def test_weights_are_part_of_each_side():
    program = rhocalc.parse("""
        channel a, b, c; weight w = 0.1;
        key learns = comm(a) { rate w / count(a); w := w + 0.2; }
        key fixed = comm(b) { rate count(b) == 2 ? 0.05 : 0.3; }
        default { rate 0.1; }
        observe left = count(a) + count(b) + count(c);
        def Drain(x, n) = { n of @x!() | for (_ <= @x) { Nil } }
    """).admitted
    assert compare(program, "Drain(*a, 2)", "Drain(*b, 2)")
    assert compare(program, "Drain(*a, 1)", "Drain(*c, 1)")
    assert not compare(program, "Drain(*a, 3)", "Drain(*b, 3)")


def test_a_long_chain_needs_more_rounds_than_signatures_take():
    """Two queues of one kind, of which only the end is seen, are one queue."""
    model = rhocalc.parse("""
        channel a, b; weight w = 0.1;
        default { rate 0; }  observe done = count(a) + count(b) == 0;
        key first = comm(a) { rate 0.1 + 2 * w; }  key second = comm(b) { rate max(w, 0.3); }
        50 of { a!() | b!() } | for (_ <= a) { Nil } | for (_ <= b) { Nil }
    """)
    assert model.explore().lump().states == 101


def test_an_infinite_side_gets_no_verdict():
    grows = "done!() | for (_ <= done) { 2 of done!() }"
    with pytest.raises(RhoError, match=r"in P, .* done!\(\) keep piling up") as caught:
        compare(rhocalc.parse("channel done;").admitted, grows, grows, max_states=1000)
    assert caught.value.kind == "limit"


SWITCHES = """
    channel on, off; param fast;
    key flip[i] = comm(@[*off, i]) { rate i < fast ? 2 : 1; }  default { rate 1; }
    observe lit = count(@[*on, _]);  observe flips = fired(flip);
    par (i in range(9)) { @[*off, i]!() | for (_ <= @[*off, i]) { @[*on, i]!() }
      | for (_ <= @[*on, i]) { @[*off, i]!() } }
"""


def test_a_quotient_answers_the_same_queries(tmp_path):
    whole = rhocalc.parse(SWITCHES, fast=3).explore()
    lumped = whole.lump()
    assert (whole.states, lumped.states, lumped.lump({"none": "lit < 0"}).states) == (512, 4 * 7, 1)
    for query in (
        "R{lit}=? [ I=1 ]",
        "S=? [ P>0.2 [ F<=1 lit>6 ] ]",
        "S=? [ count(@[*on, 0])=1 ]",
        "P=? [ X lit=1 ]",
    ):
        assert lumped.solve(query) == pytest.approx(whole.solve(query))
    assert lumped.probabilities(1) == pytest.approx(np.bincount(lumped.classes, whole.probabilities(1)))
    assert lumped.graph().edges[0, 1]["rate"] == 6
    lumped.write(tmp_path / "quotient.dot")
    with pytest.raises(RhoError, match="differs within a class"):
        lumped.values("count(@[*on, 0])")


@pytest.mark.parametrize("seed", range(5))
def test_quotients_have_the_size_of_storms(seed, tmp_path):
    stormpy, storm = pytest.importorskip("stormpy"), pytest.importorskip("stormpy.transformations")
    rates, colours = random_graph(np.random.default_rng(seed), 8, 4)
    rates += np.kron(np.roll(np.eye(8, dtype=int), 1, 1), np.roll(np.eye(4, dtype=int), seed, 1))
    colours[:4], colours[4:8] = 0, 1
    chain = model_of(rates, colours).explore()
    chain.export(tmp_path / "chain.drn")
    model = stormpy.build_model_from_drn(str(tmp_path / "chain.drn"))
    asked = stormpy.parse_properties('P=? [ F[1,1] "colour" ]')
    weak = storm.BisimulationType.WEAK  # it ignores the rates within a class, as we do
    assert chain.lump().states == storm.perform_bisimulation(model, asked, bisimulation_type=weak).nr_states
