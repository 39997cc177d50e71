"""A kernel of any number of arrays, in NumPy, torch or jax, as the worker that holds it sees it.

Its result has the shape of its first input. Arrays travel as float64, and bit patterns as uint64
that is viewed as float64.
"""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from fpcheck.reference.arrays import Floats
from fpcheck.reference.foreign_arrays import as_framework, as_numpy
from fpcheck.targets.answers import fetch, fetch_floats
from fpcheck.targets.devices import dtype_named
from fpcheck.targets.isolation import Message, UserCodeFailed
from fpcheck.targets.kernels import real_array
from fpcheck.targets.loading import import_module
from fpcheck.targets.placed_kernels import PlacedKernel
from fpcheck.targets.recognition import TRIAL_LENGTH


def viewed(x: Any, view: str, library: Any) -> Any:
    """The same matrix, with other strides."""
    if view == "padded":
        return library.concatenate([x, x], axis=-1)[:, : x.shape[-1]]
    if view == "transposed":
        return x.T.reshape(-1).reshape(x.T.shape).T
    return x


class _Outcome(NamedTuple):
    """What a call gave, in the framework's arrays. `gradients` is empty if there are none.

    If they `are_partials`, the kernel returned them itself, and knew of no upstream gradient.
    """

    value: Any
    gradients: Sequence[Any] = ()
    are_partials: bool = False


class ArrayKernel(PlacedKernel):
    """The kernel returns its values, or `(values, *partial derivatives)`, or `(values, backward)`.

    `backward(upstream)` gives the gradient of each input. With values alone, torch and jax do.
    """

    def __init__(
        self, implementation: str | Callable[..., Any], dtype: str, device: str | None, inputs: int
    ) -> None:
        shapes = [(2, TRIAL_LENGTH)] * inputs
        super().__init__(implementation, dtype, device, trial_shapes=shapes)
        self._returns_more: bool | None = None

    def run(
        self,
        *arrays: Floats,
        has_upstream: bool = False,
        takes_bits: bool = False,
        gives_bits: bool = False,
        jit: bool = False,
        view: str = "plain",
    ) -> Message:
        """`arrays` are the inputs, and then the upstream gradient if there is one.

        The results are the values, their bits if asked for, and the gradients if there are any.
        """
        inputs, upstream = (arrays[:-1], arrays[-1]) if has_upstream else (arrays, None)
        self._limit_compiled_code(inputs[0].shape)
        placed = [self._put_bits(x) if takes_bits else self._put(x) for x in inputs]
        with self._device.as_default():
            outcome = self._call(placed, upstream, jit, view)
        self._device.wait_for(outcome)

        values, dtype = fetch_floats(outcome.value, inputs[0].shape)
        results = [values, _bits_of(outcome.value)] if gives_bits else [values]
        if upstream is not None and outcome.gradients:
            results += _fetch_gradients(outcome, inputs, upstream)
        return {"dtype": dtype, "are_partials": outcome.are_partials}, results

    def _put(self, values: Floats) -> Any:
        return self._device.put(values, self._dtype)

    def _put_bits(self, bits: Floats) -> Any:
        """No conversion touches the array, so a NaN keeps its payload."""
        dtype = dtype_named(self._dtype)
        stored = bits.view(np.uint64).astype(f"u{dtype.itemsize}", order="C").view(dtype)
        return self._device.move(as_framework(stored, self.framework))

    def _call(
        self, inputs: list[Any], upstream: Floats | None, jit: bool, view: str = "plain"
    ) -> _Outcome:
        """jax has no strides, so it gets no `view` but "plain"."""
        if self.framework == "torch":
            return self._call_torch(inputs, upstream, view)
        if self.framework == "jax" and not self._jax_returns_more(inputs):
            return self._call_jax(inputs, upstream, jit)
        views = [viewed(x, view, np) for x in inputs]
        return self._read_answer(self.function.call(*views), upstream)

    def _read_answer(self, answer: Any, upstream: Floats | None) -> _Outcome:
        """For a kernel that gives its own derivatives, or none."""
        if not isinstance(answer, tuple | list) or not answer:
            return _Outcome(value=answer)
        value, *others = answer
        if len(others) != 1 or not callable(others[0]):
            return _Outcome(value=value, gradients=others, are_partials=True)
        if upstream is None:
            return _Outcome(value=value)
        gradients = others[0](self._like(value, upstream))
        if not isinstance(gradients, tuple | list):
            gradients = [gradients]
        return _Outcome(value=value, gradients=gradients)

    def _like(self, value: Any, upstream: Floats) -> Any:
        """The upstream gradient in the dtype of the kernel's result."""
        _, dtype = fetch_floats(value, upstream.shape)
        return self._device.put(upstream, dtype)

    def _call_torch(self, leaves: list[Any], upstream: Floats | None, view: str) -> _Outcome:
        torch = import_module("torch")
        if upstream is None:
            with torch.no_grad():
                views = [viewed(leaf, view, torch) for leaf in leaves]
                return self._read_answer(self.function.call(*views), None)

        with torch.enable_grad():
            copies = [leaf.requires_grad_().clone() for leaf in leaves]  # it may work in place
            value = self.function.call(*(viewed(copy, view, torch) for copy in copies))
        if not (isinstance(value, torch.Tensor) and value.requires_grad):
            return self._read_answer(value, upstream)
        gradients = torch.autograd.grad(
            value, leaves, self._like(value, upstream), allow_unused=True, materialize_grads=True
        )
        return _Outcome(value=value, gradients=gradients)

    def _jax_returns_more(self, inputs: list[Any]) -> bool:
        """Whether the answer is anything but one array of floats. The first call tells."""
        if self._returns_more is None:
            answer = self.function.call(*inputs)
            self._returns_more = isinstance(answer, tuple | list)
            if not self._returns_more:
                fetch_floats(answer, inputs[0].shape)
        return self._returns_more

    def _call_jax(self, inputs: list[Any], upstream: Floats | None, jit: bool) -> _Outcome:
        if upstream is None:
            forward = self._compiled_forward if jit else self.function.call
            return _Outcome(value=forward(*inputs))
        both = self._compiled_both if jit else self._value_and_gradients
        value, gradients = both(inputs, upstream)
        return _Outcome(value=value, gradients=gradients)

    def _value_and_gradients(self, inputs: list[Any], upstream: Any) -> tuple[Any, Any]:
        jax = import_module("jax")
        value, pull_back = jax.vjp(self.function.call, *inputs)
        return value, pull_back(jax.numpy.asarray(upstream).astype(value.dtype))

    @cached_property
    def _compiled_forward(self) -> Callable[..., Any]:
        compiled: Callable[..., Any] = import_module("jax").jit(self.function.call)
        return compiled

    @cached_property
    def _compiled_both(self) -> Callable[..., Any]:
        compiled: Callable[..., Any] = import_module("jax").jit(self._value_and_gradients)
        return compiled


def _fetch_gradients(outcome: _Outcome, inputs: Sequence[Floats], upstream: Floats) -> list[Floats]:
    if len(outcome.gradients) != len(inputs):
        message = f"returned {len(outcome.gradients)} derivatives in place of {len(inputs)}"
        raise UserCodeFailed("misshapen", message)
    gradients = [
        real_array(fetch(gradient) if hasattr(gradient, "detach") else gradient, x.shape)
        for gradient, x in zip(outcome.gradients, inputs, strict=True)
    ]
    if outcome.are_partials:
        return [partial * upstream for partial in gradients]
    return gradients


def _bits_of(value: Any) -> Floats:
    stored = as_numpy(value, "its result")
    return stored.view(f"u{stored.itemsize}").astype(np.uint64).view(np.float64)
