import pickle
import random

import pytest

from rhocalc.calculus.collections import Map, Set
from rhocalc.calculus.expressions import Op
from rhocalc.calculus.processes import NIL, Send, restrict
from rhocalc.calculus.terms import FALSE, TRUE, Name, Private, Var, evaluate
from rhocalc.calculus.values import Tuple
from rhocalc.errors import RhoError

STOCK = Map({"pears": 3, "figs": 0})
A = Name("a")


def apply(name, *args):
    return evaluate(Op(name, args))


@pytest.mark.parametrize(
    ("name", "args", "result"),
    [
        ("map", ("figs", 1, "pears", 3, "figs", 0), STOCK),
        ("set", (2, 1, 2), Set([1, 2])),
        (".nth", (Tuple((4, 5)), 1), 5),
        (".length", ("spike",), 5),
        (".slice", ((4, 5, 6), -1, 2), (4, 5)),
        (".slice", ("spike", 1, 99), "pike"),
        (".slice", ("spike", 1, -1), ""),
        (".take", ((4, 5, 6), -1), ()),
        (".size", (STOCK,), 2),
        (".contains", (STOCK, 3), FALSE),
        (".contains", (Set([1, TRUE]), TRUE), TRUE),
        (".delete", (STOCK, "plums"), STOCK),
        (".union", (STOCK, Map({"figs": 9})), Map({"pears": 3, "figs": 9})),
        (".union", (Map({"figs": 9}), STOCK), STOCK),
        (".diff", (STOCK, Map({"figs": 9})), Map({"pears": 3})),
        (".get", (STOCK, "plums"), NIL),
        (".getOrElse", (STOCK, "figs", 7), 0),
        (".keys", (STOCK,), Set(["figs", "pears"])),
        (".toList", (STOCK,), (Tuple(("figs", 0)), Tuple(("pears", 3)))),
        (".toSet", ((1, 1, 2),), Set([2, 1])),
        (".toMap", ((Tuple(("pears", 3)), Tuple(("figs", 0))),), STOCK),
        ("+", (Set([1]), 2), Set([1, 2])),
        ("-", (STOCK, "figs"), Map({"pears": 3})),
        ("++", (Set([1]), Set([2])), Set([1, 2])),
        ("--", (Set([1, 2]), Set([2, 3])), Set([1])),
        ("%%", ("${a} ${b} ${c}", Map({"a": "${b}", "b": (1, "x")})), '${b} [1, "x"] ${c}'),
        ("==", (Set([]), Map({})), FALSE),
    ],
)
def test_an_operator_gives_its_result(name, args, result):
    assert apply(name, *args) == result


@pytest.mark.parametrize(
    ("name", "args", "message"),
    [
        (".nth", ((1, 2), -1), "out of range"),
        (".get", ((1, 2), 0), r"the subject of \.get must be a map, not \[1, 2\]"),
        (".slice", ("abc", "a", 2), r"an argument of \.slice must be a whole number"),
        (".toMap", ((1,),), "must be a pair"),
        ("--", ((1,), (1,)), "the left side of -- must be a map or a set"),
        ("<", ("a", 1), "must be a number"),
    ],
)
def test_a_wrong_argument_is_named(name, args, message):
    with pytest.raises(RhoError, match=message):
        apply(name, *args)


def test_to_list_orders_every_kind_of_value():
    values = (FALSE, TRUE, 2, 10, "a", A, (1,), (1, 0), Tuple((2, 0)), Tuple((10, 0)), Set([1]), Map({1: 1}))
    assert apply(".toList", Set(random.Random(1).sample(values, len(values)))) == values


def test_a_map_that_was_updated_is_the_one_built_at_once():
    rng, current, expected = random.Random(1), Map({}), {}
    values = [*range(4), "k", Private("x"), (Private("y"), 1)]
    for _ in range(300):
        key, value = rng.choice(values), rng.choice(values)
        if rng.random() < 0.5:
            current, expected[key] = apply(".set", current, key, value), value
        else:
            current = apply(".delete", current, key)
            expected.pop(key, None)
        built = Map(dict(reversed(expected.items())))
        assert (current, hash(current), current.free) == (built, hash(built), built.free)
    assert pickle.loads(pickle.dumps(STOCK)) == STOCK


def test_an_update_looks_only_at_the_entry_that_it_changes(monkeypatch):
    large, hashed = Map({Tuple((n, n)): Tuple((n,)) for n in range(1000)}), []
    monkeypatch.setattr(Tuple, "__hash__", lambda self: hashed.append(self) or hash((Tuple, self.items)))
    monkeypatch.setattr(Map, "fields", None)
    hash(apply(".set", large, Tuple((5, 5)), 0))
    assert 0 < len(hashed) < 20


@pytest.mark.parametrize("kind", [Var, Private])
def test_sets_of_bound_names_are_congruent_whatever_their_order(kind):
    def scope(order, third):
        x, y = kind("x"), kind("y")
        return restrict([x, y], Send(x, (apply("set", *(x, y)[::order]), y if third else x)))

    assert scope(1, True) == scope(-1, True) != scope(1, False)
