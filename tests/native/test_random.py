from array import array

from rhocalc.native.random import bits


def test_the_published_stream_of_xoshiro256_plus_plus():
    state = array("Q", [1, 2, 3, 4])
    assert [bits(state) for _ in range(4)] == [41943041, 58720359, 3588806011781223, 3591011842654386]
