"""Answering a query on a state space."""

import numpy as np

from rhocalc.errors import RhoError, placed
from rhocalc.exact.chain import Vector
from rhocalc.exact.queries.labelling import values
from rhocalc.exact.queries.parsing import Part, Query, placed_in
from rhocalc.exact.solvers.solver import Solver, UndefinedReward
from rhocalc.exact.statespace.space import StateSpace


def answer(space: StateSpace, solver: Solver, query: Query) -> float:
    with placed_in(query.text):
        columns = [_column(space, part) for part in query.parts]
        try:
            return float(getattr(solver, query.form)(*columns, *query.times))
        except UndefinedReward as error:
            where = space.configurations[error.state].located()
            message = f"this reward has no finite value {where}; guard it, as in count(a) > 0 ? ... : 0"
            raise RhoError("model", message, query.parts[0].place) from None


def _column(space: StateSpace, part: Part) -> Vector:
    with placed(part.place):
        column = values(space, part.term)
    if part.is_condition and (strays := (column != 0) & (column != 1)).any():
        state = int(strays.argmax())
        found = "undefined" if np.isnan(column[state]) else f"{column[state]:g}"
        message = (
            f"a condition must be true or false, but this is {found} {space.configurations[state].located()}"
        )
        raise RhoError("model", message, part.place)
    return column
