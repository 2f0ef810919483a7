"""Finds the tables that a theory reads along a graph, and says which cell belongs to which node or edge.

After `each i in post(g, j) { v[i] := v[i] + w[j, i]; }`, `v` is such a *dense table* over the nodes, and `w`
is one over the edges. Their entries need no hashing, and the loop reads them in the order in which they lie.
"""

from bisect import bisect_right
from collections.abc import Iterator
from typing import NamedTuple

lazy import numpy as np
lazy from numpy.typing import NDArray

from rhocalc.calculus.expressions import Reading
from rhocalc.calculus.graphs import Graph
from rhocalc.calculus.terms import subterms
from rhocalc.engine.codegen.lowering import Block
from rhocalc.engine.codegen.routine import Routine
from rhocalc.engine.interface import Address
from rhocalc.interpreter.graph_tables import fits_in_heap
from rhocalc.interpreter.tables.entries import TRACE_SIZE
from rhocalc.theory.rates import is_op

_MOST_CELLS = 2**30


class DenseTable(NamedTuple):
    name: str
    graph: Graph
    is_by_edge: bool
    cells: range  # the first cell of each node or edge

    def cell_of(self, address: Address) -> int | None:
        number = self.graph.edge_number(*address[1:]) if self.is_by_edge else self.graph.position(address[1])
        return None if number is None else self.cells[number]

    def cells_of(self, indices: NDArray[np.int64]) -> NDArray[np.intp] | None:
        """For a row of indices for each entry. It is None unless the nodes are numbered and all are found."""
        size, (starts, targets) = len(self.graph.nodes), self.graph.outgoing
        if not (len(indices) and self.cells and self.graph.is_numbered):
            return None
        if not 0 <= indices.min() <= indices.max() < size:
            return None
        numbers = indices[:, 0]
        if self.is_by_edge:
            known, wanted = np.repeat(np.arange(size) * size, np.diff(starts)) + targets, indices @ [size, 1]
            numbers = np.searchsorted(known, wanted).clip(max=len(known) - 1)
            if (known[numbers] != wanted).any():
                return None
        return self.cells.start + self.cells.step * numbers

    def address(self, cell: int) -> Address:
        number, nodes, (starts, targets) = self.cells.index(cell), self.graph.nodes, self.graph.outgoing
        if not self.is_by_edge:
            return self.name, nodes[number]
        return self.name, nodes[bisect_right(starts, number) - 1], nodes[targets[number]]

    def addresses(self) -> Iterator[Address]:
        nodes, rows = self.graph.nodes, self.graph.outgoing
        if not self.is_by_edge:
            return ((self.name, node) for node in nodes)
        return ((self.name, source, nodes[n]) for row, source in enumerate(nodes) for n in rows.row(row))


def dense_tables(routine: Routine, first_cell: int) -> dict[str, DenseTable]:
    plans, found = routine.plans.values(), dict[str, DenseTable]()
    entries = (entry for plan in plans for entry in (plan.rate.entry, plan.rate.common, plan.update) if entry)
    for name, graph in (pair for entry in entries for pair in _read_along_graphs(entry.block)):
        table = routine.theory.tables[name]
        size, is_by_edge = TRACE_SIZE if table.is_trace else 1, len(table.indices) == 2
        end = first_cell + size * len(graph.outgoing.others if is_by_edge else graph.nodes)
        if name not in found and name not in routine.drawn and end < _MOST_CELLS and fits_in_heap(graph):
            found[name] = DenseTable(name, graph, is_by_edge, range(first_cell, end, size))
            first_cell = end
    return found


def _read_along_graphs(block: Block) -> Iterator[tuple[str, Graph]]:
    """Each table whose index is a neighbour that a loop visits, with the graph."""
    lists = [part for part in subterms(block.source) if is_op(part, "pre", "post")]
    for _, term, _ in block.operands:
        if isinstance(term, Block):
            yield from _read_along_graphs(term)
        elif type(term) is Reading and term.kind in ("weight", "trace") and 1 <= len(term.args) <= 2:
            for one in lists:
                graph, neighbour = one.args[0], term.args[-1 if one.name == "post" else 0]
                if isinstance(graph, Graph) and neighbour is block.variable:
                    yield term.subject, graph
