"""Working out, for one reaction, the cells that its rate and its update refer to."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from rhocalc.calculus.expressions import If, Probe
from rhocalc.calculus.processes import Send
from rhocalc.calculus.terms import READY, TRUE, Env, Term, is_dynamic, substitute
from rhocalc.calculus.values import Subset, as_float, boolean, items
from rhocalc.errors import RhoError
from rhocalc.network.lowering import Block, Operand
from rhocalc.network.machine import RATE, TIMES, UNUSED
from rhocalc.network.routine import Rate
from rhocalc.network.tables import Step, Tables, is_private


class Bound(NamedTuple):
    """A block's operands, and the cells that its own statements touch. Loops are shared, so they stay apart."""

    offset: int
    reads: list[int]
    writes: list[int]
    repricing: list[int]  # the writes that a propensity may depend on
    arrivals: int
    loops: list[Bound]

    def walk(self) -> Iterator[Bound]:
        yield self
        for loop in self.loops:
            yield from loop.walk()


class Binder:
    """`near` holds the parts of the species in the redex, which is where a private channel's messages are."""

    def __init__(self, net: Tables, near: dict[Term, int]) -> None:
        self.net = net
        self.near = near

    def rate(self, rate: Rate, env: Env) -> tuple[float, list[Step], list[int]]:
        """A constant, the steps that multiply it, and the cells that those read."""
        if rate.entry is None:
            cells: list[int] = []
            constant = self._monomial(rate.term, env, cells)
            return constant, [(TIMES, cell, 0) for cell in cells], cells
        bound = self.block(rate.entry.block, [env])
        return (
            1.0,
            [(RATE, rate.entry.number, bound.offset)],
            [cell for part in bound.walk() for cell in part.reads],
        )

    def _monomial(self, term: Term, env: Env, cells: list[int]) -> float:
        if not is_dynamic(term):
            return as_float(substitute(term, env), "a rate")
        if type(term) is Probe:
            cells.append(self._cell(term, env))
            return 1.0
        if type(term) is If:
            return self._monomial(
                term.then if boolean(substitute(term.condition, env)) else term.otherwise, env, cells
            )
        if term.name == "prod":
            product = 1.0
            for inner in term.args[0].ranges.each(env):
                product *= self._monomial(term.args[0].body, inner, cells)
            return product
        left, right = self._monomial(term.args[0], env, cells), self._monomial(term.args[1], env, cells)
        if term.name == "/" and not right:
            raise RhoError("model", "division by zero", term.place)
        return left * right if term.name == "*" else left / right

    def _cell(self, probe: Probe, env: Env) -> int:
        args = [substitute(arg, env) for arg in probe.args]
        if probe.kind != "count":
            for index in args:
                if type(index) is Subset:
                    items(index, "an index")
            return self.net.entry((probe.subject, *args))
        channel = args[0].value
        if not is_private(channel):
            return self.net.occupancy(channel)
        return self.net.constant(
            sum(n for p, n in self.near.items() if type(p) is Send and p.channel == channel)
        )

    def block(self, block: Block, passes: list[Env], positions: list[int] | None = None) -> Bound:
        """Column by column, so that the entries that a loop walks get consecutive cells."""
        columns: list[list[int]] = []
        inner: list[Bound] = []
        reads: list[int] = []
        arrivals = 0
        for operand in block.operands:
            each = passes if block.variable is None or block.varies(operand) else passes[:1]
            column = [self._operand(operand, env, inner) for env in each]
            reads += column if operand.kind == "cell" else ()
            arrivals += len(passes) * (operand.kind == "arrival")
            columns.append(column if each is passes else column * len(passes))
        writes: list[int] = []
        repricing: list[int] = []
        for position, table, constants in block.writes:
            for cell, env in zip(columns[position], passes, strict=True):
                if cell != UNUSED:
                    if self.net.machine.lattice[cell]:
                        self.net.refine(
                            cell, constants and [_attempt(constant, env) for constant in constants]
                        )
                    writes.append(cell)
                    repricing += [cell] * (table in self.net.routine.priced)
        numbers = (
            [column[0] for column in columns]
            if block.variable is None
            else _rows(block, columns, positions or [])
        )
        arrivals += sum(loop.arrivals for loop in inner) * len(passes)
        return Bound(self.net.operands(numbers), reads, writes, repricing, arrivals, inner)

    def _operand(self, operand: Operand, env: Env, inner: list[Bound]) -> int:
        kind, term, guard = operand
        if guard is not TRUE and not boolean(substitute(guard, env)):
            return UNUSED
        if kind == "constant":
            return self.net.constant(as_float(substitute(term, env), "a value in a rate or an update"))
        if kind == "cell":
            return self._cell(term, env)
        if kind == "arrival":
            return self.net.arrival(substitute(term, env))
        inner.append(self._loop(term, env))
        return inner[-1].offset

    def _loop(self, block: Block, env: Env) -> Bound:
        values = [(name, value) for name, value in env.items() if name in block.free and name is not READY]
        known = (block, *values)
        if known not in self.net.loops or self.near:
            source = substitute(block.source, env)
            drawn = block.masked and type(source) is Subset
            passes, positions = [], []
            assert block.variable
            for position, item in enumerate(source.members if drawn else items(source, "a loop")):
                inner = {**env, block.variable: item}
                if block.condition is TRUE or boolean(substitute(block.condition, inner)):
                    passes.append(inner)
                    positions.append(position if drawn else -1)
            env[READY].spend(len(passes))
            self.net.loops[known] = self.block(block, passes, positions)
        bound: Bound = self.net.loops[known]
        return bound


def _attempt(constant: Term, env: Env) -> Term:
    """A constant that cannot be worked out stands in a branch that is not taken."""
    try:
        return substitute(constant, env)
    except RhoError:
        return 0


def _rows(block: Block, columns: list[list[int]], positions: list[int]) -> list[int]:
    """The number of rows, then each under its header: a length in a loop of runs, or else a position."""
    strides = [int(block.varies(operand)) for operand in block.operands]
    rows: list[list[int]] = []
    for position, *cells in zip(positions, *columns, strict=True):
        if (
            block.runs
            and rows
            and cells == [c + rows[-1][0] * s for c, s in zip(rows[-1][1:], strides, strict=True)]
        ):
            rows[-1][0] += 1
        else:
            rows.append([1 if block.runs else position, *cells])
    return [len(rows), *(number for row in rows for number in row)]
