"""Finds the cells that one reaction's rate and update refer to."""

from typing import cast

from attrs import Factory, define

from rhocalc.calculus.expressions import If, Loop, Op, Reading
from rhocalc.calculus.processes import Send
from rhocalc.calculus.terms import READY, SAMPLE, TRUE, Env, Term, is_dynamic, substitute
from rhocalc.calculus.values import NeedsGroups, Subset, as_float, boolean, items
from rhocalc.engine.codegen.lowering import Block, Operand, Write
from rhocalc.engine.codegen.routine import Rate
from rhocalc.engine.codegen.underflow import unless_lost
from rhocalc.engine.kernels.machine import RATE, RECTIFIED, TIMES, UNUSED
from rhocalc.engine.network.namespace_counts import namespace_count
from rhocalc.engine.network.species import is_counted
from rhocalc.engine.network.tables import Step, Tables, is_private
from rhocalc.errors import RhoError
from rhocalc.logic.formulae import Equal, Formula
from rhocalc.theory.lattice import denominator_of
from rhocalc.theory.rates import rectified_weight


@define
class Bound:
    """A block's operands, and the cells that it touches. Loops are shared, so theirs stay apart."""

    offset: int = 0
    reads: list[int] = Factory(list)
    writes: list[int] = Factory(list)
    repricing: list[int] = Factory(list)  # the writes that a propensity may depend on
    arrivals: int = 0
    loops: list[Bound] = Factory(list)

    def walk(self) -> list[Bound]:
        return [self, *(part for loop in self.loops for part in loop.walk())] if self.loops else [self]

    def all_reads(self) -> list[int]:
        return [cell for part in self.walk() for cell in part.reads]


class Binder:
    """`near` holds the parts of the redex's species, which include every message on a private channel."""

    def __init__(self, net: Tables, near: dict[Term, int]) -> None:
        self.net = net
        self.near = near

    def rate(self, rate: Rate, env: Env) -> tuple[float, list[Step], list[int]]:
        """A constant, the steps that multiply it, and the cells that those read."""
        steps: list[Step] = []
        if rate.entry is None:
            constant = self._monomial(rate.term, env, steps)
            cells = [cell for _, cell, _ in steps]
        else:
            bound = self.entry(rate.entry.block, env)
            constant, steps, cells = 1.0, [(RATE, rate.entry.number, bound.offset)], bound.all_reads()
        if rate.common:
            known = (rate.common.block,)
            if known not in self.net.loops:
                bound = self.net.loops[known] = self.entry(rate.common.block, env)
                self.net.common_reads[bound.offset] = bound.all_reads()
            offset = self.net.loops[known].offset
            steps.append((RATE, rate.common.number, offset))
            cells += self.net.common_reads[offset]
        return constant, steps, cells

    def _monomial(self, term: Term, env: Env, steps: list[Step]) -> float:
        if not is_dynamic(term):
            return as_float(substitute(term, env), "a rate")
        if type(term) is Reading:
            steps.append((TIMES, self._cell(term, env), 0))
            return 1.0
        if weight := rectified_weight(term):
            steps.append((RECTIFIED, self._cell(weight, env), 0))
            return 1.0
        if type(term) is If:
            return self._monomial(
                term.then if boolean(substitute(term.condition, env)) else term.otherwise, env, steps
            )
        assert type(term) is Op
        if type(loop := term.args[0]) is Loop:
            product = 1.0
            for inner in loop.ranges.each(env):
                factor = self._monomial(loop.body, inner, steps)
                product = unless_lost(product * factor, product, factor)
            return product
        left, right = self._monomial(term.args[0], env, steps), self._monomial(term.args[1], env, steps)
        if term.name == "/" and not right:
            raise RhoError("model", "division by zero", term.place)
        return unless_lost(left * right if term.name == "*" else left / right, left, right)

    def _cell(self, reading: Reading, env: Env) -> int:
        args = [substitute(arg, env) for arg in reading.args]
        if reading.kind != "count":
            if Subset in map(type, args):
                raise NeedsGroups("an index needs to know which binds fired")
            return self.net.entry((reading.subject, *args))
        if type(args[0]) is not Equal:
            return namespace_count(self.net, cast(Formula, args[0]))
        channel = args[0].value
        if not is_private(channel):
            is_fed = is_counted(self.net, channel)
            return self.net.occupancy(channel) if is_fed else namespace_count(self.net, args[0])
        return self.net.constant(
            sum(n for p, n in self.near.items() if type(p) is Send and p.channel == channel)
        )

    def entry(self, block: Block, env: Env) -> Bound:
        bound = Bound()
        numbers = [self._operand(block, operand, env, bound) for operand in block.operands]
        for write in block.writes:
            self._written(write, numbers[write.operand], env, bound)
        bound.offset = self.net.operands(numbers)
        return bound

    def _passes(self, block: Block, passes: list[Env], positions: list[int]) -> Bound:
        """Column by column, so that the entries that a loop walks get consecutive cells."""
        bound = Bound()
        columns = [self._column(block, operand, passes, bound) for operand in block.operands]
        for write in block.writes:
            for cell, env in zip(columns[write.operand], passes, strict=True):
                self._written(write, cell, env, bound)
        bound.offset = self.net.operands(loop_operands(block, columns, positions))
        return bound

    def _column(self, block: Block, operand: Operand, passes: list[Env], bound: Bound) -> list[int]:
        if operand.kind != "loop":
            own = passes if block.varies(operand) else passes[:1]
            return [self._operand(block, operand, env, bound) for env in own] * (
                len(passes) // max(1, len(own))
            )
        column, unfolded = [], 0  # inner loops that were not already known
        before = passes[0][READY].spent if passes else 0
        for env in passes:
            known = len(self.net.loops)
            column.append(self._operand(block, operand, env, bound))
            if len(self.net.loops) > known and (unfolded := unfolded + 1) == SAMPLE:
                env[READY].foresee(before, len(passes))
        return column

    def _written(self, write: Write, cell: int, env: Env, bound: Bound) -> None:
        if cell == UNUSED:
            return
        if self.net.machine.lattice[cell]:
            self.net.refine(cell, write.denominator)
            if write.constants:
                self.net.refine(
                    cell, denominator_of([_attempt(constant, env) for constant in write.constants])
                )
        bound.writes.append(cell)
        # A trace that is written has its readers recomputed only if it leaves its guard.
        if write.table in self.net.routine.priced and not self.net.theory.tables[write.table].is_trace:
            bound.repricing.append(cell)

    def _operand(self, block: Block, operand: Operand, env: Env, bound: Bound) -> int:
        try:
            return self._value(operand, env, bound)
        except RhoError as error:
            if error.kind != "model" or operand not in block.optional:
                raise
            self.net.deferred.append(error)
            return -len(self.net.deferred)

    def _value(self, operand: Operand, env: Env, bound: Bound) -> int:
        kind, term, guard = operand
        if guard is not TRUE and not boolean(substitute(guard, env)):
            return UNUSED
        if isinstance(term, Block):
            bound.loops.append(loop := self._loop(term, env))
            bound.arrivals += loop.arrivals
            return loop.offset
        if kind == "constant":
            return self.net.constant(as_float(substitute(term, env), "a value in a rate or an update"))
        if kind == "cell":
            bound.reads.append(cell := self._cell(cast(Reading, term), env))
            return cell
        bound.arrivals += 1
        return self.net.arrival(substitute(term, env))

    def _loop(self, block: Block, env: Env) -> Bound:
        values = [(name, value) for name, value in env.items() if name in block.free and name is not READY]
        known = (block, *values)
        if known not in self.net.loops or self.near:
            source = substitute(block.source, env)
            drawn = source if block.masked and type(source) is Subset else None
            passes, positions = [], []
            assert block.variable
            for position, item in enumerate(drawn.members if drawn is not None else items(source, "a loop")):
                inner = {**env, block.variable: item}
                if block.condition is TRUE or boolean(substitute(block.condition, inner)):
                    passes.append(inner)
                    positions.append(-1 if drawn is None else position)
            env[READY].spend(len(passes))
            self.net.loops[known] = self._passes(block, passes, positions)
        bound: Bound = self.net.loops[known]
        return bound


def _attempt(constant: Term, env: Env) -> Term:
    try:
        return substitute(constant, env)
    except RhoError:
        return 0  # it stands in a branch that is not taken
    except NeedsGroups:
        return 0.0  # it depends on the draw, so the weight is a float


def loop_operands(block: Block, columns: list[list[int]], positions: list[int]) -> list[int]:
    """A loop's operands, as `Writer.loop` lays them out."""
    rows: list[list[int]] = []
    for position, *cells in zip(positions, *(columns[n] for n in block.columns(varying=True)), strict=True):
        if block.runs and rows and cells == [cell + rows[-1][0] for cell in rows[-1][1:]]:
            rows[-1][0] += 1
        else:
            rows.append([1 if block.runs else position, *cells])
    shared = [columns[n][0] if rows else UNUSED for n in block.columns(varying=False)]
    first = 0 if block.has_headers else 1
    return [len(rows), *(number for row in rows for number in row[first:]), *shared]
