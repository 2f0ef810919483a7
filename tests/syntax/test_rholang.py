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
    """new book, add in {
         book!({}) |
         contract add(@name, @number, done) = {
           for (@entries <- book) { book!(entries.set(name, number)) | done!(entries.size() + 1) }
         } |
         new ack in {
           add!("Ada", 1815, *ack) | for (_ <- ack) { add!("Alan", 1912, *ack) | for (@n <- ack) {
             for (@all <<- book) { stdout!("${n} entries; Ada: ${a}" %% {"n": n, "a": all.get("Ada")}) }
           } }
         }
       }""": ["2 entries; Ada: 1815"],
    """new walk in {
         contract walk(@map, @seen) = {
           match map {
             {} => stdout!(seen)
             {key: value ...rest} => walk!(rest, seen ++ [(key, value)])
           }
         } | walk!({"b": 2, "a": 1}, [])
       }""": ['[("a", 1), ("b", 2)]'],
    "match Set(3, 1, 2) { Set(least ...others) => stdout!([least, others]) }": ["[1, Set(2, 3)]"],
    'new c in { c!({"x": 1}) | for (m <- c) { stdout!(*m.getOrElse("y", 0) + (*m).size()) } }': ["1"],
    'stdout!([1 matches Int, "a" matches Int \\/ String, [1] matches [x], @1!(2) matches @_!(~2)])': [
        "[true, true, true, false]"
    ],
    """new log in {
         contract log(@level ...@words) = { stdout!((level, words.length())) } | log!("info", "a", "b")
       }""": ['("info", 2)'],
    """new make, got in {
         contract make(return) = { new c in { return!(bundle+ { *c }) | for (@v <- c) { stdout!(v) } } }
         | make!(*got) | for (writer <- got) { writer!(42) }
       }""": ["42"],
    'new c in { c!({}) | for (p <- c) { *p | if (*p == {}) { stdout!("empty") } else {} } }': ["empty"],
    'new a, b in { a!(1) | select { x <- a => stdout!(*x)  y <- b => stdout!("b") } }': ["1"],
    'new c in { c!(3) | c!("s") | for (@n /\\ Int <- c) { stdout!(n) } }': ["3"],
    "bundle { stdout!(1--2) }": ["3"],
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
        ("c!([1, 2] -- [1])", "--", "must be a map or a set"),
        ("c!([1].lenght())", "lenght", "did you mean length"),
        ("c!([1].length)", ".", "needs brackets"),
        ("c!([1].nth())", "nth", "takes 1 argument, not 0"),
        ('c!("a".toByteArray())', "toByte", "byte arrays are not supported"),
        ("c!({1: 2 ...more})", "...", "belongs in a pattern"),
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
