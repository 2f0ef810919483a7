"""Damaged SBML gives a model that runs, or our own error."""

import re
from contextlib import suppress

import pytest
from formats.sbml_models import element, event, mathml, parameter, reaction, rule, sbml, species
from hypothesis import given, note, settings
from hypothesis import strategies as st
from naive import seeded

import rhocalc

WHOLE = sbml(
    element("functionDefinition", mathml("lambda(x, y, x / (1 + y))"), id="f"),
    species("A", 20),
    species("B", initialConcentration=2),
    species("C", 1, boundaryCondition=True),
    parameter("k", 0.5),
    parameter("total", constant=False),
    element("initialAssignment", mathml("2 * k"), symbol="C"),
    rule("total", "A + 2 * B"),
    reaction("2 A -> B", "cell * (k * A * (A - 1) - back * B)", local={"back": 2}),
    reaction("C -> A", "piecewise(f(C, total), A < 30, exp(-k))", id="feed", reversible=False),
    event("reset", "time >= 0.1", A="10"),
)
VALUES = [
    "",
    "A",
    "k",
    "f",
    "cell",
    "feed",
    "total",
    "0",
    "-1",
    "0.5",
    "1e400",
    "NaN",
    "INF",
    "true",
    "a b",
    "9" * 30,
]
OPERATORS = ["plus", "divide", "power", "root", "log", "factorial", "and", "not", "lt", "sin", "floor", "pi"]


def damaged(random):
    """The XML stays well formed, so the damage reaches the translation."""
    text = WHOLE
    for _ in range(random.randint(1, 3)):
        pattern, choices = random.choice(
            [
                (r'(?<==")(?!http|1\.0|UTF)[^"]*(?=")', VALUES),
                (r"(?<=<ci>)[^<]*|(?<=<cn>)[^<]*|(?<=\"integer\">)[^<]*", VALUES),
                (r"(?<=<)\w+(?=/>)", OPERATORS),
                (r' (?!xmlns|version|encoding)\w+="[^"]*"', [""]),
                (r"<(\w+)[^<>]*>[^<>]*</\1>", ["", r"\g<0>\g<0>"]),
                (r"<(math|apply|kineticLaw|trigger|piece|bvar)\b.*?</\1>", ["", r"\g<0>\g<0>"]),
            ]
        )
        found = random.choice(list(re.finditer(pattern, text)))
        text = text[: found.start()] + found.expand(random.choice(choices)) + text[found.end() :]
    return text


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("sbml") / "m.xml"


def test_the_whole_model_runs(path):
    path.write_text(WHOLE)
    assert rhocalc.load(path).run(1, rng=1).attrs["events"] > 0


@pytest.mark.filterwarnings("ignore::UserWarning")
@settings(seeded, max_examples=100)
@given(st.randoms(use_true_random=True))
def test_damaged_models(path, random):
    path.write_text(text := damaged(random))
    note(text)
    with suppress(rhocalc.RhoError):
        rhocalc.load(path).run(1, steps=100, rng=1)
