"""Finding a user's object by name, with the working folder on the path."""

import importlib
import os
import sys
from functools import reduce
from pathlib import Path
from typing import Any

from fpcheck.support import interrupts
from fpcheck.support.texts import printable


def describe(error: BaseException) -> str:
    """An exception's type and the start of its message, on one line.

    It raises if the run is being stopped, since the exception may be the interrupt in disguise.
    """
    interrupts.raise_if_stopped(error)
    try:
        message = printable(str(error)[:10_000])
    except Exception:  # the user's own __str__
        message = ""
    return f"{type(error).__name__}: {message[:200]}" if message else type(error).__name__


def import_module(name: str) -> Any:
    """A module by its dotted name, or by the path of its file."""
    folder = os.getcwd()
    if name.endswith(".py"):
        file = Path(name)
        folder = str(file.resolve().parent)
        name = file.stem
    if folder not in sys.path:
        sys.path.insert(0, folder)  # it stays, for whatever the module imports later
    importlib.invalidate_caches()
    return importlib.import_module(name)


def import_object(name: str) -> Any:
    """`module:object`, where the object's name may be dotted too."""
    module, _, attributes = name.rpartition(":")
    return reduce(getattr, attributes.split("."), import_module(module))


def split_dotted(name: str) -> tuple[str, list[str]]:
    """The longest start of a dotted name that imports as a module, and the attributes after it."""
    module_name, *attributes = name.split(".")
    module = import_module(module_name)
    while attributes and _may_be_submodule(module, attributes[0]):
        module_name = f"{module_name}.{attributes.pop(0)}"
        module = import_module(module_name)
    return module_name, attributes


def _may_be_submodule(module: Any, name: str) -> bool:
    """A package has no attribute for a submodule until that is imported."""
    is_package = hasattr(module, "__path__")
    return is_package and not hasattr(module, name)
