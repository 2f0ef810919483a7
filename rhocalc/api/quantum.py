"""What `model.quantum()` gives: the Lindblad equation of a model, and answers about it."""

from collections.abc import Callable, Mapping, Sequence
from copy import copy
from functools import cached_property, partial
from typing import Any, Literal, NamedTuple, get_args

import numpy as np
from scipy import sparse
lazy import pandas as pd
lazy import xarray as xr
lazy from matplotlib.axes import Axes
lazy from matplotlib.figure import Figure

from rhocalc.api.exploration import Exploration, named_observables
from rhocalc.calculus.expressions import Reading
from rhocalc.calculus.printing import indexed
from rhocalc.errors import RhoError
from rhocalc.exact.chain import Progress
from rhocalc.exact.queries.labelling import reads_history
from rhocalc.quantum import lindblad
from rhocalc.quantum.construction import Construction
from rhocalc.quantum.expectations import Course, Diagonals
from rhocalc.quantum.long_time import long_time
from rhocalc.quantum.operators import Array, Sparse
from rhocalc.quantum.trajectories import sample
from rhocalc.simulate.run.experiment import Experiment, experiment
from rhocalc.syntax.program import Program
lazy from rhocalc.api.dataset import labelled
lazy from rhocalc.api.netcdf import storable
lazy from rhocalc.report.plots import quantum_plots

Kind = Literal["observables", "populations", "coherence", "silence"]
Spikes = str | Sequence[str] | None  # keys, narrowed or not, as `fired` takes them; None is every key
Observe = Mapping[str, str] | None  # expressions by name, in place of the model's observables

_PANELS = 4  # of observables, in an overview


class LongTimeState(NamedTuple):
    """With `oscillates` true this is the time average, and with None it may be: that was left undecided."""

    mean: dict[str, float]
    purity: float
    coherence: float
    oscillates: bool | None
    populations: Array
    density: Sparse


class QuantumModel:
    """Basis state 0 is the initial configuration, and every answer starts from it."""

    def __init__(
        self,
        program: Program,
        jumps: Literal["effect", "key"] = "effect",
        max_states: int | None = None,
        progress: Progress | None = None,
    ) -> None:
        if jumps not in ("effect", "key"):
            raise ValueError(f'jumps is "effect" or "key", not {jumps!r}')
        self.program = program
        self._built = Construction(program.theory, program.term, max_states, progress)
        self._basis = Exploration(program, self._built.space)
        self.dimension = self._built.dimension
        self._choose(jumps, coherent=True)

    def _choose(self, jumps: str, coherent: bool) -> None:
        self.jumps = jumps
        found = self._built.by_key if jumps == "key" else self._built.by_effect
        self.operators = self._built.operators(found, coherent)
        self._claims = [self._built.claims[n] for n in found.claim.tolist()]

    def __repr__(self) -> str:
        size = f"dimension {self.dimension:,}, {self.operators.count:,} jump operators by {self.jumps}"
        return f"<QuantumModel: {size}{', classical' * self.classical}>"

    @property
    def _relates(self) -> bool:
        return bool(sparse.triu(self.operators.hamiltonian, 1).nnz)

    @property
    def classical(self) -> bool:
        """Whether nothing can make a superposition, so that this is the classical chain."""
        found = self.operators
        is_one_to_one = len(found.source) == len(np.unique(found.outcome)) and (
            np.diff(found.source * found.count + found.operator).all()
        )
        return bool(is_one_to_one) and not self._relates

    @property
    def notes(self) -> list[str]:
        """What a reader of the figures should know."""
        notes = []
        if not self._relates:
            withheld = self.program.theory.withheld
            why = "no equation relates two configurations" if withheld else "no equation is withheld"
            notes.append(
                f"{why}, so the model is classical: "
                + (
                    "these are the figures of its chain"
                    if self.classical
                    else "any departure from its chain comes from having one operator per key"
                )
            )
        historic = [one.family for one in self.program.theory.observables if reads_history(one.value)]
        if families := ", ".join(dict.fromkeys(historic)):
            notes.append(f"no figures for {families}: `fired` and `now` are no part of a configuration")
        return notes

    def shadow(self) -> QuantumModel:
        """The classical shadow: the same basis with H = 0, and one operator per effect."""
        shadow = copy(self)
        shadow._choose("effect", coherent=False)
        return shadow

    def basis(self, states: Sequence[int] | None = None) -> pd.DataFrame:
        """The term and the varying weights of each basis state, or of some."""
        return self._basis.table(states)

    def operator_names(self) -> list[str]:
        """The key of each jump operator, with its indices if it is by effect."""
        return [indexed(key.name, indices if self.jumps == "effect" else ()) for key, indices in self._claims]

    def values(self, expression: str) -> Array:
        """An expression's value in each basis state: the diagonal of its operator."""
        return self._basis.values(expression)

    def projector(self, formula: str) -> Sparse:
        """On the configurations whose term satisfies a formula, such as `comm(_) | _`."""
        return sparse.diags_array(self.values(f"holds({formula})"), format="csr")

    def to_qutip(self) -> tuple[Any, list[Any]]:
        """H and the list of jump operators. The initial state is `qutip.basis(dimension, 0)`."""
        return self.operators.to_qutip()

    def evolve(self, until: float, *, points: int = 101, observe: Observe = None) -> xr.Dataset:
        """Each observable's expectation by time, with `purity` and `coherence` as coordinates."""
        return _dataset(self.evolved(_times(until, points), observe))

    def trajectories(
        self,
        until: float,
        *,
        runs: int,
        points: int = 101,
        rng: Any = None,
        jobs: int | None = None,
        spike: Spikes = None,
        observe: Observe = None,
    ) -> xr.Dataset:
        """Each observable's mean and sd by time, with each run's `first_spike` and `first_key`."""
        return _dataset(self.sampled(experiment(until, None, points, runs, rng), jobs, spike, observe))

    def evolved(self, times: Array, observe: Observe = None) -> Course:
        """`evolve`, as plain arrays."""
        diagonals = self._diagonals(observe)
        found = lindblad.evolve(self.operators, times, diagonals.table, progress=self._stage("evolving"))
        mean = diagonals.where_defined(found.mean, found.mean)
        by_time = {"purity": found.purity, "coherence": found.coherence}
        return Course(diagonals.observables, found.times, mean, None, by_time, facts=self._facts(times))

    def sampled(
        self, plan: Experiment, jobs: int | None = None, spike: Spikes = None, observe: Observe = None
    ) -> Course:
        """`trajectories`, as plain arrays."""
        diagonals, times = self._diagonals(observe), np.array(plan.grid())
        found = sample(
            self.operators,
            times,
            diagonals.table,
            runs=plan.runs,
            seed=plan.seed % 2**128,
            jobs=jobs,
            watch=self._watched(spike),
            progress=self._stage("sampling trajectories"),
        )
        mean, sd = (diagonals.where_defined(part, found.mean) for part in (found.mean, found.sd))
        spiked = np.searchsorted(np.sort(found.first_time), times, "right")
        keys = np.array([*self.operator_names(), ""], object)[found.first_operator]
        return Course(
            diagonals.observables,
            times,
            mean,
            sd,
            {"silence": 1 - spiked / plan.runs},
            {"first_spike": found.first_time, "first_key": keys},
            self._facts(times) | {"runs": plan.runs, "seed": plan.seed, "events": found.jumps},
        )

    def populations(self, until: float, *, points: int = 101) -> pd.DataFrame:
        """The chance of each basis state, with a row for each time. `basis` says what the columns are."""
        found = lindblad.evolve(self.operators, _times(until, points), progress=self._stage("evolving"))
        return pd.DataFrame(found.mean, pd.Index(found.times, name="time")).rename_axis(columns="state")

    def density(self, time: float) -> Sparse:
        """The density matrix at one time, as a SciPy sparse array."""
        return lindblad.evolve(self.operators, [time], densities=True).densities[0]

    def silence(self, until: float, *, points: int = 101, spike: Spikes = None) -> pd.Series[float]:
        """The chance that there has been no spike by each time: the exact law of the first-spike time."""
        times = _times(until, points)
        return pd.Series(self._silence(times, spike), pd.Index(times, name="time"), name="silence")

    def long_time(self, observe: Observe = None) -> LongTimeState:
        """The state that is reached in the long run, or the time average if it never settles."""
        diagonals = self._diagonals(observe)
        self._stage("finding the long-time state")(0)
        found = long_time(self.operators)
        means = diagonals.table.T @ found.populations
        mean = dict(zip(diagonals.names, diagonals.where_defined(means, means).tolist(), strict=True))
        return LongTimeState(
            mean, found.purity, found.coherence, found.oscillates, found.populations, found.density
        )

    def deviation(self, until: float, *, points: int = 101) -> float:
        """The largest gap, at these times, between the populations at H = 0 and the classical ones."""
        return self._deviation(_times(until, points))

    def plot(
        self,
        until: float,
        kind: Kind = "observables",
        ax: Axes | None = None,
        *,
        points: int = 201,
        spike: Spikes = None,
        observe: Observe = None,
    ) -> Axes:
        """Observables, populations or silence beside the classical shadow, or purity and coherence."""
        if kind not in get_args(Kind):
            raise ValueError(f"a plot's kind is one of {', '.join(get_args(Kind))}, not {kind!r}")
        times = _times(until, points)
        if kind == "observables":
            panel = quantum_plots.observables(
                self.evolved(times, observe), self.shadow().evolved(times, observe)
            )
        elif kind == "coherence":
            panel = quantum_plots.coherence(self.evolved(times, {}))
        else:
            panel = (
                self._populations_panel(times) if kind == "populations" else self._silence_panel(times, spike)
            )
        return quantum_plots.plot(panel, ax)

    def overview(self, course: Course, spike: Spikes = None) -> Figure:
        """A panel for each of the first few observables, then coherence, then the first spike."""
        families = list(dict.fromkeys(one.family for one in course.observables))[:_PANELS]
        shadow = self.shadow().evolved(course.time)
        panels = [quantum_plots.observables(course, shadow, family) for family in families]
        if course.sd is None:
            panels = [*(panels or [self._populations_panel(course.time)]), quantum_plots.coherence(course)]
        return quantum_plots.stacked(
            [*panels, self._silence_panel(course.time, spike, course.by_time.get("silence"))]
        )

    def _populations_panel(self, times: Array) -> quantum_plots.Panel:
        own, shadow = (lindblad.evolve(one.operators, times).mean for one in (self, self.shadow()))
        return quantum_plots.populations(times, own, shadow)

    def _silence_panel(
        self, times: Array, spike: Spikes, sampled: Array | None = None
    ) -> quantum_plots.Panel:
        own = self._silence(times, spike) if sampled is None else sampled
        return quantum_plots.silence(times, own, self.shadow()._silence(times, spike))

    def _silence(self, times: Array, spike: Spikes) -> Array:
        return lindblad.survival(self.operators, times, self._watched(spike), self._stage("evolving"))

    def _deviation(self, times: Array) -> float:
        self._stage("comparing with the classical chain")(0)
        own = self._built.by_key if self.jumps == "key" else self._built.by_effect
        return lindblad.largest_gap(self._built.operators(own, False), self.shadow().operators, times)

    def _facts(self, times: Array) -> dict[str, Any]:
        facts: dict[str, Any] = {"dimension": self.dimension, "jumps": self.jumps}
        if self.jumps == "key":
            try:
                facts["deviation"] = self._deviation(times)
            except RhoError as error:  # trajectories go on where the density matrix is too large
                if error.kind != "limit":
                    raise
                facts["deviation"] = np.nan
        return facts

    def _stage(self, what: str) -> Callable[[float], object]:
        return partial(self._built.space.progress, what)

    @cached_property
    def _declared(self) -> Diagonals:
        return Diagonals(self._built.space, self.program.theory.observables)

    def _diagonals(self, observe: Observe) -> Diagonals:
        if observe is None:
            return self._declared
        return Diagonals(self._built.space, named_observables(self.program, observe))

    def _watched(self, spike: Spikes) -> Array:
        """The operators of some keys."""
        watched = np.full(len(self._claims), spike is None)
        for text in [spike] if isinstance(spike, str) else spike or ():
            reading = self.program.read(f"fired({text})", name="<spike>")
            if type(reading) is not Reading:
                raise RhoError("model", f"a spike is a key, such as k or k[0, _], not {text}")
            if reading.args and self.jumps == "key":
                raise RhoError("model", f"one operator per key cannot tell {text} from the rest of its key")
            for n, (key, indices) in enumerate(self._claims):
                watched[n] |= key.comes_under(reading, indices)
        return np.flatnonzero(watched)


def _dataset(course: Course) -> xr.Dataset:
    axes: dict[str, Any] = {} if course.sd is None else {"statistic": ["mean", "sd"]}
    axes["time"] = course.time
    found = course.mean if course.sd is None else np.stack([course.mean, course.sd])
    data = labelled(course.observables, found, tuple(axes), axes)
    for dim, extras in (("time", course.by_time), ("trajectory", course.by_run)):
        for name, extra in extras.items():
            while name in data.variables:
                name += "_"
            data.coords[name] = dim, extra
    return storable(data.assign_attrs(course.facts))


def _times(until: float, points: int) -> Array:
    return np.array(experiment(until, points=points).grid())
