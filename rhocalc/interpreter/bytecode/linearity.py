"""Decides whether a theory treats all private channels alike, so that they may be linear."""

from collections.abc import Iterator

from rhocalc.calculus.terms import Name, is_closed
from rhocalc.engine.network.watching import contained
from rhocalc.interpreter.bytecode import instructions as op
from rhocalc.interpreter.bytecode.theories import TheoryCompiler
from rhocalc.logic.formulae import ANYTHING, And, Equal, Formula, Items, Or, formula_of
from rhocalc.logic.index import anchors
from rhocalc.logic.spatial import Out
from rhocalc.theory.keys import Remove, statements
from rhocalc.theory.rates import is_op


def allows_linear_channels(compiler: TheoryCompiler) -> bool:
    """True if the model makes names, and nothing but the default key applies to a name as a channel."""
    theory = compiler.routine.theory
    if not theory.default or theory.blocks or op.FRESH not in compiler.code[:: op.WIDTH]:
        return False
    return not any(map(may_hold_private_name, _namespaces(compiler)))


def _namespaces(compiler: TheoryCompiler) -> Iterator[Formula]:
    """Those that keys claim, that are counted or bounded, or that a firing or an `at` takes from."""
    theory = compiler.routine.theory
    yield from compiler.counted
    yield from (namespace for namespace in compiler.sums if namespace != ANYTHING)  # that count is kept up
    for reading in compiler.cells:
        if reading.kind == "payloads":
            yield formula_of(reading)
        elif reading.kind == "holds" and type(message := contained(formula_of(reading))) is Out:
            yield message.channel
    yield from (capacity.namespace for capacity in theory.capacities)
    yield from (namespace for namespace, _, _ in theory.geometries)
    for key in theory.keys:
        yield from anchors(key.formula or ANYTHING)
    for key in theory.keys_and_ats:
        yield from (step.namespace for step in statements(key.update) if type(step) is Remove)
        if not all(is_closed(cost.channel) or is_op(cost.channel, "list") for cost in key.costs):
            yield ANYTHING


def may_hold_private_name(namespace: Formula) -> bool:
    match namespace:
        case Items():
            return False
        case Equal(value=Name() as name):
            return bool(name.minted)
        case Equal():
            return not (is_closed(namespace.value) or is_op(namespace.value, "list"))
        case And():
            return all(map(may_hold_private_name, namespace.operands))
        case Or():
            return any(map(may_hold_private_name, namespace.operands))
    return True
