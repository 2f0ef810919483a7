"""Strongly connected components, by Tarjan's search. They show which probabilities are exactly 0 or 1."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rhocalc.exact.chain import SLICE, Chain, Mask, Progress
from rhocalc.native.kernel import Native, kernel
from rhocalc.native.struct import Bytes, Floats, Ints, Longs, Struct, struct

SMALL = 160  # a component of up to this many states is solved as one dense matrix
_INTERPRETED = 5000  # below this many states and transitions, Python is quicker than loading machine code
_DONE = 2**31 - 1


class Components(NamedTuple):
    """The components that can be reached. Each comes after all those that it leads to."""

    of: NDArray[np.int32]  # each state's component, or -1
    members: NDArray[np.int32]  # component c is members[bounds[c]:bounds[c + 1]]
    bounds: NDArray[np.int32]
    closed: Mask  # whether no transition leaves it
    reaches_goal: Mask  # whether it leads to a goal state
    destination: NDArray[np.int32]  # the one closed component that it leads to, or -1 if several
    depth: int  # the most components larger than SMALL on any path

    def states(self, chosen: Mask) -> Mask:
        """The states of the chosen components."""
        return np.append(chosen, False)[self.of]

    @property
    def reached(self) -> Mask:
        return self.of >= 0


@struct
class _Search(Struct):
    states: int
    root: int
    visited: int
    height: int
    waiting: int
    count: int
    starts: Longs
    targets: Ints
    rates: Floats
    sources: Bytes
    stopped: Bytes
    goal: Bytes
    low: Ints  # 0 before a state is visited, and _DONE once it has its component
    path: Ints
    entered: Ints  # along the path: when the state was visited, and how many of its edges are done
    cursor: Ints
    stack: Ints
    of: Ints
    members: Ints
    bounds: Ints
    closed: Bytes
    reaches_goal: Bytes
    destination: Ints
    depth: Ints


@kernel
def _enter(s: _Search, state: int) -> None:
    s.visited += 1
    s.low[state] = s.entered[s.height] = s.visited
    s.path[s.height] = s.stack[s.waiting] = state
    s.cursor[s.height] = 0
    s.height += 1
    s.waiting += 1


@kernel
def _collect(s: _Search, root: int) -> None:
    c = s.count
    first = end = s.bounds[c]
    while s.of[root] < 0:
        s.waiting -= 1
        state = s.members[end] = s.stack[s.waiting]
        s.of[state] = c
        s.low[state] = _DONE
        end += 1
    s.bounds[c + 1] = end
    s.count += 1
    s.closed[c] = 1
    s.destination[c] = c
    if c == 0 and end - first == s.states:
        s.depth[c] = 1
        for state in range(s.states):
            s.reaches_goal[c] |= s.goal[state]
        return
    for at in range(first, end):
        state = s.members[at]
        s.reaches_goal[c] |= s.goal[state]
        if not s.stopped[state]:
            for edge in range(s.starts[state], s.starts[state + 1]):
                other = s.of[s.targets[edge]]
                if other != c:
                    s.destination[c] = (
                        s.destination[other]
                        if s.closed[c] or s.destination[c] == s.destination[other]
                        else -1
                    )
                    s.closed[c] = 0
                    s.reaches_goal[c] |= s.reaches_goal[other]
                    s.depth[c] = max(s.depth[c], s.depth[other])
    s.depth[c] += end - first > SMALL


def _search(s: _Search) -> int:
    for _ in range(SLICE // 20):
        if s.height == 0:
            while s.root < s.states and (s.low[s.root] or not s.sources[s.root]):
                s.root += 1
            if s.root == s.states:
                return 0
            _enter(s, s.root)
        top = s.height - 1
        state = s.path[top]
        edge = s.starts[state] + s.cursor[top]
        end = edge if s.stopped[state] else s.starts[state + 1]
        low = s.low[state]
        while edge < end and s.low[s.targets[edge]]:
            low = min(low, s.low[s.targets[edge]])
            edge += 1
        s.low[state] = low
        if edge < end:
            s.cursor[top] = edge - s.starts[state]
            _enter(s, s.targets[edge])
        else:
            s.height = top
            if low == s.entered[top]:
                _collect(s, state)
    return 1


_SEARCH = Native(_search, "the search for components")


def components(chain: Chain, sources: Mask, stopped: Mask, goal: Mask, progress: Progress) -> Components:
    """The components within reach of the sources, when nothing leaves a stopped state."""
    n = chain.states
    counters = ("low", "path", "entered", "cursor", "stack", "members", "bounds", "destination", "depth")
    s = _Search(
        **chain.arrays(),
        **{name: np.zeros(n + 1, np.int32) for name in counters},
        sources=sources.view(np.uint8),
        stopped=stopped.view(np.uint8),
        goal=goal.view(np.uint8),
        of=np.full(n, -1, np.int32),
        closed=np.zeros(n, np.uint8),
        reaches_goal=np.zeros(n, np.uint8),
    )
    search = _search if n + chain.transitions < _INTERPRETED else _SEARCH
    while search(s):
        progress("finding components", s.visited / n)
    closed, reaches_goal = s.closed[: s.count].view(bool), s.reaches_goal[: s.count].view(bool)
    return Components(
        s.of,
        s.members,
        s.bounds[: s.count + 1],
        closed,
        reaches_goal,
        s.destination[: s.count],
        int(s.depth[: s.count].max()),
    )
