"""Finding a model's files, and settling what each global name is when several declare it."""

import os
from importlib import resources
from pathlib import Path
from typing import NamedTuple

from rhocalc.errors import Place, RhoError, Source, suggestion
from rhocalc.syntax.parser import Syntax, first_token, parse, read_source

IMPORT_DEPTH = 100
_OVERRIDABLE = ("param", "default", "weight", "trace", "define", "update", "observe")
DECLARATIONS = frozenset(
    {*_OVERRIDABLE, "import_", "channel", "key", "capacity", "geometry", "at", "equation"}
)


class File(NamedTuple):
    source: Source
    folder: Path
    declarations: list[Syntax]
    process: Syntax | None
    below: set[int]  # the files that it imports, at any depth

    def place(self, node: Syntax) -> Place:
        token = first_token(node)
        return Place(self.source, (token and token.start_pos) or 0)


def shipped() -> dict[str, Path]:
    folder = Path(str(resources.files("rhocalc.theories")))
    return {path.stem: path for path in sorted(folder.glob("*.rho"))}


def locate(path_or_name: str | os.PathLike[str]) -> Path:
    """A file, or else the shipped theory of that name."""
    path = Path(path_or_name)
    if os.path.isfile(path) or (os.path.exists(path) and str(path) not in shipped()):
        return path
    if str(path) in shipped():
        return shipped()[str(path)]
    nearby = [str(other) for other in path.parent.glob("*.rho")] if os.path.isdir(path.parent) else []
    hint = suggestion(str(path), [*shipped(), *nearby])
    raise RhoError("io", f"there is no file or shipped theory named {path}{hint}")


def files(source: Source, folder: Path) -> list[File]:
    """Each file once, after those that it imports."""
    found: list[File] = []
    loaded: dict[str, int] = {}

    def visit(source: Source, folder: Path, chain: list[str]) -> int:
        nodes = parse(source, "file").children
        declarations = [node for node in nodes if getattr(node, "data", "") in DECLARATIONS]
        process = next((node for node in nodes if getattr(node, "data", "") not in DECLARATIONS), None)
        file = File(source, folder, declarations, process, set())
        for target in (node.children[0] for node in declarations if node.data == "import_"):
            path = _imported(target, file)
            identity = os.path.realpath(path)
            if identity in chain:
                cycle = " -> ".join(Path(name).name for name in [*chain[chain.index(identity) :], identity])
                raise RhoError("model", f"these imports form a cycle: {cycle}", file.place(target))
            if len(chain) > IMPORT_DEPTH:
                raise RhoError("limit", f"imports may nest {IMPORT_DEPTH} deep at most", file.place(target))
            if identity not in loaded:
                loaded[identity] = visit(
                    read_source(path, file.place(target)), path.parent, [*chain, identity]
                )
            file.below.update({loaded[identity]}, found[loaded[identity]].below)
        found.append(file)
        return len(found) - 1

    visit(source, folder, [os.path.realpath(source.name)])
    return found


def _imported(target: Syntax, file: File) -> Path:
    if "\0" in target:
        raise RhoError("io", "a file name cannot hold a null character", file.place(target))
    if target.type == "STRING":
        return file.folder / str(target[1:-1])
    if target not in shipped():
        hint = suggestion(target, shipped()) or f'; for a file of your own, write import "{target}.rho";'
        raise RhoError("model", f"there is no shipped theory named {target}{hint}", file.place(target))
    return shipped()[target]


def winner(name: str, rivals: list[tuple[int, Syntax]], all_files: list[File]) -> tuple[int, Syntax]:
    """The declaration of a name that counts: an importer's, over those of the files that it imports."""
    if len(rivals) == 1:
        return rivals[0]
    first_file, first = rivals[0]
    alike = [rival for rival in rivals if rival[1].data == first.data]
    if len(alike) == len(rivals) and first.data in _OVERRIDABLE:
        given = [r for r in rivals if r[1].data != "param" or r[1].children[1] is not None] or rivals[-1:]
        top = [r for r in given if not any(r[0] in all_files[other].below for other, _ in given)]
        distinct_files = len({number for number, _ in rivals}) == len(rivals)
        if distinct_files and all(node == top[0][1] for _, node in top):
            return top[0]
    last_file, last = rivals[-1]
    hint = (
        "; declare it in the importing file to settle it"
        if last_file != first_file and alike == rivals
        else ""
    )
    earlier = all_files[first_file].place(first)
    hint = hint if first.data in _OVERRIDABLE else ""
    raise RhoError(
        "model", f"{name} is already declared at {earlier}{hint}", all_files[last_file].place(last)
    )
