"""Refuses the models that have no finite chain, because they read the time or draw from a continuum."""

from collections.abc import Iterable

from rhocalc.calculus.expressions import Reading
from rhocalc.calculus.processes import After
from rhocalc.calculus.terms import Term, subterms
from rhocalc.errors import Place, RhoError
from rhocalc.theory.theory import Theory


def require_finite(theory: Theory, terms: Term) -> None:
    for table in theory.tables.values():
        if table.is_trace:
            raise timed(f"the trace {table.name}", table.place)
    for event in theory.interventions:
        raise timed("`at`", event.block.place)
    rules = tuple([(key.price, key.update) for key in theory.all_keys])
    for part in subterms((rules, terms)):
        if type(part) is After:
            raise timed("`after`", part.place)
        if type(part) is Reading:
            require_timeless([part])
    require_no_draws((rules, terms, tuple([table.value for table in theory.tables.values()])))


def require_timeless(read: Iterable[Reading]) -> None:
    for reading in read:
        if reading.kind in ("now", "trace"):
            raise timed("`now`" if reading.kind == "now" else f"the trace {reading.subject}", reading.place)


def require_no_draws(terms: Term) -> None:
    for part in subterms(terms):
        if type(part) is Reading and part.kind == "draw":
            message = f"the outcomes of the random draw {part.subject}(...) cannot be listed"
            advice = "use `run`, or write the choice as a race between `instant` keys"
            raise RhoError("not-finite", f"{message}; {advice}", part.place)


def timed(what: str, place: Place | None) -> RhoError:
    message = f"{what} makes time part of the configuration, so only `run` can follow this model"
    return RhoError("not-finite", message, place)
