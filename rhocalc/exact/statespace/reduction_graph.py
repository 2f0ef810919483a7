"""The reduction graph of a small chain, in networkx."""

lazy import networkx as nx

from rhocalc import limits
from rhocalc.engine.network.pricing import label
from rhocalc.exact.chain import Chain
from rhocalc.exact.statespace.configurations import Configurations
from rhocalc.exact.statespace.space import States

MAX_GRAPH = 2_000_000


def reduction_graph(states: States, chain: Chain) -> nx.DiGraph[int]:
    """Nodes have `term` and the varying weights. Edges have `rate` and `keys`."""
    limits.within(chain.transitions, MAX_GRAPH, "transitions for a graph (.mtx and .drn have no limit)")
    graph: nx.DiGraph[int] = nx.DiGraph()
    terms = states.configurations.terms(range(chain.states))
    graph.add_nodes_from((state, {"term": term}) for state, term in enumerate(terms))
    columns = states.configurations.weights()
    if chain.initial[0] != 1:
        columns = {name + " " * (name == "initial"): column for name, column in columns.items()}
        columns["initial"] = chain.initial
    for name, column in columns.items():
        nx.set_node_attributes(graph, dict(enumerate(column.tolist())), name + " " * (name == "term"))
    names = [label(reaction) for reaction in states.net.reactions]
    keys: dict[tuple[int, int], dict[str, None]] = {}
    for source, target, _, reaction in zip(*(column.tolist() for column in states.edges()), strict=True):
        keys.setdefault((source, target), {})[names[reaction]] = None
    for source in range(chain.states):
        for target, rate in chain.row(source).items():
            graph.add_edge(source, target, rate=rate, keys=", ".join(keys[source, target]))
    return graph


def captions(found: Configurations) -> list[list[str]]:
    """For each state, the parts of its term and the weights that tell it from the others."""
    weights = found.weights()
    return [
        [*term.split(" | "), *(f"{name} = {column[state]:g}" for name, column in weights.items())]
        for state, term in enumerate(found.terms(range(len(found)), varying_only=True))
    ]
