"""Writes a chain as DOT, GraphML, Matrix Market, or Storm's DRN."""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np
lazy import networkx as nx
lazy from scipy.io import mmwrite

from rhocalc.exact.chain import Chain, Mask, Progress, Vector
from rhocalc.formats.escaping import dot_string, visible


def write_dot(
    path: Path, graph: nx.DiGraph[int], captions: Sequence[list[str]], first: Collection[int]
) -> None:
    """The states in which the chain may start have a double border."""
    with path.open("w", encoding="utf-8") as file:
        file.write("digraph chain {\n  node [shape=box, style=rounded];\n")
        for state, lines in enumerate(captions):
            file.write(f"  {state} [label={dot_string(*lines)}{', peripheries=2' * (state in first)}];\n")
        for source, target, edge in graph.edges(data=True):
            file.write(
                f"  {source} -> {target} [label={dot_string(edge['keys'], format(edge['rate'], 'g'))}];\n"
            )
        file.write("}\n")


def write_graphml(path: Path, graph: nx.DiGraph[int]) -> None:
    """The graph's attributes are rewritten so that XML can hold them."""
    for fields in (*graph.nodes.values(), *graph.edges.values()):
        safe = {
            visible(name): visible(value) if type(value) is str else value for name, value in fields.items()
        }
        fields.clear()
        fields.update(safe)
    nx.write_graphml(graph, path)


def write_matrix_market(path: Path, chain: Chain) -> None:
    start = "the first is initial."
    if chain.initial[0] != 1:
        chances = (f"\n {n + 1} {float(chain.initial[n])!r}" for n in np.flatnonzero(chain.initial))
        start = "it starts in these rows with these probabilities:" + "".join(chances)
    with path.open("wb") as file:
        mmwrite(file, chain.generator(), f" A generator: rows are sources, and {start}", symmetry="general")


def write_drn(
    path: Path, chain: Chain, observables: Mapping[str, Vector], deadlocks: Mask, progress: Progress
) -> list[str]:
    """Each observable is a reward, and a label too if it is only ever 0 or 1. Gives notes for the user."""
    built_in = {"init": chain.initial > 0, "deadlock": deadlocks}
    if "deadlock" in observables:  # as in a query, the model's own meaning wins
        del built_in["deadlock"]
    names = drn_names(observables, built_in)
    notes = [f"{name} is written as {names[name]}" for name in names if names[name] != _underscored(name)]
    rewards = {names[name]: column for name, column in observables.items()}
    labels = {name: column for name, column in rewards.items() if np.isin(column, (0, 1)).all()}
    if unused := [name for name, column in labels.items() if not column.any()]:
        notes.append(f"Storm knows no label that holds in no state, so use `false` for {', '.join(unused)}")
    if chain.initial[0] != 1:
        rewards["init"] = chain.initial
        notes.append("the chain starts in a distribution, which DRN cannot say; the reward init holds it")
    with path.open("w", encoding="utf-8") as file:
        file.writelines(_drn_lines(chain, rewards, built_in | labels, progress))
    return notes


def drn_names(names: Iterable[str], reserved: Iterable[str]) -> dict[str, str]:
    """A distinct ASCII identifier for each name. One that needs no escapes keeps its plain form."""
    found, taken = dict.fromkeys(names, ""), set(reserved)
    for name in sorted(
        found, key=lambda name: (_escaped(name) != _underscored(name), name != _escaped(name))
    ):
        found[name] = _escaped(name)
        while found[name] in taken:
            found[name] += "_"
        taken.add(found[name])
    return found


def _underscored(name: str) -> str:
    """`x[3, 4]` is `x_3_4`."""
    return re.sub(r"\[|, ", "_", re.sub(r'[]"]', "", name))


def _escaped(name: str) -> str:
    """`x[-1.5]` is `x_m1p5`, and any other character that Storm cannot read is `u` and its code."""
    letters = {"-": "m", ".": "p"}
    return re.sub(r"\W", lambda c: letters.get(c[0], f"u{ord(c[0]):04x}"), _underscored(name), flags=re.ASCII)


def _drn_lines(
    chain: Chain, rewards: Mapping[str, Vector], labels: Mapping[str, Vector | Mask], progress: Progress
) -> Iterator[str]:
    yield f"@type: CTMC\n@parameters\n\n@reward_models\n{' '.join(rewards)}\n"
    yield f"@nr_states\n{chain.states}\n@nr_choices\n{chain.states}\n@model\n"
    for state in range(chain.states):
        row = chain.row(state) or {state: 1.0}  # Storm wants no empty row, and a self loop changes nothing
        earned = f" [{', '.join(repr(float(column[state])) for column in rewards.values())}]" * bool(rewards)
        marks = [name for name, column in labels.items() if column[state]]
        yield " ".join([f"state {state} !{sum(row.values())!r}{earned}", *marks]) + "\n\taction 0\n"
        yield "".join([f"\t\t{target} : {rate!r}\n" for target, rate in sorted(row.items())])
        if state % 10_000 == 0:
            progress("writing", state / chain.states)
