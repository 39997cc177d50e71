"""A report folder. It opens at every moment, whatever becomes of the run that writes it.

Each task result goes to a journal as it comes. Now and then report.json is replaced by one that
holds them all, and the journal starts again. Space for that is held in reserve.
"""

import json
import os
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import msgspec
from filelock import FileLock, Timeout

from fpcheck.campaign.reports import views, writers
from fpcheck.campaign.reports.records import RUNNING, Failure, Report
from fpcheck.campaign.reports.task_results import TaskResult
from fpcheck.harness.documents import read_document, validated, write_document
from fpcheck.reference.errors import BadInput, FpcheckError
from fpcheck.reference.files import write_atomically
from fpcheck.support.texts import printable

SNAPSHOT, EARLIER, JOURNAL = "report.json", "earlier.json", "journal.jsonl"
CASES = "finds"
_LAST_WORDS = ".last-words"  # why the run ended, for when report.json can no longer be made to say
_RESERVE_BYTES, _LAST_WORDS_BYTES = 2**22, 512


class _View(NamedTuple):
    """How to write the report in one form, and a short notice in its place."""

    whole: Callable[[Report], bytes]
    notice: Callable[[str], bytes]


VIEWS = {
    "junit.xml": _View(writers.junit, writers.junit_notice),
    "summary.md": _View(writers.markdown, writers.markdown_notice),
    "report.html": _View(writers.page, writers.page_notice),
}


@dataclass
class _Numbered:
    number: int


def _beside_snapshot(file: Path, name: str) -> bytes:
    """The content of another file of a report folder, if `file` is its snapshot."""
    if file.name == SNAPSHOT:
        with suppress(FileNotFoundError):
            return file.with_name(name).read_bytes()
    return b""


def open_report(path: Path) -> Report:
    """From a folder, or from one file of results."""
    file = path / SNAPSHOT if path.is_dir() else path
    if path.is_dir() and not file.exists():
        raise BadInput(f"{path}: no report folder, for it has no {SNAPSHOT}")
    # The journal is read first: a run that is still going may fold it into the snapshot.
    journal = _beside_snapshot(file, JOURNAL).splitlines()
    stored = read_document(file)
    try:
        report = Report.from_json(stored)
    except BadInput as error:
        raise BadInput(f"{file}: {error}") from None
    if report.runs:
        last_words = _beside_snapshot(file, _LAST_WORDS).decode(errors="ignore").strip()
        if last_words and report.runs[0].state == RUNNING:
            report.runs[0].state = printable(last_words)
        _catch_up(report, journal)
    return report


def _catch_up(report: Report, journal: list[bytes]) -> None:
    """Add the results that the snapshot lacks. A kill may tear the last line, but no other."""
    first_new = report.entries
    for place, line in enumerate(journal, start=1):
        try:
            stored = json.loads(line)
            if validated(stored, _Numbered, "not a task result").number >= first_new:
                report.add(stored)
        except (ValueError, RecursionError):
            if line.strip() and place < len(journal):
                report.runs[0].state = f"line {place} of {JOURNAL} is damaged"


def save_cases(folder: Path, failures: Iterable[Failure]) -> None:
    for failure in failures:
        path = folder / Path(failure.file).name
        if not path.exists() or "others" in failure.case:
            folder.mkdir(parents=True, exist_ok=True)
            write_document(path, failure.case)


def write_snapshot(folder: Path, report: Report) -> None:
    write_atomically(folder / SNAPSHOT, json.dumps(report.as_json()).encode() + b"\n")


def retract(folder: Path, name: str, message: str) -> None:
    """Leave a short notice in place of a view that is out of date, or else no file.

    It is written in place, which a full disk and a read-only folder may still allow.
    """
    try:
        (folder / name).write_bytes(VIEWS[name].notice(message))
    except OSError:
        with suppress(OSError):
            (folder / name).unlink()


def write_views(folder: Path, report: Report) -> None:
    """As many as can be written. The others are retracted, and an error is raised."""
    last_error = None
    try:
        save_cases(folder / CASES, report.finds.values())
    except OSError as error:
        last_error = error
    for name, view in VIEWS.items():
        try:
            write_atomically(folder / name, view.whole(report))
        except OSError as error:
            last_error = error
            cause = f"{name} could not be written: {error.strerror}."
            recorded = f"`fpcheck report` opens what is on record. {views.outcome(report)}"
            retract(folder, name, f"{cause} {recorded}")
    if last_error:
        raise last_error


class Folder:
    """The folder of a running suite, which no other run may write. `earlier` is what it held."""

    def __init__(self, path: Path) -> None:
        if path.exists() and not path.is_dir():
            raise BadInput(f"{path}: is a file; name a folder")
        path.mkdir(parents=True, exist_ok=True)
        self.path = path
        self._lock, self._reserve = FileLock(path / ".lock"), path / ".reserve"
        self._has_last_words = False
        try:
            self._lock.acquire(timeout=0)
        except Timeout:
            raise BadInput(f"{path}: another run is writing this report; name another") from None
        self.notes: list[str] = []
        self.earlier = self._set_aside()
        for draft in path.glob(".fpcheck-*.tmp"):
            draft.unlink()
        try:
            (path / _LAST_WORDS).write_bytes(b" " * _LAST_WORDS_BYTES)
            self._reserve.write_bytes(os.urandom(_RESERVE_BYTES))
        except OSError:
            self.release_reserve()

    def _set_aside(self) -> Report | None:
        """A run that finished nothing does not displace the one before it."""
        if (self.path / SNAPSHOT).exists():
            try:
                held = open_report(self.path)
                if held.lines or held.begun:
                    write_document(self.path / EARLIER, held.as_json())
            except FpcheckError as error:
                kept = self.path / f"unread-{os.urandom(3).hex()}.json"
                (self.path / SNAPSHOT).replace(kept)
                self.notes.append(f"{error}. It is kept as {kept.name}.")
        (self.path / JOURNAL).unlink(missing_ok=True)
        with suppress(FpcheckError, OSError):
            return open_report(self.path / EARLIER)
        return None

    def append(self, result: TaskResult, number: int) -> None:
        line = json.dumps(msgspec.to_builtins(result) | {"number": number})
        with (self.path / JOURNAL).open("ab") as journal:
            journal.write(b"\n" + line.encode())

    def fold(self, report: Report) -> None:
        write_snapshot(self.path, report)
        (self.path / JOURNAL).unlink(missing_ok=True)

    def leave_last_words(self, cause: str) -> None:
        """They overwrite bytes that are there, which a full disk and a read-only folder allow."""
        self._has_last_words = True
        with suppress(OSError), (self.path / _LAST_WORDS).open("r+b") as file:
            file.write(cause.encode()[:_LAST_WORDS_BYTES])

    def release_reserve(self) -> None:
        with suppress(OSError):
            self._reserve.unlink()

    def close(self) -> None:
        self.release_reserve()
        if not self._has_last_words:
            with suppress(OSError):
                (self.path / _LAST_WORDS).unlink()
        self._lock.release()
