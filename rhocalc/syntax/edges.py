"""Graphs from files: edge lists and GraphML."""

from __future__ import annotations

import csv
from pathlib import Path

from rhocalc.calculus.graphs import Edge, Graph
from rhocalc.calculus.terms import Term
from rhocalc.calculus.values import numeral
from rhocalc.syntax.parser import read_source


def read_graph(path: Path, text: str) -> Graph:
    rows = list(csv.DictReader(read_source(path).text.splitlines()))
    edges: list[Edge] = [(int(row["source"]), int(row["target"])) for row in rows]
    attributes: dict[str, dict[Edge, Term]] = {}
    for edge, row in zip(edges, rows, strict=True):
        for name in row.keys() - {"source", "target"}:
            attributes.setdefault(name, {})[edge] = numeral(row[name])
    return Graph(text, (), edges, attributes)
