"""Private channels have the same law whether they are linear or ordinary."""

from collections import Counter
from random import Random

import pytest
from interpreted import interpreted

import rhocalc
from rhocalc.calculus.expressions import Reading
from rhocalc.calculus.processes import Send
from rhocalc.interpreter.interpreter import Interpreter
from rhocalc.interpreter.reactions import requests
from rhocalc.logic.formulae import ANYTHING
from rhocalc.simulate.run.steering import SteeredRun
from rhocalc.simulate.run.trajectory import Listener

PENDING = Reading("count", "", (ANYTHING,))
RETURNS = """
    channel call, done; param n = 20000;
    contract call(@k) = { new r in { r!(k) | for (@x <- r) { done!() } } }
    | par (k in range(n)) { call!(k) }"""


def process(random, names, depth):
    """Sends and receipts on a few names, which mostly start linear and often stop being so."""
    parts = []
    for _ in range(random.randint(1, 3) if depth else random.randint(0, 1)):
        one, other = random.choice(names), random.choice(names)
        value = random.choice(["1", "1", "1", "2", "", f"*{other}"])
        if not depth or random.random() < 0.5:
            parts.append(f"{one}{random.choice(['!'] * 15 + ['!!'])}({value})")
            continue
        arrow, pattern = random.choice(["<-"] * 12 + ["<=", "<<-"]), random.choice(["_"] * 8 + ["@1", "_, _"])
        join = f" & _ {arrow} {other}" * (random.random() < 0.3)
        parts.append(f"for ({pattern} {arrow} {one}{join}) {{ {process(random, names, depth - 1)} }}")
    return " | ".join(parts) or "Nil"


def law(engine):
    found = Counter()
    for family in list(engine.families(blocked=False)):
        for redex in family.redexes:
            after = engine.copy()
            after.serve(requests.INTERPRET_REACTION, after.choose(redex))
            found[frozenset(after.counts().items())] += engine.copy().inspect(redex).propensity
    return found


def test_each_step_has_the_law_of_ordinary_channels():
    parked = 0
    for seed in range(150):
        random, names = Random(seed), ["a", "b", "c", "d"]
        body = " | ".join(process(random, names, 2) for _ in range(3))
        program = rhocalc.parse(f"for (_ <= @0) {{ new a, b, c, d in {{ {body} }} }} | @0!()").program
        start = Interpreter.start(program.theory, program.process, [PENDING], is_large=True)
        run = SteeredRun(start, (seed, 0), Listener())
        run.catch_up()
        for step in range(8):
            engine, saved = run.net, run.net.configuration()
            parked += engine.state.parked
            ordinary = engine.restored(saved._replace(layout=None))
            assert not ordinary.state.parked
            assert law(engine) == pytest.approx(law(ordinary)), body
            messages = sum(count for part, count in engine.counts().items() if type(part) is Send)
            assert engine.read(PENDING) == messages
            assert engine.restored(saved).state.parked == engine.state.parked
            if step == 3:
                engine.serve(requests.REBUILD if seed % 2 else requests.EVICT_ALL)
                run.changed()
            run.advance(steps=1)
    assert parked > 500


def test_return_channels_need_no_species_and_follow_the_gamma_law():
    model = interpreted("observe finished = count(done);" + RETURNS)
    assert model.simulator.start.state.has_linear
    finished = model.run(2, points=3, rng=1).finished.values[0]
    assert finished[1:] / 20000 == pytest.approx([1 - 2 / 2.718282, 1 - 3 / 2.718282**2], abs=0.012)


@pytest.mark.parametrize(
    "declaration",
    [
        "key k[x] = comm(x) { rate 2; } default { rate 1; }",
        "key k = leak(_) { rate 2; } default { rate 1; }",
        "capacity _ <= 100;",
        "observe values = sum(payloads(_));",
        "at 1 { remove _; }",
    ],
)
def test_a_theory_that_can_see_private_channels_keeps_them_ordinary(declaration):
    assert not interpreted(declaration + RETURNS, n=5).simulator.start.state.has_linear
