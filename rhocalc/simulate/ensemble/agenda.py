"""A job, and the queue of its tasks that threads, processes and clusters all take from."""

import threading
from collections.abc import Callable, Iterable, Iterator
from itertools import islice

from attrs import frozen

type Stopping = Callable[[], bool]  # whether the work should be given up

POLL = 0.05  # seconds between looks at whether to stop


@frozen
class Job[T, R]:
    """How to turn a task T into a result R, and what to do with that result."""

    here: Callable[[T, Stopping], R]
    elsewhere: Callable[[T, Stopping], R] | None  # `here` for other processes; None to use threads
    deliver: Callable[[T, R, bool], None]  # one call at a time; told whether the task was done elsewhere
    stopping: Stopping
    warm_up: T | None = None  # a new process does this task before it is given real ones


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
