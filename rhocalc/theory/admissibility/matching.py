"""Formulae as steps of the search. Each mirrors the `matches` of its class, on a term with holes."""

from collections.abc import Iterable
from itertools import combinations, islice

from rhocalc.calculus.printing import brief
from rhocalc.calculus.terms import Var, truth
from rhocalc.logic.entries import Entries
from rhocalc.logic.formulae import ANYTHING, And, Capture, Equal, Formula, Items, Not, OfType, Or
from rhocalc.logic.spatial import Comm, In, Out, Separation
from rhocalc.theory.admissibility import store as kind
from rhocalc.theory.admissibility.search import (
    Cases,
    Outcome,
    Postponed,
    SomeGroup,
    Undetermined,
    Unless,
    Ways,
    guess,
    holds,
    let,
    of_kind,
    same,
)
from rhocalc.theory.admissibility.store import (
    Bindings,
    Goal,
    Group,
    Hole,
    Partial,
    Shape,
    Steps,
    Store,
    bag,
    fields,
)

# In the env of one goal. Binds have no order, so that goal's first `comm` may take them as they come.
IN_ORDER = object()
_PROVING = object()  # in the env of a goal that is to prove one formula without variables
_MOST_PARTS_TO_SPLIT = 16

_TYPES = {"Int": kind.INT, "Number": kind.NUMBER, "String": kind.STRING, "Bool": kind.BOOL, "List": kind.LIST}
Terms = tuple[Partial, ...]


def match(store: Store, env: Bindings, formula: Formula, term: Partial) -> Outcome:
    if type(formula) is Equal:
        return same(store, env, term, formula.value)
    if type(formula) is Capture:
        if formula.variable not in env:
            return let(store, env, formula.variable, term)
        if store.kinds(env[formula.variable]) == kind.ROWS:
            return _left_open(store, env, formula, term)
        return same(store, env, term, env[formula.variable])
    if type(formula) is OfType:
        return of_kind(store, env, term, _TYPES[formula.name])
    if type(formula) is Or:
        return [(((match, operand, term),), env) for operand in formula.operands]
    if type(formula) is Not:
        step = (_negation, formula.inner, term)
        return Postponed(step) if _unbound(formula, env) else _negation(store, env, formula.inner, term)
    if type(formula) is Comm or type(formula) is Separation:
        if formula.free:
            return _spatial(store, env, formula, term)
        in_order = type(formula) is Comm and env.get(IN_ORDER, False)
        return [(((_remembered, formula, term, in_order),), {**env, IN_ORDER: False} if in_order else env)]
    steps: Steps = ()
    if type(formula) is And:
        steps = tuple([(match, operand, term) for operand in formula.operands])
    elif type(formula) is Items and formula.is_tuple:
        steps = (of_kind, term, kind.TUPLE), (_inside, term, (Items(formula.items),))
    elif type(formula) is Items:
        return _items(store, env, formula.items, formula.rest, term)
    elif type(formula) is Out:
        values = ANYTHING if formula.values is None else Items(formula.values)
        persistent = ANYTHING if formula.persistent is None else Equal(truth(formula.persistent))
        steps = (of_kind, term, kind.MESSAGE), (_inside, term, (formula.channel, values, persistent))
    elif type(formula) is Entries:
        steps = (of_kind, term, kind.OTHER), (_entries, formula, term)
    elif type(formula) is In:
        steps = (of_kind, term, kind.RECEIPT), (_receipt, formula, term)
    return [(steps, env)]


def _unbound(formula: Formula, env: Bindings) -> list[Var]:
    return [name for name in formula.free if type(name) is Var and name not in env]


def _negation(store: Store, env: Bindings, formula: Formula, term: Partial) -> Outcome:
    if not formula.free and (known := store.assumed.get((formula, store.resolve(term)))) is not None:
        return not known
    return Unless(((match, formula, term),), {**env, IN_ORDER: False, _PROVING: False})


def _remembered(
    store: Store, env: Bindings, formula: Comm | Separation, term: Partial, in_order: bool
) -> Outcome:
    """These are costly, so the answer is kept for when one comes up again on the same term, or negated."""
    proposition = formula, store.resolve(term)

    def settle(store: Store, answer: bool) -> None:
        store.assume(proposition, answer)
        store.woken.append(Goal(answer, ((_spatial, formula, term),), {IN_ORDER: in_order, _PROVING: answer}))

    least, most = formula.sizes()
    if getattr(term, "is_redex", False) and not (term.surplus or least <= len(term.fields) <= most):
        return False
    return store.assumed.get(proposition, Undetermined(settle, is_urgent=True))


def _left_open(store: Store, env: Bindings, formula: Formula, term: Partial) -> Outcome:
    """Leave it open whether the formula holds."""
    test = guess(store, f"{brief(formula)} is outside the decided fragment")
    return [((test,), env | {variable: Hole() for variable in _unbound(formula, env)})]


def _entries(store: Store, env: Bindings, formula: Entries, term: Partial) -> Outcome:
    """The search does not look inside maps and sets. It knows only that a test gives one answer."""
    if formula.free:
        return _left_open(store, env, formula, term)
    if (known := store.closed(term)) is not None:
        return formula.holds(known)
    reason = f"{brief(formula)} is outside the decided fragment"
    return [((guess(store, reason, (formula, store.resolve(term))),), env)]


def _each(formulae: Iterable[Formula], terms: Terms) -> Steps:
    return tuple([(match, *pair) for pair in zip(formulae, terms, strict=True) if pair[0] is not ANYTHING])


def _inside(store: Store, env: Bindings, term: Partial, formulae: tuple[Formula, ...]) -> Outcome:
    return [(_each(formulae, fields(store.resolve(term))), env)]


def _items(
    store: Store, env: Bindings, items: tuple[Formula, ...], rest: Formula | None, term: Partial
) -> Outcome:
    term = store.resolve(term)
    if not items:
        end = ((of_kind, term, kind.LIST), (match, rest, term)) if rest else ((of_kind, term, kind.EMPTY),)
        return [(end, env)]
    if type(term) is Hole:
        return [(((of_kind, term, kind.CONS), (_items, items, rest, term)), env)]
    if store.kinds(term) != kind.CONS:
        return False
    head, tail = fields(term)
    return [(((match, items[0], head), (_items, items[1:], rest, tail)), env)]


def _receipt(store: Store, env: Bindings, formula: In, term: Partial) -> Outcome:
    def steps(group: Group) -> Steps:
        return (_assign, formula.channels, group[1:], None), (match, formula.body, group[0])

    term, size = store.resolve(term), len(formula.channels)
    if type(term) is not Shape:
        arms = [one for arm in term.arms for one in arm.expanded()]
        groups = [(arm.body, *(bind.channel for bind in arm.binds)) for arm in arms]
    elif term.fields:
        groups = [term.fields]
    else:
        return SomeGroup(term, size, steps)
    return [(steps(group), env) for group in groups if len(group) == size + 1]


def _assign(
    store: Store,
    env: Bindings,
    formulae: tuple[Formula, ...],
    channels: Terms,
    comm: Comm | None,
    surplus: Hole | None = None,
    in_order: bool = False,
) -> Outcome:
    """Give each formula a channel of its own. Those left over go to the `N...` of the comm."""
    if formulae:
        others = [channels[:n] + channels[n + 1 :] for n in range(1 if in_order else len(channels))]
        return [
            (((match, formulae[0], channel), (_assign, formulae[1:], left, comm, surplus, in_order)), env)
            for channel, left in zip(channels, others, strict=False)
        ]
    if comm is None or comm.rest is None:
        return True
    return [(((match, comm.rest, channels[0]), (_collect, comm, channels[1:], (), surplus)), env)]


def _collect(
    store: Store, env: Bindings, comm: Comm, channels: Terms, rows: Terms, surplus: Hole | None
) -> Outcome:
    """Put away what one bind gave to the `j...` variables, and go on to the next bind."""
    if comm.collected:
        row = tuple([env.get(variable, Hole()) for variable in comm.collected])
        rows = (*rows, row[0] if len(row) == 1 else kind.listed(row))
        env = {name: value for name, value in env.items() if name not in comm.collected}
    if channels:
        return [(((match, comm.rest, channels[0]), (_collect, comm, channels[1:], rows, surplus)), env)]
    return [((), env | dict.fromkeys(comm.collected, Shape(kind.ROWS, rows, surplus)))]


def _spatial(store: Store, env: Bindings, formula: Comm | Separation, term: Partial) -> Outcome:
    least, most = formula.sizes()
    term = store.resolve(term)
    kinds = store.kinds(term)
    if type(term) is Hole and kinds & ~kind.PART:
        if least > 1 and kinds != kind.BAG:
            return [(((of_kind, term, kind.BAG), (_spatial, formula, term)), env)]
        return _sizes(store, term, formula if env.get(_PROVING) else None)
    parts = fields(term) if kinds in (kind.BAG, kind.NOTHING) else (term,)
    is_redex = type(term) is Shape and term.is_redex
    if type(term) is Shape and term.surplus and formula in store.unbounded:
        return _left_open(store, env, formula, term)
    if not least <= len(parts) <= most:
        return False
    if isinstance(formula, Separation):
        ordered = sorted(formula.operands, key=lambda operand: (operand is ANYTHING, operand.sizes()[1]))
        in_order = bool(env.get(_PROVING)) and (IN_ORDER, formula, term) in store.assumed
        return _split(store, {**env, IN_ORDER: False, _PROVING: False}, tuple(ordered), parts, in_order)
    if formula.collected and not (is_redex and env.keys().isdisjoint(formula.collected)):
        return _left_open(store, env, formula, term)
    env = {**env, _PROVING: False}
    if not is_redex:
        return [(((match, _as_separation(formula, len(parts) - 1), bag(parts)),), env)]
    if formula.values is not None:
        return match(store, env, Out(formula.channels[0], formula.values), parts[1])
    step = (_assign, formula.channels, fields(parts[0])[1:], formula, term.surplus, env.get(IN_ORDER, False))
    return [((step,), {**env, IN_ORDER: False})]


def _sizes(store: Store, hole: Hole, opener: Formula | None) -> Cases:
    """A case for each number of parts. They are all new holes, so `opener` may take them in order."""
    cases: list[Steps] = [((of_kind, hole, kind.NOTHING),), ((of_kind, hole, kind.PART),)]
    for size in range(2, store.most_parts + 1):
        parts = tuple([Hole(kind.PART) for _ in range(size)])
        shape = Shape(kind.BAG, parts, Hole(kind.INT) if size == store.most_parts else None)
        cases.append(((same, hole, shape), (holds, (IN_ORDER, opener, shape))))
    return Cases(cases)


def _as_separation(comm: Comm, binds: int) -> Formula:
    """A communication with so many binds, in terms of `in`, `out` and `|`."""
    namespaces = [*comm.channels, *[comm.rest] * (binds - len(comm.channels))]
    channels = tuple([Capture(Var("channel")) for _ in namespaces])
    messages = [Out(And((c, n)), comm.values) for c, n in zip(channels, namespaces, strict=True) if n]
    return Separation((*messages, In(channels)))


def _split(
    store: Store, env: Bindings, operands: tuple[Formula, ...], parts: Terms, in_order: bool, start: int = 0
) -> Outcome:
    """Give the first operand some of the parts, none of them before `start`, and the others what is left."""
    first, others = operands[0], operands[1:]
    if first is ANYTHING:
        return True
    if not others:
        return [(((match, first, bag(parts)),), env)]
    least, most = first.sizes()
    if len(parts) > _MOST_PARTS_TO_SPLIT and most > 2:
        raise kind.Exhausted
    has_twin = least == most == 1 and first == others[0]  # twins may as well take their parts in order
    ways: Ways = []
    for size in range(least, int(min(most, len(parts))) + 1):
        for taken in islice(combinations(range(start, len(parts)), size), 1 if in_order else None):
            left = tuple([part for n, part in enumerate(parts) if n not in taken])
            step = (match, first, bag(tuple([parts[n] for n in taken])))
            ways.append(((step, (_split, others, left, in_order, taken[0] if has_twin else 0)), env))
    return ways
