"""A report folder. It opens at every moment, whatever becomes of the run that writes it.

Each entry goes to a journal as it comes. Now and then report.json is replaced by one that holds
them all, and the journal starts again. Space for that is held in reserve.
"""

import json
import os
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock, Timeout

from fpcheck.campaign.reports import views, writers
from fpcheck.campaign.reports.records import Find, Report
from fpcheck.campaign.reports.task_results import Entry
from fpcheck.harness.documents import read_document, validated, write_document
from fpcheck.reference.errors import BadInput, FpcheckError
from fpcheck.reference.files import write_atomically

SNAPSHOT, EARLIER, JOURNAL = "report.json", "earlier.json", "journal.jsonl"
VIEWS = {"junit.xml": writers.junit, "summary.md": writers.markdown, "report.html": writers.page}
_RESERVE_BYTES = 2**22


@dataclass
class _Numbered:
    number: int


def _journal(path: Path) -> list[bytes]:
    with suppress(FileNotFoundError):
        return path.read_bytes().splitlines()
    return []


def open_report(path: Path) -> Report:
    """From a folder, or from one file of results."""
    file = path / SNAPSHOT if path.is_dir() else path
    if path.is_dir() and not file.exists():
        raise BadInput(f"{path}: no report folder, for it has no {SNAPSHOT}")
    # The journal is read first: a run that is still going may fold it into the snapshot.
    lines = _journal(file.with_name(JOURNAL)) if file.name == SNAPSHOT else []
    stored = read_document(file)
    try:
        report = Report.from_json(stored)
    except BadInput as error:
        raise BadInput(f"{file}: {error}") from None
    if report.runs:
        _catch_up(report, lines)
    return report


def _catch_up(report: Report, journal: list[bytes]) -> None:
    """Add the entries that the snapshot lacks. A kill may tear the last line, but no other."""
    first_new = report.entries
    for place, line in enumerate(journal, start=1):
        try:
            entry = json.loads(line)
            if validated(entry, _Numbered, "not an entry").number >= first_new:
                report.add(entry)
        except (ValueError, RecursionError):
            if line.strip() and place < len(journal):
                report.runs[0].state = f"line {place} of {JOURNAL} is damaged"


def save_finds(folder: Path, finds: Iterable[Find]) -> None:
    for find in finds:
        if not (path := folder / Path(find.file).name).exists() or "others" in find.case:
            folder.mkdir(parents=True, exist_ok=True)
            write_document(path, find.case)


def write_snapshot(folder: Path, report: Report) -> None:
    write_atomically(folder / SNAPSHOT, json.dumps(report.as_json()).encode() + b"\n")


def retract(folder: Path, name: str, message: str) -> None:
    """Leave a short notice in place of a view that is out of date, or else no file.

    It is written in place, which a full disk and a read-only folder may still allow.
    """
    try:
        (folder / name).write_bytes(writers.notice(name, message))
    except OSError:
        with suppress(OSError):
            (folder / name).unlink()


def write_views(folder: Path, report: Report) -> None:
    """As many as can be written. The others are retracted, and an error is raised."""
    failure = None
    try:
        save_finds(folder / "finds", report.finds.values())
    except OSError as error:
        failure = error
    for name, write in VIEWS.items():
        try:
            write_atomically(folder / name, write(report))
        except OSError as error:
            failure = error
            cause = f"{name} could not be written: {error.strerror}."
            recorded = f"`fpcheck report` opens what is on record. {views.outcome(report)}"
            retract(folder, name, f"{cause} {recorded}")
    if failure:
        raise failure


class Folder:
    """The folder of a running suite, which no other run may write. `earlier` is what it held."""

    def __init__(self, path: Path) -> None:
        if path.exists() and not path.is_dir():
            raise BadInput(f"{path}: is a file; name a folder")
        path.mkdir(parents=True, exist_ok=True)
        self.path, self._lock, self._reserve = path, FileLock(path / ".lock"), path / ".reserve"
        try:
            self._lock.acquire(timeout=0)
        except Timeout:
            raise BadInput(f"{path}: another run is writing this report; name another") from None
        self.notes: list[str] = []
        self.earlier = self._set_aside()
        for draft in path.glob(".fpcheck-*.tmp"):
            draft.unlink()
        try:
            self._reserve.write_bytes(os.urandom(_RESERVE_BYTES))
        except OSError:
            self.release_reserve()

    def _set_aside(self) -> Report | None:
        """A run that finished nothing does not displace the one before it."""
        if (self.path / SNAPSHOT).exists():
            try:
                if (held := open_report(self.path)).lines:
                    write_document(self.path / EARLIER, held.as_json())
            except FpcheckError as error:
                kept = (self.path / SNAPSHOT).replace(
                    self.path / f"unread-{os.urandom(3).hex()}.json"
                )
                self.notes.append(f"{error}. It is kept as {kept.name}.")
        (self.path / JOURNAL).unlink(missing_ok=True)
        with suppress(FpcheckError, OSError):
            return open_report(self.path / EARLIER)
        return None

    def append(self, entry: Entry, number: int) -> None:
        with (self.path / JOURNAL).open("ab") as journal:
            journal.write(b"\n" + json.dumps(entry | {"number": number}).encode())

    def fold(self, report: Report) -> None:
        write_snapshot(self.path, report)
        (self.path / JOURNAL).unlink(missing_ok=True)

    def release_reserve(self) -> None:
        with suppress(OSError):
            self._reserve.unlink()

    def close(self) -> None:
        self.release_reserve()
        self._lock.release()
