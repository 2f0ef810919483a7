"""The declarations of a model as they are written, and which params and defs each of them uses."""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from rhocalc.errors import Place, Source
from rhocalc.syntax.parser import Syntax, parse

PROCESS = "process"
_UNNAMED = ("default", "capacity", "geometry", "at")
_NAMED = ("key", "weight", "trace", "update", "define", "observe", "equation", "param", "channel", "import_")
_STRING, _LAYOUT = r'"(?:\\.|[^"\\])*"', r"\s+|//[^\n]*|/\*[\s\S]*?\*/"
_STRING_OR_LAYOUT = re.compile(f"({_STRING})|{_LAYOUT}")
_BRACE = re.compile(f"{_STRING}|{_LAYOUT}|([{{}}])")


class Declaration(NamedTuple):
    kind: str  # as in the grammar, or PROCESS
    name: str
    words: frozenset[str]  # every token in it
    source: Source
    span: range

    @property
    def title(self) -> str:
        return f"the {'def' if self.kind == 'define' else self.kind} {self.name}".rstrip()

    @property
    def wording(self) -> str:
        """Its text without layout and comments. Its syntax tree would change with the grammar."""
        text = self.source.text
        end = _block_end(text, self.span.start) if self.kind == "define" else self.span.stop
        return _STRING_OR_LAYOUT.sub(lambda found: found[1] or "", text[self.span.start : end]).rstrip(
            "()[]{};"
        )

    def contains(self, place: Place | None) -> bool:
        return place is not None and place.source == self.source and place.offset in self.span


class Outline:
    """The main file's source is the last. The process of an imported file is left out, as in the model."""

    def __init__(self, sources: list[Source]) -> None:
        self._declarations = [
            declaration
            for source in sources
            for declaration in _declarations(source, parse(source, "file"))
            if declaration.kind != PROCESS or source is sources[-1]
        ]

    def of(self, *kinds: str) -> list[Declaration]:
        return [one for one in self._declarations if one.kind in kinds]

    def used_by(self, declarations: Iterable[Declaration]) -> set[str]:
        """The words in some declarations, and in the defs and updates that those use, at any remove."""
        words = {word for one in declarations for word in one.words}
        unused = self.of("define", "update")
        while used := [one for one in unused if one.name in words]:
            unused = [one for one in unused if one.name not in words]
            words.update(*(one.words for one in used))
        return words


def _declarations(source: Source, file: Syntax) -> Iterator[Declaration]:
    for node in file.children:
        kind = str(getattr(node, "data", ""))
        tokens = list(node.scan_values(lambda token: token is not None)) if kind else [node] if node else []
        if tokens:
            yield Declaration(
                kind if kind in _NAMED or kind in _UNNAMED else PROCESS,
                str(node.children[0]) if kind in _NAMED else "",
                frozenset(map(str, tokens)),
                source,
                range(min(token.start_pos for token in tokens), max(token.end_pos for token in tokens)),
            )


def _block_end(text: str, start: int) -> int:
    """Where the first block from `start` on closes."""
    depth = 0
    for found in _BRACE.finditer(text, start):
        depth += {"{": 1, "}": -1}.get(found[1], 0)
        if found[1] and not depth:
            return found.end()
    return len(text)
