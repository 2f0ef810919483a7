"""Answers about names: hover, definition, references, rename, completion and the outline."""

import re
from collections.abc import Iterable
from pathlib import Path

from lsprotocol import types as lsp
from pygls.exceptions import JsonRpcException

from rhocalc.editor import pieces
from rhocalc.editor.analysis import Notes, fenced
from rhocalc.editor.project import Declared, Namespace, Project, imported_path
from rhocalc.editor.symbols import Declaration, Occurrence, Symbols
from rhocalc.syntax import vocabulary
from rhocalc.syntax.imports import shipped

_SHOWN_LINES = 16
# For each kind of declaration, a name that is both a SymbolKind and a CompletionItemKind.
_KINDS = {
    "channel": "Interface",
    "new": "Interface",
    "param": "Constant",
    "def": "Function",
    "update": "Method",
    "weight": "Field",
    "trace": "Field",
    "key": "Event",
    "observe": "Property",
    "equation": "Operator",
}


class Cursor:
    """A position in an open file."""

    def __init__(self, project: Project, uri: str, position: lsp.Position) -> None:
        self.project = project
        self.file = project.opened(uri)
        self.namespace = Namespace(project, self.file)
        self.offset = self.file.document.offset(position)
        self.word = self._under(self.file.names.occurrences)
        is_global = self.word and self.word.binder is None
        self.declared = self.namespace.meaning(self.file, self.word) if self.word and is_global else []

    def _under(self, words: list[Occurrence]) -> Occurrence | None:
        return next((word for word in words if word.offset <= self.offset <= word.end), None)

    def _imported(self) -> Symbols | None:
        target = self._under(self.file.imports)
        path = imported_path(target, self.file.document.path) if target else None
        return self.project.at(path) if path else None

    def _receipt(self) -> list[int]:
        """The place of the innermost receipt whose header has the cursor, if there is one."""
        return sorted(place for place, end in self.file.names.receipts if place <= self.offset <= end)[-1:]

    def needs_notes(self) -> bool:
        return bool(self._receipt()) or any(one.declaration.kind == "key" for one in self.declared)

    def hover(self, notes: Notes) -> lsp.Hover | None:
        parts = []
        if self.declared:
            file, declaration = self.declared[0]
            origin = f"From {file.document.path.name}." if file is not self.file else ""
            parts = [
                _documentation(self.declared[0]),
                notes.get((declaration.kind, declaration.name)),
                origin,
            ]
        elif self.word and self.word.binder is not None:
            line = self.file.document.position(self.word.binder).line
            parts = [
                f"`{self.word.name}` is bound on line {line + 1}:",
                fenced(self.file.text.split("\n")[line]),
            ]
        elif imported := self._imported():
            parts = [_summary(imported.text)]
        parts += [notes.get(("receipt", place)) for place in self._receipt()]
        text = "\n\n".join(filter(None, parts))
        return lsp.Hover(lsp.MarkupContent(lsp.MarkupKind.Markdown, text)) if text else None

    def definition(self) -> list[lsp.Location]:
        if imported := self._imported():
            return [_location(imported, Occurrence("", 0))]
        if self.word and self.word.binder is not None:
            return [_location(self.file, Occurrence(self.word.name, self.word.binder))]
        return [_location(file, Occurrence(one.name, one.offset)) for file, one in self.declared]

    def references(self, with_declaration: bool) -> list[lsp.Location]:
        return [
            _location(file, word)
            for file, word in self._uses()
            if with_declaration
            or word.offset not in (word.binder, *(d.offset for d in file.names.declarations))
        ]

    def _uses(self) -> list[tuple[Symbols, Occurrence]]:
        if self.word and self.word.binder is not None:
            return [(self.file, one) for one in self.file.names.occurrences if one.binder == self.word.binder]
        uses = [use for namespace in self._sharing() for use in namespace.uses(self.declared)]
        return sorted(set(uses), key=lambda use: (use[0].document.uri, use[1].offset))

    def _sharing(self) -> list[Namespace]:
        """The namespace of each file that can see the global under the cursor."""
        if not (self.word and self.declared):
            return []
        namespaces = (Namespace(self.project, file) for file in self.project.mentioning(self.word.name))
        return [one for one in namespaces if any(file in one.files for file, _ in self.declared)]

    def renameable(self) -> lsp.Range:
        if not self.word or not (self.declared or self.word.binder is not None):
            raise _refusal("there is no declared name here")
        for file, _ in self.declared:
            if file.document.path.resolve() in map(Path.resolve, shipped().values()):
                raise _refusal(f"{self.word.name} belongs to the shipped theory {file.document.path.stem}")
        return _location(self.file, self.word).range

    def rename(self, name: str) -> lsp.WorkspaceEdit:
        """Refuses whatever could change the model's meaning."""
        self.renameable()
        if not pieces.NAME.fullmatch(name):
            raise _refusal(f"{name!r} is not an identifier")
        if name in vocabulary.KEYWORDS | vocabulary.CONSTANTS | vocabulary.TYPES:
            raise _refusal(f"{name} is a word of the language")
        uses = self._uses()
        if self.declared:
            files = {file for namespace in self._sharing() for file in namespace.files}
            neighbours = [word for file in files for word in file.names.occurrences]
        else:
            files, piece = {self.file}, self._piece()
            neighbours = [
                word for word in self.file.names.occurrences if piece.start <= word.offset < piece.end
            ]
        for file in files:
            if file.broken:
                raise _refusal(f"{file.document.path.name} has a syntax error; mend it before you rename")
        if name != uses[0][1].name and any(word.name == name for word in neighbours):
            raise _refusal(f"{name} is already in use here")
        edits: dict[str, list[lsp.TextEdit]] = {}
        for file, word in uses:
            edits.setdefault(file.document.uri, []).append(lsp.TextEdit(_location(file, word).range, name))
        return lsp.WorkspaceEdit(changes={**edits})

    def _piece(self) -> pieces.Piece:
        return next(piece for piece in reversed(self.file.pieces) if piece.start <= self.offset)

    def completions(self) -> list[lsp.CompletionItem]:
        kinds, text = lsp.CompletionItemKind, self.file.text
        before = text[text.rfind("\n", 0, self.offset) + 1 : self.offset]
        if re.search(r"\bimport\s+\w*$", before):
            return [
                lsp.CompletionItem(name, kind=kinds.Module, detail=_summary(theory.text).partition("\n")[0])
                for name, path in shipped().items()
                if (theory := self.project.at(path))
            ]
        if re.search(r"(?<!\.)\.(?!\d)\w*$", before):
            return [lsp.CompletionItem(name, kind=kinds.Method) for name in sorted(vocabulary.METHODS)]
        items = {name: lsp.CompletionItem(name, kind=kinds.Variable) for name in self._variables()}
        items |= {name: lsp.CompletionItem(name, kind=kinds.Function) for name in vocabulary.FUNCTIONS}
        for name in vocabulary.KEYWORDS | vocabulary.CONSTANTS | vocabulary.TYPES:
            items[name] = lsp.CompletionItem(name, kind=kinds.Keyword)
        for name, (declared, *_) in self.namespace.globals.items():
            kind = declared.declaration.kind
            documentation = lsp.MarkupContent(lsp.MarkupKind.Markdown, _documentation(declared))
            items[name] = lsp.CompletionItem(
                name, kind=kinds[_KINDS[kind]], detail=kind, documentation=documentation
            )
        return [items[name] for name in sorted(items)]

    def _variables(self) -> list[str]:
        """The variables in scope. A piece that does not parse has no scopes, so it offers all its names."""
        piece, names = self._piece(), self.file.names
        if piece.tree is None:
            return [
                w.name for w in names.occurrences if piece.start <= w.offset < piece.end and w != self.word
            ]
        near = [(offset, scope) for offset, scope in names.scopes if piece.start <= offset <= self.offset]
        return list(max(near, key=lambda found: found[0])[1]) if near else []


def outline(file: Symbols) -> list[lsp.DocumentSymbol]:
    return [
        lsp.DocumentSymbol(
            name=one.name,
            detail=one.kind,
            kind=lsp.SymbolKind[_KINDS[one.kind]],
            range=file.document.range(one.start, _end(file, one)),
            selection_range=file.document.range(one.offset, one.offset + len(one.name)),
        )
        for one in file.names.declarations
    ]


def _location(file: Symbols, word: Occurrence) -> lsp.Location:
    return lsp.Location(file.document.uri, file.document.range(word.offset, word.end))


def _refusal(message: str) -> JsonRpcException:
    return JsonRpcException(message, lsp.LSPErrorCodes.RequestFailed)


def _end(file: Symbols, declaration: Declaration) -> int:
    end = (
        declaration.start
        if declaration.kind == "new"
        else pieces.declaration_end(file.text, declaration.start)
    )
    return max(end, declaration.offset + len(declaration.name))


def _documentation(declared: Declared) -> str:
    """A declaration, the `//` lines above it, and the comment after it on its last line."""
    text, start, end = declared.file.text, declared.declaration.start, _end(*declared)
    comments = re.findall(r"\A[ \t;]*//(.*)", text[end : end + 500])
    *above, before = text[max(0, start - 2000) : start].split("\n")
    while above and not before.strip() and above[-1].lstrip().startswith("//"):
        comments.insert(0, above.pop().lstrip().lstrip("/"))
    lines = text[start:end].split("\n")
    shown = [line[:200] for line in lines[:_SHOWN_LINES]] + ["…"] * (len(lines) > _SHOWN_LINES)
    return "\n\n".join(filter(None, [fenced("\n".join(shown)), _escaped(map(str.strip, comments))]))


def _summary(text: str) -> str:
    """The comment that opens a file."""
    opening = re.match(r"(//.*\n)*", text)
    return _escaped(line.lstrip("/ ") for line in (opening[0] if opening else "").splitlines())


def _escaped(lines: Iterable[str]) -> str:
    """A comment as Markdown. Code between backticks stays code, and nothing else is markup."""
    return re.sub(
        r"(`[^`\n]+`)|([\\*_\[\]<>#`])", lambda found: found[1] or "\\" + found[2], "\n".join(lines)
    )
