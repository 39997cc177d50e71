"""A report: every test's results summed over its rounds, the failures, and the runs behind them.

The names of these records' fields are the keys of report.json. There a failure is a `find`, and a
group of statements is a `chapter`.
"""

import hashlib
import json
import re
import shlex
from collections import Counter
from dataclasses import asdict, dataclass, field, replace
from enum import StrEnum
from typing import Annotated, Any

from msgspec import Meta

from fpcheck.campaign.reports.task_results import FileName, TaskFailure, TaskResult
from fpcheck.harness.documents import ENDED_FIRST, VERSION, validated
from fpcheck.harness.exit_status import status_of
from fpcheck.harness.results import Amount, Count, Result
from fpcheck.harness.sessions import MAX_SHARDS
from fpcheck.reference.errors import BadInput

# The states of a run that the code tells apart. Any other state says why the run ended early.
RUNNING, FINISHED, INTERRUPTED = "killed, or still running", "finished", "interrupted"

_MOST_PRINTED = 4000  # characters of a case
_MOST_OTHERS = 16
_MOST_COUNTED = 2**256

Pair = Meta(min_length=2, max_length=2)


class Pending(StrEnum):
    """Why a test that could run has no result. Any other reason is that of a skip."""

    RUN_ENDED = ENDED_FIRST
    NO_TIME = "no time left"
    STILL_RUNNING = "still running when the night ended"  # it may have results of earlier rounds


@dataclass(frozen=True)
class Line(Result):
    """One statement of one test. `seed` is the last round's; `carried` is from an earlier run."""

    test: str = ""
    chapter: str = ""
    rounds: Count = 1
    seed: int = 0
    cross_check: bool = False
    carried: bool = False

    def __post_init__(self) -> None:
        if self.passed and self.verdict == "unknown":
            raise ValueError("an unknown verdict cannot have passed")
        if max(self.cases, self.inputs or 0) > _MOST_COUNTED:
            raise ValueError("a count is out of range")

    @property
    def test_name(self) -> str:
        """A result from a file of bare results has no test of its own."""
        return self.test or f"{self.statement}[{self.format}]"

    def plus(self, later: "Line") -> "Line":
        """A failure stays one."""
        return replace(
            later if self.passed else self,
            cases=self.cases + later.cases,
            seconds=self.seconds + later.seconds,
            inputs=(self.inputs or 0) + (later.inputs or 0) or None,
            rounds=self.rounds + later.rounds,
        )


@dataclass
class Failure:
    """One bug, the first failure of it, and every test that met it. `case` is `file`'s content."""

    bug: str
    statement: str
    message: str
    text: str
    tests: Annotated[list[str], Meta(min_length=1)]
    seed: int
    file: FileName
    case: dict[str, Any]
    reproducer: str

    def __post_init__(self) -> None:
        validated(self.case.get("others", []), list[dict[str, Any]], "the other cases")
        json.dumps(self.case, allow_nan=False)

    def keep_case_of(self, other: "Failure") -> None:
        """It may be another bug that looks alike, and will show once this one is mended."""
        if self.file == other.file or "claim" not in self.case or "claim" not in other.case:
            return
        kept = self.case.get("others", [])
        case = {key: value for key, value in other.case.items() if key != "others"}
        if len(kept) < _MOST_OTHERS and len(str(case)) <= _MOST_PRINTED and case not in kept:
            self.case = self.case | {"others": [*kept, case]}


@dataclass
class Run:
    """One pytest process and its workers.

    `memory` is (minute, MiB of the largest worker). `selection` is pytest's own choice of tests.
    `other_failures` names the tests that failed in this run and take no part in the report.
    """

    seed: int
    started: str
    shard: Annotated[list[int], Pair]
    options: list[str]
    code: str  # a digest of fpcheck's source
    machines: list[dict[str, str]]
    hours: Amount | None = None
    state: str = RUNNING
    seconds: Amount = 0.0
    workers: Annotated[int, Meta(ge=0, le=2**32)] = 1
    busy_seconds: Amount = 0.0
    memory: list[Annotated[list[Amount], Pair]] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    selection: str = ""
    other_failures: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        index, count = self.shard
        if not 1 <= index <= count <= MAX_SHARDS:
            raise ValueError(f"there is no shard {index}/{count}")

    def as_json(self) -> dict[str, Any]:
        stored = asdict(self)
        for optional in ("selection", "other_failures"):
            if not stored[optional]:
                del stored[optional]
        return stored

    @property
    def engine(self) -> str | None:
        for option in self.options:
            flag, _, value = option.partition("=")
            if flag == "--fpcheck-engine":
                return value
        return None

    @property
    def worker_use(self) -> float:
        return self.busy_seconds / max(self.workers * self.seconds, 1e-9)


@dataclass(frozen=True)
class Begun:
    """A long check that has not ended: its seed, and the count of each piece that has passed."""

    seed: int
    pieces: dict[str, Count]


@dataclass
class _TestAndReason:
    test: str
    reason: str


@dataclass
class _Stored:
    """The schema of report.json, and of any file of results."""

    results: list[Line]
    runs: list[Run] = field(default_factory=list)
    finds: list[Failure] = field(default_factory=list)
    not_run: list[_TestAndReason] = field(default_factory=list)
    reached: dict[str, Count] = field(default_factory=dict)
    changes: list[str] | None = None
    entries: Count = 0
    claims: dict[str, str] = field(default_factory=dict)
    left_out: list[_TestAndReason] = field(default_factory=list)
    begun: dict[str, Begun] = field(default_factory=dict)


@dataclass
class Report:
    """`finds` holds the failures by bug, and `reached` counts cases by their rounding events.

    `not_run` and `left_out` give a reason for each test: the first for those that belong to the
    run, the second for collected tests that cannot take part. `claims` says what each statement
    claims. `entries` counts the task results that were added. `begun` is by test.
    """

    runs: list[Run] = field(default_factory=list)
    lines: dict[tuple[str, ...], Line] = field(default_factory=dict)
    finds: dict[str, Failure] = field(default_factory=dict)
    not_run: dict[str, str] = field(default_factory=dict)
    reached: Counter[str] = field(default_factory=Counter)
    changes: list[str] | None = None  # since an earlier report, if there is one
    entries: int = 0
    claims: dict[str, str] = field(default_factory=dict)
    left_out: dict[str, str] = field(default_factory=dict)
    begun: dict[str, Begun] = field(default_factory=dict)

    @property
    def results(self) -> list[Line]:
        return list(self.lines.values())

    @property
    def missing_shards(self) -> list[str]:
        present = {tuple(run.shard) for run in self.runs}
        return [
            f"{index}/{count}"
            for count in sorted({count for _, count in present})
            for index in range(1, count + 1)
            if (index, count) not in present
        ]

    @property
    def is_whole(self) -> bool:
        return all(run.state == FINISHED for run in self.runs) and not self.missing_shards

    @property
    def has_failure(self) -> bool:
        """In a report, an `unknown` verdict is a failure too: one without a case."""
        return bool(self.finds) or not all(line.passed for line in self.results)

    @property
    def other_failures(self) -> list[str]:
        return sorted({test for run in self.runs for test in run.other_failures})

    @property
    def status(self) -> int:
        """1 for any failure, and 3 if a shard is missing, a run is unfinished or nothing ran."""
        has_cases = any(line.cases for line in self.results)
        has_finding = self.has_failure or bool(self.other_failures)
        return int(status_of(has_finding=has_finding, is_complete=self.is_whole and has_cases))

    def copy(self) -> "Report":
        """One that takes results of its own. The runs are shared."""
        failures = {
            bug: replace(failure, tests=[*failure.tests]) for bug, failure in self.finds.items()
        }
        return replace(
            self,
            lines=self.lines.copy(),
            finds=failures,
            not_run=self.not_run.copy(),
            reached=self.reached.copy(),
            claims=self.claims.copy(),
            begun=self.begun.copy(),
        )

    def take(self, line: Line) -> None:
        """Add a line, to the one of its test and statement if there is one."""
        key = line.test, line.statement, line.format, line.activation or ""
        self.lines[key] = self.lines[key].plus(line) if key in self.lines else line

    def note(self, find: Failure) -> None:
        """Add a failure, to the first one of its bug if there is one."""
        first = self.finds.setdefault(find.bug, find)
        first.tests += [test for test in find.tests if test not in first.tests]
        first.keep_case_of(find)

    def add(self, entry: dict[str, Any]) -> None:
        """Add a line of the journal: all of it, or else nothing and `BadInput`."""
        result = validated(entry, TaskResult, "not a whole task result")
        try:
            self.add_result(result)
        except ValueError as error:
            raise BadInput(f"not a whole task result: {error}") from None

    def add_result(self, result: TaskResult) -> None:
        lines = _lines_of(result)
        failure = None
        if result.failure:
            run = self.runs[0]
            if result.test in self.begun:  # it may have the seed of an earlier night
                run = replace(run, seed=result.seed)
            failure = _failure_of(result, result.failure, run)
        self.entries += 1
        self.begun.pop(result.test, None)
        self.not_run.pop(result.test, None)
        if result.not_run is not None:
            self.not_run[result.test] = result.not_run
        for line in lines:
            self.take(line)
        self.reached.update(result.reached)
        self.add_claims(result.claims)
        if failure:
            self.note(failure)

    def add_claims(self, claims: dict[str, str]) -> None:
        """The first line of each statement stays, unless it is empty."""
        for statement, claim in claims.items():
            self.claims[statement] = self.claims.get(statement) or claim

    def as_json(self) -> dict[str, Any]:
        stored: dict[str, Any] = {
            "version": VERSION,
            "results": [line.as_json() for line in self.results],
            "finds": [vars(failure) for failure in self.finds.values()],
            "not_run": _listed(self.not_run),
            "reached": dict(self.reached),
            "missing_shards": self.missing_shards,
            "changes": self.changes,
            "runs": [run.as_json() for run in self.runs],
            "entries": self.entries,
        }
        if self.claims:
            stored["claims"] = self.claims
        if self.left_out:
            stored["left_out"] = _listed(self.left_out)
        if self.begun:
            stored["begun"] = {test: vars(begun) for test, begun in self.begun.items()}
        return stored

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> "Report":
        checked = validated(stored, _Stored, "not a whole report")
        pending = {str(reason): reason for reason in Pending}
        report = cls(
            runs=checked.runs,
            not_run={row.test: pending.get(row.reason, row.reason) for row in checked.not_run},
            reached=Counter(checked.reached),
            changes=checked.changes,
            entries=checked.entries,
            claims=checked.claims,
            left_out={row.test: row.reason for row in checked.left_out},
            begun=checked.begun,
        )
        for line in checked.results:
            report.take(line)
        for failure in checked.finds:
            report.note(failure)
        return report


def _listed(reasons: dict[str, str]) -> list[dict[str, str]]:
    return [{"test": test, "reason": str(reason)} for test, reason in reasons.items()]


def _lines_of(task: TaskResult) -> list[Line]:
    return [
        Line(
            **vars(result),
            test=task.test,
            chapter=task.group,
            seed=task.seed,
            cross_check=task.cross_check,
        )
        for result in task.results
    ]


def _repeat_command(task: TaskResult, failure: TaskFailure, run: Run) -> str:
    """The pytest command that meets a failure again: by its saved case, or else by its seed."""
    options = [*run.options, f"--fpcheck-seed={run.seed}"]
    is_later_round = run.hours and task.seed != run.seed
    if is_later_round and (task.node_id or not failure.file):  # only a night draws as that did
        options += [f"--fpcheck-hours={run.hours}", "--fpcheck-report=fpcheck-repeat"]
    if task.node_id:
        return shlex.join(["pytest", task.node_id, *options])
    if failure.file:
        keyword = failure.file.removesuffix(".json")
    else:
        keyword = re.sub(r"[^\w\[\].+-].*", "", task.test)  # as much of the name as -k can parse
    return shlex.join(["pytest", "--pyargs", "fpcheck.props", *options, "-k", keyword])


def _failure_of(task: TaskResult, failure: TaskFailure, run: Run) -> Failure:
    """A failure with no case gets a file that names its test and seed."""
    if task.first_failed is None:
        raise ValueError("a failure has no failed result")
    statement = task.first_failed.statement
    digest = hashlib.sha256(failure.bug.encode()).hexdigest()[:12]
    no_case = {"version": VERSION, "statement": statement, "test": task.test, "seed": task.seed}
    has_short_program = 0 < len(failure.reproducer) <= _MOST_PRINTED
    return Failure(
        bug=failure.bug,
        statement=statement,
        message=failure.message,
        text=failure.text,
        tests=[task.test],
        seed=task.seed,
        file=failure.file or f"mishap-{digest}.json",
        case=failure.case or no_case,
        reproducer=failure.reproducer if has_short_program else _repeat_command(task, failure, run),
    )
