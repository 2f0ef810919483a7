from array import array

import numpy as np
import pytest
from scipy.stats import chisquare

from rhocalc.native import random
from rhocalc.native.kernel import Native
from rhocalc.native.random import ahead, bits, exponential
from rhocalc.native.struct import Floats, Struct, Words, struct


def test_the_published_stream_of_xoshiro256_plus_plus():
    state = array("Q", [1, 2, 3, 4])
    assert [bits(state) for _ in range(4)] == [41943041, 58720359, 3588806011781223, 3591011842654386]


def test_a_look_ahead_is_the_second_draw():
    state = array("Q", [1, 2, 3, 4])
    assert ahead(state, 2) == [bits(state), bits(state)][1]


def test_the_layers_of_the_ziggurat_have_one_area():
    assert np.array(random._WIDTH[:-1]) * np.diff(random._HEIGHT) == pytest.approx(random._AREA, rel=1e-9)


@struct
class Draws(Struct):
    state: Words
    drawn: Floats
    size: int


def draw_waits(d: Draws) -> int:
    for n in range(d.size):
        d.drawn[n] = exponential(d.state)
    return 0


def test_waits_are_exponential_out_to_the_tail_and_alike_in_python():
    compiled, plain = (Draws(state=array("Q", [5, 6, 7, 8]), drawn=np.empty(n), size=n) for n in (10**7, 999))
    Native(draw_waits, "waits")(compiled)
    draw_waits(plain)
    assert compiled.drawn[:999].tolist() == plain.drawn.tolist()
    edges = [*np.linspace(0, 11, 500), np.inf]
    expected = -np.diff(np.exp(-np.array(edges))) * compiled.size
    assert chisquare(np.histogram(compiled.drawn, edges)[0], expected).pvalue > 0.001
