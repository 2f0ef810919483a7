"""Tasks on a Dask cluster, which runs again whatever a lost worker held."""

# mypy: allow-untyped-calls

import secrets
import sys
import time
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from functools import cache
from importlib.metadata import version
from importlib.util import find_spec
from operator import itemgetter
from queue import Empty, SimpleQueue
from typing import Any

lazy import distributed
lazy from distributed import Client

from rhocalc.errors import RhoError
from rhocalc.simulate.ensemble.agenda import POLL, Agenda, Stopping

CONNECT_SECONDS = 10
_ABANDONED: set[str] = set()  # on a worker: the jobs whose tasks should give up


@contextmanager
def connected(address: str | None) -> Iterator[Client | None]:
    if address is None:
        yield None
        return
    if not find_spec("distributed"):
        raise RhoError("io", 'a cluster needs Dask; install it with pip install ".[dask]"')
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


def work_on[T, R](client: Client, agenda: Agenda[T, R]) -> None:
    """Keep two tasks submitted for each of the cluster's threads, which bounds the results in memory."""
    name, release = secrets.token_hex(8), _release()
    pending: dict[Any, T] = {}
    finished: SimpleQueue[Any] = SimpleQueue()
    width, counted = threads(client), time.monotonic()
    if not width:
        print("rhocalc: waiting for the cluster to have a worker", file=sys.stderr, flush=True)
    # As a task of its own, the model is sent once and outlives any worker, which scattered data does not.
    work = client.submit(itemgetter(0), (agenda.job.elsewhere,), key=f"rhocalc-model-{name}")
    try:
        # A worker of another release may be unable to unpickle a task, so ask each one directly.
        for worker, found in client.run(version, "rhocalc", on_error="return").items():
            if isinstance(found, str | ImportError):
                _require_release(found if isinstance(found, str) else "missing", release, f"worker {worker}")
        while not agenda.stopping():
            if time.monotonic() > counted + 1:
                width, counted = threads(client), time.monotonic()
            for task in agenda.take(max(0, 2 * width + 1 - len(pending))):
                key = f"rhocalc-{secrets.token_hex(16)}"
                future = client.submit(_perform, work, task, name, release, key=key)
                pending[future] = task
                future.add_done_callback(finished.put)
            if not pending:
                return
            with suppress(Empty):
                future = finished.get(timeout=POLL)
                agenda.deliver(pending.pop(future), future.result(), True)
                future.release()
    except distributed.KilledWorker:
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


@cache
def _release() -> str:
    return version("rhocalc")


def _require_release(found: str, wanted: str, worker: str) -> None:
    if found != wanted:
        raise RhoError("io", f"rhocalc is {found} on {worker}, and {wanted} here; install the same release")


def _perform[T, R](work: Callable[[T, Stopping], R], task: T, job: str, release: str) -> R:
    _require_release(_release(), release, "a worker")  # it may have joined after the job began
    return work(task, lambda: job in _ABANDONED)


def _abandon(job: str) -> None:
    _ABANDONED.add(job)
