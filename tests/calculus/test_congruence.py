"""Equality is structural congruence, and printing then parsing is the identity."""

import pytest
from attrs import evolve
from hypothesis import given, note, settings
from hypothesis import strategies as st
from naive import models, seeded
from naive import terms as naive
from naive.terms import NIL, Arm, Bind, Capture, Case, For, Global, New, Par, Send, Var

import rhocalc
from rhocalc.calculus import processes
from rhocalc.calculus.printing import show
from rhocalc.syntax.elaboration.scope import OBSERVABLE, PROCESS

PROGRAM = rhocalc.parse(models.HEADER).program
randoms = st.randoms(use_true_random=True)


def read(term):
    note(text := naive.text(term))
    return PROGRAM.read(text, PROCESS)


def process(random):
    terms = models.Terms(random)
    return Par((terms.process([], 3), terms.receipt([], 1), terms.molecule()))


def renamed(t, names):
    """Every identifier, bound or binding, under a permutation of them."""
    if type(t) is Var or type(t) is Capture:
        return type(t)(names[t.name])
    t = naive.rebuilt(t, lambda child: renamed(child, names))
    return New(tuple(names[name] for name in t.names), t.body) if type(t) is New else t


def scrambled(t, random):
    """A congruent term, by the laws one at a time."""

    def shuffled(items):
        return tuple(random.sample(items, len(items)))

    t = naive.rebuilt(t, lambda child: scrambled(child, random))
    match t:
        case Par((New(names, body), *others)) if naive.free(tuple(others)).isdisjoint(names):
            return New(names, Par(shuffled([body, *others])))
        case Par(parts):
            parts, cut = shuffled([*parts, NIL]), random.randrange(3)
            return Par((Par(parts[:cut]), *parts[cut:]))
        case New(names, body):
            for name in shuffled([*names, "unused"]):
                body = New((name,), body)
            return body
        case For(arms):
            return evolve(t, arms=shuffled(arms))
        case Arm(binds):
            return evolve(t, binds=shuffled(binds))
        case Bind(channels, threshold=1 | 2):
            return evolve(t, channel=shuffled(channels))
    return t


def mutated(t, random):
    """The term with one occurrence of a name changed to another that is in scope."""
    target, seen = random.randrange(sum(type(one) in (Var, Global) for one in naive.subterms(t))), [-1]

    def visit(t, scope):
        if type(t) in (Var, Global):
            seen[0] += 1
            return random.choice([*map(Var, scope), models.A]) if seen[0] == target else t
        if type(t) is For and t.persistent and len(t.arms) > 1:
            return t
        if type(t) in (New, Arm, Case):
            return type(t)(visit(naive.children(t)[0], scope), visit(t.body, [*scope, *naive.binders(t)]))
        return naive.rebuilt(t, lambda child: visit(child, scope))

    return visit(t, [])


def printed_and_read(term, reading=PROCESS):
    return PROGRAM.read(show(term), reading)


@settings(seeded, max_examples=80)
@given(randoms)
def test_printing_then_parsing_is_the_identity(random):
    term = read(process(random))
    assert printed_and_read(term) == term


@settings(seeded, max_examples=80)
@given(randoms)
def test_congruent_terms_are_equal(random):
    one = process(random)
    other = scrambled(renamed(one, dict(zip("xyz", random.sample("xyzpq", 3), strict=True))), random)
    assert read(one) == read(other)
    assert hash(read(one)) == hash(read(other))


@settings(seeded, max_examples=80)
@given(randoms)
def test_terms_one_name_apart_are_equal_only_if_congruent(random):
    terms = models.Terms(random)
    one = Par((terms.receipt([], 1), terms.molecule()))
    other = mutated(one, random)
    assert (read(one) == read(other)) == naive.congruent(*(naive.substitute(t, {}) for t in (one, other)))


@settings(seeded, max_examples=25)
@given(st.lists(st.permutations("pqrst"), min_size=2, max_size=2))
def test_private_names_that_all_look_alike_are_told_apart(orders):
    """A ring, and a permutation laid over it: each name has the same degrees, so only a search decides."""

    def ring(order):
        links = zip("pqrst" * 2, [*"qrstp", *order], strict=True)
        return New(tuple("pqrst"), Par(tuple(Send(Var(x), (Var(y),), False) for x, y in links)))

    one, other = map(ring, orders)
    assert (read(one) == read(other)) == naive.congruent(one, other)
    assert read(one) == read(renamed(one, dict(zip("pqrst", orders[1], strict=True))))


def expression(random, depth):
    """Source that waits for x, so that all of it is printed."""
    leaves = [
        "x",
        "x",
        "x",
        "2",
        "(-3)",
        "0.25",
        "(1 / 3)",
        "exp(1)",
        "1e-30",
        "2.5i",
        "(1 - 2i)",
        '"\\"\\n"',
    ]
    forms = [f"(x {op} #)" for op in ("+", "-", "*", "/", "%", "^", "++", "==", "<", "and", "or")]
    forms += ["(# - x)", "(# ^ x)", "(-[x, #])", "(not (x, #))", "(x ? # : #)", "[#, #]", "(#,)", "x[#]"]
    forms += ["[x, #][0]", "min(x, #)", "[(k, #) for k in x if k > x]", "{x of #}", "{a!(#) | #}", "w[x]"]
    forms += ["{after x { # }}", "{par (k in x) { # }}", "{if (x) #}", "{match x { [h ...t] => {#} _ => # }}"]
    forms += ["{for (_ <= any x of [#, #]) { Nil }}", "{@{#}!!()}", "{for (@{=x | a!(y)} <- @(#)) { y }}"]
    first, *rest = random.choice(forms if depth else leaves).split("#")
    return first + "".join(expression(random, random.randrange(depth)) + piece for piece in rest)


@settings(seeded, max_examples=150)
@given(randoms)
def test_open_expressions_print_as_they_parse(random):
    term = PROGRAM.read(f"for (@x <- a) {{ b!({expression(random, 3)}) }}", PROCESS)
    assert printed_and_read(term) == term


@pytest.mark.parametrize(
    "formula",
    [
        "not (out(a) or in(b & a)) | _",
        "comm(@[*net, Int, _]...) and not comm(a & @[1 ...List]...)",
        'out(@"s", (1, String), a!(_)) | 2 of leak(_)',
        "in(a, out(b, -1) | _) or a!!() or Nil",
        "nu(X, must(X) and can(comm(a, 1 / 3) | _))",
    ],
)
def test_formulae_print_as_they_parse(formula):
    term = PROGRAM.read(f"holds({formula})")
    assert printed_and_read(term, OBSERVABLE) == term


def test_messages_nested_past_the_recursion_limit_compare():
    def nested(core):
        for _ in range(5000):
            core = processes.Send("a", (1, core))
        return core

    assert nested(0) == nested(0) != nested(1) and nested(0) != nested(nested(0))
