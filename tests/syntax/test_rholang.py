"""Programs in the style of Rholang's tutorials run unchanged."""

import json

import pytest
from typer.testing import CliRunner

import rhocalc
from rhocalc.cli.main import application

PROGRAMS = {
    'new hello in { contract hello(@name) = { stdout!("Hello, " ++ name) } | hello!("world") }': [
        "Hello, world"
    ],
    'new ack in { stdoutAck!("one", *ack) | for (_ <- ack) { stdout!("two") } }': ["one", "two"],
    '@"box"!(1) | @Nil!(2) | for (@x <- @"box" & @y <- @Nil) { stdout!(x + y) }': ["3"],
    """new add, key in {
         contract add(@x, @y, return) = { return!(x + y) } | add!(1, 2, *key) |
         for (v' <- key) { stdout!(*v') }
       }""": ["3"],
    """new total in {
         contract total(@list, @acc) = {
           match list {
             [] => stdout!(acc)
             [head ...tail] => total!(tail, acc + head)
           }
         } | total!([1, 2, 3], 0)
       }""": ["6"],
    """match (1, 2) {
         [x, y] => Nil
         (x /\\ Int, ~1) => stdout!(x)
       }""": ["1"],
    """new cell in {
         cell!(1) | for (@old <<- cell) { for (@=old <- cell) { if (old > 1) { } else stdout!("same") } }
       }""": ["same"],
    'new code in { code!(stdout!("ran")) | for (p <- code) { *p } }': ["ran"],
    "new c in { @*c!(1) | for (@x <- c) { c!(x + 1, *c) } | for (@y, d <- @*c) { stdout!(y) } }": ["2"],
    'match 1 - 2 { 1 => stdout!("up")  -1 => { stdout!("down") } -2.5 => Nil *x => Nil }': ["down"],
}


@pytest.mark.parametrize("body", PROGRAMS, ids=range(len(PROGRAMS)))
def test_a_program_prints_what_it_does_in_rholang(tmp_path, body):
    path = tmp_path / "program.rho"
    path.write_text(f"new stdout(`rho:io:stdout`), stdoutAck(`rho:io:stdoutAck`) in {{ {body} }}")
    result = CliRunner().invoke(application(("run", "check")), ["run", str(path), "--json"])
    assert json.loads(result.stdout)["output"] == PROGRAMS[body]


@pytest.mark.parametrize(
    ("body", "at", "words"),
    [
        ("c!(`rho:id:abc`)", "`", "URIs are not supported"),
        ("c!([1, 2] -- [1])", "--", "`--` is not supported"),
        ("let x = 1 in { Nil }", "let", "`let` is not supported"),
        ("for (@x <- c if x > 0) { Nil }", "if", "no guard"),
        ("select { x <- c => Nil }", "}", "needs braces"),
        ("select { c!(1) => { Nil } }", "!", "cannot start with a send"),
        ("select { x <- c => { Nil }  c!(1) => { Nil } }", "!", "cannot start with a send"),
        ("match 1 { 1 => c!(1) | c!(2) }", "|", "needs braces"),
        ("c!(0 < 1 <= 2)", "<=", "do not chain"),
        ("for (@{for (_ <- y) { Nil }} <- c) { Nil }", "y", "binds nothing"),
    ],
)
def test_what_is_not_supported_is_named_at_its_place(body, at, words):
    with pytest.raises(rhocalc.RhoError, match=words) as caught:
        rhocalc.parse(f"channel c;\n{body}")
    assert (caught.value.place.line, caught.value.place.column) == (2, 1 + body.index(at))
