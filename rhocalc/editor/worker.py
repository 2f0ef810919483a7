"""Runs each analysis in a process of its own, which is killed when the text changes or time runs out."""

import asyncio
import multiprocessing
import os
import threading
from collections.abc import AsyncGenerator
from contextlib import suppress
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess

from rhocalc.editor.analysis import Job, Stage, stages


class Workers:
    """Keeps one process ready, so that an analysis does not wait for one to start."""

    def __init__(self) -> None:
        can_fork = "forkserver" in multiprocessing.get_all_start_methods()
        self._context = (
            multiprocessing.get_context("forkserver") if can_fork else multiprocessing.get_context("spawn")
        )
        self._context.set_forkserver_preload(["rhocalc.editor.preload"])
        self._ready = self._start()

    def _start(self) -> asyncio.Task[tuple[BaseProcess, Connection]]:
        def start() -> tuple[BaseProcess, Connection]:
            ours, theirs = self._context.Pipe()
            process = self._context.Process(target=_serve, args=(theirs,), daemon=True)
            with theirs:
                process.start()
            return process, ours

        return asyncio.create_task(asyncio.to_thread(start))

    async def analyse(self, job: Job) -> AsyncGenerator[Stage]:
        """Raises EOFError or OSError if the process dies."""
        ready = self._ready
        process, connection = await asyncio.shield(ready)
        while ready is not self._ready:  # the analysis of another file took it
            ready = self._ready
            process, connection = await asyncio.shield(ready)
        self._ready = self._start()
        try:
            await asyncio.to_thread(connection.send, job)
            while stage := await asyncio.to_thread(connection.recv):
                yield stage
        finally:
            process.kill()


def _serve(connection: Connection) -> None:
    threading.Thread(target=_end_with_server, daemon=True).start()
    with suppress(EOFError, ConnectionError):  # the server has gone
        for stage in stages(connection.recv()):
            connection.send(stage)
        connection.send(None)


def _end_with_server() -> None:
    if server := multiprocessing.parent_process():
        server.join()
        os._exit(0)
