"""Verdicts on key sets of the kind that people write."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from rhocalc.errors import RhoError, Source
from rhocalc.syntax.program import elaborate
from rhocalc.theory.admissibility import decide, require, unsatisfiable

HEADER = 'channel a, b, c, net, ready; param types = [n % 5 == 4 ? "inh" : "exc" for n in range(500)];\n'


def source(*keys, default=True):
    """Each key is its formula, after its indices and `=` if it has any."""
    lines = [f"key k{n}{key if key[0] == '[' else ' = ' + key} {{ rate 1; }}" for n, key in enumerate(keys)]
    return HEADER + "\n".join(lines) + "\ndefault { rate 0; }" * default


def program(text):
    return elaborate(Source("keys.rho", text), Path(), {})


def verdict(*keys, default=True):
    return decide(program(source(*keys, default=default)).theory)


SYNAPSE = "[j, i] = comm(@[*net, j, i])"
FIRE = "[i, j...] = comm(@[*net, j, i]...)"
GATED = "[i, j...] = comm(@[*ready, i] & @[*net, j, i]...)"
SEVEN = f"[{', '.join(f'x{n}' for n in range(7))}] = comm({' & '.join(f'@[*net, x{n}]' for n in range(7))})"
JOINS = [f"comm(@[*ready, {n}] & @[*net, _, {n}]...)" for n in range(6)]

EXCLUSIVE = [
    (FIRE, GATED, "comm(a)", "leak(@[*net, _, _])", 'comm(b, "x")', 'comm(b, not "x")', "comm(a & b & b)"),
    (SYNAPSE, "[i, j...] = comm(@[*net, j, i]...) where len(j) > 1"),
    (SYNAPSE, FIRE + " and not comm(_)"),
    (FIRE + " where len(j) % 2 == 0", FIRE + " where len(j) % 2 == 1"),
    (FIRE + " where len(j) < 40", FIRE + " where len(j) >= 40"),
    (FIRE + " where j == [1, 2]", FIRE + " where j == [1, 3]", FIRE + " where j == [2, 1] or len(j) > 2"),
    ("comm(a, 8 of out(b) | _)", "comm(a, not (7 of out(b) | _))"),
    (FIRE + " where len(j) <= i", FIRE + " where len(j) > i"),
    (SYNAPSE + " where j < i", SYNAPSE + " where j > i", "[i] = comm(@[*net, i, i])"),
    (SYNAPSE + " where j + 1 == i", SYNAPSE + " where j + 2 == i", SYNAPSE + " where j == i"),
    (SYNAPSE + " where abs(i - j) <= 2", SYNAPSE + " where abs(j - i) > 2"),
    (SYNAPSE + " where div(j, 10) == div(i, 10)", SYNAPSE + " where j - i >= 10"),
    (SYNAPSE + ' where types[j] == "exc"', SYNAPSE + ' where types[j] == "inh" and types[i] == "exc"'),
    (SYNAPSE + ' where types[j] == "inh"', "comm(@[*net, 3, _])"),
    (SYNAPSE + " where not (j == 7 and i == 3)", "comm(@[*net, 7, 3])"),
    ("[j] = comm(@[*net, j and Int]) where 0 < j and j < 1", "comm(@[*net, _])"),
    ("[x] = comm(a, x) where x > 0", "comm(a, String or List)"),
    ("[x] = comm(a, x) where len(x) > 2", "comm(a, [_, _] or Int)"),
    ("[x] = comm(a, x) where x[0] == 1", "comm(a, [2, _] or (3, _))"),
    ('[x] = comm(a, x) where x < "g"', '[x] = comm(a, x) where x >= "h"'),
    ("[x] = comm(a, x) where x", "[x] = comm(a, x) where not x"),
    ("[x] = comm(@[x, x])", "[x] = comm(@[x, [x]])"),
    ("[x, y] = comm(@[x, y]) and comm(@[not y, _])", "[x] = comm(@[x, x])"),
    ("[x, y, z] = comm(@[x and Bool, y and Bool, z and Bool]) where x != y and y != z and x != z", "comm(_)"),
    ("comm(a, _)", "comm(a, _, _)", "in(a) | a!()"),
    ("in(a) | a!!()", "comm(a) and not (a!!() | _)"),
    ("comm(a & a)", "comm(a & b)", "comm(a)", "comm(b & c...)"),
    ("comm(a, out(b) | _)", "comm(a, not (out(b) | _))"),
    ("comm(a, out(b) | out(b) | _)", "comm(a, out(b) | not (out(b) | _))"),
    ("comm(a, out(b) | out(c) | _)", "comm(a, not (out(c) | _))"),
    ("comm(a, in(b) and in(c))", "comm(a, not in(_))"),
    ("comm(a, comm(b))", "comm(a, not (out(b) | _))"),
    ("in(a, out(b) | _) | out(a)", "in(a, Nil) | out(a)"),
    ("comm(a & b) and (out(a, 1) | _)", "comm(a & b) and (out(a, 2) | _)"),
    ("comm(_...) and (out(a) | _)", "comm((not a)...)"),
    ("[r] = comm(@[*a, r] & @[*b, _]) or comm(@[*a, r] & @[*b, _] & @[*b, _])",),
    ("[j, k] = comm(@[*net, j] & @[*net, k]) where j <= k",),
    (f"{SEVEN} where x0 < x1 and x1 < x2 and x3 > x2 and x3 < x4 and x4 < x5 and x5 < x6",),
    (SYNAPSE + " where j < 3", SYNAPSE + " where j == 3", "[x, y] = comm(@[*net, y, x]) where 3 < y"),
]

OVERLAPPING = [
    (SYNAPSE, FIRE),
    (FIRE + " where len(j) >= 40", FIRE + " where len(j) % 7 == 3"),
    (FIRE + " where sum(j) > 3", FIRE + " where len(j) == 2"),
    (SYNAPSE + " where j < i", SYNAPSE + " where j + 1 > i"),
    (SYNAPSE + " where j * i == 12", SYNAPSE + " where j + i == 7"),
    (SYNAPSE + " where j ^ 2 == 49", SYNAPSE + " where j < 0"),
    (SYNAPSE + ' where types[j] == "inh"', SYNAPSE + " where j > 400"),
    ("[x] = comm(a, x) where x * 2 == 3i", "comm(a, Number)"),
    ('[x] = comm(a, x) where x > "g"', '[x] = comm(a, x) where x < "h"'),
    ("[x] = comm(a, x) where len(x) > 2", "comm(a, not List and not String)"),
    ("comm(a...)", "comm(_ & _ & _ & _ & _ & _ & _)"),
    ("comm(_...) and not comm(a...) and not comm(b...)", "comm((a or b)...)"),
    ("comm(a, in(b))", "comm(a, in(c & c))"),
    ("comm(a, 3 of out(b) | _)", "comm(a, 2 of out(c) | _)"),
    ("leak(a)", "leak(_, 1)"),
    ("[x] = comm(a, out(x) | _)",),
    ("[x] = comm(a, x | _)",),
    ("[x] = comm(@[x, _] or @[_, x])",),
    ("[i, j...] = comm(@[*net, i] & @[*net, j]...)",),
    ("[j...] = comm((@[j, _] or @[_, j])...)",),
    (SYNAPSE + " where j <= 3", SYNAPSE + " where j >= 3"),
    (SYNAPSE + " where j < 3", "[j, i] = comm(@[*net, i, j]) where j > 3"),
    (SYNAPSE + " where j < 3", SYNAPSE + " where j > 5 or i > 5"),
    ("[x] = comm(@[x], _) where x < 3", "[x] = comm(@[_], x) where x > 3"),
    ("[x] = comm(@[x] & @[_, _]) where x == 1", "[x] = comm(@[_] & @[x, _]) where x > 3"),
    ("[x, y, z] = comm(@[x] & @[y] & @[z]) where x < y and x < z",),
    ("[x, y] = comm(@[x, _] & @[_, y]) where x < y",),
    ("[x, y, z...] = comm(@[x] & @[y] & @[z]...) where x < y",),
]


@pytest.mark.parametrize("keys", EXCLUSIVE, ids=" ; ".join)
def test_exclusive_keys_are_proved(keys):
    found = verdict(*keys)
    assert (found.admissible, found.reason) == (True, "")


@pytest.mark.parametrize("keys", OVERLAPPING, ids=" ; ".join)
def test_an_overlap_has_a_witness_that_reads_back(keys):
    (problem,) = verdict(*keys).problems
    again = program(source(*keys) + "\n" + problem.witness)
    assert problem.kind == "overlap"
    assert sum(len(key.bindings(again.term)) for key in again.theory.keys) >= 2


@pytest.mark.parametrize(
    ("keys", "binds"),
    [
        (("comm(_...)",), None),
        (("comm(_)", "comm(_ & _...)"), None),
        (("comm(_)", "comm(_ & _)", "comm(_ & _ & _)"), 4),
        (("comm(a...)", "comm((not a)...)"), 2),
        (("comm(a...)", "comm((not a) & _...) or comm(not a)"), None),
        ((SYNAPSE, "comm(_...) and not comm(@[*net, _, _])"), None),
        (("[j...] = comm(@[*net, j]...)", "comm(_...) and not comm(@[*net, _]...)"), None),
        ((FIRE, "comm(_...) and not comm(@[*net, _, _]...)"), 2),
        (("[j...] = comm(j...) where len(j) < 30", "[j...] = comm(j...) where len(j) > 30"), 30),
        (("[j...] = comm(j...) where len(j) < 30", "[j...] = comm(j...) where len(j) >= 30"), None),
        (("[x] = comm(x) where x < 0", "[x] = comm(x) where x >= 0", "comm(_ & _...)"), 1),
        (
            (
                "[x] = comm(x and Int) where x < 0",
                "[x] = comm(x and Int) where x > -1",
                "comm(_...) and not comm(Int)",
            ),
            None,
        ),
        ((*JOINS, " and not ".join(["comm(_...)", *JOINS])), None),
        (("comm(_, _)", "comm(_ & _...)"), 1),
        (("comm(a, out(b) | _)", "comm(_...) and not comm(a, out(b) | _)"), None),
    ],
)
def test_exhaustiveness_and_the_smallest_gap(keys, binds):
    found = verdict(*keys, default=False)
    assert found.admissible is (binds is None), found
    assert [(p.kind, p.witness.count("<-")) for p in found.problems] == [("gap", binds)] * (binds is not None)


@pytest.mark.parametrize(
    ("key", "kind", "witness"),
    [
        ("in(a) | out(b)", "not-a-refinement", "for (_ <- a) { Nil } | b!()"),
        ("out(a)", "not-a-refinement", "a!!()"),
        ("not comm(a)", "not-a-refinement", "Nil"),
        ("[i] = comm(@[i]) or comm(a)", "not-a-refinement", "for (_ <- a) { Nil } | a!()"),
        ("comm(a) and can(_)", "not-structural", None),
    ],
)
def test_a_key_must_be_a_structural_refinement(key, kind, witness):
    assert [(p.kind, p.witness) for p in verdict(key).problems] == [(kind, witness)]


@pytest.mark.parametrize("key", ["in(a & b) | out(b) | out(a, 1)", "[x] = in(x) | out(x)", "not not comm(a)"])
def test_a_redex_may_be_spelled_out(key):
    assert verdict(key).admissible is True


def test_non_linear_arithmetic_is_undecided_and_passes_the_gate():
    theory = program(source(SYNAPSE + " where j * i > 0", SYNAPSE + " where j * i < 0")).theory
    require(theory)
    found = decide(theory)
    assert found.admissible is None
    assert "k0 and k1" in found.reason and "non-linear" in found.reason


def test_the_gate_shows_both_places_the_witness_and_the_repair():
    with pytest.raises(RhoError) as caught:
        require(program(source(SYNAPSE, "comm(@[*net, 7, 3])")).theory)
    assert caught.value.kind == "inadmissible"
    for part in (
        "keys.rho:2:5",
        "keys.rho:3:5",
        "@[*net, 7, 3]!()",
        "add `and not comm(@[*net, 7, 3])` to k0",
    ):
        assert part in str(caught.value)


@pytest.mark.parametrize(
    "keys", [("comm(@[*net, _, _])", "[i] = comm(@[*net, 0, i])"), ("comm(_...)", "in(a) | out(a, 1)")]
)
def test_the_suggested_repair_works(keys):
    addition = verdict(*keys).problems[0].repair.split("`")[1]
    assert verdict(f"{keys[0]} {addition}", keys[1]).admissible is True


def test_one_clash_is_found_among_many_keys():
    keys = [f"comm(@[*net, {n // 40}, {n % 40}])" for n in range(1200)]
    assert verdict(*keys).admissible is True
    assert [p.keys for p in verdict(*keys, "comm(@[_, 20, 7])").problems] == [("k807", "k1200")]
    assert [
        p.kind for p in verdict(*keys, "comm(_...) and not comm(@[*net, _, _])", default=False).problems
    ] == ["gap"]
    crowded = verdict(*keys, SYNAPSE)
    assert len(crowded.problems) == 10 and "first 10" in crowded.reason


def test_many_keys_on_ranges_of_indices():
    def block(a, b):
        return f"{SYNAPSE} where {10 * a} <= j and j < {10 * a + 10} and div(i, 10) == {b}"

    keys = [block(a, b) for a in range(30) for b in range(30)]
    assert verdict(*keys).admissible is True
    assert verdict(*keys, f"{SYNAPSE} where j >= 0 and div(i, 10) > 29").admissible is True
    stray = f"{SYNAPSE} where 19.5 < j and j <= 20 and div(i, 10) == 4"
    assert [p.keys for p in verdict(*keys, stray).problems] == [("k34", "k900"), ("k64", "k900")]


def test_keys_that_nothing_satisfies():
    keys = (
        "comm(a) and comm(b)",
        "[i] = comm(@[i and Int]) where 2 * i == 1",
        "[i] = comm(@[i]) where 2 * i == 1",
    )
    assert [key.name for key in unsatisfiable(program(source(*keys)).theory)] == ["k0", "k1"]


def test_ordinary_keys_do_not_load_z3():
    keys = (*EXCLUSIVE[0], "[x] = comm(c, x) where x != 1", "comm(c, 1)", "[x] = leak(c, x) where x < 3")
    script = (
        "import sys, pathlib; from rhocalc.errors import Source;"
        "from rhocalc.syntax.program import elaborate;"
        "from rhocalc.theory.admissibility import decide;"
        "theory = elaborate(Source('', sys.argv[1]), pathlib.Path(), {}).theory;"
        "print(decide(theory).admissible, 'z3' in sys.modules)"
    )
    done = subprocess.run([sys.executable, "-c", script, source(*keys)], capture_output=True, text=True)
    assert done.stdout.split() == ["True", "False"], done.stderr


def test_proofs_in_two_threads_do_not_disturb_each_other():
    def verdict(n):
        key = "key k{0}[i, j] = comm(@[i, j]) where (i + 2 * j) % {1} == {0} {{ rate 1; }}"
        text = "".join(key.format(remainder, n) for remainder in range(n)) + "default { rate 0; }"
        return decide(elaborate(Source("<test>", text), Path(), {}).theory).admissible

    with ThreadPoolExecutor(2) as pool:
        assert all(pool.map(verdict, [4, 5] * 3))
