"""Weak barbed bisimilarity, on a graph whose nodes have appearances.

A step is *silent* if it leaves the appearance as it was. A *weak move* is any number of silent steps, with at
most one other among them. Blocks are split by the set of blocks that their nodes reach by weak moves, and a
round works out only the sets that the last round changed.
"""

from collections import defaultdict, deque
from collections.abc import Callable, Iterable
from heapq import heapify, heappop, heappush

import numpy as np

from rhocalc import limits
from rhocalc.exact.chain import Chain, Progress
from rhocalc.exact.equivalence.partition import Partition
from rhocalc.exact.solvers.components import components
from rhocalc.exact.statespace.configurations import Numbers

MAX_WORK = 200_000_000  # members of the sets that are built

type Blocks = frozenset[int]


def weak_partition(graph: Chain, appearance: Numbers, progress: Progress) -> Partition:
    sources, everywhere = graph.sources(), np.ones(graph.states, bool)
    is_silent = appearance[sources] == appearance[graph.targets]
    silent = graph.matrix()
    silent.data *= is_silent
    # The nodes of a silent cycle are equivalent. Each cycle is numbered after all those that it leads to.
    cycle = components(Chain.of(silent), everywhere, ~everywhere, ~everywhere, progress).of
    size = int(cycle.max()) + 1
    blocks = np.empty(size, np.int64)
    blocks[cycle] = appearance
    refinement = _Refinement(blocks.tolist(), progress)
    for pair in np.unique(cycle[sources].astype(np.int64) * size + cycle[graph.targets]).tolist():
        refinement.connect(*divmod(pair, size))
    refinement.run()
    return Partition(
        np.array(refinement.block, np.int32)[cycle],
        np.array(refinement.parent, np.int32),
        np.array(refinement.born),
    )


def weak_moves(graph: Chain, appearance: Numbers, start: int) -> dict[int, int]:
    """The nodes that weak moves reach, nearest first, each with the node before it."""
    previous, pending = {start: start}, deque([start])
    while pending:
        node = pending.popleft()
        for target in graph.row(node):
            is_allowed = appearance[node] in (appearance[start], appearance[target])
            if is_allowed and target not in previous:
                previous[target] = node
                pending.append(target)
    return previous


class _Refinement:
    def __init__(self, blocks: list[int], progress: Progress) -> None:
        self.block = blocks
        self.progress = progress
        self.members: list[set[int]] = [set() for _ in range(max(blocks) + 1)]
        for node, block in enumerate(blocks):
            self.members[block].add(node)
        self.parent, self.born = [0] * len(self.members), [0] * len(self.members)
        self.silent, self.visible = defaultdict[int, list[int]](list), defaultdict[int, list[int]](list)
        self.silent_into, self.visible_into = (
            defaultdict[int, list[int]](list),
            defaultdict[int, list[int]](list),
        )
        # By node: the blocks that it reaches by silent steps alone, and by weak moves that are not silent.
        self.quiet: list[Blocks] = [frozenset()] * len(blocks)
        self.loud: list[Blocks] = [frozenset()] * len(blocks)
        self.work = 0

    def connect(self, source: int, target: int) -> None:
        if source != target:
            is_silent = self.block[source] == self.block[target]
            (self.silent if is_silent else self.visible)[source].append(target)
            (self.silent_into if is_silent else self.visible_into)[target].append(source)

    def run(self) -> None:
        moved, round = list(range(len(self.block))), 0
        while moved:
            round += 1
            quieter = self._update(self.quiet, moved, lambda node: [frozenset([self.block[node]])])
            before = {source for node in quieter for source in self.visible_into.get(node, ())}
            louder = self._update(
                self.loud, before, lambda node: [self.quiet[t] for t in self.visible.get(node, ())]
            )
            moved = self._split({*quieter, *louder}, round)
            self.progress(f"comparing: {len(self.members):,} classes", len(self.members) / len(self.block))

    def _update(
        self, sets: list[Blocks], stale: Iterable[int], own: Callable[[int], list[Blocks]]
    ) -> list[int]:
        """Make each set the union of a node's own and its silent successors'. Give the nodes that change."""
        queued, changed = set(stale), []
        heapify(queue := list(queued))
        while queue:
            node = heappop(queue)
            parts = {*own(node), *[sets[target] for target in self.silent.get(node, ())]}
            largest = max(parts, key=len, default=frozenset())
            united = (
                largest
                if all(part is largest or part <= largest for part in parts)
                else largest.union(*parts)
            )
            self.work += 1 + (0 if united is largest else len(united))
            limits.within(self.work, MAX_WORK, "operations to decide weak bisimilarity")
            if united != sets[node]:
                sets[node] = united
                changed.append(node)
                for source in self.silent_into.get(node, ()):
                    if source not in queued:
                        queued.add(source)
                        heappush(queue, source)
        return changed

    def _split(self, changed: set[int], round: int) -> list[int]:
        """The largest part of each block keeps its number. Give the nodes of the other parts."""
        groups: defaultdict[int, defaultdict[tuple[Blocks, Blocks], set[int]]] = defaultdict(
            lambda: defaultdict(set)
        )
        for node in changed:
            groups[self.block[node]][self.quiet[node], self.loud[node]].add(node)
        moved: list[int] = []
        for block, by_moves in groups.items():
            unchanged = self.members[block]
            unchanged.difference_update(*by_moves.values())
            self.members[block], *others = sorted([unchanged, *by_moves.values()], key=len, reverse=True)
            for part in filter(None, others):
                for node in part:
                    self.block[node] = len(self.members)
                self.members.append(part)
                self.parent.append(block)
                self.born.append(round)
                moved += part
        return moved
