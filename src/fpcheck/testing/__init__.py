"""Assertions for your own tests, with no tolerance to guess. docs/testing.md is their manual."""

from fpcheck.testing.distances import ulp_distance

__all__ = ["ulp_distance"]
