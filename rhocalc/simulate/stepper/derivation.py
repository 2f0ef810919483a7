"""The stepper's history as a sequence of terms, which it finds by replaying the moves."""

from typing import NamedTuple

from rhocalc import limits
from rhocalc.simulate.stepper.moves import Moves
from rhocalc.simulate.stepper.views import TermView
from rhocalc.syntax.latex import escaped, latex

LONGEST = 1000  # steps


class Derivation(NamedTuple):
    """A sequence of steps: the source of each term, and the label of each step between two of them."""

    terms: tuple[str, ...]
    labels: tuple[str, ...]

    def __repr__(self) -> str:
        steps = zip(self.labels, self.terms[1:], strict=True)
        return "\n".join([self.terms[0], *(f"--{label}--> {term}" for label, term in steps)])

    def latex(self) -> str:
        arrows = ["", *(rf"\xrightarrow{{\mathsf{{{escaped(label)}}}}}\;" for label in self.labels)]
        rows = [f"{arrow} & {latex(term)}" for arrow, term in zip(arrows, self.terms, strict=True)]
        return "\\begin{aligned}\n" + " \\\\\n".join(rows) + "\n\\end{aligned}"

    def _repr_latex_(self) -> str:
        return f"$${self.latex()}$$"


def derivation(moves: Moves) -> Derivation:
    history, run = list(moves.history.moves), moves.run
    limits.within(sum(move.steps for move in history), LONGEST, "steps in a derivation")
    backwards: list[tuple[str, str]] = []  # each step's label, and the term that it leads to
    with moves.moving():
        for move in reversed(history):
            last = TermView(run.engine)
            run.rewind(move.before)
            start, steps = run.snapshot(), []
            if move.what.startswith("fire ") or not move.events:
                steps.append((move.what.removeprefix("fire "), str(last)))
            else:
                if move.landmarks and move.landmarks[0].bookmark.events == run.events:
                    run.rewind(move.landmarks[0])  # the move began by rebuilding the engine
                for _ in range(move.events):
                    if run.advance(steps=1) == "interrupted":
                        raise KeyboardInterrupt
                    steps.append((moves.witness.firings()[-1].key, str(TermView(run.engine))))
                if str(last) != steps[-1][1]:  # something arrived after the last event
                    steps.append((move.what, str(last)))
                run.rewind(start)
            backwards += reversed(steps)
        first = str(TermView(run.engine))
        run.rewind(run.committed)
    return Derivation((first, *(term for _, term in backwards[::-1])), tuple(x for x, _ in backwards[::-1]))
