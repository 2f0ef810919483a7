"""One table of highlighting rules, for Pygments and for TextMate.

`python -m rhocalc.editor.highlighting > grammar/rho.tmLanguage.json` writes the TextMate grammar.
"""

import json
from collections.abc import Iterable
from typing import NamedTuple

from rhocalc.syntax import vocabulary


class Rule(NamedTuple):
    scope: str  # TextMate's name for what the pattern matches
    token: str  # Pygments' name for it
    pattern: str  # means the same to Python and to Oniguruma, and stays within a line


def _any_of(words: Iterable[str]) -> str:
    return rf"(?<![\w'])(?:{'|'.join(sorted(words))})(?![\w'])"


_CALLED = r"(?=\s*\()"

# The first rule that matches counts. Each back end adds the block comment, which spans lines.
RULES = (
    Rule("comment.line.double-slash", "Comment.Single", r"//.*"),
    Rule("string.quoted.double", "Literal.String.Double", r'"(?:\\.|[^"\\\n])*"?'),
    Rule("string.other.uri", "Literal.String.Backtick", vocabulary.pattern("URI")),
    Rule("constant.numeric", "Literal.Number", vocabulary.pattern("NUMBER")),
    Rule("storage.type", "Keyword.Declaration", _any_of(vocabulary.DECLARING)),
    Rule("keyword.control", "Keyword", _any_of(vocabulary.KEYWORDS - vocabulary.DECLARING)),
    Rule("constant.language", "Keyword.Constant", _any_of(vocabulary.CONSTANTS)),
    Rule("support.function", "Name.Builtin", _any_of(vocabulary.FUNCTIONS) + _CALLED),
    Rule("support.type", "Keyword.Type", _any_of(vocabulary.TYPES)),
    Rule("entity.name.function", "Name.Function", vocabulary.pattern("NAME") + r"(?=\()"),
    Rule("variable.other", "Name", vocabulary.pattern("NAME")),
    Rule("keyword.operator", "Operator", r"[←⇐@*|&~?!:<>=+\-/\\%^.]"),
    Rule("punctuation", "Punctuation", r"[()\[\]{},;]"),
)


def textmate() -> str:
    patterns = [
        {"name": "comment.block.rhocalc", "begin": r"/\*", "end": r"\*/"},
        *({"name": f"{rule.scope}.rhocalc", "match": rule.pattern} for rule in RULES),
    ]
    grammar = {"name": "rhocalc", "scopeName": "source.rhocalc", "fileTypes": ["rho"], "patterns": patterns}
    return json.dumps(grammar, indent=2)


if __name__ == "__main__":
    print(textmate())
