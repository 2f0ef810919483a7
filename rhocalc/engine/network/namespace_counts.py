"""Cells that count the messages in a namespace, for the rates and updates that read such a count."""

from rhocalc.engine.kernels.machine import UNRESOLVED
from rhocalc.engine.network.species import namespace_feeds
from rhocalc.engine.network.tables import Tables
from rhocalc.logic.formulae import Formula
from rhocalc.logic.index import ChannelIndex


def namespace_count(net: Tables, namespace: Formula) -> int:
    """The cell of a namespace. A new one holds its count only after `feed_namespaces`."""
    if namespace not in net.namespace_counts:
        net.namespace_counts[namespace] = net.cell(0.0)
        net.unfed.append(namespace)
    return net.namespace_counts[namespace]


def feed_namespaces(net: Tables) -> None:
    """Have the known species feed the new cells. Effects that were written without those are dropped."""
    m, counts = net.machine, net.namespace_counts
    new = ChannelIndex((namespace, (namespace, counts[namespace])) for namespace in net.unfed)
    net.counted_namespaces = ChannelIndex(
        (namespace, (namespace, cell)) for namespace, cell in counts.items()
    )
    net.unfed, is_fed = [], False
    for species, cell in net.species.items():
        if feeds := namespace_feeds(new, species):
            net.feeds[cell], is_fed = (*net.feeds[cell], *feeds.items()), True
            for total, each in feeds.items():
                m.value[total] += each * m.value[cell]
    if is_fed and m.change_cell:
        for effects in (m.effect, m.arrival):
            for at in range(3, len(effects), 4):
                effects[at] = UNRESOLVED
        net.bodies.clear()
        net.outdated |= dict.fromkeys(net.thresholds)
