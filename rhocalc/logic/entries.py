"""Formulae over maps and sets: `{"k": F ...rest}` and `Set(F ...rest)`."""

from collections import Counter
from collections.abc import Hashable, Iterable, Iterator
from itertools import islice
from typing import Any, cast

from rhocalc import limits
from rhocalc.calculus.collections import Map, Set, ordered
from rhocalc.calculus.printing import Printer
from rhocalc.calculus.terms import Env, Naming, Term, form_of, is_closed
from rhocalc.logic.formulae import ANYTHING, Equal, Formula, Single, match_all


class Entries(Single):
    """A map with an entry for each of `keys` and `values`, or, when `values` is None, a set.

    `rest` is for the other entries, as a map or a set. Without it there must be no others.
    A key that is not a value may fit several entries. A pattern then takes the first in `toList`'s order,
    so that `Set(x ...rest)` walks through a set. A formula in a declaration considers them all.
    """

    __slots__ = ("keys", "rest", "takes_first", "values")

    def __init__(
        self,
        keys: tuple[Formula, ...],
        values: tuple[Formula, ...] | None,
        rest: Formula | None,
        takes_first: bool,
    ) -> None:
        self.keys = keys
        self.values = values
        self.rest = rest
        self.takes_first = takes_first
        self._holds((keys, values, rest))

    def fields(self) -> tuple[Any, ...]:
        return self.keys, self.values, self.rest, self.takes_first

    def _pairs(self) -> tuple[list[tuple[Equal, Formula]], list[tuple[Formula, Formula]]]:
        """The entries whose keys are values, and then the others."""
        pairs = list(zip(self.keys, self.values or [ANYTHING] * len(self.keys), strict=True))
        known = [(key, value) for key, value in pairs if type(key) is Equal]
        return known, [pair for pair in pairs if type(pair[0]) is not Equal]

    def form(self, naming: Naming) -> Hashable:
        known, others = self._pairs()
        unordered = frozenset(Counter([form_of(pair, naming) for pair in known]).items())
        return Entries, self.values is None, unordered, form_of((*others, self.rest), naming)

    def has_unordered_variables(self) -> bool:
        return self.binds()

    def substitute(self, env: Env) -> Formula:
        return cast(Entries, super().substitute(env)).folded()

    def folded(self) -> Formula:
        """The literal that this is, if it is one."""
        literals = [part.value for part in self.children() if type(part) is Equal and is_closed(part.value)]
        size = len(self.keys)
        if self.rest or len(literals) < len(self.children()) or len(set(literals[:size])) < size:
            return self
        if self.values is None:
            return Equal(Set(literals))
        return Equal(Map(dict(zip(literals[:size], literals[size:], strict=True))))

    def matches(self, term: Term, env: Env) -> Iterable[Env]:
        if type(term) is not (Set if self.values is None else Map):
            return ()
        entries: dict[Term, Any] = term.entries  # a set's values are None, and only `_` meets them
        spare = len(entries) - len(self.keys)
        if spare < 0 or (spare and self.rest is None):
            return ()
        known, others = self._pairs()
        taken = [key.value for key, _ in known]
        if len(set(taken)) < len(taken) or not all(key in entries for key in taken):
            return ()
        candidates = ordered(entries.keys() - taken) if others else []
        rest, tried = self.rest or ANYTHING, 0

        def assign(left: list[tuple[Formula, Formula]], used: list[Term], env: Env) -> Iterator[Env]:
            nonlocal tried
            if not left:
                yield from [env] if rest is ANYTHING else rest.matches(term.updated(removed=used), env)
                return
            for key in (key for key in candidates if key not in used):
                tried += 1
                limits.within(tried, limits.SPLITS + 10 * len(candidates), "ways to match a map or a set")
                for found in match_all(left[0], (key, entries[key]), env):
                    yield from assign(left[1:], [*used, key], found)

        starts = match_all([value for _, value in known], [entries[key] for key in taken], env)
        if self.takes_first:
            return [found for start in starts for found in islice(assign(others, taken, start), 1)]
        return (found for start in starts for found in assign(others, taken, start))

    def text(self, printer: Printer) -> str:
        entries = [key.text(printer) for key in self.keys]
        rest = f" ...{self.rest.text(printer)}" if self.rest else ""
        if self.values is None:
            return f"Set({(', '.join(entries) + rest).lstrip()})"
        pairs = (f"{key}: {value.text(printer)}" for key, value in zip(entries, self.values, strict=True))
        return f"{{{(', '.join(pairs) + rest).lstrip()}}}"
