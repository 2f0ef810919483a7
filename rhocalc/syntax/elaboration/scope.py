"""What each identifier means at a point in the source."""

from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from attrs import evolve, frozen

from rhocalc.calculus.collections import Map
from rhocalc.calculus.expressions import If, Match, ReadingKind
from rhocalc.calculus.processes import NIL, Bundle
from rhocalc.calculus.recursion import Definition
from rhocalc.calculus.terms import FALSE, TRUE, Term, Var, channel, evaluate, is_dynamic
from rhocalc.errors import Kind, Place, RhoError, Source, suggestion
from rhocalc.syntax.parser import Syntax, first_token

LITERALS = {"Nil": NIL, "true": TRUE, "false": FALSE}
# Words of Rholang and of Python, which mean nothing here unless they are declared.
ELSEWHERE = {
    "ByteArray": "Rholang's byte arrays are not supported; use a string",
    "Uri": "Rholang's URIs are not supported as values; use a string",
    "ln": "ln is not declared; the natural logarithm is log",
    "pow": "pow is not declared; write a power with ^",
}


EMPTY_MAP = Map({})


def _as_process(term: Term) -> Term:
    """Where it is run, `{}` is `Nil` and a bundle is the process inside it."""
    if type(term) is If:
        return If(term.condition, _as_process(term.then), _as_process(term.otherwise), term.place)
    if type(term) is Match:
        cases = tuple([case._replace(body=_as_process(case.body)) for case in term.cases])
        return Match(term.subject, cases, term.place)
    return NIL if term is EMPTY_MAP else _as_process(term.body) if type(term) is Bundle else term


class Declared(NamedTuple):
    """A global that is not a value."""

    kind: str  # weight, trace, key, def, recursive def or update
    arity: int
    syntax: Syntax
    scope: Scope
    definition: Definition | None = None  # of a recursive def


class Lazy:
    """A param or an observable, worked out when it is first needed, so that declarations have no order."""

    def __init__(self, name: str, place: Place | None, work: Callable[[], Any]) -> None:
        self.name = name
        self.place = place
        self._work: Callable[[], Any] | None = work
        self._value: list[Any] = []

    def get(self) -> Any:
        if not self._value:
            work, self._work = self._work, None
            if work is None:
                raise RhoError("model", f"{self.name} is defined in terms of itself", self.place)
            try:
                self._value.append(work())
            finally:
                self._work = work
        return self._value[0]


class Access(NamedTuple):
    """What the text being read may know of the configuration."""

    what: str
    kinds: frozenset[ReadingKind]


CONSTANT = Access("a constant", frozenset())
INITIAL_VALUE = Access("a weight's initial value", frozenset({"draw"}))
PROCESS = Access("a process", frozenset({"weight"}))
BODY = Access("a process", PROCESS.kinds | {"draw"})  # a receipt's body, or an `after`'s delay
AMPLITUDE = Access("an amplitude", PROCESS.kinds | {"count"})
RATE = Access("a rate", AMPLITUDE.kinds | {"trace", "now"})
UPDATE = Access("an update", RATE.kinds | {"draw"})
OBSERVABLE = Access("an observable", RATE.kinds | {"payloads", "holds", "fired", "propensity"})
MACRO = Access("a def", OBSERVABLE.kinds | {"draw"})  # each use is checked where it stands


@frozen
class Scope:
    """The identifiers that are known at one point in a file, and what the text there may read."""

    source: Source
    folder: Path  # what `graph("...")` is relative to
    globals: dict[str, Any]  # a Name, a Lazy or a Declared
    observables: dict[str, Lazy]  # each gives a list of Observable; they have a namespace of their own
    used: set[str]  # every global identifier that the source has referred to
    macros: dict[str, Lazy]  # each gives a def's variables and its body
    read_term: Callable[[Syntax, Scope], Term]  # `terms.term`, for the modules that `terms` imports
    locals: Mapping[str, Term] = {}
    access: Access = CONSTANT
    cycle: frozenset[Definition] = frozenset()  # the recursive defs whose bodies are being read
    any_channel: bool = False  # an identifier that is not declared is a channel

    def term(self, node: Syntax) -> Term:
        return self.read_term(node, self)

    def process(self, node: Syntax) -> Term:
        """A term in a place where it is run."""
        return _as_process(self.term(node))

    def constant(self, node: Syntax) -> Term:
        """The value of an expression that reads only params, and whatever is bound around it."""
        return evaluate(self.may_read(CONSTANT).term(node))

    def static(self, node: Syntax, what: str) -> Term:
        """A term that must be known before the configuration is."""
        found = self.term(node)
        if is_dynamic(found):
            message = f"{what} may depend on params and indices, but not on weights or counts, nor on draws"
            raise self.error(node, message)
        return found

    def check_arity(self, name: Syntax, given: int, least: int, most: float, noun: str = "argument") -> None:
        if not least <= given <= most:
            limit = least if given < least else most
            bound = "" if least == most else "at least " if given < least else "at most "
            nouns = noun if limit == 1 else "indices" if noun == "index" else noun + "s"
            raise self.error(name, f"{name} takes {bound}{limit} {nouns}, not {given}")

    def place(self, node: Syntax) -> Place | None:
        token = first_token(node)
        return None if token is None else Place(self.source, token.start_pos or 0)

    def error(self, node: Syntax, message: str, kind: Kind = "model") -> RhoError:
        return RhoError(kind, message, self.place(node))

    def binding(self, names: Mapping[str, Term]) -> Scope:
        return evolve(self, locals={**self.locals, **names}) if names else self

    def fresh(self, tokens: Iterable[Syntax]) -> tuple[tuple[Var, ...], Scope]:
        """A new variable for each name, and the scope that sees them."""
        variables: list[Var] = []
        for token in tokens:
            self.may_bind(token, [variable.text for variable in variables])
            variables.append(Var(str(token)))
        return tuple(variables), self.binding({v.text: v for v in variables if v.text != "_"})

    def may_bind(self, token: Syntax, beside: Iterable[str] = ()) -> None:
        if token in LITERALS:
            raise self.error(token, f"{token} is a value, and cannot be used as a name")
        if token != "_" and token in beside:
            raise self.error(token, f"{token} is bound twice here; rename one of them")

    def may_read(self, access: Access) -> Scope:
        return self if access is self.access else evolve(self, access=access)

    def in_delay(self) -> Scope:
        """The scope of an `after`'s delay, which may draw wherever a process may stand."""
        return self.may_read(BODY) if self.access is PROCESS else self

    def meaning(self, token: Syntax) -> Any:
        """A term, a Declared, or None if the identifier is not declared."""
        name = str(token)
        if name in self.locals:
            return self.locals[name]
        found = self.globals.get(name, LITERALS.get(name))
        self.used.add(name)
        if found is None and self.any_channel and getattr(token, "type", "") == "NAME" and name != "_":
            return channel(name)
        return found.get() if isinstance(found, Lazy) else found

    def undeclared(self, token: Syntax, also: Iterable[str] = ()) -> RhoError:
        if token == "_":
            return self.error(token, "`_` matches anything in a pattern or a formula, and is not a value")
        if token in ELSEWHERE:
            return self.error(token, ELSEWHERE[token])
        known = [*LITERALS, *also, *self.globals, *self.locals]
        hint = suggestion(token, known + [*self.observables] * (self.access is OBSERVABLE))
        return self.error(token, f"{token} is not declared{hint or '; declare it as a channel or a param'}")
