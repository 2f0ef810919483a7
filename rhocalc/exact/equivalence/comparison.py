"""Decides whether two state spaces are bisimilar and, if not, finds steps that lead to a difference.

Both spaces are laid in one graph, after a start node for each, whose edges are its initial distribution. A
refinement records the round that parted any two nodes. From a pair that was parted in some round there are
steps to a pair that was parted earlier, and so on down to a difference that can be seen.
"""

import math
from collections import defaultdict
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
lazy from scipy import sparse

from rhocalc.exact.chain import Chain
from rhocalc.exact.equivalence.appearance import Appearances
from rhocalc.exact.equivalence.partition import Partition, Rates
from rhocalc.exact.equivalence.rational_rates import comparable_rates
from rhocalc.exact.equivalence.refinement import refine
from rhocalc.exact.equivalence.weak import weak_moves, weak_partition
from rhocalc.exact.statespace.space import StateSpace
from rhocalc.exact.statespace.steps import Step
from rhocalc.theory.theory import Observable

SIDES = ("P", "Q")
_STARTS = 2  # nodes 0 and 1


class Difference(NamedTuple):
    """After its steps, each side is in a configuration of which `reason` is true."""

    steps: tuple[list[Step], list[Step]]
    seen: tuple[str, str]  # of each side, after its steps
    reason: str


def difference(
    spaces: Sequence[StateSpace], observables: Sequence[Observable], timed: bool
) -> Difference | None:
    joint = _JointGraph(spaces, observables)
    if timed:
        rates = comparable_rates(spaces)
        joined = rates[0]._replace(matrix=joint.joined([one.matrix for one in rates]))
        partition = refine(joined, joint.appearance, spaces[0].progress)
    else:
        partition = weak_partition(joint.chain, joint.appearance, spaces[0].progress)
    if partition.block[0] == partition.block[1]:
        return None
    paths = [0], [1]
    if joint.looks_differ(paths):
        reason = "So they look different"
    else:
        reason = _race(joint, joined, partition, paths) if timed else _game(joint, partition, paths)
    ends = paths[0][-1], paths[1][-1]
    return Difference(
        (joint.steps(paths[0]), joint.steps(paths[1])), (joint.seen(*ends), joint.seen(*ends[::-1])), reason
    )


class _JointGraph:
    def __init__(self, spaces: Sequence[StateSpace], observables: Sequence[Observable]) -> None:
        self.spaces = spaces
        self.offsets = _STARTS, _STARTS + spaces[0].chain.states
        self._appearances = Appearances(spaces, observables)
        self.appearance = np.concatenate([np.zeros(_STARTS, np.int64), 1 + self._appearances.number])
        self.chain = Chain.of(self.joined([space.chain.matrix(copy=False) for space in spaces]))

    def joined(self, matrices: Sequence[sparse.csr_array[np.float64]]) -> sparse.csr_array[np.float64]:
        """Entries with the same ends are not added up, since they may be residues."""
        blocks = [*(sparse.csr_array(space.chain.initial[None]) for space in self.spaces), *matrices]
        targets = np.concatenate(
            [block.indices + at for block, at in zip(blocks, self.offsets * 2, strict=True)]
        )
        starts = np.concatenate([[0], *(np.diff(block.indptr) for block in blocks)]).cumsum()
        rates = np.concatenate([block.data for block in blocks])
        return sparse.csr_array((rates, targets, starts), shape=(len(self.appearance),) * 2)

    def seen(self, node: int, beside: int) -> str:
        if node < _STARTS:
            return ""
        return self._appearances.describe(node - _STARTS, (node if beside < _STARTS else beside) - _STARTS)

    def steps(self, path: list[int]) -> list[Step]:
        space, offset = self.spaces[path[0]], self.offsets[path[0]]
        return [
            step
            for source, target in pairwise(path)
            for step in space.firings(None if source < _STARTS else source - offset, target - offset)
        ]

    def looks_differ(self, paths: tuple[list[int], list[int]]) -> bool:
        """If each side has one initial state and they look different, go there."""
        rows = [list(self.chain.row(start)) for start in range(_STARTS)]
        if len(rows[0]) == len(rows[1]) == 1 and self.appearance[rows[0][0]] != self.appearance[rows[1][0]]:
            for path, row in zip(paths, rows, strict=True):
                path += row
            return True
        return False


def _race(joint: _JointGraph, rates: Rates, partition: Partition, paths: tuple[list[int], list[int]]) -> str:
    """Extend the paths to a pair whose rates to some appearance differ, and say how."""
    while True:
        pair = paths[0][-1], paths[1][-1]
        if gap := _gap(joint, rates, partition, pair, 1):
            break
        round = partition.parting(*pair)
        gap = _gap(joint, rates, partition, pair, round)
        assert gap, "that round parted them by their rates into one block"
        slower = pair[1 - gap.faster]
        choices = [
            (partition.parting(gap.target, answer), answer)
            for answer in (slower, *joint.chain.row(slower))
            if joint.appearance[answer] == joint.appearance[gap.target]
        ]
        # Of the answers that were parted from the target earlier, the one that resembles it for longest.
        answer = max((choice for choice in choices if choice[0] < round), default=(0, None))[1]
        if answer is None:  # in floats, a far larger rate to the same appearance has hidden the difference
            break
        paths[gap.faster].append(gap.target)
        paths[1 - gap.faster].extend([answer] if answer != slower else [])
    seen = joint.seen(gap.target, pair[gap.faster])
    digits = next((n for n in (7, 17) if f"{gap.totals[0]:.{n}g}" != f"{gap.totals[1]:.{n}g}"), None)
    what = "The probability of starting with" if pair[0] < _STARTS else "From there, the rate of moving to"
    if digits is None:
        return f"{what} {seen} is about {gap.totals[0]:.7g} for both, but they differ past 16 digits"
    return f"{what} {seen} is {gap.totals[0]:.{digits}g} for P, and {gap.totals[1]:.{digits}g} for Q"


class _Gap(NamedTuple):
    """Two nodes have different total rates into some block, which holds `target`."""

    faster: int  # the side with the higher rate
    target: int  # a successor of that side
    totals: tuple[float, float]


def _gap(
    joint: _JointGraph, rates: Rates, partition: Partition, pair: tuple[int, int], round: float
) -> _Gap | None:
    """A difference in the rates into the other blocks that there were before some round."""
    entries: defaultdict[int, tuple[list[float], list[float]]] = defaultdict(lambda: ([], []))
    for side, node in enumerate(pair):
        own = slice(*rates.matrix.indptr[node : node + 2])
        for target, entry in zip(
            rates.matrix.indices[own].tolist(), rates.matrix.data[own].tolist(), strict=True
        ):
            entries[partition.before(round, target)][side].append(entry)
    entries.pop(partition.before(round, pair[0]), None)
    for block, sides in entries.items():
        if not rates.agree(*sides):
            into = [
                {t: rate for t, rate in joint.chain.row(node).items() if partition.before(round, t) == block}
                for node in pair
            ]
            totals = math.fsum(into[0].values()), math.fsum(into[1].values())
            faster = int(totals[1] > totals[0])
            return _Gap(faster, next(iter(into[faster])), totals)
    return None


def _game(joint: _JointGraph, partition: Partition, paths: tuple[list[int], list[int]]) -> str:
    """One side makes a weak move, and the other its best answer, until there is a move with no answer."""
    while True:
        pair = paths[0][-1], paths[1][-1]
        round = partition.parting(*pair)
        moves = [weak_moves(joint.chain, joint.appearance, node) for node in pair]
        blocks = [{partition.before(round, node) for node in reached} for reached in moves]
        side, target = next(
            (side, node)
            for side in (0, 1)
            for node in moves[side]
            if partition.before(round, node) not in blocks[1 - side]
        )
        answers = [node for node in moves[1 - side] if joint.appearance[node] == joint.appearance[target]]
        if not answers:
            seen = joint.seen(target, pair[side])
            if pair[0] < _STARTS:
                return f"{SIDES[side]} can start with {seen}, and {SIDES[1 - side]} cannot"
            cannot = f"{SIDES[1 - side]} cannot, whatever silent steps it takes"
            return f"From there, {SIDES[side]} can next show {seen}, and {cannot}"
        answer = max(answers, key=lambda node: partition.parting(target, node))
        for mover, node in ((side, target), (1 - side, answer)):
            way = []
            while node != pair[mover]:
                way.append(node)
                node = moves[mover][node]
            paths[mover].extend(way[::-1])
