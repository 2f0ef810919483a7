"""Maps, sets, methods and bundles: their text, their patterns, and keys over them."""

import pytest

import rhocalc
from rhocalc.calculus.processes import NIL

PROGRAM = rhocalc.parse("channel a, b;").program
read = PROGRAM.read


@pytest.mark.parametrize(
    "text",
    [
        'a!({"k": [1], 2: Set(*b, "s"), -1: {}, 1 / 3: a!()}, Set())',
        '@{}!() | @{"k": 1}!() | @Set(1)!()',
        "new x, y in { a!({*x: *y}, Set(*x)) }",
        'for (@m <- a) { b!(m.set(1, m.get(2) + 1).keys() -- Set(m), "${x}" %% m, {m: 1}, (-m).size()) }',
        'for (@{"k": v, j: 2 ...rest}, @Set(x ..._), @{...all}, @{}, @{1: Set(2)} <- a) { b!(v, j, x) }',
        "for (@m <- a) { b!(m matches [_, Int], m ? {} : 1) | match m { {} => Nil  {1: x} => b!(x) } }",
        "a!(bundle+ { *b }, bundle- { 1 }, bundle0 { [1] }, bundle { Nil })",
        "for (x <- a) { b!(bundle+ { *x }, pi) }",
    ],
)
def test_text_reads_back(text):
    assert read(repr(read(text))) == read(text)


@pytest.mark.parametrize(
    ("one", "other", "congruent"),
    [
        ('for (@{"j": x, "k": y} <- a) { b!(x, y) }', 'for (@{"k": y, "j": x} <- a) { b!(x, y) }', True),
        ('for (@{"j": x, "k": y} <- a) { b!(x, y) }', 'for (@{"k": x, "j": y} <- a) { b!(x, y) }', False),
        ("for (@Set(x, y) <- a) { b!(x) }", "for (@Set(y, x) <- a) { b!(x) }", False),
        ("for (@Set(1, 2) <- a) {}", "for (@={Set(2, 1)} <- a) { Nil }", True),
        ("new x, y in { a!(Set(*x, [*y])) }", "new x, y in { a!(Set([*x], *y)) }", True),
        ("bundle+ { bundle- { *a } }", "bundle0 { *a }", True),
        ("bundle { *a }", "*a", False),
        ("@bundle+ { bundle { *a } }!(1)", "a!(1)", True),
        ("for (_ <- @bundle- { *a }) {}", "for (_ <- a) { if (true) {} }", True),
    ],
)
def test_congruence(one, other, congruent):
    assert (read(one) == read(other)) is congruent


@pytest.mark.parametrize(
    ("value", "pattern", "truth"),
    [
        ("{1: 2, 3: 4}", "{1: _}", False),
        ("{1: 2, 3: 4}", "{1: _ ..._}", True),
        ("{1: 2, 3: 4}", "{_: 4, _: 2}", True),
        ("{1: 2}", "{1: _, 1: _}", False),
        ('Set(1, "a")', "Set(_, Int)", True),
        ("Set(1)", "Set(Int, Int ..._)", False),
        ("Set()", "{..._}", False),
        ("bundle { [1] }", "[_]", False),
    ],
)
def test_patterns(value, pattern, truth):
    assert repr(read(f"{value} matches {pattern}")) == str(truth).lower()


@pytest.mark.parametrize("text", ["@bundle- { *a }!()", "for (_ <- any 1 of [bundle+ { *a }]) {}"])
def test_misusing_a_bundle_is_a_runtime_error(text):
    with pytest.raises(rhocalc.RhoError, match="bundle does not allow") as caught:
        read(text)
    assert caught.value.kind == "runtime"


def test_a_match_with_several_ways_is_an_error_only_when_reached():
    case = "match {@1!(2) | @1!(3)} { {@1!(v) | _} => b!(v) }"
    assert rhocalc.parse(f"channel a, b; for (_ <- a) {{ {case} }}").run(rng=1).attrs["events"] == 0
    with pytest.raises(rhocalc.RhoError, match="in 2 ways") as caught:
        rhocalc.parse(f"channel a, b; a!() | for (_ <- a) {{ {case} }}").run(rng=1)
    assert caught.value.kind == "runtime"


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("param bundle = 2; match bundle { 2 => 7 }", 7),
        ("param matches = 2; match matches { 1 => 0  matches => matches + 1 }", 3),
        ("def matches() = { 4 } def F() = { 1 } matches()", 4),
        ("def Set(x) = { x } Set(5)", 5),
        ("param pi = 3; pi", 3),
        ("def F() = {} F()", NIL),
    ],
)
def test_the_new_words_are_still_identifiers(text, value):
    assert rhocalc.parse(text).program.term == value


def test_a_long_chain_on_a_set_is_not_regrouped():
    assert read("Set()" + " + 1 + 2" * 30) == read("Set(1, 2)")


@pytest.mark.parametrize(
    ("keys", "admissible"),
    [
        ("key p = comm(a, {1: 2}) {#} key q = comm(a, {1: 3}) {#}", True),
        ("key p = comm(a, {1: 2}) {#} key q = comm(a, {1: _ ..._}) {#}", False),
        ("key p[v] = comm(a, {1: v ..._}) {#} key q = comm(a, Int) {#}", True),
        ("key p = comm(a, {1: _ ..._}) {#} key q = comm(a, not {1: _ ..._}) {#}", True),
        ("key p = comm(a, {1: _ ..._}) {#} key q = comm(a, {2: _ ..._}) {#}", None),
        ("key p[x] = comm(a, Set(x ..._)) {#}", None),
        (
            "key p[s] = comm(a, s) where s + 1 == Set(1) {#} key q[s] = comm(a, s) where s - 1 == Set() {#}",
            None,
        ),
        ("key p[m] = comm(a, m) where m.size() > 1 {#} key q[m] = comm(a, m) where m.size() < 1 {#}", True),
    ],
)
def test_keys_over_maps_and_sets_are_decided_or_left_open(keys, admissible):
    text = "channel a; default { rate 0; }" + keys.replace("#", "rate 1;")
    assert rhocalc.parse(text).check().admissible is admissible
