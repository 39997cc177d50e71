"""Reading the name of a kernel, such as `torch:nn.LeakyReLU(0.2)`, without `eval`.

A name is a module, then attributes and subscripts, and then perhaps one list of arguments.
"""

import ast
import keyword
import re
from typing import Any, NamedTuple

from fpcheck.targets.kernel_arguments import Arguments, BadName, read_arguments, read_key
from fpcheck.targets.loading import import_module, split_dotted

_PREFIXED_FRAMEWORKS = ("torch", "jax")
_LONGEST_NAME = 5_000  # characters
# What comes before the first bracket. The path of a file may have some in it, but unlike an
# argument that holds ".py:", it has no quote as well as a round one.
_PATH = re.compile(r"""(([^(]*|[^"']*)\.py:)?[^(\[]*""")


class Subscript(NamedTuple):
    key: str | int


class KernelName(NamedTuple):
    """The kernel is found from `module` by `steps`, of which a string is an attribute."""

    framework: str
    module: str
    steps: list[str | Subscript]
    arguments: Arguments = Arguments()

    def find(self) -> Any:
        found = import_module(self.module)
        for step in self.steps:
            found = found[step.key] if isinstance(step, Subscript) else getattr(found, step)
        return found

    def steps_as_source(self) -> str:
        return "".join(
            f"[{step.key!r}]" if isinstance(step, Subscript) else f".{step}" for step in self.steps
        )


def framework_of(text: str) -> str:
    """The framework that a name starts with. A name without one is of a NumPy function."""
    prefix = text.partition(":")[0].strip()
    return prefix if prefix in _PREFIXED_FRAMEWORKS else "numpy"


def read_kernel_name(text: str) -> KernelName:
    """This may import modules, to see where the module's name ends. It raises `BadName`."""
    if len(text) > _LONGEST_NAME:
        raise BadName(f"it is longer than {_LONGEST_NAME:,} characters")
    match = _PATH.match(text)
    assert match is not None  # the pattern allows an empty path
    try:
        later_steps, arguments = _read_brackets(text[match.end() :])
    except RecursionError:
        raise BadName("its arguments are nested too deeply") from None

    path = match.group().strip()
    framework = framework_of(path)
    if framework != "numpy":
        path = path.partition(":")[2]
    module, attributes = _split_path(framework, path)
    steps: list[str | Subscript] = [*attributes, *later_steps]
    return KernelName(framework=framework, module=module, steps=steps, arguments=arguments)


def _read_brackets(text: str) -> tuple[list[str | Subscript], Arguments]:
    """What follows the path, as in `["gelu"].function(0.2, beta=1)`."""
    try:
        node = ast.parse(f"path{text}", mode="eval").body
    except (SyntaxError, ValueError, MemoryError):
        raise BadName("its brackets are not valid Python") from None

    arguments = Arguments()
    if isinstance(node, ast.Call):
        arguments = read_arguments(node)
        node = node.func
    steps: list[str | Subscript] = []
    while not isinstance(node, ast.Name):
        if isinstance(node, ast.Attribute):
            steps.insert(0, node.attr)
        elif isinstance(node, ast.Subscript):
            steps.insert(0, Subscript(read_key(node.slice)))
        else:
            raise BadName('write it as name, name["key"] or name(arguments), with nothing after')
        node = node.value
    return steps, arguments


def _split_path(framework: str, path: str) -> tuple[str, list[str]]:
    """The module and the attributes. After `torch:`, `nn.GELU` is short for `torch.nn.GELU`."""
    module, colon, attributes = path.rpartition(":")
    if colon:
        return module, _checked(attributes.split("."))
    if framework == "numpy":
        raise BadName("write module:function, torch:dotted.name or jax:dotted.name")
    first_name, *later_names = path.split(".")
    _checked(later_names)
    if first_name != framework and hasattr(import_module(framework), first_name):
        path = f"{framework}.{path}"
    return split_dotted(path)


def is_python_name(text: str) -> bool:
    return text.isidentifier() and not keyword.iskeyword(text)


def _checked(attributes: list[str]) -> list[str]:
    for attribute in attributes:
        if not is_python_name(attribute):
            raise BadName(f"{attribute!r:.40} is not a Python name")
    return attributes
