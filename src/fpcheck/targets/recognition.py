"""Telling the framework of a function whose name does not say it."""

import inspect
import sys
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from fpcheck.targets.devices import open_device

FRAMEWORKS = ("numpy", "torch", "jax")
TRIAL_LENGTH = 128  # of each axis: whole tiles, and whole blocks of an MX format
_FRAMEWORK_OF_PACKAGE = {"torch": "torch", "jax": "jax", "jaxlib": "jax"}

Shapes = Sequence[tuple[int, ...]]


def recognised_framework(
    target: Any, call: Callable[..., Any], shapes: Shapes, dtype: str, device: str | None
) -> str:
    """`target` is the user's object, and `call` is that with its arguments.

    Where the object does not tell, `call` is tried on arrays of those `shapes`, if any.
    """
    stated = _stated_framework(target)
    # A jitted function may return its own derivatives, as a NumPy kernel does.
    is_in_doubt = stated == "jax" and device is None and not hasattr(target, "framework")
    if shapes and (stated is None or is_in_doubt):
        return _tried_framework(call, shapes, dtype, device)
    return stated or "numpy"


def _stated_framework(function: Any) -> str | None:
    """Its attribute `framework`, or else the framework that defines it or one of its classes."""
    if hasattr(function, "framework"):
        if function.framework not in FRAMEWORKS:
            raise ValueError(
                f"its framework is {function.framework!r:.40}; use one of {FRAMEWORKS}"
            )
        return str(function.framework)
    if isinstance(function, partial):
        return _stated_framework(function.func)

    own_class = function if inspect.isclass(function) else type(function)
    for definition in (function, *own_class.__mro__):
        package = str(getattr(definition, "__module__", "")).partition(".")[0]
        if package in _FRAMEWORK_OF_PACKAGE:
            return _FRAMEWORK_OF_PACKAGE[package]
    return None


def _tried_framework(
    function: Callable[..., Any], shapes: Shapes, dtype: str, device: str | None
) -> str:
    """The framework whose arrays the function takes, by calls on arrays of ones of those shapes.

    One that takes NumPy's is NumPy's, unless it returns a jax array and jax can differentiate it.
    So is one that takes none: the audit then says how it fails. Code that uses a framework has
    imported it, so with none imported the function is not called at all.
    """
    imported = [framework for framework in ("torch", "jax") if sys.modules.get(framework)]
    if not imported:
        return "numpy"

    answer = _answer(function, "numpy", shapes, dtype, None)
    may_be_torch = "torch" in imported and answer is None
    if may_be_torch and _answer(function, "torch", shapes, dtype, device) is not None:
        return "torch"
    if "jax" in imported and (answer is None or isinstance(answer, sys.modules["jax"].Array)):
        differentiated = partial(sys.modules["jax"].vjp, function)
        # Not in float64, which takes a global setting.
        if _answer(differentiated, "jax", shapes, "float32", None) is not None:
            return "jax"
    return "numpy"


def _answer(
    function: Callable[..., Any], framework: str, shapes: Shapes, dtype: str, device: str | None
) -> Any:
    """None if the call fails."""
    try:
        opened = open_device(framework, device)
        with opened.as_default(), np.errstate(all="ignore"):
            return function(*(opened.put(np.ones(shape), dtype) for shape in shapes))
    except (Exception, SystemExit):
        return None
