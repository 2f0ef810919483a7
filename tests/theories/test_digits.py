import runpy
from pathlib import Path


def test_the_example_classifies_nine_in_ten_held_out_digits():
    assert runpy.run_path(str(Path(__file__).parents[2] / "examples/digits.py"))["main"]() >= 0.9
