"""The language server: routes the editor's messages, and publishes diagnostics as each stage finishes."""

import asyncio
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import aclosing
from functools import cached_property, partial
from typing import Protocol

from lsprotocol import types as lsp
from pygls.lsp.server import LanguageServer

import rhocalc
from rhocalc.editor.analysis import CLAIMING, Finding, Notes
from rhocalc.editor.diagnostics import Snapshot
from rhocalc.editor.navigation import Cursor, outline
from rhocalc.editor.project import Project
from rhocalc.editor.worker import Workers

TIME_LIMIT = 15.0  # seconds for one analysis, which also bounds the memory that it can take
PATIENCE = 0.15  # seconds until what is known so far replaces the diagnostics of the previous text
HOVER_WAIT = 3.0


class Positioned(Protocol):
    text_document: lsp.TextDocumentIdentifier
    position: lsp.Position


class Analysis:
    """The checking of one version of an open file."""

    def __init__(self, server: Server, uri: str) -> None:
        self.server = server
        self.uri = uri
        self.version = server.workspace.get_text_document(uri).version
        self.notes: Notes = {}
        self.imports: set[str] = set()  # their URIs
        self._findings: list[Finding] = []
        self._published: list[lsp.Diagnostic] | None = None
        self.task = asyncio.create_task(self._run())

    async def _run(self) -> None:
        snapshot = await self.server.reading(Snapshot, self.server.project, self.uri)
        self.imports = {one.file.document.uri for one in snapshot.imported.values()}
        publish = partial(self._publish, snapshot)
        timer = asyncio.get_running_loop().call_later(0 if snapshot.syntax_errors else PATIENCE, publish)
        doing = "reading the declarations"
        try:
            async with (
                aclosing(self.server.workers.analyse(snapshot.job)) as stages,
                asyncio.timeout(TIME_LIMIT),
            ):
                async for findings, notes, doing in stages:
                    self._findings += findings
                    self.notes |= notes
                    if findings or doing == CLAIMING:
                        publish()
        except (EOFError, OSError) as error:
            cause = f"after {TIME_LIMIT:g} s" if isinstance(error, TimeoutError) else "unexpectedly"
            message = f"checking stopped {cause}, while {doing}; `rhocalc check` has no time limit"
            self._findings.append(Finding("note", message, None))
        finally:
            timer.cancel()
        publish()

    def _publish(self, snapshot: Snapshot) -> None:
        diagnostics = snapshot.diagnostics(self._findings)
        if diagnostics != self._published:
            self._published = diagnostics
            self.server.text_document_publish_diagnostics(
                lsp.PublishDiagnosticsParams(self.uri, diagnostics, self.version)
            )


class Server(LanguageServer):
    def __init__(self) -> None:
        # pygls applies partial edits by Python's idea of a line, which differs from the protocol's.
        super().__init__("rhocalc", rhocalc.__version__, lsp.TextDocumentSyncKind.Full)
        self.analyses: dict[str, Analysis] = {}
        self._reader = ThreadPoolExecutor(1)

    @cached_property
    def project(self) -> Project:
        return Project(self.workspace)

    @cached_property
    def workers(self) -> Workers:
        return Workers()

    async def reading[T](self, work: Callable[..., T], *arguments: object) -> T:
        """Runs work that parses on the one thread that may use the project."""
        return await asyncio.get_running_loop().run_in_executor(self._reader, work, *arguments)

    async def cursor[T](self, params: Positioned, answer: Callable[[Cursor], T]) -> T:
        return await self.reading(
            lambda: answer(Cursor(self.project, params.text_document.uri, params.position))
        )

    def refresh(self, uri: str) -> None:
        """Checks a file again, and the open files that import it."""
        for stale in [uri, *(other for other, one in self.analyses.items() if uri in one.imports)]:
            previous = self.analyses.pop(stale, None)
            if previous:
                previous.task.cancel()
            if stale in self.project.all_open():
                self.analyses[stale] = Analysis(self, stale)
                self.analyses[stale].imports = previous.imports if previous else set()


server = Server()


@server.feature(lsp.INITIALIZED)
async def initialized(_: lsp.InitializedParams) -> None:
    server.workers  # noqa: B018 - the first worker starts while the editor opens its files


@server.feature(lsp.TEXT_DOCUMENT_DID_OPEN)
async def did_open(params: lsp.DidOpenTextDocumentParams) -> None:
    server.refresh(params.text_document.uri)


@server.feature(lsp.TEXT_DOCUMENT_DID_CHANGE)
async def did_change(params: lsp.DidChangeTextDocumentParams) -> None:
    server.refresh(params.text_document.uri)


@server.feature(lsp.TEXT_DOCUMENT_DID_CLOSE)
async def did_close(params: lsp.DidCloseTextDocumentParams) -> None:
    server.refresh(params.text_document.uri)
    server.text_document_publish_diagnostics(lsp.PublishDiagnosticsParams(params.text_document.uri, []))


@server.feature(lsp.WORKSPACE_DID_CHANGE_WATCHED_FILES)
async def did_change_on_disk(_: lsp.DidChangeWatchedFilesParams) -> None:
    for uri in server.project.all_open():
        server.refresh(uri)


@server.feature(lsp.TEXT_DOCUMENT_HOVER)
async def hover(params: lsp.HoverParams) -> lsp.Hover | None:
    analysis = server.analyses.get(params.text_document.uri)
    needs_notes = await server.cursor(params, Cursor.needs_notes)
    if analysis and needs_notes:
        await asyncio.wait([analysis.task], timeout=HOVER_WAIT)
    return await server.cursor(params, lambda cursor: cursor.hover(analysis.notes if analysis else {}))


@server.feature(lsp.TEXT_DOCUMENT_DEFINITION)
async def definition(params: lsp.DefinitionParams) -> list[lsp.Location]:
    return await server.cursor(params, Cursor.definition)


@server.feature(lsp.TEXT_DOCUMENT_REFERENCES)
async def references(params: lsp.ReferenceParams) -> list[lsp.Location]:
    return await server.cursor(params, lambda cursor: cursor.references(params.context.include_declaration))


@server.feature(lsp.TEXT_DOCUMENT_PREPARE_RENAME)
async def prepare_rename(params: lsp.PrepareRenameParams) -> lsp.Range:
    return await server.cursor(params, Cursor.renameable)


@server.feature(lsp.TEXT_DOCUMENT_RENAME)
async def rename(params: lsp.RenameParams) -> lsp.WorkspaceEdit:
    return await server.cursor(params, lambda cursor: cursor.rename(params.new_name))


@server.feature(lsp.TEXT_DOCUMENT_COMPLETION)
async def completion(params: lsp.CompletionParams) -> list[lsp.CompletionItem]:
    return await server.cursor(params, Cursor.completions)


@server.feature(lsp.TEXT_DOCUMENT_DOCUMENT_SYMBOL)
async def document_symbols(params: lsp.DocumentSymbolParams) -> list[lsp.DocumentSymbol]:
    return await server.reading(lambda: outline(server.project.opened(params.text_document.uri)))


def serve() -> None:
    """Talks to the editor over standard input and output, until it leaves."""
    # The protocol gets private copies of the streams, because a model can print, or import /dev/stdin.
    requests, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    server.start_io(requests, replies)
