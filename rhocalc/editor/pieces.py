"""Parses a file one declaration at a time, so that a half-typed one hides nothing else.

The trees are cached by their text, so after a keystroke only the piece that changed is parsed again.
"""

import re
from collections.abc import Iterator
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

from lark import UnexpectedInput

from rhocalc.errors import Place, RhoError, Source
from rhocalc.syntax import vocabulary
from rhocalc.syntax.parser import Syntax, grammar, parse

NAME = re.compile(vocabulary.pattern("NAME"))
_TOKEN = re.compile(
    r"(?P<comment>//.*|/\*[\s\S]*?(?:\*/|\Z))|"
    + "|".join(map(vocabulary.pattern, ("STRING", "URI", "NAME", "NUMBER")))
    + r"|[-+*<>=:!.]+|\S"
)
_DECLARED = re.compile(r"""\s+[\w@"(]|\s*[{\[]""")  # what follows a declaration's first word
_DEPTH = dict.fromkeys("([{", 1) | dict.fromkeys(")]}", -1)


class Piece(NamedTuple):
    start: int
    end: int
    tree: Syntax | None  # its offsets count from `start`; None if the piece does not parse


def tokens(text: str, start: int = 0, end: int | None = None) -> Iterator[re.Match[str]]:
    """The words and marks of any text, without its comments."""
    found = _TOKEN.finditer(text, start, len(text) if end is None else end)
    return (token for token in found if not token["comment"])


def token_span(text: str, offset: int) -> tuple[int, int]:
    """What to underline for an error at this offset."""
    if token := _TOKEN.match(text, offset):
        return offset, offset + len(token[0].partition("\n")[0])
    return (offset - 1, offset) if text[offset - 1 : offset].strip() else (offset, offset)


def declaration_end(text: str, start: int) -> int:
    """Where the declaration that opens at `start` ends."""
    depth, has_body = 0, text.startswith(("def", "update", "key", "at", "equation"), start)
    for token in tokens(text, start):
        depth += _DEPTH.get(token[0], 0)
        if depth <= 0 and (token[0] == ";" or (token[0] == "}" and has_body)):
            return token.end()
    return len(text)


def split(text: str) -> list[Piece]:
    starts = [0, *_boundaries(text), len(text)]
    pieces = [Piece(start, end, _parsed(text[start:end])) for start, end in pairwise(starts)]
    # The boundaries are guessed from the layout, so a piece may fail in a file that is sound.
    if len(pieces) > 1 and any(piece.tree is None for piece in pieces) and (whole := _tree(text)):
        return [Piece(0, len(text), whole)]
    return pieces


def syntax_error(source: Source, piece: Piece) -> RhoError | None:
    lines = source.text.count("\n", 0, piece.start)  # messages mention line numbers
    try:
        parse(Source(source.name, "\n" * lines + source.text[piece.start : piece.end]), "file")
    except RhoError as error:
        offset = error.place.offset - lines if error.place else 0
        return RhoError(error.kind, error.message, Place(source, piece.start + offset))
    return None


def _boundaries(text: str) -> Iterator[int]:
    """The lines that open a declaration, or that open the process after one."""
    depth, in_declaration, previous = 0, False, None
    for token in tokens(text):
        word = token[0]
        declares = word in vocabulary.DECLARING and bool(_DECLARED.match(text, token.end()))
        if previous is None:
            in_declaration = declares
        elif text.find("\n", previous.end(), token.start()) >= 0:
            is_complete = in_declaration and depth <= 0 and previous[0] in ";}"
            if declares or (is_complete and word not in ("{", "<=>", "where", ";")):
                depth, in_declaration = 0, declares
                yield token.start()
        depth += _DEPTH.get(word, 0)
        previous = token


def _tree(text: str) -> Syntax | None:
    try:
        return grammar().parse(text, start="file")
    except UnexpectedInput:
        return None


_parsed = lru_cache(maxsize=5000)(_tree)
