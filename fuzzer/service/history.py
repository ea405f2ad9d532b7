"""What the service remembers, in SQLite. Each change is committed as it happens."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import msgspec

from gtefuzz.corpora import upgrade
from gtefuzz.corpora.files import InputError
from gtefuzz.corpora.records import Finding, RunResult

SCHEMA_VERSION = 1
_OLDEST_SQLITE = (3, 24)  # the first with ON CONFLICT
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
CREATE TABLE findings_runs (
    target TEXT NOT NULL,
    id TEXT NOT NULL,
    first_run INTEGER,
    last_run INTEGER,
    back_run INTEGER,
    PRIMARY KEY (target, id)
);
PRAGMA user_version = {SCHEMA_VERSION};
COMMIT;
"""
Row = dict[str, Any]


def _now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")


class History:
    def __init__(self, path: Path) -> None:
        self._path = path
        if sqlite3.sqlite_version_info < _OLDEST_SQLITE:
            wanted = ".".join(map(str, _OLDEST_SQLITE))
            have = ".".join(map(str, sqlite3.sqlite_version_info))
            raise InputError(f"the service needs SQLite {wanted}, and this Python has {have}")
        try:
            with self._connection() as database:
                version = database.execute("PRAGMA user_version").fetchone()[0]
                if version > SCHEMA_VERSION:
                    raise InputError(f"{path}: schema {version} needs a newer gtefuzz")
                database.execute("PRAGMA journal_mode = WAL")
                if not version:
                    database.executescript(_SCHEMA)
                upgrade.history(database)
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
        cut = [row["id"] for row in self._query("SELECT id FROM runs WHERE outcome = 'running'")]
        self._query("UPDATE runs SET outcome = 'cut' WHERE outcome = 'running'")
        return cut

    def begin_run(self, target: str, reason: str, build: str) -> int:
        sql = "INSERT INTO runs (target, started, reason, build) VALUES (?, ?, ?, ?)"
        with self._connection() as database:
            return database.execute(sql, (target, _now(), reason, build)).lastrowid or 0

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
               ON CONFLICT (target, id) DO UPDATE SET last_run = ?3, back_run = CASE
                   (SELECT state FROM findings WHERE target = ?1 AND id = ?2)
                   WHEN 'fixed' THEN ?3 ELSE back_run END""",
            *(target, finding.id, run),
        )
        if finding.status == "fixed":
            sql = """UPDATE findings SET state = 'fixed', fixed = ?
                     WHERE target = ? AND id = ? AND state != 'fixed'"""
            self._query(sql, _now(), target, finding.id)
            return
        self._query(
            """INSERT INTO findings VALUES (?1, ?2, 'open', ?3, ?3, NULL, NULL, ?4)
               ON CONFLICT (target, id) DO UPDATE SET last_seen = ?3, finding = ?4,
                   came_back = CASE state WHEN 'fixed' THEN ?3 ELSE came_back END,
                   state = CASE WHEN fixed IS NULL THEN 'open' ELSE 'back' END""",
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
        stored = (upgrade.finding(msgspec.json.decode(row["finding"])) for row in rows)
        return [
            row | {"finding": msgspec.convert(each, Finding)}
            for row, each in zip(rows, stored, strict=True)
        ]

    def runs(self, target: str) -> list[Row]:
        """Newest first."""
        return self._query("SELECT * FROM runs WHERE target = ? ORDER BY id DESC", target)

    def targets(self) -> list[str]:
        sql = "SELECT target FROM runs UNION SELECT target FROM findings"
        return [row["target"] for row in self._query(sql)]

    def forget_run(self, run: int) -> None:
        self._query("DELETE FROM runs WHERE id = ?", run)
