"""What `check` finds."""

from __future__ import annotations

from typing import Any, NamedTuple

from rhocalc.network.network import Network
from rhocalc.syntax.program import Program


class Report(NamedTuple):
    propensity: float

    def as_dict(self) -> dict[str, Any]:
        return self._asdict()


def check(program: Program) -> Report:
    return Report(Network.start(program.theory, program.term).total)
