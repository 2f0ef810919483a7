"""Spreads a job's tasks over this thread and other threads, other processes or a cluster."""

import os
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import suppress
from functools import partial
from numbers import Integral
from pathlib import Path
from typing import Any

lazy from distributed import Client
lazy from loky import ProcessPoolExecutor, cpu_count  # type: ignore[import-untyped]

from rhocalc.errors import RhoError
from rhocalc.interrupts import deferred_interrupt
from rhocalc.simulate.ensemble.agenda import POLL, Agenda, Job, Stopping
lazy from rhocalc.simulate.ensemble.cluster import work_on

PATIENCE = 0.3  # seconds of work, after which starting processes is likely to pay
_IDLE = 60  # seconds without a task, after which a process exits
_MEMORY_QUOTAS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


def cores(jobs: int | None = None) -> int:
    """The setting `jobs`, checked. By default, the cores that affinity and a container's quota allow."""
    if jobs is None:
        return int(cpu_count())
    if not isinstance(jobs, Integral) or jobs < 1:
        raise ValueError(f"jobs must be a whole number from 1 up, not {jobs}")
    return int(jobs)


def work_through[T, R](
    job: Job[T, R],
    tasks: Iterable[T],
    most: int,
    jobs: int | None,
    client: Client | None,
    first_here: bool = False,
) -> None:
    """Do the tasks, up to `most` at a time, until Ctrl-C or the first error."""
    width = 1 if jobs is None and most == 1 else min(cores(jobs), most)
    with deferred_interrupt() as stop:
        agenda = Agenda(job, tasks, stop)
        first = agenda.take(int(first_here or not client))
        helpers: list[Callable[[], None]]
        if client:
            helpers = [partial(work_on, client, agenda)]
        elif job.elsewhere:
            helpers = [partial(_in_process, agenda)] * ((width if jobs else min(width, _affordable())) - 1)
        else:
            helpers = [agenda.work_here] * (width - 1)

        def guarded(work: Callable[[], None]) -> None:
            try:
                work()
            except BaseException:
                stop.set()
                agenda.all_taken.set()
                raise

        def lead() -> None:
            agenda.work_here(first)
            agenda.work_here(() if client else None)
            while wait(helping, POLL).not_done:
                pass

        with ThreadPoolExecutor(len(helpers) or 1) as pool:
            helping = [pool.submit(guarded, helper) for helper in helpers]
            guarded(lead)
        for helper in helping:
            helper.result()


def _affordable() -> int:
    """How many processes of this one's size fit in three quarters of the memory."""
    if sys.platform != "linux":
        return sys.maxsize
    resident = int(Path("/proc/self/statm").read_text().split()[1])
    pages = os.sysconf("SC_PHYS_PAGES")
    for quota in _MEMORY_QUOTAS:
        with suppress(OSError, ValueError):  # there is no such file, or it says "max"
            pages = min(pages, int(Path(quota).read_text()) // os.sysconf("SC_PAGE_SIZE"))
    return max(1, pages * 3 // (4 * resident))


def _in_process[T, R](agenda: Agenda[T, R]) -> None:
    """Hand tasks to one process. It holds none until it is ready, so a short job never waits for it."""
    if agenda.all_taken.wait(PATIENCE):
        return
    job, process = agenda.job, None

    def answered(future: Future[Any], give_up: Stopping) -> bool:
        while wait([future], POLL).not_done:
            if give_up():
                return False
        return True

    try:
        try:
            process = ProcessPoolExecutor(
                1, timeout=_IDLE, initializer=_start_worker, initargs=(os.getpid(),)
            )
            _hold_interrupts()
            ready = process.submit(_perform, job.elsewhere, job.warm_up)
            if not answered(ready, agenda.all_taken.is_set):
                return
            ready.result()
        except Exception:  # if no process can be started, this one does all the work
            return
        for task in agenda:
            try:
                future = process.submit(_perform, job.elsewhere, task)
                if not answered(future, agenda.stopping):
                    return
                result = future.result()
            except RhoError:
                raise
            except Exception:  # the process died; if the task itself is at fault, it fails here too
                agenda.work_here([task])
                return
            agenda.deliver(task, result, True)
    finally:
        if process:
            with suppress(OSError):
                process.shutdown(kill_workers=True)


def _hold_interrupts() -> None:
    """Block Ctrl-C in this thread, so that the processes it starts ignore it from their first moment."""
    if hasattr(signal, "pthread_sigmask"):
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])


def _start_worker(parent: int) -> None:
    """A worker process leaves Ctrl-C to its parent, and does not outlive it."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(5 * POLL)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    if os.name == "posix":  # on Windows getppid never changes, so an orphan exits when idle
        threading.Thread(target=watch, daemon=True).start()


def _perform[T, R](work: Callable[[T, Stopping], R], task: T | None) -> R | None:
    return None if task is None else work(task, lambda: False)
