"""What a notebook shows of a model: its check, which lists the keys, and its network."""

import base64
import html
import io

from rhocalc.api.check import check
from rhocalc.errors import RhoError
from rhocalc.report.plots import canvas, network_drawing
from rhocalc.simulate.wiring import wiring
from rhocalc.syntax.program import Program


def model_html(program: Program) -> str | None:
    """None leaves the notebook to show the model's `repr`, so that looking builds no large network."""
    if not program.is_small:
        return None
    try:
        report = check(program)
        return report._repr_html_() + ("" if report.admissible is False else _picture(program))
    except RhoError as error:
        return f"<pre>error: {html.escape(str(error))}</pre>"


def _picture(program: Program) -> str:
    graph = wiring(program)
    if not graph.number_of_edges():
        return ""
    figure = canvas.blank_figure()
    figure.set_size_inches(7, 4.5)
    network_drawing.paint(graph, figure.subplots(), "weight", "auto")
    figure.savefig(image := io.BytesIO(), format="png", dpi=100)
    return (
        f'<img alt="The network" src="data:image/png;base64,{base64.b64encode(image.getvalue()).decode()}">'
    )
