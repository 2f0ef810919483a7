"""Keys: classes of redexes, each with a price and an update."""

from collections.abc import Iterator
from typing import Any, NamedTuple, cast

from attrs import frozen

from rhocalc.calculus.expressions import Reading
from rhocalc.calculus.terms import TRUE, Env, Term, Var, evaluate
from rhocalc.errors import Place, RhoError
from rhocalc.logic.formulae import Formula, index_patterns, match_all
from rhocalc.logic.spatial import Redex


class Assign(NamedTuple):
    target: Reading
    value: Term


class Local(NamedTuple):
    """A `let` that reads the configuration. Every other `let` is inlined.

    The variable has STATE in its `free` set, so that whatever uses it is dynamic too.
    """

    variable: Var
    value: Term


class Each(NamedTuple):
    variable: Var
    source: Term
    body: tuple[Statement, ...]


class Branch(NamedTuple):
    condition: Term
    then: tuple[Statement, ...]
    otherwise: tuple[Statement, ...]


class Add(NamedTuple):
    process: Term


class Remove(NamedTuple):
    """Discards every pending message on the channels of a namespace, which may use the block's variables."""

    namespace: Formula


type Statement = Assign | Local | Each | Branch | Add | Remove


class Cost(NamedTuple):
    amount: Term
    channel: Term


@frozen(eq=False)
class Key:
    """A class of redexes. `price` is the expression of its `rate`, `instant` or `amplitude`.

    `price` and `update` are as written, with params inlined but nothing evaluated.
    """

    name: str
    indices: tuple[Var, ...]
    formula: Formula | None  # None for the default, and for the block of an `at`
    where: Term
    price: Term
    is_amplitude: bool = False
    costs: tuple[Cost, ...] = ()
    update: tuple[Statement, ...] = ()
    place: Place | None = None
    is_instant: bool = False  # then `price` is a number or a truth, and the step takes no time

    def bindings(self, redex: Redex | Term) -> list[tuple[Term, ...]]:
        """The distinct values of the indices under which this key claims a redex."""
        found: list[tuple[Term, ...]] = []
        # Every formula takes a Redex in place of the term that it stands for.
        for env in self.formula.solutions(cast(Term, redex), {}) if self.formula else ():
            values: tuple[Any, ...] = tuple(map(env.get, self.indices))
            if values not in found and (self.where is TRUE or self.allows(env)):
                found.append(values)
        return found

    def allows(self, env: Env) -> bool:
        """Whether the `where` holds. An ill-typed one does not."""
        try:
            return evaluate(self.where, env) is TRUE
        except RhoError as error:
            if error.kind not in ("model", "runtime"):
                raise
            return False

    def comes_under(self, reading: Reading, indices: tuple[Term, ...]) -> bool:
        """Whether a `fired` or a `propensity` takes in this key at these indices."""
        return self.name == reading.subject and (
            not reading.args or bool(match_all(index_patterns(reading), indices, {}))
        )

    def env(self, values: tuple[Term, ...]) -> Env:
        return dict(zip(self.indices, values))  # noqa: B905 - naming `strict` doubles the time


def assignments(*updates: tuple[Statement, ...]) -> list[Assign]:
    return [step for update in updates for step in statements(update) if type(step) is Assign]


def statements(update: tuple[Statement, ...]) -> Iterator[Statement]:
    """Every statement, at any depth."""
    for statement in update:
        yield statement
        if isinstance(statement, Each):
            yield from statements(statement.body)
        elif isinstance(statement, Branch):
            yield from statements(statement.then + statement.otherwise)
