"""An activation's kernel in NumPy, torch or jax, as the worker that holds it sees it.

Inputs and results travel as float64. A result has a row of values and, if the kernel gives them, a
row of derivatives. This module runs in the worker process, so it imports nothing heavy.
"""

import inspect
from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import Any, Literal, Protocol, TypedDict

import numpy as np
from numpy.typing import NDArray

from fpcheck.targets.isolation import Message, UserCodeFailed
from fpcheck.targets.kernel_names import KernelName, read_kernel_name
from fpcheck.targets.loading import import_module
from fpcheck.targets.memory_layouts import Layout, numpy_copy, torch_copy

SHORT_RUN = 7  # elements: too few for a vector loop

Floats = NDArray[np.float64]
# How a vector of inputs is passed to the kernel. "negated" is under an upstream gradient of -1.
CallMode = Literal["contiguous", "reversed", "strided", "short", "jit", "negated"]


class KernelFacts(TypedDict):
    """What a stand-alone program needs to call the kernel. Each option is a Python literal."""

    framework: str
    version: str
    dtype: str
    module: str
    attributes: list[str]
    options: dict[str, str]
    is_class: bool


class Kernel:
    """`implementation` is a kernel's name or a NumPy function; `dtype` is of NumPy or ml_dtypes."""

    def __init__(self, implementation: str | Callable[..., Any], dtype: str) -> None:
        if isinstance(implementation, str):
            self.name = read_kernel_name(implementation)
            if self.name.framework == "jax" and dtype == "float64":
                import_module("jax").config.update("jax_enable_x64", True)
            target = reduce(getattr, self.name.attributes, import_module(self.name.module))
        else:
            self.name = _name_of(implementation)
            target = implementation
        if not callable(target):
            raise TypeError(f"it is a {type(target).__name__}, not a function")

        self._dtype = dtype
        self._is_class = inspect.isclass(target)
        if self._is_class:
            function = target(**self.name.options)
        else:
            function = partial(target, **self.name.options)
        self._call = _CALLERS[self.name.framework](function, dtype_named(dtype))

    def describe(self) -> Message:
        framework = self.name.framework
        facts = KernelFacts(
            framework=framework,
            version=f"{framework} {import_module(framework).__version__}",
            dtype=self._dtype,
            module=self.name.module,
            attributes=self.name.attributes,
            options={key: repr(value) for key, value in self.name.options.items()},
            is_class=self._is_class,
        )
        return dict(facts), []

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
    ) -> Floats: ...


def _numpy_caller(function: Callable[..., Any], dtype: np.dtype[Any]) -> _Caller:
    def call(
        x: Floats, layout: Layout | None = None, upstream: Floats | None = None, jit: bool = False
    ) -> Floats:
        argument = x.astype(dtype)
        if layout is not None:
            argument = numpy_copy(argument, layout)
        answer = function(argument)
        is_pair = isinstance(answer, tuple | list) and len(answer) == 2
        if is_pair and np.ndim(answer[0]) == x.ndim:  # and not a list of two values
            return _stacked(answer, x.shape)
        return _stacked([answer], x.shape)

    return call


def _torch_caller(function: Callable[..., Any], dtype: np.dtype[Any]) -> _Caller:
    import torch

    def copied(tensor: Any, layout: Layout | None) -> Any:
        return tensor.clone() if layout is None else torch_copy(tensor, layout)

    def derivative(value: Any, leaf: Any, layout: Layout | None, upstream: Floats | None) -> Any:
        if upstream is None:
            (gradient,) = torch.autograd.grad(value, leaf, torch.ones_like(value))
            return gradient.double().numpy()
        signs = copied(torch.tensor(upstream).to(value.dtype), layout)
        (gradient,) = torch.autograd.grad(value, leaf, signs)
        return gradient.double().numpy() * upstream

    def call(
        x: Floats, layout: Layout | None = None, upstream: Floats | None = None, jit: bool = False
    ) -> Floats:
        leaf = torch.tensor(x).to(getattr(torch, dtype.name)).requires_grad_()
        with torch.enable_grad():
            value = function(copied(leaf, layout))  # a copy, since the kernel may work in place
            if not isinstance(value, torch.Tensor):
                returned = type(value).__name__
                raise UserCodeFailed("misshapen", f"returned a {returned}, not a tensor")
            rows = [real_array(value.detach().double().numpy(), x.shape)]
            if value.requires_grad:
                rows.append(derivative(value, leaf, layout, upstream))
        return np.array(rows)

    return call


def _jax_caller(function: Callable[..., Any], dtype: np.dtype[Any]) -> _Caller:
    import jax

    def value_and_gradient(x: Any, upstream: Floats | None = None) -> tuple[Any, Any]:
        value, pull_back = jax.vjp(function, x)
        if upstream is None:
            return value, pull_back(jax.numpy.ones_like(value))[0]
        return value, pull_back(jax.numpy.asarray(upstream, value.dtype))[0]

    compiled = jax.jit(value_and_gradient)

    def call(
        x: Floats, layout: Layout | None = None, upstream: Floats | None = None, jit: bool = False
    ) -> Floats:
        """Calls on many shapes ask for `jit`: eager ones compile each operation for each shape."""
        if jit:  # the upstream gradient is the constant 1, as any other changes what gets fused
            return _stacked(compiled(x.astype(dtype)), x.shape)
        argument = jax.numpy.asarray(x.astype(dtype))
        rows = _stacked(value_and_gradient(argument, upstream), x.shape)
        if upstream is not None:
            rows[1] *= upstream
        return rows

    return call


_CALLERS = {"numpy": _numpy_caller, "torch": _torch_caller, "jax": _jax_caller}


def _name_of(function: Callable[..., Any]) -> KernelName:
    name = str(getattr(function, "__name__", type(function).__name__))
    return KernelName(framework="numpy", module=function.__module__, attributes=[name], options={})


def dtype_named(name: str) -> np.dtype[Any]:
    """ml_dtypes takes a second to import, so NumPy's own types go without it."""
    module = np if hasattr(np, name) else import_module("ml_dtypes")
    scalar_type: type[np.generic] = getattr(module, name)
    return np.dtype(scalar_type)


def real_array(answer: Any, shape: tuple[int, ...]) -> Floats:
    """The answer as float64, if it is an array of real numbers of that shape."""
    array = np.asarray(answer)
    if array.dtype.kind in "OUSc":  # objects, text, bytes or complex numbers
        returned = f"an array of {array.dtype}" if array.ndim else type(answer).__name__
        raise UserCodeFailed("misshapen", f"returned {returned}, not an array of real numbers")
    if array.shape != shape:
        raise UserCodeFailed("misshapen", f"returned shape {array.shape} in place of {shape}")
    return array.astype(np.float64)


def _stacked(answers: Sequence[Any], shape: tuple[int, ...]) -> Floats:
    return np.array([real_array(answer, shape) for answer in answers])
