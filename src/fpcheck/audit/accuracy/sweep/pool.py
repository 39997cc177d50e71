"""A lane for each core, each with a thread and with its own process for the kernel.

Results are compared in this process, where no kernel can have changed the processor's modes.
"""

import os
import queue
from collections.abc import Callable
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from typing import Any, TypeVar

import numpy as np

from fpcheck.audit.accuracy.sweep.lanes import Lane, Reference
from fpcheck.audit.kernel import KernelUnderTest
from fpcheck.reference.arrays import Floats

Result = TypeVar("Result")

_MOST_LANES = 16  # each has a copy of the kernel's framework
_MOST_LANES_ON_A_DEVICE = 4
_BLOCKS_WORTH_A_LANE = 128


def lane_count(kernel: KernelUnderTest, blocks: int) -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    most = _MOST_LANES if kernel.facts["device"] is None else _MOST_LANES_ON_A_DEVICE
    return max(min(cores or 1, most, blocks // _BLOCKS_WORTH_A_LANE), 1)


class LanePool:
    """A kernel that is a Python object is called only by the thread that waits for a `result`."""

    def __init__(self, reference: Reference, kernel: KernelUnderTest, size: int) -> None:
        self._kernels = [kernel, *(kernel.twin() for _ in range(size - 1))]
        self._threads = ThreadPoolExecutor(size)
        self._unfinished: set[Future[Any]] = set()
        self._calls: queue.SimpleQueue[Callable[[], None]] = queue.SimpleQueue()
        self._is_closing = False
        self._idle: queue.SimpleQueue[Lane] = queue.SimpleQueue()
        for own_kernel in self._kernels:
            self._idle.put(Lane(reference, own_kernel, self._dispatch))

    @property
    def was_rounded(self) -> bool:
        return any(kernel.was_rounded for kernel in self._kernels)

    def submit(self, work: Callable[[Lane], Result]) -> Future[Result]:
        future = self._threads.submit(self._in_a_lane, work)
        future.add_done_callback(lambda _: self._calls.put(lambda: None))  # to end the waiting
        self._unfinished.add(future)
        return future

    def result(self, future: Future[Result]) -> Result:
        self._wait_for(future)
        return future.result()

    def close(self) -> None:
        """After a failure or Ctrl-C, this does not wait for a kernel that hangs."""
        self._is_closing = True
        self._threads.shutdown(wait=False, cancel_futures=True)
        if self._unfinished:
            for kernel in self._kernels:
                kernel.close()
        for future in list(self._unfinished):
            self._wait_for(future)
        for twin in self._kernels[1:]:
            twin.close()

    def _wait_for(self, future: Future[Any]) -> None:
        while not future.done():
            self._calls.get()()
        self._unfinished.discard(future)

    def _in_a_lane(self, work: Callable[[Lane], Result]) -> Result:
        lane = self._idle.get()
        try:
            with np.errstate(all="ignore"):  # ∞ and NaN are results like any other
                return work(lane)
        finally:
            self._idle.put(lane)

    def _dispatch(self, call: Callable[[], Floats]) -> Floats:
        if self._kernels[0].is_isolated:
            return self._unless_closing(call)
        answer: Future[Floats] = Future()
        self._calls.put(lambda: self._answer(answer, call))
        return answer.result()

    def _answer(self, answer: Future[Floats], call: Callable[[], Floats]) -> None:
        try:
            answer.set_result(self._unless_closing(call))
        except BaseException as error:
            answer.set_exception(error)
            if not isinstance(error, Exception):  # Ctrl-C
                raise

    def _unless_closing(self, call: Callable[[], Floats]) -> Floats:
        if self._is_closing:
            raise CancelledError
        return call()
