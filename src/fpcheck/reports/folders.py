"""A report folder. It opens at every moment, whatever becomes of the run that writes it.

Each entry goes to a journal as it comes. Now and then report.json is replaced by one that holds
them all, and the journal starts again. Space for that is held in reserve.
"""

import json
import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from filelock import FileLock, Timeout

from fpcheck.props.documents import read_document, write_document
from fpcheck.reference.errors import BadInput
from fpcheck.reference.files import write_atomically
from fpcheck.reports import writers
from fpcheck.reports.entries import Entry
from fpcheck.reports.records import Find, Report

SNAPSHOT, EARLIER, JOURNAL = "report.json", "earlier.json", "journal.jsonl"
VIEWS = {"junit.xml": writers.junit, "summary.md": writers.markdown, "report.html": writers.page}
_RESERVE_BYTES = 2**22
_MALFORMED = (
    KeyError,
    TypeError,
    ValueError,
    AttributeError,
    StopIteration,
    IndexError,
    OverflowError,
)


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
    except _MALFORMED as error:
        raise BadInput(f"{file}: not a whole report ({type(error).__name__}: {error})") from None
    for line in lines:
        with suppress(*_MALFORMED):  # a kill may tear the last line
            entry = json.loads(line)
            if entry["number"] >= report.entries:
                report.add(entry)
    return report


def save_finds(folder: Path, finds: Iterable[Find]) -> None:
    for find in finds:
        if not (path := folder / Path(find.file).name).exists() or "others" in find.case:
            folder.mkdir(parents=True, exist_ok=True)
            write_document(path, find.case)


def write_snapshot(folder: Path, report: Report) -> None:
    write_atomically(folder / SNAPSHOT, json.dumps(report.as_json()).encode() + b"\n")


def write_views(folder: Path, report: Report) -> None:
    save_finds(folder / "finds", report.finds.values())
    for name, write in VIEWS.items():
        write_atomically(folder / name, write(report))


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
            except BadInput as error:
                kept = (self.path / SNAPSHOT).replace(
                    self.path / f"unread-{os.urandom(3).hex()}.json"
                )
                self.notes.append(f"{error}. It is kept as {kept.name}.")
        (self.path / JOURNAL).unlink(missing_ok=True)
        with suppress(BadInput, OSError):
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
