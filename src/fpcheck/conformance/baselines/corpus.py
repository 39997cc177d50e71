"""`fpcheck baseline`: an engine's results on a fixed corpus, and exactly what has changed since.

The file holds the trials too, so it means the same to every later release.
"""

import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from fpcheck.conformance.baselines import tiled
from fpcheck.conformance.baselines.differences import NO_SUCH_PASS, Difference, differences
from fpcheck.conformance.coverage import Coverage
from fpcheck.conformance.engine_under_test import DEFAULT_SECONDS, Engine, Terms
from fpcheck.conformance.large import SECONDS_OF_A_RUN
from fpcheck.conformance.probe.experiments import Bench
from fpcheck.conformance.trials import families
from fpcheck.conformance.trials.trial import Trial
from fpcheck.harness.documents import VERSION, read_document, validated, write_document
from fpcheck.harness.hex_text import matrix_text, read_matrix
from fpcheck.reference import BadInput, Format, Problem
from fpcheck.reference.accumulation.declaration import DIRECTIONS
from fpcheck.reference.arrays import Floats
from fpcheck.reference.files import require_writable
from fpcheck.support.progress import progress_bar
from fpcheck.targets.names import AnyPath

_KEPT_SIZES = (9, 33, 129, 1025)
_PATIENCE = 4  # a comparison has this many times the seconds that recording had
_LOG = logging.getLogger("fpcheck")

Stored = dict[str, Any]
Tell = Callable[[str], object]


class _Entry(msgspec.Struct):
    name: str
    trial: Stored
    forward: list[str]
    backward: list[str] | None = None
    targets: list[str] | None = None


class _Baseline(msgspec.Struct):
    trials: list[Any] = []
    large: list[tiled.Recording] = []


def _corpus(activations: families.Activations) -> Iterator[tuple[str, Trial, Problem | None]]:
    for name, family in families.FAMILIES.items():
        rng = np.random.default_rng(0)
        if family is families.theorems:
            for turn, problem in list(enumerate(families.small_problems(activations, rng)))[::2]:
                yield f"{name}-{turn}", families.trial_of(problem), problem
            continue
        for turn, trial in enumerate(family(activations, rng)):
            size = {"widths": max(trial.widths), "batches": len(trial.x)}.get(name)
            if turn % 5 == 0 if size is None else size in _KEPT_SIZES:
                yield f"{name}-{turn}", trial, None


def _small_entry(subject: Engine, name: str, trial: Trial, problem: Problem | None) -> Stored:
    entry: Stored = {"name": name, "trial": trial.as_json()}
    for direction in subject.directions:
        entry[direction] = matrix_text(
            Bench(subject, trial.network.activation, direction).run(trial)
        )
    if problem and subject.name == "reference":
        entry["targets"] = matrix_text(np.column_stack([problem.f, problem.g]))
    return entry


def record_baseline(
    engine: Any,
    file: AnyPath,
    *,
    formats: Sequence[str | Format] = (),
    seconds: float = DEFAULT_SECONDS,
    tell: Tell | None = None,
) -> int:
    """Run the corpus, by default in each format of the engine, and write it. Returns the trials.

    `tell` is given lines on the shapes covered. Without it, what was not run is logged.
    """
    require_writable(Path(file))
    with Engine(engine, seconds) as subject:
        terms, entries, large = Terms(subject.facts, formats), [], []
        corpus = [it for fmt in terms.formats for it in _corpus(terms.offered_activations(fmt))]
        budget = SECONDS_OF_A_RUN / len(terms.formats)
        with progress_bar("recording", len(corpus) + len(terms.formats)) as advance:
            for name, trial, problem in corpus:
                entries.append(_small_entry(subject, name, trial, problem))
                advance(1)
            for fmt in terms.formats:
                stored, coverage = tiled.record(subject, terms.offered_activations(fmt)[0], budget)
                large.append((fmt, stored, coverage))
                advance(1)
    document = {"version": VERSION, "engine": subject.name, "trials": entries}
    write_document(Path(file), document | {"large": [stored for _, stored, _ in large]})
    for fmt, _, coverage in large:
        _tell_coverage(tell, fmt, coverage)
    return len(entries) + sum(len(coverage.ran) for _, _, coverage in large)


def _tell_coverage(tell: Tell | None, fmt: Format, coverage: Coverage) -> None:
    if tell:
        for line in coverage.lines():
            tell(f"{fmt}: {line}")
    elif coverage.not_run:
        _LOG.warning("%s: not run: %s", fmt, coverage.not_run)


def _read_results(rows: list[str], shape: tuple[int, ...]) -> Floats:
    try:
        return read_matrix(rows).reshape(shape)
    except (ValueError, OverflowError) as error:
        raise BadInput(str(error)) from None


def _compare(subject: Engine, entry: _Entry) -> Iterator[Difference]:
    trial = Trial.from_json(entry.trial)
    network = trial.network
    label = f"{network.format} {entry.name} ({trial.describe()})"
    for direction, rows in zip(DIRECTIONS, (entry.forward, entry.backward), strict=True):
        if rows is not None:
            was = _read_results(rows, trial.result_shape(direction))
            now = subject.run(trial, direction) if direction in subject.directions else NO_SUCH_PASS
            yield from differences(network.format, label, direction, was, now)
    if entry.targets is not None and subject.name == "reference":
        f, *g = _read_results(entry.targets, (len(trial.x), 1 + network.inputs)).T
        problem = Problem(network.activation, trial.x, f, trial.upstream[:, 0], np.transpose(g))
        rebuilt = families.trial_of(problem)
        if rebuilt.as_json() != trial.as_json():
            yield Difference(
                label, "construction", 1, f"network: it is now built with {rebuilt.describe()}"
            )


@contextmanager
def _naming_damage(file: AnyPath, part: str) -> Iterator[None]:
    try:
        yield
    except BadInput as error:
        raise BadInput(f"{file}: {part} is damaged ({error})") from None


def compare_baseline(
    engine: Any, file: AnyPath, *, seconds: float = DEFAULT_SECONDS, tell: Tell | None = None
) -> list[Difference]:
    """Run the trials of a recorded file again. Any bit counts, the sign of zero included.

    `tell` is given lines on the shapes covered. Without it, what was not run is logged.
    """
    stored = validated(read_document(Path(file)), _Baseline, f"{file}: is damaged")
    if not stored.trials:
        raise BadInput(f"{file}: has no trials, as `baseline --record` writes them")
    found: list[Difference] = []
    coverages, steps = [], len(stored.trials) + len(stored.large)
    with Engine(engine, seconds) as subject, progress_bar("comparing", steps) as advance:
        for number, entry in enumerate(stored.trials, start=1):
            with _naming_damage(file, f"trial {number}"):
                found += _compare(subject, validated(entry, _Entry, "it is malformed"))
            advance(1)
        for number, large in enumerate(stored.large, start=1):
            with _naming_damage(file, f"set {number} of large trials"):
                budget = _PATIENCE * SECONDS_OF_A_RUN / len(stored.large)
                fmt, changed, coverage = tiled.compare(subject, large, budget)
            found += changed
            coverages.append((fmt, coverage))
            advance(1)
    for fmt, coverage in coverages:
        _tell_coverage(tell, fmt, coverage)
    if tell and not stored.large:
        tell("This baseline holds no large product. Record it again to add them.")
    return found
