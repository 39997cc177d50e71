"""Keeping the report of a running suite, in memory and in its folder. Any thread may call."""

import os
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path

import pytest

from fpcheck.campaign.reports import folders, machines, options
from fpcheck.campaign.reports.changes import changes
from fpcheck.campaign.reports.collected import Collected
from fpcheck.campaign.reports.records import (
    FINISHED,
    INTERRUPTED,
    Begun,
    Failure,
    Line,
    Pending,
    Report,
    Run,
)
from fpcheck.campaign.reports.task_results import TaskResult
from fpcheck.harness.exit_status import ExitStatus, status_of
from fpcheck.harness.sessions import cases_folder, run_seed
from fpcheck.support import interrupts
from fpcheck.support.texts import encodable

_LEISURE = 100  # a file is rewritten after this many times as long as writing it took
_SHORTEST_PAUSE = 0.5  # seconds

_Write = Callable[[folders.Folder], object]


def _new_run(config: pytest.Config, folder: folders.Folder | None) -> Run:
    return Run(
        seed=run_seed(config),
        started=datetime.now(UTC).strftime("%Y-%m-%d %H:%M:%S UTC"),
        shard=list(config.getoption("fpcheck_shard") or (1, 1)),
        options=encodable(options.deciding_options(config)),
        code=machines.code_digest(),
        machines=[machines.machine()],
        hours=config.getoption("fpcheck_hours"),
        notes=encodable(folder.notes) if folder else [],
        selection=encodable(options.selection(config)),
    )


def _supersedes(result: TaskResult, held: TaskResult) -> bool:
    """Whether it tells of the held failure, and not of a crash while that was being shrunk."""
    return result.failure is not None and (result.has_case or not held.has_case)


class Recorder:
    """`write_error` says what could not be written, once even the folder's reserve has not helped.

    A failure that a test is still shrinking is *held*: it is in every file, as if the test had
    ended, until the test's result takes its place.
    """

    def __init__(self, config: pytest.Config, path: Path | None, started: float) -> None:
        self.lock, self.started = threading.RLock(), started
        self.folder = None if path is None else folders.Folder(path)
        self.run = _new_run(config, self.folder)
        self.report = Report(runs=[self.run])
        self.write_error: str | None = None
        self.saved: dict[str, Path] = {}  # the file of each bug
        self.has_unsaved_case = False
        self._cases_folder = cases_folder(config)
        self._held: dict[tuple[str, int], TaskResult] = {}  # by test and seed
        self._held_files: set[Path] = set()
        self._revision = 0  # of the report, which tells when a file is out of date
        self._closed = threading.Event()
        if self.folder:
            for write in (self._write_snapshot, self._write_views):
                write()
            for write in (self._write_snapshot, self._write_views):
                threading.Thread(target=self._keep_fresh, args=[write], daemon=True).start()

    def meet(self, collected: Collected) -> None:
        """Learn of a process that runs tests."""
        with self._undisturbed():
            if collected.machine not in self.run.machines:
                self.run.machines.append(collected.machine)
            if collected.code != self.run.code:
                self.note("A worker ran other source of fpcheck than the controller has.")
            self.report.left_out |= collected.left_out

    def carry_over(self, lines: Iterable[Line]) -> None:
        with self._undisturbed():
            for line in lines:
                self.report.take(line)
                earlier = self.folder.earlier if self.folder else None
                if earlier and line.statement in earlier.claims:
                    self.report.claims[line.statement] = earlier.claims[line.statement]

    def expect(self, tests: Iterable[str]) -> None:
        """Until they have a result, these are listed as not run."""
        with self._undisturbed():
            self.report.not_run |= dict.fromkeys(tests, Pending.RUN_ENDED)
            self._revision += 1
            self._write_snapshot()

    def keep_piece(self, test: str, seed: int, name: str, count: int) -> None:
        """It reaches the folder with the next snapshot."""
        with self._undisturbed():
            before = self.report.begun.get(test, Begun(seed, pieces={}))
            self.report.begun[test] = Begun(seed, pieces=before.pieces | {name: count})
            self._revision += 1

    def note(self, note: str) -> None:
        if encodable(note) not in self.run.notes:
            self.run.notes.append(encodable(note))

    def note_other_failure(self, node_id: str) -> None:
        """For a test that takes no part in the report, or a file that cannot be collected."""
        with self._undisturbed():
            if encodable(node_id) not in self.run.other_failures:
                self.run.other_failures.append(encodable(node_id))
                self._revision += 1

    def note_memory(self, mebibytes: float) -> None:
        """Keep the largest figure of each minute."""
        minute, memory = (time.monotonic() - self.started) // 60 + 1, self.run.memory
        if not memory or memory[-1][0] != minute:
            memory.append([minute, 0])
        memory[-1][1] = max(memory[-1][1], round(mebibytes))

    def add(self, result: TaskResult) -> None:
        with self._undisturbed():
            if self._closed.is_set():
                return
            held = self._held.pop((result.test, result.seed), None)
            if held and not _supersedes(result, held):
                self._take(held, was_held=True)
            self._take(result, was_held=held is not None)

    def hold(self, result: TaskResult) -> None:
        """Put on record a failure whose test has not ended."""
        with self._undisturbed():
            if self._closed.is_set():
                return
            self._held[result.test, result.seed] = result
            if result.failure and result.has_case:
                self._save_held_case(self._with_held().finds[result.failure.bug])
            self._drop_superseded_files()
            self._write_snapshot()
            self._write_views()

    def settle(self, test: str, seed: int) -> bool:
        """The test will hand in nothing more, so any failure held for it stands. Was there one?"""
        with self._undisturbed():
            held = self._held.get((test, seed))
            if held:
                self.add(held)
            return held is not None

    def settle_all(self) -> None:
        with self._undisturbed():
            for test, seed in list(self._held):
                self.settle(test, seed)

    def close(self, state: str) -> None:
        with self._undisturbed():
            if self._closed.is_set():
                return
            self.settle_all()
            self._closed.set()
            self.run.state = self.write_error or state
            self.run.seconds = time.monotonic() - self.started
            if self.folder:
                self.folder.release_reserve()
                error_before = self.write_error
                self._write_views()
                self._write_snapshot()
                if self.write_error != error_before:  # the views that were written do not say so
                    self._write_views()
                self.folder.close()

    @property
    def status(self) -> ExitStatus:
        """The run's exit status. Unlike the report's, it does not wait for other shards."""
        if self.write_error or self.has_unsaved_case:  # whatever was found is not safely on record
            return status_of(is_complete=False)
        is_complete = self.run.state == FINISHED and bool(self.report.lines)
        return status_of(has_finding=self.report.has_failure, is_complete=is_complete)

    def heeding_signals(self) -> AbstractContextManager[None]:
        """Ctrl-C and SIGTERM end the block. The report is completed even if the block is stuck."""

        def give_up() -> None:
            self.close(INTERRUPTED)
            os._exit(pytest.ExitCode.INTERRUPTED)

        return interrupts.heeded(sigterm=True, give_up=give_up)

    @contextmanager
    def _undisturbed(self) -> Iterator[None]:
        with interrupts.deferred(), self.lock:
            yield

    def _take(self, result: TaskResult, *, was_held: bool) -> None:
        number = self.report.entries
        self.report.add_result(result)
        self._revision += 1
        if result.disk_failure:
            self._stop_for(result.disk_failure)
        if was_held:  # the snapshot has the held failure, which the journal could not take back
            self._write_snapshot()
        else:
            self._write(lambda folder: folder.append(result, number), retry=self._fold_journal)
        if result.failure:
            if result.has_case:
                self._save_case(self.report.finds[result.failure.bug])
            self._drop_superseded_files()
            self._write_views()

    def _with_held(self) -> Report:
        if not self._held:
            return self.report
        report = self.report.copy()
        for result in self._held.values():
            report.add_result(result)
        report.entries = self.report.entries  # which counts the journal's lines
        return report

    # The report's files.

    def _stop_for(self, write_error: str) -> None:
        if self.write_error is None:
            self.write_error = self.run.state = encodable(write_error)
            if self.folder:
                self.folder.leave_last_words(self.run.state)

    def _write(self, write: _Write, retry: _Write | None = None) -> None:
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
                self._stop_for(f"{place} cannot be written: {error.strerror}")
            else:
                self.note(f"Writing the report failed ({first.strerror}), so its reserve was used.")

    def _fold_journal(self, folder: folders.Folder) -> None:
        folder.fold(self._with_held())

    def _write_snapshot(self) -> None:
        self.run.seconds = time.monotonic() - self.started
        self._write(self._fold_journal)

    def _write_views(self) -> None:
        if self.folder and self.folder.earlier:
            self.report.changes = changes(self.folder.earlier, self._with_held())
        self._write(lambda folder: folders.write_views(folder.path, self._with_held()))

    def _keep_fresh(self, write: Callable[[], None]) -> None:
        written, pause = 0, _SHORTEST_PAUSE
        while not self._closed.wait(pause):
            with self.lock:
                if written != self._revision and not self._closed.is_set():
                    written, started = self._revision, time.thread_time()
                    write()
                    pause = max(_SHORTEST_PAUSE, _LEISURE * (time.thread_time() - started))

    # The files of failing cases.

    def _save_case(self, failure: Failure) -> None:
        folder = self._cases_folder
        try:
            folders.save_cases(folder, [failure])
        except OSError as error:
            self.has_unsaved_case = True
            self.note(f"A failing case could not be saved in {folder}: {error.strerror}.")
        else:
            self.saved[failure.bug] = folder / failure.file

    def _save_held_case(self, failure: Failure) -> None:
        """Only files that were not there before are ours to remove again."""
        paths = [self._cases_folder / failure.file]
        if self.folder:
            paths.append(self.folder.path / folders.CASES / failure.file)
        self._held_files.update(path for path in paths if not os.path.exists(path))
        self._save_case(failure)

    def _drop_superseded_files(self) -> None:
        """The file of a held failure goes once a smaller case of its bug is saved."""
        if self.has_unsaved_case or not self._held_files:
            return
        in_use = {failure.file for failure in self._with_held().finds.values()}
        superseded = {path for path in self._held_files if path.name not in in_use}
        self._held_files -= superseded
        self.saved = {bug: path for bug, path in self.saved.items() if path not in superseded}
        for path in superseded:
            with suppress(OSError):
                path.unlink()
