"""An editor's text as the parser sees it, and the conversion between offsets and the editor's positions."""

import re
import unicodedata
from bisect import bisect_right
from itertools import accumulate
from pathlib import Path

from lsprotocol.types import Position, Range
from pygls.workspace import PositionCodec

from rhocalc.errors import Source


class Document:
    """`source` has the text as `read_source` would give it: composed (NFC), with no BOM and no CR."""

    def __init__(self, uri: str, path: Path, text: str, codec: PositionCodec) -> None:
        self.uri = uri
        self.path = path
        self._codec = codec
        self._written = re.split(r"\r\n|\r|\n", text)
        lines = [self._normalised(number, line) for number, line in enumerate(self._written)]
        self._starts = [0, *accumulate(len(line) + 1 for line in lines)]
        self.source = Source(str(path), "\n".join(lines))

    def offset(self, position: Position) -> int:
        if position.line >= len(self._written):
            return len(self.source.text)
        line = self._written[position.line]
        units = accumulate(map(self._codec.client_num_units, line))
        column = sum(1 for end in units if end <= position.character)
        return self._starts[position.line] + len(self._normalised(position.line, line[:column]))

    def position(self, offset: int) -> Position:
        offset = min(offset, len(self.source.text))
        number = bisect_right(self._starts, offset) - 1
        line, column = self._written[number], offset - self._starts[number]
        if line.isascii():
            return Position(number, column)
        ends = range(1, len(line) + 1)
        column = bisect_right(ends, column, key=lambda end: len(self._normalised(number, line[:end])))
        return Position(number, self._codec.client_num_units(line[:column]))

    def range(self, start: int, end: int) -> Range:
        return Range(self.position(start), self.position(end))

    @staticmethod
    def _normalised(number: int, line: str) -> str:
        return unicodedata.normalize("NFC", line if number else line.removeprefix("\ufeff"))
