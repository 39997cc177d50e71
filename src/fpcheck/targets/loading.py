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
        folder, name = str(Path(name).resolve().parent), Path(name).stem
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
    module, *attributes = name.split(".")
    found = import_module(module)
    while attributes and not hasattr(found, attributes[0]) and hasattr(found, "__path__"):
        module = f"{module}.{attributes.pop(0)}"
        found = import_module(module)
    return module, attributes
