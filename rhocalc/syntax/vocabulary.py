"""The language's words, taken from the grammar and the elaborator's tables."""

import re
from importlib import resources

from rhocalc.logic import formulae as logic
from rhocalc.syntax.elaboration import formulae, readings, terms
from rhocalc.syntax.elaboration.scope import LITERALS
from rhocalc.syntax.imports import DECLARATIONS

_GRAMMAR = resources.files("rhocalc.syntax").joinpath("rho.lark").read_text(encoding="utf-8")
_DEFINITIONS: dict[str, str] = dict(re.findall(r"^[!?]*(\w+)(?:\.\d+)?: (.*)", _GRAMMAR, re.MULTILINE))


def pattern(terminal: str) -> str:
    """The regular expression of one of the grammar's terminals."""
    return _DEFINITIONS[terminal].strip("/")


def _first_word(rule: str) -> str:
    first = _DEFINITIONS[rule].split()[0]
    return first.strip('"') if first.startswith('"') else _first_word(first)


OPENING_WORD = {rule: _first_word(rule) for rule in DECLARATIONS}  # such as "def" for the rule `define`
DECLARING = frozenset(OPENING_WORD.values())
# A keyword is a string, or opens the regular expression of a terminal.
KEYWORDS = frozenset(re.findall(r'(?:"|: /)([a-z]{2,})', re.sub(r"(?m)(^|\s)// .*", "", _GRAMMAR)))
CONSTANTS = frozenset({*LITERALS, "now", "pi", "_"})
TYPES = frozenset(logic.TYPES)
FUNCTIONS = frozenset(
    {*terms.FUNCTIONS, *formulae.FORMS, *readings.FUNCTIONS, *readings.DRAWS, "graph", "Set"}
)
METHODS = frozenset(terms.METHODS)
