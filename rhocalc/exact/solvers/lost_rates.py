"""Refuses a long-run answer that would rest on the size of a rate which is too small for a float."""

import sys

import numpy as np

from rhocalc.errors import RhoError
from rhocalc.exact.chain import Chain, Mask, Progress
from rhocalc.exact.solvers.components import components


def require_known_exits(chain: Chain, reached: Mask, stopped: Mask, progress: Progress) -> None:
    """Such a rate is negligible beside others, unless rates like it are the only way out of some states."""
    if chain.rates.min(initial=1) >= sys.float_info.min:
        return
    lost, sources = chain.rates < sys.float_info.min, chain.sources()
    starts = np.append(0, np.bincount(sources[~lost], minlength=chain.states)).cumsum()
    known = Chain(starts, chain.targets[~lost], chain.rates[~lost])
    parts = components(known, reached, stopped, stopped, progress)
    trapped = parts.states(parts.closed) & ~stopped
    if (trapped[sources] & (parts.of[sources] != parts.of[chain.targets])).any():
        message = "the answer depends on a rate that is too small for a float; rescale the rates"
        raise RhoError("limit", message)
