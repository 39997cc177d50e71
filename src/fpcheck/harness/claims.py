"""What a claim is: a plain function of one case, which raises `Refuted` or counts its comparisons.

Claims know nothing of pytest or Hypothesis, so a failure can be replayed by one call.
"""

import re
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from fpcheck import reference
from fpcheck.reference import Network, evaluate
from fpcheck.reference.arrays import Floats, as_floats

Case = dict[str, Any]
Claim = Callable[..., int]
_Claim = TypeVar("_Claim", bound=Claim)

STATEMENTS: dict[Claim, str] = {}


class Refuted(AssertionError):
    """A case on which a claim is false. `witness` maps letters to `float.hex()` strings."""

    def __init__(self, message: str, **witness: ArrayLike) -> None:
        super().__init__(message)
        self.witness: dict[str, str] = {}
        for letter, values in witness.items():
            flat = as_floats(values).ravel().tolist()
            for place, value in enumerate(flat, start=1):
                self.witness[f"{letter}{place if len(flat) > 1 else ''}"] = value.hex()


def statement(name: str) -> Callable[[_Claim], _Claim]:
    """Give a claim the id that results go under."""

    def register(claim: _Claim) -> _Claim:
        STATEMENTS[claim] = name
        return claim

    return register


def require_rows(holds: ArrayLike, message: str, **columns: ArrayLike) -> int:
    """Refute at the first row where `holds` has a False, showing that row of each column."""
    rows = np.asarray(holds)
    for place in np.argwhere(~rows)[:1]:
        witness = {name: as_floats(column)[place[0]] for name, column in columns.items()}
        shown = ", ".join(f"{name} = {value.tolist()}" for name, value in witness.items())
        raise Refuted(f"{message}: {shown}", **witness)
    return len(rows)


def require_odd(x: ArrayLike, y: ArrayLike, plus: Floats, minus: Floats) -> int:
    """D(x, -y) = -D(x, y) on every row, with NaN on both sides or on neither."""
    odd = (minus == -plus) | (np.isnan(minus) & np.isnan(plus))
    return require_rows(odd, "D(x, -y) is not -D(x, y)", x=x, y=y, got=minus, expected=-plus)


def require_table(
    network: Network,
    x: ArrayLike,
    y: ArrayLike,
    f: ArrayLike,
    g: ArrayLike,
    passes: Callable[[Network, Floats, Floats], tuple[Floats, Floats]] = evaluate,
) -> int:
    """The network has f(x) = f and D(x, y) = g on every row, exactly: +0 is -0, NaN is nothing."""
    x = as_floats(x)
    y, f = (np.broadcast_to(as_floats(column), len(x)) for column in (y, f))
    g = np.broadcast_to(as_floats(g), x.shape)
    values, gradients = passes(network, x, y[:, None])
    require_rows(values[:, 0] == f, "wrong value", x=x, got=values[:, 0], expected=f)
    return require_rows(gradients == g, "wrong gradient", x=x, y=y, got=gradients, expected=g)


def reproducer(claim: Claim, case: Mapping[str, Any]) -> str:
    """A program that runs the claim on that case."""
    arguments = "".join(f"    {name}={value!r},\n" for name, value in case.items())
    lines = [f"from {claim.__module__} import {claim.__name__}"]
    for module, names in (("fpcheck.reference", reference.__all__), ("math", ["inf", "nan"])):
        if used := [name for name in names if re.search(rf"\b{name}\b", arguments)]:
            lines.append(f"from {module} import {', '.join(used)}")
    return "\n".join([*lines, "", f"{claim.__name__}(\n{arguments})"])
