"""The kernel under test, as the audit sees it: results in the format, or one clear error."""

import math
import tempfile
from collections.abc import Callable
from functools import cached_property, partial
from typing import Any, cast

import numpy as np

from fpcheck.reference import BadInput, Format, FpcheckError
from fpcheck.reference.arrays import Floats
from fpcheck.targets.functions import KernelFacts, name_of, why_not_loaded
from fpcheck.targets.isolation import UserCodeFailed, start_worker
from fpcheck.targets.kernel_names import framework_of
from fpcheck.targets.kernels import SHORT_RUN, CallMode
from fpcheck.targets.memory_layouts import Layout
from fpcheck.targets.shared_blocks import SharedBlock, map_block

_SHORT_RUNS_PER_REQUEST = 256  # the time limit is for one request to the worker


class KernelFailed(FpcheckError):
    """The kernel under audit raised, crashed or hung. The command exits 1."""


class LayoutRefused(Exception):
    """The kernel does not take a layout. The message completes the sentence "It ..."."""

    def __init__(self, failure: UserCodeFailed) -> None:
        super().__init__(str(failure))
        self.is_misshapen = failure.kind == "misshapen"


def as_stored(fmt: Format, results: Floats) -> Floats:
    """Results of a wider type are rounded. An ∞ stays one, also where the format has none."""
    rounded = fmt.round(results)
    return rounded if fmt.has_infinity else np.where(np.isinf(results), results, rounded)


class HeldKernel:
    """A kernel given by name runs in a worker process. A Python object runs in this one.

    `factory` names the class that holds it there.
    """

    def __init__(
        self,
        factory: str,
        kernel: str | Callable[..., Any],
        fmt: Format,
        seconds: float,
        device: str | None,
        *arguments: Any,
    ) -> None:
        self.format = fmt
        self.seconds = seconds
        self.name = name_of(kernel)
        self.is_isolated = isinstance(kernel, str)
        if isinstance(kernel, str):
            self._require_dtype(framework_of(kernel))
        dtype = fmt.dtype_name or "float64"
        try:
            self._worker = start_worker(factory, kernel, dtype, device, *arguments, seconds=seconds)
        except UserCodeFailed as failure:
            raise BadInput(why_not_loaded(self.name, failure)) from None

    def _require_dtype(self, framework: str) -> None:
        if self.format.dtype_name is None and framework != "numpy":
            raise BadInput(f"{framework} has no type for {self.format}")

    @property
    def framework(self) -> str:
        return self.facts["framework"]

    def close(self) -> None:
        self._worker.close()

    def wait_until_loaded(self) -> None:
        """Raises `BadInput` if the kernel does not load."""
        _ = self.facts

    @cached_property
    def facts(self) -> KernelFacts:
        """This waits until the kernel has loaded, and raises `BadInput` if it does not."""
        try:
            facts, _ = self._worker.call("describe")
        except UserCodeFailed as failure:
            raise BadInput(why_not_loaded(self.name, failure)) from None
        self._require_dtype(facts["framework"])
        return cast(KernelFacts, facts)

    @property
    def fingerprint(self) -> str:
        """It changes with the kernel's source and with its framework's version."""
        version = self.facts["version"]
        try:
            answer, _ = self._worker.call("fingerprint")
        except UserCodeFailed as failure:
            raise self._error(failure, "") from None
        return f"{version} {answer['checksum']}"

    def _error(self, failure: UserCodeFailed, circumstances: str) -> FpcheckError:
        if failure.kind == "misshapen":
            return BadInput(f"{self.name} {failure}{circumstances}")
        if failure.kind == "hung":
            return KernelFailed(f"{self.name} hangs: it {failure}{circumstances}; see --timeout")
        return KernelFailed(f"{self.name} {failure}{circumstances}")


class KernelUnderTest(HeldKernel):
    """The kernel of an activation.

    A result has a row of values and, if the kernel gives them, a row of derivatives. `was_rounded`
    says whether any result so far was no value of the format.
    """

    def __init__(
        self,
        kernel: str | Callable[..., Any],
        fmt: Format,
        seconds: float,
        vectors_only: bool,
        device: str | None = None,
    ) -> None:
        super().__init__("fpcheck.targets.kernels:Kernel", kernel, fmt, seconds, device)
        self.vectors_only = vectors_only
        self.was_rounded = False
        self.itemsize = math.ceil(fmt.bits / 8) if fmt.dtype_name else 8
        self._row_count: int | None = None
        self._start_another = partial(KernelUnderTest, kernel, fmt, seconds, vectors_only, device)

    def twin(self) -> "KernelUnderTest":
        """The same kernel in a process of its own. A Python object is its own twin."""
        if not self.is_isolated:
            return self
        twin = self._start_another()
        twin._row_count = self._row_count
        return twin

    def run(self, x: Floats, mode: CallMode = "contiguous") -> Floats:
        """The result for the vector `x`."""
        size = SHORT_RUN * _SHORT_RUNS_PER_REQUEST if mode == "short" else len(x)
        results = [self._request(x[start : start + size], mode) for start in range(0, len(x), size)]
        return self.rounded(np.hstack(results))

    def run_in_layout(
        self, layout: Layout, patterns: Floats, upstreams: Floats, *, may_refuse: bool = False
    ) -> Floats:
        """A result for each row of `patterns`, which is repeated until it fills the layout.

        If the kernel `may_refuse`, an exception or an answer of the wrong shape is `LayoutRefused`.
        """
        try:
            _, results = self._worker.call("run_in_layout", patterns, upstreams, **layout._asdict())
        except UserCodeFailed as failure:
            if may_refuse and failure.kind in ("raised", "misshapen"):
                raise LayoutRefused(failure) from None
            raise self._error(failure, f" on an array of {layout.describe()}") from None
        for result in results:
            self._require_same_rows(result)
        return self.rounded(np.array(results))

    def shared_block(self, capacity: int) -> SharedBlock:
        """Memory for `run_shared`. Its file is gone at once, so that a kill leaves none behind."""
        self.wait_until_loaded()
        with tempfile.NamedTemporaryFile(prefix="fpcheck-") as file:
            block = map_block(file.name, capacity)
            try:
                self._worker.call("share", path=file.name, capacity=capacity)
            except UserCodeFailed as failure:
                raise self._error(failure, "") from None
        return block

    def run_shared(self, block: SharedBlock, count: int) -> Floats:
        """The result for the block's first `count` inputs, not yet `rounded`."""
        try:
            answer, _ = self._worker.call("run_shared", path=block.path, count=count)
        except UserCodeFailed as failure:
            circumstances = self._circumstances(failure, block.x[:count], "contiguous")
            raise self._error(failure, circumstances) from None
        result = block.results[: answer["rows"], :count]
        self._require_same_rows(result)
        return result

    def _request(self, x: Floats, mode: CallMode) -> Floats:
        try:
            _, (result,) = self._worker.call("run", x, mode=mode)
        except UserCodeFailed as failure:
            raise self._error(failure, self._circumstances(failure, x, mode)) from None
        self._require_same_rows(result)
        return result

    def _require_same_rows(self, result: Floats) -> None:
        if self._row_count is None:
            self._row_count = len(result)
        if len(result) != self._row_count:
            raise BadInput(f"{self.name} returns derivatives for some inputs only")

    def rounded(self, results: Floats) -> Floats:
        """The results in the format."""
        rounded = as_stored(self.format, results)
        if ((rounded != results) & ~np.isnan(results)).any():
            self.was_rounded = True
        return rounded

    def _circumstances(self, failure: UserCodeFailed, x: Floats, mode: CallMode) -> str:
        """The end of the message about a failed call."""
        if mode == "negated":
            return " on a negative upstream gradient"
        if mode != "contiguous":
            return f" on {mode} inputs"
        if failure.kind == "raised":
            culprit = self._failing_input(x)
            if culprit is not None:
                return f" (at x = {culprit!r}, for one)"
        return ""

    def _failing_input(self, x: Floats) -> float | None:
        """Bisect for one input on which the kernel fails. None is to blame if it fails on 1 too."""
        if self._fails_on(np.ones(2)):
            return None
        while len(x) > 1:
            first_half, second_half = np.array_split(x, 2)
            x = first_half if self._fails_on(first_half) else second_half
        return float(x[0]) if self._fails_on(x) else None

    def _fails_on(self, x: Floats) -> bool:
        try:
            self._worker.call("run", x)
        except UserCodeFailed:
            return True
        return False
