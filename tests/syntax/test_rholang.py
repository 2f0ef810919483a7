"""Programs in the style of Rholang's tutorials run unchanged."""

import json

import pytest
from typer.testing import CliRunner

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
}


@pytest.mark.parametrize("body", PROGRAMS, ids=range(len(PROGRAMS)))
def test_a_program_prints_what_it_does_in_rholang(tmp_path, body):
    path = tmp_path / "program.rho"
    path.write_text(f"new stdout(`rho:io:stdout`), stdoutAck(`rho:io:stdoutAck`) in {{ {body} }}")
    result = CliRunner().invoke(application(("run", "check")), ["run", str(path), "--json"])
    assert json.loads(result.stdout)["output"] == PROGRAMS[body]
