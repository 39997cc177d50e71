"""Shapes of products."""

from fpcheck.conformance.trials import shapes
from fpcheck.conformance.trials.shapes import Shape


def test_only_the_outermost_shapes_are_named():
    listed = [Shape(1, 9, 1), Shape(2, 2, 2), Shape(3, 3, 3), Shape(1, 8, 1)]
    assert shapes.outermost(listed) == [(3, 3, 3), (1, 9, 1)]
