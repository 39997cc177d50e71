"""What the stand-alone programs of every audit have: imports, the kernel, and numbers."""

import textwrap

import numpy as np

from fpcheck.support.texts import printable
from fpcheck.targets.devices import lines_that_choose
from fpcheck.targets.functions import KernelFacts
from fpcheck.targets.kernel_sources import KernelSource

# array(x) makes an input of the kernel's framework, and numbers(y) reads a result.
_CONVERSIONS = {
    "numpy": ("np.array(x, order='C').astype({dtype})", "np.array(y).astype(np.float64)"),
    "torch": (
        "torch.tensor(np.array(x, order='C')).to({dtype}){to_device}",
        "y.detach().cpu().double().numpy().copy()",
    ),
    "jax": ("jax.numpy.asarray(np.array(x).astype({dtype}))", "np.array(y).astype(np.float64)"),
}
_COPY_NOTICE = "# Yours has no name to import it by, so this is a copy, unless you define `kernel`."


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
    libraries, source = library_lines(facts), facts["source"]
    if source is None:
        return [*libraries, "# Define `kernel` here. Yours has no name to import it by."]
    setup = [line for line in dict.fromkeys(source["setup"]) if line not in libraries]
    definition = _define_kernel(facts, source, parameters)
    if source["is_copy"]:
        definition = [
            f"\n\n{_COPY_NOTICE}",
            'if "kernel" not in globals():',
            textwrap.indent("\n".join(definition), "    "),
        ]
    return [*libraries, *setup, *definition]


def _define_kernel(facts: KernelFacts, source: KernelSource, parameters: str) -> list[str]:
    """The user's module may have any name, `kernel` too, so only the first line names it."""
    function, after_inputs = "named", source["arguments"]
    if source["is_class"]:
        function, after_inputs = f"named({source['arguments']})", ""
    if facts["is_module"]:
        device = "'cpu'" if facts["device"] is None else "device"
        function += f".to({device}, {dtype_expression(facts)}).eval()"
    if not after_inputs and not source["has_row_length"]:
        return [f"kernel = {source['expression']}{function.removeprefix('named')}"]

    lines = [f"named = {source['expression']}", f"\n\ndef kernel({parameters}):"]
    if source["has_row_length"]:
        lines.append(f"    n = [{parameters}][0].shape[-1]")
    arguments = f"{parameters}, {after_inputs}" if after_inputs else parameters
    return [*lines, f"    return {function}({arguments})"]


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


def dtype_expression(facts: KernelFacts) -> str:
    dtype = facts["dtype"]
    if facts["framework"] == "torch":
        return f"torch.{dtype}"
    return f"np.{dtype}" if hasattr(np, dtype) else f"ml_dtypes.{dtype}"
