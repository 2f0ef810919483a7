"""A hash table that numbers rows of words in the order of their first appearance."""

import numpy as np

from rhocalc.native.kernel import Native, inline, kernel
from rhocalc.native.primitives import prefetch, word
from rhocalc.native.struct import Longs, Struct, struct

FULL = -1
MOST_ROWS = 2**30
_LOW = 2**32 - 1


@struct
class Numbering(Struct):
    """An entry keeps its row's tag, so rows may be packed anew, and the table may grow, with no hashing."""

    rows: Longs
    width: int
    size: int
    room: int
    table: Longs  # 0, or a tag above a row's number plus one
    shift: int  # from a tag to its place in the table
    former: Longs
    formers: int


def numbering(width: int) -> Numbering:
    return Numbering(rows=np.zeros(0, np.int64), table=np.zeros(0, np.int64), width=width, shift=31)


@inline
def tag_of(hashed: int) -> int:
    """31 well-mixed bits."""
    bits = word(hashed)
    bits = word((bits ^ (bits >> word(32))) * word(0x9E3779B97F4A7C15))
    return int(np.int64(bits >> word(33)))


@inline
def prefetch_row(known: Numbering, tag: int) -> None:
    """Start loading the row that `number` will compare first."""
    prefetch(known.rows, ((known.table[tag >> known.shift] & _LOW) - 1) * known.width)


@inline
def number(known: Numbering, words: Longs, at: int, tag: int) -> int:
    """The number of the row that starts at `words[at]`, which is added if it is new and there is room."""
    width, place, last = known.width, tag >> known.shift, (1 << (31 - known.shift)) - 1
    while known.table[place] != 0:
        if known.table[place] >> 32 == tag:
            found: int = (known.table[place] & _LOW) - 1
            same = 0
            while same < width and known.rows[found * width + same] == words[at + same]:
                same += 1
            if same == width:
                return found
        place = (place + 1) & last
    if known.size == known.room:
        return FULL
    for n in range(width):
        known.rows[known.size * width + n] = words[at + n]
    known.size += 1
    known.table[place] = tag << 32 | known.size
    return known.size - 1


@kernel
def _move_entries(known: Numbering) -> int:
    last = (1 << (31 - known.shift)) - 1
    for n in range(known.formers):
        entry = known.former[n]
        if entry != 0:
            place = entry >> 32 >> known.shift
            while known.table[place] != 0:
                place = (place + 1) & last
            known.table[place] = entry
    return 0


_MOVE_ENTRIES = Native(_move_entries, "the explorer's table")


def enlarge(known: Numbering, most: int = MOST_ROWS) -> None:
    """Make more room, up to `most` rows. The table stays at most half full."""
    known.room = min(most, max(1024, known.room * (4 if known.room < 2**20 else 2)))
    reshape(known, known.width)
    bits = (2 * known.room - 1).bit_length()
    known.former, known.formers = known.table, len(known.table)
    known.table, known.shift = np.zeros(1 << bits, np.int64), 31 - bits
    _MOVE_ENTRIES(known)
    known.former = np.zeros(0, np.int64)


def reshape(known: Numbering, width: int) -> None:
    """Give the rows this many words. The new ones are 0."""
    rows = np.zeros((known.room, width), np.int64)
    rows[: known.size, : known.width] = rows_of(known)
    known.rows, known.width = rows.ravel(), width


def rows_of(known: Numbering) -> Longs:
    return known.rows[: known.size * known.width].reshape(known.size, known.width)
