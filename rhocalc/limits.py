"""Every bound on the size of a job. docs/limits.md says what each means to a user."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager

from rhocalc.errors import RhoError

SOURCE_BYTES = 50_000_000
EXPANSION = 50_000_000
SMALL_TERM = 20_000  # a first term that unfolds to less than this is evaluated when the model is read
LIST_LENGTH = 10_000_000
LIST_DEPTH = 5_000  # hashing a deeper list could overflow the C stack
INTEGER_BITS = 4096
DENOMINATOR_BITS = 128
GROUPS = 100_000
THRESHOLD = 10_000_000
FILLINGS = 200_000
SPLITS = 200_000
FORMULA_COPIES = 200
PRIVATE_NAMES = 100_000
SPECIES = 10_000_000
KEPT_SPECIES = 200_000  # dead species are kept up to this size of network, while they recur
REACTIONS = 20_000_000
COUNT = 10**15
TIMERS = 50_000_000
OPERANDS = 1_000_000_000
SAMPLES = 500_000_000
DEFAULT_STEPS = 1_000_000
STALLED_EVENTS = 5_000_000


def within(size: int, limit: int, what: str) -> None:
    if size > limit:
        amount = f"{size:,}" if size < 10**18 else f"over 10^{int((size.bit_length() - 1) * 0.30103)}"
        raise RhoError("limit", f"too many {what}: {amount}, and the limit is {limit:,}")


@contextmanager
def nesting() -> Iterator[None]:
    """Terms are walked by recursion, so Python's own limit on that bounds how deeply they nest."""
    try:
        yield
    except RecursionError:
        raise too_deep() from None


def too_deep() -> RhoError:
    return RhoError("limit", "a term or an expression is nested too deeply")


@contextmanager
def bulk() -> Iterator[None]:
    """Pause the cycle collector, which would rescan millions of new terms to find nothing."""
    enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if enabled:
            gc.enable()
