"""A model, and all that can be asked of it. Each method imports what it needs, to keep start-up short."""

import os
from collections.abc import Iterable, Mapping
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from rhocalc.errors import Source
from rhocalc.syntax.imports import locate
from rhocalc.syntax.parser import read_source
from rhocalc.syntax.program import Program, elaborate

if TYPE_CHECKING:
    import networkx as nx
    import xarray as xr
    from distributed import Client
    from matplotlib.axes import Axes

    from rhocalc.api.check import Report
    from rhocalc.api.exploration import Exploration
    from rhocalc.api.quantum import QuantumModel
    from rhocalc.simulate.ensemble.simulator import Simulator
    from rhocalc.simulate.stepper.stepper import Stepper


def load(path_or_name: str | os.PathLike[str], /, **params: Any) -> Model:
    """Read a `.rho` file, or a shipped theory by its name. Keywords override its params."""
    path = locate(path_or_name)
    return Model(elaborate(read_source(path), path.parent, params))


def parse(text: str, /, **params: Any) -> Model:
    """Read a model from text. Its imports and graphs are relative to the working directory."""
    return Model(elaborate(Source("<text>", text.removeprefix("\ufeff")), Path(), params))


class Model:
    def __init__(self, program: Program) -> None:
        self.program = program

    def __repr__(self) -> str:
        theory, name = self.program.theory, self.program.sources[-1].name
        return f"<Model {name}: {len(theory.keys)} keys, {len(theory.observables)} observables>"

    @cached_property
    def admitted(self) -> Program:
        """The program, once its keys have passed the gate that every command shares."""
        from rhocalc.theory.admissibility import require

        require(self.program.theory)
        return self.program

    @cached_property
    def simulator(self) -> Simulator:
        from rhocalc.simulate.ensemble.simulator import Simulator

        return Simulator.of(self.admitted)

    def check(self) -> Report:
        """Decide whether the keys are admissible, and price the redexes of the first term."""
        from rhocalc.api.check import check

        return check(self.program)

    def propensities(self) -> dict[str, str]:
        """Each receipt's propensity, as a formula in weights and counts."""
        from rhocalc.report.text.propensity_formulae import propensity_formulae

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
        events: bool = False,
        weights: bool = False,
        client: Client | None = None,
    ) -> xr.Dataset:
        """Simulate, and give each observable by run and time. `rng` is a seed or a NumPy generator."""
        from rhocalc.api.dataset import simulated
        from rhocalc.simulate.run.experiment import experiment

        plan = experiment(until, steps, points, runs, rng, average_from)
        return simulated(
            self.simulator, plan, jobs=jobs, keep=keep, events=events, weights=weights, client=client
        )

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
        store: str | os.PathLike[str] | None = None,
        client: Client | None = None,
    ) -> xr.Dataset:
        """Run every combination of some params' values, into one labelled dataset."""
        from rhocalc.api.sweep import completed
        from rhocalc.simulate.ensemble.grid import Grid
        from rhocalc.simulate.ensemble.sweep import Sweep
        from rhocalc.simulate.run.experiment import experiment

        work = Sweep(
            Grid(self.program, grid), experiment(until, steps, points, runs, rng, average_from), keep
        )
        return completed(work, jobs, client, store, any_seed=rng is None)

    def start(self, rng: Any = None) -> Stepper:
        """The first configuration, to be stepped by hand."""
        from rhocalc.simulate.stepper.stepper import Stepper

        return Stepper(self.admitted, rng)

    def draw(
        self,
        ax: Axes | None = None,
        *,
        by: Literal["weight", "rate"] = "weight",
        layout: Literal["auto", "circle", "layers", "spring"] = "auto",
        resume: str | os.PathLike[str] | None = None,
    ) -> Axes:
        """The network, with synapses sized by weight. `resume` names a saved state to draw."""
        from rhocalc.report.plots.network_drawing import draw

        return draw(self.admitted, ax, by=by, layout=layout, resume=resume)

    def graph(self, resume: str | os.PathLike[str] | None = None) -> nx.MultiDiGraph[Any]:
        """What `draw` draws, as a networkx graph."""
        from rhocalc.report.wiring import wiring

        return wiring(self.admitted, resume)

    def explore(self, max_states: int | None = None) -> Exploration:
        """The chain over the reachable configurations."""
        from rhocalc.api.exploration import Exploration

        return Exploration.of(self.admitted, max_states)

    def quantum(
        self, jumps: Literal["effect", "key"] = "effect", max_states: int | None = None
    ) -> QuantumModel:
        """The complex instance: a Hamiltonian and jump operators on the reachable configurations."""
        from rhocalc.api.quantum import QuantumModel

        return QuantumModel(self.admitted, jumps, max_states)
