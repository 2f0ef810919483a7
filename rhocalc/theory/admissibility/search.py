"""A tableau: find the stores in which some goals succeed and others fail.

A step looks at the store and returns an `Outcome`, most often a list of the ways to go on. To prove a goal
is to follow one way to the end, and to refute it is to block them all, so each formula and operator is
written once and negation needs no rule of its own. Forced moves are made before any case is split.
"""

from collections.abc import Callable, Hashable, Iterator
from typing import Any, NamedTuple

from rhocalc.theory.admissibility.store import (
    BAG,
    FINITE,
    RECEIPT,
    ROWS,
    Bindings,
    Exhausted,
    Goal,
    Group,
    Hole,
    Partial,
    Shape,
    Step,
    Steps,
    Store,
    fields,
)

_MOST_GROUPS = 8
_BRANCH_COST = 3


class Undetermined(NamedTuple):
    """A test that could go either way. `settle(store, answer)` makes it go one."""

    settle: Callable[[Store, bool], None]
    is_urgent: bool = False


class Unless(NamedTuple):
    steps: Steps
    env: Bindings


class Postponed(NamedTuple):
    """A step for the end of its goal, when every variable is bound."""

    step: Step


class Cases(NamedTuple):
    """The step must be taken again once one of these, which cover every term, is known to hold."""

    cases: list[Steps]


class SomeGroup(NamedTuple):
    """Some group of this receipt has `size` binds, and passes `steps`."""

    receipt: Shape
    size: int
    steps: Callable[[Group], Steps]


type Ways = list[tuple[Steps, Bindings]]
type Outcome = Ways | bool | Undetermined | Unless | Postponed | Cases | SomeGroup | None
type _Stuck = list[tuple[Goal, Outcome]]
_RANKS: dict[type, int] = {Unless: 1, list: 1, Undetermined: 2, Cases: 3, type(None): 4}


class Budget:
    """Work is counted in steps and not in seconds, so that a verdict is the same on every machine."""

    def __init__(self, steps: int) -> None:
        self.left = steps

    def spend(self, steps: int) -> None:
        self.left -= steps
        if self.left < 0:
            raise Exhausted


def either(store: Store, env: Bindings, *options: Steps) -> Outcome:
    return [(steps, env) for steps in options]


def unless(store: Store, env: Bindings, *steps: Step) -> Outcome:
    return Unless(steps, env)


def let(store: Store, env: Bindings, name: Any, term: Partial) -> Outcome:
    return [((), {**env, name: term})]


def wait(store: Store, env: Bindings) -> Outcome:
    """Go on only when nothing else is left to do."""
    return None


def of_kind(store: Store, env: Bindings, term: Partial, kinds: int) -> Outcome:
    term = store.resolve(term)
    possible = store.kinds(term)
    if not possible & kinds:
        return False
    if possible & ~kinds:
        return Undetermined(lambda store, answer: store.narrow(term, kinds if answer else ~kinds))
    if type(term) is Hole and term not in store.narrowed:
        store.narrow(term, kinds)
    return True


def holds(store: Store, env: Bindings, proposition: Hashable, wanted: bool = True) -> Outcome:
    if proposition in store.assumed:
        return store.assumed[proposition] is wanted
    return Undetermined(lambda store, answer: store.assume(proposition, answer is wanted))


def guess(store: Store, reason: str, proposition: Hashable = None) -> Step:
    """A test that the search cannot decide. It allows both answers, which keeps a proof sound."""
    store.doubt = store.doubt or reason
    return holds, proposition or object()


def same(store: Store, env: Bindings, left: Partial, right: Partial) -> Outcome:
    left, right = store.resolve(left), store.resolve(right)
    if left is right:
        return True
    if type(right) is Hole:
        left, right = right, left
    kind = store.kinds(right)
    if not kind & store.kinds(left):
        return False
    if type(left) is Hole:
        if type(right) is not Hole and kind & FINITE:
            return of_kind(store, env, left, kind)
        if right in store.apart.get(left, ()) or (type(right) is Shape and left in store.holes(right)):
            return False
        return Undetermined(lambda store, answer: (store.fill if answer else store.separate)(left, right))
    if type(left) is not Shape and type(right) is not Shape:
        return bool(left == right)
    if kind == RECEIPT:
        return [((guess(store, "two receipts are compared"),), env)]
    if kind not in (BAG, ROWS):
        return [(tuple([(same, *pair) for pair in zip(fields(left), fields(right), strict=True)]), env)]
    smaller, larger = sorted((left, right), key=lambda one: len(fields(one)))
    sizes_differ = len(fields(smaller)) != len(fields(larger))
    if kind == BAG and (_grows(smaller) or (_grows(larger) and not sizes_differ)):
        return [((guess(store, "two parallel compositions of unbounded size are compared"),), env)]
    return not sizes_differ and _same_multiset(store, env, fields(left), fields(right))


def _grows(term: Partial) -> bool:
    return type(term) is Shape and term.surplus is not None


def _same_multiset(
    store: Store, env: Bindings, left: tuple[Partial, ...], right: tuple[Partial, ...]
) -> Outcome:
    if not left:
        return True
    first = store.resolve(left[0])
    twins = [n for n, other in enumerate(right) if store.resolve(other) is first]
    return [
        (((same, first, right[n]), (_same_multiset, left[1:], right[:n] + right[n + 1 :])), env)
        for n in twins[:1] or range(len(right))
    ]


def solve(
    store: Store, goals: list[Goal], budget: Budget, viable: Callable[[Store], bool] = lambda _: True
) -> Iterator[Store]:
    """Between them, the stores describe every term that meets the goals. `viable` may cut a branch short."""
    stack = [iter([(store, goals)])]
    while stack:
        branch = next(stack[-1], None)
        if branch is None:
            stack.pop()
            continue
        store, goals = branch
        budget.spend(_BRANCH_COST)
        stuck = _propagate(store, goals, budget)
        if stuck is None:
            continue
        if not stuck:
            stuck = _finite_choice(store)
        if not stuck:
            yield store
            continue
        chosen = min(range(len(stuck)), key=lambda n: _rank(stuck[n][1]))
        if stuck[chosen][1] is not None or viable(store):
            stack.append(_branches(store, [goal for goal, _ in stuck], chosen, stuck[chosen][1]))


def _rank(outcome: Outcome) -> int:
    """Cases are split on a key's connectives first, where a contradiction is soonest found."""
    return 0 if type(outcome) is Undetermined and outcome.is_urgent else _RANKS[type(outcome)]


def _finite_choice(store: Store) -> _Stuck:
    """A hole with infinitely many values can differ from any others. One with few is split into cases."""
    for hole in store.apart:
        if not (kinds := store.kinds(hole)) & ~FINITE:
            first = kinds & -kinds
            cases = Cases([((of_kind, hole, first),), ((of_kind, hole, ~first),)])
            return [(Goal(True, (), {}), cases)]
    return []


def _branches(
    store: Store, goals: list[Goal], at: int, outcome: Outcome
) -> Iterator[tuple[Store, list[Goal]]]:
    goal = goals[at]
    rest = Goal(goal.proves, goal.steps[1:], goal.env, goal.last)

    def branch(*replacement: Goal) -> tuple[Store, list[Goal]]:
        return store.copy(), [*goals[:at], *replacement, *goals[at + 1 :]]

    if isinstance(outcome, list):
        for steps, env in outcome:
            yield branch(Goal(True, steps + rest.steps, env, goal.last))
    elif isinstance(outcome, Undetermined):
        for answer, (twin, remaining) in ((False, branch()), (True, branch(rest))):
            outcome.settle(twin, answer)
            yield twin, remaining
    elif isinstance(outcome, Unless):
        yield branch(Goal(True, outcome.steps, outcome.env))
        yield branch(rest)
    elif isinstance(outcome, Cases):
        for steps in outcome.cases:
            yield branch(Goal(True, steps, {}), goal)
    else:
        yield branch(rest)


def _propagate(store: Store, goals: list[Goal], budget: Budget) -> _Stuck | None:
    """Make every forced move. Gives the goals that need a case split, or None on a contradiction."""
    while True:
        goals += store.woken
        goals += [Goal(False, ((same, *pair),), {}) for pair in store.reopened]
        store.woken, store.reopened = [], []
        stuck: _Stuck = []
        seen = None  # the version of the store when a goal first got stuck
        pending = goals[::-1]
        while pending:
            if not _advance(store, pending.pop(), pending, stuck, budget):
                return None
            if stuck and seen is None:
                seen = store.version
        if not (store.woken or store.reopened) and seen in (None, store.version):
            return stuck
        goals = [goal for goal, _ in stuck]


def _advance(store: Store, goal: Goal, pending: list[Goal], stuck: _Stuck, budget: Budget) -> bool:
    """Run one goal until it is met or stuck. False if it cannot be met."""
    proves, steps, env, last = goal
    while steps or last:
        if not steps:
            steps, last = last, ()
        budget.spend(1)
        step, rest = steps[0], steps[1:]
        outcome = step[0](store, env, *step[1:])
        forced = proves or not (rest or last)
        if outcome is True:
            steps = rest
        elif outcome is False or outcome == []:
            return not proves
        elif type(outcome) is list and len(outcome) == 1:
            steps, env = outcome[0][0] + rest, outcome[0][1]
        elif type(outcome) is list and not proves:
            pending += [Goal(False, first + rest, known, last) for first, known in reversed(outcome)]
            return True
        elif type(outcome) is Undetermined and forced:
            outcome.settle(store, proves)
            if not proves:
                return True
            steps = rest
        elif type(outcome) is Unless and forced:
            store.woken.append(Goal(not proves, outcome.steps, outcome.env))
            if not proves:
                return True
            steps = rest
        elif type(outcome) is Postponed:
            steps = (*rest, outcome.step)
        elif type(outcome) is SomeGroup:
            _some_group(store, Goal(proves, rest, env, last), outcome)
            return True
        else:
            stuck.append((Goal(proves, steps, env, last), outcome))
            return True
    return proves


def _some_group(store: Store, rest: Goal, wanted: SomeGroup) -> None:
    """A receipt may have any number of groups, so a proof can always give it a new one."""

    def goal(group: Group) -> Goal:
        steps = wanted.steps(group) if len(group) == wanted.size + 1 else ((either,),)
        return rest._replace(steps=steps + rest.steps)

    if not rest.proves:
        store.watch(wanted.receipt, goal)
    elif len(store.groups.get(wanted.receipt, ())) < _MOST_GROUPS:
        group = tuple([Hole() for _ in range(wanted.size + 1)])
        store.add_group(wanted.receipt, group)
        store.woken.append(goal(group))
    else:
        store.doubt = f"a receipt would need more than {_MOST_GROUPS} groups"
