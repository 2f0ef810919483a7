"""The engine's redexes, rates and successors equal those of the naive rewriter, along random paths."""

from unittest import mock

import pytest
from hypothesis import given, note, settings
from hypothesis import strategies as st
from naive import models, rewriter, seeded
from naive.rewriter import totals

import rhocalc
from rhocalc.calculus.processes import parallel
from rhocalc.engine.kernels import threshold_groups
from rhocalc.engine.kernels.firing import fire
from rhocalc.engine.kernels.machine import FIRED, NEEDS_PRODUCTS
from rhocalc.engine.kernels.propensity import current
from rhocalc.engine.network import pooling
from rhocalc.engine.network.breakdown import multiplicity, present
from rhocalc.engine.network.network import Network
from rhocalc.engine.network.species import reached, tied

STEPS = 4
MOST_OCCURRENCES = 16


class Draws:
    """Stands in for uniform numbers that are scaled and compared, to follow both sides of each comparison."""

    def __init__(self, script):
        self.script, self.taken, self.untried, self.chance = script, [], [], 1.0

    def __mul__(self, scale):
        self.scale = scale
        return self

    def __lt__(self, bound):
        p = min(1.0, bound / self.scale) if self.scale else 0.0
        if not 0 < p < 1:
            return p > 0
        if len(self.taken) >= len(self.script):
            self.untried.append([*self.taken, False])
        self.taken.append(self.script[len(self.taken)] if len(self.taken) < len(self.script) else True)
        self.chance *= p if self.taken[-1] else 1 - p
        return self.taken[-1]


def firings(net):
    """Every outcome of every enabled reaction: its index, its propensity and the network after it."""
    for index in net.enabled():
        scripts = [[]]
        while scripts:
            draws, after = Draws(scripts.pop()), net.borrow()
            with mock.patch.object(threshold_groups, "uniform", lambda _, draws=draws: draws):
                while (status := fire(after.machine, after.machine.effect, index)) == NEEDS_PRODUCTS:
                    after.resolve(index)
                    after.settle()
            assert status == FIRED
            scripts += draws.untried
            yield index, current(net.machine, index) * draws.chance, after


def rounded(weights):
    """`w` is exact, so it is compared exactly; `u` is a float."""
    return frozenset((at, v if at[0] == "w" else round(float(v) + 1e-7 / 7, 9)) for at, v in weights.items())


def follow(model, random, writes_out=False):
    """Compare the two laws at each step of one path. The answer is the number of steps taken."""
    program = rhocalc.parse(model.source).program
    net, state = Network.start(program.theory, program.term, writes_out=writes_out), model.state
    terms = {}

    def term_of(state):
        if (text := state.text()) not in terms:
            terms[text] = parallel(tied(list(reached(program.read(text), in_bulk=False))))
        return terms[text]

    def weights_of(net):
        return model.state.weights | {at: now for at, (_, now) in net.changed_weights().items()}

    for taken in range(STEPS):
        if len(state.occurrences) > MOST_OCCURRENCES:
            return taken
        match random.choice(["grow on demand", "grow on demand", "anticipate", "restore"]):
            case "anticipate" if not taken and "new" not in model.source:
                net.anticipate()
            case "restore":
                net = net.restored(net.configuration(living_only=True))
        net.settle()
        assert net.term() == term_of(state)
        steps = list(rewriter.steps(model.theory, state))
        redexes = totals((net.reactions[n].key.name, multiplicity(net, n)) for n in present(net))
        assert redexes == pytest.approx(totals((step.key, step.share) for step in steps)), state.text()

        naive = [((s.key, term_of(s.after), rounded(s.after.weights)), s) for s in steps if s.propensity]
        engine = [
            ((net.reactions[index].key.name, after.term(), rounded(weights_of(after))), propensity, after)
            for index, propensity, after in firings(net)
        ]
        expected = totals((outcome, step.propensity) for outcome, step in naive)
        found = totals((outcome, propensity) for outcome, propensity, _ in engine)
        differences = [
            (key, term, dict(weights - rounded(state.weights)), found.get(one), expected.get(one))
            for one in found.keys() | expected.keys()
            if found.get(one, 0) != pytest.approx(expected.get(one, 0), rel=1e-9, abs=0)
            for key, term, weights in [one]
        ]
        assert not differences, state.text()
        if not engine:
            return taken
        outcome, _, net = random.choice(engine)
        state = dict(naive)[outcome].after
    return STEPS


@settings(seeded, max_examples=90)
@given(st.randoms(use_true_random=True))
def test_random_terms_and_theories(random):
    model = models.model(random)
    note(model.source)
    follow(model, random)


@pytest.mark.parametrize("wide", [False, True])
@settings(seeded, max_examples=25)
@given(st.randoms(use_true_random=True))
def test_with_every_reaction_in_a_pool(wide, random):
    model = models.model(random, wide=wide)
    note(model.source)
    with mock.patch.multiple(pooling, CROWD=0, FEW_REACTIONS=0):
        follow(model, random)


@pytest.mark.parametrize("writes_out", [False, True])
@settings(seeded, max_examples=20)
@given(st.randoms(use_true_random=True))
def test_wide_thresholds(writes_out, random):
    model = models.model(random, wide=True)
    note(model.source)
    follow(model, random, writes_out)
