"""An interpreter and simulator for a reflective rho-calculus whose rates belong to the state."""

lazy from importlib import metadata

from rhocalc.errors import RhoError
from rhocalc.interrupts import Interrupted
lazy from rhocalc.api.model import Model, load, parse
lazy from rhocalc.api.plots import overview, plot
lazy from rhocalc.api.temporal_binding import TemporalBinding
lazy from rhocalc.api.term import Formula, Term
lazy from rhocalc.editor.notebook import load_ipython_extension

__all__ = [
    "Formula",
    "Interrupted",
    "Model",
    "RhoError",
    "TemporalBinding",
    "Term",
    "load",
    "load_ipython_extension",
    "overview",
    "parse",
    "plot",
]


def __getattr__(name: str) -> str:
    if name == "__version__":
        return metadata.version("rhocalc")
    raise AttributeError(f"module 'rhocalc' has no attribute {name!r}")
