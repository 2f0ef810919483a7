"""Verdicts on random key sets against the matcher, run over every redex of a small universe."""

import re
from itertools import combinations, combinations_with_replacement, product
from pathlib import Path

from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from rhocalc.calculus.processes import NIL, Send, parallel
from rhocalc.calculus.receipts import Arm, Bind
from rhocalc.errors import Source
from rhocalc.logic.formulae import ANYTHING
from rhocalc.logic.spatial import Comm, Out, Redex
from rhocalc.syntax.program import elaborate
from rhocalc.theory.admissibility import decide, unsatisfiable
from rhocalc.theory.admissibility.bounds import bound_by

CHANNELS = (
    '[0, 1, "s", true, [], [0], [1], [0, 0], [0, 1], [1, 0], [1, 1], [0.5, 1], ["s", "t"], (0, 1), Nil]'
)
PAYLOADS = """[[], [0], [1], [2], ["s"], [Nil], [[0]], [0, 1], [@0!()], [@1!()], [@0!() | @1!()],
  [2 of @0!()], [2 of @0!() | @1!()], [3 of @0!()], [2 of @0!() | 2 of @1!()], [@0!() | 1],
  [for (_ <- @0) { Nil }], [select { _ <- @0 => { 1 }  _ <- @1 => { Nil } }],
  [@0!() | for (_ <- @0) { Nil }]]"""
JOINED = "[0, 1, [0, 0], [0, 1], [1, 0], [1, 1]]"


def read(text):
    return elaborate(Source("random.rho", text), Path(), {})


def redex(messages, body=NIL):
    return Redex(Arm(tuple(Bind(message.channel) for message in messages), body), False, messages)


def universe():
    channels, payloads, joined = (read(text).term for text in (CHANNELS, PAYLOADS, JOINED))
    messages = [Send(channel, values) for channel in channels for values in payloads[:3]]
    messages += [Send(channel, values) for channel in channels[:2] for values in payloads[3:]]
    singles = [redex([message]) for message in (*messages, Send(0, (), True), Send(1, (0,), True))]
    singles += [redex([Send(0)], values[0]) for values in payloads[1:]]
    sends = [Send(channel) for channel in joined] + [Send(0, (1,))]
    joins = [redex(list(some)) for n in (2, 3) for some in combinations_with_replacement(sends, n)]
    joins += [redex(list(some)) for n in (4, 5) for some in combinations_with_replacement(sends[1:4], n)]
    return messages, singles + joins, [values[0] for values in payloads[1:]] + [Send(0, (), True)]


LEAKS, COMMUNICATIONS, NOT_REDEXES = universe()
REDEXES = LEAKS + COMMUNICATIONS


def one_of(text):
    return st.sampled_from(text.split(";"))


def built(template, *parts):
    return st.builds(template.format, *parts)


def boolean(inner):
    return built("(not {})", inner) | built("({} and {})", inner, inner) | built("({} or {})", inner, inner)


ATOMS = one_of('_;_;0;1;x;x;y;Int;Number;String;Bool;List;"s";Nil')
NAMES = st.recursive(
    ATOMS | built("[{}, {}]", ATOMS, ATOMS) | one_of("[x];[0 ...y];[_ ..._];(x, _);[x, y];[_, x]"),
    boolean,
    max_leaves=3,
)
PROCESSES = st.recursive(
    one_of("out(0);out(0);out(1);out(_);out(x);in(0);in(1);in(_, Nil);comm(0);Nil;_;_;1"),
    lambda inner: (
        boolean(inner)
        | built("({} | {})", inner, inner)
        | built("({} | _)", inner)
        | built("(2 of {} | _)", inner)
    ),
    max_leaves=4,
)
COLLECTING = one_of("j;[j, x];[j, _];([j, _] or [_, j]);[j, 0]")
RULES = st.one_of(
    built("comm({})", NAMES),
    built("comm({}, {})", one_of("0;0;_;x"), NAMES | PROCESSES),
    built("comm({} & {})", NAMES, NAMES),
    built("comm(({})...)", NAMES | COLLECTING),
    built("comm({} & ({})...)", NAMES, NAMES | COLLECTING),
    built("leak({})", NAMES),
    built("(in(0, {}) | out(0))", PROCESSES),
    built("(comm(_...) and ({} | _))", PROCESSES | built("out({})", NAMES)),
    one_of("comm(_...);comm(_);comm(_ & _...)"),
)
FORMULAE = RULES | built("{} and {}", RULES, st.recursive(RULES, boolean, max_leaves=2)) | boolean(RULES)
TESTS = one_of(
    "x < y;x >= y;x == y;x != 0;x + 1 == y;x % 2 == 0;2 * x > 1;x < 1;len(x) == 2;x[0] == 0;x;x * y > 0;"
    'x < "t";abs(x - y) < 1;[1, 0][x] == 1;len(j) > 1;len(j) == 4;len(j) % 2 == 1;len(j) > x;sum(j) == 1;'
    "j == [0, 1];j != [x];j[0] == 0"
)


def variables(text):
    return set(re.findall(r"\b[xyj]\b", text))


@st.composite
def key_sets(draw):
    """Later keys often negate earlier ones, or few sets would come near to being admissible."""
    keys = []
    for _ in range(draw(st.integers(1, 3))):
        formula = draw(FORMULAE)
        if draw(st.integers(0, 9)) < 9:
            formula = refined(formula)
        if keys and draw(st.booleans()):
            earlier = draw(st.sampled_from(keys))[0]
            formula = draw(st.sampled_from([earlier, f"({formula}) and not ({blank(earlier)})"]))
        where = draw(st.just("true") | st.recursive(TESTS, boolean, max_leaves=2))
        keys.append((formula, where if variables(where) <= variables(formula) else "true"))
    default = draw(st.booleans())
    if not default and draw(st.booleans()):
        keys.append(
            (" and not ".join(["comm(_...)", *(f"({blank(formula)})" for formula, _ in keys)]), "true")
        )
    lines = ["channel other, other1, other2, other3;", "default { rate 0; }" * default]
    for n, (formula, where) in enumerate(keys):
        indices = ", ".join(sorted(variables(formula))).replace("j", "j...")
        lines.append(f"key k{n}{f'[{indices}]' * bool(indices)} = {formula} where {where} {{ rate 1; }}")
    return "\n".join(lines)


def refined(formula):
    """The formula with the shape of a rule, and without the variables that some branch leaves unbound."""
    (key,) = read(f"key k[j..., x, y] = {formula} {{ rate 1; }}").theory.keys
    for index in set(key.indices) - bound_by(key.formula):
        formula = re.sub(rf"\b{index.text}\b", "1", formula).replace("...1", "..._")
    return f"(comm(_...) or leak(_)) and {formula}" if "not" in formula else formula


def blank(formula):
    return re.sub(r"\b[xyj]\b", "_", formula)


def is_redex(term):
    return Comm((), ANYTHING).holds(term) or Out(ANYTHING, None, False).holds(term)


def confirm(problem, text):
    again = read(f"{text}\n{problem.witness}")
    claims = {key.name: key.bindings(again.term) for key in again.theory.keys}
    if problem.kind == "gap":
        assert Comm((), ANYTHING).holds(again.term) and not any(claims.values())
    elif problem.kind == "overlap":
        assert is_redex(again.term) and all(claims[name] for name in problem.keys)
        assert sum(len(claims[name]) for name in problem.keys) >= 2
    elif "does not bind" not in problem.summary:
        assert claims[problem.keys[0]] and not is_redex(again.term)


def compare(text):
    theory = read(text).theory
    verdict = decide(theory)
    for problem in verdict.problems:
        if problem.witness is not None:
            confirm(problem, text)
    if verdict.reason:
        assert verdict.admissible is not True
        return verdict
    reported = {(problem.kind, *problem.keys) for problem in verdict.problems}
    keys = [key for key in theory.keys if ("not-a-refinement", key.name) not in reported]
    claims = {key: [key.bindings(one) for one in REDEXES] for key in keys}
    for key in keys:
        assert not any(map(key.bindings, NOT_REDEXES)) or all(
            map(is_redex, filter(key.bindings, NOT_REDEXES))
        )
        assert not any(None in values for found in claims[key] for values in found)
        assert max(map(len, claims[key])) < 2 or ("overlap", key.name) in reported
    for first, second in combinations(keys, 2):
        shared = any(map(all, zip(claims[first], claims[second], strict=True)))
        assert not shared or ("overlap", first.name, second.name) in reported
    if theory.default is None and len(keys) == len(theory.keys):
        by_redex = list(zip(*claims.values(), strict=True))[len(LEAKS) :]
        assert all(map(any, by_redex)) or ("gap",) in reported
    assert not any(any(claims.get(key, ())) for key in unsatisfiable(theory))
    return verdict


SEEDED = settings(derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck))


def test_no_false_proof_and_no_false_witness():
    outcomes = []

    @settings(SEEDED, max_examples=200)
    @given(key_sets())
    def run(text):
        outcomes.append(compare(text).admissible)

    run()
    assert outcomes.count(True) > 20 and outcomes.count(False) > 20 and outcomes.count(None) < 15


BAGS = [
    parallel(zip((Send(0), Send(1), 1), counts, strict=True))
    for counts in product(range(5), range(4), range(2))
]
COUNTING = st.recursive(
    one_of("out(0);out(1);out(_);Nil;(out(0) | _);(out(1) | _);(2 of out(0) | _);(not (out(0) | _))"),
    lambda inner: boolean(inner) | built("({} | {})", inner, inner),
    max_leaves=3,
)


@settings(SEEDED, max_examples=150)
@given(COUNTING, COUNTING)
def test_separation_is_tried_on_enough_parts(first, second):
    keys = [f"key k{n} = comm(0, {payload}) {{ rate 1; }}" for n, payload in enumerate((first, second))]
    text = "".join(keys) + "default { rate 0; }"
    theory = read(text).theory
    verdict = decide(theory)
    for problem in verdict.problems:
        confirm(problem, "channel other;" + text)
    if any(all(key.bindings(redex([Send(0, (bag,))])) for key in theory.keys) for bag in BAGS):
        assert verdict.admissible is not True
