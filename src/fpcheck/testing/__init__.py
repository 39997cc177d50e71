"""Assertions for your own tests, with no tolerance to guess. docs/testing.md is their manual."""

from typing import TYPE_CHECKING, Any

from fpcheck.testing.distances import ulp_distance
from fpcheck.testing.failures import PartlyChecked
from fpcheck.testing.matmul import assert_matmul
from fpcheck.testing.rounded import assert_rounded
from fpcheck.testing.sharp import sharp_operands

if TYPE_CHECKING:
    from fpcheck.strategies import matmul_operands, matmul_shapes

__all__ = [
    "PartlyChecked",
    "assert_matmul",
    "assert_rounded",
    "matmul_operands",
    "matmul_shapes",
    "sharp_operands",
    "ulp_distance",
]


def __getattr__(name: str) -> Any:
    """The strategies import Hypothesis, so they are loaded when they are first asked for."""
    if name not in ("matmul_operands", "matmul_shapes"):
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from fpcheck import strategies

    return getattr(strategies, name)
