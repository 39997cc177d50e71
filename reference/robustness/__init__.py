"""Robustness certificates that hold in floating point. docs/robustness.md derives them."""
