"""A configuration as a graph: receipts are neurons, and the channels between them are synapses."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import islice, product
from math import prod
from statistics import fmean
from typing import Any, cast

import networkx as nx
from attrs import Factory, define

from rhocalc import limits
from rhocalc.calculus.expressions import Reading
from rhocalc.calculus.printing import channel_text
from rhocalc.calculus.processes import NIL, Send
from rhocalc.calculus.receipts import Arm, Bind, Receipt
from rhocalc.calculus.terms import STATE, Term, evaluate
from rhocalc.calculus.values import as_float
from rhocalc.engine.adapter import look_ahead, network_engine
from rhocalc.engine.interface import Address, Engine
from rhocalc.engine.network.redexes import bindings
from rhocalc.engine.network.species import inside
from rhocalc.engine.readings import level, read_value
from rhocalc.errors import RhoError
from rhocalc.files import FilePath
from rhocalc.logic.formulae import Equal
from rhocalc.logic.spatial import Redex
from rhocalc.simulate.recording.neurons import Neurons, channel_name, indices_of, natural, outputs, receipts
from rhocalc.syntax.program import Program
from rhocalc.theory.keys import Key
lazy from rhocalc.simulate.storage.saved_states import load

type Wiring = "nx.MultiDiGraph[str]"

_TRIED = 32  # how many ways to fill a group are tried, to see where its body sends


@define
class _Synapse:
    """One neuron's input from one channel."""

    key: str = ""
    rates: list[float] = Factory(list)  # of the groups that it is in
    weight: Address | None = None


class _State:
    """A configuration, with its messages by channel. Those that could arrive later are listed at count 0."""

    def __init__(self, engine: Engine) -> None:
        self.engine = engine
        self.theory = engine.theory
        self.entries = {address for address, _ in engine.entries()}
        self._messages: dict[Term, list[tuple[Send, int]]] = {}
        for species, count in engine.configuration().species:
            for part, copies in inside(species).items():
                if type(part) is Send:
                    self._messages.setdefault(part.channel, []).append((part, copies * count))

    def accepted(self, bind: Bind) -> Iterator[Send]:
        return (m for m, _ in self._messages.get(bind.channel, ()) if bindings(bind, m) is not None)

    def rate(self, key: Key, indices: tuple[Term, ...]) -> tuple[float, list[Address]]:
        """A key's rate at some indices, and the weights that it reads."""
        read: dict[Address, None] = {}

        def value(reading: Reading) -> Term:
            if reading.kind == "count" and type(reading.args[0]) is Equal:
                return sum(count for _, count in self._messages.get(reading.args[0].value, ()))
            if reading.kind == "weight":
                read[reading.subject, *reading.args] = None
            return read_value(self.engine, reading)

        price = evaluate(key.price, {**key.env(indices), STATE: value})
        self.entries.update(read)
        return as_float(abs(cast(complex, price)) ** 2 if key.is_amplitude else price, "a rate"), list(read)


def wiring(program: Program, resume: FilePath | None = None) -> Wiring:
    """The first configuration, or a saved one.

    Nodes have a `kind`. Edges have a `channel` and, where known, `claimed_by`, `rate` and `weight`.
    """
    engine = network_engine(program.theory, program.term if resume is None else NIL)
    if resume is not None:
        engine = engine.restored(load(resume, program).configuration)
    present = engine.counts()
    look_ahead(engine)  # which brings the messages that could arrive, and the weights that updates read
    state = _State(engine)
    neurons = Neurons(present)
    senders: dict[Term, dict[str, None]] = {}
    hearers: dict[Term, dict[str, _Synapse]] = {}
    names = []
    with limits.nesting(), limits.bulk():
        for receipt in receipts(present):
            names.append(name := neurons.name(receipt))
            for channel in _said(state, receipt):
                senders.setdefault(channel, {})[name] = None
            for group in _groups(receipt):
                synapses = [
                    hearers.setdefault(b.channel, {}).setdefault(name, _Synapse()) for b in group.binds
                ]
                _measure(state, receipt, group, synapses)
        graph: Wiring = nx.MultiDiGraph()
        names.sort(key=natural)
        graph.add_nodes_from(names, kind="neuron")
        for channel in {**hearers, **senders}:
            _connect(graph, state, channel, list(senders.get(channel, ())), hearers.get(channel, {}))
    return graph


def nodes_of(graph: Wiring, kind: str) -> list[str]:
    return [node for node, facts in graph.nodes(data=True) if facts["kind"] == kind]


def _groups(receipt: Receipt) -> Iterator[Arm]:
    """Each group, but for a wide threshold only enough that each channel is in some."""
    for arm in receipt.arms:
        for turn in range(max(len(b.channels) for b in arm.binds)):
            yield Arm(tuple([single for bind in arm.binds for single in _window(bind, turn)]), arm.body)


def _window(bind: Bind, turn: int) -> list[Bind]:
    if bind.threshold is None:
        return [bind]
    channels = [bind.channels[(turn + n) % len(bind.channels)] for n in range(bind.needed)]
    return [bind._replace(channel=channel, threshold=None) for channel in channels]


def _said(state: _State, receipt: Receipt) -> Iterator[Term]:
    for body in {id(arm.body): arm.body for arm in receipt.arms}.values():
        yield from outputs(body)
    for group in _groups(receipt) if any(b.variables for arm in receipt.arms for b in arm.binds) else ():
        binding = [bind for bind in group.binds if bind.variables]
        for messages in islice(product(*(islice(state.accepted(bind), _TRIED) for bind in binding)), _TRIED):
            found = [bindings(bind, message) or {} for bind, message in zip(binding, messages, strict=True)]
            with suppress(RhoError):
                yield from outputs(evaluate(group.body, {v: x for env in found for v, x in env.items()}))


def _measure(state: _State, receipt: Receipt, group: Arm, synapses: list[_Synapse]) -> None:
    """Price one redex of a group. If that fails, as when a key needs a real payload, there is no rate."""
    messages = tuple(
        [
            next(state.accepted(b), None) or Send(b.channel, (NIL,) * len(b.patterns or ()))
            for b in group.binds
        ]
    )
    read: list[Address] = []
    with suppress(RhoError):
        if claim := state.theory.claim(Redex(group, receipt.persistent, messages)):
            rate, read = state.rate(*claim)
            rate *= prod(state.theory.geometry(message.channel) for message in messages)
            for synapse in synapses:
                synapse.key = synapse.key or claim[0].name
                synapse.rates.append(rate)
    for bind, synapse in zip(group.binds, synapses, strict=True):
        synapse.weight = synapse.weight or _weight(state, indices_of(bind.channel), read, len(synapses) == 1)


def _weight(state: _State, indices: tuple[Term, ...], read: list[Address], alone: bool) -> Address | None:
    """The weight with the channel's own indices, or else the only one that its rate reads."""
    own = [(name, *indices) for name, table in state.theory.tables.items() if not table.is_trace]
    choices = [a for a in own if a in read and (indices or alone)] or read * (alone and len(read) == 1)
    return next(iter(choices or [a for a in own if len(indices) > 1 and a in state.entries]), None)


def _connect(
    graph: Wiring, state: _State, channel: Term, senders: list[str], hearers: dict[str, _Synapse]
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
            facts["weight"] = as_float(level(state.engine, synapse.weight), "a weight")
        graph.add_edges_from((sender, hearer, facts) for sender in senders)
