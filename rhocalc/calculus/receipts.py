"""Receipts. Alternatives, choice and thresholds are all a multiset of arms, each a group with its body."""

from collections import Counter
from collections.abc import Hashable, Iterator
from itertools import combinations, product
from math import comb, prod
from typing import Any, NamedTuple, cast

from rhocalc import limits
from rhocalc.calculus.expressions import Op, suspended
from rhocalc.calculus.labelling import Labelling
from rhocalc.calculus.processes import Bundle
from rhocalc.calculus.terms import (
    READY,
    STATE,
    UNFOLD,
    Compound,
    Env,
    Naming,
    Pattern,
    Term,
    Var,
    binder_form,
    form_of,
    free_in,
    hiding,
    inside,
    is_closed,
    substitute,
)
from rhocalc.calculus.values import items, whole
from rhocalc.errors import Place, RhoError

FEW_GROUPS = 16  # a threshold with no more groups than this is written out
_WAITING = frozenset({STATE, UNFOLD})  # a body's readings, draws and recursive uses wait until it fires


class Bind(NamedTuple):
    """One `PATTERNS <- CHANNEL` of a receipt."""

    channel: Term  # under a threshold, the list of channels
    patterns: tuple[Pattern, ...] | None = None  # None takes a message of any arity
    variables: tuple[Var, ...] = ()
    peek: bool = False
    threshold: Term | None = None
    as_list: Pattern | None = None  # for `x ...@rest`, in place of `patterns`: one for the list of values

    @property
    def channels(self) -> tuple[Term, ...]:
        """The channels that it listens on. A threshold must have been evaluated."""
        return (self.channel,) if self.threshold is None else cast("tuple[Term, ...]", self.channel)

    @property
    def needed(self) -> int:
        """How many messages it takes. A threshold must have been evaluated."""
        return 1 if self.threshold is None else cast(int, self.threshold)

    def ways(self, values: tuple[Term, ...]) -> list[Env]:
        """The distinct bindings under which it takes a message with these values."""
        if self.patterns is None:
            return [{}] if self.as_list is None else self.as_list.ways(values, {})
        found: list[Env] = [{}] * (len(self.patterns) == len(values))
        for pattern, value in zip(self.patterns, values, strict=False):
            found = [more for known in found for more in pattern.ways(value, known)]
        return found

    def substitute(self, env: Env, inner: Env) -> Bind:
        channel, patterns, variables, peek, threshold, as_list = self
        channel = substitute(channel, env)
        if type(channel) is Bundle and threshold is None:
            channel = channel.channel(sending=False)
        patterns = patterns and tuple([substitute(pattern, inner) for pattern in patterns])
        if threshold is None and as_list is None:
            return Bind(channel, patterns, variables, peek)
        return Bind(
            channel, patterns, variables, peek, substitute(threshold, env), substitute(as_list, inner)
        )

    def form(self, naming: Naming, inner: Naming) -> Hashable:
        channel = form_of(self.channel, naming)
        listed = (
            self.channel.args if type(self.channel) is Op and self.channel.name == "list" else self.channel
        )
        if self.threshold is not None and type(listed) is tuple:
            channel = frozenset(Counter(form_of(one, naming) for one in listed).items())
        return (
            channel,
            form_of((self.patterns, self.as_list), inner),
            self.peek,
            form_of(self.threshold, naming),
        )

    def subsets(self) -> Iterator[tuple[Bind, ...]]:
        if self.threshold is None:
            return iter([(self,)])
        _, patterns, variables, peek, _, as_list = self
        singles = [Bind(channel, patterns, variables, peek, None, as_list) for channel in self.channels]
        return combinations(singles, self.needed)


class Arm(NamedTuple):
    """A group of binds that fire together, and the body that they then run. A *wide* one has a threshold."""

    binds: tuple[Bind, ...]
    body: Term

    @property
    def is_wide(self) -> bool:
        binds = self.binds
        return (
            binds[0].threshold is not None if len(binds) == 1 else any(b.threshold is not None for b in binds)
        )

    @property
    def groups(self) -> int:
        return prod([comb(len(b.channels), b.needed) for b in self.binds if b.threshold is not None])

    def expanded(self) -> list[Arm]:
        """One arm for each group that the thresholds stand for."""
        longest = max((len(bind.channels) for bind in self.binds if bind.threshold is not None), default=0)
        limits.within(self.groups, max(limits.GROUPS, longest), "groups in a threshold")
        if len(self.binds) == 1:
            return [Arm(binds, self.body) for binds in self.binds[0].subsets()]
        choices = product(*(bind.subsets() for bind in self.binds)) if self.groups else ()
        return [Arm(sum(choice, ()), self.body) for choice in choices]

    def form(self, naming: Naming) -> Hashable:
        binds = self.binds

        def under(colours: dict[int, int]) -> Naming:
            labels = [(v, (colours[n], k)) for n in colours for k, v in enumerate(binds[n].variables)]
            return inside(naming, labels) if labels else naming

        def form_under(inner: Naming) -> Hashable:
            group = Counter([bind.form(naming, inner) for bind in binds])
            return frozenset(group.items()), form_of(self.body, inner)

        def labelled(colours: dict[int, int]) -> Hashable:
            return form_under(under(colours))

        patterns = [p for b in binds if len(b.variables) > 1 for p in b.patterns or (b.as_list,) if p]
        if any(pattern.has_unordered_variables() for pattern in patterns):
            return binder_form([v for bind in binds for v in bind.variables], naming, form_under)
        alike = {n: 0 for n, bind in enumerate(binds) if bind.variables}
        if len(alike) < 2:
            return labelled(alike)
        labelling = Labelling({"arm": frozenset(alike)}, lambda _, colours: labelled(colours))
        return labelling.canonical({n: hash(binds[n].form(naming, under(alike))) for n in alike})


class Receipt(Compound):
    __slots__ = ("arms", "persistent", "place")

    def __init__(self, arms: tuple[Arm, ...], persistent: bool, place: Place | None = None) -> None:
        self.arms = arms
        self.persistent = persistent
        self.place = place
        binds = [bind for arm in arms for bind in arm.binds]
        heads = [(b.channel, b.patterns, b.threshold, b.as_list) for b in binds]
        self._holds([*heads, *[arm.body for arm in arms]])
        if self.free:
            waiting = _WAITING if self.free.isdisjoint(_WAITING) else _WAITING - free_in(heads)
            self.free = self.free.difference(waiting, *[bind.variables for bind in binds])

    def fields(self) -> tuple[Any, ...]:
        return self.arms

    def form(self, naming: Naming) -> Hashable:
        return Receipt, self.persistent, frozenset(Counter([arm.form(naming) for arm in self.arms]).items())

    def __hash__(self) -> int:
        # Cheaper than the form, and as good where it matters: a large network's receipts differ in channels.
        if not self._hash:
            plain = [arm for arm in self.arms if not any(b.variables or b.threshold for b in arm.binds)]
            if len(plain) < len(self.arms):
                return super().__hash__()
            self._hash = (
                sum(hash((b.channel, b.patterns, arm.body)) for arm in plain for b in arm.binds) % 2**61
            )
        return self._hash

    def substitute(self, env: Env) -> Term:
        bodies: dict[int, Term] = {}
        arms: list[Arm] = []
        for binds, body in self.arms:
            inner = hiding(env, {variable for bind in binds for variable in bind.variables})
            if id(body) not in bodies:
                bodies[id(body)] = suspended(body, hiding(inner, _WAITING))
            try:
                arm = Arm(tuple([bind.substitute(env, inner) for bind in binds]), bodies[id(body)])
                arms += _settled(arm) if arm.is_wide else [arm]
            except RhoError as error:
                raise error.at(self.place) from None
        return Receipt(tuple(arms), self.persistent, self.place)


def unevaluated(receipt: Receipt) -> Receipt:
    """Mark a receipt fresh from the source, whose thresholds have yet to be checked and written out."""
    if any(arm.is_wide for arm in receipt.arms):
        receipt.free |= {READY}
    return receipt


def _unbundled(channels: Term) -> tuple[Term, ...]:
    listed = items(channels, "any")
    if Bundle not in map(type, listed):
        return listed
    return tuple([one.channel(sending=False) if type(one) is Bundle else one for one in listed])


def _settled(arm: Arm) -> list[Arm]:
    """Check the thresholds of an arm once they are known, and write out a small one as its groups."""
    wide = [bind for bind in arm.binds if bind.threshold is not None]
    if not all(is_closed(bind.channel) and is_closed(bind.threshold) for bind in wide):
        return [arm]
    for bind in wide:
        assert bind.threshold is not None
        if whole(bind.threshold, "a threshold", least=1) > 1 and bind.variables:
            raise RhoError("model", "a threshold above 1 takes several messages, so its pattern cannot bind")
        size = len(items(bind.channel, "any"))
        limits.within(size * min(size, bind.needed), limits.THRESHOLD, "channels times threshold in an `any`")
    binds = [b if b.threshold is None else b._replace(channel=_unbundled(b.channel)) for b in arm.binds]
    arm = Arm(tuple(binds), arm.body)
    if arm.groups <= FEW_GROUPS or (len(wide) == 1 and wide[0].threshold == 1):
        return arm.expanded()
    return [arm]
