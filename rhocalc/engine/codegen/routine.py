"""A theory's rates and updates as one generated function, which the kernel calls through a pointer."""

import ctypes
import math
import textwrap
import time
from collections.abc import Callable
from typing import Any, NamedTuple

from rhocalc.calculus.expressions import probes
from rhocalc.calculus.terms import Term, is_dynamic
from rhocalc.calculus.values import REALS
from rhocalc.engine.codegen import arithmetic
from rhocalc.engine.codegen.lowering import Block, Lowering, prepared
from rhocalc.engine.kernels.machine import Machine
from rhocalc.engine.kernels.timers import schedule
from rhocalc.logic.index import ChannelIndex
from rhocalc.native.kernel import KERNELS, cached, machine_code
from rhocalc.native.primitives import ROUTINE
from rhocalc.theory.keys import Key, assignments
from rhocalc.theory.lattice import inexact_tables, locals_of
from rhocalc.theory.rates import Split, apart, is_monomial, rate_of, split
from rhocalc.theory.theory import Theory

PATIENCE = 0.25  # seconds in the interpreted routine, after which compiling it is likely to pay


class Entry(NamedTuple):
    number: int
    block: Block


class Rate(NamedTuple):
    term: Term
    entry: Entry | None  # None for a monomial, which needs no code
    common: Entry | None = None  # a further factor, the same for all indices


class Plan(NamedTuple):
    position: int  # among the theory's keys
    rate: Rate
    update: Entry | None
    split: Split  # for a threshold; its three terms are Rates


class Routine:
    """It starts as Python, so that a short run never waits for the compiler. Both give the same bits."""

    def __init__(self, theory: Theory) -> None:
        blocks = theory.keys_and_ats
        self.theory = theory
        self.positions = {key.name: position for position, key in enumerate(theory.all_keys)}
        self.inexact = inexact_tables(blocks)
        self._entries: dict[str, int] = {}
        self.plans = {key: self._plan(key, position) for position, key in enumerate(blocks)}
        read = [probe for key in blocks for probe in probes((key.price, key.update))]
        self.counted = ChannelIndex((probe.args[0], True) for probe in read if probe.kind == "count")
        self.plastic = {step.target.subject for step in assignments(*(key.update for key in theory.all_keys))}
        self.priced = {probe.subject for key in blocks for probe in probes(key.price)}
        if theory.blocks:
            # What a body sends may depend on any weight, and a capacity depends on that.
            self.priced |= {name for name, table in theory.tables.items() if not table.is_trace}
        self.source = _function(self._entries)
        kernels = {name: f for name, f in vars(arithmetic).items() if callable(f) and f in KERNELS}
        scope: dict[str, Any] = {**kernels, "math": math, "schedule": schedule, "Machine": Machine}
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
        machine.routine = self.address or ctypes.cast(callback, ctypes.c_void_p).value or 0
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
            lowering = Lowering(self.inexact, locals_of(key), in_update=True)
            lowering.statements(key.update)
            update = self._entry(lowering, "float(bad)")
        term = rate_of(key)
        rate = self._rate(term)
        parts = Split(rate, UNIT, None, {})
        if any(index.collects for index in key.indices):
            common, factor, summand, over = split(term)
            parts = Split(
                self._rate(common), self._rate(factor), None if summand is None else self._rate(summand), over
            )
        return Plan(position, rate, update, parts)

    def _rate(self, term: Term) -> Rate:
        own, common = apart(term)
        if common is not None:
            return self._rate(own)._replace(common=self._computed(common))
        if is_monomial(term):
            term = term if is_dynamic(term) else prepared(term)
            return Rate(float(term) if type(term) in REALS and abs(term) < 1e300 else term, None)
        return Rate(term, self._computed(term))

    def _computed(self, term: Term) -> Entry:
        lowering = Lowering(self.inexact, {}, in_update=False)
        return self._entry(lowering, lowering.number(term))

    def _entry(self, lowering: Lowering, result: str) -> Entry:
        """Keys of one shape share their code."""
        return Entry(self._entries.setdefault(lowering.source(result), len(self._entries)), lowering.top)


UNIT = Rate(1.0, None)


def _function(entries: dict[str, int]) -> str:
    cases = [f"if entry == {number}:\n{textwrap.indent(body, '    ')}" for body, number in entries.items()]
    body = "\n".join(["v = m.value", "o = m.operand", "bad = 0", *cases, "return 0.0"])
    return f"def theory(m: Machine, entry: int, base: int) -> float:\n{textwrap.indent(body, '    ')}\n"
