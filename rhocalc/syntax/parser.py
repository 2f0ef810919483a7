"""Text to a parse tree, and syntax errors that say what was expected."""

from __future__ import annotations

import sys
from contextlib import suppress
from contextvars import ContextVar
from functools import cache
from importlib import resources
from pathlib import Path
from typing import Any, Literal, TypeAlias

from lark import Lark, Token, Tree, UnexpectedCharacters, UnexpectedInput, UnexpectedToken

from rhocalc import limits
from rhocalc.errors import Place, RhoError, Source, suggestion
from rhocalc.files import cache_folder

Syntax: TypeAlias = Any  # a lark Tree, or a Token

FILES: ContextVar[dict[str, Source]] = ContextVar("files")  # those of the model being elaborated, by path

_DESCRIPTIONS = {
    "NAME": "a name",
    "NUMBER": "a number",
    "STRING": "a string",
    "SEND": "`!`",
    "URI": "a `uri`",
}
_DECLARATIONS = (
    "import channel param def update weight trace key default capacity geometry observe at equation"
)
_STATEMENTS = "rate amplitude cost add let each"


@cache
def _lark() -> Lark:
    with suppress(OSError):
        cache_folder().mkdir(parents=True, exist_ok=True)
    return Lark(
        resources.files("rhocalc.grammar").joinpath("rho.lark").read_text(encoding="utf-8"),
        parser="lalr",
        start=["file", "phrase"],
        cache=str(cache_folder() / f"grammar-{sys.implementation.cache_tag}"),
    )


def read_source(path: Path, place: Place | None = None) -> Source:
    files = FILES.get({})
    if str(path) not in files:
        files[str(path)] = _read(path, place)
    return files[str(path)]


def _read(path: Path, place: Place | None) -> Source:
    try:
        limits.within(path.stat().st_size, limits.SOURCE_BYTES, f"bytes in {path}")
        return Source(str(path), path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise RhoError("io", f"cannot read {path}: {error.strerror}", place) from None
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise RhoError("io", f"{path} is not UTF-8 (see line {line}); save it as UTF-8", place) from None


def parse(source: Source, start: Literal["file", "phrase"]) -> Syntax:
    try:
        return _lark().parse(source.text, start=start)
    except UnexpectedInput as error:
        raise _diagnosis(source, error) from None


def first_token(node: Syntax) -> Token | None:
    while isinstance(node, Tree):
        node = next((child for child in node.children if child is not None), None)
    return node if isinstance(node, Token) else None


def _diagnosis(source: Source, error: UnexpectedInput) -> RhoError:
    if isinstance(error, UnexpectedCharacters):
        unclosed = error.char == '"'
        message = "this string is never closed" if unclosed else f"unexpected character {error.char!r}"
        return RhoError("syntax", message, Place(source, error.pos_in_stream or 0))
    assert isinstance(error, UnexpectedToken)
    token = error.token
    ended = token.type == "$END"
    offset = (token.end_pos or 0) if ended else token.start_pos
    before = source.text[:offset].split()
    hint = ""
    if before and before[-1].isidentifier() and (token.type == "NAME" or token.type == "NUMBER"):
        hint = suggestion(before[-1], f"{_DECLARATIONS} {_STATEMENTS}".split()).removesuffix(
            f" {before[-1]}?"
        )
    found = "the text ends here" if ended else f"unexpected `{token[:40]}`"
    expected = _expected(error.interactive_parser.accepts())  # type: ignore[no-untyped-call]
    return RhoError("syntax", found + (hint if hint.endswith("?") else expected), Place(source, offset))


def _expected(terminals: set[str]) -> str:
    patterns = {terminal.name: terminal.pattern.value for terminal in _lark().terminals}
    words = {_DESCRIPTIONS.get(name) or f"`{patterns[name]}`" for name in terminals - {"$END", "_INDEX"}}
    if "a number" in words:
        return "; expected a value or a process"
    if "`^`" in words or "`and`" in words:  # any operator could follow, which is seldom what was meant
        words &= {"`)`", "`]`", "`}`", "`;`", "`,`", "`{`", "`|`", "`=>`", "`:`", "`from`", "`<=>`"}
    *others, last = sorted(words) or ["nothing more"]
    return f"; expected {', '.join(others)}{' or ' * bool(others)}{last}"
