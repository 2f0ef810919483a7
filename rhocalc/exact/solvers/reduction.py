"""State reduction over any field of numbers: decimals of unlimited range, or rational functions."""

from collections import defaultdict
from collections.abc import Callable
from heapq import heapify, heappop, heappush
from typing import Any

Row = dict[int, Any]


def reduce_states(rows: list[Row], start: Row, spend: Callable[[Any, Any], None]) -> tuple[Row, Row]:
    """The expected time in each transient state, and the long-run probability of each recurrent one.

    Every state that has a rate must be within reach of `start`. The rows are used up. Nothing is ever
    subtracted. `spend` sees the operands before each operation, and may raise to stop the work.
    """
    source = len(rows)
    rows = [*rows, dict(start)]
    columns, ends = bypass(rows, spend)
    classes = {end: end for end in ends}
    times: Row = {source: 1}
    shares: Row = dict.fromkeys(ends, 1)
    totals = dict(shares)
    for state, column in reversed(columns):
        # A state is recurrent if and only if a recurrent state leads to it.
        end = next((classes[other] for other in column if other in classes), None)
        values = times if end is None else shares
        values[state] = total([(values[i], column[i]) for i in column if i in values], spend)
        if end is not None:
            classes[state] = end
            spend(totals[end], shares[state])
            totals[end] += shares[state]
    del times[source]
    for end in ends:
        spend(rows[source][end], totals[end])
        totals[end] = rows[source][end] / totals[end]
    return times, {state: total([(shares[state], totals[end])], spend) for state, end in classes.items()}


def total(products: list[tuple[Any, Any]], spend: Callable[[Any, Any], None]) -> Any:
    """The sum of the products of pairs."""
    result = 0
    for left, right in products:
        spend(left, right)
        term = left * right
        spend(result, term)
        result += term
    return result


def bypass(rows: list[Row], spend: Callable[[Any, Any], None]) -> tuple[list[tuple[int, Row]], list[int]]:
    """Eliminate the states that have predecessors, cheapest first, leaving one in each closed class.

    A row with no predecessors then leads directly to the states that are left. Returns each eliminated state
    with its incoming rates divided by its exit rate, and then the states that are left.
    """
    before: defaultdict[int, set[int]] = defaultdict(set)
    for state, row in enumerate(rows):
        for target in row:
            before[target].add(state)
    queue = [(len(before[state]) * len(rows[state]), state) for state in before]
    heapify(queue)
    columns, ends = [], []
    while queue:
        promised, state = heappop(queue)
        row = rows[state]
        if (cost := len(before[state]) * len(row)) > promised:
            heappush(queue, (cost, state))
            continue
        if not row:
            ends.append(state)
            continue
        leaving = total([(rate, 1) for rate in row.values()], spend)
        column = {}
        for other in before.pop(state):
            spend(rows[other][state], leaving)
            share = column[other] = rows[other].pop(state) / leaving
            for target, rate in row.items():
                if target != other:
                    rows[other][target] = total([(share, rate), (rows[other].get(target, 0), 1)], spend)
                    before[target].add(other)
        for target in row:
            before[target].remove(state)
        row.clear()
        columns.append((state, column))
    return columns, ends
