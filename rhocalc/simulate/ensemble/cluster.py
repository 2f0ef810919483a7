"""Tasks on a Dask cluster, which runs again whatever a lost worker held."""

# mypy: allow-untyped-calls

import secrets
import sys
import time
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from importlib.metadata import version
from queue import Empty, SimpleQueue
from typing import TYPE_CHECKING, Any

from rhocalc.errors import RhoError
from rhocalc.simulate.ensemble.workers import POLL, Agenda, R, Stopping, T

if TYPE_CHECKING:
    from distributed import Client

CONNECT_SECONDS = 10
_ABANDONED: set[str] = set()  # on a worker: the jobs whose tasks should give up


@contextmanager
def connected(address: str | None) -> Iterator[Client | None]:
    if address is None:
        yield None
        return
    try:
        from distributed import Client
    except ImportError:
        raise RhoError("io", 'a cluster needs Dask; install it with pip install ".[dask]"') from None
    try:
        client = Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError, TypeError) as error:
        raise RhoError("io", f"cannot reach a Dask scheduler at {address}: {error}") from None
    with client:
        yield client


def threads(client: Client) -> int:
    try:
        return sum(client.nthreads().values())
    except (OSError, RuntimeError, AttributeError) as error:
        raise _lost(error) from None


def work_on(client: Client, agenda: Agenda[T, R]) -> None:
    """Keep each of the cluster's threads two tasks ahead. Only that many results ever wait anywhere."""
    from distributed import KilledWorker

    name = secrets.token_hex(8)
    pending: dict[Any, T] = {}
    finished: SimpleQueue[Any] = SimpleQueue()
    width, counted = threads(client), time.monotonic()
    if not width:
        print("rhocalc: waiting for the cluster to have a worker", file=sys.stderr, flush=True)
    # As a task of its own, the model is sent once and outlives any worker, which scattered data does not.
    work = client.submit(_checked, agenda.job.elsewhere, version("rhocalc"), key=f"rhocalc-model-{name}")
    try:
        while not agenda.stopping():
            if time.monotonic() > counted + 1:
                width, counted = threads(client), time.monotonic()
            for task in agenda.take(max(0, 2 * width + 1 - len(pending))):
                future = client.submit(_perform, work, task, name, key=f"rhocalc-{secrets.token_hex(16)}")
                pending[future] = task
                future.add_done_callback(finished.put)
            if not pending:
                return
            with suppress(Empty):
                future = finished.get(timeout=POLL)
                agenda.deliver(pending.pop(future), future.result(), True)
                future.release()
    except KilledWorker:
        raise RhoError("limit", "one worker after another died on the same runs; is memory short?") from None
    except (CancelledError, OSError) as error:
        raise _lost(error) from None
    finally:
        if pending and client.status == "running":
            with suppress(OSError):
                client.cancel(list(pending))
                client.run(_abandon, name, on_error="ignore")


def _lost(error: BaseException) -> RhoError:
    return RhoError("io", f"the connection to the cluster was lost: {error}")


def _checked(work: Callable[[T, Stopping], R], wanted: str) -> Callable[[T, Stopping], R]:
    if (found := version("rhocalc")) != wanted:
        raise RhoError("io", f"a worker has rhocalc {found}, and this machine has {wanted}")
    return work


def _perform(work: Callable[[T, Stopping], R], task: T, job: str) -> R:
    return work(task, lambda: job in _ABANDONED)


def _abandon(job: str) -> None:
    _ABANDONED.add(job)
