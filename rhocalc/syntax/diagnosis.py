"""Why a text does not parse: a habit from elsewhere, a small edit that mends it, or an open bracket."""

import re
import unicodedata
from collections.abc import Iterator
from difflib import get_close_matches
from math import inf
from typing import NamedTuple

from lark import Lark, UnexpectedInput, UnexpectedToken

from rhocalc.errors import Place, RhoError, Source

REPAIRS_WITHIN = 20_000  # characters; each edit that is tried parses the text again
_LOOKAHEAD = 1000
_WORD = re.compile(r'(//[^\n]*|/\*.*?\*/)|/\*.*|"(?:\\.|[^"\\\n])*"|`[^`\n]*`|\d+|\w+|\S', re.DOTALL)
_CLOSERS = {"(": ")", "[": "]", "{": "}"}
_DESCRIPTIONS = {"NAME": "a name", "NUMBER": "a number", "STRING": "a string", "SEND": "`!`", "URI": "a URI"}

# Each is looked for where the parser stopped.
_HABITS = {
    r"[“”„‘’«»]": 'this is a curly quote; write strings between straight ones, as in "spike"',
    r"'": 'write strings between double quotes, as in "spike"',
    r'"(?!(\\.|[^"\\\n])*")': "this string is never closed",
    r"/\*(?![\s\S]*\*/)": "this comment is never closed",
    r"#": "a comment starts with //",
    r"&&": "write `and` for logic, or one `&` to join binds",
    r"\|\|": "write `or` for logic, or one `|` to compose processes",
    r"\*\*": "write a power with ^",
    r"[-+*/]=": "write an update in full, as in w := w + 1",
    r"!\?|\?!": "Rholang's synchronous send is not supported; send a return channel, and receive on it",
    r"`[^`\n]*`": "Rholang's URIs are not supported as values; use a string",
    r"if\b(?=[^(){}]*\)\s*\{)": "a receipt has no guard; use a pattern, or a key's `where`",
    r"case\s": "a branch has no `case`; write PATTERN => { ... }",
    r"\blet\s+\S+\s*(<-|=(?=[^;]*\bin\s*\{))": "Rholang's `let` is not supported; use match or a def",
    r"(?<![\d.])\.\d": "a number needs a digit before its point, as in 0.5",
    r"(?<=\d)\.\.(?!\.)": "write a range as range(start, stop)",
    r"(?<=\d)\.(?![\w.])": "a number needs a digit after its point, as in 1.0",
    r"(?<=\d),\d+\s*;": "write a decimal with a point, as in 0.5",
    r"(?<=[\])}\"])!\(": "a channel that is not an identifier is a quoted value; write @ before it",
    r"(?<=\w )\[(?=[^\]\n]*\]\s*[-+*/;)])": "an index follows its list with no space, as in w[0]",
    r"\.(?!rho\b)[^\W\d]\w*\b(?!\s*\()": "a method needs brackets, as in xs.length()",
    r"\.rho\b": 'write a file\'s name between quotes, as in import "file.rho";',
}
# What the parser stopped at, what came before it, and the cause.
_AFTER = [
    (r"\|", r"=>[^{}]*", "a case with several parts needs braces, as in 0 => { a!() | b!() }"),
    (r"[^!]", r"<-[^{}]*=>\s*[\w@]*\s*", "a branch of select needs braces, as in x <- a => { b!(*x) }"),
    (
        r"!",
        r"\bselect\s*\{(?:[^{}]|\{[^{}]*\})*?(?<!=>)\s*(?:\w+|@\S+)\s*",
        "a branch of select cannot start with a send: a send never waits, so select chooses among receipts",
    ),
    (r"[<>=]=?\s", r"\s(?:[<>]=?|==)\s+[\w.]+\s+", "comparisons do not chain; write a < b and b < c"),
]

# What was written, and what may have been meant.
_SLIPS = {
    "=": [":=", "==", "<="],
    "==": [":=", "="],
    ":=": ["="],
    ":": ["="],
    ";": ["|", ","],
    ",": ["|", "&", ";"],
    "<": ["<-", "<="],
    "->": ["=>", "<-"],
    "=>": ["<=", ">="],
    "=<": ["<="],
    "!": ["not "],
    "&": ["and"],
    "|": ["or"],
    "elif": ["else if"],
    "for": ["each", "par"],
    "≤": ["<="],
    "≥": [">="],
    "≠": ["!="],
    "×": ["*"],
    "−": ["-"],
    "–": ["-"],
    "…": ["..."],
}


class _Edit(NamedTuple):
    start: int
    end: int
    text: str
    message: str


def diagnosis(parser: Lark, start: str, source: Source, error: UnexpectedInput) -> RhoError:
    text, stop = source.text, _stop(error)
    before: list[re.Match[str]] = []
    here = None
    for word in _WORD.finditer(text):
        if word.end() > stop and not word[1]:
            here = word
            break
        before += [word] * (not word[1])
    offset = int(stop) if here else before[-1].end() if before else 0
    at, message = (
        _habit(text, offset, before)
        or _misplaced(text, offset)
        or (_repair(parser, start, text, before, here) if here and offset < REPAIRS_WITHIN else None)
        or _bracket(source, [*before, here] if here else before, ended=here is None)
        or (offset, _unexpected(parser, error, here))
    )
    return RhoError("syntax", message, Place(source, at))


def _stop(error: UnexpectedInput) -> float:
    ended = isinstance(error, UnexpectedToken) and error.token.type == "$END"
    return inf if ended else error.pos_in_stream or 0


def _habit(text: str, offset: int, before: list[re.Match[str]]) -> tuple[int, str] | None:
    for at in (offset, *(word.start() for word in before[:-3:-1])):
        for pattern, message in _HABITS.items():
            if (found := re.compile(pattern).match(text, at)) and found.end() >= offset:
                return at, message
    return None


def _misplaced(text: str, offset: int) -> tuple[int, str] | None:
    head = text[max(0, offset - _LOOKAHEAD) : offset]
    for ahead, behind, message in _AFTER:
        if re.compile(ahead).match(text, offset) and re.search(behind + r"\Z", head):
            return offset, message
    return None


def _repair(
    parser: Lark, start: str, text: str, before: list[re.Match[str]], here: re.Match[str]
) -> tuple[int, str] | None:
    """The edit after which the parser gets furthest, if that is well past the fault."""
    best, furthest = None, here.end() + 20.0
    head = text[: here.end() + _LOOKAHEAD]
    for edit in _edits(parser, text, before, here):
        try:
            parser.parse(head[: edit.start] + edit.text + head[edit.end :], start=start)
        except UnexpectedInput as error:
            reached = min(_stop(error), len(head) if head != text or _stop(error) < inf else 0)
            if reached > furthest + len(edit.text):
                best, furthest = (edit.start, edit.message), reached
        else:
            return edit.start, edit.message
    return best


def _edits(parser: Lark, text: str, before: list[re.Match[str]], here: re.Match[str]) -> Iterator[_Edit]:
    """The likeliest first."""
    keywords = [terminal.pattern.value for terminal in parser.terminals if terminal.pattern.value.isalpha()]
    line = text.rfind("\n", 0, before[-1].start()) if before else 0
    nearby = [*[word for word in before if word.start() > line][-30:], here]
    for word in nearby:
        if word[0] not in keywords and len(word[0]) > 1:
            for keyword in get_close_matches(word[0].lower(), keywords, n=3, cutoff=0.65):
                yield _Edit(*word.span(), keyword, f"{word[0]} is not a keyword; did you mean {keyword}?")
    if before and before[-1][0] in keywords and here[0] == "!":
        yield _Edit(*before[-1].span(), "x", f"{before[-1][0]} is a keyword; choose another name")
    for at in (here.start(), *(word.start() for word in before[:-3:-1])):
        for written in sorted(_SLIPS, key=len, reverse=True):
            for meant in _SLIPS[written] if text.startswith(written, at) else ():
                yield _Edit(at, at + len(written), meant, f"write `{meant.strip()}` here, not `{written}`")
    last = before[-1] if before else here
    for word in (here, last):
        if word[0] in ";|,)]}=:":
            yield _Edit(*word.span(), " ", f"this `{word[0]}` is not needed; delete it")
    after_number = ["*" if last.end() == here.start() else "of"] * (
        last[0].isdigit() and here[0][0].isalpha()
    )
    for mark in (";", *after_number, ",", "|", ")", "]", "}", "=", "in", "@", "()"):
        at = here.start() if mark in ("@", "in", "of") else last.end()
        yield _Edit(at, at, f" {mark} ", f"`{mark}` is missing here")
    for word in before[-2:-1]:  # a keyword that opens the next declaration was taken for a name
        yield from (_Edit(word.end(), word.end(), mark, f"`{mark}` is missing here") for mark in "};")


def _bracket(source: Source, words: list[re.Match[str]], ended: bool) -> tuple[int, str] | None:
    opened: list[re.Match[str]] = []
    for word in words:
        if word[0] in _CLOSERS:
            opened.append(word)
        elif word[0] in _CLOSERS.values():
            if not opened:
                return word.start(), f"this `{word[0]}` closes nothing"
            opener = opened.pop()
            if _CLOSERS[opener[0]] != word[0]:
                line = Place(source, opener.start()).line
                return word.start(), f"expected `{_CLOSERS[opener[0]]}`, for the `{opener[0]}` on line {line}"
    return (opened[-1].start(), f"this `{opened[-1][0]}` is never closed") if opened and ended else None


def _unexpected(parser: Lark, error: UnexpectedInput, here: re.Match[str] | None) -> str:
    if not isinstance(error, UnexpectedToken):
        character = here[0][0] if here else " "
        shown = f"`{character}` " * character.isprintable()
        return (
            f"unexpected character {shown}(U+{ord(character):04X} {unicodedata.name(character, 'control')})"
        )
    found = f"unexpected `{error.token[:40]}`" if here else "the text ends here"
    patterns = {terminal.name: terminal.pattern.value for terminal in parser.terminals}
    expected = [name for name in error.expected if name in patterns and not name.startswith("_")]
    words = {_DESCRIPTIONS.get(name) or f"`{patterns[name]}`" for name in expected}
    if "a number" in words and "`^`" not in words:
        return f"{found}; expected a value or a process"
    if "`channel`" in words and "`|`" not in words:
        return f"{found}; expected a declaration. A file has one process, so join its parts with `|`"
    if words & {"`^`", "`and`", "`where`"}:  # an expression could end here, and so nearly anything follow
        words = _followers(error, patterns)
    *others, last = sorted(words) or ["nothing more"]
    return f"{found}; expected {', '.join(others)}{' or ' * bool(others)}{last}"


def _followers(error: UnexpectedToken, patterns: dict[str, str]) -> set[str]:
    accepted = {patterns.get(name) for name in error.accepts or ()}
    return {f"`{mark}`" for mark in accepted & {")", "]", "}", ";", ",", "{", "|", "=>", ":", "from", "<=>"}}
