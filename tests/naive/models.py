"""Random terms and theories. Each piece of a theory is written twice: as source, and as Python."""

from fractions import Fraction as F
from math import prod
from typing import NamedTuple

from naive.rewriter import Key, State, Theory
from naive.terms import (
    NIL,
    Arm,
    Bind,
    Capture,
    Case,
    For,
    Global,
    IfEqual,
    Is,
    IsInt,
    IsNot,
    Items,
    Match,
    New,
    Par,
    Send,
    Var,
    Weight,
    Wild,
    captures,
    congruent,
    reach,
    substitute,
    text,
)

A, B, E, NET = map(Global, ("a", "b", "e", "net"))
WIDTH = 7
HEADER = "channel a, b, e, net;\nweight w[k] = (k + 1) / 10;\nweight u[k] = 1 + k;\n"


class Terms:
    """Few names and few values, so that redexes, shadowing and coincidences are common."""

    def __init__(self, random, reads_weights=True):
        self.random = random
        self.reads_weights = reads_weights
        self.globals = random.choice(
            [[A], [A, B], [A, A, B, E], [A, (NET, 0), (NET, 1)], [(NET, 0), (NET, 2)]]
        )
        self.arities = random.choice([[0], [1], [1], [0, 1, 1, 2]])

    def chance(self, p):
        return self.random.random() > 1 - p

    def some(self, make, *sizes):
        return tuple(make() for _ in range(self.random.choice(sizes)))

    def channel(self, scope):
        if scope and self.chance(0.45):
            name = Var(self.random.choice(scope))
            return (name, 0) if self.chance(0.1) else name
        if self.chance(0.05):
            return Par(tuple(self.random.sample([Send(A, (), False), Send(B, (), False)], 2)))
        return self.random.choice(self.globals)

    def value(self, scope, depth, in_body=False):
        match self.random.choice("iiiivvvvvclpsw"):
            case "v" if scope:
                return Var(self.random.choice(scope))
            case "c":
                return self.channel(scope)
            case "l":
                return self.some(lambda: self.value(scope, 0), 1, 2)
            case "p" if depth:
                return self.process(scope, depth - 1, in_body)
            case "s":
                return "s"
            case "w" if in_body and self.reads_weights:
                return Weight(self.random.randrange(2))
        return self.random.randrange(3)

    def send(self, scope, depth, in_body=False, channel=None):
        values = self.some(lambda: self.value(scope, depth, in_body), *self.arities)
        return Send(channel or self.channel(scope), values, self.chance(0.1))

    def pattern(self, scope, unused):
        match self.random.choice("ccccc_iinvl"):
            case "c" if unused:
                return Capture(unused.pop())
            case "i":
                return IsInt()
            case "n":
                return IsNot(self.random.randrange(2))
            case "v":
                return Is(self.value(scope, 0))
            case "l":
                return Items(self.some(lambda: self.pattern(scope, unused), 1, 2))
        return Wild()

    def group(self, scope, persistent):
        unused = self.random.sample("xyz", 3)

        def bind():
            peek = not persistent and self.chance(0.2)
            if self.chance(0.1):
                return Bind(
                    self.some(lambda: self.channel(scope), 2, 3), None, peek, self.random.choice([1, 2])
                )
            patterns = self.some(lambda: self.pattern(scope, unused), *self.arities)
            return Bind(self.channel(scope), None if self.chance(0.2) else patterns, peek, 0)

        binds = self.some(bind, 1, 1, 1, 2, 2, 3)
        return binds, captures(tuple(bind.patterns for bind in binds))

    def receipt(self, scope, depth):
        persistent = self.chance(0.5)
        drawn = self.some(lambda: self.group(scope, persistent), 1, 1, 1, 2)
        if not persistent:
            return For(
                tuple(Arm(b, self.process([*scope, *bound], depth, True)) for b, bound in drawn), False
            )
        bound = [set(names) for _, names in drawn]
        visible = (set(scope) - set.union(*bound)) | set.intersection(*bound)
        body = self.process(sorted(visible), depth, True)
        return For(tuple(Arm(binds, body) for binds, _ in drawn), True)

    def process(self, scope, depth, in_body=False):
        def inner(*bound):
            return self.process([*scope, *bound], depth - 1, in_body)

        match self.random.choice("ssspppprrnnvim0" if depth > 0 else "sssssv0"):
            case "p":
                return Par(self.some(inner, 2, 2, 3))
            case "r":
                return self.receipt(scope, depth - 1)
            case "n":
                names = self.random.sample("xyz", self.random.choice([1, 1, 2]))
                return New(tuple(names), Par(self.some(lambda: inner(*names), 1, 2, 3)))
            case "v" if scope:
                return Var(self.random.choice(scope))
            case "i":
                return IfEqual(self.value(scope, 0, in_body), self.value(scope, 0), inner(), inner())
            case "m":
                patterns = self.some(lambda: self.pattern(scope, ["x", "y"]), 1, 2)
                return Match(self.value(scope, 0), tuple(Case(p, inner(*captures(p))) for p in patterns))
            case "0":
                return NIL
        return self.send(scope, depth, in_body)

    def molecule(self):
        """Parts tied by a private name, with something on a global channel for others to meet."""
        parts = self.some(lambda: self.receipt(["x"], 1) if self.chance(0.4) else self.send(["x"], 0), 1, 2)
        return New(("x",), Par((Send(self.random.choice(self.globals), (Var("x"),), False), *parts)))

    def soup(self):
        parts = [*self.some(lambda: self.receipt([], 2), 1, 2, 3), *self.some(lambda: self.send([], 2), 2, 3)]
        parts += self.some(self.molecule, 0, 0, 1) * self.random.choice([1, 2, 3])
        return [*parts, *self.some(lambda: self.random.choice(parts), 0, 1, 2)]

    def neuron(self):
        """A threshold of more than 16 groups, and enough spikes to fire it."""
        synapses = [(NET, j) for j in range(WIDTH)]
        channels = [*synapses, *self.some(lambda: self.random.choice([*synapses, A]), 0, 0, 0, 1, 2)]
        self.random.shuffle(channels)
        self.globals, persistent = [*synapses, A, B], self.chance(0.8)
        patterns = self.random.choice([None, None, (IsInt(),), (IsNot(0),)]) if 1 in self.arities else None
        binds = [
            Bind(tuple(channels), patterns, not persistent and self.chance(0.3), self.random.choice([2, 3]))
        ]
        fixed = Bind(
            self.random.choice([A, A, (NET, 0)]), self.random.choice([None, (Capture("x"),)]), False, 0
        )
        binds += self.random.choice([[], [], [], [fixed], [fixed], [Bind((A, B), None, False, 1)]])
        scope = captures(tuple(bind.patterns for bind in binds))
        body = Par(self.some(lambda: self.send(scope, 0, True), 0, 1, 2, 3))
        lit = self.random.sample(synapses, self.random.choice([3, 4, 5]))
        spikes = [self.send([], 0, channel=c) for c in (*lit, *lit[: self.random.randrange(3)], A)]
        private = New(("x",), Send(self.random.choice(synapses), (Var("x"),), False))
        spikes += [private] * self.random.choice([0, 0, 0, 1, 2])
        return [For((Arm(tuple(binds), body),), persistent)] * self.random.choice([1, 1, 2]) + spikes


def synapse(channel):
    is_synapse = type(channel) is tuple and len(channel) == 2 and channel[0] == NET
    return channel[1] if is_synapse else None


def _on(*channels):
    def claims(messages, is_leak):
        found = sorted(text(message.channel) for message in messages)
        return () if not is_leak and found == sorted(map(text, channels)) else None

    return claims


def _synapses(*fixed):
    def claims(messages, is_leak):
        others = [m.channel for m in messages if synapse(m.channel) is None]
        js = sorted(synapse(m.channel) for m in messages if synapse(m.channel) is not None)
        return (tuple(js),) if not is_leak and js and others == list(fixed) else None

    return claims


def _payload(messages, is_leak):
    values = messages[0].values
    return values if _on(A)(messages, is_leak) == () and values in ((1,), (2,)) else None


def _leak(holds):
    return lambda messages, is_leak: holds(messages[0].channel) if is_leak else None


# No two of these overlap: (name, source, the list of indices as source, claims).
KEYS = [
    ("syn", "[j...] = comm(@[*net, j]...)", "j", _synapses()),
    ("gated", "[j...] = comm(a & @[*net, j]...)", "j", _synapses(A)),
    ("pay", "[v] = comm(a, v) where v >= 1 and v <= 2 and v % 1 == 0", "[v]", _payload),
    ("single", " = in(b) | out(b)", "[0, 1]", _on(B)),
    ("pair", " = comm(b & a)", "[0, 1]", _on(A, B)),
    ("twice", " = comm(a & a)", "[0, 1]", _on(A, A)),
    ("fade", "[j] = leak(@[*net, j])", "[j]", _leak(lambda c: None if synapse(c) is None else (synapse(c),))),
    ("lose", " = leak(not @[*net, _])", "[0, 1]", _leak(lambda c: () if synapse(c) is None else None)),
]


def _w(state, js):
    return [state.weights["w", k] for k in js]


RATES = [
    ("rate 1;", lambda js, s: 1),
    ("rate 2.5;", lambda js, s: F(5, 2)),
    ("rate w[0];", lambda js, s: s.weights["w", 0]),
    ("rate prod([w[k] for k in JS]);", lambda js, s: prod(_w(s, js))),
    ("rate sum([w[k] for k in JS]);", lambda js, s: sum(_w(s, js))),
    ("rate u[0] * mean([w[k] for k in JS]);", lambda js, s: s.weights["u", 0] * sum(_w(s, js)) / len(js)),
    ("rate sum([k for k in JS if k > 1]) / 2;", lambda js, s: F(sum(k for k in js if k > 1), 2)),
    (
        "rate prod([1 + w[k] for k in JS]) * sum([u[k] for k in JS]);",
        lambda js, s: prod(1 + w for w in _w(s, js)) * sum(s.weights["u", k] for k in js),
    ),
    ("rate max([w[k] for k in JS]);", lambda js, s: max(_w(s, js))),
    ("rate len(JS) * count(b);", lambda js, s: len(js) * s.count(B)),
    ("rate sum([count(@[*net, k]) for k in JS]);", lambda js, s: sum(s.count((NET, k)) for k in js)),
    (
        "rate w[1] >= 0.3 ? 2 : 1 / (1 + count(a));",
        lambda js, s: 2 if s.weights["w", 1] >= F(3, 10) else F(1, 1 + s.count(A)),
    ),
    ("amplitude w[1] + 0.5i;", lambda js, s: s.weights["w", 1] ** 2 + F(1, 4)),
    ("rate 0;", lambda js, s: 0),
]


def _potentiate(js, weights):
    for k in js:
        weights["w", k] = min(F(1, 2), weights["w", k] + F(1, 10))


def _depress(js, weights):
    weights["w", 1] = max(0, weights["w", 1] - F(1, 10))


def _cycle(js, weights):
    weights["w", 0] = 0 if weights["w", 0] == F(3, 10) else weights["w", 0] + F(1, 10)


def _swap(js, weights):
    weights["u", 0], weights["u", 1] = weights["u", 1], weights["u", 0] / 2


def _accumulate(js, weights):
    for k in js:
        weights["u", 0] = weights["u", 0] / 2 + weights["w", k]


def _share(js, weights):
    total = sum(weights["w", k] for k in js)
    for k in js:
        weights["u", k] += total


def _first(js, weights):
    weights["w", js[0]] = F(1, 3)


UPDATES = [
    ("each k in JS { w[k] := min(0.5, w[k] + 0.1); }", _potentiate),
    ("w[1] := max(0, w[1] - 0.1);", _depress),
    ("if (w[0] == 0.3) { w[0] := 0; } else { w[0] := w[0] + 0.1; }", _cycle),
    ("let old = u[0]; u[0] := u[1]; u[1] := old / 2;", _swap),
    ("each k in JS { u[0] := u[0] / 2 + w[k]; }", _accumulate),
    ("let total = sum([w[k] for k in JS]); each k in JS { u[k] := u[k] + total; }", _share),
    ("w[JS[0]] := 1 / 3;", _first),
]
NAMESPACES = [
    ("a", lambda c: congruent(c, A)),
    ("@{a or b}", lambda c: congruent(c, A) or congruent(c, B)),
    ("@[*net, _]", lambda c: synapse(c) is not None),
    ("_", lambda c: True),
]
GEOMETRIES = [
    ("geometry a = 3;", lambda c: 3 if congruent(c, A) else 1),
    ("geometry[j] @[*net, j] = j / 2;", lambda c: 1 if synapse(c) is None else F(synapse(c), 2)),
    ("geometry _ = 0.5;", lambda c: F(1, 2)),
]


class Model(NamedTuple):
    source: str
    theory: Theory
    state: State


def _key(terms, name, header, indices, claims):
    rate_text, rate = terms.random.choice(RATES)
    updates = terms.some(lambda: terms.random.choice(UPDATES), 0, 1, 2)
    costs = terms.some(
        lambda: (terms.random.randrange(3), terms.random.choice([E, *terms.globals])), 0, 0, 0, 1, 2
    )

    def listed(at):
        return (0, 1) if not at else at[0] if type(at[0]) is tuple else tuple(map(int, at))

    def update(at, state):
        for _, change in updates:
            change(listed(at), state.weights)

    lines = [rate_text, *(f"cost {n} from @{text(c)};" for n, c in costs), *(line for line, _ in updates)]
    source = f"{'key ' * bool(claims)}{name}{header} {{ {' '.join(lines).replace('JS', indices)} }}"
    return source, Key(name, claims, lambda at, state: rate(listed(at), state), costs, update)


def model(random, wide=False):
    terms = Terms(random)
    parts = terms.neuron() if wide else terms.soup()
    shapes = [shape for n, shape in enumerate(KEYS) if terms.chance(0.9 if wide and n < 2 else 0.25)]
    lines, keys = zip(
        *[_key(terms, *shape) for shape in (*shapes, ("default", "", "[0, 1]", None))], strict=True
    )
    for key in keys:
        parts += [Send(channel, (), False) for _, channel in key.costs for _ in range(random.randrange(4))]
    weights = {("w", k): F(k + 1, 10) for k in range(WIDTH)} | {("u", k): F(1 + k) for k in range(WIDTH)}
    state = State(reach(substitute(Par(tuple(parts)), {})), weights)
    lines, capacities = [HEADER, *lines], []
    for namespace, holds in terms.some(lambda: random.choice(NAMESPACES), 0, 0, 1, 1, 2):
        bound = max((state.count(c) for c in state.channels() if holds(c)), default=0) + random.randrange(2)
        capacities.append((holds, bound, terms.chance(0.4)))
        lines.append(f"capacity {namespace} <= {bound}{' drop' * capacities[-1][2]};")
    geometries = terms.some(lambda: random.choice(GEOMETRIES), 0, 0, 1, 2)
    lines += [line for line, _ in geometries]
    lines.append("\n| ".join(map(text, parts)))
    return Model("\n".join(lines), Theory(keys[:-1], keys[-1], capacities, [f for _, f in geometries]), state)
