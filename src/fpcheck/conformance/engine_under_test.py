"""The engine under test, as the suite and the commands see it."""

import time
from collections.abc import Sequence
from types import TracebackType
from typing import Any, Self

from fpcheck.conformance.checks import NoAnswer
from fpcheck.conformance.pacing import TimedAnswer
from fpcheck.conformance.trials.trial import Trial
from fpcheck.reference import BadInput
from fpcheck.reference.accumulation.declaration import DIRECTIONS, Direction
from fpcheck.reference.arrays import Floats
from fpcheck.targets.engines import BUILT_IN, LoadedEngine
from fpcheck.targets.isolation import InProcess, UserCodeFailed, Worker, WorkerProcess

DEFAULT_SECONDS = 20.0
_LEAST_SECONDS_AFTER_A_HANG = 2.0


class Engine:
    """A named engine, which runs in a worker process, or an engine object, which runs in this one.

    `facts` holds its `formats`, `activations` and `arithmetic` as JSON, each None if it has none.
    """

    def __init__(self, engine: Any, seconds: float = DEFAULT_SECONDS) -> None:
        self.name = _name_of(engine)
        self._worker = _start_worker(engine, seconds)
        self._seconds = seconds
        self._slowest_call = 0.0
        try:
            self.facts, _ = self._worker.call("describe")
        except UserCodeFailed as error:
            self.close()
            raise BadInput(_why_not_loaded(self.name, error)) from None
        self.directions: Sequence[Direction] = ("forward",)
        if self.facts["has_backward"]:
            self.directions = DIRECTIONS

    def close(self) -> None:
        self._worker.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: object, trace: TracebackType | None) -> None:
        self.close()

    @property
    def limit(self) -> float:
        """The seconds that one call may take."""
        return self._worker.seconds if isinstance(self._worker, WorkerProcess) else self._seconds

    def run(self, trial: Trial, direction: Direction) -> Floats | NoAnswer:
        answer = self.timed(trial, direction).answer
        if isinstance(answer, NoAnswer) and answer.kind == "hung":
            self._shorten_limit()
        return answer

    def timed(self, trial: Trial, direction: Direction) -> TimedAnswer:
        started = time.monotonic()
        upstream = trial.upstream if direction == "backward" else trial.upstream[:0]
        try:
            reply, (results,) = self._worker.call(
                "run",
                trial.x,
                upstream,
                *trial.dense_parameters(),
                direction=direction,
                activation=trial.network.activation.name,
                format=trial.network.format.name,
            )
        except UserCodeFailed as error:
            answer = NoAnswer(
                kind=error.kind, message=str(error), is_out_of_memory=error.is_out_of_memory
            )
            return TimedAnswer(answer=answer, seconds=time.monotonic() - started)
        self._slowest_call = max(self._slowest_call, time.monotonic() - started)
        return TimedAnswer(answer=results, seconds=reply["seconds"])

    def _shorten_limit(self) -> None:
        """After one hang the run has failed, and should not wait as long for each of the others."""
        if isinstance(self._worker, WorkerProcess):
            enough = max(_LEAST_SECONDS_AFTER_A_HANG, 10 * self._slowest_call)
            self._worker.seconds = min(self._worker.seconds, enough)


def _name_of(engine: Any) -> str:
    if isinstance(engine, str):
        return engine
    return str(getattr(engine, "__name__", type(engine).__name__))


def _start_worker(engine: Any, seconds: float) -> Worker:
    if not isinstance(engine, str) or engine == "reference":
        return InProcess(LoadedEngine(engine))
    if engine not in BUILT_IN and ":" not in engine:
        known = ", ".join(BUILT_IN)
        raise BadInput(f"unknown engine {engine[:40]!r}: use {known}, or module:object")
    return WorkerProcess("fpcheck.targets.engines:LoadedEngine", [engine], seconds)


def _why_not_loaded(name: str, error: UserCodeFailed) -> str:
    message = f"{name} does not load: it {error}"
    if error.missing_module and name in BUILT_IN:
        message += f"; install fpcheck's {BUILT_IN[name].extra} extra"
    return message
