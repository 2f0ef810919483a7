"""Random plastic networks, against operators that are written out here and solved by QuTiP."""

from collections import defaultdict
from typing import NamedTuple

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import rhocalc

SYNAPSES, CAPACITY, TIME = 3, 2, 1.3
STATE = [f"count(@[*net, {i}])" for i in range(SYNAPSES)] + [f"w[{i}]" for i in range(SYNAPSES)]


class Network(NamedTuple):
    targets: list  # where each synapse's neuron sends
    spikes: list
    plastic: list
    angles: list
    twist: float  # how the phase turns with the weight and with the count
    hops: list  # (synapse, synapse, amplitude)
    drops: bool

    def source(self, coherent=True):
        equations = "".join(
            f"equation e{n} = @[*net, {i}]!() <=> @[*net, {j}]!() {{ amplitude {h}; }}"
            for n, (i, j, h) in enumerate(self.hops * coherent)
        )
        return f"""channel net; weight w[i] = 1; capacity @[*net, _] <= {CAPACITY} {"drop" * self.drops};
        key syn[i] = comm(@[*net, i]) {{
          amplitude w[i] * exp(1i * ({self.angles}[i] + {self.twist} * (w[i] + count(@[*net, 0]))));
          w[i] := min(1.5, w[i] + {self.plastic}[i] / 2);
        }}
        default {{ rate 0; }} {equations}
        par (i in range({SYNAPSES})) {{
          for (_ <= @[*net, i]) {{ @[*net, {self.targets}[i]]!() }} | {self.spikes}[i] of @[*net, i]!()
        }}"""

    def entries(self, state, jumps):
        """(operator, target, amplitude), with None for H."""
        m, w = np.array(state[:SYNAPSES]), np.array(state[SYNAPSES:])
        unit = np.eye(SYNAPSES)
        for i in np.flatnonzero(m):
            moved, learned = (
                m - unit[i] + unit[self.targets[i]],
                np.minimum(1.5, w + unit[i] * self.plastic / 2),
            )
            if self.drops or moved.max() <= CAPACITY:
                moved = np.minimum(moved, CAPACITY)
                effect = i, *(moved - m), w[i] * (learned[i] != w[i])
                phase = np.exp(1j * (self.angles[i] + self.twist * (w[i] + m[0])))
                yield effect if jumps == "effect" else "syn", (*moved, *learned), m[i] ** 0.5 * w[i] * phase
        for i, j, h in self.hops:
            for old, new in {(i, j), (j, i)}:
                if m[old] and (moved := m - unit[old] + unit[new]).max() <= CAPACITY:
                    yield None, (*moved, *w), h

    def solved(self, jumps):
        import qutip

        states, entries = [(*self.spikes, *[1] * SYNAPSES)], defaultdict(list)
        for source, state in enumerate(states):
            for operator, target, z in self.entries(state, jumps):
                states += [target] * (target not in states)
                entries[operator, states.index(target), source].append(z)
        matrices = defaultdict(lambda: np.zeros((len(states),) * 2, complex))
        for (operator, *at), zs in entries.items():
            z = np.array(zs)
            phase = np.exp(1j * np.angle(abs(z) @ z))
            matrices[operator][tuple(at)] = z.sum() if operator is None else np.linalg.norm(z) * phase
        h, *others = (qutip.Qobj(matrices[n]).to("csr") for n in dict.fromkeys([None, *matrices]))
        start, options = qutip.fock_dm(len(states), 0), {"atol": 1e-11, "rtol": 1e-9}
        return states, qutip.mesolve(h, start, [0, TIME], others, options=options).states[-1].full()


def each(values):
    return st.lists(st.sampled_from(values), min_size=SYNAPSES, max_size=SYNAPSES)


synapse = st.sampled_from(range(SYNAPSES))
networks = st.builds(
    Network,
    each([1, 2, 0]),
    st.sampled_from([[2, 1, 0], [1, 1, 0], [1, 1, 1], [2, 0, 2], [1, 0, 0]]),
    each([1, 0]),
    each([0.4, 0, -1.1, 2.5]),
    st.sampled_from([0.7, 0]),
    st.lists(
        st.tuples(synapse, st.sampled_from([1, 2, 0]), st.sampled_from([1, -0.6, 2])), min_size=1, max_size=3
    ),
    st.booleans(),
)


def labels(space):
    return list(zip(*map(space.values, STATE), strict=True))


@pytest.mark.parametrize("jumps", ["effect", "key"])
@settings(max_examples=25, deadline=None, derandomize=True, database=None)
@given(network=networks)
def test_every_entry_of_the_density_matrix_agrees_with_qutip(network, jumps):
    model = rhocalc.parse(network.source()).quantum(jumps)
    states, expected = network.solved(jumps)
    assert sorted(labels(model)) == sorted(states)
    order = [states.index(label) for label in labels(model)]
    density = model.density(TIME).toarray()
    assert abs(density - expected[np.ix_(order, order)]).max() < 1e-6
    assert np.trace(density) == pytest.approx(1, abs=1e-9)
    assert np.linalg.eigvalsh(density).min() > -1e-8


@settings(max_examples=25, deadline=None, derandomize=True, database=None)
@given(networks)
def test_without_a_hamiltonian_the_populations_are_the_classical_ones(network):
    plain = rhocalc.parse(network.source(coherent=False))
    chain = plain.explore()
    expected = dict(zip(labels(chain), chain.probabilities(TIME), strict=True))
    for model in (plain.quantum(), rhocalc.parse(network.source()).quantum().shadow()):
        assert model.classical
        found = model.populations(TIME, points=2).iloc[-1]
        assert found.tolist() == pytest.approx([expected.get(label, 0) for label in labels(model)], abs=1e-6)
