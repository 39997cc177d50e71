"""Running trials on an engine until one fails; then shrinking and explaining it."""

import hashlib
import json
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from fpcheck.props.documents import VERSION, read_document
from fpcheck.props.engines.causes import name_cause
from fpcheck.props.engines.checks import Failure, Subject, Tally, check, is_fixed
from fpcheck.props.engines.families import FAMILIES, Activations, small_problems, trial_of
from fpcheck.props.engines.shrinking import shrink
from fpcheck.props.engines.trials import Trial
from fpcheck.props.results import Result
from fpcheck.reference import Arithmetic, BadInput, Format, FpcheckError

PREFIX = "engine-"
_MOST_PRINTED = 60  # numbers


class Rig(NamedTuple):
    """An engine in one format: what it declares, and what to try."""

    subject: Subject
    arithmetic: Arithmetic
    activations: Activations


class Outcome(NamedTuple):
    """A result and, if it is a refutation, the shrunk trial."""

    result: Result
    failure: Failure | None = None

    def report(self) -> str:
        lines = [
            self.result.describe() if self.failure is None else f"Likely cause: {self.result.note}"
        ]
        if self.failure:
            trial = self.failure.trial
            lines += [f"In {self.result.format}, {trial.describe()}: {self.failure.describe()}"]
            arrays = {"x": trial.x}
            arrays |= {"upstream": trial.upstream} if self.failure.direction == "backward" else {}
            for index, layer in enumerate(trial.network.layers):
                arrays |= {f"weights[{index}]": layer.dense(), f"bias[{index}]": layer.bias}
            if sum(it.size for it in arrays.values()) <= _MOST_PRINTED:
                lines += [f"  {name} = {it.tolist()}" for name, it in arrays.items()]
        return "\n".join(lines)


def drawn_trials(
    family: str, activations: Activations, seed: int, effort: float
) -> Iterator[Trial]:
    """The family once for each whole unit of effort, and that share of it for the rest."""
    rng = np.random.default_rng(seed)
    while effort > 0:
        for turn, trial in enumerate(FAMILIES[family](activations, rng)):
            if turn == 0 or rng.random() < effort:
                yield trial
        effort -= 1


def families_for(arithmetic: Arithmetic, activations: Activations) -> list[str]:
    """All, but theorem networks only where they exist and the declaration fixes their results."""
    problems = small_problems(activations, np.random.default_rng(0))
    has_theorems = any(is_fixed(arithmetic, trial_of(it), "forward") for it in problems)
    return [name for name in FAMILIES if name != "theorems" or has_theorems]


def conform(
    subject: Subject,
    arithmetic: Arithmetic,
    fmt: Format,
    family: str,
    trials: Iterable[Trial],
    *,
    explain: bool = True,
) -> Outcome:
    """Stop at the first failure. To `explain` it is to shrink it and name its cause."""
    started, total, cases, failure = time.perf_counter(), Tally(), 0, None
    for trial in trials:
        found, cases = check(subject, arithmetic, trial), cases + 1
        if isinstance(found, Failure):
            failure = found
            break
        total = total.plus(found)
    result = Result(
        PREFIX + family, fmt.name, "unknown", cases, 0, False, note="nothing was compared"
    )
    if failure:
        shrunk = shrink(subject, arithmetic, failure) if explain else failure
        cause = name_cause(subject, arithmetic, shrunk, failure) if explain else None
        failure, result = (
            shrunk,
            replace(result, verdict="refuted", witness=shrunk.witness, note=cause),
        )
    elif total.bits or total.bounded:
        ways = ["bits"] * bool(total.bits) + ["bounds"] * bool(total.bounded)
        note = f"by {' and '.join(ways)}" + "; some zeros have the other sign" * bool(
            total.other_zeros
        )
        result = replace(result, verdict="sampled", passed=True, inputs=sum(total[:2]), note=note)
    return Outcome(replace(result, seconds=time.perf_counter() - started), failure)


def case_file(engine: str, failure: Failure, cause: str) -> tuple[str, dict[str, Any]]:
    """A name that the trial decides, and the content."""
    trial = failure.trial.as_json()
    digest = hashlib.sha256(json.dumps(trial).encode()).hexdigest()[:12]
    content = {"version": VERSION, "engine": engine, "cause": cause, "trial": trial}
    return f"{PREFIX}{trial['format']}-{digest}.json", content


def load_case(path: Path) -> Trial:
    document = read_document(path)
    try:
        return Trial.from_json(document.get("trial", {}))
    except BadInput as error:
        raise BadInput(f"{path}: {error}") from None


def is_case_for(path: Path, activations: Activations) -> bool:
    """Whether a saved case has that format and needs no other activation. A damaged one counts."""
    if not path.name.startswith(f"{PREFIX}{activations[0].format}-"):
        return False
    with suppress(FpcheckError, OSError):
        network = load_case(path).network
        return network.depth == 1 or network.activation in activations
    return True
