"""Kernels: the functions of one float and the random draws, by number."""

import math

from rhocalc.expressions.draws import bernoulli, exponential, gamma, normal, uniform
from rhocalc.interpreter.state import State
from rhocalc.native.kernel import kernel

FUNCTIONS = ("float", "exp", "log", "sqrt", "sin", "cos", "tanh")
DISTRIBUTIONS = ("uniform", "normal", "exponential", "gamma", "bernoulli")


@kernel
def function(number: int, x: float) -> float:
    """NaN leaves it to Python."""
    if number == 0 or x != x:
        return x
    if number == 1:
        return math.exp(x) if x < 700 else math.nan
    if number <= 3:
        return math.nan if x <= 0 else math.log(x) if number == 2 else math.sqrt(x)
    return math.sin(x) if number == 4 else math.cos(x) if number == 5 else math.tanh(x)


@kernel
def draw(s: State, number: int, first: float, second: float) -> float:
    generator = s.machine.random
    if number == 0:
        return uniform(generator, first, second)
    if number == 1:
        return normal(generator, first, second)
    if number == 2:
        return exponential(generator, first)
    return gamma(generator, first, second) if number == 3 else bernoulli(generator, first)
