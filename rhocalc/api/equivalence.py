"""What `model.equivalent(p, q)` gives: whether two processes behave alike and, if not, how they differ."""

from collections.abc import Iterator, Mapping
from itertools import groupby
from typing import Any, Literal

from attrs import frozen

from rhocalc import limits
from rhocalc.api.exploration import named_observables
from rhocalc.calculus.printing import shortened
from rhocalc.calculus.terms import Term
from rhocalc.errors import RhoError
from rhocalc.exact.chain import Progress
from rhocalc.exact.equivalence.comparison import SIDES, Difference, difference
from rhocalc.exact.queries.labelling import reads_history
from rhocalc.exact.statespace.space import StateSpace
from rhocalc.syntax.elaboration.scope import PROCESS
from rhocalc.syntax.program import Program
lazy from rhocalc.simulate.stepper.route import Route

_SHOWN = 20  # runs of equal steps, at each end of a side of a witness


@frozen(repr=False)
class Equivalence:
    """It is true if the processes are equivalent. `difference` has the steps of the witness in full."""

    congruent: bool
    timed: bool
    states: tuple[int, ...]  # of each side
    difference: Difference | None

    @property
    def equivalent(self) -> bool:
        return self.difference is None

    @property
    def witness(self) -> str | None:
        """The steps that lead each side to a pair that differs, and how it differs."""
        return None if self.difference is None else "\n".join(_witness(self.difference))

    def route(self, side: Literal["P", "Q"]) -> Route:
        """One side's steps in the witness, for a stepper that holds that process to `follow`."""
        if self.difference is None:
            raise RhoError("model", "the processes are equivalent, so there is no witness to follow")
        n = SIDES.index(side)
        steps = self.difference.steps[n]
        return Route("true", steps, self.states[n], len(steps), complete=False, timed=False)

    def __bool__(self) -> bool:
        return self.equivalent

    def __repr__(self) -> str:
        relation = "Markovian bisimilarity" if self.timed else "weak barbed bisimilarity"
        lines = [
            f"congruent   {'yes' if self.congruent else 'no'}",
            f"equivalent  {'yes' if self else 'no'} ({relation})",
            "states      {:,} and {:,}".format(*self.states),
        ]
        return "\n".join([*lines, "", self.witness] if self.witness else lines)

    def as_dict(self) -> dict[str, Any]:
        verdicts = {"congruent": self.congruent, "equivalent": self.equivalent, "states": self.states}
        if self.difference is None:
            return verdicts
        steps = [[{"key": step.key, "redex": step.redex} for step in side] for side in self.difference.steps]
        return verdicts | {"witness": self.witness, "steps": steps}


def compare(
    program: Program,
    left: str | Term,
    right: str | Term,
    timed: bool = True,
    observe: Mapping[str, str] | None = None,
    max_states: int | None = None,
    progress: Progress | None = None,
) -> Equivalence:
    theory = program.theory
    theory.require_classical()
    observables = theory.observables if observe is None else named_observables(program, observe)
    for one in observables:
        if reads_history(one.value):
            message = f"{one.family} reads `fired` or `now`, so it cannot be seen of a configuration"
            raise RhoError("model", f"{message}; choose what is seen with --observe", one.place)
    with limits.nesting():
        terms = [
            program.read(side, PROCESS, f"<{name}>") if isinstance(side, str) else side
            for name, side in zip(SIDES, (left, right), strict=True)
        ]
        spaces = []
        for name, term in zip(SIDES, terms, strict=True):
            try:
                spaces.append(StateSpace(theory, term, max_states, progress))
            except RhoError as error:
                raise RhoError(error.kind, f"in {name}, {error.message}", error.place) from None
        states = tuple([space.chain.states for space in spaces])
        return Equivalence(terms[0] == terms[1], timed, states, difference(spaces, observables, timed))


def _witness(found: Difference) -> Iterator[str]:
    for name, steps, seen in zip(SIDES, found.steps, found.seen, strict=True):
        runs = [(step, len([*run])) for step, run in groupby(steps)]
        lines = [
            f"  {step.key}{f', {n:,} times' * (n > 1)}: {shortened(step.redex, 160)}" for step, n in runs
        ]
        if len(lines) > 2 * _SHOWN + 1:
            lines[_SHOWN:-_SHOWN] = [f"  … {sum(n for _, n in runs[_SHOWN:-_SHOWN]):,} more steps …"]
        if steps:
            yield from (f"{name} fires", *lines, f"  and then shows {seen}")
        elif seen:
            yield f"{name} stays at its start, and shows {seen}"
    yield f"{found.reason}."
