"""A kernel f(x, y), as the worker that holds it sees it.

A sweep makes billions of results. So the pairs are spread out here, and the results travel in their
own dtype, as bytes that are viewed as float64.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fpcheck.reference.arrays import Floats
from fpcheck.reference.foreign_arrays import as_framework, as_numpy
from fpcheck.targets.answers import require_floats
from fpcheck.targets.array_kernels import ArrayKernel
from fpcheck.targets.devices import dtype_named
from fpcheck.targets.isolation import Message, UserCodeFailed
from fpcheck.targets.loading import import_module


def arranged(x: Any, y: Any, arrangement: str, library: Any) -> tuple[Any, Any]:
    """The same numbers, laid out in another way in memory."""
    if arrangement == "halves":
        both, width = library.concatenate([x, y], axis=-1), x.shape[-1]
        return both[..., :width], both[..., width:]
    if arrangement == "interleaved":
        both = library.stack([x, y], axis=-1)
        return both[..., 0], both[..., 1]
    if arrangement == "offset":
        return library.concatenate([x[:1], x])[1:], library.concatenate([y[:1], y])[1:]
    if arrangement in ("transposed", "x-transposed"):
        x = x.T.reshape(-1).reshape(x.T.shape).T
    if arrangement in ("transposed", "y-transposed"):
        y = y.T.reshape(-1).reshape(y.T.shape).T
    return x, y


class PairKernel(ArrayKernel):
    """jax has no layouts, so it gets no arrangement but "plain"."""

    def __init__(
        self, implementation: str | Callable[..., Any], dtype: str, device: str | None
    ) -> None:
        super().__init__(implementation, dtype, device, inputs=2)
        # The inputs are arranged inside the call, so that autograd sees that step too.
        self._arrangement = "plain"
        self._plain_call = self.function.call
        self.function = self.function._replace(call=self._call_in_arrangement)

    def _call_in_arrangement(self, x: Any, y: Any) -> Any:
        return self._plain_call(*arranged(x, y, self._arrangement, import_module(self.framework)))

    def run_pairs(
        self, x: Floats, y: Floats, *given: Floats, shape: list[int], arrangement: str, jit: bool
    ) -> Message:
        """x and y broadcast, and their pairs are repeated until they fill `shape`.

        `given` is the upstream gradient in that shape, or nothing for 1. The results are the
        values, and both gradients if the kernel has them.
        """
        self._limit_compiled_code(tuple(shape))
        dtype = dtype_named(self._dtype)
        pairs = np.broadcast_arrays(x.astype(dtype), y.astype(dtype))
        inputs = [self._placed(np.resize(stored, shape)) for stored in pairs]
        upstream = given[0] if given else np.broadcast_to(1.0, shape)

        self._arrangement = arrangement
        with self._device.as_default():
            outcome = self._call(inputs, upstream, jit)
        self._device.wait_for(outcome)

        if len(outcome.gradients) not in (0, 2):
            message = (
                f"returned {1 + len(outcome.gradients)} arrays, not values or (values, ∂x, ∂y)"
            )
            raise UserCodeFailed("misshapen", message)
        results = [_stored(array, tuple(shape)) for array in (outcome.value, *outcome.gradients)]
        reply = {
            "dtypes": [array.dtype.name for array in results],
            "are_partials": outcome.are_partials,
        }
        return reply, [_as_words(array) for array in results]

    def _placed(self, stored: NDArray[Any]) -> Any:
        return self._device.move(as_framework(stored, self.framework))

    def _like(self, value: Any, upstream: Floats) -> Any:
        """A gradient of all ones is made in its own dtype, which saves a conversion."""
        if any(upstream.strides):
            return super()._like(value, upstream)
        return self._placed(
            np.ones(upstream.shape, dtype_named(require_floats(value, upstream.shape)))
        )


def _stored(array: Any, shape: tuple[int, ...]) -> NDArray[Any]:
    require_floats(array, shape)
    return as_numpy(array, "its result")


def _as_words(stored: NDArray[Any]) -> Floats:
    words = np.zeros(-(-stored.nbytes // 8))
    words.view(stored.dtype)[: stored.size] = stored.ravel()
    return words
