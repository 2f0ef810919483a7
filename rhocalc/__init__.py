"""An interpreter and simulator for a reflective rho-calculus whose rates belong to the state."""

from rhocalc.errors import RhoError
from rhocalc.interrupts import Interrupted
from rhocalc.model import Model, load, parse

__all__ = ["Interrupted", "Model", "RhoError", "load", "parse"]
