"""What it costs to look at a run: observables, event logs, plots, saving and drawing.

python benchmarks/interfaces.py [NEURONS [EVENTS]]
"""

import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import rhocalc
from rhocalc.api.dataset import dataset
from rhocalc.api.plots import overview
from rhocalc.formats.csv_files import write_csv
from rhocalc.formats.event_log import event_file
from rhocalc.report.plots import canvas, network_drawing
from rhocalc.simulate.ensemble.simulator import Simulator
from rhocalc.simulate.recording.first_run import Recording
from rhocalc.simulate.run.batch import Hooks
from rhocalc.simulate.run.experiment import experiment
from rhocalc.simulate.storage import saved_states
from rhocalc.simulate.wiring import wiring

SPIKING = Path(__file__).parent / "models" / "spiking.rho"
EACH_NEURON = "observe inbox[i in range(n)] = count(@[*net, _, i]);"
EACH_SYNAPSE = "observe strength[j in range(n), d in offsets] = w[j, (j + d) % n];"


class Table:
    """Rows are printed as they are measured, in CPU time and against the plain run."""

    def __init__(self) -> None:
        self.plain = 0.0
        print(f"{'work':<48}{'CPU s':>8}{'x plain run':>13}")

    def row(self, name: str, work: Callable, *arguments):
        start = time.process_time()
        result = work(*arguments)
        spent = time.process_time() - start
        self.plain = self.plain or spent
        print(f"{name:<48}{spent:>8.2f}{spent / self.plain:>13.2f}", flush=True)
        return result


def main(neurons: int = 1000, events: int = 10_000_000) -> None:
    def model(observables: str = ""):
        return rhocalc.parse(SPIKING.read_text() + observables, n=neurons, eta=0.001).program

    program = model()
    simulator = Simulator.of(program)
    until = simulator.run(experiment(steps=events, rng=1)).time[-1]  # which also compiles what is needed
    plan = experiment(until, rng=1)
    print(f"spiking.rho with {neurons:,} neurons and plastic synapses, {events:,} events")
    table = Table()
    results = table.row("plain run", simulator.run, plan)
    table.row("loading and building the network", lambda: Simulator.of(model()))
    table.row("run with a time average", simulator.run, experiment(until, rng=1, average_from=0))

    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for what, declaration in (("neuron", EACH_NEURON), ("synapse", EACH_SYNAPSE)):
            observed = table.row(f"building with an observable per {what}", Simulator.of, model(declaration))
            samples = table.row("  its run", observed.run, plan)
            table.row("  its CSV", write_csv, folder / "samples.csv", samples.columns())
            table.row("  its Dataset", dataset, samples)

        def log(path: Path) -> None:
            with event_file(path, simulator.start) as sink:
                simulator.run(plan, hooks=Hooks(events=sink))
            path.unlink()

        table.row("run with --events, CSV", log, folder / "events.csv")
        table.row("run with --events, JSON Lines", log, folder / "events.jsonl")

        recording = Recording(simulator, spikes=True)
        recorded = table.row("run recorded for --plot", lambda: simulator.run(plan, first=recording))

        def picture() -> None:
            data = dataset(recorded).assign_coords(recording.coords())
            canvas.save(overview(data, figure=canvas.blank_figure()), folder / "plot.png")

        table.row("  its picture", picture)

        state = folder / "state.json"
        table.row("saving", lambda: saved_states.save(state, program, results.final.checkpoint()))
        table.row("reading the saved state", saved_states.load, state, program)
        graph = table.row("wiring of the saved state", wiring, program, state)
        for suffix in ("png", "svg", "dot", "graphml"):
            table.row(f"  as {suffix.upper()}", network_drawing.write, graph, folder / f"network.{suffix}")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
