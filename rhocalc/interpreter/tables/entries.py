"""Kernels: the cells of weights and traces. An *entry* of a table gets its first value when it is first met.

Most entries are found by hashing their *address*, a node that holds the table's number and the indices. A
*dense table* has a cell ready for each node or edge of a graph, and there the cell serves as the address.
"""

import math

from rhocalc.engine.kernels.traces import Trace
from rhocalc.engine.network.tables import LARGEST_LATTICE
from rhocalc.interpreter.state import State
from rhocalc.interpreter.tables.records import new_cell
from rhocalc.interpreter.values.arithmetic import denominator_of, ratio, real, to_level
from rhocalc.interpreter.values.equality import canonical
from rhocalc.interpreter.values.graphs import edge_number, position_of
from rhocalc.interpreter.values.heap import FLOAT, RATIO, is_node, kind_of, set_link
from rhocalc.native.host import reserve
from rhocalc.native.kernel import inline, kernel
from rhocalc.native.struct import Record

TRACE_SIZE = len(Trace.fields)


class DenseCells(Record):
    """Where a table keeps the entries of a graph's nodes or edges. It is all zeros for any other table."""

    graph: int  # the slot that holds it
    is_by_edge: int
    first_cell: int
    size: int  # of an entry, in cells


DENSE_CELLS_SIZE = len(DenseCells.fields)


@inline
def dense_cell(s: State, arguments: int) -> int:
    """For the arguments of a FIND_ENTRY, the cell in a dense table, or 0 if that entry is in none."""
    slots, at = s.slots, arguments + 2
    table = DenseCells(s.dense_cells, DENSE_CELLS_SIZE * (slots[s.arguments[at]] >> 1))
    if table.size == 0:
        return 0
    graph, node = slots[table.graph], canonical(s, slots[s.arguments[at + 1]])
    if table.is_by_edge != 0:
        number = edge_number(s, graph, node, canonical(s, slots[s.arguments[at + 2]]))
    else:
        number = position_of(s, graph, node)
    return table.first_cell + table.size * number if number >= 0 else 0


@inline
def is_met(s: State, cell: int) -> bool:
    """Whether a cell of a dense table has been given its first value."""
    return not math.isnan(s.first_dense_values[cell - s.observed_cells])


@inline
def _cells_for(s: State, address: int, size: int) -> int:
    if not is_node(address):
        return address >> 1
    for _ in range(size):
        new_cell(s, 0.0)
    return s.cells - size


@inline
def add_entry(s: State, address: int, cell: int) -> int:
    if not is_node(address):
        s.first_dense_values[cell - s.observed_cells] = s.machine.value[cell]
        s.dense_met += 1
        return cell
    reserve(s.first_values, s.entry_count + 1)
    s.first_values[s.entry_count] = s.machine.value[cell]
    reserve(s.entries, 2 * s.entry_count + 2)
    s.entries[2 * s.entry_count], s.entries[2 * s.entry_count + 1] = address, cell
    s.entry_count += 1
    set_link(s, address, cell)
    return cell


@kernel
def new_weight(s: State, address: int, start: int) -> int:
    cell = _cells_for(s, address, 1)
    s.machine.value[cell], s.machine.lattice[cell] = to_level(s, start), 1.0
    refine(s, cell, start)
    return add_entry(s, address, cell)


@kernel
def new_trace(s: State, address: int, time_constant: float) -> int:
    """A trace's first cell has a lattice of -1, by which it is told from a weight."""
    trace = Trace(s.machine.value, _cells_for(s, address, TRACE_SIZE))
    trace.time_constant, trace.guard_low, trace.guard_high = time_constant, -math.inf, math.inf
    s.machine.lattice[trace.at] = -1.0
    return add_entry(s, address, trace.at)


@kernel
def refine(s: State, cell: int, number: int) -> None:
    """Make a weight's lattice fine enough to hold a number. After a float, it has none."""
    lattice = int(s.machine.lattice[cell])
    if lattice > 0 and kind_of(s, number) == FLOAT:
        s.machine.lattice[cell] = 0.0
    elif lattice > 0 and kind_of(s, number) == RATIO:
        denominator = denominator_of(s, number)
        factor = lattice if lattice == 1 else lattice // math.gcd(lattice, denominator)
        finer = float(factor) * denominator
        s.machine.lattice[cell] = finer if finer <= LARGEST_LATTICE else 0.0


@kernel
def exact_value(s: State, cell: int) -> int:
    """The number that a cell's float stands for."""
    level, lattice = s.machine.value[cell], s.machine.lattice[cell]
    if lattice > 0 and abs(level * lattice) < 2.0**50:
        return ratio(s, math.floor(level * lattice + 0.5), int(lattice))
    return real(s, level)
