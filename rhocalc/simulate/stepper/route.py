"""The answer to the stepper's `find`: a shortest sequence of firings that reaches a condition."""

from collections.abc import Iterator
from typing import Any

from attrs import define

from rhocalc.exact.statespace.steps import Step
from rhocalc.simulate.stepper.display import Block, Shown, Table, plural

STATES = 20_000  # the bound on a search, unless another is given


@define(repr=False)
class Route(Shown):
    """`firings` is None when none was found. `complete` then says whether every configuration was tried."""

    condition: str
    firings: list[Step] | None
    states: int
    depth: int  # every sequence of at most this many firings was tried
    complete: bool
    timed: bool  # whether letting time pass could lead elsewhere

    def blocks(self) -> Iterator[Block]:
        searched = plural(self.states, "configuration")
        if self.firings:
            rows = [(f"{n}.", step.key, step.redex[:200]) for n, step in enumerate(self.firings, 1)]
            yield Table("rlw", (), rows, wraps_source=True)
            yield f"{plural(len(rows), 'firing')}, and no fewer will do ({searched} searched)"
        elif self.firings is not None:
            yield "the condition holds already"
        elif self.complete:
            yield f"no sequence of firings reaches it: there {'is' if self.states == 1 else 'are'} {searched}"
        else:
            tried = f"not found in {plural(self.depth, 'firing')} or fewer"
            yield f"{tried}; the search stopped at its bound of {searched}, so a longer sequence may exist"
        if self.timed and self.firings != []:
            yield "time stood still in this search: no `after` or `at` arrived, and no trace decayed"

    def as_dict(self) -> dict[str, Any]:
        steps = [{"key": step.key, "redex": step.redex} for step in self.firings or ()]
        fields = {name: getattr(self, name) for name in ("states", "depth", "complete", "timed")}
        return {"firings": None if self.firings is None else steps, **fields}
