"""Assertions for your own tests, with no tolerance to guess. docs/testing.md is their manual."""

from fpcheck.testing.distances import ulp_distance
from fpcheck.testing.rounded import assert_rounded

__all__ = ["assert_rounded", "ulp_distance"]
