"""Files to text, and text to a parse tree."""

import codecs
import sys
import unicodedata
from contextlib import suppress
from contextvars import ContextVar
from functools import cache
from importlib import resources
from pathlib import Path
from typing import Any, Literal

from lark import Lark, Token, Tree, UnexpectedInput

from rhocalc import limits
from rhocalc.errors import Place, RhoError, Source
from rhocalc.files import cache_folder
lazy from rhocalc.syntax.diagnosis import diagnosis

type Syntax = Any  # a lark Tree, or a Token

FILES: ContextVar[dict[str, Source]] = ContextVar("files")  # those of the model being elaborated, by path
_BRACKETS = dict.fromkeys("([{", 1) | dict.fromkeys(")]}", -1)
_FRAMES_PER_LEVEL = 20  # Python frames that walking a term may take, for each level of its parse tree


@cache
def grammar() -> Lark:
    with suppress(OSError):
        cache_folder().mkdir(parents=True, exist_ok=True)
    return Lark(
        resources.files("rhocalc.syntax").joinpath("rho.lark").read_text(encoding="utf-8"),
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
        with path.open(encoding="utf-8-sig") as stream:
            text = stream.read(limits.SOURCE_BYTES + 1)  # a pipe or a device has no size to ask for
    except UnicodeDecodeError as error:
        wide = error.object.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
        near = error.object[max(0, error.start - 30) : error.end + 10].decode(errors="replace")
        cause = "is UTF-16" if wide else f"is not UTF-8 (near {near!r})"
        raise RhoError("io", f"{path} {cause}; save it as UTF-8 text", place) from None
    except (OSError, ValueError) as error:
        raise RhoError("io", f"cannot read {path}: {getattr(error, 'strerror', error)}", place) from None
    if len(text) > limits.SOURCE_BYTES:
        raise RhoError("limit", f"{path} is past the limit of {limits.SOURCE_BYTES:,} characters", place)
    if "\0" in text:
        raise RhoError("io", f"{path} is binary or UTF-16; save it as UTF-8 text", place)
    return Source(str(path), unicodedata.normalize("NFC", text))


def parse(source: Source, start: Literal["file", "phrase"]) -> Syntax:
    try:
        return _parse(source, start, has_bundles=True)
    except UnexpectedInput as error:
        if "bundle" in source.text:  # it may be an identifier, as in `match bundle { ... }`
            with suppress(UnexpectedInput):
                return _parse(source, start, has_bundles=False)
        raise diagnosis(grammar(), start, source, error) from None


def _parse(source: Source, start: str, has_bundles: bool) -> Syntax:
    """Parse token by token, so that text which nests too deeply is refused as soon as that shows."""
    parser = grammar().parse_interactive(source.text, start=start)
    unfinished = parser.parser_state.value_stack
    brackets = 0
    for token in parser.iter_parse():
        brackets += _BRACKETS.get(token, 0)
        if token.type == "BUNDLE" and not has_bundles and token.isidentifier():
            token.type = "NAME"
        if brackets > limits.BRACKETS:
            raise _too_deep(f"{limits.BRACKETS:,} open brackets", source, token)
        if len(unfinished) > limits.UNFINISHED:
            raise _too_deep(f"{limits.UNFINISHED:,} words and operands of unfinished phrases", source, token)
    tree = parser.feed_token(Token("$END", "", len(source.text)))
    limits.allow_frames(_FRAMES_PER_LEVEL * min(deepest(source, tree)[0], limits.UNFINISHED))
    return tree


def _too_deep(limit: str, source: Source, token: Token) -> RhoError:
    message = f"this is nested too deeply: the limit is {limit}; use par or a list"
    return RhoError("limit", message, Place(source, token.start_pos or 0))


def first_token(node: Syntax) -> Token | None:
    while isinstance(node, Tree):
        node = next((child for child in node.children if child is not None), None)
    return node if isinstance(node, Token) else None


def deepest(source: Source, tree: Syntax) -> tuple[int, Place]:
    """How deeply a tree nests, and where."""
    level, depth, offset = [tree], 0, 0
    while level:
        offset = next((node.start_pos or 0 for node in level if isinstance(node, Token)), offset)
        level = [child for node in level if isinstance(node, Tree) for child in node.children]
        depth += 1
    return depth, Place(source, offset)
