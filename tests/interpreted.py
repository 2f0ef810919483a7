"""Makes every model run on the interpreter, also one that would be enumerated."""

from unittest import mock

import rhocalc
from rhocalc.interpreter.interpreter import Interpreter
from rhocalc.simulate.run import engines


def always_interpreted():
    return mock.patch.object(engines, "_small_network", lambda *_: None)


def interpreted(text, **params):
    """A model whose runs are on the interpreter."""
    model = rhocalc.parse(text, **params)
    with always_interpreted():
        assert isinstance(model.simulator.start, Interpreter)
    return model
