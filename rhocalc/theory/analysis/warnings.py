"""Warnings about a model that is valid but is probably a mistake. Each states only what is certain."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from itertools import islice, product
from math import inf
from typing import NamedTuple

from rhocalc.calculus.expressions import Op, Reading, readings_in
from rhocalc.calculus.printing import brief, channel_text, shortened
from rhocalc.calculus.processes import Send
from rhocalc.calculus.receipts import Arm, Receipt
from rhocalc.calculus.terms import Env, Name, Term, evaluate, is_closed, substitute
from rhocalc.errors import Place, RhoError
from rhocalc.logic.formulae import ANYTHING, And, Equal, Formula, Items, Not, Or, formula_of
from rhocalc.logic.index import ChannelIndex
from rhocalc.logic.spatial import Comm, Out, Redex, Separation
from rhocalc.theory.admissibility import unsatisfiable
from rhocalc.theory.analysis.survey import Survey, is_known
from rhocalc.theory.keys import statements
from rhocalc.theory.theory import Theory

_NAMED = 4  # channels in one warning
_MOST_OF_A_KIND = 10
_GROUPS_TRIED = 50
Arity = int | None  # None is any


class Remark(NamedTuple):
    message: str
    place: Place | None = None

    def __str__(self) -> str:
        return f"{self.place}: {self.message}" if self.place else self.message


def warnings(theory: Theory, survey: Survey, used: Collection[str]) -> list[str]:
    return list(map(str, remarks(theory, survey, used)))


def remarks(theory: Theory, survey: Survey, used: Collection[str]) -> list[Remark]:
    """The warnings with their places. `used` has every identifier that the source refers to."""
    kinds = (
        _receipts_that_never_fire(theory, survey),
        _faults(survey),
        _squared_counts(theory),
        (Remark(f"no redex can satisfy the key {key.name}", key.place) for key in unsatisfiable(theory)),
        _Traffic(theory, survey).remarks(),
        (
            Remark(f"the {'trace' if table.is_trace else 'weight'} {name} is never used", table.place)
            for name, table in theory.tables.items()
            if name not in used
        ),
    )
    found: list[Remark] = []
    for kind in kinds:
        distinct = list(dict.fromkeys(kind))
        found += distinct[:_MOST_OF_A_KIND]
        if (more := len(distinct) - _MOST_OF_A_KIND) > 0:
            found[-1] = Remark(
                f"{found[-1].message} (and {more:,} more warnings of this kind)", found[-1].place
            )
    return found


def _squared_counts(theory: Theory) -> Iterator[Remark]:
    """A rate is for each redex, so `k * count(a)` on a key that takes from `a` counts its messages twice."""
    for key in theory.keys:
        assert key.formula
        # With a value for each index, a key's channel and the count of it are one formula.
        values: Env = {index: Name(index.text) for index in key.indices}
        reactants = [substitute(channel, values) for channel in _reactants(key.formula)]
        counts = Counter[Reading]()
        for factor, power in () if key.is_instant else _factors(key.price, 1):
            if type(factor) is Reading and factor.kind == "count":
                counts[factor] += power
        for reading, power in counts.items():
            try:
                is_reactant = evaluate(formula_of(reading), values) in reactants
            except RhoError:  # it computes with an index, so it is another channel
                continue
            if is_reactant and power > 0:
                message = (
                    f"the rate of {key.name} multiplies by {brief(reading)}, which counts its own reactant. "
                    "Each message already has a redex at that rate, so the count is squared"
                )
                yield Remark(message, reading.place or key.place)


def _reactants(formula: Formula) -> list[Formula]:
    """The namespaces that a key's redexes take their messages from."""
    if type(formula) is Comm:
        return list(formula.channels)
    if type(formula) is Out:
        return [formula.channel]
    is_positive = type(formula) in (And, Separation)
    return [channel for child in formula.children() if is_positive for channel in _reactants(child)]


def _factors(term: Term, power: int) -> Iterator[tuple[Term, int]]:
    """The factors of a product, each with 1, and the readings in its divisors, each with -1."""
    if type(term) is Op and term.name in ("*", "/"):
        yield from _factors(term.args[0], power)
        yield from _factors(term.args[1], power if term.name == "*" else -power)
    else:
        yield from [(term, 1)] if power > 0 else [(reading, -1) for reading in readings_in(term)]


def _faults(survey: Survey) -> Iterator[Remark]:
    first: dict[Place | None, Remark] = {}
    for receipt in survey.receipts:
        for _, body in receipt.arms:
            if type(body) is Op and body.name == "fail" and is_closed(body):
                message = f"a run will stop with an error if this receipt's body is reached: {body.args[0]}"
                first.setdefault(body.place, Remark(message, body.place or receipt.place))
    yield from first.values()


def _receipts_that_never_fire(theory: Theory, survey: Survey) -> Iterator[Remark]:
    if theory.default is None or theory.default.price != 0:
        return
    sizes = {key.formula.sizes() for key in theory.keys if key.formula}
    by_place: dict[Place | None, list[Receipt]] = {}
    for receipt in survey.receipts:
        if receipt.arms and not any(_may_be_claimed(arm, theory, survey, sizes) for arm in receipt.arms):
            by_place.setdefault(receipt.place, []).append(receipt)
    for place, receipts in by_place.items():
        first = receipts[0]
        others = f" (and {len(receipts) - 1:,} more from this line)" * (len(receipts) > 1)
        message = f"only the zero-rate default claims this receipt, so it never fires: {brief(first)}{others}"
        if any(len(arm.binds) > 1 or arm.is_wide for arm in first.arms):
            message += ". A single-channel key never claims a join; write comm(M & N) or comm(N...)"
        yield Remark(message, place)


def _may_be_claimed(arm: Arm, theory: Theory, survey: Survey, sizes: set[tuple[int, float]]) -> bool:
    if not all(is_closed(bind.threshold) for bind in arm.binds):
        return True
    parts = 1 + sum(bind.needed for bind in arm.binds)
    if not any(least <= parts <= most for least, most in sizes):
        return False
    if not all(is_known(survey.channel(bind.channel)) for bind in arm.binds):
        return True
    known = Arm(tuple([bind._replace(channel=survey.channel(bind.channel)) for bind in arm.binds]), arm.body)
    choices = product(*(islice(bind.subsets(), _GROUPS_TRIED) for bind in known.binds))
    for choice in islice(choices, _GROUPS_TRIED):
        binds = sum(choice, ())
        redex = Redex(Arm(binds, arm.body), False, [Send(bind.channel) for bind in binds])
        for key in theory.rivals([bind.channel for bind in binds]):
            assert key.formula
            least, most = key.formula.sizes()
            if least <= parts <= most and (not reads_only_channels(key.formula) or key.bindings(redex)):
                return True
    if known.groups <= _GROUPS_TRIED:
        return False
    rivals = theory.rivals([channel for bind in known.binds for channel in survey.channels(bind)])
    return any(key.formula and key.formula.sizes()[1] in (parts, inf) for key in rivals)


def reads_only_channels(formula: Formula) -> bool:
    if type(formula) in (And, Or, Not):
        return all(map(reads_only_channels, formula.children()))
    return type(formula) is Comm and formula.values is None


def _namespace(channel: Term) -> Formula:
    if is_known(channel):
        return Equal(channel)
    return Items(tuple(map(_namespace, channel))) if type(channel) is tuple else ANYTHING


class _Ends:
    """The arities at one end, sending or receiving, of each channel."""

    def __init__(self, ends: Iterable[tuple[Term, Arity]], passed: set[Name]) -> None:
        self._passed = passed
        self._known: dict[Term, set[Arity]] = {}
        self._computed = ChannelIndex[tuple[Term, Arity]]()
        for channel, arity in dict.fromkeys(ends):
            if is_known(channel):
                self._known.setdefault(channel, set()).add(arity)
            else:
                self._computed.add(_namespace(channel), (channel, arity))

    def on(self, channel: Term) -> set[Arity]:
        found = self._known.get(channel, set())
        if not self._computed:
            return found
        is_hidden = type(channel) is Name and channel not in self._passed
        return found | {arity for _, arity in self._computed.near(channel) if not is_hidden}


class _Traffic:
    def __init__(self, theory: Theory, survey: Survey) -> None:
        self.theory = theory
        self.survey = survey
        # An equation may take any message on its sides, as a cost takes empty ones.
        exchanged = Survey(Theory(equations=theory.equations), 0).sends
        costs = [(survey.channel(cost.channel), 0) for key in theory.all_keys for cost in key.costs]
        self.binds = [*self._binds(survey.receipts)]
        takers = [
            (channel, arity) for channel, arity, _ in (*self.binds, *self._binds(survey.quoted_receipts))
        ]
        self.taken = _Ends(
            [*takers, *costs, *((sent.channel, sent.arity) for sent in exchanged)], survey.passed
        )
        self.sent = _Ends(((sent.channel, sent.arity) for sent in survey.sends), survey.passed)
        watched = [*_watched(theory), *(_namespace(channel) for channel, _ in costs)]
        self.watched = ChannelIndex((namespace, True) for namespace in watched)

    def _binds(self, receipts: list[Receipt]) -> Iterator[tuple[Term, Arity, Place | None]]:
        for receipt in receipts:
            for bind in (bind for arm in receipt.arms for bind in arm.binds):
                arity = None if bind.patterns is None else len(bind.patterns)
                yield from ((channel, arity, receipt.place) for channel in self.survey.channels(bind))

    def remarks(self) -> Iterator[Remark]:
        unsent: dict[Place | None, dict[Term, None]] = {}
        mismatched: dict[Term, Remark] = {}
        for channel, arity, place in self.binds:
            if not is_known(channel):
                continue
            sent = self.sent.on(channel)
            if not sent:
                unsent.setdefault(place, {})[channel] = None
            elif arity is not None and arity not in sent and channel not in mismatched:
                message = f"this receipt takes {_values({arity})}, but its messages carry {_values(sent)}"
                mismatched[channel] = Remark(f"arity mismatch on {_listing([channel])}: {message}", place)
        unread: dict[Term, None] = {}
        for channel, arity, _, is_quoted in self.survey.sends:
            if is_quoted or not is_known(channel):
                continue
            taken = self.taken.on(channel)
            if not (taken or self.watched.near(channel) or self.theory.rivals([channel], leak=True)):
                unread[channel] = None
            elif taken and arity not in taken and None not in taken and channel not in mismatched:
                message = f"a message carries {_values({arity})}, but its receipts take {_values(taken)}"
                mismatched[channel] = Remark(f"arity mismatch on {_listing([channel])}: {message}")
        if unread:
            yield Remark(f"only ever sent on, and never received, leaked or observed: {_listing(unread)}")
        for place, channels in unsent.items():
            yield Remark(f"only ever received on, and never sent on: {_listing(channels)}", place)
        yield from mismatched.values()


def _watched(theory: Theory) -> Iterator[Formula]:
    """The namespaces that an observable, a rate, an update or a blocking capacity looks at."""
    yield from (capacity.namespace for capacity in theory.capacities if not capacity.drops)
    readers = [one.value for one in theory.observables]
    readers += [term for key in theory.keys_and_ats for term in (key.price, *statements(key.update))]
    for reading in readings_in(tuple(readers)):
        if reading.kind in ("count", "payloads"):
            yield formula_of(reading)
        elif reading.kind == "holds":
            yield from (part.channel for part in formula_of(reading).walk() if type(part) is Out)


def _values(arities: set[Arity]) -> str:
    counts = sorted(arity for arity in arities if arity is not None)
    return f"{' or '.join(map(str, counts))} value{'s' * (counts != [1])}"


def _listing(channels: Collection[Term]) -> str:
    named = ", ".join(shortened(channel_text(channel), 40) for channel in islice(channels, _NAMED))
    return named + f" and {len(channels) - _NAMED:,} more" * (len(channels) > _NAMED)
