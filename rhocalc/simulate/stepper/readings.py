"""The value of any expression in one configuration, whether or not the network was built to watch it."""

from rhocalc import limits
from rhocalc.calculus.expressions import Probe, probes
from rhocalc.calculus.printing import brief
from rhocalc.calculus.processes import Send
from rhocalc.calculus.terms import STATE, Term, evaluate, truth
from rhocalc.calculus.values import Undefined, ascending, boolean, number
from rhocalc.engine.codegen.arithmetic import decayed
from rhocalc.engine.kernels.machine import FIRST_KEY
from rhocalc.engine.kernels.pools import current
from rhocalc.engine.network.network import Network
from rhocalc.engine.network.species import opened
from rhocalc.engine.network.tables import Address
from rhocalc.errors import RhoError


def value_of(net: Network, term: Term) -> Term:
    with limits.nesting():
        return evaluate(term, {STATE: lambda probe: _reading(net, probe)})


def satisfies(net: Network, condition: Term) -> bool:
    """A condition that is undefined, as one on the mean of no payloads is, does not hold."""
    try:
        return boolean(value_of(net, condition))
    except Undefined:
        return False


def require_counted(net: Network, term: Term) -> None:
    """Refuse an expression that asks how often part of a key has fired, when nothing has kept count."""
    for probe in probes(term):
        if probe.kind == "fired":
            _reading(net, probe)


def level(net: Network, address: Address) -> Term:
    """A weight or a trace."""
    if address not in net.entries:  # nothing has touched it, and looking must not change the network
        net = Network(net.theory, net.routine, net.writes_out)
    cell = net.entry(address)
    if net.theory.tables[address[0]].is_trace:
        return number(decayed(net.machine, cell))
    return net.exact(cell, net.machine.value[cell])


def _reading(net: Network, probe: Probe) -> Term:
    m = net.machine
    match probe.kind:
        case "now":
            return number(m.time)
        case "weight" | "trace":
            return level(net, (probe.subject, *probe.args))
        case "propensity":
            under = (index for index in net.enabled() if net.reactions[index].comes_under(probe))
            return number(float(sum(current(m, index) for index in under)))
        case "holds" if probe in net.watched:
            return truth(m.value[net.watched[probe]])
        case "holds":
            return truth(probe.args[0].holds(opened(net.counts(), probe.args[0])))
        case "count" | "fired" if probe in net.watched:
            return int(m.value[net.watched[probe]])
        case "fired":
            return _fired(net, probe)
    messages = [
        (part, n) for part, n in net.parts() if type(part) is Send and probe.args[0].holds(part.channel)
    ]
    if probe.kind == "count":
        return sum(n for _, n in messages)
    limits.within(sum(n for _, n in messages), limits.LIST_LENGTH, "payloads")
    return tuple(sorted([p.values[0] for p, n in messages if p.values for _ in range(n)], key=ascending))


def _fired(net: Network, probe: Probe) -> int:
    position = net.routine.positions.get(probe.subject)
    events = 0 if position is None else int(net.machine.value[FIRST_KEY + position])
    if events and probe.args:
        advice = f"observe it in the model, or watch it before {probe.subject} first fires"
        raise RhoError("model", f"{brief(probe)} has not been counted; {advice}")
    return events
