"""Formulae over processes: messages, receipts, redexes and separation."""

from collections import Counter
from collections.abc import Hashable, Iterable, Iterator, Sequence
from itertools import product
from math import inf
from typing import Any, NamedTuple, final

from rhocalc import limits
from rhocalc.calculus.printing import Printer
from rhocalc.calculus.processes import Send, parallel, parts
from rhocalc.calculus.receipts import Arm, Receipt
from rhocalc.calculus.terms import Env, Naming, Term, Var, form_of, substitute
from rhocalc.calculus.values import ascending
from rhocalc.logic.formulae import ANYTHING, Connective, Equal, Formula, Single, match_all, name_text


@final
class Redex:
    """A group and one message for each of its binds, in order. (A leak's redex is just its message.)

    It satisfies the same formulae as its `term()`, which is slower to build.
    """

    __slots__ = ("arm", "messages", "persistent")

    def __init__(self, arm: Arm, persistent: bool, messages: Sequence[Send]) -> None:
        self.arm = arm
        self.persistent = persistent
        self.messages = messages

    def term(self) -> Term:
        return parallel([(part, 1) for part in (Receipt((self.arm,), self.persistent), *self.messages)])


def as_term(redex: Redex | Term) -> Term:
    return redex.term() if type(redex) is Redex else redex


class Out(Single):
    """One message. `leak(N)` is the one whose `persistent` is False, and None allows either kind."""

    __slots__ = ("channel", "persistent", "values")

    def __init__(
        self, channel: Formula, values: tuple[Formula, ...] | None = None, persistent: bool | None = None
    ) -> None:
        self.channel = channel
        self.values = values
        self.persistent = persistent
        self._holds((channel, values))

    def fields(self) -> tuple[Any, ...]:
        return self.channel, self.values, self.persistent

    def matches(self, term: Term, env: Env) -> Iterable[Env]:
        if type(term) is not Send or self.persistent is (not term.persistent):
            return ()
        if self.values is None:
            return self.channel.matches(term.channel, env)
        return match_all((self.channel, *self.values), (term.channel, *term.values), env)

    def text(self, printer: Printer) -> str:
        values = [value.text(printer) for value in self.values or ()]
        if self.persistent or self.values == ():
            return f"{printer.name(self.channel)}!{'!' * bool(self.persistent)}({', '.join(values)})"
        word = "out" if self.persistent is None else "leak"
        return f"{word}({', '.join([name_text(self.channel, printer), *values])})"


class In(Single):
    """One receipt that has a group on exactly these channels, with such a body."""

    __slots__ = ("body", "channels")

    def __init__(self, channels: tuple[Formula, ...], body: Formula = ANYTHING) -> None:
        self.channels = channels
        self.body = body
        self._holds((channels, body))

    def fields(self) -> tuple[Any, ...]:
        return self.channels, self.body

    def form(self, naming: Naming) -> Hashable:
        return In, _unordered(self.channels, naming), form_of(self.body, naming)

    def is_ambiguous(self) -> bool:
        return self.binds()  # a receipt may have several groups

    def matches(self, term: Term, env: Env) -> Iterable[Env]:
        for binds, body in _groups(term, len(self.channels)):
            for found, _ in _assign(self.channels, [bind.channel for bind in binds], env):
                yield from self.body.matches(body, found)

    def text(self, printer: Printer) -> str:
        channels = " & ".join(name_text(channel, printer) for channel in self.channels)
        return f"in({channels})" if self.body is ANYTHING else f"in({channels}, {self.body.text(printer)})"


class Comm(Formula):
    """A communication with one bind for each of `channels`, and one or more on `rest` if that is given."""

    __slots__ = ("channels", "collected", "rest", "values")

    def __init__(
        self,
        channels: tuple[Formula, ...],
        rest: Formula | None = None,
        values: tuple[Formula, ...] | None = None,
        collected: tuple[Var, ...] = (),
    ) -> None:
        self.channels = channels
        self.rest = rest
        self.values = values
        self.collected = collected  # the `j...` variables of `rest`, in the order that sorts their entries
        self._holds((channels, rest, values))

    def fields(self) -> tuple[Any, ...]:
        return self.channels, self.rest, self.values, self.collected

    def form(self, naming: Naming) -> Hashable:
        return Comm, _unordered(self.channels, naming), form_of(self.fields()[1:], naming)

    def matches(self, term: Redex | Term, env: Env) -> Iterable[Env]:
        messages = term.messages if type(term) is Redex else _communication(term)
        fixed = len(self.channels)
        if len(messages) <= fixed if self.rest else len(messages) != fixed:
            return ()
        if self.values is not None:
            return match_all((*self.channels, *self.values), (messages[0].channel, *messages[0].values), env)
        if self.rest is None and fixed == 1:
            return self.channels[0].matches(messages[0].channel, env)
        ways = _assign(self.channels, [message.channel for message in messages], env)
        return [found for known, others in ways for found in self._collect(others, known)]

    def _collect(self, channels: list[Term], env: Env) -> Iterator[Env]:
        earlier = {variable: env[variable] for variable in self.collected if variable in env}
        ways = [_Partial({name: value for name, value in env.items() if name not in earlier}, ())]
        for channel in channels if self.rest else ():
            assert self.rest
            ways = [
                _Partial(
                    {name: value for name, value in found.items() if name not in self.collected},
                    (*rows, tuple([found.get(variable) for variable in self.collected])),
                )
                for known, rows in ways
                for found in _distinct(self.rest.matches(channel, known))
            ]
        for known, rows in ways:
            ordered = sorted(rows, key=ascending)
            lists: Env = {v: tuple([row[n] for row in ordered]) for n, v in enumerate(self.collected)}
            if all(lists[variable] == value for variable, value in earlier.items()):
                yield known | lists

    def depth(self) -> int:
        return 2 + super().depth()

    def sizes(self) -> tuple[int, float]:
        fixed = len(self.channels) + 1
        return (fixed + 1, inf) if self.rest else (fixed, fixed)

    def text(self, printer: Printer) -> str:
        channels = [name_text(channel, printer) for channel in self.channels]
        channels += [name_text(self.rest, printer) + "..."] if self.rest else []
        return f"comm({', '.join([' & '.join(channels), *(v.text(printer) for v in self.values or ())])})"


class _Partial(NamedTuple):
    env: Env
    rows: tuple[tuple[Any, ...], ...]  # for each channel, the values of the variables that collect


class Separation(Connective):
    """`F | G`: the term splits into a part for each operand. Build one with `separation`."""

    __slots__ = ()
    symbol = "|"

    def substitute(self, env: Env) -> Formula:
        return separation([substitute(operand, env) for operand in self.operands])

    def form(self, naming: Naming) -> Hashable:
        return Separation, _unordered(self.operands, naming)

    def is_ambiguous(self) -> bool:
        return self.binds()

    def has_unordered_variables(self) -> bool:
        return self.binds()

    def matches(self, term: Term, env: Env) -> Iterable[Env]:
        # The most demanding go first, and `_` last, so that it takes whatever is left without a search.
        ordered = sorted(
            self.operands, key=lambda one: (one is ANYTHING, type(one) is not Equal, one.sizes()[1])
        )
        tried = 0

        def split(remaining: list[Formula], left: dict[Term, int], env: Env) -> Iterator[Env]:
            nonlocal tried
            first, *others = remaining
            if first is ANYTHING:
                yield env
            elif not others:
                yield from first.matches(parallel(left.items()), env)
            else:
                for taken in _submultisets(left, first):
                    tried += 1
                    limits.within(tried, limits.SPLITS + 10 * len(left), "ways to split a term for `|`")
                    for found in first.matches(parallel(taken.items()), env):
                        rest = {part: n for part, had in left.items() if (n := had - taken.get(part, 0))}
                        yield from split(others, rest, found)

        return split(ordered, parts(as_term(term)), env)

    def depth(self) -> int:
        return 1 + super().depth()

    def sizes(self) -> tuple[int, float]:
        lows, highs = zip(*(operand.sizes() for operand in self.operands), strict=True)
        return sum(lows), sum(highs)


def separation(operands: Iterable[Formula]) -> Formula:
    """The normal form of `F | G`: flat, and with no `Nil`. If every operand is a value, so is the whole."""
    flat = [one for part in operands for one in (part.operands if type(part) is Separation else [part])]
    values = parallel([(one.value, 1) for one in flat if type(one) is Equal])
    others = [one for one in flat if type(one) is not Equal]
    if not others:
        return Equal(values)
    limits.within(sum(parts(values).values()), limits.FORMULA_COPIES, "values beside a formula in one `|`")
    flat = [*[Equal(part) for part, count in parts(values).items() for _ in range(count)], *others]
    return Separation(tuple(flat)) if len(flat) > 1 else flat[0]


def _unordered(formulae: Iterable[Formula], naming: Naming) -> Hashable:
    return frozenset(Counter([form_of(formula, naming) for formula in formulae]).items())


def _submultisets(counts: dict[Term, int], formula: Formula) -> Iterator[dict[Term, int]]:
    """The parts of a term that might satisfy the formula, smallest first."""
    if type(formula) is Comm:
        yield from redexes_in(counts)
        return
    if type(formula) is Equal:
        wanted = parts(formula.value)
        yield from [wanted] * all(counts.get(part, 0) >= count for part, count in wanted.items())
        return
    members = list(counts.items())

    def of_size(size: int, start: int) -> Iterator[dict[Term, int]]:
        if not size:
            yield {}
            return
        for position in range(start, len(members)):
            part, count = members[position]
            for n in range(min(count, size), 0, -1):
                yield from ({part: n, **others} for others in of_size(size - n, position + 1))

    least, most = formula.sizes()
    for size in range(least, int(min(most, sum(counts.values()))) + 1):
        yield from of_size(size, 0)


def redexes_in(counts: dict[Term, int]) -> Iterator[dict[Term, int]]:
    on: dict[Term, list[Send]] = {}
    for part in counts:
        if type(part) is Send:
            on.setdefault(part.channel, []).append(part)
    for receipt in counts:
        for arm in receipt.arms if type(receipt) is Receipt else ():
            lit = [
                b._replace(channel=tuple(c for c in b.channels if c in on)) if b.threshold else b
                for b in arm.binds
            ]
            for binds, _ in Arm(tuple(lit), arm.body).expanded():
                for messages in product(*(on.get(bind.channel, ()) for bind in binds)):
                    taken = Counter((receipt, *messages))
                    if all(counts[part] >= n for part, n in taken.items()):
                        yield taken


def _groups(term: Term, size: int) -> Iterator[Arm]:
    for arm in term.arms if type(term) is Receipt else ():
        if sum(bind.needed for bind in arm.binds) == size:
            yield from arm.expanded() if arm.is_wide else [arm]


def _communication(term: Term) -> list[Send]:
    """The messages of a term that is one receipt beside a message for each bind of a group, or else none."""
    counts = parts(term)
    receipts = [part for part in counts if type(part) is not Send]
    if len(receipts) != 1 or counts[receipts[0]] != 1 or type(receipts[0]) is not Receipt:
        return []
    channels: Counter[Term] = Counter()
    for part, count in counts.items():
        if type(part) is Send:
            channels[part.channel] += count
    for binds, _ in receipts[0].arms:
        fixed = Counter(bind.channel for bind in binds if bind.threshold is None)
        offered = Counter(channel for bind in binds if bind.threshold for channel in bind.channels)
        if channels.total() == sum(bind.needed for bind in binds) and fixed <= channels <= fixed + offered:
            return [part for part, count in counts.items() if type(part) is Send for _ in range(count)]
    return []


def _assign(formulae: Sequence[Formula], channels: list[Term], env: Env) -> Iterator[tuple[Env, list[Term]]]:
    """Each way to give every formula a channel of its own, with the channels left over."""
    if not formulae:
        yield env, channels
        return
    for position, channel in enumerate(channels):
        if channel not in channels[:position]:
            for found in formulae[0].matches(channel, env):
                yield from _assign(formulae[1:], channels[:position] + channels[position + 1 :], found)


def _distinct(envs: Iterable[Env]) -> list[Env]:
    found: list[Env] = []
    for env in envs:
        if env not in found:
            found.append(env)
    return found
