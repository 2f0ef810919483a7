"""Reads and writes GraphML."""

from typing import Any
from xml.etree import ElementTree

import networkx as nx

from rhocalc.errors import RhoError, Source
from rhocalc.files import FilePath, replacing
from rhocalc.formats.escaping import visible


def read_graphml(source: Source) -> nx.Graph[str]:
    """The file's one graph, with each edge given the defaults of the attributes that it lacks."""
    try:
        root = ElementTree.fromstring(source.text.lstrip())
        if (graphs := len(root.findall("{*}graph"))) > 1:
            raise ValueError(f"it holds {graphs} graphs, and must hold one")
        for key in root.iterfind("{*}key"):
            if key.get("for", "all") == "all":  # networkx drops the default of such a key
                key.set("for", "edge")
        for element in root.iter():  # networkx reads a file without the namespace only in one spelling
            if not element.tag.startswith("{"):
                element.tag = f"{{{nx.GraphMLReader.NS_GRAPHML}}}{element.tag}"
        graph: nx.Graph[str] = nx.parse_graphml(ElementTree.tostring(root, "unicode"))
    except (SyntaxError, nx.NetworkXError, LookupError, ValueError, TypeError, AttributeError) as error:
        raise RhoError("io", f"{source.name} is not valid GraphML: {error}") from None
    for _, _, data in graph.edges(data=True):
        data.update(graph.graph["edge_default"] | data)
    return graph


def write_graphml(graph: nx.DiGraph[Any], path: FilePath) -> None:
    def safe(value: Any) -> Any:
        if isinstance(value, dict):
            return {safe(name): safe(inner) for name, inner in value.items()}
        return visible(value) if isinstance(value, str) else value

    numbered: nx.MultiDiGraph[Any] = nx.MultiDiGraph()  # GraphML's edge ids must differ across the file
    numbered.add_nodes_from((safe(node), safe(data)) for node, data in graph.nodes(data=True))
    for number, (source, target, data) in enumerate(graph.edges(data=True)):
        numbered.add_edge(safe(source), safe(target), number, **safe(data))
    with replacing(path) as scratch:
        nx.write_graphml(numbered, scratch, named_key_ids=True)
