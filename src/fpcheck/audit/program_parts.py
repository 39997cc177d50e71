"""What the stand-alone programs of every audit have: imports, the kernel, and numbers."""

import textwrap

import numpy as np

from fpcheck.support.texts import printable
from fpcheck.targets.devices import lines_that_choose
from fpcheck.targets.functions import KernelFacts

# array(x) makes an input of the kernel's framework, and numbers(y) reads a result.
_CONVERSIONS = {
    "numpy": ("np.array(x, order='C').astype({dtype})", "np.array(y).astype(np.float64)"),
    "torch": (
        "torch.tensor(np.array(x, order='C')).to({dtype}){to_device}",
        "y.detach().cpu().double().numpy().copy()",
    ),
    "jax": ("jax.numpy.asarray(np.array(x).astype({dtype}))", "np.array(y).astype(np.float64)"),
}


def literal(number: float) -> str:
    return repr(number) if np.isfinite(number) else f"float('{number}')"


def program_start(facts: KernelFacts, title: str, parameters: str) -> list[str]:
    """The title as a comment, the imports, and the definitions of `kernel`, `array`, `numbers`."""
    to_array, to_numbers = _CONVERSIONS[facts["framework"]]
    to_device = "" if facts["device"] is None else ".to(device)"
    return [
        *(f"# {line}" for line in textwrap.wrap(printable(title), 98)),
        *kernel_lines(facts, parameters),
        "\n\ndef array(x):",
        f"    return {to_array.format(dtype=dtype_expression(facts), to_device=to_device)}",
        "\n\ndef numbers(y):",
        f"    return {to_numbers}\n",
    ]


def kernel_lines(facts: KernelFacts, parameters: str) -> list[str]:
    """The imports, and the definition of `kernel`."""
    if not facts["is_importable"]:
        request = "# Define `kernel` here. Yours has no name to import it by."
        return [*library_lines(facts), request]
    return [*import_lines(facts), f"kernel = {kernel_expression(facts, parameters)}"]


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
