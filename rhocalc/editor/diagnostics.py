"""One version of an open file: the job for a worker, and its findings as the editor's diagnostics."""

import re
from pathlib import Path

from lsprotocol import types as lsp

from rhocalc.editor import pieces
from rhocalc.editor.analysis import Finding, Job
from rhocalc.editor.project import Namespace, Project
from rhocalc.errors import Place

MOST_SYNTAX_ERRORS = 20
_SEVERITIES = {"warning": lsp.DiagnosticSeverity.Warning, "note": lsp.DiagnosticSeverity.Information}
_UNSET_PARAM = re.compile(r"the param \S+ has no value")


class Snapshot:
    def __init__(self, project: Project, uri: str) -> None:
        self.file = file = project.opened(uri)
        self.imported = Namespace(project, file).imported
        source = file.document.source
        errors = (pieces.syntax_error(source, piece) for piece in file.broken[:MOST_SYNTAX_ERRORS])
        self.syntax_errors = [Finding(error.kind, error.message, error.place) for error in errors if error]
        self._unread = {word[0] for piece in file.broken for word in pieces.tokens(file.text, *piece[:2])}
        sound = "".join(
            file.text[start:end] if tree else re.sub(r".", " ", file.text[start:end])
            for start, end, tree in file.pieces
        )
        files = {path: one.file.document.source._replace(name=path) for path, one in self.imported.items()}
        self.job = Job(source._replace(text=sound), file.document.path.parent, files, not file.broken)

    def diagnostics(self, findings: list[Finding]) -> list[lsp.Diagnostic]:
        own = {finding.message for finding in findings if self._is_here(finding.place)}
        kept = [
            finding
            for finding in findings
            if not self._follows_from_syntax_error(finding)
            and (self._is_here(finding.place) or finding.message not in own)
        ]
        return [self._diagnostic(finding) for finding in (*self.syntax_errors, *kept)]

    def _is_here(self, place: Place | None) -> bool:
        return place is not None and place.source.name == self.job.source.name

    def _follows_from_syntax_error(self, finding: Finding) -> bool:
        """Whether a piece that does not parse may declare what this finding is about."""
        if not (self._unread and finding.place):
            return bool(self._unread)
        text = finding.place.source.text
        start, end = pieces.token_span(text, finding.place.offset)
        return "import" in self._unread or text[start:end] in self._unread

    def _diagnostic(self, finding: Finding) -> lsp.Diagnostic:
        code, message, place, related = finding
        offset = next((token.start() for token in pieces.tokens(self.file.text)), 0)
        if place and self._is_here(place):
            offset = place.offset
        elif place:
            message, related = f"{place}: {message}", ((place, finding.message), *related)
            offset = (
                self.imported[place.source.name].through.offset
                if place.source.name in self.imported
                else offset
            )
        # A param with no default is given on the command line, so the file is not at fault.
        severity = _SEVERITIES.get("note" if _UNSET_PARAM.match(finding.message) else code)
        return lsp.Diagnostic(
            range=self.file.document.range(*pieces.token_span(self.file.text, offset)),
            message=message,
            severity=severity or lsp.DiagnosticSeverity.Error,
            code=code,
            source="rhocalc",
            related_information=[
                lsp.DiagnosticRelatedInformation(self._location(p), why) for p, why in related
            ],
        )

    def _location(self, place: Place) -> lsp.Location:
        if self._is_here(place) or place.source.name in self.imported:
            file = self.file if self._is_here(place) else self.imported[place.source.name].file
            return lsp.Location(
                file.document.uri, file.document.range(*pieces.token_span(file.text, place.offset))
            )
        position = lsp.Position(place.line - 1, place.column - 1)  # in a graph's file
        return lsp.Location(Path(place.source.name).absolute().as_uri(), lsp.Range(position, position))
