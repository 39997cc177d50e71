"""The engine under test, as the suite and the commands see it."""

import time
from collections.abc import Sequence
from types import TracebackType
from typing import Any, Self

import numpy as np

from fpcheck.conformance import bare_functions
from fpcheck.conformance.bare_functions import FunctionEngine
from fpcheck.conformance.checks import NoAnswer
from fpcheck.conformance.expectations import run_engine
from fpcheck.conformance.pacing import TimedAnswer
from fpcheck.conformance.scope import usual_formats
from fpcheck.conformance.trials.trial import Trial
from fpcheck.reference import Arithmetic, BadInput, Format, get_activation, get_format
from fpcheck.reference.accumulation.declaration import DIRECTIONS, Direction
from fpcheck.reference.arrays import Floats
from fpcheck.targets.engines import BUILT_IN, load_engine
from fpcheck.targets.functions import name_of, why_not_loaded
from fpcheck.targets.isolation import InProcess, Message, UserCodeFailed, Worker, WorkerProcess
from fpcheck.targets.matmuls import OperandLayout, dtype_for

DEFAULT_SECONDS = 20.0
_LEAST_SECONDS_AFTER_A_HANG = 2.0
# These say that a function does not take a format. Any other failure is for the trials to find.
_REFUSALS = ("raised", "misshapen", "unavailable")
_GIVEN_NUMPY_ARRAYS = (
    "; it was given NumPy arrays, and gets tensors under a name with torch: or with the attribute "
    'framework = "torch"'
)


class Engine:
    """A named engine, which runs in a worker process, or an engine object, which runs in this one.

    `facts` holds its `formats`, `activations` and `arithmetic` as JSON, each None if it has none,
    and `is_function` and `device`. A bare function is tried once in each of `formats`, by default
    its usual ones. Its `facts` then map each format to what it `returns`, or to one of `refusals`.
    """

    def __init__(
        self,
        engine: Any,
        seconds: float = DEFAULT_SECONDS,
        *,
        device: str | None = None,
        formats: Sequence[str | Format] = (),
    ) -> None:
        self.name = name_of(engine)
        self._worker = _start_worker(engine, device, seconds)
        self._seconds = seconds
        self._slowest_call = 0.0
        self._held_to: dict[Format, Arithmetic] = {}
        try:
            self.facts = self._describe()
            self.facts.update(device=device, returns={}, refusals={})
            if self.is_function:
                for fmt in formats or usual_formats(self.facts):
                    self._try_function(get_format(fmt))
        except BaseException:
            self.close()
            raise
        self.directions: Sequence[Direction] = ("forward",)
        if self.facts["has_backward"]:
            self.directions = DIRECTIONS

    def _describe(self) -> dict[str, Any]:
        try:
            facts, _ = self._worker.call("describe")
        except UserCodeFailed as error:
            raise BadInput(_why_not_loaded(self.name, error)) from None
        return facts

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

    @property
    def is_function(self) -> bool:
        return bool(self.facts["is_function"])

    @property
    def remarks(self) -> list[str]:
        """Sentences on how the engine was run, to print beside any result."""
        remarks = [bare_functions.DIVISION_OF_WORK] if self.is_function else []
        if self.facts["device"] is not None:
            remarks.append(f"It ran on the device {self.facts['device']}.")
        return remarks

    def output_of(self, fmt: Format) -> Format:
        """The format of a bare function's results. For any other engine it is `fmt`."""
        is_tried = fmt.name in self.facts["returns"] or fmt.name in self.facts["refusals"]
        if self.is_function and not is_tried:
            self._try_function(fmt)
        returned: str = self.facts["returns"].get(fmt.name, fmt.name)
        return get_format(returned)

    def hold_to(self, fmt: Format, arithmetic: Arithmetic) -> None:
        """Let fpcheck's steps around a bare function flush, saturate and round as that declares."""
        self._held_to[fmt] = arithmetic

    def run(self, trial: Trial, direction: Direction) -> Floats | NoAnswer:
        answer = self.timed(trial, direction).answer
        if isinstance(answer, NoAnswer) and answer.kind == "hung":
            self._shorten_limit()
        return answer

    def timed(self, trial: Trial, direction: Direction) -> TimedAnswer:
        started = time.monotonic()
        run_pass = self._run_function if self.is_function else self._run_network_engine
        try:
            return run_pass(trial, direction)
        except UserCodeFailed as error:
            return TimedAnswer(answer=_no_answer(error), seconds=time.monotonic() - started)

    def product(
        self, a: Floats, b: Floats, fmt: Format, **layouts: OperandLayout
    ) -> Floats | NoAnswer:
        """`a @ b` as it comes. `a_layout` and `b_layout` are for a bare function.

        An engine of networks runs one layer, so there `b` must be finite.
        """
        if not self.is_function:
            units = b.shape[1]
            layer, unused = (b.T, np.zeros(units)), np.zeros((len(a), units))
            trial = Trial.of(get_activation("relu", fmt), [layer], x=a, upstream=unused)
            return self.run(trial, "forward")
        try:
            _, (product,) = self._call("multiply", a, b, dtype=dtype_for(fmt), **layouts)
        except UserCodeFailed as error:
            return _no_answer(error)
        return product

    def product_after(
        self, earlier: tuple[Floats, Floats], a: Floats, b: Floats, fmt: Format
    ) -> Floats | NoAnswer:
        """A bare function's `a @ b`, in the very arrays that held the `earlier` operands."""
        try:
            reply, (product,) = self._call("multiply_twice", *earlier, a, b, dtype=dtype_for(fmt))
        except UserCodeFailed as error:
            return _no_answer(error)
        if reply["overwrites"]:
            return NoAnswer(kind="meddled", message="overwrote the result of the call before")
        return product

    def _call(self, method: str, *arrays: Floats, **options: Any) -> Message:
        started = time.monotonic()
        reply = self._worker.call(method, *arrays, **options)
        self._slowest_call = max(self._slowest_call, time.monotonic() - started)
        return reply

    def _run_network_engine(self, trial: Trial, direction: Direction) -> TimedAnswer:
        upstream = trial.upstream if direction == "backward" else trial.upstream[:0]
        reply, (results,) = self._call(
            "run",
            trial.x,
            upstream,
            *trial.dense_parameters(),
            direction=direction,
            activation=trial.network.activation.name,
            format=trial.network.format.name,
        )
        return TimedAnswer(answer=results, seconds=reply["seconds"])

    def _run_function(self, trial: Trial, direction: Direction) -> TimedAnswer:
        fmt, seconds = trial.network.format, []

        def multiply(a: Floats, b: Floats) -> Floats:
            reply, (product,) = self._call("multiply", a, b, dtype=dtype_for(fmt))
            seconds.append(reply["seconds"])
            return product

        arithmetic = self._held_to.get(fmt) or Arithmetic(output=self.output_of(fmt).name)
        results = run_engine(FunctionEngine(arithmetic, multiply), trial, direction)
        return TimedAnswer(answer=results, seconds=sum(seconds))

    def _try_function(self, fmt: Format) -> None:
        """Note whether the function takes the format, and what it returns."""
        operands, dtype = bare_functions.sample_operands(fmt), dtype_for(fmt)
        try:
            reply, (product,) = self._call("multiply", *operands, dtype=dtype)
            returned = bare_functions.returned_format(fmt, reply["dtype"], product)
        except UserCodeFailed as error:
            if error.kind in _REFUSALS:
                self.facts["refusals"][fmt.name] = self._refusal(error)
                return
            if error.kind == "hung":
                self._shorten_limit()
            returned = fmt
        self.facts["returns"][fmt.name] = returned.name

    def _refusal(self, error: UserCodeFailed) -> str:
        may_want_tensors = error.exception_type in ("TypeError", "AttributeError")
        if may_want_tensors and self.facts["framework"] == "numpy":
            return f"{error}{_GIVEN_NUMPY_ARRAYS}"
        return str(error)

    def _shorten_limit(self) -> None:
        """After one hang the run has failed, and should not wait as long for each of the others."""
        if isinstance(self._worker, WorkerProcess):
            enough = max(_LEAST_SECONDS_AFTER_A_HANG, 10 * self._slowest_call)
            self._worker.seconds = min(self._worker.seconds, enough)


def _no_answer(error: UserCodeFailed) -> NoAnswer:
    return NoAnswer(kind=error.kind, message=str(error), is_out_of_memory=error.is_out_of_memory)


def _start_worker(engine: Any, device: str | None, seconds: float) -> Worker:
    if not isinstance(engine, str) or engine == "reference":
        try:
            return InProcess(load_engine(engine, device))
        except UserCodeFailed as error:
            raise BadInput(why_not_loaded(name_of(engine), error)) from None
    if engine not in BUILT_IN and ":" not in engine:
        known = ", ".join(BUILT_IN)
        raise BadInput(f"unknown engine {engine[:40]!r}: use {known}, or module:object")
    return WorkerProcess("fpcheck.targets.engines:load_engine", [engine, device], seconds)


def _why_not_loaded(name: str, error: UserCodeFailed) -> str:
    message = why_not_loaded(name, error)
    if error.missing_module and name in BUILT_IN:
        message += f"; install fpcheck's {BUILT_IN[name].extra} extra"
    return message
