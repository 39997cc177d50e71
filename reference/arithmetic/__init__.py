"""Formats and their operations: on arrays, in compiled loops, and in exact rationals."""
