"""Any text gives a program or our own error."""

from collections import defaultdict
from pathlib import Path

import pytest
from hypothesis import given, note, settings
from hypothesis import strategies as st
from naive import seeded

import rhocalc
from rhocalc.errors import RhoError
from rhocalc.syntax.parser import grammar

HEADER = """channel a, b; param n = 2; param xs = [0, 1]; weight w[i] = 1; trace x decay 1;
def F(p) = { a!(p) } update u(p) { w[p] := 1; } key k[j] = comm(@[*a, j]) { rate 1; } observe o = w[0];
"""
NAMES = (
    "a a a b n n xs w x F u k o j j y y _ Nil true Int now min len range sum count holds fired comm out nu"
    " Set get size toList"
)
SAMPLES = {
    "NAME": NAMES.split(),
    "NUMBER": ["0", "1", "2", "0.5", "1e308", "2i"],
    "STRING": ['"s"', '""', '"\\u0000"', '"\\q"'],
    "URI": ["`rho:io:stdout`", "`x`"],
    "SEND": ["!", "!!"],
    "_CASE": ["("],
    "_MINUS_CASE": ["-"],
    "_STAR": ["*"],
    "_STAR_CASE": ["*"],
    "DIVIDE": ["/"],
    "INSTANT": ["instant"],
    "BUNDLE": ["bundle+", "bundle0"],
    "MATCHES": ["matches"],
    "DIFFERENCE": ["--"],
    "REMOVE": ["remove"],
    "_INDEX": ["\b["],
} | {t.name: [t.pattern.value] for t in grammar().terminals if t.pattern.type == "str"}
RULES = defaultdict(list)
for rule in grammar().rules:
    RULES[rule.origin.name].append([symbol.name for symbol in rule.expansion])

# The length of each symbol's shortest sentence, to steer a derivation to its end.
SHORTEST = defaultdict(lambda: 1000, dict.fromkeys(SAMPLES, 1))
for _ in RULES:
    SHORTEST |= {
        name: min(sum(map(SHORTEST.__getitem__, way)) for way in ways) for name, ways in RULES.items()
    }

CASES = [path.read_bytes() for path in sorted(Path(__file__).parents[1].glob("cases/*/*.rho"))]


def sentence(symbol, random, growth):
    if symbol in SAMPLES:
        return random.choice(SAMPLES[symbol])
    ways = RULES[symbol]
    if random.random() >= (growth if SHORTEST[symbol] > 1 else growth / 5) and growth < 1:
        ways = [way for way in ways if sum(map(SHORTEST.__getitem__, way)) == SHORTEST[symbol]]
    way = random.choice(ways)
    growth = min(growth, 0.99) * (0.8 if len(way) > 1 else 1)
    return " ".join(sentence(part, random, growth) for part in way)


def generated(random):
    start = random.choice(["_declaration", "unit", "atom", "_statement", "expr"])
    text = sentence(start, random, 1).replace(" \b", "")
    frames = [
        "#",
        "observe z = #;",
        "key q[j] = # { rate 1; }",
        "for (@{#} <- a) { Nil }",
        "default { rate #; }",
    ]
    frames = {"_declaration": ["#"], "_statement": ["default { rate 1; # }", "at 1 { # }"]}.get(start, frames)
    return (HEADER + random.choice(frames).replace("#", text)).encode()


def mutated(data, random):
    data = b"\n".join(line for line in data.splitlines() if not line.startswith(b"//"))
    for _ in range(random.choice([1, 1, 2, 4])):
        at, other = random.randrange(len(data) + 1), random.randrange(len(data) + 1)
        piece = random.choice([b"", random.randbytes(1), data[other : other + random.randrange(12)]])
        data = data[:at] + piece + data[at + random.randrange(4) :]
    return data


def attempt(path, data):
    path.write_bytes(data)
    try:
        rhocalc.load(path)
    except RhoError as error:
        assert error.place or error.kind == "io", error.message
        assert error.message.partition("\n")[0] in str(error)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("fuzz")


@settings(seeded, max_examples=300)
@given(st.randoms(use_true_random=True))
def test_sentences_of_the_grammar(folder, random):
    note(data := generated(random))
    attempt(folder / "m.rho", data)


@settings(seeded, max_examples=150)
@given(st.randoms(use_true_random=True))
def test_damaged_models(folder, random):
    note(data := mutated(random.choice(CASES), random))
    attempt(folder / "m.rho", data)


GRAPHS = [
    b'Title\nsource;target;weight\n0;1;0,5\n"1";2;1e3\n',
    b'<graphml xmlns="http://graphml.graphdrawing.org/xmlns"><key id="w" for="edge" attr.name="w" '
    b'attr.type="double"/><graph><edge source="0" target="1"><data key="w">1.5</data></edge>'
    b"</graph></graphml>",
]


@pytest.mark.filterwarnings("ignore:No key type")
@settings(seeded, max_examples=100)
@given(st.randoms(use_true_random=True))
def test_damaged_graphs(folder, random):
    (folder / "g").write_bytes(mutated(random.choice(GRAPHS), random))
    attempt(folder / "m.rho", b'param g = graph("g");')
