"""The step that adds one more circuit: it changes no sum to which it gives only zeros.

A circuit gives 0 to every sum of another, through the weights that are left out. The contracts
say what it gives to the two sums that all share: the output's, and the input gradient's.
"""

from collections.abc import Iterator

import numpy as np

from fpcheck.props.every_table.suspects import Broken
from fpcheck.reference import RoundedActivation
from fpcheck.reference.arithmetic.operations import add, multiply


def check_step(activation: RoundedActivation) -> Iterator[int]:
    """For every number, and both zeros. So the sign of a zero never changes a result either."""
    fmt = activation.format
    zeros, finite = np.array([[0.0], [-0.0]]), np.append(fmt.values(), -0.0)
    sums = np.append(finite, [-fmt.overflow, fmt.overflow])
    at_zero, at_minus_zero = np.transpose(activation.value_and_derivative(zeros[:, 0]))
    claims = {
        "0 times a finite number is 0": multiply(fmt, zeros, finite) == 0,
        "a finite number times 0 is 0": multiply(fmt, finite, zeros) == 0,
        "adding 0 changes no sum": add(fmt, sums, zeros) == sums,
        "a sum that starts at 0 is its first term": add(fmt, zeros, sums) == sums,
        "σ and σ′ are the same at -0 as at 0": at_zero == at_minus_zero,
    }
    for claim, holds in claims.items():
        if not holds.all():
            raise Broken(f"step: {claim}")
        yield 1
