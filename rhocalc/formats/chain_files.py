"""A chain as a file, in the format that its suffix names."""

import os
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from rhocalc.calculus.expressions import probes
from rhocalc.errors import RhoError
from rhocalc.exact.chain import Vector
from rhocalc.exact.queries.labelling import values
from rhocalc.files import replacing

if TYPE_CHECKING:
    from rhocalc.api.exploration import Exploration

Writer = Callable[["Exploration", Path], None]


def write(chain: Exploration, path: str | os.PathLike[str]) -> None:
    chosen = writer(path)
    with replacing(path) as scratch:
        chosen(chain, scratch)


def writer(path: str | os.PathLike[str]) -> Writer:
    suffix = Path(path).suffix.lower()
    if suffix not in _WRITERS:
        raise RhoError(
            "io", f"cannot tell the format of {path}: its suffix must be one of {', '.join(_WRITERS)}"
        )
    return _WRITERS[suffix]


def _dot(chain: Exploration, path: Path) -> None:
    from rhocalc.report.plots.reduction_graph import dot

    path.write_text("".join(dot(chain)), encoding="utf-8")


def _graphml(chain: Exploration, path: Path) -> None:
    import networkx as nx

    nx.write_graphml(chain.graph(), path)


def _picture(chain: Exploration, path: Path) -> None:
    from matplotlib.figure import Figure

    from rhocalc.report.plots.reduction_graph import draw

    made = draw(chain, Figure).figure
    assert isinstance(made, Figure)
    made.savefig(path)


def _matrix_market(chain: Exploration, path: Path) -> None:
    from scipy.io import mmwrite

    with path.open("wb") as file:
        mmwrite(
            file,
            chain.generator,
            " A generator: rows are sources, and the first is initial.",
            symmetry="general",
        )


def _drn(chain: Exploration, path: Path) -> None:
    with path.open("w", encoding="utf-8") as file:
        file.writelines(_drn_lines(chain))


def _drn_lines(chain: Exploration) -> Iterator[str]:
    """Storm's explicit format. Each observable is a reward, and a label too if it is only ever 0 or 1."""
    bare, rewards = chain.space.chain, _observables(chain)
    labels = {name: column for name, column in rewards.items() if np.isin(column, (0, 1)).all()}
    yield f"@type: CTMC\n@parameters\n\n@reward_models\n{' '.join(rewards)}\n"
    yield f"@nr_states\n{bare.states}\n@nr_choices\n{bare.states}\n@model\n"
    for state in range(bare.states):
        row = bare.row(state) or {state: 1.0}  # Storm wants no empty row, and a self loop changes nothing
        earned = f" [{', '.join(repr(float(column[state])) for column in rewards.values())}]" * bool(rewards)
        marks = ["init"] * (state == 0) + [name for name, column in labels.items() if column[state]]
        yield " ".join([f"state {state} !{sum(row.values())!r}{earned}", *marks]) + "\n\taction 0\n"
        yield "".join([f"\t\t{target} : {rate!r}\n" for target, rate in sorted(row.items())])
        if state % 10_000 == 0:
            chain.space.progress("writing", state / bare.states)


def _observables(chain: Exploration) -> dict[str, Vector]:
    """Those that have a value in every state, under names that Storm can read: `x[3]` is `x_3`."""
    found: dict[str, Vector] = {}
    for observable in chain.program.theory.observables:
        if any(probe.kind in ("fired", "now") for probe in probes(observable.value)):
            continue
        name = re.sub(r"\W+", "_", observable.name.removesuffix("]"), flags=re.ASCII)
        while name in found or name == "init":
            name += "_"
        if np.isfinite(column := values(chain.space, observable.value)).all():
            found[name] = column
    return found


_WRITERS: dict[str, Writer] = {
    ".dot": _dot,
    ".graphml": _graphml,
    **dict.fromkeys((".svg", ".png", ".pdf"), _picture),
    ".mtx": _matrix_market,
    ".drn": _drn,
}
