"""The files that the editor can see, and what a name means across a file and its imports."""

import os
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from pygls import uris
from pygls.workspace import Workspace

from rhocalc.editor.document import Document
from rhocalc.editor.symbols import Declaration, Occurrence, Symbols
from rhocalc.errors import RhoError
from rhocalc.syntax.imports import shipped
from rhocalc.syntax.parser import read_source


class Project:
    """Reads a file from the editor while it is open there, and from the disk otherwise."""

    def __init__(self, workspace: Workspace) -> None:
        self.workspace = workspace
        self._read: dict[str, tuple[str, Symbols]] = {}

    def opened(self, uri: str) -> Symbols:
        return self._symbols(uri, self.workspace.get_text_document(uri).source)

    def all_open(self) -> list[str]:
        return [document.uri for document in list(self.workspace.text_documents.values())]

    def at(self, path: Path) -> Symbols | None:
        try:
            for uri in self.all_open():
                if os.path.realpath(_path(uri)) == os.path.realpath(path):
                    return self.opened(uri)
            return self._symbols(path.resolve().as_uri(), read_source(path).text) if path.is_file() else None
        except RhoError, OSError, ValueError:  # the elaborator reports it, at the import
            return None

    def mentioning(self, name: str) -> Iterator[Symbols]:
        """Every open file, and every `.rho` file in the workspace's folders, that has this text."""
        roots = [folder.uri for folder in self.workspace.folders.values()] or [self.workspace.root_uri]
        stored = (self.at(path) for root in roots if root for path in _path(root).rglob("*.rho"))
        return (one for one in (*map(self.opened, self.all_open()), *stored) if one and name in one.text)

    def _symbols(self, uri: str, text: str) -> Symbols:
        if uri not in self._read or self._read[uri][0] != text:
            self._read[uri] = text, Symbols(Document(uri, _path(uri), text, self.workspace.position_codec))
        return self._read[uri][1]


def _path(uri: str) -> Path:
    return Path(uris.to_fs_path(uri) or "untitled")


def imported_path(target: Occurrence, importer: Path) -> Path | None:
    return importer.parent / target.name[1:-1] if target.name[0] == '"' else shipped().get(target.name)


class Declared(NamedTuple):
    file: Symbols
    declaration: Declaration


class Imported(NamedTuple):
    file: Symbols
    through: Occurrence  # the main file's import that leads to it


class Namespace:
    """The globals of one file and of all that it imports."""

    def __init__(self, project: Project, main: Symbols) -> None:
        self.main = main
        self.imported: dict[str, Imported] = {}  # by the path that the elaborator will ask for
        pending = [(main.document.path, target, target) for target in main.imports]
        followed = {main}
        for importer, target, through in pending:
            if (path := imported_path(target, importer)) and (file := project.at(path)):
                self.imported.setdefault(str(path), Imported(file, through))
                if file not in followed:
                    followed.add(file)
                    pending += [(path, inner, through) for inner in file.imports]
        self.files = list(dict.fromkeys([main, *(one.file for one in self.imported.values())]))

    @cached_property
    def globals(self) -> dict[str, list[Declared]]:
        """Each name's declarations. An importer's comes before the one that it replaces."""
        found: dict[str, list[Declared]] = {}
        for file in self.files:
            for declaration in file.names.declarations:
                found.setdefault(declaration.name, []).append(Declared(file, declaration))
        return found

    def meaning(self, file: Symbols, occurrence: Occurrence) -> list[Declared]:
        """The declarations of a global. Observables have a namespace of their own."""
        found = self.globals.get(occurrence.name, [])
        observables = [one for one in found if one.declaration.kind == "observe"]
        others = [one for one in found if one.declaration.kind != "observe"]
        is_hidden = any(one.declaration.kind not in ("channel", "new", "key") for one in others)
        declares = any(
            one.file is file and one.declaration.offset == occurrence.offset for one in observables
        )
        if declares or (observables and occurrence.may_be_observable and not is_hidden):
            return observables
        return others

    def uses(self, declared: list[Declared]) -> Iterator[tuple[Symbols, Occurrence]]:
        """Every occurrence, in these files, of the global that has one of these declarations."""
        name = declared[0].declaration.name
        for file in self.files:
            for one in file.names.occurrences:
                if one.name == name and one.binder is None and set(self.meaning(file, one)) & set(declared):
                    yield file, one
