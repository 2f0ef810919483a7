"""The benchmark models, as plain reactions for the peers."""

from peers import Reactions

from rhocalc.calculus.graphs import random_graph

OSCILLATOR = Reactions(
    [
        (50, ["Da"], ["Da", "Ma"]), (500, ["Dpa"], ["Dpa", "Ma"]), (0.01, ["Dr"], ["Dr", "Mr"]),
        (50, ["Dpr"], ["Dpr", "Mr"]), (50, ["Ma"], ["Ma", "A"]), (5, ["Mr"], ["Mr", "R"]),
        (10, ["Ma"], []), (0.5, ["Mr"], []), (1, ["A"], []), (0.2, ["R"], []),
        (1, ["Da", "A"], ["Dpa"]), (1, ["Dr", "A"], ["Dpr"]), (2, ["A", "R"], ["C"]),
        (50, ["Dpa"], ["Da", "A"]), (100, ["Dpr"], ["Dr", "A"]), (1, ["C"], ["R"]),
    ],
    {"Da": 1, "Dr": 1},
    ["A"],
)  # fmt: skip

ENZYME = Reactions(
    [
        (200, [], ["S"]),
        (0.01, ["E", "S"], ["C"]),
        (1, ["C"], ["E", "S"]),
        (2, ["C"], ["E", "P"]),
        (0.5, ["P"], []),
    ],
    {"E": 200},
    ["S"],
)


def cascade():
    """Five kinases, each activated by the one before and reset by a phosphatase: 30 reactions."""
    reactions, initial = [], {"On0": 30}
    for n in range(1, 6):
        for enzyme, before, after in (
            (f"On{n - 1}", f"Off{n}", f"On{n}"),
            (f"Reset{n}", f"On{n}", f"Off{n}"),
        ):
            bound = enzyme + before
            reactions += [
                (0.01, [enzyme, before], [bound]),
                (1, [bound], [enzyme, before]),
                (1, [bound], [enzyme, after]),
            ]
        initial |= {f"Off{n}": 300, f"Reset{n}": 25}
    return Reactions(reactions, initial, ["On5"])


def spiking(post):
    """models/spiking.rho on any graph, given as each neuron's targets."""
    axon = [[f"S{j}x{i}" for i in targets] for j, targets in enumerate(post)]
    reactions = [(1, [], spikes) for spikes in axon]
    for j, targets in enumerate(post):
        for i, synapse in zip(targets, axon[j], strict=True):
            reactions += [(0.05 + 0.005 * ((j + 3 * i) % 11), [synapse], axon[i]), (1, [synapse], [])]
    return Reactions(reactions, {}, [synapse for spikes in axon for synapse in spikes])


def circulant(n):
    return [[(j + 1 + k * 7919 % (n - 1)) % n for k in range(10)] for j in range(n)]


def random_targets(n):
    return list(map(random_graph(n, 10, 1).targets, range(n)))


RANDOM_SPIKING = """
channel net, drive;
param g = random_graph(1000, 10, 1);
weight w[j, i] = 0.05 + 0.005 * ((j + 3 * i) % 11);
key syn[j, i] = comm(@[*net, j, i]) { rate w[j, i]; }
key input = comm(@[*drive, _]) { rate 1; }
key decay = leak(@[*net, _, _]) { rate 1; }
default { rate 0; }
observe pending = count(@[*net, _, _]);
def Spike(i) = { par (k in post(g, i)) { @[*net, i, k]!() } }
par (i in nodes(g)) {
  for (_ <= any 1 of [@[*net, j, i] for j in pre(g, i)]) { Spike(i) }
  | @[*drive, i]!!() | for (_ <= @[*drive, i]) { Spike(i) }
}
"""

BONDS_IN_KAPPA = """
%agent: A(s)
%agent: B(s)
A(s[.]), B(s[.]) <-> A(s[1]), B(s[1]) @ 0.0001, 1
%init: 10000 A()
%init: 10000 B()
%obs: 'total' |A(s[.])|
"""
