"""Putting off a slow import until it is needed."""

import importlib
from typing import Any


class _LazyModule:
    def __init__(self, name: str) -> None:
        self._name = name

    def __getattr__(self, attribute: str) -> Any:
        return getattr(importlib.import_module(self._name), attribute)


def lazy_module(name: str) -> Any:
    """A stand-in that imports the module when one of its attributes is first read."""
    return _LazyModule(name)
