"""Compares and counts the parts of a large term as arrays, so that only those of interest are decoded."""

from collections import Counter
from collections.abc import Hashable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rhocalc.calculus.terms import Term
from rhocalc.engine.interface import Address
from rhocalc.engine.kernels.traces import Trace
from rhocalc.engine.shortcuts import view
from rhocalc.interpreter.runtime import Entry, Runtime
from rhocalc.interpreter.tables.bags import Bag
from rhocalc.interpreter.tables.records import Species
from rhocalc.interpreter.values import heap

type Array = NDArray[Any]
type Labels = dict[Hashable, int]  # numbers for what only Python can compare

_DEEPEST = 60  # below this, a node is known only by where it is
_DATA = [heap.FOREIGN, heap.NAME, heap.FLOAT, heap.RATIO, heap.STRING, heap.LIST, heap.TUPLE, heap.BUNDLE]
_MESSAGES = [heap.SEND, heap.PERSISTENT_SEND]


class Digests(NamedTuple):
    """For each of some words. Those with one hash are congruent, and for plain data the converse holds."""

    hashes: Array
    is_plain: Array
    newest: Array  # the serial number of the newest name in it, which congruent terms share


def _mixed(words: Array) -> Array:
    words = (words ^ words >> 30) * 0xBF58476D1CE4E5B9 + 0x9E3779B97F4A7C15
    words = (words ^ words >> 27) * 0x94D049BB133111EB
    return words ^ words >> 31  # type: ignore[no-any-return]


def _spans(sizes: Array) -> tuple[Array, Array]:
    """For items that lie in consecutive groups of these sizes: the group of each, and its place there."""
    groups = np.repeat(np.arange(len(sizes)), sizes)
    return groups, np.arange(len(groups)) - (np.cumsum(sizes) - sizes)[groups]


def digests(runtime: Runtime, words: Array, labels: Labels, depth: int = 0) -> Digests:
    words = words.astype(np.int64)
    found = Digests(words.astype(np.uint64), np.ones(len(words), bool), np.zeros(len(words), np.int64))
    if len(where := np.flatnonzero(words & 1)):
        nodes, own = np.unique(words[where], return_inverse=True)
        for column, values in zip(found, _of_nodes(runtime, nodes, labels, depth), strict=True):
            column[where] = values[own]
    return found


def _of_nodes(runtime: Runtime, nodes: Array, labels: Labels, depth: int) -> Digests:
    newest, store = np.zeros(len(nodes), np.int64), view(runtime.state.heap)
    if depth > _DEEPEST:
        return Digests(_mixed(nodes.astype(np.uint64) + (id(runtime) << 16)), newest != 0, newest)
    kinds, sizes = _kinds(runtime, nodes), store[nodes >> 1] >> heap.SIZE_SHIFT
    sizes[kinds == heap.FOREIGN] = 1  # its number says all, and the tables of a graph may be vast
    owners, places = _spans(sizes)
    items, firsts = store[(nodes[owners] >> 1) + heap.ITEMS + places], np.cumsum(sizes) - sizes
    newest[kinds == heap.NAME] = 1 + (items[firsts[kinds == heap.NAME]] >> 1)
    # Two engines may give one term, or one template, different numbers.
    foreign = [runtime.codec.decode(node) for node in nodes[kinds == heap.FOREIGN].tolist()]
    items[firsts[kinds == heap.FOREIGN]] = [labels.setdefault(term, len(labels)) << 1 for term in foreign]
    closures = firsts[(kinds == heap.RECEIPT) | (kinds == heap.SCOPE)]
    templates, own = np.unique(items[closures] >> 1, return_inverse=True)
    sources = map(runtime.codec.compiler.closures.__getitem__, templates.tolist())
    numbers = [labels.setdefault((id(term), *captured), len(labels)) << 1 for term, captured in sources]
    items[closures] = np.array(numbers, np.int64)[own]
    inner, hashes = digests(runtime, items, labels, depth + 1), kinds.astype(np.uint64)
    np.add.at(hashes, owners, _mixed(_mixed(inner.hashes) + places.astype(np.uint64)))
    np.maximum.at(newest, owners, inner.newest)
    is_plain = np.isin(kinds, _DATA + _MESSAGES)
    is_plain[owners[~inner.is_plain]] = False
    return Digests(_mixed(hashes), is_plain, newest)


def _kinds(runtime: Runtime, nodes: Array) -> Array:
    return view(runtime.state.heap)[nodes >> 1] & heap.KIND_BITS  # type: ignore[no-any-return]


def bag_members(runtime: Runtime, offsets: Array) -> tuple[Array, Array]:
    """The nodes and the copies of the members of some bags."""
    s = runtime.state
    bags: Any = Bag(view(s.records), offsets)  # type: ignore[arg-type]
    owners, places = _spans(bags.size)
    counts, copies = bags.counts[owners], np.ones(len(places), np.int64)
    copies[counts != 0] = view(s.copies)[(counts + places)[counts != 0]]
    return view(s.members)[bags.first[owners] + places], copies


def _members(runtime: Runtime) -> tuple[Array, Array]:
    s = runtime.state
    species: Any = Species(view(s.records), view(s.species)[s.has_linear : s.species_count])  # type: ignore[arg-type]
    counts = view(s.machine.value)[species.cell].astype(np.int64)
    is_counted = (counts != 0) & (species.bag == 0)
    samples = species.sample[is_counted]
    wrapped = _kinds(runtime, samples) == heap.LOOKUP
    samples[wrapped] = view(s.heap)[(samples[wrapped] >> 1) + heap.ITEMS + 1]
    nodes, copies = bag_members(runtime, species.bag[(counts != 0) & ~is_counted])
    parked = np.array(runtime.parked(), np.int64)
    return (
        np.concatenate([parked, samples, nodes]),
        np.concatenate([np.ones_like(parked), counts[is_counted], copies]),
    )


def _decoded(runtime: Runtime, nodes: Array, copies: Array, hashes: Array) -> Counter[Term]:
    found = Counter[Term]()
    for first, total in zip(*(column.tolist() for column in merged(hashes, copies)[:2]), strict=True):
        found[runtime.codec.decode(int(nodes[first]))] += total
    return found


def merged(hashes: Array, copies: Array) -> tuple[Array, Array, Array]:
    """The first place and the total copies of each hash, in order of place, and the rank of each item's."""
    _, firsts, own = np.unique(hashes, return_index=True, return_inverse=True)
    firsts, own = np.unique(firsts[own], return_inverse=True)
    totals = np.zeros(len(firsts), np.int64)
    np.add.at(totals, own, copies)
    return firsts, totals, own


def changed_counts(before: Runtime, after: Runtime) -> dict[Term, tuple[int, int]]:
    labels: Labels = {}
    (old, had), (new, has) = _members(before), _members(after)
    both = zip(digests(before, old, labels), digests(after, new, labels), strict=True)
    hashes, is_plain, newest = map(np.concatenate, both)
    _, gains, own = merged(hashes, np.concatenate([-had, has]))
    wanted = gains[own] != 0
    wanted |= ~is_plain & np.isin(newest, newest[wanted & ~is_plain])  # these may be congruent to one
    was, now = wanted[: len(old)], wanted[len(old) :]
    there = _decoded(before, old[was], had[was], hashes[: len(old)][was])
    here = _decoded(after, new[now], has[now], hashes[len(old) :][now])
    return {term: (there[term], here[term]) for term in there | here if there[term] != here[term]}


def commonest_messages(runtime: Runtime, most: int) -> tuple[list[tuple[Term, int]], int]:
    nodes, copies = _members(runtime)
    is_message = np.isin(_kinds(runtime, nodes), _MESSAGES)
    nodes, copies = nodes[is_message], copies[is_message]
    hashes, is_plain, _ = digests(runtime, nodes, {})
    others = _decoded(runtime, nodes[~is_plain], copies[~is_plain], hashes[~is_plain])
    firsts, totals, _ = merged(hashes[is_plain], copies[is_plain])
    top = np.argsort(-totals, kind="stable")[:most]
    found = zip(
        map(runtime.codec.decode, nodes[is_plain][firsts[top]].tolist()), totals[top].tolist(), strict=True
    )
    return (Counter(dict(found)) + others).most_common(most), len(firsts) + len(others)


def _moved_entries(runtime: Runtime) -> tuple[Array, Array, Array]:
    """The entries that are not at their first values: their cells, how far they have moved, and addresses.

    In place of an address, an entry of a dense table has its offset as an integer.
    """
    s, value = runtime.state, view(runtime.machine.value)
    addresses, cells = view(s.entries)[: 2 * s.entry_count].reshape(-1, 2).T
    change = value[cells] - view(s.first_values)[: s.entry_count]
    moved, firsts = np.flatnonzero(change), view(s.first_dense_values)
    offsets = np.flatnonzero((value[s.observed_cells : s.kept_cells] != firsts) & ~np.isnan(firsts))
    return (
        np.concatenate([s.observed_cells + offsets, cells[moved]]),
        np.concatenate([value[s.observed_cells + offsets] - firsts[offsets], change[moved]]),
        np.concatenate([offsets << 1, addresses[moved]]),
    )


def _entries_at(runtime: Runtime, cells: Array) -> list[Entry]:
    return [entry for entry in map(runtime.entry_at, cells.tolist()) if entry]


def changed_entries(before: Runtime, after: Runtime) -> list[Address]:
    labels: Labels = {}
    sides = []
    for runtime in (before, after):
        (cells, _, addresses), m = _moved_entries(runtime), runtime.machine
        bits = view(m.value).view(np.uint64)
        written = bits[cells + Trace.fields.index("written") * (view(m.lattice)[cells] < 0)]
        hashes = digests(runtime, addresses, labels).hashes
        sides.append((runtime, cells, _mixed(_mixed(_mixed(hashes) + bits[cells]) + written)))
    found = (
        entry.address
        for (runtime, cells, own), (_, _, others) in zip(sides, sides[::-1], strict=True)
        for entry in _entries_at(runtime, cells[~np.isin(own, others)])
    )
    return [*dict.fromkeys(found)]


def most_changed_weights(runtime: Runtime, most: int) -> tuple[list[Entry], int]:
    """Those entries, and how many weights have changed in all."""
    cells, change, _ = _moved_entries(runtime)
    is_weight = view(runtime.machine.lattice)[cells] >= 0
    top = np.argsort(-abs(change[is_weight]), kind="stable")[:most]
    return _entries_at(runtime, cells[is_weight][top]), int(is_weight.sum())
