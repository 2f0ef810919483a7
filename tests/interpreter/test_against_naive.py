"""The compiled interpreter follows the naive rewriter along long random paths.

At each step, both must give every key the same redexes and propensity, and the interpreter's event must be
one that the rewriter has. Now and then, every redex is fired on a copy, and the two laws are compared whole.
"""

import re
from random import Random

import pytest
from naive import models, rewriter
from naive.rewriter import State, totals
from naive.terms import Send, reach, substitute, text

import rhocalc
from rhocalc.calculus.printing import show
from rhocalc.calculus.processes import parallel
from rhocalc.engine.network.species import reached, tied
from rhocalc.engine.readings import level
from rhocalc.interpreter.bytecode.assembler import Unsupported
from rhocalc.interpreter.interpreter import Interpreter
from rhocalc.interpreter.reactions import requests
from rhocalc.logic.formulae import ANYTHING
from rhocalc.simulate.run.steering import SteeredRun
from rhocalc.simulate.run.trajectory import Listener
from rhocalc.syntax.elaboration.scope import PROCESS

MOST_OCCURRENCES = 11
LONGEST_TEXT = 1500


class Pair:
    """One model in one configuration, as the interpreter has it and as the rewriter does."""

    def __init__(self, model, seed):
        self.model, self.state, self.terms = model, model.state, {}
        self.program = rhocalc.parse(model.source).program
        start = Interpreter.start(self.program.theory, self.program.process, (), is_large=True)
        self.run = SteeredRun(start, (seed, 0), Listener())
        self.run.catch_up()

    def read(self, source):
        if source not in self.terms:
            self.terms[source] = parallel(tied(list(reached(self.program.read(source), in_bulk=False))))
        return self.terms[source]

    def naive_outcome(self, state):
        return self.read(state.text()), rounded(state.weights)

    def outcome(self, engine):
        source = show(parallel(engine.counts().items()))
        names = ", ".join(set(re.findall(r"fresh_\d+", source)))
        weights = self.model.state.weights | {at: level(engine, at) for at, _ in engine.entries()}
        return self.read(f"new {names} in {{ {source} }}" if names else source), rounded(weights)

    def law(self):
        """The propensity of each key and outcome, by firing each redex on a copy."""
        engine, found = self.run.net, []
        for family in list(engine.families(blocked=False)):
            for redex in family.redexes:
                after = engine.copy()
                after.serve(requests.INTERPRET_REACTION, after.choose(redex))
                found.append(((family.key.name, self.outcome(after)), engine.inspect(redex).propensity))
        return totals(found)

    def step(self, compares_law):
        """Give whether anything could fire."""
        engine, steps = self.run.net, list(rewriter.steps(self.model.theory, self.state))
        families = [*engine.families(blocked=False), *engine.families(blocked=True)]
        for field, naive_field in (("multiplicity", "share"), ("propensity", "propensity")):
            found = totals((family.key.name, getattr(family, field)) for family in families)
            assert found == pytest.approx(totals((s.key, getattr(s, naive_field)) for s in steps)), field
        if not (steps := [step for step in steps if step.propensity]):
            return False
        if compares_law:
            expected = totals(((s.key, self.naive_outcome(s.after)), s.propensity) for s in steps)
            assert self.law() == pytest.approx(expected, rel=1e-9, abs=0)
        self.run.advance(steps=1)
        outcome = self.outcome(self.run.net)
        taken = next((step for step in steps if self.naive_outcome(step.after) == outcome), None)
        assert taken, (show(outcome[0]), outcome[1] - rounded(self.state.weights))
        self.state = taken.after
        return True

    def remove_messages(self):
        self.run.net.remove(ANYTHING)
        self.run.changed()
        self.state = State([p for p in self.state.occurrences if type(p) is not Send], self.state.weights)

    def add(self, part):
        self.run.net.add(self.program.read(text(part), PROCESS), self.run.time)
        self.run.changed()
        for one in reach(substitute(part, {})):
            bounds = [bound for holds, bound, _ in self.model.theory.capacities if holds(one.channel)]
            if all(self.state.count(one.channel) < bound for bound in bounds):
                self.state = State([*self.state.occurrences, one], self.state.weights)


def rounded(weights):
    """`w` is exact, so it is compared exactly; `u` is a float."""
    return frozenset(
        (at, v if at[0] == "w" else f"{float(v) * (1 + 1e-9 * 2**0.5):.8e}") for at, v in weights.items()
    )


def follow(seed, rounds):
    """Follow one random model, feeding it messages when it runs dry. Give the number of events."""
    random, events = Random(seed), 0
    model = models.model(random)
    try:
        pair = Pair(model, seed)
    except Unsupported:
        return 0
    supply = [
        part
        for part in model.state.occurrences
        if type(part) is Send and "n" not in re.findall(r"\bn(?=\d)", text(part))
    ]
    for _ in range(rounds):
        if len(pair.state.occurrences) > MOST_OCCURRENCES or len(pair.state.text()) > LONGEST_TEXT:
            pair.remove_messages()
            if len(pair.state.occurrences) > MOST_OCCURRENCES - 3 or len(pair.state.text()) > LONGEST_TEXT:
                break
        match random.randrange(30):
            case 0:
                pair.run.net.serve(requests.REBUILD)
            case 1:
                pair.run.take_up(pair.run.checkpoint())
        try:
            fired = pair.step(compares_law=random.random() < 0.1)
        except AssertionError as error:
            error.add_note(f"{model.source}\n\nin the configuration\n{pair.state.text()}")
            raise
        events += fired
        if supply and (not fired or random.random() < 0.3):
            pair.add(random.choice(supply))
    return events


def test_many_models_for_a_few_steps():
    assert sum(follow(seed, 8) for seed in range(150)) > 200


@pytest.mark.parametrize("seed", [105, 106, 118, 123, 124, 126, 136, 165])
def test_hundreds_of_steps(seed):
    assert follow(seed, 300) > 100
