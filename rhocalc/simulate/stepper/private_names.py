"""Gives distinct private names distinct texts, so that a view of several terms cannot confuse them."""

from collections.abc import Callable, Iterable
from typing import cast

from rhocalc.calculus.processes import New
from rhocalc.calculus.terms import RENAMING, Env, Private, Term, evaluate, free_in, subterms


class PrivateNames:
    """The second name that is written `x` becomes `x_2`. Those in `species` are named first, in order."""

    def __init__(self, declared: Iterable[str], species: Callable[[], Iterable[Term]] = tuple) -> None:
        self._taken = dict.fromkeys(declared, 1)  # each text, with the last suffix tried for it
        self._species = species
        self._renamed: Env = {}

    def __call__[T: Term](self, term: T) -> T:
        free = [name for name in free_in([term]) if type(name) is Private]
        if not free:
            return term
        if not self._renamed:
            for scope in self._species():
                if type(scope) is New:
                    self._name(scope, scope.names)
        self._name(term, frozenset(free))
        env: Env = {name: self._renamed[name] for name in free}
        return cast(T, evaluate(term, env | {RENAMING: True}))

    def _name(self, term: Term, names: frozenset[Term]) -> None:
        for name in subterms(term):
            if type(name) is Private and name in names and name not in self._renamed:
                text = name.text
                while text in self._taken:
                    self._taken[name.text] += 1
                    text = f"{name.text}_{self._taken[name.text]}"
                self._taken[text] = 1
                self._renamed[name] = Private(text)
