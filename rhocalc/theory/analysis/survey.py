"""Every message and receipt that a model could ever hold, found without running it."""

from collections.abc import Iterator
from typing import NamedTuple

from rhocalc.calculus.expressions import Copies, If, Loop, Match, Op
from rhocalc.calculus.processes import After, New, Par, Send
from rhocalc.calculus.receipts import Bind, Receipt
from rhocalc.calculus.recursion import Call
from rhocalc.calculus.terms import Compound, Constant, Name, Node, Symbol, Term, is_closed
from rhocalc.theory.keys import Add, statements
from rhocalc.theory.theory import Theory

UNKNOWN = Constant("_")  # a channel, or an item of one, that is computed during a run


class Sent(NamedTuple):
    channel: Term
    arity: int
    persistent: bool
    is_quoted: bool  # it is data, and is sent only if something runs it


class Survey:
    """Walks the first term, what `at` blocks add, and the sides of equations."""

    def __init__(self, theory: Theory, term: Term) -> None:
        self.sends: list[Sent] = []
        self.receipts: list[Receipt] = []
        self.quoted_receipts: list[Receipt] = []
        self.passed: set[Name] = set()  # the names that a computed channel may turn out to be
        self.runs_data = False
        self.has_delays = False
        self.private: dict[Node, Name] = {}  # one stand-in for all the names that a `new` makes
        self._seen: set[tuple[int, bool]] = set()
        added = [
            step.process
            for key in theory.keys_and_ats
            for step in statements(key.update)
            if type(step) is Add
        ]
        sides = [side for equation in theory.equations for side in (equation.left, equation.right)]
        for process in (term, *added, *sides):
            self._process(process, False)
        if not self.runs_data:
            self.sends = [sent for sent in self.sends if not sent.is_quoted]
            self.quoted_receipts = []

    def channel(self, term: Term) -> Term:
        """A closed term, with UNKNOWN for whatever is not known yet."""
        if not isinstance(term, Node) or not term.free:
            return term
        if type(term) is Op and term.name == "list":
            return tuple(map(self.channel, term.args))
        return self.private.get(term, UNKNOWN)

    def channels(self, bind: Bind) -> tuple[Term, ...]:
        channel = self.channel(bind.channel)
        if bind.threshold is None:
            return (channel,)
        return channel if type(channel) is tuple else (UNKNOWN,)

    def delivered(self, send: Send) -> Iterator[Sent]:
        """The message that a send leaves behind. One that prints leaves none, or an acknowledgement."""
        if type(send.channel) is not Name or not send.channel.uri:
            yield Sent(self.channel(send.channel), len(send.values), send.persistent, False)
        elif send.channel.uri.endswith("Ack") and len(send.values) > 1:
            yield Sent(self.channel(send.values[1]), 1, False, False)

    def _is_new(self, term: Term, is_quoted: bool) -> bool:
        """Alternatives share one body, and a network's receipts one table: each is walked once."""
        mark = id(term), is_quoted
        if mark in self._seen:
            return False
        self._seen.add(mark)
        return True

    def _process(self, term: Term, is_quoted: bool) -> None:
        if type(term) is Send:
            self.sends += [
                sent._replace(is_quoted=True) if is_quoted else sent for sent in self.delivered(term)
            ]
            self._data(term.values)
            self._choice(term.channel)
        elif type(term) is Receipt:
            (self.quoted_receipts if is_quoted else self.receipts).append(term)
            for arm in term.arms:
                for bind in arm.binds:
                    self._choice(bind.channel)
                if self._is_new(arm.body, is_quoted):
                    self._process(arm.body, is_quoted)
        elif type(term) is Call:
            self._data(term.args)
            if self._is_new(term.definition, is_quoted):
                self._process(term.definition.body, is_quoted)
        elif (inner := subprocesses(term)) is not None:
            if type(term) is New:
                for name in term.names:
                    self.private.setdefault(name, Name(name.text if isinstance(name, Symbol) else ""))
            self.has_delays |= type(term) is After
            self._data(term.subject if type(term) is Match else term.ranges if type(term) is Loop else ())
            for part in inner:
                self._process(part, is_quoted)
        elif not is_closed(term) and term not in self.private:
            self.runs_data = True
            self._data(term)

    def _choice(self, channel: Term) -> None:
        """A computed channel, such as `c ? a : b`, may be any name that it mentions."""
        if not is_closed(channel) and channel not in self.private:
            self._data(channel)

    def _data(self, term: Term) -> None:
        if type(term) is Name:
            self.passed.add(term)
        elif isinstance(term, Symbol) and term in self.private:
            self.passed.add(self.private[term])
        elif isinstance(term, tuple) and (len(term) < 8 or self._is_new(term, True)):
            for item in term:
                self._data(item)
        elif isinstance(term, Compound) and self._is_new(term, True):
            if type(term) in (Send, Receipt, New, Call):
                self._process(term, True)
            self._data(term.fields())


def subprocesses(term: Term) -> list[Term] | None:
    """The processes directly under a term that only composes, chooses, repeats, delays or names them."""
    if type(term) is Par:
        return list(term.parts)
    if type(term) is Call:
        return [term.definition.body]
    if type(term) is If:
        return [term.then, term.otherwise]
    if type(term) is Match:
        return [case.body for case in term.cases]
    if isinstance(term, New | After | Copies) or (type(term) is Loop and term.kind == "par"):
        return [term.body]
    return None


def is_known(channel: Term) -> bool:
    return all(map(is_known, channel)) if type(channel) is tuple else channel is not UNKNOWN
