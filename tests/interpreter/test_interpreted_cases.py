"""The cases that run a model or check it, with each model forced onto the interpreter."""

import pytest
import test_cases
from interpreted import always_interpreted

CALLS = [call for call in test_cases.CALLS if call.values[1].split()[0] in ("run", "check")]


@pytest.mark.parametrize(("path", "args", "checks"), CALLS)
def test_a_case_has_the_same_answer_on_the_interpreter(path, args, checks):
    with always_interpreted():
        test_cases.test_case(path, args, checks)
