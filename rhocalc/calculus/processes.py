"""Messages, parallel composition, restriction and delay. Their constructors keep them in normal form."""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable, Iterable
from typing import Any

from rhocalc import limits
from rhocalc.calculus.labelling import canonical
from rhocalc.calculus.terms import (
    RENAMING,
    Compound,
    Env,
    Naming,
    Node,
    Private,
    Symbol,
    Term,
    Var,
    evaluate,
    form_of,
    free_in,
    hiding,
    inside,
    substitute,
)
from rhocalc.errors import Place

Occurrences = Iterable[tuple[Term, int]]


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
        if type(other) is not Send:
            return False
        return (self.channel, self.values, self.persistent) == (other.channel, other.values, other.persistent)

    def fields(self) -> tuple[Any, ...]:
        return self.channel, self.values, self.persistent

    def substitute(self, env: Env) -> Term:
        values = self.values and tuple([substitute(value, env) for value in self.values])
        return Send(substitute(self.channel, env), values, self.persistent)


class After(Compound):
    __slots__ = ("body", "delay", "place")

    def __init__(self, delay: Term, body: Term, place: Place | None = None) -> None:
        self.delay = delay
        self.body = body
        self.place = place
        self._holds((delay, body))

    def fields(self) -> tuple[Any, ...]:
        return self.delay, self.body

    def substitute(self, env: Env) -> Term:
        return After(substitute(self.delay, env), substitute(self.body, env), self.place)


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
        return parallel([(substitute(part, env), count) for part, count in written(self)])


NIL = Par({})


class New(Compound):
    """Parts that private names tie together. It binds `Var`s until it is reached, and `Private`s after."""

    __slots__ = ("body", "names")

    def __init__(self, names: frozenset[Node], body: Term) -> None:
        self.names = names
        self.body = body
        self._holds((body,))
        self.free -= names

    def fields(self) -> tuple[Any, ...]:
        return (self.body,)

    def form(self, naming: Naming) -> Hashable:
        touching: dict[Node, list[tuple[Term, int]]] = {name: [] for name in self.names}
        for part, count in parts(self.body).items():
            for name in free_in((part,)) & self.names:
                touching[name].append((part, count))

        def around(name: Node, colours: dict[Node, int]) -> Hashable:
            near = free_in(touching[name]) & self.names
            return _multiset(touching[name], inside(naming, ((n, colours[n]) for n in near)))

        def whole(colours: dict[Node, int]) -> Hashable:
            return form_of(self.body, inside(naming, colours.items()))

        return New, canonical(dict.fromkeys(self.names, 0), whole, around)

    def substitute(self, env: Env) -> Term:
        return restrict(self.names, substitute(self.body, hiding(env, self.names)))

    def opened(self, kind: type[Symbol] = Private) -> tuple[list[Node], Term]:
        """Fresh names, and the body over them."""
        fresh: Env = {name: kind(name.text) for name in self.names if isinstance(name, Symbol)}
        renaming: Env = {RENAMING: True} if Private in map(type, self.names) else {}
        return list(fresh.values()), evaluate(self.body, fresh | renaming)


def parallel(occurrences: Occurrences) -> Term:
    """The normal form of a composition: flat, with no `Nil`."""
    flat: list[tuple[Term, int]] = []
    for term, count in occurrences:
        if type(term) is Par:
            flat += written(term) if count == 1 else [(part, n * count) for part, n in written(term) if count]
        elif count:
            flat.append((term, count))
    if len(flat) == 1 and flat[0][1] == 1:
        return flat[0][0]
    counts = dict(flat)
    if len(counts) == len(flat):
        return Par(counts) if counts else NIL
    counts = dict.fromkeys(counts, 0)
    for term, count in flat:
        counts[term] += count
    return Par(counts, flat if len(counts) > 1 else None)


def parts(term: Term) -> dict[Term, int]:
    return term.parts if type(term) is Par else {term: 1}


def written(term: Term) -> Occurrences:
    if type(term) is Par:
        return term._scattered or term.parts.items()
    return ((term, 1),)


def restrict(names: Iterable[Node], body: Term) -> Term:
    """The normal form of `new`: each scope as narrow as it can be, and scopes that share a name as one."""
    bound = set(names)
    flat: list[tuple[Term, int]] = []
    for part, count in written(body):
        if type(part) is New and not bound.isdisjoint(part.free):
            limits.within(len(bound) + count * len(part.names), limits.PRIVATE_NAMES, "names in one scope")
            for _ in range(count):
                fresh, inner = part.opened(Var)
                bound.update(fresh)
                flat += written(inner)
        else:
            flat.append((part, count))
    return parallel(tie(flat, frozenset(bound)))


def tie(occurrences: Occurrences, names: frozenset[Node]) -> list[tuple[Term, int]]:
    """Put each connected set of parts that share these names under its own `New`."""
    leader = {name: name for name in names}

    def find(name: Node) -> Node:
        while leader[name] is not name:
            leader[name] = leader[leader[name]]
            name = leader[name]
        return name

    held = [(part, count, [*(free_in((part,)) & names)]) for part, count in occurrences]
    for _, _, own in held:
        for name in own[1:]:
            leader[find(name)] = find(own[0])
    scopes: dict[Node | int, list[tuple[Term, int]]] = {}
    for position, (part, count, own) in enumerate(held):
        scopes.setdefault(find(own[0]) if own else position, []).append((part, count))
    return [
        members[0] if isinstance(scope, int) else (New(free_in(members) & names, parallel(members)), 1)
        for scope, members in scopes.items()
    ]


def _multiset(occurrences: Occurrences, naming: Naming) -> Hashable:
    if not naming:
        return frozenset(occurrences)
    counts: Counter[Hashable] = Counter()
    for part, count in occurrences:
        counts[form_of(part, naming)] += count
    return frozenset(counts.items())
