"""Maps each reading in an observable to the cells that samples must record for it."""

from collections.abc import Iterator
from typing import cast

from rhocalc.calculus.expressions import Reading
from rhocalc.calculus.printing import brief
from rhocalc.calculus.terms import is_closed
from rhocalc.engine.kernels.machine import FIRST_KEY
from rhocalc.engine.kernels.traces import RECORDED_CELLS
from rhocalc.engine.network.tables import Tables
from rhocalc.errors import RhoError, placed
from rhocalc.logic.formulae import ANYTHING, And, Formula, Items, Modal, Not, Or
from rhocalc.logic.index import ChannelIndex
from rhocalc.logic.spatial import In, Out, Separation


def watch(net: Tables, reading: Reading) -> None:
    """Have samples record what a reading needs. The network must not have any species yet."""
    if not all(map(is_closed, reading.args)):
        raise RhoError(
            "model", f"what {brief(reading)} reads must not depend on the configuration", reading.place
        )
    with placed(reading.place):
        if reading.kind == "holds":
            for formula in structural_parts(cast(Formula, reading.args[0])):
                _follow(net, Reading("holds", "", (formula,)))
        elif reading.kind != "now":
            _follow(net, reading)


def _follow(net: Tables, reading: Reading) -> None:
    if reading in net.watched or reading in net.members:
        return
    counted = (
        Out(cast(Formula, reading.args[0]))
        if reading.kind == "count"
        else contained(cast(Formula, reading.args[0]))
        if reading.kind == "holds"
        else None
    )
    if reading.kind in ("weight", "trace"):
        cell = net.entry((reading.subject, *reading.args))
        for part in range(RECORDED_CELLS if reading.kind == "trace" else 1):
            net.record(cell + part)
    elif type(counted) is Out or type(counted) is In:
        cell = net.cell(0.0)
        net.sums_read_values |= type(counted) is Out and counted != Out(counted.channel)
        net.namespaces.add(counted.channel if type(counted) is Out else ANYTHING, (counted, cell))
    elif reading.kind in ("holds", "payloads"):
        net.members[reading] = None
        return
    elif reading.kind == "fired" and not reading.args and reading.subject in net.routine.positions:
        cell = FIRST_KEY + net.routine.positions[reading.subject]
    else:
        cell = net.cell(0.0)
        index = net.narrowed.setdefault(f"{reading.kind} {reading.subject}", ChannelIndex())
        index.add(
            Items(cast("tuple[Formula, ...]", reading.args)) if reading.args else ANYTHING, (reading, cell)
        )
    net.watched[reading] = net.record(cell)


def contained(formula: Formula) -> Formula | None:
    """F, if the formula is `F | _`."""
    if type(formula) is Separation and ANYTHING in formula.operands:
        others = [operand for operand in formula.operands if operand != ANYTHING]
        return others[0] if len(others) == 1 else None
    return None


def structural_parts(formula: Formula) -> Iterator[Formula]:
    """What is left under the connectives and modalities at the top."""
    if isinstance(formula, And | Or | Not | Modal):
        for child in formula.children():
            yield from structural_parts(child)
    else:
        yield formula
