"""Robustness certificates that hold in floating point. docs/robustness.md derives them.

A *run* is one floating-point evaluation of a network, in any of the orders that `runs` covers.
`declared_runs` and `operands` extend that to tensor cores and other declared arithmetics.
"""
