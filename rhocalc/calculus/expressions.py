"""Terms that wait for their variables: substitution evaluates each as soon as it is closed."""

from collections.abc import Hashable, Iterable, Iterator
from itertools import batched
from typing import Any, Literal, NamedTuple

from rhocalc import limits
from rhocalc.calculus.operators import MEANINGS, OPERATORS
from rhocalc.calculus.processes import NIL, copies, parallel, parts
from rhocalc.calculus.terms import (
    READY,
    SAMPLE,
    STATE,
    TRUE,
    Budget,
    Compound,
    Env,
    Name,
    Naming,
    Pattern,
    Term,
    Var,
    binder_form,
    form_of,
    free_in,
    hiding,
    inside,
    is_closed,
    substitute,
    takes_draws,
)
from rhocalc.calculus.values import Undefined, boolean, items, whole
from rhocalc.errors import Place, RhoError

FUNCTION_NAMES = frozenset(name for name, row in OPERATORS.items() if row.notation == "function")
_ATOMS = frozenset({int, str, Name})


def _undefined(name: str, fault: Exception, place: Place | None) -> Undefined:
    if isinstance(fault, ZeroDivisionError):
        return Undefined("model", "division by zero", place)
    if isinstance(fault, OverflowError):
        return Undefined("model", f"the result of {name} is too large", place)
    arguments = "this argument" if OPERATORS[name].most == 1 else "these arguments"
    return Undefined("model", f"{name} is undefined for {arguments}", place)


def _as_condition(term: Term) -> Term:
    """`bernoulli(p)` gives 1 or 0, and may also stand where a truth is expected."""
    if type(term) is Reading and term.kind == "draw" and term.subject == "bernoulli":
        return Op("==", (term, 1), term.place)
    return term


class Expression(Compound):
    __slots__ = ("place",)
    place: Place | None

    def _waits(self, on: Iterable[Any], rest: Iterable[Any], place: Place | None) -> None:
        """Wait for the variables in `on`. If there are none, the next substitution evaluates this."""
        self.place = place
        awaited = free_in(on)
        self._holds(rest)
        self.free |= awaited if Var in map(type, awaited) else awaited | {READY}

    def substitute(self, env: Env) -> Term:
        try:
            return self.reduce(env)
        except RhoError as error:
            raise error.at(self.place) from None

    def reduce(self, env: Env) -> Term:
        raise NotImplementedError


class Op(Expression):
    """An operator, a function or a method, under the name of its row in `OPERATORS`."""

    __slots__ = ("args", "name")

    def __init__(self, name: str, args: tuple[Term, ...], place: Place | None = None) -> None:
        self.name = name
        self.args = (_as_condition(args[0]),) if name == "not" else args
        self._waits(args, (), place)

    def fields(self) -> tuple[Any, ...]:
        return self.name, self.args

    def form(self, naming: Naming) -> Hashable:
        forms: Any = form_of(self.args, naming)
        if self.name == "map":  # these two literals are congruent whatever their order
            return Op, self.name, frozenset(dict(batched(forms, 2, strict=True)).items())
        return Op, self.name, frozenset(forms) if self.name == "set" else forms

    def substitute(self, env: Env) -> Term:
        args = []
        closed = True
        for arg in self.args:
            if type(arg) is not int:
                arg = env.get(arg, arg) if type(arg) is Var else substitute(arg, env)
                closed = closed and (type(arg) is int or is_closed(arg))
            args.append(arg)
        if not closed:
            return Op(self.name, tuple(args), self.place)
        if self.name == "list" and len(args) < 8 and READY in env and _ATOMS.issuperset(map(type, args)):
            # A synapse's name is built by its sender and by its receiver, and one copy is enough.
            name = tuple(args)
            budget: Budget = env[READY]
            return budget.names.setdefault(name, name)
        try:
            result = MEANINGS[self.name](*args)
            if type(result) is tuple and self.name in ("range", "++") and READY in env:
                env[READY].spend(len(result))
            return result
        except RhoError as error:
            raise error.at(self.place) from None
        except (ArithmeticError, ValueError) as fault:
            raise _undefined(self.name, fault, self.place) from None


def suspended(term: Term, env: Env) -> Term:
    """Substitute in a term that may never be reached. A fault in it waits until it is."""
    try:
        return substitute(term, env)
    except RhoError as error:
        if error.kind not in ("model", "runtime"):
            raise
        return Op("fail", (error.message,), error.place)


class If(Expression):
    """`if`, `? :`, `and` and `or`."""

    __slots__ = ("condition", "otherwise", "then")

    def __init__(self, condition: Term, then: Term, otherwise: Term, place: Place | None = None) -> None:
        self.condition = _as_condition(condition)
        self.then = then
        self.otherwise = otherwise
        self._waits((condition,), (then, otherwise), place)

    def fields(self) -> tuple[Any, ...]:
        return self.condition, self.then, self.otherwise

    def reduce(self, env: Env) -> Term:
        condition = substitute(self.condition, env)
        if is_closed(condition):
            return substitute(self.then if boolean(condition) else self.otherwise, env)
        return If(condition, suspended(self.then, env), suspended(self.otherwise, env), self.place)


class Copies(Expression):
    """`n of P`."""

    __slots__ = ("body", "count")

    def __init__(self, count: Term, body: Term, place: Place | None = None) -> None:
        self.count = count
        self.body = body
        self._waits((count,), (body,), place)

    def fields(self) -> tuple[Any, ...]:
        return self.count, self.body

    def reduce(self, env: Env) -> Term:
        count = substitute(self.count, env)
        if not is_closed(count):
            return Copies(count, suspended(self.body, env), self.place)
        count = whole(count, "a number of copies", least=0)
        made = parallel(copies(self.body, count, env)) if count else NIL
        limits.within(max(parts(made).values(), default=0), limits.COUNT, "copies")
        return made


class Let(Expression):
    """A use of a macro. It never outlives the first substitution."""

    __slots__ = ("args", "body", "variables")

    def __init__(self, variables: tuple[Var, ...], args: tuple[Term, ...], body: Term) -> None:
        self.variables = variables
        self.args = args
        self.body = body
        self._waits((), (body,), None)
        self.free = self.free.difference(variables) | free_in(args)

    def fields(self) -> tuple[Any, ...]:
        return self.args, self.body

    def reduce(self, env: Env) -> Term:
        budget: Budget = env[READY]
        values = [substitute(arg, env) for arg in self.args]
        budget.spend(10)
        # The arms of a neuron tend to use one macro in turn. They share its result, unless it is random.
        call, last = (self.body, STATE in env, values), budget.last_call
        if (
            last is None
            or last[0][0] is not self.body
            or last[0] != call
            or (STATE in env and takes_draws(self.body))
        ):
            result = substitute(self.body, env | dict(zip(self.variables, values, strict=True)))
            last = budget.last_call = call, result
        return last[1]


class Case(NamedTuple):
    pattern: Pattern
    variables: tuple[Var, ...]
    body: Term

    def form(self, naming: Naming) -> Hashable:
        pattern, variables, body = self
        if len(variables) > 1 and pattern.has_unordered_variables():
            return binder_form(variables, naming, lambda inner: form_of((pattern, body), inner))
        return form_of((pattern, body), inside(naming, ((v, n) for n, v in enumerate(variables))))


class Match(Expression):
    __slots__ = ("_outer", "cases", "subject")

    def __init__(self, subject: Term, cases: tuple[Case, ...], place: Place | None = None) -> None:
        self.subject = subject
        self.cases = cases
        self._outer = [name for case in cases for name in case.pattern.free.difference(case.variables)]
        inner = [name for case in cases for name in free_in((case.body,)).difference(case.variables)]
        self._waits((subject, *self._outer), inner, place)

    def fields(self) -> tuple[Any, ...]:
        return self.subject, self.cases

    def form(self, naming: Naming) -> Hashable:
        return Match, form_of(self.subject, naming), *(case.form(naming) for case in self.cases)

    def reduce(self, env: Env) -> Term:
        subject = substitute(self.subject, env)
        if is_closed(subject) and (not self._outer or all(is_closed(env.get(n, n)) for n in self._outer)):
            for pattern, variables, body in self.cases:
                pattern = substitute(pattern, hiding(env, variables)) if self._outer else pattern
                if (bindings := pattern.only_way(subject)) is not None:
                    return substitute(body, env | bindings if bindings else env)
            return NIL
        cases = []
        for pattern, variables, body in self.cases:
            inner = hiding(env, variables)
            cases.append(Case(substitute(pattern, inner), variables, suspended(body, inner)))
        return Match(subject, tuple(cases), self.place)


class Ranges(NamedTuple):
    """`i in XS, j in YS if C`."""

    variables: tuple[Var, ...]
    sources: tuple[Term, ...]
    condition: Term = TRUE

    def each(self, env: Env, depth: int = 0) -> Iterator[Env]:
        """The env of each iteration. It is one dict, changed in place."""
        values = items(substitute(self.sources[depth], env), "a loop")
        inner = env.copy()
        variable = self.variables[depth]
        last = depth + 1 == len(self.variables)
        budget = env[READY]
        budget.spend(len(values))
        before = budget.spent
        for passes, inner[variable] in enumerate(values):
            if passes == SAMPLE:
                budget.foresee(before, len(values))
            if not last:
                yield from self.each(inner, depth + 1)
            elif self.condition is TRUE or boolean(substitute(self.condition, inner)):
                yield inner


class Loop(Expression):
    """`par`, or a list comprehension."""

    __slots__ = ("_outer", "body", "kind", "ranges")

    def __init__(
        self, kind: Literal["par", "list"], ranges: Ranges, body: Term, place: Place | None = None
    ) -> None:
        self.kind = kind
        self.ranges = ranges._replace(condition=_as_condition(ranges.condition))
        self.body = body
        self._outer = free_in((ranges.sources, ranges.condition)).difference(ranges.variables)
        self._waits(self._outer, free_in((body,)).difference(ranges.variables), place)

    def fields(self) -> tuple[Any, ...]:
        return self.ranges, self.body

    def form(self, naming: Naming) -> Hashable:
        variables, sources, condition = self.ranges
        inner = inside(naming, ((variable, n) for n, variable in enumerate(variables)))
        return Loop, self.kind, form_of((sources, condition, self.body), inner)

    def reduce(self, env: Env) -> Term:
        if all(is_closed(env.get(name, name)) for name in self._outer):
            results = [substitute(self.body, inner) for inner in self.ranges.each(env)]
            if self.kind == "par":
                return parallel([(result, 1) for result in results])
            return tuple(results) if all(map(is_closed, results)) else Op("list", tuple(results), self.place)
        variables, sources, condition = self.ranges
        inner = hiding(env, variables)
        ranges = Ranges(variables, tuple([suspended(s, inner) for s in sources]), suspended(condition, inner))
        return Loop(self.kind, ranges, suspended(self.body, inner), self.place)


ReadingKind = Literal["weight", "trace", "now", "count", "payloads", "holds", "fired", "propensity", "draw"]


class Reading(Expression):
    """A value that only a run can supply: a reading of the configuration, the time, or a random draw.

    `subject` names a table, a key or a distribution. `args` are its indices, formulae or parameters.
    """

    __slots__ = ("args", "kind", "subject")

    def __init__(
        self, kind: ReadingKind, subject: str, args: tuple[Term, ...], place: Place | None = None
    ) -> None:
        self.kind = kind
        self.subject = subject
        self.args = args
        self._waits((STATE,), args, place)

    def fields(self) -> tuple[Any, ...]:
        return self.kind, self.subject, self.args

    def reduce(self, env: Env) -> Term:
        reading = Reading(self.kind, self.subject, tuple([substitute(a, env) for a in self.args]), self.place)
        return env[STATE](reading) if STATE in env and all(map(is_closed, reading.args)) else reading


def readings_in(term: Term) -> Iterator[Reading]:
    """The readings that a term takes when it is evaluated. Those inside a receipt are taken later."""
    if isinstance(term, tuple):
        for part in term:
            yield from readings_in(part)
    elif type(term) is Reading:
        yield term
        if term.kind == "draw":
            yield from readings_in(term.args)
    elif isinstance(term, Compound) and STATE in term.free:
        yield from readings_in(term.fields())


def drawn(reading: Reading, generator: Any) -> Term:
    """The outcome of a draw whose arguments are known. It advances the generator's four words."""
    try:
        return MEANINGS[reading.subject](generator, *reading.args)
    except RhoError as error:
        raise error.at(reading.place) from None
    except (ArithmeticError, ValueError) as fault:
        raise _undefined(reading.subject, fault, reading.place) from None
