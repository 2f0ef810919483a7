import networkx as nx
import pytest

import rhocalc
from rhocalc.formats.graphml import write_graphml


def value(folder, text, expression):
    (folder / "graph").write_text(text, encoding="utf-8")
    (folder / "m.rho").write_text('param g = graph("graph");')
    return rhocalc.load(folder / "m.rho").start().value(expression)


@pytest.mark.parametrize("mark", ["NA", "na", "#N/A", "NaN", "NULL", "None", "-", "?"])
def test_a_missing_end_is_not_a_node(tmp_path, mark):
    with pytest.raises(rhocalc.RhoError, match="no target, since") as caught:
        value(tmp_path, f"source,target\n1,2\n2,{mark}\n", "nodes(g)")
    assert caught.value.place.line == 3


def test_among_names_only_an_exported_mark_is_missing(tmp_path):
    text = "source,target,sign\nNa,K,-\nK,Na,+\n"
    assert value(tmp_path, text, '[nodes(g), edge(g, "Na", "K", "sign")]') == [["K", "Na"], "-"]
    with pytest.raises(rhocalc.RhoError, match="no source, since NA"):
        value(tmp_path, text + "NA,K,+\n", "nodes(g)")


GRAPHML = """<graphml {namespace}>
  <key id="d" {scope} attr.name="weight" attr.type="double"><default>0.25</default></key>
  <graph edgedefault="directed">
    <node id="0"/><node id="1"/>
    <edge source="0" target="1"/><edge source="1" target="0"><data key="d">2</data></edge>
  </graph>{more}
</graphml>"""


@pytest.mark.parametrize("namespace", ['xmlns="http://graphml.graphdrawing.org/xmlns"', ""])
@pytest.mark.parametrize("scope", ['for="edge"', 'for="all"', ""])
def test_graphml_defaults_reach_the_edges(tmp_path, namespace, scope):
    text = GRAPHML.format(namespace=namespace, scope=scope, more="")
    assert value(tmp_path, text, '[edge(g, 0, 1, "weight"), edge(g, 1, 0, "weight")]') == [0.25, 2]


def test_a_second_graph_is_not_ignored(tmp_path):
    with pytest.raises(rhocalc.RhoError, match="holds 2 graphs"):
        value(tmp_path, GRAPHML.format(namespace="", scope="", more="<graph/>"), "nodes(g)")


def test_written_graphml_is_well_formed_whatever_the_names(tmp_path):
    write_graphml(nx.DiGraph([("a\x07", "<b>", {"channel": "\x1b"})]), tmp_path / "g.graphml")
    ((source, target, data),) = nx.read_graphml(tmp_path / "g.graphml").edges(data=True)
    assert (source, target, data["channel"]) == (r"a\x07", "<b>", r"\x1b")
