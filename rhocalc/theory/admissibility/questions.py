"""One question, "is there a term such that ...", answered with concrete candidates, smallest first."""

from collections.abc import Callable, Iterator, Sequence
from itertools import count
from math import inf
from typing import NamedTuple, cast

from rhocalc.calculus.collections import Collection
from rhocalc.calculus.expressions import Op
from rhocalc.calculus.processes import NIL, Send
from rhocalc.calculus.receipts import Arm, Bind
from rhocalc.calculus.terms import FALSE, Name, Term, Var, subterms
from rhocalc.calculus.values import Tuple, number
from rhocalc.errors import RhoError
from rhocalc.logic.entries import Entries
from rhocalc.logic.spatial import Redex
from rhocalc.theory.admissibility import store as kind
from rhocalc.theory.admissibility.bounds import Bounds
from rhocalc.theory.admissibility.conditions import condition, is_arithmetic
from rhocalc.theory.admissibility.matching import IN_ORDER, match
from rhocalc.theory.admissibility.order import comparisons, is_cyclic
from rhocalc.theory.admissibility.search import Budget, Outcome, same, solve
from rhocalc.theory.admissibility.store import (
    Bindings,
    Exhausted,
    Goal,
    Hole,
    Partial,
    Shape,
    Steps,
    Store,
)
from rhocalc.theory.admissibility.wildcards import with_wildcards
from rhocalc.theory.keys import Key
lazy from rhocalc.theory.admissibility.arithmetic import Arithmetic

_STEPS = 300_000  # for one question
_ARITHMETIC_COST = 300
_UNCONFIRMED = 40  # how many branches may give candidates that the matcher rejects
_FIRST_NUMBERS = (0, 1, 10**6, -9)  # where the numbering of free holes starts, in successive attempts
_MOST_BINDS = 10_000


class Question(NamedTuple):
    """Is there a redex that the keys `inside` all claim and those `outside` do not?"""

    inside: Sequence[Key]
    outside: Sequence[Key] = ()
    differently: bool = False  # the two keys inside bind their indices differently
    leaks: bool = True
    any_term: bool = False  # look among all terms, and not only redexes


class Answer(NamedTuple):
    """With neither a witness nor a doubt, it is a proof that there is none."""

    witness: Redex | Term | None = None
    doubt: str = ""

    @property
    def is_none(self) -> bool:
        return self.witness is None and not self.doubt


def ask(
    question: Question,
    confirm: Callable[[Redex | Term], bool],
    total: Budget,
    give_up: Callable[[], object] = lambda: False,
) -> Answer:
    """`confirm` accepts or rejects each candidate. `give_up` is asked once a branch has none left."""
    budget = Budget(allowance := max(0, min(_STEPS, total.left)))
    doubt = ""
    try:
        for tried, (candidates, store) in enumerate(_branches(question, budget)):
            for candidate in candidates:
                if confirm(candidate):
                    return Answer(candidate)
            doubt = doubt or store.doubt or "no witness could be built"
            if tried >= _UNCONFIRMED or give_up():
                break
    except Exhausted, RecursionError:
        doubt = doubt or "the search ran past its budget"
    except RhoError as error:
        doubt = error.message
    finally:
        total.left -= allowance - budget.left
    return Answer(doubt=doubt)


def _branches(question: Question, budget: Budget) -> Iterator[tuple[Iterator[Redex | Term], Store]]:
    outside = [with_wildcards(key) for key in question.outside]
    inside = question.inside if question.differently else [with_wildcards(key) for key in question.inside]
    question = question._replace(inside=inside, outside=outside)
    bounds = Bounds()
    for keys, holds in ((question.inside, True), (question.outside, False)):
        for key in keys:
            bounds.add_key(key, holds, not question.any_term)
    if question.differently:
        bounds.reserve_bind()
    has_sets = any(map(_mentions_sets, (*inside, *outside)))
    for root in _roots(question, bounds):
        surplus = getattr(root, "surplus", None)

        def viable(store: Store, surplus: Hole | None = surplus) -> bool:
            return _numbers(store, surplus, budget, wanted=False) is not None

        start = Store(bounds.parts, frozenset(bounds.unbounded), has_sets)
        for store in solve(start, _goals(question, root), budget, viable):
            if (numbers := _numbers(store, surplus, budget, wanted=True)) is not None:
                yield _candidates(store, root, numbers, budget), store


def _mentions_sets(key: Key) -> bool:
    return any(
        isinstance(part, Collection | Entries)
        or (type(part) is Op and part.name.startswith((".", "set", "map")))
        for part in subterms((key.formula, key.where))
    )


def _roots(question: Question, bounds: Bounds) -> Iterator[Partial]:
    if question.any_term:
        yield Hole()
        return
    sizes = [key.formula.sizes() for key in question.inside if key.formula]
    least, most = max([0, *(low for low, _ in sizes)]), min([inf, *(high for _, high in sizes)])
    if question.leaks and least <= 1 <= most:
        yield Shape(kind.MESSAGE, (Hole(), Hole(kind.LIST), FALSE))
    largest = max(bounds.binds, least - 1) if most == inf else int(most) - 1
    for binds in range(max(1, least - 1), largest + 1):
        channels = [Hole() for _ in range(binds)]
        messages = [Shape(kind.MESSAGE, (channel, Hole(kind.LIST), Hole(kind.BOOL))) for channel in channels]
        surplus = Hole(kind.INT) if most == inf and binds == largest else None
        yield Shape(kind.BAG, (Shape(kind.RECEIPT, (Hole(), *channels)), *messages), surplus, is_redex=True)


def _goals(question: Question, root: Partial) -> list[Goal]:
    goals, exported = [], []
    for position, key in enumerate(question.inside):
        holes = [Hole(kind.ANY | kind.ROWS) for _ in key.indices if question.differently]
        steps: Steps = (
            (match, key.formula, root),
            *zip([_export] * len(holes), key.indices, holes, strict=False),
        )
        goals.append(Goal(True, steps, {IN_ORDER: position == 0}, condition(key.where)))
        exported.append(holes)
    if question.differently:
        goals.append(Goal(False, tuple([(same, *pair) for pair in zip(*exported, strict=True)]), {}))
    return goals + [
        Goal(False, ((match, k.formula, root),), {}, condition(k.where)) for k in question.outside
    ]


def _export(store: Store, env: Bindings, index: Var, hole: Hole) -> Outcome:
    return [(((same, env[index], hole),), env)]


def _numbers(store: Store, surplus: Hole | None, budget: Budget, wanted: bool) -> dict[Hole, Partial] | None:
    """None if a branch's arithmetic has no solution; otherwise one, if it is `wanted`."""
    compared = comparisons(store)
    if is_cyclic(compared):
        return None
    if not (any(map(is_arithmetic, store.results)) or (compared and wanted)):
        return {}
    budget.spend(_ARITHMETIC_COST)
    arithmetic = Arithmetic(store, surplus)
    if not arithmetic.is_consistent():
        return None
    return arithmetic.values() if wanted else {}


def _candidates(
    store: Store, root: Partial, numbers: dict[Hole, Partial], budget: Budget
) -> Iterator[Redex | Term]:
    fixed = Goal(True, tuple([(same, *pair) for pair in numbers.items()]), {})
    is_redex = type(root) is Shape and root.is_redex
    body = root.fields[0].fields[0] if is_redex else root
    for first in _FIRST_NUMBERS:
        filled = next(solve(store.copy(), [fixed], budget), None)
        while filled and (hole := next(filled.holes(root), None)):
            bodies = [body, *(group[0] for groups in filled.groups.values() for group in groups)]
            filled = _fill(filled, hole, first, hole in map(filled.resolve, bodies), budget)
        if not filled:
            return
        if not is_redex:
            yield filled.finished(root)
            continue
        messages = [cast(Send, filled.finished(message)) for message in root.fields[1:]]
        surplus = min(cast(int, filled.closed(root.surplus) or 0), _MOST_BINDS)
        for repeated in reversed(messages if surplus else messages[:1]):
            taken = messages + [repeated] * surplus
            binds = tuple([Bind(message.channel) for message in taken])
            yield Redex(Arm(binds, filled.finished(body)), False, taken)


def _fill(store: Store, hole: Hole, first: int, is_body: bool, budget: Budget) -> Store | None:
    """The store with the plainest value that fits in the hole."""
    kinds = store.kinds(hole)
    finite = [value for bit, value in kind.ONLY_VALUE.items() if kinds & bit]
    endless = [make for bit, make in _SAMPLES.items() if kinds & bit]
    tries = len(store.apart.get(hole, ())) + 1
    samples = [endless[0](n) for n, _ in zip(count(first), range(tries), strict=False)] if endless else []
    values = [NIL] * is_body + (samples + finite if kinds & kind.INT else finite + samples)
    for value in values:
        for found in solve(store.copy(), [Goal(True, ((same, hole, value),), {})], budget):
            return found
    return None


_SAMPLES: dict[int, Callable[[int], Term | Shape]] = {
    kind.INT: lambda n: n,
    kind.STRING: lambda n: f"s{n or ''}",
    kind.FRACTION: lambda n: number(n + 0.5),
    kind.CONS: lambda n: (n,),
    kind.TUPLE: lambda n: Tuple((n,)),
    kind.COMPLEX: lambda n: complex(n, 1),
    kind.OTHER: lambda n: Name(f"other{abs(n) or ''}"),
    kind.MESSAGE: lambda n: Shape(kind.MESSAGE, (n, (), FALSE)),
    kind.BAG: lambda n: Shape(kind.BAG, (n, n)),
    kind.RECEIPT: lambda n: Shape(kind.RECEIPT, (NIL, n)),
}
