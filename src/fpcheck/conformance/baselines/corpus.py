"""The small trials of a baseline: a fixed selection from the families, and their results."""

from collections.abc import Iterator
from functools import partial
from itertools import islice
from typing import Any, NamedTuple

import msgspec
import numpy as np

from fpcheck.conformance.baselines.differences import NO_SUCH_PASS, Difference, Rerun
from fpcheck.conformance.baselines.exact_results import exact_results
from fpcheck.conformance.checks import EngineUnderTest, require_answer
from fpcheck.conformance.trials import families
from fpcheck.conformance.trials.trial import Trial
from fpcheck.harness.documents import validated
from fpcheck.harness.hex_text import matrix_text, read_matrix
from fpcheck.reference import BadInput, Problem
from fpcheck.reference.accumulation.declaration import DIRECTIONS
from fpcheck.reference.arrays import Floats

_KEPT_SIZES = (9, 33, 129, 1025)
# A baseline of our own engine also holds each theorem network's targets, to build it again from.
_OWN_ENGINE = "reference"


class NamedTrial(NamedTuple):
    """`problem` holds the targets that the network was built for, if it is a theorem's."""

    name: str
    trial: Trial
    problem: Problem | None = None


class _Stored(msgspec.Struct):
    name: str
    trial: dict[str, Any]
    forward: list[str]
    backward: list[str] | None = None
    targets: list[str] | None = None


def select_trials(activations: families.Activations) -> Iterator[NamedTrial]:
    for name, family in families.FAMILIES.items():
        rng = np.random.default_rng(0)
        if family is families.theorems:
            problems = enumerate(families.small_problems(activations, rng))
            for number, problem in islice(problems, 0, None, 2):
                trial = families.trial_of(problem)
                yield NamedTrial(name=f"{name}-{number}", trial=trial, problem=problem)
        else:
            for number, trial in enumerate(family(activations, rng)):
                if _is_kept(family, number, trial):
                    yield NamedTrial(name=f"{name}-{number}", trial=trial)


def _is_kept(family: families.Family, number: int, trial: Trial) -> bool:
    if family is families.every_width:
        return max(trial.widths) in _KEPT_SIZES
    if family is families.every_batch:
        return len(trial.x) in _KEPT_SIZES
    return number % 5 == 0


def record(engine: EngineUnderTest, named: NamedTrial) -> dict[str, Any]:
    """The trial and the engine's results on it, as JSON."""
    name, trial, problem = named
    stored: dict[str, Any] = {"name": name, "trial": trial.as_json()}
    for direction in engine.directions:
        stored[direction] = matrix_text(require_answer(engine, trial, direction))
    if problem is not None and engine.name == _OWN_ENGINE:
        stored["targets"] = matrix_text(np.column_stack([problem.f, problem.g]))
    return stored


def run_again(engine: EngineUnderTest, recording: object) -> Iterator[Rerun | Difference]:
    """Run a trial that `record` stored, and build its network again if it is a theorem's.

    Raises `BadInput` if the trial is damaged.
    """
    stored = validated(recording, _Stored, "it is malformed")
    trial = Trial.from_json(stored.trial)
    fmt = trial.network.format
    label = f"{fmt} {stored.name} ({trial.describe()})"
    is_of_theorem = families.FAMILIES.get(stored.name.rpartition("-")[0]) is families.theorems
    for direction, rows in zip(DIRECTIONS, (stored.forward, stored.backward), strict=True):
        if rows is None:
            continue
        recorded = _read_numbers(rows, trial.result_shape(direction))
        present = engine.run(trial, direction) if direction in engine.directions else NO_SUCH_PASS
        yield Rerun(
            label=label,
            trial=trial,
            direction=direction,
            recorded=recorded,
            present=present,
            exact=None if is_of_theorem else partial(exact_results, trial, direction),
        )

    if stored.targets is not None and engine.name == _OWN_ENGINE:
        rebuilt = _rebuild(trial, stored.targets)
        if rebuilt.as_json() != trial.as_json():
            detail = f"network: it is now built with {rebuilt.describe()}"
            yield Difference(trial=label, part="construction", results=1, detail=detail)


def _rebuild(trial: Trial, target_rows: list[str]) -> Trial:
    """The trial that the construction gives for the stored values and gradients."""
    network = trial.network
    targets = _read_numbers(target_rows, (len(trial.x), 1 + network.inputs))
    f, g, h = targets[:, 0], targets[:, 1:], trial.upstream[:, 0]
    return families.trial_of(Problem(network.activation, trial.x, f, h, g))


def _read_numbers(rows: list[str], shape: tuple[int, ...]) -> Floats:
    try:
        return read_matrix(rows).reshape(shape)
    except (ValueError, OverflowError) as error:
        raise BadInput(str(error)) from None
