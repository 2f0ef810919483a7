"""Terms with holes, and what one branch of the search has assumed about them."""

from collections.abc import Callable, Hashable, Iterable, Iterator
from fractions import Fraction
from typing import Any, NamedTuple, cast

from rhocalc.calculus.processes import NIL, Par, Send, parallel
from rhocalc.calculus.receipts import Arm, Bind, Receipt
from rhocalc.calculus.terms import FALSE, TRUE, Term, truth
from rhocalc.calculus.values import Tuple

# Every term is of exactly one kind, and a set of kinds is a bit mask. A BAG has two or more parts.
INT, FRACTION, COMPLEX, STRING, YES, NO, EMPTY, CONS, TUPLE, MESSAGE, RECEIPT, OTHER, NOTHING, BAG, ROWS = (
    1 << bit for bit in range(15)
)
REAL = INT | FRACTION
NUMBER = REAL | COMPLEX
BOOL = YES | NO
LIST = EMPTY | CONS
ANY = ROWS - 1  # ROWS is no term: it is what the `j...` of a key have collected
PART = ANY & ~(NOTHING | BAG)
ONLY_VALUE = {NO: FALSE, YES: TRUE, EMPTY: (), NOTHING: NIL}
FINITE = sum(ONLY_VALUE)
_KINDS = {
    int: INT,
    Fraction: FRACTION,
    float: FRACTION,
    complex: COMPLEX,
    str: STRING,
    Tuple: TUPLE,
    Send: MESSAGE,
    Receipt: RECEIPT,
}
_FIELDS = {CONS: (ANY, LIST), TUPLE: (CONS,), MESSAGE: (ANY, LIST, BOOL), RECEIPT: ()}
_MOST_PARTS = 1000

type Partial = Any  # a Hole, a Shape or a closed term
type Step = tuple[Any, ...]  # a function of (store, env, *arguments), then the arguments
type Steps = tuple[Step, ...]
type Bindings = dict[Any, Any]
type Group = tuple[Partial, ...]  # a body, then the channel of each bind


class Exhausted(Exception):
    """The search has spent its budget."""


class Hole:
    __slots__ = ("kinds",)

    def __init__(self, kinds: int = ANY) -> None:
        self.kinds = kinds


class Shape:
    """A constructor over partial terms. A receipt's fields are its one group, or none if it may have many.

    A bag with a `surplus` also stands for every larger one; the hole is the number of parts left out.
    A bag that `is_redex` is a receipt, then a message for each of its binds.
    """

    __slots__ = ("fields", "is_redex", "kind", "surplus")

    def __init__(
        self, kind: int, fields: tuple[Partial, ...], surplus: Hole | None = None, is_redex: bool = False
    ) -> None:
        self.kind = kind
        self.fields = fields
        self.surplus = surplus
        self.is_redex = is_redex


class Goal(NamedTuple):
    """That some way through the steps succeeds, or that none does. `last` runs once `steps` are done."""

    proves: bool
    steps: Steps
    env: Bindings
    last: Steps = ()


class Application(NamedTuple):
    """An operator on partial terms. No proof rests on a non-linear one, so each has its own `occurrence`."""

    name: str
    operands: tuple[Partial, ...]
    occurrence: object = None


def listed(items: tuple[Partial, ...], tail: Partial = ()) -> Partial:
    for item in reversed(items):
        tail = Shape(CONS, (item, tail))
    return tail


def bag(parts: tuple[Partial, ...]) -> Partial:
    return Shape(BAG, parts) if len(parts) > 1 else parts[0] if parts else NIL


def fields(term: Partial) -> tuple[Partial, ...]:
    """The immediate parts of anything but a hole."""
    if type(term) is Shape:
        return term.fields
    if type(term) is tuple:
        return (term[0], term[1:]) if term else ()
    if type(term) is Par:
        if sum(term.parts.values()) > _MOST_PARTS:
            raise Exhausted
        return tuple([part for part, count in term.parts.items() for _ in range(count)])
    if type(term) is Send:
        return term.channel, term.values, truth(term.persistent)
    return (term.items,) if type(term) is Tuple else ()


class Store:
    """What one branch has assumed: the values and kinds of holes, which differ, and other propositions."""

    def __init__(self, most_parts: int, unbounded: frozenset[Hashable], has_sets: bool) -> None:
        self.has_sets = has_sets  # a key mentions a set or a map, so `+` and `-` may be on those
        self.most_parts = most_parts  # a bag of this size stands for all larger ones ...
        self.unbounded = unbounded  # ... except to these formulae
        self.values: dict[Hole, Partial] = {}
        self.narrowed: dict[Hole, int] = {}
        self.apart: dict[Hole, tuple[Partial, ...]] = {}
        self.assumed: dict[Hashable, bool] = {}
        self.results: dict[Application, Hole] = {}
        self.groups: dict[Shape, tuple[Group, ...]] = {}
        self.watchers: dict[Shape, tuple[Callable[[Group], Goal], ...]] = {}
        self.woken: list[Goal] = []
        self.reopened: list[tuple[Partial, Partial]] = []  # pairs held apart, one of which has been filled
        self.doubt = ""  # why this branch may describe no real redex
        self.version = 0

    def copy(self) -> Store:
        twin = Store.__new__(Store)
        twin.__dict__ = {
            name: value.copy() if type(value) in (dict, list) else value for name, value in vars(self).items()
        }
        return twin

    def resolve(self, term: Partial) -> Partial:
        while type(term) is Hole and term in self.values:
            term = self.values[term]
        return term

    def kinds(self, term: Partial) -> int:
        """The kinds that a resolved term may be of."""
        cls = type(term)
        if cls is Hole:
            return self.narrowed.get(term) or int(term.kinds)
        if cls is Shape:
            return int(term.kind)
        if cls is tuple:
            return CONS if term else EMPTY
        if cls is Par:
            return BAG if term.parts else NOTHING
        return YES if term is TRUE else NO if term is FALSE else _KINDS.get(cls, OTHER)

    def narrow(self, hole: Hole, kinds: int) -> None:
        self.version += 1
        self.narrowed[hole] = kinds = kinds & self.kinds(hole)
        if kinds in ONLY_VALUE:
            self.fill(hole, ONLY_VALUE[kinds])
        elif kinds in _FIELDS:
            self.fill(hole, Shape(kinds, tuple(map(Hole, _FIELDS[kinds]))))

    def fill(self, hole: Hole, term: Partial) -> None:
        self.version += 1
        self.values[hole] = term
        self.reopened += [(term, other) for other in self.apart.pop(hole, ())]
        if type(term) is Hole:
            self.narrow(term, self.kinds(hole))

    def separate(self, hole: Hole, term: Partial) -> None:
        self.version += 1
        self.apart[hole] = (*self.apart.get(hole, ()), term)
        if type(term) is Hole:
            self.apart[term] = (*self.apart.get(term, ()), hole)

    def assume(self, proposition: Hashable, answer: bool) -> None:
        self.version += 1
        self.assumed[proposition] = answer

    def add_group(self, receipt: Shape, group: Group) -> None:
        self.groups[receipt] = (*self.groups.get(receipt, ()), group)
        self.woken += [watcher(group) for watcher in self.watchers.get(receipt, ())]

    def watch(self, receipt: Shape, watcher: Callable[[Group], Goal]) -> None:
        """Set a goal for each group that a receipt has, or comes to have."""
        self.watchers[receipt] = (*self.watchers.get(receipt, ()), watcher)
        self.woken += map(watcher, self.groups.get(receipt, ()))

    def holes(self, term: Partial) -> Iterator[Hole]:
        pending, seen = [term], set()
        while pending:
            term = self.resolve(pending.pop())
            if type(term) is Hole:
                yield term
            elif type(term) is Shape and term not in seen:
                seen.add(term)
                pending += reversed(sum(self.groups.get(term, ()), term.fields))

    def all_closed(self, terms: Iterable[Partial]) -> tuple[Term, ...] | None:
        """The terms that these describe, if each describes just one."""
        known = tuple(map(self.closed, terms))
        return None if None in known else cast("tuple[Term, ...]", known)

    def finished(self, term: Partial) -> Term:
        """The term that this describes, once a search has filled all of its holes."""
        return cast(Term, self.closed(term, finished=True))

    def closed(self, term: Partial, finished: bool = False) -> Term | None:
        """The one term that this describes. In a `finished` search, what could still grow does not."""
        term = self.resolve(term)
        if type(term) is not Shape:
            return None if type(term) is Hole else term
        if term.kind == ROWS or (not finished and (term.surplus or term.kind == RECEIPT)):
            return None
        if term.kind == RECEIPT:
            groups = [term.fields] if term.fields else self.groups.get(term, ())
            rows = [[self.finished(field) for field in group] for group in groups]
            return Receipt(tuple([Arm(tuple(map(Bind, channels)), body) for body, *channels in rows]), False)
        inner: list[Any] = [self.closed(field, finished) for field in term.fields]
        if None in inner:
            return None
        if term.kind == MESSAGE:
            return Send(inner[0], inner[1], inner[2] is TRUE)
        if term.kind == BAG:
            return parallel([(part, 1) for part in inner])
        return (inner[0], *inner[1]) if term.kind == CONS else Tuple(inner[0])
