"""A report: every test's results summed over its rounds, the finds, and the runs behind them."""

import hashlib
import json
import re
import shlex
from collections import Counter
from dataclasses import asdict, dataclass, field, replace
from typing import Annotated, Any

from msgspec import Meta

from fpcheck.campaign.reports.task_results import Entry
from fpcheck.harness.documents import VERSION, validated
from fpcheck.harness.results import Amount, Count, Result
from fpcheck.harness.sessions import MAX_SHARDS

FINISHED = "finished"
_MOST_PRINTED = 4000  # characters of a case
_MOST_OTHERS = 16
_MOST_COUNTED = 2**256

FileName = Annotated[str, Meta(pattern=r"^[^\x00]*\.json\Z")]
Pair = Meta(min_length=2, max_length=2)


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
class Find:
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


@dataclass
class Run:
    """One pytest process and its workers.

    `memory` is (minute, MiB of the largest worker). `selection` is pytest's own choice of tests.
    """

    seed: int
    started: str
    shard: Annotated[list[int], Pair]
    options: list[str]
    code: str  # a digest of fpcheck's source
    machines: list[dict[str, str]]
    hours: Amount | None = None
    state: str = "killed, or still running"
    seconds: Amount = 0.0
    workers: Annotated[int, Meta(ge=0, le=2**32)] = 1
    busy_seconds: Amount = 0.0
    memory: list[Annotated[list[Amount], Pair]] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    selection: str = ""

    def __post_init__(self) -> None:
        index, count = self.shard
        if not 1 <= index <= count <= MAX_SHARDS:
            raise ValueError(f"there is no shard {index}/{count}")

    def as_json(self) -> dict[str, Any]:
        return {key: value for key, value in asdict(self).items() if key != "selection" or value}

    @property
    def engine(self) -> str | None:
        named = (it.partition("=") for it in self.options)
        return next((value for option, _, value in named if option == "--fpcheck-engine"), None)

    @property
    def worker_use(self) -> float:
        return self.busy_seconds / max(self.workers * self.seconds, 1e-9)


@dataclass
class _NotRun:
    test: str
    reason: str


@dataclass
class _Stored:
    """The schema of report.json, and of any file of results."""

    results: list[Line]
    runs: list[Run] = field(default_factory=list)
    finds: list[Find] = field(default_factory=list)
    not_run: list[_NotRun] = field(default_factory=list)
    reached: dict[str, Count] = field(default_factory=dict)
    changes: list[str] | None = None
    entries: Count = 0


@dataclass
class _Found:
    """A find as a test hands it in."""

    bug: str
    message: str
    text: str
    file: FileName | None = None
    case: dict[str, Any] | None = None
    reproducer: str = ""


@dataclass
class _Entry:
    """The schema of an entry, and so of a line of the journal."""

    test: str
    seed: int
    results: list[Line]
    chapter: str = ""
    cross_check: bool = False
    not_run: str | None = None
    reached: dict[str, Count] = field(default_factory=dict)
    find: _Found | None = None

    def __post_init__(self) -> None:
        if self.find and all(it.passed for it in self.results):
            raise ValueError("a find has no failed result")


@dataclass
class Report:
    """`not_run` gives each test's reason, and `reached` counts cases by what was rare in them."""

    runs: list[Run] = field(default_factory=list)
    lines: dict[tuple[str, ...], Line] = field(default_factory=dict)
    finds: dict[str, Find] = field(default_factory=dict)
    not_run: dict[str, str] = field(default_factory=dict)
    reached: Counter[str] = field(default_factory=Counter)
    changes: list[str] | None = None  # since an earlier report, if there is one
    entries: int = 0

    @property
    def results(self) -> list[Line]:
        return list(self.lines.values())

    @property
    def missing_shards(self) -> list[str]:
        present = {tuple(it.shard) for it in self.runs}
        counts = sorted({count for _, count in present})
        return [f"{k}/{n}" for n in counts for k in range(1, n + 1) if (k, n) not in present]

    @property
    def is_whole(self) -> bool:
        return all(it.state == FINISHED for it in self.runs) and not self.missing_shards

    @property
    def status(self) -> int:
        """1 for a failure, and 3 if a shard is missing, a run is unfinished or nothing ran."""
        if self.finds or not all(it.passed for it in self.results):
            return 1
        return 0 if self.is_whole and any(it.cases for it in self.results) else 3

    def copy(self) -> "Report":
        """One that takes entries of its own. The runs are shared."""
        finds = {bug: replace(it, tests=[*it.tests]) for bug, it in self.finds.items()}
        return replace(
            self,
            lines=self.lines.copy(),
            finds=finds,
            not_run=self.not_run.copy(),
            reached=self.reached.copy(),
        )

    def take(self, line: Line) -> None:
        key = line.test, line.statement, line.format, line.activation or ""
        self.lines[key] = self.lines[key].plus(line) if key in self.lines else line

    def note(self, find: Find) -> None:
        known = self.finds.setdefault(find.bug, find)
        known.tests += [it for it in find.tests if it not in known.tests]
        if known.file != find.file and "claim" in known.case and "claim" in find.case:
            # It may be another bug that looks alike, and will show once the first is mended.
            others = known.case.get("others", [])
            case = {key: it for key, it in find.case.items() if key != "others"}
            if (
                len(others) < _MOST_OTHERS
                and len(str(case)) <= _MOST_PRINTED
                and case not in others
            ):
                known.case = known.case | {"others": [*others, case]}

    def add(self, entry: Entry) -> None:
        """All of it, or else nothing and `BadInput`."""
        checked = validated(entry, _Entry, "not a whole entry")
        find = checked.find and _find_of(checked, checked.find, self.runs[0])
        self.entries += 1
        self.not_run.pop(checked.test, None)
        if checked.not_run is not None:
            self.not_run[checked.test] = checked.not_run
        shared = {it: getattr(checked, it) for it in ("test", "chapter", "seed", "cross_check")}
        for line in checked.results:
            self.take(replace(line, **shared))
        self.reached.update(checked.reached)
        if find:
            self.note(find)

    def as_json(self) -> dict[str, Any]:
        return {
            "version": VERSION,
            "results": [it.as_json() for it in self.results],
            "finds": [vars(it) for it in self.finds.values()],
            "not_run": [{"test": test, "reason": it} for test, it in self.not_run.items()],
            "reached": dict(self.reached),
            "missing_shards": self.missing_shards,
            "changes": self.changes,
            "runs": [it.as_json() for it in self.runs],
            "entries": self.entries,
        }

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> "Report":
        checked = validated(stored, _Stored, "not a whole report")
        report = cls(
            runs=checked.runs,
            not_run={it.test: it.reason for it in checked.not_run},
            reached=Counter(checked.reached),
            changes=checked.changes,
            entries=checked.entries,
        )
        for line in checked.results:
            report.take(line)
        for find in checked.finds:
            report.note(find)
        return report


def _find_of(entry: _Entry, found: _Found, run: Run) -> Find:
    """A failure with no case gets a file that names its test and seed."""
    test, seed = entry.test, entry.seed
    statement = next(it.statement for it in entry.results if not it.passed)
    digest = hashlib.sha256(found.bug.encode()).hexdigest()[:12]
    selector = re.sub(r"[^\w\[\].+-].*", "", test)
    options = [*run.options, f"--fpcheck-seed={run.seed}"]
    if found.file:
        selector = found.file.removesuffix(".json")
    elif run.hours and seed != run.seed:  # only a night draws as a later round does
        options += [f"--fpcheck-hours={run.hours}", "--fpcheck-report=fpcheck-repeat"]
    command = ["pytest", "--pyargs", "fpcheck.props", *options, "-k", selector]
    program = found.reproducer
    return Find(
        bug=found.bug,
        statement=statement,
        message=found.message,
        text=found.text,
        tests=[test],
        seed=seed,
        file=found.file or f"mishap-{digest}.json",
        case=found.case or {"version": VERSION, "statement": statement, "test": test, "seed": seed},
        reproducer=program if 0 < len(program) <= _MOST_PRINTED else shlex.join(command),
    )
