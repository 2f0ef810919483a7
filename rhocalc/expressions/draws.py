"""Random draws, as kernels over the four words of a run's generator. A bad argument gives NaN."""

import math

from rhocalc.native.kernel import inline, kernel
from rhocalc.native.random import exponential as unit_exponential
from rhocalc.native.random import uniform as unit_uniform
from rhocalc.native.struct import Words


@inline
def uniform(state: Words, low: float, high: float) -> float:
    return low + (high - low) * unit_uniform(state) if 0 <= high - low < math.inf else math.nan


@kernel
def normal(state: Words, mean: float, sd: float) -> float:
    """Box and Muller's method. Its second value is dropped, so that the generator is the only state."""
    if not sd >= 0:
        return math.nan
    radius = math.sqrt(2 * unit_exponential(state))
    return mean + sd * radius * math.cos(math.tau * unit_uniform(state))


@inline
def exponential(state: Words, rate: float) -> float:
    return unit_exponential(state) / rate if 0 < rate < math.inf else math.nan


@kernel
def gamma(state: Words, shape: float, scale: float) -> float:
    """Marsaglia and Tsang's method, which needs a shape of 1 or more. A smaller one is raised by 1."""
    if not (0 < shape < math.inf and scale > 0):
        return math.nan
    if shape < 1:
        scale *= math.exp(-unit_exponential(state) / shape)
        shape += 1
    d = shape - 1 / 3
    while True:
        z = normal(state, 0.0, 1.0)
        root = 1 + z / math.sqrt(9 * d)
        cube = root * root * root
        if root > 0 and -unit_exponential(state) < z * z / 2 + d * (1 - cube + math.log(cube)):
            return d * cube * scale


@inline
def bernoulli(state: Words, p: float) -> float:
    return (1.0 if unit_uniform(state) < p else 0.0) if 0 <= p <= 1 else math.nan
