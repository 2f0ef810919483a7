"""What `check` finds: the verdict on the keys, what each claims at the start, warnings and finiteness."""

import io
import math
from collections.abc import Iterator
from itertools import chain, islice
from operator import itemgetter
from typing import Any, NamedTuple

from attrs import frozen
lazy from rich.console import Console, Group, RenderableType
lazy from rich.text import Text

from rhocalc import limits
from rhocalc.calculus.expressions import If, Loop, Op, Reading, suspended
from rhocalc.calculus.printing import brief, shortened
from rhocalc.calculus.terms import FALSE, READY, TRUE, Budget, Term, is_dynamic
from rhocalc.engine.interface import Family, Inspection
from rhocalc.report.text.tables import figure, table
from rhocalc.simulate.run.engines import first_engine
from rhocalc.syntax.program import Program
from rhocalc.theory.admissibility import Problem, decide
from rhocalc.theory.analysis.finiteness import finiteness
from rhocalc.theory.analysis.survey import Survey
from rhocalc.theory.analysis.warnings import warnings
from rhocalc.theory.keys import Key
from rhocalc.theory.rates import is_op
from rhocalc.theory.theory import Theory

MOST_ROWS = 16
_LONGEST_TEXT = 200
_HTML = '<pre style="font-family:monospace; font-size:12px; white-space:pre; overflow-x:auto">{code}</pre>'


class KeyRow(NamedTuple):
    key: str
    formula: str
    depth: int
    initial: str  # the rate or amplitude, with each weight at its initial value
    redexes: float
    propensity: float


class RedexRow(NamedTuple):
    """Alike redexes. Their propensity is `copies` times the four factors that follow it."""

    key: str
    redex: str
    copies: float
    rate: float
    geometry: float
    funded: bool
    within_capacity: bool
    propensity: float


@frozen(repr=False)
class Report:
    admissible: bool | None  # None is undecided, and `reason` says why
    depth: int | None
    problems: tuple[Problem, ...]
    reason: str
    warnings: tuple[str, ...]
    finite: bool | None
    finite_reason: str
    propensity: float | None = None  # this and what follows are at the start; a refuted key set has none
    keys: tuple[KeyRow, ...] = ()
    redexes: tuple[RedexRow, ...] = ()  # a sample that takes from each key in turn
    redex_kinds: int = 0  # how many rows there would be in all
    instant: bool = False  # whether an instant step is enabled; `propensity` leaves those out

    def as_dict(self) -> dict[str, Any]:
        return {
            "admissible": self.admissible,
            "depth": self.depth,
            "problems": [problem.as_dict() for problem in self.problems],
            "reason": self.reason,
            "warnings": list(self.warnings),
            "finite": self.finite,
            "finite_reason": self.finite_reason,
            "propensity": self.propensity,
            "keys": [row._asdict() for row in self.keys],
            "redexes": [row._asdict() for row in self.redexes],
            "redex_kinds": self.redex_kinds,
            "instant": self.instant,
        }

    def __rich__(self) -> RenderableType:
        return Group(*self._sections())

    def __repr__(self) -> str:
        return "\n".join(line.rstrip() for line in self._recorded().export_text().splitlines())

    def _repr_html_(self) -> str:
        return self._recorded().export_html(inline_styles=True, code_format=_HTML)

    def _recorded(self) -> Console:
        console = Console(file=io.StringIO(), record=True, width=140, force_jupyter=False)
        console.print(self)
        return console

    def _sections(self) -> Iterator[RenderableType]:
        def line(head: str, style: str, rest: str = "") -> Text:
            return Text.assemble((head, style), rest)

        for problem in self.problems:
            yield line(f"{problem.kind}: ", "bold red", f"{problem}\n")
        if self.keys:
            yield from self._tables()
        for warning in self.warnings:
            yield line("warning: ", "yellow", warning)
        if self.admissible is False:
            count = f"{len(self.problems)} problem{'s' * (len(self.problems) > 1)}"
            yield line("Not admissible", "bold red", f": {count}{f'; {self.reason}' * bool(self.reason)}.")
            return
        if self.admissible:
            yield line("Admissible", "bold green", f": every redex has one price. Depth bound {self.depth}.")
        else:
            yield line("Undecided", "bold yellow", f": {self.reason}. Each redex is checked as it arises.")
        finite = {True: "Finite", False: "Not finite", None: "Perhaps infinite"}[self.finite]
        yield line(finite, "bold", f": {self.finite_reason}.")
        yield Text(f"Total propensity at the start: {figure(self.propensity)}.")
        if self.instant:
            yield Text("Instant steps fire first. For them, the propensity shown is a weight.")

    def _tables(self) -> Iterator[RenderableType]:
        keys = (
            [key, shortened(formula, 70), str(depth), shortened(initial, 40), *map(figure, figures)]
            for key, formula, depth, initial, *figures in sorted(self.keys, key=self._prominence)
        )
        headers = ["key", "formula", "depth", "initial rate", "redexes", "propensity"]
        yield table(headers, keys, len(self.keys), MOST_ROWS)
        yield ""
        if self.redexes:
            rows = (
                [shortened(key, 30), redex, *map(figure, figures)] for key, redex, *figures in self.redexes
            )
            headers = ["key", "redex", "copies", "rate", "geometry", "funded", "capacity", "propensity"]
            yield table(headers, rows, self.redex_kinds, MOST_ROWS)
            yield ""

    def _prominence(self, row: KeyRow) -> bool:
        """If the table must be cut, the keys that claim something go first."""
        return len(self.keys) > MOST_ROWS and not row.redexes


def check(program: Program) -> Report:
    theory = program.theory
    verdict = decide(theory)
    with limits.nesting(), limits.bulk():
        survey = Survey(theory, program.term)
        remarks = tuple(warnings(theory, survey, program.scope.used))
        start = () if verdict.admissible is False else _start(program)
        return Report(*verdict, remarks, *finiteness(theory, survey), *start)


def _start(program: Program) -> tuple[float, tuple[KeyRow, ...], tuple[RedexRow, ...], int, bool]:
    theory, engine = program.theory, first_engine(program)
    claimed: dict[Key, list[Family]] = {key: [] for key in theory.all_keys}
    for family in chain(engine.families(blocked=False), engine.families(blocked=True)):
        claimed[family.key].append(family)
    keys = [
        KeyRow(
            _heading(key),
            _formula(key),
            key.formula.depth() if key.formula else 0,
            "amplitude " * key.is_amplitude
            + "instant " * key.is_instant
            + brief(initial_price(key.price, theory), _LONGEST_TEXT),
            sum(family.multiplicity for family in own),
            sum(family.propensity for family in own),
        )
        for key, own in claimed.items()
    ]
    sampled = [
        islice((one for family in own for one in family.redexes), MOST_ROWS) for own in claimed.values()
    ]
    turns = sorted((turn, key, one) for key, own in enumerate(sampled) for turn, one in enumerate(own))
    rows = [_row(engine.inspect(one)) for _, _, one in sorted(turns[:MOST_ROWS], key=itemgetter(1))]
    families = [family for own in claimed.values() for family in own]
    total = math.fsum(family.propensity for family in families if not family.key.is_instant)
    instant = any(family.propensity for family in families if family.key.is_instant)
    return total, tuple(keys), tuple(rows), sum(len(family.redexes) for family in families), instant


def _row(found: Inspection) -> RedexRow:
    factors = found.rate, found.geometry, found.funded, found.within_capacity
    return RedexRow(found.shape.label, found.shape.text(60), found.multiplicity, *factors, found.propensity)


def _heading(key: Key) -> str:
    indices = ", ".join(index.text + "..." * index.collects for index in key.indices)
    return f"{key.name}[{indices}]" if indices else key.name


def _formula(key: Key) -> str:
    if key.formula is None:
        return "any other communication"
    where = "" if key.where is TRUE else f" where {_condition(key.where)}"
    return shortened(brief(key.formula, _LONGEST_TEXT) + where, _LONGEST_TEXT)


def _condition(where: Term) -> str:
    """The elaborator turns `and` and `or` into conditionals, and this turns them back."""
    if type(where) is If and where.otherwise is FALSE:
        rest = "" if where.then is TRUE else f" and {_condition(where.then)}"
        return _condition(where.condition) + rest
    if type(where) is If and where.then is TRUE:
        return f"({_condition(where.condition)} or {_condition(where.otherwise)})"
    if is_op(where, "not") and type(where.args[0]) is If:
        return f"not ({_condition(where.args[0])})"
    return brief(where, _LONGEST_TEXT)


def initial_price(price: Term, theory: Theory) -> Term:
    """A rate or an amplitude, with each weight replaced by its initial value."""

    def expanded(term: Term) -> Term:
        if not is_dynamic(term):
            return term
        if type(term) is Reading and term.kind == "weight":
            weight = theory.tables[term.subject]
            return suspended(
                weight.value, {READY: Budget(), **dict(zip(weight.indices, term.args, strict=True))}
            )
        if type(term) is Op:
            return Op(term.name, tuple(map(expanded, term.args)))
        if type(term) is Loop:
            return Loop(term.kind, term.ranges, expanded(term.body))
        if type(term) is If:
            return If(expanded(term.condition), expanded(term.then), expanded(term.otherwise))
        return term

    return suspended(expanded(price), {READY: Budget()})
