"""The editor's reading of scopes, against the elaborator's, on the shipped theories and the cases."""

from contextlib import suppress
from pathlib import Path

from pygls.workspace import Workspace

from rhocalc.editor import pieces
from rhocalc.editor.project import Namespace, Project
from rhocalc.errors import RhoError
from rhocalc.syntax import vocabulary
from rhocalc.syntax.imports import shipped
from rhocalc.syntax.program import elaborate

FILES = [*shipped().values(), *sorted((Path(__file__).parents[1] / "cases").rglob("*.rho"))]
BUILT_IN = vocabulary.CONSTANTS | vocabulary.FUNCTIONS | vocabulary.TYPES | {"default"}


def test_every_name_in_a_sound_file_has_a_declaration_or_a_binder():
    project, checked = Project(Workspace(None)), 0
    for path in FILES:
        with suppress(RhoError):
            file = project.at(path)
            elaborate(file.document.source, path.parent, {})
            namespace = Namespace(project, file)
            free = {
                w.name for w in file.names.occurrences if w.binder is None and not namespace.meaning(file, w)
            }
            assert free <= BUILT_IN, path
            assert not file.broken, path
            checked += 1
    assert checked > 50


def test_a_file_is_read_at_every_stage_of_being_typed():
    text = shipped()["membrane"].read_text(encoding="utf-8")
    for end in range(text.index("key relax"), len(text), 7):
        parts = pieces.split(text[:end])
        assert sum(piece.tree is None for piece in parts) <= 1
        assert "".join(text[piece.start : piece.end] for piece in parts) == text[:end]
