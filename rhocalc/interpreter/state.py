"""All the arrays of one interpreted run. Copying them copies the run.

An array's length is its capacity. The scalar after it says how much is in use.
"""

from typing import Any

from rhocalc.engine.kernels.machine import Machine
from rhocalc.native.struct import Floats, Ints, Longs, Struct, struct

EDGE_HINTS = 2**14


@struct
class State(Struct):
    machine: Machine

    # Values.
    heap: Longs
    heap_size: int
    sweep_at: int  # the size at which dead nodes are next removed
    interned: Longs  # a hash table of the canonical nodes
    interned_mask: int
    interned_count: int
    objects: Ints  # the node of each term that Python knows by number, or 0 once it has died
    forward: Ints  # during a sweep: each living node's new word
    work: Longs  # a stack, in place of recursion
    work_size: int
    names: int  # how many `new` has made

    # The bytecode, and its evaluation.
    code: Ints
    arguments: Ints  # lists of slots that instructions refer to, and the templates
    slots: Longs  # the constants and the variables of all routines
    constants: Ints  # the slots that hold constants
    inputs: Ints  # the nodes that a routine is given
    input_count: int
    stack: Longs  # what a routine leaves behind
    stack_size: int
    impure: int  # whether a routine has made a name, read a weight or drawn a number

    # Channels, species, bags and reactions.
    records: Ints
    records_size: int
    rooted: Ints  # the items of `records` that hold a node
    rooted_count: int
    species: Ints  # their records, in order of creation
    species_count: int
    reactions: Ints  # their records
    reaction_count: int  # the machine has only those that have been priced
    members: Ints  # of all bags
    members_size: int
    member_count: int
    large_bags: Longs  # the last two that were drawn from
    copies: Floats  # for the bags whose members have counts
    copies_size: int
    entries: Ints  # (address, cell) of each weight and trace, but for those of dense tables
    first_values: Floats  # of each entry
    entry_count: int
    dense_cells: Ints  # a `DenseCells` for each table
    first_dense_values: Floats  # for each cell of the dense tables; NaN until its entry is met
    dense_met: int
    last_edges: Ints  # by source, modulo `EDGE_HINTS`: the place in its row of the edge that was last found
    arriving: Ints  # what each of the machine's arrivals brings
    arrival_count: int
    free_arrival: int
    arrived_block: int  # the `at` block that the last arrival ran, or -1
    rebuild_at: int  # the number of species, members and reactions at which the dead ones are next removed
    rebuilt_size: int  # that number after the last time
    rebuilt_events: int
    rebuilds: int
    saved: Floats  # during a rebuild: the cells that have to survive it

    # Linear channels.
    has_linear: int  # whether private channels may be linear
    parked: int  # how many messages and receipts wait on those that are
    all_messages: int  # the cell that counts the messages on every channel, or 0
    evicted: Ints  # what has left such a channel, and has no species yet
    evicted_size: int

    # How much of the machine's arrays is in use.
    cells: int
    steps: int
    operands: int
    readers: int
    changes: int
    uses: Ints  # for each cell, how many reactions have it as a factor

    # The event in hand.
    products: Longs  # (node, copies, species)
    product_count: int
    first_change: int
    change_of: Ints  # for each cell, its place among the changes if it has one
    chosen: Ints  # a species for the receipt and for each bind, while reactions are being listed
    cursors: Ints  # and the place of each in its list
    coefficient: float  # of the reaction that is being priced
    factors: Ints  # its steps
    factors_size: int
    touched: Ints  # the cells that its rate reads, or that its update writes
    touched_size: int
    common_reads: int  # where among those the cells of a factor with no indices start, or -1
    timers_bound: int  # how many arrivals its update may schedule
    pricing: int  # its number
    claims: int  # how many keys claim it
    claimed_key: int
    claimed_indices: int
    channel: int  # the record that is being classified

    # The theory.
    keys: Ints  # a `KeyCode` for each key, and then for each `at` block
    rates: Floats  # the constant factor of each key's rate
    default_key: int  # -1 if there is none
    setup_routine: int
    channel_routine: int
    communication_routine: int
    leak_routine: int
    geometry_routine: int
    sample_routine: int
    splits_all: int  # whether no two different messages or receipts may share a bag
    blocks: int  # whether a capacity may block a redex
    observed_cells: int  # these come first, and the dense tables follow
    kept_cells: int  # both together. They keep their numbers when the tables are rebuilt
    pools: int  # whether reactions that share a factor are pooled
    sampled_epoch: float  # the machine's, when `sample_routine` last ran

    # For Python.
    shared: int  # whether another state uses the same arrays
    printed: Ints  # the messages that the last event printed
    printed_size: int
    forced: Ints  # the members that the next event must take
    is_forced: int
    logging: int
    log: Ints  # the reaction, receipt and messages of each event that drew from a bag
    log_size: int
    host: Any  # the `Interpreter`, for hosted functions. It is a weak proxy, so a run is freed at once
