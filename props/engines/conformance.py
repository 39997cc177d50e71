"""Running trials on an engine until one fails; then shrinking, explaining and saving it."""

import hashlib
import json
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np

from fpcheck.props.documents import VERSION, read_document, write_document
from fpcheck.props.engines.causes import name_cause
from fpcheck.props.engines.checks import Failure, Subject, Tally, check
from fpcheck.props.engines.families import FAMILIES, Activations
from fpcheck.props.engines.shrinking import shrink
from fpcheck.props.engines.trials import Trial
from fpcheck.props.results import Result, Verdict
from fpcheck.reference import Arithmetic, BadInput, Format

PREFIX = "engine-"
_MOST_PRINTED = 60  # numbers


class Rig(NamedTuple):
    """An engine in one format: what it declares, what to try, and where failures are saved."""

    subject: Subject
    arithmetic: Arithmetic
    activations: Activations
    cases: Path


class Outcome(NamedTuple):
    """A result and, if it is a refutation, the shrunk trial."""

    result: Result
    failure: Failure | None = None

    def report(self, saved: Path | None = None) -> str:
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
        return "\n".join(lines + [f"Saved as {saved}, which replays first."] * (saved is not None))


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


def conform(
    subject: Subject, arithmetic: Arithmetic, fmt: Format, family: str, trials: Iterable[Trial]
) -> Outcome:
    started, total, cases = time.perf_counter(), Tally(), 0
    for cases, trial in enumerate(trials, start=1):
        found = check(subject, arithmetic, trial)
        if isinstance(found, Failure):
            shrunk = shrink(subject, arithmetic, found)
            numbers = {"got": shrunk.got, "low": shrunk.low, "high": shrunk.high}
            if shrunk.low.hex() == shrunk.high.hex():
                numbers = {"got": shrunk.got, "expected": shrunk.low}
            witness = None if shrunk.mishap else {key: it.hex() for key, it in numbers.items()}
            cause, seconds = (
                name_cause(subject, arithmetic, shrunk, found),
                time.perf_counter() - started,
            )
            result = Result(
                PREFIX + family,
                fmt.name,
                "refuted",
                cases,
                seconds,
                False,
                witness=witness,
                note=cause,
            )
            return Outcome(result, shrunk)
        total = total.plus(found)
    compared, seconds = total.bits + total.bounded, time.perf_counter() - started
    ways = ["bits"] * bool(total.bits) + ["bounds"] * bool(total.bounded)
    note = f"by {' and '.join(ways)}" if ways else "nothing was compared"
    note += "; some zeros have the other sign" * bool(total.other_zeros)
    verdict: Verdict = "sampled" if compared else "unknown"
    return Outcome(
        Result(
            PREFIX + family,
            fmt.name,
            verdict,
            cases,
            seconds,
            compared > 0,
            inputs=compared,
            note=note,
        )
    )


def save_case(folder: Path, engine: str, failure: Failure, cause: str) -> Path | None:
    """Write the trial under a name that its content decides. None if the folder is not writable."""
    trial = failure.trial.as_json()
    digest = hashlib.sha256(json.dumps(trial).encode()).hexdigest()[:12]
    path = folder / f"{PREFIX}{trial['format']}-{digest}.json"
    with suppress(OSError):
        folder.mkdir(parents=True, exist_ok=True)
        write_document(path, {"version": VERSION, "engine": engine, "cause": cause, "trial": trial})
        return path
    return None


def load_case(path: Path) -> Trial:
    document = read_document(path)
    try:
        return Trial.from_json(document.get("trial", {}))
    except BadInput as error:
        raise BadInput(f"{path}: {error}") from None
