"""Whether a model has finitely many configurations, and why. In general that is undecidable."""

from collections.abc import Iterator
from fractions import Fraction
from math import inf
from typing import NamedTuple, cast

from rhocalc.calculus.expressions import If, Op, Reading, readings_in
from rhocalc.calculus.printing import brief, channel_text, shortened
from rhocalc.calculus.terms import Compound, Env, Term, Var, is_dynamic, subterms
from rhocalc.theory.admissibility.conditions import IRRATIONAL
from rhocalc.theory.analysis.petri_net import Balance, Net, Pool
from rhocalc.theory.analysis.survey import UNKNOWN, Survey
from rhocalc.theory.keys import Assign, Branch, Each, Key, Statement, statements
from rhocalc.theory.lattice import lattice_constants, locals_of
from rhocalc.theory.rates import is_op
from rhocalc.theory.theory import Theory

Guards = tuple[tuple[Term, bool], ...]  # the conditions around a statement, each with whether it holds


class Finiteness(NamedTuple):
    finite: bool | None  # None if it cannot be told
    reason: str


def finiteness(theory: Theory, survey: Survey) -> Finiteness:
    if not (survey.receipts or survey.sends or theory.interventions):
        return Finiteness(True, "there is no process")
    if clock := _clock(theory, survey):
        return Finiteness(False, f"{clock} makes time part of the configuration")
    if _draws(theory, survey):
        return Finiteness(None, "a random draw may give endlessly many values")
    if survey.runs_data:
        return Finiteness(None, "a receipt runs a process that it receives, and that may grow the term")
    net = Net(theory, survey)
    endless = net.endless()
    if not endless:
        return Finiteness(True, "every firing draws on a supply that runs out")

    fresh = set(survey.private.values())

    def is_one_channel(channel: Term) -> bool:
        if type(channel) is tuple:
            return all(map(is_one_channel, channel))
        return channel is not UNKNOWN and channel not in fresh

    def is_capped(pool: Pool) -> bool:
        return pool.is_channel and is_one_channel(pool.holds) and theory.capacity(pool.holds)[0] < inf

    balance = Balance(endless, lambda _: False)
    if balance.growing is None and balance.is_uniform:
        why = "fan-out is at most the threshold everywhere"
    elif balance.growing is None:
        why = "no firing adds to a weighted count of the messages"
    elif theory.capacities and (balance := Balance(endless, is_capped)).growing is None:
        why = "capacities bound every channel that could grow"
    else:
        return Finiteness(None, _may_grow(balance.growing))
    for transition in endless:
        if transition.body.computes is not None:
            channel = transition.body.computes
            values = "that a receipt computes" if channel is UNKNOWN else f"sent on {_named(channel)}"
            return Finiteness(None, f"the values {values} may grow")
    writes = [(write, guards, key) for key in theory.all_keys for write, guards in _writes(key.update)]
    for write, guards, key in writes:
        if doubt := _why_unbounded(write, guards, key, theory):
            return Finiteness(None, f"the weight {write.target.subject} {doubt}")
    return Finiteness(True, why + ", and the weights stay on a bounded lattice" * bool(writes))


def _clock(theory: Theory, survey: Survey) -> str:
    steps = tuple([step for key in theory.all_keys for step in statements(key.update)])
    for reading in readings_in((steps, *(key.price for key in theory.all_keys))):
        if reading.kind in ("trace", "now"):
            return f"the trace {reading.subject}" if reading.kind == "trace" else "`now`"
    return "`at`" if theory.interventions else "`after`" if survey.has_delays else ""


def _draws(theory: Theory, survey: Survey) -> bool:
    updates = [key.update for key in theory.all_keys]
    initial = [table.value for table in theory.tables.values()]
    return any(
        type(part) is Reading and part.kind == "draw"
        for part in subterms((*survey.receipts, *updates, *initial))
    )


def _named(channel: Term) -> str:
    text = "a computed channel" if channel is UNKNOWN else channel_text(channel)
    return shortened(text.removesuffix(", _]") + " ..._]" if text.endswith(", _]") else text, 60)


def _may_grow(pool: Pool | None) -> str:
    assert pool
    if pool.is_channel:
        return f"messages may pile up on {_named(pool.holds)}; a `capacity` would bound them"
    return f"copies of {brief(pool.holds, 60)} may pile up"


class _Drift(NamedTuple):
    """Positive on a side to which a write can move an entry, and -inf where a constant bounds the result."""

    up: float
    down: float


def _writes(update: tuple[Statement, ...], guards: Guards = ()) -> Iterator[tuple[Assign, Guards]]:
    for step in update:
        if type(step) is Assign:
            yield step, guards
        elif type(step) is Each:
            yield from _writes(step.body, guards)
        elif type(step) is Branch:
            yield from _writes(step.then, (*guards, (step.condition, True)))
            yield from _writes(step.otherwise, (*guards, (step.condition, False)))


def _why_unbounded(write: Assign, guards: Guards, key: Key, theory: Theory) -> str:
    """Why a write may give its weight endlessly many values, or nothing if it cannot."""
    (target, value), definitions = write, locals_of(key)
    constants = lattice_constants(value, target, definitions)
    if constants is None or any(map(_rounds, (*constants, theory.tables[target.subject].value))):
        return "is not on a lattice: it must start at a rational and only add, assign or clamp to rationals"
    drift = _drift(value, definitions)
    sides = {side for guard in guards for side in _bounded_sides(target, *guard) if inf not in drift}
    if drift.up > 0 and "above" not in sides:
        return "may grow without bound; cap it with min or clamp"
    if drift.down > 0 and "below" not in sides:
        return "may fall without bound; floor it with max or clamp"
    return ""


def _rounds(constant: Term) -> bool:
    if type(constant) is Op and constant.name in IRRATIONAL:
        return True
    inner = constant.fields() if isinstance(constant, Compound) else constant
    return any(map(_rounds, inner)) if isinstance(inner, tuple) else type(constant) is float


def _drift(value: Term, definitions: Env) -> _Drift:
    """The value reads only the entry that it is written to, as `lattice_constants` has made sure."""
    if not is_dynamic(value):
        return _Drift(-inf, -inf)
    if type(value) is Var:
        return _drift(definitions[value], definitions)
    if type(value) is Reading:
        return _Drift(0, 0)
    if is_op(value, "clamp"):
        return _drift(Op("min", (Op("max", value.args[:2]), value.args[2])), definitions)
    operands = (value.then, value.otherwise) if type(value) is If else cast(Op, value).args
    ups, downs = zip(*(_drift(operand, definitions) for operand in operands), strict=True)
    if type(value) is If or is_op(value, "min", "max"):
        return _Drift(
            (min if is_op(value, "min") else max)(ups), (min if is_op(value, "max") else max)(downs)
        )
    steps = [operand for operand in operands[is_op(value, "-") :] if isinstance(operand, int | Fraction)]
    if is_op(value, "+", "-") and steps:
        step = steps[0] if value.name == "+" else -steps[0]
        return _Drift(max(ups) + (step > 0), max(downs) + (step < 0))
    either_way = -inf if max(*ups, *downs) == -inf else inf
    return _Drift(either_way, either_way)


def _bounded_sides(target: Reading, condition: Term, holds: bool) -> Iterator[str]:
    """The side on which a guard such as `w < 2` bounds the entry that is written under it."""
    if type(condition) is Op and condition.name in ("<", "<=", ">", ">="):
        for (entry, limit), is_left in ((condition.args, True), (condition.args[::-1], False)):
            if entry == target and not is_dynamic(limit):
                yield "above" if ((condition.name[0] == "<") is is_left) is holds else "below"
