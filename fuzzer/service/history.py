"""What the service remembers, in SQLite. Each change is committed as it happens."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from datetime import UTC, datetime
from pathlib import Path

import msgspec

from gtefuzz.corpora import upgrade
from gtefuzz.corpora.files import InputError
from gtefuzz.corpora.records import Finding, RunResult
from gtefuzz.fuzzer.service.arrivals import Arrival, Row, arrival, landmarks, last_complete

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
_ARRIVALS = """CREATE TABLE IF NOT EXISTS arrivals (
    target TEXT NOT NULL,
    id TEXT NOT NULL,
    arrival TEXT NOT NULL,
    PRIMARY KEY (target, id)
)"""
_FINDINGS = "SELECT * FROM findings NATURAL LEFT JOIN findings_runs NATURAL LEFT JOIN arrivals"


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
                database.execute(_ARRIVALS)
            self._work_out_missing_arrivals()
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

    def _work_out_missing_arrivals(self) -> None:
        """Where runs that may have been a target's own were pruned, no bug is taken for old."""
        others = """SELECT COUNT(DISTINCT run) AS runs FROM (
            SELECT id AS run FROM runs
            UNION SELECT first_run FROM findings_runs WHERE target != ?1
            UNION SELECT last_run FROM findings_runs WHERE target != ?1) WHERE run < ?2"""
        for row in self._query(f"{_FINDINGS} WHERE arrival IS NULL"):
            number = row["back_run" if row["came_back"] else "first_run"] or 0
            is_whole = self._query(others, row["target"], number)[0]["runs"] == number - 1
            since = row["came_back"] or row["first_seen"]
            came = arrival(self.runs(row["target"]), number, since, is_whole)
            with self._connection() as database:
                _store(database, row["target"], row["id"], came)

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

    def record(self, target: str, run: int, finding: Finding, is_final: bool) -> None:
        """Only the final word of a complete run clears a bug: it may yet meet it again."""
        runs, now, key = self.runs(target), _now(), (target, finding.id)
        rows = self._query(f"{_FINDINGS} WHERE target = ? AND id = ?", *key)
        before = _decoded(rows[0]) if rows else None
        if finding.status == "fixed":
            if not (before and is_final):
                return
            change = """UPDATE findings SET state = 'fixed', fixed = :now
                        WHERE target = :target AND id = :id AND state != 'fixed'"""
        elif before and _stays_changed(before, finding, runs[0]["build"], is_final):
            return
        else:
            change = """INSERT INTO findings
                VALUES (:target, :id, 'open', :now, :now, NULL, NULL, :finding)
                ON CONFLICT (target, id) DO UPDATE SET last_seen = :now, finding = :finding,
                    came_back = CASE state WHEN 'fixed' THEN :now ELSE came_back END,
                    state = CASE WHEN fixed IS NULL THEN 'open' ELSE 'back' END"""
        with self._connection() as database:
            if _arrives(before, finding, runs):
                _store(database, *key, arrival(runs, run, now, may_be_old=not finding.change))
            database.execute(
                """INSERT INTO findings_runs VALUES (?1, ?2, ?3, ?3, NULL)
                   ON CONFLICT (target, id) DO UPDATE SET last_run = ?3, back_run = CASE
                       (SELECT state FROM findings WHERE target = ?1 AND id = ?2)
                       WHEN 'fixed' THEN ?3 ELSE back_run END""",
                (*key, run),
            )
            text = msgspec.json.encode(finding).decode()
            database.execute(
                change, {"target": target, "id": finding.id, "now": now, "finding": text}
            )

    def supersede(self, target: str, finding: Finding) -> None:
        sql = "UPDATE findings SET state = 'superseded' WHERE target = ? AND id = ?"
        self._query(sql, target, finding.id)

    def findings(self, target: str) -> list[Row]:
        rows = self._query(f"{_FINDINGS} WHERE target = ? ORDER BY first_seen, id", target)
        return list(map(_decoded, rows))

    def runs(self, target: str) -> list[Row]:
        """Newest first."""
        return self._query("SELECT * FROM runs WHERE target = ? ORDER BY id DESC", target)

    def targets(self) -> list[str]:
        sql = "SELECT target FROM runs UNION SELECT target FROM findings"
        return [row["target"] for row in self._query(sql)]

    def prune(self, target: str, keep: int) -> None:
        runs = self.runs(target)
        for run in {each["id"] for each in runs[keep:]} - landmarks(runs):
            self._query("DELETE FROM runs WHERE id = ?", run)


def _decoded(row: Row) -> Row:
    finding = msgspec.convert(upgrade.finding(msgspec.json.decode(row["finding"])), Finding)
    return row | {"finding": finding, "arrival": msgspec.json.decode(row["arrival"], type=Arrival)}


def _store(database: sqlite3.Connection, target: str, name: str, came: Arrival) -> None:
    text = msgspec.json.encode(came).decode()
    database.execute("INSERT OR REPLACE INTO arrivals VALUES (?, ?, ?)", (target, name, text))


def _arrives(before: Row | None, finding: Finding, runs: list[Row]) -> bool:
    if finding.status == "fixed":
        return False
    if not before or before["state"] == "fixed":
        return True
    if before["state"] == "superseded":
        complete = last_complete(runs)
        return bool(complete and complete["id"] >= (before["last_run"] or 0))
    return bool(finding.change and not before["finding"].change)


def _stays_changed(before: Row, finding: Finding, build: str, is_final: bool) -> bool:
    """An accepted bug that grew may look as it was to a run with another seed."""
    if before["state"] == "fixed" or not before["finding"].change or finding.status != "known":
        return False
    return not is_final or (before["arrival"].first_with or {}).get("build") == build
