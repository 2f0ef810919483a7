"""Writes output files so that no input is replaced, and a failure never leaves half a file."""

import os
import stat
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
lazy import shutil
lazy import tempfile

lazy from platformdirs import user_cache_path

from rhocalc.errors import RhoError

type FilePath = str | os.PathLike[str]

_MOST_LINKS = 40


def cache_folder() -> Path:
    return Path(os.environ.get("RHOCALC_CACHE") or user_cache_path("rhocalc"))


def protect_inputs(output: FilePath, inputs: Iterable[FilePath]) -> None:
    """Refuse an output that is one of the input files, under whatever name or link."""
    if not os.path.isfile(output):
        return
    for path in inputs:
        if os.path.isfile(path) and os.path.samefile(path, output):
            raise RhoError("io", f"{output} would overwrite the input {path}; name another file")


def is_stream(path: FilePath) -> bool:
    """Whether this is a pipe, a device or an open descriptor such as /dev/stdout."""
    special = os.path.exists(path) and not os.path.isfile(path) and not os.path.isdir(path)
    return special or _descriptor(Path(path)) is not None


def check_writable(path: FilePath) -> None:
    """Fail now, before any work is done, if `replacing` could not create or replace this file."""
    if not is_stream(path):
        with _reporting(path):
            _new_scratch(Path(path)).unlink()


@contextmanager
def replacing(path: FilePath, inputs: Iterable[FilePath] = ()) -> Iterator[Path]:
    """Give a path to write, whose contents take the place of `path` once the block succeeds.

    A file that is replaced keeps its permissions. A stream is written to, and never replaced.
    """
    named = Path(path)
    protect_inputs(named, inputs)
    with _reporting(named):
        if not is_stream(named):
            scratch = _new_scratch(named)
            try:
                yield scratch
                with scratch.open("rb+") as written:
                    os.fsync(written.fileno())
                scratch.replace(named.resolve())
            finally:
                scratch.unlink(missing_ok=True)
            return
        sys.stdout.flush()
        descriptor = _descriptor(named)
        if descriptor is None or named.is_fifo():
            yield named
            return
        # Opening /dev/stdout by name would truncate the file that it is redirected to.
        with tempfile.TemporaryDirectory() as folder:
            yield (scratch := Path(folder, named.name))
            with scratch.open("rb") as written, open(descriptor, "wb", closefd=False) as stream:
                shutil.copyfileobj(written, stream)


def _new_scratch(path: Path) -> Path:
    """Create an empty file beside `path`, with its suffix, and with its permissions if it exists."""
    target = path.resolve()
    scratch = target.with_name(f".{os.urandom(6).hex()}{path.suffix}")
    try:
        old = target.stat()
    except FileNotFoundError:
        scratch.touch(exist_ok=False)
        return scratch
    if stat.S_ISDIR(old.st_mode):
        raise OSError("it is a folder")
    if not os.access(target, os.W_OK):
        raise OSError("it is read-only")
    scratch.touch(0o600, exist_ok=False)
    if hasattr(os, "chown"):
        with suppress(OSError):  # only a member may keep the group, and only root the owner
            os.chown(scratch, -1, old.st_gid)
            os.chown(scratch, old.st_uid, -1)
    with suppress(OSError):  # some file systems have no permissions
        scratch.chmod(stat.S_IMODE(old.st_mode))
    return scratch


def _descriptor(path: Path) -> int | None:
    """The open file descriptor that a path names, as /dev/stdout names 1."""
    for _ in range(_MOST_LINKS):
        if path.name.isdecimal() and os.path.realpath(path.parent) == os.path.realpath("/dev/fd"):
            return int(path.name)
        if not os.path.islink(path):
            break
        path = path.parent / path.readlink()
    return None


@contextmanager
def _reporting(path: FilePath) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise RhoError("io", f"cannot write {path}: {error.strerror or error}") from None
