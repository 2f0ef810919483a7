"""Maps each reading in an observable to the cells that samples must record for it."""

from collections.abc import Iterator

from rhocalc.calculus.expressions import Probe
from rhocalc.calculus.printing import brief
from rhocalc.calculus.terms import is_closed
from rhocalc.engine.kernels.machine import FIRST_KEY
from rhocalc.engine.kernels.traces import RECORDED_CELLS
from rhocalc.engine.network.tables import Tables
from rhocalc.errors import RhoError, placed
from rhocalc.logic.formulae import ANYTHING, And, Formula, Items, Modal, Not, Or
from rhocalc.logic.index import ChannelIndex
from rhocalc.logic.spatial import In, Out, Separation


def watch(net: Tables, probe: Probe) -> None:
    """Have samples record what a probe needs. The network must not have any species yet."""
    if not all(map(is_closed, probe.args)):
        raise RhoError(
            "model", f"what {brief(probe)} reads must not depend on the configuration", probe.place
        )
    with placed(probe.place):
        if probe.kind == "holds":
            for formula in structural_parts(probe.args[0]):
                _follow(net, Probe("holds", "", (formula,)))
        elif probe.kind != "now":
            _follow(net, probe)


def _follow(net: Tables, probe: Probe) -> None:
    if probe in net.watched or probe in net.members:
        return
    counted = (
        Out(probe.args[0])
        if probe.kind == "count"
        else contained(probe.args[0])
        if probe.kind == "holds"
        else None
    )
    if probe.kind in ("weight", "trace"):
        cell = net.entry((probe.subject, *probe.args))
        for part in range(RECORDED_CELLS if probe.kind == "trace" else 1):
            net.record(cell + part)
    elif type(counted) is Out or type(counted) is In:
        cell = net.cell(0.0)
        net.sums_read_values |= type(counted) is Out and counted != Out(counted.channel)
        net.namespaces.add(counted.channel if type(counted) is Out else ANYTHING, (counted, cell))
    elif probe.kind in ("holds", "payloads"):
        net.members[probe] = None
        return
    elif probe.kind == "fired" and not probe.args and probe.subject in net.routine.positions:
        cell = FIRST_KEY + net.routine.positions[probe.subject]
    else:
        cell = net.cell(0.0)
        index = net.narrowed.setdefault(f"{probe.kind} {probe.subject}", ChannelIndex())
        index.add(Items(probe.args) if probe.args else ANYTHING, (probe, cell))
    net.watched[probe] = net.record(cell)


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
