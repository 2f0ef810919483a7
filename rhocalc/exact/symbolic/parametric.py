"""A small chain whose rates and weights are sympy expressions.

The network supplies the terms: it is built from the theory with every price set to 1 and no updates, so a
reaction's propensity there is its number of redexes that are funded and within capacity.
"""

from collections.abc import Iterable, Iterator
from functools import cache, partial
from typing import Any, NamedTuple

import sympy
from attrs import evolve
from numpy.typing import ArrayLike

from rhocalc.calculus.expressions import Reading
from rhocalc.calculus.printing import indexed
from rhocalc.calculus.processes import Send
from rhocalc.calculus.terms import STATE, Env, Term, Var, evaluate, is_closed, substitute
from rhocalc.calculus.values import items
from rhocalc.engine.kernels.firing import ready, rewrite
from rhocalc.engine.kernels.machine import FIRED
from rhocalc.engine.kernels.propensity import propensity
from rhocalc.engine.network.network import Network
from rhocalc.engine.network.pricing import label
from rhocalc.engine.network.reactions import Reaction
from rhocalc.engine.network.species import contents, with_sums
from rhocalc.engine.network.tables import Address, is_private
from rhocalc.errors import Place, RhoError
from rhocalc.exact.chain import Progress
from rhocalc.exact.symbolic.algebra import Algebra
from rhocalc.logic.formulae import Equal, Formula, formula_of
from rhocalc.syntax.program import Program
from rhocalc.theory.keys import Assign, Branch, Each, Local, Statement
from rhocalc.theory.rates import rate_of


class State(NamedTuple):
    counts: frozenset[tuple[int, int]]  # (cell, copies) of the species that are present
    weights: frozenset[tuple[Address, Any]]  # those that differ from their initial values


class Step(NamedTuple):
    target: int
    rate: Any
    reaction: Reaction


def shapes_the_chain(what: str, place: Place | None) -> RhoError:
    rule = "a symbol may stand only in rates, geometry, initial weights and the values of updates"
    return RhoError("model", f"{what} depends on a symbol, and so does the shape of the chain: {rule}", place)


class ParametricChain:
    def __init__(
        self,
        program: Program,
        params: dict[Var, Term],
        read: Iterable[Reading],
        most: int,
        progress: Progress,
    ) -> None:
        self.theory = theory = program.theory
        self.algebra = Algebra(params)
        bare = {key: evolve(key, price=1, is_amplitude=False, update=()) for key in theory.all_keys}
        self._priced = {plain: (rate_of(key), key.update) for key, plain in bare.items()}
        present: Env = dict(params.items())
        shapes = evolve(
            theory,
            keys=tuple([bare[key] for key in theory.keys]),
            default=theory.default and bare[theory.default],
            geometries=(),
            tables={
                name: t._replace(value=substitute(t.value, present)) for name, t in theory.tables.items()
            },
        )
        self.net = Network.start(shapes, program.term, read, writes_out=True)
        self._fires = cache(self.algebra.fires)
        self._initial: dict[Address, Any] = {}
        self._factors: dict[int, Any] = {}
        self.states = [State(self._counts(), frozenset())]
        self.steps: list[list[Step]] = []
        numbers = {self.states[0]: 0}
        for state in self.states:
            self.steps.append([])
            for target, rate, reaction in self._successors(state):
                if numbers.setdefault(target, len(numbers)) == len(self.states):
                    self.states.append(target)
                self.steps[-1].append(Step(numbers[target], rate, reaction))
            if len(self.states) > most:
                message = f"closed forms need at most {most} states, and this chain has more"
                raise RhoError("limit", f"{message}; lower a capacity or a ceiling, or use fewer symbols")
            progress("exploring with symbols", len(self.steps) / len(self.states))

    def rows(self) -> list[dict[int, Any]]:
        rows: list[dict[int, Any]] = [{} for _ in self.steps]
        for row, steps in zip(rows, self.steps, strict=True):
            for target, rate, _ in steps:
                row[target] = row.get(target, 0) + rate
        return rows

    def ends(self) -> tuple[ArrayLike, ArrayLike]:
        sources = [source for source, steps in enumerate(self.steps) for _ in steps]
        return sources, [step.target for steps in self.steps for step in steps]

    def cells(self, state: State) -> dict[int, int]:
        """The cells of the species, and of their totals, that are not 0."""
        return with_sums(self.net, dict(state.counts))

    def weight(self, weights: dict[Address, Any], address: Address) -> Any:
        if address in weights:
            return weights[address]
        if address not in self._initial:
            table = self.theory.tables[address[0]]
            value = evaluate(table.value, dict(zip(table.indices, address[1:], strict=True)))
            self._initial[address] = self.algebra.weight(value)
        return self._initial[address]

    def _counts(self) -> frozenset[tuple[int, int]]:
        value = self.net.machine.value
        return frozenset([(cell, int(value[cell])) for cell in self.net.species.values() if value[cell]])

    def _load(self, state: State) -> None:
        net, m, cells = self.net, self.net.machine, self.cells(state)
        for cell in (*net.species.values(), *net.occupancies.values()):
            m.value[cell] = cells.get(cell, 0)
        for address, cell in net.entries.items():  # the weights that receipts' bodies read
            level = self.weight(dict(state.weights), address)
            if not level.is_Rational:
                what = f"the weight {indexed(address[0], address[1:])}, which the term reads,"
                raise shapes_the_chain(what, self.theory.tables[address[0]].place)
            m.value[cell], m.lattice[cell] = float(level), level.q

    def _successors(self, state: State) -> Iterator[tuple[State, Any, Reaction]]:
        net, m = self.net, self.net.machine
        self._load(state)
        for index, reaction in enumerate(list(net.reactions)):
            if not propensity(m, index):
                continue
            if index in net.faults:
                raise net.faults[index]
            weights = dict(state.weights)
            env = {**reaction.key.env(reaction.indices), STATE: partial(self._read, reaction, weights)}
            try:
                rate = self._rate(index, env)
                while rate != 0 and ready(m, m.effect, index) != FIRED:
                    net.resolve(index)
                    self._load(state)
                if rate == 0 or not (redexes := propensity(m, index)) or not self._fires(rate):
                    continue
                rewrite(m, m.effect, index)
                self._update(self._priced[reaction.key][1], env, weights)
            except RhoError as error:
                raise RhoError(error.kind, f"{label(reaction)}: {error.message}", error.place).at(
                    reaction.key.place
                ) from None
            changed = [(at, level) for at, level in weights.items() if level != self.weight({}, at)]
            target = State(self._counts(), frozenset(changed))
            yield target, rate * sympy.Rational(redexes).limit_denominator(10**6), reaction
            self._load(state)

    def _rate(self, index: int, env: Env) -> Any:
        reaction = self.net.reactions[index]
        if index not in self._factors:
            bound = reaction.messages if reaction.receipt else ()
            factors = [one for message in bound for one, _ in self.theory.geometric_factors(message.channel)]
            self._factors[index] = sympy.Mul(*map(self.algebra.expression, factors))
        return self._factors[index] * self.algebra.expression(evaluate(self._priced[reaction.key][0], env))

    def _read(self, reaction: Reaction, weights: dict[Address, Any], reading: Reading) -> Term:
        if reading.kind == "weight":
            return self.algebra.term(self.weight(weights, (reading.subject, *reading.args)))
        namespace = formula_of(reading)
        if type(namespace) is Equal and is_private(namespace.value):
            return _messages(contents(self.net, reaction.species), namespace)
        return sum(n * _messages(contents(self.net, (cell,)), namespace) for cell, n in self._counts())

    def _update(self, update: tuple[Statement, ...], env: Env, weights: dict[Address, Any]) -> None:
        algebra = self.algebra
        for step in update:
            match step:
                case Assign(target, value):
                    indices = [evaluate(index, env) for index in target.args]
                    if not all(map(is_closed, indices)):
                        raise shapes_the_chain("this index", target.place)
                    weights[target.subject, *indices] = algebra.weight(evaluate(value, env))
                case Local(variable, value):
                    env[variable] = evaluate(value, env)
                case Each(variable, source, body):
                    for item in items(evaluate(source, env), "each"):
                        self._update(body, {**env, variable: item}, weights)
                case Branch(condition, then, otherwise):
                    taken = algebra.expression(evaluate(condition, env)) != 0
                    self._update(then if taken else otherwise, env, weights)


def _messages(parts: dict[Term, int], namespace: Formula) -> int:
    return sum(n for part, n in parts.items() if type(part) is Send and namespace.holds(part.channel))
