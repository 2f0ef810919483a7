"""`rhocalc draw`."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from rhocalc.cli.common import File, Json, Params, answering, open_model, print_json
from rhocalc.cli.outputs import check_outputs
lazy from rhocalc.report.plots.network_drawing import SUFFIXES, write
lazy from rhocalc.simulate.wiring import nodes_of


class By(StrEnum):
    weight = "weight"
    rate = "rate"


class Layout(StrEnum):
    auto = "auto"
    circle = "circle"
    layers = "layers"
    spring = "spring"


def draw(
    file: File,
    params: Params = None,
    out: Annotated[
        Path | None,
        typer.Option(
            "--out",
            "-o",
            metavar="FILE",
            help="An SVG, PNG, PDF, DOT or GraphML file. By default, NAME.svg here.",
        ),
    ] = None,
    by: Annotated[By, typer.Option(help="What sizes a synapse.")] = By.weight,
    layout: Annotated[Layout, typer.Option(help="Where the neurons go.")] = Layout.auto,
    resume: Annotated[Path | None, typer.Option(metavar="FILE", help="Draw this saved state.")] = None,
    as_json: Json = False,
) -> None:
    """Draw the network: receipts as neurons, and the channels between them as synapses."""
    with answering(as_json):
        out = out or Path(f"{Path(file).stem}.svg")
        model = open_model(file, params)
        check_outputs([*model.program.inputs, *filter(None, [resume])], ("--out", out, SUFFIXES))
        graph = model.graph(resume)
        write(graph, out, by.value, layout.value)
        neurons = len(nodes_of(graph, "neuron"))
        counts = {
            "neurons": neurons,
            "channels": len(graph) - neurons,
            "connections": graph.number_of_edges(),
        }
        if as_json:
            print_json({"file": str(out), **counts})
        else:
            typer.echo(
                f"Wrote {out} (neurons: {neurons:,}, connections: {counts['connections']:,}).",
                err=not out.is_file(),
            )
