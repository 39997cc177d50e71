"""An activation's kernel in NumPy, torch or jax, called on float64 arrays in several layouts."""

import ast
import inspect
import math
from collections.abc import Callable
from functools import cache, partial, reduce
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fpcheck.targets.isolation import Message, UserCodeFailed
from fpcheck.targets.loading import import_module, split_dotted

FRAMEWORKS = ("torch", "jax")
SHORT = 7  # elements: too few for a vector loop
ALIGNMENT = 64  # bytes: the widest vector, and a cache line

Floats = NDArray[np.float64]


class Layout(NamedTuple):
    """Where an array lies in memory. Strides count elements, as does the offset from alignment."""

    shape: tuple[int, ...]
    strides: tuple[int, ...]
    offset: int

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def span(self) -> tuple[int, int]:
        """The place of the first element in its buffer, and the buffer's length."""
        reaches = [(n - 1) * stride for n, stride in zip(self.shape, self.strides, strict=True)]
        first = self.offset - sum(reach for reach in reaches if reach < 0)
        return first, self.offset + sum(map(abs, reaches)) + 1


def _numpy_view(values: NDArray[Any], layout: Layout) -> NDArray[Any]:
    (first, length), itemsize = layout.span(), values.itemsize
    buffer = np.zeros(length * itemsize + ALIGNMENT, np.uint8)
    start = -buffer.ctypes.data % ALIGNMENT + first * itemsize
    strides = [stride * itemsize for stride in layout.strides]
    view: NDArray[Any] = np.ndarray(layout.shape, values.dtype, buffer, start, strides)
    view[...] = values
    return view


def _torch_view(values: Any, layout: Layout) -> Any:
    first, length = layout.span()
    buffer = values.new_zeros(length)  # torch aligns it
    return buffer.as_strided(layout.shape, layout.strides, first).copy_(values)


def dtype_named(name: str) -> np.dtype[Any]:
    """ml_dtypes takes a second to import, so NumPy's own types go without it."""
    scalar: type[np.generic] = getattr(
        np if hasattr(np, name) else import_module("ml_dtypes"), name
    )
    return np.dtype(scalar)


def _split_options(text: str) -> tuple[str, dict[str, Any]]:
    """`name(key=literal, ...)` as the name and the options."""
    name, bracket, rest = text.partition("(")
    call: Any = ast.parse(f"f({rest}" if bracket else "f()", mode="eval").body
    if not isinstance(call, ast.Call) or call.args:
        raise ValueError("write options as name(key=value, ...)")
    return name.strip(), {str(it.arg): ast.literal_eval(it.value) for it in call.keywords}


def _locate(name: str) -> tuple[str, str, list[str]]:
    """The framework, the module and the attributes that an IMPL names."""
    framework, _, rest = name.partition(":")
    if framework not in FRAMEWORKS:
        framework, rest = "numpy", name
    module, colon, attributes = rest.rpartition(":")
    if colon:
        return framework, module, attributes.split(".")
    if framework == "numpy":
        raise ValueError("write module:function, torch:dotted.name or jax:dotted.name")
    head = rest.partition(".")[0]
    if head != framework and hasattr(import_module(framework), head):
        rest = f"{framework}.{rest}"
    return framework, *split_dotted(rest)


class Kernel:
    """`implementation` is an IMPL, or a NumPy function. `dtype` is a NumPy or ml_dtypes name."""

    def __init__(self, implementation: str | Callable[..., Any], dtype: str) -> None:
        self.dtype = dtype_named(dtype)
        self.facts: dict[str, Any] = {"framework": "numpy", "dtype": dtype, "options": {}}
        if isinstance(implementation, str):
            name, options = _split_options(implementation)
            framework, module, attributes = _locate(name)
            if framework == "jax" and dtype == "float64":
                import_module("jax").config.update("jax_enable_x64", True)
            found = reduce(getattr, attributes, import_module(module))
            self.facts |= {"framework": framework, "module": module, "attributes": attributes}
            self.facts["options"] = {key: repr(value) for key, value in options.items()}
        else:
            found, options = implementation, {}
            self.facts |= {"module": found.__module__, "attributes": [_name_of(found)]}
        if not callable(found):
            raise TypeError(f"it is a {type(found).__name__}, not a function")
        self.facts["is_class"] = inspect.isclass(found)
        self.function: Any = (
            found(**options) if inspect.isclass(found) else partial(found, **options)
        )
        self._compiled = cache(lambda: import_module("jax").jit(self._jax_pair))

    def describe(self) -> Message:
        """What a reproducer needs to know, the layouts to try, and the framework's version."""
        framework = self.facts["framework"]
        layouts = ["reversed", "jit" if framework == "jax" else "strided", "short"]
        version = f"{framework} {import_module(framework).__version__}"
        return self.facts | {"layouts": layouts, "version": version}, []

    def run(self, x: Floats, way: str = "contiguous") -> Message:
        """The values and, if the kernel gives them, the derivatives, as rows of one array."""
        if way == "reversed":
            return {}, [self._call(x[::-1].copy())[:, ::-1]]
        if way == "short":
            pieces = (x[start : start + SHORT] for start in range(0, len(x), SHORT))
            return {}, [np.hstack([self._call(piece, jit=True) for piece in pieces])]
        if way == "strided":
            return {}, [self._call(x, layout=Layout(x.shape, (2,), 0))]
        if way == "negated":
            return {}, [self._call(x, upstream=-np.ones_like(x))]
        return {}, [self._call(x, jit=way == "jit")]

    def run_in_layout(
        self, cycles: Floats, upstreams: Floats, shape: list[int], strides: list[int], offset: int
    ) -> Message:
        """One call for each row of `cycles`, which is repeated until it fills the layout."""
        layout, results = Layout(tuple(shape), tuple(strides), offset), []
        turns = (np.arange(layout.size) % cycles.shape[1]).reshape(shape)
        for cycle, upstream in zip(cycles, upstreams, strict=True):
            rows = self._call(cycle[turns], layout=layout, upstream=upstream[turns], jit=True)
            results.append(rows.reshape(len(rows), -1))
        return {}, results

    def _call(
        self,
        x: Floats,
        *,
        layout: Layout | None = None,
        upstream: Floats | None = None,
        jit: bool = False,
    ) -> Floats:
        """`upstream` holds 1 and -1. Its signs are taken out of the gradient again."""
        framework = self.facts["framework"]
        if framework == "numpy":
            return self._call_numpy(x, layout)
        if framework == "torch":
            rows = self._call_torch(x, layout, upstream)
        elif jit:  # eager calls compile each operation anew for each shape
            return _rows(self._compiled()(x.astype(self.dtype)), x)
        else:
            array = import_module("jax").numpy.asarray(x.astype(self.dtype))
            rows = _rows(self._jax_pair(array, upstream), x)
        if upstream is not None:
            rows[1:] *= upstream
        return rows

    def _call_numpy(self, x: Floats, layout: Layout | None) -> Floats:
        held = x.astype(self.dtype)
        answer = self.function(held if layout is None else _numpy_view(held, layout))
        is_pair = isinstance(answer, tuple | list) and len(answer) == 2
        return _rows(answer if is_pair and np.ndim(answer[0]) == x.ndim else [answer], x)

    def _call_torch(self, x: Floats, layout: Layout | None, upstream: Floats | None) -> Floats:
        import torch

        leaf = torch.tensor(x).to(getattr(torch, self.dtype.name)).requires_grad_()
        with torch.enable_grad():
            # A copy, since the kernel may work in place.
            value = self.function(leaf.clone() if layout is None else _torch_view(leaf, layout))
            if not isinstance(value, torch.Tensor):
                raise UserCodeFailed(
                    "misshapen", f"returned a {type(value).__name__}, not a tensor"
                )
            rows = [real_array(value.detach().double().numpy(), x.shape)]
            if value.requires_grad:
                gradient = torch.ones_like(value)
                if upstream is not None:
                    gradient = torch.tensor(upstream).to(value.dtype)
                    gradient = gradient if layout is None else _torch_view(gradient, layout)
                rows.append(torch.autograd.grad(value, leaf, gradient)[0].double().numpy())
        return np.array(rows)

    def _jax_pair(self, x: Any, upstream: Floats | None = None) -> tuple[Any, Any]:
        import jax

        value, pull_back = jax.vjp(self.function, x)
        if upstream is None:
            return value, pull_back(jax.numpy.ones_like(value))[0]
        return value, pull_back(jax.numpy.asarray(upstream, value.dtype))[0]


def _name_of(function: Callable[..., Any]) -> str:
    return str(getattr(function, "__name__", type(function).__name__))


def real_array(answer: Any, shape: tuple[int, ...]) -> Floats:
    """The answer as float64, if it is an array of real numbers of that shape."""
    array = np.asarray(answer)
    if array.dtype.kind in "OUSc":
        kind = f"an array of {array.dtype}" if array.ndim else type(answer).__name__
        raise UserCodeFailed("misshapen", f"returned {kind}, not an array of real numbers")
    if array.shape != shape:
        raise UserCodeFailed("misshapen", f"returned shape {array.shape} in place of {shape}")
    return array.astype(np.float64)


def _rows(answers: Any, x: Floats) -> Floats:
    return np.array([real_array(it, x.shape) for it in answers])
