"""What the stand-alone programs of every audit have: imports, the kernel, and numbers."""

import numpy as np

from fpcheck.targets.devices import lines_that_choose
from fpcheck.targets.functions import KernelFacts


def literal(number: float) -> str:
    return repr(number) if np.isfinite(number) else f"float('{number}')"


def library_lines(facts: KernelFacts) -> list[str]:
    framework, dtype = facts["framework"], facts["dtype"]
    libraries = []
    if framework != "numpy":
        libraries.append(framework)
    if framework != "torch" and not hasattr(np, dtype):
        libraries.append("ml_dtypes")
    lines = [*(f"import {library}" for library in libraries), "import numpy as np", ""]
    if framework == "jax" and dtype == "float64":
        lines.append('jax.config.update("jax_enable_x64", True)')
    return lines + lines_that_choose(framework, facts["device"])


def import_lines(facts: KernelFacts) -> list[str]:
    """The libraries, and the kernel's own module."""
    lines = library_lines(facts)
    folder, module = _folder_and_module(facts)
    if f"import {module}" in lines:
        return lines
    return ["import sys", "", *lines, f"sys.path.insert(0, {folder!r})", f"import {module}", ""]


def _folder_and_module(facts: KernelFacts) -> tuple[str, str]:
    """A kernel's module may be named by the path of its file."""
    folder, _, module = facts["module"].removesuffix(".py").rpartition("/")
    return folder or ".", module


def kernel_expression(facts: KernelFacts, parameters: str) -> str:
    _, module = _folder_and_module(facts)
    name = ".".join([module, *facts["attributes"]])
    options = ", ".join(f"{key}={value}" for key, value in facts["options"].items())
    if facts["is_class"]:
        return f"{name}({options})"
    if options:
        return f"lambda {parameters}: {name}({parameters}, {options})"
    return name


def dtype_expression(facts: KernelFacts) -> str:
    dtype = facts["dtype"]
    if facts["framework"] == "torch":
        return f"torch.{dtype}"
    return f"np.{dtype}" if hasattr(np, dtype) else f"ml_dtypes.{dtype}"
