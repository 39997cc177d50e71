"""Hypothesis strategies. docs/strategies.md documents each of them.

There is one module for each kind of thing drawn. Its name is singular and a strategy's is plural,
so that `fpcheck.strategies.grids` is the strategy and `fpcheck.strategies.grid` its module.
"""

from fpcheck.reference.constructions.random_tables import random_problem
from fpcheck.strategies.activation import activation_families, activations
from fpcheck.strategies.arithmetic import arithmetics
from fpcheck.strategies.classifier import cancelling_biases, classifiers
from fpcheck.strategies.format import formats, rounding_modes, theorem_formats
from fpcheck.strategies.grid import (
    grids,
    neighbour_grids,
    scattered_grids,
    uniform_grids,
    whole_grid,
)
from fpcheck.strategies.loss import Loss, LossFunction, losses
from fpcheck.strategies.matmul import matmul_operands, matmul_shapes
from fpcheck.strategies.network import batches, networks
from fpcheck.strategies.number import floats, floats_within
from fpcheck.strategies.portable import portable_arithmetics, portable_problems
from fpcheck.strategies.problem import odd_tables, problems
from fpcheck.strategies.target import targets
from fpcheck.strategies.tie import ties

__all__ = [
    "Loss",
    "LossFunction",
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
    "matmul_operands",
    "matmul_shapes",
    "neighbour_grids",
    "networks",
    "odd_tables",
    "portable_arithmetics",
    "portable_problems",
    "problems",
    "random_problem",
    "rounding_modes",
    "scattered_grids",
    "targets",
    "theorem_formats",
    "ties",
    "uniform_grids",
    "whole_grid",
]
