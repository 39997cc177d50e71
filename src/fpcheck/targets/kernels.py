"""An activation's kernel in NumPy, torch or jax, as the worker that holds it sees it.

Inputs and results travel as float64. A result has a row of values and, if the kernel gives them, a
row of derivatives. This module runs in the worker process, so it imports nothing heavy.
"""

from collections.abc import Callable, Sequence
from typing import Any, Literal, Protocol

import numpy as np
from numpy.typing import NDArray

from fpcheck.targets.devices import Device, fetch_tensor
from fpcheck.targets.isolation import Message, UserCodeFailed
from fpcheck.targets.memory_layouts import Layout, torch_copy
from fpcheck.targets.placed_kernels import PlacedKernel
from fpcheck.targets.recognition import TRIAL_LENGTH
from fpcheck.targets.shared_blocks import SharedBlock, map_block

SHORT_RUN = 7  # elements: too few for a vector loop

Floats = NDArray[np.float64]
# How a vector of inputs is passed to the kernel. "negated" is under an upstream gradient of -1.
CallMode = Literal["contiguous", "reversed", "strided", "short", "jit", "negated"]

_Rows = list[NDArray[Any]]  # the values and any derivatives, in whatever dtype they came


class Kernel(PlacedKernel):
    """`implementation` is a kernel's name or a callable; `dtype` is of NumPy or ml_dtypes."""

    def __init__(
        self, implementation: str | Callable[..., Any], dtype: str, device: str | None = None
    ) -> None:
        super().__init__(
            implementation,
            dtype,
            device,
            trial_shapes=[(TRIAL_LENGTH,)],
            recognises_jax=device is not None or not isinstance(implementation, str),
        )
        self._caller = _CALLERS[self.framework](self.function.call, dtype, self._device)
        self._shared: dict[str, SharedBlock] = {}

    def _rows(self, x: Floats, **options: Any) -> _Rows:
        with self._device.as_default():
            return self._caller(x, **options)

    def _call(self, x: Floats, **options: Any) -> Floats:
        return np.array(self._rows(x, **options), np.float64)

    def run(self, x: Floats, mode: CallMode = "contiguous") -> Message:
        """The result for the vector `x`. Its columns are in the order of `x`, in any mode."""
        match mode:
            case "contiguous":
                rows = self._call(x)
            case "reversed":
                rows = self._call(x[::-1].copy())[:, ::-1]
            case "strided":
                rows = self._call(x, layout=Layout(shape=x.shape, strides=(2,)))
            case "short":
                runs = (x[start : start + SHORT_RUN] for start in range(0, len(x), SHORT_RUN))
                rows = np.hstack([self._call(run, jit=True) for run in runs])
            case "jit":
                rows = self._call(x, jit=True)
            case "negated":
                rows = self._call(x, upstream=-np.ones_like(x))
        return {}, [rows]

    def share(self, path: str, capacity: int) -> Message:
        self._shared[path] = map_block(path, capacity)
        return {}, []

    def run_shared(self, path: str, count: int) -> Message:
        """As `run`, on the first `count` inputs of a shared block, which gets the results."""
        block = self._shared[path]
        rows = self._rows(block.x[:count])
        for order, row in enumerate(rows):
            block.results[order, :count] = row
        return {"rows": len(rows)}, []

    def run_in_layout(
        self, patterns: Floats, upstreams: Floats, shape: list[int], strides: list[int], offset: int
    ) -> Message:
        """One result for each row of `patterns`, which is repeated until it fills the layout."""
        layout = Layout(shape=tuple(shape), strides=tuple(strides), offset=offset)
        repeated = (np.arange(layout.size) % patterns.shape[1]).reshape(shape)
        results = []
        for x, upstream in zip(patterns, upstreams, strict=True):
            rows = self._call(x[repeated], layout=layout, upstream=upstream[repeated], jit=True)
            results.append(rows.reshape(len(rows), -1))
        return {}, results


class _Caller(Protocol):
    """Calls a function of one framework, and passes over the options that the framework lacks.

    `upstream` holds 1 and -1. Its signs are taken out of the gradient again.
    """

    def __call__(
        self,
        x: Floats,
        layout: Layout | None = None,
        upstream: Floats | None = None,
        jit: bool = False,
    ) -> _Rows: ...


def _numpy_caller(function: Callable[..., Any], dtype: str, device: Device) -> _Caller:
    def call(
        x: Floats, layout: Layout | None = None, upstream: Floats | None = None, jit: bool = False
    ) -> _Rows:
        answer = function(device.put(x, dtype, layout))
        is_pair = isinstance(answer, tuple | list) and len(answer) == 2
        if is_pair and np.ndim(answer[0]) == x.ndim:  # and not a list of two values
            return _as_rows(answer, x.shape)
        return _as_rows([answer], x.shape)

    return call


def _torch_caller(function: Callable[..., Any], dtype: str, device: Device) -> _Caller:
    import torch

    def copied(tensor: Any, layout: Layout | None) -> Any:
        return tensor.clone() if layout is None else torch_copy(tensor, layout)

    def derivative(value: Any, leaf: Any, layout: Layout | None, upstream: Floats | None) -> Any:
        if upstream is None:
            (gradient,) = torch.autograd.grad(value, leaf, torch.ones_like(value))
            device.wait_for(gradient)
            return fetch_tensor(gradient)
        signs = copied(torch.tensor(upstream).to(value.dtype).to(value.device), layout)
        (gradient,) = torch.autograd.grad(value, leaf, signs)
        device.wait_for(gradient)
        return fetch_tensor(gradient) * upstream

    def call(
        x: Floats, layout: Layout | None = None, upstream: Floats | None = None, jit: bool = False
    ) -> _Rows:
        leaf = device.put(x, dtype).requires_grad_()
        with torch.enable_grad():
            value = function(copied(leaf, layout))  # a copy, since the kernel may work in place
            if not isinstance(value, torch.Tensor):
                returned = type(value).__name__
                raise UserCodeFailed("misshapen", f"returned a {returned}, not a tensor")
            device.wait_for(value)
            rows = [real_array(fetch_tensor(value), x.shape)]
            if value.requires_grad:
                rows.append(derivative(value, leaf, layout, upstream))
        return rows

    return call


def _jax_caller(function: Callable[..., Any], dtype: str, device: Device) -> _Caller:
    import jax

    def value_and_gradient(x: Any, upstream: Floats | None = None) -> tuple[Any, Any]:
        value, pull_back = jax.vjp(function, x)
        if upstream is None:
            return value, pull_back(jax.numpy.ones_like(value))[0]
        return value, pull_back(jax.numpy.asarray(upstream, value.dtype))[0]

    compiled = jax.jit(value_and_gradient)

    def call(
        x: Floats, layout: Layout | None = None, upstream: Floats | None = None, jit: bool = False
    ) -> _Rows:
        """Calls on many shapes ask for `jit`: eager ones compile each operation for each shape."""
        argument = device.put(x, dtype)
        if jit:  # the upstream gradient is the constant 1, as any other changes what gets fused
            return _as_rows(compiled(argument), x.shape)
        rows = _as_rows(value_and_gradient(argument, upstream), x.shape)
        if upstream is not None:
            rows[1] = rows[1].astype(np.float64) * upstream
        return rows

    return call


_CALLERS = {"numpy": _numpy_caller, "torch": _torch_caller, "jax": _jax_caller}


def real_array(answer: Any, shape: tuple[int, ...]) -> Floats:
    """The answer as float64, if it is an array of real numbers of that shape."""
    return _checked(answer, shape).astype(np.float64)


def _checked(answer: Any, shape: tuple[int, ...]) -> NDArray[Any]:
    array = np.asarray(answer)
    if array.dtype.kind in "OUSc":  # objects, text, bytes or complex numbers
        returned = f"an array of {array.dtype}" if array.ndim else type(answer).__name__
        raise UserCodeFailed("misshapen", f"returned {returned}, not an array of real numbers")
    if array.shape != shape:
        raise UserCodeFailed("misshapen", f"returned shape {array.shape} in place of {shape}")
    return array


def _as_rows(answers: Sequence[Any], shape: tuple[int, ...]) -> _Rows:
    return [_checked(answer, shape) for answer in answers]
