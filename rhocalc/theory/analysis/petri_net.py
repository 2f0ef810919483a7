"""A model as a Petri net that can do all that the model can, and the tests that such a net is bounded."""

from collections import Counter, deque
from collections.abc import Callable
from math import inf
from typing import NamedTuple

from rhocalc.calculus.expressions import Copies, Loop, Match, Op
from rhocalc.calculus.processes import Par, Send, parts
from rhocalc.calculus.receipts import Arm, Receipt
from rhocalc.calculus.recursion import Call
from rhocalc.calculus.terms import STATE, Term, Var, free_in, is_closed
from rhocalc.theory.analysis.survey import UNKNOWN, Survey, is_known, subprocesses
from rhocalc.theory.theory import Theory

_MOST_OUTCOMES = 16
_HEAVIEST = 10**6


class Pool:
    """Where tokens lie: the linear messages on a channel, or the copies of anything else."""

    __slots__ = ("holds", "is_channel")

    def __init__(self, holds: Term, is_channel: bool) -> None:
        self.holds = holds
        self.is_channel = is_channel


Tokens = dict[Pool, float]
Inputs = list[tuple[tuple[Pool, ...], int]]  # each takes so many tokens from among these pools


class Body:
    """What a firing leaves: one of the `outcomes`. `computes` is a channel on which it sends new values."""

    __slots__ = ("computes", "outcomes", "pools")

    def __init__(self) -> None:
        self.outcomes: list[Tokens] = []
        self.pools: list[Pool] = []
        self.computes: Term | None = None


class Transition(NamedTuple):
    inputs: Inputs
    body: Body


class Net:
    def __init__(self, theory: Theory, survey: Survey) -> None:
        self._survey = survey
        self._channels: dict[Term, Pool] = {}
        self._others: dict[int, Pool] = {}
        self._bodies: dict[int, Body] = {}
        binds = [bind for receipt in survey.receipts for arm in receipt.arms for bind in arm.binds]
        channels = [sent.channel for sent in survey.sends] + [c for b in binds for c in survey.channels(b)]
        # Channels that a computed one could turn out to be share its pool.
        self._merged = {_family(channel) for channel in channels if not is_known(channel)}
        self._inexhaustible = {self._pool(sent.channel) for sent in survey.sends if sent.persistent}
        self.transitions = [
            Transition(self._inputs(receipt, arm), self._body(arm.body))
            for receipt in survey.receipts
            for arm in receipt.arms
        ]
        for equation in theory.equations:
            for source, target in ((equation.left, equation.right), (equation.right, equation.left)):
                taken = [(part, n) for part, n in parts(source).items() if type(part) is Send]
                inputs = [((self._pool(part.channel),), n) for part, n in taken if not part.persistent]
                self.transitions.append(Transition([*inputs], self._body(target)))

    def _pool(self, channel: Term) -> Pool:
        if self._merged:
            family = _family(channel)
            if UNKNOWN in self._merged or (UNKNOWN, UNKNOWN) in self._merged:
                channel = UNKNOWN
            elif family in self._merged:
                channel = family
        if channel not in self._channels:
            self._channels[channel] = Pool(channel, True)
        return self._channels[channel]

    def _copies(self, term: Term) -> Pool:
        return self._others.setdefault(id(term), Pool(term, False))

    def _inputs(self, receipt: Receipt, arm: Arm) -> Inputs:
        inputs: Inputs = [] if receipt.persistent else [((self._copies(receipt),), 1)]
        for bind in arm.binds:
            pools = tuple(map(self._pool, self._survey.channels(bind)))
            if pools and not bind.peek and self._inexhaustible.isdisjoint(pools):
                inputs.append((pools, bind.threshold if type(bind.threshold) is int else 1))
        return inputs

    def _body(self, term: Term) -> Body:
        if id(term) not in self._bodies:
            body = self._bodies[id(term)] = Body()
            body.outcomes = self._outcomes(term, body)
            body.pools = list(dict.fromkeys(pool for outcome in body.outcomes for pool in outcome))
        return self._bodies[id(term)]

    def _outcomes(self, term: Term, body: Body) -> list[Tokens]:
        if type(term) is Send:
            sent = next(self._survey.delivered(term), None)
            if sent is None:
                return [{}]
            if not all(map(self._is_passed_on, term.values)):
                body.computes = sent.channel
            return [{self._copies(term) if sent.persistent else self._pool(sent.channel): 1}]
        inner = subprocesses(term)
        if inner is None:
            return [{}] if type(term) is Op and term.name == "fail" else [{self._copies(term): 1}]
        each = [self._outcomes(part, body) for part in inner]
        if type(term) is Par:
            found: list[Tokens] = [{}]
            for outcomes, count in zip(each, term.parts.values(), strict=True):
                if len(found) * len(outcomes) > _MOST_OUTCOMES:
                    outcomes = [_most_of_each(outcomes)]
                if len(outcomes) > 1:
                    found = [_add(dict(known), outcome, count) for known in found for outcome in outcomes]
                else:
                    found = [_add(known, outcomes[0], count) for known in found]
            return found
        found = [outcome for outcomes in each for outcome in outcomes]
        if type(term) is Call and not all(map(self._is_passed_on, term.args)):
            body.computes = UNKNOWN
        if type(term) is Loop or (type(term) is Match and self._binds_new_values(term)):
            channels = [pool.holds for outcome in found for pool in outcome if pool.is_channel]
            body.computes = channels[0] if channels else UNKNOWN
        if type(term) in (Copies, Loop):
            return [dict.fromkeys(_most_of_each(found), inf)]
        return found if len(found) <= _MOST_OUTCOMES else [_most_of_each(found)]

    def _binds_new_values(self, match: Match) -> bool:
        return any(case.variables for case in match.cases) and not self._is_passed_on(match.subject)

    def _is_passed_on(self, value: Term) -> bool:
        """Whether a value is a constant, a reading of weights, or part of what was received."""
        if is_closed(value) or type(value) is Var:
            return True
        return all(
            name is STATE or type(name) is not Var or name in self._survey.private
            for name in free_in((value,))
        )

    def endless(self) -> list[Transition]:
        """The transitions that are left once those that draw on a finite supply are set aside."""
        live = dict(enumerate(self.transitions))
        users = Counter(transition.body for transition in self.transitions)
        makers = Counter(pool for body in users for pool in body.pools)
        drawing: dict[Pool, list[tuple[int, list[int]]]] = {}
        for number, transition in live.items():
            for pools, _ in transition.inputs:
                unspent = [len(pools)]
                for pool in pools:
                    drawing.setdefault(pool, []).append((number, unspent))
        finite = [pool for pool in drawing if not makers[pool]]
        for pool in finite:
            for number, unspent in drawing.get(pool, ()):
                unspent[0] -= 1
                if unspent[0] or number not in live:
                    continue
                body = live.pop(number).body
                users[body] -= 1
                for made in () if users[body] else body.pools:
                    makers[made] -= 1
                    if not makers[made]:
                        finite.append(made)
        return list(live.values())


def _family(channel: Term) -> Term:
    """A channel that is a list is grouped with all lists that have the same first item."""
    if type(channel) is not tuple or not channel:
        return channel
    return (channel[0] if is_known(channel[0]) else UNKNOWN), UNKNOWN


def _add(tokens: Tokens, more: Tokens, times: int) -> Tokens:
    for pool, count in more.items():
        tokens[pool] = tokens.get(pool, 0) + count * times
    return tokens


def _most_of_each(outcomes: list[Tokens]) -> Tokens:
    most: Tokens = {}
    for outcome in outcomes:
        for pool, count in outcome.items():
            most[pool] = max(most.get(pool, 0), count)
    return most


class Balance:
    """Looks for a mass for each pool's tokens such that no firing adds to the total.

    Tokens in an `exempt` pool are bounded already, and have none. The others start at 1, and the inputs of
    a transition that gains are made heavier, for a bounded number of rounds.
    """

    def __init__(self, transitions: list[Transition], exempt: Callable[[Pool], bool]) -> None:
        self._exempt = exempt
        self._mass: dict[Pool, float] = {}
        self._made: dict[Body, float] = {}
        self.is_uniform = True
        self.growing = self._search(transitions)

    def mass(self, pool: Pool) -> float:
        if pool not in self._mass:
            self._mass[pool] = 0 if self._exempt(pool) else 1
        return self._mass[pool]

    def _gain(self, transition: Transition) -> float:
        body = transition.body
        if body not in self._made:
            self._made[body] = max(
                (
                    sum(n * mass for pool, n in outcome.items() if (mass := self.mass(pool)))
                    for outcome in body.outcomes
                ),
                default=0,
            )
        return self._made[body] - sum(n * min(map(self.mass, pools)) for pools, n in transition.inputs)

    def _search(self, transitions: list[Transition]) -> Pool | None:
        """A pool that may grow without bound, or None once the masses balance."""
        pending = deque(transition for transition in transitions if self._gain(transition) > 0)
        if not pending:
            return None
        self.is_uniform = False
        users: dict[Body, list[Transition]] = {}
        for transition in transitions:
            users.setdefault(transition.body, []).append(transition)
        makers: dict[Pool, list[Body]] = {}
        for body in users:
            for pool in body.pools:
                makers.setdefault(pool, []).append(body)
        effort = 1000 + 10 * len(transitions)
        while pending:
            transition = pending.popleft()
            if (gain := self._gain(transition)) <= 0:
                continue
            payers = [(pools, n) for pools, n in transition.inputs if all(map(self.mass, pools))]
            returned = _most_of_each(transition.body.outcomes)
            payers = [(pools, n) for pools, n in payers if len(pools) > 1 or returned.get(pools[0], 0) < n]
            if not payers or gain > _HEAVIEST or effort < 0:
                return self._pool_to_blame(transition, returned)
            pools, n = min(payers, key=lambda payer: len(makers.get(payer[0][0], ())))
            for pool in dict.fromkeys(pools):
                self._mass[pool] += -(-gain // n)
                for body in makers.get(pool, ()):
                    self._made.pop(body, None)
                    pending += users[body]
                    effort -= len(users[body]) + len(body.pools)
            effort -= len(returned)
        return None

    def _pool_to_blame(self, transition: Transition, made: Tokens) -> Pool:
        """The pool to name as growing. A channel that gains more than it gives is preferred."""
        taken = {pools[0]: n for pools, n in transition.inputs}
        return min(
            filter(self.mass, made), key=lambda pool: (made[pool] <= taken.get(pool, 0), not pool.is_channel)
        )
