"""Past a limit, the refusal is clear and needs little memory. Short of one, deep terms are still shown."""

import resource
import subprocess
import sys

import pytest
from typer.testing import CliRunner

import rhocalc
from rhocalc.cli.main import application
from rhocalc.engine.network.growth import _sure_reactions
from rhocalc.engine.network.network import Network

HEAD = "channel a, b; weight w[i] = 1;\n"


def capped():
    resource.setrlimit(resource.RLIMIT_AS, (2**31, 2**31))
    resource.setrlimit(resource.RLIMIT_CPU, (120, 120))


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("a!(range(10^9))", "2:4: too many items in a range"),
        ("par (i in range(10^4), j in range(10^5)) { a!(i, j) }", "too many terms to unfold"),
        ("for (_ <= any 500000 of range(10^6)) { Nil }", "too many channels times threshold"),
        ("new x in { 10^6 of new y in { x!(*y) } } | a!()", "2:5: too many names in one scope"),
        ("for (@n <= a) { a!(n * n) } | a!(3)", "too many bits"),
        ("for (@n <= a) { a!([n]) } | a!(1)", "too many lists within lists"),
        ("for (_ <= a) { 10^13 of a!() } | a!()", "takes a count past the limit"),
        (
            "10^8 of new x in { a!(*x) } | for (x <= a) { x!(1) | a!([*x]) }",
            "messages and receipts from one step",
        ),
        (
            "default { rate 1; each i in range(10^5) { each j in range(i, i + 5000) { w[j] := 1; } } }"
            "for (_ <= a) { Nil } | a!()",
            "too many terms to unfold",
        ),
    ],
)
def test_a_refusal_under_a_cap(tmp_path, text, words):
    (tmp_path / "m.rho").write_text(HEAD + text)
    command = [sys.executable, "-m", "rhocalc", "run", "m.rho", "--seed", "1"]
    done = subprocess.run(command, cwd=tmp_path, preexec_fn=capped, capture_output=True, text=True)
    assert done.returncode == 1 and words in done.stderr, done.stderr


def test_the_forecast_of_redexes_is_never_too_high():
    text = """par (i in range(5)) {
      for (x <= a) { b!(i) } | for (@=i <= a) { Nil } | for (_ <- a & x, y <- b) { b!(i) } | a!(i) | b!(i)
    } | b!(1, 2) | for (x <= a & y <= a) { Nil }"""
    program = rhocalc.parse(HEAD + text).program
    net = Network.start(program.theory, program.term)
    assert (_sure_reactions(net), len(net.reactions)) == (50, 50 + 5 + 25)


@pytest.mark.parametrize("value", ["b!(n)", "[1, n]"])
def test_a_deep_term_is_shown_in_part(tmp_path, monkeypatch, value):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "m.rho").write_text(f"{HEAD} for (@n <= a) {{ a!({value}) }} | a!(1)")

    def answer(*args, typed=None):
        return CliRunner().invoke(application(), [args[0], "m.rho", *args[1:]], typed, catch_exceptions=False)

    assert "…" in answer("run", "--steps", "1500", "--events", "events.csv").output
    assert "1 event undone" in answer("step", "--strict", typed="step 1500\nshow term\nwhy 1\nback\n").output
    assert "new terms keep appearing" in answer("explore", "--max-states", "1500").output
    assert "nested too deeply" in answer("run", "--steps", "1500", "--save", "state.json").output
