"""The matmul under test, as the audit sees it: an answer to each case, or a failure."""

import time
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from typing import Any, NamedTuple, cast

import numpy as np

from fpcheck.audit.matmul.calls import Call, Case
from fpcheck.reference import BadInput, Format
from fpcheck.reference.accumulation.declaration import part_for_format
from fpcheck.reference.arrays import Floats
from fpcheck.targets.functions import KernelFacts, name_of, why_not_loaded
from fpcheck.targets.isolation import UserCodeFailed, start_worker
from fpcheck.targets.matmuls import dtype_for

Implementation = str | Callable[..., Any]


class Answer(NamedTuple):
    """`overwrites` says whether the call changed the answer of the one before it."""

    product: Floats
    dtype: str
    seconds: float
    overwrites: bool


class MatmulUnderTest:
    """A kernel given by name runs in a worker process. A Python object runs in this one."""

    def __init__(
        self, implementation: Implementation, fmt: Format, device: str | None, limit: float
    ) -> None:
        self.limit = limit
        self.name = implementation if isinstance(implementation, str) else name_of(implementation)
        self._implementation = implementation
        self._correction = 0.0
        factory = "fpcheck.targets.matmul_calls:AuditedMatmul"
        try:
            self._worker = start_worker(
                factory, implementation, dtype_for(fmt), device, seconds=limit
            )
        except UserCodeFailed as failure:
            raise BadInput(why_not_loaded(self.name, failure)) from None

    def close(self) -> None:
        self._worker.close()

    @cached_property
    def _description(self) -> dict[str, Any]:
        """This waits until the kernel has loaded, and raises `BadInput` if it does not."""
        try:
            description, _ = self._worker.call("describe")
        except UserCodeFailed as failure:
            raise BadInput(why_not_loaded(self.name, failure)) from None
        return description

    def wait_until_loaded(self) -> None:
        _ = self._description

    @property
    def facts(self) -> KernelFacts:
        return cast(KernelFacts, self._description["facts"])

    def own_declaration(self, fmt: Format) -> Any:
        """What its attribute `arithmetic` declares for that format, or None."""
        return part_for_format(self._description["arithmetic"], fmt)

    def clock(self) -> float:
        """Seconds of this thread's own work, and of the kernel's calls and restarts.

        Time spent waiting for a processor between calls is left out, so load matters less.
        """
        return time.thread_time() + self._correction

    def answer(self, case: Case) -> Answer | UserCodeFailed:
        started, started_in_thread = time.monotonic(), time.thread_time()
        answer = self._ask(case)
        seconds = answer.seconds if isinstance(answer, Answer) else time.monotonic() - started
        self._correction += seconds - (time.thread_time() - started_in_thread)
        return answer

    def _ask(self, case: Case) -> Answer | UserCodeFailed:
        call = case.call
        try:
            if case.before is None:
                reply, arrays = self._worker.call("run_repeated", *call.parts, layouts=call.layouts)
            else:
                reply, arrays = self._worker.call("run_after", *case.before.parts, *call.parts)
        except UserCodeFailed as failure:
            return failure
        return Answer(
            product=arrays[0],
            dtype=reply["dtype"],
            seconds=reply["seconds"],
            overwrites=reply.get("overwrites", False),
        )

    def forget(self, case: Case) -> None:
        """Undo what earlier calls left behind: by a fresh process, or else by calls on zeros."""
        if isinstance(self._implementation, str):
            started = time.monotonic()
            self._worker.close()
            with suppress(UserCodeFailed):  # the next call will fail in the same way
                self._worker.call("describe")
            self._correction += time.monotonic() - started
            return
        for call in filter(None, (case.before, case.call)):
            zeros = np.zeros(call.shape.terms)
            self.answer(Case(call=Call.uniform(zeros, zeros, call.shape)))
