"""Finding the few formulae that might match a channel, among many, by their ground parts."""

from collections.abc import Iterable, Iterator

from rhocalc.calculus.terms import Term, is_closed
from rhocalc.logic.formulae import ANYTHING, And, Equal, Formula, Items, Or
from rhocalc.logic.spatial import Comm, In, Out, Separation

Path = tuple[int, ...]


class ChannelIndex[T]:
    def __init__(self, entries: Iterable[tuple[Formula, T]] = ()) -> None:
        self._shapes: dict[tuple[Path, ...], dict[tuple[Term | None, ...], list[T]]] = {}
        for namespace, item in entries:
            self.add(namespace, item)

    def __bool__(self) -> bool:
        return bool(self._shapes)

    def add(self, namespace: Formula, item: T) -> None:
        ground = dict(ground_parts(namespace))
        self._shapes.setdefault(tuple(ground), {}).setdefault(tuple(ground.values()), []).append(item)

    def near(self, channel: Term | None) -> list[T]:
        """Every item whose namespace holds the channel, and perhaps others."""
        found: list[T] = []
        for paths, items in self._shapes.items():
            if len(paths) == 1 and len(paths[0]) == 1:  # as in `@[*net, j, i]`
                if type(channel) is tuple:
                    found += items.get(channel[paths[0][0] : paths[0][0] + 1], ())
                continue
            values = []
            for path in paths:
                value = channel
                for position in path:
                    value = value[position] if type(value) is tuple and position < len(value) else None
                values.append(value)
            found += items.get(tuple(values), ())
        return found


def ground_parts(formula: Formula, path: Path = ()) -> Iterator[tuple[Path, Term]]:
    if type(formula) is Equal and is_closed(formula.value):
        yield path, formula.value
    elif type(formula) is Items and not formula.is_tuple:
        for position, item in enumerate(formula.items):
            yield from ground_parts(item, (*path, position))
    elif type(formula) is And:
        for operand in formula.operands:
            yield from ground_parts(operand, path)


def anchors(formula: Formula) -> list[Formula]:
    """Namespaces such that every redex that satisfies the formula has a channel in one of them."""
    if type(formula) is Out:
        options = [[formula.channel]]
    elif type(formula) is Comm:
        options = [[channel] for channel in (*formula.channels, formula.rest) if channel]
    elif type(formula) is In:
        options = [[channel] for channel in formula.channels]
    elif type(formula) is And or type(formula) is Separation:
        options = [anchors(operand) for operand in formula.operands]
    elif type(formula) is Or:
        return [anchor for operand in formula.operands for anchor in anchors(operand)]
    else:
        return [ANYTHING]
    return max(options, key=lambda option: min(len([*ground_parts(one)]) for one in option))
