"""Every bound on the size of a job. docs/limits.md says what each means to a user."""

import gc
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from rhocalc.errors import RhoError

SOURCE_BYTES = 50_000_000
BRACKETS = 2_500  # open at once in a source text
UNFINISHED = 20_000  # words and operands that the parser holds at once, as in `not not not ...`
DEFINITION_CHAIN = 1_000  # defs or params that are sure to be read, each built on the next
EXPANSION = 50_000_000
SMALL_TERM = 20_000  # a first term that unfolds to less than this is evaluated when the model is read
LIST_LENGTH = 10_000_000
LIST_DEPTH = 5_000  # hashing a deeper list could overflow the C stack
EDGES = 250_000_000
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


def allow_frames(count: int) -> None:
    """Terms are walked by recursion, so a deep source needs this many frames beyond Python's usual 1,000.

    Python guards its C stack by itself, so a higher limit is safe.
    """
    if count > 500 and sys.getrecursionlimit() < 1000 + count:
        sys.setrecursionlimit(1000 + count)


@contextmanager
def nesting() -> Iterator[None]:
    """Report a term that has grown past Python's limit on recursion."""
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
