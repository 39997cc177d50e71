"""Tables that are no problem of the theorems."""

import math

import pytest

from fpcheck.reference import (
    BadInput,
    Problem,
    get_activation,
)


@pytest.mark.parametrize("x", [[math.nan], [0.1], [], [[1, 2]]])
def test_a_malformed_problem_is_refused(x):
    with pytest.raises(BadInput):
        Problem(get_activation("relu", "float16"), x, [1], [1], [1])
