"""The finished points of a sweep, in an SQLite file: each is there whole or not at all."""

import io
import json
import sqlite3
import zipfile
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from rhocalc.errors import RhoError
from rhocalc.simulate.ensemble.moments import Moments
from rhocalc.simulate.ensemble.results import MOMENTS, Heading, Results, Runs
from rhocalc.simulate.run.experiment import Experiment

_APPLICATION = int.from_bytes(b"rho1")  # marks the file as ours, and the version of its format


class Store:
    """One sweep at a time has it open. `terms` are what its points have in common."""

    def __init__(self, path: Path) -> None:
        self.path = path
        with self._reporting():
            self._db = sqlite3.connect(path, timeout=0, isolation_level=None, check_same_thread=False)
            try:
                self._claim()
            except BaseException:
                self._db.close()
                raise

    def _claim(self) -> None:
        db = self._db
        db.executescript("PRAGMA locking_mode = EXCLUSIVE; BEGIN EXCLUSIVE; COMMIT")
        ours = db.execute("PRAGMA application_id").fetchone()[0] == _APPLICATION
        if not ours and db.execute("SELECT 1 FROM sqlite_master").fetchone():
            raise RhoError("io", f"{self.path} is not a store of sweep points")
        db.executescript(f"""
            PRAGMA application_id = {_APPLICATION}; PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL;
            CREATE TABLE IF NOT EXISTS terms (json TEXT);
            CREATE TABLE IF NOT EXISTS points (identity TEXT PRIMARY KEY, json TEXT, npz BLOB);
        """)

    def close(self) -> None:
        self._db.close()

    def agree(self, terms: dict[str, Any], open_to: tuple[str, ...] = ()) -> dict[str, Any]:
        """The terms of the stored points, which must be these, but for those named in `open_to`."""
        with self._reporting():
            if not self._db.execute("SELECT 1 FROM points").fetchone():
                self._db.execute("DELETE FROM terms")
                self._db.execute("INSERT INTO terms VALUES (?)", [json.dumps(terms)])
            stored: dict[str, Any] = json.loads(self._db.execute("SELECT json FROM terms").fetchone()[0])
        if differing := [name for name in terms if name not in open_to and stored.get(name) != terms[name]]:
            message = (
                f"{self.path} holds the points of another sweep, which differs in: {', '.join(differing)}"
            )
            raise RhoError("io", f"{message}; delete it, or name another store")
        return stored

    def put(self, identity: str, results: Results) -> None:
        facts = {name: getattr(results, name) for name in ("headings", "keys", "stops", "events", "output")}
        arrays: dict[str, Any] = {"fired": results.fired}
        for name in MOMENTS:
            moments = getattr(results, name)
            facts[name], arrays[name] = moments.count, np.stack([moments.mean, moments.squares])
        if results.kept is not None:
            arrays |= results.each_run()._asdict()
        np.savez(packed := io.BytesIO(), **arrays)
        with self._reporting():
            self._db.execute(
                "REPLACE INTO points VALUES (?, ?, ?)", [identity, json.dumps(facts), packed.getbuffer()]
            )

    def get(self, identity: str, plan: Experiment) -> Results | None:
        with self._reporting():
            row = self._db.execute("SELECT json, npz FROM points WHERE identity = ?", [identity]).fetchone()
            if row is None:
                return None
            facts, arrays = json.loads(row[0]), np.load(io.BytesIO(row[1]), allow_pickle=False)
            headings = [Heading(a, b, tuple(axes), tuple(at)) for a, b, axes, at in facts["headings"]]
            results = Results(plan, tuple(headings), facts["keys"], keep=False)
            results.stops, results.events = Counter(facts["stops"]), facts["events"]
            results.output, results.fired = facts["output"], arrays["fired"]
            for name in MOMENTS:
                setattr(results, name, Moments(facts[name], *arrays[name]))
            if "values" in arrays:
                results.kept = [Runs(*(arrays[name] for name in Runs._fields))]
            return results

    @contextmanager
    def _reporting(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.Error, zipfile.BadZipFile, ValueError, KeyError, TypeError, OverflowError) as error:
            busy = getattr(error, "sqlite_errorcode", 0) == sqlite3.SQLITE_BUSY
            cause = "another sweep is using it" if busy else error
            raise RhoError("io", f"cannot keep a sweep's points in {self.path}: {cause}") from None
