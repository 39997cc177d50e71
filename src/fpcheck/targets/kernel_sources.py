"""The Python source by which a stand-alone program gets at a kernel that has a name."""

from typing import NamedTuple, TypedDict

from fpcheck.targets.kernel_arguments import Arguments
from fpcheck.targets.kernel_names import KernelName, is_python_name

_LIBRARIES = ("numpy", "torch", "jax", "jaxlib", "ml_dtypes")


class Written(NamedTuple):
    """After the lines of `setup`, `expression` is the user's function or class, or a copy of it."""

    setup: list[str]
    expression: str
    is_copy: bool = False


class KernelSource(TypedDict):
    """What is `Written`, with its `arguments`, which may use `n` if it `has_row_length`.

    A class is made with them, and a function takes them after its inputs.
    """

    setup: list[str]
    expression: str
    is_copy: bool
    arguments: str
    is_class: bool
    has_row_length: bool


def kernel_source(written: Written, arguments: Arguments, *, is_class: bool) -> KernelSource:
    return KernelSource(
        setup=[*arguments.imports(), *written.setup],
        expression=written.expression,
        is_copy=written.is_copy,
        arguments=arguments.source(),
        is_class=is_class,
        has_row_length=arguments.has_row_length,
    )


def source_of_name(name: KernelName) -> Written:
    """Its module may be named by the path of a file."""
    folder, _, module = name.module.removesuffix(".py").rpartition("/")
    is_library = module.partition(".")[0] in _LIBRARIES and not folder
    setup, imported = import_of(module, None if is_library else folder or ".")
    return Written(setup=setup, expression=imported + name.steps_as_source())


def import_of(module: str, folder: str | None) -> tuple[list[str], str]:
    """The lines that import a module, from a folder unless it is installed, and its name then."""
    lines = [] if folder is None else ["import sys", f"sys.path.insert(0, {folder!r})"]
    if all(is_python_name(part) for part in module.split(".")):
        return [*lines, f"import {module}"], module
    return [*lines, "import importlib"], f"importlib.import_module({module!r})"
