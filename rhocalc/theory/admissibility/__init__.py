"""Whether a key set gives every redex one price: a proof, a witness, or the reason for neither.

`decision` turns each condition into a question of the form "is there a redex such that ...". `footprints`
settles most of those at a glance. For the rest, `search` runs the keys (`matching`, `conditions`) on a redex
full of holes (`store`), of every size up to one that stands for all larger ones (`bounds`).
"""

from rhocalc.theory.admissibility.decision import decide, require, unsatisfiable
from rhocalc.theory.admissibility.verdict import Problem, Verdict

__all__ = ["Problem", "Verdict", "decide", "require", "unsatisfiable"]
