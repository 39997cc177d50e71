"""A user's function, given by name or as a Python object: loading it, and what there is to say."""

import copy
import inspect
from collections.abc import Callable
from functools import lru_cache
from typing import Any, NamedTuple, TypedDict

import numpy as np

from fpcheck.targets import torch_modules
from fpcheck.targets.devices import open_device
from fpcheck.targets.isolation import UserCodeFailed
from fpcheck.targets.kernel_arguments import Arguments
from fpcheck.targets.kernel_names import framework_of, read_kernel_name
from fpcheck.targets.kernel_sources import KernelSource, Written, kernel_source, source_of_name
from fpcheck.targets.loading import import_module
from fpcheck.targets.object_sources import source_of_object
from fpcheck.targets.recognition import TRIAL_LENGTH, Shapes, recognised_framework

_ROW_SHAPE = "normalized_shape"  # the parameter of torch's norms


class KernelFacts(TypedDict):
    """What a report says of a kernel, and what a stand-alone program needs to call it.

    `source` is None if no other program can get at the kernel. `row_length` is the one length of
    row that it takes, if it is a norm that was made for one. `notes` are full sentences.
    """

    framework: str
    version: str
    dtype: str
    device: str | None
    source: KernelSource | None
    is_module: bool
    row_length: int | None
    notes: list[str]


class LoadedFunction(NamedTuple):
    """`call` takes the inputs alone. `target` is the user's function, or their class's instance."""

    target: Any
    call: Callable[..., Any]
    facts: KernelFacts

    @property
    def framework(self) -> str:
        return self.facts["framework"]


def load_function(
    implementation: str | Callable[..., Any],
    dtype: str,
    device: str | None = None,
    *,
    trial_shapes: Shapes = (),
    recognises_jax: bool = True,
) -> LoadedFunction:
    """A name's `torch:` or `jax:` decides the framework. Without one, the function itself does.

    It may be called for that, on arrays of `trial_shapes`. jax's functions take NumPy arrays too,
    and count as NumPy's unless `recognises_jax`.
    """
    found, arguments, source = _find(implementation, dtype)
    is_class = _is_class_of_callables(found)

    def made_for(row_length: int) -> Any:
        positional, keywords = arguments.values(row_length)
        if is_class:
            return found(*positional, **keywords)
        if arguments.is_empty:
            return found
        return lambda *inputs: found(*inputs, *positional, **keywords)

    call = made_for(TRIAL_LENGTH)
    target = call if is_class else found
    if arguments.has_row_length:
        call = _by_row_length(made_for, dtype, device)

    framework = framework_of(implementation) if isinstance(implementation, str) else "numpy"
    if framework == "numpy":
        framework = recognised_framework(target, call, trial_shapes, dtype, device)
        if framework == "jax" and not (recognises_jax or hasattr(target, "framework")):
            framework = "numpy"
    open_device(framework, device).put(np.ones(1), dtype)  # which refuses what the framework lacks

    facts = KernelFacts(
        framework=framework,
        version=f"{framework} {import_module(framework).__version__}",
        dtype=dtype,
        device=device,
        source=source,
        is_module=framework == "torch" and torch_modules.is_module(target),
        row_length=None,
        notes=[],
    )
    if facts["is_module"]:
        before = torch_modules.numbers_of(target)
        after = torch_modules.numbers_of(torch_modules.placed(target, dtype, device))
        facts["notes"] = torch_modules.notes_on_cast(before, after, dtype)
        if not arguments.has_row_length:
            facts["row_length"] = torch_modules.row_length_of(target)
    return LoadedFunction(target=target, call=call, facts=facts)


def _find(
    implementation: str | Callable[..., Any], dtype: str
) -> tuple[Any, Arguments, KernelSource | None]:
    """The function or class, its arguments, and its source. A module is then ours to change."""
    found: Any
    if isinstance(implementation, str):
        if framework_of(implementation) == "jax" and dtype == "float64":
            # Before the user's module is imported, so that its constants are float64 too.
            import_module("jax").config.update("jax_enable_x64", True)
        name = read_kernel_name(implementation)
        found, arguments = name.find(), name.arguments
        if torch_modules.is_autograd_function(found):
            found, name = found.apply, name._replace(steps=[*name.steps, "apply"])
        written: Written | None = source_of_name(name)
    else:
        found, arguments = implementation, Arguments()
        if torch_modules.is_autograd_function(found):
            found = found.apply
        written = source_of_object(found)
        if torch_modules.is_module(found):
            found = copy.deepcopy(found)

    if not callable(found):
        raise TypeError(f"it is a {type(found).__name__}, not a function")
    if _lacks_row_shape(found, arguments):
        arguments = arguments.with_row_shape_as(_ROW_SHAPE)
    if written is None:
        return found, arguments, None
    is_class = _is_class_of_callables(found)
    return found, arguments, kernel_source(written, arguments, is_class=is_class)


def _lacks_row_shape(function: Any, arguments: Arguments) -> bool:
    if arguments.positional or _ROW_SHAPE in dict(arguments.keywords):
        return False
    try:
        parameter = inspect.signature(function).parameters.get(_ROW_SHAPE)
    except (TypeError, ValueError):  # compiled code may have no signature
        return False
    return parameter is not None and parameter.default is parameter.empty


def _is_class_of_callables(found: Any) -> bool:
    """Another class, such as `numpy.float16`, is itself the function."""
    return inspect.isclass(found) and any("__call__" in vars(base) for base in found.__mro__)


def _by_row_length(
    made_for: Callable[[int], Any], dtype: str, device: str | None
) -> Callable[..., Any]:
    @lru_cache(maxsize=8)
    def function_for(row_length: int) -> Any:
        function = made_for(row_length)
        if torch_modules.is_module(function):
            return torch_modules.placed(function, dtype, device)
        return function

    return lambda *inputs: function_for(inputs[0].shape[-1])(*inputs)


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
