"""`fpcheck baseline`: an engine's results on a fixed corpus, and exactly what has changed since.

The file holds the trials too, so it means the same to every later release.
"""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from fpcheck.engines.experiments import Bench
from fpcheck.engines.subjects import DEFAULT_SECONDS, Engine, Terms
from fpcheck.names import AnyPath
from fpcheck.progress import progress_bar
from fpcheck.props.documents import VERSION, read_document, write_document
from fpcheck.props.engines import families
from fpcheck.props.engines.checks import Mishap
from fpcheck.props.engines.trials import Trial, matrix_text, read_matrix
from fpcheck.reference import BadInput, Format, Problem
from fpcheck.reference.arrays import Floats, same_bits
from fpcheck.reference.declared.arithmetic import DIRECTIONS
from fpcheck.reference.files import require_writable
from fpcheck.reference.operations import signed_ulps

_KEPT_SIZES = (9, 33, 129, 1025)


class Difference(NamedTuple):
    """What changed in one trial. `part` is "forward", "backward" or "construction"."""

    trial: str
    part: str
    results: int
    detail: str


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


def record_baseline(
    engine: Any,
    file: AnyPath,
    *,
    formats: Sequence[str | Format] = (),
    seconds: float = DEFAULT_SECONDS,
) -> int:
    """Run the corpus, by default in each format of the engine, and write it. Returns the trials."""
    require_writable(Path(file))
    with Engine(engine, seconds) as subject:
        terms, entries = Terms(subject.facts, formats), []
        corpus = [it for fmt in terms.formats for it in _corpus(terms.offered_activations(fmt))]
        with progress_bar("recording", len(corpus)) as advance:
            for name, trial, problem in corpus:
                entry: dict[str, Any] = {"name": name, "trial": trial.as_json()}
                for direction in subject.directions:
                    bench = Bench(subject, trial.network.activation, direction)
                    entry[direction] = matrix_text(bench.run(trial))
                if problem and subject.name == "reference":
                    entry["targets"] = matrix_text(np.column_stack([problem.f, problem.g]))
                entries.append(entry)
                advance(1)
    write_document(Path(file), {"version": VERSION, "engine": subject.name, "trials": entries})
    return len(entries)


def _changes(fmt: Format, was: Floats, now: Floats) -> tuple[int, str]:
    changed = ~same_bits(was, now)
    ulps = np.where(changed, np.abs(signed_ulps(fmt, fmt.round(was), fmt.round(now))), -1)
    place = tuple(map(int, np.unravel_index(ulps.argmax(), ulps.shape)))
    size = (
        "the sign of zero alone" if (was == now)[changed].all() else f"up to {ulps.max():,.0f} ulps"
    )
    example = f"{list(place)} was {float(was[place])!r}, is {float(now[place])!r}"
    return int(
        changed.sum()
    ), f"of {was.size:,}, {size.replace('up to inf ulps', 'to or from NaN')}: {example}"


def _compare(subject: Engine, entry: Mapping[str, Any]) -> Iterator[Difference]:
    trial = Trial.from_json(entry["trial"])
    network = trial.network
    label = f"{network.format} {entry['name']} ({trial.describe()})"
    for direction, like in zip(DIRECTIONS, (trial.upstream, trial.x), strict=True):
        if direction in entry:
            was = read_matrix(entry[direction]).reshape(like.shape)
            has_it = direction in subject.directions
            now = subject.run(trial, direction) if has_it else Mishap("absent", "has no such pass")
            if isinstance(now, Mishap):
                yield Difference(label, direction, was.size, f"lost: the engine {now.message}")
            elif not same_bits(was, now).all():
                yield Difference(label, direction, *_changes(network.format, was, now))
    if "targets" in entry and subject.name == "reference":
        f, *g = read_matrix(entry["targets"]).T
        problem = Problem(network.activation, trial.x, f, trial.upstream[:, 0], np.transpose(g))
        rebuilt = families.trial_of(problem)
        if rebuilt.as_json() != trial.as_json():
            yield Difference(
                label, "construction", 1, f"network: it is now built with {rebuilt.describe()}"
            )


def compare_baseline(
    engine: Any, file: AnyPath, *, seconds: float = DEFAULT_SECONDS
) -> list[Difference]:
    """Run the trials of a recorded file again. Any bit counts, the sign of zero included."""
    entries = read_document(Path(file)).get("trials")
    if not isinstance(entries, list) or not entries:
        raise BadInput(f"{file}: has no trials, as `baseline --record` writes them")
    found: list[Difference] = []
    with Engine(engine, seconds) as subject, progress_bar("comparing", len(entries)) as advance:
        for number, entry in enumerate(entries, start=1):
            try:
                if "forward" not in entry:
                    raise KeyError("forward")
                found += _compare(subject, entry)
            except (KeyError, TypeError, ValueError, AttributeError) as error:
                cause = error if isinstance(error, BadInput) else f"{type(error).__name__}: {error}"
                raise BadInput(f"{file}: trial {number} is damaged ({cause})") from None
            advance(1)
    return found
