"""The stepper's history as a sequence of terms, which it finds by replaying the moves."""

from rhocalc import limits
from rhocalc.simulate.stepper.moves import Moves
from rhocalc.simulate.stepper.views import TermView
from rhocalc.syntax.latex import Derivation

LONGEST = 1000  # steps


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
