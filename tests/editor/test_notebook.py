"""The tour and the `%%rho` magic, in a real kernel."""

from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

TOUR = Path(__file__).parents[2] / "docs/tour.ipynb"
MISTAKES = {
    "undeclared": "%%rho ring\nchannel axon;\naxom!()",
    "unnamed": "%%rho\nNil",
    "overlap": "%%rho clash\nkey a = comm(_) { rate 1; }\nkey b = comm(@1) { rate 1; }\ndefault { rate 0; }",
    "kept": "len(ring.program.theory.keys)",
    "large": "rhocalc.parse('par (i in range(10 ^ 6)) { for (_ <= @i) { Nil } }')",
}


@pytest.fixture(scope="module")
def outputs():
    notebook = nbformat.read(TOUR, 4)
    for name, source in MISTAKES.items():
        notebook.cells.append(
            nbformat.v4.new_code_cell(source, id=name, metadata={"tags": ["raises-exception"]})
        )
    NotebookClient(notebook, timeout=600).execute()
    return {
        cell.id if cell.id in MISTAKES else cell.source.split("\n")[0]: cell.get("outputs")
        for cell in notebook.cells
    }


def test_a_cell_shows_its_check_and_a_model_its_network(outputs):
    assert "Admissible" in outputs["%%rho ring"][-1].data["text/html"]
    shown = outputs["ring"][-1].data["text/html"]
    assert "spike[j, i]" in shown and "<img" in shown
    assert list(outputs["large"][-1].data) == ["text/plain"]


def test_a_mistake_is_placed_in_the_cell_and_keeps_the_old_model(outputs):
    assert outputs["undeclared"][-1].traceback == [
        "error: <cell ring>:3:1: axom is not declared; did you mean axon?",
        "  axom!()",
        "  ^",
    ]
    assert outputs["kept"][-1].data["text/plain"] == "2"
    assert "%%rho NAME" in str(outputs["unnamed"])
    assert "<cell clash>:2:5" in outputs["overlap"][-1].data["text/plain"]
