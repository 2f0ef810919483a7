"""Terms and formulae as Python values."""

import pickle

import pytest
from matplotlib.mathtext import MathTextParser

import rhocalc
from rhocalc import Formula, Term

MODEL = """channel a, b; param n = 2; weight w[i] = i + 1;
key take[i] = comm(a, i) { rate w[i]; w[i] := 0; } key fade = leak(b) { rate 0.5; } default { rate 0; }
observe B = count(b);
def Server() = { for (@i <- a) { b!() | Server() } }
Server() | n of a!(0) | a!(4)"""


@pytest.fixture(scope="module")
def model():
    return rhocalc.parse(MODEL)


def test_equality_and_hash_are_congruence(model):
    one = Term("new x in { a!(*x) | for (y <- x) { y!() } } | b!() | Nil")
    other = Term("new z in { b!() | for (w <- z) { w!() } | a!(*z) }")
    assert len({one, other, model.term(str(one))}) == 1 and one != Term("b!()") and one != str(one)
    assert eval(repr(one)) == one


def test_composition_and_parts(model):
    assert Term("a!()") | model.term("n of a!()") == Term("3 of a!()")
    assert Term("a!() | b!() | a!()").parts == {Term("a!()"): 2, Term("b!()"): 1}
    with pytest.raises(ValueError, match="different models"):
        model.term() | rhocalc.parse(MODEL).term()


def test_free_names(model):
    assert Term("new x in { x!(*c) | for (y <- @[*d, 1]) { y!() } }").free_names == {"c", "d"}
    assert model.term("for (_ <- a) { Server() }").free_names == {"a", "b"}


def test_substitution_is_simultaneous_and_does_not_capture(model):
    assert Term("a!(*b)").substitute(a=Term("b"), b=Term("a")) == Term("b!(*a)")
    assert Term("for (x <- a) { x!(*b) }").substitute(b=Term("x")) == Term("for (y <- a) { y!(*x) }")
    assert Term("a!(*v) | for (@=v <- a) { *p }").substitute(v=[1], p=Term("b!()")) == Term(
        "a!([1]) | for (@[1] <- a) { b!() }"
    )
    with pytest.raises(rhocalc.RhoError, match="c is not a free name"):
        Term("a!()").substitute(c=1)
    with pytest.raises(rhocalc.RhoError, match="the recursive def Server holds b"):
        model.term().substitute(b=1)


def test_matching_gives_every_binding():
    term = Term('a!(1) | 2 of a!("s") | b!(3) | new x in { x!(7) }')
    assert [way["v"].value for way in term.match("out(a, v) | _", "v")] == [1, "s"]
    assert term.match(Formula("out(_, 7) | _")) == [{}] and term.match("out(b)") == []
    (way,) = term.match("out(c, 7) | _", "c")
    assert way["c"].free_names == {"x"} and way["c"] != Term("x")


def test_successors_have_keys_and_total_rates(model):
    steps = {(step.key, step.rate, step.term) for step in model.term().successors()}
    assert steps == {
        ("take[0]", 2, model.term("Server() | a!(0) | a!(4) | b!()")),
        ("take[4]", 5, model.term("Server() | 2 of a!(0) | b!()")),
    }


def test_successors_keep_delays_and_private_names_and_write_out_thresholds():
    (step,) = Term(
        "new x in { x!(1) | for (@v <- x) { x!(v + 1) | after 0.1 { a!() } } } | after 2 { b!() }"
    ).successors()
    assert step.term == Term("new x in { x!(2) } | after 0.1 { a!() } | after 2 { b!() }")
    wide = Term("par (i in range(7)) { @i!() } | for (_ <- any 3 of range(7)) { Nil }")
    assert len({step.term for step in wide.successors()}) == 35
    with pytest.raises(rhocalc.RhoError, match="random draw"):
        Term("a!() | for (_ <- a) { b!(uniform(0, 1)) }").successors()


def test_a_model_starts_from_a_term(model):
    started = pickle.loads(pickle.dumps(model.starting_from(model.term("3 of b!()") | Term("b!()"))))
    assert started.run(0.001, points=2, rng=1).B.values.ravel()[0] == 4
    assert started.explore().states == 5 and started.term() == Term("4 of b!()")
    with pytest.raises(rhocalc.RhoError, match="declares no channel c"):
        model.starting_from(Term("c!()"))


def test_latex():
    assert Term("a!(1) | for (x <= a) { Nil }").latex() == (
        r"a{!}(1) \mid \mathsf{for}\,(x \Leftarrow a)\,\{\mathbf{0}\}"
    )
    hostile = Term(r'my_name!("$\\input{x} 100% #1 ^_~")')
    assert r'\mathtt{"\$\backslash \backslash input\{x\}\ 100\%\ \#1\ \hat{\,}\_\sim "}' in hostile.latex()
    for phrase in (
        Term("my_name!({1: Set(2)}) | for (@n <<- a) { b!(n <= 2, n % 2, n ^ 2) }"),
        Formula("not comm(@[*a, i]...) or out(a) | _", "i"),
    ):
        assert MathTextParser("path").parse(phrase._repr_latex_()).width > 0


def test_terms_survive_pickling(model):
    for term in (model.term("n of a!(0)"), Term("new out(`rho:io:stdout`) in { out!(*a) }")):
        copy = pickle.loads(pickle.dumps(term))
        assert copy == term and copy.successors() == term.successors()
