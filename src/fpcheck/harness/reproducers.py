"""A failing case as a Python program."""

import inspect
import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fpcheck import reference
from fpcheck.harness import array_memory
from fpcheck.harness.claims import Case, Claim, is_built_in

_MOST_CHARACTERS = 20_000
_MOST_ELEMENTS = 4_000  # of an array; more would not fit those characters


class TooLargeToPrint(Exception):
    """A program that is cut short would not run."""


def _source_of_array(array: NDArray[Any]) -> str:
    dtype = repr(array.dtype.name)
    if array_memory.span(array) > _MOST_ELEMENTS:
        raise TooLargeToPrint
    if array.size == 0:
        return f"np.zeros({array.shape}, {dtype})"
    if not array_memory.has_a_layout_of_its_own(array):
        return f"np.array({_source_of(array.tolist())}, {dtype})"
    memory = array_memory.memory_of(array)
    buffer = f'{_source_of_array(memory.buffer)}.view("uint8")'
    offset = memory.start * array.itemsize
    return f"np.ndarray({array.shape}, {dtype}, {buffer}, offset={offset}, strides={array.strides})"


def _source_of(value: object) -> str:
    """As `repr`, but with every digit and every element of an array."""
    if isinstance(value, np.ndarray):
        return _source_of_array(value)
    if isinstance(value, np.generic):
        return f"np.dtype({value.dtype.name!r}).type({value.item()!r})"
    if isinstance(value, np.dtype):
        return f"np.dtype({value.name!r})"
    if isinstance(value, type) and issubclass(value, np.generic):
        return f"np.dtype({value.__name__!r}).type"
    if type(value) is list:
        return f"[{', '.join(map(_source_of, value))}]"
    if type(value) is tuple:
        members = ", ".join(map(_source_of, value))
        return f"({members},)" if len(value) == 1 else f"({members})"
    if isinstance(value, Mapping):
        pairs = (f"{key!r}: {_source_of(member)}" for key, member in value.items())
        return f"{{{', '.join(pairs)}}}"
    return repr(value)


def _import_of(claim: Claim) -> list[str]:
    """pytest puts a test file's folder on the path, and so must a program that imports it."""
    line = f"from {claim.module} import {claim.name}"
    if is_built_in(claim.function):
        return [line]
    folders = Path(inspect.getfile(inspect.unwrap(claim.function))).resolve().parents
    root = folders[min(claim.module.count("."), len(folders) - 1)]
    if root == Path.cwd().resolve():
        return [line]
    return ["import sys", f"sys.path.insert(0, {os.path.relpath(root)!r})", line]


def reproducer(claim: Claim, case: Case) -> str:
    """A program that runs the claim on that case, from this folder. May raise TooLargeToPrint."""
    arguments = "".join(f"    {name}={_source_of(value)},\n" for name, value in case.items())
    if len(arguments) > _MOST_CHARACTERS:
        raise TooLargeToPrint
    words = set(re.findall(r"\w+", arguments))
    imports = _import_of(claim)
    for module, names in (("fpcheck.reference", reference.__all__), ("math", ["inf", "nan"])):
        used = [name for name in names if name in words]
        if used:
            imports.append(f"from {module} import {', '.join(used)}")
    if "np" in words:
        imports.append("import ml_dtypes, numpy as np")
    return "\n".join([*imports, "", f"{claim.name}(\n{arguments})"])
