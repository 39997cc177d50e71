"""A claim: a plain function of one case, which fails by raising, or counts its comparisons.

Claims know nothing of pytest or Hypothesis, so one call replays a failure.
"""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fpcheck.reference import BadInput
from fpcheck.reference.arrays import as_floats

Case = dict[str, Any]  # a claim's arguments, by name

_OWN_PACKAGE = "fpcheck.props"


class Refuted(AssertionError):
    """A case on which a claim is false. `witness` maps variables to `float.hex()` strings."""

    def __init__(self, message: str, **witness: ArrayLike) -> None:
        super().__init__(message)
        self.witness: dict[str, str] = {}
        for variable, values in witness.items():
            numbers = as_floats(values).ravel().tolist()
            if len(numbers) == 1:
                self.witness[variable] = numbers[0].hex()
                continue
            for place, number in enumerate(numbers, start=1):
                self.witness[f"{variable}{place}"] = number.hex()


def summary_of(function: Callable[..., object]) -> str:
    """The first paragraph of a function's docstring, on one line."""
    first_paragraph = (inspect.getdoc(function) or "").partition("\n\n")[0]
    return " ".join(first_paragraph.split())


def is_built_in(function: Callable[..., object]) -> bool:
    """Whether it is defined in props/. In a checkout, pytest gives those modules other names."""
    package = find_spec(_OWN_PACKAGE)
    if package is None or package.origin is None:
        return False
    return Path(inspect.getfile(function)).resolve().parent == Path(package.origin).resolve().parent


@dataclass(frozen=True)
class Claim:
    """`statement` is the id that its results and saved cases go under.

    `known_as` is the function's name in its module, if a factory has made it under another.
    """

    statement: str
    function: Callable[..., object]
    known_as: str | None = None

    @property
    def name(self) -> str:
        return self.known_as or self.function.__name__

    @property
    def module(self) -> str:
        """Where a program imports it from."""
        if is_built_in(self.function):
            return f"{_OWN_PACKAGE}.{Path(inspect.getfile(self.function)).stem}"
        return self.function.__module__

    def __call__(self, case: Case) -> int:
        """The number of inputs that it compared. 0 means that its premise did not hold."""
        returned = self.function(**case)
        if returned is None:
            return 1
        if isinstance(returned, bool | np.bool_):
            if not returned:
                raise Refuted(f"{self.name} returned False")
            return 1
        # A NumPy integer is more likely a count of mismatches, such as np.sum(got != expected).
        if isinstance(returned, int) and returned >= 0:
            return returned
        raise BadInput(
            f"{self.name} returned {returned!r:.60}; a property asserts, and returns nothing "
            "or the number of inputs that it compared, as an int"
        )
