"""Terms of the calculus: their congruence, substitution, evaluation and text. Start at `terms`."""

from rhocalc.calculus import printing  # noqa: F401 - it gives every term its `repr`
