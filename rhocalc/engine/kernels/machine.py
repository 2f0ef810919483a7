"""The flat arrays that the kernels run on. They know no terms.

Every number of a configuration is a *cell* of `value`: a species' count, a sum of counts, a weight, a part of
a trace or a constant. A reaction's propensity is a product over cells, and its effect is a list of changes to
cells.
"""

from rhocalc.native.struct import Bytes, Floats, Ints, Longs, Record, Struct, Words, struct

# Fixed cells. UNUSED stays 0, and from FIRST_KEY on come the numbers of events under each key.
ONE, UNUSED, MINTED, ARRIVED, FIRST_KEY = range(5)

# A step of a list in `step` is (operation, x, y), and END closes the list. Offset 0 is the empty list.
# These multiply a propensity:
END = 0
TIMES = 1  # by cell x, less y
RATE = 2  # by entry x of the theory's routine, on the operands at y
RECTIFIED = 14  # by cell x, or by 0 if that is negative
# These keep it or make it zero:
AT_LEAST = 3  # cell x against cell y
AT_MOST = 4
# These hand it to Python, by making it infinite:
ASK = 5  # always
ASSUME = 6  # unless cell x equals cell y. In an effect, this says what its products were worked out from.
# These are the unusual parts of an effect:
PICK = 7  # draw a group of the threshold at x
DROP = 8  # add what fits of the `Droppable` at operand x
TIMER = 9  # arrival y is due after the delay in cell x
CALL = 10  # run entry x of the theory's routine, on the operands at y
PRINT = 11
LARGE = 12  # cell x grows fast enough that it must be checked against the limit
BODY = 13  # add the `SharedBody` at operand x

# A key's flags in `timing`. A key with either is *special*.
INSTANT, MOVES = 1, 2

UNRESOLVED = -1  # in place of an effect's steps, until its products are worked out
ROOT = 15  # of the sum tree. The eight places from 0 are scratch.
FIRST_SCALE = 2.0**30

# What the event loop asks of the interpreter.
INTERPRET_REACTION, INTERPRET_ARRIVAL, INTERPRET_SAMPLE = range(3)

# What a firing reports.
FIRED, NEEDS_PRODUCTS, NEEDS_ROOM, PRINTED, NOT_FINITE, TOO_MANY = range(6)


class Effect(Record):
    """What a reaction or an arrival does. Effect n is at offset 4n of `effect` or of `arrival`."""

    first_change: int
    last_change: int
    key_cell: int  # which counts the firings
    steps: int


class Droppable(Record):
    """Messages that a capacity may drop. The first three fields are cells."""

    copies: int
    occupancy: int
    capacity: int
    first_change: int
    last_change: int


class SharedBody(Record):
    """The products of a body that several reactions share."""

    steps: int
    unused: int
    also_unused: int
    first_change: int
    last_change: int


class Member(Record):
    """A species that has a message on one channel of a threshold."""

    next: int
    cell: int
    steps: int
    first_change: int  # at the same place as in the two records above, so that `taken` can list all three
    last_change: int


class Gate(Record):
    """Three cells of a capacity. The reactions that it may block read only the last."""

    occupancy: int
    limit: int
    is_open: int


@struct
class Machine(Struct):
    # The configuration.
    value: Floats
    timer: Floats  # a heap of `Timer`s
    timers: int
    sequence: int  # the order of the next timer
    time: float
    time_low: float  # see `clock`
    due_low: float  # the low part of the time that the sampler has drawn for the next event
    alarm: float  # no timer, end of a window or instant step comes before this time
    random: Words

    # The reactions.
    reactions: int
    coefficient: Floats
    factor: Ints  # three cells, and further steps or minus the operand offset of a threshold
    effect: Ints  # an `Effect` for each
    arrival: Ints  # effects that a timer brings about
    change_cell: Ints
    change_by: Floats  # 0 for a cell that a step changes, which only has its readers refreshed
    step: Ints
    operand: Ints
    lattice: Floats  # for each exact weight, the denominator of its lattice; 0 for all other cells
    first_reader: Ints  # for each cell, the head of a list in `reader`
    reader: Ints  # (reaction, next), or minus the operand offset of a `Gate` in place of the reaction
    routine: int
    fault: int  # the negative operand that the routine last reached, which stands for an error, or 0
    most_timers: int  # that one effect starts

    # The interpreter, if the machine has one. It fires whatever has no effect written down.
    interpreter: int  # the address of its function
    interpreter_state: int
    event: int  # the number under which it wants its last event logged

    # The propensities, and the tree of their sums in quanta.
    propensities: Floats
    tree: Longs
    marked: Bytes  # by node: whether a propensity under it may be infinite
    leaves: int  # the node of the first reaction
    leaf_room: int  # the number of leaves in use, a multiple of 8
    expected: int  # the parent of leaves at which the next draw is expected to fall
    quanta_before: int  # in all the leaves before its own
    scale: float  # quanta in a rate of 1
    least: int  # the band in which the total is kept
    most: int
    overflowed: int  # whether the tree lacks some quanta that did not fit
    tree_changed: int  # it is made nonzero by any change to a leaf
    settled: int  # reactions before this one have the right leaf
    stale: Ints  # reactions whose leaf is out of date all the same
    stales: int
    timer_room: int

    # Pools.
    membership: Ints  # for each reaction: its pool or 0, and its position there
    membership_room: int  # the number of reactions that it covers
    pooled: Floats  # the pools' heaps
    pooled_size: int  # the part of that in use

    # Instant reactions, and those whose rate moves.
    timing: Bytes  # by the cell of a key: its flags
    special_keys: int  # the flags of all the keys together
    special_room: int  # a power of two, not less than the number of reactions
    instant_sums: Floats  # see `instants`
    window: Floats  # a `Window` for each reaction
    soonest: Ints  # see `windows`
    escaped: int  # the first cell of a list of the traces that were written outside their guards

    # The arguments of a rate's interval form, and its second result. See `traces`.
    window_width: float
    margin: float  # how far writes may take a trace beyond the range of its decay
    keeps_sign: int  # whether they may not take it across 0
    guarding: int  # whether the ranges are to become guards
    lower_bound: float

    # Weights whose initial value is drawn.
    drawn: Longs  # `DrawnWeight`s
    weight_seed: Words
    needs_draws: int  # whether the seed has changed since they were drawn

    # What a sample records.
    column: Ints
    columns: int
    summed: Ints  # (cell, reaction), for each reaction under a watched propensity
    sums: int

    # Thresholds, and shared bodies.
    scratch: Floats
    picked: Bytes
    taken: Ints  # the members, bodies and undropped messages that the firing has applied, by operand offset
    takes: int
    active: int
    negative: int
    epoch: float  # counts the firings, so that a threshold is priced only once in each


STATE_ARRAYS = (
    "value",
    "timer",
    "random",
    "propensities",
    "pooled",
    "tree",
    "marked",
    "stale",
    "scratch",
    "picked",
    "taken",
    "instant_sums",
    "window",
    "soonest",
    "weight_seed",
)
