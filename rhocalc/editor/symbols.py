"""Finds where each identifier of one file is bound and used. It works on text that does not elaborate."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from functools import cached_property
from typing import NamedTuple

from lark import Token, Tree

from rhocalc.editor import pieces
from rhocalc.editor.document import Document
from rhocalc.syntax import vocabulary
from rhocalc.syntax.elaboration import readings
from rhocalc.syntax.parser import Syntax, first_token

type Locals = Mapping[str, int]  # each variable in scope, and the offset of its binder

_NAMED = ("channel", "param", "def", "update", "weight", "trace", "key", "observe", "equation")
_NEVER_BOUND = (vocabulary.CONSTANTS - {"now", "pi"}) | vocabulary.TYPES


class Declaration(NamedTuple):
    name: str
    kind: str  # the word that opens it, or "new" for a name that encloses the whole process
    offset: int  # of the name
    start: int  # of the opening word


class Occurrence(NamedTuple):
    name: str
    offset: int
    binder: int | None = None  # the offset of a variable's binder; None for a global
    may_be_observable: bool = False  # it stands where an observable can be read

    @property
    def end(self) -> int:
        return self.offset + len(self.name)


class Symbols:
    def __init__(self, document: Document) -> None:
        self.document = document
        self.text = document.source.text
        self.pieces = pieces.split(self.text)

    @cached_property
    def imports(self) -> list[Occurrence]:
        """The target of each import: a shipped theory's name, or a file's name in quotes."""
        found = []
        for piece in self.pieces:
            for node in piece.tree.children if piece.tree else ():
                if getattr(node, "data", "") == "import_":
                    found.append(Occurrence(str(node.children[0]), piece.start + node.children[0].start_pos))
        return found

    @cached_property
    def names(self) -> Names:
        return Names(self.text, self.pieces)

    @property
    def broken(self) -> list[pieces.Piece]:
        return [piece for piece in self.pieces if piece.tree is None]


class Names:
    """A walk over the parse trees that follows the language's scopes."""

    def __init__(self, text: str, parts: list[pieces.Piece]) -> None:
        self.declarations: list[Declaration] = []
        self.occurrences: list[Occurrence] = []
        self.scopes: list[tuple[int, Locals]] = []  # the variables in scope at each token
        self.receipts: list[tuple[int, int]] = []  # each receipt's place, and where its header ends
        self._text = text
        self._observing = False
        for piece in parts:
            self._base = piece.start
            if piece.tree is None:
                self._guess(piece)
            for node in piece.tree.children if piece.tree else ():
                with suppress(RecursionError):  # the elaborator reports it
                    self._top(node)

    def _guess(self, piece: pieces.Piece) -> None:
        """Take the name after a broken piece's first word as declared, and its other names as globals."""
        words = [t for t in pieces.tokens(self._text, piece.start, piece.end) if pieces.NAME.fullmatch(t[0])]
        self.occurrences += [Occurrence(word[0], word.start()) for word in words]
        if len(words) > 1 and words[0][0] in _NAMED:
            for word in words[1:] if words[0][0] == "channel" else words[1:2]:
                self.declarations.append(Declaration(word[0], words[0][0], word.start(), words[0].start()))

    def _top(self, node: Syntax) -> None:
        kind = vocabulary.OPENING_WORD.get(getattr(node, "data", ""))
        self._observing = kind == "observe"
        if kind in _NAMED:
            names = node.children if kind == "channel" else node.children[:1]
            self._declare(names, kind)
            self._sequence(node.children[len(names) :], {})
        elif kind is None:
            while getattr(node, "data", "") in ("new", "block"):
                *fresh, node = node.children
                self._declare([one.children[0] for one in fresh], "new")
            self._walk(node, {})
        elif kind != "import":
            self._walk(node, {})

    def _declare(self, names: list[Syntax], kind: str) -> None:
        for name in names:
            start = self._text.rfind(kind, 0, self._offset(names[0]))
            self.declarations.append(Declaration(str(name), kind, self._offset(name), start))
            self.occurrences.append(Occurrence(str(name), self._offset(name)))

    def _offset(self, token: Syntax) -> int:
        return self._base + int(token.start_pos)

    def _bind(self, names: Iterable[Syntax], scope: Locals) -> Locals:
        """Alternatives bind one variable several times, and the first of them counts as its binder."""
        bound: dict[str, int] = {}
        for name in names:
            if name and name.type == "NAME" and name not in _NEVER_BOUND:
                binder = bound.setdefault(str(name), self._offset(name))
                self.occurrences.append(Occurrence(str(name), self._offset(name), binder))
        return {**scope, **bound} if bound else scope

    def _sequence(self, nodes: Iterable[Syntax], scope: Locals) -> None:
        """Walk nodes of which each sees what those before it bind."""
        for node in nodes:
            match getattr(node, "data", ""):
                case "parameters" | "indices":
                    scope = self._bind(node.children, scope)
                case "fresh":
                    scope = self._bind(node.children[:1], scope)
                case "let":
                    self._walk(node.children[1], scope)
                    scope = self._bind(node.children[:1], scope)
                case "ranges":
                    *pairs, condition = node.children
                    for name, source in zip(pairs[::2], pairs[1::2], strict=True):
                        self._walk(source, scope)
                        scope = self._bind([name], scope)
                    self._walk(condition, scope)
                case _:
                    self._walk(node, scope)

    def _walk(self, node: Syntax, scope: Locals) -> None:
        if isinstance(node, Token):
            offset = self._offset(node)
            self.scopes.append((offset, scope))
            if node.type == "NAME":
                self.occurrences.append(Occurrence(str(node), offset, scope.get(node), self._observing))
        elif node is not None:
            self._compound(node.data, node.children, scope)

    def _compound(self, rule: str, children: list[Syntax], scope: Locals) -> None:
        match rule:
            case "comprehension":
                self._sequence(reversed(children), scope)
            case "at" | "each":
                name, source, body = children[-3:]
                self._walk(source, scope)
                self._walk(body, self._bind([name], scope))
            case "receipt":
                self._receipt(children[0], children[1:-1:2], children[-1], scope)
            case "select":
                for group, body in zip(children[1::2], children[2::2], strict=True):
                    self._receipt(children[0], [group], body, scope)
            case "contract":
                bind = Tree("bind", [*children[1:-1], None, children[0]])
                self._receipt(children[0], [Tree("group", [bind])], children[-1], scope)
            case "match":
                self._walk(children[1], scope)
                for pattern, body in zip(children[2::2], children[3::2], strict=True):
                    self._walk(body, self._bind(self._captures(pattern, scope), scope))
            case "matches":
                self._walk(children[0], scope)
                self._bind(self._captures(children[2], scope), scope)  # and nothing sees them
            case "method":
                self._sequence(children[::2], scope)
            case "call" | "perform":
                self._call(children[0], children[1:], scope)
            case _:
                self._sequence(children, scope)

    def _call(self, name: Syntax, arguments: list[Syntax], scope: Locals) -> None:
        observing, self._observing = self._observing, False
        self._walk(name, {})  # a variable never hides a def
        self._observing = observing and name not in readings.FUNCTIONS
        if name == "nu" and arguments[0] and isinstance(arguments[0].children[0], Token):
            variable, *arguments = arguments[0].children
            scope = self._bind([variable], scope)
        self._sequence(arguments, scope)
        self._observing = observing

    def _receipt(self, head: Syntax, groups: list[Syntax], body: Syntax, scope: Locals) -> None:
        captures: list[Syntax] = []
        for group in groups:
            for *patterns, _, source in (bind.children for bind in group.children):
                captures += [name for pattern in patterns for name in self._captures(pattern, scope)]
                self._walk(source, scope)
        self._walk(body, self._bind(captures, scope))
        if (first := first_token(head)) and (last := first_token(body)):
            place = self._offset(first)
            self.receipts.append((place, self._text.rfind("{", place, self._offset(last) + 1)))

    def _captures(self, pattern: Syntax, scope: Locals) -> Iterator[Syntax]:
        """The names that a pattern binds. Those that it takes from outside are recorded as uses."""
        if isinstance(pattern, Token):
            yield pattern
        elif getattr(pattern, "data", "") in ("outer", "method", "receipt", "contract", "select", "new"):
            self._walk(pattern, scope)
        elif pattern is not None:
            calls = pattern.data == "call"
            self._sequence(pattern.children[:calls], {})
            for child in pattern.children[calls:]:
                yield from self._captures(child, scope)
