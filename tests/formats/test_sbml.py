"""SBML of our own, against closed forms and the exact chain."""

import json
import math
import re
import sys

import pytest
from formats.sbml_models import (
    element,
    event,
    load,
    mathml,
    parameter,
    reaction,
    rule,
    samples,
    sbml,
    species,
)
from typer.testing import CliRunner

import rhocalc
from rhocalc.cli.main import application
from rhocalc.syntax import vocabulary
from rhocalc.theory.rates import is_monomial


def propensities(model):
    """Each reaction's at the start, and the ids of those that are read as mass action."""
    rows = [(re.match(r'mass_action\["(.*?)"|.*', row.key), row.propensity) for row in model.check().redexes]
    return {found[1] or found[0]: value for found, value in rows}, {found[1] for found, _ in rows if found[1]}


@pytest.mark.parametrize(
    ("equation", "law", "expected", "mass_action"),
    [
        ("-> A", "k", {"r": 3}, {"r"}),
        ("A + B -> C", "cell * k * A * B", {"r": 3 * 10 * 4}, {"r"}),
        ("2 A -> C", "k * A * (A - 1) / 2", {"r": 3 * 45}, {"r"}),
        ("3 A ->", "k * A * (A - 1) * (A - 2)", {"r": 3 * 720}, {"r"}),
        ("-> C", "k * B", {"r": 12}, {"r"}),
        ("2 A -> C", "k * A^2", {"r": 300}, set()),
        ("A -> C", "k * A / (5 + A)", {"r": 2}, set()),
        ("A -> B", "cell * (k * A - 2 * B)", {"r": 30, "r_backward": 8}, {"r", "r_backward"}),
        ("A -> B", "-(2 * B + -1 * k * A)", {"r": 30, "r_backward": 8}, {"r", "r_backward"}),
        ("A -> B", "k * A * (1 - B / (A * 2)) / (1 + A + B)", {"r": 2, "r_backward": 0.4}, set()),
        ("A -> B", "flux", {"r": 30, "r_backward": 4}, {"r", "r_backward"}),
        ("A -> B", "k * A * (9 - B)", {"r": 150}, set()),
        ("A -> B", "k * (A - 2)", {"r": 24}, set()),
        ("A ->", "(A + B) * (1 - 1 / k)", {"r": 28 / 3}, set()),
        ("A ->", "A^(k - 1) * (A - 2)", {"r": 800}, set()),
        ("A -> B", "k * (A - B) + 2 * (A - B / 4)", {"r": 50, "r_backward": 14}, set()),
        ("free -> B", "k * free", {"r": 15}, set()),
        ("empty + A -> B", "k * A", {"r": 30}, {"r"}),
        ("A -> empty", "k * (A - empty)", {"r": 30, "r_backward": 0}, {"r", "r_backward"}),
        ("A -> B", "piecewise(root(3, 8), A > B && !(A == 3), 1) * log10(A) * twice(B)", {"r": 16}, set()),
        ("A -> B", "k * (A > 5) + 2 * xor(A > B, B > 1, A > 1) - 4 + factorial(k) + tan(0)", {"r": 7}, set()),
    ],
)
def test_a_law_is_the_whole_propensity(equation, law, expected, mass_action):
    model = load(
        element("functionDefinition", mathml("lambda(A, 2 * A)"), id="twice"),
        *(species("A", 10, hasOnlySubstanceUnits=True), species("B", 4), species("C", 0)),
        *(species("empty", 0, boundaryCondition=True), species("free", boundaryCondition=True)),
        *(parameter("k", 3), parameter("flux", constant=False)),
        *(rule("flux", "k * A - B"), rule("free", "9 - B")),
        reaction(equation, law),
    )
    assert propensities(model) == (pytest.approx(expected), mass_action)


def test_a_product_that_is_not_mass_action_needs_no_generated_code():
    model = load(species("A", 10), reaction("2 A ->", "3 * A^2"))
    assert is_monomial(model.program.theory.keys[-1].price)


def test_rules_that_double_at_every_link_are_refused():
    links = [
        (parameter(f"x{n}", constant=False), rule(f"x{n}", f"x{n - 1} * x{n - 1}")) for n in range(1, 40)
    ]
    with pytest.raises(rhocalc.RhoError, match="parts when written out"):
        load(species("x0", 1), *(part for link in links for part in link), reaction("x0 ->", "x39"))


def test_an_irreversible_difference_is_one_reaction():
    model = load(species("A", 2), reaction("-> A", "5 - A", reversible=False))
    assert propensities(model)[0] == {"r": 3}
    assert model.explore().solve("R{A}=? [ I=1 ]") == pytest.approx(5 - 3 / math.e)


def test_a_reversible_reaction_keeps_its_noise():
    model = load(species("A", 3), species("B", 0), reaction("A -> B", "2 * A - B"))
    assert model.explore().solve("S=? [ B == 3 ]") == pytest.approx((2 / 3) ** 3)


def test_a_law_is_not_worked_out_once_its_reactants_are_gone():
    model = load(species("A", 2), species("B", 0), reaction("A ->", "A / (A + B)"))
    assert samples(model, "A", 100)[-1] == 0


def test_concentrations_are_amounts_over_the_compartment():
    parts = [species("A", initialConcentration=5), species("B", 4, hasOnlySubstanceUnits=True)]
    parts += [
        species("S", initialConcentration=0.25, boundaryCondition=True),
        species("T"),
        rule("T", "A + S"),
    ]
    parts += [reaction("A + B + S ->", "cell * k * A * B * S", local={"k": 3}), parameter("k", 100)]
    model = load(*parts, size=2)
    start = model.run(0, points=1, rng=1)
    assert [float(start[name].squeeze()) for name in "ABST"] == [10, 4, 0.5, 10.5]
    assert model.check().propensity == 2 * 3 * 5 * 4 * 0.25
    assert load(*parts, size=2, r_k=6, cell=4).check().propensity == 4 * 6 * 5 * 4 * 0.25


def test_initial_assignments_see_time_zero_and_follow_params():
    parts = [species("A", 1), species("B", 0), parameter("n", 3), parameter("k"), parameter("unused")]
    parts += [parameter("sum", constant=False), rule("sum", "A + time + 1"), reaction("B ->", "k * B")]
    parts += [
        element("initialAssignment", mathml(f), symbol=s)
        for s, f in (("A", "2 * n"), ("B", "sum"), ("k", "B"))
    ]
    assert load(*parts).check().propensity == 7 * 7
    assert load(*parts, n=5).check().propensity == 11 * 11


@pytest.mark.parametrize("law", ["k * A * B", "k * A * B / (1 + 0 * A)", "k * A^2 * 602 / 1506"])
def test_true_moles_need_a_scale(law):
    nanomole = element(
        "unitDefinition", '<listOfUnits><unit kind="mole" scale="-9"/></listOfUnits>', id="substance"
    )
    parts = [
        nanomole,
        species("A", 2.5e-12),
        species("B", 1e-12),
        parameter("k", 1e12),
        reaction("A + B ->", law),
    ]
    with pytest.raises(
        rhocalc.RhoError, match=r"amount of A is not a whole.*molecules_per_unit=6.02214076e\+14"
    ):
        load(*parts).check()
    model = load(*parts, molecules_per_unit=6.02214076e14)
    assert samples(model, "A", 0) == [1506]
    assert model.check().propensity == pytest.approx(1e12 * 1506 * 602 / 6.02214076e14)


WORDS = [*sorted(vocabulary.KEYWORDS), "Int", "count", "pi", "now", "Nil", "amount", "reaction", "_"]


@pytest.mark.parametrize("word", WORDS)
def test_ids_may_be_our_words_and_names_stay_text(word):
    name = "x&#10;param y = fail(&quot;ran&quot;); */"

    def model(s="S", p="p", r="r", **params):
        parts = species("S", 4, name=name), parameter("P", 3, name=name)
        text = sbml(*parts, reaction("S ->", "P^2 / (1 + S) * S / (0 + P)", id="R", name=name))
        return rhocalc.parse(re.sub(r"\b[SPR]\b", lambda id: {"S": s, "P": p, "R": r}[id[0]], text), **params)

    assert [one.check().propensity for one in (model(s=word), model(p=word), model(r=word))] == [
        pytest.approx(2.4)
    ] * 3
    assert model(s=word).program.theory.observables[0].name == word + "'" * (word in ("Nil", "_"))
    param = word + "'" * (word in ("now", "Nil", "amount", "reaction", "_", "default"))
    assert model(p=word, **{param: 5}).check().propensity == pytest.approx(4)


@pytest.mark.parametrize(
    ("part", "complaint"),
    [
        (rule("k", "1", "rateRule"), "the rateRule k, on line 14, has no meaning in a chain"),
        (
            ("rule", element("algebraicRule", mathml("k - 1"))[1]),
            "the algebraicRule of the model m, on line 14",
        ),
        (rule("k", "k + 1"), "the parameter k, on line 11, is defined in terms of itself"),
        (reaction("A ->", "k * delay(A, 1)"), "the kineticLaw of the reaction r, on line 14, uses delay"),
        (reaction("A ->", "k * Z"), "uses Z, which the model does not define"),
        (reaction("A ->", "f(A)"), "calls f, which the model does not define"),
        (reaction("0.5 A ->", "k"), "gives A the stoichiometry 0.5"),
        (reaction("Z ->", "k"), "names Z, which is not a species"),
        (reaction("A ->", "k", fast=True), "the reaction r, on line 14, is marked fast"),
        (reaction("A ->", "k", id="A"), "has the id of an earlier element"),
        (reaction("A ->", "k", id="r&quot;; x"), "valid"),
        (event("e&quot;", "time > 1", k="1"), "valid"),
        (event("e", "A > 1", delay="A", k="1"), "the event e, on line 14, has a delay that changes"),
        (species("B", "1,5"), "not valid SBML"),
        (species("B"), "the species B, on line 9, has no initial amount"),
    ],
)
def test_what_cannot_be_run_is_named_and_placed(part, complaint):
    text = sbml(species("A", 1), parameter("k", 1, constant=False), part)
    with pytest.raises(rhocalc.RhoError, match=re.escape(complaint)) as caught:
        rhocalc.parse(text)
    assert caught.value.place.source.text == text


@pytest.mark.parametrize("text", ["<html></html>", "<sbml", sbml(species("A", 1))[:-20]])
def test_broken_xml_is_a_syntax_error(text):
    with pytest.raises(rhocalc.RhoError) as caught:
        rhocalc.parse(text)
    assert caught.value.kind == "syntax"


def test_without_libsbml_the_error_says_how_to_install_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "libsbml", None)
    with pytest.raises(rhocalc.RhoError, match=r"pip install .*\[sbml\]"):
        load(species("A", 1))


def test_a_converted_file_runs_as_the_original_and_keeps_edits(tmp_path, monkeypatch):
    def command(line, status=0):
        done = CliRunner().invoke(application(), line.split(), catch_exceptions=False)
        assert done.exit_code == status, done.output
        return done.output

    monkeypatch.chdir(tmp_path)
    text = sbml(species("A", 0.5, name="Ca²⁺"), parameter("k", 2), reaction("A ->", "k * A"))
    (tmp_path / "m.xml").write_bytes(("\ufeff\n" + text).replace("\n", "\r\n").encode())
    assert "molecules_per_unit" in command("convert m.xml draft.rho")
    command("convert m.xml m.rho -p molecules_per_unit=100 -p k=3")
    source = (tmp_path / "m.rho").read_text(encoding="utf-8")
    assert 'Reaction("r", k / cell, [A], Nil)' in source and "channel A;  // Ca²⁺" in source
    run = "--until 1 --runs 20 --seed 1 --json"
    original = json.loads(command(f"run m.xml -p molecules_per_unit=100 -p k=3 {run}"))["mean"]
    assert json.loads(command(f"run m.rho {run}"))["mean"] == original
    assert original["A"][0] == 50
    assert "--force" in command("convert m.xml m.rho", 1)
    assert "did you mean k" in command("convert m.xml -p kk=1", 1)
    command("convert m.xml m.xml --force", 1)
    assert (tmp_path / "m.rho").read_text(encoding="utf-8") == source
