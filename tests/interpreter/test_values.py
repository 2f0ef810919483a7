"""The interpreter's values and operations agree with the term evaluator's, as Python and as machine code."""

import math
from array import array
from fractions import Fraction
from itertools import product
from random import Random

import numpy as np
import pytest

import rhocalc
from rhocalc.calculus.collections import Map, Set
from rhocalc.calculus.expressions import Op, Reading, drawn
from rhocalc.calculus.graphs import Graph, random_graph
from rhocalc.calculus.operators import OPERATORS
from rhocalc.calculus.receipts import Receipt
from rhocalc.calculus.terms import Var, evaluate
from rhocalc.calculus.values import number
from rhocalc.errors import RhoError
from rhocalc.interpreter.bytecode import instructions
from rhocalc.interpreter.evaluator import fallbacks
from rhocalc.interpreter.evaluator.loop import run
from rhocalc.interpreter.interpreter import Interpreter
from rhocalc.interpreter.reactions import requests
from rhocalc.interpreter.values.sweeping import sweep
from rhocalc.simulate.run.steering import SteeredRun
from rhocalc.simulate.run.trajectory import Listener
from rhocalc.syntax.elaboration.scope import PROCESS

PROGRAM = rhocalc.parse("channel a, b; a!(0) | b!(0)").program
X, Y, Z, W = VARIABLES = tuple(map(Var, "xyzw"))


def read(text):
    return PROGRAM.read(f"[{text}]", PROCESS)


EDGES = [sign * (2**bits + step) for bits in (31, 53, 61, 62) for step in (-1, 0, 1) for sign in (1, -1)]
SMALL = [0, 1, -1, 2, 3, -7, 10]
RATIOS = [Fraction(a, b) for a in (1, -5, 7, 2**53 + 1, 2**61 - 1, -(2**62) - 3) for b in (2, 3, 2**31 + 11)]
FLOATS = [0.1, -2.7, math.pi, 1e-300, 123456.789, -0.49999999999999994, 800.1, 2**31 + 0.1]
NUMBERS = [*SMALL * 4, *EDGES, *map(number, RATIOS), *FLOATS * 2, 10**400, 1 + 2j, -0.5j]
SEQUENCES = read("""
    "", "a", "ab", "é${a}", [], [1, 2, 3], [1/2, -4, sqrt(2)], [[1], "a"], [2^61 - 1, 2^61 - 1, 5],
    (1, 2), ("a", 1, 2), [(1, 2), ("a", [3])]
""")
KEYED = read("""
    {}, {1: 2}, {"a": 1, 2: [3], *a: Nil}, {1: 3, 2: 0, 3: {1: 2}}, {a!(1) | b!(2): 1, [1]: 2, 2^62: 3},
    Set(), Set(1, 2, 3), Set(3, "a", [1, 2, 3], 1/2), Set(Set(1), {1: 2}, true, b!(2) | a!(1))
""")
OTHERS = read("""
    true, false, Nil, *a, *b, a!(1), a!!(1), a!(1) | b!(2), b!(2) | a!(1), a!(1) | a!(1), bundle+ { *a },
    for (x <- a) { *x }, new x in { x!(1) }, after (1) { a!(1) }
""")
NAMED = Graph(
    "named",
    ["lone"],
    [("a", 1), (1, "a"), ((1, 2, 3), 1), ("a", "ab")],
    {"a": {("a", 1): Fraction(1, 3), (1, "a"): "text", ("a", "ab"): 0.1}, "AB": {(1, "a"): 2**70}},
)
WEIGHTS = np.array([0.1, 2.0, math.nan, 1.2345678901234567e-9])
NUMBERED = Graph.from_arrays("numbered", range(4), [0, 0, 1, 3], [1, 3, 2, 0], {"a": WEIGHTS})
GRAPHS = [NAMED, NUMBERED, random_graph(11, 3, 1)]
VALUES = [*NUMBERS, *SEQUENCES * 3, *KEYED * 3, *OTHERS * 2, *GRAPHS]


def outcome(function, *args):
    """A value with its type, since 2 and 2.0 are equal, or else an error."""
    try:
        value = function(*args)
    except RhoError as error:
        return error.kind, error.message
    return type(value), value


class Bench:
    """Compiles terms, and runs them on an interpreter that has nothing else to do."""

    def __init__(self, is_compiled):
        self.engine = Interpreter.start(PROGRAM.theory, PROGRAM.process, (), is_large=is_compiled)
        self.is_compiled, self.codec, self.state = is_compiled, self.engine.codec, self.engine.state

    def routine(self, term, variables=VARIABLES):
        compiler = self.codec.compiler
        address, slots = compiler.address, {variable: compiler.slots() for variable in variables}
        compiler.push(compiler.value(term, slots))
        compiler.emit(instructions.RETURN)
        self.codec.load()
        return address, list(slots.values())

    def word(self, routine, *words):
        (address, slots), s = routine, self.state
        for slot, word in zip(slots, words, strict=False):
            s.slots[slot] = word
        s.stack_size = s.work_size = 0  # an error may have left something there
        if self.is_compiled:
            self.engine.serve(requests.RUN, address)
        elif not run(s, address):
            raise self.engine.fault
        assert (s.stack_size, s.work_size) == (1, 0)
        s.stack_size = 0
        return s.stack[0]

    def value(self, routine, *args):
        return self.codec.decode(self.word(routine, *map(self.codec.encode, args)))

    def check(self, term, cases, variables=VARIABLES):
        routine = self.routine(term, variables)
        for args in cases:
            expected = outcome(evaluate, term, dict(zip(variables, args, strict=False)))
            found = outcome(self.value, routine, *args)
            if found[0] == "runtime":  # a run reports a fault in the model under this kind
                found, expected = found[1], expected[1]
            assert found == expected, (term, args)

    def swept(self, *words):
        """The words of these values after a sweep that only they survive."""
        s = self.state
        s.log, s.log_size = array("i", words), len(words)
        sweep(s)
        s.log_size = 0
        return s.log


@pytest.fixture(params=[False, True], ids=["python", "compiled"])
def bench(request):
    return Bench(request.param)


@pytest.fixture
def no_python(monkeypatch):
    monkeypatch.setattr(fallbacks, "_call", lambda *_: pytest.fail("an instruction called Python"))


def arguments(random, row, count):
    """Mostly of the types that the row takes."""
    for position in range(count):
        types = row.takes[min(position, len(row.takes) - 1)].types
        suitable = [value for value in VALUES if type(value) in types] or [*SMALL, *SEQUENCES]
        if row.fold and count == 1:
            suitable = [tuple(random.sample(NUMBERS, random.randrange(4)))]
        yield random.choice(suitable if random.random() < 0.8 else VALUES)


def is_quick(name, args):
    """Leaves out what would make a list of millions."""
    return name not in ("range", "random_graph") or all(type(x) is not int or abs(x) < 99 for x in args)


def test_every_operator(bench):
    random = Random(bench.is_compiled)
    for name, row in OPERATORS.items():
        for count in range(max(row.least, 1), int(min(row.most, 4)) + 1):
            if not row.draws and not (name == "map" and count % 2):
                cases = [tuple(arguments(random, row, count)) for _ in range(60 * count)]
                bench.check(Op(name, VARIABLES[:count]), [args for args in cases if is_quick(name, args)])


def test_arithmetic_on_all_pairs_of_numbers(bench):
    pairs = list(product(dict.fromkeys(NUMBERS), repeat=2))
    for name in ("+", "-", "*", "/", "%", "div", "^", "<", "<=", "==", "min"):
        bench.check(Op(name, (X, Y)), Random(name).sample(pairs, 400))
    for name in ("floor", "ceil", "round", "abs", "negate", "float", "exp"):
        bench.check(Op(name, (X,)), [(x,) for x in dict.fromkeys(NUMBERS)])


def test_operators_on_maps_and_sets(bench):
    for name in ("+", "-", "++", "--"):
        bench.check(Op(name, (X, Y)), product(KEYED, [*KEYED, 1, "a"]))


def test_draws(bench):
    random, generator = Random(1), bench.engine.machine.random
    for name, row in OPERATORS.items():
        if row.draws:
            routine = bench.routine(Reading("draw", name, VARIABLES[: row.least]))
            for _ in range(100):
                generator[:] = array("Q", [random.getrandbits(64) for _ in range(4)])
                args = tuple(arguments(random, row, row.least))
                expected = outcome(drawn, Reading("draw", name, args), generator[:])
                found = outcome(bench.value, routine, *args)
                assert found == expected or type(found[0]) is type(expected[0]) is str, (name, args)


def test_an_operand_is_drawn_once(bench):
    generator, draw = bench.engine.machine.random, Reading("draw", "normal", (0, 1))
    generator[:] = array("Q", [1, 2, 3, 4])
    routine, twin = bench.routine(Op("abs", (draw,))), generator[:]
    assert [bench.value(routine) for _ in range(9)] == [abs(drawn(draw, twin)) for _ in range(9)]


def test_equality_is_congruence(bench):
    values = [0, 1, 2**62, 0.1, Fraction(1, 2), *SEQUENCES, *KEYED, *OTHERS, *GRAPHS]
    values += read(
        "for (y <- a) { *y }, new y in { y!(1) }, {new y in { y!(1) }: 1}, {new x in { x!(1) }: 1}"
    )
    bench.check(Op("==", (X, Y)), product(values, repeat=2))


EXPRESSIONS = [
    *("{0} + {1}", "{0} * {1}", "{0} / {1}", "-{0}", "[{0}, {1}]", "({0}, {1})", "{0} == {1}", "{0} ++ {1}"),
    *("{{{0}: {1}}}", "Set({0}, {1})", "{{1: {0}}}.set({1}, 2)", "Set({0}).contains({1})", "{0} | {1}"),
    *("a!({0})", "2 of {0}", "new n in {{ x }}", "new n in {{ n!(x) | y }}", "for (_ <- a) {{ {0} }}"),
    *("{0} < {1} ? {0} : {1}", "[[i, {0}] for i in [1, {1}]]", "bundle- {{ {0} }}", "{0} matches {2}"),
    "match {0} {{ {2} => {{ 1 }} [p, ...q] => {{ (p, q) }} {{1: p, ...q}} => {{ [p, q] }} _ => {{ {1} }} }}",
]
PATTERNS = ["Int", "Number", "String", "Bool", "List", "[_, _]", "(_, Int)", "[1, ..._]", "{1: 2}", "Nil"]
PATTERNS += ["Set(1, ..._)", "a!(_)", "{a!(_) | _}", "~Int", "Int \\/ String", "0", "{}"]


def expression(random, depth):
    if depth == 0:
        return random.choice(["x", "y", "x", "y", "0"])
    parts = (f"({expression(random, random.randrange(depth))})" for _ in range(2))
    return random.choice(EXPRESSIONS).format(*parts, random.choice(PATTERNS))


def parsed(text):
    """An expression in x and y, and those variables."""
    (receipt,) = read(f"for (@x, @y <- a) {{ b!({text}) }}")
    ((binds, body),) = receipt.arms
    return body if type(body) is Op else body.values[0], binds[0].variables  # an Op is a fault in a constant


def test_random_expressions_and_patterns(bench):
    random = Random(bench.is_compiled)
    for _ in range(200):
        term, variables = parsed(expression(random, 3))
        pools = [random.choice([VALUES, SMALL, OTHERS]) for _ in range(8)]
        bench.check(term, [(random.choice(pool), random.choice(pool)) for pool in pools], variables)


@pytest.mark.parametrize(
    "pattern",
    [
        *("{1: p, ...q}", "{1: p, 2: Int, 3: q}", "{p: q}", "{p: _, 1: q, ..._}", "{=y: p, 1: q, ..._}"),
        *("Set(p, ...q)", "Set(p, q, _)", "Set(3, p, ...q)", "Set(String /\\ p, ...q)", "{p: [q], ..._}"),
        *("[Set(p, ...q), _]", "[{_!(p) | _!(q)}, _]", "[{_!(p) | _!(q)}, 1]", "[{1: p, ...q}, ~1]"),
    ],
)
def test_patterns_over_maps_sets_and_parts(bench, pattern):
    term, variables = parsed(f"match x {{ {pattern} => {{ [p, q] }} }}")
    subjects = [*KEYED, *read("1, a!(1) | a!(2), a!(1) | a!(1)")]
    subjects += product(subjects, [1, 2])
    bench.check(term, product(subjects, [1, 2]), variables)


def test_a_new_that_is_a_number(bench):
    term, variables = parsed("[new n in { x }] == [y]")
    bench.check(term, [(0, 0), (0, 1), (1, 1)], variables)


def test_values_survive_a_sweep(bench):
    equal, words = bench.routine(Op("==", (X, Y))), []
    for value in VALUES:
        bench.codec.encode(("garbage", value))
        words.append(bench.codec.encode((value,)))
        bench.word(equal, words[-1], bench.codec.encode((value,)))
    before = bench.state.heap_size
    words = bench.swept(*words)
    assert bench.state.heap_size < before
    for value, word in zip(VALUES, words, strict=True):
        assert bench.codec.decode(word) == (value,)
        assert bench.codec.decode(bench.word(equal, word, bench.codec.encode((value,)))).text == "true"


@pytest.mark.usefixtures("no_python")
def test_a_map_follows_a_dict_through_updates_and_sweeps(bench):
    random, encode, decode = Random(3), bench.codec.encode, bench.codec.decode
    put, delete = bench.routine(Op(".set", (X, Y, Z))), bench.routine(Op(".delete", (X, Y)))
    get, equal = bench.routine(Op(".getOrElse", (X, Y, -1))), bench.routine(Op("==", (X, Y)))
    keys = [*range(-500, 3000, 70), *(f"key {n}" for n in range(30)), *SEQUENCES, *KEYED, *OTHERS]
    expected, word = {}, encode(Map({}))
    for step in range(1500):
        key = random.choice(keys)
        assert decode(bench.word(get, word, encode(key))) == expected.get(key, -1)
        if random.random() < 0.6:
            word, expected[key] = bench.word(put, word, encode(key), encode(step)), step
        else:
            word, _ = bench.word(delete, word, encode(key)), expected.pop(key, None)
        if step % 100 == 0:
            (word,) = bench.swept(word)
            shuffled = Map(dict(random.sample(list(expected.items()), len(expected))))
            assert decode(word) == shuffled
            assert decode(bench.word(equal, word, encode(shuffled))).text == "true"


def test_the_order_of_keys_does_not_depend_on_addresses(bench):
    assert list(bench.codec.decode(bench.codec.encode(Set("zxy"))).members) == ["x", "y", "z"]


def test_graphs(bench):
    for graph in GRAPHS:
        nodes = [*graph.nodes[:5], -1, 99, "absent"]
        bench.check(Op("pre", (X, Y)), product([graph], nodes))
        bench.check(Op("post", (X, Y)), product([graph], nodes))
        bench.check(Op("edge", VARIABLES), product([graph], nodes, nodes, ["a", "ab", "c", 1]))


@pytest.mark.usefixtures("no_python")
def test_common_operations_need_no_python(bench):
    for text, *args in [
        ('[edge(x, "a", y, "A"), pre(x, y), post(x, y), nodes(x), has_attribute(x, "c")]', NAMED, 1),
        ('[edge(x, 0, y, "a"), pre(x, y), has_attribute(x, "a")]', NUMBERED, 1),
        ("[ceil(x), round(x), x % y, div(x, y), tanh(x), abs(x), mean([x, y])]", -2.7, Fraction(2, 3)),
        ("[x.length(), x.slice(1, y), x.take(y), x.nth(y), x matches [_, ..._]]", (1, 2, 3), 2),
        ("[x.keys() + 5 - 1, x ++ {y: y}, x -- Set(y), x.size(), x.get(y), x.contains(y)]", KEYED[3], 2),
        ("[x.toSet().toList(), [(i, y) for i in x].toMap().toList()]", (*SMALL, *FLOATS, *SMALL), 2),
        ("match x { {2: p, k: v, ...q} => { [p, k, v, q] } }", KEYED[3], 0),
        ("x.toSet().toList()", tuple([str(n * 37 % 101) for n in range(200)]), 0),
    ]:
        term, variables = parsed(text)
        bench.check(term, [args], variables)


def test_a_run_that_updates_a_map():
    program = rhocalc.parse("""
        channel loop, done;
        contract loop(@k, @m, @empty) = {
          if (k > 0) { loop!(k - 1, m.set(k % 1000, m.getOrElse(k % 1000, 0) + k), empty) }
          else { done!(m) | empty }
        } | loop!(5000, {}, {})
    """).program
    steered = SteeredRun(Interpreter.start(program.theory, program.process, (), True), (1, 0), Listener())
    steered.catch_up()
    steered.advance(steps=6000)
    (message,) = [part for part in steered.net.counts() if type(part) is not Receipt]
    assert message.values == (Map({n % 1000: sum(range(n, 5001, 1000)) for n in range(1, 1001)}),)
