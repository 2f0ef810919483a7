"""A theory's rates and updates as one generated function, which the kernel calls through a pointer."""

import ctypes
import math
import textwrap
import time
from collections.abc import Callable
from typing import Any, NamedTuple, cast

from rhocalc.calculus.expressions import readings_in
from rhocalc.calculus.terms import Term, is_dynamic, takes_draws
from rhocalc.calculus.values import is_real
from rhocalc.engine.codegen.lowering import Block, Kernels, Writer, prepared
from rhocalc.engine.codegen.numbers import Bounds, Points
from rhocalc.engine.codegen.underflow import RatePoints, kept
from rhocalc.engine.codegen.updates import write_statements
from rhocalc.engine.kernels.machine import Machine
from rhocalc.logic.formulae import Formula
from rhocalc.logic.index import ChannelIndex
from rhocalc.native.kernel import cached, machine_code
from rhocalc.native.primitives import ROUTINE
from rhocalc.theory.keys import Key, assignments
from rhocalc.theory.lattice import inexact_tables, locals_of
from rhocalc.theory.rates import Split, apart, hides_nothing, is_definite, is_monomial, moves, rate_of, split
from rhocalc.theory.signs import Signs
from rhocalc.theory.theory import Theory

PATIENCE = 0.25  # seconds in the interpreted routine, after which compiling it is likely to pay


class Entry(NamedTuple):
    """One case of the routine, and the operands that it reads."""

    number: int
    block: Block


class Rate(NamedTuple):
    term: Term
    entry: Entry | None  # None for a monomial, which needs no code
    common: Entry | None = None  # a further factor, the same for all indices
    moves: bool = False  # it changes between events, and entry `-1 - entry.number` gives its bounds


class Plan(NamedTuple):
    position: int  # among the theory's keys
    rate: Rate
    update: Entry | None
    split: Split[Rate]  # for a threshold


class Routine:
    """The function starts as Python, so that a short run never waits for the compiler.

    Its machine code gives the same bits. An entry for a rate returns the rate, or NaN if that is undefined.
    An entry for bounds returns the upper one, and leaves the lower in `lower_bound`. An entry for an update
    returns 0, unless a condition or a value to write was undefined or not finite.
    """

    def __init__(self, theory: Theory) -> None:
        blocks = theory.keys_and_ats
        self.theory = theory
        self.positions = {key.name: position for position, key in enumerate(theory.all_keys)}
        self.inexact = inexact_tables(theory)
        self._signs = Signs(theory)
        self._kernels: Kernels = {}
        self._entries: dict[tuple[str, ...], int] = {}  # by the source of each, and then that of its bounds
        self.plans = {key: self._plan(key, position) for position, key in enumerate(blocks)}
        read = [reading for key in blocks for reading in readings_in((key.price, key.update))]
        counted = [cast(Formula, reading.args[0]) for reading in read if reading.kind == "count"]
        self.counted = ChannelIndex((channel, True) for channel in counted if is_definite(channel))
        self.drawn = {  # for each table whose entries start at a random value, the code that draws one
            name: self._computed(table.value)
            for name, table in theory.tables.items()
            if takes_draws(table.value)
        }
        self.plastic = {step.target.subject for step in assignments(*(key.update for key in theory.all_keys))}
        self.priced = {reading.subject for key in blocks for reading in readings_in(key.price)}
        if theory.blocks:
            # What a body sends may depend on any weight, and a capacity depends on that.
            self.priced |= {name for name, table in theory.tables.items() if not table.is_trace}
        self.source = _function(self._entries)
        scope: dict[str, Any] = {**self._kernels, "math": math, "Machine": Machine}
        exec(compile(self.source, "<theory>", "exec", dont_inherit=True), scope)
        self.function: Callable[[Machine, int, int], float] = scope["theory"]
        self.address = 0
        self.spent = 0.0
        self._looked = not self._entries

    def interpreted(self, machine: Machine) -> Any:
        """A C function that runs the Python form on this machine. Keep it for as long as it may be called."""

        def call(_: int, entry: int, base: int) -> float:
            start = time.perf_counter()
            result = self.function(machine, entry, base)
            self.spent += time.perf_counter() - start + 1e-6
            return result

        callback = ROUTINE(call)
        # `ctypes.cast` would make a cycle, which would keep the machine's arrays alive.
        machine.routine = self.address or ctypes.c_uint64.from_address(ctypes.addressof(callback)).value
        return callback

    def hasten(self, machine: Machine) -> None:
        """Switch to machine code if an earlier run left some, or if this one has gone on long enough."""
        if not self.address and (
            self.spent > PATIENCE or (not self._looked and cached(self.function, self.source))
        ):
            self.address = machine_code(self.function, self.source, "this theory's rates and updates")
        self._looked = True
        if self.address:
            machine.routine = self.address

    def _plan(self, key: Key, position: int) -> Plan:
        update = None
        if key.update:
            writer = Writer(self._kernels, in_update=True)
            write_statements(Points(writer, self.inexact, locals_of(key)), key.update)
            update = self._entry(writer.top, writer.source("float(bad)"))
        term = rate_of(key)
        rate = self._rate(term)
        parts = Split(rate, UNIT, None, {})
        if any(index.collects for index in key.indices):
            common, factor, summand, over = whole = split(term)
            is_plain = moves(common) or hides_nothing(whole, self._signs)
            shared = self._rate(common) if is_plain else self._coded(common)
            parts = Split(shared, self._rate(factor), None if summand is None else self._rate(summand), over)
        return Plan(position, rate, update, parts)

    def _rate(self, term: Term) -> Rate:
        if moves(term):
            return Rate(term, self._computed(term), moves=True)
        own, common = apart(term, self._signs)
        if common is not None:
            return self._whole(own)._replace(common=self._computed(common, RatePoints))
        return self._whole(term)

    def _whole(self, term: Term) -> Rate:
        if is_monomial(term):
            term = kept(term) if is_dynamic(term) else prepared(kept(term))
            return Rate(float(term) if is_real(term) and -1e300 < term < 1e300 else term, None)
        return self._coded(term)

    def _coded(self, term: Term) -> Rate:
        return Rate(term, self._computed(term, RatePoints))

    def _computed(self, term: Term, code: type[Points] = Points) -> Entry:
        writer = Writer(self._kernels)
        source = writer.source(code(writer, self.inexact, {}).number(term))
        return self._entry(writer.top, source, *([self._bounds(term)] if moves(term) else []))

    def _bounds(self, term: Term) -> str:
        writer = Writer(self._kernels)
        bounds = writer.temporary(Bounds(writer, self.inexact).number(term))
        writer.lines.append(f"m.lower_bound = {bounds}[0]")
        return writer.source(f"{bounds}[1]")

    def _entry(self, block: Block, *sources: str) -> Entry:
        """Keys of one shape share their code."""
        return Entry(self._entries.setdefault(sources, len(self._entries)), block)


UNIT = Rate(1.0, None)


def _function(entries: dict[tuple[str, ...], int]) -> str:
    cases = [
        f"if entry == {case}:\n{textwrap.indent(body, '    ')}"
        for sources, number in entries.items()
        for case, body in zip((number, -1 - number), sources, strict=False)
    ]
    body = "\n".join(["v = m.value", "o = m.operand", "bad = 0", *cases, "return 0.0"])
    return f"def theory(m: Machine, entry: int, base: int) -> float:\n{textwrap.indent(body, '    ')}\n"
