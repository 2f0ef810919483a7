"""Reactions that share a factor are summed without it. Nothing that a user can see may depend on that."""

import numpy as np
import pytest

import rhocalc
from rhocalc import RhoError
from rhocalc.engine.network import pooling
from rhocalc.engine.network.network import Network
from rhocalc.engine.network.pooling import members_of
from rhocalc.simulate.run.experiment import experiment

RING = """
channel net, energy, src, inh; param n = 120;
weight w[i] = 1 + i % 3; weight gain = 1;
key feed = comm(src) { rate 40; } key fade = leak(inh) { rate 1; } default { rate 0; }
observe first = fired(syn[0]); observe pull = propensity(syn[100]);
src!!() | for (_ <= src) { energy!() | inh!() } | 60 of energy!()
| par (i in range(n)) { i % 2 + 1 of @[*net, i]!() }
"""
SINGLY = "| par (i in range(n)) { for (_ <= @[*net, i]) { @[*net, (i + 1) % n]!() } }"
IN_THREES = """| par (i in range(n)) {
  for (_ <= any 3 of [@[*net, (i + d) % n] for d in range(12)]) { 3 of @[*net, i]!() } }"""
SHARING = {
    "a supply": "key syn[i] = comm(@[*net, i]) { rate w[i]; cost 2 from energy; }",
    "a weight": "key syn[i] = comm(@[*net, i]) { rate gain * w[i]; gain := 1 + i % 4; w[i] := 2; }",
    "a weight that vanishes": """key syn[i] = comm(@[*net, i]) { rate gain * w[i]; gain := i % 2; }
        at each t in [k / 20 for k in range(15)] { gain := 1; }""",
    "a divisor": "key syn[i] = comm(@[*net, i]) { rate sqrt(w[i]) / (1 + count(inh)); }",
    "all of them, and a capacity": """capacity @[*net, _] <= 2;
        key syn[i] = comm(@[*net, i]) {
          rate gain * w[i] * exp(-count(inh) / 50); cost 1 from energy; gain := 1 + i % 4; }""",
}
MODELS = {name: key + RING + SINGLY for name, key in SHARING.items()}
MODELS["thresholds"] = (
    "key syn[j...] = comm(@[*net, j]...) { rate gain * sum([w[k] for k in j]) / 5000; cost 1 from energy; }"
    + RING.replace("syn[0]", "syn").replace("syn[100]", "syn")
    + IN_THREES
)


def single(monkeypatch, source):
    with monkeypatch.context() as patch:
        patch.setattr(pooling, "CROWD", 10**9)
        model = rhocalc.parse(source)
        assert not model.simulator.start.pools
        return model


@pytest.mark.parametrize("name", MODELS)
def test_propensities_are_those_of_the_reactions_alone(name, monkeypatch):
    model = rhocalc.parse(MODELS[name])
    for steps in (1, 30, 1000):
        net = model.simulator.run(experiment(steps=steps, rng=steps)).final.net
        assert sum(len(members_of(net, pool)) for pool in net.shared_steps) > 40
        with monkeypatch.context() as patch:
            patch.setattr(pooling, "CROWD", 10**9)
            alone = net.restored(net.configuration())
            alone.settle()
        assert not alone.pools
        assert pooling.unpooled(net) == pytest.approx(pooling.unpooled(alone), rel=1e-12)
        assert net.total == pytest.approx(alone.total, rel=1e-9)


@pytest.mark.parametrize("name", MODELS)
def test_ensembles_agree_with_those_of_the_reactions_alone(name, monkeypatch):
    one, other = (
        model.run(0.5, points=2, runs=2000, rng=seed)
        for seed, model in enumerate([rhocalc.parse(MODELS[name]), single(monkeypatch, MODELS[name])])
    )
    for column in ("first", "pull"):
        a, b = one[column].values, other[column].values
        assert a[:, 0] == pytest.approx(b[0, 0])
        assert abs(a[:, 1].mean() - b[:, 1].mean()) < 4 * np.sqrt((a[:, 1].var() + b[:, 1].var()) / 2000)


def test_a_supply_is_shared_out_by_weight():
    n, units = 200, 400_000
    data = rhocalc.parse(f"""
        channel s, energy; key k[i] = comm(@[*s, i]) {{ rate i; cost 1 from energy; }} default {{ rate 0; }}
        observe share[i in range({n})] = fired(k[i]);
        {units} of energy!() | par (i in range({n})) {{ @[*s, i]!!() | for (_ <= @[*s, i]) {{ Nil }} }}
    """).run(steps=10**6, points=2, rng=1)
    shares, total = data.share.values[0, -1], n * (n - 1) / 2
    expected = units * np.arange(1, n) / total
    assert data.attrs["stop"] == "absorbed" and shares.sum() == units and shares[0] == 0
    assert ((shares[1:] - expected) ** 2 / expected).sum() == pytest.approx(n - 2, abs=4 * np.sqrt(2 * n))
    assert data.end.item() == pytest.approx(units / total, rel=4 / np.sqrt(units))


# Every message is gone long before time 40.
FAULTY = """
channel s, go; weight gain = 1; weight w[i] = 1;
key k[i] = comm(@[*s, i]) {{ rate {rate}; }} key reset = comm(go) {{ rate 1; gain := 1; }}
default {{ rate 0; }}
observe fires = fired(k);
par (i in range(100)) {{ @[*s, i]!() | for (_ <= @[*s, i]) {{ Nil }} }}
at 40 {{ {change}; }} at 42 {{ gain := 1; w[90] := 1; }}
"""


@pytest.mark.parametrize(
    ("rate", "change"),
    [
        ("gain * w[i]", "gain := -1"),
        ("gain * w[i]", "w[90] := -1"),
        ("w[i] / gain", "gain := 0"),
        ("w[i] * sqrt(gain)", "gain := -1"),
    ],
)
def test_a_bad_rate_is_an_error_only_where_there_is_a_redex(rate, change):
    source = FAULTY.format(rate=rate, change=change)
    model = rhocalc.parse(source + "at 43 { add @[*s, 90]!(); }")
    assert model.simulator.start.pools
    assert model.run(99, points=2, rng=1).fires.values[0, -1] == 101
    with pytest.raises(RhoError, match=r"k\[90\]"):
        rhocalc.parse(source + "at 41 { add @[*s, 90]!(); }").run(99, rng=1)


def test_two_negative_factors_make_a_good_rate():
    change = "gain := -2; w[90] := -3; add 500 of @[*s, 90]!()"
    model = rhocalc.parse(FAULTY.format(rate="gain * w[i]", change=change))
    assert model.simulator.start.pools
    fires = model.run(40.1, points=2, runs=40, rng=1).fires[:, -1] - 100
    assert fires.mean() == pytest.approx(500 * (1 - np.exp(-0.6)), abs=7)


def test_a_capacity_asks_only_for_the_products_of_redexes_that_exist():
    """Each new counter would pair with every message on b, though no instance of it exists yet."""
    model = rhocalc.parse("""
        channel a, b; capacity b <= 200; observe n = sum(payloads(a));
        a!(0) | for (@n <= a & @k <= b) { if (n < 50) { a!(n + 1) | b!(k) } }
        | par (k in range(100)) { b!(k) }
    """)
    net = Network.start(model.program.theory, model.program.term)
    assert net.machine.reactions == 2 * 100
    assert model.run(steps=30, rng=1).n.isel(time=-1) == 30
