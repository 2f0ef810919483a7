"""Observables of random terms equal what the naive rewriter finds by looking at each occurrence."""

from attrs import evolve
from hypothesis import given, note, settings
from hypothesis import strategies as st
from naive import models, rewriter, seeded
from naive.models import A
from naive.terms import Arm, For, Send, congruent, groups

import rhocalc


def messages(state):
    return [part for part in state.occurrences if type(part) is Send]


def on_a(state):
    return [message for message in messages(state) if congruent(message.channel, A)]


def has_communication(state, binds):
    """`comm` looks at channels alone, so the patterns are taken off."""

    def bare(arm):
        return Arm(tuple(evolve(bind, patterns=None) for bind in arm.binds), arm.body)

    parts = [For(tuple(map(bare, p.arms)), False) if type(p) is For else p for p in state.occurrences]
    return any(len(way.messages) == binds and not way.is_leak for way in rewriter.ways(parts))


def listens_on_a(state):
    arms = [arm for part in state.occurrences if type(part) is For for arm in part.arms]
    return any(len(group) == 1 and congruent(group[0].channel, A) for arm in arms for group in groups(arm))


OBSERVABLES = {
    "count(_)": lambda state: len(messages(state)),
    "count(not a)": lambda state: len(messages(state)) - len(on_a(state)),
    "len(payloads(a))": lambda state: sum(bool(message.values) for message in on_a(state)),
    "holds(out(a) | out(a) | _)": lambda state: len(on_a(state)) > 1,
    "holds(in(a) | _)": listens_on_a,
    "holds(comm(_) | _)": lambda state: has_communication(state, 1),
    "holds(comm(_ & _) | _)": lambda state: has_communication(state, 2),
}
DECLARATIONS = "".join(f"observe o{n} = {text};\n" for n, text in enumerate(OBSERVABLES))


def observed(source):
    result = rhocalc.parse(DECLARATIONS + source).run(until=1e-12, points=2, rng=0, jobs=1)
    return {text: result[f"o{n}"].values.flat[0] for n, text in enumerate(OBSERVABLES)}


@settings(seeded, max_examples=20)
@given(st.randoms(use_true_random=True))
def test_observables_of_random_terms(random):
    model = models.model(random)
    note(model.source)
    assert observed(model.source) == {text: look(model.state) for text, look in OBSERVABLES.items()}


def test_two_instances_of_a_species_keep_their_private_names_apart():
    found = observed("channel a; 2 of new x in { x!() | for (_ <- x & _ <- x) { Nil } }")
    assert not found["holds(comm(_ & _) | _)"]
