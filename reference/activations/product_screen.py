"""A compiled first look at a grid of results of a product. The rest is judged in full."""

import numpy as np

from fpcheck.reference.activations.products import ProductAllowance
from fpcheck.reference.arithmetic.compiling import compiled
from fpcheck.reference.arithmetic.formats import Format
from fpcheck.reference.arrays import Floats, Mask

_EXPONENT_FIELD = 0x7FF << 52  # of a float64
_MOST_MANTISSA_BITS = 50  # for rounding by adding a constant and taking it off again
_MOST_EXPONENT_BITS = 9  # so that the constant does not overflow


class ProductScreen:
    """For grids of results that have a row for each of some x, and a column for each of `y`."""

    def __init__(self, allowance: ProductAllowance, y: Floats) -> None:
        self._allowance = allowance
        self._h = allowance.of_y.at(y)

    @staticmethod
    def can_take(fmt: Format) -> bool:
        """Whether results in that format can be screened."""
        return fmt.mantissa_bits <= _MOST_MANTISSA_BITS and fmt.exponent_bits <= _MOST_EXPONENT_BITS

    def is_outside(self, got: Floats, x: Floats) -> Mask:
        """Which results are not between the rounded products of the ends of the allowed factors."""
        fmt, g, h = self._allowance.format, self._allowance.of_x.at(x), self._h
        least_normal, shifter = 2.0**fmt.emin, 1.5 * 2.0 ** (52 - fmt.mantissa_bits)
        is_outside = np.empty(got.shape, np.bool_)
        rounding = least_normal, shifter, fmt.largest, fmt.overflow
        _mark(got, g.low, g.high, h.low, h.high, *rounding, is_outside)
        return is_outside


@compiled
def _mark(
    got: Floats,
    g_low: Floats,
    g_high: Floats,
    h_low: Floats,
    h_high: Floats,
    least_normal: float,
    shifter: float,
    largest: float,
    overflow: float,
    is_outside: Mask,
) -> None:
    def rounded(number: float) -> float:
        number = min(max(number, -4 * largest), 4 * largest)
        binade = np.int64(np.float64(number).view(np.int64) & _EXPONENT_FIELD).view(np.float64)
        shift = max(binade, least_normal) * shifter
        number = (number + shift) - shift
        if number > largest:
            return overflow
        if number < -largest:
            return -overflow
        return number

    for row in range(got.shape[0]):
        below, above = g_low[row], g_high[row]
        for column in range(got.shape[1]):
            a, b = below * h_low[column], below * h_high[column]
            c, d = above * h_low[column], above * h_high[column]
            low, high = rounded(min(min(a, b), min(c, d))), rounded(max(max(a, b), max(c, d)))
            result = got[row, column]
            are_numbers = abs(a + b + c + d) >= 0  # not so where a factor has no value
            is_outside[row, column] = not (are_numbers & (low <= result) & (result <= high))
