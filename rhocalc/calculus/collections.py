"""Maps and sets as terms, and the operators on strings, lists, tuples, sets and maps."""

import operator
import re
from collections.abc import Callable, Hashable, Iterable
from itertools import batched, chain
from math import inf
from typing import Any, Self

from rhocalc import limits
from rhocalc.calculus.processes import NIL
from rhocalc.calculus.terms import (
    FALSE,
    TRUE,
    Compound,
    Env,
    Naming,
    Term,
    form_of,
    free_in,
    substitute,
    truth,
)
from rhocalc.calculus.values import (
    NUMBERS,
    Subset,
    Tuple,
    Undefined,
    items,
    plain_text,
    real,
    whole,
    wrong,
)
from rhocalc.errors import RhoError
from rhocalc.expressions.row import ANY, TRUTH, WHOLE, Form, Kind, Operator


class Collection[V = Any](Compound):
    """What maps and sets share. A set is stored as a map whose values are all None.

    The hash is a sum over the entries. So an update copies one dict, and looks only at what it changes.
    """

    __slots__ = ("entries",)

    def __init__(self, entries: dict[Term, V]) -> None:
        self.entries = entries
        self._holds(self.fields())
        self._hash = sum(map(hash, entries.items()))

    def __hash__(self) -> int:
        return hash(self._hash)

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and self._hash == other._hash and self.entries == other.entries

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.entries,)  # another process hashes strings differently

    def form(self, naming: Naming) -> Hashable:
        return isinstance(self, Map), frozenset([form_of(entry, naming) for entry in self.entries.items()])

    def updated(self, added: Iterable[tuple[Term, V]] = (), removed: Iterable[Term] = ()) -> Self:
        """A copy without the keys `removed`, and with the entries `added`."""
        entries, new = self.entries.copy(), dict(added)
        old = [(key, entries.pop(key)) for key in chain(removed, new) if key in entries]
        entries |= new
        limits.within(len(entries), limits.LIST_LENGTH, "entries in a map or a set")
        twin = object.__new__(type(self))
        twin.entries = entries
        twin._hash = self._hash - sum(map(hash, old)) + sum(map(hash, new.items()))
        gained = free_in(new.items())
        twin.free = self.free | gained if free_in(old) <= gained else free_in(twin.fields())
        return twin


class Map(Collection[Term]):
    __slots__ = ()

    def fields(self) -> tuple[Any, ...]:
        return tuple(chain.from_iterable(self.entries.items()))

    def substitute(self, env: Env) -> Term:
        return Map({substitute(key, env): substitute(value, env) for key, value in self.entries.items()})


class Set(Collection[None]):
    __slots__ = ()

    def __init__(self, members: Iterable[Term]) -> None:
        super().__init__(dict.fromkeys(members))

    @property
    def members(self) -> dict[Term, None]:
        return self.entries

    def fields(self) -> tuple[Any, ...]:
        return tuple(self.entries)

    def substitute(self, env: Env) -> Term:
        return Set([substitute(member, env) for member in self.entries])


def ordered(values: Iterable[Term]) -> list[Term]:
    """Truths, numbers, strings, names, lists, tuples, sets and then maps, each kind in ascending order."""
    return sorted(values, key=_rank)


def _rank(value: Term) -> tuple[Any, ...]:
    if value is TRUE or value is FALSE:
        return 0, value is TRUE
    if type(value) in NUMBERS:
        size: Any = value
        return 1, size.real, size.imag
    if type(value) is str:
        return 2, value
    if type(value) in _CONTAINERS:
        return 4 + _CONTAINERS.index(type(value)), *map(_rank, _to_list(value))
    return 3, repr(value)


_CONTAINERS = (tuple, Tuple, Set, Map)


def _to_list(value: Term) -> tuple[Term, ...]:
    if type(value) is Map:
        return tuple([Tuple((key, value.entries[key])) for key in ordered(value.entries)])
    return tuple(ordered(value.entries)) if type(value) is Set else items(value, "toList")


def _to_map(value: Term) -> Term:
    if type(value) is Map:
        return value
    entries = {}
    for pair in _to_list(value):
        if type(pair) not in (Tuple, tuple) or len(items(pair, "toMap")) != 2:
            raise wrong("each item that toMap is given", "a pair", pair)
        key, entry = items(pair, "toMap")
        entries[key] = entry
    return Map(entries)


def _join[T: (str, tuple[Term, ...], Collection)](left: T, right: T) -> Term:
    if type(right) is not type(left):
        raise wrong("the right side of ++", _NOUNS[type(left)], right)
    if isinstance(left, Collection):
        return _union(left, right)
    limits.within(len(left) + len(right), limits.LIST_LENGTH, "items in a list or a string")
    return left + right


def _union(left: Collection, right: Collection) -> Term:
    if type(right) is not type(left):
        raise wrong("the argument of .union", _NOUNS[type(left)], right)
    if len(left.entries) < len(right.entries):  # look at the entries of the smaller one only
        return right.updated([entry for entry in left.entries.items() if entry[0] not in right.entries])
    return left.updated(right.entries.items())


def _difference(left: Collection, right: Collection) -> Term:
    return left.updated(removed=left.entries.keys() & right.entries.keys())


def _add(members: Set, member: Term) -> Term:
    return members.updated([(member, None)])


def _delete(collection: Collection, key: Term) -> Term:
    return collection.updated(removed=[key])


def _index(sequence: Term, position: Term) -> Term:
    members = sequence if type(sequence) is str else items(sequence, "an index")
    position = whole(position, "an index")
    if not 0 <= position < len(members):
        raise Undefined("model", f"index {position} is out of range for a list of {len(members)}")
    return members[position]


def _length(value: Term) -> Term:
    return value.size if type(value) is Subset else len(value if type(value) is str else items(value, "len"))


def _range(*bounds: Term) -> Term:
    given = [whole(bound, "a bound of range") for bound in bounds]
    start, stop, step = (0, *given, 1) if len(given) == 1 else (*given, 1)[:3]
    span = range(start, stop, step)
    limits.within(-((start - stop) // step), limits.LIST_LENGTH, "items in a range")
    return tuple(span)


def _interpolate(template: str, values: Map) -> str:
    size = len(template)

    def replacement(found: re.Match[str]) -> str:
        nonlocal size
        text = plain_text(values.entries[found[1]]) if found[1] in values.entries else found[0]
        size += len(text) - len(found[0])
        limits.within(size, limits.LIST_LENGTH, "items in a list or a string")
        return text

    return re.sub(r"\$\{([^{}]*)\}", replacement, template)


def _fail(message: Term) -> Term:
    raise RhoError("model", plain_text(message))


def _comparing_strings(relation: Form) -> Form:
    return lambda left, right: truth(relation(left, right) if type(right) is str else real(left))


_NOUNS = {str: "a string", tuple: "a list", Tuple: "a tuple", Set: "a set", Map: "a map"}


def _kind(*types: type) -> Kind:
    *others, last = (_NOUNS[one] for one in types)
    return Kind(f"{', '.join(others)} or {last}" if others else last, frozenset(types))


def _method(name: str, takes: tuple[Kind, ...], gives: Kind, exact: Form) -> Operator:
    return Operator(f".{name}", takes, gives, exact, notation="method")


STRING, LIST, SET, MAP = _kind(str), _kind(tuple), _kind(Set), _kind(Map)
_SEQUENCE, _KEYED, _CONTAINER = _kind(tuple, str), _kind(Map, Set), _kind(*_CONTAINERS)

COLLECTION_OPERATORS = (
    Operator("list", (ANY,), LIST, lambda *xs: xs, notation="special", least=0, most=inf, rational=True),
    Operator("set", (ANY,), SET, lambda *values: Set(values), notation="special", least=0, most=inf),
    Operator(
        "map",
        (ANY,),
        MAP,
        lambda *values: Map(dict(batched(values, 2, strict=True))),
        notation="special",
        least=0,
        most=inf,
    ),
    Operator("index", (ANY, ANY), ANY, _index, notation="special", rational=True),
    Operator("len", (ANY,), WHOLE, _length),
    Operator("range", (ANY,), LIST, _range, most=3),
    Operator("fail", (ANY,), ANY, _fail),
    Operator("++", (_kind(tuple, str, Set, Map), ANY), ANY, _join, notation="infix", rational=True),
    Operator("--", (_KEYED, _KEYED), _KEYED, _difference, notation="infix"),
    Operator("%%", (STRING, MAP), STRING, _interpolate, notation="infix"),
    Operator(".nth", (_kind(tuple, Tuple), WHOLE), ANY, _index, notation="method", rational=True),
    _method("length", (_SEQUENCE._replace(types=_SEQUENCE.types | {Subset}),), WHOLE, _length),
    _method("slice", (_SEQUENCE, WHOLE, WHOLE), _SEQUENCE, lambda xs, a, b: xs[max(a, 0) : max(b, 0)]),
    _method("take", (_SEQUENCE, WHOLE), _SEQUENCE, lambda xs, n: xs[: max(n, 0)]),
    _method("size", (_KEYED,), WHOLE, lambda collection: len(collection.entries)),
    _method("contains", (_KEYED, ANY), TRUTH, lambda collection, key: key in collection.entries),
    _method("delete", (_KEYED, ANY), _KEYED, _delete),
    _method("union", (_KEYED, _KEYED), _KEYED, _union),
    _method("diff", (_KEYED, _KEYED), _KEYED, _difference),
    _method("get", (MAP, ANY), ANY, lambda values, key: values.entries.get(key, NIL)),
    _method("getOrElse", (MAP, ANY, ANY), ANY, lambda values, key, other: values.entries.get(key, other)),
    _method("set", (MAP, ANY, ANY), MAP, lambda values, key, value: values.updated([(key, value)])),
    _method("keys", (MAP,), SET, lambda values: Set(values.entries)),
    _method("add", (SET, ANY), SET, _add),
    _method("toList", (_CONTAINER,), LIST, _to_list),
    _method("toSet", (_CONTAINER,), SET, lambda value: value if type(value) is Set else Set(_to_list(value))),
    _method("toMap", (_CONTAINER,), MAP, _to_map),
)

# What an operator on numbers means when its left side has another type.
OVERLOADS: dict[tuple[str, type], Callable[..., Term]] = {
    ("+", Set): _add,
    ("-", Set): _delete,
    ("-", Map): _delete,
    ("<", str): _comparing_strings(operator.lt),
    ("<=", str): _comparing_strings(operator.le),
    (">", str): _comparing_strings(operator.gt),
    (">=", str): _comparing_strings(operator.ge),
}
