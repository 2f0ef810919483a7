"""What `model.explore()` gives: the chain over the reachable configurations, and answers about it."""

import os
from collections.abc import Iterable, Sequence
from functools import cache, cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from rhocalc import limits
from rhocalc.calculus.printing import indexed, show
from rhocalc.exact.chain import Progress, Vector
from rhocalc.exact.queries.answers import answer
from rhocalc.exact.queries.labelling import values
from rhocalc.exact.queries.parsing import Query, read_query
from rhocalc.exact.solvers.solver import Solver
from rhocalc.exact.statespace.space import StateSpace
from rhocalc.syntax.program import Program

if TYPE_CHECKING:
    import networkx as nx
    import pandas as pd
    from matplotlib.axes import Axes
    from scipy.sparse import csr_array

    from rhocalc.exact.symbolic.closed_forms import ClosedForm

MAX_WRITTEN_TERMS = 1_000_000
_SHOWN = 12


class Exploration:
    """State 0 is the initial configuration. Wherever a `time` is taken, None means the long run."""

    def __init__(self, program: Program, space: StateSpace) -> None:
        self.program = program
        self.space = space
        self.states = space.chain.states
        self.transitions = space.chain.transitions
        self.configurations = space.configurations

    @classmethod
    def of(
        cls, program: Program, max_states: int | None = None, progress: Progress | None = None
    ) -> Exploration:
        program.theory.require_classical()
        return cls(program, StateSpace(program.theory, program.term, max_states, progress))

    def __repr__(self) -> str:
        return f"<Exploration: {self.states:,} states, {self.transitions:,} transitions>"

    def _repr_html_(self) -> str:
        shown = self.table(range(min(_SHOWN, self.states))).to_html()
        more = f"; the first {_SHOWN} states:" * (self.states > _SHOWN)
        return f"<p>{self.states:,} states, {self.transitions:,} transitions{more}</p>{shown}"

    @cached_property
    def generator(self) -> csr_array[np.float64]:
        """Rows are sources, and sum to zero."""
        return self.space.chain.generator()

    @cached_property
    def _solver(self) -> Solver:
        return Solver(self.space.chain, self.space.progress)

    def solve(self, query: str | Query) -> float:
        """Answer a query, such as `S=? [ count(a) == 0 ]`, to a relative error of 1e-6."""
        read = read_query(self.program, query) if isinstance(query, str) else query
        return answer(self.space, self._solver, read)

    def closed_form(self, query: str, symbols: str | Iterable[str]) -> ClosedForm:
        """Answer a query with no time bound as a sympy expression in some params, with where it holds."""
        from rhocalc.exact.symbolic.closed_forms import closed_forms

        return closed_forms(self.program, [query], symbols, progress=self.space.progress)[0]

    def values(self, expression: str) -> Vector:
        """An expression's value in each state. True is 1, and NaN stands where it is undefined."""
        return np.array(values(self.space, self.program.read(expression)))

    def probabilities(self, time: float | None = None) -> Vector:
        """The probability of each state."""
        return self._solver.long_run_distribution() if time is None else self._solver.distribution(time)

    def table(self, states: Sequence[int] | None = None) -> pd.DataFrame:
        """The term and the varying weights of each state, or of some."""
        import pandas as pd

        chosen = np.arange(self.states) if states is None else np.asarray(states, int)
        weights = {name: column[chosen] for name, column in self.weights().items()}
        return pd.DataFrame({"term": self.terms(chosen.tolist()), **weights}, pd.Index(chosen, name="state"))

    def terms(self, states: Sequence[int], varying_only: bool = False) -> list[str]:
        """The terms of some states as source text, or only the parts that are not the same in all states."""
        limits.within(len(states), MAX_WRITTEN_TERMS, "terms to write out (arrays by state have no limit)")
        found = self.configurations
        varying = set(found.varying_species())
        text = cache(lambda cell: show(found.net.meaning[cell]))

        def written(state: int) -> str:
            # What tells the states apart comes first, since a table cuts long terms short.
            parts = sorted((cell not in varying, cell, n) for cell, n in found.counts(state).items())
            shown = [
                f"{n} of " * (n > 1) + text(cell) for fixed, cell, n in parts if not (fixed and varying_only)
            ]
            return " | ".join(shown) or "Nil"

        return list(map(written, states))

    def weights(self) -> dict[str, Vector]:
        """Each weight that is not the same in all states, with its value in each."""
        found = self.configurations
        addresses = {cell: found.net.meaning[cell] for cell in found.varying_weights()}
        return {indexed(at[0], at[1:]): found.column(cell) for cell, at in addresses.items()}

    def distribution(self, time: float | None = None) -> pd.Series[float]:
        """The probability of each state, in order, labelled by its term and its varying weights."""
        table = self.table()
        columns = list(table.columns)
        table.insert(0, ".probability", self.probabilities(time))  # no weight can have this name
        return table.set_index(columns)[".probability"].rename("probability")

    def term_marginal(self, time: float | None = None) -> pd.Series[float]:
        """The distribution of the term, whatever the weights: what the network infers."""
        import pandas as pd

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
        import pandas as pd

        keys = [pd.Series(column, name=name) for name, column in columns.items()]
        return pd.Series(self.probabilities(time), name="probability").groupby(keys, dropna=False).sum()

    def graph(self) -> nx.DiGraph[int]:
        """The reduction graph. Nodes have `term` and the varying weights; edges have `rate` and `keys`."""
        from rhocalc.report.plots.reduction_graph import graph

        return graph(self)

    def draw(self, ax: Axes | None = None) -> Axes:
        """A picture of the reduction graph."""
        from matplotlib.pyplot import figure

        from rhocalc.report.plots.reduction_graph import draw

        return draw(self, ax or figure)

    def write(self, path: str | os.PathLike[str]) -> None:
        """Export, by suffix: .dot, .graphml, .svg, .png, .pdf, .mtx or .drn."""
        from rhocalc.formats.chain_files import write

        write(self, path)
