"""What a declaration allows on a product too large to work out in full."""

import numpy as np
import pytest

from fpcheck.conformance.checks import Failure, judge
from fpcheck.conformance.expectations import run_engine
from fpcheck.conformance.trials import fillings
from fpcheck.conformance.trials.fillings import LayerPass
from fpcheck.conformance.trials.shapes import Shape
from fpcheck.reference import Arithmetic, DeclaredEngine, get_activation
from fpcheck.reference.accumulation.declaration import DIRECTIONS

RELU = get_activation("relu", "bfloat16")


@pytest.mark.parametrize("direction", DIRECTIONS)
def test_a_declared_order_binds_on_a_large_product(direction):
    """It is declared for large batches alone, and worked out on a few rows."""
    declared = Arithmetic(when=[{"batch": (100, None), "order": "pairwise"}])
    layer_pass = LayerPass(RELU, declared, direction, Shape(100, 70, 60))
    trial = fillings.ordinary(layer_pass, np.random.default_rng(0))
    right = run_engine(DeclaredEngine(declared), trial, direction)
    wrong = run_engine(DeclaredEngine(), trial, direction)
    tally = judge(declared, trial, direction, right)
    assert 500 < tally.bits < tally.bits + tally.bounded == 6000
    assert isinstance(judge(declared, trial, direction, wrong), Failure)
