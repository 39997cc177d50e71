"""A kernel of any number of arrays, as an audit sees it: an answer, or one clear error."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fpcheck.audit.kernel import HeldKernel, LayoutRefused
from fpcheck.reference import BadInput, Format
from fpcheck.reference.arrays import Floats
from fpcheck.targets.isolation import UserCodeFailed


class Answer(NamedTuple):
    """The results as they came, in float64 and not rounded. `dtype` names the type of the values.

    `gradients` has one array for each input, or is None if none were asked for or given. If they
    `are_partials`, the kernel returned derivatives, which were then multiplied by the upstream
    gradient in float64. That is the gradient only for an operation on each element by itself.
    """

    values: Floats
    dtype: str
    bits: NDArray[np.uint64] | None
    gradients: list[Floats] | None
    are_partials: bool


class ArrayKernelUnderTest(HeldKernel):
    """A kernel of `inputs` arrays of the format, whose result has the shape of the first."""

    def __init__(
        self,
        kernel: str | Callable[..., Any],
        fmt: Format,
        *,
        inputs: int = 1,
        seconds: float,
        device: str | None = None,
    ) -> None:
        factory = "fpcheck.targets.array_kernels:ArrayKernel"
        super().__init__(factory, kernel, fmt, seconds, device, inputs)
        self.inputs = inputs
        self._gives_gradients: bool | None = None

    def run(
        self,
        *inputs: Floats,
        upstream: Floats | None = None,
        jit: bool = False,
        view: str = "plain",
        may_refuse: bool = False,
    ) -> Answer:
        """The values and, under an `upstream` gradient of the result's type, the gradients.

        `jit` compiles a jax kernel as a whole, and `view` is one that `array_kernels.viewed` knows.
        If the kernel `may_refuse` this shape, an exception or an answer of the wrong shape is
        `LayoutRefused`.
        """
        arrays = inputs if upstream is None else (*inputs, upstream)
        reply, (values, *gradients) = self._request(
            arrays, may_refuse, has_upstream=upstream is not None, jit=jit, view=view
        )
        if upstream is not None:
            self._require_gradients_always_or_never(bool(gradients))
        return Answer(
            values=values,
            dtype=reply["dtype"],
            bits=None,
            gradients=gradients or None,
            are_partials=reply["are_partials"],
        )

    def run_on_bits(
        self, *patterns: NDArray[np.integer], jit: bool = False, may_refuse: bool = False
    ) -> Answer:
        """The values and their bits, for inputs given by their bits in the kernel's dtype."""
        arrays = tuple(bits.astype(np.uint64).view(np.float64) for bits in patterns)
        reply, (values, bits) = self._request(
            arrays, may_refuse, takes_bits=True, gives_bits=True, jit=jit
        )
        return Answer(
            values=values,
            dtype=reply["dtype"],
            bits=bits.view(np.uint64),
            gradients=None,
            are_partials=False,
        )

    def _request(
        self, arrays: tuple[Floats, ...], may_refuse: bool, **options: bool | str
    ) -> tuple[dict[str, Any], list[Floats]]:
        self.wait_until_loaded()
        try:
            reply, results = self._worker.call("run", *arrays, **options)
        except UserCodeFailed as failure:
            if may_refuse and failure.kind in ("raised", "misshapen"):
                raise LayoutRefused(failure) from None
            shape = "×".join(map(str, arrays[0].shape))
            noun = "an array" if self.inputs == 1 else "arrays"
            raise self._error(failure, f" on {noun} of shape {shape}") from None
        return reply, list(results)

    def _require_gradients_always_or_never(self, gives_gradients: bool) -> None:
        if self._gives_gradients is None:
            self._gives_gradients = gives_gradients
        if gives_gradients != self._gives_gradients:
            raise BadInput(f"{self.name} returns derivatives for some inputs only")
