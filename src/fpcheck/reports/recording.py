"""Keeping the report of a running suite, in memory and in its folder. Any thread may call."""

import threading
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

import pytest

from fpcheck.reports import folders, machines, views
from fpcheck.reports.entries import Entry
from fpcheck.reports.records import Report, Run
from fpcheck.sessions import cases_folder, run_seed

_LEISURE = 100  # a file is rewritten after this many times as long as writing it took


def _options(config: pytest.Config) -> list[str]:
    """Those that decide what a test does."""
    found = []
    for name in ("format", "activation", "engine", "arithmetic", "effort"):
        value = config.getoption(f"fpcheck_{name}")
        values = value if isinstance(value, list) else [] if value in (None, 1) else [value]
        found += [f"--fpcheck-{name}={it}" for it in values]
    return found


class Recorder:
    """`failure` says why the folder cannot be written, once even its reserve has not helped."""

    def __init__(self, config: pytest.Config, path: Path | None, started: float) -> None:
        self.lock, self.started, self._cases = threading.RLock(), started, cases_folder(config)
        self.folder = None if path is None else folders.Folder(path)
        self.run = Run(
            run_seed(config),
            datetime.now(UTC).strftime("%Y-%m-%d %H:%M:%S UTC"),
            list(config.getoption("fpcheck_shard") or (1, 1)),
            _options(config),
            machines.code_digest(),
            [machines.machine()] if path else [],
            config.getoption("fpcheck_hours"),
            notes=self.folder.notes if self.folder else [],
        )
        self.report, self._closed = Report([self.run]), threading.Event()
        self.failure: str | None = None
        self.saved: dict[str, Path] = {}  # by bug
        if self.folder:
            self.folder.fold(self.report)
            self._write_views()
            for write in (self._fold, self._write_views):
                threading.Thread(target=self._keep_fresh, args=[write], daemon=True).start()

    def _surviving(self, write: Callable[[folders.Folder], object]) -> None:
        if self.folder is None:
            return
        try:
            write(self.folder)
        except OSError as error:
            note = f"Writing the report failed ({error.strerror}), so its reserve was used."
            self.run.notes += [note] * (note not in self.run.notes)
            self.folder.release_reserve()
            try:
                self.folder.fold(self.report)
            except OSError:
                self.failure = f"{self.folder.path} cannot be written: {error.strerror}"

    def _fold(self) -> None:
        self.run.seconds = time.monotonic() - self.started
        self._surviving(lambda folder: folder.fold(self.report))

    def _write_views(self) -> None:
        if self.folder and self.folder.earlier:
            self.report.changes = views.changes(self.folder.earlier, self.report)
        self._surviving(lambda folder: folders.write_views(folder.path, self.report))

    def _keep_fresh(self, write: Callable[[], None]) -> None:
        written, pause = 0, 0.5
        while not self._closed.wait(pause):
            with self.lock:
                if written != self.report.entries and not self._closed.is_set():
                    written, started = self.report.entries, time.thread_time()
                    write()
                    pause = max(0.5, _LEISURE * (time.thread_time() - started))

    def expect(self, tests: Iterable[str], reason: str) -> None:
        """Until they have a result, these are listed as not run."""
        with self.lock:
            self.report.not_run |= dict.fromkeys(tests, reason)
            self._fold()

    def add(self, entry: Entry) -> None:
        with self.lock:
            if self._closed.is_set():
                return
            number = self.report.entries
            self.report.add(entry)
            self._surviving(lambda folder: folder.append(entry, number))
            if "case" in entry.get("find", {}):
                with suppress(OSError):
                    find = self.report.finds[entry["find"]["bug"]]
                    folders.save_finds(self._cases, [find])
                    self.saved[find.bug] = self._cases / find.file
            if "find" in entry:
                self._write_views()

    def close(self, state: str) -> None:
        with self.lock:
            if self._closed.is_set():
                return
            self._closed.set()
            self.run.state = self.failure or state
            self.run.seconds = time.monotonic() - self.started
            if self.folder:
                self.folder.release_reserve()
                self._write_views()
                self._fold()
                self.folder.close()
