"""Kernels: values as 64-bit words, and the heap that holds all but the small integers.

An even word is an integer, doubled. An odd word is a node's offset in the heap, doubled, plus one. A node is
a header, a link and some words, which are its items. So `[1, "a"]` is a LIST whose items are 2 and the word
of a STRING, whose one item is 2 * ord("a").
"""

from array import array
from collections.abc import Sequence

from rhocalc import limits
from rhocalc.interpreter.state import State
from rhocalc.limits import LIST_DEPTH, LIST_LENGTH
from rhocalc.native.host import hosted, reserve
from rhocalc.native.kernel import inline, kernel

# The kinds of node, and their items.
FOREIGN = 0  # a term that Python holds: its number, its role, the names in it
NAME = 1  # made by `new`: its serial number
FLOAT = 2  # the upper and the lower half of its bits
RATIO = 3  # numerator, denominator
STRING = 4  # code points
LIST = 5
TUPLE = 6
SEND = 7  # the channel, then the values
PERSISTENT_SEND = 8
AFTER = 9  # delay, process
PAR = 10  # (part, copies) for each part
RECEIPT = 11  # the address of its template, then the values that it captured
SCOPE = 12  # likewise, for a process that is not evaluated until it runs, such as a `new`
LOOKUP = 13  # no value, but the key of a hash table. Its link is what the table holds for it
CASE = 14  # likewise, for the bytecode's own tables
BUNDLE = 15  # a channel, and its rights: 1 to send, plus 2 to receive
INTEGER = 16  # what `kind_of` gives for a word that is no node
MAP = 17  # the root of its tree, and its number of keys; see `maps.py`
SET = 18
BRANCH = 19  # of such a tree
REDEX = 20  # a receipt, then for each bind its message or else its name, and its arity; see `linear.py`
KIND_BITS = 31

# The roles of a FOREIGN node: a graph, whose tables stand in place of the names, and two kinds of channel.
GRAPH, PRINTING, ACKNOWLEDGING = -1, 1, 2

# A header holds the size, the depth of lists within lists, this flag, and the kind.
CANONICAL = 32  # no other canonical node is congruent to this one
_DEPTH_SHIFT, SIZE_SHIFT = 8, 24
FLAT_LIST = LIST | 1 << _DEPTH_SHIFT  # a list that is known to hold no lists

# The link of a canonical node is the record that belongs to it, such as a channel's. The link of any other
# node is its canonical twin. Both are 0 until they are known, so NOTHING stands for the twin 0.
LINK, ITEMS = 1, 2

# The first nodes never move.
NOTHING = 1  # a node in place of a value that could not be worked out
FALSE, TRUE, NIL = 9, 17, 25
LARGEST_INTEGER = 2**61 - 1
HEAP_WORDS = 2**29


@inline
def is_node(word: int) -> bool:
    return word & 1 != 0


@inline
def kind_of(s: State, word: int) -> int:
    return int(s.heap[word >> 1]) & KIND_BITS if is_node(word) else INTEGER


@inline
def size_of(s: State, node: int) -> int:
    return int(s.heap[node >> 1]) >> SIZE_SHIFT


@inline
def item(s: State, node: int, position: int) -> int:
    return int(s.heap[(node >> 1) + ITEMS + position])


@inline
def set_item(s: State, node: int, position: int, word: int) -> None:
    s.heap[(node >> 1) + ITEMS + position] = word


@inline
def link_of(s: State, node: int) -> int:
    return int(s.heap[(node >> 1) + LINK])


@inline
def set_link(s: State, node: int, link: int) -> None:
    s.heap[(node >> 1) + LINK] = link


@inline
def waiting_on(s: State, node: int) -> int:
    """What waits on a node that is the name of a linear channel, or else 0."""
    return max(-link_of(s, node), 0) if kind_of(s, node) == NAME else 0


@inline
def is_canonical(s: State, word: int) -> bool:
    return not is_node(word) or s.heap[word >> 1] & CANONICAL != 0


@inline
def is_empty_map(s: State, word: int) -> bool:
    """A map or a set with no keys is Nil when it is run."""
    return (kind_of(s, word) == MAP or kind_of(s, word) == SET) and item(s, word, 0) == 0


@inline
def truth(holds: bool) -> int:
    return TRUE if holds else FALSE


@inline
def allocate(s: State, kind: int, size: int) -> int:
    """A node whose items have yet to be set."""
    at = s.heap_size
    s.heap_size = at + ITEMS + size
    if s.heap_size > len(s.heap):
        _enlarge(s)
    s.heap[at], s.heap[at + LINK] = size << SIZE_SHIFT | kind, 0
    return at << 1 | 1


def written_node(s: State, kind: int, words: Sequence[int]) -> int:
    """For Python: a node with these items."""
    node = allocate(s, kind, len(words))
    first = (node >> 1) + ITEMS
    s.heap[first : first + len(words)] = array("q", words)
    return node


@kernel
def _enlarge(s: State) -> None:
    if s.heap_size > HEAP_WORDS:
        _refuse_heap(s)
    reserve(s.heap, s.heap_size)


@inline
def pair(s: State, kind: int, first: int, second: int) -> int:
    node = allocate(s, kind, 2)
    set_item(s, node, 0, first)
    set_item(s, node, 1, second)
    return node


@inline
def copy_items(s: State, source: int, start: int, target: int, at: int, count: int) -> None:
    for n in range(count):
        set_item(s, target, at + n, item(s, source, start + n))


@kernel
def measure_list(s: State, node: int) -> int:
    """Record how deep a new list is, and refuse one that is past the limits."""
    depth, size = 0, size_of(s, node)
    for n in range(size):
        if is_node(item(s, node, n)):
            depth = max(depth, s.heap[item(s, node, n) >> 1] >> _DEPTH_SHIFT & 0xFFFF)
    if depth >= LIST_DEPTH or size > LIST_LENGTH:
        _refuse_list(s, depth + 1, size)
    s.heap[node >> 1] |= (depth + 1) << _DEPTH_SHIFT
    return node


@inline
def push(s: State, word: int) -> None:
    reserve(s.stack, s.stack_size + 1)
    s.stack[s.stack_size] = word
    s.stack_size += 1


@kernel
def gather(s: State, kind: int, start: int) -> int:
    """Move the top of the stack, from `start` on, into a node."""
    node = allocate(s, kind, s.stack_size - start)
    for n in range(s.stack_size - start):
        set_item(s, node, n, s.stack[start + n])
    s.stack_size = start
    return measure_list(s, node) if kind == LIST else node


@inline
def push_work(s: State, word: int) -> None:
    reserve(s.work, s.work_size + 1)
    s.work[s.work_size] = word
    s.work_size += 1


@inline
def pop_work(s: State) -> int:
    s.work_size -= 1
    return int(s.work[s.work_size])


@hosted
def _refuse_heap(s: State) -> None:
    limits.within(8 * s.heap_size, 8 * HEAP_WORDS, "bytes of values in the term")


@hosted
def _refuse_list(s: State, depth: int, size: int) -> None:
    limits.within(depth, LIST_DEPTH, "lists within lists")
    limits.within(size, LIST_LENGTH, "items in a list or a string")
