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

from rhocalc.engine.output import ErrorLine
from rhocalc.errors import RhoError
from rhocalc.simulate.ensemble.moments import Moments
from rhocalc.simulate.ensemble.results import Heading, Results, Runs
from rhocalc.simulate.run.experiment import Experiment

_APPLICATION = int.from_bytes(b"rho1")  # marks the file as ours, and the version of its format
BLOB_BYTES = 2**28  # SQLite refuses a row over 1 GB, so a larger point goes on in the table `overflow`
_BY_KEY = ("influence", "enabled", "firings")


def _moments(results: Results) -> dict[str, Moments]:
    averaged = {name: getattr(results.time_averages, name) for name in ("means", "variances", "correlations")}
    return {"samples": results.samples, "ends": results.ends, **averaged}


class Store:
    """One sweep at a time has it open. The table `terms` holds the settings that its points share."""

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
            CREATE TABLE IF NOT EXISTS overflow (identity TEXT, start INTEGER, npz BLOB);
            CREATE INDEX IF NOT EXISTS overflow_by_point ON overflow (identity, start);
        """)

    def close(self) -> None:
        self._db.close()

    def agree(self, settings: dict[str, Any], ignored: tuple[str, ...] = ()) -> dict[str, Any]:
        """The settings of the stored points, which must equal these, apart from the `ignored` ones."""
        with self._reporting():
            if not self._db.execute("SELECT 1 FROM points").fetchone():
                self._db.execute("DELETE FROM terms")
                self._db.execute("INSERT INTO terms VALUES (?)", [json.dumps(settings)])
            stored: dict[str, Any] = json.loads(self._db.execute("SELECT json FROM terms").fetchone()[0])
        if differing := [n for n in settings if n not in ignored and stored.get(n) != settings[n]]:
            message = (
                f"{self.path} holds the points of another sweep, which differs in: {', '.join(differing)}"
            )
            raise RhoError("io", f"{message}; delete it, or name another store")
        return stored

    def put(self, identity: str, results: Results) -> None:
        facts = {name: getattr(results, name) for name in ("headings", "keys", "stops", "events")}
        facts |= results.streams()
        arrays: dict[str, Any] = {"fired": results.fired}
        arrays |= {name: getattr(results.time_averages, name) for name in _BY_KEY}
        for name, moments in _moments(results).items():
            facts[name], arrays[name] = moments.count, np.stack([moments.mean, moments.squares])
        if results.kept is not None:
            arrays |= results.each_run()._asdict()
        np.savez(packed := io.BytesIO(), **arrays)
        npz = packed.getbuffer()
        rest = [(identity, at, npz[at : at + BLOB_BYTES]) for at in range(BLOB_BYTES, len(npz), BLOB_BYTES)]
        with self._reporting(), self._db as db:
            db.execute("BEGIN")
            db.execute(
                "REPLACE INTO points VALUES (?, ?, ?)", [identity, json.dumps(facts), npz[:BLOB_BYTES]]
            )
            db.execute("DELETE FROM overflow WHERE identity = ?", [identity])
            db.executemany("INSERT INTO overflow VALUES (?, ?, ?)", rest)

    def get(self, identity: str, plan: Experiment) -> Results | None:
        with self._reporting():
            row = self._db.execute("SELECT json, npz FROM points WHERE identity = ?", [identity]).fetchone()
            if row is None:
                return None
            rest = self._db.execute("SELECT npz FROM overflow WHERE identity = ? ORDER BY start", [identity])
            npz = b"".join([row[1], *(blob for (blob,) in rest)])
            facts, arrays = json.loads(row[0]), np.load(io.BytesIO(npz), allow_pickle=False)
            headings = [Heading(a, b, tuple(axes), tuple(at)) for a, b, axes, at in facts["headings"]]
            results = Results(plan, tuple(headings), facts["keys"], keep=False)
            results.stops, results.events = Counter(facts["stops"]), facts["events"]
            results.output = [*facts["output"], *map(ErrorLine, facts.get("stderr", ()))]
            results.fired = arrays["fired"]
            for name, moments in _moments(results).items():
                moments.count, (moments.mean, moments.squares) = facts[name], arrays[name]
            for name in set(_BY_KEY).intersection(arrays):  # a point from before release 0.3 has none
                setattr(results.time_averages, name, arrays[name])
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
