"""Messages, parallel composition, restriction and delay. Their constructors keep them in normal form."""

from collections import Counter
from collections.abc import Hashable, Iterable, Iterator, Sequence
from itertools import chain
from typing import Any

from rhocalc import limits
from rhocalc.calculus.labelling import Labelling, components
from rhocalc.calculus.terms import (
    READY,
    RENAMING,
    STATE,
    UNFOLD,
    Budget,
    Compound,
    Env,
    Naming,
    Node,
    Private,
    Symbol,
    Term,
    Var,
    brief,
    evaluate,
    form_of,
    free_in,
    hiding,
    inside,
    substitute,
    takes_draws,
)
from rhocalc.errors import Place, RhoError

Occurrences = Iterable[tuple[Term, int]]


class Bundle(Compound):
    """The channel that `body` names, with the right to send on it, to receive on it, both or neither."""

    __slots__ = ("body", "may_receive", "may_send")

    def __init__(self, body: Term, may_send: bool, may_receive: bool) -> None:
        if type(body) is Bundle:
            may_send, may_receive = may_send and body.may_send, may_receive and body.may_receive
            body = body.body
        self.body: Term = body
        self.may_send: bool = may_send
        self.may_receive: bool = may_receive
        self._holds((body,))

    def fields(self) -> tuple[Any, ...]:
        return self.body, self.may_send, self.may_receive

    def substitute(self, env: Env) -> Term:
        return Bundle(substitute(self.body, env), self.may_send, self.may_receive)

    def channel(self, sending: bool) -> Term:
        """The channel inside, for a message or for a bind."""
        if not (self.may_send if sending else self.may_receive):
            use = "send" if sending else "receive"
            raise RhoError("runtime", f"cannot {use} on {brief(self)}: this bundle does not allow it")
        return self.body


class Send(Compound):
    __slots__ = ("channel", "persistent", "values")

    def __init__(self, channel: Term, values: tuple[Term, ...] = (), persistent: bool = False) -> None:
        self.channel = channel
        self.values = values
        self.persistent = persistent
        self._hash = 0
        self.free = free_in((channel, *values))

    # Messages are most of what is hashed and compared, so these two skip the general form.
    def __hash__(self) -> int:
        if not self._hash:
            self._hash = hash((self.channel, self.values, self.persistent))
        return self._hash

    def __eq__(self, other: object) -> bool:
        # A run can nest messages in last place without end, so that place is compared by a loop.
        one = self
        while type(other) is Send and one is not other:
            if not (one.values and other.values and type(one.values[-1]) is Send):
                return one.fields() == other.fields()
            if (one.channel, one.values[:-1], one.persistent) != (
                other.channel,
                other.values[:-1],
                other.persistent,
            ):
                return False
            one, other = one.values[-1], other.values[-1]
        return one is other

    def fields(self) -> tuple[Any, ...]:
        return self.channel, self.values, self.persistent

    def substitute(self, env: Env) -> Term:
        values = []
        for value in self.values:
            values.append(substitute(value, env))
        channel = substitute(self.channel, env)
        if type(channel) is Bundle:
            channel = channel.channel(sending=True)
        return Send(channel, tuple(values), self.persistent)


class After(Compound):
    __slots__ = ("body", "delay", "place")

    def __init__(self, delay: Term, body: Term, place: Place | None = None) -> None:
        self.delay = delay
        self.body = body
        self.place = place
        self._holds((delay, body))
        if UNFOLD in self.free and UNFOLD not in free_in((delay,)):
            self.free -= {UNFOLD}

    def fields(self) -> tuple[Any, ...]:
        return self.delay, self.body

    def substitute(self, env: Env) -> Term:
        return After(substitute(self.delay, env), substitute(self.body, hiding(env, (UNFOLD,))), self.place)


class Par(Compound):
    """A multiset. It remembers the written order, by which a capacity drops, but is not compared by it."""

    __slots__ = ("_scattered", "parts")

    def __init__(self, parts: dict[Term, int], scattered: Occurrences | None = None) -> None:
        self.parts = parts
        self._scattered = scattered
        self._holds(parts)

    def fields(self) -> tuple[Any, ...]:
        return tuple(self.parts)

    def form(self, naming: Naming) -> Hashable:
        return Par, _multiset(self.parts.items(), naming)

    def substitute(self, env: Env) -> Term:
        if STATE in env and STATE in self.free:
            return parallel([one for part, count in written(self) for one in copies(part, count, env)])
        return parallel([(substitute(part, env), count) for part, count in written(self)])


NIL = Par({})


class New(Compound):
    """A `new` around parts that share its names. Those are `Var`s until it is run, and then `Private`s."""

    __slots__ = ("_closed_form", "body", "names")

    def __init__(self, names: frozenset[Node], body: Term) -> None:
        self.names = names
        self.body = body
        self._holds((body,))
        self.free -= names
        self._closed_form: Hashable = None

    def fields(self) -> tuple[Any, ...]:
        return (self.body,)

    def form(self, naming: Naming) -> Hashable:
        if self._closed_form and not naming:
            return self._closed_form
        counts = parts(self.body)

        def some(chosen: Sequence[Term], colours: dict[Node, int]) -> Hashable:
            return _multiset([(part, counts[part]) for part in chosen], inside(naming, colours.items()))

        labelling = Labelling({part: free_in((part,)) & self.names for part in counts}, some)
        form = New, labelling.canonical(dict.fromkeys(self.names, 0))
        if not naming:
            self._closed_form = form
        return form

    def substitute(self, env: Env) -> Term:
        return restrict(self.names, substitute(self.body, hiding(env, self.names)))

    def renamed(self) -> New:
        """An equal term, over private names that no other has."""
        names, body = self.opened()
        twin = New(frozenset(names), body)
        if Private in map(type, self.names):  # so opening it evaluated nothing
            twin._closed_form = self._closed_form
        return twin

    def opened(self, kind: type[Symbol] = Private) -> tuple[list[Node], Term]:
        """Fresh names, and the body over them."""
        fresh: Env = {name: kind(name.text) for name in self.names if isinstance(name, Symbol)}
        renaming: Env = {RENAMING: True} if Private in map(type, self.names) else {}
        return list(fresh.values()), substitute(self.body, {READY: Budget(), **fresh, **renaming})


class Scope(New):
    """A `new` kept as wide as it was written, because narrowing it would reorder its messages.

    That order decides which messages a capacity drops. `narrow` is its normal form, which is what `parts`
    gives. Only `written` gives a Scope.
    """

    __slots__ = ("narrow",)

    def __init__(self, names: frozenset[Node], body: Term, narrow: Occurrences) -> None:
        super().__init__(names, body)
        self.narrow = narrow

    def substitute(self, env: Env) -> Term:
        return restrict(self.names, substitute(self.body, hiding(env, self.names)), keeps_order=True)


def parallel(occurrences: Occurrences) -> Term:
    """The normal form of a composition: flat, with no `Nil`."""
    flat: list[tuple[Term, int]] = []
    for term, count in occurrences:
        if type(term) is Par:
            flat += written(term) if count == 1 else [(part, n * count) for part, n in written(term) if count]
        elif count and (type(term) is Send or not _is_empty_collection(term)):
            flat.append((term, count))
    for term, _ in flat:
        if type(term) is Scope:
            return Par(parts(parallel(narrowed(flat))), flat)
    if len(flat) == 1 and flat[0][1] == 1:
        return flat[0][0]
    counts = dict(flat)
    if len(counts) == len(flat):
        return Par(counts) if counts else NIL
    counts = dict.fromkeys(counts, 0)
    for term, count in flat:
        counts[term] += count
    return Par(counts, flat if len(counts) > 1 else None)


def reach(body: Term, env: Env) -> Term:
    """The process that a receipt's body or a timer's becomes when it is reached, with these bindings."""
    process = evaluate(body, env)
    return NIL if _is_empty_collection(process) else process


def _is_empty_collection(term: Term) -> bool:
    """`{}` is the empty map as a value, and `Nil` when it is run."""
    return getattr(term, "entries", None) == {}


def copies(term: Term, count: int, env: Env) -> list[tuple[Term, int]]:
    """Substitute in `count` copies of a term. Each copy takes its own random draws."""
    if count > 1 and STATE in env and takes_draws(term):
        limits.within(count, limits.LIST_LENGTH, "copies that each take a random draw")
        return [(substitute(term, env), 1) for _ in range(count)]
    return [(substitute(term, env), count)]


def parts(term: Term) -> dict[Term, int]:
    """The parallel parts of a term in normal form, each with its number of copies."""
    return term.parts if type(term) is Par else {term: 1}


def written(term: Term) -> Occurrences:
    """The parallel parts in the order of the source, so one part may come several times."""
    if type(term) is Par:
        return term._scattered or term.parts.items()
    return ((term, 1),)


def narrowed(occurrences: Occurrences) -> Iterator[tuple[Term, int]]:
    for part, count in occurrences:
        yield from [(one, n * count) for one, n in part.narrow] if type(part) is Scope else [(part, count)]


def restrict(names: Iterable[Node], body: Term, keeps_order: bool = False) -> Term:
    """The normal form of `new`: each scope as narrow as it can be, and scopes that share a name as one."""
    bound = set(names)
    flat: list[tuple[Term, int]] = []
    pending = [*written(body)][::-1]
    while pending:
        part, count = pending.pop()
        if not isinstance(part, New) or bound.isdisjoint(part.free):
            flat.append((part, count))
        elif type(part) is Scope and count > 1:
            pending += [*narrowed([(part, count)])][::-1]
        else:
            limits.within(len(bound) + count * len(part.names), limits.PRIVATE_NAMES, "names in one scope")
            keeps_order |= type(part) is Scope
            for _ in range(count):
                fresh, inner = part.opened(Var)
                bound.update(fresh)
                pending += [*written(inner)][::-1]
    shared = frozenset(bound)
    groups = _groups(flat, shared)
    narrow = _enclosed(groups, shared)
    if 1 < len(groups) < len(flat):
        keeps_order = keeps_order or _sendings(flat, shared) != _sendings(chain(*groups), shared)
    if keeps_order and len(groups) > 1 and (used := free_in(flat) & shared):
        narrow = [(Scope(used, parallel(flat), [*narrowed(narrow)]), 1)]
    return parallel(narrow)


def tie(occurrences: Occurrences, names: frozenset[Node]) -> list[tuple[Term, int]]:
    """Put each connected set of parts that share these names under its own `New`."""
    return _enclosed(_groups(occurrences, names), names)


def _groups(occurrences: Occurrences, names: frozenset[Node]) -> list[list[tuple[Term, int]]]:
    return components((occurrence, free_in(occurrence) & names) for occurrence in occurrences)


def _enclosed(groups: list[list[tuple[Term, int]]], names: frozenset[Node]) -> list[tuple[Term, int]]:
    return [
        (New(own, parallel(members)), 1) if (own := free_in(members) & names) else members[0]
        for members in groups
    ]


def _sendings(occurrences: Occurrences, names: frozenset[Node]) -> dict[Term | None, list[int]]:
    """The parts that may send on each outer channel, in order. While one is unknown, they share a list."""
    senders = [
        part
        for part, _ in occurrences
        if not (part.channel in names if type(part) is Send else hasattr(part, "arms"))
    ]
    known = all(type(part) is Send and not free_in((part.channel,)) for part in senders)
    found: dict[Term | None, list[int]] = {}
    for part in senders:
        found.setdefault(part.channel if known and type(part) is Send else None, []).append(id(part))
    return found


def _multiset(occurrences: Occurrences, naming: Naming) -> Hashable:
    if not naming:
        return frozenset(occurrences)
    counts: Counter[Hashable] = Counter()
    for part, count in occurrences:
        counts[form_of(part, naming)] += count
    return frozenset(counts.items())
