"""Keeping the report of a running suite, in memory and in its folder. Any thread may call."""

import os
import shlex
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path

import pytest

from fpcheck.campaign.reports import folders, machines, views
from fpcheck.campaign.reports.records import FINISHED, Find, Report, Run
from fpcheck.campaign.reports.task_results import UNWRITTEN, Entry
from fpcheck.harness.sessions import cases_folder, run_seed
from fpcheck.support import interrupts
from fpcheck.support.texts import encodable

_LEISURE = 100  # a file is rewritten after this many times as long as writing it took


def _options(config: pytest.Config) -> list[str]:
    """Those that decide what a test does."""
    found = []
    for name in ("format", "activation", "engine", "arithmetic", "effort"):
        value = config.getoption(f"fpcheck_{name}")
        values = value if isinstance(value, list) else [] if value in (None, 1) else [value]
        found += [f"--fpcheck-{name}={it}" for it in values]
    return found


def _selection(config: pytest.Config) -> str:
    """pytest's own options that leave tests out."""
    words = [it for it in config.args if "test_" in it.rpartition("/")[2] or "::" in it]
    for flag, value in (("-k", config.option.keyword), ("-m", config.option.markexpr)):
        if value:
            words += [flag, value]
    words += [f"--deselect={it}" for it in config.option.deselect or []]
    return shlex.join(words)


class Recorder:
    """`failure` says what could not be written, once even the folder's reserve has not helped.

    A failure that a test is still shrinking is *held*: it is in every file, as if the test had
    ended, until the test's entry takes its place.
    """

    def __init__(self, config: pytest.Config, path: Path | None, started: float) -> None:
        self.lock, self.started, self._cases = threading.RLock(), started, cases_folder(config)
        self.folder = None if path is None else folders.Folder(path)
        self.run = Run(
            seed=run_seed(config),
            started=datetime.now(UTC).strftime("%Y-%m-%d %H:%M:%S UTC"),
            shard=list(config.getoption("fpcheck_shard") or (1, 1)),
            options=encodable(_options(config)),
            code=machines.code_digest(),
            machines=[machines.machine()] if path else [],
            hours=config.getoption("fpcheck_hours"),
            notes=encodable(self.folder.notes) if self.folder else [],
            selection=encodable(_selection(config)),
        )
        self.report, self._closed = Report([self.run]), threading.Event()
        self.failure: str | None = None
        self.saved: dict[str, Path] = {}  # by bug
        self.has_unsaved_case = False
        self._held: dict[tuple[str, int], Entry] = {}  # by test and seed
        self._held_files: set[Path] = set()
        self._changes = 0
        if self.folder:
            self._fold()
            self._write_views()
            for write in (self._fold, self._write_views):
                threading.Thread(target=self._keep_fresh, args=[write], daemon=True).start()

    @contextmanager
    def _undisturbed(self) -> Iterator[None]:
        with interrupts.deferred(), self.lock:
            yield

    def _with_held(self) -> Report:
        if not self._held:
            return self.report
        report = self.report.copy()
        for entry in self._held.values():
            report.add(entry)
        report.entries = self.report.entries  # which counts the journal's lines
        return report

    def _note(self, note: str) -> None:
        if encodable(note) not in self.run.notes:
            self.run.notes.append(encodable(note))

    def _fail(self, cause: str) -> None:
        self.failure = self.run.state = self.failure or encodable(cause)

    def _surviving(
        self,
        write: Callable[[folders.Folder], object],
        retry: Callable[[folders.Folder], object] | None = None,
    ) -> None:
        """If `write` fails, free the reserve and try it again, or else `retry`."""
        if self.folder is None:
            return
        try:
            write(self.folder)
        except OSError as first:
            self.folder.release_reserve()
            try:
                (retry or write)(self.folder)
            except OSError as error:
                place = error.filename or self.folder.path
                self._fail(f"{place} cannot be written: {error.strerror}")
            else:
                self._note(
                    f"Writing the report failed ({first.strerror}), so its reserve was used."
                )

    def _fold_into(self, folder: folders.Folder) -> None:
        folder.fold(self._with_held())

    def _fold(self) -> None:
        self.run.seconds = time.monotonic() - self.started
        self._surviving(self._fold_into)

    def _write_views(self) -> None:
        if self.folder and self.folder.earlier:
            self.report.changes = views.changes(self.folder.earlier, self._with_held())
        self._surviving(lambda folder: folders.write_views(folder.path, self._with_held()))

    def _keep_fresh(self, write: Callable[[], None]) -> None:
        written, pause = 0, 0.5
        while not self._closed.wait(pause):
            with self.lock:
                if written != self._changes and not self._closed.is_set():
                    written, started = self._changes, time.thread_time()
                    write()
                    pause = max(0.5, _LEISURE * (time.thread_time() - started))

    def _save_case(self, find: Find) -> None:
        try:
            folders.save_finds(self._cases, [find])
        except OSError as error:
            self.has_unsaved_case = True
            self._note(f"A failing case could not be saved in {self._cases}: {error.strerror}.")
        else:
            self.saved[find.bug] = self._cases / find.file

    def _drop_superseded_files(self) -> None:
        """The file of a held failure goes once a smaller case of its bug is saved."""
        if self.has_unsaved_case or not self._held_files:
            return
        in_use = {find.file for find in self._with_held().finds.values()}
        for path in [it for it in self._held_files if it.name not in in_use]:
            self._held_files.remove(path)
            self.saved = {bug: file for bug, file in self.saved.items() if file != path}
            with suppress(OSError):
                path.unlink()

    def expect(self, tests: Iterable[str], reason: str) -> None:
        """Until they have a result, these are listed as not run."""
        with self._undisturbed():
            self.report.not_run |= dict.fromkeys(tests, reason)
            self._changes += 1
            self._fold()

    def hold(self, entry: Entry) -> None:
        """Put on record a failure whose test has not ended."""
        with self._undisturbed():
            if self._closed.is_set():
                return
            self._held[entry["test"], entry["seed"]] = entry = encodable(entry)
            if "case" in entry["find"]:
                find = self._with_held().finds[entry["find"]["bug"]]
                places = [self._cases, self.folder.path / "finds"] if self.folder else [self._cases]
                paths = (place / find.file for place in places)
                self._held_files.update(path for path in paths if not os.path.exists(path))
                self._save_case(find)
            self._drop_superseded_files()
            self._fold()
            self._write_views()

    def settle(self, test: str, seed: int) -> bool:
        """The test will hand in nothing more, so any failure held for it stands. Was there one?"""
        with self._undisturbed():
            entry = self._held.get((test, seed))
            if entry:
                self.add(entry)
            return entry is not None

    def settle_all(self) -> None:
        with self._undisturbed():
            for test, seed in list(self._held):
                self.settle(test, seed)

    def add(self, entry: Entry) -> None:
        with self._undisturbed():
            if self._closed.is_set():
                return
            entry = encodable(entry)
            held = self._held.pop((entry["test"], entry["seed"]), None)
            if held and not _supersedes(entry, held):
                self._take(held, was_held=True)
            self._take(entry, was_held=held is not None)

    def _take(self, entry: Entry, *, was_held: bool) -> None:
        number = self.report.entries
        self.report.add(entry)
        self._changes += 1
        if UNWRITTEN in entry:
            self._fail(entry[UNWRITTEN])
        if was_held:  # the snapshot has the held failure, which the journal could not take back
            self._fold()
        else:
            self._surviving(lambda folder: folder.append(entry, number), retry=self._fold_into)
        if "case" in entry.get("find", {}):
            self._save_case(self.report.finds[entry["find"]["bug"]])
        if "find" in entry:
            self._drop_superseded_files()
            self._write_views()

    def close(self, state: str) -> None:
        with self._undisturbed():
            if self._closed.is_set():
                return
            self.settle_all()
            self._closed.set()
            self.run.state = self.failure or state
            self.run.seconds = time.monotonic() - self.started
            if self.folder:
                self.folder.release_reserve()
                failure_before = self.failure
                self._write_views()
                self._fold()
                if self.failure != failure_before:  # the views that were written do not say so
                    self._write_views()
                self.folder.close()

    @property
    def status(self) -> int:
        """The run's exit status. Unlike the report's, it does not wait for other shards."""
        if self.failure or self.has_unsaved_case:
            return 3
        if self.report.status == 1:
            return 1
        return 0 if self.run.state == FINISHED and self.report.lines else 3


def _supersedes(entry: Entry, held: Entry) -> bool:
    """Whether it tells of the held failure, and not of a mishap while that was being shrunk."""
    find = entry.get("find")
    return find is not None and ("case" in find or "case" not in held["find"])
