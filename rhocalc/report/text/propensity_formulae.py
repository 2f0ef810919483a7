"""Each receipt's propensity as a formula in weights and counts, such as a neuron's sum of w * m."""

import math
from collections import Counter
from collections.abc import Iterator
from fractions import Fraction
from itertools import chain, islice, product

from rhocalc import limits
from rhocalc.calculus.expressions import If, Op
from rhocalc.calculus.operators import OPERATORS
from rhocalc.calculus.printing import brief, channel_text, show
from rhocalc.calculus.processes import NIL, Send
from rhocalc.calculus.receipts import Arm, Bind, Receipt
from rhocalc.calculus.terms import Term, Var, evaluate
from rhocalc.calculus.values import number
from rhocalc.engine.network.network import Network
from rhocalc.engine.network.redexes import bindings
from rhocalc.engine.network.species import inside
from rhocalc.errors import RhoError
from rhocalc.logic.formulae import Equal
from rhocalc.logic.spatial import Redex
from rhocalc.syntax.program import Program
from rhocalc.theory.rates import is_op, rate_of
from rhocalc.theory.theory import Theory

MOST_SUMMANDS = 64


def propensity_formulae(program: Program) -> dict[str, str]:
    """For each receipt of the first term, the propensity of one copy, in the language of observables.

    Where the rate or a pattern tells messages apart, `count(x!(1))` counts one kind of them.
    """
    with limits.nesting():
        net = Network.start(program.theory, program.term)
        first = [part for species in net.counts() for part in inside(species)]
        net.anticipate()
        known: dict[Term, dict[Send, None]] = {}
        for part in (part for species in net.species for part in inside(species)):
            if type(part) is Send:
                known.setdefault(part.channel, {})[part] = None
        formulae: dict[str, str] = {}
        for receipt in dict.fromkeys(part for part in first if type(part) is Receipt):
            name = brief(receipt, 100)
            name += f" ({len(formulae) + 1})" * (name in formulae)
            formulae[name] = _formula(program.theory, receipt, known)
        return formulae


def _formula(theory: Theory, receipt: Receipt, known: dict[Term, dict[Send, None]]) -> str:
    gates: set[str] = set()
    groups = (Arm(binds, arm.body) for arm in receipt.arms for binds in _groups(arm.binds))
    summands: list[str] = []
    for group in islice(groups, MOST_SUMMANDS):
        summands += _summands(theory, receipt, group, known, gates)
    total = sum(arm.groups for arm in receipt.arms)
    text = " + ".join(summands[:MOST_SUMMANDS]) or "0"
    if total > MOST_SUMMANDS or len(summands) > MOST_SUMMANDS:
        text += f" + … (over {total:,} groups)"
    gates |= {"within capacity"} if theory.blocks and summands else set()
    return text + f"  // each while it is {' and '.join(sorted(gates))}" * bool(gates)


def _groups(binds: tuple[Bind, ...]) -> Iterator[tuple[Bind, ...]]:
    """One at a time, since a threshold may stand for very many."""
    if not binds:
        yield ()
        return
    for chosen in binds[0].subsets():
        yield from (chosen + rest for rest in _groups(binds[1:]))


def _summands(
    theory: Theory, receipt: Receipt, group: Arm, known: dict[Term, dict[Send, None]], gates: set[str]
) -> list[str]:
    offers = [known.get(bind.channel) or [_sample(bind)] for bind in group.binds]
    choices = [
        [message for message in offer if bindings(bind, message) is not None]
        for bind, offer in zip(group.binds, offers, strict=True)
    ]
    fillings = list(islice(product(*choices), MOST_SUMMANDS + 1))
    rates = [_rate(theory, Redex(group, receipt.persistent, messages), gates) for messages in fillings]
    if len(set(rates)) == 1 and list(map(len, choices)) == list(map(len, offers)):
        channels = Counter(f"count({channel_text(bind.channel)})" for bind in group.binds)
        return [_times(rates[0], channels)] * (rates[0] != 0)
    counts = {message: f"count({show(message)})" for choice in choices for message in choice}
    ways = Counter(frozenset(Counter(messages).items()) for messages in fillings)
    summands = []
    for rate, messages in zip(rates, fillings, strict=True):
        if rate != 0:
            taken = Counter(counts[message] for message in messages)
            shared = ways[frozenset(Counter(messages).items())]
            summands.append(_times(rate, taken, shared))
    return summands + ["…"] * (len(fillings) > MOST_SUMMANDS)


def _sample(bind: Bind) -> Send:
    """A message for a channel on which none is known."""
    wanted = (pattern.value if type(pattern) is Equal else NIL for pattern in bind.patterns or ())
    return Send(bind.channel, tuple(wanted))


def _rate(theory: Theory, redex: Redex, gates: set[str]) -> Term:
    try:
        claim = theory.claim(redex)
        assert claim
        key, indices = claim
        rate = evaluate(rate_of(key), key.env(indices))
        geometry = math.prod(Fraction(str(theory.geometry(message.channel))) for message in redex.messages)
    except RhoError:
        return Var("undefined")
    gates |= {"funded"} if key.costs and rate != 0 else set()
    if rate == 0 or geometry == 0:
        return 0
    return evaluate(Op("*", (number(Fraction(geometry)), rate)))


def _times(rate: Term, taken: Counter[str], shared: int = 1) -> str:
    """A rate times the number of sets of messages, each of which `shared` fillings divide between them."""
    counts = [f"({count} - {n})" if n else count for count, copies in taken.items() for n in range(copies)]
    orders = shared * math.prod(map(math.factorial, taken.values()))
    return " * ".join([*_factors(rate), *counts]) + f" / {orders}" * (orders > 1)


def _factors(term: Term) -> Iterator[str]:
    if is_op(term, "prod") and is_op(term.args[0], "list"):
        yield from chain.from_iterable(map(_factors, term.args[0].args))
    elif is_op(term, "*"):
        yield from chain.from_iterable(map(_factors, term.args))
    elif term != 1:
        is_call = type(term) is Op and OPERATORS[term.name].notation in ("function", "method")
        yield show(term) if is_call or type(term) not in (Op, If) else f"({show(term)})"
