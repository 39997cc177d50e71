"""`fpcheck baseline`: a file of an engine's results, and exactly what has changed since.

The file holds the trials too, so it means the same to every later release.
"""

import logging
from collections.abc import Callable, Iterator, Mapping, Sequence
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
    device: str | None = None,
) -> int:
    """Write the engine's results, by default in each of its formats. Returns the count of trials.

    `tell` is given lines on the shapes covered. Without it, what was not run is logged.
    """
    require_writable(Path(file))
    small, recordings, coverages = [], [], []
    with Engine(engine, seconds, device=device, formats=formats) as under_test:
        scope = EngineScope(under_test.facts, formats)
        declared = {fmt: scope.arithmetic(fmt) for fmt in scope.formats}
        for fmt, arithmetic in declared.items():
            under_test.hold_to(fmt, arithmetic)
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
        content["declaration"] = {fmt.name: rules.as_dict() for fmt, rules in declared.items()}
    if device is not None:
        content["device"] = device
    write_document(Path(file), content)

    _report_coverage(coverages, tell)
    for fmt, reason in scope.left_out.items():
        (tell or _LOG.warning)(f"{fmt}: not run: {reason}")
    if "backward" not in under_test.directions:
        (tell or _LOG.warning)(f"Recorded: the {FORWARD_ONLY}.")
    _tell_all(tell, under_test.remarks)
    return len(small) + sum(len(coverage.ran) for _, coverage in coverages)


def compare_baseline(
    engine: Any,
    file: AnyPath,
    *,
    seconds: float = DEFAULT_SECONDS,
    tell: Tell | None = None,
    allow: str | None = None,
    device: str | None = None,
) -> list[Difference]:
    """Run the trials of a recorded file again. Any bit counts, the sign of zero included.

    With `allow="no-worse"`, a change that keeps the declaration and loses no accuracy is not
    returned. `tell` is given lines on the shapes covered and on the errors. Without it, what was
    not run is logged.
    """
    return run_comparison(
        engine, file, seconds=seconds, tell=tell, allow=allow, device=device
    ).refused()


def run_comparison(
    engine: Any,
    file: AnyPath,
    *,
    seconds: float,
    tell: Tell | None,
    allow: str | None,
    device: str | None,
) -> Comparison:
    if allow is not None and allow not in ALLOWANCES:
        raise BadInput(f"cannot allow {allow!r:.40}: use {', '.join(ALLOWANCES)}")
    baseline = validated(read_document(Path(file)), _Baseline, f"{file}: is damaged")
    if not baseline.trials:
        raise BadInput(f"{file}: has no trials, as `baseline --record` writes them")
    with _naming_damage(file, "the declaration"):
        recorded = {
            get_format(name): read_declaration(declared, get_format(name))
            for name, declared in baseline.declaration.items()
        }

    with Engine(engine, seconds, device=device, formats=list(recorded)) as under_test:
        for fmt, arithmetic in recorded.items():
            under_test.hold_to(fmt, arithmetic)
        comparison = Comparison(_declarations_to_keep(under_test, recorded) if allow else None)
        coverages = _run_again(under_test, baseline, file, comparison)

    _report_coverage(coverages, tell)
    if not any("backward" in stored for stored in baseline.trials):
        (tell or _LOG.warning)("Compared: the forward pass only, as the baseline holds no other.")
    if not baseline.large:
        _tell_all(tell, ["This baseline holds no large product. Record it again to add them."])
    _tell_all(tell, [*under_test.remarks, *comparison.summary()])
    return comparison


def _run_again(
    engine: Engine, baseline: _Baseline, file: AnyPath, comparison: Comparison
) -> list[tuple[Format, Coverage]]:
    coverages = []
    with progress_bar("comparing", len(baseline.trials) + len(baseline.large)) as advance:
        for number, stored in enumerate(baseline.trials, start=1):
            with _naming_damage(file, f"trial {number}"):
                outcomes = list(corpus.run_again(engine, stored))
            for outcome in outcomes:
                comparison.add(outcome)
            advance(1)
        for number, recording in enumerate(baseline.large, start=1):
            budget = _TIME_TO_COMPARE * large.SECONDS_OF_A_RUN / len(baseline.large)
            with _naming_damage(file, f"set {number} of large trials"):
                coverages.append(tiled.run_again(engine, recording, budget, comparison.add))
            advance(1)
    return coverages


def _has_declaration(engine: Engine) -> bool:
    return engine.facts["arithmetic"] is not None or engine.is_function


def _declarations_to_keep(engine: Engine, recorded: Mapping[Format, Arithmetic]) -> Declarations:
    """The recorded one, so that loosening it excuses nothing, and the engine's present one."""
    scope = EngineScope(engine.facts, list(recorded)) if _has_declaration(engine) else None

    @cache
    def in_format(fmt: Format) -> dict[str, Arithmetic]:
        declarations = {}
        if fmt in recorded:
            declarations["the recorded declaration"] = recorded[fmt]
        if scope is not None and scope.arithmetic(fmt) != recorded.get(fmt):
            declarations["the engine's declaration"] = scope.arithmetic(fmt)
        return declarations

    return in_format


def _tell_all(tell: Tell | None, lines: Sequence[str]) -> None:
    if tell:
        for line in lines:
            tell(line)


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
