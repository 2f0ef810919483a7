"""Source files, edge lists and GraphML, as people and their programs save them."""

import unicodedata

import networkx as nx
import pytest

import rhocalc
from rhocalc.errors import RhoError
from rhocalc.syntax.imports import IMPORT_DEPTH

SOURCE = 'param θé = 2;\nparam name = "é";\nparam both = [θé, name];\n'
EDGES = "source,target,weight\n0,1,0.5\n1,10,-1.25\n10,2,3\n"
EXPECTED = "[[0, 1, 0.5], [1, 10, -1.25], [10, 2, 3]]"


def edges(folder, text, name="edges.csv"):
    (folder / name).write_bytes(text.encode())
    (folder / "m.rho").write_text(
        f'param g = graph("{name}");'
        'param all = [[j, i, edge(g, j, i, "weight")] for j in nodes(g), i in post(g, j)];'
    )
    return rhocalc.load(folder / "m.rho").program.params["all"]


def value(text):
    return rhocalc.parse("").program.read(text)


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + SOURCE,
        SOURCE.replace("\n", "\r\n"),
        SOURCE.replace("\n", " // note\r"),
        SOURCE.replace(" ", "\t"),
        SOURCE.replace(" ", "\u00a0"),
        unicodedata.normalize("NFD", SOURCE),
    ],
)
def test_source_reads_the_same_however_it_is_saved(tmp_path, text):
    (tmp_path / "m.rho").write_bytes(text.encode())
    assert rhocalc.load(tmp_path / "m.rho").program.params["both"] == (2, "é")


@pytest.mark.parametrize(
    ("encoding", "cause"), [("utf-16", "UTF-16"), ("utf-16-le", "UTF-8"), ("cp1252", "not UTF-8")]
)
def test_another_encoding_is_named(tmp_path, encoding, cause):
    (tmp_path / "m.rho").write_bytes('param x = "é";'.encode(encoding))
    with pytest.raises(RhoError, match=cause):
        rhocalc.load(tmp_path / "m.rho")


@pytest.mark.parametrize(
    "text",
    [
        EDGES,
        "\ufeff" + EDGES.replace("\n", "\r\n"),
        EDGES.replace(",", ";"),
        "sep=;\n" + EDGES.replace(",", ";").replace(".", ","),
        EDGES.replace(",", "\t"),
        EDGES.replace(",", "  "),
        EDGES.replace(",", " , ").upper(),
        "My network,,\n\n" + EDGES.replace("\n", "\n,,\n\n"),
        EDGES.replace("\n", ",,\n") + "# the end\n",
        EDGES.replace("0.5", '"0,5"').replace("-1.25", '"−1,25"'),
        ",weight,target,source\n0,5E-1,1.0,0.0\n1,-1.25,10.0,1.0\n2,+3,2.0,10.0\n",
    ],
)
def test_an_edge_list_reads_the_same_however_it_is_saved(tmp_path, text):
    assert edges(tmp_path, text) == value(EXPECTED)


def test_one_named_node_makes_them_all_strings(tmp_path):
    found = edges(tmp_path, "source,target,weight\nAVAL,2,1\n2,AVAL,true\n")
    assert found == value('[["2", "AVAL", true], ["AVAL", "2", 1]]')


@pytest.mark.parametrize(
    ("text", "message", "line"),
    [
        (EDGES + "0,1,0.5\n", "already on line 2", 5),
        (EDGES + "2,0,0,5\n", "column with no name", 5),
        (EDGES + "Total,,2.25\n", "no target", 5),
        (EDGES + '2,0,"1,5"\n', "one decimal mark", 5),
        (EDGES + '2,0,"1\n2,1,1\n', "never closed", 5),
        ("source;target;weight\n0;1;1.250\n", "decimal or 1250", 2),
        ('source,target,weight\n0,1,"1,250"\n', "decimal or 1250", 2),
        ("source,target,weight,Weight\n", "two columns", 1),
        (EDGES + "2,0,#DIV/0!\n", "not a plain number", 5),
        ("source,target\n", "no edges", 1),
        ("0,1,0.5\n", "needs a header", 1),
        (EDGES + "2,0,\n", "from 2 to 0 has no weight", 1),
    ],
)
def test_a_doubtful_edge_list_is_never_guessed_at(tmp_path, text, message, line):
    with pytest.raises(RhoError, match=message) as caught:
        edges(tmp_path, text)
    assert caught.value.place.line == line


def test_graphml(tmp_path):
    graph = nx.DiGraph([(0, 1, {"weight": 0.5}), (1, 10, {"weight": -1.25}), (10, 2)])
    graph.graph["edge_default"] = {"weight": 3.0}
    text = "\n".join(nx.generate_graphml(graph))
    assert edges(tmp_path, text, "g.graphml") == value(EXPECTED)
    with pytest.raises(RhoError, match="not valid GraphML"):
        edges(tmp_path, text[:-20], "g.graphml")
    twice = nx.MultiDiGraph([(0, 1, {"weight": 1}), (0, 1, {"weight": 2})])
    with pytest.raises(RhoError, match="two edges from 0 to 1"):
        edges(tmp_path, "\n".join(nx.generate_graphml(twice)), "g.graphml")


def test_a_program_is_rebuilt_without_its_files(tmp_path):
    edges(tmp_path, EDGES)
    program = rhocalc.load(tmp_path / "m.rho").program
    (tmp_path / "edges.csv").unlink()
    assert program.with_params({}).params["all"] == value(EXPECTED)


@pytest.mark.parametrize(
    ("files", "message"), [(3, "0.rho -> 1.rho -> 2.rho -> 0.rho"), (IMPORT_DEPTH + 5, "deep")]
)
def test_imports_must_end(tmp_path, files, message):
    for n in range(files):
        (tmp_path / f"{n}.rho").write_text(f'import "{(n + 1) % files}.rho";')
    with pytest.raises(RhoError, match=message):
        rhocalc.load(tmp_path / "0.rho")
