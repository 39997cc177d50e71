"""A user's function, given by name or as a Python object: loading it, and telling its framework."""

import inspect
import sys
from collections.abc import Callable
from functools import partial, reduce
from typing import Any, NamedTuple, TypedDict

from fpcheck.targets.isolation import UserCodeFailed
from fpcheck.targets.kernel_names import KernelName, framework_of, read_kernel_name
from fpcheck.targets.loading import import_module

FRAMEWORKS = ("numpy", "torch", "jax")
_FRAMEWORK_OF_PACKAGE = {"torch": "torch", "jax": "jax", "jaxlib": "jax"}


class KernelFacts(TypedDict):
    """What a stand-alone program needs to call the kernel. Each option is a Python literal."""

    framework: str
    version: str
    dtype: str
    module: str
    attributes: list[str]
    options: dict[str, str]
    is_class: bool
    is_importable: bool
    device: str | None


class LoadedFunction(NamedTuple):
    """`target` is what the name refers to. `call` is that with its options, or its instance."""

    name: KernelName
    target: Any
    call: Callable[..., Any]
    is_importable: bool

    def facts(self, dtype: str, device: str | None) -> KernelFacts:
        framework = self.name.framework
        return KernelFacts(
            framework=framework,
            version=f"{framework} {import_module(framework).__version__}",
            dtype=dtype,
            module=self.name.module,
            attributes=self.name.attributes,
            options={key: repr(value) for key, value in self.name.options.items()},
            is_class=inspect.isclass(self.target),
            is_importable=self.is_importable,
            device=device,
        )


def load_function(
    implementation: str | Callable[..., Any], dtype: str, *, recognises_jax: bool = True
) -> LoadedFunction:
    """A name's `torch:` or `jax:` decides the framework. Without one, the function itself does.

    jax's own callables take NumPy arrays too, and count as NumPy's unless `recognises_jax`.
    """
    if isinstance(implementation, str):
        if framework_of(implementation) == "jax" and dtype == "float64":
            # Before the user's module is imported, so that its constants are float64 too.
            import_module("jax").config.update("jax_enable_x64", True)
        name = read_kernel_name(implementation)
        target = reduce(getattr, name.attributes, import_module(name.module))
    else:
        name = _kernel_name_of(implementation)
        target = implementation
    if not callable(target):
        raise TypeError(f"it is a {type(target).__name__}, not a function")

    if name.framework == "numpy":
        framework = _framework_of_callable(target)
        if recognises_jax or framework != "jax" or hasattr(target, "framework"):
            name = name._replace(framework=framework)
    call: Any = partial(target, **name.options)
    if inspect.isclass(target):
        call = call()
    is_importable = isinstance(implementation, str) or _is_found_by(name, target)
    return LoadedFunction(name=name, target=target, call=call, is_importable=is_importable)


def _is_found_by(name: KernelName, target: Any) -> bool:
    """Whether another program can find it. It cannot find a lambda, for one."""
    found = getattr(sys.modules.get(name.module), name.attributes[0], None)
    return found is target and name.module != "__main__"


def name_of(code: Any) -> str:
    """What messages call a user's function or engine, which is given by name or as an object."""
    if isinstance(code, str):
        return code
    return str(getattr(code, "__name__", type(code).__name__))


def why_not_loaded(name: str, failure: UserCodeFailed) -> str:
    if failure.kind == "unavailable":
        return f"{name} {failure}"
    message = f"{name} does not load: it {failure}"
    if failure.missing_module == framework_of(name):
        message += f"; install fpcheck's {failure.missing_module} extra"
    return message


def _kernel_name_of(function: Any) -> KernelName:
    module = getattr(function, "__module__", None) or type(function).__module__
    return KernelName(framework="numpy", module=module, attributes=[name_of(function)], options={})


def _framework_of_callable(function: Any) -> str:
    """Its attribute `framework`; else that which defines it or one of its classes; else NumPy."""
    if hasattr(function, "framework"):
        if function.framework not in FRAMEWORKS:
            raise ValueError(
                f"its framework is {function.framework!r:.40}; use one of {FRAMEWORKS}"
            )
        return str(function.framework)
    if isinstance(function, partial):
        return _framework_of_callable(function.func)

    own_class = function if inspect.isclass(function) else type(function)
    for definition in (function, *own_class.__mro__):
        package = str(getattr(definition, "__module__", "")).partition(".")[0]
        if package in _FRAMEWORK_OF_PACKAGE:
            return _FRAMEWORK_OF_PACKAGE[package]
    return "numpy"
