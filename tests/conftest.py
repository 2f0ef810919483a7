import sys

import pytest


@pytest.fixture(autouse=True)
def usual_recursion_limit():
    """Reading a deep source raises Python's recursion limit for good, which must not reach later tests."""
    before = sys.getrecursionlimit()
    sys.setrecursionlimit(1000)
    yield
    sys.setrecursionlimit(before)
