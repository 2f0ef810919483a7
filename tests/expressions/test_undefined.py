"""An undefined value never picks a branch, and a branch that is not taken does no harm."""

import math

import pytest

import rhocalc
from rhocalc.engine.codegen import routine
from rhocalc.errors import RhoError

ROOT = "sqrt(count(a) - 1)"
UNDEFINED = [
    f"{ROOT} > 0 ? 1 : 2",
    f"{ROOT} != 0 and true ? 1 : 2",
    f"not ({ROOT} == 0) or false ? 1 : 2",
    "1 / count(a) > 0 ? 1 : 2",
    "min(1, abs(log(count(a))))",
    f"max([{ROOT}, 1])",
    f"1 + len([k for k in [1, 2] if {ROOT} < k])",
    "min(1, min([k for k in [1, 2] if count(a) > k]))",
    f"[{ROOT}, 1][count(a) + 1]",
    f"{ROOT} ^ 0",
]


def model(body, value="0"):
    return rhocalc.parse(f"""
        channel a, b;  param zero = 0;  weight w = 0;  observe x = {value};
        key pick[i] = comm(@[*b, i]) {{ {body} }}
        default {{ rate 0; }}
        @[*b, 0]!() | for (_ <- @[*b, 0]) {{ Nil }}
    """)


@pytest.mark.parametrize("expression", UNDEFINED)
def test_an_undefined_value_is_an_error_or_a_gap(expression):
    for body in (
        f"rate {expression};",
        f"rate 1; w := {expression};",
        f"rate 1; if (({expression}) > 0) {{ w := 1; }}",
    ):
        with pytest.raises(RhoError, match=r"pick\[0\].* (undefined|not finite)"):
            model(body).run(rng=1)
    observed = model("rate 1;", expression)
    assert math.isnan(observed.run(rng=1)["x"].values.ravel()[-1])
    with pytest.raises(RhoError, match="no finite value"):
        observed.explore().solve("R{x}=? [ I=0 ]")


@pytest.mark.parametrize(
    ("fault", "message"),
    [('fail("too few")', "too few"), ("1 / zero", "division by zero"), ("[5][i + 1]", "out of range")],
)
@pytest.mark.parametrize(
    "body",
    [
        "rate TEST ? FAULT : 1; w := 7;",
        "rate 1 + now + (TEST ? FAULT : 1); w := 7;",
        "rate 1; each k in [1, 2] { if (TEST) { w := FAULT; } else { w := 7; } }",
    ],
)
def test_a_constant_fault_is_an_error_only_if_its_branch_is_taken(body, fault, message):
    body = body.replace("FAULT", fault)
    assert model(body.replace("TEST", "count(a) > 0"), "w").run(rng=1)["x"].values.ravel()[-1] == 7
    with pytest.raises(RhoError, match=rf"pick\[0\].*{message}"):
        model(body.replace("TEST", "count(a) == 0")).run(rng=1)


def test_machine_code_agrees_with_python_on_every_kind_of_form(monkeypatch):
    text = """
        channel a;  trace x decay 2;  weight w = 0.1;  observe w = w;  observe x = x;
        def Twice(v) = { v - v }
        key tick = comm(a) {
          rate 3 + sin(now) * tanh(x) + abs(x) ^ 2 % 1.5 + sqrt(now) / (1 + now) + [1, 2][min(1, floor(now))]
             + (x >= 1 or not (now == 20) ? 1 : fail("never")) + sum([k * w for k in [1, 2] if x < k]);
          x := x + normal(0, 1) + gamma(0.5, 1) - uniform(0, 1) * exponential(1) + Twice(uniform(0, 1e9));
          if (bernoulli(0.5)) { w := min(1, w + 0.1); } else { w := max(0, w - 0.1); }
        }
        default { rate 0; }
        a!!() | for (_ <= a) { Nil }
    """
    monkeypatch.setattr(routine, "cached", lambda *_: None)
    ends = []
    for patience in (math.inf, -1):
        monkeypatch.setattr(routine, "PATIENCE", patience)
        result = rhocalc.parse(text).run(until=10, rng=1)
        ends.append([result[name].values.tolist() for name in "wx"])
    assert ends[0] == ends[1]
    assert 0 < abs(result["x"]).max() < 100
