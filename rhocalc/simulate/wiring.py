"""A configuration as a graph: receipts are neurons, and the channels between them are synapses."""

import os
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice, product
from statistics import fmean
from typing import Any

import networkx as nx
from attrs import Factory, define

from rhocalc import limits
from rhocalc.calculus.printing import channel_text
from rhocalc.calculus.processes import NIL, Send
from rhocalc.calculus.receipts import Arm, Bind, Receipt
from rhocalc.calculus.terms import Term, evaluate
from rhocalc.engine.kernels.factors import through
from rhocalc.engine.network.network import Network
from rhocalc.engine.network.pricing import price
from rhocalc.engine.network.reactions import Reaction
from rhocalc.engine.network.redexes import bindings, offered
from rhocalc.engine.network.tables import Address, unchained
from rhocalc.errors import RhoError
from rhocalc.logic.spatial import Redex
from rhocalc.simulate.recording.neurons import Neurons, channel_name, indices_of, natural, outputs, receipts
from rhocalc.syntax.program import Program

type Wiring = "nx.MultiDiGraph[str]"

_TRIED = 32  # ways to fill a group that are followed, to see where its body sends


@define
class _Synapse:
    """One neuron's ear on one channel."""

    key: str = ""
    rates: list[float] = Factory(list)  # of the groups that it is in
    weight: Address | None = None


def wiring(program: Program, resume: str | os.PathLike[str] | None = None) -> Wiring:
    """The first configuration, or a saved one.

    Nodes have a `kind`. Edges have a `channel` and, where known, `claimed_by`, `rate` and `weight`.
    """
    net = Network.start(program.theory, program.term if resume is None else NIL)
    if resume is not None:
        from rhocalc.simulate.storage.saved_states import load

        net = net.restored(load(resume, program).configuration)
    present = net.counts()
    net.anticipate()  # which brings the messages that could arrive, and the weights that updates read
    neurons = Neurons(present)
    senders: dict[Term, dict[str, None]] = {}
    hearers: dict[Term, dict[str, _Synapse]] = {}
    names = []
    with limits.nesting(), limits.bulk():
        for receipt in receipts(present):
            names.append(name := neurons.name(receipt))
            for channel in _said(net, receipt):
                senders.setdefault(channel, {})[name] = None
            for group in _groups(receipt):
                synapses = [
                    hearers.setdefault(b.channel, {}).setdefault(name, _Synapse()) for b in group.binds
                ]
                _measure(net, receipt, group, synapses)
        graph: Wiring = nx.MultiDiGraph()
        names.sort(key=natural)
        graph.add_nodes_from(names, kind="neuron")
        for channel in {**hearers, **senders}:
            _connect(graph, net, channel, list(senders.get(channel, ())), hearers.get(channel, {}))
    return graph


def nodes_of(graph: Wiring, kind: str) -> list[str]:
    return [node for node, facts in graph.nodes(data=True) if facts["kind"] == kind]


def _groups(receipt: Receipt) -> Iterator[Arm]:
    """Each group, but for a wide threshold only enough that each channel is in some."""
    for arm in receipt.arms:
        for turn in range(max(1 if b.threshold is None else len(b.channel) for b in arm.binds)):
            yield Arm(tuple([single for bind in arm.binds for single in _window(bind, turn)]), arm.body)


def _window(bind: Bind, turn: int) -> list[Bind]:
    if bind.threshold is None:
        return [bind]
    channels = [bind.channel[(turn + n) % len(bind.channel)] for n in range(bind.threshold)]
    return [bind._replace(channel=channel, threshold=None) for channel in channels]


def _accepted(net: Network, bind: Bind) -> Iterator[Send]:
    for link in unchained(net.offers.get(bind.channel)):
        yield from (message for message, _ in offered(net, link[0], 0, bind))


def _said(net: Network, receipt: Receipt) -> Iterator[Term]:
    for body in {id(arm.body): arm.body for arm in receipt.arms}.values():
        yield from outputs(body)
    for group in _groups(receipt) if any(b.variables for arm in receipt.arms for b in arm.binds) else ():
        binding = [bind for bind in group.binds if bind.variables]
        for messages in islice(product(*(islice(_accepted(net, bind), _TRIED) for bind in binding)), _TRIED):
            found = [bindings(bind, message) or {} for bind, message in zip(binding, messages, strict=True)]
            with suppress(RhoError):
                yield from outputs(evaluate(group.body, {v: x for env in found for v, x in env.items()}))


def _measure(net: Network, receipt: Receipt, group: Arm, synapses: list[_Synapse]) -> None:
    """Price one redex of a group. If that fails, as when a key needs a real payload, there is no rate."""
    messages = tuple(
        [
            next(_accepted(net, b), None) or Send(b.channel, (NIL,) * len(b.patterns or ()))
            for b in group.binds
        ]
    )
    read: list[Address] = []
    with suppress(RhoError):
        if claim := net.theory.claim(Redex(group, receipt.persistent, messages)):
            constant, steps, geometry, _, reads = price(
                net, Reaction(*claim, (), receipt, group, messages, 1)
            )
            rate = constant * geometry * through(net.machine, net.steps(steps), 1.0)
            read = [net.meaning[cell] for cell in dict.fromkeys(reads) if net.meaning[cell] in net.entries]
            for synapse in synapses:
                synapse.key = synapse.key or claim[0].name
                synapse.rates.append(rate)
    for bind, synapse in zip(group.binds, synapses, strict=True):
        synapse.weight = synapse.weight or _weight(net, indices_of(bind.channel), read, len(synapses) == 1)


def _weight(net: Network, indices: tuple[Term, ...], read: list[Address], alone: bool) -> Address | None:
    """The weight with the channel's own indices, or else the only one that its rate reads."""
    own = [(name, *indices) for name, table in net.theory.tables.items() if not table.is_trace]
    choices = [a for a in own if a in read and (indices or alone)] or read * (alone and len(read) == 1)
    return next(iter(choices or [a for a in own if len(indices) > 1 and a in net.entries]), None)


def _connect(
    graph: Wiring, net: Network, channel: Term, senders: list[str], hearers: dict[str, _Synapse]
) -> None:
    """A channel is a node of its own if one end is loose, or if it joins many to many."""
    text = channel_text(channel)
    if not senders or not hearers or min(len(senders), len(hearers)) > 1:
        port = text
        while port in graph:
            port += "'"
        graph.add_node(port, kind="channel", label=channel_name(channel))
        graph.add_edges_from((sender, port, {"channel": text}) for sender in senders)
        senders = [port]
    for hearer, synapse in hearers.items():
        facts: dict[str, Any] = {"channel": text}
        if synapse.rates:
            facts |= {"claimed_by": synapse.key, "rate": fmean(synapse.rates)}
        if synapse.weight:
            facts["weight"] = net.machine.value[net.entries[synapse.weight]]
        graph.add_edges_from((sender, hearer, facts) for sender in senders)
