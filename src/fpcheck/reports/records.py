"""A report: every test's results summed over its rounds, the finds, and the runs behind them."""

import hashlib
import re
import shlex
import types
import typing
from collections import Counter
from dataclasses import MISSING, dataclass, field, fields, replace
from typing import Any, TypeVar

from fpcheck.props.documents import VERSION
from fpcheck.props.results import Result
from fpcheck.reports.entries import Entry
from fpcheck.sessions import MAX_SHARDS

FINISHED = "finished"
_MOST_PRINTED = 4000  # characters of a case
_MOST_OTHERS = 16

Record = TypeVar("Record")


@dataclass(frozen=True)
class Line(Result):
    """One statement of one test. `seed` is the last round's; `carried` is from an earlier run."""

    test: str = ""
    chapter: str = ""
    rounds: int = 1
    seed: int = 0
    cross_check: bool = False
    carried: bool = False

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
    tests: list[str]
    seed: int
    file: str
    case: dict[str, Any]
    reproducer: str


@dataclass
class Run:
    """One pytest process and its workers. `memory` is (minute, MiB of the largest worker)."""

    seed: int
    started: str
    shard: list[int]
    options: list[str]
    code: str  # a digest of fpcheck's source
    machines: list[dict[str, Any]]
    hours: float | None = None
    state: str = "killed, or still running"
    seconds: float = 0.0
    workers: int = 1
    busy_seconds: float = 0.0
    memory: list[list[float]] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    @property
    def worker_use(self) -> float:
        return self.busy_seconds / max(self.workers * self.seconds, 1e-9)


def _fits(value: object, kind: Any) -> bool:
    origin, parts = typing.get_origin(kind), typing.get_args(kind)
    if origin in (types.UnionType, typing.Union):
        return any(_fits(value, it) for it in parts)
    if origin is typing.Literal:
        return value in parts
    if origin is list:
        return isinstance(value, list) and all(_fits(it, parts[0]) for it in value)
    if origin is dict:
        return isinstance(value, dict) and all(_fits(it, parts[1]) for it in value.values())
    return kind is Any or isinstance(value, (int, float) if kind is float else kind)


def _read(kind: type[Record], stored: dict[str, Any]) -> Record:
    """Keys that this release does not know are passed over."""
    declared: Any = kind
    for it in fields(declared):
        is_optional = (it.default, it.default_factory) != (MISSING, MISSING)
        if not (_fits(stored[it.name], it.type) if it.name in stored else is_optional):
            raise ValueError(f"a {kind.__name__.lower()} has no proper {it.name}")
    return kind(**{it.name: stored[it.name] for it in fields(declared) if it.name in stored})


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
    def status(self) -> int:
        """1 for a failure, and 3 if a shard is missing, a run is unfinished or nothing ran."""
        if not all(it.passed for it in self.results):
            return 1
        is_whole = all(it.state == FINISHED for it in self.runs) and not self.missing_shards
        return 0 if is_whole and self.lines else 3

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
        test, self.entries = entry["test"], self.entries + 1
        self.not_run.pop(test, None)
        if "not_run" in entry:
            self.not_run[test] = entry["not_run"]
        shared = {
            key: entry[key] for key in ("test", "chapter", "seed", "cross_check") if key in entry
        }
        for result in entry["results"]:
            self.take(_read(Line, result | shared))
        self.reached.update(entry.get("reached", {}))
        if "find" in entry:
            self.note(_find_of(entry, self.runs[0]))

    def as_json(self) -> dict[str, Any]:
        return {
            "version": VERSION,
            "results": [it.as_json() for it in self.results],
            "finds": [vars(it) for it in self.finds.values()],
            "not_run": [{"test": test, "reason": it} for test, it in self.not_run.items()],
            "reached": dict(self.reached),
            "missing_shards": self.missing_shards,
            "changes": self.changes,
            "runs": [vars(it) for it in self.runs],
            "entries": self.entries,
        }

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> "Report":
        """Raises what a malformed file provokes."""
        report = cls([_read(Run, it) for it in stored.get("runs", [])])
        for index, count in (it.shard for it in report.runs):
            if not 1 <= index <= count <= MAX_SHARDS:
                raise ValueError(f"there is no shard {index}/{count}")
        for result in stored["results"]:
            report.take(_read(Line, result))
        for find in stored.get("finds", []):
            report.note(_read(Find, find))
        report.not_run = {str(it["test"]): str(it["reason"]) for it in stored.get("not_run", [])}
        report.reached.update({key: int(it) for key, it in stored.get("reached", {}).items()})
        report.changes = stored.get("changes") and list(map(str, stored["changes"]))
        report.entries = int(stored.get("entries", 0))
        return report


def _find_of(entry: Entry, run: Run) -> Find:
    """A failure with no case gets a file that names its test and seed."""
    found, test, seed = entry["find"], entry["test"], entry["seed"]
    statement = next(it["statement"] for it in entry["results"] if not it["passed"])
    digest = hashlib.sha256(found["bug"].encode()).hexdigest()[:12]
    case = {"version": VERSION, "statement": statement, "test": test, "seed": seed}
    selector = re.sub(r"[^\w\[\].+-].*", "", test)
    options = [*run.options, f"--fpcheck-seed={run.seed}"]
    if "file" in found:
        selector = found["file"].removesuffix(".json")
    elif run.hours and seed != run.seed:  # only a night draws as a later round does
        options += [f"--fpcheck-hours={run.hours}", "--fpcheck-report=fpcheck-repeat"]
    command = ["pytest", "--pyargs", "fpcheck.props", *options, "-k", selector]
    program = found.get("reproducer", "")
    return Find(
        found["bug"],
        statement,
        found["message"],
        found["text"],
        [test],
        seed,
        found.get("file", f"mishap-{digest}.json"),
        found.get("case", case),
        program if 0 < len(program) <= _MOST_PRINTED else shlex.join(command),
    )
