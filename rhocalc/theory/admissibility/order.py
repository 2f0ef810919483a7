"""Contradictions among comparisons alone, such as `j < i and i < j`. Finding them here spares loading z3."""

from itertools import pairwise

from rhocalc.calculus.values import REALS
from rhocalc.theory.admissibility.store import Application, Partial, Store

Comparison = tuple[Partial, Partial, bool]  # the lower, the higher, and whether they must differ


def comparisons(store: Store) -> list[Comparison]:
    found = []
    for proposition, is_less in store.assumed.items():
        if type(proposition) is Application and proposition.name == "<":
            left, right = map(store.resolve, proposition.operands)
            found.append((left, right, True) if is_less else (right, left, False))
    return found


def is_cyclic(assumed: list[Comparison]) -> bool:
    """Whether they put something strictly below itself."""
    terms = {term for low, high, _ in assumed for term in (low, high)}
    numbers = sorted(term for term in terms if type(term) in REALS)
    strings = sorted(term for term in terms if type(term) is str)
    edges = assumed + [(low, high, True) for low, high in (*pairwise(numbers), *pairwise(strings))]
    above: dict[Partial, set[Partial]] = {term: {term} for term in terms}
    for low, high, _ in edges:
        for reached in above.values():
            if low in reached:
                reached |= above[high]
    return any(is_strict and low in above[high] for low, high, is_strict in edges)
