"""A user's `torch.nn.Module`: casting it, and saying what it then holds. Nothing imports torch."""

import sys
from decimal import Decimal
from typing import Any

import numpy as np

from fpcheck.support.texts import printable
from fpcheck.targets.devices import Floats, fetch_tensor

_MOST_LISTED = 6  # tensors


def is_module(code: Any) -> bool:
    return "torch" in sys.modules and isinstance(code, sys.modules["torch"].nn.Module)


def is_autograd_function(code: Any) -> bool:
    """Whether it is a class that is called through its `apply`."""
    if "torch" not in sys.modules or not isinstance(code, type):
        return False
    return issubclass(code, sys.modules["torch"].autograd.Function)


def placed(module: Any, dtype: str, device: str | None) -> Any:
    """The module itself, in eval mode, with its parameters and buffers cast and moved."""
    return module.to(device or "cpu", getattr(sys.modules["torch"], dtype)).eval()


def numbers_of(module: Any) -> dict[str, Floats]:
    """A copy of each parameter and buffer that a cast applies to."""
    tensors = [*module.named_parameters(), *module.named_buffers()]
    return {
        printable(name): fetch_tensor(tensor).flatten()
        for name, tensor in tensors
        if tensor.is_floating_point() and tensor.numel()
    }


def row_length_of(module: Any) -> int | None:
    """The one length of row that a norm takes, by its shape or by its vector of weights."""
    weights = getattr(module, "weight", None)
    shape = getattr(module, "normalized_shape", getattr(weights, "shape", ()))
    lengths = np.ravel(shape).tolist()
    is_vector = len(lengths) == 1 and isinstance(lengths[0], int) and lengths[0] > 1
    return lengths[0] if is_vector else None


def notes_on_cast(before: dict[str, Floats], after: dict[str, Floats], dtype: str) -> list[str]:
    """Sentences on what the module holds, and on what the cast has rounded."""
    if not after:
        return []
    held = [f"{name} {_extent(numbers)}" for name, numbers in after.items()]
    notes = [f"The module ran in eval mode and in {dtype}, where {_listed(held)}."]

    rounded = []
    for name, numbers in before.items():
        changed = np.flatnonzero((numbers != after[name]) & ~np.isnan(numbers))
        if len(changed):
            rounded.append(f"{name} from {numbers[changed[0]]:.7g}")
    if rounded:
        notes.append(
            f"The cast to {dtype} rounded {_listed(rounded)}. A decimal in a formula is exact, so "
            "write the rounded value there to judge the arithmetic alone."
        )
    return notes


def _extent(numbers: Floats) -> str:
    if (numbers == numbers[0]).all():
        return f"is {Decimal(float(numbers[0])):g}"
    return f"has values from {numbers.min():.7g} to {numbers.max():.7g}"


def _listed(phrases: list[str]) -> str:
    if len(phrases) > _MOST_LISTED:
        phrases = [*phrases[:_MOST_LISTED], f"{len(phrases) - _MOST_LISTED:,} more"]
    *earlier, last = phrases
    return f"{', '.join(earlier)} and {last}" if earlier else last
