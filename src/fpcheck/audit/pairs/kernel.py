"""A kernel f(x, y), as the audit sees it: results in their formats, or one clear error."""

import math
from collections.abc import Callable
from functools import cache, cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fpcheck.audit.kernel import HeldKernel, LayoutRefused, as_stored
from fpcheck.reference import BadInput, Format
from fpcheck.reference.arrays import Floats
from fpcheck.targets.devices import dtype_named
from fpcheck.targets.isolation import UserCodeFailed

WIDTH = 1024  # of the matrices that a kernel gets


class Placement(NamedTuple):
    """How x and y are handed over. `arrangement` is one that `pair_kernels.arranged` knows."""

    shape: tuple[int, ...]
    arrangement: str = "plain"
    jit: bool = False


class _Answer(NamedTuple):
    results: list[Floats]
    dtypes: list[str]
    are_partials: bool


class PairKernelUnderTest(HeldKernel):
    """Its results are the values and, if it has them, the derivatives in x and in y.

    `was_rounded` says whether any result so far was no value of its format.
    """

    def __init__(
        self,
        kernel: str | Callable[..., Any],
        fmt: Format,
        *,
        output: Format,
        seconds: float,
        device: str | None,
        vectors_only: bool,
    ) -> None:
        super().__init__("fpcheck.targets.pair_kernels:PairKernel", kernel, fmt, seconds, device)
        self.output = output
        self.vectors_only = vectors_only
        self.was_rounded = False

    @cached_property
    def _first_answer(self) -> _Answer:
        self.wait_until_loaded()
        return self._request(np.ones(1), np.ones(1), self.usual_placement(1), None, False)

    @property
    def dtypes(self) -> list[str]:
        return self._first_answer.dtypes

    @cached_property
    def formats(self) -> list[Format]:
        """That of each result. A gradient in the dtype of the inputs is in their format."""
        gradients = [
            self.format if dtype == self.format.dtype_name else self.output
            for dtype in self.dtypes[1:]
        ]
        return [self.output, *gradients]

    @property
    def takes_upstream(self) -> bool:
        return len(self.dtypes) > 1 and not self._first_answer.are_partials

    def usual_placement(self, count: int) -> Placement:
        """The number of rows is a power of two, since jax compiles anew for every shape."""
        rows = 2 ** (math.ceil(count / WIDTH) - 1).bit_length()
        return Placement(shape=(rows * WIDTH,) if self.vectors_only else (rows, WIDTH))

    def run(self, x: Floats, y: Floats) -> list[Floats]:
        """The results, in the shape to which x and y broadcast."""
        shape = np.broadcast_shapes(x.shape, y.shape)
        count = math.prod(shape)
        results = self.run_placed(x, y, self.usual_placement(count))
        return [result[:count].reshape(shape) for result in results]

    def run_placed(
        self,
        x: Floats,
        y: Floats,
        placement: Placement,
        *,
        upstream: Floats | None = None,
        may_refuse: bool = False,
    ) -> list[Floats]:
        """The results as rows, for the pairs repeated until they fill the placement's shape.

        If the kernel `may_refuse`, an exception or an answer of the wrong shape is `LayoutRefused`.
        """
        formats = self.formats
        answer = self._request(x, y, placement, upstream, may_refuse)
        if len(answer.results) != len(formats):
            raise BadInput(f"{self.name} returns derivatives for some inputs only")
        return list(map(self._in_format, answer.results, answer.dtypes, formats))

    def _request(
        self, x: Floats, y: Floats, placement: Placement, upstream: Floats | None, may_refuse: bool
    ) -> _Answer:
        arrays = [x, y] if upstream is None else [x, y, np.resize(upstream, placement.shape)]
        try:
            reply, words = self._worker.call("run_pairs", *arrays, **placement._asdict())
        except UserCodeFailed as failure:
            if may_refuse and failure.kind in ("raised", "misshapen"):
                raise LayoutRefused(failure) from None
            shape = "×".join(map(str, placement.shape))
            raise self._error(failure, f" on x and y of shape {shape}") from None
        count = math.prod(placement.shape)
        results = [
            _widened(array.view(dtype_named(dtype))[:count])
            for array, dtype in zip(words, reply["dtypes"], strict=True)
        ]
        return _Answer(results=results, dtypes=reply["dtypes"], are_partials=reply["are_partials"])

    def _in_format(self, results: Floats, dtype: str, fmt: Format) -> Floats:
        if dtype == fmt.dtype_name:
            return results
        rounded = as_stored(fmt, results)
        self.was_rounded |= bool(((rounded != results) & ~np.isnan(results)).any())
        return rounded


def _widened(stored: NDArray[Any]) -> Floats:
    """A table is several times as fast as NumPy's cast from float16, which branches."""
    with np.errstate(invalid="ignore"):  # a signalling NaN
        if stored.dtype == np.float16:
            return np.take(_every_float16(), stored.view(np.uint16), mode="clip")
        return stored.astype(np.float64)


@cache
def _every_float16() -> Floats:
    return np.arange(2**16, dtype=np.uint16).view(np.float16).astype(np.float64)
