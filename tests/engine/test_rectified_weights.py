"""`max(0, w)` in a rate is a factor of its own kind, which needs no generated code."""

import pytest

import rhocalc
from rhocalc.simulate.run import engines

SOURCE = """
channel a;
param n;
weight w = 2.5;
weight own[i] = i % 2 == 0 ? 1 : -1;
key spend[i] = comm(@[*a, i]) { rate max(0, w) * max(own[i], 0); w := w - 1; }
default { rate 0; }
at 100 { w := 2; }
observe spent = fired(spend);
observe total = propensity(spend);
par (i in range(n)) { @[*a, i]!!() | for (_ <= @[*a, i]) { Nil } }
"""


@pytest.mark.parametrize("n", [2, 400], ids=["alone", "pooled"])
@pytest.mark.parametrize("is_interpreted", [False, True])
def test_a_weight_that_changes_sign(n, is_interpreted, monkeypatch):
    if is_interpreted:
        monkeypatch.setattr(engines, "_small_network", lambda *_: None)
    model = rhocalc.parse(SOURCE, n=n)
    assert all(plan.rate.entry is None for plan in model.simulator.start.routine.plans.values())
    data = model.run(200, points=5, rng=1)
    assert data.spent[0].values.tolist() == [0, 3, 3, 5, 5]
    assert data.total[0].values.tolist() == [2.5 * n / 2, 0, n, 0, 0]
