"""Reading the name of a kernel, such as `torch:nn.GELU(approximate='tanh')`, without `eval`."""

import ast
from typing import Any, NamedTuple

from fpcheck.targets.loading import import_module, split_dotted

_PREFIXED_FRAMEWORKS = ("torch", "jax")


class KernelName(NamedTuple):
    """The kernel is found from `module` through `attributes`, and takes `options` as keywords."""

    framework: str
    module: str
    attributes: list[str]
    options: dict[str, Any]


def framework_of(text: str) -> str:
    """The framework that a name starts with. A name without one is of a NumPy function."""
    prefix = text.partition(":")[0].strip()
    return prefix if prefix in _PREFIXED_FRAMEWORKS else "numpy"


def read_kernel_name(text: str) -> KernelName:
    """This may import modules, to see where the module's name ends."""
    path, options = _split_options(text)
    framework = framework_of(path)
    if framework != "numpy":
        path = path.partition(":")[2]
    module, attributes = _split_path(framework, path)
    return KernelName(framework=framework, module=module, attributes=attributes, options=options)


def _split_options(text: str) -> tuple[str, dict[str, Any]]:
    """`path(key=literal, ...)` as the path and the options."""
    path, bracket, arguments = text.partition("(")
    if not bracket:
        return path.strip(), {}
    call = ast.parse(f"f({arguments}", mode="eval").body
    if not isinstance(call, ast.Call) or call.args:
        raise ValueError("write options as name(key=value, ...)")
    options = {str(keyword.arg): ast.literal_eval(keyword.value) for keyword in call.keywords}
    return path.strip(), options


def _split_path(framework: str, path: str) -> tuple[str, list[str]]:
    """The module and the attributes. After `torch:`, `nn.GELU` is short for `torch.nn.GELU`."""
    module, colon, attributes = path.rpartition(":")
    if colon:
        return module, attributes.split(".")
    if framework == "numpy":
        raise ValueError("write module:function, torch:dotted.name or jax:dotted.name")
    first_name = path.partition(".")[0]
    if first_name != framework and hasattr(import_module(framework), first_name):
        path = f"{framework}.{path}"
    return split_dotted(path)
