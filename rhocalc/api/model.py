"""A model, and all that can be asked of it."""

from collections.abc import Iterable, Mapping
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, Self

lazy import networkx as nx
lazy import xarray as xr
lazy from distributed import Client
lazy from matplotlib.axes import Axes

from rhocalc.errors import Source
from rhocalc.files import FilePath, check_writable, protect_inputs
from rhocalc.formats.sbml import as_rho
from rhocalc.interrupts import Interrupted
from rhocalc.syntax.imports import locate
from rhocalc.syntax.parser import read_source
from rhocalc.syntax.program import Program, Written, elaborate
from rhocalc.syntax.python_values import Converted
lazy from rhocalc.api.check import Report, check
lazy from rhocalc.api.dataset import dataset
lazy from rhocalc.api.display import model_html
lazy from rhocalc.api.equivalence import Equivalence, compare
lazy from rhocalc.api.exploration import Exploration
lazy from rhocalc.api.quantum import QuantumModel
lazy from rhocalc.api.sweep import completed
lazy from rhocalc.api.term import Term
lazy from rhocalc.report.plots.network_drawing import draw
lazy from rhocalc.report.text.propensity_formulae import propensity_formulae
lazy from rhocalc.simulate.ensemble.grid import Grid
lazy from rhocalc.simulate.ensemble.simulator import Simulator
lazy from rhocalc.simulate.ensemble.sweep import Sweep
lazy from rhocalc.simulate.recording.events import event_table
lazy from rhocalc.simulate.recording.first_run import Recording
lazy from rhocalc.simulate.run.batch import Hooks
lazy from rhocalc.simulate.run.experiment import experiment
lazy from rhocalc.simulate.stepper.stepper import Stepper
lazy from rhocalc.simulate.storage import saved_states
lazy from rhocalc.simulate.wiring import wiring
lazy from rhocalc.theory.admissibility import require


def load(path_or_name: FilePath, /, **params: Any) -> Model:
    """Read a `.rho` or SBML file, or a shipped theory by its name. Keywords override its params."""
    path = locate(path_or_name)
    program = elaborate(as_rho(read_source(path)), path.parent, params)
    return Model(program._replace(inputs=(path.absolute(), *program.inputs)))  # SBML's source is not its file


def parse(text: str, /, **params: Any) -> Model:
    """Read a model from text. Its imports and graphs are relative to the working directory."""
    return Model(elaborate(as_rho(Source("<text>", text.removeprefix("\ufeff"))), Path(), params))


def _rebuilt(inputs: tuple[Path, ...], *reading: Any) -> Model:
    return Model(elaborate(*reading)._replace(inputs=inputs))


class Model:
    """A theory and a first term. It never changes, and can be pickled and copied."""

    def __init__(self, program: Program) -> None:
        owned = {
            name: value if isinstance(value, Written) else Converted(program.params[name])
            for name, value in program.overrides.items()
        }
        self.program = program._replace(overrides=owned)

    def __repr__(self) -> str:
        theory, name = self.program.theory, self.program.sources[-1].name
        return f"<Model {name}: {len(theory.keys)} keys, {len(theory.observables)} observables>"

    def _repr_html_(self) -> str | None:
        return model_html(self.program)

    def __reduce__(self) -> tuple[Any, ...]:
        # Names are equal by identity, so a copy is made by reading the same text again.
        program = self.program
        reading = program.sources[-1], program.scope.folder, program.overrides, program.files
        return _rebuilt, (program.inputs, *reading)

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self

    @cached_property
    def admitted(self) -> Program:
        """The program, once its keys have been proved admissible."""
        require(self.program.theory)
        return self.program

    @cached_property
    def simulator(self) -> Simulator:
        return Simulator.of(self.admitted)

    def term(self, text: str | None = None) -> Term:
        """A process or a value, read under this model's declarations. By default, its own process."""
        return Term.of(self.program.term, self.program) if text is None else Term(text, program=self.program)

    def starting_from(self, term: Term | str) -> Model:
        """This model, with another process."""
        return Model((self.term(term) if isinstance(term, str) else term).as_program(self.program))

    def check(self) -> Report:
        """Decide whether the keys are admissible, and price the redexes of the first term."""
        return check(self.program)

    def propensities(self) -> dict[str, str]:
        """Each receipt's propensity, as a formula in weights and counts."""
        return propensity_formulae(self.admitted)

    def run(
        self,
        until: float | None = None,
        *,
        steps: int | None = None,
        points: int = 101,
        runs: int = 1,
        rng: Any = None,
        jobs: int | None = None,
        average_from: float | None = None,
        keep: bool = True,
        events: bool | str | Iterable[str] = False,
        weights: bool = False,
        client: Client | None = None,
        resume: FilePath | None = None,
        save: FilePath | None = None,
    ) -> xr.Dataset:
        """Simulate, and give each observable by run and time. `rng` is a seed or a NumPy generator.

        `events` records every event, or those of the keys that it names.
        `resume` names a saved state to go on from, and `save` a file for the state in which the run ends.
        """
        if resume is not None and rng is not None:
            raise ValueError("a saved state has its own generator, so resume takes no rng")
        if save is not None:
            if runs != 1:
                raise ValueError("save keeps one run, so runs must be 1")
            protect_inputs(save, self.program.inputs)
            check_writable(save)
        resumed = None if resume is None else saved_states.load(resume, self.admitted)
        plan = experiment(until, steps, points, runs, rng, average_from, resumed)
        recording = Recording(self.simulator, spikes=False) if weights else None
        table = event_table(self.simulator.start, events)
        results = self.simulator.run(
            plan, jobs, keep, Hooks(events=table, event_keys=table.keys if table else None), client, recording
        )
        if save is not None and results.final:
            saved_states.save(save, self.admitted, results.final.checkpoint())
        data = dataset(results, *(part.coords() for part in (table, recording) if part))
        if results.interrupted:
            raise Interrupted(data)
        return data

    def sweep(
        self,
        grid: Mapping[str, Iterable[Any]],
        until: float | None = None,
        *,
        steps: int | None = None,
        points: int = 101,
        runs: int = 1,
        rng: Any = None,
        jobs: int | None = None,
        average_from: float | None = None,
        keep: bool = True,
        store: FilePath | None = None,
        client: Client | None = None,
    ) -> xr.Dataset:
        """Run every combination of some params' values, into one labelled dataset."""
        work = Sweep(
            Grid(self.program, grid), experiment(until, steps, points, runs, rng, average_from), keep
        )
        return completed(work, jobs, client, store, any_seed=rng is None)

    def start(self, rng: Any = None, *, undo: bool = True) -> Stepper:
        """The first configuration, to be stepped by hand or driven by a script. `undo` keeps a history."""
        return Stepper(self.admitted, rng, undo=undo)

    def draw(
        self,
        ax: Axes | None = None,
        *,
        by: Literal["weight", "rate"] = "weight",
        layout: Literal["auto", "circle", "layers", "spring"] = "auto",
        resume: FilePath | None = None,
    ) -> Axes:
        """The network, with synapses sized by weight. `resume` names a saved state to draw."""
        return draw(self.admitted, ax, by=by, layout=layout, resume=resume)

    def graph(self, resume: FilePath | None = None) -> nx.MultiDiGraph[Any]:
        """What `draw` draws, as a networkx graph."""
        return wiring(self.admitted, resume)

    def explore(self, max_states: int | None = None) -> Exploration:
        """The chain over the reachable configurations."""
        return Exploration.of(self.admitted, max_states)

    def equivalent(
        self,
        p: Term | str,
        q: Term | str,
        *,
        untimed: bool = False,
        observe: Mapping[str, str] | None = None,
        max_states: int | None = None,
    ) -> Equivalence:
        """Whether two processes are bisimilar under this theory and, if they are not, a witness."""
        left, right = (x if isinstance(x, str) else self.starting_from(x).program.term for x in (p, q))
        return compare(self.admitted, left, right, not untimed, observe, max_states)

    def quantum(
        self, jumps: Literal["effect", "key"] = "effect", max_states: int | None = None
    ) -> QuantumModel:
        """The complex instance: a Hamiltonian and jump operators on the reachable configurations."""
        return QuantumModel(self.admitted, jumps, max_states)
