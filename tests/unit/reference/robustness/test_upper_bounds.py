"""The bounds that a certificate is made of are never too low, and hardly too high."""

from fractions import Fraction

import numpy as np
import pytest
from threadpoolctl import threadpool_limits

from fpcheck.reference import spectral_norm
from fpcheck.reference.robustness.upward import float_above, gamma, row_norms

MATRICES = {
    "drawn": np.random.default_rng(0).normal(size=(128, 784)),
    "identity": np.eye(50),
    "column": np.ones((9, 1)),
}


@pytest.mark.parametrize("scale", [1, 1e-300, 1e300])
@pytest.mark.parametrize("matrix", MATRICES.values(), ids=MATRICES)
def test_norm_bounds_are_tight(matrix, scale):
    with threadpool_limits(1):  # beside other workers, further threads only wait
        bound, norm = spectral_norm(matrix * scale), np.linalg.norm(matrix, 2)
    assert 0 < bound / norm / scale - 1 < 1e-9


@pytest.mark.parametrize(("count", "roundoff"), [(785, 2**-11), (3, 2**-53), (130, 2**-24)])
def test_the_error_of_many_roundings_is_rounded_upward(count, roundoff):
    exact = (1 + Fraction(roundoff)) ** count - 1
    assert exact <= gamma(count, roundoff) < exact * Fraction(1 + 1e-12)


@pytest.mark.parametrize("row", [[3e-320, 4e-320], [1e200, 1e-200], [0.1] * 1000])
def test_the_length_of_a_row_is_rounded_upward(row):
    length = Fraction(row_norms(np.array(row)).item())
    assert length**2 >= sum(Fraction(entry) ** 2 for entry in row)


def test_a_fraction_is_rounded_upward():
    assert float_above(Fraction(3, 10)) == np.nextafter(0.3, 1)
