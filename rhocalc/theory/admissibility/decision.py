"""The four conditions of admissibility, each as questions for the search."""

from collections import Counter
from collections.abc import Iterator
from itertools import islice
from weakref import WeakKeyDictionary

from attrs import evolve

from rhocalc import limits
from rhocalc.calculus.printing import Printer, indexed, show
from rhocalc.calculus.terms import TRUE, Term
from rhocalc.logic.formulae import ANYTHING, And, Capture, Equal, Formula, Not, Or, is_structural
from rhocalc.logic.spatial import Comm, In, Out, Redex, Separation, as_term
from rhocalc.theory.admissibility.bounds import bound_by
from rhocalc.theory.admissibility.footprints import binds_one_way, close_pairs
from rhocalc.theory.admissibility.questions import Answer, Question, ask
from rhocalc.theory.admissibility.search import Budget
from rhocalc.theory.admissibility.verdict import Problem, Verdict
from rhocalc.theory.admissibility.wildcards import without
from rhocalc.theory.keys import Key
from rhocalc.theory.theory import Theory

MOST_PROBLEMS = 10
_STEPS, _STEPS_PER_KEY = 2_000_000, 1000
_PAIR_COST = 3
_KEYS_ASKED_SINGLY = 12
_RULES = Key("rules", (), Or((Comm((), ANYTHING), Out(ANYTHING, None, False))), TRUE, 0)
_verdicts: WeakKeyDictionary[Theory, Verdict] = WeakKeyDictionary()


def decide(theory: Theory) -> Verdict:
    if theory not in _verdicts:
        with limits.nesting(), limits.bulk():
            _verdicts[theory] = _Decision(theory).verdict()
    return _verdicts[theory]


def require(theory: Theory) -> None:
    """Refuse a refuted key set. `Theory.claim` checks an undecided one, redex by redex."""
    for problem in decide(theory).problems:
        raise problem.error()


def unsatisfiable(theory: Theory) -> list[Key]:
    """The keys that are proved to claim no redex at all."""
    budget = _budget(theory)
    doubtful = [key for key in theory.keys if not _is_plain(key) and is_structural(_formula(key))]
    return [key for key in doubtful if ask(Question([key]), lambda _: True, budget).is_none]


def _is_plain(key: Key) -> bool:
    formula = _formula(key)
    return (
        _has_rule_shape(formula)
        and key.where is TRUE
        and not any(type(part) in (And, Not) for part in formula.walk())
    )


def _budget(theory: Theory) -> Budget:
    return Budget(_STEPS + _STEPS_PER_KEY * len(theory.keys))


def _formula(key: Key) -> Formula:
    assert key.formula
    return key.formula


def _has_rule_shape(formula: Formula) -> bool:
    if type(formula) is And or type(formula) is Or:
        return (any if type(formula) is And else all)(map(_has_rule_shape, formula.operands))
    if type(formula) is Separation:
        receipts = [part for part in formula.operands if type(part) is In]
        channels = [part.channel for part in formula.operands if type(part) is Out]
        return (
            len(receipts) == 1 == len(formula.operands) - len(channels)
            and Counter(receipts[0].channels) == Counter(channels)
            and all(type(channel) is Equal for channel in channels)
        )
    return type(formula) is Comm or (type(formula) is Out and formula.persistent is False)


def _text(witness: Redex | Term) -> str:
    return show(as_term(witness))


class _Decision:
    def __init__(self, theory: Theory) -> None:
        self.theory = theory
        self.budget = _budget(theory)
        self.doubts: list[str] = []

    def verdict(self) -> Verdict:
        problems = tuple(islice(self._problems(), MOST_PROBLEMS + 1))
        depth: int | None = max((_formula(key).depth() for key in self.theory.keys), default=0)
        if any(problem.kind == "not-structural" for problem in problems):
            depth = None
        if len(problems) > MOST_PROBLEMS:
            return Verdict(False, depth, problems[:-1], f"only the first {MOST_PROBLEMS} problems are listed")
        others = f" (and {len(self.doubts) - 1} more)" * (len(self.doubts) > 1)
        reason = f"could not decide whether {self.doubts[0]}{others}" if self.doubts else ""
        return Verdict(False if problems else None if reason else True, depth, problems, reason)

    def _witness(self, answer: Answer, whether: str) -> Redex | Term | None:
        if answer.doubt:
            self.doubts.append(f"{whether}: {answer.doubt}")
        return answer.witness

    def _problems(self) -> Iterator[Problem]:
        sound = []
        for key in self.theory.keys:
            problem = self._structure(key) or self._indices(key) or self._shape(key)
            if problem:
                yield problem
            else:
                sound.append(key)
        for key in sound:
            if not binds_one_way(_formula(key), key.where):
                yield from self._ambiguity(key)
        for first, second, is_close in close_pairs(sound):
            self.budget.left -= _PAIR_COST
            if self.budget.left < 0:
                self.doubts.append("the remaining keys overlap: the search ran past its budget")
                break
            if is_close:
                yield from self._overlap(first, second)
        if self.theory.default is None and len(sound) == len(self.theory.keys):
            yield from self._gap()

    def _structure(self, key: Key) -> Problem | None:
        if is_structural(_formula(key)):
            return None
        summary = f"the key {key.name} uses can, must or nu, so it is not judged on the redex alone"
        repair = (
            "take the modality out; to gate a redex on its surroundings, use a `cost` or `count` in the rate"
        )
        return Problem("not-structural", (key.name,), (key.place,), summary, None, repair)

    def _indices(self, key: Key) -> Problem | None:
        bound = bound_by(_formula(key))
        missing = ", ".join(index.text for index in key.indices if index not in bound)
        if not missing:
            return None
        loose = evolve(key, where=TRUE)
        answer = ask(
            Question([loose]), lambda r: any(None in found for found in loose.bindings(r)), self.budget
        )
        return Problem(
            "not-a-refinement",
            (key.name,),
            (key.place,),
            f"the key {key.name} does not bind {missing} on every branch",
            None if answer.witness is None else _text(answer.witness),
            f"use {missing} on each side of every `or` and outside `not`, or split the key",
        )

    def _shape(self, key: Key) -> Problem | None:
        if _has_rule_shape(_formula(key)):
            return None
        answer = ask(
            Question([key], [_RULES], any_term=True),
            lambda term: bool(key.bindings(term)) and not _RULES.bindings(term),
            self.budget,
        )
        witness = self._witness(answer, f"{key.name} holds only of redexes")
        if witness is None:
            return None
        repair = "write it with comm(...), or add `and comm(_...)`"
        if _formula(key).sizes()[1] == 1:
            repair = "write leak(N) for a message that is discarded, or comm(N) for one that is received"
        summary = f"the key {key.name} holds of a term that is neither a communication nor a leak"
        return Problem("not-a-refinement", (key.name,), (key.place,), summary, _text(witness), repair)

    def _ambiguity(self, key: Key) -> Iterator[Problem]:
        answer = ask(Question([key, key], differently=True), lambda r: len(key.bindings(r)) > 1, self.budget)
        witness = self._witness(answer, f"{key.name} binds its indices in only one way")
        if witness is not None:
            first, second = (indexed(key.name, values) for values in key.bindings(witness)[:2])
            names = [index.text for index in key.indices if not index.collects]
            example = f", such as `where {names[-2]} < {names[-1]}`" if len(names) > 1 else ""
            repair = f"add a `where` that picks one binding{example}, or collect the binds with `j...`"
            summary = f"the key {key.name} claims one redex twice, as {first} and as {second}"
            yield Problem("overlap", (key.name,), (key.place,), summary, _text(witness), repair)

    def _overlap(self, *keys: Key) -> Iterator[Problem]:
        answer = ask(Question(keys), lambda redex: all(key.bindings(redex) for key in keys), self.budget)
        names = tuple(key.name for key in keys)
        witness = self._witness(answer, f"{' and '.join(names)} overlap")
        if witness is not None:
            claims = " and ".join(indexed(key.name, key.bindings(witness)[0]) for key in keys)
            places = tuple(key.place for key in keys)
            summary = f"the keys {claims} both claim one redex"
            yield Problem("overlap", names, places, summary, _text(witness), self._overlap_repair(*keys))

    def _overlap_repair(self, first: Key, second: Key) -> str:
        """Advice that takes the narrower key's redexes out of the wider one."""
        first_within, second_within = (
            ask(Question([one], [other]), lambda _: True, self.budget).is_none
            for one, other in ((first, second), (second, first))
        )
        if first_within and second_within:
            return f"{first.name} and {second.name} claim the same redexes; merge them, or delete one"
        narrow, wide = (second, first) if second_within else (first, second)
        formula = _formula(narrow)
        variables = [part.variable for part in formula.walk() if type(part) is Capture]
        is_pattern = narrow.where is TRUE and len(set(variables)) == len(variables)
        if not is_pattern or any(type(part) is Not and part.free for part in formula.walk()):
            return f"use a `where` or `and not ...` in {wide.name} to leave out what {narrow.name} claims"
        text = without(formula, set(narrow.indices)).operand(Printer())
        advice = f"add `and not {text}` to {wide.name}"
        return advice + ", after putting its formula in brackets" * (
            _formula(wide).operand(Printer())[0] == "("
        )

    def _gap(self) -> Iterator[Problem]:
        """Look for a redex that no key claims. Only keys that have claimed a candidate enter the search."""
        asked: list[Key] = []
        met: list[Key] = []

        def is_unclaimed(redex: Redex | Term) -> bool:
            assert type(redex) is Redex  # the question leaves out leaks
            rivals = self.theory.rivals([message.channel for message in redex.messages])
            claimants = [key for key in rivals if key.bindings(redex)]
            met.extend(key for key in claimants if key not in asked and key not in met)
            return not claimants

        while True:
            answer = ask(Question([], asked, leaks=False), is_unclaimed, self.budget, give_up=lambda: met)
            if answer.witness is not None or not met:
                break
            asked = asked + met if len(asked) < _KEYS_ASKED_SINGLY else list(self.theory.keys)
            met.clear()
        if (witness := self._witness(answer, "every communication has a key")) is not None:
            summary = "no key claims this communication, and there is no default"
            yield Problem(
                "gap", (), (), summary, _text(witness), "add `default { rate 0; }`, or a key for it"
            )
