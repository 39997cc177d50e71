"""A checksum of a kernel's source, by which a later run can tell that it has changed."""

import hashlib
import site
import sys
import sysconfig
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from numbers import Number
from pathlib import Path
from types import CodeType, FunctionType, MethodType
from typing import Any

import numpy as np

from fpcheck.targets.kernel_names import read_kernel_name

_DEEPEST = 6  # of functions that refer to functions
_PLAIN_VALUES = (Number, np.generic, str, bytes)


def fingerprint(kernel: str | Callable[..., Any]) -> str:
    """Of the source files in use, and of the kernel's code if it is given as a Python object.

    The files are those of every loaded module that is not installed, and of the kernel's package.
    """
    if isinstance(kernel, str):
        module, definition = read_kernel_name(kernel).module, []
    else:
        module = getattr(kernel, "__module__", None) or ""
        definition = list(_definition(kernel, _DEEPEST))
    digest = hashlib.sha256()
    for part in (*_file_contents(module.partition(".")[0]), *definition):
        digest.update(hashlib.sha256(part).digest())
    return digest.hexdigest()


def _file_contents(package: str) -> Iterator[bytes]:
    """For an installed file, which may be a huge library, its size and its date stand in."""
    installed = (sysconfig.get_path("stdlib"), site.getusersitepackages(), *site.getsitepackages())
    for name, module in sorted(sys.modules.copy().items()):
        file = getattr(module, "__dict__", {}).get("__file__")
        top_name = name.partition(".")[0]
        if not isinstance(file, str) or top_name == "fpcheck":
            continue
        with suppress(OSError):
            if not file.startswith(installed):
                yield Path(file).read_bytes()
            elif top_name == package:
                status = Path(file).stat()
                yield f"{file} {status.st_size} {status.st_mtime_ns}".encode()


def _definition(value: Any, depth: int) -> Iterator[bytes]:
    """Its code and the numbers bound into it, which no file need show, as in a notebook."""
    if isinstance(value, _PLAIN_VALUES):
        yield repr(value).encode()
    elif isinstance(value, np.ndarray):
        yield value.tobytes()
    elif isinstance(value, CodeType):
        yield value.co_code + repr(value.co_names).encode()
    if depth > 0:
        for part in _parts(value):
            yield from _definition(part, depth - 1)


def _parts(value: Any) -> list[Any]:
    if isinstance(value, tuple):
        return list(value)
    if isinstance(value, CodeType):
        return list(value.co_consts)
    if isinstance(value, partial):
        return [value.func, *value.args, *value.keywords.values()]
    if isinstance(value, MethodType):
        return [value.__func__, value.__self__]
    if isinstance(value, FunctionType):
        code = value.__code__
        bound = [value.__globals__.get(name) for name in code.co_names]
        for cell in value.__closure__ or ():
            with suppress(ValueError):  # the cell is empty
                bound.append(cell.cell_contents)
        return [code, value.__defaults__, *(value.__kwdefaults__ or {}).values(), *bound]
    if callable(value) and not isinstance(value, type):  # an object such as a torch module
        methods = [getattr(type(value), name, None) for name in ("__call__", "forward")]
        return [type(value).__qualname__, *methods, *getattr(value, "__dict__", {}).values()]
    return []
