"""The state of the event loop: where a run has got to, and the buffers that it fills."""

from rhocalc.engine.kernels.forecast import Forecast
from rhocalc.engine.kernels.machine import Machine
from rhocalc.native.struct import Bytes, Floats, Ints, Longs, Struct, Words, struct
from rhocalc.simulate.run.vector_loop import LaneTables


@struct
class Sampler(Struct):
    machine: Machine
    forecast: Forecast
    lanes: LaneTables
    in_lanes: int  # whether those tables still describe the network

    # The run. A drawn wait or reaction is kept over a return, so returning never changes the path.
    until: float
    limit: int  # on events
    events: int
    due: float  # of the next event, or NaN when it has yet to be drawn. `machine.due_low` is its low part
    chosen: int  # the reaction of the next event, or -1
    arriving: int  # whether `last` is an arrival
    last: int  # the reaction or arrival that the kernel has returned about
    pause: int  # return once `events` reaches this
    fuel: int  # or after about this many more
    counted: int  # the events that fuel has paid for
    halt: int  # the loop goes to its boundary at this number of events
    horizon: float  # or at this time
    idle_after: int  # if this equals `events`, the clock has moved on from `idle_from` with no event
    idle_from: float
    idle_from_low: float

    # Samples: one row for each point of the grid, and from `average_from` on, one for each wait.
    grid: Floats
    points: int
    point: int
    average_from: float
    sums_waits: int  # whether the waits of a batch share a row, which sums each cell times each length
    batch: int
    covered: float  # waits have been recorded up to this time
    covered_low: float
    sample: Floats
    filled: int
    room: int

    # By run and key, over the period of a time average. Both are empty if there is none.
    enabled: Bytes  # whether the key was seen to be enabled in the second half
    fired_in_window: Floats
    next_inspected: int  # the reactions are looked at in turn

    # The log of events.
    log_time: Floats
    log_reaction: Ints
    is_logged: Bytes  # by the cell of a key. Whatever the interpreter fires is logged in any case
    logged: int
    log_room: int

    # The runs from `first_run` to `last_run`, each of which starts from a copy of these.
    key: Words
    run: int
    first_run: int
    last_run: int
    restarts: int  # 0 once the network has grown, since the next run must not see that
    start: Machine
    cells: int
    stop: Longs
    total_events: Longs
    end: Floats
    keys: int
    fired: Floats
