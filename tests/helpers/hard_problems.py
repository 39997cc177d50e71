"""Small problems at the ends of every range, for the tests of the constructions."""

import pytest
from oracles import dtype_passes

from fpcheck.reference import (
    THEOREM_ACTIVATIONS,
    Problem,
    input_bound,
    upstream_bound,
    value_limit,
)

each_theorem_activation = pytest.mark.parametrize("name", THEOREM_ACTIVATIONS)


def extreme_problem(activation):
    """Six rows that set the ends of every range against each other."""
    fmt = activation.format
    tiny, huge = fmt.smallest, fmt.largest
    x_bound, h_bound = input_bound(activation), upstream_bound(activation)
    # A bounded activation needs several output units for this value, but not thousands.
    large_f = float(fmt.round(min(value_limit(activation, h_bound), 8 * (huge / h_bound), huge)))
    return Problem(
        activation,
        x=[0, tiny, -tiny, x_bound, -x_bound, fmt.next_down(x_bound)],
        f=[large_f, -tiny, tiny, -large_f, 1, 0],
        h=[tiny, h_bound, -h_bound, -tiny, min(h_bound, 1), 0],
        g=[huge, tiny, -huge, -huge, 3 * tiny, 0],
    )


def several_losses(activation):
    """Several sizes of h at each of two points: the ends of the range, and neighbours."""
    fmt, h_bound = activation.format, upstream_bound(activation)
    tiny, huge = fmt.smallest, fmt.largest
    return Problem(
        activation,
        x=[[0, 1]] * 4 + [[tiny, 1]] * 2,
        f=[-2] * 4 + [tiny] * 2,
        h=[tiny, -2 * tiny, h_bound, fmt.next_down(h_bound), h_bound, -tiny],
        g=[[huge, tiny], [0, -3], [-tiny, 0], [-huge, huge], [1, 1], [5, 0]],
    )


def assert_numpy_agrees(network, problem):
    """Dense passes in the format's own NumPy type give the problem's values and gradients."""
    f, g = dtype_passes(network, problem.x, problem.h[:, None])
    assert f[:, 0].tolist() == problem.f.tolist()
    assert g.tolist() == problem.g.tolist()
