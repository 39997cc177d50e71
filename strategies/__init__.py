"""Hypothesis strategies for formats, floats, activations, grids, targets, losses and networks.

The names in `__all__` are public. See docs/python.md.
"""

from fpcheck.reference.constructions.random_tables import random_problem
from fpcheck.strategies._activations import activation_families, activations
from fpcheck.strategies._classifiers import arithmetics, cancelling_biases, classifiers
from fpcheck.strategies._grids import (
    grids,
    neighbour_grids,
    scattered_grids,
    uniform_grids,
    whole_grid,
)
from fpcheck.strategies._losses import Loss, losses
from fpcheck.strategies._networks import batches, networks
from fpcheck.strategies._numbers import floats, floats_within, formats, theorem_formats, ties
from fpcheck.strategies._problems import odd_tables, problems, targets

__all__ = [
    "Loss",
    "activation_families",
    "activations",
    "arithmetics",
    "batches",
    "cancelling_biases",
    "classifiers",
    "floats",
    "floats_within",
    "formats",
    "grids",
    "losses",
    "neighbour_grids",
    "networks",
    "odd_tables",
    "problems",
    "random_problem",
    "scattered_grids",
    "targets",
    "theorem_formats",
    "ties",
    "uniform_grids",
    "whole_grid",
]
