"""`holds(F)`: whether a whole configuration satisfies a formula.

A formula sees under `new`, so `out(_)` holds of `new x in { x!() }`. A `new` in the formula is a value, and
stands for the parts that its names tie together.
"""

from collections.abc import Callable, Iterator

from rhocalc import limits
from rhocalc.calculus.labelling import components
from rhocalc.calculus.processes import New, parallel, parts
from rhocalc.calculus.terms import RENAMING, Env, Name, Node, Private, Term, evaluate, free_in, subterms
from rhocalc.logic.formulae import ANYTHING, And, Equal, Formula, Not, Or
from rhocalc.logic.spatial import Separation, separation

type Counts = dict[Term, int]


def satisfies(counts: Counts, formula: Formula) -> bool:
    """`counts` has the number of copies of each part of the configuration."""
    return next(solutions(counts, formula), None) is not None


def solutions(counts: Counts, formula: Formula) -> Iterator[Env]:
    """The bindings of the formula's variables under which the configuration satisfies it."""
    # No formula can tell more copies of a `new` apart than it has parts of its own.
    most = 1 + sum(part.sizes()[0] + 1 if type(part) is Equal else 1 for part in formula.walk())
    found: list[tuple[Term, int]] = []
    for part, count in counts.items():
        if type(part) is New:
            found += [(part.opened()[1], 1) for _ in range(min(count, most))]
        else:
            found.append((part, count))
    term = parallel(found)
    if any(map(_has_new, formula.walk())):
        mentioned = frozenset(subterms(formula))
        formula = _over_open_names(formula, lambda scope: _instances(scope, parts(term), mentioned), True)
    return formula.solutions(term, {})


def _has_new(formula: Formula) -> bool:
    return type(formula) is Equal and New in map(type, parts(formula.value))


def _over_open_names(formula: Formula, instances: Callable[[New], Iterator[Term]], sees_all: bool) -> Formula:
    """The formula, with each `new` replaced by a choice among the groups of parts congruent to it.

    Those groups are interchangeable, so a formula that `sees_all` of the term may take the first ones.
    """
    if type(formula) is Not:
        return Not(_over_open_names(formula.inner, instances, sees_all))
    if type(formula) is And or type(formula) is Or:
        return type(formula)(tuple([_over_open_names(one, instances, sees_all) for one in formula.operands]))
    if type(formula) is not Separation and not _has_new(formula):
        return formula
    operands = formula.operands if type(formula) is Separation else (formula,)
    values = parallel([(one.value, 1) for one in operands if type(one) is Equal])
    pieces = [_over_open_names(one, instances, False) for one in operands if type(one) is not Equal]
    for part, count in parts(values).items():
        if type(part) is not New:
            pieces.append(Equal(parallel([(part, count)])))
            continue
        groups: tuple[Formula, ...] = tuple(map(Equal, instances(part)))
        if len(groups) < count:
            return Not(ANYTHING)
        pieces += groups[:count] if sees_all else [Or(groups)] * count
    return separation(pieces)


def _instances(scope: New, counts: Counts, mentioned: frozenset[Node]) -> Iterator[Term]:
    """The groups of parts that are this `new`, opened. A name that the formula mentions is not private."""

    def private_names(part: Term) -> set[Node]:
        names = (n for n in subterms(part) if type(n) is Name and n.restricted and n not in mentioned)
        return {*names, *(name for name in free_in((part,)) if type(name) is Private)}

    held = {part: private_names(part) for part in counts}
    names, body = scope.opened()
    for members in components(held.items()):
        group = {part: counts[part] for part in members}
        own = set().union(*(held[part] for part in members))
        if len(own) == len(names) and len(group) == len(parts(body)) and _renames_to(body, names, own, group):
            yield parallel(group.items())


def _renames_to(body: Term, names: list[Node], targets: set[Node], group: Counts) -> bool:
    """Whether some one-to-one renaming of `names` to `targets` turns the body into the group."""
    tried = 0

    def extend(renaming: Env) -> bool:
        nonlocal tried
        tried += 1
        limits.within(tried, limits.SPLITS, "ways to compare a `new` in a formula with the term")
        for part, count in parts(body).items():
            if (
                free_in((part,)) <= renaming.keys()
                and group.get(evaluate(part, {RENAMING: True, **renaming})) != count
            ):
                return False
        if len(renaming) == len(names):
            return True
        name = order[len(renaming)]
        return any(extend({**renaming, name: target}) for target in targets.difference(renaming.values()))

    # Names in the order of their parts, so that a wrong choice shows at once.
    order = list(dict.fromkeys(name for part in parts(body) for name in free_in((part,))))
    return extend({})
