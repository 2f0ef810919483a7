"""Getting through a list of tasks: in this thread, helped by threads, by processes or by a cluster."""

import os
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import suppress
from functools import partial
from itertools import islice
from typing import TYPE_CHECKING, Any, TypeVar

from attrs import frozen

from rhocalc.errors import RhoError
from rhocalc.interrupts import deferred_interrupt

if TYPE_CHECKING:
    from distributed import Client

T = TypeVar("T")
R = TypeVar("R")
Stopping = Callable[[], bool]

PATIENCE = 0.3  # seconds of work, after which starting processes is likely to pay
POLL = 0.05
_IDLE = 60  # seconds without a task, after which a process exits


@frozen
class Job[T, R]:
    here: Callable[[T, Stopping], R]
    elsewhere: Callable[[T, Stopping], R] | None  # the same, but it can be pickled; None if threads will do
    deliver: Callable[[T, R, bool], None]  # one call at a time; told whether the task was done elsewhere
    stopping: Stopping
    rehearsal: T | None = None  # a process is given real tasks only once it has done this one


class Agenda[T, R]:
    """The tasks that are left, which any thread may take from."""

    def __init__(self, job: Job[T, R], tasks: Iterable[T], stop: threading.Event) -> None:
        self.job = job
        self.stop = stop
        self.all_taken = threading.Event()
        self._tasks = iter(tasks)
        self._lock = threading.Lock()

    def stopping(self) -> bool:
        return self.stop.is_set() or self.job.stopping()

    def take(self, most: int) -> list[T]:
        with self._lock:
            return list(islice(self._tasks, most))

    def __iter__(self) -> Iterator[T]:
        while not self.stopping() and (taken := self.take(1)):
            yield taken[0]
        self.all_taken.set()

    def deliver(self, task: T, result: R, elsewhere: bool) -> None:
        with self._lock:
            self.job.deliver(task, result, elsewhere)

    def work_here(self, tasks: Iterable[T] | None = None) -> None:
        for task in self if tasks is None else tasks:
            self.deliver(task, self.job.here(task, self.stopping), False)


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def work_through[T, R](
    job: Job[T, R],
    tasks: Iterable[T],
    most: int,
    jobs: int | None,
    client: Client | None,
    first_here: bool = False,
) -> None:
    """Do the tasks, `most` of them at a time at best, until Ctrl-C or the first error."""
    if jobs is not None and not (isinstance(jobs, int) and jobs > 0):
        raise ValueError(f"jobs must be a whole number from 1 up, not {jobs}")
    with deferred_interrupt() as stop:
        agenda = Agenda(job, tasks, stop)
        first = agenda.take(int(first_here or not client))
        helpers: list[Callable[[], None]]
        if client:
            from rhocalc.simulate.ensemble.cluster import work_on

            helpers = [partial(work_on, client, agenda)]
        elif job.elsewhere:
            helpers = [partial(_in_process, agenda)] * (min(jobs or _affordable(), most) - 1)
        else:
            helpers = [agenda.work_here] * (min(jobs or cores(), most) - 1)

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
    """As many processes as there are cores, if the memory holds that many of this one's size."""
    if sys.platform != "linux":
        return cores()
    with open("/proc/self/statm") as pages:
        resident = int(pages.read().split()[1])
    return max(1, min(cores(), os.sysconf("SC_PHYS_PAGES") * 3 // (4 * resident)))


def _in_process[T, R](agenda: Agenda[T, R]) -> None:
    """Hand tasks to one process. It holds none until it is ready, so a short job never waits for it."""
    if agenda.all_taken.wait(PATIENCE):
        return
    from loky import ProcessPoolExecutor  # type: ignore[import-untyped]

    job, process = agenda.job, None

    def answered(future: Future[Any], pointless: Stopping) -> bool:
        while wait([future], POLL).not_done:
            if pointless():
                return False
        return True

    try:
        try:
            process = ProcessPoolExecutor(1, timeout=_IDLE, initializer=_enlist, initargs=(os.getpid(),))
            _hold_interrupts()
            ready = process.submit(_perform, job.elsewhere, job.rehearsal)
            if not answered(ready, agenda.all_taken.is_set):
                return
            ready.result()
        except Exception:  # where no process can be had, the work is only slower
            return
        for task in agenda:
            try:
                future = process.submit(_perform, job.elsewhere, task)
                if not answered(future, agenda.stopping):
                    return
                result = future.result()
            except RhoError:
                raise
            except Exception:  # it died, or was out of memory; a fault of ours comes up again here
                agenda.work_here([task])
                return
            agenda.deliver(task, result, True)
    finally:
        if process:
            with suppress(OSError):
                process.shutdown(kill_workers=True)


def _hold_interrupts() -> None:
    """A terminal sends Ctrl-C to children too. They inherit this thread's mask, even as they start up."""
    if hasattr(signal, "pthread_sigmask"):
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])


def _enlist(parent: int) -> None:
    """A worker process leaves Ctrl-C to its parent, and does not outlive it."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(5 * POLL)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    if os.name == "posix":  # elsewhere an orphan keeps its parent's number, and exits once it is idle
        threading.Thread(target=watch, daemon=True).start()


def _perform[T, R](work: Callable[[T, Stopping], R], task: T | None) -> R | None:
    return None if task is None else work(task, lambda: False)
