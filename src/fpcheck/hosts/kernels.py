"""An activation's kernel in NumPy, torch or jax, called on float64 arrays in several layouts."""

import ast
import inspect
from collections.abc import Callable
from functools import cache, partial, reduce
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fpcheck.hosts.isolation import Message, Misbehaved
from fpcheck.hosts.loading import import_module, split_dotted

FRAMEWORKS = ("torch", "jax")
SHORT = 7  # elements: too few for a vector loop

Floats = NDArray[np.float64]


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
        self.run_once = getattr(self, f"_run_{self.facts['framework']}")
        self._compiled = cache(lambda: import_module("jax").jit(self._jax_pair))

    def describe(self) -> Message:
        """What a reproducer needs to know, the layouts to try, and the framework's version."""
        framework = self.facts["framework"]
        layouts = ["reversed", "jit" if framework == "jax" else "strided", "short"]
        version = f"{framework} {import_module(framework).__version__}"
        return self.facts | {"layouts": layouts, "version": version}, []

    def run(self, x: Floats, layout: str = "contiguous") -> Message:
        """The values and, if the kernel gives them, the derivatives, as rows of one array."""
        if layout == "reversed":
            return {}, [self.run_once(x[::-1].copy(), "contiguous")[:, ::-1]]
        if layout == "short":
            pieces = (x[start : start + SHORT] for start in range(0, len(x), SHORT))
            return {}, [np.hstack([self.run_once(it, layout) for it in pieces])]
        return {}, [self.run_once(x, layout)]

    def _run_numpy(self, x: Floats, layout: str) -> Floats:
        held = x.astype(self.dtype)
        answer = self.function(np.repeat(held, 2)[::2] if layout == "strided" else held)
        is_pair = isinstance(answer, tuple | list) and len(answer) == 2 and np.ndim(answer[0]) > 0
        return _rows(answer if is_pair else [answer], x)

    def _run_torch(self, x: Floats, layout: str) -> Floats:
        import torch

        step = 2 if layout == "strided" else 1
        leaf = torch.from_numpy(np.repeat(x, step)).to(getattr(torch, self.dtype.name))
        with torch.enable_grad():
            rows = [self.function(leaf.requires_grad_().clone()[::step])]  # it may work in place
            if not isinstance(rows[0], torch.Tensor):
                raise Misbehaved("misshapen", f"returned a {type(rows[0]).__name__}, not a tensor")
            if rows[0].requires_grad:
                rows.append(torch.autograd.grad(rows[0], leaf, torch.ones_like(rows[0]))[0][::step])
        return _rows([it.detach().double().numpy() for it in rows], x)

    def _jax_pair(self, x: Any) -> tuple[Any, Any]:
        import jax

        value, pull_back = jax.vjp(self.function, x)
        return value, pull_back(jax.numpy.ones_like(value))[0]

    def _run_jax(self, x: Floats, layout: str) -> Floats:
        import jax

        if layout == "contiguous":
            return _rows(self._jax_pair(jax.numpy.asarray(x.astype(self.dtype))), x)
        return _rows(self._compiled()(x.astype(self.dtype)), x)  # short runs are slow eagerly


def _name_of(function: Callable[..., Any]) -> str:
    return str(getattr(function, "__name__", type(function).__name__))


def real_array(answer: Any, shape: tuple[int, ...]) -> Floats:
    """The answer as float64, if it is an array of real numbers of that shape."""
    array = np.asarray(answer)
    if array.dtype.kind in "OUSc":
        kind = f"an array of {array.dtype}" if array.ndim else type(answer).__name__
        raise Misbehaved("misshapen", f"returned {kind}, not an array of real numbers")
    if array.shape != shape:
        raise Misbehaved("misshapen", f"returned shape {array.shape} in place of {shape}")
    return array.astype(np.float64)


def _rows(answers: Any, x: Floats) -> Floats:
    return np.array([real_array(it, x.shape) for it in answers])
