"""What `model.explore()` gives: the chain over the reachable configurations, and answers about it."""

import os
import warnings
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
lazy import networkx as nx
lazy import pandas as pd
lazy from matplotlib import pyplot
lazy from matplotlib.axes import Axes
lazy from matplotlib.figure import Figure
lazy from scipy.sparse import csr_array

from rhocalc import limits
from rhocalc.errors import RhoError
from rhocalc.exact.chain import Progress, Vector
from rhocalc.exact.queries.answers import Checker
from rhocalc.exact.queries.conditions import placed_in, read_condition
from rhocalc.exact.queries.labelling import reads_history
from rhocalc.exact.queries.parsing import Query, read_query
from rhocalc.exact.statespace.reduction_graph import captions, reduction_graph
from rhocalc.exact.statespace.space import StateSpace
from rhocalc.files import replacing
from rhocalc.formats import chain_files
from rhocalc.syntax.program import Program
from rhocalc.theory.theory import Observable
lazy from rhocalc.exact.equivalence.quotient import Classes, QuotientChecker
lazy from rhocalc.exact.symbolic.closed_forms import ClosedForm, closed_forms
lazy from rhocalc.report.plots import canvas
lazy from rhocalc.report.plots.reduction_graph import MAX_DRAWN, draw

SUFFIXES = (".dot", ".graphml", ".svg", ".png", ".pdf", ".mtx", ".drn")
_SHOWN = 12


class Exploration:
    """State 0 is the initial configuration, unless instant steps make the start a distribution.

    Wherever a `time` is taken, None means the long run.
    """

    def __init__(self, program: Program, space: StateSpace, checker: Checker | None = None) -> None:
        self.program = program
        self.space = space
        self.observables: Sequence[Observable] = program.theory.observables
        self._checker = checker or Checker(space, space.chain)
        self.chain = self._checker.chain
        self.states = self.chain.states
        self.transitions = self.chain.transitions
        self.configurations = self._checker.states.configurations

    @staticmethod
    def of(program: Program, max_states: int | None = None, progress: Progress | None = None) -> Exploration:
        program.theory.require_classical()
        return Exploration(program, StateSpace(program.theory, program.term, max_states, progress))

    def __repr__(self) -> str:
        return f"<{type(self).__name__}: {self.states:,} states, {self.transitions:,} transitions>"

    def _repr_html_(self) -> str:
        shown = self.table(range(min(_SHOWN, self.states))).to_html()
        more = f"; the first {_SHOWN} states:" * (self.states > _SHOWN)
        return f"<p>{self.states:,} states, {self.transitions:,} transitions{more}</p>{shown}"

    @cached_property
    def generator(self) -> csr_array[np.float64]:
        """Rows are sources, and sum to zero."""
        return self.chain.generator()

    def solve(self, query: str | Query) -> float | bool:
        """A query's value, to a relative error of 1e-6, or the truth of one such as `P>0.9 [ F done ]`."""
        return self._checker.answer(read_query(self.program, query) if isinstance(query, str) else query)

    def lump(self, observe: Mapping[str, str] | None = None) -> Quotient:
        """The coarsest quotient that keeps the observables, or these named expressions in their place."""
        return Quotient(
            self, self.observables if observe is None else named_observables(self.program, observe)
        )

    def closed_form(self, query: str, symbols: str | Iterable[str]) -> ClosedForm:
        """Answer a query with no time bound as a sympy expression in some params, with where it holds."""
        return closed_forms(self.program, [query], symbols, progress=self.space.progress)[0]

    def values(self, expression: str) -> Vector:
        """An expression's value in each state. True is 1, and NaN stands where it is undefined."""
        with placed_in(expression):
            return np.array(self._checker.values(read_condition(self.program, expression)))

    def probabilities(self, time: float | None = None) -> Vector:
        """The probability of each state."""
        solver = self._checker.solver
        return solver.long_run_distribution() if time is None else solver.distribution(time)

    def table(self, states: Sequence[int] | None = None) -> pd.DataFrame:
        """The term and the varying weights of each state, or of some."""
        chosen = np.arange(self.states) if states is None else np.asarray(states, int)
        weights = {name: column[chosen] for name, column in self.weights().items()}
        return pd.DataFrame({"term": self.terms(chosen.tolist()), **weights}, pd.Index(chosen, name="state"))

    def terms(self, states: Sequence[int], varying_only: bool = False) -> list[str]:
        """The terms of some states as source text, or only the parts that are not the same in all states."""
        return self.configurations.terms(states, varying_only)

    def weights(self) -> dict[str, Vector]:
        """Each weight that is not the same in all states, with its value in each."""
        return self.configurations.weights()

    def distribution(self, time: float | None = None) -> pd.Series[float]:
        """The probability of each state, in order, labelled by its term and its varying weights."""
        table = self.table()
        columns = list(table.columns)
        table.insert(0, ".probability", self.probabilities(time))  # no weight can have this name
        return table.set_index(columns)[".probability"].rename("probability")

    def term_marginal(self, time: float | None = None) -> pd.Series[float]:
        """The distribution of the term, whatever the weights: what the network infers."""
        firsts, classes = self.configurations.classes(self.configurations.varying_species())
        index = pd.Index(self.terms(firsts.tolist()), name="term")
        return pd.Series(np.bincount(classes, self.probabilities(time)), index, name="probability")

    def weight_marginal(self, time: float | None = None) -> pd.Series[float]:
        """The joint distribution of the varying weights, whatever the term: what the network learns."""
        return self._grouped(self.weights() or {"weights": np.full(self.states, "unchanged")}, time)

    def marginal(self, expression: str, /, *others: str, time: float | None = None) -> pd.Series[float]:
        """The joint distribution of some expressions."""
        return self._grouped({text: self.values(text) for text in (expression, *others)}, time)

    def _grouped(self, columns: dict[str, Any], time: float | None) -> pd.Series[float]:
        keys = [pd.Series(column, name=name) for name, column in columns.items()]
        return pd.Series(self.probabilities(time), name="probability").groupby(keys, dropna=False).sum()

    def graph(self) -> nx.DiGraph[int]:
        """The reduction graph. Nodes have `term` and the varying weights; edges have `rate` and `keys`."""
        return reduction_graph(self._checker.states, self.chain)

    def draw(self, ax: Axes | None = None) -> Axes:
        """A picture of the reduction graph."""
        return self._draw(ax or pyplot.figure)

    def write(self, path: str | os.PathLike[str]) -> None:
        """Export, by suffix: .dot, .graphml, .svg, .png, .pdf, .mtx or .drn. What DRN loses is a warning."""
        for note in self.export(path):
            warnings.warn(note, stacklevel=2)

    def export(self, path: str | os.PathLike[str]) -> list[str]:
        """`write`, which gives its notes in place of warnings."""
        suffix = chain_suffix(path)
        with replacing(path, self.program.inputs) as scratch:
            if suffix == ".drn":
                return self._write_drn(scratch)
            if suffix == ".mtx":
                chain_files.write_matrix_market(scratch, self.chain)
            elif suffix == ".graphml":
                chain_files.write_graphml(scratch, self.graph())
            elif suffix == ".dot":
                chain_files.write_dot(
                    scratch, self.graph(), captions(self.configurations), self._first_states()
                )
            else:
                canvas.save(self._draw(Figure).figure, scratch)  # type: ignore[arg-type]
        return []

    def _first_states(self) -> list[int]:
        return np.flatnonzero(self.chain.initial).tolist()

    def _draw(self, ax: Any) -> Axes:
        limits.within(self.states, MAX_DRAWN, "states to draw (write a .dot or a .graphml file)")
        return draw(self.graph(), captions(self.configurations), self._first_states(), ax)

    def _write_drn(self, path: Path) -> list[str]:
        observables = self.observables
        columns = {
            one.name: self._checker.values(one.value) for one in observables if not reads_history(one.value)
        }
        columns = {name: column for name, column in columns.items() if np.isfinite(column).all()}
        deadlocks = ~self._checker.states.can_fire()
        notes = chain_files.write_drn(path, self.chain, columns, deadlocks, self.space.progress)
        if lost := dict.fromkeys(one.family for one in observables if one.name not in columns):
            notes.append(f"{', '.join(lost)}: left out, since some state gives no value")
        return notes


class Quotient(Exploration):
    """A lumped chain. Each state is a class of `whole`, and is shown as the first configuration in it."""

    def __init__(self, whole: Exploration, observables: Sequence[Observable]) -> None:
        self.whole: Exploration = whole.whole if isinstance(whole, Quotient) else whole
        classes = Classes(whole.space, [one for one in observables if not reads_history(one.value)])
        super().__init__(whole.program, whole.space, QuotientChecker(classes, self.whole._checker))
        self.observables = observables
        self.classes = classes.of  # by state of the whole chain

    def term_marginal(self, time: float | None = None) -> pd.Series[float]:
        return self.whole.term_marginal(time)

    def weight_marginal(self, time: float | None = None) -> pd.Series[float]:
        return self.whole.weight_marginal(time)


def named_observables(program: Program, expressions: Mapping[str, str]) -> list[Observable]:
    return [Observable(name, (), read_condition(program, text)) for name, text in expressions.items()]


def chain_suffix(path: str | os.PathLike[str]) -> str:
    suffix = Path(path).suffix.lower()
    if suffix not in SUFFIXES:
        raise RhoError(
            "io", f"cannot tell the format of {path}: its suffix must be one of {', '.join(SUFFIXES)}"
        )
    return suffix
