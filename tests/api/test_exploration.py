"""Distributions, exports and formulae of a small plastic chain."""

from xml.etree import ElementTree

import networkx as nx
import numpy as np
import pytest
import scipy.io
import scipy.linalg

import rhocalc
from rhocalc.errors import RhoError
from rhocalc.report.text.propensity_formulae import propensity_formulae

PAIR = r"""
    channel net;
    weight w[j, i] = 1;
    key syn[j, i] = comm(@[*net, j, i]) { rate w[j, i]; w[j, i] := min(2, w[j, i] + 0.5); }
    key fade = leak(@[*net, 1, 0]) { rate 0.25; }
    default { rate 0; }
    observe learnt[i in [0, 1]] = w[i, 1 - i];
    observe empty = count(@[*net, _, _]) == 0;
    observe events = fired(syn);
    def Neuron(i) = { for (_ <= @[*net, 1 - i, i]) { @[*net, i, 1 - i]!("<b>$\"") } }
    Neuron(0) | Neuron(1) | 2 of @[*net, 0, 1]!("<b>$\"")
"""


@pytest.fixture(scope="module")
def chain():
    return rhocalc.parse(PAIR).explore()


def test_distributions_and_marginals(chain):
    whole = chain.distribution(1)
    assert whole.values == pytest.approx(scipy.linalg.expm(chain.generator.toarray())[0])
    assert whole.index.names == ["term", "w[0, 1]", "w[1, 0]"]
    assert whole.index.is_unique
    assert chain.term_marginal(1).to_dict() == pytest.approx(whole.groupby("term").sum().to_dict())
    weights = whole.groupby(["w[0, 1]", "w[1, 0]"]).sum().to_dict()
    assert chain.weight_marginal(1).to_dict() == pytest.approx(weights)
    assert chain.marginal("empty").to_dict() == pytest.approx({0: 0, 1: 1})


def test_a_label_is_the_source_of_its_term(chain):
    for text, configuration in zip(chain.table()["term"], chain.configurations, strict=True):
        assert chain.program.read(text) == configuration.term
    assert "<b>" not in chain._repr_html_()


def test_graphs_and_matrices_read_back(chain, tmp_path):
    for suffix in ("graphml", "mtx", "dot", "svg"):
        chain.write(tmp_path / f"chain.{suffix}")
    generator = chain.generator.toarray()
    assert (scipy.io.mmread(tmp_path / "chain.mtx", spmatrix=False).toarray() == generator).all()
    graph = nx.read_graphml(tmp_path / "chain.graphml", int)
    assert (nx.to_numpy_array(graph, weight="rate") == generator - np.diag(generator.diagonal())).all()
    assert graph.edges[0, 1]["keys"] == "syn[0, 1]"
    dot = (tmp_path / "chain.dot").read_text()
    assert dot.count(" -> ") == chain.transitions
    assert r"!(\"<b>$\\\"\")" in dot
    assert ElementTree.parse(tmp_path / "chain.svg").getroot().tag.endswith("svg")
    with pytest.raises(RhoError, match="suffix"):
        chain.write(tmp_path / "chain.txt")


def test_storm_reads_the_export_and_agrees(chain, tmp_path):
    stormpy = pytest.importorskip("stormpy")
    with pytest.warns(UserWarning, match="events: left out"):
        chain.write(tmp_path / "chain.drn")
    model = stormpy.build_model_from_drn(str(tmp_path / "chain.drn"))
    for ours in (
        "P=? [ F<=2 empty ]",
        "P=? [ F[2,2] empty ]",
        "R{learnt[0]}=? [ S ]",
        "R{learnt[1]}=? [ C<=3 ]",
        "R{learnt[1]}=? [ F empty ]",
    ):
        theirs = ours.replace("empty", '"empty"').replace("learnt[", '"learnt_').replace("]}", '"}')
        result = stormpy.model_checking(model, stormpy.parse_properties(theirs)[0])
        assert result.get_value(0) == pytest.approx(chain.solve(ours), rel=2e-6)


def test_drn_names_are_distinct_and_labels_are_not_lost(tmp_path):
    chain = rhocalc.parse("""
        channel c;
        observe x[i in [-1, 1, 0.5]] = count(@[*c, i]);
        observe α = 2;  observe β = 3;  observe x_m1 = 4;  observe init = 5;
        @[*c, -1]!() | for (_ <- @[*c, -1]) { @[*c, 1]!() }
    """).explore()
    notes = " ".join(chain.export(tmp_path / "chain.drn"))
    lines = (tmp_path / "chain.drn").read_text().splitlines()
    assert lines[4].split() == ["x_m1_", "x_1", "x_0p5", "u03b1", "u03b2", "x_m1", "init_"]
    assert [line.partition("] ")[2] for line in lines if line.startswith("state")] == [
        "init x_m1_",
        "deadlock x_1",
    ]
    assert "x[-1] is written as x_m1_" in notes and "`false` for x_0p5" in notes


def test_control_characters_leave_xml_well_formed(tmp_path):
    text = "channel a; param s; observe x[i in [s]] = count(a); a!(s) | for (_ <- a) { Nil }"
    model = rhocalc.parse(text, s="bell\x07\uffff")
    for name in ("chain.svg", "chain.graphml"):
        model.explore().write(tmp_path / name)
    model.quantum().plot(1).figure.savefig(tmp_path / "quantum.svg")
    for name in ("chain.svg", "chain.graphml", "quantum.svg"):
        assert len(ElementTree.parse(tmp_path / name).getroot())


def test_a_neuron_is_the_sum_of_w_times_m():
    model = rhocalc.parse("""
        channel net; weight w[j] = 1;
        key syn[j] = comm(@[*net, j]) { rate w[j]; }  default { rate 0; }
        for (_ <= any 1 of [[*net, j] for j in range(2)]) { Nil }
    """)
    assert [*propensity_formulae(model.program).values()] == [
        "w[0] * count(@[*net, 0]) + w[1] * count(@[*net, 1])"
    ]


def test_a_formula_has_the_value_of_the_propensity_in_every_state():
    model = rhocalc.parse("""
        channel c; weight w[j] = 1 + j;
        key k[j...] = comm(@[*c, j]...) { rate 1 + mean([w[i] for i in j]) / count(@[*c, 0]); }
        default { rate 0; }
        geometry @[*c, 1] = 0.3;
        for (_ <= @[*c, 0] & _ <= any 2 of [[*c, j] for j in range(3)]) { Nil }
        | par (j in range(3)) { (7 - j) of @[*c, j]!() }
    """)
    (formula,) = propensity_formulae(model.program).values()
    chain = model.explore()
    assert np.nan_to_num(chain.values(formula)) == pytest.approx(chain.values("propensity(k)"))


def test_formulae_tell_payloads_apart_and_cut_wide_thresholds_short():
    picky = """
        channel a; key k[n] = comm(a, n) { rate n; } default { rate 0; }
        for (_ <= a) { Nil } | a!(2) | a!(3)
    """
    assert [*propensity_formulae(rhocalc.parse(picky).program).values()] == [
        "2 * count(a!(2)) + 3 * count(a!(3))"
    ]
    wide = "channel c; for (_ <= any 10 of [[*c, j] for j in range(60)]) { Nil }"
    assert "75,394,027,566 groups" in str(propensity_formulae(rhocalc.parse(wide).program))
