"""The kernel under audit, as its caller sees it: results in the format, or one clear error."""

import math
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from typing import Any

import numpy as np

from fpcheck.audit.layouts import describe
from fpcheck.reference import BadInput, Format, FpcheckError
from fpcheck.reference.arrays import Floats
from fpcheck.targets.isolation import InProcess, UserCodeFailed, Worker, WorkerProcess
from fpcheck.targets.kernels import FRAMEWORKS, SHORT, Kernel, Layout

_SHORT_RUNS_A_CALL = 256


class KernelFailed(FpcheckError):
    """The kernel under audit raised, crashed or hung. The command exits 1."""


class Refused(Exception):
    """The kernel does not take a layout. The message completes "It ..."."""

    def __init__(self, mishap: UserCodeFailed) -> None:
        super().__init__(str(mishap))
        self.is_misshapen = mishap.kind == "misshapen"


class Implementation:
    """An IMPL, which runs in a child process, or a NumPy function, which runs in this one."""

    def __init__(
        self,
        kernel: str | Callable[..., Any],
        fmt: Format,
        seconds: float,
        vectors_only: bool = False,
    ) -> None:
        self.vectors_only = vectors_only
        self.format, self.was_rounded, self._rows = fmt, False, 0
        self.seconds, dtype = seconds, fmt.dtype_name or "float64"
        self.itemsize = math.ceil(fmt.bits / 8) if fmt.dtype_name else 8
        if isinstance(kernel, str):
            if fmt.dtype_name is None and kernel.partition(":")[0] in FRAMEWORKS:
                raise BadInput(f"{kernel.partition(':')[0]} has no type for {fmt}")
            self.name = kernel
            self._host: Worker = WorkerProcess(
                "fpcheck.targets.kernels:Kernel", [kernel, dtype], seconds
            )
        else:
            hosted = Kernel(kernel, dtype)
            self.name, self._host = hosted.facts["attributes"][0], InProcess(hosted)

    def close(self) -> None:
        self._host.close()

    @cached_property
    def facts(self) -> dict[str, Any]:
        try:
            return self._host.call("describe")[0]
        except UserCodeFailed as mishap:
            framework = self.name.partition(":")[0]
            missing = framework in FRAMEWORKS and f"No module named {framework!r}" in str(mishap)
            hint = f"; install fpcheck's {framework} extra" * missing
            raise BadInput(f"{self.name} does not load: it {mishap}{hint}") from None

    def __call__(self, x: Floats, way: str = "contiguous") -> Floats:
        """The row of values and, if the kernel gives it, the row of derivatives."""
        size = SHORT * _SHORT_RUNS_A_CALL if way == "short" else len(x)
        pieces = [self._run(x[start : start + size], way) for start in range(0, len(x), size)]
        return self._rounded(np.hstack(pieces))

    def in_layout(
        self, layout: Layout, cycles: Floats, upstreams: Floats, *, may_refuse: bool = False
    ) -> Floats:
        """Those rows for each of `cycles`, repeated until it fills the layout."""
        try:
            results = self._host.call("run_in_layout", cycles, upstreams, **layout._asdict())[1]
        except UserCodeFailed as mishap:
            if may_refuse and mishap.kind in ("raised", "misshapen"):
                raise Refused(mishap) from None
            raise self._failure(mishap, f" on an array of {describe(layout)}") from None
        return self._rounded(np.array([self._checked(got) for got in results]))

    def _rounded(self, got: Floats) -> Floats:
        rounded = self.format.round(got)
        if not self.format.has_infinity:
            rounded = np.where(np.isinf(got), got, rounded)
        self.was_rounded |= bool(((rounded != got) & ~np.isnan(got)).any())
        return rounded

    def _failure(self, mishap: UserCodeFailed, where: str) -> FpcheckError:
        if mishap.kind == "misshapen":
            return BadInput(f"{self.name} {mishap}{where}")
        if mishap.kind == "hung":
            return KernelFailed(f"{self.name} hangs: it {mishap}{where}; see --timeout")
        return KernelFailed(f"{self.name} {mishap}{where}")

    def _run(self, x: Floats, way: str) -> Floats:
        try:
            (got,) = self._host.call("run", x, way=way)[1]
        except UserCodeFailed as mishap:
            if way == "contiguous":
                where = self._culprit(x) if mishap.kind == "raised" else ""
            else:
                where = (
                    " on a negative upstream gradient" if way == "negated" else f" on {way} inputs"
                )
            raise self._failure(mishap, where) from None
        return self._checked(got)

    def _checked(self, got: Floats) -> Floats:
        self._rows = self._rows or len(got)
        if len(got) != self._rows:
            raise BadInput(f"{self.name} returns derivatives for some inputs only")
        return got

    def _raises(self, x: Floats) -> bool:
        with suppress(UserCodeFailed):
            self._host.call("run", x)
            return False
        return True

    def _culprit(self, x: Floats) -> str:
        """An input that makes the kernel raise, unless an ordinary one does too."""
        if self._raises(np.ones(2)):
            return ""
        while len(x) > 1:
            halves = np.array_split(x, 2)
            x = halves[0] if self._raises(halves[0]) else halves[1]
        return f" (at x = {float(x[0])!r}, for one)" if self._raises(x) else ""
