"""Models that between them hold every kind of thing that a configuration can."""

from functools import cache

import rhocalc

PAIR = """
channel net, energy;
param eta = 0.5;
param budget = 9;
weight w[j, i] = 1;
key syn[j, i] = comm(@[*net, j, i]) { rate w[j, i]; cost 1 from energy; w[j, i] := min(2, w[j, i] + eta); }
default { rate 0; }
observe w01 = w[0, 1];
def Neuron(i) = { for (_ <= @[*net, 1 - i, i]) { @[*net, i, 1 - i]!("spk") } }
Neuron(0) | Neuron(1) | 2 of @[*net, 0, 1]!("spk") | budget of energy!()
"""

MODELS = {
    "plastic": PAIR.replace("budget = 9", "budget = 1000"),
    "counter": """
        channel a, b; weight w = 1;
        key k = comm(a) { rate w; } key l = leak(b) { rate 0.3; } default { rate 0; }
        for (@n <= a) { a!(n + 1) | b!(n, exp(n / 1000), 1 / 3) } | a!(0) | a!(100000)""",
    "private": """
        channel a, b; weight w = 1;
        key k = comm(a) { rate w; } default { rate 1; }
        a!!() | for (_ <= a) { new x, y in { b!([*x, *y]) | for (_ <- x & _ <- y) { Nil } } }
        | for (@[p, q] <= b) { @p!() | @q!() }""",
    "delayed": """
        channel a, b; weight w = 1; trace x[i] decay 2;
        key k = comm(a) { rate w; x[0] := x[0] + 1; w := 1 + exp(-x[0]); }
        key l = leak(b) { rate 1; } default { rate 2; }
        observe first = fired(k);
        at each t in [0, 1, 2.5, 9] { add b!(t); w := 3; }
        a!() | a!() | for (_ <= a) { new r in { after 0.4 { r!() } | for (_ <- r) { a!() } } }""",
    "bounded": """
        channel a, b, c; weight w = 1;
        capacity b <= 2; capacity c <= 3 drop;
        key k = comm(a) { rate w; w := min(3, w + 0.1); }
        key l = leak(b) or leak(c) { rate 0.7; } default { rate 0; }
        a!!() | for (_ <= a) { b!(floor(w)) | 2 of c!() }""",
    "threshold": """
        channel net, a; weight w = 1; weight v[j] = 1;
        key syn[j...] = comm(@[*net, j]...) {
          rate prod([v[k] for k in j]); each k in j { v[k] := v[k] * 0.99; }
        }
        key k = comm(a) { rate w; } default { rate 0; }
        observe inputs = fired(k);
        for (_ <= any 3 of [@[*net, j] for j in range(7)]) { Nil }
        | a!!() | for (_ <= a) { par (j in range(7)) { @[*net, j]!() } }""",
    "pooled": """
        channel a, b, net; weight w = 1;
        key k = comm(a) { rate 30; } default { rate 0; }
        key syn[i] = comm(@[*net, i]) { rate w * (1 + i % 2); cost 1 from b; w := 1 + i / 7; }
        a!!() | for (_ <= a) { b!() } | 9 of @[*net, 50]!()
        | par (i in range(90)) { for (_ <= @[*net, i]) { @[*net, (i + 7) % 90]!() } }""",
    "spiking": """
        channel a, b; weight w = 1; trace v decay 2;
        key k = comm(a) { rate 3 * w; v := v + 0.6; } key spike = comm(b) { instant v > 1; v := 0; }
        default { rate 0; }
        a!!() | for (_ <= a) { Nil } | b!() | for (_ <= b) { after 0.3 { b!() } }""",
    "worldly": """
        channel a, out, x; param g = random_graph(5, 2, 1); weight w = 1; weight seen[n] = 0;
        key k[n] = comm(a, n) { rate w; seen[[n, "é\\n"]] := seen[[n, "é\\n"]] + 1 / 3; } default { rate 1; }
        observe zero = fired(k[0]);
        a!(0) | for (@n <= a) {
          for (@x <- out) { a!(post(g, n)[x % 2]) | new out(`rho:io:stdout`) in { out!(n, w) } } | out!(n)
        }""",
}


@cache
def model(name):
    return rhocalc.parse(MODELS[name])


def fingerprint(stepper, folder):
    """All that a stepper would save, as bytes."""
    stepper.save(folder / "fingerprint.json")
    return (folder / "fingerprint.json").read_bytes()
