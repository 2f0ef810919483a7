"""Averages from the means of cells, and folds of payloads by column, equal those worked out wait by wait."""

import numpy as np
import pytest

import rhocalc
from rhocalc.simulate.run import averaging, rows

LINEAR = """
channel a, b;
weight w = 1;
key out = leak(a) { rate w; w := 1 + count(a) % 3 / 10; }
default { rate 3; }
observe plain = count(a);
observe mixed = 2 * count(a) - w / 4 + mean([fired(out), 1]) + propensity(out);
"""
TERMS = {"closed": "b!!() | for (_ <= b) { a!() }", "open": "b!(0) | for (@n <= b) { a!(n) | b!(n + 1) }"}


@pytest.mark.parametrize("term", TERMS.values(), ids=TERMS)
@pytest.mark.parametrize("extra", ["", "observe square = count(a) * count(a);"], ids=["linear", "mixed"])
def test_linear_observables(term, extra, monkeypatch):
    model = rhocalc.parse(LINEAR + extra + term)
    assert [averaging.is_linear(one.value) for one in model.simulator.observables[:3]] == [1, 1, 0][
        : 2 + bool(extra)
    ]
    quick = model.run(3000, runs=3, average_from=10, rng=1, jobs=1)
    monkeypatch.setattr(averaging, "is_linear", lambda _: False)
    slow = model.run(3000, runs=3, average_from=10, rng=1, jobs=1)
    assert any("average" in str(name) for name in slow.variables)
    for name, values in slow.variables.items():
        if values.dtype == float:
            np.testing.assert_allclose(quick[name], values, rtol=1e-8)


@pytest.mark.parametrize("value", ["v", "v / 10 - 3 / 10", "sqrt(v + 2)", "v + 2^60"])
def test_folds_of_payloads(value, monkeypatch):
    model = rhocalc.parse(f"""
        channel c, d;
        key out = leak(c) {{ rate 1; }} default {{ rate 1 / 5; }}
        observe total = sum(payloads(c)); observe middle = mean(payloads(c)); observe size = len(payloads(c));
        par (v in range(7)) {{ d!!({value}) }} | for (@v <= d) {{ c!(v) }}
    """)
    quick = model.run(100, rng=1)
    monkeypatch.setattr(rows.Rows, "payload_fold", lambda *_: None)
    assert quick.equals(model.run(100, rng=1)) and quick.middle.isnull().any() and quick["size"].max() > 2
