"""`fpcheck baseline`: a file of an engine's results, and exactly what has changed since.

The file holds the trials too, so it means the same to every later release.
"""

import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

import msgspec

from fpcheck.conformance import large
from fpcheck.conformance.baselines import corpus, tiled
from fpcheck.conformance.baselines.comparison import ALLOWANCES, Comparison, Declarations
from fpcheck.conformance.baselines.differences import Difference
from fpcheck.conformance.coverage import FORWARD_ONLY, Coverage
from fpcheck.conformance.engine_under_test import DEFAULT_SECONDS, Engine
from fpcheck.conformance.scope import EngineScope
from fpcheck.harness.documents import VERSION, read_document, validated, write_document
from fpcheck.reference import Arithmetic, BadInput, Format, get_format
from fpcheck.reference.accumulation.declaration import read_declaration
from fpcheck.reference.files import require_writable
from fpcheck.support.progress import progress_bar
from fpcheck.targets.names import AnyPath

_TIME_TO_COMPARE = 4  # as a multiple of the time that recording had
_LOG = logging.getLogger("fpcheck")

Tell = Callable[[str], object]


class _Baseline(msgspec.Struct):
    trials: list[Any] = []
    large: list[tiled.Recording] = []
    declaration: dict[str, dict[str, Any]] = {}


def record_baseline(
    engine: Any,
    file: AnyPath,
    *,
    formats: Sequence[str | Format] = (),
    seconds: float = DEFAULT_SECONDS,
    tell: Tell | None = None,
) -> int:
    """Write the engine's results, by default in each of its formats. Returns the count of trials.

    `tell` is given lines on the shapes covered. Without it, what was not run is logged.
    """
    require_writable(Path(file))
    small, recordings, coverages = [], [], []
    with Engine(engine, seconds) as under_test:
        scope = EngineScope(under_test.facts, formats)
        activations = {fmt: scope.default_activations(fmt) for fmt in scope.formats}
        trials = [
            trial for fmt in scope.formats for trial in corpus.select_trials(activations[fmt])
        ]
        budget = large.SECONDS_OF_A_RUN / len(scope.formats)
        with progress_bar("recording", len(trials) + len(scope.formats)) as advance:
            for trial in trials:
                small.append(corpus.record(under_test, trial))
                advance(1)
            for fmt in scope.formats:
                recording, coverage = tiled.record(under_test, activations[fmt][0], budget)
                recordings.append(recording)
                coverages.append((fmt, coverage))
                advance(1)
    content = {"version": VERSION, "engine": under_test.name, "trials": small, "large": recordings}
    if _has_declaration(under_test):
        content["declaration"] = {
            fmt.name: scope.arithmetic(fmt).as_dict() for fmt in scope.formats
        }
    write_document(Path(file), content)
    _report_coverage(coverages, tell)
    if "backward" not in under_test.directions:
        (tell or _LOG.warning)(f"Recorded: the {FORWARD_ONLY}.")
    return len(small) + sum(len(coverage.ran) for _, coverage in coverages)


def compare_baseline(
    engine: Any,
    file: AnyPath,
    *,
    seconds: float = DEFAULT_SECONDS,
    tell: Tell | None = None,
    allow: str | None = None,
) -> list[Difference]:
    """Run the trials of a recorded file again. Any bit counts, the sign of zero included.

    With `allow="no-worse"`, a change that keeps the declaration and loses no accuracy is not
    returned. `tell` is given lines on the shapes covered and on the errors. Without it, what was
    not run is logged.
    """
    return run_comparison(engine, file, seconds=seconds, tell=tell, allow=allow).refused()


def run_comparison(
    engine: Any, file: AnyPath, *, seconds: float, tell: Tell | None, allow: str | None
) -> Comparison:
    if allow is not None and allow not in ALLOWANCES:
        raise BadInput(f"cannot allow {allow!r:.40}: use {', '.join(ALLOWANCES)}")
    baseline = validated(read_document(Path(file)), _Baseline, f"{file}: is damaged")
    if not baseline.trials:
        raise BadInput(f"{file}: has no trials, as `baseline --record` writes them")
    coverages = []
    steps = len(baseline.trials) + len(baseline.large)
    with Engine(engine, seconds) as under_test, progress_bar("comparing", steps) as advance:
        comparison = Comparison(
            _declarations_to_keep(under_test, baseline, file) if allow else None
        )
        for number, stored in enumerate(baseline.trials, start=1):
            with _naming_damage(file, f"trial {number}"):
                for outcome in corpus.run_again(under_test, stored):
                    comparison.add(outcome)
            advance(1)
        for number, recording in enumerate(baseline.large, start=1):
            budget = _TIME_TO_COMPARE * large.SECONDS_OF_A_RUN / len(baseline.large)
            with _naming_damage(file, f"set {number} of large trials"):
                coverages.append(tiled.run_again(under_test, recording, budget, comparison.add))
            advance(1)
    _report_coverage(coverages, tell)
    if not any("backward" in stored for stored in baseline.trials):
        (tell or _LOG.warning)("Compared: the forward pass only, as the baseline holds no other.")
    if tell and not baseline.large:
        tell("This baseline holds no large product. Record it again to add them.")
    if tell:
        for line in comparison.summary():
            tell(line)
    return comparison


def _has_declaration(engine: Engine) -> bool:
    return engine.facts["arithmetic"] is not None or bool(engine.facts.get("is_function"))


def _declarations_to_keep(engine: Engine, baseline: _Baseline, file: AnyPath) -> Declarations:
    """The recorded one, so that loosening it excuses nothing, and the engine's present one."""
    recorded = {}
    with _naming_damage(file, "the declaration"):
        for name, declared in baseline.declaration.items():
            recorded[get_format(name)] = read_declaration(declared, get_format(name))

    scope = EngineScope(engine.facts) if _has_declaration(engine) else None

    def in_format(fmt: Format) -> dict[str, Arithmetic]:
        declarations = {}
        if fmt in recorded:
            declarations["the recorded declaration"] = recorded[fmt]
        if scope is not None:
            present = scope.arithmetic(fmt)
            if present.as_dict() not in [earlier.as_dict() for earlier in declarations.values()]:
                declarations["the engine's declaration"] = present
        return declarations

    return cache(in_format)


@contextmanager
def _naming_damage(file: AnyPath, part: str) -> Iterator[None]:
    try:
        yield
    except BadInput as error:
        raise BadInput(f"{file}: {part} is damaged ({error})") from None


def _report_coverage(coverages: Sequence[tuple[Format, Coverage]], tell: Tell | None) -> None:
    for fmt, coverage in coverages:
        if tell:
            for line in coverage.lines():
                tell(f"{fmt}: {line}")
        elif coverage.not_run:
            _LOG.warning("%s: not run: %s", fmt, coverage.not_run)
