"""Kernel: the one entry to the interpreter, for the event loop and for Python."""

from rhocalc.engine.kernels.allocation import make_room
from rhocalc.engine.kernels.machine import (
    FIRED,
    INTERPRET_ARRIVAL,
    INTERPRET_REACTION,
    INTERPRET_SAMPLE,
    PRINTED,
)
from rhocalc.interpreter.evaluator.fallbacks import raise_fault, take_arrays
from rhocalc.interpreter.evaluator.loop import run
from rhocalc.interpreter.reactions.firing import arrive, bring_in, fire_reaction, work_ahead
from rhocalc.interpreter.reactions.linear import admit_evicted, evict_all, push_parked
from rhocalc.interpreter.reactions.pricing import price_new
from rhocalc.interpreter.reactions.products import REFUSED
from rhocalc.interpreter.reactions.rebuilding import (
    clear_store,
    rebuild,
    rebuild_if_worthwhile,
    restore_members,
    size_of_store,
)
from rhocalc.interpreter.state import State
from rhocalc.interpreter.tables.changes import apply_changes
from rhocalc.interpreter.values.sweeping import sweep

# What Python may ask for, beside the event loop's requests.
CLEAR, RUN, START, RESTORE, WORK_AHEAD, REBUILD, REBUILD_IF_WORTHWHILE, LIST_PARKED, EVICT_ALL = range(3, 12)


def interpret(s: State, request: int, argument: int) -> int:
    """Gives what a firing reports. PRINTED also means that Python has to empty the log, and then rebuild."""
    if request == INTERPRET_SAMPLE:
        if s.sample_routine == 0 or s.sampled_epoch == s.machine.epoch:
            return FIRED
        s.sampled_epoch = s.machine.epoch
    if request == LIST_PARKED:
        push_parked(s)
        return FIRED
    if request == CLEAR:
        clear_store(s)
        make_room(s.machine)
        return FIRED
    if s.shared != 0:
        take_arrays(s)
    if request == INTERPRET_REACTION:
        status = fire_reaction(s, argument)
    elif request == INTERPRET_ARRIVAL:
        status = arrive(s, argument)
    elif request == START:
        status = bring_in(s, 0, REFUSED)
    else:
        status = FIRED
        if request == RESTORE:
            restore_members(s, 0, argument)
        elif request == WORK_AHEAD:
            status = work_ahead(s, argument)
        elif request == EVICT_ALL:
            evict_all(s)
        elif request == REBUILD:
            rebuild(s)
        elif request == REBUILD_IF_WORTHWHILE:
            rebuild_if_worthwhile(s)
        elif not run(s, s.sample_routine if request == INTERPRET_SAMPLE else argument):
            raise_fault(s, 0)
        if request == RUN:  # its result is on the stack, where a sweep would lose it
            return status
    if s.evicted_size != 0:
        admit_evicted(s)
        apply_changes(s)
    if s.machine.reactions < s.reaction_count:
        price_new(s)
    if s.heap_size > s.sweep_at:
        sweep(s)
    if request > INTERPRET_ARRIVAL or status != FIRED:
        return status
    if s.printed_size == 0 and size_of_store(s) > s.rebuild_at and s.logging == 0:
        rebuild_if_worthwhile(s)
    return PRINTED if s.printed_size != 0 or size_of_store(s) > s.rebuild_at else FIRED
