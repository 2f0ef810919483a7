"""What Python does for the kernels: rare operations, searches in patterns, and the wording of errors.

A *fault* is an error in the model that an instruction has met. It waits in `host.fault`, since the caller
may be working ahead, or pricing a reaction that never gets a redex.
"""

from rhocalc.calculus.printing import indexed
from rhocalc.calculus.values import as_float, wrong
from rhocalc.errors import RhoError
from rhocalc.interpreter.state import State
from rhocalc.interpreter.tables.records import Reaction
from rhocalc.logic.spatial import Redex
from rhocalc.native.host import hosted
from rhocalc.native.random import uniform

FAULT = -1


def _call(s: State, address: int) -> object:
    codec = s.host.codec
    function, inputs, _, reads_term = codec.compiler.fallbacks[address]
    return function(
        *[s.host.counts()] if reads_term else [], *[codec.decode(s.slots[slot]) for slot in inputs]
    )


@hosted
def result_in_python(s: State, address: int) -> int:
    """The word that an instruction gives, or FAULT."""
    try:
        return int(s.host.codec.encode(_call(s, address)))
    except RhoError as error:
        s.host.fault = error
        return FAULT


@hosted
def matches_in_python(s: State, address: int) -> int:
    """1 if a pattern matches, 0 if not, or FAULT. Of several ways to bind its variables, one is drawn."""
    try:
        ways = _call(s, address)
        assert isinstance(ways, list)
        if len(ways) > 1:
            s.impure = 1
            ways = [ways[int(uniform(s.machine.random) * len(ways))]]
        outputs = s.host.codec.compiler.fallbacks[address].outputs
        for slot, value in zip(outputs, ways[0], strict=True) if ways else ():
            s.slots[slot] = s.host.codec.encode(value)
    except RhoError as error:
        s.host.fault = error
        return FAULT
    return len(ways)


@hosted
def claim_in_python(s: State, record: int) -> int:
    """Set the key and the indices of a reaction, and give 1; or give 0 if it is a leak that no key claims."""
    host = s.host
    receipt, arm, messages = host.parts_of(Reaction(s.records, record))
    try:
        claim = host.theory.claim(Redex(arm, receipt.persistent, messages) if receipt else messages[0])
    except RhoError as error:
        host.faults[s.reaction_count], s.claimed_key, s.claimed_indices = error, -1, 0
        return 1
    if claim:
        key, indices = claim
        s.claimed_key = host.routine.plans[key].position
        s.claimed_indices = host.codec.encode(indices) if indices else 0
    return int(bool(claim))


@hosted
def keep_fault(s: State, index: int) -> None:
    """Keep the fault in a reaction's rate, to be raised if the reaction ever has a redex."""
    key, indices = s.host.claim_of(Reaction(s.records, s.reactions[index]))
    s.host.faults[index] = s.host.fault.at(key.place).during_run(f"the rate of {indexed(key.name, indices)}")


@hosted
def raise_fault(s: State, receipt: int) -> None:
    """Raise the fault that is waiting. `receipt` is the node whose body has it, or 0."""
    error = s.host.fault
    if receipt:
        error = error.at(s.host.codec.decode(receipt).place)
    raise error.during_run() if s.host.has_started else error


@hosted
def raise_update_fault(s: State, position: int, indices: int) -> None:
    key = s.host.theory.keys_and_ats[position]
    label = indexed(key.name, s.host.codec.decode(indices) if indices else ())
    is_at = position >= len(s.host.theory.all_keys)
    raise s.host.fault.at(key.place).during_run("" if is_at else f"the update of {label}")


@hosted
def delay_in_python(s: State, word: int) -> int:
    """A delay as a float."""
    try:
        delay = s.host.codec.decode(word)
        if as_float(delay, "a delay") < 0:
            raise wrong("a delay", "0 or more", delay)
    except RhoError as error:
        raise error.during_run() from None
    return int(s.host.codec.encode(as_float(delay, "a delay")))


@hosted
def refuse_start(s: State, message: int, held: int) -> None:
    channel = s.host.codec.decode(message).channel
    raise s.host.theory.overfull(channel, held)


@hosted
def take_arrays(s: State) -> None:
    s.host.own()
