"""Where files go, and writing one so that a failure never leaves half of it in place of a good one."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from rhocalc.errors import RhoError


def cache_folder() -> Path:
    if chosen := os.environ.get("RHOCALC_CACHE"):
        return Path(chosen)
    from platformdirs import user_cache_path

    return user_cache_path("rhocalc")


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """A scratch path with the same suffix, which takes the place of `path` once the block succeeds."""
    named = Path(path)
    try:
        if named.exists() and not named.is_file():  # a pipe or a device is written, never replaced
            yield named
            return
        target = named.resolve()
        scratch = target.with_name(f".{os.urandom(4).hex()}.{named.name}")
        try:
            yield scratch
            scratch.replace(target)
        finally:
            scratch.unlink(missing_ok=True)
    except OSError as error:
        raise RhoError("io", f"cannot write {named}: {error.strerror or error}") from None
