"""What all terms share: free variables, substitution, and equality up to congruence.

A name and the process that it quotes are one object, so `@` and `*` leave no trace. Each binder in the
source has its own `Var`, so substitution cannot capture. An *env* maps variables to their values.

Terms are compared by their *form*: a hashable value that forgets the order of parallel parts, and has a
label in place of each bound name. A *naming* maps the bound names in scope to those labels.

`Term` is a union, so narrow one before use: with `type(term) is Send`, `is_op`, `is_number` or `is_real`, or
with a check such as `whole`. `formula_of` and `index_patterns` give a reading's formulae, and `Bind.channels`
and `Bind.needed` give an evaluated threshold's list and size.
"""

from collections.abc import Callable, Hashable, Iterable, Iterator
from fractions import Fraction
from functools import cached_property
from typing import Any, ClassVar, Protocol, SupportsIndex, cast, overload
from weakref import WeakValueDictionary

from rhocalc import limits
from rhocalc.calculus.labelling import Labelling
from rhocalc.errors import RhoError
from rhocalc.native.kernel import inline

type Real = int | Fraction | float
type Number = Real | complex
type Term = Number | str | tuple[Term, ...] | Node  # a Python tuple is a closed list
type Env = dict[Node, Any]  # a variable has a term; `STATE`, `READY` and the other markers have other things
type Naming = dict[Node, Any]

SAMPLE = 8  # passes of a loop from which its whole size is estimated
NOTHING: frozenset[Node] = frozenset()


class Node:
    """An atom, equal only to itself, unless it is a `Compound`."""

    __slots__ = ("free",)
    free: frozenset[Node]

    def substitute(self, env: Env) -> Term:
        value: Term = env.get(self, self)
        return value

    def form(self, naming: Naming) -> Hashable:
        """What is left of this term once bound names give way to their labels and order is forgotten."""
        label: Hashable = naming.get(self, self)
        return label

    def __repr__(self) -> str:
        return Display.show(self)

    def contents(self) -> tuple[Any, ...]:
        """The terms directly inside this one."""
        return ()


class Display:
    """The functions that write a term as text. `printing` needs every kind of term, so it sets them."""

    show: ClassVar[Callable[..., str]]
    brief: ClassVar[Callable[..., str]]


def brief(term: Term) -> str:
    """A term's text for an error message, in modules that `printing` itself imports."""
    return Display.brief(term)


class Constant(Node):
    __slots__ = ("text",)

    def __init__(self, text: str) -> None:
        self.text = text
        self.free = NOTHING

    def __reduce_ex__(self, protocol: SupportsIndex) -> str | tuple[Any, ...]:
        # Truths are compared by identity, so a copy of one must be this module's own object.
        return self.text.upper() if self is TRUE or self is FALSE else super().__reduce_ex__(protocol)


class Name(Constant):
    """A global channel. `uri` marks one that prints, and `minted` one that was made during a run.

    `restricted` marks one that stands for a private name: it is minted, or its `new` encloses the whole
    process.
    """

    __slots__ = ("__weakref__", "minted", "restricted", "uri")

    def __init__(self, text: str, uri: str = "", minted: bool = False, restricted: bool = False) -> None:
        super().__init__(text)
        self.uri = uri
        self.minted = minted
        self.restricted = restricted or minted


_MINTED: WeakValueDictionary[int, Name] = WeakValueDictionary()
_CHANNELS: WeakValueDictionary[tuple[str, str], Name] = WeakValueDictionary()


def channel(text: str, uri: str = "") -> Name:
    """The global channel of this name. It is one object in every model, so that their terms can be equal."""
    return _CHANNELS.setdefault((text, uri), Name(text, uri))


def minted(number: int) -> Name:
    """The global name that a run makes as its `number`th. It is one object in every network."""
    return _MINTED.setdefault(number, Name(f"fresh_{number}", minted=True))


class Symbol(Node):
    """An atom that shows in the `free` set of every term that holds it."""

    __slots__ = ("text",)

    def __init__(self, text: str) -> None:
        self.text = text
        self.free = frozenset([self])


class Var(Symbol):
    """A variable. An expression waits until it has none. `collects` marks a key's `j...`."""

    __slots__ = ("collects",)

    def __init__(self, text: str, collects: bool = False) -> None:
        super().__init__(text)
        self.collects = collects


class Private(Symbol):
    """A name that `new` has made."""

    __slots__ = ()


TRUE, FALSE = Constant("true"), Constant("false")
STATE = Var("state")  # free in whatever reads the configuration; an env maps it to a reader of readings
UNFOLD = Var("unfold")  # free in a use of a recursive def that no receipt or `after` guards
READY = Symbol("ready")  # free in whatever can be evaluated but has not been; an env maps it to a Budget
RENAMING = Symbol("renaming")  # in an env that replaces private names, which closed lists may hold
LEVEL = Symbol("level")  # in a naming: the number of enclosing binders


class Compound(Node):
    """A term with parts, equal to every term that is congruent to it."""

    __slots__ = ("_hash",)
    _hash: int

    def fields(self) -> tuple[Any, ...]:
        raise NotImplementedError

    def contents(self) -> tuple[Any, ...]:
        return self.fields()

    def form(self, naming: Naming) -> Hashable:
        return cast(Hashable, (type(self), form_of(self.fields(), naming)))

    def __hash__(self) -> int:
        if not self._hash:
            self._hash = hash(self.form({}))
        return self._hash

    def __eq__(self, other: object) -> bool:
        if self is other:
            return True
        return type(other) is type(self) and hash(self) == hash(other) and self.form({}) == other.form({})

    def _holds(self, parts: Iterable[Any]) -> None:
        self._hash = 0
        self.free = free_in(parts)


class Pattern(Compound):
    """What the calculus needs of a formula. `rhocalc.logic` has the formulae themselves."""

    __slots__ = ()

    def substitute(self, env: Env) -> Pattern:
        raise NotImplementedError

    def solution(self, term: Term, env: Env) -> Env | None:
        """The first way to extend `env` so that the term satisfies this formula."""
        raise NotImplementedError

    def ways(self, term: Term, env: Env) -> list[Env]:
        """Every distinct way to do so."""
        raise NotImplementedError

    def only_way(self, term: Term) -> Env | None:
        """The bindings for a case of a `match`, which is an error if the term gives several."""
        found = self.ways(term, {})
        if len(found) > 1:
            message = f"the pattern {brief(self)} matches {brief(term)} in {len(found)} ways"
            raise RhoError("runtime", f"{message}, and a `match` cannot choose; use a receipt")
        return found[0] if found else None

    def has_unordered_variables(self) -> bool:
        """Whether a congruent pattern may bind its variables in another order, as `a!(x) | b!(y)` does."""
        raise NotImplementedError

    def text(self, printer: Any) -> str:
        """Its source, written with a `printing.Printer`."""
        raise NotImplementedError


class _PatternOf[P: Pattern](Protocol):
    """A pattern that substitution turns into a `P`, so that a formula is known to stay a formula."""

    def substitute(self, env: Env) -> P: ...


@inline
def foreseen(before: int, spent: int, passes: int) -> int:
    """Judge a long loop by its first `SAMPLE` passes, and allow for the later ones being shorter."""
    return before + (spent - before) * passes // (4 * SAMPLE)


class Budget:
    """One evaluation: how much its loops and macros have unfolded to, and results that it can share."""

    spent = 0
    last_call: tuple[tuple[Any, ...], Term] | None = None

    @cached_property
    def names(self) -> dict[Term, Term]:
        return {}

    def foresee(self, before: int, passes: int) -> None:
        limits.within(
            foreseen(before, self.spent, passes), limits.EXPANSION, "terms to unfold from this loop"
        )

    def spend(self, amount: int) -> None:
        self.spent += amount
        if self.spent > limits.EXPANSION:
            limits.within(self.spent, limits.EXPANSION, "terms unfolded from loops and macros")


class NotSmall(Exception):
    """An evaluation has used up its `TrialBudget`."""


class TrialBudget(Budget):
    """Gives up on an evaluation as soon as it turns out not to be cheap."""

    def spend(self, amount: int) -> None:
        super().spend(amount)
        if self.spent >= limits.SMALL_TERM:
            raise NotSmall


def free_in(parts: Iterable[Any]) -> frozenset[Node]:
    found = []
    pending = [*parts]
    given = len(pending)
    for part in pending:
        if type(part) is int:
            continue
        if isinstance(part, Node):
            if part.free:
                found.append(part.free)
        elif isinstance(part, tuple):
            pending += part
            if len(pending) > limits.LIST_LENGTH:
                limits.within(len(pending), limits.LIST_LENGTH, "values in one term")
    if len(pending) > limits.LIST_DEPTH and sum(type(part) is tuple for part in pending) > limits.LIST_DEPTH:
        limits.within(_depth(pending[:given]), limits.LIST_DEPTH, "lists within lists")
    return NOTHING if not found else found[0] if len(found) == 1 else NOTHING.union(*found)


def _depth(level: list[Any]) -> int:
    depth = 0
    while level := [item for part in level if type(part) is tuple for item in part]:
        depth += 1
    return depth


def is_closed(term: Term | None) -> bool:
    return not (isinstance(term, Node) and term.free and Var in map(type, term.free))


def is_dynamic(term: Term) -> bool:
    return isinstance(term, Node) and STATE in term.free


def takes_draws(term: Term) -> bool:
    """Whether evaluating a term takes a random draw. A receipt's draws wait until it fires."""
    if isinstance(term, tuple):
        return any(map(takes_draws, term))
    if not (isinstance(term, Compound) and STATE in term.free):
        return False
    return getattr(term, "kind", "") == "draw" or takes_draws(term.fields())


def subterms(term: Term | tuple[object, ...]) -> Iterator[Node]:
    """The nodes of a term, under binders, in quotes and in its recursive defs. A shared one comes once."""
    pending: list[object] = [term]
    seen = set()
    while pending:
        part = pending.pop()
        if isinstance(part, tuple):
            pending += reversed(part)
        elif isinstance(part, Node) and id(part) not in seen:
            seen.add(id(part))
            pending += part.contents()[::-1]
            yield part


@overload
def substitute[P: Pattern](term: _PatternOf[P], env: Env) -> P: ...
@overload
def substitute(term: None, env: Env) -> None: ...
@overload
def substitute(term: Term, env: Env) -> Term: ...
def substitute(term: Any, env: Env) -> Any:
    """Replace variables, and evaluate whatever that closes."""
    if type(term) is Var:
        return env.get(term, term)
    if isinstance(term, Node):
        return term.substitute(env) if term.free and not env.keys().isdisjoint(term.free) else term
    if type(term) is tuple and RENAMING in env:
        return tuple([substitute(item, env) for item in term])
    return term


@overload
def evaluate[P: Pattern](term: _PatternOf[P], bindings: Env | None = None) -> P: ...
@overload
def evaluate(term: Term, bindings: Env | None = None) -> Term: ...
def evaluate(term: Any, bindings: Env | None = None) -> Any:
    """Substitute, work out all that can be, and unfold each use of a recursive def that is not guarded."""
    if not (term.free if isinstance(term, Node) else bindings and RENAMING in bindings):
        return term
    env: Env = {READY: Budget(), **bindings} if bindings else {READY: Budget()}
    return unfolded(substitute(term, env), env)


def unfolded(term: Term, env: Env) -> Term:
    """The second pass of an evaluation. Only after the first is it known which uses end up guarded."""
    if not (isinstance(term, Node) and UNFOLD in term.free):
        return term
    return substitute(term, {UNFOLD: True} | {name: env[name] for name in (READY, STATE) if name in env})


def hiding(env: Env, bound: Iterable[Node]) -> Env:
    """The env for the inside of a binder."""
    if env.keys().isdisjoint(bound):
        return env
    return {name: value for name, value in env.items() if name not in bound}


def form_of(term: Any, naming: Naming) -> Hashable:
    if naming and isinstance(term, Node):
        return term if naming.keys().isdisjoint(term.free) else term.form(naming)
    if naming and isinstance(term, tuple):
        return tuple([form_of(item, naming) for item in term])
    same: Hashable = term
    return same


def inside(naming: Naming, labels: Iterable[tuple[Node, Hashable]]) -> Naming:
    """The naming for the inside of a binder whose names have these labels."""
    level = naming.get(LEVEL, 0)
    return {**naming, LEVEL: level + 1, **{name: (Var, level, label) for name, label in labels}}


def binder_form(variables: Iterable[Node], naming: Naming, form: Callable[[Naming], Hashable]) -> Hashable:
    """The form of a binder whose variables have no order. `form` gives its form under one naming of them."""
    names = frozenset(variables)
    labelling = Labelling({"whole": names}, lambda _, colours: form(inside(naming, colours.items())))
    return labelling.canonical(dict.fromkeys(names, 0))


def truth(condition: object) -> Constant:
    return TRUE if condition else FALSE
