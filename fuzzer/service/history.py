"""What the service remembers, in SQLite. Each change is committed as it happens."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import msgspec

from gtefuzz.corpora.files import InputError
from gtefuzz.corpora.records import Finding, RunResult

SCHEMA_VERSION = 1
_SCHEMA = f"""
BEGIN;
CREATE TABLE runs (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    target TEXT NOT NULL,
    started TEXT NOT NULL,
    reason TEXT NOT NULL,
    build TEXT NOT NULL,            -- the sizes and times of the watched files, and the settings
    outcome TEXT NOT NULL DEFAULT 'running',
    error TEXT NOT NULL DEFAULT '',
    version TEXT NOT NULL DEFAULT '',
    seed INTEGER,
    cases INTEGER NOT NULL DEFAULT 0,
    seconds REAL NOT NULL DEFAULT 0,
    new INTEGER NOT NULL DEFAULT 0,
    known INTEGER NOT NULL DEFAULT 0
);
CREATE TABLE findings (
    target TEXT NOT NULL,
    id TEXT NOT NULL,
    state TEXT NOT NULL,            -- open, fixed, back, or superseded by a better explanation
    first_seen TEXT NOT NULL,
    last_seen TEXT NOT NULL,
    fixed TEXT,
    came_back TEXT,
    finding TEXT NOT NULL,          -- as in report.json
    PRIMARY KEY (target, id)
);
PRAGMA user_version = {SCHEMA_VERSION};
COMMIT;
"""
# Apart, so that a history of the first release gains it with no change to what it has.
_FINDINGS_RUNS = """
CREATE TABLE IF NOT EXISTS findings_runs (
    target TEXT NOT NULL,
    id TEXT NOT NULL,
    first_run INTEGER,
    last_run INTEGER,
    back_run INTEGER,
    PRIMARY KEY (target, id)
);
INSERT OR IGNORE INTO findings_runs SELECT target, id,
    (SELECT MAX(id) FROM runs WHERE target = f.target AND started <= f.first_seen),
    (SELECT MAX(id) FROM runs WHERE target = f.target AND started <= f.last_seen),
    (SELECT MAX(id) FROM runs WHERE target = f.target AND started <= f.came_back)
FROM findings AS f;
"""
Row = dict[str, Any]


def _now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")


class History:
    def __init__(self, path: Path) -> None:
        self._path = path
        try:
            with self._connection() as database:
                version = database.execute("PRAGMA user_version").fetchone()[0]
                if version > SCHEMA_VERSION:
                    raise InputError(f"{path}: schema {version} needs a newer gtefuzz")
                database.execute("PRAGMA journal_mode = WAL")
                if not version:
                    database.executescript(_SCHEMA)
                database.executescript(_FINDINGS_RUNS)
        except sqlite3.DatabaseError as problem:
            raise InputError(f"{path}: {problem}") from None

    @contextmanager
    def _connection(self) -> Iterator[sqlite3.Connection]:
        with closing(sqlite3.connect(self._path, timeout=30)) as database, database:
            database.row_factory = sqlite3.Row
            yield database

    def _query(self, sql: str, *parameters: object) -> list[Row]:
        with self._connection() as database:
            return [dict(row) for row in database.execute(sql, parameters)]

    def mark_cut_runs(self) -> list[int]:
        """Those that a killed service left running."""
        sql = "UPDATE runs SET outcome = 'cut' WHERE outcome = 'running' RETURNING id"
        return [row["id"] for row in self._query(sql)]

    def begin_run(self, target: str, reason: str, build: str) -> int:
        sql = "INSERT INTO runs (target, started, reason, build) VALUES (?, ?, ?, ?) RETURNING id"
        return int(self._query(sql, target, _now(), reason, build)[0]["id"])

    def update_run(self, run: int, result: RunResult) -> None:
        self._query(
            """UPDATE runs SET outcome = ?, error = ?, version = ?, seed = ?, cases = ?,
               seconds = ?, new = ?, known = ? WHERE id = ?""",
            *(result.outcome, result.error, result.target_version, result.seed, result.cases),
            *(result.seconds, result.count("new"), result.count("known"), run),
        )

    def record(self, target: str, run: int, finding: Finding) -> None:
        self._query(
            """INSERT INTO findings_runs VALUES (?1, ?2, ?3, ?3, NULL)
               ON CONFLICT DO UPDATE SET last_run = ?3, back_run = IIF(
                   (SELECT state FROM findings WHERE target = ?1 AND id = ?2) = 'fixed',
                   ?3, back_run)""",
            *(target, finding.id, run),
        )
        if finding.status == "fixed":
            sql = """UPDATE findings SET state = 'fixed', fixed = ?
                     WHERE target = ? AND id = ? AND state != 'fixed'"""
            self._query(sql, _now(), target, finding.id)
            return
        self._query(
            """INSERT INTO findings VALUES (?1, ?2, 'open', ?3, ?3, NULL, NULL, ?4)
               ON CONFLICT DO UPDATE SET last_seen = ?3, finding = ?4,
                   came_back = IIF(state = 'fixed', ?3, came_back),
                   state = IIF(fixed IS NULL, 'open', 'back')""",
            *(target, finding.id, _now(), msgspec.json.encode(finding).decode()),
        )

    def supersede(self, target: str, finding: Finding) -> None:
        sql = "UPDATE findings SET state = 'superseded' WHERE target = ? AND id = ?"
        self._query(sql, target, finding.id)

    def findings(self, target: str) -> list[Row]:
        rows = self._query(
            "SELECT * FROM findings NATURAL LEFT JOIN findings_runs WHERE target = ?"
            " ORDER BY first_seen, id",
            target,
        )
        return [
            row | {"finding": msgspec.json.decode(row["finding"], type=Finding)} for row in rows
        ]

    def runs(self, target: str) -> list[Row]:
        """Newest first."""
        return self._query("SELECT * FROM runs WHERE target = ? ORDER BY id DESC", target)

    def targets(self) -> list[str]:
        sql = "SELECT target FROM runs UNION SELECT target FROM findings"
        return [row["target"] for row in self._query(sql)]

    def forget_run(self, run: int) -> None:
        self._query("DELETE FROM runs WHERE id = ?", run)
